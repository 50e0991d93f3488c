/* The interface of risk.c. Finds the images that a short cut would get wrong. */
#pragma once

#include "sample.h"

/* A result must be followed by so many bytes that can be read. */
enum { EDGE_RUN = 32 };

/* Whether the result may be too far from Pillow's. It can read more of a progressive file. */
bool risk_shows(Decoder *decoder, const ShortCut *cut);

/* The same for a crop of a baseline file, which must be truer. It reads no block outside the box. */
bool risk_shows_in_crop(Decoder *decoder, const ShortCut *cut, Filter filter);
