/* Decodes one AC scan of a progressive file: a band's first bits, or one more bit of it.

   Each kind of scan has a tight loop for its usual symbols, and a general step for the rest and for a block's end. The
   loops look up the next symbol in `head`, which is what is left of the last window, so that they do not wait for the
   next window to load. A set of positions has position 0 in its highest bit, which is the order of the stream. */
#include "bands.h"

#include "stream.h"

/* The most correction bits that can follow a short symbol and still leave a whole Huffman code in the window. */
enum { MAX_QUICK_CORRECTIONS = 57 - (WINDOW_BITS + 1) - 16 };

/* The lookup tables of one scan. They share a struct, so that one base register addresses them all. */
typedef struct {
    uint32_t places[64]; /* by position: where it lies in its block */
    int64_t squares[64]; /* by position: the sum of the squares of the new values */
    /* The rest is for refining. */
    Step steps[WINDOW_SIZE]; /* the symbols that begin a coefficient; all others advance past any block */
    uint8_t set_bits[256][8], set_counts[256]; /* by a byte: its set bits, counted from the highest */
    uint16_t byte_of[64], bit_of[64];          /* by block_place: its byte and bit in a set of positions */
} BandTables;

typedef struct {
    const Huffman *table;
    BandTables *tables;
    const uint8_t *bits;
    uint32_t position;
    uint32_t empty_blocks; /* still to come of an end-of-band run */
    unsigned first, last, low_bit, stored;
    bool in_blocks;
} BandReader;

INLINE uint64_t only_position(size_t k) { return (uint64_t)1 << 63 >> k; }
INLINE uint64_t positions_after(size_t k) { return (uint64_t)INT64_MAX >> k; }

INLINE void store(const BandReader *reader, int16_t *block, size_t k, int value, uint64_t *found) {
    block[reader->tables->places[k]] = (int16_t)((unsigned)value << reader->low_bit);
    reader->tables->squares[k] += value * value;
    *found |= (uint64_t)(value != 0) << 63 >> k;
}

/* Consumes a symbol and its extra bits, and returns a window that starts with those bits. */
INLINE uint64_t take_symbol(BandReader *reader, Symbol symbol) {
    uint64_t window = peek_bits(reader->bits, reader->position) << symbol_length(symbol);
    reader->position += symbol_length(symbol) + symbol_size(symbol);
    return window;
}

/* Starts an end-of-band run. Its length includes the current block, which the caller finishes. */
INLINE void start_empty_run(BandReader *reader, Symbol symbol, uint64_t window) {
    unsigned size = symbol_advance(symbol) - END_OF_BLOCK;
    reader->empty_blocks = (1u << size) + (uint32_t)top_bits(window, size) - 1;
    reader->position += size;
}

INLINE bool read_first_bits(BandReader *reader, int16_t *block, uint64_t *nonzero) {
    if (reader->empty_blocks) {
        reader->empty_blocks--;
        return true;
    }
    uint64_t found = 0;
    for (size_t k = reader->first - 1; k < reader->last;) {
        uint64_t head = peek_bits(reader->bits, reader->position);
        for (;;) {
            const Shortcut *shortcut = &reader->table->shortcuts[head >> (64 - WINDOW_BITS)];
            if (k + shortcut->bytes / 2 >= reader->last || UNLIKELY(!shortcut->bits)) break;
            uint64_t window = peek_bits(reader->bits, reader->position);
            head = window << shortcut->bits, reader->position += shortcut->bits, k += shortcut->bytes / 2;
            store(reader, block, k, (int)(window >> (64 - shortcut->bits)) + shortcut->offset, &found);
        }
        Symbol symbol = huffman_read(reader->table, head);
        uint64_t window = take_symbol(reader, symbol);
        k += symbol_advance(symbol);
        if (k > reader->last || !symbol) {
            if (symbol_advance(symbol) < END_OF_BLOCK) return false;
            start_empty_run(reader, symbol, window);
            break;
        }
        store(reader, block, k, signed_value(window, symbol_size(symbol)), &found);
    }
    *nonzero |= found;
    return true;
}

/* Appends `count` bits of the stream to `corrections`. */
INLINE uint64_t take_corrections(BandReader *reader, unsigned count, uint64_t corrections) {
    if (UNLIKELY(count > 32)) {
        corrections = corrections << 32 | peek_bits(reader->bits, reader->position) >> 32;
        reader->position += 32, count -= 32;
    }
    corrections = corrections << count | top_bits(peek_bits(reader->bits, reader->position), count);
    reader->position += count;
    return corrections;
}

#if HAS_AVX2
FAST static inline void correct_whole_block(const BandReader *reader, int16_t *block, uint64_t known,
                                            uint64_t corrections) {
    __m256i chosen = _mm256_set1_epi64x((long long)_pdep_u64(corrections, known));
    __m256i step = _mm256_set1_epi16((int16_t)(1 << reader->low_bit)), *values = (__m256i *)block;
    UNROLLED (i, 4) {
        __m256i bytes = _mm256_shuffle_epi8(chosen, _mm256_loadu_si256((const __m256i *)reader->tables->byte_of + i));
        __m256i bit = _mm256_loadu_si256((const __m256i *)reader->tables->bit_of + i);
        values[i] =
            _mm256_add_epi16(values[i], _mm256_sign_epi16(_mm256_cmpeq_epi16(bytes & bit, bit) & step, values[i]));
    }
}
#endif

/* `corrections` has a bit for each `known` position. A one moves that value away from zero. */
INLINE void apply_corrections(bool fast, const BandReader *reader, int16_t *block, uint64_t known,
                              uint64_t corrections) {
    (void)fast; /* Only x86 has a vector version. */
#if HAS_AVX2
    if (fast && reader->in_blocks) {
        correct_whole_block(reader, block, known, corrections);
        return;
    }
#endif
    if (!corrections) return;
    uint64_t dropped = known & positions_after(reader->stored);
    corrections >>= __builtin_popcountll(dropped);
    for (known ^= dropped; known; known &= known - 1, corrections >>= 1) {
        int16_t *value = block + reader->tables->places[63 - __builtin_ctzll(known)];
        int step = (int)(corrections & 1) << reader->low_bit, negative = *value >> 15;
        *value = (int16_t)(*value + ((step ^ negative) - negative));
    }
}

/* Writes the positions of a set in rising order, and up to 8 bytes too many. Returns how many it has. */
INLINE size_t list_positions(const BandTables *tables, uint64_t set, uint8_t *list) {
    size_t count = 0;
    UNROLLED (i, 8) {
        uint8_t byte = (uint8_t)(set >> (56 - 8 * i));
        uint64_t positions;
        memcpy(&positions, tables->set_bits[byte], sizeof positions);
        positions += 0x0808080808080808u * i;
        memcpy(list + count, &positions, sizeof positions);
        count += tables->set_counts[byte];
    }
    return count;
}

/* Reads a block's symbols up to its end of band. Runs count only the positions that are still zero, which are `empty`,
   and each other one that is passed has a correction bit. Returns the last position passed, or -1 for damage. */
INLINE int read_new_values(BandReader *reader, int16_t *block, uint64_t empty, uint64_t *found, uint64_t *corrections) {
    uint8_t zeros[64 + 8];
    size_t count = list_positions(reader->tables, empty, zeros), passed = 0, k = reader->first - 1;
    for (;;) {
        uint64_t head = peek_bits(reader->bits, reader->position);
        for (;;) {
            const Step *step = &reader->tables->steps[head >> (64 - WINDOW_BITS)];
            size_t advance = step->advance, bits = step->bits;
            if (passed + advance > count) break;
            size_t next = zeros[passed + advance - 1], between = next - (k + advance);
            if (UNLIKELY(between > MAX_QUICK_CORRECTIONS)) break;
            uint64_t sign = peek_bits(reader->bits, reader->position) << (bits - 1);
            head = sign << 1 << between, reader->position += (uint32_t)(bits + between);
            *corrections = *corrections << between | (sign & INT64_MAX) >> (63 - between);
            passed += advance, k = next;
            block[reader->tables->places[k]] = (int16_t)(((unsigned)(sign >> 63) * 2 - 1) << reader->low_bit);
            reader->tables->squares[k]++, *found |= only_position(k);
        }
        if (k == reader->last) return (int)k;
        Symbol symbol = huffman_read(reader->table, head);
        uint64_t window = take_symbol(reader, symbol);
        if (symbol_advance(symbol) >= END_OF_BLOCK) {
            start_empty_run(reader, symbol, window);
            return (int)k;
        }
        passed += symbol_advance(symbol);
        if (!symbol || symbol_size(symbol) > 1 || passed > count) return -1;
        *corrections = take_corrections(reader, zeros[passed - 1] - (unsigned)k - symbol_advance(symbol), *corrections);
        k = zeros[passed - 1];
        store(reader, block, k, signed_value(window, symbol_size(symbol)), found);
    }
}

INLINE bool read_next_bit(bool fast, BandReader *reader, int16_t *block, uint64_t *nonzero) {
    uint64_t band = positions_after(reader->first - 1) & ~positions_after(reader->last);
    uint64_t known = *nonzero & band, corrections = 0, found = 0;
    int k = 0;
    if (reader->empty_blocks) {
        reader->empty_blocks--;
        if (!known) return true;
    } else if ((k = read_new_values(reader, block, band & ~known, &found, &corrections)) < 0) {
        return false;
    }
    corrections = take_corrections(reader, (unsigned)__builtin_popcountll(known & positions_after(k)), corrections);
    apply_corrections(fast, reader, block, known, corrections);
    *nonzero |= found;
    return true;
}

INLINE bool read_blocks(bool fast, const Stream *stream, BandReader reader, const Component *component,
                        const Plane *plane, bool refining) {
    uint64_t *nonzero = plane->nonzero;
    size_t columns = component->columns, block_step = plane->in_blocks ? 64 : 1;
    uint32_t interval = 0, left = stream->interval_mcus, end = stream->bounds[1];
    for (size_t row = 0; row < (size_t)plane->rows; row++) {
        int16_t *block = plane->ac + row * (plane->stored + 1) * columns;
        for (const uint64_t *row_end = nonzero + columns; nonzero < row_end; nonzero++, block += block_step, left--) {
            if (UNLIKELY(!left)) {
                if (reader.empty_blocks || !stream_interval_ends(stream, interval, reader.position)) return false;
                reader.position = end, left = stream->interval_mcus, end = stream->bounds[++interval + 1];
            }
            bool sound =
                refining ? read_next_bit(fast, &reader, block, nonzero) : read_first_bits(&reader, block, nonzero);
            if (!sound || reader.position > end) return false;
        }
    }
    return plane->rows < component->rows ||
           (!reader.empty_blocks && stream_interval_ends(stream, interval, reader.position));
}

FAST static bool read_first_fast(const Stream *stream, BandReader reader, const Component *component,
                                 const Plane *plane) {
    return read_blocks(true, stream, reader, component, plane, false);
}

FAST static bool refine_fast(const Stream *stream, BandReader reader, const Component *component, const Plane *plane) {
    return read_blocks(true, stream, reader, component, plane, true);
}

static void prepare_refining(const Huffman *restrict table, BandTables *restrict tables) {
    for (int i = 0; i < WINDOW_SIZE; i++) {
        Symbol symbol = table->by_window[i];
        uint8_t advance = symbol_size(symbol) == 1 ? (uint8_t)symbol_advance(symbol) : END_OF_BLOCK;
        tables->steps[i] = (Step){(uint8_t)(symbol_length(symbol) + 1), advance};
    }
    memset(tables->set_bits[0], 0, 8), tables->set_counts[0] = 0;
    for (int bit = 0; bit < 8; bit++)
        for (int rest = 0; rest < 1 << bit; rest++) {
            int byte = 1 << bit | rest;
            tables->set_bits[byte][0] = (uint8_t)(7 - bit), tables->set_counts[byte] = tables->set_counts[rest] + 1;
            memcpy(tables->set_bits[byte] + 1, tables->set_bits[rest], 7);
        }
    for (int k = 0; k < 64; k++)
        tables->byte_of[block_place(k)] = (uint16_t)(7 - k / 8), tables->bit_of[block_place(k)] = 128 >> k % 8;
}

bool bands_read(Decoder *decoder, const Scan *scan) {
    const Component *component = &decoder->header.components[scan->component[0]];
    Plane *plane = &decoder->planes[scan->component[0]];
    Huffman *table = decoder->ac_tables;
    uint32_t blocks = (uint32_t)component->columns * component->rows;
    if (!stream_open(decoder, scan, blocks) || !huffman_build(table, scan->ac[0], true)) return false;
    BandTables tables;
    for (int k = 0; k < 64; k++) {
        tables.places[k] = plane->in_blocks ? block_place(k) : k <= plane->stored ? k * component->columns : 0;
        tables.squares[k] = 0;
    }
    if (scan->high_bit) prepare_refining(table, &tables);
    else huffman_shortcuts(table, table->shortcuts);
    BandReader reader = {
        .table = table,
        .tables = &tables,
        .bits = decoder->stream.bits,
        .first = scan->first,
        .last = scan->last,
        .low_bit = scan->low_bit,
        .stored = plane->stored,
        .in_blocks = plane->in_blocks,
    };
    bool sound = !decoder->fast   ? read_blocks(false, &decoder->stream, reader, component, plane, scan->high_bit)
                 : scan->high_bit ? refine_fast(&decoder->stream, reader, component, plane)
                                  : read_first_fast(&decoder->stream, reader, component, plane);
    for (int k = scan->first; k <= scan->last; k++) {
        plane->low_bit[k] = (int8_t)scan->low_bit;
        float step = component->quant[k] * (float)(1 << scan->low_bit), mean = (float)tables.squares[k] / (float)blocks;
        /* A coefficient that begins with this bit has about twice its energy, unless it is the last. */
        plane->late[k] = scan->high_bit ? plane->late[k] + (scan->low_bit ? 2 : 1) * step * step * mean : 0;
        if (scan->high_bit) continue;
        /* A first scan rounds towards zero, so it understates the energy, most of all where that is small. */
        plane->seen[k] = step * step * mean;
        plane->hidden[k] = scan->low_bit ? step * step * MIN(3 * mean + 0.02f, 0.5f) : 0;
    }
    return sound;
}
