/* window.c - pooling and depthwise convolution. A vector holds neighbouring channels, and a tile is a few neighbouring
 * outputs along the last axis, which is called the line. Where the channels are few, a vector holds several outputs
 * abreast, which then count as one pixel of the tile.
 * No tap is tested at run time. Along the line, each tile at a border has code of its own that knows which taps exist,
 * and every tile loads each input once for the taps in its registers. On the other axes, the taps that exist are worked
 * out once, as the bounds of a loop, or as a branch for each where the schedule unrolls that loop. Taps in the padding
 * are skipped, unless the padding has a value other than zero. */
#include "codegen/emitters/emitters.h"

#include "codegen/emit/halves.h"
#include "support/integer.h"

typedef struct {
    const Frame *frame;
    int line_axis;
    WindowAxis line;
    int64_t inputs; /* along the line */
    Value first_taps[MAX_WINDOW_RANK], end_taps[MAX_WINDOW_RANK];
    Value first, end; /* NULL, or the lines that are taken together, along the axis before */
    Value from, to;   /* NULL, or the part of the line in which the unit's tiles start */
} Line;

typedef struct {
    int64_t position; /* along the line; where a loop runs over tiles far from the borders, that of its first */
    int pixels, abreast;
    Lanes lanes;
    Variable sums[MAX_TILE_ROWS];
} Tile;

/* Then a vector has twice the channels, and they stay float16 until the sums are finished. */
static bool has_halves(const Frame *frame) {
    return sums_halves(frame->emitter->target, frame->kernel);
}

/* The distance in elements between the weights of two taps. For packed weights the access gives it in rows of a panel,
 * and a row is one vector. */
static int64_t tap_stride(const Frame *frame, int axis) {
    const Access *weights = &kernel_weights_load(frame->kernel)->access;
    int64_t row = (int64_t)frame->emitter->target->lanes * (has_halves(frame) ? 2 : 1);
    return weights->strides[2 + axis] * (weights->buffer->kind == BUFFER_WEIGHTS ? row : 1);
}

static Dtype weight_dtype(const Kernel *kernel) {
    return kernel_weights_load(kernel)->access.buffer->dtype;
}

static Value as_sum(const Line *line, const Expression *operand, Value value) {
    Dtype dtype = dtype_widened(expression_root(operand)->dtype);
    return v_convert(line->frame->emitter, dtype, line->frame->kernel->window.dtype, value);
}

/* NULL for an input that adds nothing. */
static Value load_input(const Line *line, const Tile *tile, Cursor source, int64_t offset) {
    const WindowSum *window = &line->frame->kernel->window;
    int64_t position = tile->position * line->line.stride - line->line.before + offset;
    if (position < 0 || position >= line->inputs)
        return window->padding.integer ? v_constant(source.emitter, window->dtype, window->padding, tile->lanes.width)
                                       : NULL;
    Cursor place = cursor_step(source, line->line_axis, offset);
    if (has_halves(line->frame)) return v_load_halves(source.emitter, *cursor_root(place), tile->lanes.used);
    return as_sum(line, &window->source, cursor_evaluate(place, group_axis(line->frame->kernel), tile->lanes, NULL));
}

static Value load_tap(const Line *line, const Tile *tile, Value weights, int64_t tap) {
    Emitter *emitter = line->frame->emitter;
    const Kernel *kernel = line->frame->kernel;
    Value place =
        v_offset(emitter, weights, weight_dtype(kernel), tap ? tap * tap_stride(line->frame, line->line_axis) : 0);
    if (has_halves(line->frame)) return v_load_halves(emitter, place, tile->lanes.width);
    Runs repeated = {1, tile->lanes.used / tile->abreast};
    return as_sum(line, &kernel->window.weights,
                  v_load_runs(emitter, place, weight_dtype(kernel), repeated, tile->lanes));
}

/* So many of the line's, which are NULL for a pool. */
static const Value *load_taps(const Line *line, const Tile *tile, Value weights, int64_t first, int64_t count) {
    Value *taps = NEW_ARRAY(line->frame->emitter->context, Value, count);
    for (int64_t i = 0; weights && i < count; i++) taps[i] = load_tap(line, tile, weights, first + i);
    return taps;
}

/* A line of taps that lies wholly in the padding adds the same to every pixel. */
static void add_line_of_padding(const Line *line, const Tile *tile, Value weights) {
    Emitter *emitter = line->frame->emitter;
    const WindowSum *window = &line->frame->kernel->window;
    const Value *taps = load_taps(line, tile, weights, 0, line->line.taps);
    Value total = taps[0];
    for (int64_t tap = 1; tap < line->line.taps; tap++)
        total = v_binary(emitter, SCALAR_ADD, window->dtype, total, taps[tap]);
    Value padding = v_constant(emitter, window->dtype, window->padding, tile->lanes.width);
    for (int pixel = 0; pixel < tile->pixels; pixel++)
        v_set(emitter, tile->sums[pixel], v_multiply_add(emitter, total, padding, v_get(emitter, tile->sums[pixel])));
}

static Value add_product(const Line *line, Value input, Value tap, Value sum) {
    Emitter *emitter = line->frame->emitter;
    const WindowSum *window = &line->frame->kernel->window;
    if (has_halves(line->frame)) return v_multiply_add_halves(emitter, input, tap, sum);
    if (window->float16_sums) return v_imitate_halves(emitter, input, tap, sum, window->sums_switch);
    const MultiplyAdd *dot = window_instruction(emitter->target, line->frame->kernel);
    if (multiply_add_is_plain(dot)) return v_multiply_add(emitter, input, tap, sum);
    Value lower_half = v_convert(emitter, DTYPE_INT32, DTYPE_UINT16, tap);
    return v_dot(emitter, dot, input, v_convert(emitter, DTYPE_UINT16, DTYPE_INT32, lower_half), sum);
}

/* As many taps of the line as stay in registers, from `first` on. */
static void add_held_taps(const Line *line, const Tile *tile, Cursor source, Value weights, int64_t first) {
    Emitter *emitter = line->frame->emitter;
    const Kernel *kernel = line->frame->kernel;
    WindowAxis window = {tile->pixels, minimum(line->line.taps - first, HELD_TAPS), line->line.stride * tile->abreast,
                         line->line.dilation};
    const Value *taps = load_taps(line, tile, weights, first, window.taps);
    for (int64_t offset = 0; offset != INT64_MAX; offset = window_next_input(&window, offset)) {
        Value input = load_input(line, tile, source, first * window.dilation + offset);
        for (int pixel = 0; input && pixel < tile->pixels; pixel++) {
            int64_t tap = window_tap(&window, pixel, offset);
            if (tap < 0) continue;
            Value sum = v_get(emitter, tile->sums[pixel]);
            sum = weights ? add_product(line, input, taps[tap], sum)
                          : v_binary(emitter, combiner_op(kernel->window.combiner), kernel->window.dtype, sum, input);
            v_set(emitter, tile->sums[pixel], sum);
        }
    }
}

static void add_taps(const Line *line, const Tile *tile, Cursor source, Value weights, int axis, bool outside);

/* `outside` says that this tap, or the one on an earlier axis, lies in the padding. */
static void add_tap(const Line *line, const Tile *tile, Cursor source, Value weights, int axis, Value tap,
                    bool outside) {
    Emitter *emitter = line->frame->emitter;
    const Kernel *kernel = line->frame->kernel;
    if (outside && !kernel->window.padding.integer) return;
    source = cursor_move(source, axis, v_index_affine(emitter, tap, kernel->window.axes[axis].dilation, 0));
    if (weights)
        weights = v_advance(emitter, weights, weight_dtype(kernel),
                            v_index_affine(emitter, tap, tap_stride(line->frame, axis), 0));
    add_taps(line, tile, source, weights, axis + 1, outside);
}

/* A constant for a tap that no output has in the padding. */
static Value tap_is_within(const Line *line, int axis, int64_t tap) {
    Emitter *emitter = line->frame->emitter;
    const WindowSum *sum = &line->frame->kernel->window;
    const WindowAxis *window = &sum->axes[axis];
    int64_t first = tap * window->dilation - window->before, last = first + (window->outputs - 1) * window->stride;
    Value number = v_index(emitter, tap), next = v_index(emitter, tap + 1);
    Value is_late_enough = v_index_less(emitter, first < 0 ? line->first_taps[axis] : number, next);
    Value is_early_enough =
        v_index_less(emitter, number, last >= sum->source.space.shape[axis] ? line->end_taps[axis] : next);
    return v_binary(emitter, SCALAR_AND, DTYPE_BOOL, is_late_enough, is_early_enough);
}

static void add_taps(const Line *line, const Tile *tile, Cursor source, Value weights, int axis, bool outside) {
    Emitter *emitter = line->frame->emitter;
    const WindowSum *window = &line->frame->kernel->window;
    const WindowSchedule *schedule = &line->frame->schedule->window;
    if (axis == schedule->line_axis && outside) {
        add_line_of_padding(line, tile, weights);
    } else if (axis == schedule->line_axis) {
        for (int64_t tap = 0; tap < line->line.taps; tap += HELD_TAPS) add_held_taps(line, tile, source, weights, tap);
    } else if (schedule->unrolled) {
        for (int64_t tap = 0; tap < window->axes[axis].taps; tap++)
            EMIT_BOTH_WAYS (emitter, within, tap_is_within(line, axis, tap))
                add_tap(line, tile, source, weights, axis, v_index(emitter, tap), outside || !within.holds);
    } else {
        /* These cut the taps into three runs: before the source, within it and after it. */
        enum { BEFORE, WITHIN, AFTER };
        Value cuts[] = {v_index(emitter, 0), line->first_taps[axis], line->end_taps[axis],
                        v_index(emitter, window->axes[axis].taps)};
        for (int run = BEFORE; run <= AFTER; run++)
            if (run == WITHIN || window->padding.integer)
                EMIT_RANGE (emitter, tap, cuts[run], cuts[run + 1], 1)
                    add_tap(line, tile, source, weights, axis, tap.index, outside || run != WITHIN);
    }
}

/* In an unrolled tile LLVM would keep several pointers to the inputs, on the stack, and advance them all for each
 * vector of channels. That suits only Helium's loads of bytes, and only while a line's inputs are within their short
 * reach. */
static bool wants_one_pointer(const Frame *frame) {
    enum { NEAR_CHANNELS = 32 };
    const Target *target = frame->emitter->target;
    return target->has_dsp && frame->schedule->window.unrolled && kernel_weights(frame->kernel) &&
           (!target->has_helium || kernel_groups(frame->kernel) > NEAR_CHANNELS);
}

/* A pool that takes the largest of small integers fills its vectors with them. */
static int channel_lanes(const Target *target, const Kernel *kernel) {
    if (kernel_weights(kernel)) return target->lanes * (sums_halves(target, kernel) ? 2 : 1);
    return (int)minimum(expression_lanes(target, &kernel->window.source, group_axis(kernel)),
                        expression_lanes(target, &kernel->result, group_axis(kernel)));
}

static void finish_halves(const Cursor *places, const Value *sums, int count, int axis, Lanes lanes) {
    int width = lanes.width / 2;
    for (int pixel = 0; pixel < count; pixel++) {
        Value pair[2];
        v_widen_halves(places->emitter, sums[pixel], false, pair);
        for (int first = 0; first < lanes.used; first += width) {
            Cursor place = cursor_step(places[pixel], axis, first);
            cursor_finish(&place, &pair[first / width], 1, axis,
                          (Lanes){width, (int)minimum(width, lanes.used - first)});
        }
    }
}

/* How many of a window's taps lie before the input that is `distance` past its first tap. */
static Value taps_before(Emitter *emitter, const WindowAxis *axis, Value distance) {
    Value rounded =
        v_index_affine(emitter, v_index_maximum(emitter, distance, v_index(emitter, 0)), 1, axis->dilation - 1);
    return v_index_minimum(emitter, v_index_divide(emitter, rounded, axis->dilation), v_index(emitter, axis->taps));
}

/* Moves both cursors to an output along one of the axes before the line's, and finds the taps that exist there. */
static void move_to(Line *line, int axis, Value output, Cursor *source, Cursor *result) {
    Emitter *emitter = line->frame->emitter;
    const Kernel *kernel = line->frame->kernel;
    const WindowAxis *window = &kernel->window.axes[axis];
    Value origin = v_index_affine(emitter, output, window->stride, -window->before);
    line->first_taps[axis] = v_index(emitter, 0);
    line->end_taps[axis] = v_index(emitter, window->taps);
    if (kernel_pads(kernel, axis)) {
        int64_t inputs = kernel->window.source.space.shape[axis];
        line->first_taps[axis] = taps_before(emitter, window, v_index_affine(emitter, origin, -1, 0));
        line->end_taps[axis] = taps_before(emitter, window, v_index_affine(emitter, origin, -1, inputs));
    }
    *source = cursor_move(*source, axis, origin);
    *result = cursor_move(*result, axis, output);
}

/* For the vector of channels that starts with `channel`. */
static void emit_tile(const Line *line, Tile tile, Value channel, Cursor source, Cursor result) {
    Emitter *emitter = line->frame->emitter;
    const Kernel *kernel = line->frame->kernel;
    int axis = group_axis(kernel);
    Value identity = v_constant(emitter, kernel->window.dtype,
                                combiner_identity(kernel->window.combiner, kernel->window.dtype), tile.lanes.width);
    if (has_halves(line->frame)) identity = v_zero_halves(emitter);
    for (int pixel = 0; pixel < tile.pixels; pixel++) tile.sums[pixel] = v_variable(emitter, identity);
    Value weights = NULL;
    if (kernel_weights(kernel))
        weights = *cursor_root(cursor_move(cursor_start(line->frame, &kernel->window.weights), 0, channel));
    Cursor inputs = cursor_move(source, axis, channel);
    if (wants_one_pointer(line->frame) && *cursor_root(inputs)) {
        *cursor_root(inputs) = v_base(emitter, *cursor_root(inputs));
        weights = v_base(emitter, weights);
    }
    add_taps(line, &tile, inputs, weights, 0, false);

    Cursor first = cursor_move(result, axis, channel), places[MAX_TILE_ROWS];
    Value sums[MAX_TILE_ROWS];
    for (int pixel = 0; pixel < tile.pixels; pixel++) {
        places[pixel] = cursor_step(first, line->line_axis, pixel * tile.abreast);
        sums[pixel] = v_get(emitter, tile.sums[pixel]);
    }
    (has_halves(line->frame) ? finish_halves : cursor_finish)(places, sums, tile.pixels, axis, tile.lanes);
}

static void emit_tiles(const Line *line, Tile tile, Value position, Cursor source, Cursor result) {
    Emitter *emitter = line->frame->emitter;
    const Kernel *kernel = line->frame->kernel;
    source =
        cursor_move(source, line->line_axis, v_index_affine(emitter, position, line->line.stride, -line->line.before));
    result = cursor_move(result, line->line_axis, position);
    if (tile.abreast > 1) source.wrap = result.wrap = (Wrap){kernel_groups(kernel), line->line_axis};
    int lanes = channel_lanes(emitter->target, kernel);
    EMIT_STRIPS (emitter, channels, kernel_groups(kernel), lanes) {
        tile.lanes = (Lanes){lanes, (int)channels.count * tile.abreast};
        if (!line->first) {
            emit_tile(line, tile, channels.index, source, result);
            continue;
        }
        EMIT_RANGE (emitter, across, line->first, line->end, 1) {
            Line own = *line;
            Cursor inputs = source, results = result;
            move_to(&own, line->line_axis - 1, across.index, &inputs, &results);
            emit_tile(&own, tile, channels.index, inputs, results);
        }
    }
}

static bool is_interior(const Line *line, int64_t position, int64_t pixels) {
    return position + pixels <= line->line.outputs && position * line->line.stride >= line->line.before &&
           window_reach(&line->line, position + pixels) - line->line.before <= line->inputs;
}

/* Outputs lie abreast only away from the borders, where they all have the same taps. */
static Tile tile_at(const Line *line, int64_t position) {
    int64_t most = line->frame->schedule->window.pixels, abreast = line->frame->schedule->window.abreast;
    for (int64_t pixels = most; abreast > 1 && pixels > 0; pixels--)
        if (is_interior(line, position, pixels * abreast)) return (Tile){position, (int)pixels, (int)abreast};
    if (abreast > 1) most = minimum(most, abreast);
    return (Tile){position, (int)minimum(most, line->line.outputs - position), 1};
}

static void emit_line(const Line *line, Cursor source, Cursor result) {
    Emitter *emitter = line->frame->emitter;
    const Type *space = &line->frame->kernel->result.space;
    for (int64_t position = 0, end; position < line->line.outputs; position = end) {
        Tile tile = tile_at(line, position);
        int64_t outputs = tile.pixels * tile.abreast;
        end = position + outputs;
        while (is_interior(line, position, outputs) && is_interior(line, end, outputs)) end += outputs;
        Value first = v_index(emitter, position), last = v_index(emitter, end);
        if (type_extent(space, line->line_axis))
            last = v_index_minimum(emitter, last, frame_size(line->frame, space, line->line_axis));
        if (line->from) {
            Value skipped = v_index_maximum(emitter, v_index_subtract(emitter, line->from, first), v_index(emitter, 0));
            Value tiles = v_index_divide(emitter, v_index_affine(emitter, skipped, 1, outputs - 1), outputs);
            first = v_index_affine(emitter, tiles, outputs, position);
            last = v_index_minimum(emitter, last, line->to);
        }
        EMIT_RANGE (emitter, loop, first, last, outputs) emit_tiles(line, tile, loop.index, source, result);
    }
}

void emit_window(const Frame *frame) {
    Emitter *emitter = frame->emitter;
    const Kernel *kernel = frame->kernel;
    int outer = (int)frame->schedule->window.line_axis;
    /* Without tiles, the channel axis, which has one element, stands in for the line. */
    bool tiled = outer < kernel->window.rank;
    Line line = {frame, tiled ? outer : channel_axis(kernel),
                 tiled ? kernel->window.axes[outer] : (WindowAxis){1, 1, 1, 1}};
    line.inputs = kernel->window.source.space.shape[line.line_axis];
    int64_t lines = frame->schedule->window.lines, parts = frame->schedule->window.parts, extents[MAX_WINDOW_RANK];
    for (int axis = 0; axis < outer; axis++)
        extents[axis] = divide_up(kernel->window.axes[axis].outputs, axis == outer - 1 ? lines : 1);
    EMIT_RANGE (emitter, unit, frame->begin, frame->end, 1) {
        Value outputs[MAX_WINDOW_RANK];
        split_index(emitter, v_index_divide(emitter, unit.index, parts), extents, outer, outputs);
        if (parts > 1) {
            Value part = v_index_remainder(emitter, unit.index, parts);
            Value size = frame_size(frame, &kernel->result.space, line.line_axis);
            line.from = share_start(emitter, part, size, parts);
            line.to = share_start(emitter, v_index_affine(emitter, part, 1, 1), size, parts);
        }
        Cursor source = cursor_start(frame, &kernel->window.source), result = cursor_start(frame, &kernel->result);
        for (int axis = 0; axis < outer - (lines > 1); axis++) move_to(&line, axis, outputs[axis], &source, &result);
        if (lines > 1) {
            line.first = v_index_affine(emitter, outputs[outer - 1], lines, 0);
            Value next = v_index_affine(emitter, line.first, 1, lines);
            line.end = v_index_minimum(emitter, next, v_index(emitter, kernel->window.axes[outer - 1].outputs));
        }
        emit_line(&line, source, result);
    }
}
