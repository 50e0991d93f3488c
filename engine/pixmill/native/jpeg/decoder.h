/* The decoder's state and its stages. docs/kernel.md tells how they fit together. */
#ifndef PIXMILL_JPEG_DECODER_H
#define PIXMILL_JPEG_DECODER_H

#include "header.h"

typedef enum { LANCZOS, BICUBIC, BILINEAR, BOX } Filter;

typedef enum { GREY, YCBCR, RGB } Colours;

typedef struct {
    uint8_t *pixels; /* (channels, height, width) */
    int channels, height, width;
    float box[4]; /* left, top, right, bottom in the upright image; single precision, as in Pillow */
    int rect[4];  /* x, y, width, height in `pixels` */
} Target;

/* A scan without its stuffing and markers, followed by enough zeros for one more block. */
typedef struct {
    const uint8_t *bits;
    const uint32_t *bounds; /* restart interval i spans bits bounds[i] to bounds[i + 1] */
    uint32_t interval_count, interval_mcus;
} Stream;

enum { GROUP = 4, STRIP = 16, BLOCK_WEIGHTS = GROUP * 8, CURSOR_SIZE = 12 };

#define RED_CR 1.402f
#define GREEN_CB -0.344136f
#define GREEN_CR -0.714136f
#define BLUE_CB 1.772f

/* How GROUP neighbouring outputs depend on a run of units: blocks on the folded route, pixels on the stepwise. */
typedef struct {
    int first, count;
    float *weights; /* [unit][output][frequency] */
} Band;

/* The resize along one stored axis, as a banded matrix. */
typedef struct {
    const Band *bands;               /* for whole strips of outputs; those past the end are empty */
    int outputs, first, end, widest; /* it reads units first to end, at most `widest` for one band */
    float gain[8];                   /* the share of a frequency's energy that reaches an output */
} Axis;

/* One axis of a target, in stored coordinates apart from `start` and `stop`. */
typedef struct {
    int size, outputs;
    float start, stop;
    bool mirrored;
} Span;

/* A row of blocks as floats: coefficient k of the i-th block goes to tile[offset[k] + i]. */
typedef struct {
    int component, last; /* zigzag positions 0 to `last` are kept */
    int first_column, columns;
    int stride; /* columns, rounded up to STRIP; the padding holds zeros */
    int offset[64];
} TileLayout;

/* What the entropy stages know of a component. Planes have Component.stride blocks a row. */
typedef struct {
    int16_t *dc;
    float energy[64]; /* estimated mean square of each coefficient */
    const Huffman *dc_table, *ac_table;
    uint32_t *ac_start; /* baseline: the bit where each block's AC coefficients begin */
    int16_t *ac;        /* progressive: [row][position 0 to `stored`][column]; position 0 absorbs the rest */
    uint64_t *nonzero;  /* progressive: a bit for each position of each block */
    int stored, last;   /* progressive: the last position with room, and the last that the target needs */
    float seen[64];     /* progressive: the energy in a first scan */
    float hidden[64];   /* the energy that sampling, or a first scan's missing bits, may have missed */
    int8_t low_bit[64]; /* progressive: the lowest bit decoded of each position; -1 for none */
} Plane;

/* The skim's state is a block's place in the MCU, times 256, plus the next position in that block. */
enum { PHASE_STATES = 256, STATES = MAX_MCU_BLOCKS * PHASE_STATES };
enum { DC_STEPS = 0, AC_STEPS = 3, AC_LEAPS = 6, NO_STEPS = 9, STEP_TABLES };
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
    CURSORS_BUFFER,
    TILES_BUFFER,
    POINTERS_BUFFER,
    STRIP_BUFFER,
    RING_BUFFER,
    RESULT_BUFFER,
    AC_BUFFERS,
    AXIS_BUFFERS = AC_BUFFERS + 3,
    BUFFER_COUNT = AXIS_BUFFERS + 2,
};

typedef struct {
    bool fast; /* use AVX2, FMA and BMI2 */
    Header header;
    Stream stream;
    Plane planes[3];
    Huffman dc_tables[3], ac_tables[3];
    Machine machine;
    float basis[8][8]; /* [sample][frequency] */
    Buffer buffers[BUFFER_COUNT];
} Decoder;

INLINE void *scratch(Decoder *decoder, int buffer, size_t size) {
    return buffer_reserve(&decoder->buffers[buffer], size);
}

/* Row times 8 plus column of each zigzag position. */
extern const uint8_t ZIGZAG[64];

/* decoder.c. The rect of each target must lie inside its pixels. No pixel is written unless all targets succeed. */
Decoder *decoder_new(bool portable);
void decoder_free(Decoder *decoder);
bool decoder_decode(Decoder *decoder, Bytes file, int orientation, Filter filter, const Target *targets, int count);

/* stream.c. Fills decoder->stream and returns the marker that ends the scan, or 0 for a damaged one. */
int stream_open(Decoder *decoder, const Scan *scan, uint32_t mcu_count);

/* Whether only padding is left of a restart interval. */
INLINE bool stream_interval_ends(const Stream *stream, uint32_t interval, uint32_t position) {
    return stream->bounds[interval + 1] - position < 8;
}

/* Whether a DC coefficient stands for a block's mean that 8-bit samples can have, give or take its rounding. */
INLINE int dc_limit(const Component *component) { return 1100 / (int)component->quant[0] + 2; }

/* skim.c. The bit where each block of a baseline scan starts, and where the last ends; NULL for a damaged scan. */
const uint32_t *skim_blocks(Decoder *decoder, const uint8_t *mcu_components, int mcu_blocks);

/* baseline.c and unpack.c */
bool baseline_open(Decoder *decoder);
int baseline_last_position(const Plane *plane, const float gain[64]);
void baseline_read_block(const Huffman *table, const uint8_t *bits, uint32_t position, int last, int16_t *values,
                         size_t step);
void baseline_unpack_row(Decoder *decoder, const TileLayout *layout, int row, float *tile);

/* progressive.c and bands.c. With no `gain`, every scan is read. */
bool progressive_open(Decoder *decoder);
bool progressive_read_component(Decoder *decoder, int component, const float gain[64]);
bool progressive_read_band(Decoder *decoder, const Scan *scan);
void progressive_unpack_row(const Decoder *decoder, const TileLayout *layout, int row, float *tile);

/* budget.c */
bool budget_fears_clipping(const Decoder *decoder, int planes);
void budget_gains(const Axis *across, const Axis *down, float gain[64]);
int budget_last_position(const float energy[64], const float gain[64]);
bool budget_needs_bits(const Component *component, const Plane *plane, const float gain[64], int last);

/* weights.c. `shrink` is pixels a sample; `smooth` interpolates between samples where libjpeg does. */
void weights_init(Decoder *decoder);
bool weights_for_blocks(Decoder *decoder, Buffer *store, Axis *axis, Span span, Filter filter, int shrink, bool smooth);
bool weights_for_pixels(Decoder *decoder, Buffer *store, Axis *axis, Span span, Filter filter);

/* folded.c makes one plane of YCbCr, stepwise.c all planes of RGB or grey. Samples are centred on zero. A plane has
   whole strips along both axes, and its rows are stored columns where `transposed`. */
bool folded_resize(Decoder *decoder, int component, int last, const Axis *across, const Axis *down, bool transposed,
                   float *result);
bool stepwise_resize(Decoder *decoder, int planes, const Axis *across, const Axis *down, bool transposed,
                     float *result);

/* colour.c */
void colour_write(const Decoder *decoder, const float *result, Colours colours, bool flip_x, bool flip_y,
                  const Target *target);

#endif
