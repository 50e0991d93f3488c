/* The interface of bands.c. Decodes one AC scan of a progressive file: a band's first bits, or one more bit of it. */
#pragma once

#include "state.h"

bool bands_read(Decoder *decoder, const Scan *scan);
