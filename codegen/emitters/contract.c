/* contract.c - direct convolution of any rank, and matrix products. schedules/tiling.c explains tiles, panels and
 * blocks. For each block, the code stages its inputs, and then for each panel of weights runs every tile. */
#include "codegen/emit/amx.h"
#include "codegen/emitters/contract_block.h"
#include "codegen/emitters/finish.h"
#include "codegen/emitters/patches.h"
#include "codegen/emitters/round_source.h"
#include "codegen/emitters/stage.h"
#include "support/integer.h"

/* Counts the pixels of the block that starts at `first`, and returns its positions along its own axis. */
static Value measure_block(Block *block, Value first) {
    Emitter *emitter = block->frame->emitter;
    const Kernel *kernel = block->frame->kernel;
    const Type *outputs = &kernel->result.space;
    int axis = (int)block->schedule->block_axis;
    int64_t rows = block->schedule->block_rows, inner = inner_pixels(kernel, block->schedule);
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
