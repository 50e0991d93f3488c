/* The steps that weigh each pixel with its neighbours, a plane at a time. */
#ifndef PIXMILL_BATCH_FILTERS_H
#define PIXMILL_BATCH_FILTERS_H

#include "planes.h"

/* Blends with a 3x3 smoothing. The outermost pixels stay as they are. */
INLINE void sharpen_plane(Shape shape, int16_t factor, const uint8_t *restrict in, uint8_t *restrict out) {
    ptrdiff_t width = shape.width, area = plane_bytes(shape);
    /* The lines are taken as one, and the columns at which they wrap are put right afterwards. */
    for (ptrdiff_t i = width + 1; i < area - width - 1; i++) {
        const uint8_t *above = in + i - width, *own = in + i, *below = in + i + width;
        uint16_t ring =
            (uint16_t)(above[-1] + above[0] + above[1] + own[-1] + own[1] + below[-1] + below[0] + below[1]);
        out[i] = blend((uint8_t)((uint16_t)(ring + 5 * own[0] + 6) / 13), own[0], factor);
    }
    memcpy(out, in, (size_t)width);
    memcpy(out + area - width, in + area - width, (size_t)width);
    for (ptrdiff_t first = 0; first < area; first += width) {
        out[first] = in[first];
        out[first + width - 1] = in[first + width - 1];
    }
}

enum { MAX_RADIUS = 32 };

/* The weight in 65536ths of each of the two pixels at each distance. The centre counts as two. */
typedef struct {
    int radius;
    uint16_t weights[MAX_RADIUS + 1];
} Bell;

/* The bell is `falloff` to the power of the squared distance, in units of 2^-30. */
INLINE Bell make_bell(int64_t radius, int64_t falloff) {
    Bell bell = {.radius = (int)clamp(radius, 0, MAX_RADIUS)};
    int64_t heights[MAX_RADIUS + 1] = {1 << 30}, total = 1 << 30;
    int64_t ratio = clamp(falloff, 0, 1 << 30), squared = ratio * ratio >> 30;
    for (int away = 1; away <= bell.radius; away++, ratio = ratio * squared >> 30) {
        heights[away] = heights[away - 1] * ratio >> 30;
        total += 2 * heights[away];
    }
    bell.weights[0] = 32768;
    for (int away = 1; away <= bell.radius; away++) {
        bell.weights[away] = (uint16_t)(heights[away] * 65536 / total);
        bell.weights[0] -= bell.weights[away];
    }
    return bell;
}

/* Mirrors a place about the first and the last pixel until it lies between them. */
INLINE ptrdiff_t reflect(ptrdiff_t at, ptrdiff_t size) {
    if (size == 1) return 0;
    while (at < 0 || at >= size) at = at < 0 ? -at : 2 * (size - 1) - at;
    return at;
}

/* A line is blurred down its columns into 128ths of a level, and then along itself. The room holds a pointer to each
   line, then those columns, then the sums along them. */
INLINE ptrdiff_t blur_room(Shape shape) {
    return (shape.height + 2 * MAX_RADIUS) * (ptrdiff_t)sizeof(void *) + 4 * (shape.width + MAX_RADIUS);
}

/* Inlined, these two would be fused by GCC with their next turn, and then not vectorised. */
__attribute__((noinline)) static void add_levels(const uint8_t *a, const uint8_t *b, uint16_t weight, ptrdiff_t width,
                                                 uint16_t *restrict sums) {
    for (ptrdiff_t x = 0; x < width; x++) sums[x] += high_unsigned_product((uint16_t)((a[x] + b[x]) << 7), weight);
}

__attribute__((noinline)) static void add_columns(const uint16_t *a, const uint16_t *b, uint16_t weight,
                                                  ptrdiff_t width, uint16_t *restrict sums) {
    for (ptrdiff_t x = 0; x < width; x++) sums[x] += high_unsigned_product((uint16_t)(a[x] + b[x]), weight);
}

INLINE void blur_down(const Bell *bell, const uint8_t *const *lines, ptrdiff_t width, uint16_t *columns) {
    memset(columns, 0, (size_t)width * sizeof *columns);
    for (int away = 0; away <= bell->radius; away++)
        add_levels(lines[-away], lines[away], bell->weights[away], width, columns);
}

INLINE void blur_across(const Bell *bell, const uint16_t *columns, ptrdiff_t width, uint16_t *restrict sums,
                        uint8_t *restrict out) {
    memset(sums, 0, (size_t)width * sizeof *sums);
    for (int away = 0; away <= bell->radius; away++)
        add_columns(columns - away, columns + away, bell->weights[away], width, sums);
    for (ptrdiff_t x = 0; x < width; x++) out[x] = (uint8_t)((uint16_t)(sums[x] + 64) >> 7);
}

#if HAS_AVX2
/* These keep their sums in registers. They need a line of a whole vector, and the last overlaps the one before. */
FAST static inline void blur_down_fast(const Bell *bell, const uint8_t *const *lines, ptrdiff_t width,
                                       uint16_t *columns) {
    __m256i half_unit = _mm256_set1_epi8(64);
    for (ptrdiff_t start = 0; start < width; start += VECTOR_BYTES) {
        ptrdiff_t x = clamp(start, 0, width - VECTOR_BYTES);
        __m256i low = _mm256_setzero_si256(), high = low;
        for (int away = 0; away <= bell->radius; away++) {
            __m256i above = load_vector(lines[-away] + x), below = load_vector(lines[away] + x);
            __m256i weight = _mm256_set1_epi16((short)bell->weights[away]);
            __m256i first = _mm256_maddubs_epi16(_mm256_unpacklo_epi8(above, below), half_unit);
            __m256i second = _mm256_maddubs_epi16(_mm256_unpackhi_epi8(above, below), half_unit);
            low = _mm256_add_epi16(low, _mm256_mulhi_epu16(_mm256_add_epi16(first, first), weight));
            high = _mm256_add_epi16(high, _mm256_mulhi_epu16(_mm256_add_epi16(second, second), weight));
        }
        store_vector(columns + x, _mm256_permute2x128_si256(low, high, 0x20));
        store_vector(columns + x + 16, _mm256_permute2x128_si256(low, high, 0x31));
    }
}

FAST static inline void blur_across_fast(const Bell *bell, const uint16_t *columns, ptrdiff_t width, uint8_t *out) {
    for (ptrdiff_t start = 0; start < width; start += VECTOR_BYTES) {
        ptrdiff_t x = clamp(start, 0, width - VECTOR_BYTES);
        __m256i sums[2] = {_mm256_set1_epi16(64), _mm256_set1_epi16(64)};
        for (int away = 0; away <= bell->radius; away++)
            for (int half = 0; half < 2; half++) {
                const uint16_t *centre = columns + x + 16 * half;
                __m256i pair = _mm256_add_epi16(load_vector(centre - away), load_vector(centre + away));
                __m256i weight = _mm256_set1_epi16((short)bell->weights[away]);
                sums[half] = _mm256_add_epi16(sums[half], _mm256_mulhi_epu16(pair, weight));
            }
        __m256i levels = _mm256_packus_epi16(_mm256_srli_epi16(sums[0], 7), _mm256_srli_epi16(sums[1], 7));
        store_vector(out + x, _mm256_permute4x64_epi64(levels, 0xD8));
    }
}
#else
#define blur_down_fast blur_down
#define blur_across_fast(...) (void)0
#endif

INLINE void blur_plane(Shape shape, const Bell *across, const Bell *down, const uint8_t *in, uint8_t *out, void *room,
                       bool fast) {
    ptrdiff_t width = shape.width;
    const uint8_t **lines = (const uint8_t **)room + MAX_RADIUS;
    uint16_t *columns = (uint16_t *)(lines + shape.height + MAX_RADIUS) + MAX_RADIUS;
    fast = HAS_AVX2 && fast && width >= VECTOR_BYTES;
    for (ptrdiff_t y = -down->radius; y < shape.height + down->radius; y++)
        lines[y] = in + reflect(y, shape.height) * width;
    for (ptrdiff_t y = 0; y < shape.height; y++, out += width) {
        if (fast) blur_down_fast(down, lines + y, width, columns);
        else blur_down(down, lines + y, width, columns);
        /* Going outwards, a line that is shorter than the radius mirrors its own mirror image. */
        for (int away = 1; away <= across->radius; away++) {
            columns[-away] = columns[width > 1 ? away : 0];
            columns[width - 1 + away] = columns[width > 1 ? width - 1 - away : 0];
        }
        if (fast) blur_across_fast(across, columns, width, out);
        else blur_across(across, columns, width, columns + width + MAX_RADIUS, out);
    }
}

INLINE void blur_image(Shape shape, const int64_t *values, const uint8_t *in, uint8_t *out, void *room, bool fast) {
    Bell across = make_bell(values[0], values[1]), down = make_bell(values[2], values[1]);
    for (ptrdiff_t at = 0; at < image_bytes(shape); at += plane_bytes(shape))
        blur_plane(shape, &across, &down, in + at, out + at, room, fast);
}

/* A box filter whose width is not whole: the two pixels just beyond `radius` have the weight `outer`. In 2^-24. */
typedef struct {
    int radius;
    uint32_t inner, outer;
} BoxFilter;

INLINE BoxFilter make_box(const int64_t *values) {
    return (BoxFilter){(int)clamp(values[0], 0, MAX_RADIUS - 1), (uint32_t)values[1], (uint32_t)values[2]};
}

/* The room holds a line of sums, a line with margins, and a plane. */
INLINE ptrdiff_t box_blur_room(Shape shape) { return 3 * shape.width + 2 * MAX_RADIUS + plane_bytes(shape); }

/* `taps` are the lines, or the shifted copies of one line, from one outer pixel to the other. */
INLINE void box_filter_line(BoxFilter box, const uint8_t *const *taps, ptrdiff_t width, uint16_t *restrict sums,
                            uint8_t *restrict out) {
    const uint8_t *first = taps[0], *last = taps[2 * box.radius + 2];
    memset(sums, 0, (size_t)width * sizeof *sums);
    for (int tap = 1; tap <= 2 * box.radius + 1; tap++) {
        const uint8_t *line = taps[tap];
        for (ptrdiff_t x = 0; x < width; x++) sums[x] += line[x];
    }
    for (ptrdiff_t x = 0; x < width; x++)
        out[x] = (uint8_t)((sums[x] * box.inner + (uint32_t)(first[x] + last[x]) * box.outer + (1 << 23)) >> 24);
}

/* Pillow's Gaussian blur: three box filters along the lines, then three down the columns, each rounded to 8 bits. */
INLINE void box_blur_plane(Shape shape, BoxFilter box, const uint8_t *in, uint8_t *out, uint16_t *sums) {
    enum { PASSES = 3 };
    ptrdiff_t width = shape.width, reach = box.radius + 1;
    uint8_t *line = (uint8_t *)(sums + width) + MAX_RADIUS, *spare = line + width + MAX_RADIUS;
    const uint8_t *taps[2 * MAX_RADIUS + 1];
    for (ptrdiff_t tap = 0; tap <= 2 * reach; tap++) taps[tap] = line + (tap - reach);
    for (ptrdiff_t at = 0; at < plane_bytes(shape); at += width)
        for (int pass = 0; pass < PASSES; pass++) {
            memcpy(line, (pass ? spare : in) + at, (size_t)width);
            memset(line - reach, line[0], (size_t)reach), memset(line + width, line[width - 1], (size_t)reach);
            box_filter_line(box, taps, width, sums, spare + at);
        }
    for (int pass = 0; pass < PASSES; pass++)
        for (ptrdiff_t y = 0; y < shape.height; y++) {
            for (ptrdiff_t tap = 0; tap <= 2 * reach; tap++)
                taps[tap] = (pass & 1 ? out : spare) + clamp(y + tap - reach, 0, shape.height - 1) * width;
            box_filter_line(box, taps, width, sums, (pass & 1 ? spare : out) + y * width);
        }
}

#endif
