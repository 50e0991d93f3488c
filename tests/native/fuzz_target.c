/* libFuzzer's entry to the kernels; fuzz.py builds and runs it. The last 8 bytes of an input choose the targets. */
#include "jpeg/decoder.h"
#include "png/unfilter.h"

enum { CHOICE_SIZE = 8, MAX_PIXELS = 1 << 22 };

static size_t size_of(const Target *target) { return (size_t)target->channels * target->height * target->width; }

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
    Decoder *decoder = decoder_new(choice[7] & 1);
    if (decoder_decode(decoder, file, orientation, filter, pair, 2)) {
        if (!decoder_decode(decoder, file, orientation, filter, &alone, 1)) abort();
        if (memcmp(alone.pixels, pair[1].pixels, size_of(&alone))) abort();
    }
    decoder_free(decoder);
    free(pair[0].pixels), free(pair[1].pixels), free(alone.pixels);
}

static void fuzz_png(const uint8_t *rows, size_t size, const uint8_t *choice) {
    Planes out = {.channels = choice[0] & 1 ? 3 : 1, .height = choice[2] % 8, .width = choice[3] % 32};
    out.pixels = malloc(out.channels * out.height * out.width + 1);
    png_unfilter(rows, size, choice[1] & 1 ? 3 : 1, out);
    free(out.pixels);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size <= CHOICE_SIZE) return 0;
    size -= CHOICE_SIZE;
    /* A copy of its own, so that the sanitizer sees a read just past the file. */
    uint8_t *file = memcpy(malloc(size), data, size);
    fuzz_jpeg((Bytes){file, file + size}, data + size);
    fuzz_png(file, size, data + size);
    free(file);
    return 0;
}
