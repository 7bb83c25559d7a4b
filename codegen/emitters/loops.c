/* loops.c - the ways in which every kernel cuts up an index. */
#include "codegen/emitters/emitters.h"

#include "support/integer.h"

Value extent_value(Emitter *emitter, const Extent *extent, const Value *lengths) {
    Value sum = v_index(emitter, extent->constant);
    for (int place = 0; place < MOST_LENGTHS; place++) {
        Share share = extent->shares[place];
        if (share.factor) sum = v_index_add(emitter, sum, v_index_affine(emitter, lengths[place], share.factor, 0));
        if (!share.quotients) continue;
        Value quotient =
            v_index_divide(emitter, v_index_affine(emitter, lengths[place], 1, share.offset), share.divisor);
        sum = v_index_add(emitter, sum, v_index_affine(emitter, quotient, share.quotients, 0));
    }
    return sum;
}

void load_lengths(Emitter *emitter, Value pointer, Value lengths[MOST_LENGTHS]) {
    for (int place = 0; place < MOST_LENGTHS; place++) {
        Value length = v_offset(emitter, pointer, DTYPE_INT32, place);
        lengths[place] = v_index_from(emitter, v_load(emitter, length, DTYPE_INT32, 1, (Lanes){1, 1}));
    }
}

Value frame_size(const Frame *frame, const Type *space, int axis) {
    Extent size = type_size(space, axis);
    return extent_value(frame->emitter, &size, frame->lengths);
}

void split_index(Emitter *emitter, Value index, const int64_t *extents, int rank, Value *coordinates) {
    for (int axis = rank - 1; axis > 0; axis--) {
        coordinates[axis] = v_index_remainder(emitter, index, extents[axis]);
        index = v_index_divide(emitter, index, extents[axis]);
    }
    if (rank > 0) coordinates[0] = extents[0] > 1 ? index : v_index(emitter, 0);
}

void emit_by_rows(const Frame *frame, void (*emit_rows)(const Frame *frame)) {
    if (frame->schedule->slab_units == 1) {
        emit_rows(frame);
        return;
    }
    const int64_t *shape = frame->kernel->result.space.shape;
    Frame one = *frame;
    one.fixed_axes = 1;
    while (product(shape + 1, one.fixed_axes - 1) < frame->schedule->slab_units) one.fixed_axes++;
    EMIT_RANGE (frame->emitter, unit, frame->begin, frame->end, 1) {
        split_index(frame->emitter, unit.index, shape, one.fixed_axes, one.position);
        one.begin = one.position[0];
        one.end = v_index_affine(frame->emitter, one.begin, 1, 1);
        emit_rows(&one);
    }
}

Value frame_first(const Frame *frame, int axis) {
    return axis < frame->fixed_axes ? frame->position[axis] : v_index(frame->emitter, 0);
}

Value frame_end(const Frame *frame, int axis) {
    Value size = frame_size(frame, &frame->kernel->result.space, axis);
    if (axis >= frame->fixed_axes) return size;
    return v_index_minimum(frame->emitter, size, v_index_affine(frame->emitter, frame->position[axis], 1, 1));
}

Value share_start(Emitter *emitter, Value part, Value total, int64_t parts) {
    return v_index_divide(emitter, v_index_multiply(emitter, part, total), parts);
}

static void open_left_over(Emitter *emitter, Strip *strip) {
    strip->index = v_index(emitter, strip->whole);
    strip->count = strip->left_over;
    strip->left_over = 0;
    if (strip->count) strip->last = branch_open(emitter, v_index_less(emitter, strip->index, strip->needed));
}

Strip strip_open(Emitter *emitter, int64_t total, int64_t size, Value needed) {
    Strip strip = {.count = size, .left_over = total % size, .whole = total - total % size, .needed = needed};
    strip.loop =
        loop_open(emitter, v_index(emitter, 0), v_index_minimum(emitter, v_index(emitter, strip.whole), needed), size);
    strip.index = strip.loop.index;
    if (!strip.loop.open) open_left_over(emitter, &strip);
    return strip;
}

void strip_close(Emitter *emitter, Strip *strip) {
    if (strip->loop.open) loop_close(emitter, &strip->loop);
    if (strip->last.open) branch_close(emitter, &strip->last);
    open_left_over(emitter, strip);
}

Lanes lanes_within(const Target *target, int64_t count, int vector) {
    return (Lanes){target->lanes, (int)minimum(target->lanes, count - vector * target->lanes)};
}

int lanes_of(const Target *target, int bytes) {
    return target->lanes == 1 ? 1 : target->lanes * (int)sizeof(float) / bytes;
}
