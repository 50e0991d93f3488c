/* A new kind of step is a kernel, a line of `KERNELS`, and a case in `room_for` if it needs scratch memory. */
#include "steps.h"

#include "../common/aligned.h"
#include "effects.h"
#include "enhance.h"
#include "filters.h"
#include "resample.h"
#include "tones.h"
#include "warp.h"
#include "window.h"

static bool grow(Memory *memory, ptrdiff_t size) {
    void *bytes;
    if (posix_memalign(&bytes, CACHE_LINE, (size_t)size)) return false;
    free_aligned(memory->bytes);
    *memory = (Memory){bytes, size};
    return true;
}

INLINE bool reserve(Memory *memory, ptrdiff_t size) { return size <= memory->size || grow(memory, size); }

/* Makes the planes that are not in use the canvas's own, with the margins that a shift needs. */
INLINE uint8_t *turn_over(Canvas *canvas, Shape shape) {
    ptrdiff_t margin = (shift_margin(shape) / CACHE_LINE + 1) * CACHE_LINE;
    Memory *planes = &canvas->planes[canvas->holder = !canvas->holder];
    if (!reserve(planes, image_bytes(shape) + 2 * margin)) return NULL;
    canvas->shape = shape, canvas->pixels = planes->bytes + margin;
    return planes->bytes + margin;
}

/* A stored image has no margins, and may not be written to. */
INLINE bool own_pixels(Canvas *canvas) {
    if (canvas->holder >= 0) return true;
    const uint8_t *stored = canvas->pixels;
    uint8_t *copy = turn_over(canvas, canvas->shape);
    return copy && memcpy(copy, stored, (size_t)image_bytes(canvas->shape));
}

INLINE bool is_idle(Shape shape, const Step *step) {
    switch (step->kind) {
    case ERASE: return true; /* It acts on the output. */
    case SHIFT: return is_worth_skipping(shape, &step->shift);
    case SATURATION:
    case HUE:
    case ENHANCE_COLOUR:
    case HSV_HUE: return shape.channels == 1;
    default: return step->kind <= NOTHING || step->kind >= KINDS;
    }
}

INLINE Shape shape_after(Shape shape, const Step *step) {
    if (step->kind == GREY_LEVELS) shape.channels = step->values[0] == 1 ? 1 : 3;
    if (step->kind <= RESIZE && step->warp.width) {
        shape.width = (ptrdiff_t)clamp(step->warp.width, 0, MAX_SIDE + 1);
        shape.height = (ptrdiff_t)clamp(step->warp.height, 0, MAX_SIDE + 1);
    }
    return shape;
}

INLINE bool is_allowed(Shape shape) {
    return shape.width && shape.height && shape.width <= MAX_SIDE && shape.height <= MAX_SIDE &&
           (int64_t)shape.width * shape.height <= MAX_AREA;
}

INLINE ptrdiff_t room_for(int64_t kind, Shape from, Shape to) {
    switch (kind) {
    case AFFINE:
    case WARP: return warp_room(from);
    case RESAMPLE: return resample_room(from);
    case WINDOW:
    case RESIZE: return picks_room(to);
    case SHIFT: return shift_margin(from);
    case BLUR: return blur_room(from);
    case BOX_BLUR: return box_blur_room(from);
    case ENHANCE_CONTRAST:
    case ENHANCE_COLOUR:
    case ENHANCE_SHARPNESS: return plane_bytes(from);
    default: return 0;
    }
}

#define AREA plane_bytes(from)
#define AMOUNT ((int16_t)step->values[0])
#define EACH_PLANE for (ptrdiff_t at = 0; at < image_bytes(from); at += AREA)

/* Each kind, and how it writes `out` from `in`. */
#define KERNELS(X)                                                                                                     \
    X(AFFINE, warp_image(from, to, &step->warp, NEAREST, in, out, room, fast))                                         \
    X(WARP, warp_image(from, to, &step->warp, BILINEAR, in, out, room, fast))                                          \
    X(RESAMPLE, resample_image(from, to, &step->warp, in, out, room, fast))                                            \
    X(WINDOW, cut_window(from, to, &step->window, in, out, room))                                                      \
    X(RESIZE, resize_nearest(from, to, in, out, room))                                                                 \
    X(SHIFT, shift_image(from, &step->shift, in, out, room, fast))                                                     \
    X(COLOUR_MATRIX, recolour(from, &step->colour, in, out, fast))                                                     \
    X(BRIGHTNESS, blend_with_level(from, 0, AMOUNT, in, out))                                                          \
    X(CONTRAST, blend_with_level(from, (uint8_t)((mean_grey(from, in) + 128) >> 8), AMOUNT, in, out))                  \
    X(SATURATION, saturate(AREA, AMOUNT, in, out))                                                                     \
    X(HUE, turn_hue(AREA, AMOUNT, in, out))                                                                            \
    X(SHARPNESS, EACH_PLANE sharpen_plane(from, AMOUNT, in + at, out + at))                                            \
    X(POSTERIZE, posterize(from, (uint8_t)AMOUNT, in, out))                                                            \
    X(SOLARIZE, solarize(from, (uint8_t)AMOUNT, in, out))                                                              \
    X(SOLARIZE_ADD, solarize_add(from, (uint8_t)AMOUNT, in, out))                                                      \
    X(STRETCH, EACH_PLANE stretch_plane(AREA, in + at, out + at))                                                      \
    X(AUTOCONTRAST, EACH_PLANE autocontrast_plane(AREA, in + at, out + at, fast))                                      \
    X(EQUALIZE, EACH_PLANE equalize_plane(AREA, in + at, out + at, fast))                                              \
    X(BLUR, blur_image(from, step->values, in, out, room, fast))                                                       \
    X(BOX_BLUR, EACH_PLANE box_blur_plane(from, make_box(step->values), in + at, out + at, room))                      \
    X(GREY_LEVELS, make_grey(from, to, step->values[1], in, out))                                                      \
    X(ENHANCE_BRIGHTNESS, enhance_from_level(image_bytes(from), 0, make_enhancement(step->values), in, out))           \
    X(ENHANCE_CONTRAST, enhance_contrast(from, make_enhancement(step->values), in, out, room))                         \
    X(ENHANCE_COLOUR, enhance_colour(from, make_enhancement(step->values), in, out, room))                             \
    X(ENHANCE_SHARPNESS, EACH_PLANE enhance_sharpness(from, make_enhancement(step->values), in + at, out + at, room))  \
    X(HSV_HUE, turn_hsv_hue(AREA, (uint8_t)AMOUNT, in, out))

/* Each gets functions of its own, a plain and a fast one. In one long switch, GCC leaves most loops unvectorised. */
#define UNUSED __attribute__((unused))
#define PARAMETERS                                                                                                     \
    UNUSED const Step *step, Shape from, UNUSED Shape to, const uint8_t *restrict in, uint8_t *restrict out,           \
        UNUSED void *restrict room
#define DEFINE(kind, call)                                                                                             \
    static void plain_##kind(PARAMETERS) {                                                                             \
        UNUSED const bool fast = false;                                                                                \
        call;                                                                                                          \
    }                                                                                                                  \
    FAST static void fast_##kind(PARAMETERS) {                                                                         \
        UNUSED const bool fast = true;                                                                                 \
        call;                                                                                                          \
    }
#define ENTRY(kind, call) [kind] = {plain_##kind, fast_##kind},
KERNELS(DEFINE)
static void (*const kernels[KINDS][2])(PARAMETERS) = {KERNELS(ENTRY)};

Outcome canvas_run(Canvas *canvas, Shape shape, const uint8_t *image, const Step *steps, ptrdiff_t count) {
    canvas->shape = shape, canvas->pixels = image, canvas->holder = -1;
    for (const Step *step = steps; count--; step++) {
        if (is_idle(canvas->shape, step)) continue;
        Shape from = canvas->shape, to = shape_after(from, step);
        if (!is_allowed(from) || !is_allowed(to)) return WRONG_SHAPE;
        if ((step->kind == SHIFT || step->kind == FILL) && !own_pixels(canvas)) return NO_MEMORY;
        if (step->kind == FILL) {
            fill_box(from, step->box, step->warp.fill, (uint8_t *)canvas->pixels);
            continue;
        }
        const uint8_t *in = canvas->pixels;
        uint8_t *out = turn_over(canvas, to);
        if (!out || !reserve(&canvas->room, room_for(step->kind, from, to))) return NO_MEMORY;
        if (step->kind != RESIZE || step->warp.mode == NEAREST_FILTER)
            kernels[step->kind][canvas->fast](step, from, to, in, out, canvas->room.bytes);
        else if (!rescale_image(&canvas->rescaler, from, to, step->warp.mode, in, out, canvas->fast)) return NO_MEMORY;
    }
    return DONE;
}

void canvas_release(Canvas *canvas) {
    free_aligned(canvas->planes[0].bytes), free_aligned(canvas->planes[1].bytes), free_aligned(canvas->room.bytes);
    rescaler_free(canvas->rescaler);
}
