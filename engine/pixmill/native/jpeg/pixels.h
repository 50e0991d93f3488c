/* The interface of pixels.c. Makes strips of full-size pixels in libjpeg's integer arithmetic, rounded and clipped
   where it does so. */
#pragma once

#include "../common/vector.h"
#include "window.h"

typedef struct {
    int columns;       /* of blocks */
    int top, bottom;   /* the rows of blocks that are wanted */
    int width;         /* in samples */
    uint32_t *offsets; /* of each column's block in its row */
    Half quant[8];     /* in the order of a block */
    Words *strip;      /* the STRIP rows of each column, with one more column on each side */
} SampleRows;

typedef struct {
    int planes;     /* 1 for luma alone, 3 for RGB */
    int left, top;  /* of the first strip; both are even */
    Window *window; /* for a baseline file */
    Words *tiles;   /* where chroma has half the rows, a ring of its rows of blocks: each column's Cb, then its Cr */
    int next_tile;
    SampleRows rows[3];
    bool exact; /* green is rounded as in libjpeg; otherwise about one value in 300 is a level off */
} PixelSource;

bool pixels_takes(const Header *header, int planes);

/* Prepares to make the pixels of `area`, and perhaps a few around them. `index` may be NULL. */
bool pixels_open(Decoder *decoder, PixelSource *source, const Index *index, int planes, Area area);

/* Fills `out`, [pair of columns][plane][zip_low, zip_high], with grey for one plane and RGB for three. `top` is the
   source's at first, and rises by STRIP with each call. */
void pixels_make_strip(const Decoder *decoder, PixelSource *source, int top, int planes, Words *out);
