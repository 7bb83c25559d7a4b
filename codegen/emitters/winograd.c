/* winograd.c - a convolution as a few matrix products, after Winograd, and Lavin and Gray. schedules/winograd_form.h
 * explains the form. For each block of cells: transform the inputs; then for each tile's width of columns, transform
 * the weights a chunk of channels at a time, multiply, and transform the sums back. */
#include "codegen/emitters/stage.h"
#include "codegen/emitters/winograd_block.h"
#include "support/integer.h"

enum {
    FETCH_AHEAD = 1024, /* floats */
    WEIGHT_CELLS = 7    /* transforming a weight takes about as long as multiplying it by so many cells */
};

/* The steps from one tap to the next along an axis, among a channel's packed weights. */
static int64_t tap_stride(const Kernel *kernel, int axis) {
    int64_t stride = 1;
    while (++axis < kernel->window.rank) stride *= kernel->window.axes[axis].taps;
    return stride;
}

/* Loads the packed weights of one channel and one summed tap, and stores one vector of each plane. */
static void transform_weight_vector(const CellBlock *block, Value from, Value to, int vector) {
    Emitter *emitter = block->emitter;
    Tile format = packed_weight_format(block);
    const WinogradAxis *down = &block->form.down, *across = &block->form.across;
    Value halfway[MOST_POINTS][MOST_POINTS], in[MOST_POINTS], out[MOST_POINTS], taps[MAX_TILE_VECTORS];
    for (int column = 0; column < across->taps; column++) {
        for (int row = 0; row < down->taps; row++) {
            int64_t tap =
                row * tap_stride(block->kernel, down->axis) + column * tap_stride(block->kernel, across->axis);
            tile_load_weights(emitter, &format,
                              v_offset(emitter, from, format.weight_dtype, tap * block->stored_columns), taps);
            in[row] = taps[vector];
        }
        transform_weight_line(emitter, down, in, halfway[column]);
    }
    to = v_offset(emitter, to, DTYPE_FLOAT32, (int64_t)vector * block->lanes.width);
    for (int64_t row = 0; row < down->points; row++) {
        for (int column = 0; column < across->taps; column++) in[column] = halfway[column][row];
        transform_weight_line(emitter, across, in, out);
        for (int i = 0; i < across->points; i++)
            scratch_store(block, to, (row * across->points + i) * block->layout.weight_plane, out[i]);
    }
}

static void transform_weights(const CellBlock *block, Value packed, const Prefetch *prefetch) {
    Emitter *emitter = block->emitter;
    const Kernel *kernel = block->kernel;
    const WinogradForm *form = &block->form;
    Tile format = packed_weight_format(block);
    EMIT_FOR (emitter, channel, block->schedule->chunk) {
        Value of_channel = scratch_at(block, block->weights, channel.index, form->summed_taps * block->columns);
        EMIT_FOR (emitter, summed, form->summed_taps) {
            Value place[MAX_WINDOW_RANK], tap = v_index_affine(emitter, channel.index, kernel_taps(kernel), 0);
            split_index(emitter, summed.index, form->summed_along, kernel->window.rank, place);
            for (int axis = 0; axis < kernel->window.rank; axis++)
                tap = v_index_add(emitter, tap, v_index_affine(emitter, place[axis], tap_stride(kernel, axis), 0));
            Value from =
                v_advance(emitter, packed, format.weight_dtype, v_index_affine(emitter, tap, block->stored_columns, 0));
            Value to = scratch_at(block, of_channel, summed.index, block->columns);
            emit_prefetch(emitter, prefetch);
            for (int vector = 0; vector < format.vectors; vector++) transform_weight_vector(block, from, to, vector);
        }
    }
}

/* Of one plane, over one chunk of channels. */
typedef struct {
    Tile tile;
    Value inputs, weights, sums;
    Value resumes; /* this is not the first chunk */
} Product;

static void multiply_rows(const CellBlock *block, Product product, Value first, int64_t rows) {
    Emitter *emitter = block->emitter;
    Tile *tile = &product.tile;
    tile->rows = (int)rows;
    int64_t pitch = block->layout.cell_sums, depth = block->form.summed_taps * block->schedule->chunk;
    Value inputs[MAX_TILE_ROWS], first_input = scratch_at(block, product.inputs, first, depth);
    Value stored = scratch_at(block, product.sums, first, pitch);
    for (int row = 0; row < rows; row++) inputs[row] = v_offset(emitter, first_input, DTYPE_FLOAT32, row * depth);
    Sums sums;
    resume_sums(emitter, tile, stored, pitch, product.resumes, sums);
    /* The rows of a tile are one run of memory, and the next tiles follow it. */
    Value ahead = v_offset(emitter, first_input, DTYPE_FLOAT32, maximum(FETCH_AHEAD, rows * depth));
    int64_t bytes = rows * depth * (int64_t)sizeof(float) / tile_passes(tile);
    tile->prefetches[tile->prefetch_count++] = (Prefetch){v_variable(emitter, ahead), bytes};
    emit_tile(emitter, tile, inputs, product.weights, sums);
    suspend_sums(emitter, tile, stored, pitch, sums);
}

/* Only the last block can have cells left over. Under a run-time extent it may have any number, and a whole tile takes
 * them: its other rows multiply what the scratch happens to hold, and are never read. */
static void multiply_plane(const CellBlock *block, const Product *product) {
    Emitter *emitter = block->emitter;
    int64_t rows = block->schedule->rows, tail = kernel_has_lengths(block->kernel) ? 0 : block->form.cells % rows;
    Value end = v_index_affine(emitter, block->cells, 1, tail ? 1 - rows : 0);
    EMIT_RANGE (emitter, cell, v_index(emitter, 0), end, rows) multiply_rows(block, *product, cell.index, rows);
    if (!tail) return;
    Value after = v_index_add(emitter, block->first_cell, block->cells);
    EMIT_IF (emitter, last, v_index_equal(emitter, after, v_index(emitter, block->form.cells)))
        multiply_rows(block, *product, v_index_affine(emitter, block->cells, 1, -tail), tail);
}

static Tile describe_tile(const CellBlock *block) {
    int64_t taps = block->form.summed_taps, chunk = block->schedule->chunk;
    Tile tile = {.vectors = (int)block->schedule->vectors,
                 .columns = block->columns,
                 .source_dtype = DTYPE_FLOAT32,
                 .weight_dtype = DTYPE_FLOAT32,
                 .sum_dtype = DTYPE_FLOAT32,
                 .unroll = maximum(block->schedule->unroll, taps)};
    tile_add_depth(&tile, (DepthAxis){chunk, 1, taps * block->columns});
    tile_add_depth(&tile, (DepthAxis){taps, chunk, block->columns});
    return tile;
}

/* The next chunk's weights are prefetched at an even pace, through this one's transform and its products. */
static void multiply_chunk(const CellBlock *block, Value panel, Value part) {
    Emitter *emitter = block->emitter;
    const WinogradSchedule *schedule = block->schedule;
    const WinogradForm *form = &block->form;
    Dtype dtype = kernel_weights_load(block->kernel)->access.buffer->dtype;
    int64_t elements = schedule->chunk * kernel_taps(block->kernel) * block->stored_columns;
    Value packed = v_advance(emitter, panel, dtype, v_index_affine(emitter, part, elements, 0));
    Product product = {describe_tile(block), .resumes = v_index_less(emitter, v_index(emitter, 0), part)};

    int64_t bytes = elements * dtypes[dtype].bytes, transforms = schedule->chunk * form->summed_taps;
    int64_t passes = form->planes * divide_up(schedule->block_rows, schedule->rows) * tile_passes(&product.tile);
    Prefetch early = {v_variable(emitter, v_offset(emitter, packed, dtype, elements)),
                      bytes * WEIGHT_CELLS / (WEIGHT_CELLS + schedule->block_rows) / transforms};
    product.tile.prefetches[product.tile.prefetch_count++] =
        (Prefetch){early.next, divide_up(bytes - early.bytes_per_pass * transforms, passes)};
    transform_weights(block, packed, &early);

    Value inputs = scratch_at(block, block->inputs, part, form->planes * block->layout.input_plane);
    EMIT_FOR (emitter, plane, form->planes) {
        product.inputs = scratch_at(block, inputs, plane.index, block->layout.input_plane);
        product.weights = scratch_at(block, block->weights, plane.index, block->layout.weight_plane);
        product.sums = scratch_at(block, block->sums, plane.index, block->columns);
        multiply_plane(block, &product);
    }
}

static CellBlock describe_block(const Frame *frame) {
    Emitter *emitter = frame->emitter;
    int lanes = emitter->target->lanes;
    const WinogradSchedule *schedule = &frame->schedule->winograd;
    PanelShape shape = schedule_panels(frame->schedule);
    CellBlock block = {frame, emitter, frame->kernel, schedule, winograd_form(frame->kernel, schedule)};
    block.layout = winograd_scratch(emitter->target, frame->kernel, schedule);
    block.lanes = (Lanes){lanes, lanes};
    block.columns = schedule->vectors * lanes;
    block.stored_columns = stored_panels(&shape, lanes).columns;
    block.inputs = v_offset(emitter, frame->pointers[0], DTYPE_FLOAT32, block.layout.inputs);
    block.sums = v_offset(emitter, frame->pointers[0], DTYPE_FLOAT32, block.layout.sums);
    block.weights = v_offset(emitter, frame->pointers[0], DTYPE_FLOAT32, block.layout.weights);
    block.halfway = v_offset(emitter, frame->pointers[0], DTYPE_FLOAT32, block.layout.halfway);
    block.zeros = v_offset(emitter, frame->pointers[0], DTYPE_FLOAT32, block.layout.zeros);
    block.margins = v_offset(emitter, frame->pointers[0], DTYPE_FLOAT32, block.layout.margins);
    return block;
}

/* The first packed weight of a column. */
static Value column_weights(const CellBlock *block, Value column) {
    Emitter *emitter = block->emitter;
    const Kernel *kernel = block->kernel;
    Value slice = block->stored_columns == block->columns ? v_index(emitter, 0)
                                                          : v_index_remainder(emitter, column, block->stored_columns);
    Cursor weights = cursor_start(block->frame, &kernel->window.weights);
    weights = cursor_move(weights, 1, v_index_subtract(emitter, column, slice));
    return v_advance(emitter, *cursor_root(weights), kernel_weights_load(kernel)->access.buffer->dtype, slice);
}

static void emit_block(const CellBlock *block, Value part) {
    Emitter *emitter = block->emitter;
    Value panels = v_index(emitter, kernel_columns(block->kernel) / block->columns);
    Value first = share_start(emitter, part, panels, block->schedule->parts);
    Value end = share_start(emitter, v_index_affine(emitter, part, 1, 1), panels, block->schedule->parts);
    transform_inputs(block);
    EMIT_RANGE (emitter, panel, first, end, 1) {
        Value column = v_index_affine(emitter, panel.index, block->columns, 0);
        Value weights = column_weights(block, column);
        EMIT_FOR (emitter, chunk, kernel_channels(block->kernel) / block->schedule->chunk)
            multiply_chunk(block, weights, chunk.index);
        finish_columns(block, column, weights);
    }
}

/* Only a batch may have a run-time extent, so the cells that a call needs are the first so many. */
static Value needed_cells(const CellBlock *block) {
    const Type *space = &block->kernel->result.space;
    if (!type_extent(space, 0)) return v_index(block->emitter, block->form.cells);
    return v_index_affine(block->emitter, frame_size(block->frame, space, 0),
                          block->form.cells / block->form.cells_along[0], 0);
}

void emit_winograd(const Frame *frame) {
    Emitter *emitter = frame->emitter;
    CellBlock block = describe_block(frame);
    const WinogradSchedule *schedule = block.schedule;
    emit_fill(emitter, block.zeros, DTYPE_FLOAT32, schedule->chunk, (Scalar){0});
    int64_t extents[] = {frame->schedule->units / schedule->parts, schedule->parts};
    Value needed = needed_cells(&block);
    EMIT_RANGE (emitter, unit, frame->begin, frame->end, 1) {
        Value coordinates[COUNT(extents)];
        split_index(emitter, unit.index, extents, COUNT(extents), coordinates);
        block.first_cell = v_index_affine(emitter, coordinates[0], schedule->block_rows, 0);
        Value left = v_index_subtract(emitter, needed, block.first_cell);
        block.cells = v_index_minimum(emitter, left, v_index(emitter, schedule->block_rows));
        EMIT_IF (emitter, is_needed, v_index_less(emitter, v_index(emitter, 0), left))
            emit_block(&block, coordinates[1]);
    }
}
