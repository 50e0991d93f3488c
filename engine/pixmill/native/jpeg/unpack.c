/* Reads the kept coefficients of a row of baseline blocks. The skim has checked them and found where each starts. */
#include "decoder.h"

static void unpack_portably(const Decoder *decoder, const TileLayout *layout, const uint32_t *starts, float *tile) {
    const Huffman *table = decoder->planes[layout->component].ac_table;
    const float *quant = decoder->header.components[layout->component].quant;
    for (int first = 0; first < layout->stride; first += STRIP) {
        int16_t values[64 * STRIP];
        memset(values, 0, (size_t)(layout->last + 1) * STRIP * sizeof *values);
        for (int i = 0; i < STRIP && first + i < layout->columns; i++)
            baseline_read_block(table, decoder->stream.bits, starts[first + i], layout->last, values + i, STRIP);
        for (int k = 1; k <= layout->last; k++) {
            float *out = tile + layout->offset[k] + first, scale = quant[k];
            for (int i = 0; i < STRIP; i++) out[i] = values[k * STRIP + i] * scale;
        }
    }
}

#if HAS_AVX2
/* Eight blocks, each with the latest coefficient read from it and that coefficient's zigzag position. */
typedef struct {
    __m256i position, k, value;
} Cursors;

#define SPLAT _mm256_set1_epi32

/* Redoes one at a time the blocks whose code is too long for the table. */
FAST static __attribute__((noinline)) void read_long_codes(const Huffman *table, const uint8_t *bits, unsigned blocks,
                                                           Cursors *cursors) {
    int32_t position[8], k[8], value[8];
    memcpy(position, &cursors->position, 32), memcpy(k, &cursors->k, 32), memcpy(value, &cursors->value, 32);
    for (; blocks; blocks &= blocks - 1) {
        int i = __builtin_ctz(blocks);
        position[i] -= (int32_t)symbol_length(0);
        uint64_t window = peek_bits(bits, (uint32_t)position[i]);
        Symbol symbol = huffman_read(table, window);
        position[i] += (int32_t)(symbol_length(symbol) + symbol_size(symbol));
        k[i] += (int32_t)symbol_advance(symbol);
        value[i] = signed_value(window << symbol_length(symbol), symbol_size(symbol));
    }
    memcpy(&cursors->position, position, 32), memcpy(&cursors->k, k, 32), memcpy(&cursors->value, value, 32);
}

/* The 32 bits at each base + index * scale. Eight plain loads outrun the gather instruction. */
FAST INLINE __m256i gather(const void *base, __m256i indices, size_t scale) {
    uint32_t spilled[8];
    _mm256_storeu_si256((__m256i *)spilled, indices);
    __asm__("" : "+m"(spilled)); /* reloading the indices is cheaper than the extractions that a compiler prefers */
    __m256i words[8];
    for (int i = 0; i < 8; i++) {
        int32_t word;
        memcpy(&word, (const char *)base + spilled[i] * scale, sizeof word);
        words[i] = SPLAT(word);
    }
#define BLEND _mm256_blend_epi32
    __m256i low = BLEND(BLEND(words[0], words[1], 0x02), BLEND(words[2], words[3], 0x08), 0x0C);
    __m256i high = BLEND(BLEND(words[4], words[5], 0x20), BLEND(words[6], words[7], 0x80), 0xC0);
    return BLEND(low, high, 0xF0);
}

/* Reads the next symbol of the blocks in `due`. */
FAST INLINE void advance(const Huffman *table, const uint8_t *bits, __m256i due, Cursors *cursors) {
    const __m256i byte_swap =
        _mm256_set_epi64x(0x0C0D0E0F08090A0B, 0x0405060700010203, 0x0C0D0E0F08090A0B, 0x0405060700010203);
    __m256i window = gather(bits, _mm256_srli_epi32(cursors->position, 3), 1);
    window = _mm256_sllv_epi32(_mm256_shuffle_epi8(window, byte_swap), _mm256_and_si256(cursors->position, SPLAT(7)));
    __m256i symbol = gather(table->by_window, _mm256_srli_epi32(window, 32 - WINDOW_BITS), 2);
    __m256i length = _mm256_add_epi32(_mm256_and_si256(symbol, SPLAT(15)), SPLAT(1));
    __m256i size = _mm256_and_si256(_mm256_srli_epi32(symbol, 4), SPLAT(15));
    __m256i step = _mm256_and_si256(_mm256_srli_epi32(symbol, 8), SPLAT(255));
    window = _mm256_sllv_epi32(window, length);
    __m256i negative = _mm256_cmpgt_epi32(window, SPLAT(-1));
    __m256i magnitude = _mm256_srlv_epi32(_mm256_xor_si256(window, negative), _mm256_sub_epi32(SPLAT(32), size));
    __m256i value = _mm256_sub_epi32(_mm256_xor_si256(magnitude, negative), negative);
    cursors->position = _mm256_add_epi32(cursors->position, _mm256_and_si256(due, _mm256_add_epi32(length, size)));
    cursors->k = _mm256_add_epi32(cursors->k, _mm256_and_si256(due, step));
    cursors->value = _mm256_blendv_epi8(cursors->value, value, due);
    __m256i missed = _mm256_and_si256(due, _mm256_cmpeq_epi32(step, _mm256_setzero_si256()));
    unsigned blocks = (unsigned)_mm256_movemask_ps(_mm256_castsi256_ps(missed));
    if (UNLIKELY(blocks)) read_long_codes(table, bits, blocks, cursors);
}

/* Goes position by position across the whole row. Blocks are independent, so the gathers overlap, and each
   coefficient comes out beside its neighbours', which is how the resize wants it. */
FAST static void unpack_fast(const Decoder *decoder, const TileLayout *layout, const uint32_t *starts, float *tile) {
    const Huffman *table = decoder->planes[layout->component].ac_table;
    const float *quant = decoder->header.components[layout->component].quant;
    const uint8_t *bits = decoder->stream.bits;
    Cursors *cursors = decoder->buffers[CURSORS_BUFFER].data;
    int groups = divide_up(layout->columns, 8);
    for (int i = 0; i < groups; i++) {
        __m256i real = _mm256_cmpgt_epi32(SPLAT(layout->columns - 8 * i), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
        cursors[i] = (Cursors){.position = _mm256_maskload_epi32((const int *)starts + 8 * i, real),
                               .k = _mm256_andnot_si256(real, SPLAT(END_OF_BLOCK))};
    }
    for (int k = 1; k <= layout->last; k++) {
        float *out = tile + layout->offset[k];
        __m256 scale = _mm256_set1_ps(quant[k]);
        _mm256_store_ps(out + layout->stride - 8, _mm256_setzero_ps());
        for (int i = 0; i < groups; i++) {
            __m256i due = _mm256_cmpgt_epi32(SPLAT(k), cursors[i].k);
            if (_mm256_movemask_epi8(due)) advance(table, bits, due, &cursors[i]);
            __m256i value = _mm256_and_si256(cursors[i].value, _mm256_cmpeq_epi32(cursors[i].k, SPLAT(k)));
            _mm256_store_ps(out + 8 * i, _mm256_mul_ps(_mm256_cvtepi32_ps(value), scale));
        }
    }
}
#else
#define unpack_fast unpack_portably
#endif

void baseline_unpack_row(Decoder *decoder, const TileLayout *layout, int row, float *tile) {
    size_t first = (size_t)row * decoder->header.components[layout->component].stride + layout->first_column;
    const uint32_t *starts = decoder->planes[layout->component].ac_start + first;
    if (decoder->fast) unpack_fast(decoder, layout, starts, tile);
    else unpack_portably(decoder, layout, starts, tile);
}
