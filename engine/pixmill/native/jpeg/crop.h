/* Crops for training. Each call fills 1 to MAX_VIEWS targets, which have the same channels and no border. */
#pragma once

#include "decoder.h"

/* The decoder's header must be that of `file`. False leaves the targets in any state, and Pillow must decide. */
bool crop_encoded(Decoder *decoder, Bytes file, Bytes index, int orientation, Filter filter, const Target *targets,
                  int count);
