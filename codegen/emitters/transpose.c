/* transpose.c - a map that reads along one axis and writes along another. It loads a few vectors, exchanges their lanes
 * in registers, and stores whole vectors. MapSchedule names the axes. */
#include "codegen/emitters/emitters.h"

#include "support/integer.h"

typedef struct {
    const Frame *frame;
    const MapSchedule *schedule;
    int64_t across, along; /* how many positions of each axis this tile has */
    Value share;           /* of the second axis, that the unit has */
} Patch;

/* A mere copy moves the bits of 16-bit floats as they are, and so need not round them again. */
static bool copies_halves(const Frame *frame) {
    const Expression *result = &frame->kernel->result;
    Dtype dtype = kernel_output(frame->kernel)->dtype;
    return result->count == 2 && result->terms->kind == TERM_LOAD && result->terms->access.buffer->dtype == dtype &&
           dtype_is_narrow(dtype) && !frame->emitter->options->reproducible;
}

/* Laid end to end, the vectors then hold the first word of each, the second word of each, and so on. */
static void exchange(Emitter *emitter, Value *vectors, int count, int word) {
    for (int round = 1; round < count; round *= 2) {
        Value old[MAX_TILE_VECTORS];
        for (int i = 0; i < count; i++) old[i] = vectors[i];
        for (int i = 0; i < count; i++) vectors[i] = v_zip(emitter, old[i / 2], old[(count + i) / 2], word, i % 2);
    }
}

static void emit_patch(const Patch *patch, Cursor cursor) {
    Emitter *emitter = patch->frame->emitter;
    const MapSchedule *schedule = patch->schedule;
    int lanes = emitter->target->lanes, word = (int)schedule->word, count = (int)schedule->vectors;
    int loaded_axis = (int)(word > 1 ? schedule->word_axis : schedule->along);
    bool is_copy = copies_halves(patch->frame);
    Dtype dtype = is_copy ? DTYPE_UINT16 : kernel_output(patch->frame->kernel)->dtype;
    Lanes loaded = {lanes, (int)patch->along * word};
    Value vectors[MAX_TILE_VECTORS];
    for (int i = 0; i < patch->across; i++) {
        Cursor at = cursor_step(cursor, (int)schedule->across, i);
        vectors[i] =
            is_copy ? v_load(emitter, at.places[0], dtype, 1, loaded) : cursor_evaluate(at, loaded_axis, loaded, NULL);
    }
    for (int i = (int)patch->across; i < count; i++) vectors[i] = vectors[0];
    exchange(emitter, vectors, count, word);
    int64_t each = lanes / (count * word); /* positions along the loads' axis in one stored vector */
    for (int i = 0; i * each < patch->along; i++) {
        Lanes stored = {lanes, (int)(minimum(each, patch->along - i * each) * patch->across * word)};
        v_store(emitter, *cursor_root(cursor_step(cursor, (int)schedule->along, i * each)), dtype, 1, stored,
                vectors[i]);
    }
}

static void emit_strips(Patch patch, Cursor cursor, int axis, Value begin, Value end);

/* Goes on with so many positions of the axis. */
static void enter_strip(Patch patch, Cursor cursor, int axis, Value strip, int64_t count) {
    Emitter *emitter = patch.frame->emitter;
    const Type *space = &patch.frame->kernel->result.space;
    if (axis == patch.schedule->across) patch.across = count;
    if (axis == patch.schedule->along) patch.along = count;
    int64_t size = map_strip(emitter->target, patch.schedule, axis);
    cursor = cursor_move(cursor, axis, v_index_affine(emitter, strip, size, 0));
    if (++axis == space->rank) {
        emit_patch(&patch, cursor);
        return;
    }
    Value begin = v_index(emitter, 0);
    Value end = v_index(emitter, divide_up(space->shape[axis], map_strip(emitter->target, patch.schedule, axis)));
    int64_t shares = patch.frame->schedule->slab_units;
    if (axis == 1 && shares > 1) {
        begin = share_start(emitter, patch.share, end, shares);
        end = share_start(emitter, v_index_affine(emitter, patch.share, 1, 1), end, shares);
    }
    emit_strips(patch, cursor, axis, begin, end);
}

/* Only the last strip of an axis can be short. */
static void emit_strips(Patch patch, Cursor cursor, int axis, Value begin, Value end) {
    Emitter *emitter = patch.frame->emitter;
    int64_t extent = patch.frame->kernel->result.space.shape[axis];
    int64_t size = map_strip(emitter->target, patch.schedule, axis);
    Value whole = v_index(emitter, extent / size), stop = v_index_minimum(emitter, end, whole);
    if (extent >= size)
        EMIT_RANGE (emitter, strip, begin, stop, 1) enter_strip(patch, cursor, axis, strip.index, size);
    if (extent % size == 0) return;
    EMIT_IF (emitter, last, v_index_less(emitter, whole, end)) enter_strip(patch, cursor, axis, whole, extent % size);
}

/* A unit is one strip of the first axis, with one of `slab_units` equal shares of the second. */
void emit_transpose(const Frame *frame) {
    Emitter *emitter = frame->emitter;
    int64_t shares = frame->schedule->slab_units;
    EMIT_RANGE (emitter, unit, frame->begin, frame->end, 1) {
        Patch patch = {frame, &frame->schedule->map, .share = v_index_remainder(emitter, unit.index, shares)};
        Value strip = v_index_divide(emitter, unit.index, shares);
        Cursor cursor = cursor_start(frame, &frame->kernel->result);
        emit_strips(patch, cursor, 0, strip, v_index_affine(emitter, strip, 1, 1));
    }
}
