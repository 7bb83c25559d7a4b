/* winograd.c - 3x3 convolution as 36 matrix products, after Lavin and Gray's F(4x4, 3x3) at the points 0, 1, -1, 2,
 * -2 and infinity. For each block of tiles: transform the inputs; then for each panel of columns, transform the
 * weights a chunk of channels at a time, multiply, and transform the sums back.
 * The transforms mix all 6x6 inputs of a tile into each of its outputs and count on most of them to cancel, which an
 * infinity, a NaN or a value that dwarfs its neighbours does not. Such a tile is computed again, directly. */
#include "codegen/emitters/stage.h"
#include "codegen/emitters/tile.h"
#include "support/integer.h"

enum { SIDE = WINOGRAD_INPUTS, TAPS = 3, FETCH_AHEAD = 1024 /* floats */ };

/* A pixel's energy is the sum of its channels' squares. A tile is trusted if its pixels are on average at most 128
 * times as large as the smallest of its central four, which keeps each output's error near 1e-4 of its own inputs. */
enum { MOST_ENERGY = SIDE * SIDE * 128 * 128, FIRST_CENTRAL = 2 };

/* The weights' transform is G g G'. The scales of G's rows go with the inputs, which are transformed only once. */
static const double weight_scales[SIDE] = {1.0 / 4, -1.0 / 6, -1.0 / 6, 1.0 / 24, 1.0 / 24, 1};

typedef struct {
    const Frame *frame;
    Emitter *emitter;
    Lanes lanes;
    int64_t columns, chunk;
    int64_t plane, weight_plane; /* of inputs and of weights, for one chunk */
    int row_axis, column_axis;
    Value inputs, sums, weights, halfway, zeros, scales;
    Value margins; /* for each tile: positive if it is trusted */
    Value first_tile, tiles;
    int64_t stored_columns; /* of a packed panel, of which `columns` may be a slice */
} Block;

static Value factor(const Block *block, double value) {
    return v_constant(block->emitter, DTYPE_FLOAT32, (Scalar){.real = (float)value}, block->lanes.width);
}

static Value plus(const Block *block, Value a, Value b) {
    return v_binary(block->emitter, SCALAR_ADD, DTYPE_FLOAT32, a, b);
}

static Value minus(const Block *block, Value a, Value b) {
    return v_binary(block->emitter, SCALAR_SUBTRACT, DTYPE_FLOAT32, a, b);
}

static Value times(const Block *block, Value a, Value b) {
    return v_binary(block->emitter, SCALAR_MULTIPLY, DTYPE_FLOAT32, a, b);
}

/* a + scale * b */
static Value plus_times(const Block *block, Value a, double scale, Value b) {
    return v_multiply_add(block->emitter, b, factor(block, scale), a);
}

static Value at(const Block *block, Value floats, Value index, int64_t stride) {
    return v_advance(block->emitter, floats, DTYPE_FLOAT32, v_index_affine(block->emitter, index, stride, 0));
}

static Value load(const Block *block, Value floats, int64_t offset) {
    return v_load(block->emitter, v_offset(block->emitter, floats, DTYPE_FLOAT32, offset), DTYPE_FLOAT32, 1,
                  block->lanes);
}

static void store(const Block *block, Value floats, int64_t offset, Value value) {
    v_store(block->emitter, v_offset(block->emitter, floats, DTYPE_FLOAT32, offset), DTYPE_FLOAT32, 1, block->lanes,
            value);
}

static Value scalar(const Block *block, double value) {
    return v_constant(block->emitter, DTYPE_FLOAT32, (Scalar){.real = (float)value}, 1);
}

static Value load_scalar(const Block *block, Value place) {
    return v_load(block->emitter, place, DTYPE_FLOAT32, 1, (Lanes){1, 1});
}

static void store_scalar(const Block *block, Value place, Value value) {
    v_store(block->emitter, place, DTYPE_FLOAT32, 1, (Lanes){1, 1}, value);
}

static void transform_input_line(const Block *block, const Value *in, Value *out) {
    Value even = plus_times(block, in[4], -4, in[2]), odd = plus_times(block, in[3], -4, in[1]);
    out[1] = plus(block, even, odd);
    out[2] = minus(block, even, odd);
    even = minus(block, in[4], in[2]);
    odd = minus(block, in[3], in[1]);
    out[3] = plus_times(block, even, 2, odd);
    out[4] = plus_times(block, even, -2, odd);
    out[0] = plus_times(block, even, 4, minus(block, in[0], in[2]));
    out[5] = plus_times(block, minus(block, in[5], in[3]), -4, odd);
}

static void transform_weight_line(const Block *block, const Value *in, Value *out) {
    Value ends = plus(block, in[0], in[2]), scaled_ends = plus_times(block, in[0], 4, in[2]);
    out[0] = in[0];
    out[1] = plus(block, ends, in[1]);
    out[2] = minus(block, ends, in[1]);
    out[3] = plus_times(block, scaled_ends, 2, in[1]);
    out[4] = plus_times(block, scaled_ends, -2, in[1]);
    out[5] = in[2];
}

static void transform_sum_line(const Block *block, const Value *in, Value *out) {
    Value near_sum = plus(block, in[1], in[2]), near_difference = minus(block, in[1], in[2]);
    Value far_sum = plus(block, in[3], in[4]), far_difference = minus(block, in[3], in[4]);
    out[0] = plus(block, plus(block, in[0], near_sum), far_sum);
    out[1] = plus_times(block, near_difference, 2, far_difference);
    out[2] = plus_times(block, near_sum, 4, far_sum);
    out[3] = plus(block, plus_times(block, near_difference, 8, far_difference), in[5]);
}

/* The coordinates of a tile's first output. */
static void locate_tile(const Block *block, Value tile, Value *outputs) {
    const Kernel *kernel = block->frame->kernel;
    int64_t extents[MAX_WINDOW_RANK];
    for (int axis = 0; axis < kernel->window.rank; axis++) extents[axis] = winograd_tiles(kernel, axis);
    split_index(block->emitter, v_index_add(block->emitter, block->first_tile, tile), extents, kernel->window.rank,
                outputs);
    for (int axis = block->row_axis; axis <= block->column_axis; axis++)
        outputs[axis] = v_index_affine(block->emitter, outputs[axis], WINOGRAD_OUTPUTS, 0);
}

/* `pointer` if the coordinate is inside the source, and else the zeros. */
static Value or_zeros(const Block *block, Value pointer, int axis, Value coordinate) {
    Emitter *emitter = block->emitter;
    Value extent = v_index(emitter, block->frame->kernel->window.source.space.shape[axis]);
    pointer = v_select(emitter, v_index_less(emitter, coordinate, extent), pointer, block->zeros);
    return v_select(emitter, v_index_less(emitter, coordinate, v_index(emitter, 0)), block->zeros, pointer);
}

/* A cursor on the first input of a tile, whose coordinates may lie in the padding. */
static Cursor locate_inputs(const Block *block, Value tile, Value *origins) {
    const Kernel *kernel = block->frame->kernel;
    locate_tile(block, tile, origins);
    Cursor source = cursor_start(block->frame, &kernel->window.source);
    for (int axis = 0; axis < kernel->window.rank; axis++) {
        origins[axis] = v_index_affine(block->emitter, origins[axis], 1, -kernel->window.axes[axis].before);
        source = cursor_move(source, axis, origins[axis]);
    }
    return source;
}

/* Points at `count` pixels side by side, the first of them so many rows and columns into a tile's inputs. */
static void locate_pixels(const Block *block, Cursor source, const Value *origins, Value row, Value column, int count,
                          Value *pixels) {
    Emitter *emitter = block->emitter;
    Cursor line = cursor_move(cursor_move(source, block->row_axis, row), block->column_axis, column);
    Value y = v_index_add(emitter, origins[block->row_axis], row);
    Value first = v_index_add(emitter, origins[block->column_axis], column);
    for (int i = 0; i < count; i++) {
        Value x = v_index_affine(emitter, first, 1, i);
        pixels[i] = or_zeros(block, *cursor_root(cursor_step(line, block->column_axis, i)), block->column_axis, x);
        pixels[i] = or_zeros(block, pixels[i], block->row_axis, y);
    }
}

static void add_squares(const Block *block, Variable energy, const Value *values, int count) {
    Value squares = times(block, values[0], values[0]);
    for (int i = 1; i < count; i++) squares = v_multiply_add(block->emitter, values[i], values[i], squares);
    v_set(block->emitter, energy, plus(block, v_get(block->emitter, energy), squares));
}

static void transform_input_rows(const Block *block, Cursor source, const Value *origins, Variable energy) {
    Emitter *emitter = block->emitter;
    const Access *access = &expression_root(source.expression)->access;
    Dtype dtype = access->buffer->dtype;
    int64_t next_tile = WINOGRAD_OUTPUTS * access->strides[block->column_axis];
    EMIT_FOR (emitter, row, SIDE) {
        Value pixels[SIDE];
        locate_pixels(block, source, origins, row.index, v_index(emitter, 0), SIDE, pixels);
        Value halfway = at(block, block->halfway, row.index, SIDE * block->chunk);
        EMIT_STRIPS (emitter, channel, block->chunk, block->lanes.width) {
            Value in[SIDE], out[SIDE], to = at(block, halfway, channel.index, 1);
            for (int i = 0; i < SIDE; i++) {
                Value place = v_advance(emitter, pixels[i], dtype, channel.index);
                in[i] = v_load(emitter, place, dtype, 1, block->lanes);
                if (i >= SIDE - WINOGRAD_OUTPUTS) v_prefetch(emitter, v_offset(emitter, place, dtype, next_tile));
            }
            add_squares(block, energy, in, SIDE);
            transform_input_line(block, in, out);
            for (int i = 0; i < SIDE; i++) store(block, to, i * block->chunk, out[i]);
        }
    }
}

static void transform_input_columns(const Block *block, Value destination) {
    EMIT_FOR (block->emitter, column, SIDE) {
        Value halfway = at(block, block->halfway, column.index, block->chunk);
        Value planes = at(block, destination, column.index, block->plane), scales[SIDE];
        Value own = load_scalar(block, at(block, block->scales, column.index, 1));
        own = v_splat(block->emitter, own, block->lanes.width);
        for (int i = 0; i < SIDE; i++) scales[i] = times(block, own, factor(block, weight_scales[i]));
        EMIT_STRIPS (block->emitter, channel, block->chunk, block->lanes.width) {
            Value in[SIDE], out[SIDE], from = at(block, halfway, channel.index, 1),
                                       to = at(block, planes, channel.index, 1);
            for (int i = 0; i < SIDE; i++) in[i] = load(block, from, i * SIDE * block->chunk);
            transform_input_line(block, in, out);
            for (int i = 0; i < SIDE; i++) store(block, to, i * SIDE * block->plane, times(block, out[i], scales[i]));
        }
    }
}

/* Moves so far into a tile's inputs, or to the nearest pixel that exists. */
static Cursor move_inside(const Block *block, Cursor source, int axis, Value origin, int count) {
    Emitter *emitter = block->emitter;
    Value wanted = v_index_maximum(emitter, v_index_affine(emitter, origin, 1, count), v_index(emitter, 0));
    wanted = v_index_minimum(emitter, wanted, v_index(emitter, source.expression->space.shape[axis] - 1));
    return cursor_move(source, axis, v_index_subtract(emitter, wanted, origin));
}

static Value total_of(const Block *block, Variable energy) {
    return v_fold_lanes(block->emitter, SCALAR_ADD, DTYPE_FLOAT32, v_get(block->emitter, energy));
}

/* Every output's window holds one of the four central pixels. One that is all zeros counts as 1: sparse and masked
 * data would otherwise never be trusted, though what leaks into its zeros is small beside any bias. */
static Value least_central_energy(const Block *block, Cursor source, const Value *origins) {
    enum { CENTRAL = 4 };
    Emitter *emitter = block->emitter;
    Dtype dtype = expression_root(source.expression)->access.buffer->dtype;
    Value pixels[CENTRAL], least = NULL;
    Variable energies[CENTRAL];
    for (int i = 0; i < CENTRAL; i++) {
        Cursor line = move_inside(block, source, block->row_axis, origins[block->row_axis], FIRST_CENTRAL + i / 2);
        line = move_inside(block, line, block->column_axis, origins[block->column_axis], FIRST_CENTRAL + i % 2);
        pixels[i] = *cursor_root(line);
        energies[i] = v_variable(emitter, factor(block, 0));
    }
    EMIT_STRIPS (emitter, channel, kernel_channels(block->frame->kernel), block->lanes.width) {
        for (int i = 0; i < CENTRAL; i++) {
            Value value = v_load(emitter, v_advance(emitter, pixels[i], dtype, channel.index), dtype, 1, block->lanes);
            v_set(emitter, energies[i], v_multiply_add(emitter, value, value, v_get(emitter, energies[i])));
        }
    }
    for (int i = 0; i < CENTRAL; i++) {
        Value energy = total_of(block, energies[i]);
        Value is_zero = v_binary(emitter, SCALAR_EQUAL, DTYPE_FLOAT32, energy, scalar(block, 0));
        energy = v_select(emitter, is_zero, scalar(block, 1), energy);
        least = least ? v_binary(emitter, SCALAR_MINIMUM, DTYPE_FLOAT32, least, energy) : energy;
    }
    return least;
}

static void transform_inputs(const Block *block) {
    Emitter *emitter = block->emitter;
    const Kernel *kernel = block->frame->kernel;
    EMIT_RANGE (emitter, tile, v_index(emitter, 0), block->tiles, 1) {
        Value origins[MAX_WINDOW_RANK];
        Cursor source = locate_inputs(block, tile.index, origins);
        Value inputs = at(block, block->inputs, tile.index, block->chunk);
        Variable energy = v_variable(emitter, factor(block, 0));
        EMIT_STRIPS (emitter, chunk, kernel_channels(kernel), block->chunk) {
            transform_input_rows(block, cursor_move(source, channel_axis(kernel), chunk.index), origins, energy);
            transform_input_columns(block,
                                    at(block, inputs, chunk.index, WINOGRAD_PLANES * block->plane / block->chunk));
        }
        Value allowed = times(block, least_central_energy(block, source, origins), scalar(block, MOST_ENERGY));
        Value margin = minus(block, allowed, total_of(block, energy));
        store_scalar(block, at(block, block->margins, tile.index, 1), margin);
    }
}

/* How the packed weights are read. */
static Tile weight_format(const Block *block) {
    const Kernel *kernel = block->frame->kernel;
    PanelShape panels = schedule_panels(block->frame->schedule);
    return (Tile){.vectors = (int)panels.vectors,
                  .columns = block->columns,
                  .weight_dtype = kernel_weights_load(kernel)->access.buffer->dtype,
                  .sum_dtype = DTYPE_FLOAT32,
                  .pairs = packs_pairs(kernel, panels, panels.vectors)};
}

/* Loads the packed weights of one channel, which lie as [tap][column], and stores one vector of each plane. */
static void transform_weight_vector(const Block *block, const Tile *format, Value from, Value to, int vector) {
    Value halfway[TAPS][SIDE], in[TAPS], out[SIDE], taps[MAX_TILE_VECTORS];
    for (int column = 0; column < TAPS; column++) {
        for (int row = 0; row < TAPS; row++) {
            Value tap =
                v_offset(block->emitter, from, format->weight_dtype, (row * TAPS + column) * block->stored_columns);
            tile_load_weights(block->emitter, format, tap, taps);
            in[row] = taps[vector];
        }
        transform_weight_line(block, in, halfway[column]);
    }
    for (int row = 0; row < SIDE; row++) {
        for (int column = 0; column < TAPS; column++) in[column] = halfway[column][row];
        transform_weight_line(block, in, out);
        for (int i = 0; i < SIDE; i++)
            store(block, to, (row * SIDE + i) * block->weight_plane + vector * block->lanes.width, out[i]);
    }
}

static void transform_weights(const Block *block, Value packed) {
    Emitter *emitter = block->emitter;
    Tile format = weight_format(block);
    EMIT_FOR (emitter, channel, block->chunk) {
        Value elements = v_index_affine(emitter, channel.index, TAPS * TAPS * block->stored_columns, 0);
        Value from = v_advance(emitter, packed, format.weight_dtype, elements);
        Value to = at(block, block->weights, channel.index, block->columns);
        for (int vector = 0; vector < format.vectors; vector++)
            transform_weight_vector(block, &format, from, to, vector);
    }
}

typedef struct {
    Tile tile;
    Value inputs, weights, sums;
    Value resumes; /* this is not the first chunk */
} Product;

static void multiply_rows(const Block *block, Product product, Value first, int64_t rows) {
    Emitter *emitter = block->emitter;
    Tile *tile = &product.tile;
    tile->rows = (int)rows;
    int64_t pitch = WINOGRAD_PLANES * block->columns;
    Value inputs[MAX_TILE_ROWS], first_input = at(block, product.inputs, first, block->chunk);
    Value stored = at(block, product.sums, first, pitch);
    Variable initial[MAX_TILE_VECTORS][MAX_TILE_ROWS];
    for (int i = 0; i < rows * tile->vectors; i++)
        initial[i % tile->vectors][i / tile->vectors] = v_variable(emitter, factor(block, 0));
    EMIT_IF (emitter, branch, product.resumes)
        for (int row = 0; row < rows; row++)
            for (int vector = 0; vector < tile->vectors; vector++)
                v_set(emitter, initial[vector][row], load(block, stored, row * pitch + vector * block->lanes.width));
    Sums sums;
    for (int row = 0; row < rows; row++) {
        inputs[row] = v_offset(emitter, first_input, DTYPE_FLOAT32, row * block->chunk);
        for (int vector = 0; vector < tile->vectors; vector++) sums[vector][row] = v_get(emitter, initial[vector][row]);
    }
    /* The rows of a tile are one run of memory, and the next tiles follow it. */
    Value ahead = v_offset(emitter, first_input, DTYPE_FLOAT32, FETCH_AHEAD);
    int64_t bytes = rows * block->chunk * (int64_t)sizeof(float) / tile_passes(tile);
    tile->prefetches[tile->prefetch_count++] = (Prefetch){v_variable(emitter, ahead), bytes};
    emit_tile(emitter, tile, inputs, product.weights, sums);
    for (int row = 0; row < rows; row++)
        for (int vector = 0; vector < tile->vectors; vector++)
            store(block, stored, row * pitch + vector * block->lanes.width, sums[vector][row]);
}

static void multiply_plane(const Block *block, const Product *product) {
    Emitter *emitter = block->emitter;
    const Kernel *kernel = block->frame->kernel;
    int64_t rows = block->frame->schedule->winograd.rows, total = winograd_tile_count(kernel), tail = total % rows;
    Value end = v_index_affine(emitter, block->tiles, 1, 1 - rows);
    EMIT_RANGE (emitter, tile, v_index(emitter, 0), end, rows) multiply_rows(block, *product, tile.index, rows);
    if (!tail) return;
    Value after = v_index_add(emitter, block->first_tile, block->tiles);
    EMIT_IF (emitter, last, v_index_equal(emitter, after, v_index(emitter, total)))
        multiply_rows(block, *product, v_index_affine(emitter, block->tiles, 1, -tail), tail);
}

static void multiply_chunk(const Block *block, Value panel, Value channel) {
    Emitter *emitter = block->emitter;
    const Kernel *kernel = block->frame->kernel;
    const WinogradSchedule *schedule = &block->frame->schedule->winograd;
    Dtype dtype = kernel_weights_load(kernel)->access.buffer->dtype;
    int64_t per_channel = TAPS * TAPS * block->stored_columns;
    Value packed = v_advance(emitter, panel, dtype, v_index_affine(emitter, channel, per_channel, 0));
    Product product = {{.vectors = (int)schedule->vectors,
                        .columns = block->columns,
                        .source_dtype = DTYPE_FLOAT32,
                        .weight_dtype = DTYPE_FLOAT32,
                        .sum_dtype = DTYPE_FLOAT32,
                        .unroll = schedule->unroll}};
    tile_add_depth(&product.tile, (DepthAxis){block->chunk, 1, block->columns});
    int64_t passes = WINOGRAD_PLANES * divide_up(schedule->block_rows, schedule->rows) * tile_passes(&product.tile);
    Value next = v_offset(emitter, packed, dtype, block->chunk * per_channel);
    product.tile.prefetches[product.tile.prefetch_count++] =
        (Prefetch){v_variable(emitter, next), divide_up(block->chunk * per_channel * dtypes[dtype].bytes, passes)};
    product.resumes = v_index_less(emitter, v_index(emitter, 0), channel);
    Value inputs = at(block, block->inputs, channel, WINOGRAD_PLANES * block->plane / block->chunk);
    transform_weights(block, packed);
    EMIT_FOR (emitter, plane, WINOGRAD_PLANES) {
        product.inputs = at(block, inputs, plane.index, block->plane);
        product.weights = at(block, block->weights, plane.index, block->weight_plane);
        product.sums = at(block, block->sums, plane.index, block->columns);
        multiply_plane(block, &product);
    }
}

/* Whether the output that lies `offset` past a tile's first is inside the result. Only the last tile on an axis can be
 * cut short, so for the offsets that even it has, the answer is a constant. */
static Value exists(const Block *block, int axis, Value first, int offset) {
    int64_t extent = block->frame->kernel->result.space.shape[axis];
    if (offset <= (extent - 1) % WINOGRAD_OUTPUTS) first = v_index(block->emitter, 0);
    return v_index_less(block->emitter, first, v_index(block->emitter, extent - offset));
}

static void finish_vector(const Block *block, Value sums, Cursor result, const Value *outputs) {
    Emitter *emitter = block->emitter;
    int axis = channel_axis(block->frame->kernel);
    Value halfway[WINOGRAD_OUTPUTS][SIDE], in[SIDE], out[WINOGRAD_OUTPUTS];
    for (int column = 0; column < SIDE; column++) {
        for (int row = 0; row < SIDE; row++) in[row] = load(block, sums, (row * SIDE + column) * block->columns);
        transform_sum_line(block, in, out);
        for (int row = 0; row < WINOGRAD_OUTPUTS; row++) halfway[row][column] = out[row];
    }
    for (int row = 0; row < WINOGRAD_OUTPUTS; row++) {
        EMIT_IF (emitter, has_row, exists(block, block->row_axis, outputs[block->row_axis], row)) {
            transform_sum_line(block, halfway[row], out);
            for (int column = 0; column < WINOGRAD_OUTPUTS; column++) {
                Cursor place = cursor_step(cursor_step(result, block->row_axis, row), block->column_axis, column);
                EMIT_IF (emitter, has_column, exists(block, block->column_axis, outputs[block->column_axis], column))
                    cursor_finish(&place, &out[column], 1, axis, block->lanes);
                cursor_prefetch(cursor_step(place, block->column_axis, WINOGRAD_OUTPUTS), axis, block->lanes.width);
            }
        }
    }
}

/* Adds one tap of one chunk of channels to the sums of a row of a tile's outputs. */
static void multiply_directly(const Block *block, const Value *pixels, Value weights, Value stored) {
    Tile tile = weight_format(block);
    tile.rows = WINOGRAD_OUTPUTS;
    tile.source_dtype = expression_root(&block->frame->kernel->window.source)->access.buffer->dtype;
    tile.unroll = 1;
    tile_add_depth(&tile, (DepthAxis){block->chunk, 1, TAPS * TAPS * block->stored_columns});
    Sums sums;
    for (int i = 0; i < tile.rows * tile.vectors; i++)
        sums[i % tile.vectors][i / tile.vectors] = load(block, stored, i * block->lanes.width);
    emit_tile(block->emitter, &tile, pixels, weights, sums);
    for (int i = 0; i < tile.rows * tile.vectors; i++)
        store(block, stored, i * block->lanes.width, sums[i % tile.vectors][i / tile.vectors]);
}

/* Leaves the sums of one row of a tile's outputs at `sums`, as [output][column]. */
static void sum_row_directly(const Block *block, Value tile, Value row, Value panel, Value sums) {
    Emitter *emitter = block->emitter;
    const Kernel *kernel = block->frame->kernel;
    Dtype dtype = kernel_weights_load(kernel)->access.buffer->dtype;
    Value origins[MAX_WINDOW_RANK], pixels[WINOGRAD_OUTPUTS], place[2];
    Cursor source = locate_inputs(block, tile, origins);
    emit_fill(emitter, sums, DTYPE_FLOAT32, WINOGRAD_OUTPUTS * block->columns, (Scalar){0});
    EMIT_STRIPS (emitter, chunk, kernel_channels(kernel), block->chunk) {
        Cursor channels = cursor_move(source, channel_axis(kernel), chunk.index);
        Value first_tap = v_index_affine(emitter, chunk.index, TAPS * TAPS, 0);
        EMIT_FOR (emitter, tap, TAPS * TAPS) {
            split_index(emitter, tap.index, (int64_t[]){TAPS, TAPS}, 2, place);
            locate_pixels(block, channels, origins, v_index_add(emitter, row, place[0]), place[1], WINOGRAD_OUTPUTS,
                          pixels);
            Value elements =
                v_index_affine(emitter, v_index_add(emitter, first_tap, tap.index), block->stored_columns, 0);
            multiply_directly(block, pixels, v_advance(emitter, panel, dtype, elements), sums);
        }
    }
}

/* How many of a tile's outputs exist along an axis. */
static Value outputs_left(const Block *block, int axis, const Value *outputs) {
    Value left = v_index_affine(block->emitter, outputs[axis], -1, block->frame->kernel->result.space.shape[axis]);
    return v_index_minimum(block->emitter, left, v_index(block->emitter, WINOGRAD_OUTPUTS));
}

/* This is seldom run, so it is all loops and little code. */
static void finish_directly(const Block *block, Value tile, Value panel, Value sums, Cursor result,
                            const Value *outputs) {
    Emitter *emitter = block->emitter;
    int axis = channel_axis(block->frame->kernel);
    Value rows = outputs_left(block, block->row_axis, outputs);
    Value pixels = outputs_left(block, block->column_axis, outputs);
    EMIT_RANGE (emitter, row, v_index(emitter, 0), rows, 1) {
        sum_row_directly(block, tile, row.index, panel, sums);
        Cursor line = cursor_move(result, block->row_axis, row.index);
        EMIT_RANGE (emitter, pixel, v_index(emitter, 0), pixels, 1) {
            EMIT_STRIPS (emitter, column, block->columns, block->lanes.width) {
                Cursor place = cursor_move(cursor_move(line, block->column_axis, pixel.index), axis, column.index);
                Value sum = load(block, at(block, at(block, sums, pixel.index, block->columns), column.index, 1), 0);
                cursor_finish(&place, &sum, 1, axis, block->lanes);
            }
        }
    }
}

static void finish_panel(const Block *block, Value first_column, Value panel) {
    Emitter *emitter = block->emitter;
    const Kernel *kernel = block->frame->kernel;
    EMIT_RANGE (emitter, tile, v_index(emitter, 0), block->tiles, 1) {
        Value outputs[MAX_WINDOW_RANK], sums = at(block, block->sums, tile.index, WINOGRAD_PLANES * block->columns);
        locate_tile(block, tile.index, outputs);
        Cursor result = cursor_move(cursor_start(block->frame, &kernel->result), channel_axis(kernel), first_column);
        for (int axis = 0; axis < kernel->window.rank; axis++) result = cursor_move(result, axis, outputs[axis]);
        Value margin = load_scalar(block, at(block, block->margins, tile.index, 1));
        Value is_trusted = v_binary(emitter, SCALAR_LESS, DTYPE_FLOAT32, scalar(block, 0), margin);
        EMIT_IF (emitter, trusted, is_trusted) {
            EMIT_STRIPS (emitter, column, block->columns, block->lanes.width) {
                Cursor place = cursor_move(result, channel_axis(kernel), column.index);
                finish_vector(block, at(block, sums, column.index, 1), place, outputs);
            }
        }
        EMIT_IF (emitter, doubted, v_apply(emitter, SCALAR_NOT, DTYPE_BOOL, &is_trusted))
            finish_directly(block, tile.index, panel, sums, result, outputs);
    }
}

static Block describe_block(const Frame *frame) {
    Emitter *emitter = frame->emitter;
    const Kernel *kernel = frame->kernel;
    int lanes = emitter->target->lanes;
    const WinogradSchedule *schedule = &frame->schedule->winograd;
    WinogradScratch scratch = winograd_scratch(emitter->target, kernel, schedule);
    Block block = {frame,
                   emitter,
                   {lanes, lanes},
                   schedule->vectors * lanes,
                   schedule->chunk,
                   schedule->block_rows * schedule->chunk,
                   scratch.weight_plane,
                   kernel->window.rank - 2,
                   kernel->window.rank - 1};
    PanelShape shape = schedule_panels(frame->schedule);
    block.stored_columns = stored_panels(&shape, lanes).columns;
    block.inputs = v_offset(emitter, frame->pointers[0], DTYPE_FLOAT32, scratch.inputs);
    block.sums = v_offset(emitter, frame->pointers[0], DTYPE_FLOAT32, scratch.sums);
    block.weights = v_offset(emitter, frame->pointers[0], DTYPE_FLOAT32, scratch.weights);
    block.halfway = v_offset(emitter, frame->pointers[0], DTYPE_FLOAT32, scratch.halfway);
    block.zeros = v_offset(emitter, frame->pointers[0], DTYPE_FLOAT32, scratch.zeros);
    block.scales = v_offset(emitter, frame->pointers[0], DTYPE_FLOAT32, scratch.scales);
    block.margins = v_offset(emitter, frame->pointers[0], DTYPE_FLOAT32, scratch.margins);
    return block;
}

/* The first packed weight of a column. */
static Value column_weights(const Block *block, Value column) {
    Emitter *emitter = block->emitter;
    const Kernel *kernel = block->frame->kernel;
    Value slice = block->stored_columns == block->columns ? v_index(emitter, 0)
                                                          : v_index_remainder(emitter, column, block->stored_columns);
    Cursor weights = cursor_start(block->frame, &kernel->window.weights);
    weights = cursor_move(weights, 1, v_index_subtract(emitter, column, slice));
    return v_advance(emitter, *cursor_root(weights), kernel_weights_load(kernel)->access.buffer->dtype, slice);
}

void emit_winograd(const Frame *frame) {
    Emitter *emitter = frame->emitter;
    const Kernel *kernel = frame->kernel;
    const WinogradSchedule *schedule = &frame->schedule->winograd;
    Block block = describe_block(frame);
    emit_fill(emitter, block.zeros, DTYPE_FLOAT32, block.chunk, (Scalar){0});
    for (int i = 0; i < SIDE; i++)
        store_scalar(&block, v_offset(emitter, block.scales, DTYPE_FLOAT32, i), scalar(&block, weight_scales[i]));
    int64_t extents[] = {frame->schedule->units / schedule->parts, schedule->parts},
            panels = kernel_columns(kernel) / block.columns;
    EMIT_RANGE (emitter, unit, frame->begin, frame->end, 1) {
        Value coordinates[COUNT(extents)];
        split_index(emitter, unit.index, extents, COUNT(extents), coordinates);
        block.first_tile = v_index_affine(emitter, coordinates[0], schedule->block_rows, 0);
        Value left = v_index_affine(emitter, block.first_tile, -1, winograd_tile_count(kernel));
        block.tiles = v_index_minimum(emitter, left, v_index(emitter, schedule->block_rows));
        transform_inputs(&block);

        Value first = share_start(emitter, coordinates[1], v_index(emitter, panels), schedule->parts);
        Value end = share_start(emitter, v_index_affine(emitter, coordinates[1], 1, 1), v_index(emitter, panels),
                                schedule->parts);
        EMIT_RANGE (emitter, panel, first, end, 1) {
            Value column = v_index_affine(emitter, panel.index, block.columns, 0);
            Value weights = column_weights(&block, column);
            EMIT_STRIPS (emitter, chunk, kernel_channels(kernel), block.chunk)
                multiply_chunk(&block, weights, chunk.index);
            finish_panel(&block, column, weights);
        }
    }
}
