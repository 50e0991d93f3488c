/* The interface of weights.c. Builds the matrix that resizes one axis of coefficients. */
#pragma once

#include "state.h"

enum { GROUP = 4, BLOCK_WEIGHTS = GROUP * 8 };

/* How GROUP neighbouring outputs depend on a run of blocks. */
typedef struct {
    int first, count;
    float *weights; /* [block][output][frequency] */
} Band;

/* The resize along one stored axis, as a banded matrix on coefficients. */
typedef struct {
    const Band *bands;               /* for whole strips of outputs; those past the end are empty */
    int outputs, first, end, widest; /* it reads blocks first to end, at most `widest` for one band */
    float gain[8];                   /* the share of a frequency's energy that reaches an output */
} Axis;

void weights_init(Decoder *decoder);

/* `shrink` is pixels a sample; `smooth` interpolates between samples where libjpeg does. */
bool weights_for_blocks(Decoder *decoder, Buffer *store, Axis *axis, Span span, Filter filter, int shrink, bool smooth);
