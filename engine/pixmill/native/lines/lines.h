/* An image as lines of samples in memory: what a codec gives once its library has decompressed the file. */
#pragma once

#include "../common/base.h"

/* What the samples of one pixel are. An X is passed over. PLANES has the lines of red, then of green, then of blue. */
typedef enum { GREY, GREY_ALPHA, RGB, RGB_ALPHA, RGBX, BGR, BGRX, PLANES, LAYOUTS } Layout;
static const uint8_t LAYOUT_BYTES[LAYOUTS] = {1, 2, 3, 4, 4, 3, 4, 1};

enum { OWN_FILTERS = -1 }; /* A byte before each line names its filter. */

typedef struct {
    const uint8_t *first; /* the top line */
    ptrdiff_t stride;     /* from one line to the next; negative for an image that is stored bottom up */
    int width, height;
    int rows; /* the lines that are present, from the top: fewer than `height` if decompression stopped early */
    Layout layout;
    int index_bits;         /* 1, 2, 4 or 8 if the lines hold indexes into `palette`, and otherwise 0 */
    const uint8_t *palette; /* 256 pixels of `layout` */
    int filter_step;        /* the bytes of a pixel if the lines are filtered, and otherwise 0 */
    int filter;             /* PNG's number for the filter of all lines, or OWN_FILTERS */
    uint8_t background[3];  /* what shows through alpha */
} Lines;

/* The bytes that the first `width` pixels of a line take. */
INLINE size_t lines_bytes(const Lines *lines, int width) {
    return lines->index_bits ? ((size_t)width * lines->index_bits + 7) / 8
                             : (size_t)width * LAYOUT_BYTES[lines->layout];
}

/* Checks the sizes, the stride and the filter step that `lines` has, and fills in the rest from memory that a codec
   gave. The top line begins at `start` of `data`. */
bool lines_locate(Lines *lines, const char *layout, Bytes data, ptrdiff_t start, Bytes palette);
