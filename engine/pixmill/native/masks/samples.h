/* What a conversion does with the samples of a mask file. imaging/masks/samples.py does the same in numpy. */
#ifndef PIXMILL_MASKS_SAMPLES_H
#define PIXMILL_MASKS_SAMPLES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Unsigned numbers of `item` bytes each, which is 1, 2 or 4. */
typedef struct {
    uint8_t *first;
    ptrdiff_t width, height, item;
    ptrdiff_t across, down; /* The bytes from one sample, and from one line, to the next. */
} Plane;

/* One distinct sample. The caller turns the two copies of it into an index and a colour. */
typedef struct {
    uint32_t index, colour, pixels, solid;
} Tally;

typedef struct {
    int64_t *numbers; /* The width, the height, each run's sample, and then each run's length. */
    ptrdiff_t count;
    Tally *tallies; /* In the order of their samples. */
    ptrdiff_t distinct;
} Runs;

/* `plane` is contiguous and not empty. Both return false if memory ran out. The caller frees what `runs` points to. */
bool runs_find(Runs *runs, const Plane *plane);
bool runs_tally(Runs *runs, const Plane *plane);

/* Copies the samples at these columns and lines, which lie inside `plane`, to the contiguous lines of `out`. With a
   `table`, the samples are bytes, and are looked up among its 256 items. */
void pick_samples(const Plane *plane, const int32_t *columns, const int32_t *lines, const uint8_t *table,
                  const Plane *out);

#endif
