/* Implements huffman.h. Huffman tables in the forms that the entropy stages read. */
#include "huffman.h"

enum { MAX_DC_SIZE = 11, MAX_AC_SIZE = 10 };

/* Zero for a symbol that 8-bit samples cannot produce, so that meeting it is an error. */
static Symbol make_symbol(int byte, int length, bool is_ac) {
    int size = is_ac ? byte & 15 : byte, run = is_ac ? byte >> 4 : 0;
    if (size > (is_ac ? MAX_AC_SIZE : MAX_DC_SIZE)) return 0;
    int advance = is_ac && size == 0 && run < 15 ? END_OF_BLOCK + run : run + 1;
    return (Symbol)((length - 1) | size << 4 | advance << 8);
}

static bool assign_codes(Huffman *table, int symbol_count, bool is_ac) {
    uint32_t code = 0;
    int rank = 0;
    Symbol *window = table->by_window;
    for (int length = 1; length <= 16; length++) {
        int count = table->spec[length - 1];
        /* The code of all ones is reserved. */
        if (rank + count > symbol_count || code + count >= 1u << length) return false;
        table->rank_offset[length] = rank - (int32_t)code;
        for (int end = rank + count; rank < end; rank++) {
            int byte = table->spec[16 + rank];
            if (!is_ac && byte > 15) return false;
            Symbol symbol = table->by_rank[rank] = make_symbol(byte, length, is_ac);
            int span = WINDOW_SIZE >> length;
            for (int i = 0; i < span; i++) window[i] = symbol;
            window += span;
        }
        table->limit[length] = (code + count) << (16 - length);
        code = (code + count) << 1;
    }
    memset(window, 0, (size_t)(table->by_window + WINDOW_SIZE - window) * sizeof *window);
    return true;
}

bool huffman_build(Huffman *table, HuffmanSpec spec, bool is_ac) {
    if (!spec.bytes) return false;
    if (spec.size == table->spec_size && !memcmp(spec.bytes, table->spec, spec.size)) return true;
    memcpy(table->spec, spec.bytes, spec.size);
    table->has_steps = table->is_known = false;
    table->spec_size = assign_codes(table, spec.size - 16, is_ac) ? spec.size : 0;
    return table->spec_size != 0;
}

/* The window must hold the code and the value's first bit, which is its sign. */
void huffman_shortcuts(const Huffman *table, Shortcut shortcuts[WINDOW_SIZE]) {
    Shortcut *out = shortcuts;
    for (int length = 1, rank = 0, code = 0; length < WINDOW_BITS; length++, code *= 2) {
        for (int end = rank + table->spec[length - 1]; rank < end; rank++, code++) {
            int size = (int)symbol_size(table->by_rank[rank]), advance = (int)symbol_advance(table->by_rank[rank]);
            int bits = advance && length + size <= MAX_SHORTCUT_BITS ? length + size : 0;
            for (int negative = 1, span = WINDOW_SIZE / 2 >> length; negative >= 0; negative--, out += span) {
                int offset = negative * (1 - (1 << size)) - (code << size);
                Shortcut shortcut = {(uint8_t)bits, (uint8_t)(2 * MIN(advance, 63)), (int16_t)offset};
                for (int i = 0; i < span; i++) memcpy(out + i, &shortcut, sizeof shortcut);
            }
        }
    }
    memset(out, 0, (size_t)(shortcuts + WINDOW_SIZE - out) * sizeof *out);
}

INLINE Step step_over(Symbol symbol) {
    uint8_t advance = (uint8_t)symbol_advance(symbol), bits = (uint8_t)(symbol_length(symbol) + symbol_size(symbol));
    bool is_baseline = (uint8_t)(advance - 1) < END_OF_BLOCK;
    return (Step){is_baseline ? bits : 0, is_baseline ? advance : 0};
}

void huffman_single_steps(const Huffman *restrict table, Step steps[restrict WINDOW_SIZE]) {
    for (int i = 0; i < WINDOW_SIZE; i++) steps[i] = step_over(table->by_window[i]);
}

INLINE void join_steps(Step first, const Step *restrict rest, int count, Step *restrict joined) {
    for (int i = 0; i < count; i++) {
        uint8_t advance = first.advance + rest[i].advance, bits = first.bits + rest[i].bits;
        bool fits = (uint8_t)(advance % END_OF_BLOCK) <= MAX_LEAP;
        joined[i] = (Step){fits ? bits : first.bits, fits ? advance : first.advance};
    }
}

/* The leaps for windows of `width` bits. Those for each narrower width w start at narrower[1 << w]. */
static void build_leaps(const Huffman *table, int width, const Step *narrower, Step *leaps) {
    int filled = 0;
    for (int length = 1, rank = 0; length <= width; length++) {
        int span = 1 << (width - length);
        for (int end = rank + table->spec[length - 1]; rank < end; rank++, filled += span) {
            Step first = step_over(table->by_rank[rank]), *out = leaps + filled;
            if (first.bits && first.bits < width && first.advance <= MAX_LEAP) {
                int count = 1 << (width - first.bits);
                join_steps(first, narrower + count, count, out);
                for (; count < span; count *= 2) memcpy(out + count, out, count * sizeof *out);
            } else {
                for (int i = 0; i < span; i++) out[i] = first;
            }
        }
    }
    memset(leaps + filled, 0, ((1u << width) - filled) * sizeof *leaps);
}

/* Each leap covers as many symbols as have their code inside the window. */
void huffman_leaps(const Huffman *table, Step leaps[WINDOW_SIZE]) {
    Step narrower[WINDOW_SIZE];
    for (int width = 1; width < WINDOW_BITS; width++) build_leaps(table, width, narrower, narrower + (1 << width));
    build_leaps(table, WINDOW_BITS, narrower, leaps);
}

void huffman_long_steps(const Huffman *table, Step steps[WINDOW_SIZE], Step leaps[WINDOW_SIZE],
                        Step rest[WINDOW_SIZE]) {
    enum { PREFIX = (1 << 16) - WINDOW_SIZE };
    uint32_t first = MAX(table->limit[WINDOW_BITS], PREFIX);
    for (uint32_t i = first >> LONG_PREFIX_BITS; i < WINDOW_SIZE; i++)
        steps[i] = leaps[i] = (Step){LONG_PREFIX_BITS, INTO_LONG_CODE};
    for (uint32_t code = first; code < 1 << 16; code++) {
        Step step = step_over(huffman_read(table, (uint64_t)code << 48));
        /* A bad code overruns the block, which is then seen as damaged. */
        rest[code - PREFIX] = step.bits ? (Step){step.bits - LONG_PREFIX_BITS, step.advance} : (Step){1, 64};
    }
}
