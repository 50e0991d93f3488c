/* Runs any program of steps in the batch kernel, and finds the runs of a mask. */
#include <stdlib.h>
#include <string.h>

#include "batch/steps.h"
#include "masks/samples.h"

enum { HEAD = 4, STEP_BYTES = 24, MOST_STEPS = 6 };

/* Each number is a byte and a shift, so that values of every size are likely. */
static Step read_step(const uint8_t *bytes) {
    Step step = {.kind = bytes[0] % (KINDS + 1)};
    for (int i = 0; i < 11; i++) {
        int shift = bytes[2 + 2 * i] & 128 ? bytes[2 + 2 * i] & 63 : 0;
        step.values[i] = (int64_t)((uint64_t)(int8_t)bytes[1 + 2 * i] << shift);
    }
    if (bytes[23] & 7) step.warp.mode &= 7, step.warp.width = bytes[19] % 140, step.warp.height = 1 + bytes[21] % 70;
    if (step.kind <= RESAMPLE && (bytes[23] & 24) == 0) /* Whole lines have kernels of their own. */
        step.warp.x[0] = (int64_t)1 << (step.kind == AFFINE ? 16 : 40), step.warp.y[0] = 0;
    return step;
}

static void fuzz_runs(uint8_t *samples, Shape shape, ptrdiff_t item) {
    ptrdiff_t width = shape.width / item;
    Plane plane = {samples, width, shape.height, item, item, width * item};
    Runs runs = {0};
    if (width && runs_find(&runs, &plane)) runs_tally(&runs, &plane);
    free(runs.numbers), free(runs.tallies);
}

void fuzz_batch(const uint8_t *data, size_t size) {
    if (size < HEAD + STEP_BYTES) return;
    Shape stored = {data[1] & 1 ? 1 : 3, 1 + data[2] % 50, 1 + data[3] % 150};
    size_t bytes = (size_t)(stored.channels * stored.height * stored.width);
    uint8_t *image = malloc(bytes);
    for (size_t i = 0; i < bytes; i++) image[i] = data[i % size];
    Step steps[MOST_STEPS];
    ptrdiff_t count = 0;
    for (size_t at = HEAD; count < MOST_STEPS && at + STEP_BYTES <= size; at += STEP_BYTES)
        steps[count++] = read_step(data + at);

    Canvas canvas = {0}; /* This run of the portable code also finds the output's shape. */
    if (canvas_run(&canvas, stored, image, steps, count) == DONE) {
        static const float terms[3] = {1, 2, 3};
        int64_t row = 0;
        Mix mix = {steps->values[4], steps->box};
        Shape shape = canvas.shape;
        Batch batch = {stored, shape, image, 0, &row, 1, steps, count, data[1] & 2 ? &mix : NULL, terms, terms};
        batch.channels_last = data[1] & 4;
        batch.out = malloc((size_t)(shape.channels * shape.height * shape.width) * sizeof(float));
        if (batch_assemble(&batch, false) != DONE) abort();
        free(batch.out);
    }
    canvas_release(&canvas);
    fuzz_runs(image, stored, 1 << (data[1] >> 3) % 3);
    free(image);
}
