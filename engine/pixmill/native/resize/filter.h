/* Pillow's resampling filters, and the pixels that each output reads. */
#pragma once

#include <math.h>

#include "target.h"

#define PI 3.14159265358979323846

typedef enum { LANCZOS, BICUBIC, BILINEAR, BOX } Filter;

/* Returns -1 for a filter that the resizer lacks. */
INLINE int filter_named(const char *name) {
    static const char *const NAMES[] = {
        [LANCZOS] = "lanczos", [BICUBIC] = "bicubic", [BILINEAR] = "bilinear", [BOX] = "box"};
    for (int filter = LANCZOS; filter <= BOX; filter++)
        if (!strcmp(name, NAMES[filter])) return filter;
    return -1;
}

/* Pillow's geometry for one axis. */
typedef struct {
    Span span;
    Filter filter;
    double scale, support, squeeze;
} Resize;

/* The pixels that one output reads, in stored order. */
typedef struct {
    int first, end;
    double centre; /* upright */
} Reach;

/* Whether some weights are negative, so that a result can pass black or white. */
INLINE bool filter_overshoots(Filter filter) { return filter == LANCZOS || filter == BICUBIC; }

INLINE Resize plan_resize(Span span, Filter filter) {
    static const double SUPPORTS[] = {[LANCZOS] = 3, [BICUBIC] = 2, [BILINEAR] = 1, [BOX] = 0.5};
    double scale = (double)(span.stop - span.start) / span.outputs, stretch = MAX(scale, 1);
    return (Resize){span, filter, scale, SUPPORTS[filter] * stretch, 1 / stretch};
}

INLINE Reach find_reach(const Resize *resize, int output) {
    Span span = resize->span;
    /* Rounded as Pillow rounds it, without a fused multiply-add: a last bit decides a pixel on a box filter's edge. */
    volatile double offset = ((span.mirrored ? span.outputs - 1 - output : output) + 0.5) * resize->scale;
    double centre = span.start + offset;
    int first = MAX((int)(centre - resize->support + 0.5), span.isolated ? (int)span.start : 0),
        end = MIN((int)(centre + resize->support + 0.5), span.isolated ? (int)span.stop : span.size);
    return span.mirrored ? (Reach){span.size - end, span.size - first, centre} : (Reach){first, end, centre};
}

/* With s = sinc(x / 3) as a Taylor series, the triple-angle formula gives sinc(x) and no sine is called. */
INLINE float lanczos(float x) {
    float t = x * x * (float)(PI * PI / 9);
    float s =
        1 + t * (-1 / 6.f +
                 t * (1 / 120.f + t * (-1 / 5040.f +
                                       t * (1 / 362880.f + t * (-1 / 39916800.f + t * (1 / 6227020800.f +
                                                                                       t * (-1 / 1307674368000.f)))))));
    return s * s * (1 - 4 / 3.f * t * s * s);
}

INLINE float bicubic(float x) {
    x = fabsf(x);
    return x < 1 ? (1.5f * x - 2.5f) * x * x + 1 : ((2.5f - 0.5f * x) * x - 4) * x + 2;
}

/* Writes the filter's value at each pixel of `reach`, and up to 7 values too many. */
INLINE void evaluate_filter(const Resize *resize, Reach reach, float *restrict taps) {
    int count = reach.end - reach.first, direction = resize->span.mirrored ? -1 : 1;
    int upright = resize->span.mirrored ? resize->span.size - 1 - reach.first : reach.first;
    float start = (float)((upright - reach.centre + 0.5) * resize->squeeze),
          step = (float)(direction * resize->squeeze);
    int padded = (count + 7) & ~7;
    if (resize->filter == LANCZOS) {
        for (int i = 0; i < padded; i++) taps[i] = lanczos(start + (float)i * step);
    } else if (resize->filter == BICUBIC) {
        for (int i = 0; i < padded; i++) taps[i] = bicubic(start + (float)i * step);
    } else if (resize->filter == BILINEAR) {
        for (int i = 0; i < padded; i++) taps[i] = 1 - fabsf(start + (float)i * step);
    } else {
        for (int i = 0; i < count; i++) {
            double x = (upright + direction * i - reach.centre + 0.5) * resize->squeeze;
            taps[i] = x > -0.5 && x <= 0.5;
        }
    }
}
