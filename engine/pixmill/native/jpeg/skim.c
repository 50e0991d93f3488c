/* Finds where each block of a baseline scan starts, without reading any value.

   One Huffman stream is a chain of dependent loads, so several lanes walk different parts of it in lock step, without
   branches. A lane that starts in mid-stream guesses that an MCU begins there. It is wrong at first, but Huffman codes
   resynchronise. Stitching follows the true chain from the start, and adopts a lane's trail only from a block that both
   reach at the same bit and in the same phase, after which they cannot differ. So the guesses cost time, never truth.
 */
#include "skim.h"

#include "stream.h"

_Static_assert(63 + END_OF_BLOCK < INTO_LONG_CODE && INTO_LONG_CODE + 64 == PHASE_STATES, "states must not collide");

enum { LANES = 4, STEPS_PER_ROUND = 3, MIN_SPLIT_BITS = 2048, MAX_SPLITS = 64 };
#define DAMAGED 0x80000000u /* marks the end of a block that broke the rules */

typedef struct Job {
    uint32_t start, limit;
    uint32_t *trail, *trail_end; /* block starts; trail[0] is `start`, taken for the start of an MCU */
    uint32_t first, count, end;  /* of a whole run: its first block, its blocks, and the bit where it ends */
    struct Job *next;            /* the next part of the same run */
} Job;

typedef struct {
    uint32_t position, state;
    uint32_t *out, *out_end;
    Job *job;
} Lane;

typedef struct {
    const Machine *machine;
    const uint8_t *bits;
    const Plane *planes[MAX_MCU_BLOCKS];
    uint32_t period; /* blocks after which the tables repeat */
    Job *jobs;       /* one for each run of blocks with a known start, then the parts split off them */
    uint32_t runs, started, splits;
    Lane lanes[LANES];
} Skim;

static uint32_t find_period(const Skim *skim, int mcu_blocks) {
    for (int i = 1; i < mcu_blocks; i++)
        if (skim->planes[i]->dc_table != skim->planes[0]->dc_table ||
            skim->planes[i]->ac_table != skim->planes[0]->ac_table)
            return mcu_blocks;
    return 1;
}

static void build_steps(Decoder *decoder, int dc, int ac) {
    Step *steps = decoder->machine.steps;
    if (!decoder->dc_tables[dc].has_steps) {
        huffman_single_steps(&decoder->dc_tables[dc], steps + (DC_STEPS + dc) * WINDOW_SIZE);
        huffman_shortcuts(&decoder->dc_tables[dc], decoder->dc_tables[dc].shortcuts);
    }
    Huffman *table = &decoder->ac_tables[ac];
    if (!table->has_steps) {
        Step *singles = steps + (AC_STEPS + ac) * WINDOW_SIZE, *leaps = steps + (AC_LEAPS + ac) * WINDOW_SIZE;
        huffman_single_steps(table, singles);
        huffman_shortcuts(table, table->shortcuts);
        huffman_leaps(table, leaps);
        huffman_long_steps(table, singles, leaps, steps + (LONG_STEPS + ac) * WINDOW_SIZE);
    }
    decoder->dc_tables[dc].has_steps = decoder->ac_tables[ac].has_steps = true;
}

static void build_machine(Decoder *decoder, const Skim *skim) {
    Machine *machine = &decoder->machine;
    for (uint32_t phase = 0; phase < skim->period; phase++) {
        uint32_t next = (phase + 1) % skim->period, base = phase * PHASE_STATES;
        int dc = (int)(skim->planes[phase]->dc_table - decoder->dc_tables);
        int ac = (int)(skim->planes[phase]->ac_table - decoder->ac_tables);
        int next_dc = (int)(skim->planes[next]->dc_table - decoder->dc_tables);
        build_steps(decoder, dc, ac);
        for (uint32_t k = 0; k < INTO_LONG_CODE; k++) {
            bool ended = k == 64 || k >= END_OF_BLOCK;
            /* Near the end a leap might run into the next block, for a full block has no end-of-block symbol. */
            int inside = k == 0 ? DC_STEPS + dc : k + MAX_LEAP < 64 ? AC_LEAPS + ac : k < 64 ? AC_STEPS + ac : NO_STEPS;
            machine->table[base + k] = (uint32_t)(ended ? DC_STEPS + next_dc : inside) * WINDOW_SIZE;
            machine->settled[base + k] = ended ? next * PHASE_STATES : base + k;
            machine->ended[base + k] = ended;
        }
        for (uint32_t k = 0, state = base + INTO_LONG_CODE; k < 64; k++, state++) {
            machine->table[state] = (uint32_t)(LONG_STEPS + ac) * WINDOW_SIZE;
            machine->settled[state] = base + k, machine->ended[state] = false;
        }
    }
    decoder->has_machine = true;
}

/* Passes a code that the tables lack. At an error it ends the block and returns DAMAGED. */
INLINE uint32_t step_slowly(const Skim *skim, uint32_t *position, uint32_t *state) {
    uint32_t settled = skim->machine->settled[*state], k = settled % PHASE_STATES;
    const Plane *plane = skim->planes[settled / PHASE_STATES];
    Symbol symbol = k < 64 ? huffman_read(k ? plane->ac_table : plane->dc_table, peek_bits(skim->bits, *position)) : 0;
    if (!symbol || symbol_advance(symbol) > END_OF_BLOCK) {
        *position += 1;
        *state = settled - k + 64;
        return DAMAGED;
    }
    *position += symbol_length(symbol) + symbol_size(symbol);
    *state = settled + symbol_advance(symbol);
    return 0;
}

static __attribute__((noinline)) void unstall(const Skim *skim, Lane *lane) {
    uint32_t damage = step_slowly(skim, &lane->position, &lane->state);
    *lane->out = lane->position | damage;
    lane->out += skim->machine->ended[lane->state];
}

/* Runs all lanes for at most `rounds`, until one stalls or reaches its limit. Returns a bit for each stalled lane. */
INLINE unsigned run_rounds(Skim *skim, size_t rounds) {
    const Machine *machine = skim->machine;
    const uint8_t *bits = skim->bits;
    uint32_t position[LANES], state[LANES], limit[LANES], *out[LANES];
    for (int i = 0; i < LANES; i++) {
        const Lane *lane = &skim->lanes[i];
        position[i] = lane->position, state[i] = lane->state, out[i] = lane->out, limit[i] = lane->job->limit;
    }
    unsigned stalled = 0;
    do {
        uint64_t window[LANES];
        uint32_t taken[LANES];
        UNROLLED (i, LANES) window[i] = peek_bits(bits, position[i]);
        /* Two steps take at most 44 bits, which leaves the third its window. */
        UNROLLED (step, STEPS_PER_ROUND) {
            UNROLLED (i, LANES) {
                size_t index = machine->table[state[i]] + (uint32_t)(window[i] >> (64 - WINDOW_BITS));
                taken[i] = machine->steps[index].bits;
                state[i] = machine->settled[state[i]] + machine->steps[index].advance;
                window[i] <<= taken[i];
                *out[i] = position[i] += taken[i];
                out[i] += machine->ended[state[i]];
            }
        }
        UNROLLED (i, LANES) {
            if (UNLIKELY(!taken[i] || position[i] >= limit[i])) {
                stalled = (unsigned)!taken[i] << i;
                goto stop;
            }
        }
    } while (--rounds);
stop:
    for (int i = 0; i < LANES; i++) {
        Lane *lane = &skim->lanes[i];
        lane->position = position[i], lane->state = state[i], lane->out = out[i];
    }
    return stalled;
}

static void start_job(Lane *lane, Job *job) {
    job->trail = lane->out;
    *lane->out++ = job->start;
    lane->job = job, lane->position = job->start, lane->state = 0;
}

/* Gives an idle lane the next run, or else half of the longest work left. */
static bool find_work(Skim *skim, Lane *idle) {
    if (skim->started < skim->runs) {
        start_job(idle, &skim->jobs[skim->started++]);
        return true;
    }
    Job *longest = NULL;
    uint32_t left = MIN_SPLIT_BITS;
    for (const Lane *lane = skim->lanes; lane < skim->lanes + LANES; lane++)
        if (lane->job && lane->job->limit > lane->position + left)
            longest = lane->job, left = lane->job->limit - lane->position;
    if (!longest || skim->splits == MAX_SPLITS) return false;
    Job *half = &skim->jobs[skim->runs + skim->splits++];
    *half = (Job){.start = longest->limit - left / 2, .limit = longest->limit, .next = longest->next};
    longest->limit = half->start, longest->next = half;
    start_job(idle, half);
    return true;
}

static void end_job(Lane *lane) {
    if (lane->job) lane->job->trail_end = lane->out;
    lane->job = NULL;
}

/* How many rounds all lanes have work and room for. */
static size_t prepare_lanes(Skim *skim) {
    size_t room = SIZE_MAX;
    for (Lane *lane = skim->lanes; lane < skim->lanes + LANES; lane++) {
        if (lane->out_end - lane->out < STEPS_PER_ROUND + 3) return 0;
        if (lane->job && lane->position >= lane->job->limit) end_job(lane);
        if (!lane->job && !find_work(skim, lane)) return 0;
        room = MIN(room, (size_t)(lane->out_end - lane->out) - 2);
    }
    return room / STEPS_PER_ROUND;
}

/* Stops as soon as one lane has nothing to do: stitching walks whatever is left. */
INLINE void run_lanes(Skim *skim) {
    for (size_t rounds; (rounds = prepare_lanes(skim));) {
        unsigned stalled = run_rounds(skim, rounds);
        if (stalled) unstall(skim, &skim->lanes[__builtin_ctz(stalled)]);
    }
    for (int i = 0; i < LANES; i++) end_job(&skim->lanes[i]);
}

/* The end of the block that starts at `position`. */
INLINE uint32_t pass_block(const Skim *skim, uint32_t position, uint32_t phase) {
    const Machine *machine = skim->machine;
    uint32_t state = phase * PHASE_STATES;
    do {
        Step step = machine->steps[machine->table[state] + (peek_bits(skim->bits, position) >> (64 - WINDOW_BITS))];
        position += step.bits;
        state = machine->settled[state] + step.advance;
        if (UNLIKELY(!step.bits) && step_slowly(skim, &position, &state)) return DAMAGED;
    } while (!machine->ended[state]);
    return position;
}

/* Writes the starts of the run's `count` blocks, then its end. False where a block is damaged or cut. */
INLINE bool stitch(const Skim *skim, const Job *job, uint32_t end, uint32_t count, uint32_t *starts) {
    const uint32_t *seen = job->trail;
    uint32_t position = starts[0] = job->start, damage = 0;
    for (uint32_t done = 0; done < count; position = starts[done]) {
        if (position >= end) return false;
        while (job && (seen == job->trail_end || (*seen & ~DAMAGED) < position)) {
            if (seen != job->trail_end) seen++;
            else if ((job = job->next)) seen = job->trail;
        }
        uint32_t phase = done % skim->period;
        if (job && *seen == position && (uint32_t)(seen - job->trail) % skim->period == phase &&
            seen + 1 < job->trail_end) {
            uint32_t adopted = MIN((uint32_t)(job->trail_end - seen) - 1, count - done);
            for (size_t i = 1; i <= adopted; i++) damage |= starts[done + i] = seen[i];
            done += adopted;
            seen = job->trail_end;
        } else {
            starts[++done] = pass_block(skim, position, phase);
        }
    }
    return !(damage & DAMAGED);
}

INLINE bool skim_runs(Skim *skim, uint32_t blocks, uint32_t *starts) {
    run_lanes(skim);
    for (const Job *run = skim->jobs; run < skim->jobs + skim->runs; run++) {
        uint32_t next = run->first + run->count;
        if (!stitch(skim, run, run->end, run->count, starts + run->first) || run->end - starts[next] >= 8) return false;
        if (next < blocks) starts[next] = run->end; /* past any padding, whether or not that block is skimmed */
    }
    return true;
}

FAST static bool skim_runs_fast(Skim *skim, uint32_t blocks, uint32_t *starts) {
    return skim_runs(skim, blocks, starts);
}

/* Adds the MCUs from `mcu` to `last`, which lie from bit `start` to `end`, as runs that stop at restart markers. */
static bool add_runs(const Decoder *decoder, Skim *skim, uint32_t mcu, uint32_t last, uint32_t start, uint32_t end) {
    const Stream *stream = &decoder->stream;
    for (uint32_t interval = mcu / stream->interval_mcus; mcu < last; interval++) {
        uint32_t next = MIN((interval + 1) * stream->interval_mcus, last);
        uint32_t limit = next < last ? stream->bounds[interval + 1] : end;
        if (start > limit || limit > stream->bounds[interval + 1]) return false;
        skim->jobs[skim->runs++] = (Job){.start = start,
                                         .limit = limit,
                                         .first = mcu * decoder->mcu_blocks,
                                         .count = (next - mcu) * decoder->mcu_blocks,
                                         .end = limit};
        mcu = next, start = limit;
    }
    return true;
}

static bool plan_runs(const Decoder *decoder, const Index *index, Area mcus, Skim *skim) {
    const Stream *stream = &decoder->stream;
    uint32_t columns = decoder->header.mcu_columns, total = columns * decoder->header.mcu_rows;
    uint32_t scan_end = stream->bounds[stream->interval_count];
    if (!index) return add_runs(decoder, skim, 0, total, 0, scan_end);
    for (int row = mcus.top; row < mcus.bottom; row++) {
        uint32_t last = row * columns + mcus.right, start = index_entry(decoder, index, row, mcus.left).position;
        uint32_t end = last < total ? index_entry(decoder, index, last / columns, last % columns).position : scan_end;
        if (!add_runs(decoder, skim, row * columns + mcus.left, last, start, end)) return false;
    }
    return true;
}

const uint32_t *skim_blocks(Decoder *decoder, const Index *index, Area mcus) {
    int mcu_blocks = decoder->mcu_blocks;
    uint32_t blocks = (uint32_t)decoder->header.mcu_columns * decoder->header.mcu_rows * mcu_blocks;
    size_t job_count = decoder->stream.interval_count + decoder->header.mcu_rows + MAX_SPLITS;
    size_t lane_room = blocks + 2 * job_count;
    Skim skim = {.machine = &decoder->machine, .bits = decoder->stream.bits};
    skim.jobs = scratch(decoder, JOBS_BUFFER, job_count * sizeof *skim.jobs);
    uint32_t *trails = scratch(decoder, TRAILS_BUFFER, LANES * lane_room * sizeof *trails);
    uint32_t *starts = scratch(decoder, STARTS_BUFFER, ((size_t)blocks + 1) * sizeof *starts);
    if (!skim.jobs || !trails || !starts || !plan_runs(decoder, index, mcus, &skim)) return NULL;
    for (int i = 0; i < mcu_blocks; i++) skim.planes[i] = &decoder->planes[decoder->mcu_components[i]];
    skim.period = find_period(&skim, mcu_blocks);
    if (!decoder->has_machine) build_machine(decoder, &skim);
    for (int i = 0; i < LANES; i++)
        skim.lanes[i] = (Lane){.out = trails + i * lane_room, .out_end = trails + (i + 1) * lane_room};
    bool whole = decoder->fast ? skim_runs_fast(&skim, blocks, starts) : skim_runs(&skim, blocks, starts);
    return whole ? starts : NULL;
}
