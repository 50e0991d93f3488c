/* The colour changes of Pillow and torchvision, with their floating-point factors and their rounding. */
#ifndef PIXMILL_BATCH_ENHANCE_H
#define PIXMILL_BATCH_ENHANCE_H

#include "filters.h"

typedef struct {
    float factor;
    bool is_tensor; /* Whether to round as torchvision does on tensors, or else as Pillow does. */
} Enhancement;

INLINE Enhancement make_enhancement(const int64_t *values) { return (Enhancement){(float)real(values[0]), values[1]}; }

/* `factor` times as far from `base` as `level` is. */
INLINE uint8_t enhanced(float base, float level, float factor, bool is_tensor) {
    return truncated(is_tensor ? level * factor + base * (1 - factor) : base + factor * (level - base));
}

INLINE void enhance_from_level(ptrdiff_t count, float base, Enhancement how, const uint8_t *restrict in,
                               uint8_t *restrict out) {
    if (how.is_tensor)
        for (ptrdiff_t i = 0; i < count; i++) out[i] = enhanced(base, in[i], how.factor, true);
    else
        for (ptrdiff_t i = 0; i < count; i++) out[i] = enhanced(base, in[i], how.factor, false);
}

INLINE void enhance_from_plane(ptrdiff_t area, const uint8_t *restrict base, Enhancement how,
                               const uint8_t *restrict in, uint8_t *restrict out) {
    if (how.is_tensor)
        for (ptrdiff_t i = 0; i < area; i++) out[i] = enhanced(base[i], in[i], how.factor, true);
    else
        for (ptrdiff_t i = 0; i < area; i++) out[i] = enhanced(base[i], in[i], how.factor, false);
}

INLINE void grey_plane(Shape shape, bool is_tensor, const uint8_t *restrict in, uint8_t *restrict out) {
    ptrdiff_t area = plane_bytes(shape);
    if (shape.channels == 1) memcpy(out, in, (size_t)area);
    else if (is_tensor)
        for (ptrdiff_t i = 0; i < area; i++)
            out[i] = (uint8_t)(int32_t)(0.2989f * in[i] + 0.587f * in[area + i] + 0.114f * in[2 * area + i]);
    else
        for (ptrdiff_t i = 0; i < area; i++)
            out[i] = (uint8_t)((19595 * in[i] + 38470 * in[area + i] + 7471 * in[2 * area + i] + 32768) >> 16);
}

INLINE void make_grey(Shape from, Shape to, bool is_tensor, const uint8_t *in, uint8_t *out) {
    grey_plane(from, is_tensor, in, out);
    for (ptrdiff_t c = 1; c < to.channels; c++) memcpy(out + c * plane_bytes(to), out, (size_t)plane_bytes(to));
}

INLINE void enhance_contrast(Shape shape, Enhancement how, const uint8_t *in, uint8_t *out, uint8_t *grey) {
    grey_plane(shape, how.is_tensor, in, grey);
    double mean = (double)sum_levels(grey, plane_bytes(shape)) / (double)plane_bytes(shape);
    enhance_from_level(image_bytes(shape), how.is_tensor ? (float)mean : (float)(int)(mean + 0.5), how, in, out);
}

INLINE void enhance_colour(Shape shape, Enhancement how, const uint8_t *in, uint8_t *out, uint8_t *grey) {
    grey_plane(shape, how.is_tensor, in, grey);
    for (ptrdiff_t at = 0; at < image_bytes(shape); at += plane_bytes(shape))
        enhance_from_plane(plane_bytes(shape), grey, how, in + at, out + at);
}

INLINE void enhance_sharpness(Shape shape, Enhancement how, const uint8_t *in, uint8_t *out, uint8_t *smooth) {
    sharpen_plane(shape, 0, in, smooth);
    enhance_from_plane(plane_bytes(shape), smooth, how, in, out);
}

/* Pillow's 8-bit hue. Many hues lie right on a step, so each rounding to single precision counts. */
INLINE int32_t hue_level(float red, float green, float blue, float most, float chroma) {
    float ahead = most == red ? blue : most == green ? red : green;
    float behind = most == red ? green : most == green ? blue : red;
    float primary = most == red ? 0 : most == green ? 2 : 4;
    float sixths = (float)((double)primary + (most - ahead) / chroma - (most - behind) / chroma);
    float turn = (float)(sixths * (1 / 6.0) + (sixths < 0 ? 1.f : 0.f));
    return (int32_t)(turn * 255.0);
}

/* One channel of a colour in HSV. `sixths` is the way round the circle from that channel's own hue. */
INLINE uint8_t hsv_channel(float sixths, float saturation, float value) {
    float away = 3 - __builtin_fabsf(3 - __builtin_fabsf(sixths)), loss = between(away - 1, 0, 1);
    return (uint8_t)(int32_t)(value * (1 - saturation * loss) + 0.5f);
}

/* Through 8-bit HSV and back, as torchvision turns the hue of a PIL image. */
INLINE void turn_hsv_hue(ptrdiff_t area, uint8_t turn, const uint8_t *restrict in, uint8_t *restrict out) {
    INDEPENDENT for (ptrdiff_t i = 0; i < area; i++) {
        int16_t red = in[i], green = in[area + i], blue = in[2 * area + i];
        int16_t most = greater(red, greater(green, blue));
        int16_t chroma = (int16_t)(most - lesser(red, lesser(green, blue)));
        float sixths = (float)((hue_level(red, green, blue, most, greater(chroma, 1)) + turn) & 255) * (6 / 255.f);
        float saturation = (float)(int32_t)((float)(255 * chroma) / greater(most, 1)) * (1 / 255.f);
        out[i] = hsv_channel(sixths, saturation, most);
        out[area + i] = hsv_channel(sixths - 2, saturation, most);
        out[2 * area + i] = hsv_channel(sixths - 4, saturation, most);
    }
}

#endif
