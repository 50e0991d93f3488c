/* Decodes only the MCUs that a crop needs, in one pass.

   A Huffman stream is a chain of dependent loads, so several lanes decode different rows in lock step. A lane writes
   its blocks one after another, and its place among them chooses the next table, so a block's end is no
   branch. The skim or the index's checksum vouches for the file, so nothing is checked here but what keeps memory safe.
 */
#include "window.h"

enum { STEPS_PER_ROUND = 4, KEPT_ROWS = 2 };
_Static_assert(MAX_SHORTCUT_BITS *STEPS_PER_ROUND <= 56, "a round's symbols must fit one window");
_Static_assert((int)STEPS_PER_ROUND <= OVERRUN_BLOCKS, "each step may pass a block");

static char *ring_row(const Window *window, int row) { return window->ring + row % RING_ROWS * window->row_bytes; }

static char *mcu_at(const Window *window, int row, int column) {
    return ring_row(window, row) + (column - window->left) * window->mcu_bytes;
}

/* Element `index` of an array of the window, written so that GCC leaves the sum to the load. */
#define AT(Type, array, index, scale)                                                                                  \
    (*(const Type *)((const char *)window + (index) * (scale) + offsetof(Window, array)))

/* Takes a symbol whose code or value is too long for a shortcut. Returns its value. */
INLINE int16_t step_slowly(const Window *window, WindowLane *lane, uint64_t *ahead, size_t *place) {
    const uint8_t *bits = window->decoder->stream.bits;
    uint32_t position = window_position(lane->position, *ahead);
    uint64_t whole = peek_bits(bits, position);
    Symbol symbol = huffman_read(window->sources[window->tables[*place / 2] / WINDOW_SIZE], whole);
    *place = MIN(*place + 2 * MAX(symbol_advance(symbol), 1), (*place | (BLOCK_BYTES - 1)) + 1);
    lane->position = position + symbol_length(symbol) + symbol_size(symbol);
    *ahead = open_window(bits, lane->position);
    return (int16_t)signed_value(whole << symbol_length(symbol), symbol_size(symbol));
}

INLINE void step(bool fast, const Window *window, WindowLane *lane, uint64_t *ahead, size_t *place) {
    (void)fast; /* Only x86 has a second way. */
    size_t at = (uint32_t)(*ahead >> (64 - WINDOW_BITS)) + AT(uint32_t, tables, *place, 2);
    size_t taken = AT(uint8_t, shortcuts[0].bits, at, 4), value;
    if (UNLIKELY(!taken)) {
        value = (size_t)step_slowly(window, lane, ahead, place);
#if HAS_AVX2
    } else if (fast) {
        /* The branch below in a third fewer instructions, which are what limits this loop. */
        uint64_t rest;
        __asm__("movzbl %c[shortcuts]+1(%[base],%[at],4), %k[rest]; add %[rest], %[place];"
                "andb %c[masks](%[base],%[at]), %b[place];"
                "shlx %[taken], %[ahead], %[rest]; neg %k[taken]; shrx %[taken], %[ahead], %[taken];"
                "addw %c[shortcuts]+2(%[base],%[at],4), %w[taken]"
                : [rest] "=&r"(rest), [place] "+&r"(*place), [taken] "+&r"(taken)
                : [base] "r"(window), [at] "r"(at), [ahead] "r"(*ahead), [masks] "i"(offsetof(Window, masks)),
                  [shortcuts] "i"(offsetof(Window, shortcuts)), "m"(window->shortcuts), "m"(window->masks)
                : "cc");
        *ahead = rest, value = taken;
#endif
    } else {
        *place = (*place + window->shortcuts[at].bytes) & (size_t)window->masks[at];
        value = (*ahead >> (64 - taken)) + (size_t)window->shortcuts[at].offset;
        *ahead <<= taken;
    }
    *(int16_t *)(lane->out + AT(uint16_t, targets, *place, 1)) = (int16_t)value;
}

/* Runs all lanes until one reaches its limit. */
INLINE void run_rounds(bool fast, Window *window) {
    WindowLane *lanes = window->lanes;
    size_t place[WINDOW_LANES];
    UNROLLED (i, WINDOW_LANES) place[i] = lanes[i].place;
    for (;;) {
        uint64_t ahead[WINDOW_LANES];
        UNROLLED (i, WINDOW_LANES) ahead[i] = open_window(window->decoder->stream.bits, lanes[i].position);
        UNROLLED (turn, STEPS_PER_ROUND)
            UNROLLED (i, WINDOW_LANES) step(fast, window, &lanes[i], &ahead[i], &place[i]);
        UNROLLED (i, WINDOW_LANES) lanes[i].position = window_position(lanes[i].position, ahead[i]);
        __asm__("" ::: "memory"); /* or GCC keeps second copies of the lanes on the stack */
        UNROLLED (i, WINDOW_LANES)
            if (UNLIKELY(place[i] >= lanes[i].limit)) goto pause;
    }
pause:
    UNROLLED (i, WINDOW_LANES) lanes[i].place = place[i];
}

FAST static void run_rounds_fast(Window *window) { run_rounds(true, window); }

static void start_run(const Window *window, WindowLane *lane, int column) {
    uint32_t interval = window->decoder->stream.interval_mcus;
    uint32_t mcu = (uint32_t)lane->row * window->decoder->header.mcu_columns + column;
    lane->column = column, lane->end = MIN(window->right, column + (int)(interval - mcu % interval));
    lane->out = mcu_at(window, lane->row, column);
    lane->left = (lane->end - column) * window->mcu_bytes, lane->place = 0;
}

/* A lane with no row to take decodes the start of the scan into spare room. */
static void start_row(Window *window, WindowLane *lane) {
    if (window->next_row >= MIN(window->bottom, window->wanted_row + RING_ROWS - KEPT_ROWS)) {
        char *spare = window->ring + RING_ROWS * window->row_bytes;
        *lane = (WindowLane){.out = spare, .row = -1, .left = window->chunk_bytes};
        return;
    }
    Entry entry = index_entry(window->decoder, &window->index, window->next_row, window->left);
    lane->row = window->next_row++, lane->position = entry.position;
    memcpy(lane->dc, entry.dc, sizeof lane->dc);
    memset(ring_row(window, lane->row), 0, window->row_bytes);
    start_run(window, lane, window->left);
}

/* Adds up the run's DC differences, and goes on past the restart marker if there is one. */
static void end_run(Window *window, WindowLane *lane) {
    const Decoder *decoder = window->decoder;
    int16_t *first = (int16_t *)mcu_at(window, lane->row, lane->column);
    int16_t *end = (int16_t *)mcu_at(window, lane->row, lane->end);
    for (int i = 0; i < decoder->header.component_count; i++) {
        int blocks = decoder->header.components[i].across * decoder->header.components[i].down;
        int16_t dc = (int16_t)lane->dc[i];
        for (int16_t *mcu = first; mcu < end; mcu += 64 * decoder->mcu_blocks)
            for (int block = 0; block < blocks; block++) dc = mcu[64 * block] += dc;
        first += 64 * blocks, lane->dc[i] = 0;
    }
    if (lane->end == window->right) {
        lane->row = -1;
        return;
    }
    memset(end, 0, OVERRUN_BLOCKS * BLOCK_BYTES);
    uint32_t mcu = (uint32_t)lane->row * decoder->header.mcu_columns + lane->end;
    lane->position = decoder->stream.bounds[mcu / decoder->stream.interval_mcus];
    start_run(window, lane, lane->end);
}

/* Gives a lane work up to its next pause. */
static void tend(Window *window, WindowLane *lane) {
    const Stream *stream = &window->decoder->stream;
    if (lane->row >= 0 && lane->place >= lane->left) end_run(window, lane);
    if (lane->row < 0) start_row(window, lane);
    if (lane->place >= window->chunk_bytes)
        lane->place -= window->chunk_bytes, lane->left -= window->chunk_bytes, lane->out += window->chunk_bytes;
    lane->limit = MIN(lane->left, window->chunk_bytes);
    if (lane->position > stream->bounds[stream->interval_count]) window->damaged = true, lane->position = 0;
}

const char *window_row(Window *window, int row) {
    window->wanted_row = MAX(window->wanted_row, row);
    for (;;) {
        bool pending = false;
        for (WindowLane *lane = window->lanes; lane < window->lanes + WINDOW_LANES; lane++) {
            tend(window, lane);
            pending |= lane->row >= 0 && lane->row <= row;
        }
        if (!pending) return ring_row(window, row);
        if (window->decoder->fast) run_rounds_fast(window);
        else run_rounds(false, window);
    }
}

/* Returns where the table starts. */
static uint32_t prepare_table(Window *window, int number, const Huffman *table) {
    if (number >= 2 && window->sources[number - 2] == table) return (uint32_t)(number - 2) * WINDOW_SIZE;
    Shortcut *shortcuts = window->shortcuts + number * WINDOW_SIZE;
    int8_t *masks = memset(window->masks + number * WINDOW_SIZE, -1, WINDOW_SIZE);
    window->sources[number] = table;
    huffman_shortcuts(table, shortcuts);
    for (int i = 0; i < WINDOW_SIZE && number % 2; i++) masks[i] = shortcuts[i].bytes == 2 * 63 ? -BLOCK_BYTES : -1;
    return (uint32_t)number * WINDOW_SIZE;
}

static void prepare_places(const Decoder *decoder, Window *window) {
    uint32_t dc[3], ac[3];
    uint16_t targets[64];
    memset(window->sources, 0, sizeof window->sources);
    for (int i = 0; i < decoder->header.component_count; i++) {
        dc[i] = prepare_table(window, 2 * i, decoder->planes[i].dc_table);
        ac[i] = prepare_table(window, 2 * i + 1, decoder->planes[i].ac_table);
    }
    for (int k = 0; k < 64; k++) targets[k] = (uint16_t)(block_place(k) * sizeof(int16_t));
    for (int block = 0; block < CHUNK_PLACES / 64; block++) {
        int component = decoder->mcu_components[block % decoder->mcu_blocks];
        for (int k = 0; k < 64; k++) window->tables[64 * block + k] = ac[component];
        for (int k = 0; k < 64; k++) window->targets[64 * block + k + 1] = (uint16_t)(block * BLOCK_BYTES + targets[k]);
        window->tables[64 * block] = dc[component];
    }
}

Window *window_open(Decoder *decoder, const Index *index, Area area) {
    Window *window = decoder->buffers[WINDOW_BUFFER].data;
    decoder->has_window_tables &= window != NULL;
    if (!window && !(window = scratch(decoder, WINDOW_BUFFER, sizeof *window))) return NULL;
    int width = 8 * decoder->header.components[0].across, height = 8 * decoder->header.components[0].down;
    window->decoder = decoder, window->index = index ? *index : (Index){.interval = 1}, window->damaged = false;
    window->left = area.left / width / window->index.interval * window->index.interval;
    window->right = divide_up(area.right, width);
    window->next_row = window->wanted_row = area.top / height, window->bottom = divide_up(area.bottom, height);
    window->mcu_bytes = (size_t)decoder->mcu_blocks * BLOCK_BYTES;
    window->chunk_bytes = CHUNK_BLOCKS / decoder->mcu_blocks * window->mcu_bytes;
    size_t margin = OVERRUN_BLOCKS * BLOCK_BYTES;
    window->row_bytes = (window->right - window->left) * window->mcu_bytes + margin;
    window->ring = scratch(decoder, TRAILS_BUFFER, RING_ROWS * window->row_bytes + window->chunk_bytes + margin);
    for (int i = 0; i < WINDOW_LANES; i++) window->lanes[i].row = -1;
    if (!decoder->has_window_tables) prepare_places(decoder, window);
    decoder->has_window_tables = true;
    return window->ring ? window : NULL;
}
