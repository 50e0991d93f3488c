/* Undoes PNG's row filters and splits the rows into planes. */
#include "unfilter.h"

#include <stdlib.h>

enum { NONE, SUB, UP, AVERAGE, PAETH };
#define INLINE static inline __attribute__((always_inline))

/* Written with masks: on a photo the choice is too random for branches. */
INLINE int paeth(int left, int above, int corner) {
    int to_left = abs(above - corner), to_above = abs(left - corner), to_corner = abs(left + above - 2 * corner);
    int other = corner ^ ((above ^ corner) & -(to_above <= to_corner));
    return other ^ ((left ^ other) & -((to_left <= to_above) & (to_left <= to_corner)));
}

INLINE int predict(int filter, int left, int above, int corner) {
    if (filter == PAETH) return paeth(left, above, corner);
    return filter == SUB ? left : filter == UP ? above : filter == AVERAGE ? (left + above) / 2 : 0;
}

INLINE void undo_filter(int filter, const uint8_t *in, const uint8_t *above, size_t width, size_t channels,
                        uint8_t *restrict row) {
    uint8_t left[3] = {0}, corner[3] = {0};
    for (size_t i = 0; i < width * channels; i += channels) {
        for (size_t c = 0; c < channels; c++) {
            row[i + c] = left[c] = (uint8_t)(in[i + c] + predict(filter, left[c], above[i + c], corner[c]));
            corner[c] = above[i + c];
        }
    }
}

/* Each case gets a loop compiled for its own filter. */
INLINE void undo_row(const uint8_t *in, const uint8_t *above, size_t width, size_t channels, uint8_t *row) {
    switch (in[0]) {
    case SUB: undo_filter(SUB, in + 1, above, width, channels, row); break;
    case UP: undo_filter(UP, in + 1, above, width, channels, row); break;
    case AVERAGE: undo_filter(AVERAGE, in + 1, above, width, channels, row); break;
    case PAETH: undo_filter(PAETH, in + 1, above, width, channels, row); break;
    default: undo_filter(NONE, in + 1, above, width, channels, row);
    }
}

/* Pillow's integer weights for convert("L"). */
INLINE uint8_t luma(const uint8_t *rgb) {
    return (uint8_t)((rgb[0] * 19595 + rgb[1] * 38470 + rgb[2] * 7471 + 0x8000) >> 16);
}

INLINE void write_row(const uint8_t *row, size_t channels, Planes out, size_t y) {
    for (size_t c = 0; c < out.channels; c++) {
        uint8_t *restrict line = out.pixels + (c * out.height + y) * out.width;
        for (size_t x = 0; x < out.width; x++)
            line[x] = channels == 1 ? row[x] : out.channels == 1 ? luma(row + 3 * x) : row[3 * x + c];
    }
}

bool png_unfilter(const uint8_t *rows, size_t size, size_t channels, Planes out) {
    size_t row_size = out.width * channels;
    if (!row_size || !size || size != out.height * (row_size + 1)) return false;
    for (size_t at = 0; at < size; at += row_size + 1)
        if (rows[at] > PAETH) return false;
    uint8_t *pair = calloc(2, row_size);
    if (!pair) return false;
    for (size_t y = 0; y < out.height; y++, rows += row_size + 1) {
        uint8_t *row = pair + y % 2 * row_size, *above = pair + (y + 1) % 2 * row_size;
        if (channels == 3) undo_row(rows, above, out.width, 3, row);
        else undo_row(rows, above, out.width, 1, row);
        write_row(row, channels, out, y);
    }
    free(pair);
    return true;
}
