/* The interface of render.c. Feeds lines to the resizer, a strip at a time, while they are in cache. */
#pragma once

#include "reader.h"

/* Resizes the image into 1 to MAX_VIEWS targets, which have the same channels. It reads only the
   lines and columns that they need. False leaves the targets in any state, and Pillow must decide. */
bool render_lines(Workspace *space, const Lines *lines, Filter filter, const Target *targets, int count,
                  AlphaRange *alpha);
