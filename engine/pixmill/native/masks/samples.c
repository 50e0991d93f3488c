/* Run-length encodes a mask, counts its values, and resizes it by nearest neighbour.
   Masks are mostly long runs, so runs are found a word at a time, and all counting goes by runs. */
#include "samples.h"

#include <stdlib.h>
#include <string.h>

#define INLINE static inline __attribute__((always_inline))

enum { SIZE_NUMBERS = 2, FIRST_CAPACITY = 256, LEAST_SOLID = 3 };

INLINE uint32_t load(const uint8_t *at, ptrdiff_t item) {
    uint16_t half;
    uint32_t whole;
    if (item == 1) return *at;
    if (item == 2) return memcpy(&half, at, 2), half;
    return memcpy(&whole, at, 4), whole;
}

INLINE uint64_t load_word(const uint8_t *at) {
    uint64_t word;
    return memcpy(&word, at, sizeof word), word;
}

/* Returns the first byte from `at` on that differs from the same byte of the sample before, or `end`. */
INLINE const uint8_t *next_change(const uint8_t *at, const uint8_t *end, ptrdiff_t item) {
    for (; end - at >= 16; at += 16) {
        uint64_t first = load_word(at) ^ load_word(at - item), second = load_word(at + 8) ^ load_word(at + 8 - item);
        if (!(first | second)) continue;
#if __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__
        return first ? at + __builtin_ctzll(first) / 8 : at + 8 + __builtin_ctzll(second) / 8;
#else
        break;
#endif
    }
    while (at < end && *at == at[-item]) at++;
    return at;
}

static bool make_room(Runs *runs, ptrdiff_t capacity) {
    int64_t *numbers = realloc(runs->numbers, sizeof *numbers * (size_t)(SIZE_NUMBERS + 2 * capacity));
    if (numbers) runs->numbers = numbers;
    return numbers;
}

bool runs_find(Runs *runs, const Plane *plane) {
    ptrdiff_t item = plane->item, area = plane->width * plane->height, capacity = 0, count = 0;
    const uint8_t *first = plane->first, *end = first + area * item;
    /* Until the count is known, the place of each run's sample holds where the run stops. */
    for (ptrdiff_t start = 0; start < area; count++) {
        if (count == capacity && !make_room(runs, capacity = capacity ? 2 * capacity : FIRST_CAPACITY)) return false;
        start = (next_change(first + (start + 1) * item, end, item) - first) >> (item / 2);
        runs->numbers[SIZE_NUMBERS + count] = start;
    }
    int64_t *samples = runs->numbers + SIZE_NUMBERS, *lengths = samples + count, start = 0;
    for (ptrdiff_t run = 0; run < count; start += lengths[run++]) {
        lengths[run] = samples[run] - start;
        samples[run] = load(first + start * item, item);
    }
    runs->numbers[0] = plane->width, runs->numbers[1] = plane->height, runs->count = count;
    return true;
}

/* Whether the pixels above and below the middle of a run have its sample too. */
static bool is_solid(const Plane *plane, int64_t stop, int64_t length, uint32_t sample) {
    int64_t middle = stop - (length + 1) / 2, last = plane->width * plane->height - 1;
    int64_t above = middle < plane->width ? 0 : middle - plane->width;
    int64_t below = middle + plane->width > last ? last : middle + plane->width;
    return length >= LEAST_SOLID && load(plane->first + above * plane->item, plane->item) == sample &&
           load(plane->first + below * plane->item, plane->item) == sample;
}

/* Returns the sample's slot in a hash table of 2 ** `bits` slots, of which some are still empty. */
static Tally *slot_of(Tally *table, int bits, uint32_t sample) {
    size_t slot = (size_t)(sample * UINT64_C(0x9E3779B97F4A7C15) >> (64 - bits)), mask = ((size_t)1 << bits) - 1;
    while (table[slot].pixels && table[slot].index != sample) slot = (slot + 1) & mask;
    return table + slot;
}

static int by_sample(const void *first, const void *second) {
    uint32_t a = ((const Tally *)first)->index, b = ((const Tally *)second)->index;
    return (a > b) - (a < b);
}

bool runs_tally(Runs *runs, const Plane *plane) {
    const int64_t *samples = runs->numbers + SIZE_NUMBERS, *lengths = samples + runs->count;
    int bits = 1;
    while (bits <= 8 * plane->item && (INT64_C(1) << bits) < 2 * (int64_t)runs->count) bits++;
    Tally *table = runs->tallies = calloc((size_t)1 << bits, sizeof *table);
    if (!table) return false;
    for (int64_t run = 0, stop = 0; run < runs->count; run++) {
        uint32_t sample = (uint32_t)samples[run], length = (uint32_t)lengths[run];
        Tally *tally = slot_of(table, bits, sample);
        stop += lengths[run];
        tally->index = tally->colour = sample, tally->pixels += length;
        tally->solid += is_solid(plane, stop, lengths[run], sample) ? length : 0;
    }
    for (size_t slot = 0; slot < (size_t)1 << bits; slot++)
        if (table[slot].pixels) table[runs->distinct++] = table[slot];
    qsort(table, (size_t)runs->distinct, sizeof *table, by_sample);
    return true;
}

INLINE void pick_line(const uint8_t *restrict line, ptrdiff_t across, const int32_t *restrict columns, ptrdiff_t width,
                      const uint8_t *restrict table, size_t item, uint8_t *restrict out) {
    if (table)
        for (ptrdiff_t x = 0; x < width; x++) memcpy(out + x * item, table + line[columns[x] * across] * item, item);
    else
        for (ptrdiff_t x = 0; x < width; x++) memcpy(out + x * item, line + columns[x] * across, item);
}

void pick_samples(const Plane *plane, const int32_t *columns, const int32_t *lines, const uint8_t *table,
                  const Plane *out) {
    for (ptrdiff_t y = 0; y < out->height; y++) {
        const uint8_t *line = plane->first + lines[y] * plane->down;
        uint8_t *to = out->first + y * out->down;
        if (y && lines[y] == lines[y - 1]) memmove(to, to - out->down, (size_t)(out->width * out->item));
        else if (out->item == 1 && plane->across == 1) pick_line(line, 1, columns, out->width, table, 1, to);
        else if (out->item == 1) pick_line(line, plane->across, columns, out->width, table, 1, to);
        else if (out->item == 2) pick_line(line, plane->across, columns, out->width, table, 2, to);
        else pick_line(line, plane->across, columns, out->width, table, 4, to);
    }
}
