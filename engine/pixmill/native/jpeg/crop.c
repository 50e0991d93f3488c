/* Runs the stages for the views of one sample. They share its strips of pixels, so each block is decoded once. */
#include "crop.h"

#include "baseline.h"
#include "pixels.h"
#include "progressive.h"
#include "stepwise.h"

static bool open_resizers(Decoder *decoder, Resizer *resizers, Turn *turns, int orientation, const Target *targets,
                          int count) {
    const Header *header = &decoder->header;
    int planes = MIN(header->component_count, targets->channels);
    for (int i = 0; i < count; i++) {
        Span spans[2];
        turns[i] = TURNS[orientation];
        if (!target_spans(&targets[i], header->width, header->height, turns[i], spans) ||
            !resizer_open(decoder->resizing, &resizers[i], i, spans, BILINEAR, planes))
            return false;
    }
    return resizers_aim(decoder->resizing, resizers, turns, targets, count);
}

static bool read_progressive(Decoder *decoder, const Resizer *resizers, int count) {
    int bottom = 0;
    for (int i = 0; i < count; i++) bottom = MAX(bottom, resizers[i].down.end);
    if (!progressive_open(decoder)) return false;
    for (int i = 0; i < decoder->header.component_count; i++) {
        Plane *plane = &decoder->planes[i];
        plane->rows = MIN(plane->rows, bottom / (8 * decoder->header.components[i].shrink_y) + 1);
        if (!progressive_read_component(decoder, i, NULL)) return false;
    }
    return true;
}

bool crop_encoded(Decoder *decoder, Bytes file, Bytes stored_index, int orientation, const Target *targets, int count) {
    const Header *header = &decoder->header;
    Resizer resizers[MAX_VIEWS];
    Turn turns[MAX_VIEWS];
    if (!pixels_takes(header, header->component_count) ||
        !open_resizers(decoder, resizers, turns, orientation, targets, count))
        return false;
    Index index;
    bool indexed = index_open(decoder, &index, file, stored_index);
    bool opened = header->progressive ? read_progressive(decoder, resizers, count)
                  : indexed           ? baseline_open_stream(decoder)
                                      : baseline_open(decoder);
    if (!opened || !stepwise_resize(decoder, indexed ? &index : NULL, header->component_count, resizers, count))
        return false;
    resizers_place(resizers, turns, targets, count);
    return true;
}
