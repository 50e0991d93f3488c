/* The one resizer. A codec feeds it strips of full-size pixels from the top down, and several targets can share them.
 */
#pragma once

#include "../common/vector.h"
#include "taps.h"

enum {
    MAX_VIEWS = 16,    /* targets that share one image's pixels */
    STRIP_MARGIN = 48, /* the most columns that a strip holds beyond those that are wanted */
};

/* A rectangle of stored pixels. */
typedef struct {
    int left, top, right, bottom;
} Area;

#define NO_AREA ((Area){INT32_MAX, INT32_MAX, 0, 0})

/* The smallest rectangle that holds both. */
INLINE Area area_around(Area a, Area b) {
    return (Area){MIN(a.left, b.left), MIN(a.top, b.top), MAX(a.right, b.right), MAX(a.bottom, b.bottom)};
}

enum {
    STRIP_STORE,
    RESULT_STORE,
    PIXELS_STORE,
    SPARE_STORE,
    BAND_STORE,
    RING_STORES,
    TAPS_STORES = RING_STORES + MAX_VIEWS,
    STORES = TAPS_STORES + 2 * MAX_VIEWS
};

/* The memory that one thread resizes in. */
typedef struct {
    bool fast; /* use AVX2, FMA and BMI2, or NEON */
    Buffer stores[STORES];
    TapsCache taps[2 * MAX_VIEWS];
} Workspace;

/* One target's resize. */
typedef struct {
    Taps across, down;
    int planes;           /* 1 for grey, 3 for RGB */
    uint8_t *result;      /* [plane][row][width] */
    size_t width;         /* of the result, in whole strips */
    size_t plane_size;    /* likewise along both axes, unless the result is the target's own memory */
    size_t ring_mask;     /* one less than the pairs of rows in the ring */
    Words *ring;          /* [pair of rows][16 output columns][plane][zip_low, zip_high] */
    int origin, next_row; /* the top of the first strip that was used, and the first row of the result not yet made */
} Resizer;

/* Frees the workspace's memory if it has grown to `limit` bytes. */
void workspace_trim(Workspace *space, size_t limit);

/* Returns room for a strip of `width` columns, for resizers whose taps across have at most `tap_pairs`. */
Words *workspace_strip(Workspace *space, int width, int tap_pairs);

/* Resizers that are open at once have different numbers, below MAX_VIEWS. The caller then sets `result`. */
bool resizer_open(Workspace *space, Resizer *resizer, int number, const Span spans[2], Filter filter, int planes);

/* Gives each open resizer room for its result. That is the target itself, where no turn or padding is in the way. */
bool resizers_aim(Workspace *space, Resizer *resizers, const Turn *turns, const Target *targets, int count);

/* Writes the finished results to their targets. */
void resizers_place(const Resizer *resizers, const Turn *turns, const Target *targets, int count);

/* Finds the pixels that the resizers read, and returns room for a strip of them. */
Words *resizers_strip(Workspace *space, const Resizer *resizers, int count, Area *area);

/* Takes the next STRIP rows. `strip` is [pair of columns][plane][zip_low, zip_high] of samples centred on zero, and
   starts at column `left`, which is even, as `top` is. The caller sets `origin` to the first strip's top. */
void resizer_feed(const Workspace *space, Resizer *resizer, const Words *strip, int left, int top);
