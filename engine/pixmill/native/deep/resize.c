/* Resizes uint8, uint16 and float images with any number of channels.
   The vertical pass comes first, since it runs along whole lines in any channel layout. Eight of the resulting lines
   are then transposed into vector lanes, and resized horizontally together. */
#include "deep.h"

enum { LANES = 8, LINES_AT_ONCE = 4 };

/* Each output has room for `most` weights, of which those after its reach are 0. */
typedef struct {
    Reach *reaches;
    float *weights;
    size_t most;
} Axis;

typedef struct {
    Axis across, down;
    int left, interleaved; /* the first column that is read, and the channels that lie together in a line */
    size_t length;         /* the values that are read of each line */
    float *lines, *turned; /* [LANES][length], and [length][LANES] */
} Work;

INLINE Resized plan_axis(Axis *axis, Span span, Filter filter) {
    Resize resize = plan_resize(span, filter);
    axis->most = (size_t)(2 * resize.support) + 2 + LANES;
    axis->reaches = malloc((size_t)span.outputs * sizeof(Reach));
    axis->weights = malloc((size_t)span.outputs * axis->most * sizeof(float));
    if (!axis->reaches || !axis->weights) return OUT_OF_MEMORY;
    for (int output = 0; output < span.outputs; output++) {
        Reach reach = axis->reaches[output] = find_reach(&resize, output);
        float *weights = axis->weights + output * axis->most, sum = 0;
        if (reach.end <= reach.first) return DECLINED;
        size_t count = (size_t)(reach.end - reach.first);
        evaluate_filter(&resize, reach, weights);
        for (size_t i = 0; i < count; i++) sum += weights[i];
        if (!(sum > 0.01f)) return DECLINED;
        for (size_t i = 0; i < axis->most; i++) weights[i] = i < count ? weights[i] / sum : 0;
    }
    return RESIZED;
}

INLINE void blend_lines(int item, const Work *work, const char *top, ptrdiff_t step, int y, float *restrict out) {
    Reach reach = work->down.reaches[y];
    const float *weights = work->down.weights + y * work->down.most;
    size_t length = work->length;
    memset(out, 0, length * sizeof *out);
    for (int line = reach.first; line < reach.end; line += LINES_AT_ONCE, weights += LINES_AT_ONCE) {
        const char *a = top + line * step, *b = top + MIN(line + 1, reach.end - 1) * step;
        const char *c = top + MIN(line + 2, reach.end - 1) * step, *d = top + MIN(line + 3, reach.end - 1) * step;
        float wa = weights[0], wb = weights[1], wc = weights[2], wd = weights[3];
        for (size_t i = 0; i < length; i++)
            out[i] += wa * value_at(item, a, i) + wb * value_at(item, b, i) + wc * value_at(item, c, i) +
                      wd * value_at(item, d, i);
    }
}

INLINE void transpose_lines(const float *restrict lines, size_t length, float *restrict turned) {
    for (size_t i = 0; i < length; i++)
        UNROLLED (lane, LANES) turned[i * LANES + lane] = lines[lane * length + i];
}

/* Writes one column of `count` lines. */
INLINE void put_column(int item, const Floats *sums, int count, char *out, ptrdiff_t step) {
    float most = item == 1 ? UINT8_MAX : UINT16_MAX;
    int32_t whole[LANES];
    _Pragma("GCC unroll 1") for (int lane = 0; lane < LANES && item != 4; lane++) {
        float value = ((const float *)sums)[lane] + 0.5f;
        whole[lane] = (int32_t)MIN(MAX(value, 0.f), most);
    }
    for (int lane = 0; lane < count; lane++, out += step) {
        if (item == 1) *(uint8_t *)out = (uint8_t)whole[lane];
        else if (item == 2) *(LooseShort *)out = (uint16_t)whole[lane];
        else *(LooseFloat *)out = (*sums)[lane];
    }
}

INLINE void blend_columns(int item, const Work *work, int channel, int count, const Raster *out, char *corner) {
    size_t step = (size_t)work->interleaved * LANES;
    for (int x = 0; x < out->width; x++) {
        Reach reach = work->across.reaches[x];
        const float *weights = work->across.weights + x * work->across.most;
        const float *column = work->turned + (size_t)(reach.first - work->left) * step + channel * LANES;
        Floats sums = {0};
        for (int i = 0; i < reach.end - reach.first; i++, column += step) sums += weights[i] * FLOATS(column);
        put_column(item, &sums, count, corner + (ptrdiff_t)x * item, out->line_step);
    }
}

INLINE void resize_items(int item, const Work *work, const Raster *image, const Raster *out) {
    for (int first = 0; first < image->channels; first += work->interleaved) {
        const char *top = image->values + first * image->channel_step + work->left * image->column_step;
        for (int y = 0; y < out->height; y += LANES) {
            int count = MIN(LANES, out->height - y);
            for (int lane = 0; lane < count; lane++)
                blend_lines(item, work, top, image->line_step, y + lane, work->lines + lane * work->length);
            transpose_lines(work->lines, work->length, work->turned);
            for (int channel = 0; channel < work->interleaved; channel++)
                blend_columns(item, work, channel, count, out,
                              out->values + (first + channel) * out->channel_step + y * out->line_step);
        }
    }
}

INLINE Resized run(Work *work, const Raster *image, const float box[4], Filter filter, const Raster *out) {
    Span across = {.size = image->width, .outputs = out->width, .start = box[0], .stop = box[2]};
    Span down = {.size = image->height, .outputs = out->height, .start = box[1], .stop = box[3]};
    Resized outcome = plan_axis(&work->across, across, filter);
    if (outcome != RESIZED || (outcome = plan_axis(&work->down, down, filter)) != RESIZED) return outcome;
    work->left = work->across.reaches[0].first, work->interleaved = (int)(image->column_step / image->item);
    work->length = (size_t)(work->across.reaches[out->width - 1].end - work->left) * work->interleaved;
    if (!(work->lines = calloc(2 * LANES * work->length, sizeof(float)))) return OUT_OF_MEMORY;
    work->turned = work->lines + LANES * work->length;
    if (image->item == 1) resize_items(1, work, image, out);
    else if (image->item == 2) resize_items(2, work, image, out);
    else resize_items(4, work, image, out);
    return RESIZED;
}

FAST static Resized run_fast(Work *work, const Raster *image, const float box[4], Filter filter, const Raster *out) {
    return run(work, image, box, filter, out);
}

Resized raster_resize(const Raster *image, const float box[4], Filter filter, const Raster *out) {
    Work work = {0};
    Resized outcome = cpu_is_fast() ? run_fast(&work, image, box, filter, out) : run(&work, image, box, filter, out);
    free(work.across.reaches), free(work.across.weights), free(work.down.reaches), free(work.down.weights);
    free(work.lines);
    return outcome;
}
