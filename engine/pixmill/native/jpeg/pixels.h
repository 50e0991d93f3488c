/* Full-size pixels, a strip of rows at a time. */
#ifndef PIXMILL_JPEG_PIXELS_H
#define PIXMILL_JPEG_PIXELS_H

#include "decoder.h"

enum { RING_TILES = 3 }; /* a row of chroma blocks and its two neighbours */

typedef struct {
    TileLayout layout;
    int width, height; /* in samples */
    size_t pitch;      /* floats from one row of a tile to the next */
    float *tiles;
    int next;     /* the first row of blocks not yet made */
    float *strip; /* [column][STRIP rows], with one more column on each side */
} SampleRows;

typedef struct {
    int planes; /* 1 for luma alone, 3 for RGB */
    SampleRows rows[3];
    float *channels[3]; /* the latest strip: [column][STRIP rows], centred on zero */
} PixelSource;

bool pixels_takes(const Header *header, int planes);
bool pixels_open(Decoder *decoder, PixelSource *source, int planes);

/* `top` is a multiple of STRIP, and rises from call to call. */
void pixels_make_strip(Decoder *decoder, PixelSource *source, int top);

#endif
