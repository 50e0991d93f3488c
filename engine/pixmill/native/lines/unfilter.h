/* Undoes PNG's filters, a band of lines at a time. */
#pragma once

#include "lines.h"

typedef struct {
    bool fast;
    const Lines *lines;
    size_t length, pitch; /* the bytes that are wanted of each line, and those between two lines of `band` */
    uint8_t *band;        /* the lines from `top` on; the one above them lies before it */
    int top, bottom;      /* `bottom` is the first line that is not wanted */
} Unfilter;

/* Prepares to give the first `length` bytes of the lines above `bottom`. */
bool unfilter_open(Unfilter *unfilter, bool fast, Buffer *store, const Lines *lines, size_t length, int bottom);

/* Returns line `y`, or NULL if a filter is unknown. `y` must not fall from one call to the next. */
const uint8_t *unfilter_line(Unfilter *unfilter, int y);
