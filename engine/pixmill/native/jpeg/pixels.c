/* Makes strips of full-size pixels in libjpeg's integer arithmetic, rounded and clipped where it does so. */
#include "pixels.h"

enum { RING_TILES = 3 }; /* a row of chroma blocks and its two neighbours */

/* Sixteen one-dimensional inverse DCTs, from frequencies in the pairs of block_place. The factors are cosines times
   2^13.5. The results saturate, and are rounded for a further shift by `spare`. */
INLINE void inverse_dct(bool fast, const Words f[8], int shift, int spare, Words out[8]) {
    Sums sums[2][8];
    UNROLLED (half, 2) {
        Words f04 = f[4 * half], f26 = f[4 * half + 1], f13 = f[4 * half + 2], f57 = f[4 * half + 3];
        Sums sum = WEIGH(f04, 8192, 8192) + (1 << (shift + spare - 1));
        Sums difference = WEIGH(f04, 8192, -8192) + (1 << (shift + spare - 1));
        Sums outer = WEIGH(f26, 10703, 4433), inner = WEIGH(f26, 4433, -10704);
        Sums even[4] = {sum + outer, difference + inner, difference - inner, sum - outer};
        Sums odd[4] = {
            WEIGH(f13, 11363, 9633) + WEIGH(f57, 6437, 2260),
            WEIGH(f13, 9633, -2259) + WEIGH(f57, -11362, -6436),
            WEIGH(f13, 6437, -11362) + WEIGH(f57, 2261, 9633),
            WEIGH(f13, 2260, -6436) + WEIGH(f57, 9633, -11363),
        };
        for (int i = 0; i < 4; i++) {
            sums[half][i] = (even[i] + odd[i]) >> shift;
            sums[half][7 - i] = (even[i] - odd[i]) >> shift;
        }
    }
    UNROLLED (i, 8) out[i] = LANES(narrow, sums[0][i], sums[1][i]);
}

/* Each of the eight vectors that it makes is a column of one block, then that of the other. */
INLINE void transform_pair(bool fast, const Half *one, const Half *other, const Words quant[8], Words *out) {
    Words f[8], rows[8];
    UNROLLED (i, 8) join(fast, one + i, other + i, &f[i]), f[i] *= quant[i];
    inverse_dct(fast, f, 11, 0, rows);
    UNROLLED (half, 2) {
        const Words *four = rows + 4 * half;
        Words low[2], high[2];
        UNROLLED (i, 2)
            low[i] = LANES(zip_pairs_low, four[i], four[i + 2]), high[i] = LANES(zip_pairs_high, four[i], four[i + 2]);
        f[4 * half] = LANES(zip_pairs_low, low[0], low[1]), f[4 * half + 1] = LANES(zip_pairs_high, low[0], low[1]);
        f[4 * half + 2] = LANES(zip_pairs_low, high[0], high[1]);
        f[4 * half + 3] = LANES(zip_pairs_high, high[0], high[1]);
    }
    inverse_dct(fast, f, 10, 8, rows);
    UNROLLED (x, 8) out[x] = rows[x] >> 8;
}

typedef struct {
    const char *blocks;
    const SampleRows *rows;
} BlockRow;

INLINE void transform_pairs(bool fast, BlockRow one, BlockRow other, Words *out) {
    Words quant[8];
    UNROLLED (i, 8) join(fast, one.rows->quant + i, other.rows->quant + i, &quant[i]);
    const uint32_t *offsets = one.rows->offsets;
    for (int x = 0, columns = one.rows->columns; x < columns; x++, out += 8)
        transform_pair(fast, (const Half *)(one.blocks + offsets[x]), (const Half *)(other.blocks + offsets[x]), quant,
                       out);
}

FAST static void transform_pairs_fast(BlockRow one, BlockRow other, Words *out) {
    transform_pairs(true, one, other, out);
}

static void transform_rows(const Decoder *decoder, BlockRow one, BlockRow other, Words *out) {
    if (decoder->fast) transform_pairs_fast(one, other, out);
    else transform_pairs(false, one, other, out);
}

/* A row that is not wanted is never read, so the nearest one stands in for it. */
static BlockRow find_row(const Decoder *decoder, PixelSource *source, int index, int y) {
    const Component *component = &decoder->header.components[index];
    const SampleRows *rows = &source->rows[index];
    y = MIN(MAX(y, rows->top), rows->bottom - 1);
    if (decoder->header.progressive)
        return (BlockRow){(const char *)(decoder->planes[index].ac + (size_t)y * component->columns * 64), rows};
    int block = y % component->down * component->across;
    for (const Component *earlier = decoder->header.components; earlier < component; earlier++)
        block += earlier->across * earlier->down;
    return (BlockRow){window_row(source->window, y / component->down) + block * BLOCK_BYTES, rows};
}

INLINE Words *tile_at(const PixelSource *source, int y) {
    return source->tiles + (size_t)((y + RING_TILES) % RING_TILES) * source->rows[1].columns * 8;
}

static void repeat_row(const PixelSource *source, int from, int to) {
    const Words *in = tile_at(source, from >> 3);
    Words *out = tile_at(source, to >> 3);
    for (int x = 0; x < source->rows[1].width; x++)
        UNROLLED (half, 2) out[x][8 * half + (to & 7)] = in[x][8 * half + (from & 7)];
}

/* A doubled row is three parts its own samples and one part the next nearest, or its own at the image's edge. It is
   left four times too large. */
INLINE void double_chroma(bool fast, const Decoder *decoder, PixelSource *source, int y) {
    for (int *next = &source->next_tile; *next < MIN(y + 2, source->rows[1].bottom); ++*next) {
        BlockRow cb = find_row(decoder, source, 1, *next);
        transform_rows(decoder, cb, find_row(decoder, source, 2, *next), tile_at(source, *next));
    }
    int last = (decoder->header.height - 1) / 2;
    if (y == 0) repeat_row(source, 0, -1);
    if (y == last / 8) repeat_row(source, last, last + 1);
    const Words *above = tile_at(source, y - 1), *own = tile_at(source, y), *below = tile_at(source, y + 1);
    Words *cb = source->rows[1].strip, *cr = source->rows[2].strip;
    for (size_t x = 0, width = source->rows[1].width; x < width; x++) {
        Words even = 3 * own[x] + LANES(slide_seven, above[x], own[x]);
        Words odd = 3 * own[x] + LANES(slide_one, own[x], below[x]);
        Words upper = LANES(zip_low, even, odd), lower = LANES(zip_high, even, odd);
        cb[x] = LANES(first_halves, upper, lower), cr[x] = LANES(second_halves, upper, lower);
    }
}

/* The chroma of pixel columns x and x + 1. libjpeg breaks ties up and down by turns. */
INLINE void read_chroma(const Words *strip, size_t x, bool wide, bool tall, Words out[2]) {
    if (wide) {
        const Words *own = strip + x / 2;
        out[0] = tall ? (3 * own[0] + own[-1] + 8) >> 4 : (3 * own[0] + own[-1] + 1) >> 2;
        out[1] = tall ? (3 * own[0] + own[1] + 7) >> 4 : (3 * own[0] + own[1] + 2) >> 2;
    } else {
        for (int i = 0; i < 2; i++) out[i] = strip[x + i];
        for (int i = 0; i < 2 && tall; i++) out[i] = (out[i] + PAIR(1, 2)) >> 2;
    }
}

/* Green's share of the chroma as libjpeg rounds it, from an estimate in 128ths. The estimate leaves two candidates, and
   the top bit of the wrapped sum is the lowest bit of the right one. */
INLINE void round_green(const Words *cb, const Words *cr, Words *green) {
    Words lower = (*green + 62) >> 7, wrapped = *cb * -11277 + *cr * -23401 + 16384;
    *green = lower + (((wrapped >> 15) ^ lower) & 1);
}

/* The factors are those of colour.h, less a whole number, times 2^15. Green's two are added before it is rounded. */
INLINE void convert_strip(bool fast, const SampleRows rows[3], bool wide, bool tall, bool exact, Words *out) {
    const Words *luma = rows[0].strip, *cb_strip = rows[1].strip, *cr_strip = rows[2].strip;
    for (size_t x = 0, width = rows[0].width; x < width; x += 2, out += 6) {
        Words cb[2], cr[2], rgb[3][2];
        read_chroma(cb_strip, x, wide, tall, cb);
        read_chroma(cr_strip, x, wide, tall, cr);
        UNROLLED (i, 2) {
            Words green = LANES(scale, cb[i] * 128, SPLAT(-11277)) + LANES(scale, cr[i] * 128, SPLAT(-23401));
            if (UNLIKELY(exact)) round_green(&cb[i], &cr[i], &green);
            else green = (green + 64) >> 7;
            rgb[0][i] = CLIP(luma[x + i] + cr[i] + LANES(scale, cr[i], SPLAT(13173)));
            rgb[1][i] = CLIP(luma[x + i] + green);
            rgb[2][i] = CLIP(luma[x + i] + 2 * cb[i] + LANES(scale, cb[i], SPLAT(-7471)));
        }
        UNROLLED (plane, 3) write_pair(fast, rgb[plane], out + 2 * plane);
    }
}

/* Pillow's grey, which comes from clipped RGB. */
INLINE void merge_planes(bool fast, int width, Words *strip) {
    for (int i = 0; i < round_up(width, 2); i++) {
        const Words *rgb = strip + i / 2 * 6 + i % 2;
        Words sum = LANES(scale, rgb[0] * 128, SPLAT(9798)) + LANES(scale, rgb[2] * 128, SPLAT(19235)) +
                    LANES(scale, rgb[4] * 128, SPLAT(3735));
        strip[i] = (sum + 64) >> 7;
    }
}

INLINE void make_strip(bool fast, const Decoder *decoder, PixelSource *source, int top, int planes, Words *out) {
    const Component *components = decoder->header.components;
    bool wide = components[source->planes - 1].shrink_x == 2, tall = components[source->planes - 1].shrink_y == 2;
    for (int i = 0; i < (tall ? 1 : source->planes); i++) {
        BlockRow upper = find_row(decoder, source, i, top / 8);
        transform_rows(decoder, upper, find_row(decoder, source, i, top / 8 + 1), source->rows[i].strip);
    }
    if (tall) double_chroma(fast, decoder, source, top / STRIP);
    for (const SampleRows *rows = source->rows + 1; rows < source->rows + source->planes; rows++)
        rows->strip[-1] = rows->strip[0], rows->strip[rows->width] = rows->strip[rows->width - 1];
    if (source->planes == 1) {
        for (int x = 0; x < source->rows[0].width; x += 2) write_pair(fast, source->rows[0].strip + x, out + x);
        return;
    }
    if (wide && tall) convert_strip(fast, source->rows, true, true, source->exact, out);
    else if (wide || tall) convert_strip(fast, source->rows, wide, tall, source->exact, out);
    else convert_strip(fast, source->rows, false, false, source->exact, out);
    if (planes == 1) merge_planes(fast, source->rows[0].width, out);
}

FAST static void make_strip_fast(const Decoder *decoder, PixelSource *source, int top, int planes, Words *out) {
    make_strip(true, decoder, source, top, planes, out);
}

void pixels_make_strip(const Decoder *decoder, PixelSource *source, int top, int planes, Words *out) {
    if (decoder->fast) make_strip_fast(decoder, source, top, planes, out);
    else make_strip(false, decoder, source, top, planes, out);
}

bool pixels_takes(const Header *header, int planes) {
    const Component *cb = &header->components[1], *cr = cb + 1;
    return planes == 1 ||
           (cb->shrink_x <= 2 && cb->shrink_y <= 2 && cb->shrink_x == cr->shrink_x && cb->shrink_y == cr->shrink_y);
}

static void open_rows(const Decoder *decoder, PixelSource *source, int index, Area area) {
    const Component *component = &decoder->header.components[index];
    SampleRows *rows = &source->rows[index];
    rows->width = divide_up(area.right - area.left, component->shrink_x), rows->columns = divide_up(rows->width, 8);
    rows->top = area.top / component->shrink_y / 8, rows->bottom = divide_up(area.bottom, 8 * component->shrink_y);
    for (int k = 0; k < 64; k++) rows->quant[block_place(k) / 8][block_place(k) % 8] = (int16_t)component->quant[k];
    for (int x = 0, column = area.left / component->shrink_x / 8; x < rows->columns; x++, column++) {
        int block = decoder->header.progressive
                        ? column
                        : (column / component->across - source->window->left) * decoder->mcu_blocks +
                              column % component->across;
        rows->offsets[x] = (uint32_t)block * BLOCK_BYTES;
    }
}

bool pixels_open(Decoder *decoder, PixelSource *source, const Index *index, int planes, Area area) {
    const Header *header = &decoder->header;
    /* Subsampled chroma is blended with its neighbours, so it takes a pixel more on each side. */
    int wide = header->components[planes - 1].shrink_x - 1, tall = header->components[planes - 1].shrink_y - 1;
    source->top = area.top / (8 << tall) * (8 << tall);
    area = (Area){MAX(area.left - wide, 0) / (8 << wide) * (8 << wide), MAX(area.top - tall, 0),
                  MIN(area.right + wide, header->width), MIN(area.bottom + tall, header->height)};
    source->window = header->progressive ? NULL : window_open(decoder, index, area);
    if (!header->progressive && !source->window) return false;
    size_t widest = round_up(area.right - area.left, 8), strip_size = widest + 2;
    Words *memory = scratch(decoder, TILES_BUFFER, (planes * strip_size + RING_TILES * widest) * sizeof *memory);
    uint32_t *offsets = scratch(decoder, POINTERS_BUFFER, planes * widest / 8 * sizeof *offsets);
    if (!memory || !offsets) return false;
    source->planes = planes, source->left = area.left, source->tiles = memory + planes * strip_size;
    for (int i = 0; i < planes; i++) {
        source->rows[i].strip = memory + i * strip_size + 1, source->rows[i].offsets = offsets + i * widest / 8;
        open_rows(decoder, source, i, area);
    }
    source->next_tile = source->rows[planes - 1].top;
    return true;
}
