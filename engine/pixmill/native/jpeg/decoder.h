/* The interface of decoder.c. Runs the stages for one file and its targets. */
#pragma once

#include "colour.h"
#include "weights.h"

/* The decoder resizes in `resizing`, whose memory it also trims and frees. */
Decoder *decoder_new(Workspace *resizing);
void decoder_free(Decoder *decoder);

/* Frees the scratch memory if a large file has made it grow to `limit` bytes. */
void decoder_trim(Decoder *decoder, size_t limit);

/* The rect of each target must lie inside its pixels. No pixel is written unless all targets succeed. */
bool decoder_decode(Decoder *decoder, Bytes file, int orientation, Filter filter, const Target *targets, int count);

/* Takes the folded route for one target of the open file. `result` gets planes of target_plane_size, not yet turned,
   and `loss` is filled as ShortCut describes. Dropped coefficients may add `allowance` times the usual error. */
bool decoder_fold(Decoder *decoder, const Target *target, const Span spans[2], Filter filter, float allowance,
                  uint8_t *result, float loss[3][64]);
