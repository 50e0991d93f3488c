/* Resizing and summing images of any channel count. An item of 1, 2 or 4 bytes is a uint8, a uint16 or a float. */
#pragma once

#include "../resize/filter.h"

/* Values in a file's bytes may lie at any address. */
typedef uint16_t LooseShort __attribute__((aligned(1), may_alias));
typedef float LooseFloat __attribute__((aligned(1), may_alias));

/* A strided view of an image. The steps are in bytes. */
typedef struct {
    char *values;
    int item, channels, height, width;
    ptrdiff_t channel_step, line_step, column_step;
} Raster;

typedef enum { RESIZED, DECLINED, OUT_OF_MEMORY } Resized;

INLINE float value_at(int item, const char *values, size_t i) {
    return item == 1   ? ((const uint8_t *)values)[i]
           : item == 2 ? ((const LooseShort *)values)[i]
                       : ((const LooseFloat *)values)[i];
}

/* Resizes part of `image` into `out`. `box` is the left, top, right and bottom, and lies within the image. */
Resized raster_resize(const Raster *image, const float box[4], Filter filter, const Raster *out);

/* Gives the sum of the values, the sum of their squares, and the number that are missing. */
void plane_sum(int item, const char *values, size_t count, float nodata, double totals[3]);
