/* The steps that copy whole lines and columns: crops, padding, and the nearest-neighbour resize. */
#ifndef PIXMILL_BATCH_WINDOW_H
#define PIXMILL_BATCH_WINDOW_H

#include "planes.h"

/* As `BORDERS` in train/steps.py. */
enum { CONSTANT, EDGE, REFLECT, SYMMETRIC };

INLINE ptrdiff_t picks_room(Shape to) { return to.width * (ptrdiff_t)sizeof(int32_t); }

/* Returns the pixel that a place on a padded axis copies, or -1 for the fill. */
INLINE int32_t padded_place(int64_t at, int64_t size, int64_t border) {
    if (at >= 0 && at < size) return (int32_t)at;
    if (border == EDGE || (border == REFLECT && size == 1)) return (int32_t)clamp(at, 0, size - 1);
    if (border != REFLECT && border != SYMMETRIC) return -1;
    int64_t period = 2 * size - 2 * (border == REFLECT), phase = (at % period + period) % period;
    return (int32_t)(phase < size ? phase : period - phase - (border == SYMMETRIC));
}

INLINE void pick_columns(const uint8_t *line, const int32_t *columns, ptrdiff_t start, ptrdiff_t stop, uint8_t fill,
                         uint8_t *out) {
    for (ptrdiff_t x = start; x < stop; x++) out[x] = columns[x] < 0 ? fill : line[columns[x]];
}

INLINE void cut_window(Shape from, Shape to, const Window *window, const uint8_t *in, uint8_t *out, int32_t *columns) {
    ptrdiff_t dx = clamp(window->x, -MAX_AREA, MAX_AREA), dy = clamp(window->y, -MAX_AREA, MAX_AREA);
    /* The columns from `left` to `right` come from inside the image. */
    ptrdiff_t left = clamp(-dx, 0, to.width), right = clamp(from.width - dx, left, to.width);
    for (ptrdiff_t x = 0; x < to.width; x++) columns[x] = padded_place(x + dx, from.width, window->mode);
    for (ptrdiff_t y = 0; y < to.height; y++) {
        ptrdiff_t source = padded_place(y + dy, from.height, window->mode);
        for (ptrdiff_t c = 0; c < to.channels; c++) {
            uint8_t fill = fill_level(window->fill, c), *own = out + (c * to.height + y) * to.width;
            if (source < 0) {
                memset(own, fill, (size_t)to.width);
                continue;
            }
            const uint8_t *line = in + (c * from.height + source) * from.width;
            pick_columns(line, columns, 0, left, fill, own);
            if (right > left) memcpy(own + left, line + (left + dx), (size_t)(right - left));
            pick_columns(line, columns, right, to.width, fill, own);
        }
    }
}

/* The places are added up step by step, since that is how Pillow rounds them. */
INLINE void resize_nearest(Shape from, Shape to, const uint8_t *in, uint8_t *out, int32_t *columns) {
    double across = (double)from.width / (double)to.width, down = (double)from.height / (double)to.height;
    double place = across / 2;
    for (ptrdiff_t x = 0; x < to.width; x++, place += across)
        columns[x] = (int32_t)clamp((int64_t)place, 0, from.width - 1);
    place = down / 2;
    for (ptrdiff_t y = 0; y < to.height; y++, place += down)
        for (ptrdiff_t c = 0; c < to.channels; c++)
            pick_columns(in + (c * from.height + clamp((int64_t)place, 0, from.height - 1)) * from.width, columns, 0,
                         to.width, 0, out + (c * to.height + y) * to.width);
}

#endif
