/* The interface of stepwise.c. The stepwise route: decodes to pixels, a strip at a time, and resizes those. */
#pragma once

#include "index.h"

/* Feeds the open file's full-size pixels to resizers that have the same `planes`. `index` may be NULL. */
bool stepwise_resize(Decoder *decoder, const Index *index, int source_planes, Resizer *resizers, int count, bool exact);
