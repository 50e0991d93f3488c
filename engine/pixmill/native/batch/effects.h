/* The colour matrix, shifts and flips, filled boxes, and the mixing of two samples. */
#ifndef PIXMILL_BATCH_EFFECTS_H
#define PIXMILL_BATCH_EFFECTS_H

#include "planes.h"

INLINE uint8_t to_level(int32_t fixed) {
    int32_t level = fixed >> 12;
    return (uint8_t)(level < 0 ? 0 : level > 255 ? 255 : level);
}

/* One channel of the result. Its sources lie `apart` from each other. */
typedef struct {
    int32_t red, green, blue, offset;
    ptrdiff_t area, apart;
} Recolouring;

INLINE void recolour_plane(Recolouring job, ptrdiff_t first, const uint8_t *restrict in, uint8_t *restrict out) {
    for (ptrdiff_t i = first; i < job.area; i++)
        out[i] =
            to_level(job.red * in[i] + job.green * in[job.apart + i] + job.blue * in[2 * job.apart + i] + job.offset);
}

/* A weight needs more than 16 bits only at an extreme setting. */
#define HAS_WIDE_WEIGHT(job)                                                                                           \
    (job.red != (int16_t)job.red || job.green != (int16_t)job.green || job.blue != (int16_t)job.blue)

#if HAS_AVX2
FAST static inline __m256i weigh_pairs(__m256i red_green, __m256i blue, const __m256i *terms) {
    __m256i sum = _mm256_add_epi32(_mm256_madd_epi16(red_green, terms[0]), _mm256_madd_epi16(blue, terms[1]));
    return _mm256_srai_epi32(_mm256_add_epi32(sum, terms[2]), 12);
}

/* Returns how many pixels it did. */
FAST static inline ptrdiff_t recolour_plane_fast(Recolouring job, const uint8_t *in, uint8_t *out) {
    if (HAS_WIDE_WEIGHT(job)) return 0;
    __m256i terms[] = {_mm256_set1_epi32(job.green * 65536 + (uint16_t)job.red), _mm256_set1_epi32((uint16_t)job.blue),
                       _mm256_set1_epi32(job.offset)};
    __m256i zero = _mm256_setzero_si256();
    ptrdiff_t i = 0;
    for (; i + VECTOR_BYTES <= job.area; i += VECTOR_BYTES) {
        __m256i red = load_vector(in + i), green = load_vector(in + job.apart + i);
        __m256i blue = load_vector(in + 2 * job.apart + i), halves[2];
        __m256i pairs[] = {_mm256_unpacklo_epi8(red, green), _mm256_unpackhi_epi8(red, green)};
        __m256i blues[] = {_mm256_unpacklo_epi8(blue, zero), _mm256_unpackhi_epi8(blue, zero)};
        for (int half = 0; half < 2; half++)
            halves[half] = _mm256_packs_epi32(
                weigh_pairs(_mm256_unpacklo_epi8(pairs[half], zero), _mm256_unpacklo_epi16(blues[half], zero), terms),
                weigh_pairs(_mm256_unpackhi_epi8(pairs[half], zero), _mm256_unpackhi_epi16(blues[half], zero), terms));
        store_vector(out + i, _mm256_packus_epi16(halves[0], halves[1]));
    }
    return i;
}
#elif HAS_NEON
static inline ptrdiff_t recolour_plane_fast(Recolouring job, const uint8_t *in, uint8_t *out) {
    if (HAS_WIDE_WEIGHT(job)) return 0;
    const int16_t weights[3] = {(int16_t)job.red, (int16_t)job.green, (int16_t)job.blue};
    ptrdiff_t i = 0;
    for (; i + NEON_BYTES <= job.area; i += NEON_BYTES)
        vst1q_u8(out + i, weigh_planes(in + i, job.apart, weights, job.offset));
    return i;
}
#else
#define recolour_plane_fast(...) 0
#endif

INLINE void recolour(Shape shape, const Colour *colour, const uint8_t *restrict in, uint8_t *restrict out, bool fast) {
    ptrdiff_t area = plane_bytes(shape), apart = shape.channels == 3 ? area : 0;
    int32_t offset = (int32_t)((colour->pivot * mean_grey(shape, in) >> 8) + 2048);
    for (ptrdiff_t c = 0; c < shape.channels; c++, out += area) {
        const int64_t *weights = colour->matrix[c];
        Recolouring job = {(int32_t)weights[0], (int32_t)weights[1], (int32_t)weights[2], offset, area, apart};
        recolour_plane(job, fast ? recolour_plane_fast(job, in, out) : 0, in, out);
    }
}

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

#if HAS_AVX2
/* Column by column from the right: a last vector that runs into the next line is overwritten by the first column. */
FAST static inline void move_lines_fast(Lines lines, const uint8_t *in, uint8_t *out) {
    __m256i reverse = _mm256_broadcastsi128_si256(_mm_set_epi8(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15));
    for (ptrdiff_t x = (lines.width - 1) / VECTOR_BYTES * VECTOR_BYTES; x >= 0; x -= VECTOR_BYTES) {
        __m256i mask = load_vector(lines.mask + x);
        const uint8_t *column = in + (lines.mirrored ? lines.width - VECTOR_BYTES - x : x);
        for (ptrdiff_t y = 0; y < lines.count; y++) {
            __m256i levels = load_vector(column + y * lines.step);
            if (lines.mirrored) levels = _mm256_permute4x64_epi64(_mm256_shuffle_epi8(levels, reverse), 0x4E);
            store_vector(out + y * lines.width + x, _mm256_and_si256(levels, mask));
        }
    }
}
#else
#define move_lines_fast move_lines
#endif

/* A small image is moved in less time than a wrong guess at the branch takes. */
INLINE bool is_worth_skipping(Shape shape, const Shift *shift) {
    return plane_bytes(shape) > 64 * 64 && !(shift->x | shift->y | shift->flip_x | shift->flip_y);
}

INLINE void shift_image(Shape shape, const Shift *shift, const uint8_t *restrict in, uint8_t *restrict out,
                        uint8_t *restrict mask, bool fast) {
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
        if (fast) move_lines_fast(lines, in + first, out + top * width);
        else move_lines(lines, in + first, out + top * width);
        memset(out + bottom * width, 0, (size_t)((height - bottom) * width));
    }
}

INLINE void fill_box(Shape shape, Box box, int64_t fill, uint8_t *image) {
    box = clip_box(shape, box);
    for (ptrdiff_t c = 0; c < shape.channels; c++)
        for (ptrdiff_t y = box.top; y < box.bottom; y++)
            memset(image + (c * shape.height + y) * shape.width + box.left, fill_level(fill, c),
                   (size_t)(box.right - box.left));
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
