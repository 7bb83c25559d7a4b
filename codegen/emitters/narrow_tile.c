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
    int64_t row_stride; /* in elements of the source */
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
    Runs repeated = {1, sums->order->width};
    return v_load_runs(sums->emitter, place, weight_dtype(sums), repeated, (Lanes){sums->lanes, sums->lanes});
}

static void add_product(const Sums *sums, int sum, Value input, Value weights) {
    Value total = v_multiply_add(sums->emitter, input, weights, v_get(sums->emitter, sums->sums[sum]));
    v_set(sums->emitter, sums->sums[sum], total);
}

/* `count` elements of the sum, which are fewer than its depth at the end of a run. The other lanes get zeros, since
 * what follows in memory may be a NaN. */
static Value load_piece(const Sums *sums, Value place, int count) {
    int depth = (int)sums->order->depth, places[MOST_LANES];
    Value piece = v_load(sums->emitter, place, DTYPE_FLOAT32, 1, (Lanes){depth, count});
    for (int lane = 0; lane < sums->lanes; lane++) places[lane] = lane % depth < count ? lane % depth : depth;
    return v_shuffle(sums->emitter, piece, zeros(sums, depth), places, sums->lanes);
}

static Value load_positions(const Sums *sums, Value place, int row) {
    const NarrowTile *tile = sums->tile;
    Runs runs = {1, sums->order->depth, tile->axes[sums->last].stride * tile->strides[sums->last]};
    Lanes lanes = lanes_within(sums->emitter->target, tile->pixels * runs.length, row);
    return v_load_runs(sums->emitter, place, DTYPE_FLOAT32, runs, lanes);
}

/* Lane i of a group gets the group's channel i, counted round and round. */
static Value load_groups(const Sums *sums, Value place) {
    int channels = (int)kernel_channels(sums->kernel), span = (int)sums->order->span, places[MOST_LANES];
    Lanes lanes = {sums->lanes, (int)sums->tile->groups * channels};
    Value inputs = v_load(sums->emitter, place, DTYPE_FLOAT32, 1, lanes);
    for (int lane = 0; lane < sums->lanes; lane++) places[lane] = lane / span * channels + lane % channels;
    return span == channels ? inputs : v_shuffle(sums->emitter, inputs, inputs, places, sums->lanes);
}

/* A row's operand, which starts so many elements into the inputs. */
static Value load_inputs(const Sums *sums, Value inputs, int64_t offset, int row, int count) {
    Value place = v_offset(sums->emitter, inputs, DTYPE_FLOAT32, offset);
    if (sums->order->form == NARROW_SUM) return load_piece(sums, place, count);
    return sums->order->form == NARROW_POSITIONS ? load_positions(sums, place, row) : load_groups(sums, place);
}

/* The fewer operands stay in registers, and the others pass by them. */
static void add_step(const Sums *sums, Value inputs, Value weights, int count) {
    Value rows[MAX_NARROW_SUMS] = {0}, vectors[MAX_NARROW_SUMS] = {0};
    for (int i = 0; i < sums->rows * sums->vectors; i++) {
        int row = sums->rows < sums->vectors ? i % sums->rows : i / sums->vectors;
        int vector = sums->rows < sums->vectors ? i / sums->rows : i % sums->vectors;
        if (!vectors[vector]) vectors[vector] = load_weights(sums, weights, vector);
        if (!rows[row]) rows[row] = load_inputs(sums, inputs, row * sums->row_stride, row, count);
        add_product(sums, row * sums->vectors + vector, rows[row], vectors[vector]);
    }
}

/* Several steps, whose inputs are so many elements apart. All their weights stay in registers, and each input is loaded
 * once, for all the rows that read it. */
static void add_overlapping(const Sums *sums, Value inputs, Value weights, int64_t steps, int64_t apart) {
    WindowAxis window = {sums->rows, steps, sums->row_stride, apart};
    Value held[MAX_NARROW_SUMS];
    for (int i = 0; i < steps * sums->vectors; i++) held[i] = load_weights(sums, weights, i);
    for (int64_t offset = 0; offset != INT64_MAX; offset = window_next_input(&window, offset)) {
        Value input = NULL;
        for (int row = 0; row < sums->rows; row++) {
            int64_t step = window_tap(&window, row, offset);
            if (step < 0) continue;
            if (!input) input = load_inputs(sums, inputs, offset, row, (int)sums->order->depth);
            for (int vector = 0; vector < sums->vectors; vector++) {
                add_product(sums, row * sums->vectors + vector, input, held[step * sums->vectors + vector]);
                /* LLVM would take one column after another, and keep all the inputs on the stack meanwhile. */
                if (sums->vectors > 1) v_fence(sums->emitter, sums->sums[row * sums->vectors + vector]);
            }
        }
    }
}

/* So many elements of a run, from the step `first` on. */
static void add_steps(const Sums *sums, Value inputs, Value weights, Value first, int64_t elements) {
    Emitter *emitter = sums->emitter;
    int64_t depth = sums->order->depth;
    inputs = v_advance(emitter, inputs, DTYPE_FLOAT32, v_index_affine(emitter, first, depth, 0));
    weights = v_advance(emitter, weights, weight_dtype(sums),
                        v_index_affine(emitter, first, sums->vectors * sums->order->width, 0));
    if (elements > depth)
        add_overlapping(sums, inputs, weights, elements / depth, depth);
    else
        add_step(sums, inputs, weights, (int)elements);
}

static void add_run(const Sums *sums, Value inputs, Value weights) {
    int64_t depth = sums->order->depth, steps = sums->order->run / depth;
    EMIT_STRIPS (sums->emitter, strip, steps, sums->tile->frame->schedule->narrow.held)
        add_steps(sums, inputs, weights, strip.index, strip.count * depth);
    if (sums->order->run % depth)
        add_steps(sums, inputs, weights, v_index(sums->emitter, steps), sums->order->run % depth);
}

/* Loops over the taps from an axis on, as far as a run or a line does not cover them. They have so many weights. */
static void add_taps(const Sums *sums, Value inputs, Value weights, int axis, int64_t elements) {
    Emitter *emitter = sums->emitter;
    bool in_groups = sums->order->form == NARROW_GROUPS;
    const WindowAxis *window = &sums->tile->axes[axis];
    if (axis > sums->last || (axis == sums->last && (in_groups || sums->order->run > kernel_channels(sums->kernel)))) {
        if (in_groups)
            add_overlapping(sums, inputs, weights, window->taps, window->dilation * sums->tile->strides[axis]);
        else
            add_run(sums, inputs, weights);
        return;
    }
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

/* The totals of each pixel take an equal part of the vector, which its columns may not fill. */
static void finish_abreast(const Sums *sums, int abreast) {
    int columns = (int)kernel_columns(sums->kernel), places[MOST_LANES];
    int part = sums->vectors * sums->lanes / (int)sums->order->depth;
    for (int lane = 0; lane < sums->lanes; lane++)
        places[lane] = lane < abreast * columns ? lane / columns * part + lane % columns : lane;
    for (int first = 0; first < sums->rows; first += abreast) {
        int pixels = (int)minimum(abreast, sums->rows - first);
        Value folded[MAX_NARROW_SUMS];
        for (int i = 0; i < pixels * sums->vectors; i++)
            folded[i] = v_get(sums->emitter, sums->sums[first * sums->vectors + i]);
        fold(sums, folded, pixels * sums->vectors);
        Value totals = v_shuffle(sums->emitter, folded[0], folded[0], places, sums->lanes);
        Cursor result = cursor_step(sums->tile->result, sums->last, first);
        result.wrap = (Wrap){columns, sums->last};
        cursor_finish(&result, &totals, 1, channel_axis(sums->kernel), (Lanes){sums->lanes, pixels * columns});
    }
}

void emit_narrow_tile(const NarrowTile *tile) {
    const Frame *frame = tile->frame;
    const Kernel *kernel = frame->kernel;
    const LaneOrder *order = &frame->schedule->narrow.order;
    Sums sums = {tile, frame->emitter, kernel, order, kernel->window.rank - 1, frame->emitter->target->lanes};
    int64_t row_pixels = narrow_row_pixels(sums.emitter->target, order);
    sums.rows = (int)divide_up(tile->pixels, row_pixels);
    sums.row_stride = row_pixels * tile->axes[sums.last].stride * tile->strides[sums.last];
    sums.vectors = order->form == NARROW_GROUPS ? 1 : (int)narrow_step_operands(order, kernel_columns(kernel));
    for (int i = 0; i < sums.rows * sums.vectors; i++)
        sums.sums[i] = v_variable(sums.emitter, zeros(&sums, sums.lanes));
    if (order->form == NARROW_GROUPS) {
        add_turns(&sums);
        finish_groups(&sums);
    } else {
        add_taps(&sums, tile->inputs, tile->weights, 0, narrow_set_elements(order, &kernel->window.weights.space));
        int abreast = (int)narrow_abreast(kernel, order);
        if (abreast > 1)
            finish_abreast(&sums, abreast);
        else
            finish_runs(&sums);
    }
}
