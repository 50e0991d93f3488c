/* A resize in the middle of a program, by the resizer that the decoders use. */
#ifndef PIXMILL_BATCH_RESCALE_H
#define PIXMILL_BATCH_RESCALE_H

#include "batch.h"

/* The resizer's own filters come before it, as in `FILTERS` of train/steps.py. */
enum { NEAREST_FILTER = 4 };

typedef struct Rescaler Rescaler;

/* Makes `*rescaler` if it is NULL. False if there is no memory. */
bool rescale_image(Rescaler **rescaler, Shape from, Shape to, int64_t filter, const uint8_t *in, uint8_t *out,
                   bool fast);

void rescaler_free(Rescaler *rescaler);

#endif
