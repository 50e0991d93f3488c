/* Huffman tables in the forms that the entropy stages read. */
#pragma once

#include "bits.h"

enum {
    WINDOW_BITS = 11,
    WINDOW_SIZE = 1 << WINDOW_BITS,
    END_OF_BLOCK = 128, /* an advance past any real position */
    MAX_SHORTCUT_BITS = 14,
    MAX_LEAP = 10, /* most positions that several symbols in one table entry may advance */
    /* A step into a code that is longer than the window passes its first bits, which are ones, and adds this advance.
     */
    LONG_PREFIX_BITS = 16 - WINDOW_BITS,
    INTO_LONG_CODE = 192,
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

/* A symbol with its value, which is the number in the window's first `bits` bits plus `offset`. */
typedef struct {
    uint8_t bits;  /* zero where it must be read slowly */
    uint8_t bytes; /* twice the positions advanced, to suit an address; the end of a block advances 63 */
    int16_t offset;
} Shortcut;

typedef struct {
    Symbol by_window[WINDOW_SIZE]; /* zero for a longer code */
    Shortcut shortcuts[WINDOW_SIZE];
    Symbol by_rank[256];
    uint32_t limit[17]; /* by length: the first 16-bit window past its codes */
    int32_t rank_offset[17];
    uint8_t spec[16 + 256];
    int spec_size;            /* zero until built */
    bool has_steps, is_known; /* both are cleared when the table changes */
} Huffman;

/* A move through a block without reading values. All zero where the window holds no whole code. */
typedef struct {
    uint8_t bits, advance;
} Step;

/* Builds `table` unless it already holds `spec`. False for a missing or impossible table. */
bool huffman_build(Huffman *table, HuffmanSpec spec, bool is_ac);
void huffman_shortcuts(const Huffman *table, Shortcut shortcuts[WINDOW_SIZE]);
void huffman_single_steps(const Huffman *table, Step steps[WINDOW_SIZE]);
void huffman_leaps(const Huffman *table, Step leaps[WINDOW_SIZE]);

/* Fills `rest` with the steps over what follows the prefix of a long AC code, and leads both other tables there. */
void huffman_long_steps(const Huffman *table, Step steps[WINDOW_SIZE], Step leaps[WINDOW_SIZE], Step rest[WINDOW_SIZE]);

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

/* The value of a symbol that is known to be sound, from a table with shortcuts. Moves `position` past it. */
INLINE int huffman_read_value(const Huffman *table, uint64_t window, uint32_t *position) {
    Shortcut shortcut = table->shortcuts[window >> (64 - WINDOW_BITS)];
    *position += shortcut.bits;
    if (!UNLIKELY(!shortcut.bits)) return (int)(window >> (64 - shortcut.bits)) + shortcut.offset;
    Symbol symbol = huffman_read(table, window);
    *position += symbol_length(symbol) + symbol_size(symbol);
    return signed_value(window << symbol_length(symbol), symbol_size(symbol));
}
