#ifndef PIXMILL_PNG_UNFILTER_H
#define PIXMILL_PNG_UNFILTER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct {
    uint8_t *pixels; /* (channels, height, width), with 1 or 3 channels */
    size_t channels, height, width;
} Planes;

/* Turns `size` bytes of filtered 8-bit rows with 1 or 3 channels into `out`. False, writing nothing, if they misfit. */
bool png_unfilter(const uint8_t *rows, size_t size, size_t channels, Planes out);

#endif
