/* What the markers of a JPEG file say. */
#ifndef PIXMILL_JPEG_HEADER_H
#define PIXMILL_JPEG_HEADER_H

#include "huffman.h"

enum { MAX_SCANS = 64, MAX_MCU_BLOCKS = 10, MARKER_RST0 = 0xD0, MARKER_EOI = 0xD9 };

typedef struct {
    const uint8_t *start, *end;
} Bytes;

typedef struct {
    int id, quant_slot;
    int across, down;       /* blocks in an MCU */
    int shrink_x, shrink_y; /* pixels a sample */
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
    Bytes data; /* a baseline scan's runs to the end of the file */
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

/* 1 to 8 from the payloads of the EXIF and XMP segments, either of which may be empty; 0 where unsure. */
int orientation_read(Bytes exif, Bytes xmp);

#endif
