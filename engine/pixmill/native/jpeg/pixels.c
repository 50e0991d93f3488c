/* Makes strips of full-size pixels, rounded and clipped at each step where libjpeg rounds and clips. */
#include "pixels.h"

#include "vector.h"

/* Breaks a tie upwards, as libjpeg's integers do, and moves nothing else. */
#define NUDGE (1 / 128.0f)

/* A one-dimensional inverse DCT of 8 blocks side by side. */
INLINE void inverse_dct(const float *in, size_t step, Floats out[8]) {
    const float c1 = 0.49039264f, c2 = 0.46193977f, c3 = 0.41573481f, c4 = 0.35355339f;
    const float c5 = 0.27778512f, c6 = 0.19134172f, c7 = 0.09754516f;
    Floats f[8];
    for (int i = 0; i < 8; i++) f[i] = FLOATS(in + i * step);
    Floats sum = c4 * (f[0] + f[4]), difference = c4 * (f[0] - f[4]);
    Floats outer = c2 * f[2] + c6 * f[6], inner = c6 * f[2] - c2 * f[6];
    Floats even[4] = {sum + outer, difference + inner, difference - inner, sum - outer};
    Floats odd[4] = {
        c1 * f[1] + c3 * f[3] + c5 * f[5] + c7 * f[7],
        c3 * f[1] - c7 * f[3] - c1 * f[5] - c5 * f[7],
        c5 * f[1] - c1 * f[3] + c7 * f[5] + c3 * f[7],
        c7 * f[1] - c5 * f[3] + c3 * f[5] - c1 * f[7],
    };
    for (int i = 0; i < 4; i++) out[i] = even[i] + odd[i], out[7 - i] = even[i] - odd[i];
}

/* Turns a tile's coefficients, [u][v][block], into samples, [x][y][block]. */
INLINE void transform_tile(bool fast, const SampleRows *rows, float *tile) {
    for (float *blocks = tile; blocks < tile + rows->layout.columns; blocks += 8) {
        Floats half[8][8], samples[8];
        FLOATS(blocks) += NUDGE;
        for (int u = 0; u < 8; u++) inverse_dct(blocks + 8 * u * rows->pitch, rows->pitch, half[u]);
        for (int y = 0; y < 8; y++) {
            inverse_dct((const float *)half + 8 * y, 64, samples);
#pragma GCC unroll 8
            for (int x = 0; x < 8; x++) quantise(fast, &samples[x], blocks + (8 * x + y) * rows->pitch);
        }
    }
}

INLINE float *tile_of(const SampleRows *rows, int block_row) {
    return rows->tiles + block_row % RING_TILES * 64 * rows->pitch;
}

/* Rows outside the image repeat its edge. */
INLINE const float *sample_row(const SampleRows *rows, int y) {
    y = MIN(MAX(y, 0), rows->height - 1);
    return tile_of(rows, y / 8) + y % 8 * rows->pitch;
}

INLINE void make_rows(bool fast, Decoder *decoder, SampleRows *rows, int first, int last) {
    rows->next = MAX(rows->next, MAX(first, 0) / 8);
    for (; rows->next <= MIN(last, rows->height - 1) / 8; rows->next++) {
        unpack_tile(decoder, &rows->layout, rows->next, tile_of(rows, rows->next));
        transform_tile(fast, rows, tile_of(rows, rows->next));
    }
}

INLINE void gather_strip(bool fast, const SampleRows *rows, int top) {
    for (int y = 0; y < STRIP; y += 8) {
        const float *tile = tile_of(rows, MIN(top + y, rows->height - 1) / 8);
        for (size_t block = 0; block < (size_t)rows->layout.columns; block += 8)
            for (size_t x = 0; x < 8; x++)
                transpose(fast, tile + 8 * x * rows->pitch + block, rows->pitch,
                          rows->strip + (8 * block + x) * STRIP + y, 8 * STRIP);
    }
}

/* Each row is three parts its own samples and one part the next nearest. */
INLINE void gather_doubled_strip(bool fast, const SampleRows *rows, int top) {
    const float *sources[STRIP / 2 + 2];
    for (int i = 0; i < STRIP / 2 + 2; i++) sources[i] = sample_row(rows, top / 2 - 1 + i);
    for (size_t block = 0; block < (size_t)rows->layout.columns; block += 8) {
        for (size_t x = 0, at = block; x < 8; x++, at += 8 * rows->pitch) {
            Floats doubled[STRIP];
            for (int i = 0; i < STRIP / 2; i++) {
                Floats own = 0.75f * FLOATS(sources[i + 1] + at);
                doubled[2 * i] = own + 0.25f * FLOATS(sources[i] + at);
                doubled[2 * i + 1] = own + 0.25f * FLOATS(sources[i + 2] + at);
            }
            for (int y = 0; y < STRIP; y += 8)
                transpose(fast, (const float *)(doubled + y), 8, rows->strip + (8 * block + x) * STRIP + y, 8 * STRIP);
        }
    }
}

/* Eight rows of the chroma for pixel column `x`. libjpeg breaks ties up and down by turns. */
INLINE void read_chroma(bool fast, const float *strip, size_t x, bool doubled, float nudge, Floats *out) {
    if (!doubled) {
        *out = FLOATS(strip + x * STRIP);
        return;
    }
    const float *own = strip + x / 2 * STRIP;
    Floats mixed = 0.75f * FLOATS(own) + (0.25f * FLOATS(x % 2 ? own + STRIP : own - STRIP) + (x % 2 ? -nudge : nudge));
    quantise(fast, &mixed, (float *)out);
}

INLINE void convert_strip(bool fast, const PixelSource *source, size_t width, bool doubled, float nudge) {
    float *red = source->channels[0], *green = source->channels[1], *blue = source->channels[2];
    const float *cb_strip = source->rows[1].strip, *cr_strip = source->rows[2].strip;
    for (size_t x = 0; x < width; x++) {
#pragma GCC unroll 2
        for (size_t y = 0; y < STRIP; y += 8) {
            Floats luma = FLOATS(red + x * STRIP + y), cb, cr;
            read_chroma(fast, cb_strip + y, x, doubled, nudge, &cb);
            read_chroma(fast, cr_strip + y, x, doubled, nudge, &cr);
            Floats rgb[3] = {luma + RED_CR * cr, luma + GREEN_CB * cb + GREEN_CR * cr, luma + BLUE_CB * cb};
            quantise(fast, &rgb[0], red + x * STRIP + y);
            quantise(fast, &rgb[1], green + x * STRIP + y);
            quantise(fast, &rgb[2], blue + x * STRIP + y);
        }
    }
}

INLINE void make_strip(bool fast, Decoder *decoder, PixelSource *source, int top) {
    const Component *components = decoder->header.components;
    for (int i = 0; i < source->planes; i++) {
        SampleRows *rows = &source->rows[i];
        bool doubled = components[i].shrink_y == 2;
        make_rows(fast, decoder, rows, doubled ? top / 2 - 1 : top, doubled ? (top + STRIP) / 2 : top + STRIP - 1);
        if (doubled) gather_doubled_strip(fast, rows, top);
        else gather_strip(fast, rows, top);
        float *last = rows->strip + (size_t)(rows->width - 1) * STRIP;
        memcpy(rows->strip - STRIP, rows->strip, STRIP * sizeof(float));
        memcpy(last + STRIP, last, STRIP * sizeof(float));
    }
    if (source->planes == 1) return;
    size_t width = decoder->header.width;
    if (components[1].shrink_x == 2)
        convert_strip(fast, source, width, true, components[1].shrink_y == 2 ? NUDGE : -NUDGE);
    else convert_strip(fast, source, width, false, 0);
}

FAST static void make_strip_fast(Decoder *decoder, PixelSource *source, int top) {
    make_strip(true, decoder, source, top);
}

void pixels_make_strip(Decoder *decoder, PixelSource *source, int top) {
    if (decoder->fast) make_strip_fast(decoder, source, top);
    else make_strip(false, decoder, source, top);
}

bool pixels_takes(const Header *header, int planes) {
    const Component *cb = &header->components[1], *cr = cb + 1;
    return planes == 1 ||
           (cb->shrink_x <= 2 && cb->shrink_y <= 2 && cb->shrink_x == cr->shrink_x && cb->shrink_y == cr->shrink_y);
}

bool pixels_open(Decoder *decoder, PixelSource *source, int planes) {
    const Header *header = &decoder->header;
    size_t widest = round_up(header->components[0].columns, STRIP);
    /* The spare floats of a pitch keep a tile's rows from sharing a cache set. */
    size_t ring_size = RING_TILES * 64 * (widest + 8), strip_size = (8 * widest + 2) * STRIP;
    float *tiles = scratch(decoder, TILES_BUFFER, planes * ring_size * sizeof *tiles);
    float *strips = scratch(decoder, STRIP_BUFFER, (2 * planes - 1) * strip_size * sizeof *strips);
    if (!tiles || !strips || !scratch(decoder, CURSORS_BUFFER, CURSOR_SIZE * widest)) return false;
    source->planes = planes;
    for (int i = 0; i < planes; i++) {
        const Component *component = &header->components[i];
        int stride = round_up(component->columns, STRIP);
        SampleRows *rows = &source->rows[i];
        *rows = (SampleRows){
            .layout = {.component = i, .last = 63, .columns = component->columns, .stride = stride},
            .width = divide_up(header->width, component->shrink_x),
            .height = divide_up(header->height, component->shrink_y),
            .pitch = stride + 8,
            .tiles = tiles + i * ring_size,
            .strip = strips + i * strip_size + STRIP,
        };
        for (int k = 0; k < 64; k++) rows->layout.offset[k] = (ZIGZAG[k] % 8 * 8 + ZIGZAG[k] / 8) * (int)rows->pitch;
        source->channels[i] = i && component->shrink_x == 2 ? strips + (2 + i) * strip_size : rows->strip;
        if (header->progressive && !progressive_read_component(decoder, i, NULL)) return false;
    }
    return true;
}
