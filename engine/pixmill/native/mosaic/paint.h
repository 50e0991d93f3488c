/* The two passes that a default mosaic needs. Every CPU gives the same bytes. */
#ifndef PIXMILL_PAINT_H
#define PIXMILL_PAINT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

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

/* Turns the hue by a share of the circle, and multiplies saturation and value. Three channels. */
void paint_hsv(Image image, float hue, float saturation, float value, bool portable);

#endif
