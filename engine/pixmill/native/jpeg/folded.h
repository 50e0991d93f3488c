/* The interface of folded.c. Resizes a JPEG component straight from its DCT coefficients, with the inverse DCT folded
   into the resize weights. */
#pragma once

#include "weights.h"

/* Makes one plane of YCbCr, centred on zero, from zigzag positions 0 to `last`. */
bool folded_resize(Decoder *decoder, int component, int last, const Axis *across, const Axis *down, float *result);
