/* The image is first laid out a pixel to a word, inside a frame of the fill. One load then fetches all channels of two
 * neighbours, and a place outside the image needs no branch. Finding, fetching and weighing are separate loops, so
 * that the first and the last are vectorised. */
#include "warp.h"

#include "planes.h"

/* Within a run, places fit in 32 bits: one that starts beyond FAR cannot reach an image of WIDEST
 * pixels at the LONGEST_STRIDE. */
enum { FRAME = 2, RUN = 256, FAR = 1 << 30, LONGEST_STRIDE = 1 << 21, WIDEST = 8192, ONE = 1 << 16 };

typedef struct {
    int32_t x, y, step_x, step_y;
} Path;

ptrdiff_t warp_room(Shape shape) { return 4 * (shape.height + 2 * FRAME) * (shape.width + 2 * FRAME); }

INLINE void fill_words(uint32_t *words, ptrdiff_t count, uint32_t fill) {
    for (ptrdiff_t i = 0; i < count; i++) words[i] = fill;
}

INLINE void frame_image(Shape shape, uint32_t fill, const uint8_t *restrict in, uint32_t *restrict framed) {
    ptrdiff_t width = shape.width, area = plane_bytes(shape), pitch = width + 2 * FRAME, rim = FRAME * pitch + FRAME;
    fill_words(framed, rim, fill);
    uint32_t *line = framed + rim;
    for (ptrdiff_t y = 0; y < shape.height; y++, in += width, line += pitch) {
        if (shape.channels == 1)
            for (ptrdiff_t x = 0; x < width; x++) line[x] = in[x];
        else
            for (ptrdiff_t x = 0; x < width; x++)
                line[x] = (uint16_t)(in[x] | in[area + x] << 8) | (uint32_t)in[2 * area + x] << 16;
        fill_words(line + width, 2 * FRAME, fill);
    }
    fill_words(line, rim - 2 * FRAME, fill);
}

INLINE int32_t framed_place(int32_t fixed, int32_t size) {
    int32_t place = (fixed >> 16) + FRAME;
    place = place < 0 ? 0 : place;
    return place > size + FRAME ? size + FRAME : place;
}

INLINE void find_pixels(Shape shape, Path path, int count, int32_t *restrict places) {
    int32_t width = (int32_t)shape.width, height = (int32_t)shape.height;
    for (int i = 0; i < count; i++, path.x += path.step_x, path.y += path.step_y)
        places[i] = framed_place(path.y, height) * (width + 2 * FRAME) + framed_place(path.x, width);
}

INLINE void split_channels(Shape shape, const uint32_t *restrict pixels, int count, uint8_t *restrict out) {
    for (ptrdiff_t c = 0; c < shape.channels; c++, out += plane_bytes(shape))
        for (int i = 0; i < count; i++) out[i] = (uint8_t)(pixels[i] >> 8 * c);
}

/* Weighs the bytes at bits 0 and 16 at once, each into 16 bits. */
INLINE uint32_t between_pairs(uint32_t from, uint32_t to, uint32_t share) {
    from &= 0xFF00FF, to &= 0xFF00FF;
    return from * 256 + (to - from) * share;
}

INLINE uint32_t between_lines(uint32_t upper, uint32_t lower, uint32_t share) {
    return (upper * 256 + (lower - upper) * share + 32768) >> 16;
}

INLINE void interpolate(Shape shape, const uint32_t *framed, const int32_t *places, Path path, int count,
                        uint32_t *restrict pixels) {
    uint32_t upper[RUN][2], lower[RUN][2];
    for (int i = 0; i < count; i++) {
        memcpy(upper[i], framed + places[i], sizeof upper[i]);
        memcpy(lower[i], framed + places[i] + shape.width + 2 * FRAME, sizeof lower[i]);
    }
    for (int i = 0; i < count; i++, path.x += path.step_x, path.y += path.step_y) {
        uint32_t across = (uint32_t)path.x >> 8 & 255, down = (uint32_t)path.y >> 8 & 255;
        uint32_t top = between_pairs(upper[i][0], upper[i][1], across);
        uint32_t bottom = between_pairs(lower[i][0], lower[i][1], across);
        uint32_t greens =
            between_pairs(upper[i][0] >> 8 | lower[i][0] >> 8 << 16, upper[i][1] >> 8 | lower[i][1] >> 8 << 16, across);
        pixels[i] = between_lines(top & 0xFFFF, bottom & 0xFFFF, down) |
                    between_lines(greens & 0xFFFF, greens >> 16, down) << 8 |
                    between_lines(top >> 16, bottom >> 16, down) << 16;
    }
}

#if HAS_AVX2
FAST static inline __m256i spread_pair(const uint32_t *pixels) {
    return _mm256_broadcastq_epi64(_mm_loadl_epi64((const __m128i *)pixels));
}

/* For each channel and each of eight places, the level there and its right neighbour, in 16 bits each. */
FAST static inline void fetch_pairs(const uint32_t *framed, const int32_t *places, __m256i *channels) {
    __m256i sorting = _mm256_broadcastsi128_si256(_mm_setr_epi8(0, 1, 4, 5, 2, 3, 6, 7, 8, 9, 12, 13, 10, 11, 14, 15));
    __m256 halves[2];
    for (int half = 0; half < 2; half++, places += 2) {
        __m256i low = _mm256_blend_epi32(spread_pair(framed + places[0]), spread_pair(framed + places[1]), 0xCC);
        __m256i high = _mm256_blend_epi32(spread_pair(framed + places[4]), spread_pair(framed + places[5]), 0xCC);
        halves[half] = (__m256)_mm256_shuffle_epi8(_mm256_blend_epi32(low, high, 0xF0), sorting);
    }
    __m256i red_green = (__m256i)_mm256_shuffle_ps(halves[0], halves[1], 0x88);
    channels[0] = red_green & _mm256_set1_epi16(255);
    channels[1] = _mm256_srli_epi16(red_green, 8);
    channels[2] = (__m256i)_mm256_shuffle_ps(halves[0], halves[1], 0xDD);
}

/* `count` is a multiple of eight. */
FAST static inline void interpolate_fast(Shape shape, const uint32_t *framed, const int32_t *places, Path path,
                                         int count, uint32_t *pixels) {
    /* Only the fractions matter, so each lane holds the low half of its place twice. */
    __m256i lanes = _mm256_setr_epi16(0, 0, 1, 1, 2, 2, 3, 3, 4, 4, 5, 5, 6, 6, 7, 7), whole = _mm256_set1_epi16(256);
    __m256i step_x = _mm256_set1_epi16((short)path.step_x), step_y = _mm256_set1_epi16((short)path.step_y);
    __m256i x = _mm256_add_epi16(_mm256_set1_epi16((short)path.x), _mm256_mullo_epi16(lanes, step_x));
    __m256i y = _mm256_add_epi16(_mm256_set1_epi16((short)path.y), _mm256_mullo_epi16(lanes, step_y));
    for (int i = 0; i < count; i += 8) {
        __m256i right = _mm256_srli_epi16(x, 8),
                across = _mm256_blend_epi16(_mm256_sub_epi16(whole, right), right, 0xAA);
        __m256i down = _mm256_srli_epi16(y, 8), up = _mm256_sub_epi16(whole, down), upper[3], lower[3], levels[3];
        fetch_pairs(framed, places + i, upper);
        fetch_pairs(framed + shape.width + 2 * FRAME, places + i, lower);
        for (int c = 0; c < 3; c++) {
            __m256i pair = _mm256_add_epi16(_mm256_mullo_epi16(upper[c], up), _mm256_mullo_epi16(lower[c], down));
            /* The product is of signed numbers, so 32768 is taken off before it and given back after. */
            __m256i sum = _mm256_madd_epi16(pair ^ _mm256_set1_epi16(INT16_MIN), across);
            levels[c] = _mm256_srli_epi32(_mm256_add_epi32(sum, _mm256_set1_epi32(32768 * 256 + 32768)), 16);
        }
        store_vector(pixels + i, levels[0] | _mm256_slli_epi32(levels[1], 8) | _mm256_slli_epi32(levels[2], 16));
        x = _mm256_add_epi16(x, _mm256_slli_epi16(step_x, 3));
        y = _mm256_add_epi16(y, _mm256_slli_epi16(step_y, 3));
    }
}
#else
#define interpolate_fast interpolate
#endif

INLINE int64_t place_at(const int64_t *terms, ptrdiff_t x, ptrdiff_t y) {
    return terms[0] * x + terms[1] * y + terms[2];
}

INLINE void sample_image(Shape shape, Shape to, const Warp *warp, Sampling sampling, const uint8_t *in, uint8_t *out,
                         uint32_t *framed, bool fast) {
    frame_image(shape, (uint32_t)warp->fill & 0xFFFFFF, in, framed);
    for (ptrdiff_t y = 0; y < to.height; y++)
        for (ptrdiff_t x = 0; x < to.width; x += RUN) {
            int count = (int)clamp(to.width - x, 0, RUN), whole_vectors = (count + 7) / 8 * 8;
            Path path = {(int32_t)clamp(place_at(warp->x, x, y), -FAR, FAR),
                         (int32_t)clamp(place_at(warp->y, x, y), -FAR, FAR),
                         (int32_t)clamp(warp->x[0], -LONGEST_STRIDE, LONGEST_STRIDE),
                         (int32_t)clamp(warp->y[0], -LONGEST_STRIDE, LONGEST_STRIDE)};
            int32_t places[RUN];
            uint32_t pixels[RUN];
            find_pixels(shape, path, whole_vectors, places);
            if (sampling == NEAREST)
                for (int i = 0; i < count; i++) pixels[i] = framed[places[i]];
            else if (fast) interpolate_fast(shape, framed, places, path, whole_vectors, pixels);
            else interpolate(shape, framed, places, path, count, pixels);
            split_channels(to, pixels, count, out + y * to.width + x);
        }
}

FAST static void sample_image_fast(Shape shape, Shape to, const Warp *warp, Sampling sampling, const uint8_t *in,
                                   uint8_t *out, uint32_t *framed) {
    sample_image(shape, to, warp, sampling, in, out, framed, true);
}

/* For a map that keeps each line whole: a translation, or a shear along the lines. */
static void slide_lines(Shape from, Shape to, const Warp *warp, const uint8_t *in, uint8_t *out) {
    fill_image(to, warp->fill, out);
    for (ptrdiff_t y = 0; y < to.height; y++) {
        int64_t line = place_at(warp->y, 0, y) >> 16, slide = place_at(warp->x, 0, y) >> 16;
        ptrdiff_t left = clamp(-slide, 0, to.width), right = clamp(from.width - slide, 0, to.width);
        if (line < 0 || line >= from.height || right <= left) continue;
        for (ptrdiff_t c = 0; c < to.channels; c++)
            memcpy(out + (c * to.height + y) * to.width + left,
                   in + (c * from.height + line) * from.width + (left + slide), (size_t)(right - left));
    }
}

/* For an image or a zoom whose places need 64 bits. */
static void copy_nearest(Shape from, Shape to, const Warp *warp, const uint8_t *in, uint8_t *out) {
    fill_image(to, warp->fill, out);
    for (ptrdiff_t y = 0; y < to.height; y++)
        for (ptrdiff_t x = 0; x < to.width; x++) {
            int64_t column = place_at(warp->x, x, y) >> 16, line = place_at(warp->y, x, y) >> 16;
            if (column < 0 || column >= from.width || line < 0 || line >= from.height) continue;
            for (ptrdiff_t c = 0; c < to.channels; c++)
                out[(c * to.height + y) * to.width + x] = in[(c * from.height + line) * from.width + column];
        }
}

INLINE bool is_short(int64_t stride) { return -LONGEST_STRIDE <= stride && stride <= LONGEST_STRIDE; }

void warp_image(Shape from, Shape to, const Warp *warp, Sampling sampling, const uint8_t *in, uint8_t *out, void *room,
                bool fast) {
    bool is_narrow = from.width <= WIDEST && from.height <= WIDEST && is_short(warp->x[0]) && is_short(warp->y[0]);
    if (sampling == NEAREST && warp->x[0] == ONE && warp->y[0] == 0) slide_lines(from, to, warp, in, out);
    else if (sampling == NEAREST && !is_narrow) copy_nearest(from, to, warp, in, out);
    else if (fast) sample_image_fast(from, to, warp, sampling, in, out, room);
    else sample_image(from, to, warp, sampling, in, out, room, false);
}
