/* Finds the images that a short cut would get wrong. A risk is a mean squared error in the result: 38 dB is 10.3.
   The constants are set on photos and on the patterns of bench/fidelity.py. */
#include "risk.h"

#include <math.h>

#include "glance.h"
#include "progressive.h"

#define MAX_RISK 7.0f
/* A crop is to stay above 45 dB, which is 2.05, and rounding can take half of that. */
#define MAX_CROP_RISK 0.8f
/* In a sample that is too small to tell more. */
#define PLAINLY_SAFE_RISK 2.0f
/* Low bits with less energy than this for a pixel change the risk little. */
#define MAX_UNREAD_LUMA 80.0f
#define MAX_UNREAD_CHROMA 10.0f
/* The risk in each unit of the squared height of the result's edges, and in an image that is lined all over. */
#define EDGE_RISK 0.0017f
#define REORDERED_EDGE_RISK 0.0035f
#define LINED_RISK 40.0f
/* Those three are set for Lanczos. Bicubic overshoots about half as far. */
#define BICUBIC_SHARE 0.25f

/* A glance takes a batch of blocks for so many pixels, and a close look several times as many. */
enum { PIXELS_PER_BATCH = 1 << 16, MIN_BATCHES = 4, MAX_BATCHES = 32, CLOSER = 6 };
enum { MIN_CROP_BATCHES = 32, MAX_CROP_BATCHES = 128 };

static float source_pixels(Span span) { return span.stop - span.start; }

/* Overshoot is a share of an edge's height, and is clipped where the edge ends at black or white. */
INLINE int32_t run_edges(const uint8_t *row, const uint8_t *next, const uint8_t *used) {
    int32_t sum = 0;
#pragma GCC unroll 1
    for (int x = 0; x < EDGE_RUN; x++) {
        uint8_t most = MAX(row[x], MAX(row[x + 1], next[x])), least = MIN(row[x], MIN(row[x + 1], next[x]));
        uint8_t is_near = ((most > 255 - NEAR_LIMIT) | (least < NEAR_LIMIT)) ? 255 : 0;
        int16_t edge = (uint8_t)(most - least) & is_near & used[x];
        sum += edge * edge;
    }
    return sum;
}

/* The mean square of those edges. A run reads past its row, but masks what it finds there. */
INLINE float result_edges(const ShortCut *cut) {
    int width = cut->spans[0].outputs, height = cut->spans[1].outputs;
    size_t stride = round_up(width, STRIP), size = stride * round_up(height, STRIP);
    uint8_t used[2 * EDGE_RUN] = {0};
    memset(used, 255, EDGE_RUN);
    int64_t total = 0;
    for (const uint8_t *plane = cut->result; plane < cut->result + cut->planes * size; plane += size)
        for (int y = 0; y < height; y++) {
            const uint8_t *row = plane + y * stride, *next = y + 1 < height ? row + stride : row;
            for (int x = 0; x < width - 1; x += EDGE_RUN)
                total += run_edges(row + x, next + x, used + MAX(x + EDGE_RUN - (width - 1), 0));
        }
    return (float)total / ((float)cut->planes * (float)width * (float)height);
}

FAST static float result_edges_fast(const ShortCut *cut) { return result_edges(cut); }

static float sampled_risk(Decoder *decoder, const ShortCut *cut, int batches, float lined_risk) {
    Sample sample;
    if (!sample_blocks(decoder, cut, batches, &sample)) return INFINITY;
    /* A block's mean error reaches the result. Of the rest, as much as a line along the less reduced axis would. */
    float share = 0;
    for (const Span *span = cut->spans; span < cut->spans + 2; span++)
        share = MAX(share, (float)span->outputs / source_pixels(*span));
    float clipping = sample.block_clipping + MIN(share, 1) * (sample.pixel_clipping - sample.block_clipping);
    return (cut->skips_clipping ? clipping : 0) + sample.dropped + lined_risk * sample.lined;
}

/* Reads a progressive file's high bits, and the low ones where they hold much. */
static bool read_detail(Decoder *decoder) {
    for (int i = 0; i < decoder->header.component_count; i++) {
        float energy[64], unread = 0;
        if (!progressive_read_high_bits(decoder, i)) return false;
        progressive_unread_energy(decoder, i, energy);
        for (int k = 1; k < 64; k++) unread += energy[k] / 64;
        if (unread > (i ? MAX_UNREAD_CHROMA : MAX_UNREAD_LUMA) && !progressive_read_component(decoder, i, NULL))
            return false;
    }
    return true;
}

static float edge_risk(const Decoder *decoder, const ShortCut *cut) {
    float risk = cut->overshoots[1] ? REORDERED_EDGE_RISK : cut->overshoots[0] ? EDGE_RISK : 0;
    return risk > 0 ? risk * (decoder->fast ? result_edges_fast(cut) : result_edges(cut)) : 0;
}

/* The glance is too coarse for this limit, so blocks are always decoded. */
bool risk_shows_in_crop(Decoder *decoder, const ShortCut *cut, Filter filter) {
    float pixels = source_pixels(cut->spans[0]) * source_pixels(cut->spans[1]);
    int batches = MAX((int)MIN(pixels / PIXELS_PER_BATCH, MAX_CROP_BATCHES), MIN_CROP_BATCHES);
    float share = filter == BICUBIC ? BICUBIC_SHARE : 1, risk = share * edge_risk(decoder, cut);
    return risk > MAX_CROP_RISK || risk + sampled_risk(decoder, cut, batches, share * LINED_RISK) > MAX_CROP_RISK;
}

bool risk_shows(Decoder *decoder, const ShortCut *cut) {
    if (edge_risk(decoder, cut) > MAX_RISK) return true;
    /* Chroma that grey did not need may be left over from another target, which must not decide this one. */
    for (int i = cut->planes; i < decoder->header.component_count; i++) decoder->planes[i].stored = 0;
    float pixels = source_pixels(cut->spans[0]) * source_pixels(cut->spans[1]);
    int batches = MAX((int)MIN(pixels / PIXELS_PER_BATCH, MAX_BATCHES), MIN_BATCHES);
    if (!glance_suspects(decoder, cut, batches)) return false;
    if (decoder->header.progressive && !read_detail(decoder)) return true;
    float first = sampled_risk(decoder, cut, batches, LINED_RISK);
    if (first <= PLAINLY_SAFE_RISK) return false;
    /* The high bits alone can understate the risk by half. */
    for (int i = 0; i < decoder->header.component_count && decoder->header.progressive && 2 * first > MAX_RISK; i++)
        if (!progressive_read_component(decoder, i, NULL)) return true;
    return sampled_risk(decoder, cut, CLOSER * batches, LINED_RISK) > MAX_RISK;
}
