/* TIFF's LZW. Every string in the table has already been written out, so an entry is only a place and a length, and a
   code costs one short copy. Libraries walk a chain of prefixes instead, a byte at a time. */
#include "lzw.h"

enum { CLEAR = 256, END = 257, FIRST_FREE = 258, CODES = 4096, COPY = 16 };

typedef struct {
    const uint8_t *start;
    size_t length;
} String;

/* The code at bit `position`. Past the end of the data, it is END. */
INLINE unsigned read_code(Bytes data, size_t position, unsigned width) {
    size_t size = (size_t)(data.end - data.start), at = position / 8;
    uint8_t bytes[4] = {0};
    if (UNLIKELY(at + 4 > size)) {
        if (position + width > 8 * size) return END;
        memcpy(bytes, data.start + at, size - at);
    } else {
        memcpy(bytes, data.start + at, 4);
    }
    uint32_t word = (uint32_t)bytes[0] << 24 | (uint32_t)bytes[1] << 16 | (uint32_t)bytes[2] << 8 | bytes[3];
    return word << position % 8 >> (32 - width);
}

bool lzw_expand(Bytes data, uint8_t *out, size_t size) {
    uint8_t literals[256 + COPY] = {0}, *const end = out + size;
    String table[CODES];
    for (int i = 0; i < 256; i++) literals[i] = (uint8_t)i, table[i] = (String){literals + i, 1};
    if (read_code(data, 0, 9) != CLEAR) return false;
    /* `next` is the entry that the last code began. Its final byte is the first of the coming string. */
    unsigned next = END, width = 9;
    for (size_t position = 9; out < end;) {
        unsigned code = read_code(data, position, width);
        position += width;
        if (UNLIKELY(code == CLEAR)) {
            next = END, width = 9;
            continue;
        }
        if (UNLIKELY(code > next || code == END || next == CODES - 1)) return false;
        String string = table[code];
        if (UNLIKELY(string.length > COPY || code == next || end - out < COPY)) {
            if (string.length > (size_t)(end - out)) return false;
            memcpy(out, string.start, string.length - 1);
            out[string.length - 1] = string.start[string.length - 1];
        } else {
            uint8_t bytes[COPY];
            memcpy(out, memcpy(bytes, string.start, COPY), COPY);
        }
        table[++next] = (String){out, string.length + 1};
        out += string.length;
        if (UNLIKELY(next + 1 == 1u << width) && width < 12) width++;
    }
    return true;
}
