/* Runs the stages for one file and its targets. */
#include "pixels.h"

/* With fewer source pixels than this to an output pixel, most coefficients are needed anyway. */
#define MIN_FOLDED_REDUCTION 6.0f
#define MAX_KEPT_SCRATCH ((size_t)48 << 20)

/* How to get from stored to upright: transpose first, then flip. */
typedef struct {
    bool transposed, flip_x, flip_y;
} Turn;

typedef struct {
    float *samples;
    Colours colours;
} Result;

static const Turn TURNS[9] = {
    [2] = {false, true, false}, [3] = {false, true, true}, [4] = {false, false, true}, [5] = {true, false, false},
    [6] = {true, true, false},  [7] = {true, true, true},  [8] = {true, false, true},
};

static bool cpu_is_fast(void) {
#if HAS_AVX2
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && __builtin_cpu_supports("bmi2");
#else
    return false;
#endif
}

Decoder *decoder_new(bool portable) {
    Decoder *decoder = calloc(1, sizeof *decoder);
    if (!decoder) return NULL;
    decoder->fast = !portable && cpu_is_fast();
    weights_init(decoder);
    return decoder;
}

static void trim_scratch(Decoder *decoder, size_t allowed) {
    size_t held = 0;
    for (int i = 0; i < BUFFER_COUNT; i++) held += decoder->buffers[i].capacity;
    for (int i = 0; i < BUFFER_COUNT && held >= allowed; i++) buffer_release(&decoder->buffers[i]);
}

void decoder_free(Decoder *decoder) {
    if (decoder) trim_scratch(decoder, 0);
    free(decoder);
}

/* The target's extent along the stored x axis (0) or y axis (1). */
static Span stored_span(const Header *header, const Target *target, Turn turn, int axis) {
    int upright = axis ^ turn.transposed;
    return (Span){axis ? header->height : header->width, target->rect[2 + upright], target->box[upright],
                  target->box[2 + upright], upright ? turn.flip_y : turn.flip_x};
}

static float reduction(const Target *target) {
    const float *box = target->box;
    return (box[2] - box[0]) * (box[3] - box[1]) / ((float)target->rect[2] * (float)target->rect[3]);
}

/* Where nothing is resized, the caller wants Pillow's very pixels. */
static bool takes_target(const Header *header, const Target *target, Turn turn) {
    bool resized = false;
    for (int axis = 0; axis < 2; axis++) {
        Span span = stored_span(header, target, turn, axis);
        if (!(span.start >= 0 && span.stop - span.start >= 1 && span.stop <= (float)span.size)) return false;
        resized |= span.stop - span.start != (float)span.outputs;
    }
    return resized;
}

static int plane_count(const Header *header, const Target *target) {
    return MIN(header->component_count, target->channels);
}

static size_t plane_floats(const Target *target) {
    return (size_t)round_up(target->rect[2], STRIP) * round_up(target->rect[3], STRIP);
}

static bool build_axes(Decoder *decoder, int index, const Target *target, Turn turn, Filter filter, Axis axes[2]) {
    const Component *component = &decoder->header.components[index];
    /* libjpeg interpolates chroma only where no axis is subsampled by more than two. */
    bool smooth = component->shrink_x <= 2 && component->shrink_y <= 2;
    for (int axis = 0; axis < 2; axis++) {
        int shrink = axis ? component->shrink_y : component->shrink_x;
        bool is_built = index && shrink == (axis ? component[-1].shrink_y : component[-1].shrink_x) &&
                        smooth == (component[-1].shrink_x <= 2 && component[-1].shrink_y <= 2);
        Span span = stored_span(&decoder->header, target, turn, axis);
        Buffer *store = &decoder->buffers[AXIS_BUFFERS + axis];
        if (!is_built && !weights_for_blocks(decoder, store, &axes[axis], span, filter, shrink, smooth && shrink == 2))
            return false;
    }
    return true;
}

static bool render_folded(Decoder *decoder, const Target *target, Turn turn, Filter filter, float *result) {
    Axis axes[2];
    for (int i = 0; i < plane_count(&decoder->header, target); i++, result += plane_floats(target)) {
        float gain[64];
        if (!build_axes(decoder, i, target, turn, filter, axes)) return false;
        budget_gains(&axes[0], &axes[1], gain);
        if (decoder->header.progressive && !progressive_read_component(decoder, i, gain)) return false;
        const Plane *plane = &decoder->planes[i];
        int last = decoder->header.progressive ? plane->last : baseline_last_position(plane, gain);
        if (!folded_resize(decoder, i, last, &axes[0], &axes[1], turn.transposed, result)) return false;
    }
    return true;
}

static bool render_stepwise(Decoder *decoder, const Target *target, Turn turn, Filter filter, float *result) {
    Axis axes[2];
    for (int axis = 0; axis < 2; axis++) {
        Span span = stored_span(&decoder->header, target, turn, axis);
        if (!weights_for_pixels(decoder, &decoder->buffers[AXIS_BUFFERS + axis], &axes[axis], span, filter))
            return false;
    }
    return stepwise_resize(decoder, plane_count(&decoder->header, target), &axes[0], &axes[1], turn.transposed, result);
}

/* A progressive file's energies are known only once it is read, so the folded route is judged after it has run. */
static bool render(Decoder *decoder, const Target *target, Turn turn, Filter filter, Result *result) {
    int planes = plane_count(&decoder->header, target);
    if (reduction(target) >= MIN_FOLDED_REDUCTION) {
        result->colours = planes == 1 ? GREY : YCBCR;
        if (!render_folded(decoder, target, turn, filter, result->samples)) return false;
        if (!budget_fears_clipping(decoder, planes)) return true;
    }
    result->colours = planes == 1 ? GREY : RGB;
    return pixels_takes(&decoder->header, planes) && render_stepwise(decoder, target, turn, filter, result->samples);
}

static bool decode_targets(Decoder *decoder, Bytes file, Turn turn, Filter filter, const Target *targets, int count) {
    const Header *header = &decoder->header;
    if (!header_read(&decoder->header, file, true)) return false;
    size_t floats = 0;
    for (int i = 0; i < count; i++) {
        if (!takes_target(header, &targets[i], turn)) return false;
        floats += plane_count(header, &targets[i]) * plane_floats(&targets[i]);
    }
    if (!(header->progressive ? progressive_open(decoder) : baseline_open(decoder))) return false;
    float *samples = scratch(decoder, RESULT_BUFFER, floats * sizeof *samples + count * sizeof(Result));
    if (!samples) return false;
    Result *results = (Result *)(samples + floats);
    for (int i = 0; i < count; i++) {
        results[i].samples = samples;
        samples += plane_count(header, &targets[i]) * plane_floats(&targets[i]);
        if (!render(decoder, &targets[i], turn, filter, &results[i])) return false;
    }
    for (int i = 0; i < count; i++)
        colour_write(decoder, results[i].samples, results[i].colours, turn.flip_x, turn.flip_y, &targets[i]);
    return true;
}

bool decoder_decode(Decoder *decoder, Bytes file, int orientation, Filter filter, const Target *targets, int count) {
    bool done = decode_targets(decoder, file, TURNS[orientation], filter, targets, count);
    trim_scratch(decoder, MAX_KEPT_SCRATCH);
    return done;
}
