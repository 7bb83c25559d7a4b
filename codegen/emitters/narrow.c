/* narrow.c - the loops around the tiles of a layer that has few columns (schedules/narrow.h).
 * A unit is a block of outputs, staged as a contraction's is, for one set of groups: those that share a vector, or else
 * a single one. Its tiles stay within a line. */
#include "codegen/emitters/narrow_tile.h"
#include "codegen/emitters/stage.h"
#include "support/integer.h"

enum { MOST_STRIDE = 2 }; /* of a layer with a larger stride, only some of the inputs are prefetched */

/* Stages several groups as if they were one, with all their channels. */
static void stage_groups(const Frame *frame, Cursor source, const Value *origins, int64_t groups) {
    Kernel merged = *frame->kernel;
    int axis = channel_axis(&merged);
    Expression *expression = &merged.window.source;
    Term *terms = expression_edit(frame->emitter->context, expression);
    for (int i = 0; groups > 1 && kernel_channels(&merged) == 1 && i < expression->count - 1; i++)
        terms[i].access.strides[axis] = terms[i].access.strides[group_axis(&merged)];
    expression->space.shape[axis] *= groups;
    Schedule schedule = {METHOD_CONTRACT, .contract = frame->schedule->narrow.blocks};
    Frame staging = *frame;
    staging.kernel = &merged;
    staging.schedule = &schedule;
    source.expression = expression;
    emit_staging(&staging, source, origins);
}

static NarrowTile moved(NarrowTile tile, int axis, Value outputs) {
    Emitter *emitter = tile.frame->emitter;
    Value elements = v_index_affine(emitter, outputs, tile.axes[axis].stride * tile.strides[axis], 0);
    tile.inputs = v_advance(emitter, tile.inputs, DTYPE_FLOAT32, elements);
    tile.source = cursor_move(tile.source, axis, v_index_affine(emitter, outputs, tile.axes[axis].stride, 0));
    tile.result = cursor_move(tile.result, axis, outputs);
    return tile;
}

/* What the staging loads, without its store. */
static Cursor source_loads(const NarrowTile *tile) {
    Cursor source = tile->source;
    Expression *loads = arena_copy(source.emitter->context, source.expression, sizeof *loads);
    loads->count -= tile->frame->schedule->narrow.blocks.staged != 0;
    source.expression = loads;
    return source;
}

/* An image of a few channels is seldom in the cache, and staging would only wait for it. So each tile asks for its own
 * pixels of the next block, in planes or not. With more channels, so many prefetches would cost more than they save. */
static void prefetch_next_block(const NarrowTile *tile) {
    const Kernel *kernel = tile->frame->kernel;
    const ContractSchedule *blocks = &tile->frame->schedule->narrow.blocks;
    int last = kernel->window.rank - 1, axis = (int)blocks->block_axis;
    int64_t channels = kernel_channels(kernel), inputs = tile->pixels * tile->axes[last].stride;
    if (!blocks->staged || axis != last - 1 || kernel_groups(kernel) > 1 || channels > MAX_INTERLEAVED) return;
    for (int64_t line = 0; line < minimum(tile->axes[axis].stride, MOST_STRIDE); line++) {
        Cursor next = cursor_step(source_loads(tile), axis, block_reach(kernel, blocks, axis) + line);
        if (channels > 1) cursor_prefetch(next, channel_axis(kernel), inputs * channels);
        for (int64_t plane = 0; plane < channels; plane++)
            cursor_prefetch(cursor_step(next, channel_axis(kernel), plane), last, inputs);
    }
}

/* A set of groups touches a few bytes of each pixel, a pattern that the hardware's prefetcher does not detect. So each
 * tile asks for its own pixels of the next set. */
static void prefetch_next_set(const NarrowTile *tile) {
    const Kernel *kernel = tile->frame->kernel;
    int last = kernel->window.rank - 1, channels = channel_axis(kernel);
    if (tile->groups == kernel_groups(kernel) || tile->frame->schedule->narrow.order.form == NARROW_POSITIONS) return;
    Cursor source = cursor_step(source_loads(tile), group_axis(kernel), tile->groups);
    Cursor result = cursor_step(tile->result, group_axis(kernel), tile->groups);
    for (int axis = 0; axis <= last; axis++) source = cursor_step(source, axis, kernel->window.axes[axis].before);
    int64_t lines = last ? minimum(tile->axes[last - 1].stride, MOST_STRIDE) : 1;
    int64_t inputs = tile->pixels * minimum(tile->axes[last].stride, MOST_STRIDE);
    for (int64_t i = 0; i < lines * inputs; i++) {
        Cursor line = i < inputs ? source : cursor_step(source, last - 1, 1);
        cursor_prefetch(cursor_step(line, last, i % inputs), channels, kernel_channels(kernel));
    }
    for (int64_t pixel = 0; pixel < tile->pixels; pixel++)
        cursor_prefetch(cursor_step(result, last, pixel), channels, kernel_columns(kernel));
}

/* How many outputs a block has along an axis. `firsts` are the coordinates of its first. */
static Value block_outputs(const NarrowTile *tile, const Value *firsts, int axis) {
    Emitter *emitter = tile->frame->emitter;
    Value rest =
        v_index_subtract(emitter, frame_size(tile->frame, &tile->frame->kernel->result.space, axis), firsts[axis]);
    return v_index_minimum(emitter, rest, v_index(emitter, tile->axes[axis].outputs));
}

static void run_tile(NarrowTile tile, const Value *firsts) {
    if (!tile.frame->schedule->narrow.descends) {
        emit_narrow_tile(&tile);
        return;
    }
    Emitter *emitter = tile.frame->emitter;
    int axis = tile.frame->kernel->window.rank - 2;
    Value lines = block_outputs(&tile, firsts, axis);
    EMIT_RANGE (emitter, line, v_index(emitter, 0), lines, 1) {
        NarrowTile lower = moved(tile, axis, line.index);
        emit_narrow_tile(&lower);
    }
}

/* Runs the tiles of a block, from an axis on. */
static void walk_block(NarrowTile tile, const Value *firsts, int axis) {
    const Frame *frame = tile.frame;
    Emitter *emitter = frame->emitter;
    const Type *outputs = &frame->kernel->result.space;
    if (axis == frame->kernel->window.rank - 2 && frame->schedule->narrow.descends) axis++;
    Value zero = v_index(emitter, 0), count = block_outputs(&tile, firsts, axis);
    if (axis < frame->kernel->window.rank - 1) {
        EMIT_RANGE (emitter, line, zero, count, 1) walk_block(moved(tile, axis, line.index), firsts, axis + 1);
        return;
    }
    int64_t tail = outputs->shape[axis] % tile.pixels;
    Value whole = v_index_affine(emitter, firsts[axis], -1, outputs->shape[axis] - tail);
    Value end = v_index_minimum(emitter, count, whole);
    EMIT_RANGE (emitter, pixel, zero, end, tile.pixels) {
        NarrowTile next = moved(tile, axis, pixel.index);
        prefetch_next_set(&next);
        prefetch_next_block(&next);
        run_tile(next, firsts);
    }
    if (!tail) return;
    EMIT_IF (emitter, has_tail, v_index_less(emitter, whole, count)) {
        NarrowTile last = moved(tile, axis, whole);
        last.pixels = tail;
        run_tile(last, firsts);
    }
}

static void emit_block(const Frame *frame, const Value *firsts, Value set, int64_t groups) {
    Emitter *emitter = frame->emitter;
    const Kernel *kernel = frame->kernel;
    const NarrowSchedule *schedule = &frame->schedule->narrow;
    Value group = v_index_affine(emitter, set, schedule->order.groups, 0), origins[MAX_WINDOW_RANK];
    NarrowTile tile = {frame, .strides = expression_root(&kernel->window.source)->access.strides, .groups = groups,
                       .pixels = schedule->pixels};
    tile.weights = *cursor_root(cursor_move(cursor_start(frame, &kernel->window.weights), 0, set));
    tile.result = cursor_move(cursor_start(frame, &kernel->result), group_axis(kernel), group);
    Cursor source = cursor_move(cursor_start(frame, &kernel->window.source), group_axis(kernel), group);
    for (int axis = 0; axis < kernel->window.rank; axis++) {
        const WindowAxis *window = &kernel->window.axes[axis];
        tile.axes[axis] = block_window(kernel, &schedule->blocks, axis);
        if (!schedule->blocks.staged) tile.axes[axis].dilation = window->dilation;
        origins[axis] = v_index_affine(emitter, firsts[axis], window->stride, -window->before);
        source = cursor_move(source, axis, origins[axis]);
        tile.result = cursor_move(tile.result, axis, firsts[axis]);
    }
    if (schedule->blocks.staged) stage_groups(frame, source, origins, groups);
    tile.inputs = schedule->blocks.staged ? frame->pointers[0] : *cursor_root(source);
    tile.source = source;
    walk_block(tile, firsts, 0);
}

void emit_narrow(const Frame *frame) {
    Emitter *emitter = frame->emitter;
    const Kernel *kernel = frame->kernel;
    const NarrowSchedule *schedule = &frame->schedule->narrow;
    int block_axis = (int)schedule->blocks.block_axis;
    int64_t extents[MAX_WINDOW_RANK + 1], groups = kernel_groups(kernel), together = schedule->order.groups;
    for (int axis = 0; axis <= block_axis; axis++) extents[axis] = kernel->result.space.shape[axis];
    extents[block_axis] = divide_up(extents[block_axis], schedule->blocks.block_rows);
    extents[block_axis + 1] = divide_up(groups, together);
    EMIT_RANGE (emitter, unit, frame->begin, frame->end, 1) {
        Value firsts[MAX_WINDOW_RANK + 1];
        split_index(emitter, unit.index, extents, block_axis + 2, firsts);
        Value set = extents[block_axis + 1] > 1 ? firsts[block_axis + 1] : v_index(emitter, 0);
        firsts[block_axis] = v_index_affine(emitter, firsts[block_axis], schedule->blocks.block_rows, 0);
        for (int axis = block_axis + 1; axis < kernel->window.rank; axis++) firsts[axis] = v_index(emitter, 0);
        Value is_whole =
            v_index_less(emitter, groups % together ? set : v_index(emitter, 0), v_index(emitter, groups / together));
        EMIT_BOTH_WAYS (emitter, whole, is_whole)
            emit_block(frame, firsts, set, whole.holds ? together : groups % together);
    }
}
