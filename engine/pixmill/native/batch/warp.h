/* Applies an affine transform to one image, in integer arithmetic. Pixels outside the image get the fill colour. */
#ifndef PIXMILL_BATCH_WARP_H
#define PIXMILL_BATCH_WARP_H

#include "batch.h"

typedef enum { NEAREST, BILINEAR } Sampling;

/* Returns the size of the scratch memory, `room`, that warp_image needs. */
ptrdiff_t warp_room(Shape shape);

void warp_image(Shape from, Shape to, const Warp *warp, Sampling sampling, const uint8_t *in, uint8_t *out, void *room,
                bool fast);

#endif
