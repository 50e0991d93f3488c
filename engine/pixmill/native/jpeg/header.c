/* Parses a JPEG's markers. It declines any file that libjpeg would repair, warn about or guess at. */
#include "header.h"

#include "orientation.h"

enum { SOF0 = 0xC0, SOF1, SOF2, DHT = 0xC4, SOS = 0xDA, DQT, DRI = 0xDD, APP0 = 0xE0, APP1, APP2, APP14 = 0xEE, APP15 };
enum { COM = 0xFE };
enum { MIN_SIDE = 8, MAX_SIDE = 65500 };     /* libjpeg upsamples narrower images differently and refuses larger ones */
#define MAX_FILE_SIZE ((ptrdiff_t)255 << 20) /* bit positions fit in 31 bits */

typedef struct {
    Header *header;
    HuffmanSpec huffman[2][4];
    const uint8_t *quant[4];
    bool wide_quant[4], other_colours;
    int restart_interval;
    Bytes exif, xmp;
    int8_t low_bit[3][64]; /* the lowest bit sent so far of each coefficient; -1 for none */
} Parser;

static int read_u16(const uint8_t *bytes) { return bytes[0] << 8 | bytes[1]; }
static ptrdiff_t size_of(Bytes bytes) { return bytes.end - bytes.start; }

static bool starts_with(Bytes bytes, const char *prefix, int size) {
    return size_of(bytes) >= size && !memcmp(bytes.start, prefix, size);
}

static bool lay_out_blocks(Header *header) {
    Component *luma = header->components;
    if (header->component_count == 1) luma->across = luma->down = 1;
    header->mcu_columns = divide_up(header->width, 8 * luma->across);
    header->mcu_rows = divide_up(header->height, 8 * luma->down);
    int mcu_blocks = 0;
    for (Component *component = luma; component < luma + header->component_count; component++) {
        if (luma->across % component->across || luma->down % component->down) return false;
        component->shrink_x = luma->across / component->across;
        component->shrink_y = luma->down / component->down;
        component->columns = divide_up(header->width, 8 * component->shrink_x);
        component->rows = divide_up(header->height, 8 * component->shrink_y);
        component->stride = header->mcu_columns * component->across;
        mcu_blocks += component->across * component->down;
    }
    return mcu_blocks <= MAX_MCU_BLOCKS;
}

static bool read_frame(Header *header, Bytes segment, bool progressive) {
    const uint8_t *bytes = segment.start;
    if (header->component_count || size_of(segment) < 6 || bytes[0] != 8) return false;
    int count = bytes[5];
    if ((count != 1 && count != 3) || size_of(segment) != 6 + 3 * count) return false;
    header->progressive = progressive;
    header->height = read_u16(bytes + 1);
    header->width = read_u16(bytes + 3);
    header->component_count = count;
    if (MIN(header->width, header->height) < MIN_SIDE || MAX(header->width, header->height) > MAX_SIDE) return false;
    for (int i = 0; i < count; i++) {
        const uint8_t *entry = bytes + 6 + 3 * i;
        Component *component = &header->components[i];
        *component =
            (Component){.id = entry[0], .across = entry[1] >> 4, .down = entry[1] & 15, .quant_slot = entry[2]};
        if (component->across < 1 || component->across > 4 || component->down < 1 || component->down > 4) return false;
        if (component->quant_slot > 3) return false;
        for (int earlier = 0; earlier < i; earlier++)
            if (header->components[earlier].id == component->id) return false;
    }
    return lay_out_blocks(header);
}

static bool read_quant_tables(Parser *parser, Bytes segment) {
    while (size_of(segment)) {
        int kind = *segment.start, slot = kind & 15, wide = kind >> 4;
        if (slot > 3 || wide > 1 || size_of(segment) < 1 + (64 << wide)) return false;
        parser->quant[slot] = segment.start + 1;
        parser->wide_quant[slot] = wide;
        segment.start += 1 + (64 << wide);
    }
    return true;
}

static bool read_huffman_tables(Parser *parser, Bytes segment) {
    while (size_of(segment)) {
        int kind = *segment.start, slot = kind & 15, is_ac = kind >> 4, size = 16;
        if (slot > 3 || is_ac > 1 || size_of(segment) < 17) return false;
        for (int length = 1; length <= 16; length++) size += segment.start[length];
        if (size > 16 + 256 || size_of(segment) < 1 + size) return false;
        parser->huffman[is_ac][slot] = (HuffmanSpec){segment.start + 1, size};
        segment.start += 1 + size;
    }
    return true;
}

/* The length checks decline segments that Pillow refuses to open. */
static bool read_application(Parser *parser, int marker, Bytes segment) {
    if (marker == APP0 && starts_with(segment, "JFIF", 4)) return size_of(segment) >= 7;
    if (marker == APP2 && starts_with(segment, "ICC_PROFILE", 12)) return size_of(segment) >= 14;
    if (marker == APP14 && starts_with(segment, "Adobe", 5)) {
        if (size_of(segment) < 12) return false;
        parser->other_colours |= segment.start[11] != 1;
    } else if (marker == APP1 && starts_with(segment, "Exif\0", 6)) {
        if (parser->exif.start) return false;
        parser->exif = (Bytes){segment.start + 6, segment.end};
    } else if (marker == APP1 && starts_with(segment, "http://ns.adobe.com/xap/1.0/", 29)) {
        parser->xmp = (Bytes){segment.start + 29, segment.end};
    }
    return true;
}

/* Checks the colour space, and reads the quantisation tables and the orientation, before the first scan. */
static bool finish_frame(Parser *parser) {
    Header *header = parser->header;
    if (header->component_count == 3 && (parser->other_colours || header->components[0].id == 'R')) return false;
    for (int i = 0; i < header->component_count; i++) {
        Component *component = &header->components[i];
        const uint8_t *table = parser->quant[component->quant_slot];
        if (!table) return false;
        for (int k = 0; k < 64; k++) {
            int step = parser->wide_quant[component->quant_slot] ? read_u16(table + 2 * k) : table[k];
            if (step == 0 || step > INT16_MAX) return false;
            component->quant[k] = (float)step;
        }
    }
    header->orientation = orientation_read(parser->exif, parser->xmp);
    return header->orientation != 0;
}

/* Each scan must send exactly the next bits of its band, and a component's DC must come before its AC. */
static bool follow_progression(Parser *parser, const Scan *scan) {
    if (scan->first > scan->last || scan->last > 63 || scan->low_bit > 10) return false;
    if (scan->first == 0 ? scan->last != 0 : scan->count != 1) return false;
    if (scan->high_bit && scan->low_bit != scan->high_bit - 1) return false;
    for (int i = 0; i < scan->count; i++) {
        int8_t *sent = parser->low_bit[scan->component[i]];
        if (scan->first && sent[0] < 0) return false;
        for (int k = scan->first; k <= scan->last; k++) {
            if (sent[k] != (scan->high_bit ? scan->high_bit : -1)) return false;
            sent[k] = (int8_t)scan->low_bit;
        }
    }
    return true;
}

static bool progression_is_complete(const Parser *parser) {
    for (int i = 0; i < parser->header->component_count; i++)
        for (int k = 0; k < 64; k++)
            if (parser->low_bit[i][k]) return false;
    return true;
}

static bool read_scan(Parser *parser, Bytes segment, Scan *scan) {
    const Header *header = parser->header;
    int count = size_of(segment) ? *segment.start : 0;
    if (count < 1 || count > header->component_count || size_of(segment) != 4 + 2 * count) return false;
    const uint8_t *bytes = segment.start + 1;
    *scan = (Scan){.count = count, .restart_interval = parser->restart_interval};
    for (int i = 0, component = 0; i < count; i++, component++, bytes += 2) {
        while (component < header->component_count && header->components[component].id != bytes[0]) component++;
        int dc_slot = bytes[1] >> 4, ac_slot = bytes[1] & 15;
        if (component == header->component_count || dc_slot > 3 || ac_slot > 3) return false;
        scan->component[i] = component;
        scan->dc[i] = parser->huffman[0][dc_slot];
        scan->ac[i] = parser->huffman[1][ac_slot];
    }
    scan->first = bytes[0];
    scan->last = bytes[1];
    scan->high_bit = bytes[2] >> 4;
    scan->low_bit = bytes[2] & 15;
    if (header->progressive) return follow_progression(parser, scan);
    return count == header->component_count && scan->first == 0 && scan->last == 63 && bytes[2] == 0;
}

/* The first marker that is not a restart, or NULL. */
static const uint8_t *find_scan_end(Bytes rest) {
    for (const uint8_t *at = rest.start; rest.end - at >= 2 && (at = memchr(at, 0xFF, rest.end - at - 1)); at += 2)
        if (at[1] && (at[1] & ~7) != MARKER_RST0) return at;
    return NULL;
}

static bool read_segment(Parser *parser, int marker, Bytes segment) {
    bool before_scans = parser->header->scan_count == 0;
    if (marker == SOF0 || marker == SOF1 || marker == SOF2) return read_frame(parser->header, segment, marker == SOF2);
    if (marker == DHT) return read_huffman_tables(parser, segment);
    if (marker == DQT) return before_scans && read_quant_tables(parser, segment);
    if (marker >= APP0 && marker <= APP15) return before_scans && read_application(parser, marker, segment);
    if (marker == DRI && size_of(segment) == 2) {
        parser->restart_interval = read_u16(segment.start);
        return true;
    }
    return marker == COM;
}

/* Consumes a marker with its segment from `rest`. Zero where there is none. */
static int next_marker(Bytes *rest, Bytes *segment) {
    while (starts_with(*rest, "\xFF\xFF", 2)) rest->start++;
    if (size_of(*rest) < 2 || rest->start[0] != 0xFF) return 0;
    int marker = rest->start[1];
    if (marker == MARKER_EOI) return marker;
    int length = size_of(*rest) < 4 ? 0 : read_u16(rest->start + 2);
    if (length < 2 || size_of(*rest) < 2 + length) return 0;
    *segment = (Bytes){rest->start + 4, rest->start + 2 + length};
    rest->start = segment->end;
    return marker;
}

bool header_read(Header *header, Bytes file, bool all_scans) {
    if (size_of(file) > MAX_FILE_SIZE || !starts_with(file, "\xFF\xD8", 2)) return false;
    Parser parser = {.header = header};
    memset(parser.low_bit, -1, sizeof parser.low_bit);
    header->component_count = header->scan_count = 0;
    Bytes rest = {file.start + 2, file.end}, segment = {0};
    for (int marker; (marker = next_marker(&rest, &segment));) {
        if (marker == MARKER_EOI) return header->scan_count && progression_is_complete(&parser);
        if (marker != SOS) {
            if (!read_segment(&parser, marker, segment)) return false;
            continue;
        }
        if (header->scan_count == MAX_SCANS || (header->scan_count == 0 && !finish_frame(&parser))) return false;
        Scan *scan = &header->scans[header->scan_count++];
        if (!read_scan(&parser, segment, scan)) return false;
        scan->data = rest;
        if (!all_scans || !header->progressive) return true;
        if (!(rest.start = find_scan_end(rest))) return false;
        scan->data.end = rest.start + 2;
    }
    return false;
}
