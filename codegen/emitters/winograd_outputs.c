/* winograd_outputs.c - transform each cell's sums back into outputs, and finish them. A cell that cannot be trusted is
 * computed again, directly. */
#include "codegen/emitters/winograd_block.h"

enum { DIRECT_ROWS = 4 }; /* no more than the fewest planes, whose room their sums take */

typedef struct {
    Value number, sums;
    Cursor result;      /* at its first output and the tile's first column */
    Value lines, width; /* the outputs that exist along the form's two axes */
} Cell;

static Value existing_outputs(const CellBlock *block, const WinogradAxis *along, const Value *outputs) {
    Emitter *emitter = block->emitter;
    int64_t size = block->kernel->result.space.shape[along->axis];
    Value all = v_index(emitter, along->outputs);
    if (size % along->outputs == 0) return all;
    return v_index_minimum(emitter, v_index_affine(emitter, outputs[along->axis], -1, size), all);
}

/* In place: the first lines of the cell's sums become those of its outputs. */
static void transform_down(const CellBlock *block, Value sums) {
    const WinogradAxis *down = &block->form.down;
    int64_t line = block->form.across.points * block->columns;
    EMIT_STRIPS (block->emitter, strip, line, block->lanes.width) {
        Value in[MOST_POINTS], out[MOST_POINTS], first = scratch_at(block, sums, strip.index, 1);
        for (int i = 0; i < down->points; i++) in[i] = scratch_load(block, first, i * line);
        transform_sum_line(block->emitter, down, in, out);
        for (int i = 0; i < down->outputs; i++) scratch_store(block, first, i * line, out[i]);
    }
}

static void finish_line(const CellBlock *block, const Cell *cell, Value sums, Cursor result) {
    Emitter *emitter = block->emitter;
    const WinogradAxis *across = &block->form.across;
    const Type *space = &block->kernel->result.space;
    int channels = channel_axis(block->kernel), last = block->kernel->window.rank - 1;
    int64_t certain = (space->shape[across->axis] - 1) % across->outputs + 1; /* even the last cell has so many */
    Value in[MOST_POINTS], out[MOST_POINTS];
    for (int i = 0; i < across->points; i++) in[i] = scratch_load(block, sums, i * block->columns);
    transform_sum_line(emitter, across, in, out);
    for (int i = 0; i < across->outputs; i++) {
        Cursor place = cursor_step(result, across->axis, i);
        Value width = i < certain ? v_index(emitter, certain) : cell->width;
        EMIT_IF (emitter, exists, v_index_less(emitter, v_index(emitter, i), width))
            cursor_finish(&place, &out[i], 1, channels, block->lanes);
        cursor_prefetch(cursor_step(place, last, block->schedule->outputs[last]), channels, block->lanes.width);
    }
}

static void finish_transformed(const CellBlock *block, const Cell *cell) {
    Emitter *emitter = block->emitter;
    if (block->form.down.points > 1) transform_down(block, cell->sums);
    EMIT_RANGE (emitter, line, v_index(emitter, 0), cell->lines, 1) {
        Value sums = scratch_at(block, cell->sums, line.index, block->form.across.points * block->columns);
        Cursor result = cursor_move(cell->result, block->form.down.axis, line.index);
        EMIT_STRIPS (emitter, column, block->columns, block->lanes.width) {
            Value of_column = scratch_at(block, sums, column.index, 1);
            finish_line(block, cell, of_column, cursor_move(result, channel_axis(block->kernel), column.index));
        }
    }
}

/* Adds one tap of one chunk of channels to the sums of a few outputs. */
static void multiply_directly(const CellBlock *block, const Value *pixels, Value weights, Value stored,
                              Value has_begun) {
    Tile tile = packed_weight_format(block);
    tile.rows = DIRECT_ROWS;
    tile.source_dtype = expression_root(&block->kernel->window.source)->access.buffer->dtype;
    tile.unroll = 1;
    tile_add_depth(&tile, (DepthAxis){block->schedule->chunk, 1, kernel_taps(block->kernel) * block->stored_columns});
    Sums sums;
    resume_sums(block->emitter, &tile, stored, block->columns, has_begun, sums);
    emit_tile(block->emitter, &tile, pixels, weights, sums);
    suspend_sums(block->emitter, &tile, stored, block->columns, sums);
}

/* Leaves the sums of DIRECT_ROWS outputs at `sums`, as [output][column]. `first` is the first one's first input. */
static void sum_directly(const CellBlock *block, Pixel first, Value packed, Value sums) {
    Emitter *emitter = block->emitter;
    const Kernel *kernel = block->kernel;
    int64_t taps[MAX_WINDOW_RANK];
    for (int axis = 0; axis < kernel->window.rank; axis++) taps[axis] = kernel->window.axes[axis].taps;
    EMIT_STRIPS (emitter, chunk, kernel_channels(kernel), block->schedule->chunk) {
        Pixel channels = first;
        channels.cursor = cursor_move(first.cursor, channel_axis(kernel), chunk.index);
        Value first_tap = v_index_affine(emitter, chunk.index, kernel_taps(kernel), 0), pixels[DIRECT_ROWS];
        EMIT_FOR (emitter, tap, kernel_taps(kernel)) {
            point_at_pixels(block, pixel_at_tap(block, channels, taps, tap.index), DIRECT_ROWS, pixels);
            Value step = v_index_add(emitter, first_tap, tap.index);
            Value elements = v_index_affine(emitter, step, block->stored_columns, 0);
            Value weights = v_advance(emitter, packed, kernel_weights_load(kernel)->access.buffer->dtype, elements);
            multiply_directly(block, pixels, weights, sums, v_index_less(emitter, v_index(emitter, 0), step));
        }
    }
}

/* Of the outputs from `start` on in one line of a cell. */
static void finish_run_directly(const CellBlock *block, const Cell *cell, Value line, Value start, Value packed) {
    Emitter *emitter = block->emitter;
    int down = block->form.down.axis, across = block->form.across.axis, channels = channel_axis(block->kernel);
    Pixel first = pixel_move(first_input_of_cell(block, cell->number), down, line);
    sum_directly(block, pixel_move(first, across, start), packed, cell->sums);
    Cursor result = cursor_move(cursor_move(cell->result, down, line), across, start);
    Value left = v_index_subtract(emitter, cell->width, start);
    Value count = v_index_minimum(emitter, left, v_index(emitter, DIRECT_ROWS));
    EMIT_RANGE (emitter, output, v_index(emitter, 0), count, 1) {
        Value sums = scratch_at(block, cell->sums, output.index, block->columns);
        EMIT_STRIPS (emitter, column, block->columns, block->lanes.width) {
            Cursor place = cursor_move(cursor_move(result, across, output.index), channels, column.index);
            Value sum = scratch_load(block, scratch_at(block, sums, column.index, 1), 0);
            cursor_finish(&place, &sum, 1, channels, block->lanes);
        }
    }
}

/* This is seldom run, so it is all loops and little code. */
static void finish_directly(const CellBlock *block, const Cell *cell, Value packed) {
    Emitter *emitter = block->emitter;
    EMIT_RANGE (emitter, line, v_index(emitter, 0), cell->lines, 1)
        EMIT_RANGE (emitter, start, v_index(emitter, 0), cell->width, DIRECT_ROWS)
            finish_run_directly(block, cell, line.index, start.index, packed);
}

static Cell describe_cell(const CellBlock *block, Value number, Value first_column) {
    const Kernel *kernel = block->kernel;
    Value outputs[MAX_WINDOW_RANK];
    locate_cell(block, number, outputs);
    Cell cell = {number, scratch_at(block, block->sums, number, block->layout.cell_sums)};
    cell.result = cursor_move(cursor_start(block->frame, &kernel->result), channel_axis(kernel), first_column);
    for (int axis = 0; axis < kernel->window.rank; axis++) cell.result = cursor_move(cell.result, axis, outputs[axis]);
    cell.lines = existing_outputs(block, &block->form.down, outputs);
    cell.width = existing_outputs(block, &block->form.across, outputs);
    return cell;
}

void finish_columns(const CellBlock *block, Value first_column, Value packed) {
    Emitter *emitter = block->emitter;
    EMIT_RANGE (emitter, number, v_index(emitter, 0), block->cells, 1) {
        Cell cell = describe_cell(block, number.index, first_column);
        Value margin = scratch_at(block, block->margins, number.index, 1);
        margin = v_load(emitter, margin, DTYPE_FLOAT32, 1, (Lanes){1, 1});
        Value zero = v_constant(emitter, DTYPE_FLOAT32, (Scalar){0}, 1);
        EMIT_BOTH_WAYS (emitter, is_trusted, v_binary(emitter, SCALAR_LESS, DTYPE_FLOAT32, zero, margin)) {
            if (is_trusted.holds)
                finish_transformed(block, &cell);
            else
                finish_directly(block, &cell, packed);
        }
    }
}
