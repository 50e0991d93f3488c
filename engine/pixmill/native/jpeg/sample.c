/* Decodes a few blocks to full-size pixels, and measures in them what the short cuts leave out. */
#include "sample.h"

#include "../common/vector.h"
#include "colour.h"

enum { LINE_CONTRAST = 96, MAX_SAMPLE = 1024 };

#define TIMES(words, factor) LANES(scale, words, SPLAT(32768 * (factor)))
/* The squares of a batch, added in pairs. */
#define SQUARES(words) __builtin_convertvector(DOT(words, words), Floats)

INLINE int block_along(Span span, float share) {
    float start = span.mirrored ? (float)span.size - span.stop : span.start;
    return MIN((int)(start + (span.stop - span.start) * share), span.size - 1) / 8;
}

/* All blocks of a batch lie in the same corner of their chroma blocks, which the batch's number gives. */
Places sample_places(const Header *header, const Span spans[2], int number, int batches) {
    const Component *luma = header->components, *chroma = luma + header->component_count - 1;
    int wide = chroma->shrink_x > 1, tall = chroma->shrink_y > 1;
    Places places;
    for (int i = 0; i < BATCH; i++) {
        int point = i * batches + number;
        int x = block_along(spans[0], (float)((uint32_t)(point + 1) * 0x9E3779B9u >> 8) * 0x1p-24f);
        int y = block_along(spans[1], ((float)point + 0.5f) / (float)(batches * BATCH));
        places.x[i] = MIN((x & ~wide) | (number & wide), luma->columns - 1);
        places.y[i] = MIN((y & ~tall) | (number >> 1 & tall), luma->rows - 1);
    }
    return places;
}

void sample_read(const Decoder *decoder, const Places *places, const Coefficients *batch) {
    const Component *component = &decoder->header.components[batch->component];
    const Plane *plane = &decoder->planes[batch->component];
    bool progressive = decoder->header.progressive;
    uint32_t starts[BATCH];
    size_t firsts[BATCH];
    if (progressive) memset(batch->values, 0, 64 * sizeof(Words));
    for (int i = 0; i < BATCH; i++) {
        size_t x = places->x[i] / component->shrink_x, y = places->y[i] / component->shrink_y;
        batch->values[i] = plane->dc[y * component->stride + x];
        if (!progressive) starts[i] = plane->ac_start[y * component->stride + x];
        else if (plane->in_blocks) firsts[i] = (y * component->columns + x) * 64;
        else firsts[i] = y * (plane->stored + 1) * component->columns + x;
    }
    for (int k = 1; k <= plane->stored && progressive; k++) {
        const int16_t *ac = plane->ac + (plane->in_blocks ? block_place(k) : k * component->columns);
        for (int i = 0; i < BATCH; i++) batch->values[k * BATCH + i] = ac[firsts[i]];
    }
    if (!progressive) unpack_blocks(decoder, batch, starts);
}

INLINE float add_lanes(const Floats *lanes) {
    float total = 0;
    for (int i = 0; i < 8; i++) total += (*lanes)[i];
    return total;
}

/* The inverse DCT, without its clipping. The bound is only for a crafted file. */
INLINE void transform(const Decoder *decoder, const Coefficients *batch, Words samples[64]) {
    const float *steps = decoder->header.components[batch->component].quant;
    float middle[8][8][BATCH] = {0};
    for (int k = 0; k < 64; k++)
        for (int y = 0; y < 8; y++) {
            float weight = steps[k] * decoder->basis[y][ZIGZAG[k] / 8], *sums = middle[y][ZIGZAG[k] % 8];
#pragma GCC unroll 1
            for (int i = 0; i < BATCH; i++) sums[i] += weight * batch->values[k * BATCH + i];
        }
    for (int at = 0; at < 64; at++) {
        int16_t levels[BATCH];
#pragma GCC unroll 1
        for (int i = 0; i < BATCH; i++) {
            float sum = MAX_SAMPLE + 0.5f;
            UNROLLED (u, 8) sum += decoder->basis[at % 8][u] * middle[at / 8][u][i];
            levels[i] = (int16_t)((int)MIN(MAX(sum, 0), 2 * MAX_SAMPLE) - MAX_SAMPLE);
        }
        memcpy(&samples[at], levels, sizeof levels);
    }
}

/* Chroma at the pixels of the luma block in `corner`. It is interpolated as libjpeg does, but within its own block. */
INLINE void upsample(const Component *component, int corner, Words samples[64]) {
    for (int axis = 0; axis < 2; axis++) {
        int shrink = axis ? component->shrink_y : component->shrink_x, step = axis ? 8 : 1, next = axis ? 1 : 8;
        for (Words *line = samples; shrink > 1 && line < samples + 8 * next; line += next) {
            Words in[8];
            UNROLLED (at, 8) in[at] = line[at * step];
            for (int at = 0; at < 8; at++) {
                int own = (8 * (corner >> axis & 1) + at) / shrink, other = shrink > 2 ? own : own + at % 2 * 2 - 1;
                line[at * step] = (3 * in[own] + in[MIN(MAX(other, 0), 7)] + 2) >> 2;
            }
        }
    }
}

INLINE void to_colours(bool fast, const Words ycc[3], Words rgb[3]) {
    rgb[0] = ycc[0] + ycc[2] + TIMES(ycc[2], RED_CR - 1);
    rgb[1] = ycc[0] + TIMES(ycc[1], GREEN_CB) + TIMES(ycc[2], GREEN_CR);
    rgb[2] = ycc[0] + ycc[1] + TIMES(ycc[1], BLUE_CB - 1);
}

/* Turns `samples` into clipped red, green and blue. */
INLINE void measure_clipping(bool fast, Words samples[3][64], bool grey, Sample *sample) {
    Words sums[3] = {0};
    Floats pixels = {0}, blocks = {0};
    for (int at = 0; at < 64; at++) {
        Words ycc[3] = {samples[0][at], samples[1][at], samples[2][at]}, linear[3], rgb[3], errors[3];
        to_colours(fast, ycc, linear);
        UNROLLED (i, 3) ycc[i] = CLIP(ycc[i]);
        to_colours(fast, ycc, rgb);
        UNROLLED (c, 3) samples[c][at] = CLIP(rgb[c]), errors[c] = samples[c][at] - linear[c];
        Words luma = TIMES(errors[0], 0.299) + TIMES(errors[1], 0.587) + TIMES(errors[2], 0.114);
        UNROLLED (c, 3) {
            Words error = grey ? luma : errors[c];
            sums[c] += error, pixels += SQUARES(error);
        }
    }
    UNROLLED (c, 3) blocks += SQUARES(sums[c]);
    sample->pixel_clipping += add_lanes(&pixels) / (3 * 64);
    sample->block_clipping += add_lanes(&blocks) / (3 * 64 * 64);
}

/* A black or white run as long as a pixel of the result overshoots in the first pass. Among other lines, the second
   pass averages that away, and the result does not show it. */
INLINE int count_lined(bool fast, const Words levels[64], int axis, Span span) {
    float scale = (span.stop - span.start) / (float)span.outputs;
    int length = scale >= 8 ? 8 : scale >= 4 ? 4 : 2, count = 0;
    Words found = {0};
    for (int start = 0; start < 8; start += length) {
        Words least = SPLAT(127 * length), most = SPLAT(-128 * length);
        for (int line = 0; line < 8; line++) {
            Words sum = {0};
            for (int at = start; at < start + length; at++) sum += levels[axis ? 8 * at + line : 8 * line + at];
            least = LANES(least, least, sum), most = LANES(most, most, sum);
        }
        Words at_limit = LANES(most, most, ~least) > SPLAT((127 - 2 * NEAR_LIMIT) * length);
        found |= at_limit & (most - least > SPLAT(LINE_CONTRAST * length));
    }
    for (int i = 0; i < BATCH; i++) count -= found[i];
    return count;
}

INLINE void measure_batch(bool fast, const Decoder *decoder, const ShortCut *cut, const Coefficients rows[3],
                          int number, int batches, Sample *sample) {
    const Header *header = &decoder->header;
    Places places = sample_places(header, cut->spans, number, batches);
    Words samples[3][64] = {0};
    Floats dropped = {0};
    for (int i = 0; i < header->component_count; i++) {
        const float *steps = header->components[i].quant;
        sample_read(decoder, &places, &rows[i]);
        transform(decoder, &rows[i], samples[i]);
        upsample(&header->components[i], number, samples[i]);
        for (int k = 1; k < 64; k++)
            dropped += SQUARES(WORDS(rows[i].values + k * BATCH)) * (steps[k] * steps[k] * cut->loss[i][k]);
    }
    sample->dropped += add_lanes(&dropped);
    measure_clipping(fast, samples, cut->planes == 1, sample);
    for (int axis = 0; axis < 2; axis++)
        for (int c = 0; c < 3 && cut->overshoots[axis]; c++)
            sample->lined += (float)count_lined(fast, samples[c], axis, cut->spans[axis]) / 3;
}

FAST static void measure_batch_fast(const Decoder *decoder, const ShortCut *cut, const Coefficients rows[3], int number,
                                    int batches, Sample *sample) {
    measure_batch(true, decoder, cut, rows, number, batches, sample);
}

bool sample_blocks(Decoder *decoder, const ShortCut *cut, int batches, Sample *sample) {
    Coefficients rows[3];
    for (int i = 0; i < decoder->header.component_count; i++)
        if (!unpack_open(decoder, &rows[i], i, 63, 0, BATCH)) return false;
    Sample sums = {0};
    for (int number = 0; number < batches; number++)
        if (decoder->fast) measure_batch_fast(decoder, cut, rows, number, batches, &sums);
        else measure_batch(false, decoder, cut, rows, number, batches, &sums);
    float count = (float)(batches * BATCH);
    *sample =
        (Sample){sums.pixel_clipping / count, sums.block_clipping / count, sums.dropped / count, sums.lined / count};
    return true;
}
