/* Turns stored lines into planes of 8-bit grey or RGB. */
#pragma once

#include "../resize/resizer.h"
#include "unfilter.h"

/* The least and the greatest alpha of the pixels that were read. */
typedef struct {
    uint8_t low, high;
} AlphaRange;

typedef struct {
    bool fast;
    const Lines *lines;
    Unfilter unfilter;
    int left, width;
    int colours, planes; /* the planes that the image needs, and those that are wanted: each is 1 or 3 */
    uint8_t *spare;      /* room for one line that was looked up in the palette, and for three planes of it */
    AlphaRange alpha;
} Reader;

/* The planes that an image is resized in, for a target with these `channels`. */
int reader_planes(const Lines *lines, int channels);

/* Prepares to read `area`. False if some of its lines are absent, or memory is short. */
bool reader_open(Reader *reader, Workspace *space, const Lines *lines, Area area, int planes);

/* Writes the area's part of line `y`, with its planes `plane_size` apart. `y` must not fall. False for a bad filter. */
bool reader_line(Reader *reader, int y, uint8_t *out, size_t plane_size);
