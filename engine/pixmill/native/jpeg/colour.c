/* Converts the resized planes to 8-bit RGB or grey. */
#include "colour.h"

/* Samples are centred on zero. The input is bounded first, since a crafted file can overflow the conversion. */
INLINE uint8_t to_byte(float sample) {
    sample += 128.5f;
    if (HAS_NEON) return (uint8_t)(int)__builtin_fminf(__builtin_fmaxf(sample, 0), 255); /* one instruction each */
    sample = sample > 0 ? sample : 0;
    return (uint8_t)(int)(sample < 255 ? sample : 255);
}

INLINE void convert(const float *restrict luma, int planes, size_t size, uint8_t *restrict out) {
    if (planes == 1) {
        for (size_t i = 0; i < size; i++) out[i] = to_byte(luma[i]);
        return;
    }
    const float *cb = luma + size, *cr = cb + size;
    for (size_t i = 0; i < size; i++) out[i] = to_byte(luma[i] + RED_CR * cr[i]);
    for (size_t i = 0; i < size; i++) out[size + i] = to_byte(luma[i] + GREEN_CB * cb[i] + GREEN_CR * cr[i]);
    for (size_t i = 0; i < size; i++) out[2 * size + i] = to_byte(luma[i] + BLUE_CB * cb[i]);
}

FAST static void convert_fast(const float *samples, int planes, size_t size, uint8_t *result) {
    convert(samples, planes, size, result);
}

void colour_convert(const Decoder *decoder, const float *samples, int planes, size_t size, uint8_t *result) {
    if (decoder->fast) convert_fast(samples, planes, size, result);
    else convert(samples, planes, size, result);
}
