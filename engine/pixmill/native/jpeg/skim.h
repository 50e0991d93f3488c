/* The interface of skim.c. Finds where each block of a baseline scan starts, without reading any value. */
#pragma once

#include "index.h"

/* The bit where each block of a baseline scan starts, and where the last ends; NULL for a damaged scan. With an `index`
   it finds only the blocks of `mcus`, whose rows begin at entries and end at entries or at the image's edge. */
const uint32_t *skim_blocks(Decoder *decoder, const Index *index, Area mcus);
