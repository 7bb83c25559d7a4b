/* fourier.c - the discrete Fourier transform, and the overlapping frames that it is usually applied to.
 * A short transform is a product with a matrix of sines and cosines. A longer one, of length n1 * n2, is split as
 * Cooley and Tukey did: transforms of length n1, a rotation of each result, and transforms of length n2. So the work is
 * done by the same tiles as any matrix product, and is of the order of n log n. Within this file a signal has the shape
 * (rows, parts, length), where the parts are the real and the imaginary one. A real signal has only the first. */
#include "ir/operators/spatial.h"

#include <math.h>

#include "support/integer.h"

enum {
    LONGEST_UNSPLIT = 64,
    LARGEST_RADIX = 32,
    ROWS_PER_BIN = 8,
    LONGEST_MATRIX = 256, /* for a length that has no small factor */
};
enum { ROWS, PARTS, LENGTH };

/* The angle of `steps` / `period` of a turn, which is negative for a forward transform. */
static double angle_of(int direction, int64_t steps, int64_t period) {
    return direction * 2 * M_PI * (double)(steps % period) / (double)period;
}

/* Rounding leaves the sine of half a turn at 1e-16, and a real result should have no imaginary part. */
static float sine_of(double angle) {
    return fabs(sin(angle)) < 1e-12 ? 0 : (float)sin(angle);
}

static float cosine_of(double angle) {
    return sine_of(angle + M_PI_2);
}

static Primitive *floats_of(Builder *builder, const float *values, int rank, const int64_t *shape) {
    return build_constant(builder, tensor_wrap(builder->context, type_make(DTYPE_FLOAT32, rank, shape), values));
}

/* Takes (rows, columns, length, parts) to (rows, columns, 2, bins). If the columns are interleaved parts of one longer
 * signal, and `rotates` is set, each has a matrix of its own that also rotates its results. */
static Primitive *transform_by_matrix(Builder *builder, Primitive *x, int direction, int64_t bins, bool rotates) {
    int64_t rows = x->type.shape[0], columns = x->type.shape[1], length = x->type.shape[2], parts = x->type.shape[3];
    int64_t depth = length * parts, groups = rotates ? columns : 1;
    float *matrices = NEW_ARRAY(builder->context, float, groups * 2 * bins * depth);
    for (int64_t row = 0; row < groups * bins; row++) {
        int64_t group = row / bins, bin = row % bins;
        float *real = matrices + (group * bins + row) * depth, *imaginary = real + bins * depth;
        for (int64_t i = 0; i < length; i++) {
            double angle = angle_of(direction, bin * (i * groups + group), length * groups);
            real[i * parts] = cosine_of(angle);
            imaginary[i * parts] = sine_of(angle);
            if (parts == 1) continue;
            real[2 * i + 1] = -imaginary[2 * i];
            imaginary[2 * i + 1] = real[2 * i];
        }
    }
    Window window = {2, {single_tap(rows), single_tap(columns / groups)}};
    x = build_reshape(builder, x, SHAPE(rows, columns / groups, groups, depth));
    x = build_contract(builder, x, floats_of(builder, matrices, SHAPE(groups, 2 * bins, 1, 1, depth)), &window,
                       DTYPE_FLOAT32);
    return build_reshape(builder, x, SHAPE(rows, columns, 2, bins));
}

/* The product of complex numbers whose parts lie along the last axis but one. `a` may be real. */
static Primitive *complex_product(Builder *builder, Primitive *a, Primitive *b) {
    static const float signs[] = {-1, 1};
    int in_a = a->type.rank - 2, in_b = b->type.rank - 2;
    if (a->type.shape[in_a] == 1) return build_binary(builder, SCALAR_MULTIPLY, a, b);
    Primitive *straight = build_binary(builder, SCALAR_MULTIPLY, a, build_slice(builder, b, in_b, 0, 1, 1));
    Primitive *crossed =
        build_binary(builder, SCALAR_MULTIPLY, reverse_axis(builder, a, in_a), floats_of(builder, signs, SHAPE(2, 1)));
    crossed = build_binary(builder, SCALAR_MULTIPLY, crossed, build_slice(builder, b, in_b, 1, 1, 1));
    return build_binary(builder, SCALAR_ADD, straight, crossed);
}

static Primitive *transform(Builder *builder, Primitive *x, int direction, int64_t bins);

/* As (n2, 2, n1). */
static Primitive *rotations_of(Builder *builder, int direction, int64_t n1, int64_t n2) {
    float *rotations = NEW_ARRAY(builder->context, float, 2 * n1 * n2);
    for (int64_t i2 = 0; i2 < n2; i2++) {
        for (int64_t k1 = 0; k1 < n1; k1++) {
            rotations[2 * i2 * n1 + k1] = cosine_of(angle_of(direction, i2 * k1, n1 * n2));
            rotations[(2 * i2 + 1) * n1 + k1] = sine_of(angle_of(direction, i2 * k1, n1 * n2));
        }
    }
    return floats_of(builder, rotations, SHAPE(n2, 2, n1));
}

/* Input i1 * n2 + i2 goes to bin k2 * n1 + k1. Matrices that also rotate save a pass over the signal, and are used
 * where they are small beside it. */
static Primitive *transform_in_two(Builder *builder, Primitive *x, int direction, int64_t bins, int64_t n1) {
    int64_t rows = x->type.shape[ROWS], n2 = x->type.shape[LENGTH] / n1, late = divide_up(bins, n1);
    bool is_last = n2 <= LONGEST_UNSPLIT, rotates = is_last && rows >= ROWS_PER_BIN * n1;
    x = build_transpose(builder, split_axis(builder, x, LENGTH, n1, n2), (int[]){0, 3, 2, 1});
    x = transform_by_matrix(builder, x, direction, n1, rotates);
    if (!rotates) x = complex_product(builder, x, rotations_of(builder, direction, n1, n2));
    if (is_last) {
        x = transform_by_matrix(builder, build_transpose(builder, x, (int[]){0, 3, 1, 2}), direction, late, false);
    } else {
        x = join_axes(builder, build_transpose(builder, x, (int[]){0, 3, 2, 1}), ROWS);
        x = split_axis(builder, transform(builder, x, direction, late), ROWS, rows, n1);
    }
    x = join_axes(builder, build_transpose(builder, x, (int[]){0, 2, 3, 1}), LENGTH);
    return build_slice(builder, x, LENGTH, 0, bins, 1);
}

/* Bluestein's method, for a length without small factors. Since 2 i k = i^2 + k^2 - (k - i)^2, the transform is a
 * convolution between two multiplications by a chirp, and a convolution can be padded to a power of two. */
static Primitive *transform_by_chirp(Builder *builder, Primitive *x, int direction, int64_t bins) {
    int64_t length = x->type.shape[LENGTH], padded = power_of_two_from(2 * length);
    float *chirp = NEW_ARRAY(builder->context, float, 2 * length),
          *filter = NEW_ARRAY(builder->context, float, 2 * padded);
    for (int64_t i = 0; i < length; i++) {
        int64_t mirrored = (padded - i) % padded;
        chirp[i] = cosine_of(angle_of(direction, i * i, 2 * length));
        chirp[length + i] = sine_of(angle_of(direction, i * i, 2 * length));
        filter[i] = filter[mirrored] = chirp[i] / (float)padded;
        filter[padded + i] = filter[padded + mirrored] = -chirp[length + i] / (float)padded;
    }
    Primitive *chirps = floats_of(builder, chirp, SHAPE(2, length));
    Primitive *response = transform(builder, floats_of(builder, filter, SHAPE(1, 2, padded)), -1, padded);
    x = complex_product(builder, x, chirps);
    x = transform(builder, pad_axis(builder, x, LENGTH, 0, padded - length, number_like(builder, x, 0)), -1, padded);
    x = transform(builder, complex_product(builder, x, response), 1, bins);
    return complex_product(builder, x, build_slice(builder, chirps, 1, 0, bins, 1));
}

/* Gives the first so many bins, unscaled. It recurses once for each factor that it splits off. */
static Primitive *transform(Builder *builder, Primitive *x, int direction, int64_t bins) {
    int64_t length = x->type.shape[LENGTH], radix = LARGEST_RADIX;
    while (length % radix) radix--;
    if (length > LONGEST_UNSPLIT && radix > 1) return transform_in_two(builder, x, direction, bins, radix);
    if (length > LONGEST_MATRIX) return transform_by_chirp(builder, x, direction, bins);
    x = build_transpose(builder, split_axis(builder, x, ROWS, x->type.shape[ROWS], 1), (int[]){0, 1, 3, 2});
    return join_axes(builder, transform_by_matrix(builder, x, direction, bins, false), ROWS);
}

static bool type_fourier(Context *context, Node *node) {
    if (!check_dtype(context, node, 0, FLOATS) || !check_rank(context, node, 0, 2, MAX_RANK)) return false;
    node->type = *operand_type(node, 0);
    int64_t *bins = &node->type.shape[node->type.rank - 2], *parts = bins + 1;
    if (*parts > 2)
        return refuse_call(context, node, "the last axis of %s must hold a real part, or that and an imaginary part",
                           operand_shape(context, node, 0));
    *parts = 2;
    return check_extent(context, node, *bins, MAX_TABLE) &&
           (attribute_is_none(node, "bins") || read_integer(context, node, "bins", (Bounds){1, *bins}, bins));
}

static Primitive *lower_fourier(Builder *builder, const Node *node, Primitive *const *operands) {
    static const int swap_last[] = {0, 2, 1};
    int rank = node->type.rank;
    const int64_t *shape = operands[0]->type.shape;
    bool is_inverse = attribute_bool(node, "inverse");
    Primitive *x =
        build_reshape(builder, operands[0], SHAPE(product(shape, rank - 2), shape[rank - 2], shape[rank - 1]));
    x = build_transpose(builder, build_convert(builder, x, DTYPE_FLOAT32), swap_last);
    x = transform(builder, x, is_inverse ? 1 : -1, node->type.shape[rank - 2]);
    if (is_inverse) x = with_number(builder, SCALAR_MULTIPLY, x, 1 / (double)shape[rank - 2]);
    return reshape_to(builder, build_transpose(builder, x, swap_last), &node->type);
}

/* The axes from `axis` on are slid along. Each then counts the windows, and gets a second axis, after all of them, for
 * the place within a window. */
static bool plan_windows(Context *context, const Node *node, Type *type, View *view) {
    const Type *x = operand_type(node, 0);
    int first = 0;
    Integers sizes = {0}, strides = {0};
    if (!read_axis(context, node, x->rank, &first) ||
        !read_integers(context, node, "window_shape", EXTENT_BOUNDS, &sizes) ||
        !read_integers(context, node, "strides", STEP_BOUNDS, &strides) ||
        !check_result_rank(context, node, 2 * x->rank - first))
        return false;
    if (sizes.count != x->rank - first || strides.count != sizes.count)
        return refuse_call(context, node, "needs a window's size and a stride for each of %d axes", x->rank - first);
    *type = *x;
    for (int axis = 0; axis < x->rank; axis++) {
        view->source[axis] = axis;
        view->step[axis] = axis < first ? 1 : strides.values[axis - first];
        if (axis < first) continue;
        int64_t size = sizes.values[axis - first];
        if (size > x->shape[axis])
            return refuse_call(context, node, "a window of %" PRId64 " does not fit %s", size,
                               operand_shape(context, node, 0));
        type->shape[axis] = (x->shape[axis] - size) / view->step[axis] + 1;
        view->source[type->rank] = axis;
        view->step[type->rank] = 1;
        type->shape[type->rank++] = size;
    }
    return true;
}

static bool type_windows(Context *context, Node *node) {
    return plan_windows(context, node, &node->type, &(View){0});
}

static Primitive *lower_windows(Builder *builder, const Node *node, Primitive *const *operands) {
    View view = {0};
    plan_windows(builder->context, node, &(Type){0}, &view);
    return build_view(builder, operands[0], node->type.rank, node->type.shape, &view);
}

static const AttributeDefinition fourier_attributes[] = {
    {"bins", ATTRIBUTE_INTEGER}, {"inverse", ATTRIBUTE_BOOL, BOOLEAN(false)}, {0}};
static const AttributeDefinition window_attributes[] = {{"axis", ATTRIBUTE_INTEGER, ALWAYS_PRINTED},
                                                        {"window_shape", ATTRIBUTE_INTEGERS, ALWAYS_PRINTED},
                                                        {"strides", ATTRIBUTE_INTEGERS, ALWAYS_PRINTED},
                                                        {0}};

const Operator fourier_operators[] = {
    {"fourier", ROW(1, fourier_attributes, NEVER, type_fourier, lower_fourier)},
    {"sliding_window", MOVER(1, window_attributes, type_windows, lower_windows)},
    {0},
};
