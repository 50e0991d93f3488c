/* The interface of progressive.c. Progressive files: reads every DC scan, then for each target only the AC scans that
   would show in it. */
#pragma once

#include "state.h"

bool progressive_open(Decoder *decoder);

/* With no `gain`, every scan is read, and the coefficients are kept in blocks. */
bool progressive_read_component(Decoder *decoder, int component, const float gain[64]);

/* Checks every scan of a component, and sets its energy. */
bool progressive_measure_energy(Decoder *decoder, int component);

/* Reads the first scan of each band: the high bits of every coefficient, in a small part of the file. */
bool progressive_read_high_bits(Decoder *decoder, int component);

/* Estimates, for each position, the mean square of what the last read of a component left out. */
void progressive_unread_energy(const Decoder *decoder, int component, float energy[64]);
