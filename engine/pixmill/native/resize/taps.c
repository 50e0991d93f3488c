/* Computes and caches the fixed-point filter weights (taps) for resizing along one axis. */
#include "taps.h"

/* Rounds the running total, not each weight, so that a flat image stays flat. `values` is scratch. */
INLINE bool fill_taps(const Resize *resize, Taps *taps, int *first, int16_t *weights, float *values) {
    for (int output = 0; output < taps->outputs; output++, weights += 2 * taps->pairs) {
        Reach reach = find_reach(resize, output);
        int count = reach.end - reach.first;
        if (count < 1 || reach.first % 2 + count > 2 * taps->pairs) return false;
        evaluate_filter(resize, reach, values);
        float sum = 0;
        for (int i = 0; i < count; i++) values[i] = sum += values[i];
        if (!(sum > 0.01f)) return false;
        float normal = (float)(1 << taps->shift) / sum;
        for (int i = 0, given = 0; i < count; i++) {
            int total = (int)lrintf(values[i] * normal);
            weights[reach.first % 2 + i] = (int16_t)(total - given);
            given = total;
        }
        first[output] = reach.first / 2, taps->end = reach.end;
        if (output == 0) taps->start = reach.first;
    }
    for (int output = taps->outputs; output % STRIP; output++) first[output] = first[output - 1];
    return true;
}

FAST static bool fill_taps_fast(const Resize *resize, Taps *taps, int *first, int16_t *weights, float *values) {
    return fill_taps(resize, taps, first, weights, values);
}

static bool is_cached(const TapsCache *cache, Span span, Filter filter) {
    Span last = cache->span;
    return cache->taps.first && cache->filter == filter && last.size == span.size && last.outputs == span.outputs &&
           last.start == span.start && last.stop == span.stop && last.mirrored == span.mirrored &&
           last.isolated == span.isolated;
}

const Taps *taps_for(bool fast, TapsCache *cache, Buffer *store, Span span, Filter filter) {
    if (is_cached(cache, span, filter)) return &cache->taps;
    *cache = (TapsCache){.span = span, .filter = filter};
    Resize resize = plan_resize(span, filter);
    int pairs = (int)ceil(2 * resize.support + 1e-6) / 2 + 1;
    size_t outputs = round_up(span.outputs, STRIP), size = outputs * (pairs + 1) * sizeof(int);
    int *first = buffer_reserve(store, size + (2 * (size_t)pairs + 8) * sizeof(float));
    if (!first) return NULL;
    int16_t *weights = (int16_t *)((int *)memset(first, 0, size) + outputs);
    float *values = (float *)((char *)first + size);
    /* No weight reaches 2 / scale, so a greater reduction leaves room for more bits. */
    int shift = 14 + MIN(ilogb(MAX(resize.scale, 1)), 7);
    Taps taps = {first, weights, span.outputs, pairs, shift, 0, 0, filter_overshoots(filter)};
    if (!(fast ? fill_taps_fast(&resize, &taps, first, weights, values)
               : fill_taps(&resize, &taps, first, weights, values)))
        return NULL;
    cache->taps = taps;
    return &cache->taps;
}
