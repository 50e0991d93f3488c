/* What the steps share. They work on one planar uint8 image. */
#ifndef PIXMILL_BATCH_PLANES_H
#define PIXMILL_BATCH_PLANES_H

#include <string.h>

#include "batch.h"

/* Inlined into both builds of a loop, so that each is vectorised for its own CPU. */
#define INLINE static inline __attribute__((always_inline))

/* `fast` chooses the code that is written for AVX2 or NEON. The compiler vectorises the other loops well. */
#if defined(__x86_64__)
#include <immintrin.h>
#define HAS_AVX2 1
#define HAS_NEON 0
#define FAST __attribute__((target("avx2")))

FAST static inline __m256i load_vector(const void *from) { return _mm256_loadu_si256(from); }

FAST static inline void store_vector(void *to, __m256i vector) { _mm256_storeu_si256(to, vector); }
#elif defined(__AARCH64EL__)
#include "neon.h"
#define HAS_AVX2 0
#define HAS_NEON 1
#define FAST
#else
#define HAS_AVX2 0
#define HAS_NEON 0
#define FAST
#endif

/* Before a loop that writes several planes of one image: they do not overlap. */
#if defined(__clang__)
#define INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#else
#define INDEPENDENT _Pragma("GCC ivdep")
#endif

enum { VECTOR_BYTES = 32, CACHE_LINE = 64 };

INLINE ptrdiff_t plane_bytes(Shape shape) { return shape.height * shape.width; }

INLINE ptrdiff_t image_bytes(Shape shape) { return shape.channels * plane_bytes(shape); }

INLINE int64_t clamp(int64_t value, int64_t least, int64_t most) {
    return value < least ? least : value > most ? most : value;
}

/* The number that a record gives in units of `1 / FINE`, as train/steps.py calls them. */
INLINE double real(int64_t value) { return (double)value * 0x1p-40; }

INLINE float between(float value, float least, float most) {
    value = value > least ? value : least;
    return value < most ? value : most;
}

INLINE uint8_t truncated(float level) { return (uint8_t)(int32_t)between(level, 0, 255); }

/* A fill has a byte for each channel. */
INLINE uint8_t fill_level(int64_t fill, ptrdiff_t channel) { return (uint8_t)(fill >> 8 * channel); }

INLINE void fill_image(Shape shape, int64_t fill, uint8_t *image) {
    for (ptrdiff_t c = 0; c < shape.channels; c++)
        memset(image + c * plane_bytes(shape), fill_level(fill, c), (size_t)plane_bytes(shape));
}

INLINE Box clip_box(Shape shape, Box box) {
    int64_t left = clamp(box.left, 0, shape.width), top = clamp(box.top, 0, shape.height);
    return (Box){left, top, clamp(box.right, left, shape.width), clamp(box.bottom, top, shape.height)};
}

/* Compilers keep to 16-bit lanes only where every step is spelt in 16 bits. */
INLINE int16_t lesser(int16_t a, int16_t b) { return a < b ? a : b; }

INLINE int16_t greater(int16_t a, int16_t b) { return a > b ? a : b; }

INLINE int16_t high_product(int16_t a, int16_t b) { return (int16_t)(a * b >> 16); }

INLINE uint16_t high_unsigned_product(uint16_t a, uint16_t b) { return (uint16_t)((uint32_t)a * b >> 16); }

/* `factor` times as far from `base` as `level` is, rounded down. The factor is in 8192ths. */
INLINE uint8_t blend(uint8_t base, uint8_t level, int16_t factor) {
    int16_t moved = (int16_t)(base + high_product((int16_t)((level - base) * 8), factor));
    return (uint8_t)lesser(greater(moved, 0), 255);
}

enum { LUMA_RED = 77, LUMA_GREEN = 150, LUMA_BLUE = 29 };

INLINE int64_t sum_levels(const uint8_t *levels, ptrdiff_t count) {
    enum { LANES = 32, MOST = 256 * LANES }; /* 256 levels fit in a 16-bit sum. */
    int64_t total = 0;
    ptrdiff_t at = 0;
    while (at + LANES <= count) {
        uint16_t sums[LANES] = {0};
        for (ptrdiff_t stop = clamp(at + MOST, 0, count); at + LANES <= stop; at += LANES)
            for (int lane = 0; lane < LANES; lane++) sums[lane] += levels[at + lane];
        for (int lane = 0; lane < LANES; lane++) total += sums[lane];
    }
    for (; at < count; at++) total += levels[at];
    return total;
}

/* In 256ths of a level. */
INLINE int64_t mean_grey(Shape shape, const uint8_t *in) {
    static const int64_t luma[3] = {LUMA_RED, LUMA_GREEN, LUMA_BLUE};
    ptrdiff_t area = plane_bytes(shape);
    int64_t total = 0;
    for (ptrdiff_t c = 0; c < shape.channels; c++)
        total += sum_levels(in + c * area, area) * (shape.channels == 3 ? luma[c] : 256);
    return total / area;
}

#endif
