/* Paints the tiles of a mosaic augmentation, and jitters its colours. Every CPU gives the same bytes. */
#ifndef PIXMILL_PAINT_H
#define PIXMILL_PAINT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#if defined(__x86_64__)
#include <immintrin.h>
#define FAST __attribute__((target("avx2")))
#define HAS_VECTORS() __builtin_cpu_supports("avx2")
#elif defined(__AARCH64EL__)
#include <arm_neon.h>
#define FAST
#define HAS_VECTORS() true
#else
#define FAST
#define HAS_VECTORS() false
#endif

enum { BITS = 6, WHOLE = 1 << BITS }; /* The precision of an interpolation weight. */

#define SEAM 1e-6 /* So that rounding leaves no gap between two tiles. */

typedef struct {
    uint8_t *pixels; /* Planar and contiguous. */
    ptrdiff_t channels, height, width;
} Image;

/* One axis of a tile. The centre of output pixel i lies at origin + step * (i + 0.5) in the source. */
typedef struct {
    ptrdiff_t start, stop; /* The source's pixels that belong to the tile. */
    double origin, step;
} Axis;

/* Bilinear. Output pixels whose centre lies outside the tile stay as they are. False if there is no memory. */
bool paint_tile(Image source, Axis across, Axis down, Image out, bool portable);

/* The same for any affine map. Both axes run along an output line, and their origins move by a lean with each line. */
void paint_warp(Image source, Axis x, Axis y, double x_lean, double y_lean, Image out, bool portable);

/* Turns the hue by a share of the circle, and multiplies saturation and value. Three channels. */
void paint_hsv(Image image, float hue, float saturation, float value, bool portable);

#endif
