/* Applies the two banded matrices to a component, a strip of output rows at a time: down, transpose, across. Both
   passes then run along memory, and only a few rows of blocks are unpacked at any time. */
#include "decoder.h"

typedef struct {
    TileLayout layout;
    const Axis *across, *down;
    int frequencies;     /* horizontal frequencies kept */
    int depth[8];        /* vertical frequencies kept with each of them */
    size_t start[8];     /* where each begins in a tile */
    size_t tile_size;
    float *tiles;        /* a ring of down->widest rows of blocks */
    int next_row;
    const float **rows, **columns;
    float *tall;         /* [output row][frequency][block] */
    float *wide;         /* [block][frequency][output row] */
    float *done;         /* [output column][output row] */
} Pass;

/* out[o][0..STRIP) = the sum over blocks b and frequencies f of weight[b][o][f] * sources[b][at + f * step ...]. */
INLINE void blend(const Band *band, const float *const *sources, size_t at, size_t step, int frequencies, float *out, size_t out_step) {
    Floats sums[GROUP][2] = {0};
    const float *weights = band->weights;
    for (int block = 0; block < band->count; block++, weights += BLOCK_WEIGHTS) {
        const float *source = sources[block] + at;
        for (int f = 0; f < frequencies; f++, source += step) {
            Floats left = FLOATS(source), right = FLOATS(source + 8);
#pragma GCC unroll 4
            for (int o = 0; o < GROUP; o++) {
                sums[o][0] += weights[8 * o + f] * left;
                sums[o][1] += weights[8 * o + f] * right;
            }
        }
    }
#pragma GCC unroll 4
    for (int o = 0; o < GROUP; o++) FLOATS(out + o * out_step) = sums[o][0], FLOATS(out + o * out_step + 8) = sums[o][1];
}

typedef void Transpose(const float *in, size_t in_step, float *out, size_t out_step);

INLINE void transpose_portably(const float *in, size_t in_step, float *out, size_t out_step) {
    for (int y = 0; y < 8; y++)
        for (int x = 0; x < 8; x++) out[x * out_step + y] = in[y * in_step + x];
}

#if HAS_AVX2
FAST static inline void transpose_fast(const float *in, size_t in_step, float *out, size_t out_step) {
    for (int half = 0; half < 2; half++, in += 4, out += 4 * out_step) {
        __m256 rows[4];
        for (int y = 0; y < 4; y++)
            rows[y] = _mm256_insertf128_ps(_mm256_castps128_ps256(_mm_loadu_ps(in + y * in_step)), _mm_loadu_ps(in + (y + 4) * in_step), 1);
        __m256 low01 = _mm256_unpacklo_ps(rows[0], rows[1]), high01 = _mm256_unpackhi_ps(rows[0], rows[1]);
        __m256 low23 = _mm256_unpacklo_ps(rows[2], rows[3]), high23 = _mm256_unpackhi_ps(rows[2], rows[3]);
        _mm256_storeu_ps(out, _mm256_shuffle_ps(low01, low23, 0x44));
        _mm256_storeu_ps(out + out_step, _mm256_shuffle_ps(low01, low23, 0xEE));
        _mm256_storeu_ps(out + 2 * out_step, _mm256_shuffle_ps(high01, high23, 0x44));
        _mm256_storeu_ps(out + 3 * out_step, _mm256_shuffle_ps(high01, high23, 0xEE));
    }
}
#else
#define transpose_fast transpose_portably
#endif

INLINE void unpack_row(Decoder *decoder, const TileLayout *layout, int row, float *tile) {
    const Component *component = &decoder->header.components[layout->component];
    const int16_t *dc = decoder->planes[layout->component].dc + (size_t)row * component->stride + layout->first_column;
    float scale = component->quant[0];
    FLOATS(tile + layout->stride - 16) = FLOATS(tile + layout->stride - 8) = (Floats){0};
    for (int i = 0, columns = layout->columns; i < columns; i++) tile[i] = dc[i] * scale;
    if (layout->last == 0) return;
    if (decoder->header.progressive) progressive_unpack_row(decoder, layout, row, tile);
    else baseline_unpack_row(decoder, layout, row, tile);
}

INLINE void resample_down(Decoder *decoder, Pass *pass, const Band *band, float *out) {
    size_t stride = pass->layout.stride;
    for (int i = 0, place = band->first % pass->down->widest; i < band->count; i++) {
        float *tile = pass->tiles + place * pass->tile_size;
        pass->rows[i] = tile;
        if (band->first + i >= pass->next_row) unpack_row(decoder, &pass->layout, band->first + i, tile);
        if (++place == pass->down->widest) place = 0;
    }
    pass->next_row = MAX(pass->next_row, band->first + band->count);
    for (int u = 0; u < pass->frequencies; u++)
        for (size_t x = 0; x < stride; x += STRIP)
            blend(band, pass->rows, pass->start[u] + x, stride, pass->depth[u], out + u * stride + x, pass->frequencies * stride);
}

INLINE void resample_strips(Decoder *decoder, Pass *pass, bool transposed, float *result, Transpose *transpose) {
    size_t stride = pass->layout.stride, frequencies = pass->frequencies, tall_row = frequencies * stride;
    size_t width = round_up(pass->across->outputs, STRIP), height = round_up(pass->down->outputs, STRIP);
    for (size_t top = 0; top < height; top += STRIP) {
        for (size_t y = 0; y < STRIP; y += GROUP)
            resample_down(decoder, pass, &pass->down->bands[(top + y) / GROUP], pass->tall + y * tall_row);
        for (size_t x = 0; x < (size_t)pass->layout.columns; x += 8)
            for (size_t u = 0; u < frequencies; u++)
                for (size_t y = 0; y < STRIP; y += 8)
                    transpose(pass->tall + y * tall_row + u * stride + x, tall_row,
                              pass->wide + (x * frequencies + u) * STRIP + y, frequencies * STRIP);
        for (size_t x = 0; x < width; x += GROUP) {
            const Band *band = &pass->across->bands[x / GROUP];
            const float **columns = pass->columns + (band->count ? band->first - pass->across->first : 0);
            float *out = transposed ? result + x * height + top : pass->done + x * STRIP;
            blend(band, columns, 0, STRIP, pass->frequencies, out, transposed ? height : STRIP);
        }
        for (size_t x = 0; x < width && !transposed; x += 8)
            for (size_t y = 0; y < STRIP; y += 8) transpose(pass->done + x * STRIP + y, STRIP, result + (top + y) * width + x, width);
    }
}

FAST static void resample_strips_fast(Decoder *decoder, Pass *pass, bool transposed, float *result) {
    resample_strips(decoder, pass, transposed, result, transpose_fast);
}

/* A zigzag prefix holds, for each horizontal frequency, the vertical ones from zero up. */
static void lay_out_tile(Pass *pass) {
    TileLayout *layout = &pass->layout;
    for (int k = 0; k <= layout->last; k++) pass->depth[ZIGZAG[k] % 8]++;
    for (int u = 0; u < 8 && pass->depth[u]; u++) {
        pass->start[pass->frequencies++] = pass->tile_size;
        pass->tile_size += (size_t)pass->depth[u] * layout->stride;
    }
    for (int k = 0; k <= layout->last; k++) layout->offset[k] = (int)pass->start[ZIGZAG[k] % 8] + ZIGZAG[k] / 8 * layout->stride;
}

bool resample_component(Decoder *decoder, int component, int last, const Axis *across, const Axis *down,
                        bool transposed, float *result) {
    int columns = across->end - across->first, stride = round_up(columns, STRIP);
    Pass pass = {.layout = {component, last, across->first, columns, stride, {0}}, .across = across, .down = down};
    lay_out_tile(&pass);
    size_t strip_size = (size_t)STRIP * pass.frequencies * stride, done_size = (size_t)STRIP * round_up(across->outputs, STRIP);
    pass.tiles = scratch(decoder, TILES_BUFFER, down->widest * pass.tile_size * sizeof(float));
    pass.rows = scratch(decoder, POINTERS_BUFFER, (size_t)(down->widest + columns) * sizeof(float *));
    pass.tall = scratch(decoder, STRIP_BUFFER, (2 * strip_size + done_size) * sizeof(float));
    if (!pass.tiles || !pass.rows || !pass.tall || !scratch(decoder, CURSORS_BUFFER, 3 * sizeof(int32_t) * stride)) return false;
    pass.wide = pass.tall + strip_size;
    pass.done = pass.wide + strip_size;
    pass.columns = pass.rows + down->widest;
    for (int i = 0; i < columns; i++) pass.columns[i] = pass.wide + (size_t)i * pass.frequencies * STRIP;
    if (decoder->fast) resample_strips_fast(decoder, &pass, transposed, result);
    else resample_strips(decoder, &pass, transposed, result, transpose_portably);
    return true;
}
