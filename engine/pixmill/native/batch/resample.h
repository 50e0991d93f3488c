/* Affine maps with the smooth sampling of Pillow's `transform` and of torchvision on tensors. */
#ifndef PIXMILL_BATCH_RESAMPLE_H
#define PIXMILL_BATCH_RESAMPLE_H

#include "batch.h"

/* How much `room` an image of this shape needs. */
ptrdiff_t resample_room(Shape from);

void resample_image(Shape from, Shape to, const Warp *warp, const uint8_t *in, uint8_t *out, void *room, bool fast);

#endif
