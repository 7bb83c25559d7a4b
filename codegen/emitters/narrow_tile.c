/* narrow_tile.c - the register tiles of METHOD_NARROW. NarrowForm in schedules/schedule.h says what their lanes mean.
 */
#include "codegen/emitters/narrow_tile.h"

#include "codegen/schedules/narrow.h"
#include "support/integer.h"

enum { MOST_LANES = 16 };

/* The sums of each of `rows` operands from the source with each of `vectors` from the weights. */
typedef struct {
    const NarrowTile *tile;
    Emitter *emitter;
    const Kernel *kernel;
    const LaneOrder *order;
    int last, lanes, rows, vectors;
    Variable sums[MAX_NARROW_SUMS];
} Sums;

static Value zeros(const Sums *sums, int width) {
    return v_constant(sums->emitter, DTYPE_FLOAT32, (Scalar){0}, width);
}

static Dtype weight_dtype(const Sums *sums) {
    return kernel_weights_load(sums->kernel)->access.buffer->dtype;
}

static Value load_weights(const Sums *sums, Value weights, int64_t operand) {
    Value place = v_offset(sums->emitter, weights, weight_dtype(sums), operand * sums->order->width);
    return v_load(sums->emitter, place, weight_dtype(sums), sums->order->width > 1, (Lanes){sums->lanes, sums->lanes});
}

static void add_product(const Sums *sums, int sum, Value input, Value weights) {
    Value total = v_multiply_add(sums->emitter, input, weights, v_get(sums->emitter, sums->sums[sum]));
    v_set(sums->emitter, sums->sums[sum], total);
}

/* `count` elements of the sum, which are fewer than its depth at the end of a run. The other lanes get zeros, since
 * what follows in memory may be a NaN. */
static Value load_inputs(const Sums *sums, Value inputs, int row, int count) {
    const NarrowTile *tile = sums->tile;
    int64_t apart = tile->axes[sums->last].stride * tile->strides[sums->last];
    if (sums->order->form == NARROW_POSITIONS)
        return v_load(sums->emitter, v_offset(sums->emitter, inputs, DTYPE_FLOAT32, row * sums->lanes * apart),
                      DTYPE_FLOAT32, apart, lanes_within(sums->emitter->target, tile->pixels, row));
    int depth = (int)sums->order->depth, places[MOST_LANES];
    Value place = v_offset(sums->emitter, inputs, DTYPE_FLOAT32, row * apart);
    Value piece = v_load(sums->emitter, place, DTYPE_FLOAT32, 1, (Lanes){depth, count});
    for (int lane = 0; lane < sums->lanes; lane++) places[lane] = lane % depth < count ? lane % depth : depth;
    return v_shuffle(sums->emitter, piece, zeros(sums, depth), places, sums->lanes);
}

/* The fewer operands stay in registers, and the others pass by them. */
static void add_step(const Sums *sums, Value inputs, Value weights, Value step, int count) {
    Emitter *emitter = sums->emitter;
    inputs = v_advance(emitter, inputs, DTYPE_FLOAT32, v_index_affine(emitter, step, sums->order->depth, 0));
    weights = v_advance(emitter, weights, weight_dtype(sums),
                        v_index_affine(emitter, step, sums->vectors * sums->order->width, 0));
    Value rows[MAX_NARROW_SUMS] = {0}, vectors[MAX_NARROW_SUMS] = {0};
    for (int i = 0; i < sums->rows * sums->vectors; i++) {
        int row = sums->rows < sums->vectors ? i % sums->rows : i / sums->vectors;
        int vector = sums->rows < sums->vectors ? i / sums->rows : i % sums->vectors;
        if (!vectors[vector]) vectors[vector] = load_weights(sums, weights, vector);
        if (!rows[row]) rows[row] = load_inputs(sums, inputs, row, count);
        add_product(sums, row * sums->vectors + vector, rows[row], vectors[vector]);
    }
}

static void add_run(const Sums *sums, Value inputs, Value weights) {
    Emitter *emitter = sums->emitter;
    int64_t depth = sums->order->depth, steps = sums->order->run / depth;
    EMIT_FOR (emitter, step, steps) add_step(sums, inputs, weights, step.index, (int)depth);
    if (sums->order->run % depth)
        add_step(sums, inputs, weights, v_index(emitter, steps), (int)(sums->order->run % depth));
}

/* Lane i of a group gets the group's channel i, counted round and round. */
static Value load_groups(const Sums *sums, Value place) {
    int channels = (int)kernel_channels(sums->kernel), span = (int)sums->order->span, places[MOST_LANES];
    Lanes lanes = {sums->lanes, (int)sums->tile->groups * channels};
    Value inputs = v_load(sums->emitter, place, DTYPE_FLOAT32, 1, lanes);
    for (int lane = 0; lane < sums->lanes; lane++) places[lane] = lane / span * channels + lane % channels;
    return span == channels ? inputs : v_shuffle(sums->emitter, inputs, inputs, places, sums->lanes);
}

/* The taps of one line. Each input is loaded once, for all the pixels that read it. */
static void add_line(const Sums *sums, Value inputs, Value weights) {
    const WindowAxis *line = &sums->tile->axes[sums->last];
    Value *taps = NEW_ARRAY(sums->emitter->context, Value, line->taps);
    for (int64_t tap = 0; tap < line->taps; tap++) taps[tap] = load_weights(sums, weights, tap);
    for (int64_t offset = 0; offset < window_reach(line, sums->rows); offset++) {
        Value input = NULL;
        for (int pixel = 0; pixel < sums->rows; pixel++) {
            int64_t tap = window_tap(line, pixel, offset), elements = offset * sums->tile->strides[sums->last];
            if (tap < 0) continue;
            if (!input) input = load_groups(sums, v_offset(sums->emitter, inputs, DTYPE_FLOAT32, elements));
            add_product(sums, pixel, input, taps[tap]);
        }
    }
}

/* Loops over the taps from an axis on, as far as a run or a line does not cover them. They have so many weights. */
static void add_taps(const Sums *sums, Value inputs, Value weights, int axis, int64_t elements) {
    Emitter *emitter = sums->emitter;
    bool in_groups = sums->order->form == NARROW_GROUPS;
    if (axis > sums->last || (axis == sums->last && (in_groups || sums->order->run > kernel_channels(sums->kernel)))) {
        (in_groups ? add_line : add_run)(sums, inputs, weights);
        return;
    }
    const WindowAxis *window = &sums->tile->axes[axis];
    EMIT_FOR (emitter, tap, window->taps) {
        Value across = v_index_affine(emitter, tap.index, window->dilation * sums->tile->strides[axis], 0);
        Value own_inputs = v_advance(emitter, inputs, DTYPE_FLOAT32, across);
        Value down = v_index_affine(emitter, tap.index, elements / window->taps, 0);
        add_taps(sums, own_inputs, v_advance(emitter, weights, weight_dtype(sums), down), axis + 1,
                 elements / window->taps);
    }
}

/* In each turn a lane multiplies its own channel, for the column whose sum is passing through it. Between turns the
 * sums move up one lane, round their group. That takes one shuffle for all the taps, where inputs would need many. */
static void add_turns(const Sums *sums) {
    Emitter *emitter = sums->emitter;
    int span = (int)sums->order->span, places[MOST_LANES];
    for (int lane = 0; lane < sums->lanes; lane++)
        places[lane] = lane < sums->order->groups * span ? lane - lane % span + (lane + span - 1) % span : lane;
    int64_t elements = kernel_taps(sums->kernel) * sums->lanes;
    EMIT_FOR (emitter, turn, kernel_channels(sums->kernel)) {
        EMIT_IF (emitter, is_later, v_index_less(emitter, v_index(emitter, 0), turn.index)) {
            for (int pixel = 0; pixel < sums->rows; pixel++) {
                Value sum = v_get(emitter, sums->sums[pixel]);
                v_set(emitter, sums->sums[pixel], v_shuffle(emitter, sum, sum, places, sums->lanes));
            }
        }
        Value skipped = v_index_affine(emitter, turn.index, elements, 0);
        add_taps(sums, sums->tile->inputs, v_advance(emitter, sums->tile->weights, weight_dtype(sums), skipped), 0,
                 elements);
    }
}

static void finish_groups(const Sums *sums) {
    int columns = (int)kernel_columns(sums->kernel), used = (int)sums->tile->groups * columns, places[MOST_LANES];
    for (int lane = 0; lane < sums->lanes; lane++)
        places[lane] = lane < used ? lane / columns * (int)sums->order->span + lane % columns : lane;
    Cursor results[MAX_NARROW_SUMS];
    Value totals[MAX_NARROW_SUMS];
    for (int pixel = 0; pixel < sums->rows; pixel++) {
        Value sum = v_get(sums->emitter, sums->sums[pixel]);
        totals[pixel] = v_shuffle(sums->emitter, sum, sum, places, sums->lanes);
        results[pixel] = cursor_step(sums->tile->result, sums->last, pixel);
    }
    int axis = columns > 1 ? channel_axis(sums->kernel) : group_axis(sums->kernel);
    cursor_finish(results, totals, sums->rows, axis, (Lanes){sums->lanes, used});
}

/* Adds up each `depth` neighbouring lanes of some vectors, and leaves the totals side by side in the first of them. */
static void fold(const Sums *sums, Value *vectors, int count) {
    int evens[MOST_LANES], odds[MOST_LANES];
    for (int lane = 0; lane < sums->lanes; lane++) odds[lane] = (evens[lane] = 2 * lane) + 1;
    for (int64_t depth = sums->order->depth; depth > 1; depth /= 2, count = (count + 1) / 2) {
        for (int i = 0; i < count; i += 2) {
            Value a = vectors[i], b = vectors[minimum(i + 1, count - 1)];
            Value even = v_shuffle(sums->emitter, a, b, evens, sums->lanes);
            Value odd = v_shuffle(sums->emitter, a, b, odds, sums->lanes);
            vectors[i / 2] = v_binary(sums->emitter, SCALAR_ADD, DTYPE_FLOAT32, even, odd);
        }
    }
}

/* If a vector of sums has a single column, the results are finished along the line, one column after another. Otherwise
 * they are finished along the columns, one pixel after another. */
static void finish_runs(const Sums *sums) {
    bool by_pixel = sums->order->depth < sums->order->width;
    int along = by_pixel ? channel_axis(sums->kernel) : sums->last;
    int across = by_pixel ? sums->last : channel_axis(sums->kernel);
    int lists = by_pixel ? sums->rows : sums->vectors, length = by_pixel ? sums->vectors : sums->rows;
    Value folded[MAX_NARROW_SUMS][MAX_NARROW_SUMS];
    for (int list = 0; list < lists; list++) {
        for (int i = 0; i < length; i++)
            folded[list][i] = v_get(sums->emitter, sums->sums[by_pixel ? list * length + i : i * lists + list]);
        fold(sums, folded[list], length);
    }
    int64_t count = by_pixel ? kernel_columns(sums->kernel) : sums->tile->pixels;
    for (int vector = 0; vector * sums->lanes < count; vector++) {
        Cursor first = cursor_step(sums->tile->result, along, vector * sums->lanes), results[MAX_NARROW_SUMS];
        Value totals[MAX_NARROW_SUMS];
        for (int list = 0; list < lists; list++) {
            results[list] = cursor_step(first, across, list);
            totals[list] = folded[list][vector];
        }
        cursor_finish(results, totals, lists, along, lanes_within(sums->emitter->target, count, vector));
    }
}

void emit_narrow_tile(const NarrowTile *tile) {
    const Frame *frame = tile->frame;
    const Kernel *kernel = frame->kernel;
    const LaneOrder *order = &frame->schedule->narrow.order;
    Sums sums = {tile, frame->emitter, kernel, order, kernel->window.rank - 1, frame->emitter->target->lanes};
    sums.rows = (int)divide_up(tile->pixels, order->form == NARROW_POSITIONS ? sums.lanes : 1);
    sums.vectors = order->form == NARROW_GROUPS ? 1 : (int)narrow_step_operands(order, kernel_columns(kernel));
    for (int i = 0; i < sums.rows * sums.vectors; i++)
        sums.sums[i] = v_variable(sums.emitter, zeros(&sums, sums.lanes));
    if (order->form == NARROW_GROUPS) {
        add_turns(&sums);
        finish_groups(&sums);
    } else {
        add_taps(&sums, tile->inputs, tile->weights, 0, narrow_set_elements(order, &kernel->window.weights.space));
        finish_runs(&sums);
    }
}
