/* Strips a scan of byte stuffing and restart markers, so that later stages can read from any bit. */
#include "stream.h"

/* Readers check their position once a block, and a block is at most 64 symbols of 31 bits. */
enum { PADDING = 320 };
/* Only a crafted index leads a reader on into bytes that hold anything. */
enum { ROOM = (CHUNK_BLOCKS + OVERRUN_BLOCKS) * PADDING };

/* Copies the bytes before the next 0xFF, and returns its place. NULL if there is none with a byte after it. */
INLINE const uint8_t *copy_to_escape(const uint8_t *in, const uint8_t *end, uint8_t *out) {
    const uint8_t *escape = end - in >= 2 ? memchr(in, 0xFF, end - in - 1) : NULL;
    if (escape) memcpy(out, in, escape - in);
    return escape;
}

/* Escapes lie a few hundred bytes apart, and the library's two loops would each mispredict their end. This one may
   write 64 bytes too many. */
FAST static const uint8_t *copy_to_escape_fast(const uint8_t *in, const uint8_t *end, uint8_t *out) {
#if HAS_AVX2
    for (; end - in > 64; in += 64, out += 64) {
        uint64_t escapes = 0;
        UNROLLED (i, 2) {
            __m256i bytes = _mm256_loadu_si256((const __m256i *)in + i);
            _mm256_storeu_si256((__m256i *)out + i, bytes);
            escapes |= (uint64_t)(uint32_t)_mm256_movemask_epi8(_mm256_cmpeq_epi8(bytes, _mm256_set1_epi8(-1)))
                       << 32 * i;
        }
        if (escapes) return in + __builtin_ctzll(escapes);
    }
#endif
    return copy_to_escape(in, end, out);
}

int stream_open(Decoder *decoder, const Scan *scan, uint32_t mcu_count) {
    const uint8_t *in = scan->data.start, *end = scan->data.end;
    size_t size = (size_t)(end - in);
    uint32_t interval_mcus = scan->restart_interval ? (uint32_t)scan->restart_interval : mcu_count;
    uint32_t interval_count = (mcu_count + interval_mcus - 1) / interval_mcus, interval = 0;
    if (interval_count > size / 2) return 0;
    uint8_t *bits = scratch(decoder, BITS_BUFFER, size + ROOM), *out = bits;
    uint32_t *bounds = scratch(decoder, BOUNDS_BUFFER, (interval_count + 1) * sizeof *bounds);
    if (!bits || !bounds) return 0;
    bounds[0] = 0;
    for (const uint8_t *escape;; in = escape + 2) {
        escape = decoder->fast ? copy_to_escape_fast(in, end, out) : copy_to_escape(in, end, out);
        if (!escape) return 0;
        out += escape - in;
        int marker = escape[1];
        if (marker == 0) {
            *out++ = 0xFF;
            continue;
        }
        bounds[++interval] = (uint32_t)(out - bits) * 8;
        if (interval == interval_count) {
            memset(out, 0, PADDING);
            decoder->stream = (Stream){bits, bounds, interval_count, interval_mcus};
            return (marker & ~7) == MARKER_RST0 ? 0 : marker;
        }
        if (marker != MARKER_RST0 + (int)((interval - 1) & 7)) return 0;
    }
}
