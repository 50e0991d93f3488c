/* What every stage needs: CPU dispatch and growing buffers. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "aligned.h"

/* A hot loop is written once as INLINE and compiled twice: inside a FAST wrapper and inside a plain one. */
#define INLINE static inline __attribute__((always_inline))
#if defined(__x86_64__)
#include <immintrin.h>
#define HAS_AVX2 1
#define HAS_NEON 0
#define FAST __attribute__((target("avx2,fma,bmi,bmi2,movbe,popcnt")))
#elif defined(__AARCH64EL__)
#include <arm_neon.h>
#define HAS_AVX2 0
#define HAS_NEON 1 /* on every such CPU */
#if !defined(__clang__) && __GNUC__ >= 12
/* GCC's early scheduling keeps more vectors alive than there are registers. Before 12 this would also undo -fwrapv. */
#define FAST __attribute__((optimize("no-schedule-insns")))
#else
#define FAST
#endif
#else
#define HAS_AVX2 0
#define HAS_NEON 0
#define FAST
#endif

#define UNROLLED(i, count) _Pragma("GCC unroll 16") for (int i = 0; i < (count); i++)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))

typedef float Floats __attribute__((vector_size(32), aligned(4), may_alias));
#define FLOATS(pointer) (*(Floats *)(pointer))

INLINE int divide_up(int value, int divisor) { return (value + divisor - 1) / divisor; }
INLINE int round_up(int value, int multiple) { return divide_up(value, multiple) * multiple; }

typedef struct {
    const uint8_t *start, *end;
} Bytes;

typedef struct {
    void *data;
    size_t capacity;
} Buffer;

INLINE void buffer_release(Buffer *buffer) {
    free_aligned(buffer->data);
    *buffer = (Buffer){0};
}

/* Returns `size` bytes of undefined content on a cache line, or NULL. */
static inline void *buffer_reserve(Buffer *buffer, size_t size) {
#ifdef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION
    /* Spare capacity would hide an overrun from the sanitizer. */
    buffer_release(buffer);
    size_t capacity = size;
#else
    if (buffer->data && size <= buffer->capacity) return buffer->data;
    buffer_release(buffer);
    size_t capacity = size + size / 4 + 64;
#endif
    void *data;
    if (posix_memalign(&data, 64, capacity)) return NULL;
    *buffer = (Buffer){data, capacity};
    return data;
}

/* Whether this processor runs FAST functions. */
static inline bool cpu_is_fast(void) {
#if HAS_AVX2
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && __builtin_cpu_supports("bmi2");
#else
    return HAS_NEON;
#endif
}

/* Frees all the buffers if together they hold `limit` bytes or more. Returns whether it did. */
static inline bool buffers_trim(Buffer *buffers, int count, size_t limit) {
    size_t held = 0;
    for (int i = 0; i < count; i++) held += buffers[i].capacity;
    for (int i = 0; i < count && held >= limit; i++) buffer_release(&buffers[i]);
    return held >= limit;
}
