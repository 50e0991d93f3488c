/* Progressive files: reads every DC scan, then for each target only the AC scans that would show in it. */
#include "progressive.h"

#include "bands.h"
#include "budget.h"
#include "stream.h"

/* Energies at the first positions of a very busy image, for use before anything is known. */
#define BUSY_LUMA 8000.0f
#define BUSY_CHROMA 2000.0f
/* A table does not say where in the band a coefficient lies. It is taken to be within so many of its earliest place. */
enum { SPREAD = 20 };

/* Where the blocks of a DC scan go. */
typedef struct {
    uint32_t columns, rows; /* of MCUs */
    int count;              /* the blocks in an MCU */
    struct DcBlock {
        int16_t *first; /* in the first MCU */
        size_t column_step, row_step;
        int table;
    } blocks[MAX_MCU_BLOCKS];
} DcLayout;

/* In a scan of one component, an MCU is one block. */
static DcLayout lay_out_dc(const Decoder *decoder, const Scan *scan) {
    const Header *header = &decoder->header;
    DcLayout layout = {.columns = header->mcu_columns, .rows = header->mcu_rows};
    for (int i = 0; i < scan->count; i++) {
        const Component *component = &header->components[scan->component[i]];
        size_t across = component->across, down = component->down, stride = component->stride;
        if (scan->count == 1) across = down = 1, layout.columns = component->columns, layout.rows = component->rows;
        int16_t *dc = decoder->planes[scan->component[i]].dc;
        for (size_t y = 0; y < down; y++)
            for (size_t x = 0; x < across; x++)
                layout.blocks[layout.count++] = (struct DcBlock){dc + y * stride + x, across, down * stride, i};
    }
    return layout;
}

/* As in bands.c, the next symbol is looked up in `head`, which is what is left of the last window. */
INLINE bool read_dc_mcu(const Decoder *decoder, const DcLayout *layout, size_t row, size_t column, int low_bit,
                        bool refining, uint32_t *position, int values[3]) {
    uint64_t head = peek_bits(decoder->stream.bits, *position);
    for (const struct DcBlock *block = layout->blocks; block < layout->blocks + layout->count; block++) {
        int16_t *dc = block->first + row * block->row_step + column * block->column_step;
        if (refining) {
            *dc |= (int16_t)(head >> 63 << low_bit), head <<= 1, ++*position;
            continue;
        }
        Symbol symbol = huffman_read(&decoder->dc_tables[block->table], head);
        uint64_t window = peek_bits(decoder->stream.bits, *position) << symbol_length(symbol);
        head = window << symbol_size(symbol), *position += symbol_length(symbol) + symbol_size(symbol);
        int value = (values[block->table] += signed_value(window, symbol_size(symbol))) * (1 << low_bit);
        *dc = (int16_t)value;
        if (UNLIKELY(!symbol || value != (int16_t)value)) return false;
    }
    return true;
}

/* The position is checked once an MCU, whose blocks take at most 27 bits each. */
INLINE bool read_dc_blocks(const Decoder *decoder, const DcLayout *layout, int low_bit, bool refining) {
    const Stream *stream = &decoder->stream;
    for (uint32_t interval = 0, row = 0, column = 0; interval < stream->interval_count; interval++) {
        uint32_t position = stream->bounds[interval], end = stream->bounds[interval + 1];
        int values[3] = {0};
        for (uint32_t left = stream->interval_mcus; left && row < layout->rows; left--) {
            if (!read_dc_mcu(decoder, layout, row, column, low_bit, refining, &position, values) || position > end)
                return false;
            if (++column == layout->columns) column = 0, row++;
        }
        if (!stream_interval_ends(stream, interval, position)) return false;
    }
    return true;
}

FAST static bool read_dc_blocks_fast(const Decoder *decoder, const DcLayout *layout, int low_bit, bool refining) {
    return refining ? read_dc_blocks(decoder, layout, low_bit, true) : read_dc_blocks(decoder, layout, low_bit, false);
}

static bool read_dc_scan(Decoder *decoder, const Scan *scan) {
    DcLayout layout = lay_out_dc(decoder, scan);
    if (!stream_open(decoder, scan, layout.columns * layout.rows)) return false;
    for (int i = 0; i < scan->count && !scan->high_bit; i++)
        if (!huffman_build(&decoder->dc_tables[i], scan->dc[i], false)) return false;
    return decoder->fast ? read_dc_blocks_fast(decoder, &layout, scan->low_bit, scan->high_bit)
                         : read_dc_blocks(decoder, &layout, scan->low_bit, scan->high_bit);
}

static size_t plane_size(const Header *header, int index) {
    return (size_t)header->components[index].stride * header->mcu_rows * header->components[index].down;
}

static bool dc_is_plausible(const Decoder *decoder, int index) {
    const int16_t *dc = decoder->planes[index].dc;
    int16_t lowest = 0, highest = 0;
    for (size_t i = 0, size = plane_size(&decoder->header, index); i < size; i++)
        lowest = MIN(lowest, dc[i]), highest = MAX(highest, dc[i]);
    return MAX(-lowest, highest) <= dc_limit(&decoder->header.components[index]);
}

bool progressive_open(Decoder *decoder) {
    const Header *header = &decoder->header;
    size_t blocks = 0, coded_blocks = 0, dc_bytes = 0;
    for (int i = 0; i < header->component_count; i++) {
        blocks += plane_size(header, i);
        coded_blocks += (size_t)header->components[i].columns * header->components[i].rows;
    }
    const Scan *end = header->scans + header->scan_count;
    for (const Scan *scan = header->scans; scan < end; scan++)
        if (scan->first == 0 && scan->high_bit == 0) dc_bytes += (size_t)(scan->data.end - scan->data.start);
    /* A block takes at least one bit, so the data's length bounds every allocation. */
    int16_t *dc = coded_blocks / 8 <= dc_bytes ? scratch(decoder, DC_BUFFER, (blocks + BATCH) * sizeof *dc) : NULL;
    if (!dc) return false;
    memset(dc, 0, blocks * sizeof *dc);
    for (int i = 0; i < header->component_count; dc += plane_size(header, i++))
        decoder->planes[i] = (Plane){.dc = dc, .rows = header->components[i].rows};
    for (const Scan *scan = header->scans; scan < end; scan++)
        if (scan->first == 0 && !read_dc_scan(decoder, scan)) return false;
    for (int i = 0; i < header->component_count; i++)
        if (!dc_is_plausible(decoder, i)) return false;
    return true;
}

/* Guesses the energy of unread positions from the three before them. A `cautious` guess is higher than photos are. */
static void extrapolate_energy(Plane *plane, int index, bool cautious) {
    float level = !cautious ? 0 : index ? BUSY_CHROMA : BUSY_LUMA;
    for (int k = 1, known = 1; k < 64; k++) {
        if (plane->low_bit[k] < 0) {
            float falloff = (float)known / (float)k;
            plane->energy[k] = level * falloff * (cautious ? 1 : falloff);
        } else {
            plane->energy[k] = plane->seen[k] + (cautious ? plane->hidden[k] : 0);
            level = (plane->energy[k] + plane->energy[MAX(k - 1, 1)] + plane->energy[MAX(k - 2, 1)]) / 3;
            known = k;
        }
    }
}

/* Reads a scan after every earlier one that it builds on. `done` has a bit for each scan. */
static bool require_scan(Decoder *decoder, int index, uint64_t *done) {
    const Scan *scans = decoder->header.scans, *scan = &scans[index];
    if (*done >> index & 1) return true;
    for (int i = 0; i < index; i++) {
        bool overlaps =
            scans[i].component[0] == scan->component[0] && scans[i].first <= scan->last && scans[i].last >= scan->first;
        if (overlaps && !require_scan(decoder, i, done)) return false;
    }
    *done |= (uint64_t)1 << index;
    return bands_read(decoder, scan);
}

static bool clear_ac(Decoder *decoder, int index, const float gain[64]) {
    const Component *component = &decoder->header.components[index];
    Plane *plane = &decoder->planes[index];
    float worst[64];
    for (int k = 0; k < 64; k++) worst[k] = BUSY_LUMA;
    plane->stored = gain ? budget_last_position(worst, gain) : 63;
    size_t blocks = (size_t)component->columns * plane->rows,
           ac_size = (blocks * (plane->stored + 1) + BATCH) * sizeof *plane->ac;
    plane->ac = scratch(decoder, AC_BUFFERS + index, ac_size);
    plane->nonzero = scratch(decoder, NONZERO_BUFFER, blocks * sizeof *plane->nonzero);
    if (!plane->ac || !plane->nonzero) return false;
    memset(plane->ac, 0, ac_size);
    plane->in_blocks = !gain;
    for (size_t y = 0; y < (size_t)plane->rows && plane->in_blocks; y++)
        for (int x = 0; x < component->columns; x++)
            plane->ac[(y * component->columns + x) * 64] = plane->dc[y * component->stride + x];
    memset(plane->nonzero, 0, blocks * sizeof *plane->nonzero);
    memset(plane->low_bit, -1, sizeof plane->low_bit);
    return true;
}

/* Starts afresh for each target, so that what one target needed cannot change another's pixels. */
bool progressive_read_component(Decoder *decoder, int index, const float gain[64]) {
    const Header *header = &decoder->header;
    Plane *plane = &decoder->planes[index];
    if (!clear_ac(decoder, index, gain)) return false;
    uint64_t done = 0;
    for (int i = 0; i < header->scan_count; i++) {
        const Scan *scan = &header->scans[i];
        if (scan->first == 0 || scan->component[0] != index) continue;
        extrapolate_energy(plane, index, true);
        bool needed =
            !gain || (scan->high_bit ? budget_needs_bits(&header->components[index], plane, gain, plane->stored)
                                     : scan->first <= budget_last_position(plane->energy, gain));
        if (needed && scan->first <= plane->stored && !require_scan(decoder, i, &done)) return false;
    }
    extrapolate_energy(plane, index, true);
    int last = gain ? budget_last_position(plane->energy, gain) : 63;
    while (last && (last > plane->stored || plane->low_bit[last] < 0)) last--;
    plane->last = last;
    /* The clipping risk wants the likely energy, or every coarsely quantised file would look at risk. */
    extrapolate_energy(plane, index, false);
    return true;
}

bool progressive_read_high_bits(Decoder *decoder, int index) {
    const Header *header = &decoder->header;
    if (!clear_ac(decoder, index, NULL)) return false;
    for (const Scan *scan = header->scans; scan < header->scans + header->scan_count; scan++)
        if (scan->first && !scan->high_bit && scan->component[0] == index && !bands_read(decoder, scan)) return false;
    return true;
}

bool progressive_measure_energy(Decoder *decoder, int index) {
    if (!progressive_read_component(decoder, index, NULL)) return false;
    const Component *component = &decoder->header.components[index];
    Plane *plane = &decoder->planes[index];
    double squares[64] = {0};
    size_t blocks = (size_t)component->columns * component->rows;
    for (const int16_t *block = plane->ac; block < plane->ac + 64 * blocks; block += 64)
        for (int i = 0; i < 64; i++) squares[i] += block[i] * block[i];
    for (int k = 1; k < 64; k++)
        plane->energy[k] =
            (float)(squares[block_place(k)] / (double)blocks) * component->quant[k] * component->quant[k];
    return true;
}

/* A progressive scan's table is made for it, so a code's length tells how common its run and size are. */
static void add_scan_energy(const Component *component, const Scan *scan, float energy[64]) {
    const uint8_t *counts = scan->ac[0].bytes;
    float squares[16] = {0}, mean_bits = 1e-3f, chance = 0.5f, values = 1e-3f, long_runs = 0;
    for (int length = 1, rank = 16; length <= 16 && counts; length++, chance /= 2)
        for (int end = MIN(rank + counts[length - 1], scan->ac[0].size); rank < end; rank++) {
            int run = counts[rank] >> 4, size = counts[rank] & 15;
            float magnitude = 0.75f * (float)(1 << size) * (float)(1 << scan->low_bit);
            mean_bits += chance * (float)(length + size);
            if (size) squares[run] += chance * magnitude * magnitude, values += chance;
            else if (run == 15) long_runs += chance;
        }
    float symbols = 8 * (float)(scan->data.end - scan->data.start) / mean_bits;
    float share = symbols / ((float)component->columns * (float)component->rows);
    int skipped = 16 * (int)MIN(long_runs / values + 0.5f, 3); /* by the runs of 16 zeros before a usual value */
    for (int run = 0; run < 16; run++) {
        int first = MIN(scan->first + skipped + run, scan->last), last = MIN(first + SPREAD, scan->last);
        for (int k = first; k <= last; k++)
            energy[k] += share * squares[run] * component->quant[k] * component->quant[k] / (float)(last + 1 - first);
    }
}

void progressive_unread_energy(const Decoder *decoder, int index, float energy[64]) {
    const Header *header = &decoder->header;
    const Plane *plane = &decoder->planes[index];
    memset(energy, 0, 64 * sizeof *energy);
    for (const Scan *scan = header->scans; scan < header->scans + header->scan_count; scan++) {
        if (scan->first == 0 || scan->component[0] != index) continue;
        int low_bit = scan->first > plane->stored ? -1 : plane->low_bit[scan->first];
        if (low_bit < 0 || low_bit > scan->low_bit) add_scan_energy(&header->components[index], scan, energy);
        else if (!scan->high_bit)
            for (int k = plane->stored + 1; k <= scan->last; k++) energy[k] += plane->seen[k] + plane->late[k];
    }
}
