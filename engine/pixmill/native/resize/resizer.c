/* Resizes full-size pixels as Pillow does, across and then down, with 8-bit samples between. */
#include "resizer.h"

/* As `blend`, on halves. GCC keeps a vector that is wider than the machine's registers in memory. */
INLINE void blend_portably(int planes, const Taps *taps, int32_t half, const int16_t *weights, const Words *pairs,
                           size_t first, size_t mask, size_t step, Words *out) {
    HalfSums sums[12];
    UNROLLED (j, 4 * planes) sums[j] = (HalfSums){0} + half;
    for (int i = 0; i < taps->pairs; i++, weights += 2) {
        const Half *pair = (const Half *)(pairs + ((first + i) & mask) * step);
        int32_t both;
        memcpy(&both, weights, sizeof both);
        Half factors[2] = {(Half)((HalfSums){0} + both), (Half)((HalfSums){0} + both)}, products[2];
        UNROLLED (j, 2 * planes) {
            dot_portably(pair + 2 * j, factors, products);
            sums[2 * j] += (HalfSums)products[0], sums[2 * j + 1] += (HalfSums)products[1];
        }
    }
    UNROLLED (j, 4 * planes) sums[j] >>= taps->shift;
    UNROLLED (j, planes) ON_HALVES(narrow_portably, sums + 4 * j, sums + 4 * j + 2, out + j);
}

/* Sixteen unclipped samples of one output in each plane. Its pair i is at pairs[(first + i & mask) * step]. */
INLINE void blend(bool fast, int planes, const Taps *taps, const Sums *half, size_t output, const Words *pairs,
                  size_t first, size_t mask, size_t step, Words *out) {
    const int16_t *weights = taps->weights + 2 * output * taps->pairs;
    if (!fast) {
        blend_portably(planes, taps, (*half)[0], weights, pairs, first, mask, step, out);
        return;
    }
    Sums sums[6];
    UNROLLED (j, 2 * planes) sums[j] = *half;
    for (int i = 0; i < taps->pairs; i++, weights += 2) {
        const Words *pair = pairs + ((first + i) & mask) * step;
        __asm__("" : "+r"(pair)); /* or GCC works out each plane's address from scratch */
        int32_t both;
        memcpy(&both, weights, sizeof both);
        UNROLLED (j, 2 * planes) ADD_WEIGHED(sums[j], pair[j], both);
    }
    UNROLLED (j, planes) out[j] = LANES(narrow, sums[2 * j] >> taps->shift, sums[2 * j + 1] >> taps->shift);
}

INLINE void resize_across(bool fast, int planes, const Resizer *resizer, Taps taps, const Words *strip, int left,
                          int top) {
    size_t width = resizer->width, step = planes * width / 8;
    Words *out = resizer->ring + ((top - resizer->origin) / 2 & resizer->ring_mask) * step;
    Sums half;
    UNROLLED (i, 8) half[i] = 1 << taps.shift >> 1;
    for (size_t x = 0; x < width; x += STRIP, out += 2 * planes) {
        Words columns[3 * STRIP], samples[3];
        for (size_t i = 0; i < STRIP; i++) {
            static const uint8_t ZIPPED[STRIP] = {0, 1, 2, 3, 8, 9, 10, 11, 4, 5, 6, 7, 12, 13, 14, 15};
            Words *column = columns + ZIPPED[i];
            blend(fast, planes, &taps, &half, x + i, strip, taps.first[x + i] - left / 2, SIZE_MAX, 2 * planes,
                  samples);
            UNROLLED (j, planes) column[j * STRIP] = taps.overshoots ? CLIP(samples[j]) : samples[j];
        }
        for (int j = 0; j < 2 * planes; j++)
            transpose(fast, (float *)(columns + 8 * j), 8, (float *)(out + j), 8 * step);
    }
}

/* Makes the rows of the result whose pixels all lie above `bottom`. */
INLINE void resize_down(bool fast, int planes, Resizer *resizer, Taps taps, int bottom) {
    const Resizer own = *resizer;
    Sums half; /* also moves the samples from around zero to levels */
    UNROLLED (i, 8) half[i] = 257 << taps.shift >> 1;
    int y = own.next_row;
    for (; y < taps.outputs && MIN(2 * (taps.first[y] + taps.pairs), taps.end) <= bottom; y++) {
        const Words *pairs = own.ring;
        size_t first = taps.first[y] - own.origin / 2;
        for (size_t x = 0; x < own.width; x += STRIP, pairs += 2 * planes) {
            Words samples[3];
            blend(fast, planes, &taps, &half, y, pairs, first, own.ring_mask, planes * own.width / 8, samples);
            UNROLLED (j, planes) {
                Words levels = LANES(levels, samples[j], samples[j]);
                memcpy(own.result + j * own.plane_size + y * own.width + x, &levels, STRIP);
            }
        }
    }
    resizer->next_row = y;
}

/* Most crops have one of two kinds of taps, and constants let their loops be unrolled. */
INLINE bool is_plain(Taps taps, int pairs) { return taps.pairs == pairs && taps.shift == 14 && !taps.overshoots; }
INLINE Taps as_plain(Taps taps, int pairs) {
    taps.pairs = pairs, taps.shift = 14, taps.overshoots = false;
    return taps;
}

INLINE void feed(bool fast, int planes, Resizer *resizer, const Words *strip, int left, int top) {
    Taps across = resizer->across, down = resizer->down;
    if (fast && is_plain(across, 2)) resize_across(fast, planes, resizer, as_plain(across, 2), strip, left, top);
    else if (fast && is_plain(across, 3)) resize_across(fast, planes, resizer, as_plain(across, 3), strip, left, top);
    else resize_across(fast, planes, resizer, across, strip, left, top);
    if (fast && is_plain(down, 2)) resize_down(fast, planes, resizer, as_plain(down, 2), top + STRIP);
    else if (fast && is_plain(down, 3)) resize_down(fast, planes, resizer, as_plain(down, 3), top + STRIP);
    else resize_down(fast, planes, resizer, down, top + STRIP);
}

FAST static void feed_fast(Resizer *resizer, const Words *strip, int left, int top) {
    if (resizer->planes == 1) feed(true, 1, resizer, strip, left, top);
    else feed(true, 3, resizer, strip, left, top);
}

void resizer_feed(const Workspace *space, Resizer *resizer, const Words *strip, int left, int top) {
    if (top + STRIP <= 2 * resizer->down.first[0]) resizer->origin = top + STRIP;
    else if (top >= resizer->down.end) return;
    else if (space->fast) feed_fast(resizer, strip, left, top);
    else if (resizer->planes == 1) feed(false, 1, resizer, strip, left, top);
    else feed(false, 3, resizer, strip, left, top);
}

void workspace_trim(Workspace *space, size_t limit) {
    if (buffers_trim(space->stores, STORES, limit)) memset(space->taps, 0, sizeof space->taps);
}

Words *workspace_strip(Workspace *space, int width, int tap_pairs) {
    /* Weights of zero reach past the last column. */
    size_t pairs = (size_t)(width + STRIP_MARGIN) / 2 + tap_pairs;
    return buffer_reserve(&space->stores[STRIP_STORE], pairs * 2 * 3 * sizeof(Words));
}

bool resizer_open(Workspace *space, Resizer *resizer, int number, const Span spans[2], Filter filter, int planes) {
    *resizer = (Resizer){.planes = planes, .width = round_up(spans[0].outputs, STRIP), .ring_mask = STRIP / 2 - 1};
    resizer->plane_size = resizer->width * round_up(spans[1].outputs, STRIP);
    for (int axis = 0, slot = 2 * number; axis < 2; axis++, slot++) {
        const Taps *taps =
            taps_for(space->fast, &space->taps[slot], &space->stores[TAPS_STORES + slot], spans[axis], filter);
        if (!taps) return false;
        *(axis ? &resizer->down : &resizer->across) = *taps;
    }
    while (resizer->ring_mask < (size_t)resizer->down.pairs + STRIP / 2 - 2)
        resizer->ring_mask = 2 * resizer->ring_mask + 1;
    resizer->ring = buffer_reserve(&space->stores[RING_STORES + number],
                                   (resizer->ring_mask + 1) * planes * resizer->width / 8 * sizeof(Words));
    return resizer->ring;
}

bool resizers_aim(Workspace *space, Resizer *resizers, const Turn *turns, const Target *targets, int count) {
    size_t size = 0;
    for (int i = 0; i < count; i++) size += resizers[i].planes * resizers[i].plane_size;
    uint8_t *result = buffer_reserve(&space->stores[RESULT_STORE], size);
    if (!result) return false;
    for (int i = 0; i < count; i++) {
        Resizer *resizer = &resizers[i];
        const Target *target = &targets[i];
        bool upright = !turns[i].transposed && !turns[i].flip_x && !turns[i].flip_y;
        bool fills = target->rect[2] == target->width && target->rect[3] == target->height;
        if (upright && fills && resizer->planes == target->channels && target->width % STRIP == 0)
            resizer->result = target->pixels, resizer->plane_size = resizer->width * target->height;
        else resizer->result = result, result += resizer->planes * resizer->plane_size;
    }
    return true;
}

void resizers_place(const Resizer *resizers, const Turn *turns, const Target *targets, int count) {
    for (int i = 0; i < count; i++)
        if (resizers[i].result != targets[i].pixels)
            target_place(resizers[i].result, resizers[i].planes, turns[i], &targets[i]);
}

Words *resizers_strip(Workspace *space, const Resizer *resizers, int count, Area *area) {
    int pairs = 0;
    *area = NO_AREA;
    for (const Resizer *resizer = resizers; resizer < resizers + count; resizer++) {
        const Taps *across = &resizer->across, *down = &resizer->down;
        *area = area_around(*area, (Area){across->start, down->start, across->end, down->end});
        pairs = MAX(pairs, resizer->across.pairs);
    }
    return workspace_strip(space, area->right - area->left, pairs);
}
