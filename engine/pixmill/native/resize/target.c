/* Implements target.h. Where a resized image goes, and which part of the stored image it shows. */
#include "target.h"

#include <math.h>

bool target_spans(const Target *target, int width, int height, Turn turn, Span spans[2]) {
    for (int axis = 0; axis < 2; axis++) {
        int upright = axis ^ turn.transposed, size = axis ? height : width;
        float start = target->box[upright], stop = target->box[2 + upright];
        if (!(start >= 0 && stop - start >= 1 && stop <= (float)size)) return false;
        if (target->isolated && (start != floorf(start) || stop != floorf(stop))) return false;
        spans[axis] =
            (Span){size, target->rect[2 + upright], start, stop, upright ? turn.flip_y : turn.flip_x, target->isolated};
    }
    return true;
}

/* The pixels that an axis loses. A box that is cut out first is all that Pillow sees. */
static int lost_pixels(const Span *span) {
    return (span->isolated ? (int)(span->stop - span->start) : span->size) - span->outputs;
}

/* Pillow starts along upright rows, or from version 13 on along columns if those lose over twice as many pixels. */
bool target_starts_along_rows(Turn turn, const Span spans[2]) {
    const Span *across = spans + turn.transposed, *down = spans + !turn.transposed;
    return (lost_pixels(down) <= MAX(2 * lost_pixels(across), 0)) != turn.transposed;
}

void target_place(const uint8_t *result, int planes, Turn turn, const Target *target) {
    ptrdiff_t width = target->rect[2], height = target->rect[3];
    ptrdiff_t padded_width = round_up((int)width, STRIP), padded_height = round_up((int)height, STRIP);
    ptrdiff_t right = turn.transposed ? padded_height : 1, down = turn.transposed ? 1 : padded_width;
    if (turn.flip_x) result += (width - 1) * right, right = -right;
    if (turn.flip_y) result += (height - 1) * down, down = -down;
    for (ptrdiff_t channel = 0; channel < target->channels; channel++) {
        const uint8_t *plane = result + channel % planes * padded_width * padded_height;
        uint8_t *corner =
            target->pixels + (channel * target->height + target->rect[1]) * target->width + target->rect[0];
        for (ptrdiff_t y = 0; y < height; y++) {
            uint8_t *row = corner + y * target->width;
            if (right == 1) memcpy(row, plane + y * down, width);
            else
                for (ptrdiff_t x = 0; x < width; x++) row[x] = plane[y * down + x * right];
        }
    }
}
