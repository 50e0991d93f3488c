/* Implements the vector operations of lanes.h for Arm NEON. A 128-bit register holds half of a vector. */
#pragma once

#include "lanes.h"

#define FAST_LANES(name, a, b, out) ON_HALVES(name##_neon, a, b, out)

/* Compilers make at most one instruction of each of these shuffles. */
#define first_halves_neon first_halves_portably
#define second_halves_neon second_halves_portably
#define zip_low_neon zip_low_portably
#define zip_high_neon zip_high_portably
#define slide_one_neon slide_one_portably
#define slide_seven_neon slide_seven_portably
#define zip_bytes_low_neon zip_bytes_low_portably
#define zip_bytes_high_neon zip_bytes_high_portably
#define slide_bytes_neon slide_bytes_portably
#define equal_bytes_neon equal_bytes_portably

DEFINE_HALVES(zip_pairs_low_neon, vzip1q_s32((int32x4_t)a, (int32x4_t)b))
DEFINE_HALVES(zip_pairs_high_neon, vzip2q_s32((int32x4_t)a, (int32x4_t)b))
DEFINE_HALVES(levels_neon, vqmovun_high_s16(vqmovun_s16((h ? second : first)[0]), (h ? second : first)[1]))
DEFINE_HALVES(scale_neon, vqrdmulhq_s16(a, b)) /* Exact unless both are -32768, which no factor is. */
DEFINE_HALVES(least_neon, vminq_s16(a, b))
DEFINE_HALVES(most_neon, vmaxq_s16(a, b))
DEFINE_HALVES(narrow_neon, vqmovn_high_s32(vqmovn_s32((int32x4_t)a), (int32x4_t)b))
DEFINE_HALVES(least_bytes_neon, vminq_u8((uint8x16_t)a, (uint8x16_t)b))
DEFINE_HALVES(most_bytes_neon, vmaxq_u8((uint8x16_t)a, (uint8x16_t)b))
DEFINE_HALVES(excess_bytes_neon, vqsubq_u8((uint8x16_t)a, (uint8x16_t)b))
DEFINE_HALVES(mean_bytes_neon, vrhaddq_u8((uint8x16_t)a, (uint8x16_t)b))
DEFINE_HALVES(dot_neon, vpaddq_s32(vmull_s16(vget_low_s16(a), vget_low_s16(b)), vmull_high_s16(a, b)))

/* NEON multiplies by a lane, so the pairs are taken apart. Products of the same pairs share that work. */
INLINE void weigh_neon(const Half pairs[2], int32_t both, bool adds, HalfSums sums[2]) {
    int16x8_t even = vuzp1q_s16(pairs[0], pairs[1]), odd = vuzp2q_s16(pairs[0], pairs[1]);
    int16x4_t weights = (int16x4_t)vdup_n_s32(both);
    __asm__("" : "+w"(weights)); /* or GCC loads each constant weight as a vector of its own, each time */
    int32x4_t low = vmull_lane_s16(vget_low_s16(even), weights, 0), high = vmull_high_lane_s16(even, weights, 0);
    if (adds) {
        low = vmlal_lane_s16(sums[0], vget_low_s16(even), weights, 0);
        high = vmlal_high_lane_s16(sums[1], even, weights, 0);
    }
    sums[0] = vmlal_lane_s16(low, vget_low_s16(odd), weights, 1);
    sums[1] = vmlal_high_lane_s16(high, odd, weights, 1);
}

/* Transposes 8x8 floats as four 4x4 blocks, each in two rounds of interleaving. */
INLINE void transpose_fast(const float *in, size_t in_step, float *out, size_t out_step) {
    UNROLLED (square, 4) {
        size_t top = square / 2 * 4, left = square % 2 * 4;
        float32x4_t rows[4];
        UNROLLED (y, 4) rows[y] = vld1q_f32(in + (top + y) * in_step + left);
        UNROLLED (turn, 2) {
            float32x4x2_t even = vzipq_f32(rows[0], rows[2]), odd = vzipq_f32(rows[1], rows[3]);
            rows[0] = even.val[0], rows[1] = even.val[1], rows[2] = odd.val[0], rows[3] = odd.val[1];
        }
        UNROLLED (x, 4) vst1q_f32(out + (left + x) * out_step + top, rows[x]);
    }
}
