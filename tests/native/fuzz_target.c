/* libFuzzer's entry to the kernels; fuzz.py builds and runs it. The last 8 bytes of an input choose the targets. */
#include "jpeg/crop.h"
#include "jpeg/index.h"
#include "jpeg/survey.h"
#include "lines/lzw.h"
#include "lines/render.h"

enum { CHOICE_SIZE = 8, MAX_PIXELS = 1 << 22 };

static size_t size_of(const Target *target) { return (size_t)target->channels * target->height * target->width; }

static Decoder *new_decoder(Workspace *space, const uint8_t *choice) {
    *space = (Workspace){.fast = !(choice[7] & 1) && cpu_is_fast()};
    return decoder_new(space);
}

static Target new_target(const uint8_t *choice, int width, int height, int shrink) {
    Target target = {.channels = choice[1] & 4 ? 1 : 3, .box = {0, 0, (float)width, (float)height}};
    for (int axis = 0; axis < 2; axis++) {
        target.box[axis] = target.box[2 + axis] * (float)(choice[2 + axis] & 15) / 31;
        target.box[2 + axis] *= 1 - (float)(choice[2 + axis] >> 4) / 31;
        target.rect[axis] = choice[6] >> 2 * axis & 3;
        target.rect[2 + axis] = 1 + choice[4 + axis] / shrink;
    }
    target.width = target.rect[0] + target.rect[2], target.height = target.rect[1] + target.rect[3];
    target.pixels = calloc(size_of(&target), 1);
    return target;
}

/* Also checks that a target's bytes depend neither on its companion nor on what the decoder did before. */
static void fuzz_jpeg(Bytes file, const uint8_t *choice) {
    Header header;
    if (!header_read(&header, file, false)) return;
    if ((int64_t)header.width * header.height > MAX_PIXELS && file.end - file.start > 4096) return;
    int orientation = 1 + choice[0] % 8, filter = choice[1] % 4;
    int width = orientation > 4 ? header.height : header.width, height = orientation > 4 ? header.width : header.height;
    Target pair[2] = {new_target(choice, width, height, 2), new_target(choice, width, height, 12)};
    Target alone = new_target(choice, width, height, 12);
    Workspace space;
    Decoder *decoder = new_decoder(&space, choice);
    if (decoder_decode(decoder, file, orientation, filter, pair, 2)) {
        if (!decoder_decode(decoder, file, orientation, filter, &alone, 1)) abort();
        if (memcmp(alone.pixels, pair[1].pixels, size_of(&alone))) abort();
    }
    decoder_free(decoder);
    free(pair[0].pixels), free(pair[1].pixels), free(alone.pixels);
}

/* A view has no border, and with `isolated` a box of whole pixels. */
static Target new_view(const uint8_t *choice, int width, int height, int shrink) {
    Target view = new_target(choice, width, height, shrink);
    view.rect[0] = view.rect[1] = 0, view.width = view.rect[2], view.height = view.rect[3];
    view.pixels = realloc(view.pixels, size_of(&view));
    view.isolated = choice[6] & 16;
    for (int i = 0; i < 4 && view.isolated; i++) view.box[i] = (float)(int)view.box[i];
    return view;
}

/* Checks that a view's bytes depend neither on the index nor on its companion. Then it damages the index and the scan,
   and makes the checksum fit them, as only a crafted dataset would. */
static void fuzz_crops(uint8_t *data, size_t size, const uint8_t *choice) {
    Bytes file = {data, data + size}, none = {data, data};
    Workspace space;
    Decoder *decoder = new_decoder(&space, choice);
    const Header *header = &decoder->header;
    if (!header_read(&decoder->header, file, true) || (int64_t)header->width * header->height > MAX_PIXELS) {
        decoder_free(decoder);
        return;
    }
    Levels levels;
    bool sound = survey_read(decoder, &levels);
    for (int c = 0; c < 4 && sound; c++)
        if (!(levels.means[c] >= 0 && levels.means[c] < 256 && levels.squares[c] < 256 * 256)) abort();
    uint8_t *index = malloc(index_room(file) + 1);
    size_t used = sound && !header->progressive ? index_write(decoder, file, index) : 0;
    index = realloc(index, MAX(used, 1));
    Bytes stored = {index, index + used};
    int orientation = 1 + choice[0] % 8, filter = choice[1] % 4;
    int width = orientation > 4 ? header->height : header->width;
    int height = orientation > 4 ? header->width : header->height;
    uint8_t other[CHOICE_SIZE] = {0, choice[1], choice[4], choice[5], choice[2], choice[3], choice[6]};
    int shrink = choice[1] & 8 ? 12 : 2;
    Target pair[2] = {new_view(other, width, height, 8), new_view(choice, width, height, shrink)};
    Target alone = new_view(choice, width, height, shrink);
    if (crop_encoded(decoder, file, none, orientation, filter, pair, 2)) {
        if (!crop_encoded(decoder, file, stored, orientation, filter, &alone, 1)) abort();
        if (memcmp(alone.pixels, pair[1].pixels, size_of(&alone))) abort();
    }
    if (used) {
        size_t scan = (size_t)(header->scans[0].data.start - data);
        for (size_t i = choice[0] % used; i < used; i += 1 + choice[7] / 2) index[i] ^= data[size - 1 - i];
        if (choice[6] & 32) data[scan + choice[4] * (size - scan) / 256] ^= choice[5];
        index_seal(decoder, file, index, used);
        crop_encoded(decoder, file, stored, orientation, filter, pair, 2);
    }
    decoder_free(decoder);
    free(index), free(pair[0].pixels), free(pair[1].pixels), free(alone.pixels);
}

/* The file's first bytes describe lines, and the rest serve as their pixels and palette. Also checks that the portable
   code gives the same bytes as the vector code, where nothing is resized. */
static void fuzz_lines(const uint8_t *data, size_t size, const uint8_t *choice) {
    static const char *const NAMES[] = {"L", "LA", "RGB", "RGBA", "RGBX", "BGR", "BGRX", "planes"};
    if (size < 9) return;
    Lines lines = {.width = 1 + data[0],
                   .height = 1 + data[1] % 80,
                   .layout = data[2] % LAYOUTS,
                   .index_bits = data[3] % 16,
                   .filter_step = data[4] % 10,
                   .filter = data[5] % 7 - 1,
                   .background = {data[6], data[6], data[7]}};
    size_t palette_size = 256 * LAYOUT_BYTES[lines.layout];
    uint8_t *palette = memcpy(calloc(palette_size, 1), data, MIN(size, palette_size));
    ptrdiff_t length = (ptrdiff_t)lines_bytes(&lines, lines.width), start = 9;
    lines.stride = length + data[8] % 4;
    if (data[8] & 4) lines.stride = -lines.stride, start = (ptrdiff_t)size - length;
    if (lines_locate(&lines, NAMES[lines.layout], (Bytes){data, data + size}, start,
                     (Bytes){palette, palette + palette_size})) {
        uint8_t other[CHOICE_SIZE] = {0, choice[1], choice[4], choice[5], choice[2], choice[3], choice[6]};
        Target pair[2] = {new_view(other, lines.width, lines.height, 8),
                          new_target(choice, lines.width, lines.height, 4)};
        Target copies[2];
        AlphaRange alpha;
        bool copied = true;
        for (int i = 0; i < 2; i++) {
            Workspace space = {.fast = i && cpu_is_fast()};
            if (i == (choice[7] & 1))
                render_lines(&space, &lines, choice[1] % 4, pair + choice[0] % 2, 2 - choice[0] % 2, &alpha);
            copies[i] = (Target){NULL,
                                 pair->channels,
                                 lines.rows,
                                 lines.width,
                                 {0, 0, (float)lines.width, (float)lines.rows},
                                 {0, 0, lines.width, lines.rows}};
            copies[i].pixels = malloc(size_of(&copies[i]));
            copied &= render_lines(&space, &lines, BOX, &copies[i], 1, &alpha);
            workspace_trim(&space, 0);
        }
        if (copied && memcmp(copies[0].pixels, copies[1].pixels, size_of(copies))) abort();
        free(pair[0].pixels), free(pair[1].pixels), free(copies[0].pixels), free(copies[1].pixels);
    }
    free(palette);
}

static void fuzz_lzw(Bytes data, const uint8_t *choice) {
    size_t size = 1 + choice[0] + 256 * (size_t)choice[1];
    uint8_t *out = malloc(size);
    lzw_expand(data, out, size);
    free(out);
}

/* In fuzz_batch.c, since the names of those kernels' headers clash with these. */
void fuzz_batch(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size <= CHOICE_SIZE) return 0;
    size -= CHOICE_SIZE;
    /* A copy of its own, so that the sanitizer sees a read just past the file. */
    uint8_t *file = memcpy(malloc(size), data, size);
    fuzz_jpeg((Bytes){file, file + size}, data + size);
    if (size < 2 || file[0] != 0xFF || file[1] != 0xD8) fuzz_lines(file, size, data + size);
    fuzz_lzw((Bytes){file, file + size}, data + size);
    fuzz_crops(file, size, data + size);
    if (file[0] == 'S') fuzz_batch(file, size);
    free(file);
    return 0;
}
