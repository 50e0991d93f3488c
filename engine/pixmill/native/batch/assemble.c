/* Builds a training batch: augments, mixes and normalises each stored image.
   One image goes through all stages before the next starts, so that intermediate results stay in the CPU cache. */
#include <stdlib.h>

#include "effects.h"
#include "erase.h"
#include "steps.h"

enum { PREFETCH_BYTES = 4096, STREAM_BYTES = 2 << 20 };

/* MixUp and CutMix alternate between two canvases, so that the previous sample is still there to mix with. */
typedef struct {
    Canvas canvases[2];
    uint8_t *mixed;
} Scratch;

INLINE const uint8_t *stored_image(const Batch *batch, ptrdiff_t sample) {
    return batch->images + batch->rows[sample] * batch->stride;
}

INLINE Outcome augment(const Batch *batch, ptrdiff_t sample, Canvas *canvas) {
    const Step *steps = batch->step_count ? batch->steps + sample * batch->step_count : NULL;
    Outcome outcome = canvas_run(canvas, batch->stored, stored_image(batch, sample), steps, batch->step_count);
    return outcome == DONE && memcmp(&canvas->shape, &batch->shape, sizeof(Shape)) ? WRONG_SHAPE : outcome;
}

INLINE void emit_levels(const Batch *batch, const uint8_t *restrict image, uint8_t *restrict out) {
    ptrdiff_t area = batch->shape.height * batch->shape.width;
    if (batch->channels_last && batch->shape.channels == 3) {
        for (ptrdiff_t i = 0; i < area; i++)
            for (int c = 0; c < 3; c++) out[3 * i + c] = image[c * area + i];
    } else {
        memcpy(out, image, (size_t)image_bytes(batch->shape));
    }
}

INLINE void emit_floats(const Batch *batch, const uint8_t *restrict image, float *restrict out) {
    ptrdiff_t area = batch->shape.height * batch->shape.width;
    const float *restrict scale = batch->scale, *restrict bias = batch->bias;
    if (batch->channels_last && batch->shape.channels == 3) {
        for (ptrdiff_t i = 0; i < area; i++)
            for (int c = 0; c < 3; c++) out[3 * i + c] = (float)image[c * area + i] * scale[c] + bias[c];
    } else {
        for (ptrdiff_t c = 0; c < batch->shape.channels; c++)
            for (ptrdiff_t i = c * area; i < (c + 1) * area; i++) out[i] = (float)image[i] * scale[c] + bias[c];
    }
}

#if HAS_AVX2
/* Writes planar floats with non-temporal stores, so that the CPU need not read each output line first. */
FAST static void stream_floats(const Batch *batch, const uint8_t *image, float *out) {
    ptrdiff_t area = batch->shape.height * batch->shape.width;
    for (ptrdiff_t c = 0; c < batch->shape.channels; c++, image += area, out += area) {
        float scale = batch->scale[c], bias = batch->bias[c];
        ptrdiff_t i = 0;
        for (; i < area && (uintptr_t)(out + i) % sizeof(__m256); i++) out[i] = (float)image[i] * scale + bias;
        for (; i + 8 <= area; i += 8) {
            __m256 levels = _mm256_cvtepi32_ps(_mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i *)(image + i))));
            _mm256_stream_ps(out + i, levels * _mm256_set1_ps(scale) + _mm256_set1_ps(bias));
        }
        for (; i < area; i++) out[i] = (float)image[i] * scale + bias;
    }
}
#else
#define stream_floats emit_floats
#endif

INLINE void erase_output(const Batch *batch, ptrdiff_t sample) {
    float *out = (float *)batch->out + sample * image_bytes(batch->shape);
    for (ptrdiff_t i = sample * batch->step_count; i < (sample + 1) * batch->step_count; i++)
        if (batch->steps[i].kind == ERASE) erase_box(batch->shape, batch->channels_last, &batch->steps[i].erasure, out);
}

/* Prefetches the next image, and both ends of a later one to warm the TLB, since rows are read in random order. */
INLINE void prefetch(const Batch *batch, ptrdiff_t sample) {
    ptrdiff_t size = clamp(image_bytes(batch->stored), 1, PREFETCH_BYTES);
    if (sample + 4 < batch->count) {
        __builtin_prefetch(stored_image(batch, sample + 4));
        __builtin_prefetch(stored_image(batch, sample + 4) + size - 1);
    }
    if (sample + 1 < batch->count)
        for (ptrdiff_t at = 0; at < size; at += CACHE_LINE) __builtin_prefetch(stored_image(batch, sample + 1) + at);
}

INLINE Outcome run(const Batch *batch, Scratch *scratch, bool fast) {
    ptrdiff_t size = image_bytes(batch->shape);
    bool streams = fast && batch->scale && !batch->channels_last && 4 * size * batch->count >= STREAM_BYTES;
    Outcome outcome = batch->mixes ? augment(batch, batch->count - 1, &scratch->canvases[1]) : DONE;
    for (ptrdiff_t sample = 0; sample < batch->count && outcome == DONE; sample++) {
        int turn = batch->mixes ? sample & 1 : 0;
        if ((outcome = augment(batch, sample, &scratch->canvases[turn])) != DONE) break;
        const uint8_t *image = scratch->canvases[turn].pixels;
        if (batch->mixes) {
            mix_images(batch->shape, batch->mixes + sample, image, scratch->canvases[!turn].pixels, scratch->mixed);
            image = scratch->mixed;
        }
        prefetch(batch, sample);
        if (streams) stream_floats(batch, image, (float *)batch->out + sample * size);
        else if (batch->scale) emit_floats(batch, image, (float *)batch->out + sample * size);
        else emit_levels(batch, image, (uint8_t *)batch->out + sample * size);
        if (batch->scale) erase_output(batch, sample);
    }
    return outcome;
}

#if HAS_AVX2
FAST static Outcome run_fast(const Batch *batch, Scratch *scratch) {
    Outcome outcome = run(batch, scratch, true);
    _mm_sfence(); /* Another thread reads the streamed floats. */
    return outcome;
}
#define CPU_IS_FAST __builtin_cpu_supports("avx2")
#else
#define run_fast(batch, scratch) run(batch, scratch, true)
#define CPU_IS_FAST HAS_NEON
#endif

Outcome batch_assemble(const Batch *batch, bool portable) {
    if (!batch->count || !image_bytes(batch->shape)) return DONE;
    bool fast = !portable && CPU_IS_FAST;
    Scratch scratch = {.canvases = {{.fast = fast}, {.fast = fast}}};
    if (batch->mixes && !(scratch.mixed = malloc((size_t)image_bytes(batch->shape)))) return NO_MEMORY;
    Outcome outcome = fast ? run_fast(batch, &scratch) : run(batch, &scratch, false);
    canvas_release(&scratch.canvases[0]), canvas_release(&scratch.canvases[1]), free(scratch.mixed);
    return outcome;
}
