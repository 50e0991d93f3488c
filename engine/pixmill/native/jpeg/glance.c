/* Checks cheaply, from a JPEG's coefficients, whether the decoder's short cuts could give visibly wrong pixels.
   The original lay between black and white, so a decoded pixel can leave that range only because of
   what the file lost: colour that is too fine for its chroma, and quantisation noise. */
#include "glance.h"

#include <math.h>

#include "baseline.h"
#include "colour.h"
#include "progressive.h"

/* About one photo in ten exceeds one of these limits. A single block of a bad pattern exceeds the first. */
#define MAX_SUPPOSED_ERROR 7.0f
#define MAX_LINE_ENERGY 700.0f
#define MAX_FINE_CHROMA 150.0f
#define MAX_NOISE 110.0f
#define MAX_PROGRESSIVE_NOISE 40.0f /* lower, as an unread scan's energy is only guessed */
/* Detail whose position is unknown is assumed to be concentrated in 1 / CROWDING of the picture. */
#define CROWDING 16.0f
/* Unread luma from this position on is fine enough to tell a pattern from a photo. */
enum { FIRST_FINE = 27 };

/* Mean squares over the whole image: three for a pixel, and what unread scans would add to the result. */
typedef struct {
    float fine[3]; /* of each component's fine detail, but for the luma that is read */
    float noise, lines, dropped;
} Detail;

/* The share of a coefficient's energy that subsampled chroma loses. It is 1 from a squared frequency of `all_lost`. */
INLINE float fineness(int k, float all_lost) {
    int across = ZIGZAG[k] % 8, down = ZIGZAG[k] / 8;
    float share = MIN((float)(across * across + down * down) / all_lost, 1);
    return share * share;
}

static bool add_detail(Decoder *decoder, const ShortCut *cut, int index, Detail *detail) {
    const Plane *plane = &decoder->planes[index];
    const float *steps = decoder->header.components[index].quant;
    bool progressive = decoder->header.progressive;
    float unread[64] = {0};
    if (progressive) progressive_unread_energy(decoder, index, unread);
    else if (!plane->sampled && !baseline_sample_energy(decoder, index)) return false;
    for (int k = 1; k < 64; k++) {
        float known = !progressive                                   ? plane->energy[k]
                      : k <= plane->stored && plane->low_bit[k] >= 0 ? plane->seen[k] + plane->late[k]
                                                                     : 0;
        bool is_line = (cut->overshoots[0] && ZIGZAG[k] % 8 == 0) || (cut->overshoots[1] && ZIGZAG[k] / 8 == 0);
        detail->fine[index] += (index ? unread[k] + known * fineness(k, 64) : k >= FIRST_FINE ? unread[k] : 0) / 64;
        detail->noise += MIN(4 * (known + unread[k]), steps[k] * steps[k] / 12) / 64;
        detail->lines += is_line ? (known + unread[k]) / 64 : 0;
        detail->dropped += unread[k] * cut->loss[index][k];
    }
    return true;
}

/* Each block's energy for a pixel, with a weight for each position. */
INLINE void weigh_blocks(const int16_t *values, const float weights[64], float *restrict sums) {
    for (int k = 1; k < 64; k++)
#pragma GCC unroll 1
        for (int i = 0; i < BATCH; i++)
            sums[i] += weights[k] * (float)values[k * BATCH + i] * (float)values[k * BATCH + i];
}

/* The squared error of a batch, if each block's fine detail swung both ways about its mean colour. */
INLINE float supposed_error(const Decoder *decoder, const Places *places, const Coefficients *batch,
                            const float weights[64], const Detail *detail) {
    static const float TINTS[3][2] = {{0, RED_CR}, {GREEN_CB, GREEN_CR}, {BLUE_CB, 0}};
    float fine[BATCH] = {0}, means[3][BATCH] = {0}, ceiling = 128 + sqrtf(detail->noise), total = 0;
    sample_read(decoder, places, batch);
    weigh_blocks(batch->values, weights, fine);
    for (int i = 0; i < BATCH; i++) fine[i] = sqrtf(fine[i] + CROWDING * detail->fine[0]);
    for (int c = 0; c < decoder->header.component_count; c++) {
        const Component *component = &decoder->header.components[c];
        for (int i = 0; i < BATCH; i++) {
            size_t x = places->x[i] / component->shrink_x, y = places->y[i] / component->shrink_y;
            means[c][i] = decoder->planes[c].dc[y * component->stride + x] * component->quant[0] / 8;
        }
    }
    for (int c = 0; c < 3; c++) {
        float spill = fabsf(TINTS[c][0] * sqrtf(detail->fine[1]) + TINTS[c][1] * sqrtf(detail->fine[2])) * 2;
        for (int i = 0; i < BATCH; i++) {
            float tint = TINTS[c][0] * means[1][i] + TINTS[c][1] * means[2][i];
            float luma = MIN((tint < 0 ? -means[0][i] : means[0][i]) + fine[i], ceiling);
            float excess = MAX(luma + fabsf(tint) + spill - 128, 0) / 2;
            total += excess * excess / 3;
        }
    }
    return total;
}

FAST static float supposed_error_fast(const Decoder *decoder, const Places *places, const Coefficients *batch,
                                      const float weights[64], const Detail *detail) {
    return supposed_error(decoder, places, batch, weights, detail);
}

bool glance_suspects(Decoder *decoder, const ShortCut *cut, int batches) {
    const Header *header = &decoder->header;
    Detail detail = {0};
    Coefficients batch;
    for (int i = 0; i < header->component_count; i++)
        if (!add_detail(decoder, cut, i, &detail)) return true;
    if (!unpack_open(decoder, &batch, 0, 63, 0, BATCH)) return true;
    float weights[64], error = 0;
    for (int k = 0; k < 64; k++)
        weights[k] = fineness(k, 20) * header->components[0].quant[k] * header->components[0].quant[k] / 64;
    for (int number = 0; number < batches && cut->skips_clipping; number++) {
        Places places = sample_places(header, cut->spans, number, batches);
        error += decoder->fast ? supposed_error_fast(decoder, &places, &batch, weights, &detail)
                               : supposed_error(decoder, &places, &batch, weights, &detail);
    }
    if (detail.lines > MAX_LINE_ENERGY || detail.fine[1] + detail.fine[2] > MAX_FINE_CHROMA) return true;
    if (cut->skips_clipping && detail.noise > (header->progressive ? MAX_PROGRESSIVE_NOISE : MAX_NOISE)) return true;
    return error / (float)(batches * BATCH) + detail.dropped > MAX_SUPPOSED_ERROR;
}
