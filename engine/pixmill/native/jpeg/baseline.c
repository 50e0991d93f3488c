/* Opens a baseline scan: checks all of it, reads its DC coefficients and estimates the energy of the others. */
#include "baseline.h"

#include "budget.h"
#include "skim.h"
#include "stream.h"
#include "unpack.h"

enum { MIN_SAMPLES = 40, MAX_SAMPLES = 512, BLOCKS_PER_SAMPLE = 256 };

/* Components that share a table share its slot, which keeps the skim's tables in the first-level cache. */
static const Huffman *build_table(Huffman *tables, const HuffmanSpec *specs, int component, bool is_ac) {
    int slot = 0;
    while (specs[slot].bytes != specs[component].bytes) slot++;
    return slot < component || huffman_build(&tables[slot], specs[slot], is_ac) ? &tables[slot] : NULL;
}

static bool prepare_planes(Decoder *decoder, size_t blocks) {
    const Header *header = &decoder->header;
    int16_t *dc = scratch(decoder, DC_BUFFER, (blocks + BATCH) * sizeof *dc);
    uint32_t *ac_start = scratch(decoder, AC_BUFFERS, blocks * sizeof *ac_start);
    if (!dc || !ac_start) return false;
    for (int i = 0; i < header->component_count; i++) {
        Plane *plane = &decoder->planes[i];
        plane->dc = dc, plane->ac_start = ac_start;
        size_t size = (size_t)header->components[i].stride * header->mcu_rows * header->components[i].down;
        dc += size, ac_start += size;
    }
    return true;
}

INLINE bool read_dc_plane(const Decoder *decoder, const Index *entries, Area mcus, int index, int across, int down) {
    const Component *component = &decoder->header.components[index];
    const Plane *plane = &decoder->planes[index];
    const Huffman *table = plane->dc_table;
    const uint8_t *bits = decoder->stream.bits;
    int16_t *dc = plane->dc;
    uint32_t *ac_start = plane->ac_start, interval = decoder->stream.interval_mcus;
    size_t stride = component->stride, mcu_blocks = decoder->mcu_blocks;
    int value = 0, limit = dc_limit(component);
    for (int row = mcus.top; row < mcus.bottom; row++) {
        uint32_t mcu = (uint32_t)row * decoder->header.mcu_columns + mcus.left, left = interval - mcu % interval;
        const uint32_t *starts = plane->starts + mcu * mcu_blocks;
        size_t corner = (size_t)row * down * stride + (size_t)mcus.left * across;
        if (entries) value = index_entry(decoder, entries, row, mcus.left).dc[index];
        for (size_t end = corner + (size_t)(mcus.right - mcus.left) * across; corner < end; corner += across) {
            for (int y = 0; y < down; y++) {
                for (int x = 0; x < across; x++) {
                    uint32_t position = starts[y * across + x];
                    value += huffman_read_value(table, peek_bits(bits, position), &position);
                    if (UNLIKELY(value < -limit || value > limit)) return false;
                    dc[corner + y * stride + x] = (int16_t)value;
                    ac_start[corner + y * stride + x] = position;
                }
            }
            starts += mcu_blocks;
            if (UNLIKELY(--left == 0)) left = interval, value = 0;
        }
    }
    return true;
}

INLINE bool read_dc(const Decoder *decoder, const Index *index, Area mcus) {
    for (int i = 0; i < decoder->header.component_count; i++) {
        int across = decoder->header.components[i].across, down = decoder->header.components[i].down;
        bool sound = across * down == 1         ? read_dc_plane(decoder, index, mcus, i, 1, 1)
                     : across == 2 && down == 2 ? read_dc_plane(decoder, index, mcus, i, 2, 2)
                                                : read_dc_plane(decoder, index, mcus, i, across, down);
        if (!sound) return false;
    }
    return true;
}

FAST static bool read_dc_fast(const Decoder *decoder, const Index *index, Area mcus) {
    return read_dc(decoder, index, mcus);
}

INLINE float weighted_squares(const Coefficients *samples, int k, const float *weights) {
    float sums[BATCH] = {0}, total = 0;
    const int16_t *values = samples->values + k * BATCH;
    for (int first = 0; first < samples->columns; first += BATCH, values += BATCH_SIZE)
#pragma GCC unroll 1
        for (int i = 0; i < BATCH; i++) sums[i] += weights[first + i] * values[i] * values[i];
    for (int i = 0; i < BATCH / 4; i++) total += (sums[i] + sums[i + 8]) + (sums[i + 4] + sums[i + 12]);
    return total;
}

FAST static float weighted_squares_fast(const Coefficients *samples, int k, const float *weights) {
    return weighted_squares(samples, k, weights);
}

/* The bits of a component's blocks in one MCU. `starts` is that of its first. */
INLINE uint32_t mcu_bits(const uint32_t *starts, size_t run) { return starts[run] - starts[0]; }

/* Samples evenly over a component's bits, not its blocks, so a little text on a blank page is not missed. A block's
   chance is then proportional to its length, and its weight undoes that. */
bool baseline_sample_energy(Decoder *decoder, int index) {
    const Component *component = &decoder->header.components[index];
    Plane *plane = &decoder->planes[index];
    Area mcus = decoder->focus;
    size_t mcu_blocks = decoder->mcu_blocks, stride = mcu_blocks * decoder->header.mcu_columns;
    size_t width = mcu_blocks * (mcus.right - mcus.left), height = mcus.bottom - mcus.top;
    const uint32_t *starts = plane->starts + mcus.top * stride + mcus.left * mcu_blocks;
    size_t run = (size_t)component->across * component->down, block = 0;
    uint32_t total = 0, passed = 0, ac_starts[MAX_SAMPLES];
    float weights[MAX_SAMPLES] = {0};
    for (size_t y = 0; y < height; y++)
        for (size_t x = 0; x < width; x += mcu_blocks) total += mcu_bits(starts + y * stride + x, run);
    uint32_t samples = (uint32_t)MIN(MAX(width * height / BLOCKS_PER_SAMPLE, MIN_SAMPLES), MAX_SAMPLES);
    double spacing = (double)total / samples;
    for (uint32_t i = 0; i < samples; i++) {
        /* Steps of the golden ratio keep the samples out of step with a periodic image. */
        uint32_t bit = (uint32_t)((i + (i * 0x9E3779B9u) / 4294967296.0) * spacing);
        while (passed + mcu_bits(starts + block, run) <= bit) {
            passed += mcu_bits(starts + block, run), block += mcu_blocks;
            if (UNLIKELY(block == width)) block = 0, starts += stride;
        }
        const uint32_t *start = starts + block;
        while (start[1] - starts[block] <= bit - passed) start++;
        Symbol dc = huffman_read(plane->dc_table, peek_bits(decoder->stream.bits, *start));
        ac_starts[i] = *start + symbol_length(dc) + symbol_size(dc);
        weights[i] = (float)spacing / (float)(start[1] - start[0]);
    }
    Coefficients sampled;
    if (!unpack_open(decoder, &sampled, index, 63, 0, (int)samples)) return false;
    unpack_blocks(decoder, &sampled, ac_starts);
    int columns = MIN(mcus.right * component->across, component->columns) - mcus.left * component->across;
    int rows = MIN(mcus.bottom * component->down, component->rows) - mcus.top * component->down;
    float share = 1 / ((float)columns * (float)rows);
    for (int k = 0; k < 64; k++) {
        float step_squared = component->quant[k] * component->quant[k];
        float squares =
            decoder->fast ? weighted_squares_fast(&sampled, k, weights) : weighted_squares(&sampled, k, weights);
        plane->energy[k] = k == 0 ? 0 : squares * share * step_squared;
        /* A coefficient that no sample held may still occur, and under coarse quantisation a single one shows. */
        plane->hidden[k] = 0.5f / (float)samples * step_squared;
    }
    return plane->sampled = true;
}

int baseline_last_position(Decoder *decoder, int component, const float gain[64]) {
    const Plane *plane = &decoder->planes[component];
    if (!plane->sampled && !baseline_sample_energy(decoder, component)) return -1;
    float cautious[64];
    for (int k = 0; k < 64; k++) cautious[k] = MAX(plane->energy[k], plane->hidden[k]);
    return budget_last_position(cautious, gain);
}

static size_t count_blocks(const Decoder *decoder) {
    return (size_t)decoder->header.mcu_columns * decoder->header.mcu_rows * decoder->mcu_blocks;
}

/* Most files have the last one's tables, and in a small file it takes long to build what follows from them. */
static void note_coding(Decoder *decoder) {
    uint8_t coding[MAX_MCU_BLOCKS] = {0};
    bool is_known = true;
    for (int block = 0; block < decoder->mcu_blocks; block++) {
        int component = decoder->mcu_components[block];
        ptrdiff_t dc = decoder->planes[component].dc_table - decoder->dc_tables;
        ptrdiff_t ac = decoder->planes[component].ac_table - decoder->ac_tables;
        coding[block] = (uint8_t)((component + 1) << 4 | dc << 2 | ac);
        is_known &= decoder->dc_tables[dc].is_known && decoder->ac_tables[ac].is_known;
        decoder->dc_tables[dc].is_known = decoder->ac_tables[ac].is_known = true;
    }
    if (is_known && !memcmp(coding, decoder->coding, sizeof coding)) return;
    memcpy(decoder->coding, coding, sizeof coding);
    decoder->has_machine = decoder->has_window_tables = false;
}

bool baseline_open_stream(Decoder *decoder) {
    const Header *header = &decoder->header;
    decoder->mcu_blocks = 0;
    for (int i = 0; i < header->component_count; i++) {
        for (int n = header->components[i].across * header->components[i].down; n; n--)
            decoder->mcu_components[decoder->mcu_blocks++] = (uint8_t)i;
        decoder->planes[i] = (Plane){.dc_table = build_table(decoder->dc_tables, header->scans[0].dc, i, false),
                                     .ac_table = build_table(decoder->ac_tables, header->scans[0].ac, i, true)};
        if (!decoder->planes[i].dc_table || !decoder->planes[i].ac_table) return false;
    }
    note_coding(decoder);
    uint32_t mcus = (uint32_t)header->mcu_columns * header->mcu_rows;
    /* A block takes at least two bits, so the data's length bounds every allocation. */
    return stream_open(decoder, &header->scans[0], mcus) == MARKER_EOI &&
           count_blocks(decoder) <= decoder->stream.bounds[decoder->stream.interval_count] / 2;
}

bool baseline_find_blocks(Decoder *decoder, const Index *index, Area mcus) {
    if (index) {
        mcus.left -= mcus.left % index->interval;
        mcus.right = MIN(round_up(mcus.right, index->interval), decoder->header.mcu_columns);
    }
    const uint32_t *starts = prepare_planes(decoder, count_blocks(decoder)) ? skim_blocks(decoder, index, mcus) : NULL;
    if (!starts) return false;
    for (int i = decoder->mcu_blocks - 1; i >= 0; i--) decoder->planes[decoder->mcu_components[i]].starts = starts + i;
    return decoder->fast ? read_dc_fast(decoder, index, mcus) : read_dc(decoder, index, mcus);
}

void baseline_focus(Decoder *decoder, Area mcus) {
    decoder->focus = mcus;
    for (int i = 0; i < decoder->header.component_count; i++) decoder->planes[i].sampled = false;
}

bool baseline_open(Decoder *decoder) {
    Area all = {0, 0, decoder->header.mcu_columns, decoder->header.mcu_rows};
    baseline_focus(decoder, all);
    return baseline_open_stream(decoder) && baseline_find_blocks(decoder, NULL, all);
}
