/* The parsed header of a JPEG file: its size, components, tables and scans. */
#pragma once

#include "huffman.h"

enum { MAX_SCANS = 64, MAX_MCU_BLOCKS = 10, MARKER_RST0 = 0xD0, MARKER_EOI = 0xD9 };

/* Row times 8 plus column of each zigzag position. */
static const uint8_t ZIGZAG[64] = {
    0,  1,  8,  16, 9,  2,  3,  10, 17, 24, 32, 25, 18, 11, 4,  5,  12, 19, 26, 33, 40, 48,
    41, 34, 27, 20, 13, 6,  7,  14, 21, 28, 35, 42, 49, 56, 57, 50, 43, 36, 29, 22, 15, 23,
    30, 37, 44, 51, 58, 59, 52, 45, 38, 31, 39, 46, 53, 60, 61, 54, 47, 55, 62, 63,
};

typedef struct {
    int id, quant_slot;
    int across, down;       /* blocks in an MCU */
    int shrink_x, shrink_y; /* the subsampling factors */
    int columns, rows;      /* blocks that hold part of the image */
    int stride;             /* columns, with those that only fill the last MCU */
    float quant[64];        /* in zigzag order */
} Component;

typedef struct {
    int count, component[3];
    HuffmanSpec dc[3], ac[3];
    int first, last;       /* the band, in zigzag positions */
    int high_bit, low_bit; /* successive approximation; high_bit is zero in a band's first scan */
    int restart_interval;
    Bytes data; /* for a baseline scan, this extends to the end of the file */
} Scan;

typedef struct {
    int width, height, orientation;
    bool progressive;
    int component_count, mcu_columns, mcu_rows;
    Component components[3];
    int scan_count;
    Scan scans[MAX_SCANS];
} Header;

/* Reads up to the first scan, or with `all_scans` through every scan of a progressive file. False declines it. */
bool header_read(Header *header, Bytes file, bool all_scans);

/* Returns the largest magnitude of a DC coefficient that 8-bit samples can give, with room for rounding. */
INLINE int dc_limit(const Component *component) { return 1100 / (int)component->quant[0] + 2; }
