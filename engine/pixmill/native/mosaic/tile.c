/* Scales a tile into the output: each line is blended from two of the source's, then resampled across. */
#include <stdlib.h>

#include "paint.h"

#define INLINE static inline __attribute__((always_inline))

enum { BLOCK = 8, WINDOW = 16, AHEAD = 6, CACHE_LINE = 64 };

typedef struct {
    ptrdiff_t first, count; /* The output pixels that the tile covers. */
    int32_t *lows;          /* For each, the first of its two source pixels, counted from the tile's start. */
    int8_t *weights;        /* A pair for each. */
} Taps;

/* Eight output pixels whose sources lie within sixteen bytes. */
typedef struct {
    uint8_t picks[WINDOW];
    ptrdiff_t base;
} Block;

static void find_taps(Axis axis, ptrdiff_t size, Taps *taps) {
    double length = (double)(axis.stop - axis.start);
    for (ptrdiff_t i = 0; i < size; i++) {
        double at = axis.origin + axis.step * ((double)i + 0.5) - (double)axis.start;
        if (!(at >= -SEAM && at <= length + SEAM)) {
            if (taps->count) break;
            continue;
        }
        at = at < 0.5 ? 0 : at > length - 0.5 ? length - 1 : at - 0.5;
        int32_t low = (int32_t)at;
        int weight = (int)((at - low) * WHOLE + 0.5);
        if (!taps->count) taps->first = i;
        taps->lows[taps->count] = low;
        taps->weights[2 * taps->count] = (int8_t)(WHOLE - weight);
        taps->weights[2 * taps->count++ + 1] = (int8_t)weight;
    }
}

INLINE ptrdiff_t least(ptrdiff_t a, ptrdiff_t b) { return a < b ? a : b; }

/* The number of leading blocks that fit a window. */
static ptrdiff_t find_blocks(const Taps *taps, Block *blocks) {
    ptrdiff_t count = 0;
    for (; count < taps->count / BLOCK; count++) {
        const int32_t *lows = taps->lows + count * BLOCK;
        if (abs(lows[BLOCK - 1] - lows[0]) + 1 >= WINDOW) break;
        blocks[count].base = least(lows[0], lows[BLOCK - 1]);
        for (int i = 0; i < WINDOW; i++) blocks[count].picks[i] = (uint8_t)(lows[i / 2] - blocks[count].base + i % 2);
    }
    return count;
}

#if defined(__x86_64__)
FAST static void resample_blocks(const uint8_t *line, const Block *blocks, ptrdiff_t count, const int8_t *weights,
                                 uint8_t *out) {
    for (ptrdiff_t i = 0; i < count; i++) {
        __m128i window = _mm_loadu_si128((const __m128i *)(line + blocks[i].base));
        __m128i pairs = _mm_shuffle_epi8(window, _mm_loadu_si128((const __m128i *)blocks[i].picks));
        __m128i sums = _mm_maddubs_epi16(pairs, _mm_loadu_si128((const __m128i *)(weights + i * WINDOW)));
        __m128i levels = _mm_mulhrs_epi16(sums, _mm_set1_epi16(1 << (15 - BITS)));
        _mm_storel_epi64((__m128i *)(out + i * BLOCK), _mm_packus_epi16(levels, levels));
    }
}
#elif defined(__AARCH64EL__)
static void resample_blocks(const uint8_t *line, const Block *blocks, ptrdiff_t count, const int8_t *weights,
                            uint8_t *out) {
    for (ptrdiff_t i = 0; i < count; i++) {
        uint8x16_t pairs = vqtbl1q_u8(vld1q_u8(line + blocks[i].base), vld1q_u8(blocks[i].picks));
        uint8x16_t shares = (uint8x16_t)vld1q_s8(weights + i * WINDOW);
        uint16x8_t sums = vpaddq_u16(vmull_u8(vget_low_u8(pairs), vget_low_u8(shares)), vmull_high_u8(pairs, shares));
        vst1_u8(out + i * BLOCK, vrshrn_n_u16(sums, BITS));
    }
}
#else
#define resample_blocks(...) (void)0
#endif

typedef struct {
    Image source, out;
    Axis across, down;
    Taps columns, rows;
    Block *blocks;
    uint8_t *line; /* Has a window to spare at its end. */
} Work;

INLINE void blend(const uint8_t *restrict above, const uint8_t *restrict below, const int8_t *weights, ptrdiff_t count,
                  uint8_t *restrict line) {
    uint16_t upper = (uint8_t)weights[0], lower = (uint8_t)weights[1];
    for (ptrdiff_t x = 0; x < count; x++)
        line[x] = (uint8_t)((uint16_t)(above[x] * upper + below[x] * lower + WHOLE / 2) >> BITS);
}

INLINE void run(const Work *work, ptrdiff_t blocks) {
    const Taps columns = work->columns, rows = work->rows;
    const Image source = work->source, image = work->out;
    ptrdiff_t ends[] = {columns.lows[0], columns.lows[columns.count - 1]}, left = least(ends[0], ends[1]);
    ptrdiff_t right = least(ends[0] + ends[1] - left + 2, work->across.stop - work->across.start);
    uint8_t *line = work->line;
    for (ptrdiff_t c = 0; c < source.channels; c++)
        for (ptrdiff_t y = 0; y < rows.count; y++) {
            ptrdiff_t top = work->down.start + rows.lows[y];
            const uint8_t *above = source.pixels + (c * source.height + top) * source.width + work->across.start + left;
            const uint8_t *below = top + 1 < work->down.stop ? above + source.width : above;
            /* Prefetch by hand, since lines are too short for the CPU's own prefetcher. */
            const uint8_t *soon = above + (rows.lows[least(y + AHEAD, rows.count - 1)] - rows.lows[y]) * source.width;
            for (ptrdiff_t x = 0; x < right - left; x += CACHE_LINE) __builtin_prefetch(soon + x);
            blend(above, below, rows.weights + 2 * y, right - left, line + left);
            uint8_t *out = image.pixels + (c * image.height + rows.first + y) * image.width + columns.first;
            if (blocks) resample_blocks(line, work->blocks, blocks, columns.weights, out);
            for (ptrdiff_t x = blocks * BLOCK; x < columns.count; x++) {
                const uint8_t *pair = line + columns.lows[x];
                const int8_t *weights = columns.weights + 2 * x;
                out[x] = (uint8_t)((pair[0] * weights[0] + pair[1] * weights[1] + WHOLE / 2) >> BITS);
            }
        }
}

FAST static void run_fast(const Work *work) { run(work, find_blocks(&work->columns, work->blocks)); }

static void run_best(const Work *work, bool portable) {
    if (!portable && HAS_VECTORS()) {
        run_fast(work);
        return;
    }
    run(work, 0);
}

bool paint_tile(Image source, Axis across, Axis down, Image out, bool portable) {
    size_t width = (size_t)out.width, height = (size_t)out.height;
    Work work = {source, out, across, down, {0}, {0}, NULL, NULL};
    int32_t *lows = malloc((width + height) * sizeof *lows);
    int8_t *weights = malloc(2 * (width + height));
    work.blocks = malloc((width / BLOCK + 1) * sizeof(Block));
    work.line = calloc((size_t)source.width + WINDOW, 1);
    bool has_memory = lows && weights && work.blocks && work.line;
    if (has_memory) {
        work.columns = (Taps){0, 0, lows, weights};
        work.rows = (Taps){0, 0, lows + width, weights + 2 * width};
        find_taps(across, out.width, &work.columns);
        find_taps(down, out.height, &work.rows);
        if (work.columns.count && work.rows.count) run_best(&work, portable);
    }
    free(lows), free(weights), free(work.blocks), free(work.line);
    return has_memory;
}
