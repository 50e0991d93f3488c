/* Resizes a JPEG component straight from its DCT coefficients, with the inverse DCT folded into the resize weights.
   This "folded route" applies two banded matrices to the coefficients, a strip of output rows at a time. It
   goes down, transposes and goes across, so both passes run along memory and few rows of blocks are held at once. */
#include "folded.h"

#include "../common/vector.h"
#include "unpack.h"

typedef float Quad __attribute__((vector_size(16), aligned(4), may_alias));

typedef struct {
    Coefficients row;
    const Axis *across, *down;
    int stride;      /* the columns of blocks, in whole strips */
    int frequencies; /* horizontal frequencies kept */
    int depth[8];    /* vertical frequencies kept with each of them */
    size_t start[8]; /* where each begins in a tile */
    size_t tile_size;
    float *tiles; /* a ring of down->widest rows of blocks */
    int next_row;
    const float **rows, **columns;
    float *tall; /* [output row][frequency][block] */
    float *wide; /* [block][frequency][output row] */
    float *done; /* [output column][output row] */
} Pass;

/* Blends two vectors' worth of columns. It exists for both widths, since GCC keeps a vector that is wider than the
   machine's registers in memory. */
#define DEFINE_BLEND(name, Vector)                                                                                     \
    INLINE void name(const Band *band, const float *const *sources, size_t at, size_t step, int frequencies,           \
                     float *out, size_t out_step) {                                                                    \
        Vector sums[GROUP][2] = {0};                                                                                   \
        const float *weights = band->weights;                                                                          \
        for (int i = 0; i < band->count; i++, weights += BLOCK_WEIGHTS) {                                              \
            for (int f = 0; f < frequencies; f++) {                                                                    \
                const Vector *source = (const Vector *)(sources[i] + at + f * step);                                   \
                for (int o = 0; o < GROUP; o++) {                                                                      \
                    sums[o][0] += weights[8 * o + f] * source[0];                                                      \
                    sums[o][1] += weights[8 * o + f] * source[1];                                                      \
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

/* out[o][0..STRIP) = the sum over blocks i and frequencies f of weight[i][o][f] * sources[i][at + f * step]. */
INLINE void blend(bool fast, const Band *band, const float *const *sources, size_t at, size_t step, int frequencies,
                  float *out, size_t out_step) {
    if (fast && HAS_AVX2) {
        blend_16_columns(band, sources, at, step, frequencies, out, out_step);
        return;
    }
    for (int x = 0; x < STRIP; x += 8) blend_8_columns(band, sources, at + x, step, frequencies, out + x, out_step);
}

INLINE void dequantise_row(const Decoder *decoder, const Pass *pass, int y, float *tile) {
    const Coefficients *row = &pass->row;
    unpack_row(decoder, row, y);
    for (int k = 0; k <= row->last; k++) {
        const int16_t *values = row->values + k * BATCH;
        float *out = tile + pass->start[ZIGZAG[k] % 8] + ZIGZAG[k] / 8 * pass->stride;
        float step = decoder->header.components[row->component].quant[k];
        /* Unread low bits would have raised the magnitude by a little under half their range. */
        int low_bit = decoder->planes[row->component].low_bit[k];
        float lift = low_bit > 0 ? 0.45f * (float)((1 << low_bit) - 1) * step : 0;
        for (int x = 0; x < pass->stride; x += BATCH, values += BATCH_SIZE, out += BATCH) {
#pragma GCC unroll 1
            for (int i = 0; i < BATCH; i++) out[i] = values[i] * step + (float)MIN(MAX(values[i], -1), 1) * lift;
        }
    }
}

INLINE void resize_down(bool fast, Decoder *decoder, Pass *pass, const Band *band, float *out) {
    size_t stride = pass->stride;
    for (int i = 0, place = band->first % pass->down->widest; i < band->count; i++) {
        float *tile = pass->tiles + place * pass->tile_size;
        pass->rows[i] = tile;
        if (band->first + i >= pass->next_row) dequantise_row(decoder, pass, band->first + i, tile);
        if (++place == pass->down->widest) place = 0;
    }
    pass->next_row = MAX(pass->next_row, band->first + band->count);
    for (int u = 0; u < pass->frequencies; u++)
        for (size_t x = 0; x < stride; x += STRIP)
            blend(fast, band, pass->rows, pass->start[u] + x, stride, pass->depth[u], out + u * stride + x,
                  pass->frequencies * stride);
}

INLINE void resize_strips(bool fast, Decoder *decoder, Pass *pass, float *result) {
    size_t stride = pass->stride, frequencies = pass->frequencies, tall_row = frequencies * stride;
    size_t width = round_up(pass->across->outputs, STRIP), height = round_up(pass->down->outputs, STRIP);
    for (size_t top = 0; top < height; top += STRIP) {
        for (size_t y = 0; y < STRIP; y += GROUP)
            resize_down(fast, decoder, pass, &pass->down->bands[(top + y) / GROUP], pass->tall + y * tall_row);
        for (size_t x = 0; x < (size_t)pass->row.columns; x += 8)
            for (size_t u = 0; u < frequencies; u++)
                for (size_t y = 0; y < STRIP; y += 8)
                    transpose(fast, pass->tall + y * tall_row + u * stride + x, tall_row,
                              pass->wide + (x * frequencies + u) * STRIP + y, frequencies * STRIP);
        for (size_t x = 0; x < width; x += GROUP) {
            const Band *band = &pass->across->bands[x / GROUP];
            const float **columns = pass->columns + (band->count ? band->first - pass->across->first : 0);
            blend(fast, band, columns, 0, STRIP, pass->frequencies, pass->done + x * STRIP, STRIP);
        }
        for (size_t x = 0; x < width; x += 8)
            for (size_t y = 0; y < STRIP; y += 8)
                transpose(fast, pass->done + x * STRIP + y, STRIP, result + (top + y) * width + x, width);
    }
}

FAST static void resize_strips_fast(Decoder *decoder, Pass *pass, float *result) {
    resize_strips(true, decoder, pass, result);
}

/* A zigzag prefix holds, for each horizontal frequency, the vertical ones from zero up. */
static void lay_out_tile(Pass *pass) {
    for (int k = 0; k <= pass->row.last; k++) pass->depth[ZIGZAG[k] % 8]++;
    for (int u = 0; u < 8 && pass->depth[u]; u++) {
        pass->start[pass->frequencies++] = pass->tile_size;
        pass->tile_size += (size_t)pass->depth[u] * pass->stride;
    }
}

bool folded_resize(Decoder *decoder, int component, int last, const Axis *across, const Axis *down, float *result) {
    int columns = across->end - across->first, stride = round_up(columns, STRIP);
    Pass pass = {.stride = stride, .across = across, .down = down};
    if (!unpack_open(decoder, &pass.row, component, last, across->first, columns)) return false;
    lay_out_tile(&pass);
    size_t strip_size = (size_t)STRIP * pass.frequencies * stride,
           done_size = (size_t)STRIP * round_up(across->outputs, STRIP);
    pass.tiles = scratch(decoder, TILES_BUFFER, down->widest * pass.tile_size * sizeof(float));
    pass.rows = scratch(decoder, POINTERS_BUFFER, (size_t)(down->widest + columns) * sizeof(float *));
    pass.tall = scratch(decoder, STRIP_BUFFER, (2 * strip_size + done_size) * sizeof(float));
    if (!pass.tiles || !pass.rows || !pass.tall) return false;
    pass.wide = pass.tall + strip_size;
    pass.done = pass.wide + strip_size;
    pass.columns = pass.rows + down->widest;
    for (int i = 0; i < columns; i++) pass.columns[i] = pass.wide + (size_t)i * pass.frequencies * STRIP;
    if (decoder->fast) resize_strips_fast(decoder, &pass, result);
    else resize_strips(false, decoder, &pass, result);
    return true;
}
