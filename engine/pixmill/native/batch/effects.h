/* The effects on one planar uint8 image. All arithmetic is in integers, so every CPU gives the same pixels. */
#ifndef PIXMILL_BATCH_EFFECTS_H
#define PIXMILL_BATCH_EFFECTS_H

#include <string.h>

#include "batch.h"

/* Inlined into both builds of the batch loop, so that each is vectorised for its own CPU. */
#define INLINE static inline __attribute__((always_inline))

INLINE int64_t clamp(int64_t value, int64_t least, int64_t most) {
    return value < least ? least : value > most ? most : value;
}

INLINE uint8_t to_level(int32_t fixed) {
    int32_t level = fixed >> 12;
    return (uint8_t)(level < 0 ? 0 : level > 255 ? 255 : level);
}

INLINE int64_t mean_grey(Shape shape, const uint8_t *in) {
    static const int64_t luma[3] = {77, 150, 29};
    ptrdiff_t area = shape.height * shape.width;
    int64_t total = 0;
    for (ptrdiff_t c = 0; c < shape.channels; c++) {
        int64_t sum = 0;
        for (ptrdiff_t i = 0; i < area; i++) sum += in[c * area + i];
        total += sum * (shape.channels == 3 ? luma[c] : 256);
    }
    return total / area;
}

INLINE void recolour(Shape shape, const Colour *colour, const uint8_t *restrict in, uint8_t *restrict out) {
    ptrdiff_t area = shape.height * shape.width;
    int32_t offset = (int32_t)((colour->pivot * mean_grey(shape, in) >> 8) + 2048);
    for (ptrdiff_t c = 0; c < shape.channels; c++, out += area) {
        const int64_t *weights = colour->matrix[c];
        int32_t red = (int32_t)weights[0], green = (int32_t)weights[1], blue = (int32_t)weights[2];
        if (shape.channels == 1)
            for (ptrdiff_t i = 0; i < area; i++) out[i] = to_level((red + green + blue) * in[i] + offset);
        else
            for (ptrdiff_t i = 0; i < area; i++)
                out[i] = to_level(red * in[i] + green * in[area + i] + blue * in[2 * area + i] + offset);
    }
}

INLINE uint64_t load_word(const uint8_t *bytes) {
    uint64_t word;
    memcpy(&word, bytes, sizeof word);
    return word;
}

/* How far `shift_image` reads and writes beyond either end of its buffers. */
INLINE ptrdiff_t shift_margin(Shape shape) { return shape.width + 8; }

/* Moves whole words and masks off what came from outside the line, so that no line needs a branch for its edges. */
INLINE void shift_image(Shape shape, const Shift *shift, const uint8_t *restrict in, uint8_t *restrict out,
                        uint8_t *restrict mask) {
    ptrdiff_t width = shape.width, height = shape.height;
    ptrdiff_t dx = clamp(shift->x, -width, width), dy = clamp(shift->y, -height, height);
    bool flip_x = shift->flip_x, flip_y = shift->flip_y;
    ptrdiff_t lead = flip_x ? dx : -dx, first = clamp(lead, 0, width), last = clamp(width + lead, 0, width);
    memset(mask, 0, (size_t)width + 8);
    memset(mask + first, 255, (size_t)(last - first));
    for (ptrdiff_t c = 0; c < shape.channels; c++)
        for (ptrdiff_t y = 0; y < height; y++, out += width) {
            ptrdiff_t from = (flip_y ? height - 1 - y : y) + dy;
            if (from < 0 || from >= height) {
                memset(out, 0, (size_t)width);
                continue;
            }
            const uint8_t *line = in + (c * height + from) * width + dx;
            for (ptrdiff_t x = 0; x < width; x += 8) {
                uint64_t word = flip_x ? __builtin_bswap64(load_word(line + width - 8 - x)) : load_word(line + x);
                word &= load_word(mask + x);
                memcpy(out + x, &word, sizeof word);
            }
        }
}

INLINE int level_or_black(Shape shape, const uint8_t *plane, int64_t x, int64_t y) {
    return x >= 0 && x < shape.width && y >= 0 && y < shape.height ? plane[y * shape.width + x] : 0;
}

INLINE uint8_t interpolate(int a, int b, int c, int d, int across, int down) {
    int upper = a * 256 + (b - a) * across, lower = c * 256 + (d - c) * across;
    return (uint8_t)((upper * 256 + (lower - upper) * down + 32768) >> 16);
}

INLINE void warp_image(Shape shape, const Warp *warp, const uint8_t *restrict in, uint8_t *restrict out) {
    ptrdiff_t width = shape.width, area = shape.height * width;
    for (ptrdiff_t y = 0; y < shape.height; y++) {
        int64_t u = warp->x[1] * y + warp->x[2], v = warp->y[1] * y + warp->y[2];
        for (ptrdiff_t x = 0; x < width; x++, out++, u += warp->x[0], v += warp->y[0]) {
            int64_t left = u >> 16, top = v >> 16;
            int across = u >> 8 & 255, down = v >> 8 & 255;
            bool inside = left >= 0 && left < width - 1 && top >= 0 && top < shape.height - 1;
            for (ptrdiff_t c = 0; c < shape.channels; c++) {
                const uint8_t *plane = in + c * area;
                if (inside) {
                    const uint8_t *at = plane + top * width + left;
                    out[c * area] = interpolate(at[0], at[1], at[width], at[width + 1], across, down);
                } else {
                    out[c * area] = interpolate(
                        level_or_black(shape, plane, left, top), level_or_black(shape, plane, left + 1, top),
                        level_or_black(shape, plane, left, top + 1), level_or_black(shape, plane, left + 1, top + 1),
                        across, down);
                }
            }
        }
    }
}

INLINE Box clip_box(Shape shape, Box box) {
    int64_t left = clamp(box.left, 0, shape.width), top = clamp(box.top, 0, shape.height);
    return (Box){left, top, clamp(box.right, left, shape.width), clamp(box.bottom, top, shape.height)};
}

INLINE void cut_hole(Shape shape, const Box *hole, const uint8_t *levels, uint8_t *image) {
    Box box = clip_box(shape, *hole);
    for (ptrdiff_t c = 0; c < shape.channels; c++)
        for (ptrdiff_t y = box.top; y < box.bottom; y++)
            memset(image + (c * shape.height + y) * shape.width + box.left, levels[c], (size_t)(box.right - box.left));
}

INLINE void mix_images(Shape shape, const Mix *mix, const uint8_t *own, const uint8_t *other, uint8_t *restrict out) {
    uint16_t weight = (uint16_t)clamp(mix->weight, 0, 256);
    for (ptrdiff_t i = 0; i < shape.channels * shape.height * shape.width; i++)
        out[i] = (uint8_t)((uint16_t)(own[i] * (256 - weight) + other[i] * weight + 128) >> 8);
    Box box = clip_box(shape, mix->box);
    for (ptrdiff_t c = 0; c < shape.channels; c++)
        for (ptrdiff_t y = box.top; y < box.bottom; y++) {
            ptrdiff_t at = (c * shape.height + y) * shape.width + box.left;
            memcpy(out + at, other + at, (size_t)(box.right - box.left));
        }
}

#endif
