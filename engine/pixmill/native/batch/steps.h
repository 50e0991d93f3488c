/* One image on its way through a program of steps. */
#ifndef PIXMILL_BATCH_STEPS_H
#define PIXMILL_BATCH_STEPS_H

#include "batch.h"
#include "rescale.h"

typedef struct {
    uint8_t *bytes;
    ptrdiff_t size;
} Memory;

/* Begin with all but `fast` at zero. The memory is kept from one image to the next. */
typedef struct {
    bool fast;
    Shape shape;
    const uint8_t *pixels;
    int holder; /* Which of `planes` holds the pixels, or -1 while they are the stored ones. */
    Memory planes[2], room;
    Rescaler *rescaler;
} Canvas;

/* Runs the steps on an image, which it leaves as it is. The result is in `pixels` and `shape`. */
Outcome canvas_run(Canvas *canvas, Shape shape, const uint8_t *image, const Step *steps, ptrdiff_t count);

void canvas_release(Canvas *canvas);

#endif
