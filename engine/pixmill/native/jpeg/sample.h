/* The interface of sample.c. Decodes a few blocks to full-size pixels, and measures in them what the short cuts leave
   out. */
#pragma once

#include "unpack.h"
#include "weights.h"

/* Within so many levels of black or white, a filter's overshoot passes it. */
enum { NEAR_LIMIT = 5 };

/* How a result was made, where that differs from Pillow's way. */
typedef struct {
    const Span *spans;
    const uint8_t *result;
    int planes;
    bool skips_clipping; /* of the full-size pixels */
    bool overshoots[2];  /* along each stored axis: Pillow or the route may clip a first pass that the other does not */
    float loss[3][64];   /* the share of each dropped position's energy that would have reached the result */
} ShortCut;

/* The places of luma blocks. */
typedef struct {
    int x[BATCH], y[BATCH];
} Places;

/* One batch of a lattice over the spans. Every thin band holds a point, and no period fits it. */
Places sample_places(const Header *header, const Span spans[2], int number, int batches);

/* Reads as much as the decoder holds of a component's blocks at these places, into an open batch. */
void sample_read(const Decoder *decoder, const Places *places, const Coefficients *batch);

/* Means over a sample of blocks that are decoded in full. The errors are squared, in levels. */
typedef struct {
    float pixel_clipping, block_clipping; /* what clipping adds to a pixel, and to a block's mean */
    float dropped;                        /* what dropped coefficients would have added to the result */
    float lined; /* the share of blocks with a black or white line along an axis that overshoots */
} Sample;

/* False if there is no memory. */
bool sample_blocks(Decoder *decoder, const ShortCut *cut, int batches, Sample *sample);
