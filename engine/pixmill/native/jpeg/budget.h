/* The interface of budget.c. Decides how much work one target needs, from the squared error that leaving the rest out
   would add. */
#pragma once

#include "weights.h"

bool budget_fears_clipping(const Decoder *decoder, int planes);
void budget_gains(const Axis *across, const Axis *down, float gain[64]);
int budget_last_position(const float energy[64], const float gain[64]);
bool budget_needs_bits(const Component *component, const Plane *plane, const float gain[64], int last);
