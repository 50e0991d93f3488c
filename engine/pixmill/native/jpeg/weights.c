/* Builds the matrix that resizes one axis of coefficients. The inverse DCT, libjpeg's chroma upsampling and Pillow's
   resize are all linear, so they multiply into one that takes coefficients straight to resized samples. */
#include "weights.h"

#include "../resize/filter.h"

/* One axis of one component. */
typedef struct {
    Resize pixels;
    int shrink, samples;
    bool smooth;
} Folding;

typedef struct {
    Band *bands;
    float *weights, *taps, *samples;
} Room;

void weights_init(Decoder *decoder) {
    for (int x = 0; x < 8; x++)
        for (int u = 0; u < 8; u++)
            decoder->basis[x][u] = (float)(u ? cos((2 * x + 1) * u * PI / 16) / 2 : sqrt(0.125));
}

INLINE int first_sample(const Folding *resize, Reach reach) {
    return resize->smooth ? MAX(reach.first - 1, 0) / 2 : reach.first / resize->shrink;
}

INLINE int last_sample(const Folding *resize, Reach reach) {
    return resize->smooth ? MIN(reach.end / 2, resize->samples - 1) : (reach.end - 1) / resize->shrink;
}

/* Moves weights from pixels to the chroma samples that they are made from. `samples` starts at sample `origin`. */
INLINE void undo_upsampling(const Folding *resize, Reach reach, const float *taps, int origin, float *samples) {
    if (!resize->smooth) {
        for (int x = reach.first; x < reach.end; x++) samples[x / resize->shrink - origin] += taps[x - reach.first];
        return;
    }
    /* A pixel is three parts its own sample and one part the next nearest, or all its own at the image's edge. */
    int last = last_sample(resize, reach);
    for (int i = first_sample(resize, reach); i <= last; i++) {
        const float *own = taps + (2 * i - reach.first);
        samples[i - origin] = 0.75f * (own[0] + own[1]) + 0.25f * (own[-1] + own[2]);
    }
    if (reach.first == 0) samples[0] += 0.25f * taps[0];
    if (reach.end == 2 * resize->samples) samples[last - origin] += 0.25f * taps[reach.end - 1 - reach.first];
}

/* Fills one output's weights in `band`. `taps` and `samples` are scratch with a margin of 8 on both sides. */
INLINE bool fold_output(const Decoder *decoder, const Folding *resize, Reach reach, const Band *band, int output,
                        float *taps, float *samples, float gain[8]) {
    int first = first_sample(resize, reach) / 8, count = last_sample(resize, reach) / 8 + 1 - first;
    const float *weights = taps - reach.first % 8;
    evaluate_filter(&resize->pixels, reach, taps);
    FLOATS(taps + (reach.end - reach.first)) = (Floats){0};
    if (resize->shrink > 1) {
        for (int i = 0; i < count; i++) FLOATS(samples + 8 * i) = (Floats){0};
        undo_upsampling(resize, reach, taps, 8 * first, samples);
        weights = samples;
    }
    float *out = band->weights + (size_t)(first - band->first) * BLOCK_WEIGHTS + 8 * output;
    Floats sums = {0}, squares = {0};
    for (int i = 0; i < count; i++) {
        Floats folded = {0};
        for (int x = 0; x < 8; x++) folded += weights[8 * i + x] * FLOATS(decoder->basis[x]);
        FLOATS(out + i * BLOCK_WEIGHTS) = folded;
        sums += folded;
    }
    if (!(sums[0] > 0.01f)) return false;
    float normal = decoder->basis[0][0] / sums[0];
    for (int i = 0; i < count; i++) {
        Floats folded = FLOATS(out + i * BLOCK_WEIGHTS) *= normal;
        squares += folded * folded;
    }
    FLOATS(gain) += squares;
    return true;
}

INLINE bool fill_bands(const Decoder *decoder, const Folding *resize, Axis *axis, Room space) {
    int outputs = axis->outputs;
    FLOATS(space.taps - 8) = (Floats){0};
    for (int start = 0; start < outputs; start += GROUP) {
        Reach reaches[GROUP];
        int count = MIN(GROUP, outputs - start), first = resize->samples, last = 0;
        for (int i = 0; i < count; i++) {
            reaches[i] = find_reach(&resize->pixels, start + i);
            if (reaches[i].first >= reaches[i].end) return false;
            first = MIN(first, first_sample(resize, reaches[i]));
            last = MAX(last, last_sample(resize, reaches[i]));
        }
        Band *band = &space.bands[start / GROUP];
        axis->end = last / 8 + 1;
        *band = (Band){first / 8, axis->end - first / 8, space.weights};
        axis->widest = MAX(axis->widest, band->count);
        memset(space.weights, 0, (size_t)band->count * BLOCK_WEIGHTS * sizeof(float));
        space.weights += (size_t)band->count * BLOCK_WEIGHTS;
        for (int i = 0; i < count; i++)
            if (!fold_output(decoder, resize, reaches[i], band, i, space.taps, space.samples, axis->gain)) return false;
    }
    axis->first = space.bands[0].first;
    for (int u = 0; u < 8; u++) axis->gain[u] /= (float)outputs;
    /* The gains treat blocks as independent, but along a straight edge they add up: go halfway to that. */
    axis->gain[0] = sqrtf(axis->gain[0] / 8);
    return true;
}

FAST static bool fill_bands_fast(const Decoder *decoder, const Folding *resize, Axis *axis, Room space) {
    return fill_bands(decoder, resize, axis, space);
}

bool weights_for_blocks(Decoder *decoder, Buffer *store, Axis *axis, Span span, Filter filter, int shrink,
                        bool smooth) {
    Folding resize = {plan_resize(span, filter), shrink, divide_up(span.size, shrink), smooth};
    size_t band_count = round_up(span.outputs, STRIP) / GROUP, tap_room = (size_t)(2 * resize.pixels.support) + 48;
    size_t band_blocks = (size_t)(2 * resize.pixels.support + GROUP * resize.pixels.scale) / (8 * shrink) + 4;
    size_t weights_size = band_count * band_blocks * BLOCK_WEIGHTS * sizeof(float);
    float *weights = buffer_reserve(store, weights_size + band_count * sizeof(Band));
    float *taps = scratch(decoder, TAPS_BUFFER, 2 * tap_room * sizeof *taps);
    if (!weights || !taps) return false;
    Room space = {(Band *)((char *)weights + weights_size), weights, taps + 8, taps + tap_room};
    memset(space.bands, 0, band_count * sizeof(Band));
    *axis = (Axis){.bands = space.bands, .outputs = span.outputs};
    return decoder->fast ? fill_bands_fast(decoder, &resize, axis, space) : fill_bands(decoder, &resize, axis, space);
}
