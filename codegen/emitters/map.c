/* map.c - a nest of loops around one expression, with the last axis in vectors; or for a scatter, in strict order. */
#include "codegen/emitters/emitters.h"

static bool varies_along(const Term *term, int axis) {
    for (int i = 0; i < MAX_OPERANDS; i++)
        if (term->operands[i] && varies_along(term->operands[i], axis)) return true;
    return term->access.strides[axis] != 0;
}

/* A scatter may take vectors too, if it moves whole rows: the elements of one row never collide. */
static bool takes_vectors(const Kernel *kernel, int axis) {
    const Term *store = expression_root(&kernel->result);
    return kernel->kind == KERNEL_MAP ||
           (store->access.strides[axis] && !varies_along(store->operands[INDEX_OPERAND], axis));
}

static void emit_nest(const Frame *frame, Cursor cursor, int axis) {
    const Type *space = &frame->kernel->result.space;
    Lanes scalar = {1, 1};
    if (axis == space->rank) {
        cursor_perform(cursor, 0, scalar, NULL, NULL, 0);
    } else if (axis == space->rank - 1 && takes_vectors(frame->kernel, axis)) {
        cursor_run_axis(frame, cursor, axis);
    } else {
        EMIT_RANGE (frame->emitter, loop, frame_first(frame, axis), frame_end(frame, axis), 1)
            emit_nest(frame, cursor_move(cursor, axis, loop.index), axis + 1);
    }
}

/* With one axis, a unit is a run of vectors, and the last may be short. */
static void emit_line(const Frame *frame, Cursor cursor) {
    Emitter *emitter = frame->emitter;
    int64_t extent = frame->kernel->result.space.shape[0], unit = frame->schedule->slab_rows;
    int lanes = emitter->target->lanes;
    Value begin = v_index_affine(emitter, frame->begin, unit, 0), end = v_index_affine(emitter, frame->end, unit, 0);
    Value whole = v_index(emitter, extent - extent % lanes);
    Value stop = v_index_minimum(emitter, end, whole);
    if (frame->kernel->result.space.extents)
        stop = v_index_minimum(emitter, stop, frame_size(frame, &frame->kernel->result.space, 0));
    EMIT_RANGE (emitter, loop, begin, stop, lanes) cursor_run(cursor_move(cursor, 0, loop.index), 0, lanes);
    if (extent % lanes == 0) return;
    EMIT_IF (emitter, last, v_index_less(emitter, whole, end))
        cursor_run(cursor_move(cursor, 0, whole), 0, extent % lanes);
}

static void map_rows(const Frame *frame) {
    const Kernel *kernel = frame->kernel;
    Cursor cursor = cursor_start(frame, &kernel->result);
    if (kernel->kind == KERNEL_SCATTER) {
        emit_nest(frame, cursor, 0);
    } else if (kernel->result.space.rank == 1) {
        emit_line(frame, cursor);
    } else {
        EMIT_RANGE (frame->emitter, row, frame->begin, frame->end, 1)
            emit_nest(frame, cursor_move(cursor, 0, row.index), 1);
    }
}

void emit_map(const Frame *frame) {
    if (kernel_port_with_lengths(frame->kernel))
        emit_port_copy(frame);
    else if (frame->schedule->map.vectors)
        emit_transpose(frame);
    else
        emit_by_rows(frame, map_rows);
}
