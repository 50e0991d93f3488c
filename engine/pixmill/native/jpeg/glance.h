/* The interface of glance.c. Checks cheaply whether the decoder's short cuts could give visibly wrong pixels. */
#pragma once

#include "sample.h"

/* Whether a short cut may have gone wrong, by a cheap estimate that errs towards yes. */
bool glance_suspects(Decoder *decoder, const ShortCut *cut, int batches);
