/* Each step gives Pillow's very pixels: the palette, compositing by `paste`, and grey by `convert("L")`. */
#include "reader.h"

INLINE bool has_alpha(Layout layout) { return layout == GREY_ALPHA || layout == RGB_ALPHA; }

INLINE void look_up(size_t bytes, int bits, const Reader *reader, const uint8_t *line, uint8_t *restrict out) {
    const uint8_t *palette = reader->lines->palette;
    for (size_t x = reader->left, end = x + reader->width; x < end; x++, out += bytes) {
        size_t index = bits == 8 ? line[x] : line[x * bits / 8] >> (8 - bits - x * bits % 8) & ((1 << bits) - 1);
        memcpy(out, palette + index * bytes, bytes);
    }
}

static void look_up_line(const Reader *reader, const uint8_t *line, uint8_t *out) {
    int bytes = LAYOUT_BYTES[reader->lines->layout], bits = reader->lines->index_bits;
    if (bytes == 4 && bits == 8) look_up(4, 8, reader, line, out);
    else if (bytes == 1 && bits == 8) look_up(1, 8, reader, line, out);
    else if (bytes == 4) look_up(4, bits, reader, line, out);
    else if (bytes == 1) look_up(1, bits, reader, line, out);
    else look_up(bytes, bits, reader, line, out);
}

INLINE void split(size_t bytes, const uint8_t *restrict in, size_t width, uint8_t *restrict first,
                  uint8_t *restrict second, uint8_t *restrict third) {
    for (size_t x = 0; x < width; x++)
        first[x] = in[x * bytes], second[x] = in[x * bytes + 1], third[x] = in[x * bytes + 2];
}

INLINE uint8_t blend(uint8_t level, uint8_t alpha, uint8_t background) {
    uint16_t sum = (uint16_t)(level * alpha + background * (uint8_t)~alpha + 128);
    return (uint8_t)((uint16_t)(sum + (sum >> 8)) >> 8);
}

INLINE void composite(size_t bytes, int colours, Reader *reader, const uint8_t *restrict in, uint8_t *restrict first,
                      uint8_t *restrict second, uint8_t *restrict third) {
    const uint8_t *background = reader->lines->background, red = background[0], green = background[1],
                  blue = background[2];
    uint8_t low = reader->alpha.low, high = reader->alpha.high;
    for (size_t x = 0, width = reader->width; x < width; x++) {
        uint8_t alpha = in[x * bytes + bytes - 1];
        low = MIN(low, alpha), high = MAX(high, alpha);
        first[x] = blend(in[x * bytes], alpha, red);
        if (colours == 1) continue;
        second[x] = blend(in[x * bytes + bytes / 4], alpha, green);
        third[x] = blend(in[x * bytes + bytes / 4 * 2], alpha, blue);
    }
    reader->alpha = (AlphaRange){low, high};
}

INLINE void to_grey(const uint8_t *restrict rgb, size_t width, uint8_t *restrict out) {
    for (size_t x = 0; x < width; x++)
        out[x] = (uint8_t)((rgb[x] * 19595 + rgb[width + x] * 38470 + rgb[2 * width + x] * 7471 + 0x8000) >> 16);
}

INLINE void to_planes(Reader *reader, const uint8_t *in, uint8_t *out, size_t plane_size) {
    const Lines *lines = reader->lines;
    size_t width = reader->width;
    bool merges = reader->planes < reader->colours;
    size_t step = merges ? width : reader->colours == 3 ? plane_size : 0;
    uint8_t *red = merges ? reader->spare + 4 * width : out, *green = red + step, *blue = green + step;
    switch (lines->layout) {
    case RGB: split(3, in, width, red, green, blue); break;
    case RGBX: split(4, in, width, red, green, blue); break;
    case BGR: split(3, in, width, blue, green, red); break;
    case BGRX: split(4, in, width, blue, green, red); break;
    case RGB_ALPHA: composite(4, 3, reader, in, red, green, blue); break;
    case GREY_ALPHA:
        if (reader->colours == 1) composite(2, 1, reader, in, red, NULL, NULL);
        else composite(2, 3, reader, in, red, green, blue);
        break;
    default:
        for (int i = 0; i < reader->colours; i++) memcpy(red + i * step, in + i * lines->stride * lines->height, width);
    }
    if (merges) to_grey(red, width, out);
}

FAST static void to_planes_fast(Reader *reader, const uint8_t *in, uint8_t *out, size_t plane_size) {
    to_planes(reader, in, out, plane_size);
}

int reader_planes(const Lines *lines, int channels) {
    const uint8_t *background = lines->background;
    bool is_on_grey = background[0] == background[1] && background[1] == background[2];
    return lines->layout == GREY || (lines->layout == GREY_ALPHA && is_on_grey) ? 1 : channels;
}

bool reader_open(Reader *reader, Workspace *space, const Lines *lines, Area area, int planes) {
    int width = area.right - area.left;
    uint8_t *spare = buffer_reserve(&space->stores[SPARE_STORE], (size_t)7 * width);
    *reader = (Reader){space->fast, lines, {0},
                       area.left,   width, reader_planes(lines, 3),
                       planes,      spare, {255, has_alpha(lines->layout) ? 0 : 255}};
    if (!spare || area.bottom > lines->rows) return false;
    return !lines->filter_step || unfilter_open(&reader->unfilter, space->fast, &space->stores[BAND_STORE], lines,
                                                lines_bytes(lines, area.right), area.bottom);
}

bool reader_line(Reader *reader, int y, uint8_t *out, size_t plane_size) {
    const Lines *lines = reader->lines;
    const uint8_t *line = lines->filter_step ? unfilter_line(&reader->unfilter, y) : lines->first + y * lines->stride;
    if (!line) return false;
    if (lines->index_bits) look_up_line(reader, line, reader->spare);
    line = lines->index_bits ? reader->spare : line + lines_bytes(lines, reader->left);
    if (reader->fast) to_planes_fast(reader, line, out, plane_size);
    else to_planes(reader, line, out, plane_size);
    return true;
}
