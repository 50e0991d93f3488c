/* Opens a baseline scan: checks all of it, reads its DC coefficients and estimates the energy of the others. */
#include "decoder.h"

enum { MIN_SAMPLES = 40, MAX_SAMPLES = 512, BLOCKS_PER_SAMPLE = 256 };

/* Components that share a table share its slot, which keeps the skim's tables in the first-level cache. */
static const Huffman *build_table(Huffman *tables, const HuffmanSpec *specs, int component, bool is_ac) {
    int slot = 0;
    while (specs[slot].bytes != specs[component].bytes) slot++;
    return slot < component || huffman_build(&tables[slot], specs[slot], is_ac) ? &tables[slot] : NULL;
}

static bool prepare_planes(Decoder *decoder, size_t blocks) {
    const Header *header = &decoder->header;
    int16_t *dc = scratch(decoder, DC_BUFFER, blocks * sizeof *dc);
    uint32_t *ac_start = scratch(decoder, AC_BUFFERS, blocks * sizeof *ac_start);
    if (!dc || !ac_start) return false;
    for (int i = 0; i < header->component_count; i++) {
        Plane *plane = &decoder->planes[i];
        *plane = (Plane){.dc = dc, .ac_start = ac_start};
        plane->dc_table = build_table(decoder->dc_tables, header->scans[0].dc, i, false);
        plane->ac_table = build_table(decoder->ac_tables, header->scans[0].ac, i, true);
        if (!plane->dc_table || !plane->ac_table) return false;
        size_t size = (size_t)header->components[i].stride * header->mcu_rows * header->components[i].down;
        dc += size, ac_start += size;
    }
    return true;
}

/* `starts` points at the component's first block in the first MCU. */
INLINE bool read_dc_plane(const Decoder *decoder, int index, const uint32_t *starts, int mcu_blocks, int across,
                          int down) {
    const Component *component = &decoder->header.components[index];
    const Plane *plane = &decoder->planes[index];
    const Huffman *table = plane->dc_table;
    const uint8_t *bits = decoder->stream.bits;
    int16_t *dc = plane->dc;
    uint32_t *ac_start = plane->ac_start, left = decoder->stream.interval_mcus;
    size_t stride = component->stride;
    int value = 0, limit = dc_limit(component);
    for (size_t row = 0; row < (size_t)decoder->header.mcu_rows * down; row += down) {
        for (size_t corner = row * stride; corner < (row + 1) * stride; corner += across, starts += mcu_blocks) {
            for (int y = 0; y < down; y++) {
                for (int x = 0; x < across; x++) {
                    uint32_t position = starts[y * across + x];
                    uint64_t window = peek_bits(bits, position);
                    Symbol symbol = huffman_read(table, window);
                    value += signed_value(window << symbol_length(symbol), symbol_size(symbol));
                    if (UNLIKELY(value < -limit || value > limit)) return false;
                    dc[corner + y * stride + x] = (int16_t)value;
                    ac_start[corner + y * stride + x] = position + symbol_length(symbol) + symbol_size(symbol);
                }
            }
            if (UNLIKELY(--left == 0)) left = decoder->stream.interval_mcus, value = 0;
        }
    }
    return true;
}

INLINE bool read_dc(const Decoder *decoder, const uint32_t *starts, int mcu_blocks) {
    for (int i = 0; i < decoder->header.component_count; i++) {
        int across = decoder->header.components[i].across, down = decoder->header.components[i].down;
        bool sound = across * down == 1         ? read_dc_plane(decoder, i, starts, mcu_blocks, 1, 1)
                     : across == 2 && down == 2 ? read_dc_plane(decoder, i, starts, mcu_blocks, 2, 2)
                                                : read_dc_plane(decoder, i, starts, mcu_blocks, across, down);
        if (!sound) return false;
        starts += across * down;
    }
    return true;
}

FAST static bool read_dc_fast(const Decoder *decoder, const uint32_t *starts, int mcu_blocks) {
    return read_dc(decoder, starts, mcu_blocks);
}

/* Sets values[k * step] for each nonzero position k up to `last`, and perhaps one more, of a skimmed block. */
void baseline_read_block(const Huffman *table, const uint8_t *bits, uint32_t position, int last, int16_t *values,
                         size_t step) {
    for (int k = 0; k < last;) {
        uint64_t window = peek_bits(bits, position);
        Symbol symbol = huffman_read(table, window);
        k += (int)symbol_advance(symbol);
        if (k > 63) break;
        values[k * step] = (int16_t)signed_value(window << symbol_length(symbol), symbol_size(symbol));
        position += symbol_length(symbol) + symbol_size(symbol);
    }
}

static void add_energy(Plane *plane, const uint8_t *bits, uint32_t start, float weight) {
    Symbol dc = huffman_read(plane->dc_table, peek_bits(bits, start));
    int16_t values[64] = {0};
    baseline_read_block(plane->ac_table, bits, start + symbol_length(dc) + symbol_size(dc), 63, values, 1);
    for (int k = 0; k < 64; k++) plane->energy[k] += weight * values[k] * values[k];
}

/* Samples evenly over a component's bits, not its blocks, so a little text on a blank page is not missed. A block's
   chance is then proportional to its length, and its weight undoes that. `starts` points at its first block. */
static void sample_energy(Decoder *decoder, int index, const uint32_t *starts, size_t blocks, size_t mcu_blocks) {
    const Component *component = &decoder->header.components[index];
    Plane *plane = &decoder->planes[index];
    size_t run = (size_t)component->across * component->down, block = 0;
    uint32_t total = 0, passed = 0;
    for (size_t i = 0; i < blocks; i += mcu_blocks) total += starts[i + run] - starts[i];
    uint32_t samples = (uint32_t)MIN(MAX(blocks / BLOCKS_PER_SAMPLE, MIN_SAMPLES), MAX_SAMPLES);
    double spacing = (double)total / samples;
    for (uint32_t i = 0; i < samples; i++) {
        /* Steps of the golden ratio keep the samples out of step with a periodic image. */
        uint32_t bit = (uint32_t)((i + (i * 0x9E3779B9u) / 4294967296.0) * spacing);
        for (; passed + (starts[block + run] - starts[block]) <= bit; block += mcu_blocks)
            passed += starts[block + run] - starts[block];
        const uint32_t *start = starts + block;
        while (start[1] - starts[block] <= bit - passed) start++;
        add_energy(plane, decoder->stream.bits, *start, (float)spacing / (float)(start[1] - start[0]));
    }
    float share = 1 / ((float)component->columns * (float)component->rows);
    for (int k = 0; k < 64; k++) {
        float step_squared = component->quant[k] * component->quant[k];
        plane->energy[k] *= share * step_squared;
        /* A coefficient that no sample held may still occur, and under coarse quantisation a single one shows. */
        plane->hidden[k] = 0.5f / (float)samples * step_squared;
    }
}

int baseline_last_position(const Plane *plane, const float gain[64]) {
    float cautious[64];
    for (int k = 0; k < 64; k++) cautious[k] = MAX(plane->energy[k], plane->hidden[k]);
    return budget_last_position(cautious, gain);
}

bool baseline_open(Decoder *decoder) {
    const Header *header = &decoder->header;
    uint8_t mcu_components[MAX_MCU_BLOCKS];
    int mcu_blocks = 0;
    for (int i = 0; i < header->component_count; i++)
        for (int n = header->components[i].across * header->components[i].down; n; n--)
            mcu_components[mcu_blocks++] = (uint8_t)i;
    uint32_t mcus = (uint32_t)header->mcu_columns * header->mcu_rows;
    size_t blocks = (size_t)mcus * mcu_blocks;
    if (stream_open(decoder, &header->scans[0], mcus) != MARKER_EOI) return false;
    /* A block takes at least two bits, so the data's length bounds every allocation. */
    if (blocks > decoder->stream.bounds[decoder->stream.interval_count] / 2 || !prepare_planes(decoder, blocks))
        return false;
    const uint32_t *starts = skim_blocks(decoder, mcu_components, mcu_blocks);
    if (!starts || !(decoder->fast ? read_dc_fast(decoder, starts, mcu_blocks) : read_dc(decoder, starts, mcu_blocks)))
        return false;
    for (int i = 0; i < mcu_blocks; i++)
        if (i == 0 || mcu_components[i] != mcu_components[i - 1])
            sample_energy(decoder, mcu_components[i], starts + i, blocks, mcu_blocks);
    return true;
}
