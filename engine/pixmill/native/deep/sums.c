/* The sums behind each channel's mean and standard deviation. base/deep.py says which values are missing. */
#include "deep.h"

enum { LANES = 16, RUN = 1 << 16 }; /* a run's sum of 16-bit values fits in 32 bits */

INLINE void sum_integers(int item, const char *values, size_t count, float nodata, double totals[3]) {
    uint32_t mark = nodata >= 0 && nodata <= UINT16_MAX ? (uint32_t)nodata : UINT32_MAX;
    for (size_t start = 0; start < count; start += RUN) {
        uint32_t sum = 0, missing = 0;
        uint64_t squares = 0;
        for (size_t i = start, end = MIN(start + RUN, count); i < end; i++) {
            uint32_t value = item == 1 ? ((const uint8_t *)values)[i] : ((const LooseShort *)values)[i];
            uint32_t known = value == mark ? 0 : value;
            sum += known, squares += known * known, missing += value == mark;
        }
        totals[0] += sum, totals[1] += (double)squares, totals[2] += missing;
    }
}

INLINE void add_floats(const char *values, int count, float nodata, double lanes[3][LANES]) {
    _Pragma("GCC unroll 1") for (int i = 0; i < count; i++) {
        float value = value_at(4, values, i);
        int is_known = (fabsf(value) < 1e30f) & (value != -9999) & (value != -32768) & (value != nodata);
        float known = is_known ? value : 0;
        lanes[0][i] += known, lanes[1][i] += (double)known * known, lanes[2][i] += 1 - is_known;
    }
}

INLINE void sum_floats(const char *values, size_t count, float nodata, double totals[3]) {
    double lanes[3][LANES] = {0};
    for (; count >= LANES; count -= LANES, values += LANES * sizeof(float)) add_floats(values, LANES, nodata, lanes);
    add_floats(values, (int)count, nodata, lanes);
    for (int i = 0; i < 3 * LANES; i++) totals[i / LANES] += lanes[i / LANES][i % LANES];
}

INLINE void sum(int item, const char *values, size_t count, float nodata, double totals[3]) {
    if (item == 1) sum_integers(1, values, count, nodata, totals);
    else if (item == 2) sum_integers(2, values, count, nodata, totals);
    else sum_floats(values, count, nodata, totals);
}

FAST static void sum_fast(int item, const char *values, size_t count, float nodata, double totals[3]) {
    sum(item, values, count, nodata, totals);
}

void plane_sum(int item, const char *values, size_t count, float nodata, double totals[3]) {
    totals[0] = totals[1] = totals[2] = 0;
    if (cpu_is_fast()) sum_fast(item, values, count, nodata, totals);
    else sum(item, values, count, nodata, totals);
}
