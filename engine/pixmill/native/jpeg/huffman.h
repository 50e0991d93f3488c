/* Huffman tables in the forms that the entropy stages read. */
#ifndef PIXMILL_JPEG_HUFFMAN_H
#define PIXMILL_JPEG_HUFFMAN_H

#include "base.h"

enum {
    WINDOW_BITS = 11,
    WINDOW_SIZE = 1 << WINDOW_BITS,
    END_OF_BLOCK = 128, /* an advance past any real position */
    MAX_LEAP = 10,      /* most positions that several symbols in one table entry may advance */
};

/* A table as the file holds it: 16 counts, then the symbols. */
typedef struct {
    const uint8_t *bytes;
    int size;
} HuffmanSpec;

/* Bits 0-3: code length less one. 4-7: size of the value that follows. 8-15: positions advanced, or END_OF_BLOCK
   plus the size of a progressive end-of-band run. Zero is no symbol. */
typedef uint16_t Symbol;
INLINE unsigned symbol_length(Symbol symbol) { return (symbol & 15u) + 1; }
INLINE unsigned symbol_size(Symbol symbol) { return symbol >> 4 & 15u; }
INLINE unsigned symbol_advance(Symbol symbol) { return symbol >> 8; }

typedef struct {
    Symbol by_window[WINDOW_SIZE + 2]; /* zero for a longer code; the spare pair is for 32-bit loads */
    Symbol by_rank[256];
    uint32_t limit[17]; /* by length: the first 16-bit window past its codes */
    int32_t rank_offset[17];
    uint8_t spec[16 + 256];
    int spec_size; /* zero until built */
    bool has_steps;
} Huffman;

/* A move through a block without reading values. All zero where the window holds no whole code. */
typedef struct {
    uint8_t bits, advance;
} Step;

/* Builds `table` unless it already holds `spec`. False for a missing or impossible table. */
bool huffman_build(Huffman *table, HuffmanSpec spec, bool is_ac);
void huffman_single_steps(const Huffman *table, Step steps[WINDOW_SIZE]);
void huffman_leaps(const Huffman *table, Step leaps[WINDOW_SIZE]);

INLINE Symbol huffman_read(const Huffman *table, uint64_t window) {
    Symbol symbol = table->by_window[window >> (64 - WINDOW_BITS)];
    if (UNLIKELY(!symbol)) {
        uint32_t code = (uint32_t)(window >> 48);
        if (code < table->limit[WINDOW_BITS] || code >= table->limit[16]) return 0;
        int length = WINDOW_BITS + 1;
        for (int shorter = WINDOW_BITS + 1; shorter < 16; shorter++) length += code >= table->limit[shorter];
        return table->by_rank[(int32_t)(code >> (16 - length)) + table->rank_offset[length]];
    }
    return symbol;
}

#endif
