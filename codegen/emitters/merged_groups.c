/* merged_groups.c - a weight of zero turns another group's infinity or NaN into a NaN. So a position that has a NaN
 * among its sums is computed again on vectors, with each product kept only in the columns of its own group. */
#include "codegen/emitters/merged_groups.h"

#include "support/integer.h"

typedef struct {
    const Frame *frame;
    int vectors;
    Variable weights; /* of the next pair of channels */
    Variable sums[AMX_VECTORS];
} Repair;

static Value is_own_group(const Repair *repair, Value channel, int vector) {
    Emitter *emitter = repair->frame->emitter;
    const Kernel *kernel = repair->frame->kernel;
    int lanes = emitter->target->lanes;
    int64_t merged = kernel->window.merged_groups, columns = kernel_columns(kernel) / merged;
    Value group = v_index_divide(emitter, channel, kernel_channels(kernel) / merged);
    Value within = v_iota(emitter, v_index_affine(emitter, group, -columns, (int64_t)vector * lanes), 1, lanes);
    Value end = v_constant(emitter, DTYPE_UINT32, (Scalar){.integer = columns}, lanes);
    return v_binary(emitter, SCALAR_LESS, DTYPE_UINT32, within, end);
}

static void add_pair(const Repair *repair, Value inputs, Value first_channel) {
    Emitter *emitter = repair->frame->emitter;
    int lanes = emitter->target->lanes;
    for (int vector = 0; vector < repair->vectors; vector++) {
        Value weights[2];
        v_load_pair(emitter, v_get(emitter, repair->weights), DTYPE_BFLOAT16, lanes, weights);
        v_move_pointer(emitter, repair->weights, AMX_ROW_BYTES);
        for (int i = 0; i < 2; i++) {
            Value channel = v_index_affine(emitter, first_channel, 1, i), sum = v_get(emitter, repair->sums[vector]);
            Value place = v_advance(emitter, inputs, DTYPE_BFLOAT16, channel);
            Value input = v_load(emitter, place, DTYPE_BFLOAT16, 0, (Lanes){lanes, lanes});
            Value added = v_multiply_add(emitter, input, weights[i], sum);
            v_set(emitter, repair->sums[vector], v_select(emitter, is_own_group(repair, channel, vector), added, sum));
        }
    }
}

static void add_taps(const Repair *repair, Value inputs, int axis) {
    Emitter *emitter = repair->frame->emitter;
    const Kernel *kernel = repair->frame->kernel;
    const ContractSchedule *schedule = &repair->frame->schedule->contract;
    if (axis == kernel->window.rank) {
        Value end = v_index(emitter, padded_channels(kernel, &schedule->multiplication));
        EMIT_RANGE (emitter, channel, v_index(emitter, 0), end, 2) add_pair(repair, inputs, channel.index);
        return;
    }
    WindowAxis window = schedule->staged ? block_window(kernel, schedule, axis) : kernel->window.axes[axis];
    int64_t stride = expression_root(&kernel->window.source)->access.strides[axis] * window.dilation;
    EMIT_FOR (emitter, tap, window.taps)
        add_taps(repair, v_advance(emitter, inputs, DTYPE_BFLOAT16, v_index_affine(emitter, tap.index, stride, 0)),
                 axis + 1);
}

void repair_merged_sums(const Frame *frame, Value inputs, Value panel, Value sums) {
    Emitter *emitter = frame->emitter;
    Lanes lanes = {emitter->target->lanes, emitter->target->lanes};
    Repair repair = {frame, (int)divide_up(kernel_columns(frame->kernel), lanes.width)};
    Value first = v_load(emitter, sums, DTYPE_FLOAT32, 1, lanes);
    Value last = v_load(emitter, v_offset(emitter, sums, DTYPE_UINT8, (repair.vectors - 1) * (int64_t)AMX_ROW_BYTES),
                        DTYPE_FLOAT32, 1, lanes);
    Value both = v_binary(emitter, SCALAR_ADD, DTYPE_FLOAT32, first, last);
    Value is_nan = v_binary(emitter, SCALAR_NOT_EQUAL, DTYPE_FLOAT32, both, both);
    EMIT_IF (emitter, is_spoilt, v_any_lane(emitter, is_nan)) {
        repair.weights = v_variable(emitter, panel);
        for (int vector = 0; vector < repair.vectors; vector++)
            repair.sums[vector] = v_variable(emitter, v_constant(emitter, DTYPE_FLOAT32, (Scalar){0}, lanes.width));
        add_taps(&repair, inputs, 0);
        for (int vector = 0; vector < repair.vectors; vector++)
            v_store(emitter, v_offset(emitter, sums, DTYPE_FLOAT32, (int64_t)vector * lanes.width), DTYPE_FLOAT32, 1,
                    lanes, v_get(emitter, repair.sums[vector]));
    }
}
