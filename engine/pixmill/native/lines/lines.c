/* Implements lines.h. An image as lines of samples in memory: what a codec gives once its library has decompressed the
   file. */
#include "lines.h"

enum { MAX_SIDE = 1 << 24 }; /* Boxes are in single precision. */

static const char *const NAMES[LAYOUTS] = {"L", "LA", "RGB", "RGBA", "RGBX", "BGR", "BGRX", "planes"};

static bool has_valid_form(const Lines *lines, Bytes palette) {
    int bits = lines->index_bits, step = lines->filter_step;
    if (lines->width < 1 || lines->width > MAX_SIDE || lines->height < 1 || lines->height > MAX_SIDE) return false;
    if (lines->layout == LAYOUTS || step < 0 || step > 8) return false;
    if (lines->layout == PLANES) return !bits && !step && lines->stride > 0;
    return !bits || ((bits == 1 || bits == 2 || bits == 4 || bits == 8) &&
                     palette.end - palette.start == 256 * LAYOUT_BYTES[lines->layout]);
}

bool lines_locate(Lines *lines, const char *layout, Bytes data, ptrdiff_t start, Bytes palette) {
    for (lines->layout = 0; lines->layout < LAYOUTS && strcmp(layout, NAMES[lines->layout]);) lines->layout++;
    if (!has_valid_form(lines, palette)) return false;
    ptrdiff_t size = data.end - data.start, length = (ptrdiff_t)lines_bytes(lines, lines->width);
    ptrdiff_t lead = lines->filter_step && lines->filter == OWN_FILTERS, stride = lines->stride;
    if (start < lead || start > size - length || (stride < length && stride > -length) || stride < -PTRDIFF_MAX)
        return false;
    ptrdiff_t rows = 1 + (stride > 0 ? (size - length - start) / stride : (start - lead) / -stride);
    lines->first = data.start + start, lines->palette = palette.start, lines->rows = (int)MIN(rows, lines->height);
    return lines->layout != PLANES || rows >= 3 * (ptrdiff_t)lines->height;
}
