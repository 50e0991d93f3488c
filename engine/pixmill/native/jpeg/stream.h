/* The interface of stream.c. Strips a scan of byte stuffing and restart markers, so that later stages can read from
   any bit. */
#pragma once

#include "state.h"

/* Fills decoder->stream and returns the marker that ends the scan, or 0 for a damaged one. */
int stream_open(Decoder *decoder, const Scan *scan, uint32_t mcu_count);

/* Whether only padding is left of a restart interval. */
INLINE bool stream_interval_ends(const Stream *stream, uint32_t interval, uint32_t position) {
    return stream->bounds[interval + 1] - position < 8;
}
