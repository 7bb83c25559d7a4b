/* contract_amx.c - schedules/amx_rows.h explains rows, runs and strips, and schedules/tiling_amx.c the tile.
 * Vector instructions cannot read AMX's registers, so a tile's sums go through scratch. They are finished and stored a
 * few rows at a time, between the steps of the next tile, so that the vector units work while AMX does. The same steps
 * prefetch what the next turn of the outer loop will read. */
#include "codegen/emitters/contract_amx.h"

#include "codegen/emit/amx.h"
#include "codegen/emitters/merged_groups.h"
#include "codegen/emitters/tile.h"
#include "codegen/schedules/amx_rows.h"
#include "support/integer.h"

/* Memory that is prefetched. A core fetches faster from several pages at once, since the hardware runs ahead within
 * each, so it is cut into a few streams of so many bytes. Each step takes a share of each. */
typedef struct {
    int64_t count, bytes;
    Value share;
    Variable next; /* in the first stream */
} Streams;

/* The tiles of all of a block's rows, for some panels of one width. */
typedef struct {
    const Frame *frame;
    const ContractSchedule *schedule;
    const AmxBlock *block;
    AmxRows layout;
    Value row_count, last_start; /* the latter is the last row of a run at which a strip may start */
    Value sums;
    int64_t columns;
    Tile tile; /* for its vectors and its depth, whose strides are here in bytes */
    Streams prefetched;
    /* The tile whose sums wait in scratch: its first row and column, the first of its rows that is not finished, the
     * end of those that are due by now, and the end of them all. */
    Variable first_row, first_column, next_row, due_row, end_row;
} Sweep;

/* What one step of the sum reads. */
typedef struct {
    Value inputs[AMX_STRIPS], weights;
    Value has_both; /* strips: the last tile may have one */
} Operands;

static int64_t tile_rows(const Sweep *sweep) {
    return contract_tile_rows(sweep->schedule);
}

static int last_axis(const Sweep *sweep) {
    return sweep->frame->kernel->window.rank - 1;
}

/* Splits a row's number into its coordinates as far as an axis, and returns what is left of it. */
static Value split_row(const Sweep *sweep, Value row, int64_t end_axis, Value *coordinates) {
    Emitter *emitter = sweep->frame->emitter;
    for (int64_t axis = sweep->schedule->block_axis; axis < end_axis; axis++) {
        coordinates[axis] = v_index_divide(emitter, row, sweep->layout.pitches[axis]);
        row = v_index_remainder(emitter, row, sweep->layout.pitches[axis]);
    }
    return row;
}

/* Takes a position's coordinates as far as an axis. */
static Value inputs_at(const Sweep *sweep, const Value *coordinates, int64_t end_axis) {
    Emitter *emitter = sweep->frame->emitter;
    Value inputs = sweep->block->inputs;
    for (int64_t axis = sweep->schedule->block_axis; axis < end_axis; axis++)
        inputs = v_advance(emitter, inputs, DTYPE_UINT8,
                           v_index_affine(emitter, coordinates[axis], sweep->layout.input_bytes[axis], 0));
    return inputs;
}

static void finish_position(const Sweep *sweep, Cursor result, Value sums) {
    Emitter *emitter = sweep->frame->emitter;
    const Target *target = emitter->target;
    const Kernel *kernel = sweep->frame->kernel;
    int axis = channel_axis(kernel);
    /* The same results of the outer loop's next turn. */
    cursor_prefetch(sweep->schedule->amx.rows_first ? cursor_step(result, last_axis(sweep), tile_rows(sweep))
                                                    : cursor_step(result, axis, sweep->columns),
                    axis, sweep->columns);
    for (int vector = 0; vector < sweep->tile.vectors; vector++) {
        Value place = v_offset(emitter, sums, DTYPE_UINT8, (int64_t)vector * AMX_ROW_BYTES);
        Value sum = v_load(emitter, place, kernel->window.dtype, 1, (Lanes){target->lanes, target->lanes});
        Cursor at = cursor_step(result, axis, (int64_t)vector * target->lanes);
        cursor_finish(&at, &sum, 1, axis, lanes_within(target, sweep->columns, vector));
    }
}

/* Does nothing for a row in a gap. */
static void finish_row(const Sweep *sweep, Cursor result, Value row, Value sums) {
    Emitter *emitter = sweep->frame->emitter;
    const int64_t *pitches = sweep->layout.pitches;
    Value coordinates[MAX_WINDOW_RANK], is_real = v_constant(emitter, DTYPE_BOOL, (Scalar){.integer = true}, 1);
    coordinates[last_axis(sweep)] = split_row(sweep, row, last_axis(sweep), coordinates);
    for (int axis = (int)sweep->schedule->block_axis; axis <= last_axis(sweep); axis++) {
        int64_t outputs = sweep->frame->kernel->window.axes[axis].outputs;
        result = cursor_move(result, axis, coordinates[axis]);
        if (axis == sweep->schedule->block_axis || pitches[axis - 1] == outputs * pitches[axis]) continue;
        Value is_inside = v_index_less(emitter, coordinates[axis], v_index(emitter, outputs));
        is_real = v_select(emitter, is_inside, is_real, is_inside);
    }
    EMIT_IF (emitter, branch, is_real) {
        if (sweep->frame->kernel->window.merged_groups && dtypes[sweep->frame->kernel->window.dtype].is_float)
            repair_merged_sums(sweep->frame, inputs_at(sweep, coordinates, last_axis(sweep) + 1), sweep->block->weights,
                               sums);
        finish_position(sweep, result, sums);
    }
}

static void finish_rows(const Sweep *sweep, Value end) {
    Emitter *emitter = sweep->frame->emitter;
    Value begin = v_get(emitter, sweep->next_row), first = v_get(emitter, sweep->first_row);
    Cursor result =
        cursor_move(sweep->block->result, channel_axis(sweep->frame->kernel), v_get(emitter, sweep->first_column));
    EMIT_RANGE (emitter, row, begin, end, 1) {
        Value bytes = v_index_affine(emitter, v_index_subtract(emitter, row.index, first), AMX_SUMS_STRIDE, 0);
        finish_row(sweep, result, row.index, v_advance(emitter, sweep->sums, DTYPE_UINT8, bytes));
    }
    v_set(emitter, sweep->next_row, v_index_maximum(emitter, begin, end));
}

/* The sums are still on their way to scratch during a tile's first step, so a long sum finishes none there. */
static int64_t idle_steps(const Sweep *sweep) {
    enum { LONG_SUM = 4 };
    return tile_passes(&sweep->tile) >= LONG_SUM;
}

static int64_t rows_per_step(const Sweep *sweep) {
    return divide_up(tile_rows(sweep), tile_passes(&sweep->tile) - idle_steps(sweep));
}

static void prefetch_share(const Sweep *sweep) {
    Emitter *emitter = sweep->frame->emitter;
    const Streams *streams = &sweep->prefetched;
    Value next = v_get(emitter, streams->next);
    EMIT_RANGE (emitter, byte, v_index(emitter, 0), streams->share, CACHE_LINE) {
        Value first = v_advance(emitter, next, DTYPE_UINT8, byte.index);
        for (int64_t i = 0; i < streams->count; i++)
            v_prefetch(emitter, v_offset(emitter, first, DTYPE_UINT8, i * streams->bytes));
    }
    v_set(emitter, streams->next, v_advance(emitter, next, DTYPE_UINT8, streams->share));
}

/* The registers are not renamed, so a load waits for the products that read what it replaces. Each load therefore comes
 * as late as it can, just before its first product, and runs beside the products before that. */
static void emit_step(const Sweep *sweep, const Operands *operands) {
    Emitter *emitter = sweep->frame->emitter;
    int64_t row_bytes = sweep->layout.input_bytes[last_axis(sweep)], vectors = sweep->tile.vectors;
    amx_load_inputs(emitter, 0, operands->inputs[0], row_bytes, sweep->schedule->amx.streams_inputs);
    for (int vector = 0; vector < vectors; vector++) {
        Value weights = v_offset(emitter, operands->weights, DTYPE_UINT8, (int64_t)vector * AMX_ROW_BYTES);
        amx_load_weights(emitter, vector, weights, vectors * AMX_ROW_BYTES, sweep->schedule->amx.streams_weights);
        amx_multiply(emitter, 0, vector);
    }
    EMIT_IF (emitter, second, operands->has_both) {
        amx_load_inputs(emitter, 1, operands->inputs[1], row_bytes, sweep->schedule->amx.streams_inputs);
        for (int vector = 0; vector < vectors; vector++) amx_multiply(emitter, 1, vector);
    }
    if (sweep->prefetched.count) prefetch_share(sweep);
    Value due = v_index_affine(emitter, v_get(emitter, sweep->due_row), 1, rows_per_step(sweep));
    v_set(emitter, sweep->due_row, due);
    finish_rows(sweep, v_index_minimum(emitter, due, v_get(emitter, sweep->end_row)));
}

static void emit_sum(const Sweep *sweep, const Operands *operands, int axis) {
    Emitter *emitter = sweep->frame->emitter;
    if (axis == sweep->tile.depth_rank) {
        emit_step(sweep, operands);
        return;
    }
    const DepthAxis *depth = &sweep->tile.depth[axis];
    EMIT_FOR (emitter, step, depth->steps) {
        Operands next = *operands;
        Value bytes = v_index_affine(emitter, step.index, depth->source_stride, 0);
        for (int strip = 0; strip < AMX_STRIPS; strip++)
            next.inputs[strip] = v_advance(emitter, next.inputs[strip], DTYPE_UINT8, bytes);
        bytes = v_index_affine(emitter, step.index, depth->weight_stride, 0);
        next.weights = v_advance(emitter, next.weights, DTYPE_UINT8, bytes);
        emit_sum(sweep, &next, axis + 1);
    }
}

/* Gives the inputs of the strip that starts at a row, and the place of its sums. If the strip has to move back, so do
 * its sums, over those of the rows that it then shares with the strip before. */
static Value place_strip(const Sweep *sweep, Value first_row, int strip, Value *sums) {
    Emitter *emitter = sweep->frame->emitter;
    int64_t before = strip * sweep->schedule->rows, run_axis = sweep->schedule->amx.run_axis;
    Value coordinates[MAX_WINDOW_RANK];
    Value within = split_row(sweep, v_index_affine(emitter, first_row, 1, before), run_axis, coordinates);
    Value start = v_index_minimum(emitter, within, sweep->last_start);
    Value moved =
        v_index_affine(emitter, v_index_subtract(emitter, start, within), AMX_SUMS_STRIDE, before * AMX_SUMS_STRIDE);
    *sums = v_advance(emitter, sweep->sums, DTYPE_UINT8, moved);
    Value bytes = v_index_affine(emitter, start, sweep->layout.input_bytes[last_axis(sweep)], 0);
    return v_advance(emitter, inputs_at(sweep, coordinates, run_axis), DTYPE_UINT8, bytes);
}

static Value first_column_of(const Sweep *sweep, Value panel) {
    Emitter *emitter = sweep->frame->emitter;
    return v_index_affine(emitter, panel, sweep->schedule->vectors * emitter->target->lanes, 0);
}

static Value place_panel(const Sweep *sweep, Value panel) {
    Emitter *emitter = sweep->frame->emitter;
    const Access *weights = &kernel_weights_load(sweep->frame->kernel)->access;
    Value elements = v_index_affine(emitter, first_column_of(sweep, panel), weights->strides[1], 0);
    return v_advance(emitter, sweep->block->weights, weights->buffer->dtype, elements);
}

static void emit_amx_tile(const Sweep *sweep, Value row, Value panel) {
    Emitter *emitter = sweep->frame->emitter;
    Operands operands = {.weights = place_panel(sweep, panel)};
    operands.has_both = v_index_less(emitter, v_index_affine(emitter, row, 1, sweep->schedule->rows), sweep->row_count);
    Value sums[AMX_STRIPS];
    for (int strip = 0; strip < AMX_STRIPS; strip++) {
        operands.inputs[strip] = place_strip(sweep, row, strip, &sums[strip]);
        for (int vector = 0; vector < sweep->tile.vectors; vector++) amx_clear_sums(emitter, strip, vector);
    }
    emit_sum(sweep, &operands, 0);
    for (int strip = 0; strip < AMX_STRIPS; strip++) {
        EMIT_IF (emitter, exists,
                 strip ? operands.has_both : v_constant(emitter, DTYPE_BOOL, (Scalar){.integer = true}, 1)) {
            for (int vector = 0; vector < sweep->tile.vectors; vector++) {
                Value place = v_offset(emitter, sums[strip], DTYPE_UINT8, (int64_t)vector * AMX_ROW_BYTES);
                amx_store_sums(emitter, strip, vector, place, AMX_SUMS_STRIDE);
            }
        }
    }
    v_set(emitter, sweep->first_row, row);
    v_set(emitter, sweep->first_column, first_column_of(sweep, panel));
    v_set(emitter, sweep->next_row, row);
    v_set(emitter, sweep->due_row, v_index_affine(emitter, row, 1, -idle_steps(sweep) * rows_per_step(sweep)));
    Value end = v_index_affine(emitter, row, 1, tile_rows(sweep));
    v_set(emitter, sweep->end_row, v_index_minimum(emitter, end, sweep->row_count));
}

/* A panel holds the words of its columns in the order of the sum, so a step takes so many of its rows. */
static void describe_sum(Sweep *sweep) {
    const Kernel *kernel = sweep->frame->kernel;
    const ContractSchedule *schedule = sweep->schedule;
    const Multiplication *multiplication = &schedule->multiplication;
    const Access *inputs = &expression_root(&kernel->window.source)->access;
    int64_t size = dtypes[inputs->buffer->dtype].bytes, step = multiplication->amx.words * (int64_t)sizeof(int32_t);
    int64_t step_weights = multiplication->amx.words * sweep->tile.vectors * AMX_ROW_BYTES;
    int64_t steps = amx_steps(kernel, multiplication);
    for (int axis = 0; axis < kernel->window.rank - amx_spans_taps(kernel, multiplication); axis++) {
        WindowAxis window = schedule->staged ? block_window(kernel, schedule, axis) : kernel->window.axes[axis];
        steps /= window.taps;
        tile_add_depth(&sweep->tile,
                       (DepthAxis){window.taps, inputs->strides[axis] * window.dilation * size, steps * step_weights});
    }
    tile_add_depth(&sweep->tile, (DepthAxis){steps, step, step_weights});
}

/* Has the steps of so many tiles share the fetching of some bytes. */
static void prefetch_during(Sweep *sweep, int64_t tiles, Value start, int64_t bytes) {
    enum { PAGE = 4096, MOST_STREAMS = 8 };
    Emitter *emitter = sweep->frame->emitter;
    Streams *streams = &sweep->prefetched;
    int64_t steps = tiles * tile_passes(&sweep->tile);
    streams->count = clamp(minimum(bytes / PAGE, divide_up(bytes, steps * CACHE_LINE)), 1, MOST_STREAMS);
    streams->bytes = round_up(divide_up(bytes, streams->count), CACHE_LINE);
    streams->share = v_index(emitter, divide_up(streams->bytes, steps));
    streams->next = v_variable(emitter, start);
}

/* Staged inputs are near already, as are those of a small tensor. */
static void prefetch_next_rows(Sweep *sweep, Value row) {
    Emitter *emitter = sweep->frame->emitter;
    const Kernel *kernel = sweep->frame->kernel;
    const ContractSchedule *schedule = sweep->schedule;
    int64_t row_bytes = sweep->layout.input_bytes[last_axis(sweep)];
    int64_t size = dtypes[instruction_of(&schedule->multiplication)->source].bytes;
    bool is_dense = kernel_taps(kernel) == 1 && schedule->amx.run_axis == schedule->block_axis &&
                    row_bytes == kernel_channels(kernel) * size;
    bool is_large = !stays_in_cache(emitter->target, type_elements(&kernel->window.source.space) * size);
    if (schedule->staged || !is_dense || !is_large) return;
    Value bytes = v_index_affine(emitter, row, row_bytes, tile_rows(sweep) * row_bytes);
    prefetch_during(sweep, divide_up(kernel_columns(kernel), schedule->vectors * emitter->target->lanes),
                    v_advance(emitter, sweep->block->inputs, DTYPE_UINT8, bytes), tile_rows(sweep) * row_bytes);
}

/* After the last panel come the next layer's weights, so those get a start too. With a run-time length there may be a
 * single tile, as in decoding a token, and the share is halved for each doubling of the tiles. */
static void prefetch_next_panel(Sweep *sweep, Value panel) {
    Emitter *emitter = sweep->frame->emitter;
    const ContractSchedule *schedule = sweep->schedule;
    if (!schedule->cold) return;
    int64_t steps = tile_passes(&sweep->tile),
            bytes = steps * schedule->multiplication.amx.words * sweep->tile.vectors * AMX_ROW_BYTES;
    int64_t most = divide_up(amx_row_count(schedule, &sweep->layout, schedule->block_rows), tile_rows(sweep));
    int64_t fewest = type_extent(&sweep->frame->kernel->result.space, (int)schedule->block_axis) ? 1 : most;
    prefetch_during(sweep, fewest, v_offset(emitter, place_panel(sweep, panel), DTYPE_UINT8, bytes), bytes);
    for (int64_t tiles = 2 * fewest; tiles <= most; tiles *= 2) {
        Value has_them = v_index_less(emitter, v_index(emitter, (tiles - 1) * tile_rows(sweep)), sweep->row_count);
        Value share = v_index(emitter, divide_up(sweep->prefetched.bytes, tiles * steps));
        sweep->prefetched.share = v_select(emitter, has_them, share, sweep->prefetched.share);
    }
}

static void emit_sweep(Sweep sweep, Value first_panel, Value end_panel, int64_t columns) {
    Emitter *emitter = sweep.frame->emitter;
    Value zero = v_index(emitter, 0);
    sweep.columns = columns;
    sweep.tile = (Tile){.vectors = (int)divide_up(columns, emitter->target->lanes), .unroll = 1};
    describe_sum(&sweep);
    Variable *variables[] = {&sweep.first_row, &sweep.first_column, &sweep.next_row, &sweep.due_row, &sweep.end_row};
    for (int i = 0; i < COUNT(variables); i++) *variables[i] = v_variable(emitter, zero);
    if (sweep.schedule->amx.rows_first) {
        EMIT_RANGE (emitter, row, zero, sweep.row_count, tile_rows(&sweep)) {
            prefetch_next_rows(&sweep, row.index);
            EMIT_RANGE (emitter, panel, first_panel, end_panel, 1) emit_amx_tile(&sweep, row.index, panel.index);
        }
    } else {
        EMIT_RANGE (emitter, panel, first_panel, end_panel, 1) {
            prefetch_next_panel(&sweep, panel.index);
            EMIT_RANGE (emitter, row, zero, sweep.row_count, tile_rows(&sweep))
                emit_amx_tile(&sweep, row.index, panel.index);
        }
    }
    finish_rows(&sweep, v_get(emitter, sweep.end_row));
}

static Value rows_of(const Sweep *sweep, Value positions) {
    int64_t pitch = sweep->layout.pitches[sweep->schedule->block_axis];
    return v_index_affine(sweep->frame->emitter, positions, pitch, sweep->layout.position_rows - pitch);
}

/* A strip may read past a run-time extent, but not past the tensor, which may end within the last block. */
static Value readable_run_rows(const Sweep *sweep) {
    Emitter *emitter = sweep->frame->emitter;
    const ContractSchedule *schedule = sweep->schedule;
    Value whole = v_index(emitter, sweep->layout.run_rows);
    if (schedule->staged || schedule->amx.run_axis != schedule->block_axis) return whole;
    int64_t outputs = sweep->frame->kernel->window.axes[schedule->block_axis].outputs;
    return v_index_minimum(emitter, whole, rows_of(sweep, v_index_affine(emitter, sweep->block->first, -1, outputs)));
}

void emit_amx_block(const Frame *frame, const AmxBlock *block) {
    Emitter *emitter = frame->emitter;
    const ContractSchedule *schedule = &frame->schedule->contract;
    Sweep sweep = {frame, schedule, block};
    amx_lay_out_rows(frame->kernel, schedule, &sweep.layout);
    sweep.row_count = rows_of(&sweep, block->positions);
    sweep.last_start = v_index_affine(emitter, readable_run_rows(&sweep), 1, -schedule->rows);
    sweep.sums = v_offset(emitter, frame->pointers[0], DTYPE_UINT8, amx_sums_offset(frame->kernel, schedule));

    int64_t columns = kernel_columns(frame->kernel), width = schedule->vectors * emitter->target->lanes;
    Value whole = v_index(emitter, columns / width), all = v_index(emitter, divide_up(columns, width));
    if (columns >= width)
        emit_sweep(sweep, block->first_panel, v_index_minimum(emitter, block->end_panel, whole), width);
    if (columns % width)
        EMIT_IF (emitter, has_last, v_index_equal(emitter, block->end_panel, all))
            emit_sweep(sweep, whole, all, columns % width);
}
