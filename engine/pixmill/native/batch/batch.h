/* Makes a training batch: runs each sample's program of steps on its 8-bit pixels, then converts, then erases. */
#ifndef PIXMILL_BATCH_H
#define PIXMILL_BATCH_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The kinds of step. They match `Kind` in train/steps.py, which documents their parameters. Any values are safe. */
enum {
    NOTHING,
    AFFINE,
    RESAMPLE,
    WINDOW,
    RESIZE,
    WARP,
    SHIFT,
    COLOUR_MATRIX,
    BRIGHTNESS,
    CONTRAST,
    SATURATION,
    HUE,
    SHARPNESS,
    POSTERIZE,
    SOLARIZE,
    STRETCH,
    EQUALIZE,
    BLUR,
    FILL,
    ERASE,
    GREY_LEVELS,
    ENHANCE_BRIGHTNESS,
    ENHANCE_CONTRAST,
    ENHANCE_COLOUR,
    ENHANCE_SHARPNESS,
    HSV_HUE,
    AUTOCONTRAST,
    SOLARIZE_ADD,
    BOX_BLUR,
    KINDS
};

typedef struct {
    int64_t matrix[3][3], pivot;
} Colour;
typedef struct {
    int64_t x, y, flip_x, flip_y;
} Shift;
typedef struct {
    int64_t x[3], y[3], fill, mode, unused, width, height;
} Warp;
typedef struct {
    int64_t x, y, unused[4], fill, mode;
} Window;
typedef struct {
    int64_t left, top, right, bottom;
} Box;
typedef struct {
    Box box;
    int64_t seed, means[3], spreads[3];
} Erasure;
typedef struct {
    int64_t kind;
    union {
        int64_t values[11];
        Colour colour;
        Shift shift;
        Warp warp; /* Other kinds keep their fill, mode and new size in the same places. */
        Window window;
        Box box;
        Erasure erasure;
    };
} Step;
typedef struct {
    int64_t weight;
    Box box;
} Mix;

/* The largest image that takes steps. */
#ifdef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION
enum { MAX_SIDE = 1 << 17, MAX_AREA = 1 << 14 };
#else
enum { MAX_SIDE = 1 << 17, MAX_AREA = 1 << 30 };
#endif

typedef struct {
    ptrdiff_t channels, height, width;
} Shape;

typedef struct {
    Shape stored, shape; /* Before and after the steps. */
    const uint8_t *images;
    ptrdiff_t stride; /* From one stored image to the next. */
    const int64_t *rows;
    ptrdiff_t count;
    const Step *steps;
    ptrdiff_t step_count;      /* For each sample. */
    const Mix *mixes;          /* NULL if the samples are not mixed. */
    const float *scale, *bias; /* NULL for uint8 output. */
    bool channels_last;
    void *out;
} Batch;

/* WRONG_SHAPE is an image that becomes empty or too large, or that does not end with the batch's shape. */
typedef enum { DONE, NO_MEMORY, WRONG_SHAPE } Outcome;

/* `portable` keeps to the instructions that every CPU has. */
Outcome batch_assemble(const Batch *batch, bool portable);

#endif
