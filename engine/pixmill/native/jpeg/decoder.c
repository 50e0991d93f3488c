/* Runs the stages for one file and its targets. */
#include "decoder.h"

#include "baseline.h"
#include "budget.h"
#include "folded.h"
#include "pixels.h"
#include "progressive.h"
#include "risk.h"
#include "stepwise.h"

/* With fewer source pixels than this to an output pixel, most coefficients are needed anyway. */
#define MIN_FOLDED_REDUCTION 6.0f

Decoder *decoder_new(Workspace *resizing) {
    Decoder *decoder = calloc(1, sizeof *decoder);
    if (!decoder) return NULL;
    decoder->fast = resizing->fast, decoder->resizing = resizing;
    weights_init(decoder);
    return decoder;
}

void decoder_trim(Decoder *decoder, size_t limit) {
    buffers_trim(decoder->buffers, BUFFER_COUNT, limit);
    workspace_trim(decoder->resizing, limit);
}

void decoder_free(Decoder *decoder) {
    if (decoder) decoder_trim(decoder, 0);
    free(decoder);
}

static float reduction(const Target *target) {
    const float *box = target->box;
    return (box[2] - box[0]) * (box[3] - box[1]) / ((float)target->rect[2] * (float)target->rect[3]);
}

/* Where nothing is resized, the caller wants Pillow's very pixels. */
static bool takes_target(const Header *header, const Target *target, Turn turn) {
    Span spans[2];
    return target_spans(target, header->width, header->height, turn, spans) &&
           (spans[0].stop - spans[0].start != (float)spans[0].outputs ||
            spans[1].stop - spans[1].start != (float)spans[1].outputs);
}

static int plane_count(const Header *header, const Target *target) {
    return MIN(header->component_count, target->channels);
}

static bool build_axes(Decoder *decoder, int index, const Span spans[2], Filter filter, Axis axes[2]) {
    const Component *component = &decoder->header.components[index];
    /* libjpeg interpolates chroma only where no axis is subsampled by more than two. */
    bool smooth = component->shrink_x <= 2 && component->shrink_y <= 2;
    for (int axis = 0; axis < 2; axis++) {
        int shrink = axis ? component->shrink_y : component->shrink_x;
        bool is_built = index && shrink == (axis ? component[-1].shrink_y : component[-1].shrink_x) &&
                        smooth == (component[-1].shrink_x <= 2 && component[-1].shrink_y <= 2);
        Buffer *store = &decoder->buffers[AXIS_BUFFERS + axis];
        if (!is_built &&
            !weights_for_blocks(decoder, store, &axes[axis], spans[axis], filter, shrink, smooth && shrink == 2))
            return false;
    }
    return true;
}

bool decoder_fold(Decoder *decoder, const Target *target, const Span spans[2], Filter filter, float allowance,
                  uint8_t *result, float loss[3][64]) {
    Axis axes[2];
    int planes = plane_count(&decoder->header, target);
    size_t size = target_plane_size(target);
    float *samples = scratch(decoder, FOLDED_BUFFER, planes * size * sizeof *samples);
    if (!samples) return false;
    for (int i = 0; i < planes; i++) {
        float gain[64], eased[64];
        if (!build_axes(decoder, i, spans, filter, axes)) return false;
        budget_gains(&axes[0], &axes[1], gain);
        for (int k = 0; k < 64; k++) eased[k] = gain[k] / allowance;
        if (decoder->header.progressive && !progressive_read_component(decoder, i, eased)) return false;
        int last = decoder->header.progressive ? decoder->planes[i].last : baseline_last_position(decoder, i, eased);
        if (last < 0 || !folded_resize(decoder, i, last, &axes[0], &axes[1], samples + i * size)) return false;
        for (int k = last + 1; k < 64; k++) loss[i][k] = gain[k];
    }
    colour_convert(decoder, samples, planes, size, result);
    return true;
}

/* One plane from three `sources` is Pillow's grey, which comes from clipped RGB. From one it is the file's luma. */
static bool render_stepwise(Decoder *decoder, int sources, int planes, const Span spans[2], Filter filter,
                            uint8_t *result) {
    Resizer resizer;
    if (!pixels_takes(&decoder->header, sources) ||
        !resizer_open(decoder->resizing, &resizer, 0, spans, filter, planes))
        return false;
    resizer.result = result;
    for (int i = 0; i < sources && decoder->header.progressive; i++)
        if (!progressive_read_component(decoder, i, NULL)) return false;
    return stepwise_resize(decoder, NULL, sources, &resizer, 1, false);
}

/* Takes the cheapest route that is true enough. Each is judged after it has run, by what it read and made. */
static bool render(Decoder *decoder, const Target *target, Turn turn, Filter filter, uint8_t *result) {
    int planes = plane_count(&decoder->header, target), components = decoder->header.component_count;
    Span spans[2];
    if (!target_spans(target, decoder->header.width, decoder->header.height, turn, spans)) return false;
    bool overshoots = filter_overshoots(filter), reordered = turn.transposed || !target_starts_along_rows(turn, spans);
    ShortCut cut = {.spans = spans, .result = result, .planes = planes};
    if (reduction(target) >= MIN_FOLDED_REDUCTION) {
        ShortCut folded = cut;
        folded.skips_clipping = true, folded.overshoots[0] = overshoots, folded.overshoots[1] = overshoots && reordered;
        if (!decoder_fold(decoder, target, spans, filter, 1, result, folded.loss)) return false;
        if (!budget_fears_clipping(decoder, planes) && !risk_shows(decoder, &folded)) return true;
    }
    if (!render_stepwise(decoder, planes, planes, spans, filter, result)) return false;
    ShortCut luma = cut;
    luma.skips_clipping = true;
    if (planes < components && risk_shows(decoder, &luma) &&
        !render_stepwise(decoder, components, planes, spans, filter, result))
        return false;
    cut.overshoots[0] = cut.overshoots[1] = true;
    return !(overshoots && reordered && risk_shows(decoder, &cut));
}

static size_t result_size(const Header *header, const Target *target) {
    return plane_count(header, target) * target_plane_size(target);
}

bool decoder_decode(Decoder *decoder, Bytes file, int orientation, Filter filter, const Target *targets, int count) {
    Turn turn = TURNS[orientation];
    const Header *header = &decoder->header;
    if (!header_read(&decoder->header, file, true)) return false;
    size_t size = 0;
    for (int i = 0; i < count; i++) {
        if (!takes_target(header, &targets[i], turn)) return false;
        size += result_size(header, &targets[i]);
    }
    if (!(header->progressive ? progressive_open(decoder) : baseline_open(decoder))) return false;
    uint8_t *results = scratch(decoder, RESULT_BUFFER, size + EDGE_RUN), *result = results;
    if (!results) return false;
    for (int i = 0; i < count; result += result_size(header, &targets[i++]))
        if (!render(decoder, &targets[i], turn, filter, result)) return false;
    for (int i = 0; i < count; results += result_size(header, &targets[i++]))
        target_place(results, plane_count(header, &targets[i]), turn, &targets[i]);
    return true;
}
