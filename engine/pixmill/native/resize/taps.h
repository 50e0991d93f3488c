/* The weights that resize one axis of full-size pixels. */
#pragma once

#include "filter.h"

/* The resize along one stored axis, in whole numbers on pairs of pixels. Pair i is pixels 2i and 2i + 1. */
typedef struct {
    const int *first;       /* each output's first pair, for whole strips of outputs; it never falls */
    const int16_t *weights; /* [output][pair][2], padded with zeros; an output's add up to 1 << shift */
    int outputs, pairs, shift;
    int start, end;  /* the pixels that have a weight */
    bool overshoots; /* whether a weight may be negative */
} Taps;

/* Keeps the last taps, since the next image often has the same size. */
typedef struct {
    Span span;
    Filter filter;
    Taps taps; /* valid while `first` is not NULL */
} TapsCache;

/* Returns taps that lie in `store`, or NULL. */
const Taps *taps_for(bool fast, TapsCache *cache, Buffer *store, Span span, Filter filter);
