/* Writes a constant or Gaussian noise into a box of a float sample. */
#ifndef PIXMILL_BATCH_ERASE_H
#define PIXMILL_BATCH_ERASE_H

#include "planes.h"

/* MurmurHash3's finaliser, as a float between 0 and 1 that is neither. */
INLINE float uniform_of(uint32_t key) {
    key = (key ^ key >> 16) * 0x85EBCA6Bu;
    key = (key ^ key >> 13) * 0xC2B2AE35u;
    return ((float)(int32_t)((key ^ key >> 16) >> 9) + 0.5f) * 0x1p-23f;
}

/* These two are series, which compilers vectorise and which give the same bits on every system. */
INLINE float minus_log(float value) {
    int32_t bits;
    memcpy(&bits, &value, sizeof bits);
    int32_t exponent = (bits - 0x3F3504F3) >> 23; /* leaves a factor between the roots of 1/2 and 2 */
    bits -= exponent * (1 << 23);
    memcpy(&value, &bits, sizeof bits);
    float z = (1 - value) / (1 + value), square = z * z;
    return z * (2 + square * (2 / 3.f + square * (2 / 5.f + square * (2 / 7.f)))) - 0.69314718f * (float)exponent;
}

/* For an angle within a quarter turn of 0. */
INLINE float sine(float angle) {
    float square = angle * angle;
    return angle * (1 - square * (1 / 6.f - square * (1 / 120.f - square * (1 / 5040.f - square * (1 / 362880.f)))));
}

/* Box and Muller's method. Each half of the seed keys one of its two uniform numbers. */
INLINE float normal_of(uint64_t seed, uint32_t number) {
    float radius = __builtin_sqrtf(2 * minus_log(uniform_of((uint32_t)seed + number * 0x9E3779B9u)));
    return radius * sine(3.14159265f * (uniform_of((uint32_t)(seed >> 32) + number * 0x7FEB352Du) - 0.5f));
}

INLINE void erase_box(Shape shape, bool channels_last, const Erasure *erasure, float *out) {
    enum { RUN = 64 };
    Box box = clip_box(shape, erasure->box);
    ptrdiff_t step = channels_last ? shape.channels : 1, apart = channels_last ? 1 : plane_bytes(shape);
    for (ptrdiff_t c = 0; c < shape.channels; c++) {
        float mean = (float)real(erasure->means[c]), spread = (float)real(erasure->spreads[c]), values[RUN];
        for (int i = 0; i < RUN; i++) values[i] = mean;
        for (ptrdiff_t y = box.top; y < box.bottom; y++)
            for (ptrdiff_t x = box.left; x < box.right; x += RUN) {
                int count = (int)clamp(box.right - x, 0, RUN), whole_vectors = (count + 7) / 8 * 8;
                uint32_t first = (uint32_t)((c * shape.height + y) * shape.width + x);
                if (spread != 0)
                    for (int i = 0; i < whole_vectors; i++)
                        values[i] = mean + spread * normal_of((uint64_t)erasure->seed, first + (uint32_t)i);
                float *line = out + c * apart + (y * shape.width + x) * step;
                for (int i = 0; i < count; i++) line[i * step] = values[i];
            }
    }
}

#endif
