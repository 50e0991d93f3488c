/* The vector types, and each operation on them in portable C. avx2.h and neon.h give the same results. */
#pragma once

#include "base.h"

/* Sixteen samples, or eight pairs of them; and a sum for each pair. Both wrap around on a crafted file. */
typedef int16_t Words __attribute__((vector_size(32), may_alias));
typedef int32_t Sums __attribute__((vector_size(32), may_alias));
typedef Words LooseWords __attribute__((aligned(1)));
#define LOW (__BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__) /* which half of a number comes first in memory */
#define WORDS(pointer) (*(Words *)(pointer))
#define SPLAT(value) ((Words){0} + (int16_t)(value))
typedef uint8_t Octets __attribute__((vector_size(32), may_alias));

/* Portable code works on halves, which fit the registers of SSE2 and NEON. */
typedef int16_t Half __attribute__((vector_size(16), may_alias));
typedef int32_t HalfSums __attribute__((vector_size(16), may_alias));
typedef uint8_t HalfOctets __attribute__((vector_size(16), may_alias));
typedef Half LooseHalf __attribute__((aligned(1)));
#ifdef __clang__
#define SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SHUFFLE(a, b, ...) __builtin_shuffle(a, b, (__typeof__(a)){__VA_ARGS__})
#endif
#define EACH(Type, lane)                                                                                               \
    __extension__({                                                                                                    \
        Type lanes[16 / sizeof(Type)];                                                                                 \
        _Pragma("GCC unroll 1") for (size_t i = 0; i < 16 / sizeof(Type); i++) lanes[i] = (Type)(lane);                \
        Half half;                                                                                                     \
        memcpy(&half, lanes, 16), half;                                                                                \
    })

/* An operation, by what it makes of half h of `first` and `second`, which is also `a` and `b`. */
#define DEFINE_HALVES(name, half)                                                                                      \
    INLINE void name(const Half *first, const Half *second, Half *out) {                                               \
        UNROLLED (h, 2) {                                                                                              \
            __attribute__((unused)) Half a = first[h], b = second[h];                                                  \
            out[h] = (Half)(half);                                                                                     \
        }                                                                                                              \
    }
DEFINE_HALVES(first_halves_portably, (h ? second : first)[0])
DEFINE_HALVES(second_halves_portably, (h ? second : first)[1])
DEFINE_HALVES(zip_low_portably, SHUFFLE(a, b, 0, 8, 1, 9, 2, 10, 3, 11))
DEFINE_HALVES(zip_high_portably, SHUFFLE(a, b, 4, 12, 5, 13, 6, 14, 7, 15))
DEFINE_HALVES(zip_pairs_low_portably, SHUFFLE(a, b, 0, 1, 8, 9, 2, 3, 10, 11))
DEFINE_HALVES(zip_pairs_high_portably, SHUFFLE(a, b, 4, 5, 12, 13, 6, 7, 14, 15))
DEFINE_HALVES(slide_one_portably, SHUFFLE(a, b, 1, 2, 3, 4, 5, 6, 7, 8))
DEFINE_HALVES(slide_seven_portably, SHUFFLE(a, b, 7, 8, 9, 10, 11, 12, 13, 14))
DEFINE_HALVES(levels_portably, EACH(uint8_t, MIN(MAX(((const int16_t *)(h ? second : first))[i], 0), 255)))
DEFINE_HALVES(scale_portably, EACH(int16_t, (((a[i] * b[i]) >> 14) + 1) >> 1))
DEFINE_HALVES(least_portably, EACH(int16_t, MIN(a[i], b[i])))
DEFINE_HALVES(most_portably, EACH(int16_t, MAX(a[i], b[i])))

/* The same vectors as 32 unsigned bytes. `slide_bytes` gives the last byte of `first`, then all but that of `second`.
 */
#define A_BYTES ((HalfOctets)a)
#define B_BYTES ((HalfOctets)b)
DEFINE_HALVES(zip_bytes_low_portably, SHUFFLE(A_BYTES, B_BYTES, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23))
DEFINE_HALVES(zip_bytes_high_portably,
              SHUFFLE(A_BYTES, B_BYTES, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31))
DEFINE_HALVES(least_bytes_portably, EACH(uint8_t, MIN(A_BYTES[i], B_BYTES[i])))
DEFINE_HALVES(most_bytes_portably, EACH(uint8_t, MAX(A_BYTES[i], B_BYTES[i])))
DEFINE_HALVES(excess_bytes_portably, (HalfOctets)EACH(uint8_t, MAX(A_BYTES[i], B_BYTES[i])) - B_BYTES)
DEFINE_HALVES(mean_bytes_portably, EACH(uint8_t, (A_BYTES[i] + B_BYTES[i] + 1) >> 1))
DEFINE_HALVES(equal_bytes_portably, A_BYTES == B_BYTES)
#if HAS_AVX2 /* Every such CPU has SSE2. */
DEFINE_HALVES(slide_bytes_portably,
              _mm_srli_si128((__m128i)(h ? second[0] : first[1]), 15) | _mm_slli_si128((__m128i)b, 1))
DEFINE_HALVES(narrow_portably, _mm_packs_epi32((__m128i)a, (__m128i)b))
DEFINE_HALVES(dot_portably, _mm_madd_epi16((__m128i)a, (__m128i)b))
#else
DEFINE_HALVES(slide_bytes_portably, SHUFFLE((HalfOctets)(h ? second[0] : first[1]), B_BYTES, 15, 16, 17, 18, 19, 20, 21,
                                            22, 23, 24, 25, 26, 27, 28, 29, 30))
/* It saturates, which is how the inverse DCT clips. */
DEFINE_HALVES(narrow_portably, EACH(int16_t, MIN(MAX(((HalfSums)(i < 4 ? a : b))[i % 4], INT16_MIN), INT16_MAX)))
#define EVEN(words) ((HalfSums)(words)*65536 >> 16)
DEFINE_HALVES(dot_portably, EVEN(a) * EVEN(b) + ((HalfSums)a >> 16) * ((HalfSums)b >> 16))
#endif

/* Macros, because functions for different instruction sets cannot pass each other vectors by value. */
#define ON_HALVES(function, a, b, out) function((Half *)(a), (Half *)(b), (Half *)(out))
#define LANES(name, a, b)                                                                                              \
    __extension__({                                                                                                    \
        Words name##_a = (Words)(a), name##_b = (Words)(b), name##_out;                                                \
        if (fast) FAST_LANES(name, &name##_a, &name##_b, &name##_out);                                                 \
        else ON_HALVES(name##_portably, &name##_a, &name##_b, &name##_out);                                            \
        name##_out;                                                                                                    \
    })

/* `narrow` puts the sums of what `zip_low` and `zip_high` paired back in their first order. */
#define DOT(pairs, weights) ((Sums)LANES(dot, pairs, weights))
#define OCTETS(name, a, b) ((Octets)LANES(name##_bytes, a, b))
