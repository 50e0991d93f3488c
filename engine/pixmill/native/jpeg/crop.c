/* Runs the stages for the views of one sample. A view's route depends on the file and on that view alone. */
#include "crop.h"

#include "../lines/render.h"
#include "baseline.h"
#include "pixels.h"
#include "progressive.h"
#include "risk.h"
#include "stepwise.h"

/* The folded route repays its judge in a box of so many pixels, with so many of them to each pixel of the view. */
#ifdef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION
enum { MIN_FOLDED_PIXELS = 1 << 10, MIN_FOLDED_REDUCTION = 4 }; /* The fuzzer's images are small. */
#else
enum { MIN_FOLDED_PIXELS = 1 << 19, MIN_FOLDED_REDUCTION = 12 };
#endif
/* A bilinear filter lets fine detail through, which costs much to read and adds little but aliasing, so a crop may drop
   more than a row. But a regular pattern adds up over all blocks under the filter, so not at great reductions. */
#define MAX_ALLOWANCE 3.0f
#define ALLOWANCE_TIMES_REDUCTION 768.0f

/* What the views of a sample share. */
typedef struct {
    Decoder *decoder;
    const Index *index; /* or NULL */
    Turn turn;
    Filter filter;
    int planes;
} Source;

typedef struct {
    Span spans[2];
    Area area;       /* the stored pixels that it reads */
    float reduction; /* stored pixels to a pixel of the view */
    bool is_large;   /* it tries the folded route first */
    bool reordered;  /* the filter overshoots, and Pillow would begin with the stored columns */
} View;

static bool plan_view(const Source *source, const Target *target, View *view) {
    const Header *header = &source->decoder->header;
    const Span *spans = view->spans;
    if (!target_spans(target, header->width, header->height, source->turn, view->spans)) return false;
    Resize across = plan_resize(spans[0], source->filter), down = plan_resize(spans[1], source->filter);
    view->area = (Area){find_reach(&across, 0).first, find_reach(&down, 0).first,
                        find_reach(&across, spans[0].outputs - 1).end, find_reach(&down, spans[1].outputs - 1).end};
    float pixels = (spans[0].stop - spans[0].start) * (spans[1].stop - spans[1].start);
    view->reduction = (float)(across.scale * down.scale);
    view->is_large = !header->progressive && pixels >= MIN_FOLDED_PIXELS && view->reduction >= MIN_FOLDED_REDUCTION;
    view->reordered = filter_overshoots(source->filter) && !target_starts_along_rows(source->turn, spans);
    return true;
}

/* The MCUs that hold an area, and the chroma that is blended into its edges. */
static Area mcus_around(const Header *header, Area area) {
    int width = 8 * header->components[0].across, height = 8 * header->components[0].down;
    return (Area){MAX(area.left - 2, 0) / width, MAX(area.top - 2, 0) / height,
                  MIN(divide_up(area.right + 2, width), header->mcu_columns),
                  MIN(divide_up(area.bottom + 2, height), header->mcu_rows)};
}

static bool open_progressive(Decoder *decoder, const View *views, int count) {
    int bottom = 0;
    for (const View *view = views; view < views + count; view++)
        bottom = MAX(bottom, view->reordered && !view->spans->isolated ? decoder->header.height : view->area.bottom);
    if (!progressive_open(decoder)) return false;
    for (int i = 0; i < decoder->header.component_count; i++) {
        Plane *plane = &decoder->planes[i];
        plane->rows = MIN(plane->rows, bottom / (8 * decoder->header.components[i].shrink_y) + 1);
        if (!progressive_read_component(decoder, i, NULL)) return false;
    }
    return true;
}

/* Only the folded route needs to know where each block starts. */
static bool open_indexed(const Source *source, const View *views, int count) {
    Area area = NO_AREA;
    for (int i = 0; i < count; i++)
        if (views[i].is_large) area = area_around(area, views[i].area);
    Decoder *decoder = source->decoder;
    return baseline_open_stream(decoder) &&
           (!area.right || baseline_find_blocks(decoder, source->index, mcus_around(&decoder->header, area)));
}

/* False if the result would not be true enough. */
static bool crop_folded(const Source *source, const View *view, const Target *target) {
    Decoder *decoder = source->decoder;
    uint8_t *result = scratch(decoder, RESULT_BUFFER, source->planes * target_plane_size(target) + EDGE_RUN);
    ShortCut cut = {.spans = view->spans,
                    .result = result,
                    .planes = source->planes,
                    .skips_clipping = true,
                    .overshoots = {filter_overshoots(source->filter), view->reordered}};
    float allowance = MIN(MAX_ALLOWANCE, ALLOWANCE_TIMES_REDUCTION / view->reduction);
    baseline_focus(decoder, mcus_around(&decoder->header, view->area));
    if (!result || !decoder_fold(decoder, target, view->spans, source->filter, allowance, result, cut.loss) ||
        risk_shows_in_crop(decoder, &cut, source->filter))
        return false;
    target_place(result, source->planes, source->turn, target);
    return true;
}

/* The targets share strips of full-size pixels, so each block is decoded once. */
static bool crop_stepwise(const Source *source, Filter filter, const Target *targets, int count, bool exact) {
    Decoder *decoder = source->decoder;
    const Header *header = &decoder->header;
    Resizer resizers[MAX_VIEWS];
    Turn turns[MAX_VIEWS];
    for (int i = 0; i < count; i++) {
        Span spans[2];
        turns[i] = source->turn;
        if (!target_spans(&targets[i], header->width, header->height, turns[i], spans) ||
            !resizer_open(decoder->resizing, &resizers[i], i, spans, filter, source->planes))
            return false;
    }
    if (!resizers_aim(decoder->resizing, resizers, turns, targets, count) ||
        !stepwise_resize(decoder, source->index, header->component_count, resizers, count, exact))
        return false;
    resizers_place(resizers, turns, targets, count);
    return true;
}

/* Makes the upright image that Pillow would resize, which can then be resized in either order. */
static bool crop_upright(const Source *source, const View *view, Target target) {
    int sides[2];
    Target whole = {.channels = source->planes, .isolated = true};
    for (int axis = 0; axis < 2; axis++) {
        whole.box[axis] = target.isolated ? target.box[axis] : 0;
        whole.box[2 + axis] =
            target.isolated ? target.box[2 + axis] : (float)view->spans[axis ^ source->turn.transposed].size;
        whole.rect[2 + axis] = sides[axis] = (int)(whole.box[2 + axis] - whole.box[axis]);
        target.box[axis] -= whole.box[axis], target.box[2 + axis] -= whole.box[axis];
    }
    whole.width = sides[0], whole.height = sides[1];
    whole.pixels = scratch(source->decoder, RESULT_BUFFER, (size_t)source->planes * sides[0] * sides[1]);
    Lines lines = {whole.pixels, sides[0], sides[0], sides[1], sides[1], .layout = source->planes == 1 ? GREY : PLANES};
    AlphaRange alpha;
    return whole.pixels && crop_stepwise(source, BOX, &whole, 1, false) &&
           render_lines(source->decoder->resizing, &lines, source->filter, &target, 1, &alpha);
}

/* Targets that are made in one pass, with the area around them all and the sum of their own areas. */
typedef struct {
    Target targets[MAX_VIEWS];
    int count;
    Area around;
    int64_t pixels;
} Group;

static int64_t area_pixels(Area area) { return (int64_t)(area.right - area.left) * (area.bottom - area.top); }

static void group_add(Group *group, const Target *target, Area area) {
    group->around = group->count ? area_around(group->around, area) : area;
    group->pixels += area_pixels(area);
    group->targets[group->count++] = *target;
}

/* With an index, views that lie far apart are decoded one by one, which skips what lies between them. */
static bool crop_group(const Source *source, const Group *group, bool exact) {
    bool is_sparse = source->index && 4 * group->pixels < 3 * area_pixels(group->around);
    int step = is_sparse ? 1 : group->count;
    for (int i = 0; i < group->count; i += step)
        if (!crop_stepwise(source, source->filter, group->targets + i, step, exact)) return false;
    return true;
}

/* A patch is cut out and not resized, so it must have the very pixels of a full decode. */
static bool is_patch(const Target *target) {
    return target->isolated && target->box[2] - target->box[0] == (float)target->width &&
           target->box[3] - target->box[1] == (float)target->height;
}

bool crop_encoded(Decoder *decoder, Bytes file, Bytes stored_index, int orientation, Filter filter,
                  const Target *targets, int count) {
    const Header *header = &decoder->header;
    Source source = {decoder, NULL, TURNS[orientation], filter, MIN(header->component_count, targets->channels)};
    View views[MAX_VIEWS];
    if (!pixels_takes(header, header->component_count)) return false;
    for (int i = 0; i < count; i++)
        if (!plan_view(&source, &targets[i], &views[i])) return false;
    Index index;
    if (index_open(decoder, &index, file, stored_index)) source.index = &index;
    bool opened = header->progressive ? open_progressive(decoder, views, count)
                  : source.index      ? open_indexed(&source, views, count)
                                      : baseline_open(decoder);
    if (!opened) return false;
    Group resized = {0}, patches = {0};
    for (int i = 0; i < count; i++) {
        if (views[i].is_large && crop_folded(&source, &views[i], &targets[i])) continue;
        if (!views[i].reordered) group_add(is_patch(&targets[i]) ? &patches : &resized, &targets[i], views[i].area);
        else if (!crop_upright(&source, &views[i], targets[i])) return false;
    }
    return crop_group(&source, &resized, false) && crop_group(&source, &patches, true);
}
