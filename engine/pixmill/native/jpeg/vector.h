/* Vector building blocks of both resize routes. `fast` is a constant, true only inside a FAST function. */
#ifndef PIXMILL_JPEG_VECTOR_H
#define PIXMILL_JPEG_VECTOR_H

#include "decoder.h"

typedef float Quad __attribute__((vector_size(16), aligned(4), may_alias));
typedef int32_t QuadMask __attribute__((vector_size(16)));
#define QUAD(pointer) (*(Quad *)(pointer))

#if HAS_AVX2
FAST static inline void transpose_avx2(const float *in, size_t in_step, float *out, size_t out_step) {
    for (int half = 0; half < 2; half++, in += 4, out += 4 * out_step) {
        __m256 rows[4];
        for (int y = 0; y < 4; y++) rows[y] = _mm256_loadu2_m128(in + (y + 4) * in_step, in + y * in_step);
        __m256 low01 = _mm256_unpacklo_ps(rows[0], rows[1]), high01 = _mm256_unpackhi_ps(rows[0], rows[1]);
        __m256 low23 = _mm256_unpacklo_ps(rows[2], rows[3]), high23 = _mm256_unpackhi_ps(rows[2], rows[3]);
        _mm256_storeu_ps(out, _mm256_shuffle_ps(low01, low23, 0x44));
        _mm256_storeu_ps(out + out_step, _mm256_shuffle_ps(low01, low23, 0xEE));
        _mm256_storeu_ps(out + 2 * out_step, _mm256_shuffle_ps(high01, high23, 0x44));
        _mm256_storeu_ps(out + 3 * out_step, _mm256_shuffle_ps(high01, high23, 0xEE));
    }
}

FAST static inline void quantise_avx2(const Floats *in, float *out) {
    __m256 whole = _mm256_round_ps(*in, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC);
    _mm256_storeu_ps(out, _mm256_min_ps(_mm256_max_ps(whole, _mm256_set1_ps(-128)), _mm256_set1_ps(127)));
}
#else
#define transpose_avx2(...) (void)0
#define quantise_avx2(...) (void)0
#endif

/* Transposes 8 by 8 floats. */
INLINE void transpose(bool fast, const float *restrict in, size_t in_step, float *restrict out, size_t out_step) {
    if (fast) {
        transpose_avx2(in, in_step, out, out_step);
        return;
    }
    for (int x = 0; x < 8; x++)
        for (int y = 0; y < 8; y++) out[x * out_step + y] = in[y * in_step + x];
}

/* Rounds and clips 8 samples, centred on zero, as storing them in bytes would. */
INLINE void quantise(bool fast, const Floats *in, float *out) {
    if (fast) {
        quantise_avx2(in, out);
        return;
    }
    for (int i = 0; i < 8; i += 4) {
        const Quad lowest = {-128, -128, -128, -128}, highest = {127, 127, 127, 127};
        const float no_fraction = 0x1.8p23f;
        Quad whole = (QUAD((const float *)in + i) + no_fraction) - no_fraction;
        QuadMask low = whole<lowest, high = whole> highest;
        QUAD(out + i) =
            (Quad)(((QuadMask)whole & ~(low | high)) | ((QuadMask)lowest & low) | ((QuadMask)highest & high));
    }
}

/* Blends two vectors' worth of columns. It exists for both widths, since GCC keeps a vector that is wider than the
   machine's registers in memory. */
#define DEFINE_BLEND(name, Vector)                                                                                     \
    INLINE void name(const Band *band, int depth, const float *const *sources, size_t at, size_t step,                 \
                     int frequencies, float *out, size_t out_step) {                                                   \
        Vector sums[GROUP][2] = {0};                                                                                   \
        const float *weights = band->weights;                                                                          \
        for (int i = 0; i < band->count; i++, weights += GROUP * depth) {                                              \
            for (int f = 0; f < frequencies; f++) {                                                                    \
                const Vector *source = (const Vector *)(sources[i] + at + f * step);                                   \
                for (int o = 0; o < GROUP; o++) {                                                                      \
                    sums[o][0] += weights[depth * o + f] * source[0];                                                  \
                    sums[o][1] += weights[depth * o + f] * source[1];                                                  \
                }                                                                                                      \
            }                                                                                                          \
        }                                                                                                              \
        for (int o = 0; o < GROUP; o++) {                                                                              \
            ((Vector *)(out + o * out_step))[0] = sums[o][0];                                                          \
            ((Vector *)(out + o * out_step))[1] = sums[o][1];                                                          \
        }                                                                                                              \
    }
DEFINE_BLEND(blend_16_columns, Floats)
DEFINE_BLEND(blend_8_columns, Quad)

/* out[o][0..STRIP) = the sum over the band's units i and frequencies f of weight[i][o][f] * sources[i][at + f * step].
   The band holds `depth` weights for each unit and output: 8 for a block, 1 for a pixel. */
INLINE void blend(bool fast, const Band *band, int depth, const float *const *sources, size_t at, size_t step,
                  int frequencies, float *out, size_t out_step) {
    if (fast) {
        blend_16_columns(band, depth, sources, at, step, frequencies, out, out_step);
        return;
    }
    for (int x = 0; x < STRIP; x += 8)
        blend_8_columns(band, depth, sources, at + x, step, frequencies, out + x, out_step);
}

/* Fills a tile with one row of blocks, dequantised. */
INLINE void unpack_tile(Decoder *decoder, const TileLayout *layout, int row, float *tile) {
    const Component *component = &decoder->header.components[layout->component];
    const int16_t *dc = decoder->planes[layout->component].dc + (size_t)row * component->stride + layout->first_column;
    float scale = component->quant[0];
    FLOATS(tile + layout->stride - 16) = FLOATS(tile + layout->stride - 8) = (Floats){0};
    for (int i = 0, columns = layout->columns; i < columns; i++) tile[i] = dc[i] * scale;
    if (layout->last == 0) return;
    if (decoder->header.progressive) progressive_unpack_row(decoder, layout, row, tile);
    else baseline_unpack_row(decoder, layout, row, tile);
}

#endif
