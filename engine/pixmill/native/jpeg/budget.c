/* Decides how much of a component one target needs, from the squared error that leaving the rest out would add. */
#include "decoder.h"

/* Mean squared error, in 8-bit levels, allowed for each component. 50 dB is 0.65 for all three and the rounding. */
#define DROPPED_POSITIONS_ERROR 0.05f
#define DROPPED_BITS_ERROR 0.05f

const uint8_t ZIGZAG[64] = {
    0,  1,  8,  16, 9,  2,  3,  10, 17, 24, 32, 25, 18, 11, 4,  5,  12, 19, 26, 33, 40, 48,
    41, 34, 27, 20, 13, 6,  7,  14, 21, 28, 35, 42, 49, 56, 57, 50, 43, 36, 29, 22, 15, 23,
    30, 37, 44, 51, 58, 59, 52, 45, 38, 31, 39, 46, 53, 60, 61, 54, 47, 55, 62, 63,
};

void budget_gains(const Axis *across, const Axis *down, float gain[64]) {
    for (int k = 0; k < 64; k++) gain[k] = across->gain[ZIGZAG[k] % 8] * down->gain[ZIGZAG[k] / 8];
}

int budget_last_position(const float energy[64], const float gain[64]) {
    int last = 63;
    for (float error = 0; last && (error += energy[last] * gain[last]) <= DROPPED_POSITIONS_ERROR;) last--;
    return last;
}

/* Whether the low bits that a progressive component still lacks up to position `last` would show. */
bool budget_needs_bits(const Component *component, const Plane *plane, const float gain[64], int last) {
    float error = 0;
    for (int k = 1; k <= last; k++) {
        if (plane->low_bit[k] <= 0) continue;
        /* Twice a uniform quantiser's error, because the step around zero is twice as wide. */
        float variance = (float)((1 << 2 * plane->low_bit[k]) - 1) / 6;
        error += gain[k] * variance * component->quant[k] * component->quant[k];
    }
    return error > DROPPED_BITS_ERROR;
}
