/* Where a resized image goes, and which part of the stored image it shows. */
#pragma once

#include "../common/base.h"

/* Resizers work on STRIP rows at once, and pad their planes to whole strips along both axes. */
enum { STRIP = 16 };

enum { MAX_TARGET_SIDE = 1 << 20 };

typedef struct {
    uint8_t *pixels; /* (channels, height, width) */
    int channels, height, width;
    float box[4];  /* left, top, right, bottom in the upright image; single precision, as in Pillow */
    int rect[4];   /* x, y, width, height in `pixels` */
    bool isolated; /* the box is cut out before it is resized */
} Target;

/* How to get from stored to upright: transpose first, then flip. */
typedef struct {
    bool transposed, flip_x, flip_y;
} Turn;

/* By EXIF orientation. */
static const Turn TURNS[9] = {
    [2] = {false, true, false}, [3] = {false, true, true}, [4] = {false, false, true}, [5] = {true, false, false},
    [6] = {true, true, false},  [7] = {true, true, true},  [8] = {true, false, true},
};

/* One axis of a target, in stored coordinates apart from `start` and `stop`. */
typedef struct {
    int size, outputs;
    float start, stop;
    bool mirrored;
    bool isolated; /* pixels outside `start` to `stop`, which are whole, have no weight */
} Span;

/* Finds a target's extent along the stored x and y axes. False for a box that Pillow must judge. */
bool target_spans(const Target *target, int width, int height, Turn turn, Span spans[2]);

/* Whether Pillow, given the upright image, would begin its resize along the stored rows. */
bool target_starts_along_rows(Turn turn, const Span spans[2]);

/* The bytes of one plane of a result, which is padded to whole strips. */
INLINE size_t target_plane_size(const Target *target) {
    return (size_t)round_up(target->rect[2], STRIP) * round_up(target->rect[3], STRIP);
}

/* Turns a result upright and writes it to its target. */
void target_place(const uint8_t *result, int planes, Turn turn, const Target *target);
