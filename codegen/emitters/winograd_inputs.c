/* winograd_inputs.c - transform the inputs of each cell of a block, and judge whether the cell can be trusted.
 * The transforms mix all of a cell's inputs into each of its outputs and count on most of them to cancel, which an
 * infinity, a NaN or a value that dwarfs its neighbours does not. */
#include <math.h>

#include "codegen/emitters/winograd_block.h"
#include "support/integer.h"

/* A cell is trusted if its pixels are on average at most so many times as large as its smallest anchor (see below).
 * The second number bounds the product of that ratio and the form's growth of error. Together they keep each output's
 * error near 1e-4 of its own inputs. */
enum { MOST_RATIO = 128, MOST_LEAK = 1400 };

static Dtype source_dtype(const CellBlock *block) {
    return expression_root(&block->kernel->window.source)->access.buffer->dtype;
}

static Value number(const CellBlock *block, double value, int width) {
    return v_constant(block->emitter, DTYPE_FLOAT32, (Scalar){.real = (float)value}, width);
}

/* A pixel's energy is the sum of its channels' squares. */
static void add_energy(const CellBlock *block, Variable energy, const Value *values, int count) {
    Emitter *emitter = block->emitter;
    Value squares = v_binary(emitter, SCALAR_MULTIPLY, DTYPE_FLOAT32, values[0], values[0]);
    for (int i = 1; i < count; i++) squares = v_multiply_add(emitter, values[i], values[i], squares);
    v_set(emitter, energy, v_binary(emitter, SCALAR_ADD, DTYPE_FLOAT32, v_get(emitter, energy), squares));
}

static Value total_of(const CellBlock *block, Variable energy) {
    return v_fold_lanes(block->emitter, SCALAR_ADD, DTYPE_FLOAT32, v_get(block->emitter, energy));
}

/* One line of a cell, for one chunk of channels. Its points go `pitch` floats apart. */
static void transform_across(const CellBlock *block, Pixel first, Value destination, int64_t pitch, Variable energy) {
    Emitter *emitter = block->emitter;
    const WinogradAxis *across = &block->form.across;
    const Access *access = &expression_root(&block->kernel->window.source)->access;
    Dtype dtype = source_dtype(block);
    Value pixels[MOST_POINTS], in[MOST_POINTS], out[MOST_POINTS];
    int last = block->kernel->window.rank - 1;
    int64_t next_cell =
        block->schedule->outputs[last] * block->kernel->window.axes[last].stride * access->strides[last];
    point_at_pixels(block, first, across->points, pixels);
    EMIT_STRIPS (emitter, channel, block->schedule->chunk, block->lanes.width) {
        for (int i = 0; i < across->points; i++) {
            Value place = v_advance(emitter, pixels[i], dtype, channel.index);
            in[i] = v_load(emitter, place, dtype, 1, block->lanes);
            if (i >= across->taps - 1) v_prefetch(emitter, v_offset(emitter, place, dtype, next_cell));
        }
        add_energy(block, energy, in, across->points);
        transform_input_line(emitter, across, in, out);
        Value to = scratch_at(block, destination, channel.index, 1);
        for (int i = 0; i < across->points; i++) scratch_store(block, to, i * pitch, out[i]);
    }
}

static void transform_down(const CellBlock *block, Value destination) {
    const WinogradForm *form = &block->form;
    int64_t chunk = block->schedule->chunk, plane = block->layout.input_plane, side = form->across.points;
    EMIT_FOR (block->emitter, point, side) {
        Value halfway = scratch_at(block, block->halfway, point.index, chunk);
        Value planes = scratch_at(block, destination, point.index, plane);
        EMIT_STRIPS (block->emitter, channel, chunk, block->lanes.width) {
            Value in[MOST_POINTS], out[MOST_POINTS], from = scratch_at(block, halfway, channel.index, 1);
            Value to = scratch_at(block, planes, channel.index, 1);
            for (int i = 0; i < form->down.points; i++) in[i] = scratch_load(block, from, i * side * chunk);
            transform_input_line(block->emitter, &form->down, in, out);
            for (int i = 0; i < form->down.points; i++) scratch_store(block, to, i * side * plane, out[i]);
        }
    }
}

static void transform_chunk(const CellBlock *block, Pixel first, Value destination, Variable energy) {
    const WinogradForm *form = &block->form;
    int64_t chunk = block->schedule->chunk;
    if (form->down.points == 1) {
        transform_across(block, first, destination, block->layout.input_plane, energy);
        return;
    }
    EMIT_FOR (block->emitter, line, form->down.points) {
        Value halfway = scratch_at(block, block->halfway, line.index, form->across.points * chunk);
        transform_across(block, pixel_move(first, form->down.axis, line.index), halfway, chunk, energy);
    }
    transform_down(block, destination);
}

/* Anchors are a few pixels such that every output's window holds one. This is where one lies along an axis. */
static Value anchor_offset(const CellBlock *block, int axis, Value number) {
    Emitter *emitter = block->emitter;
    const WindowAxis *window = &block->kernel->window.axes[axis];
    int64_t outputs = block->schedule->outputs[axis];
    if (outputs == 1) return v_index(emitter, window->taps / 2 * window->dilation);
    Value latest = v_index(emitter, maximum(outputs - 1, (outputs + window->taps - 1) / 2));
    return v_index_minimum(emitter, v_index_affine(emitter, number, window->taps, window->taps - 1), latest);
}

/* One that would lie in the padding moves to the nearest pixel that exists. */
static Value locate_anchor(const CellBlock *block, Pixel pixel, const int64_t *counts, Value number) {
    Emitter *emitter = block->emitter;
    const WindowSum *window = &block->kernel->window;
    Value place[MAX_WINDOW_RANK];
    split_index(emitter, number, counts, window->rank, place);
    for (int axis = 0; axis < window->rank; axis++) {
        Value wanted = v_index_add(emitter, pixel.coordinates[axis], anchor_offset(block, axis, place[axis]));
        Value last = v_index(emitter, window->source.space.shape[axis] - 1);
        wanted = v_index_maximum(emitter, v_index_minimum(emitter, wanted, last), v_index(emitter, 0));
        pixel = pixel_move(pixel, axis, v_index_subtract(emitter, wanted, pixel.coordinates[axis]));
    }
    return *cursor_root(pixel.cursor);
}

/* An anchor that is all zeros counts as 1: sparse and masked data would otherwise never be trusted, though what leaks
 * into its zeros is small beside any bias. */
static Value least_anchor_energy(const CellBlock *block, Pixel first) {
    enum { MOST_ANCHORS = MOST_POINTS * MOST_POINTS / 4 };
    Emitter *emitter = block->emitter;
    const WindowSum *window = &block->kernel->window;
    int64_t counts[MAX_WINDOW_RANK];
    for (int axis = 0; axis < window->rank; axis++)
        counts[axis] = divide_up(block->schedule->outputs[axis], window->axes[axis].taps);
    int64_t count = product(counts, window->rank);
    Value anchors[MOST_ANCHORS], least = NULL;
    Variable energies[MOST_ANCHORS];
    for (int i = 0; i < count; i++) {
        anchors[i] = locate_anchor(block, first, counts, v_index(emitter, i));
        energies[i] = v_variable(emitter, number(block, 0, block->lanes.width));
    }
    EMIT_STRIPS (emitter, channel, kernel_channels(block->kernel), block->lanes.width) {
        for (int i = 0; i < count; i++) {
            Value place = v_advance(emitter, anchors[i], source_dtype(block), channel.index);
            Value value = v_load(emitter, place, source_dtype(block), 1, block->lanes);
            v_set(emitter, energies[i], v_multiply_add(emitter, value, value, v_get(emitter, energies[i])));
        }
    }
    for (int i = 0; i < count; i++) {
        Value energy = total_of(block, energies[i]);
        Value is_zero = v_binary(emitter, SCALAR_EQUAL, DTYPE_FLOAT32, energy, number(block, 0, 1));
        energy = v_select(emitter, is_zero, number(block, 1, 1), energy);
        least = least ? v_binary(emitter, SCALAR_MINIMUM, DTYPE_FLOAT32, least, energy) : energy;
    }
    return least;
}

static void judge_cell(const CellBlock *block, Value cell, Pixel first, Variable energy) {
    Emitter *emitter = block->emitter;
    const WinogradForm *form = &block->form;
    double ratio = fmin(MOST_RATIO, MOST_LEAK / form->error_growth);
    Value factor = number(block, (double)(form->planes * form->summed_taps) * ratio * ratio, 1);
    Value allowed = v_binary(emitter, SCALAR_MULTIPLY, DTYPE_FLOAT32, least_anchor_energy(block, first), factor);
    Value margin = v_binary(emitter, SCALAR_SUBTRACT, DTYPE_FLOAT32, allowed, total_of(block, energy));
    v_store(emitter, scratch_at(block, block->margins, cell, 1), DTYPE_FLOAT32, 1, (Lanes){1, 1}, margin);
}

void transform_inputs(const CellBlock *block) {
    Emitter *emitter = block->emitter;
    const WinogradForm *form = &block->form;
    int64_t chunk = block->schedule->chunk;
    EMIT_RANGE (emitter, cell, v_index(emitter, 0), block->cells, 1) {
        Pixel first = first_input_of_cell(block, cell.index);
        Value inputs = scratch_at(block, block->inputs, cell.index, form->summed_taps * chunk);
        Variable energy = v_variable(emitter, number(block, 0, block->lanes.width));
        EMIT_FOR (emitter, tap, form->summed_taps) {
            Pixel tapped = pixel_at_tap(block, first, form->summed_along, tap.index);
            Value of_tap = scratch_at(block, inputs, tap.index, chunk);
            EMIT_FOR (emitter, part, kernel_channels(block->kernel) / chunk) {
                Pixel pixel = tapped;
                Value channel = v_index_affine(emitter, part.index, chunk, 0);
                pixel.cursor = cursor_move(pixel.cursor, channel_axis(block->kernel), channel);
                Value destination = scratch_at(block, of_tap, part.index, form->planes * block->layout.input_plane);
                transform_chunk(block, pixel, destination, energy);
            }
        }
        judge_cell(block, cell.index, first, energy);
    }
}
