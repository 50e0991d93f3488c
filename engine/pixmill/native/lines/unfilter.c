/* Reverses PNG's row filters, 32 lines at a time.
   A PNG filter predicts each byte from those to its left, above and above left, so a line cannot be vectorised along
   its length. Instead each of 32 lanes takes one line, and runs one pixel behind the lane above it. All three
   neighbours are then results of the last two steps. */
#include "unfilter.h"

#include "../common/vector.h"

enum { NONE, SUB, UP, AVERAGE, PAETH };
enum { BAND = 32, TILE = 16 };

/* For each lane, all ones or zero. Paeth's predictor is also Sub, Up or None, once the other neighbours are zero. */
typedef struct {
    Octets left, above, corner, average;
} Masks;

/* Transposes 16 by 16 bytes in each half. */
INLINE void transpose_bytes(bool fast, const Octets in[TILE], Octets out[TILE]) {
    Octets turns[5][TILE];
    UNROLLED (i, TILE) turns[0][i] = in[i];
    UNROLLED (turn, 4) {
        UNROLLED (i, TILE / 2) {
            turns[turn + 1][2 * i] = (Octets)LANES(zip_bytes_low, turns[turn][i], turns[turn][i + TILE / 2]);
            turns[turn + 1][2 * i + 1] = (Octets)LANES(zip_bytes_high, turns[turn][i], turns[turn][i + TILE / 2]);
        }
    }
    UNROLLED (i, TILE) out[i] = turns[4][i];
}

/* Paeth takes the greater of left and above if the corner lies in the lowest third between them or below, the lesser if
   it lies in the highest third or above, and otherwise the corner. So nothing needs more than eight bits. */
INLINE void predict(bool fast, const Masks *masks, const Octets *left, const Octets *above, const Octets *corner,
                    Octets *out) {
    Octets a = *left & masks->left, b = *above & masks->above, c = *corner & masks->corner;
    Octets low = OCTETS(least, a, b), high = OCTETS(most, a, b);
    Octets rise = OCTETS(excess, c, low), fall = OCTETS(excess, high, c);
    Octets is_high = OCTETS(equal, OCTETS(least, rise, OCTETS(excess, fall, rise)), rise);
    Octets is_low = OCTETS(equal, OCTETS(least, fall, OCTETS(excess, rise, fall)), fall);
    Octets mean = OCTETS(mean, *left, *above) - ((*left ^ *above) & 1);
    *out = (mean & masks->average) + (c ^ ((c ^ high) & is_high) ^ ((c ^ low) & is_low));
}

/* Works in place. The zeros before each line keep a lane at zero until its line begins. */
INLINE void undo_lanes(bool fast, size_t step, const Unfilter *unfilter, const Masks *given) {
    const Masks masks = *given;
    const size_t skew = unfilter->pitch - step, end = unfilter->length + (BAND - 1) * step;
    uint8_t *const band = unfilter->band;
    const uint8_t *const line_above = band - unfilter->pitch;
    Octets left[8] = {0}, corner[8] = {0};
    for (size_t x = 0; x < end; x += TILE * step) {
        Octets rows[TILE], columns[8 * TILE];
        for (size_t at = 0; at < TILE * step; at += TILE) {
            const uint8_t *in = band + x + at;
            UNROLLED (y, TILE) {
                Half upper = *(const LooseHalf *)(in + y * skew), lower = *(const LooseHalf *)(in + (y + TILE) * skew);
                join(fast, &upper, &lower, (Words *)&rows[y]);
            }
            transpose_bytes(fast, rows, columns + at);
        }
        for (size_t at = 0; at < TILE * step; at += step) {
            UNROLLED (i, (int)step) {
                Octets above = OCTETS(slide, (Octets){0} + line_above[x + at + i], left[i]), guess;
                predict(fast, &masks, &left[i], &above, &corner[i], &guess);
                left[i] = columns[at + i] += guess, corner[i] = above;
            }
        }
        for (size_t at = 0; at < TILE * step; at += TILE) {
            uint8_t *out = band + x + at;
            transpose_bytes(fast, columns + at, rows);
            UNROLLED (y, TILE) {
                *(LooseHalf *)(out + y * skew) = ((const Half *)&rows[y])[0];
                *(LooseHalf *)(out + (y + TILE) * skew) = ((const Half *)&rows[y])[1];
            }
        }
    }
}

/* The common sizes of a pixel get loops that keep their neighbours in registers. */
FAST static void undo_lanes_fast(size_t step, const Unfilter *unfilter, const Masks *masks) {
    if (step == 1) undo_lanes(true, 1, unfilter, masks);
    else if (step == 3) undo_lanes(true, 3, unfilter, masks);
    else if (step == 4) undo_lanes(true, 4, unfilter, masks);
    else undo_lanes(true, step, unfilter, masks);
}

/* Masks and palette images mostly have no filter but Up, which needs no lanes. */
static void undo_up(const Unfilter *unfilter, const Masks *masks, int count) {
    for (int y = 0; y < count; y++) {
        uint8_t *restrict line = unfilter->band + y * unfilter->pitch;
        const uint8_t *restrict above = line - unfilter->pitch;
        for (size_t x = 0, length = masks->above[y] ? unfilter->length : 0; x < length; x++) line[x] += above[x];
    }
}

static bool next_band(Unfilter *unfilter) {
    const Lines *lines = unfilter->lines;
    memcpy(unfilter->band - unfilter->pitch, unfilter->band + (BAND - 1) * unfilter->pitch, unfilter->length);
    unfilter->top += BAND;
    int count = MIN(BAND, unfilter->bottom - unfilter->top);
    Masks masks = {0};
    bool needs_lanes = false;
    for (int y = 0; y < count; y++) {
        const uint8_t *line = lines->first + (unfilter->top + y) * lines->stride;
        int filter = lines->filter == OWN_FILTERS ? line[-1] : lines->filter;
        if (filter < NONE || filter > PAETH) return false;
        memcpy(unfilter->band + y * unfilter->pitch, line, unfilter->length);
        masks.left[y] = -(filter == SUB || filter == PAETH), masks.above[y] = -(filter == UP || filter == PAETH);
        masks.corner[y] = -(filter == PAETH), masks.average[y] = -(filter == AVERAGE);
        needs_lanes |= filter != NONE && filter != UP;
    }
    if (!needs_lanes) undo_up(unfilter, &masks, count);
    else if (unfilter->fast) undo_lanes_fast(lines->filter_step, unfilter, &masks);
    else undo_lanes(false, lines->filter_step, unfilter, &masks);
    return true;
}

bool unfilter_open(Unfilter *unfilter, bool fast, Buffer *store, const Lines *lines, size_t length, int bottom) {
    /* The last lane starts a band's height of pixels before its line, and the first ends that and a tile past its own.
     */
    size_t lead = (size_t)BAND * lines->filter_step, pitch = lead + length + (size_t)(BAND + TILE) * lines->filter_step;
    uint8_t *memory = buffer_reserve(store, (BAND + 1) * pitch);
    if (!memory) return false;
    memset(memory, 0, (BAND + 1) * pitch);
    *unfilter = (Unfilter){fast, lines, length, pitch, memory + pitch + lead, -BAND, bottom};
    return true;
}

const uint8_t *unfilter_line(Unfilter *unfilter, int y) {
    while (y >= unfilter->top + BAND)
        if (!next_band(unfilter)) return NULL;
    return unfilter->band + (y - unfilter->top) * unfilter->pitch;
}
