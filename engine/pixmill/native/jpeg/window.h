/* Decodes the coefficients of one rectangle of a baseline JPEG, using an index of entry points to skip the rest.
   An MCU (minimum coded unit) is the group of blocks that covers one tile of the image. */
#pragma once

#include "index.h"

enum { WINDOW_LANES = 4, RING_ROWS = 8, BLOCK_BYTES = 64 * sizeof(int16_t) };

enum { CHUNK_PLACES = (CHUNK_BLOCKS + OVERRUN_BLOCKS) * 64 + 1, TABLES = 6 };

/* A lane decodes a row of the window, in runs that end at restart markers. */
typedef struct {
    uint32_t position;
    size_t place, limit; /* twice the zigzag positions from the chunk's start to the next one, and to a pause */
    char *out;           /* the chunk */
    int row;             /* -1 for an idle lane */
    int column, end;     /* of the run */
    size_t left;         /* bytes of the run, from the chunk's start on */
    int dc[3];
} WindowLane;

typedef struct {
    const Decoder *decoder;
    Index index;
    int left, right, bottom; /* in MCUs */
    int next_row, wanted_row;
    size_t chunk_bytes, mcu_bytes, row_bytes;
    char *ring; /* RING_ROWS rows, then one for idle lanes: [MCU][block][block_place] */
    WindowLane lanes[WINDOW_LANES];
    bool damaged;
    /* The lanes' tables lie side by side, so that one register reaches them all. */
    uint32_t tables[CHUNK_PLACES];  /* by place: where the next symbol's table starts in `shortcuts` */
    uint16_t targets[CHUNK_PLACES]; /* by place: the byte of the position before it */
    Shortcut shortcuts[TABLES * WINDOW_SIZE];
    int8_t masks[TABLES * WINDOW_SIZE]; /* rounds a place down to the start of a block after an end of block */
    const Huffman *sources[TABLES];
} Window;

/* Starts decoding `area`, which is in pixels.
   The stream must be open; with no `index`, baseline_open must have read it. */
Window *window_open(Decoder *decoder, const Index *index, Area area);

/* Returns a row's leftmost MCU. It stays valid until a row more than two below it is requested. */
const char *window_row(Window *window, int row);
