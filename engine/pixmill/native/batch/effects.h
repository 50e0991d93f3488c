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

enum { VECTOR_BYTES = 32 };

/* How far `shift_image` reads and writes beyond either end of its buffers. */
INLINE ptrdiff_t shift_margin(Shape shape) { return shape.width + VECTOR_BYTES; }

/* Lines are moved in whole words and then masked, so that none needs a branch for its edges. */
typedef struct {
    ptrdiff_t count, width, step;
    bool mirrored;
    const uint8_t *mask;
} Lines;

INLINE uint64_t load_word(const uint8_t *bytes) {
    uint64_t word;
    memcpy(&word, bytes, sizeof word);
    return word;
}

INLINE void move_lines(Lines lines, const uint8_t *restrict in, uint8_t *restrict out) {
    for (ptrdiff_t y = 0; y < lines.count; y++)
        for (ptrdiff_t x = 0; x < lines.width; x += 8) {
            uint64_t word = load_word(in + y * lines.step + (lines.mirrored ? lines.width - 8 - x : x));
            word = (lines.mirrored ? __builtin_bswap64(word) : word) & load_word(lines.mask + x);
            memcpy(out + y * lines.width + x, &word, sizeof word);
        }
}

#if defined(__x86_64__)
#include <immintrin.h>

/* Column by column from the right: a last vector that runs into the next line is overwritten by the first column. */
__attribute__((target("avx2"))) static inline void move_lines_avx2(Lines lines, const uint8_t *in, uint8_t *out) {
    __m256i reverse = _mm256_broadcastsi128_si256(_mm_set_epi8(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15));
    for (ptrdiff_t x = (lines.width - 1) / VECTOR_BYTES * VECTOR_BYTES; x >= 0; x -= VECTOR_BYTES) {
        __m256i mask = _mm256_loadu_si256((const __m256i *)(lines.mask + x));
        const uint8_t *column = in + (lines.mirrored ? lines.width - VECTOR_BYTES - x : x);
        for (ptrdiff_t y = 0; y < lines.count; y++) {
            __m256i levels = _mm256_loadu_si256((const __m256i *)(column + y * lines.step));
            if (lines.mirrored) levels = _mm256_permute4x64_epi64(_mm256_shuffle_epi8(levels, reverse), 0x4E);
            _mm256_storeu_si256((__m256i *)(out + y * lines.width + x), _mm256_and_si256(levels, mask));
        }
    }
}
#else
#define move_lines_avx2 move_lines
#endif

INLINE void shift_image(Shape shape, const Shift *shift, const uint8_t *restrict in, uint8_t *restrict out,
                        uint8_t *restrict mask, bool avx2) {
    ptrdiff_t width = shape.width, height = shape.height;
    ptrdiff_t dx = clamp(shift->x, -width, width), dy = clamp(shift->y, -height, height);
    /* Output pixels from `left` to `right` and from `top` to `bottom` come from inside the image. */
    ptrdiff_t across = shift->flip_x ? dx : -dx, left = clamp(across, 0, width),
              right = clamp(width + across, 0, width);
    ptrdiff_t down = shift->flip_y ? dy : -dy, top = clamp(down, 0, height), bottom = clamp(height + down, 0, height);
    memset(mask, 0, (size_t)shift_margin(shape));
    memset(mask + left, 255, (size_t)(right - left));
    Lines lines = {bottom - top, width, shift->flip_y ? -width : width, shift->flip_x, mask};
    ptrdiff_t first = clamp((shift->flip_y ? height - 1 - top : top) + dy, 0, height - 1) * width + dx;
    for (ptrdiff_t c = 0; c < shape.channels; c++, in += height * width, out += height * width) {
        memset(out, 0, (size_t)(top * width));
        if (avx2) move_lines_avx2(lines, in + first, out + top * width);
        else move_lines(lines, in + first, out + top * width);
        memset(out + bottom * width, 0, (size_t)((height - bottom) * width));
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
                    out[c * area] = interpolate(level_or_black(shape, plane, left, top),
                                                level_or_black(shape, plane, left + 1, top),
                                                level_or_black(shape, plane, left, top + 1),
                                                level_or_black(shape, plane, left + 1, top + 1), across, down);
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
