/* What the stages share: data alone. docs/kernel.md tells how they fit together. */
#pragma once

#include "../resize/resizer.h"
#include "header.h"

/* Blocks are unpacked BATCH at a time, side by side, so planes of coefficients end in as many spare ones. */
enum { BATCH = 16 };

/* Decoding by the index checks its position after a chunk of blocks, and may by then be a few blocks past it. */
enum { CHUNK_BLOCKS = 36, OVERRUN_BLOCKS = 4 };

/* Where a block of 64 coefficients keeps a zigzag position. The inverse DCT takes frequencies in the pairs (0, 4),
   (2, 6), (1, 3) and (5, 7), so the order is [even or odd u][pair of v][u][v]. */
INLINE int block_place(int k) {
    static const uint8_t RANKS[8] = {0, 4, 2, 5, 1, 6, 3, 7};
    int u = RANKS[ZIGZAG[k] % 8], v = RANKS[ZIGZAG[k] / 8];
    return u / 4 * 32 + v / 2 * 8 + u % 4 * 2 + v % 2;
}

/* A scan without its stuffing and markers, followed by enough zeros for one more block. */
typedef struct {
    const uint8_t *bits;
    const uint32_t *bounds; /* restart interval i spans bits bounds[i] to bounds[i + 1] */
    uint32_t interval_count, interval_mcus;
} Stream;

/* What the entropy stages know of a component. Planes have Component.stride blocks a row. */
typedef struct {
    int16_t *dc;
    float energy[64]; /* estimated mean square of each coefficient */
    const Huffman *dc_table, *ac_table;
    bool sampled;           /* baseline: whether `energy` has been estimated */
    const uint32_t *starts; /* baseline: where each block of the scan begins, from this component's first on */
    uint32_t *ac_start;     /* baseline: the bit where each block's AC coefficients begin */
    int16_t *ac;            /* progressive: [row][position 0 to `stored`][column]; position 0 absorbs the rest */
    bool in_blocks;         /* progressive: `ac` is instead [row][column][block_place], with DC */
    uint64_t *nonzero;      /* progressive: a bit for each position of each block */
    int rows;               /* progressive: the rows of blocks whose AC coefficients are read */
    int stored, last;       /* progressive: the last position with room, and the last that the target needs */
    float seen[64];         /* progressive: the energy in a first scan */
    float late[64];         /* progressive: the energy of the coefficients that later scans began */
    float hidden[64];       /* the energy that sampling, or a first scan's missing bits, may have missed */
    int8_t low_bit[64];     /* progressive: the lowest bit decoded of each position; -1 for none */
} Plane;

/* The skim's state is a block's place in the MCU, times 256, plus the next position in that block.
   INTO_LONG_CODE is added in the middle of a long code. */
enum { PHASE_STATES = 256, STATES = MAX_MCU_BLOCKS * PHASE_STATES };
enum { DC_STEPS = 0, AC_STEPS = 3, AC_LEAPS = 6, LONG_STEPS = 9, NO_STEPS = 12, STEP_TABLES };
typedef struct {
    uint32_t table[STATES];   /* where the state's table starts in `steps` */
    uint32_t settled[STATES]; /* the state itself, or past a block's end the start of the next */
    uint8_t ended[STATES];
    Step steps[STEP_TABLES * WINDOW_SIZE];
} Machine;

enum {
    BITS_BUFFER,
    BOUNDS_BUFFER,
    JOBS_BUFFER,
    TRAILS_BUFFER,
    STARTS_BUFFER,
    DC_BUFFER,
    NONZERO_BUFFER,
    TAPS_BUFFER,
    WINDOW_BUFFER,
    TILES_BUFFER,
    POINTERS_BUFFER,
    STRIP_BUFFER,
    RESULT_BUFFER,
    FOLDED_BUFFER,
    COEFFICIENT_BUFFERS,
    CURSOR_BUFFERS = COEFFICIENT_BUFFERS + 3,
    AC_BUFFERS = CURSOR_BUFFERS + 3,
    AXIS_BUFFERS = AC_BUFFERS + 3,
    BUFFER_COUNT = AXIS_BUFFERS + 2,
};

typedef struct {
    bool fast; /* use AVX2, FMA and BMI2, or NEON */
    Header header;
    Stream stream;
    int mcu_blocks; /* baseline: the blocks in an MCU */
    uint8_t mcu_components[MAX_MCU_BLOCKS];
    /* baseline: the component and the two tables of each block in an MCU, and what has been built for those */
    uint8_t coding[MAX_MCU_BLOCKS];
    bool has_machine, has_window_tables;
    Area focus; /* baseline: the MCUs in which energies are sampled */
    Plane planes[3];
    Huffman dc_tables[3], ac_tables[3];
    Machine machine;
    float basis[8][8]; /* [sample][frequency] */
    Buffer buffers[BUFFER_COUNT];
    Workspace *resizing;
} Decoder;

INLINE void *scratch(Decoder *decoder, int buffer, size_t size) {
    return buffer_reserve(&decoder->buffers[buffer], size);
}
