/* pool.c - averages and maxima over windows, which may be sliding, global or adaptive.
 * An average divides by the number of positions (taps) in its window, which varies at the borders. That number is the
 * product of the window's counts on each axis. So the sum is divided one axis at a time, and only an axis whose counts
 * vary needs a vector of them. */
#include "ir/operators/spatial.h"

#include <math.h>
#include <string.h>

/* A row's variant is its number of spatial axes plus these. */
enum { SPACE_MASK = 3, AVERAGE = 4, GLOBAL = 8 };
enum { MAX_POOLED = 1 << 30 }; /* positions, padding included, then fit an int32 */

static bool is_average(const Node *node) {
    return node->op->variant & AVERAGE;
}

static Combiner pool_combiner(const Node *node) {
    return is_average(node) ? COMBINE_ADD : COMBINE_MAXIMUM;
}

static bool read_pooled_image(Context *context, const Node *node, Image *image) {
    if (!check_dtype(context, node, 0, NUMBERS) ||
        !read_image(context, node, "layout", node->op->variant & SPACE_MASK, image))
        return false;
    const char *result_layout = attribute_string(node, "out_layout");
    return !*result_layout || strcmp(result_layout, attribute_string(node, "layout")) == 0 ||
           refuse_call(context, node, "%s differs from %s; add a layout_transform instead",
                       attribute_text(context, node, "out_layout"), attribute_text(context, node, "layout"));
}

/* How many taps of one output fall on positions from `range.low` up to, but not including, `range.high`. */
static int64_t taps_within(const WindowAxis *axis, int64_t output, Bounds range) {
    int64_t start = output * axis->stride - axis->before;
    int64_t first = maximum(divide_up(range.low - start, axis->dilation), 0);
    return maximum(minimum(divide_up(range.high - start, axis->dilation), axis->taps) - first, 0);
}

static int64_t taps_at_borders(const WindowAxis *axis, Bounds range) {
    return minimum(taps_within(axis, 0, range), taps_within(axis, axis->outputs - 1, range));
}

static Bounds counted_range(const Node *node, const Image *image, const Sliding *sliding, int axis) {
    int64_t extent = image->type.shape[axis];
    if (!attribute_bool(node, "count_include_pad")) return (Bounds){0, extent};
    return (Bounds){-sliding->window.axes[axis].before, extent + sliding->after[axis]};
}

static bool plan_sliding(Context *context, const Node *node, Image *image, Sliding *sliding) {
    Type taps = {.dtype = DTYPE_UINT8, .shape = {1}};
    if (!read_pooled_image(context, node, image) ||
        !read_per_axis(context, node, "pool_size", image, STEP_BOUNDS, taps.shape) ||
        !read_sliding(context, node, image, taps.shape, sliding) ||
        !count_outputs(context, node, image, attribute_bool(node, "ceil_mode"), sliding))
        return false;
    for (int i = 1; i <= image->space; i++)
        if (!check_extent(context, node, image->type.shape[i], MAX_POOLED)) return false;
    taps.rank = image->space + 1;
    return check_limits(context, node, &taps);
}

static bool type_sliding(Context *context, Node *node) {
    Image image = {0};
    Sliding sliding = {0};
    if (!plan_sliding(context, node, &image, &sliding)) return false;
    Type result = window_result(&sliding.window, image.type.dtype, image.type.shape[image.space + 1]);
    node->type = type_untransposed(&result, image.axes);
    return true;
}

static bool divides_evenly(const Image *image, const Type *result) {
    for (int i = 1; i <= image->space; i++)
        if (image->type.shape[i] % result->shape[i] != 0) return false;
    return true;
}

static bool plan_adaptive(Context *context, const Node *node, Image *image, Type *result) {
    if (!read_pooled_image(context, node, image)) return false;
    *result = image->type;
    if (node->op->variant & GLOBAL) {
        for (int i = 1; i <= image->space; i++) result->shape[i] = 1;
        return true;
    }
    if (node_attribute(node, "output_size")->count > 0 &&
        !read_per_axis(context, node, "output_size", image, EXTENT_BOUNDS, result->shape))
        return false;
    return divides_evenly(image, result) || check_resampling(context, node, image, result);
}

static bool type_adaptive(Context *context, Node *node) {
    Image image = {0};
    Type result = {0};
    if (!plan_adaptive(context, node, &image, &result)) return false;
    node->type = type_untransposed(&result, image.axes);
    return true;
}

/* Small integers are widened for an average, because their sum would wrap. */
static Primitive *pooled_operand(Builder *builder, const Node *node, const Image *image, Primitive *x) {
    if (is_average(node)) x = build_convert(builder, x, accumulator_dtype(x->type.dtype));
    return build_transpose(builder, x, image->axes);
}

static Primitive *divide_by_counts(Builder *builder, Primitive *sum, int axis, Primitive *counts) {
    Primitive *divisor = along_axis(builder, build_convert(builder, counts, sum->type.dtype), axis, sum->type.rank);
    if (!dtypes[sum->type.dtype].is_float) return build_binary(builder, SCALAR_DIVIDE, sum, divisor);
    return build_binary(builder, SCALAR_MULTIPLY, sum, number_with(builder, SCALAR_DIVIDE, 1, divisor));
}

static Primitive *divide_by_count(Builder *builder, Primitive *sum, int64_t count) {
    return count == 1 ? sum : divide_by_counts(builder, sum, 0, number_like(builder, sum, (double)count));
}

/* Two cases get cheaper primitives: a window that covers its whole axis is a reduction, and a window of one tap is a
 * slice. */
static Primitive *combine_windows(Builder *builder, Combiner combiner, Primitive *x, const Window *window) {
    unsigned whole_axes = 0;
    for (int i = 1; i < window->rank; i++) {
        const WindowAxis *axis = &window->axes[i];
        int64_t extent = x->type.shape[i];
        if (axis->taps > 1 && axis->outputs == 1 && taps_within(axis, 0, (Bounds){0, extent}) == extent)
            whole_axes |= 1U << i;
        else if (axis->taps > 1 || taps_at_borders(axis, (Bounds){0, extent}) == 0)
            return build_pool(builder, combiner, x, window);
    }
    for (int i = 1; i < window->rank; i++)
        if (!(whole_axes >> i & 1)) x = build_slice(builder, x, i, 0, window->axes[i].outputs, window->axes[i].stride);
    return whole_axes ? build_reduce(builder, combiner, x, whole_axes) : x;
}

/* For each output, how many of its taps fall before `position`, which counts from `origin` unless that is NULL. It
 * folds to a table unless the axis is long. */
static Primitive *taps_before(Builder *builder, const WindowAxis *axis, Primitive *origin, int64_t position) {
    Primitive *starts = with_number(builder, SCALAR_MULTIPLY, build_iota(builder, axis->outputs), (double)axis->stride);
    Primitive *room =
        number_with(builder, SCALAR_SUBTRACT, (double)(position + axis->before + axis->dilation - 1), starts);
    if (origin) room = build_binary(builder, SCALAR_ADD, room, origin);
    Primitive *taps = with_number(builder, SCALAR_MAXIMUM, room, 0);
    if (axis->dilation > 1) taps = with_number(builder, SCALAR_DIVIDE, taps, (double)axis->dilation);
    return with_number(builder, SCALAR_MINIMUM, taps, (double)axis->taps);
}

static Primitive *average_windows(Builder *builder, const Node *node, const Primitive *x, const Image *image,
                                  const Sliding *sliding, Primitive *sum) {
    int64_t common_count = 1;
    for (int i = 1; i <= image->space; i++) {
        const WindowAxis *axis = &sliding->window.axes[i];
        Bounds range = counted_range(node, image, sliding, i);
        bool may_overhang = (attribute_bool(node, "ceil_mode") && axis->stride > 1) ||
                            (sliding->after[i] && !attribute_bool(node, "count_include_pad"));
        Primitive *end = may_overhang && type_extent(&x->type, i) ? build_size(builder, x, i, DTYPE_INT32) : NULL;
        if (!end && taps_at_borders(axis, range) == axis->taps) {
            common_count *= axis->taps;
            continue;
        }
        Primitive *skipped = taps_before(builder, axis, NULL, range.low);
        Primitive *reached = taps_before(builder, axis, end, range.high - (end ? x->type.shape[i] : 0));
        Primitive *counts = build_binary(builder, SCALAR_SUBTRACT, reached, skipped);
        sum = divide_by_counts(builder, sum, i, with_number(builder, SCALAR_MAXIMUM, counts, 1));
    }
    return divide_by_count(builder, sum, common_count);
}

/* Along a run-time extent, that is so if it is so at any length. */
static bool may_miss_the_input(const Node *node, const Primitive *x, const Sliding *sliding) {
    for (int i = 1; i < sliding->window.rank; i++) {
        int64_t extent = x->type.shape[i];
        const WindowAxis *axis = &sliding->window.axes[i];
        int64_t overhang = sliding->after[i] + (attribute_bool(node, "ceil_mode") ? axis->stride - 1 : 0);
        if (taps_at_borders(axis, (Bounds){0, extent}) == 0 || (axis->taps > 1 && axis->dilation > extent)) return true;
        if (type_extent(&x->type, i) && (overhang >= window_span(axis) || (axis->before && axis->dilation > 1)))
            return true;
    }
    return false;
}

static Primitive *pool_along_lengths(Builder *builder, const Node *node, Primitive *x, Sliding *sliding) {
    double neutral = is_average(node) ? 0 : -INFINITY; /* which saturates to the lowest integer */
    x = pad_along_lengths(builder, x, sliding, attribute_bool(node, "ceil_mode"), neutral);
    return build_pool(builder, pool_combiner(node), x, &sliding->window);
}

static Primitive *lower_sliding(Builder *builder, const Node *node, Primitive *const *operands) {
    Image image = {0};
    Sliding sliding = {0};
    plan_sliding(builder->context, node, &image, &sliding);
    Primitive *x = pooled_operand(builder, node, &image, operands[0]);
    Primitive *y = slides_along_lengths(x, &sliding)
                       ? pool_along_lengths(builder, node, x, &sliding)
                       : combine_windows(builder, pool_combiner(node), x, &sliding.window);
    const DtypeTraits *traits = &dtypes[node->type.dtype];
    if (is_average(node))
        y = average_windows(builder, node, x, &image, &sliding, y);
    else if (traits->is_float && may_miss_the_input(node, x, &sliding))
        y = with_number(builder, SCALAR_MAXIMUM, y, -traits->largest); /* an empty window's maximum is finite */
    return untranspose(builder, y, image.axes);
}

static Primitive *pool_evenly(Builder *builder, const Node *node, Primitive *x, const Type *result) {
    Window window = {result->rank - 1, {single_tap(result->shape[0])}};
    int64_t count = 1;
    for (int i = 1; i < window.rank; i++) {
        int64_t taps = x->type.shape[i] / result->shape[i];
        window.axes[i] = (WindowAxis){.outputs = result->shape[i], .taps = taps, .stride = taps, .dilation = 1};
        count *= taps;
    }
    Primitive *y = combine_windows(builder, pool_combiner(node), x, &window);
    return is_average(node) ? divide_by_count(builder, y, count) : y;
}

/* Adaptive pooling whose windows differ in length. All the windows are gathered at the greatest length, and their true
 * lengths are written to `counts`. A short window repeats its last position, which does not change a maximum and is
 * masked out of a sum. */
static Primitive *pool_unevenly(Builder *builder, const Node *node, Primitive *x, int axis, int64_t outputs,
                                int32_t *counts) {
    int64_t inputs = x->type.shape[axis], taps = 1;
    for (int64_t output = 0; output < outputs; output++) {
        counts[output] = (int32_t)(divide_up((output + 1) * inputs, outputs) - output * inputs / outputs);
        taps = maximum(taps, counts[output]);
    }
    int32_t *positions = NEW_ARRAY(builder->context, int32_t, outputs *taps);
    uint8_t *is_real = NEW_ARRAY(builder->context, uint8_t, outputs *taps);
    for (int64_t i = 0; i < outputs * taps; i++) {
        int64_t output = i / taps, tap = i % taps;
        positions[i] = (int32_t)(output * inputs / outputs + minimum(tap, counts[output] - 1));
        is_real[i] = tap < counts[output];
    }
    x = take_along(builder, x, axis, table_of(builder, DTYPE_INT32, positions, outputs * taps));
    if (is_average(node)) {
        Primitive *mask = table_of(builder, DTYPE_BOOL, is_real, outputs * taps);
        x = select_or_number(builder, along_axis(builder, mask, axis, x->type.rank), x, 0);
    }
    x = split_axis(builder, x, axis, outputs, taps);
    return join_axes(builder, build_reduce(builder, pool_combiner(node), x, 1U << (axis + 1)), axis);
}

static Primitive *lower_adaptive(Builder *builder, const Node *node, Primitive *const *operands) {
    Image image = {0};
    Type result = {0};
    plan_adaptive(builder->context, node, &image, &result);
    Primitive *x = pooled_operand(builder, node, &image, operands[0]);
    if (divides_evenly(&image, &result))
        return untranspose(builder, pool_evenly(builder, node, x, &result), image.axes);
    int32_t *counts[MAX_WINDOW_RANK] = {0};
    for (int i = 1; i <= image.space; i++) {
        if (result.shape[i] == image.type.shape[i]) continue;
        counts[i] = NEW_ARRAY(builder->context, int32_t, result.shape[i]);
        x = pool_unevenly(builder, node, x, i, result.shape[i], counts[i]);
    }
    for (int i = 1; i <= image.space && is_average(node); i++)
        if (counts[i]) x = divide_by_counts(builder, x, i, table_of(builder, DTYPE_INT32, counts[i], result.shape[i]));
    return untranspose(builder, x, image.axes);
}

// clang-format off
#define LAYOUTS(space) {"layout", ATTRIBUTE_STRING, LAYOUT_##space}, {"out_layout", ATTRIBUTE_STRING, STRING("")}
#define SLIDING(space)                                                                                                 \
    {"pool_size", ATTRIBUTE_INTEGERS, ALWAYS_PRINTED}, {"strides", ATTRIBUTE_INTEGERS, ONES_##space},                  \
    {"dilation", ATTRIBUTE_INTEGERS, ONES_##space}, {"padding", ATTRIBUTE_INTEGERS, ZEROS_##space}, LAYOUTS(space),    \
    {"ceil_mode", ATTRIBUTE_BOOL, BOOLEAN(false)}
#define AVERAGING(space) SLIDING(space), {"count_include_pad", ATTRIBUTE_BOOL, BOOLEAN(false)}
#define ADAPTIVE(space) {"output_size", ATTRIBUTE_INTEGERS, EMPTY_LIST}, LAYOUTS(space)

static const AttributeDefinition
    max_1d[] = {SLIDING(1), {0}}, average_1d[] = {AVERAGING(1), {0}}, adaptive_1d[] = {ADAPTIVE(1), {0}},
    max_2d[] = {SLIDING(2), {0}}, average_2d[] = {AVERAGING(2), {0}}, adaptive_2d[] = {ADAPTIVE(2), {0}},
    max_3d[] = {SLIDING(3), {0}}, average_3d[] = {AVERAGING(3), {0}}, adaptive_3d[] = {ADAPTIVE(3), {0}},
    global_2d[] = {LAYOUTS(2), {0}};
// clang-format on

const Operator pool_operators[] = {
    {"nn.max_pool1d", ROW(1, max_1d, FOLLOW, type_sliding, lower_sliding), .variant = 1},
    {"nn.max_pool2d", ROW(1, max_2d, FOLLOW, type_sliding, lower_sliding), .variant = 2},
    {"nn.max_pool3d", ROW(1, max_3d, FOLLOW, type_sliding, lower_sliding), .variant = 3},
    {"nn.avg_pool1d", ROW(1, average_1d, FOLLOW, type_sliding, lower_sliding), .variant = 1 | AVERAGE},
    {"nn.avg_pool2d", ROW(1, average_2d, FOLLOW, type_sliding, lower_sliding), .variant = 2 | AVERAGE},
    {"nn.avg_pool3d", ROW(1, average_3d, FOLLOW, type_sliding, lower_sliding), .variant = 3 | AVERAGE},
    {"nn.global_max_pool2d", ROW(1, global_2d, FOLLOW, type_adaptive, lower_adaptive), .variant = 2 | GLOBAL},
    {"nn.global_avg_pool2d", ROW(1, global_2d, NEVER, type_adaptive, lower_adaptive), .variant = 2 | GLOBAL | AVERAGE},
    {"nn.adaptive_max_pool1d", ROW(1, adaptive_1d, FOLLOW, type_adaptive, lower_adaptive), .variant = 1},
    {"nn.adaptive_max_pool2d", ROW(1, adaptive_2d, FOLLOW, type_adaptive, lower_adaptive), .variant = 2},
    {"nn.adaptive_max_pool3d", ROW(1, adaptive_3d, FOLLOW, type_adaptive, lower_adaptive), .variant = 3},
    {"nn.adaptive_avg_pool1d", ROW(1, adaptive_1d, NEVER, type_adaptive, lower_adaptive), .variant = 1 | AVERAGE},
    {"nn.adaptive_avg_pool2d", ROW(1, adaptive_2d, NEVER, type_adaptive, lower_adaptive), .variant = 2 | AVERAGE},
    {"nn.adaptive_avg_pool3d", ROW(1, adaptive_3d, NEVER, type_adaptive, lower_adaptive), .variant = 3 | AVERAGE},
    {0},
};
