/* transpose.c - a map that reads along one axis and writes along another. It loads a few vectors, exchanges their lanes
 * in registers, and stores whole vectors. MapSchedule names the axes. */
#include "codegen/emitters/emitters.h"

#include "support/integer.h"

typedef struct {
    const Frame *frame;
    const MapSchedule *schedule;
    int64_t across, along; /* how many positions of each axis this tile has */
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

static void emit_axis(Patch patch, Cursor cursor, int axis);

/* Goes on with so many positions of the axis. */
static void enter_strip(Patch patch, Cursor cursor, int axis, Value first, int64_t count) {
    if (axis == patch.schedule->across) patch.across = count;
    if (axis == patch.schedule->along) patch.along = count;
    emit_axis(patch, cursor_move(cursor, axis, first), axis + 1);
}

static void emit_axis(Patch patch, Cursor cursor, int axis) {
    Emitter *emitter = patch.frame->emitter;
    const Type *space = &patch.frame->kernel->result.space;
    if (axis == space->rank) {
        emit_patch(&patch, cursor);
        return;
    }
    EMIT_STRIPS (emitter, strip, space->shape[axis], map_strip(emitter->target, patch.schedule, axis))
        enter_strip(patch, cursor, axis, strip.index, strip.count);
}

/* A unit is one strip of the first axis. */
void emit_transpose(const Frame *frame) {
    Emitter *emitter = frame->emitter;
    Patch patch = {frame, &frame->schedule->map};
    Cursor cursor = cursor_start(frame, &frame->kernel->result);
    int64_t extent = frame->kernel->result.space.shape[0], strip = frame->schedule->slab_rows;
    Value whole = v_index(emitter, extent / strip), end = v_index_minimum(emitter, frame->end, whole);
    if (extent >= strip)
        EMIT_RANGE (emitter, unit, frame->begin, end, 1)
            enter_strip(patch, cursor, 0, v_index_affine(emitter, unit.index, strip, 0), strip);
    if (extent % strip == 0) return;
    EMIT_IF (emitter, last, v_index_less(emitter, whole, frame->end))
        enter_strip(patch, cursor, 0, v_index(emitter, extent - extent % strip), extent % strip);
}
