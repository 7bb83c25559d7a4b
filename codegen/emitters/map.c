/* map.c - a nest of loops around one expression, with the last axis in vectors; or for a scatter, in strict order. */
#include "codegen/emitters/emitters.h"

/* A scatter may take vectors too, if it moves whole rows: the elements of one row never collide. */
static bool takes_vectors(const Kernel *kernel, int axis) {
    const Term *store = expression_root(&kernel->result);
    return kernel->kind == KERNEL_MAP ||
           (store->access.strides[axis] && !term_varies_along(store->operands[INDEX_OPERAND], axis));
}

/* A vector or less, from `count` positions of an axis: the only one, or else the one before the last, abreast. */
static void emit_vector(Cursor cursor, int axis, int64_t count) {
    int last = cursor.expression->space.rank - 1;
    if (axis == last) {
        cursor_run(cursor, axis, count);
        return;
    }
    cursor.wrap = (Wrap){cursor.expression->space.shape[last], axis};
    cursor_perform(cursor, last, (Lanes){cursor.emitter->target->lanes, (int)(count * cursor.wrap.run)}, NULL, NULL, 0);
}

static void emit_nest(const Frame *frame, Cursor cursor, int axis) {
    const Type *space = &frame->kernel->result.space;
    Lanes scalar = {1, 1};
    if (axis == space->rank) {
        cursor_perform(cursor, 0, scalar, NULL, NULL, 0);
    } else if (axis == space->rank - 1 && takes_vectors(frame->kernel, axis)) {
        cursor_run_axis(frame, cursor, axis);
    } else if (axis == space->rank - 2 && frame->schedule->map.abreast > 1) {
        EMIT_STRIPS (frame->emitter, strip, space->shape[axis], frame->schedule->map.abreast)
            emit_vector(cursor_move(cursor, axis, strip.index), axis, strip.count);
    } else {
        EMIT_RANGE (frame->emitter, loop, frame_first(frame, axis), frame_end(frame, axis), 1)
            emit_nest(frame, cursor_move(cursor, axis, loop.index), axis + 1);
    }
}

/* Where a vector has `each` positions of the first axis, a unit is a run of vectors, and the last may be short. */
static void emit_line(const Frame *frame, Cursor cursor, int64_t each) {
    Emitter *emitter = frame->emitter;
    int64_t extent = frame->kernel->result.space.shape[0], unit = frame->schedule->slab_rows;
    Value begin = v_index_affine(emitter, frame->begin, unit, 0), end = v_index_affine(emitter, frame->end, unit, 0);
    Value whole = v_index(emitter, extent - extent % each);
    Value stop = v_index_minimum(emitter, end, whole);
    if (frame->kernel->result.space.extents)
        stop = v_index_minimum(emitter, stop, frame_size(frame, &frame->kernel->result.space, 0));
    EMIT_RANGE (emitter, loop, begin, stop, each) emit_vector(cursor_move(cursor, 0, loop.index), 0, each);
    if (extent % each == 0) return;
    EMIT_IF (emitter, last, v_index_less(emitter, whole, end))
        emit_vector(cursor_move(cursor, 0, whole), 0, extent % each);
}

static void map_rows(const Frame *frame) {
    const Kernel *kernel = frame->kernel;
    Cursor cursor = cursor_start(frame, &kernel->result);
    if (kernel->kind == KERNEL_SCATTER) {
        emit_nest(frame, cursor, 0);
    } else if (kernel->result.space.rank == 1) {
        emit_line(frame, cursor, frame->emitter->target->lanes);
    } else if (kernel->result.space.rank == 2 && frame->schedule->map.abreast > 1) {
        emit_line(frame, cursor, frame->schedule->map.abreast);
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
