/* stage.c - one pass over a block's inputs applies the maps fused into them, widens them, puts their channels
 * innermost and surrounds them with the padding. The tiles then have neither borders nor conversions. */
#include "codegen/emitters/stage.h"

#include "support/integer.h"

void emit_fill(Emitter *emitter, Value pointer, Dtype dtype, int64_t count, Scalar value) {
    enum { WITHOUT_VECTORS = 8 }; /* integers at a time, which LLVM stores as words */
    int lanes = emitter->target->lanes;
    if (!dtypes[dtype].is_float) lanes = lanes == 1 ? WITHOUT_VECTORS : lanes_of(emitter->target, dtypes[dtype].bytes);
    Value vector = v_constant(emitter, dtype_widened(dtype), value, lanes);
    EMIT_STRIPS (emitter, strip, count, lanes)
        v_store(emitter, v_advance(emitter, pointer, dtype, strip.index), dtype, 1, (Lanes){lanes, (int)strip.count},
                vector);
}

static const Access *panel_of(const Kernel *kernel) {
    return &expression_root(&kernel->window.source)->access;
}

static int64_t staged_channels(const Frame *frame) {
    return padded_channels(frame->kernel, &frame->schedule->contract.multiplication);
}

static void pad_lines(const Frame *frame, Cursor cursor, int axis, Value begin, Value end) {
    const Access *panel = panel_of(frame->kernel);
    EMIT_RANGE (frame->emitter, line, begin, end, 1)
        emit_fill(frame->emitter, *cursor_root(cursor_move(cursor, axis, line.index)), panel->buffer->dtype,
                  panel->strides[axis], frame->kernel->window.padding);
}

/* Whether a line's pixels and their channels are consecutive in every buffer. The whole line can then be copied as one
 * run, which fills the vectors even when there are few channels. */
static bool is_one_run(const Frame *frame) {
    const Kernel *kernel = frame->kernel;
    for (int i = 0; i < kernel->window.source.count; i++) {
        const int64_t *strides = kernel->window.source.terms[i].access.strides;
        if (strides[kernel->window.rank - 1] != kernel_channels(kernel) * strides[channel_axis(kernel)]) return false;
    }
    return frame->schedule->contract.block_axis < kernel->window.rank - 1 &&
           !type_extent(&kernel->window.source.space, channel_axis(kernel));
}

/* Whether the source is a few planes, each with its pixels side by side, as the colours of an input image are. Copying
 * it pixel by pixel would leave most of each vector idle. */
static bool has_few_planes(const Frame *frame) {
    const Target *target = frame->emitter->target;
    const Kernel *kernel = frame->kernel;
    for (const Term *term = kernel->window.source.terms; term != expression_root(&kernel->window.source); term++)
        if (term->access.strides[kernel->window.rank - 1] > 1) return false;
    /* The last groups of a narrow layer may fill only a part of each staged pixel. */
    if (panel_of(kernel)->strides[kernel->window.rank - 1] != staged_channels(frame)) return false;
    return !target->bare_metal && target->lanes > 1 && staged_channels(frame) <= MAX_INTERLEAVED;
}

/* Loads a vector of pixels from each plane, and stores them interleaved. To avoid a partial vector, the last run may
 * overlap the one before. Returns the first pixel that is left for the caller, which is all of them if the line is
 * shorter than a vector. */
static Value stage_planes(const Frame *frame, Cursor cursor, Value first, Value last) {
    Emitter *emitter = frame->emitter;
    const Kernel *kernel = frame->kernel;
    int axis = kernel->window.rank - 1, lanes = emitter->target->lanes;
    Dtype dtype = panel_of(kernel)->buffer->dtype;
    Value latest = v_index_affine(emitter, last, 1, -lanes);
    Value end = v_select(emitter, v_index_less(emitter, latest, first), first, last);
    EMIT_RANGE (emitter, pixel, first, end, lanes) {
        Cursor run = cursor_move(cursor, axis, v_index_minimum(emitter, pixel.index, latest));
        Value planes[MAX_INTERLEAVED];
        for (int i = 0; i < staged_channels(frame); i++)
            planes[i] = i < kernel_channels(kernel) ? cursor_evaluate(cursor_step(run, channel_axis(kernel), i), axis,
                                                                      (Lanes){lanes, lanes}, NULL)
                                                    : v_constant(emitter, dtype_widened(dtype), (Scalar){0}, lanes);
        v_store_interleaved(emitter, *cursor_root(run), dtype, planes, (int)staged_channels(frame));
    }
    return end;
}

static void stage_axis(const Frame *frame, Cursor cursor, const Value *origins, int axis);

/* Stages `reach` consecutive inputs along an axis, from `origin` on. */
static void stage_run(const Frame *frame, Cursor cursor, const Value *origins, int axis, Value origin, int64_t reach) {
    Emitter *emitter = frame->emitter;
    const Kernel *kernel = frame->kernel;
    int64_t inputs = kernel->window.source.space.shape[axis];
    Value zero = v_index(emitter, 0), end = v_index(emitter, reach), first = zero;
    Value last = v_index_minimum(
        emitter, v_index_subtract(emitter, frame_size(frame, &kernel->window.source.space, axis), origin), end);
    if (kernel_pads(kernel, axis)) {
        first = v_index_maximum(emitter, v_index_affine(emitter, origin, -1, 0), zero);
        first = v_index_minimum(emitter, first, end);
        last = v_index_maximum(emitter, last, first);
        pad_lines(frame, cursor, axis, zero, first);
        pad_lines(frame, cursor, axis, last, end);
    }
    if (axis == kernel->window.rank - 1 && reach == block_reach(kernel, &frame->schedule->contract, axis) &&
        is_one_run(frame)) {
        int64_t before = kernel->window.axes[axis].before, pixels = minimum(inputs, reach - before);
        cursor_run(cursor_step(cursor, axis, before), channel_axis(kernel),
                   maximum(pixels, 0) * kernel_channels(kernel));
        return;
    }
    if (axis == kernel->window.rank - 1 && has_few_planes(frame)) first = stage_planes(frame, cursor, first, last);
    EMIT_RANGE (emitter, line, first, last, 1)
        stage_axis(frame, cursor_move(cursor, axis, line.index), origins, axis + 1);
}

static void stage_axis(const Frame *frame, Cursor cursor, const Value *origins, int axis) {
    Emitter *emitter = frame->emitter;
    const Kernel *kernel = frame->kernel;
    if (axis == kernel->window.rank) {
        cursor_run_axis(frame, cursor, channel_axis(kernel));
        return;
    }
    WindowAxis staged = block_window(kernel, &frame->schedule->contract, axis);
    int64_t dilation = kernel->window.axes[axis].dilation;
    if (staged.dilation == dilation) {
        stage_run(frame, cursor, origins, axis, origins[axis], window_reach(&staged, staged.outputs));
        return;
    }
    EMIT_FOR (emitter, tap, staged.taps) {
        Value distance = v_index_affine(emitter, tap.index, dilation, 0);
        Cursor run = cursor_move(cursor, axis, distance);
        *cursor_root(run) =
            *cursor_root(cursor_move(cursor, axis, v_index_affine(emitter, tap.index, staged.dilation, 0)));
        stage_run(frame, run, origins, axis, v_index_add(emitter, origins[axis], distance), staged.dilation);
    }
}

void emit_staging(const Frame *frame, Cursor source, const Value *origins) {
    const Kernel *kernel = frame->kernel;
    source = cursor_copy(source);
    *cursor_root(source) = frame->pointers[0];
    /* The channels that fill the last step meet weights of zero. That cancels any integer, but not a NaN. */
    if (staged_channels(frame) != kernel_channels(kernel) && dtypes[kernel->window.dtype].is_float) {
        Value lines = v_index(frame->emitter, block_reach(kernel, &frame->schedule->contract, 0));
        pad_lines(frame, source, 0, v_index(frame->emitter, 0), lines);
    }
    stage_axis(frame, source, origins, 0);
}
