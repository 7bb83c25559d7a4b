/* contract.c - direct convolution of any rank, and matrix products. schedules/tiling.c explains tiles, panels and
 * blocks.
 * For each block, the code stages its inputs, and then for each panel of weights runs every tile. A tile's rows are
 * consecutive output positions, and may run on from the end of one line of the image into the next, so small images
 * waste nothing. Rows and columns that are left over get a smaller tile of exactly their size. */
#include "codegen/emit/amx.h"
#include "codegen/emitters/contract_amx.h"
#include "codegen/emitters/finish.h"
#include "codegen/emitters/lookahead.h"
#include "codegen/emitters/patches.h"
#include "codegen/emitters/round_source.h"
#include "codegen/emitters/stage.h"
#include "codegen/emitters/tile.h"
#include "support/integer.h"

/* Bytes in each pass of the inner loop; more than that could not arrive in time anyway. */
enum { MOST_PREFETCHED = 128 };

/* With no more rows than this, a product uses its weights faster than memory can deliver them. */
enum { FEW_ROWS = 4 };

typedef struct {
    const Frame *frame;
    const ContractSchedule *schedule;
    const Access *inputs; /* as the tiles read them */
    Value first_input, weights, shelf;
    Cursor result;
    Value pixels;
    Lookahead lookahead;
    Value section;           /* of the sum */
    int64_t position_pixels; /* 0, or if the block's axis has a run-time extent, what `pixels` is a multiple of */
    int64_t full_pixels, last_pixels; /* the two values that `pixels` can have: in a full block, and in the last */
} Block;

/* The offset of each of a tile's rows from the block's first pixel, under these strides. If the rows are evenly spaced,
 * all offsets but the first are left NULL, and the caller adds constants to that one. */
static void row_offsets(const Block *block, const int64_t *strides, Value pixel, int rows, Value *offsets) {
    Emitter *emitter = block->frame->emitter;
    const Kernel *kernel = block->frame->kernel;
    const int64_t *extents = kernel->result.space.shape;
    int first = (int)block->schedule->block_axis, last = kernel->window.rank - 1;
    bool linear = true;
    for (int axis = first; axis < last; axis++) linear &= strides[axis] == strides[axis + 1] * extents[axis + 1];
    bool within_line = linear || extents[last] % block->schedule->rows == 0 || tile_line(kernel, block->schedule);
    for (int row = 0; row < rows; row++) {
        if (row && within_line) {
            offsets[row] = NULL;
            continue;
        }
        Value coordinates[MAX_WINDOW_RANK], index = v_index_affine(emitter, pixel, 1, row);
        offsets[row] = v_index_affine(emitter, index, linear ? strides[last] : 0, 0);
        if (linear) continue;
        split_index(emitter, index, extents + first, last - first + 1, coordinates);
        for (int axis = first; axis <= last; axis++)
            offsets[row] = v_index_add(emitter, offsets[row],
                                       v_index_affine(emitter, coordinates[axis - first], strides[axis], 0));
    }
}

static void place_inputs(const Block *block, Value pixel, Tile *tile, Value *pointers) {
    Emitter *emitter = block->frame->emitter;
    const WindowSum *window = &block->frame->kernel->window;
    Dtype dtype = block->inputs->buffer->dtype;
    int64_t strides[MAX_WINDOW_RANK];
    int64_t between_patches = summed_channels(block->frame->kernel, &tile->multiplication);
    for (int axis = window->rank - 1; axis >= 0; between_patches *= window->axes[axis--].outputs)
        strides[axis] =
            tile->multiplication.patches ? between_patches : block->inputs->strides[axis] * window->axes[axis].stride;
    tile->row_stride = strides[window->rank - 1];
    Value offsets[MAX_TILE_ROWS];
    row_offsets(block, strides, pixel, tile->rows, offsets);
    for (int row = 0; row < tile->rows; row++)
        pointers[row] = offsets[row] ? v_advance(emitter, block->first_input, dtype, offsets[row])
                                     : v_offset(emitter, pointers[0], dtype, row * tile->row_stride);
    if (tile->rows > 1 && offsets[1]) tile->row_stride = 0;
}

static void place_results(const Block *block, Cursor result, Value pixel, int rows, Cursor *cursors) {
    const Kernel *kernel = block->frame->kernel;
    for (int row = 0; row < rows; row++) cursors[row] = cursor_copy(result);
    for (int term = 0; term < kernel->result.count; term++) {
        if (!result.places[term]) continue;
        const int64_t *strides = kernel->result.terms[term].access.strides;
        Value offsets[MAX_TILE_ROWS];
        row_offsets(block, strides, pixel, rows, offsets);
        for (int row = 0; row < rows; row++) {
            if (!offsets[row]) {
                cursors[row].places[term] = cursors[0].places[term];
                offsets[row] = v_index(block->frame->emitter, row * strides[kernel->window.rank - 1]);
            }
            cursor_shift(cursors[row], term, offsets[row]);
        }
    }
}

typedef struct {
    Tile tile;
    int64_t columns;
    Value weights, waiting;
    Value next_weights; /* those that will be read after these */
    Cursor result;
} Panel;

/* A tile writes a few bytes in each of many rows, a pattern that the hardware's prefetcher does not detect. If those
 * lines are asked for now, they arrive while the sum is computed. */
static void prefetch_results(const Block *block, const Panel *panel, Value pixel) {
    Cursor results[MAX_TILE_ROWS];
    place_results(block, panel->result, pixel, panel->tile.rows, results);
    for (int row = 0; row < panel->tile.rows; row++)
        cursor_prefetch(results[row], channel_axis(block->frame->kernel), panel->columns);
}

static void sum_section(const Block *block, Panel *panel, Value pixel, const Value *inputs, Sums sums) {
    Emitter *emitter = block->frame->emitter;
    Tile *tile = &panel->tile;
    int64_t width = (int64_t)tile->vectors * emitter->target->lanes, floats = tile->rows * width;
    Value waiting = v_advance(emitter, panel->waiting, DTYPE_FLOAT32, v_index_affine(emitter, pixel, width, 0));
    Value next = v_offset(emitter, waiting, DTYPE_FLOAT32, floats);
    tile->prefetches[tile->prefetch_count++] =
        (Prefetch){v_variable(emitter, next), divide_up(floats * (int64_t)sizeof(float), tile_passes(tile))};
    resume_sums(emitter, tile, waiting, width, v_index_less(emitter, v_index(emitter, 0), block->section), sums);
    Value weights = to_slice(emitter, tile, panel->weights, tile->weight_dtype, step_elements(&tile->multiplication));
    emit_tile(emitter, tile, inputs, weights, sums);
    Value last = v_index(emitter, block->schedule->sections - 1);
    EMIT_IF (emitter, goes_on, v_index_less(emitter, block->section, last))
        suspend_sums(emitter, tile, waiting, width, sums);
}

static void emit_rows(const Block *block, Panel panel, Value pixel, int64_t rows) {
    Emitter *emitter = block->frame->emitter;
    const Target *target = emitter->target;
    Tile *tile = &panel.tile;
    tile->rows = (int)rows;
    Value inputs[MAX_TILE_ROWS];
    place_inputs(block, pixel, tile, inputs);
    Value is_last = v_index_equal(emitter, block->section, v_index(emitter, block->schedule->sections - 1));
    if (target->level2_bytes && !block->lookahead.covers_results)
        EMIT_IF (emitter, will_finish, is_last) prefetch_results(block, &panel, pixel);
    Sums sums;
    if (block->schedule->sections > 1)
        sum_section(block, &panel, pixel, inputs, sums);
    else
        emit_whole_tile(emitter, tile, inputs, panel.weights, sums);

    EMIT_IF (emitter, finishes, is_last) {
        Cursor results[MAX_TILE_ROWS];
        place_results(block, panel.result, pixel, tile->rows, results);
        finish_tile(block->frame, block->shelf, results, tile->rows, panel.columns, sums);
    }
}

static Tile describe_tile(const Block *block, int64_t columns, int64_t stored_columns) {
    const Kernel *kernel = block->frame->kernel;
    const Access *weights = &kernel_weights_load(kernel)->access;
    int lanes = block->frame->emitter->target->lanes, vectors = (int)divide_up(columns, lanes);
    const Multiplication *multiplication = &block->schedule->multiplication;
    bool packed = weights->buffer->kind == BUFFER_WEIGHTS || block->schedule->repacked;
    Tile tile = {.vectors = vectors,
                 .columns = packed ? stored_columns : columns,
                 .source_dtype = block->inputs->buffer->dtype,
                 .weight_dtype = weights->buffer->dtype,
                 .sum_dtype = kernel->window.dtype,
                 .multiplication = *multiplication,
                 .imitated = kernel->window.float16_sums ? &kernel->window : NULL,
                 .pairs = packs_pairs(kernel, schedule_panels(block->frame->schedule), vectors),
                 .unroll = block->schedule->unroll};
    int64_t row = packed ? tile.columns : 1;
    int64_t step = step_channels(multiplication);
    if (multiplication->patches) {
        tile_add_depth(&tile, (DepthAxis){summed_channels(kernel, multiplication) / step, step,
                                          row * step_elements(multiplication)});
        return tile;
    }
    for (int axis = 0; axis < kernel->window.rank; axis++) {
        WindowAxis window =
            block->schedule->staged ? block_window(kernel, block->schedule, axis) : kernel->window.axes[axis];
        tile_add_depth(&tile, (DepthAxis){window.taps, block->inputs->strides[axis] * window.dilation,
                                          weights->strides[2 + axis] * row});
    }
    int64_t channels = padded_channels(kernel, multiplication);
    int64_t across = block->inputs->strides[channel_axis(kernel)],
            down = weights->strides[2 + kernel->window.rank] * row;
    int64_t along = rounds_source(multiplication) ? rounded_block_words(&multiplication->storage) : across * step;
    tile_add_depth(&tile, (DepthAxis){channels / step, along, down * step_elements(multiplication)});
    if (type_extent(&kernel->window.source.space, channel_axis(kernel)))
        tile.needed_steps = frame_size(block->frame, &kernel->window.source.space, channel_axis(kernel));
    return tile;
}

/* Of weights, if so many tiles fetch as many as the panel has. */
static int64_t bytes_per_pass(const Block *block, const Panel *panel, int64_t tiles) {
    const Access *weights = &kernel_weights_load(block->frame->kernel)->access;
    int64_t elements = panel->columns * weights->strides[1] / block->schedule->sections;
    return divide_up(elements * dtypes[weights->buffer->dtype].bytes, tiles * tile_passes(&panel->tile));
}

/* Has each of so many tiles prefetch an equal part of the next panel, or of this slice's share of it. */
static void prefetch_share(const Block *block, Panel *panel, int64_t tiles) {
    Emitter *emitter = block->frame->emitter;
    const Access *weights = &kernel_weights_load(block->frame->kernel)->access;
    Tile *tile = &panel->tile;
    Value next = to_slice(emitter, tile, panel->next_weights, weights->buffer->dtype, weights->strides[1]);
    tile->prefetches[tile->prefetch_count++] =
        (Prefetch){v_variable(emitter, next), bytes_per_pass(block, panel, tiles)};
}

/* For a tile that may be the only one to read its weights. A slice does not read them in their order in memory, so it
 * stays a whole panel ahead. */
static void stream_weights(const Block *block, Panel *panel) {
    panel->tile.prefetch_count = 0;
    panel->tile.streams = !panel->tile.slice;
    if (panel->tile.slice) prefetch_share(block, panel, 1);
}

/* The first tile to use a panel would wait for it to come from memory, and the later tiles would leave the memory idle.
 * So while the tiles work through one panel, each prefetches its share of the next. */
static void prefetch_next_panel(const Block *block, Panel *panel) {
    Emitter *emitter = block->frame->emitter;
    const Kernel *kernel = block->frame->kernel;
    const Access *weights = &kernel_weights_load(kernel)->access;
    Tile *tile = &panel->tile;
    int64_t size = dtypes[weights->buffer->dtype].bytes;
    int64_t tiles = divide_up(block->full_pixels, block->schedule->rows);
    int64_t bytes = bytes_per_pass(block, panel, tiles);
    if (!emitter->target->level2_bytes || weights->buffer->kind != BUFFER_WEIGHTS) return;
    if (block->schedule->in_memory && block->full_pixels <= FEW_ROWS && tiles == 1) {
        stream_weights(block, panel);
        return;
    }
    bool is_large = kernel_groups(kernel) * weights->strides[0] * size > emitter->target->level2_bytes / 4;
    bool is_narrow = size == 1 && block->schedule->cold; /* bytes are used up so fast that small layers wait too */
    if ((is_large || is_narrow) && (bytes <= MOST_PREFETCHED || tile->multiplication.storage.bits))
        prefetch_share(block, panel, tiles);
}

static void emit_tail(const Block *block, const Panel *panel, int64_t pixels, bool always) {
    Emitter *emitter = block->frame->emitter;
    int64_t rows = pixels % block->schedule->rows;
    if (!rows) return;
    EMIT_IF (emitter, branch, v_index_equal(emitter, block->pixels, always ? block->pixels : v_index(emitter, pixels)))
        emit_rows(block, *panel, v_index_affine(emitter, block->pixels, 1, -rows), rows);
}

/* Any number of rows may be left over. Each bit of that number has a tile. */
static void emit_any_tail(const Block *block, const Panel *panel) {
    Emitter *emitter = block->frame->emitter;
    int64_t rows = block->schedule->rows, least = rows % block->position_pixels ? 1 : block->position_pixels;
    if (block->position_pixels % rows == 0) return;
    Value left = v_index_remainder(emitter, block->pixels, rows);
    for (int64_t size = least; size < rows; size *= 2) {
        Panel own = *panel;
        if (size <= FEW_ROWS && block->schedule->in_memory) stream_weights(block, &own); /* as in decoding a token */
        Value within = v_index_remainder(emitter, left, 2 * size);
        EMIT_IF (emitter, has_bit, v_index_less(emitter, v_index(emitter, size - 1), within))
            emit_rows(block, own, v_index_subtract(emitter, block->pixels, within), size);
    }
}

static void emit_line_by_line(const Block *block, const Panel *panel, int64_t line) {
    Emitter *emitter = block->frame->emitter;
    int64_t rows = block->schedule->rows, tail = line % rows;
    EMIT_RANGE (emitter, start, v_index(emitter, 0), block->pixels, line) {
        EMIT_RANGE (emitter, pixel, v_index(emitter, 0), v_index(emitter, line - tail), rows)
            emit_rows(block, *panel, v_index_add(emitter, start.index, pixel.index), rows);
        emit_rows(block, *panel, v_index_affine(emitter, start.index, 1, line - tail), tail);
    }
}

/* A section is a share of the outermost axis that is summed. */
static void enter_section(Block *block, Panel *panel, Value first_column) {
    Emitter *emitter = block->frame->emitter;
    Tile *tile = &panel->tile;
    DepthAxis *outermost = &tile->depth[0];
    outermost->steps /= block->schedule->sections;
    Value elements = v_index_affine(emitter, block->section, outermost->steps * outermost->source_stride, 0);
    block->first_input = v_advance(emitter, block->first_input, tile->source_dtype, elements);
    int64_t length = outermost->steps * outermost->weight_stride;
    elements = v_index_affine(emitter, block->section, length, 0);
    panel->weights = v_advance(emitter, panel->weights, tile->weight_dtype, elements);
    Value last_column = v_index(emitter, kernel_columns(block->frame->kernel) - panel->columns);
    Value again = v_offset(emitter, block->weights, tile->weight_dtype, length);
    Value next = v_select(emitter, v_index_less(emitter, first_column, last_column), panel->next_weights, again);
    panel->next_weights = v_advance(emitter, next, tile->weight_dtype, elements);
    Value waiting = v_offset(emitter, block->frame->pointers[0], DTYPE_UINT8, block->schedule->waiting_offset);
    panel->waiting =
        v_advance(emitter, waiting, DTYPE_FLOAT32, v_index_affine(emitter, first_column, block->full_pixels, 0));
}

/* So many columns, which start `slice` columns into their panel unless that is NULL. */
static Panel locate_slice(const Block *block, Value first_column, int64_t stored_columns, Value slice,
                          int64_t columns) {
    Emitter *emitter = block->frame->emitter;
    const Kernel *kernel = block->frame->kernel;
    const Access *weights = &kernel_weights_load(kernel)->access;
    Panel panel = {describe_tile(block, columns, stored_columns), columns};
    panel.tile.slice = slice;
    panel.weights = v_advance(emitter, block->weights, weights->buffer->dtype,
                              v_index_affine(emitter, first_column, weights->strides[1], 0));
    panel.next_weights =
        v_offset(emitter, panel.weights, weights->buffer->dtype, panel.tile.columns * weights->strides[1]);
    if (slice) first_column = v_index_add(emitter, first_column, slice);
    panel.result = cursor_move(block->result, channel_axis(kernel), first_column);
    return panel;
}

/* Runs every tile of the block over those columns. */
static void emit_slice(const Block *whole, Value first_column, int64_t stored_columns, Value slice, int64_t columns) {
    Block own = *whole, *block = &own;
    Emitter *emitter = block->frame->emitter;
    const Kernel *kernel = block->frame->kernel;
    Panel panel = locate_slice(block, first_column, stored_columns, slice, columns);
    if (block->schedule->sections > 1)
        enter_section(block, &panel, slice ? v_index_add(emitter, first_column, slice) : first_column);
    prefetch_next_panel(block, &panel);
    int64_t slices = divide_up(kernel_columns(kernel), block->schedule->vectors * emitter->target->lanes);
    int64_t tiles = block->schedule->sections * slices * divide_up(block->full_pixels, block->schedule->rows);
    share_lookahead(&block->lookahead, tiles, &panel.tile);

    int64_t rows = block->schedule->rows, line = tile_line(kernel, block->schedule);
    if (line) {
        emit_line_by_line(block, &panel, line);
        return;
    }
    Value end = v_index_affine(emitter, block->pixels, 1, 1 - rows);
    EMIT_RANGE (emitter, pixel, v_index(emitter, 0), end, rows) emit_rows(block, panel, pixel.index, rows);
    if (block->position_pixels) {
        emit_any_tail(block, &panel);
        return;
    }
    bool one_tail = block->full_pixels % rows == block->last_pixels % rows;
    emit_tail(block, &panel, block->full_pixels, one_tail);
    if (!one_tail) emit_tail(block, &panel, block->last_pixels, false);
}

static CommonPanels panels_in_memory(const Block *block) {
    PanelShape shape = schedule_panels(block->frame->schedule);
    return stored_panels(&shape, block->frame->emitter->target->lanes);
}

/* Whether a block of a run-time length may be a lone row, as in decoding a token, which has the registers for a whole
 * panel. In slices it would take half as long again. */
static bool may_take_whole(const Block *block, int64_t columns) {
    const Target *target = block->frame->emitter->target;
    const Multiplication *multiplication = &block->schedule->multiplication;
    return block->position_pixels == 1 && block->schedule->sections == 1 && !multiplication->storage.bits &&
           divide_up(columns, target->lanes) <= minimum(target->registers / 2, MAX_TILE_VECTORS) &&
           instruction_of(multiplication)->family == FAMILY_COLUMNS;
}

static void emit_panel(const Block *block, Value first_column, int64_t columns) {
    Emitter *emitter = block->frame->emitter;
    int64_t stored = round_up(columns, panels_in_memory(block).lanes);
    int64_t width = block->schedule->vectors * emitter->target->lanes, rest = columns % width;
    if (columns <= width) {
        emit_slice(block, first_column, stored, NULL, columns);
        return;
    }
    Value zero = v_index(emitter, 0), one = v_index(emitter, 1), end = v_index(emitter, columns - rest);
    EMIT_BOTH_WAYS (emitter, lone, v_index_equal(emitter, may_take_whole(block, columns) ? block->pixels : zero, one)) {
        if (lone.holds) {
            Panel whole = locate_slice(block, first_column, stored, NULL, columns);
            whole.tile.streams = block->schedule->in_memory;
            emit_rows(block, whole, zero, 1);
            continue;
        }
        EMIT_RANGE (emitter, slice, zero, end, width) emit_slice(block, first_column, stored, slice.index, width);
        if (rest) emit_slice(block, first_column, stored, end, rest);
    }
}

static void emit_panels(const Block *block, Value part, Value first_position, Value positions) {
    Emitter *emitter = block->frame->emitter;
    const ContractSchedule *schedule = block->schedule;
    int64_t columns = kernel_columns(block->frame->kernel), width = panels_in_memory(block).columns;
    int64_t panels = divide_up(columns, width), whole = columns / width;
    Value needed = frame_size(block->frame, &block->frame->kernel->result.space, channel_axis(block->frame->kernel));
    needed = v_index_divide(emitter, v_index_affine(emitter, needed, 1, width - 1), width);
    Value first = share_start(emitter, part, needed, schedule->parts);
    Value end = share_start(emitter, v_index_affine(emitter, part, 1, 1), needed, schedule->parts);
    if (multiplies_on_amx(&schedule->multiplication)) {
        emit_amx_block(block->frame, &(AmxBlock){block->first_input, block->weights, block->result, first_position,
                                                 positions, first, end});
        return;
    }
    Value stop = v_index_minimum(emitter, end, v_index(emitter, whole));
    if (whole)
        EMIT_RANGE (emitter, panel, first, stop, 1)
            emit_panel(block, v_index_affine(emitter, panel.index, width, 0), width);
    if (whole == panels) return;
    EMIT_IF (emitter, last, v_index_equal(emitter, end, v_index(emitter, panels)))
        emit_panel(block, v_index(emitter, whole * width), columns - whole * width);
}

/* Counts the pixels of the block that starts at `first`, and returns its positions along its own axis. */
static Value measure_block(Block *block, Value first) {
    Emitter *emitter = block->frame->emitter;
    const Kernel *kernel = block->frame->kernel;
    const Type *outputs = &kernel->result.space;
    int axis = (int)block->schedule->block_axis;
    int64_t rows = block->schedule->block_rows,
            inner = product(outputs->shape + axis + 1, kernel->window.rank - axis - 1);
    block->full_pixels = rows * inner;
    block->last_pixels = ((outputs->shape[axis] - 1) % rows + 1) * inner;
    block->position_pixels = type_extent(outputs, axis) ? inner : 0;
    Value positions = v_index(emitter, rows);
    if (block->position_pixels || block->last_pixels != block->full_pixels)
        positions = v_index_minimum(emitter, positions,
                                    v_index_subtract(emitter, frame_size(block->frame, outputs, axis), first));
    block->pixels = v_index_affine(emitter, positions, inner, 0);
    return positions;
}

/* `coordinates` are those of the block's first position, as far as its axis, and then the group and the part. */
static void emit_block(const Frame *frame, const Value *coordinates) {
    Emitter *emitter = frame->emitter;
    const Kernel *kernel = frame->kernel;
    const ContractSchedule *schedule = &frame->schedule->contract;
    int block_axis = (int)schedule->block_axis;
    Value origins[MAX_WINDOW_RANK];
    Value group = coordinates[block_axis + 1];
    Block block = {frame, schedule, &expression_root(&kernel->window.source)->access};
    Value positions = measure_block(&block, coordinates[block_axis]);
    block.weights = *cursor_root(cursor_move(cursor_start(frame, &kernel->window.weights), 0, group));
    block.result = cursor_move(cursor_start(frame, &kernel->result), group_axis(kernel), group);
    Cursor source = cursor_move(cursor_start(frame, &kernel->window.source), group_axis(kernel), group);
    for (int axis = 0; axis < kernel->window.rank; axis++) {
        const WindowAxis *window = &kernel->window.axes[axis];
        Value output = axis <= block_axis ? coordinates[axis] : v_index(emitter, 0);
        origins[axis] = v_index_affine(emitter, output, window->stride, -window->before);
        source = cursor_move(source, axis, origins[axis]);
        block.result = cursor_move(block.result, axis, output);
    }
    block.lookahead = plan_lookahead(frame, source, block.result);
    if (schedule->staged) emit_staging(frame, source, origins);
    Access rounded;
    if (rounds_source(&schedule->multiplication)) {
        bool is_cut_short = block_axis == 0 && block.position_pixels && kernel->window.axes[0].taps == 1 &&
                            kernel->window.axes[0].stride == 1;
        rounded = emit_rounding(frame, is_cut_short ? positions : v_index(emitter, block_reach(kernel, schedule, 0)));
        block.inputs = &rounded;
    }
    block.first_input = schedule->staged ? frame->pointers[0] : *cursor_root(source);
    if (schedule->multiplication.patches) block.first_input = emit_patches(frame);

    block.shelf = shelf_for_sums(frame);
    EMIT_FOR (emitter, section, maximum(schedule->sections, 1)) {
        block.section = section.index;
        emit_panels(&block, coordinates[block_axis + 2], coordinates[block_axis], positions);
    }
}

/* A unit's coordinates are the axes before the block's, then the block, the group and the part. It is skipped if one
 * lies past a run-time extent. */
static void emit_unit(const Frame *frame, Value unit) {
    Emitter *emitter = frame->emitter;
    const Kernel *kernel = frame->kernel;
    const ContractSchedule *schedule = &frame->schedule->contract;
    const Type *outputs = &kernel->result.space;
    int block_axis = (int)schedule->block_axis;
    int64_t extents[MAX_WINDOW_RANK + 2], blocks = divide_up(outputs->shape[block_axis], schedule->block_rows);
    for (int axis = 0; axis <= block_axis; axis++) extents[axis] = axis < block_axis ? outputs->shape[axis] : blocks;
    extents[block_axis + 1] = kernel_groups(kernel);
    extents[block_axis + 2] = schedule->parts;
    Value coordinates[MAX_WINDOW_RANK + 2], spare = v_index(emitter, 1);
    split_index(emitter, unit, extents, block_axis + 3, coordinates);
    coordinates[block_axis] = v_index_affine(emitter, coordinates[block_axis], schedule->block_rows, 0);
    for (int i = 0; i <= block_axis + 1; i++) {
        int axis = i <= block_axis ? i : group_axis(kernel);
        if (!type_extent(outputs, axis)) continue;
        spare = v_index_minimum(emitter, spare,
                                v_index_subtract(emitter, frame_size(frame, outputs, axis), coordinates[i]));
    }
    EMIT_IF (emitter, is_needed, v_index_less(emitter, v_index(emitter, 0), spare)) emit_block(frame, coordinates);
}

void emit_contract(const Frame *frame) {
    const Multiplication *multiplication = &frame->schedule->contract.multiplication;
    if (multiplies_on_amx(multiplication))
        amx_configure(frame->emitter, instruction_of(multiplication), frame->schedule->contract.rows,
                      multiplication->amx.words);
    EMIT_RANGE (frame->emitter, unit, frame->begin, frame->end, 1) emit_unit(frame, unit.index);
    if (multiplies_on_amx(multiplication)) amx_release(frame->emitter);
}
