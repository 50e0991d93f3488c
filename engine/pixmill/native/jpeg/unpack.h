/* The interface of unpack.c. Reads the kept coefficients of a row of blocks. */
#pragma once

#include "state.h"

/* A batch has room for what is read past a block's end. */
enum { BATCH_SIZE = 512 * BATCH };

/* A block that is partly read: the next bit, and where in `values` its latest coefficient went. */
typedef struct {
    uint32_t position, place;
} Cursor;

/* Part of a row of blocks, still quantised. Blocks that only fill the last batch hold anything. */
typedef struct {
    int component, last; /* positions 0 to `last` are kept */
    int first_column, columns;
    int16_t *values; /* [batch][zigzag position][block] */
    Cursor *cursors;
} Coefficients;

/* A component has one open at a time. */
bool unpack_open(Decoder *decoder, Coefficients *row, int component, int last, int first_column, int columns);
void unpack_row(const Decoder *decoder, const Coefficients *row, int y);

/* Reads only the AC coefficients of any baseline blocks, from the bit where each block's begin. */
void unpack_blocks(const Decoder *decoder, const Coefficients *row, const uint32_t *starts);
