/* The stepwise route: resizes full-size pixels as Pillow does, across and then down, with 8-bit samples between. */
#include "pixels.h"
#include "vector.h"

typedef struct {
    PixelSource source;
    const Axis *across, *down;
    size_t width, height; /* of the result, in whole strips */
    int ring_rows;
    float *ring; /* [row][plane][output column] */
    float *done; /* 8 output rows, where they have yet to be transposed */
    const float **rows, **columns;
} Pass;

INLINE float *ring_row(const Pass *pass, int row) {
    return pass->ring + (size_t)(row % pass->ring_rows) * pass->source.planes * pass->width;
}

INLINE void resize_across(bool fast, const Pass *pass, int top) {
    float *out = ring_row(pass, top);
    size_t step = pass->source.planes * pass->width;
    for (int plane = 0; plane < pass->source.planes; plane++) {
        size_t at = (size_t)(pass->source.channels[plane] - pass->source.channels[0]);
        for (size_t x = 0; x < pass->width; x += 8, out += 8) {
            float samples[8 * STRIP];
            for (int i = 0; i < 8; i += GROUP) {
                const Band *band = &pass->across->bands[(x + i) / GROUP];
                blend(fast, band, 1, pass->columns + band->first, at, 0, 1, samples + i * STRIP, STRIP);
            }
            for (int i = 0; i < 8 * STRIP; i += 8) quantise(fast, &FLOATS(samples + i), samples + i);
            for (int y = 0; y < STRIP; y += 8) transpose(fast, samples + y, STRIP, out + y * step, step);
        }
    }
}

INLINE void resize_down(bool fast, const Pass *pass, const Band *band, float *out, size_t plane_size) {
    for (int i = 0; i < band->count; i++) pass->rows[i] = ring_row(pass, band->first + i);
    for (int plane = 0; plane < pass->source.planes; plane++)
        for (size_t x = 0; x < pass->width; x += STRIP)
            blend(fast, band, 1, pass->rows, plane * pass->width + x, 0, 1, out + plane * plane_size + x, pass->width);
}

INLINE void resize(bool fast, Decoder *decoder, Pass *pass, bool transposed, float *result) {
    size_t width = pass->width, height = pass->height;
    int top = pass->down->first / STRIP * STRIP;
    for (size_t y = 0; y < height; y += GROUP) {
        const Band *band = &pass->down->bands[y / GROUP];
        for (; top < band->first + band->count; top += STRIP) {
            pixels_make_strip(decoder, &pass->source, top);
            resize_across(fast, pass, top);
        }
        resize_down(fast, pass, band, transposed ? pass->done + y % 8 * width : result + y * width,
                    width * (transposed ? 8 : height));
        if (!transposed || y % 8 == 0) continue;
        for (int plane = 0; plane < pass->source.planes; plane++)
            for (size_t x = 0; x < width; x += 8)
                transpose(fast, pass->done + plane * 8 * width + x, width,
                          result + (plane * width + x) * height + y - GROUP, height);
    }
}

FAST static void resize_fast(Decoder *decoder, Pass *pass, bool transposed, float *result) {
    resize(true, decoder, pass, transposed, result);
}

bool stepwise_resize(Decoder *decoder, int planes, const Axis *across, const Axis *down, bool transposed,
                     float *result) {
    Pass pass = {.across = across, .down = down, .ring_rows = round_up(down->widest, STRIP) + STRIP};
    pass.width = round_up(across->outputs, STRIP), pass.height = round_up(down->outputs, STRIP);
    size_t row_size = planes * pass.width;
    pass.ring = scratch(decoder, RING_BUFFER, (pass.ring_rows + 8) * row_size * sizeof(float));
    pass.rows = scratch(decoder, POINTERS_BUFFER, (size_t)(down->widest + across->end) * sizeof(float *));
    if (!pass.ring || !pass.rows || !pixels_open(decoder, &pass.source, planes)) return false;
    pass.done = pass.ring + pass.ring_rows * row_size;
    pass.columns = pass.rows + down->widest;
    for (int x = 0; x < across->end; x++) pass.columns[x] = pass.source.channels[0] + (size_t)x * STRIP;
    if (decoder->fast) resize_fast(decoder, &pass, transposed, result);
    else resize(false, decoder, &pass, transposed, result);
    return true;
}
