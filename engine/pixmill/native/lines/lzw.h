/* The interface of lzw.c. TIFF's LZW. */
#pragma once

#include "../common/base.h"

/* Decompresses one strip of a TIFF. False unless the data is sound and fills `out` exactly. */
bool lzw_expand(Bytes data, uint8_t *out, size_t size);
