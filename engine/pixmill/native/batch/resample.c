/* The image is first laid out a pixel to a word inside a frame, so that one load fetches all channels of a pixel's
 * neighbours. The fourth byte is 255 inside the image, and so interpolates to the share of a sample that lies there. */
#include "resample.h"

#include "planes.h"

/* As `Sampling` in train/steps.py. Pillow repeats the edge and truncates; tensors fade to zero and are rounded. */
enum { PILLOW_BILINEAR, PILLOW_BICUBIC, TENSOR_BILINEAR, TENSOR_BILINEAR_FILLED };

enum { FRAME = 4, RUN = 128 };

/* Keeps a flat area from being truncated to the level below. */
#define SLACK (1 / 2048.f)

typedef struct {
    double x[3], y[3];
} Matrix;

/* Some consecutive pixels of an output line. */
typedef struct {
    int32_t places[RUN]; /* Of the pixel above and left of each sample, in the frame; -1 for the fill. */
    float shares[2][RUN], weights[2][4][RUN], sums[RUN][4];
} Run;

ptrdiff_t resample_room(Shape from) { return 4 * (from.height + 2 * FRAME) * (from.width + 2 * FRAME); }

/* The weights of the pixels around a sample that lies `share` of the way from one to the next. */
INLINE float tap_weight(int taps, int tap, float share) {
    float rest = 1 - share;
    if (taps == 2) return tap ? share : rest;
    float own = tap < 2 ? share : rest, other = tap < 2 ? rest : share;
    return tap == 0 || tap == 3 ? -own * other * other : other * (1 + own * other);
}

INLINE void frame_pixels(Shape shape, bool repeats, const uint8_t *restrict in, uint32_t *restrict framed) {
    ptrdiff_t width = shape.width, pitch = width + 2 * FRAME, apart = shape.channels == 3 ? plane_bytes(shape) : 0;
    for (ptrdiff_t y = -FRAME; y < shape.height + FRAME; y++, framed += pitch) {
        if (!repeats && (y < 0 || y >= shape.height)) {
            memset(framed, 0, (size_t)(4 * pitch));
            continue;
        }
        const uint8_t *line = in + clamp(y, 0, shape.height - 1) * width;
        uint32_t *own = framed + FRAME;
        for (ptrdiff_t x = 0; x < width; x++)
            own[x] = (uint16_t)(line[x] | line[apart + x] << 8) | (uint32_t)(line[2 * apart + x] | 0xFF00) << 16;
        for (int away = 1; away <= FRAME; away++) {
            own[-away] = repeats ? own[0] : 0;
            own[width - 1 + away] = repeats ? own[width - 1] : 0;
        }
    }
}

INLINE double within(double value, double least, double most) {
    value = value < least ? least : value;
    return value > most ? most : value;
}

/* `u` and `v` are where the run's first pixel lies, measured from the image's corner. */
INLINE void locate(Shape from, bool cuts_off, double u, double v, const Matrix *matrix, int count, Run *run) {
    double width = (double)from.width, height = (double)from.height, step_u = matrix->x[0], step_v = matrix->y[0];
    int32_t pitch = (int32_t)from.width + 2 * FRAME, outside = cuts_off ? -1 : 0;
    for (int i = 0; i < count; i++) {
        double across = u + step_u * i, down = v + step_v * i;
        double x = within(across, -0.5, width + 0.5) + (FRAME - 0.5);
        double y = within(down, -0.5, height + 0.5) + (FRAME - 0.5);
        int32_t column = (int32_t)x, line = (int32_t)y;
        bool is_inside = (across >= 0) & (across < width) & (down >= 0) & (down < height);
        run->places[i] = (line * pitch + column) | (is_inside ? 0 : outside);
        run->shares[0][i] = (float)(x - column), run->shares[1][i] = (float)(y - line);
    }
}

INLINE void weigh_pixel(int taps, const uint32_t *corner, ptrdiff_t pitch, Run *run, int i) {
    float halves[2][4] = {{0}};
    for (int column = 0; column < taps; column++)
        for (int c = 0; c < 4; c++) {
            float sum = 0;
            for (int line = 0; line < taps; line++)
                sum += run->weights[1][line][i] * (float)(int32_t)(corner[line * pitch + column] >> 8 * c & 255);
            halves[column & 1][c] += sum * run->weights[0][column][i];
        }
    for (int c = 0; c < 4; c++) run->sums[i][c] = halves[0][c] + halves[1][c];
}

#if HAS_AVX2
FAST static inline void weigh_pixel_fast(int taps, const uint32_t *corner, ptrdiff_t pitch, Run *run, int i) {
    __m256 halves = _mm256_setzero_ps();
    for (int column = 0; column < taps; column += 2) {
        __m256 sum = halves;
        for (int line = 0; line < taps; line++) {
            __m256i pair = _mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i *)(corner + line * pitch + column)));
            __m256 product = _mm256_set1_ps(run->weights[1][line][i]) * _mm256_cvtepi32_ps(pair);
            if (line) sum += product;
            else sum = product;
        }
        sum *= _mm256_blend_ps(_mm256_set1_ps(run->weights[0][column][i]),
                               _mm256_set1_ps(run->weights[0][column + 1][i]), 0xF0);
        if (column) halves += sum;
        else halves = sum;
    }
    _mm_storeu_ps(run->sums[i], _mm256_castps256_ps128(halves) + _mm256_extractf128_ps(halves, 1));
}
#else
#define weigh_pixel_fast weigh_pixel
#endif

INLINE void weigh_run(int taps, const uint32_t *framed, ptrdiff_t pitch, const float *fill, int count, Run *run,
                      bool fast) {
    for (int axis = 0; axis < 2; axis++)
        _Pragma("GCC unroll 4") for (int tap = 0; tap < taps; tap++) for (int i = 0; i < count; i++)
            run->weights[axis][tap][i] = tap_weight(taps, tap, run->shares[axis][i]);
    ptrdiff_t reach = taps == 4 ? pitch + 1 : 0;
    for (int i = 0; i < count; i++)
        if (run->places[i] < 0) memcpy(run->sums[i], fill, sizeof run->sums[i]);
        else if (fast) weigh_pixel_fast(taps, framed + (run->places[i] - reach), pitch, run, i);
        else weigh_pixel(taps, framed + (run->places[i] - reach), pitch, run, i);
}

/* torchvision mixes the fill into samples that have already faded towards zero. */
INLINE void mix_in_fill(const float *fill, int count, Run *run) {
    for (int i = 0; i < count; i++)
        for (int c = 0; c < 3; c++) run->sums[i][c] = (run->sums[i][c] - fill[c]) * (run->sums[i][3] / 255) + fill[c];
}

INLINE void write_run(Shape to, const Run *run, float bias, int count, uint8_t *restrict out) {
    uint8_t levels[4 * RUN];
    const float *sums = (const float *)run->sums;
    for (int i = 0; i < 4 * count; i++) levels[i] = truncated(sums[i] + bias);
    ptrdiff_t area = plane_bytes(to);
    if (to.channels == 1) {
        for (int i = 0; i < count; i++) out[i] = levels[4 * i];
        return;
    }
    INDEPENDENT for (int i = 0; i < count; i++) out[i] = levels[4 * i], out[area + i] = levels[4 * i + 1],
                                                out[2 * area + i] = levels[4 * i + 2];
}

INLINE void map_pixels(Shape from, Shape to, const Warp *warp, const Matrix *matrix, const uint8_t *in, uint8_t *out,
                       uint32_t *framed, bool fast) {
    bool is_pillow = warp->mode == PILLOW_BILINEAR || warp->mode == PILLOW_BICUBIC;
    float fill[4] = {fill_level(warp->fill, 0), fill_level(warp->fill, 1), fill_level(warp->fill, 2)};
    frame_pixels(from, is_pillow, in, framed);
    Run run;
    for (ptrdiff_t y = 0; y < to.height; y++)
        for (ptrdiff_t x = 0; x < to.width; x += RUN) {
            int count = (int)clamp(to.width - x, 0, RUN);
            double u = matrix->x[0] * ((double)x + 0.5) + matrix->x[1] * ((double)y + 0.5) + matrix->x[2];
            double v = matrix->y[0] * ((double)x + 0.5) + matrix->y[1] * ((double)y + 0.5) + matrix->y[2];
            locate(from, is_pillow, u, v, matrix, count, &run);
            if (warp->mode == PILLOW_BICUBIC) weigh_run(4, framed, from.width + 2 * FRAME, fill, count, &run, fast);
            else weigh_run(2, framed, from.width + 2 * FRAME, fill, count, &run, fast);
            if (warp->mode == TENSOR_BILINEAR_FILLED) mix_in_fill(fill, count, &run);
            write_run(to, &run, is_pillow ? SLACK : 0.5f, count, out + y * to.width + x);
        }
}

/* The weights of the four pixels around a place, and the first of those pixels. */
INLINE ptrdiff_t four_taps(bool is_cubic, double place, float *weights) {
    double before = __builtin_floor(place - 0.5);
    float share = (float)(place - 0.5 - before);
    for (int tap = 0; tap < 4; tap++)
        weights[tap] = is_cubic ? tap_weight(4, tap, share) : tap % 3 ? tap_weight(2, tap - 1, share) : 0;
    return (ptrdiff_t)before - 1;
}

/* For Pillow's translations, and its shear along the lines: all pixels of a line have the same weights. */
INLINE void slide_line(Shape from, Shape to, const Warp *warp, double u, double v, const uint8_t *in,
                       uint8_t *restrict out, float *restrict sums) {
    ptrdiff_t width = from.width;
    ptrdiff_t left = clamp((int64_t)__builtin_ceil(-u), 0, to.width);
    ptrdiff_t right = clamp((int64_t)__builtin_ceil((double)width - u), left, to.width);
    float across[4], down[4];
    ptrdiff_t first = four_taps(warp->mode == PILLOW_BICUBIC, u, across);
    ptrdiff_t top = four_taps(warp->mode == PILLOW_BICUBIC, v, down);
    for (ptrdiff_t c = 0; c < to.channels; c++, in += plane_bytes(from), out += plane_bytes(to)) {
        const uint8_t *lines[4];
        for (int tap = 0; tap < 4; tap++) lines[tap] = in + clamp(top + tap, 0, from.height - 1) * width;
        for (ptrdiff_t x = 0; x < width; x++)
            sums[x] = down[0] * lines[0][x] + down[1] * lines[1][x] + down[2] * lines[2][x] + down[3] * lines[3][x];
        for (int away = 1; away <= FRAME; away++) sums[-away] = sums[0], sums[width - 1 + away] = sums[width - 1];
        for (ptrdiff_t x = left, at = left + first; x < right; x++, at++)
            out[x] = truncated(across[0] * sums[at] + across[1] * sums[at + 1] + across[2] * sums[at + 2] +
                               across[3] * sums[at + 3] + SLACK);
    }
}

INLINE void resample(Shape from, Shape to, const Warp *warp, const uint8_t *in, uint8_t *out, void *room, bool fast) {
    Matrix matrix;
    for (int i = 0; i < 3; i++) matrix.x[i] = real(warp->x[i]), matrix.y[i] = real(warp->y[i]);
    if (matrix.x[0] != 1 || matrix.y[0] != 0 || (warp->mode != PILLOW_BILINEAR && warp->mode != PILLOW_BICUBIC)) {
        map_pixels(from, to, warp, &matrix, in, out, room, fast);
        return;
    }
    fill_image(to, warp->fill, out);
    for (ptrdiff_t y = 0; y < to.height; y++) {
        double u = within(0.5 + matrix.x[1] * ((double)y + 0.5) + matrix.x[2], -2 * MAX_SIDE, 2 * MAX_SIDE);
        double v = matrix.y[1] * ((double)y + 0.5) + matrix.y[2];
        if (v >= 0 && v < (double)from.height)
            slide_line(from, to, warp, u, v, in, out + y * to.width, (float *)room + FRAME);
    }
}

FAST static void resample_fast(Shape from, Shape to, const Warp *warp, const uint8_t *in, uint8_t *out, void *room) {
    resample(from, to, warp, in, out, room, true);
}

void resample_image(Shape from, Shape to, const Warp *warp, const uint8_t *in, uint8_t *out, void *room, bool fast) {
    if (fast) resample_fast(from, to, warp, in, out, room);
    else resample(from, to, warp, in, out, room, false);
}
