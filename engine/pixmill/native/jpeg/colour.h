/* The interface of colour.c. Converts the resized planes to 8-bit RGB or grey. */
#pragma once

#include "state.h"

#define RED_CR 1.402f
#define GREEN_CB -0.344136f
#define GREEN_CR -0.714136f
#define BLUE_CB 1.772f

/* Turns planes of `size` samples, grey or YCbCr and centred on zero, into grey or RGB. */
void colour_convert(const Decoder *decoder, const float *samples, int planes, size_t size, uint8_t *result);
