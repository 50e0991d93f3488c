/* The interface of baseline.c. Opens a baseline scan: checks all of it, reads its DC coefficients and estimates the
   energy of the others. */
#pragma once

#include "index.h"

/* Prepares the stream and the tables, and reads no block. */
bool baseline_open_stream(Decoder *decoder);

/* Checks the blocks of `mcus` in the open stream, and reads their DC. Without an `index`, `mcus` must be all of them.
 */
bool baseline_find_blocks(Decoder *decoder, const Index *index, Area mcus);

/* Does both for the whole image. */
bool baseline_open(Decoder *decoder);

/* From now on, energies are sampled in these MCUs alone. Their blocks must have been found. */
void baseline_focus(Decoder *decoder, Area mcus);
bool baseline_sample_energy(Decoder *decoder, int component);

/* The last zigzag position that a target needs, or -1 without memory. */
int baseline_last_position(Decoder *decoder, int component, const float gain[64]);
