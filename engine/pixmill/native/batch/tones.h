/* The steps that change each pixel's levels, whatever its neighbours are. */
#ifndef PIXMILL_BATCH_TONES_H
#define PIXMILL_BATCH_TONES_H

#include "planes.h"

INLINE void blend_with_level(Shape shape, uint8_t base, int16_t factor, const uint8_t *restrict in,
                             uint8_t *restrict out) {
    for (ptrdiff_t i = 0; i < image_bytes(shape); i++) out[i] = blend(base, in[i], factor);
}

INLINE void saturate(ptrdiff_t area, int16_t factor, const uint8_t *restrict in, uint8_t *restrict out) {
    INDEPENDENT for (ptrdiff_t i = 0; i < area; i++) {
        uint8_t red = in[i], green = in[area + i], blue = in[2 * area + i];
        uint8_t grey = (uint8_t)((uint16_t)(LUMA_RED * red + LUMA_GREEN * green + LUMA_BLUE * blue) >> 8);
        out[i] = blend(grey, red, factor);
        out[area + i] = blend(grey, green, factor);
        out[2 * area + i] = blend(grey, blue, factor);
    }
}

INLINE int16_t distance(int16_t a, int16_t b) { return greater((int16_t)(a - b), (int16_t)(b - a)); }

/* A primary is full within a sixth of the circle from its own hue, and fades out over the next sixth. */
INLINE int16_t share_of_primary(int16_t hue, int16_t own_hue, int16_t sixth) {
    int16_t away = distance(hue, own_hue);
    away = lesser(away, distance(away, (int16_t)(6 * sixth)));
    return lesser(greater((int16_t)(2 * sixth - away), 0), sixth);
}

/* HSV without a division: on a circle that is six times the pixel's chroma around, its hue is a whole number. */
INLINE void turn_hue(ptrdiff_t area, int16_t turn, const uint8_t *restrict in, uint8_t *restrict out) {
    INDEPENDENT for (ptrdiff_t i = 0; i < area; i++) {
        int16_t red = in[i], green = in[area + i], blue = in[2 * area + i];
        int16_t most = greater(red, greater(green, blue)), least = lesser(red, lesser(green, blue));
        int16_t chroma = (int16_t)(most - least), green_hue = (int16_t)(2 * chroma), blue_hue = (int16_t)(4 * chroma);
        int16_t near_green = (int16_t)(green_hue + blue - red), near_blue = (int16_t)(blue_hue + red - green);
        int16_t hue = most == red ? (int16_t)(green - blue) : most == green ? near_green : near_blue;
        hue = (int16_t)(hue + ((int16_t)(high_product((int16_t)(chroma * 16), turn) + 1) >> 1));
        out[i] = (uint8_t)(least + share_of_primary(hue, 0, chroma));
        out[area + i] = (uint8_t)(least + share_of_primary(hue, green_hue, chroma));
        out[2 * area + i] = (uint8_t)(least + share_of_primary(hue, blue_hue, chroma));
    }
}

INLINE void posterize(Shape shape, uint8_t mask, const uint8_t *restrict in, uint8_t *restrict out) {
    for (ptrdiff_t i = 0; i < image_bytes(shape); i++) out[i] = in[i] & mask;
}

INLINE void solarize(Shape shape, uint8_t threshold, const uint8_t *restrict in, uint8_t *restrict out) {
    for (ptrdiff_t i = 0; i < image_bytes(shape); i++) out[i] = in[i] < threshold ? in[i] : (uint8_t)~in[i];
}

/* Adds to the levels below 128. */
INLINE void solarize_add(Shape shape, uint8_t added, const uint8_t *restrict in, uint8_t *restrict out) {
    for (ptrdiff_t i = 0; i < image_bytes(shape); i++)
        out[i] = in[i] < 128 ? (uint8_t)lesser((int16_t)(in[i] + added), 255) : in[i];
}

typedef struct {
    uint8_t least, most;
} Range;

/* A flat plane gets the whole range, so that stretching leaves it as it is. */
INLINE Range find_range(ptrdiff_t area, const uint8_t *in) {
    uint8_t least = 255, most = 0;
    for (ptrdiff_t i = 0; i < area; i++) {
        least = in[i] < least ? in[i] : least;
        most = in[i] > most ? in[i] : most;
    }
    return least == most ? (Range){0, 255} : (Range){least, most};
}

INLINE void stretch_plane(ptrdiff_t area, const uint8_t *restrict in, uint8_t *restrict out) {
    Range found = find_range(area, in);
    uint8_t least = found.least, most = found.most;
    /* Rounded up in 65536ths, the gain gives the exact quotient for every level. */
    uint32_t range = (uint32_t)(most - least), gain = (255 * 65536 + range - 1) / range;
    for (ptrdiff_t i = 0; i < area; i++) {
        uint16_t above = (uint8_t)(in[i] - least);
        out[i] = (uint8_t)(above * (uint16_t)(gain >> 16) + high_unsigned_product(above, (uint16_t)gain));
    }
}

INLINE void count_levels(ptrdiff_t area, const uint8_t *in, uint32_t *counts) {
    enum { WAYS = 4 }; /* Neighbours are often equal, and would wait for each other on one counter. */
    uint32_t partial[WAYS][256] = {{0}};
    ptrdiff_t i = 0;
    for (; i + WAYS <= area; i += WAYS)
        for (int way = 0; way < WAYS; way++) partial[way][in[i + way]]++;
    for (; i < area; i++) partial[0][in[i]]++;
    for (int level = 0; level < 256; level++)
        counts[level] = partial[0][level] + partial[1][level] + partial[2][level] + partial[3][level];
}

INLINE void look_up(ptrdiff_t count, const uint8_t *table, const uint8_t *restrict in, uint8_t *restrict out) {
    for (ptrdiff_t i = 0; i < count; i++) out[i] = table[in[i]];
}

#if HAS_AVX2
/* A shuffle looks up 16 entries, and gives 0 for an index of 128 or more. */
FAST static inline void look_up_fast(ptrdiff_t count, const uint8_t *table, const uint8_t *in, uint8_t *out) {
    ptrdiff_t i = 0;
    for (; i + VECTOR_BYTES <= count; i += VECTOR_BYTES) {
        __m256i levels = load_vector(in + i), found = _mm256_setzero_si256();
        for (int first = 0; first < 256; first += 16) {
            __m256i entries = _mm256_broadcastsi128_si256(_mm_loadu_si128((const __m128i *)(table + first)));
            found |= _mm256_shuffle_epi8(entries, _mm256_adds_epu8(levels, _mm256_set1_epi8(128 - 16)));
            levels = _mm256_sub_epi8(levels, _mm256_set1_epi8(16));
        }
        store_vector(out + i, found);
    }
    look_up(count - i, table, in + i, out + i);
}
#elif HAS_NEON
static inline void look_up_fast(ptrdiff_t count, const uint8_t *table, const uint8_t *in, uint8_t *out) {
    Table entries;
    for (int i = 0; i < 4; i++) entries.quarters[i] = vld1q_u8_x4(table + 64 * i);
    ptrdiff_t i = 0;
    for (; i + NEON_BYTES <= count; i += NEON_BYTES) vst1q_u8(out + i, find_levels(&entries, vld1q_u8(in + i)));
    look_up(count - i, table, in + i, out + i);
}
#else
#define look_up_fast look_up
#endif

/* As `stretch_plane`, with the rounding errors of Pillow's table. */
INLINE void autocontrast_plane(ptrdiff_t area, const uint8_t *restrict in, uint8_t *restrict out, bool fast) {
    Range range = find_range(area, in);
    double gain = 255.0 / (range.most - range.least), offset = -range.least * gain;
    uint8_t table[256];
    for (int level = 0; level < 256; level++) table[level] = (uint8_t)clamp((int32_t)(level * gain + offset), 0, 255);
    if (fast) look_up_fast(area, table, in, out);
    else look_up(area, table, in, out);
}

INLINE void equalize_plane(ptrdiff_t area, const uint8_t *restrict in, uint8_t *restrict out, bool fast) {
    uint32_t counts[256];
    count_levels(area, in, counts);
    int brightest = 255;
    while (brightest && !counts[brightest]) brightest--;
    uint32_t step = ((uint32_t)area - counts[brightest]) / 255, below = step / 2;
    uint8_t table[256];
    for (int level = 0; level < 256; below += counts[level++])
        table[level] = (uint8_t)(step ? clamp(below / step, 0, 255) : level);
    if (fast) look_up_fast(area, table, in, out);
    else look_up(area, table, in, out);
}

#endif
