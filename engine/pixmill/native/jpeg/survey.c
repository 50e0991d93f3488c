/* Estimates an image's levels without making a pixel: each MCU's mean colour comes from DC coefficients, and the
   variance inside MCUs from the energy of the others. */
#include "survey.h"

#include <math.h>

#include "baseline.h"
#include "colour.h"
#include "progressive.h"

/* Red, green, blue and grey from Y, Cb and Cr. */
static const float MIXES[4][3] = {{1, 0, RED_CR}, {1, GREEN_CB, GREEN_CR}, {1, BLUE_CB, 0}, {1, 0, 0}};

typedef float Quad __attribute__((vector_size(16)));
typedef int32_t QuadMask __attribute__((vector_size(16)));

/* Sums over MCUs, each weighted by its pixels inside the image. */
typedef struct {
    Quad levels, squares;
    Quad spread;   /* for each component, the variance among its blocks' means */
    Quad steps[3]; /* products of the components' changes from one MCU to the next */
} Totals;

INLINE Quad clip(Quad levels) {
    QuadMask over = levels > 255;
    return (Quad)(((QuadMask)levels & (levels > 0) & ~over) | ((QuadMask)((Quad){0} + 255) & over));
}

/* One component's mean in each MCU of a row. Returns the weighted variance among the blocks. */
static float average_row(const Decoder *decoder, int index, int row, const float *widths, Quad *means) {
    const Component *component = &decoder->header.components[index];
    const int16_t *dc = decoder->planes[index].dc + (size_t)row * component->down * component->stride;
    int down = MIN(component->down, component->rows - row * component->down);
    float step = component->quant[0] / 8, spread = 0;
    for (int column = 0; column < decoder->header.mcu_columns; column++, dc += component->across) {
        int across = MIN(component->across, component->columns - column * component->across), sum = 0, squares = 0;
        if (across * down == 1) {
            means[column][index] = step * *dc;
            continue;
        }
        for (int y = 0; y < down; y++)
            for (const int16_t *at = dc + y * component->stride, *end = at + across; at < end; at++)
                sum += *at, squares += *at * *at;
        float share = 1 / (float)(across * down), mean = (float)sum * share;
        means[column][index] = step * mean;
        spread += widths[column] * ((float)squares * share - mean * mean);
    }
    return step * step * spread;
}

static Totals total_row(const Decoder *decoder, int row, const float *widths, Quad *means) {
    Totals totals = {0};
    for (int i = 0; i < decoder->header.component_count; i++)
        totals.spread[i] = average_row(decoder, i, row, widths, means);
    for (int column = 0; column < decoder->header.mcu_columns; column++) {
        Quad levels = (Quad){0} + 128, step = means[column] - means[MAX(column - 1, 0)];
        UNROLLED (i, 3) {
            levels += means[column][i] * (Quad){MIXES[0][i], MIXES[1][i], MIXES[2][i], MIXES[3][i]};
            totals.steps[i] += step[i] * step;
        }
        levels = clip(levels);
        totals.levels += widths[column] * levels, totals.squares += widths[column] * levels * levels;
    }
    return totals;
}

/* A component is taken to follow a later one inside MCUs as it does between them, so red on black has no green. */
static double inner_variance(const float mix[3], const double variances[3], const Quad steps[3]) {
    double sum = 0;
    for (int i = 0; i < 3; i++) {
        sum += mix[i] * mix[i] * variances[i];
        for (int j = i + 1; j < 3; j++) {
            double covariance = variances[j] * steps[i][j] / (steps[j][j] + 1e-9);
            double most = sqrt(MAX(variances[i] * variances[j], 0));
            sum += 2 * mix[i] * mix[j] * MAX(MIN(covariance, most), -most);
        }
    }
    return MAX(sum, 0);
}

static bool estimate_levels(Decoder *decoder, double variances[3], Levels *levels) {
    const Header *header = &decoder->header;
    int columns = header->mcu_columns, width = 8 * header->components[0].across,
        height = 8 * header->components[0].down;
    Quad *means = scratch(decoder, FOLDED_BUFFER, columns * (sizeof *means + sizeof(float))), steps[3] = {0};
    if (!means) return false;
    float *widths = (float *)(means + columns);
    for (int i = 0; i < columns; i++) means[i] = (Quad){0}, widths[i] = (float)MIN(width, header->width - i * width);
    *levels = (Levels){0};
    for (int row = 0; row < header->mcu_rows; row++) {
        Totals totals = total_row(decoder, row, widths, means);
        double share = MIN(height, header->height - row * height) / ((double)header->width * header->height);
        for (int c = 0; c < 4; c++)
            levels->means[c] += share * totals.levels[c], levels->squares[c] += share * totals.squares[c];
        for (int i = 0; i < 3; i++) variances[i] += share * totals.spread[i], steps[i] += totals.steps[i];
    }
    for (int c = 0; c < 4; c++) {
        /* Levels from 0 to 255 can have no greater mean square than this. */
        double most = 255 * levels->means[c];
        levels->squares[c] = MIN(levels->squares[c] + inner_variance(MIXES[c], variances, steps), most);
        levels->squares[c] = MAX(levels->squares[c], levels->means[c] * levels->means[c]);
    }
    return true;
}

/* The share of a frequency's energy that survives upsampling, which takes three parts of a sample to one of the next.
 */
static double upsampling_gain(int shrink, int frequency) {
    return shrink == 2 ? 0.625 + 0.375 * cos(frequency * acos(-1) / 8) : 1;
}

static uint64_t fingerprint(const Decoder *decoder) {
    uint64_t hash = 0;
    for (int i = 0; i < decoder->header.component_count; i++) {
        const Component *component = &decoder->header.components[i];
        for (int row = 0; row < component->rows; row++) {
            const int16_t *dc = decoder->planes[i].dc + (size_t)row * component->stride;
            for (int column = 0; column < component->columns; column += 4) {
                uint64_t word = 0;
                memcpy(&word, dc + column, MIN(4, component->columns - column) * sizeof *dc);
                hash = (hash ^ word) * 0x9E3779B97F4A7C15u, hash ^= hash >> 29;
            }
        }
        hash += (uint64_t)component->quant[0];
    }
    return hash;
}

bool survey_read(Decoder *decoder, Levels *levels) {
    bool progressive = decoder->header.progressive;
    if (!(progressive ? progressive_open(decoder) : baseline_open(decoder))) return false;
    double variances[3] = {0};
    for (int i = 0; i < decoder->header.component_count; i++) {
        if (!(progressive ? progressive_measure_energy(decoder, i) : baseline_sample_energy(decoder, i))) return false;
        const Component *component = &decoder->header.components[i];
        for (int k = 1; k < 64; k++)
            variances[i] += decoder->planes[i].energy[k] / 64 * upsampling_gain(component->shrink_x, ZIGZAG[k] % 8) *
                            upsampling_gain(component->shrink_y, ZIGZAG[k] / 8);
    }
    if (!estimate_levels(decoder, variances, levels)) return false;
    levels->fingerprint = fingerprint(decoder);
    return true;
}
