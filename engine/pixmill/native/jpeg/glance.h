/* The interface of glance.c. Clears most photos without making a pixel. */
#pragma once

#include "sample.h"

/* Whether a short cut may have gone wrong, by a cheap estimate that errs towards yes. */
bool glance_suspects(Decoder *decoder, const ShortCut *cut, int batches);
