/* The folded route: applies two banded matrices to a component's coefficients, a strip of output rows at a time. It
   goes down, transposes and goes across, so both passes run along memory and few rows of blocks are held at once. */
#include "vector.h"

typedef struct {
    TileLayout layout;
    const Axis *across, *down;
    int frequencies; /* horizontal frequencies kept */
    int depth[8];    /* vertical frequencies kept with each of them */
    size_t start[8]; /* where each begins in a tile */
    size_t tile_size;
    float *tiles; /* a ring of down->widest rows of blocks */
    int next_row;
    const float **rows, **columns;
    float *tall; /* [output row][frequency][block] */
    float *wide; /* [block][frequency][output row] */
    float *done; /* [output column][output row] */
} Pass;

INLINE void resize_down(bool fast, Decoder *decoder, Pass *pass, const Band *band, float *out) {
    size_t stride = pass->layout.stride;
    for (int i = 0, place = band->first % pass->down->widest; i < band->count; i++) {
        float *tile = pass->tiles + place * pass->tile_size;
        pass->rows[i] = tile;
        if (band->first + i >= pass->next_row) unpack_tile(decoder, &pass->layout, band->first + i, tile);
        if (++place == pass->down->widest) place = 0;
    }
    pass->next_row = MAX(pass->next_row, band->first + band->count);
    for (int u = 0; u < pass->frequencies; u++)
        for (size_t x = 0; x < stride; x += STRIP)
            blend(fast, band, 8, pass->rows, pass->start[u] + x, stride, pass->depth[u], out + u * stride + x,
                  pass->frequencies * stride);
}

INLINE void resize_strips(bool fast, Decoder *decoder, Pass *pass, bool transposed, float *result) {
    size_t stride = pass->layout.stride, frequencies = pass->frequencies, tall_row = frequencies * stride;
    size_t width = round_up(pass->across->outputs, STRIP), height = round_up(pass->down->outputs, STRIP);
    for (size_t top = 0; top < height; top += STRIP) {
        for (size_t y = 0; y < STRIP; y += GROUP)
            resize_down(fast, decoder, pass, &pass->down->bands[(top + y) / GROUP], pass->tall + y * tall_row);
        for (size_t x = 0; x < (size_t)pass->layout.columns; x += 8)
            for (size_t u = 0; u < frequencies; u++)
                for (size_t y = 0; y < STRIP; y += 8)
                    transpose(fast, pass->tall + y * tall_row + u * stride + x, tall_row,
                              pass->wide + (x * frequencies + u) * STRIP + y, frequencies * STRIP);
        for (size_t x = 0; x < width; x += GROUP) {
            const Band *band = &pass->across->bands[x / GROUP];
            const float **columns = pass->columns + (band->count ? band->first - pass->across->first : 0);
            float *out = transposed ? result + x * height + top : pass->done + x * STRIP;
            blend(fast, band, 8, columns, 0, STRIP, pass->frequencies, out, transposed ? height : STRIP);
        }
        for (size_t x = 0; x < width && !transposed; x += 8)
            for (size_t y = 0; y < STRIP; y += 8)
                transpose(fast, pass->done + x * STRIP + y, STRIP, result + (top + y) * width + x, width);
    }
}

FAST static void resize_strips_fast(Decoder *decoder, Pass *pass, bool transposed, float *result) {
    resize_strips(true, decoder, pass, transposed, result);
}

/* A zigzag prefix holds, for each horizontal frequency, the vertical ones from zero up. */
static void lay_out_tile(Pass *pass) {
    TileLayout *layout = &pass->layout;
    for (int k = 0; k <= layout->last; k++) pass->depth[ZIGZAG[k] % 8]++;
    for (int u = 0; u < 8 && pass->depth[u]; u++) {
        pass->start[pass->frequencies++] = pass->tile_size;
        pass->tile_size += (size_t)pass->depth[u] * layout->stride;
    }
    for (int k = 0; k <= layout->last; k++)
        layout->offset[k] = (int)pass->start[ZIGZAG[k] % 8] + ZIGZAG[k] / 8 * layout->stride;
}

bool folded_resize(Decoder *decoder, int component, int last, const Axis *across, const Axis *down, bool transposed,
                   float *result) {
    int columns = across->end - across->first, stride = round_up(columns, STRIP);
    Pass pass = {.layout = {component, last, across->first, columns, stride, {0}}, .across = across, .down = down};
    lay_out_tile(&pass);
    size_t strip_size = (size_t)STRIP * pass.frequencies * stride,
           done_size = (size_t)STRIP * round_up(across->outputs, STRIP);
    pass.tiles = scratch(decoder, TILES_BUFFER, down->widest * pass.tile_size * sizeof(float));
    pass.rows = scratch(decoder, POINTERS_BUFFER, (size_t)(down->widest + columns) * sizeof(float *));
    pass.tall = scratch(decoder, STRIP_BUFFER, (2 * strip_size + done_size) * sizeof(float));
    if (!pass.tiles || !pass.rows || !pass.tall || !scratch(decoder, CURSORS_BUFFER, CURSOR_SIZE * (size_t)stride))
        return false;
    pass.wide = pass.tall + strip_size;
    pass.done = pass.wide + strip_size;
    pass.columns = pass.rows + down->widest;
    for (int i = 0; i < columns; i++) pass.columns[i] = pass.wide + (size_t)i * pass.frequencies * STRIP;
    if (decoder->fast) resize_strips_fast(decoder, &pass, transposed, result);
    else resize_strips(false, decoder, &pass, transposed, result);
    return true;
}
