/* The stepwise route: decodes to pixels, a strip at a time, and resizes those. */
#include "stepwise.h"

#include "pixels.h"

bool stepwise_resize(Decoder *decoder, const Index *index, int source_planes, Resizer *resizers, int count,
                     bool exact) {
    Area area;
    PixelSource source;
    Words *strip = resizers_strip(decoder->resizing, resizers, count, &area);
    if (!strip || !pixels_open(decoder, &source, index, source_planes, area)) return false;
    source.exact = exact;
    for (int i = 0; i < count; i++) resizers[i].origin = source.top;
    for (int top = source.top; top < area.bottom; top += STRIP) {
        pixels_make_strip(decoder, &source, top, resizers->planes, strip);
        for (int i = 0; i < count; i++) resizer_feed(decoder->resizing, &resizers[i], strip, source.left, top);
    }
    return !(source.window && source.window->damaged);
}
