/* Reading a stream of bits. */
#pragma once

#include "../common/base.h"

/* At least 57 bits from bit `position` on, the first of them highest. */
INLINE uint64_t peek_bits(const uint8_t *bits, uint32_t position) {
    uint64_t word;
    memcpy(&word, bits + (position >> 3), sizeof word);
#if __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__
    word = __builtin_bswap64(word);
#endif
    return word << (position & 7);
}

/* 56 bits or more, and then a one. Its place tells how far the window has moved past the byte of `position`. */
INLINE uint64_t open_window(const uint8_t *bits, uint32_t position) {
    return (peek_bits(bits, position & ~7u) | 1) << (position & 7);
}

/* Where a window stands that was opened at `position`. */
INLINE uint32_t window_position(uint32_t position, uint64_t window) {
    return (position & ~7u) + (uint32_t)__builtin_ctzll(window);
}

/* The highest `count` bits, for a count from 0 to 63. */
INLINE uint64_t top_bits(uint64_t window, unsigned count) { return window >> 1 >> (63 - count); }

/* The number in the highest `size` bits. JPEG writes a negative one as its complement, so it starts with a zero. */
INLINE int signed_value(uint64_t window, unsigned size) {
    int64_t negative = (int64_t)~window >> 63;
    int64_t magnitude = (int64_t)top_bits(window ^ (uint64_t)negative, size);
    return (int)((magnitude ^ negative) - negative);
}
