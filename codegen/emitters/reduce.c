/* reduce.c - reductions and running sums.
 * If the last axis is kept, each lane has a sum of its own. If it is reduced, the lanes hold partial sums that are
 * folded at the end; --reproducible forbids that, since the order would then depend on the number of lanes. */
#include "codegen/emitters/emitters.h"

#include "support/integer.h"

/* The running values of all the kernel's sums. */
typedef struct {
    const Frame *frame;
    const Reduction *reduction;
    int last;      /* axis */
    int64_t count; /* of the elements along it that the vectors cover */
    Variable vectors[MAX_TILE_VECTORS][MAX_SUMS], scalars[MAX_SUMS];
    int vector_count;
} Sums;

static Value identity(const Sums *sums, int sum, int width) {
    Dtype dtype = sums->reduction->dtype;
    return v_constant(sums->frame->emitter, dtype, combiner_identity(sums->reduction->combiners[sum], dtype), width);
}

static Value combine(const Sums *sums, int sum, Value a, Value b) {
    return v_binary(sums->frame->emitter, combiner_op(sums->reduction->combiners[sum]), sums->reduction->dtype, a, b);
}

static Sums sums_start(const Frame *frame, int64_t count) {
    Emitter *emitter = frame->emitter;
    const Reduction *reduction = &frame->kernel->reduction;
    Sums sums = {frame, reduction, reduction->source.space.rank - 1, count};
    sums.vector_count = (int)minimum(frame->schedule->reduce.vectors, divide_up(count, emitter->target->lanes));
    for (int sum = 0; sum < reduction->sum_count; sum++) {
        for (int i = 0; i < sums.vector_count; i++)
            sums.vectors[i][sum] = v_variable(emitter, identity(&sums, sum, emitter->target->lanes));
        sums.scalars[sum] = v_variable(emitter, identity(&sums, sum, 1));
    }
    return sums;
}

static Value is_used_lane(Emitter *emitter, Value used, int width) {
    used = v_iota(emitter, used, 0, width);
    return v_binary(emitter, SCALAR_LESS, DTYPE_INT32, v_iota(emitter, v_index(emitter, 0), 1, width), used);
}

/* `used` is NULL, or how many of the lanes count. */
static void accumulate(const Sums *sums, const Variable *running, Cursor source, Lanes lanes, Value used) {
    Emitter *emitter = sums->frame->emitter;
    Value values[MAX_SUMS];
    cursor_perform(source, sums->last, lanes, NULL, values, sums->reduction->sum_count);
    if (!used && lanes.used < lanes.width && kernel_reduces(sums->frame->kernel, sums->last))
        used = v_index(emitter, lanes.used);
    for (int sum = 0; sum < sums->reduction->sum_count; sum++) {
        if (used)
            values[sum] = v_select(emitter, is_used_lane(emitter, used, lanes.width), values[sum],
                                   identity(sums, sum, lanes.width));
        v_set(emitter, running[sum], combine(sums, sum, v_get(emitter, running[sum]), values[sum]));
    }
}

static void accumulate_vectors(const Sums *sums, Cursor source, int64_t count) {
    const Target *target = sums->frame->emitter->target;
    for (int i = 0; i * target->lanes < count; i++)
        accumulate(sums, sums->vectors[i], cursor_step(source, sums->last, i * target->lanes),
                   lanes_within(target, count, i), NULL);
}

/* Along a run-time extent. The vector in which that ends is taken whole if it lies within the bound. */
static void accumulate_to_extent(const Sums *sums, Cursor source) {
    Emitter *emitter = sums->frame->emitter;
    const Type *space = &sums->reduction->source.space;
    int lanes = emitter->target->lanes;
    int64_t strip = (int64_t)sums->vector_count * lanes;
    Value size = frame_size(sums->frame, space, sums->last), done = v_index(emitter, 0);
    if (strip) {
        Value strips = v_index_subtract(emitter, size, v_index_remainder(emitter, size, strip));
        EMIT_RANGE (emitter, loop, done, strips, strip)
            accumulate_vectors(sums, cursor_move(source, sums->last, loop.index), strip);
        done = v_index_minimum(emitter, size, v_index(emitter, space->shape[sums->last] / lanes * lanes));
        EMIT_RANGE (emitter, loop, strips, done, lanes) {
            Cursor at = cursor_move(source, sums->last, loop.index);
            accumulate(sums, sums->vectors[0], at, (Lanes){lanes, lanes}, v_index_subtract(emitter, size, loop.index));
        }
    }
    if (strip && space->shape[sums->last] % lanes == 0) return;
    EMIT_RANGE (emitter, loop, done, size, 1)
        accumulate(sums, sums->scalars, cursor_move(source, sums->last, loop.index), (Lanes){1, 1}, NULL);
}

static void accumulate_last_axis(const Sums *sums, Cursor source) {
    Emitter *emitter = sums->frame->emitter;
    if (!kernel_reduces(sums->frame->kernel, sums->last)) {
        accumulate_vectors(sums, source, sums->count);
        return;
    }
    if (type_extent(&sums->reduction->source.space, sums->last)) {
        accumulate_to_extent(sums, source);
        return;
    }
    EMIT_STRIPS (emitter, strip, sums->count, sums->frame->schedule->reduce.vectors * emitter->target->lanes)
        accumulate_vectors(sums, cursor_move(source, sums->last, strip.index), strip.count);
    Value first = v_index(emitter, sums->count),
          end = v_index(emitter, sums->reduction->source.space.shape[sums->last]);
    EMIT_RANGE (emitter, loop, first, end, 1)
        accumulate(sums, sums->scalars, cursor_move(source, sums->last, loop.index), (Lanes){1, 1}, NULL);
}

static void accumulate_axes(const Sums *sums, Cursor source, int axis) {
    const Frame *frame = sums->frame;
    if (axis == sums->last) {
        accumulate_last_axis(sums, source);
    } else if (axis == 0 && frame->schedule->reduce.carried) {
        EMIT_RANGE (frame->emitter, row, frame->begin, frame->end, 1)
            accumulate_axes(sums, cursor_move(source, 0, row.index), 1);
    } else {
        Value count = kernel_reduces(frame->kernel, axis) ? frame_size(frame, &sums->reduction->source.space, axis)
                                                          : v_index(frame->emitter, 1);
        EMIT_RANGE (frame->emitter, loop, v_index(frame->emitter, 0), count, 1)
            accumulate_axes(sums, cursor_move(source, axis, loop.index), axis + 1);
    }
}

static void store_vectors(const Sums *sums, Cursor result) {
    Emitter *emitter = sums->frame->emitter;
    for (int i = 0; i < sums->vector_count; i++) {
        Cursor at = cursor_step(result, sums->last, i * emitter->target->lanes);
        Lanes lanes = lanes_within(emitter->target, sums->count, i);
        Value totals[MAX_SUMS];
        for (int sum = 0; sum < sums->reduction->sum_count; sum++) totals[sum] = v_get(emitter, sums->vectors[i][sum]);
        cursor_perform(at, sums->last, lanes, totals, NULL, 0);
    }
}

/* Moves the running values between scratch and registers. A kernel that carries them has only one sum. */
static void carry(const Sums *sums, Value column, bool saving) {
    Emitter *emitter = sums->frame->emitter;
    Dtype dtype = sums->frame->kernel->reduction.dtype;
    Value first = v_advance(emitter, sums->frame->pointers[0], dtype, column);
    for (int i = 0; i < sums->vector_count; i++) {
        Value place = v_offset(emitter, first, dtype, i * emitter->target->lanes);
        Lanes lanes = lanes_within(emitter->target, sums->count, i);
        if (saving)
            v_store(emitter, place, dtype, 1, lanes, v_get(emitter, sums->vectors[i][0]));
        else
            v_set(emitter, sums->vectors[i][0], v_load(emitter, place, dtype, 1, lanes));
    }
}

static void reduce_across_lanes(const Frame *frame, Cursor source, Cursor result) {
    Emitter *emitter = frame->emitter;
    const ReduceSchedule *schedule = &frame->schedule->reduce;
    const Type *space = &frame->kernel->reduction.source.space;
    int last = space->rank - 1;
    EMIT_NEEDED_STRIPS(emitter, strip, space->shape[last], schedule->vectors * emitter->target->lanes,
                       frame_size(frame, space, last)) {
        Sums sums = sums_start(frame, strip.count);
        Value zero = v_index(emitter, 0), units = v_index(emitter, frame->schedule->units);
        EMIT_IF (emitter, resumes, v_index_less(emitter, zero, schedule->carried ? frame->begin : zero))
            carry(&sums, strip.index, false);
        accumulate_axes(&sums, cursor_move(source, last, strip.index), 0);
        if (schedule->carried) carry(&sums, strip.index, true);
        EMIT_IF (emitter, ends, v_index_equal(emitter, units, schedule->carried ? frame->end : units))
            store_vectors(&sums, cursor_move(result, last, strip.index));
    }
}

static Value total_of(const Sums *sums, int sum) {
    Emitter *emitter = sums->frame->emitter;
    Value total = v_get(emitter, sums->scalars[sum]);
    if (!sums->vector_count) return total;
    Value partial = v_get(emitter, sums->vectors[0][sum]);
    for (int i = 1; i < sums->vector_count; i++)
        partial = combine(sums, sum, partial, v_get(emitter, sums->vectors[i][sum]));
    ScalarOp op = combiner_op(sums->reduction->combiners[sum]);
    return combine(sums, sum, total, v_fold_lanes(emitter, op, sums->reduction->dtype, partial));
}

/* The elements that fill no whole vector are taken one by one, unless a large core can mask them, or the source does a
 * map's work too. */
static int64_t elements_in_vectors(const Frame *frame) {
    const Expression *source = &frame->kernel->reduction.source;
    int64_t extent = source->space.shape[source->space.rank - 1];
    if (frame->emitter->options->reproducible) return 0;
    if (frame->emitter->target->masks_memory && frame->emitter->target->level2_bytes && !source->space.extents)
        return extent;
    for (int i = 0; i < source->count && !type_extent(&source->space, source->space.rank - 1); i++)
        if (source->terms[i].kind == TERM_STORE) return extent;
    return extent - extent % frame->emitter->target->lanes;
}

static void reduce_along_lanes(const Frame *frame, Cursor source, Cursor result) {
    Sums sums = sums_start(frame, elements_in_vectors(frame));
    accumulate_axes(&sums, source, 0);
    Value totals[MAX_SUMS];
    for (int sum = 0; sum < sums.reduction->sum_count; sum++) totals[sum] = total_of(&sums, sum);
    cursor_perform(result, 0, (Lanes){1, 1}, totals, NULL, 0);
}

/* Loops over the kept axes from `axis` on, all but the last, around `body`. */
static void walk_kept(const Frame *frame, Cursor source, Cursor result, int axis,
                      void (*body)(const Frame *, Cursor, Cursor)) {
    Emitter *emitter = frame->emitter;
    const Kernel *kernel = frame->kernel;
    if (axis >= kernel->reduction.source.space.rank - 1) {
        body(frame, source, result);
        return;
    }
    bool by_units = axis == 0 && !frame->schedule->reduce.carried;
    Value begin = by_units ? frame->begin : frame_first(frame, axis);
    Value end = by_units ? frame->end : frame_end(frame, axis);
    EMIT_RANGE (emitter, loop, begin, end, 1) {
        Cursor moved = cursor_move(source, axis, loop.index);
        walk_kept(frame, moved, cursor_move(result, axis, loop.index), axis + 1, body);
    }
}

static void reduce_rows(const Frame *frame) {
    const Kernel *kernel = frame->kernel;
    Cursor source = cursor_start(frame, &kernel->reduction.source), result = cursor_start(frame, &kernel->result);
    bool along = kernel_reduces(kernel, kernel->reduction.source.space.rank - 1);
    walk_kept(frame, source, result, 0, along ? reduce_along_lanes : reduce_across_lanes);
}

void emit_reduce(const Frame *frame) {
    emit_by_rows(frame, reduce_rows);
}

/* The running axis is the first, and the last is another. */
static void scan_lanes(const Frame *frame, Cursor source, Cursor result) {
    Emitter *emitter = frame->emitter;
    const Type *space = &frame->kernel->reduction.source.space;
    int last = space->rank - 1;
    EMIT_STRIPS (emitter, strip, space->shape[last], frame->schedule->reduce.vectors * emitter->target->lanes) {
        Sums sums = sums_start(frame, strip.count);
        Cursor from = cursor_move(source, last, strip.index), to = cursor_move(result, last, strip.index);
        EMIT_RANGE (emitter, row, v_index(emitter, 0), frame_size(frame, space, 0), 1) {
            accumulate_vectors(&sums, cursor_move(from, 0, row.index), strip.count);
            store_vectors(&sums, cursor_move(to, 0, row.index));
        }
    }
}

static void scan_rows(const Frame *frame) {
    Cursor source = cursor_start(frame, &frame->kernel->reduction.source);
    walk_kept(frame, source, cursor_start(frame, &frame->kernel->result), 1, scan_lanes);
}

void emit_scan(const Frame *frame) {
    emit_by_rows(frame, scan_rows);
}
