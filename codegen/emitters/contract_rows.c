/* contract_rows.c - the tiles that take a block's rows over one panel. A tile's rows are consecutive output positions,
 * and may run on from the end of one line of the image into the next, so small images waste nothing. Rows that are left
 * over get a smaller tile of exactly their size. */
#include "codegen/emitters/contract_block.h"
#include "codegen/emitters/finish.h"
#include "support/integer.h"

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

void emit_rows(const Block *block, Panel panel, Value pixel, int64_t rows) {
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

void emit_panel_rows(const Block *block, const Panel *panel) {
    Emitter *emitter = block->frame->emitter;
    const Kernel *kernel = block->frame->kernel;
    int64_t rows = block->schedule->rows, line = tile_line(kernel, block->schedule);
    if (line) {
        emit_line_by_line(block, panel, line);
        return;
    }
    Value end = v_index_affine(emitter, block->pixels, 1, 1 - rows);
    EMIT_RANGE (emitter, pixel, v_index(emitter, 0), end, rows) emit_rows(block, *panel, pixel.index, rows);
    if (block->position_pixels) {
        emit_any_tail(block, panel);
        return;
    }
    bool one_tail = block->full_pixels % rows == block->last_pixels % rows;
    emit_tail(block, panel, block->full_pixels, one_tail);
    if (!one_tail) emit_tail(block, panel, block->last_pixels, false);
}
