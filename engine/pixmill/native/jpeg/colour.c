/* Converts the resized planes to 8-bit RGB or grey and places them in the target. */
#include "decoder.h"

/* Samples are centred on zero. The input is bounded first, since a crafted file can overflow the conversion. */
INLINE uint8_t to_byte(float sample) {
    sample += 128.5f;
    sample = sample > 0 ? sample : 0;
    return (uint8_t)(int)(sample < 255 ? sample : 255);
}

INLINE void convert_plane(const float *restrict samples, int count, uint8_t *restrict out) {
    for (int x = 0; x < count; x++) out[x] = to_byte(samples[x]);
}

INLINE void convert_colour(const float *restrict luma, size_t plane_size, int count, uint8_t *restrict red,
                           uint8_t *restrict green, uint8_t *restrict blue) {
    const float *cb = luma + plane_size, *cr = cb + plane_size;
    for (int x = 0; x < count; x++) {
        red[x] = to_byte(luma[x] + RED_CR * cr[x]);
        green[x] = to_byte(luma[x] + GREEN_CB * cb[x] + GREEN_CR * cr[x]);
        blue[x] = to_byte(luma[x] + BLUE_CB * cb[x]);
    }
}

INLINE void reverse(uint8_t *row, int count) {
    for (int left = 0, right = count - 1; left < right; left++, right--) {
        uint8_t kept = row[left];
        row[left] = row[right];
        row[right] = kept;
    }
}

INLINE void write_rows(const float *result, Colours colours, bool flip_x, bool flip_y, const Target *target) {
    int width = target->rect[2], height = target->rect[3];
    size_t stride = round_up(width, STRIP), plane_size = stride * round_up(height, STRIP);
    size_t channel_size = (size_t)target->width * target->height;
    for (int y = 0; y < height; y++) {
        const float *luma = result + (flip_y ? height - 1 - y : y) * stride;
        uint8_t *row = target->pixels + (size_t)(target->rect[1] + y) * target->width + target->rect[0];
        if (colours == YCBCR) convert_colour(luma, plane_size, width, row, row + channel_size, row + 2 * channel_size);
        for (int channel = 0; channel < target->channels; channel++) {
            if (colours != YCBCR)
                convert_plane(luma + (colours == RGB ? channel * plane_size : 0), width, row + channel * channel_size);
            if (flip_x) reverse(row + channel * channel_size, width);
        }
    }
}

FAST static void write_rows_fast(const float *result, Colours colours, bool flip_x, bool flip_y, const Target *target) {
    write_rows(result, colours, flip_x, flip_y, target);
}

void colour_write(const Decoder *decoder, const float *result, Colours colours, bool flip_x, bool flip_y,
                  const Target *target) {
    if (decoder->fast) write_rows_fast(result, colours, flip_x, flip_y, target);
    else write_rows(result, colours, flip_x, flip_y, target);
}
