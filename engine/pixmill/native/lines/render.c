/* Feeds lines to the resizer, a strip at a time, while they are in cache. */
#include "render.h"

#define UNTURNED TURNS[1]

/* Planes of an area's pixels. A line may be read for two strips past its end. */
typedef struct {
    uint8_t *levels;
    Area area;
    size_t planes, pitch, plane_size;
} Picture;

/* Makes a strip from the STRIP lines that begin at `levels`. */
INLINE void strip_of_rows(bool fast, const Picture *picture, const uint8_t *levels, Words *strip) {
    size_t planes = picture->planes, pitch = picture->pitch, width = picture->area.right - picture->area.left;
    for (size_t plane = 0; plane < planes; plane++, levels += picture->plane_size) {
        Words *out = strip + 2 * plane;
        for (size_t x = 0; x < width; x += 2 * STRIP) {
            Words rows[STRIP], pairs[STRIP];
            UNROLLED (y, STRIP) rows[y] = *(const LooseWords *)(levels + y * pitch + x);
            transpose_words(fast, rows, pairs);
            for (int i = 0; i < STRIP; i++, out += 2 * planes) {
                Words columns[2];
                columns[LOW] = (pairs[i] & 255) - 128, columns[!LOW] = (pairs[i] >> 8 & 255) - 128;
                write_pair(fast, columns, out);
            }
        }
    }
}

/* Makes a strip of the transposed picture, from `height` lines of the STRIP columns that begin at `levels`. */
INLINE void strip_of_columns(bool fast, const Picture *picture, const uint8_t *levels, int height, Words *strip) {
    for (int y = 0; y < height; y += 2, levels += 2 * picture->pitch)
        for (size_t plane = 0; plane < picture->planes; plane++, strip += 2) {
            Words lines[2];
            UNROLLED (i, 2) {
                HalfOctets bytes =
                    (HalfOctets) * (const LooseHalf *)(levels + plane * picture->plane_size + i * picture->pitch);
                lines[i] = __builtin_convertvector(bytes, Words) - 128;
            }
            write_pair(fast, lines, strip);
        }
}

FAST static void strip_of_rows_fast(const Picture *picture, const uint8_t *levels, Words *strip) {
    strip_of_rows(true, picture, levels, strip);
}

FAST static void strip_of_columns_fast(const Picture *picture, const uint8_t *levels, int height, Words *strip) {
    strip_of_columns(true, picture, levels, height, strip);
}

/* Resizes a picture that is whole in memory, down its columns first. */
static bool feed_sideways(Workspace *space, const Picture *picture, Resizer *resizer) {
    Area area; /* with x and y exchanged */
    Words *strip = resizers_strip(space, resizer, 1, &area);
    if (!strip) return false;
    int first = area.left & ~1, height = area.right - first;
    const uint8_t *line = picture->levels + (first - picture->area.top) * picture->pitch;
    for (int x = resizer->origin = area.top & ~1; x < area.bottom; x += STRIP) {
        const uint8_t *levels = line + (x - picture->area.left);
        if (space->fast) strip_of_columns_fast(picture, levels, height, strip);
        else strip_of_columns(false, picture, levels, height, strip);
        resizer_feed(space, resizer, strip, first, x);
    }
    return true;
}

/* A box of whole pixels that has its target's size needs no filter. */
static bool is_copy(const Span spans[2]) {
    for (const Span *span = spans; span < spans + 2; span++)
        if (span->start != floorf(span->start) || span->stop != span->start + (float)span->outputs) return false;
    return true;
}

static bool copy_box(Workspace *space, const Lines *lines, const Target *target, AlphaRange *alpha) {
    Area area = {(int)target->box[0], (int)target->box[1], (int)target->box[2], (int)target->box[3]};
    size_t pitch = target->width, plane_size = pitch * target->height;
    uint8_t *out = target->pixels + target->rect[1] * pitch + target->rect[0];
    Reader reader;
    if (!reader_open(&reader, space, lines, area, reader_planes(lines, target->channels))) return false;
    for (int y = area.top; y < area.bottom; y++, out += pitch) {
        if (!reader_line(&reader, y, out, plane_size)) return false;
        for (int i = reader.planes; i < target->channels; i++) memcpy(out + i * plane_size, out, reader.width);
    }
    *alpha = reader.alpha;
    return true;
}

/* The views of one image. Pillow clips between its two passes, so where a filter overshoots, their order shows. A view
   that Pillow would begin down the columns is `sideways`: its resizer takes the transposed image. */
typedef struct {
    Resizer resizers[MAX_VIEWS];
    Turn turns[MAX_VIEWS];
    bool any_sideways;
    int count, widest_taps;
    Area area;
} Views;

static bool add_view(Workspace *space, Views *views, const Span spans[2], Filter filter, int planes) {
    int number = views->count++;
    bool sideways = filter_overshoots(filter) && !target_starts_along_rows(UNTURNED, spans);
    Resizer *resizer = &views->resizers[number];
    if (!resizer_open(space, resizer, number, (Span[]){spans[sideways], spans[!sideways]}, filter, planes))
        return false;
    views->turns[number] = (Turn){.transposed = sideways}, views->any_sideways |= sideways;
    const Taps *across = sideways ? &resizer->down : &resizer->across,
               *down = sideways ? &resizer->across : &resizer->down;
    views->area = area_around(views->area, (Area){across->start & ~1, down->start & ~1, across->end, down->end});
    views->widest_taps = MAX(views->widest_taps, across->pairs);
    return true;
}

/* Reads the area. It is kept whole only if a view needs it sideways, and otherwise a strip at a time. */
static bool feed_rows(Workspace *space, Reader *reader, Views *views, Picture *picture) {
    Area area = views->area;
    int width = area.right - area.left;
    size_t height = views->any_sideways ? round_up(area.bottom - area.top, STRIP) : STRIP;
    /* With an odd number of cache lines, the lines of a strip do not evict each other. */
    size_t pitch = (size_t)round_up(width + STRIP, 64) | 64;
    *picture = (Picture){NULL, area, reader->planes, pitch, pitch * height};
    picture->levels = buffer_reserve(&space->stores[PIXELS_STORE], picture->planes * picture->plane_size);
    Words *strip = workspace_strip(space, width, views->widest_taps);
    if (!picture->levels || !strip) return false;
    for (int i = 0; i < views->count; i++) views->resizers[i].origin = area.top;
    for (int top = area.top; top < area.bottom; top += STRIP) {
        uint8_t *levels = picture->levels + (top - area.top) % height * pitch;
        for (int y = top; y < MIN(top + STRIP, area.bottom); y++)
            if (!reader_line(reader, y, levels + (y - top) * pitch, picture->plane_size)) return false;
        if (views->count == 1 && views->any_sideways) continue;
        if (space->fast) strip_of_rows_fast(picture, levels, strip);
        else strip_of_rows(false, picture, levels, strip);
        for (int i = 0; i < views->count; i++)
            if (!views->turns[i].transposed) resizer_feed(space, &views->resizers[i], strip, area.left, top);
    }
    return true;
}

bool render_lines(Workspace *space, const Lines *lines, Filter filter, const Target *targets, int count,
                  AlphaRange *alpha) {
    int planes = reader_planes(lines, targets->channels);
    Views views;
    views.count = views.widest_taps = 0, views.any_sideways = false, views.area = NO_AREA;
    for (int i = 0; i < count; i++) {
        Span spans[2];
        if (!target_spans(&targets[i], lines->width, lines->height, UNTURNED, spans)) return false;
        if (count == 1 && is_copy(spans)) return copy_box(space, lines, targets, alpha);
        if (!add_view(space, &views, spans, filter, planes)) return false;
    }
    Reader reader;
    Picture picture;
    if (!resizers_aim(space, views.resizers, views.turns, targets, count) ||
        !reader_open(&reader, space, lines, views.area, planes) || !feed_rows(space, &reader, &views, &picture))
        return false;
    for (int i = 0; i < count; i++)
        if (views.turns[i].transposed && !feed_sideways(space, &picture, &views.resizers[i])) return false;
    resizers_place(views.resizers, views.turns, targets, count);
    *alpha = reader.alpha;
    return true;
}
