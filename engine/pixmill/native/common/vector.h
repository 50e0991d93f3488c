/* Vector building blocks of the image kernels. `fast` is a constant, true only inside a FAST function. */
#pragma once

#include "lanes.h"

#if HAS_AVX2
#include "avx2.h"
#elif HAS_NEON
#include "neon.h"
#else /* never reached */
#define FAST_LANES(name, a, b, out) ON_HALVES(name##_portably, a, b, out)
#define transpose_fast(...) (void)0
#endif
#if !HAS_AVX2
#define join_fast join_portably
#endif

/* Transposes 8 by 8 floats, or pairs of samples. */
INLINE void transpose(bool fast, const float *restrict in, size_t in_step, float *restrict out, size_t out_step) {
    if (fast) {
        transpose_fast(in, in_step, out, out_step);
        return;
    }
    for (int x = 0; x < 8; x++)
        for (int y = 0; y < 8; y++) out[x * out_step + y] = in[y * in_step + x];
}

/* WEIGH is DOT with the same two weights for all pairs.
   ADD_WEIGHED takes both weights packed in one int32, and adds the result to `sums`. */
#define PAIR(a, b) ((Words){a, b, a, b, a, b, a, b, a, b, a, b, a, b, a, b})
#if HAS_NEON
#define WEIGH(pairs, a, b)                                                                                             \
    __extension__({                                                                                                    \
        Sums weighed;                                                                                                  \
        if (fast) weigh_neon((const Half *)&(pairs), (b)*65536 + (uint16_t)(a), false, (HalfSums *)&weighed);          \
        else weighed = DOT(pairs, PAIR(a, b));                                                                         \
        weighed;                                                                                                       \
    })
#define ADD_WEIGHED(sums, pairs, both)                                                                                 \
    (fast ? weigh_neon((const Half *)&(pairs), both, true, (HalfSums *)&(sums))                                        \
          : (void)((sums) += DOT(pairs, (Sums){0} + (both))))
#else
#define WEIGH(pairs, a, b) DOT(pairs, PAIR(a, b))
#define ADD_WEIGHED(sums, pairs, both) ((sums) += DOT(pairs, (Sums){0} + (both)))
#endif

/* Samples are centred on zero. */
#define CLIP(samples) LANES(least, LANES(most, samples, SPLAT(-128)), SPLAT(127))

INLINE void join_portably(const Half *first, const Half *second, Words *out) {
    ((Half *)out)[0] = *first, ((Half *)out)[1] = *second;
}

INLINE void join(bool fast, const Half *first, const Half *second, Words *out) {
    if (fast) join_fast(first, second, out);
    else join_portably(first, second, out);
}

/* Transposes 16 by 16 words. */
INLINE void transpose_words(bool fast, const Words rows[16], Words out[16]) {
    UNROLLED (half, 2) {
        Words turns[4][8];
        UNROLLED (y, 8)
            turns[0][y] = half ? LANES(second_halves, rows[y], rows[y + 8]) : LANES(first_halves, rows[y], rows[y + 8]);
        UNROLLED (turn, 3) {
            UNROLLED (i, 4) {
                turns[turn + 1][2 * i] = LANES(zip_low, turns[turn][i], turns[turn][i + 4]);
                turns[turn + 1][2 * i + 1] = LANES(zip_high, turns[turn][i], turns[turn][i + 4]);
            }
        }
        UNROLLED (x, 8) out[8 * half + x] = turns[3][x];
    }
}

/* Interleaves two neighbouring columns, for DOT. */
INLINE void write_pair(bool fast, const Words columns[2], Words *out) {
    out[0] = LANES(zip_low, columns[0], columns[1]), out[1] = LANES(zip_high, columns[0], columns[1]);
}
