/* The operations of lanes.h in AVX2. */
#pragma once

#include "lanes.h"

#define FAST_LANES(name, a, b, out) name##_avx2(a, b, out)
#define DEFINE_AVX2(name, instruction)                                                                                 \
    FAST static inline void name##_avx2(const Words *a, const Words *b, Words *out) {                                  \
        *out = (Words)instruction((__m256i)(*a), (__m256i)(*b));                                                       \
    }
#define LEVELS(a, b) _mm256_permute4x64_epi64(_mm256_packus_epi16(a, b), 0xD8)
#define FIRST_HALVES(a, b) _mm256_permute2x128_si256(a, b, 0x20)
#define SECOND_HALVES(a, b) _mm256_permute2x128_si256(a, b, 0x31)
#define SLIDE_ONE(a, b) _mm256_alignr_epi8(b, a, 2)
#define SLIDE_SEVEN(a, b) _mm256_alignr_epi8(b, a, 14)
#define SLIDE_BYTES(a, b) _mm256_alignr_epi8(b, _mm256_permute2x128_si256(a, b, 0x21), 15)
DEFINE_AVX2(first_halves, FIRST_HALVES)
DEFINE_AVX2(second_halves, SECOND_HALVES)
DEFINE_AVX2(zip_low, _mm256_unpacklo_epi16)
DEFINE_AVX2(zip_high, _mm256_unpackhi_epi16)
DEFINE_AVX2(zip_pairs_low, _mm256_unpacklo_epi32)
DEFINE_AVX2(zip_pairs_high, _mm256_unpackhi_epi32)
DEFINE_AVX2(slide_one, SLIDE_ONE)
DEFINE_AVX2(slide_seven, SLIDE_SEVEN)
DEFINE_AVX2(levels, LEVELS)
DEFINE_AVX2(scale, _mm256_mulhrs_epi16)
DEFINE_AVX2(least, _mm256_min_epi16)
DEFINE_AVX2(most, _mm256_max_epi16)
DEFINE_AVX2(narrow, _mm256_packs_epi32)
DEFINE_AVX2(dot, _mm256_madd_epi16)
DEFINE_AVX2(zip_bytes_low, _mm256_unpacklo_epi8)
DEFINE_AVX2(zip_bytes_high, _mm256_unpackhi_epi8)
DEFINE_AVX2(least_bytes, _mm256_min_epu8)
DEFINE_AVX2(most_bytes, _mm256_max_epu8)
DEFINE_AVX2(excess_bytes, _mm256_subs_epu8)
DEFINE_AVX2(mean_bytes, _mm256_avg_epu8)
DEFINE_AVX2(equal_bytes, _mm256_cmpeq_epi8)
DEFINE_AVX2(slide_bytes, SLIDE_BYTES)

FAST static inline void join_fast(const Half *first, const Half *second, Words *out) {
    *out = (Words)_mm256_loadu2_m128i((const __m128i *)second, (const __m128i *)first);
}

FAST static inline void transpose_fast(const float *in, size_t in_step, float *out, size_t out_step) {
    for (int half = 0; half < 2; half++, in += 4, out += 4 * out_step) {
        __m256 rows[4];
        for (int y = 0; y < 4; y++) rows[y] = _mm256_loadu2_m128(in + (y + 4) * in_step, in + y * in_step);
        __m256 low01 = _mm256_unpacklo_ps(rows[0], rows[1]), high01 = _mm256_unpackhi_ps(rows[0], rows[1]);
        __m256 low23 = _mm256_unpacklo_ps(rows[2], rows[3]), high23 = _mm256_unpackhi_ps(rows[2], rows[3]);
        _mm256_storeu_ps(out, _mm256_shuffle_ps(low01, low23, 0x44));
        _mm256_storeu_ps(out + out_step, _mm256_shuffle_ps(low01, low23, 0xEE));
        _mm256_storeu_ps(out + 2 * out_step, _mm256_shuffle_ps(high01, high23, 0x44));
        _mm256_storeu_ps(out + 3 * out_step, _mm256_shuffle_ps(high01, high23, 0xEE));
    }
}
