/* Affine maps of one image, in whole numbers. What lies outside it has the fill. */
#ifndef PIXMILL_BATCH_WARP_H
#define PIXMILL_BATCH_WARP_H

#include "batch.h"

typedef enum { NEAREST, BILINEAR } Sampling;

/* How much `room` a warp needs. */
ptrdiff_t warp_room(Shape shape);

void warp_image(Shape from, Shape to, const Warp *warp, Sampling sampling, const uint8_t *in, uint8_t *out, void *room,
                bool fast);

#endif
