/* window.c - ONNX's convolutions, pools and matrix products. */
#include "frontend/onnx/operator.h"

#include "frontend/onnx/lengths.h"
#include "support/integer.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum { MAX_SPACE = 3, MAX_WINDOW_NUMBER = 1 << 24 };

typedef struct {
    int rank;
    const int64_t *extents; /* of the input */
    int64_t kernel[MAX_SPACE], strides[MAX_SPACE], dilations[MAX_SPACE];
    int64_t pads[2 * MAX_SPACE]; /* all the leading sides, then all the trailing ones */
    const char *auto_pad;
} Geometry;

/* Leaves the values alone if the attribute is absent. */
static bool given_list(Importer *importer, const OnnxCall *call, const char *name, int count, int64_t least,
                       int64_t *values) {
    Integers list;
    if (!onnx_integers(importer, call, name, NO_INPUT, &list)) return false;
    if (list.count && list.count != count)
        return import_error(importer, "%s has %d numbers, want %d", name, list.count, count);
    for (int i = 0; i < list.count; i++) {
        values[i] = list.items[i];
        if (values[i] < least || values[i] > MAX_WINDOW_NUMBER)
            return import_error(importer, "%s may not be %" PRId64, name, values[i]);
    }
    return true;
}

static bool geometry_over(Importer *importer, const OnnxCall *call, const Type *x, const Node *weight,
                          Geometry *geometry) {
    int rank = x->rank - 2;
    *geometry = (Geometry){rank, x->shape + 2, .strides = {1, 1, 1}, .dilations = {1, 1, 1},
                           .auto_pad = onnx_string(call, "auto_pad", "NOTSET")};
    if (rank < 1 || rank > MAX_SPACE) return import_unsupported(importer, "%s of rank %d", call->op->name, x->rank);
    if (weight && weight->type.rank != x->rank)
        return import_error(importer, "the weight has rank %d, and the input %d", weight->type.rank, x->rank);
    for (int i = 0; weight && i < rank; i++) geometry->kernel[i] = weight->type.shape[2 + i];
    bool valid = given_list(importer, call, "kernel_shape", rank, 1, geometry->kernel) &&
                 given_list(importer, call, "strides", rank, 1, geometry->strides) &&
                 given_list(importer, call, "dilations", rank, 1, geometry->dilations) &&
                 given_list(importer, call, "pads", 2 * rank, 0, geometry->pads);
    for (int i = 0; valid && i < 2 * rank; i++)
        if (geometry->pads[i] && strcmp(geometry->auto_pad, "NOTSET") != 0)
            return import_error(importer, "pads and auto_pad may not be used together");
    return valid;
}

static bool given_geometry(Importer *importer, const OnnxCall *call, const Node *weight, Geometry *geometry) {
    return geometry_over(importer, call, &call->inputs[0]->type, weight, geometry);
}

static int64_t span(const Geometry *geometry, int axis) {
    return (geometry->kernel[axis] - 1) * geometry->dilations[axis] + 1;
}

static bool pads_to_same(const Geometry *geometry) {
    return strncmp(geometry->auto_pad, "SAME", 4) == 0;
}

static void share_padding(Geometry *geometry, int axis, int64_t total) {
    total = maximum(total, 0);
    geometry->pads[axis] = strcmp(geometry->auto_pad, "SAME_UPPER") == 0 ? total / 2 : total - total / 2;
    geometry->pads[geometry->rank + axis] = total - geometry->pads[axis];
}

/* With a stride, the padding along a run-time length depends on the call, and so is added to the input here. `value` is
 * NaN if no value can stand in for the padding. */
static bool apply_auto_pad(Importer *importer, const OnnxCall *call, Geometry *geometry, double value) {
    for (int i = 0; i < geometry->rank && pads_to_same(geometry); i++) {
        if (geometry->strides[i] > 1 && span(geometry, i) > 1 && import_axis_varies(call->inputs[0], 2 + i)) {
            if (isnan(value))
                return import_refuse_lengths(importer, call->op->name, "with auto_pad and a stride along");
            SamePadding same = {span(geometry, i), geometry->strides[i], strcmp(geometry->auto_pad, "SAME_LOWER") == 0,
                                value};
            if (!(call->inputs[0] = import_pad_to_same(importer, call->inputs[0], 2 + i, same))) return false;
            continue;
        }
        int64_t last_start = round_up(geometry->extents[i], geometry->strides[i]) - geometry->strides[i];
        share_padding(geometry, i, last_start + span(geometry, i) - geometry->extents[i]);
    }
    return true;
}

/* `extra` has the attributes besides the geometry's. */
static Node *call_window(Importer *importer, const char *op, const OnnxCall *call, const Geometry *geometry,
                         const Attribute *extra) {
    Context *context = importer->context;
    int rank = geometry->rank, operand_count = call->input_count > 1 ? 2 : 1, count = 0;
    Attribute attributes[8] = {0};
    attributes[count++] = (Attribute){operand_count == 2 ? "kernel_size" : "pool_size",
                                      literal_integers(context, geometry->kernel, rank)};
    attributes[count++] = (Attribute){"strides", literal_integers(context, geometry->strides, rank)};
    attributes[count++] = (Attribute){"dilation", literal_integers(context, geometry->dilations, rank)};
    attributes[count++] = (Attribute){"padding", literal_integers(context, geometry->pads, 2 * rank)};
    while (extra->name) attributes[count++] = *extra++;
    return import_call(importer, op, call->inputs, operand_count, attributes);
}

static void insert(int64_t *values, int count, int place, int64_t value) {
    memmove(values + place + 1, values + place, (size_t)(count - place) * sizeof *values);
    values[place] = value;
}

/* What a window with a stride of 1 meets along a run-time length. The axis becomes two: the taps, then the windows. */
static Node *gather_taps(Importer *importer, Node *x, int axis, int64_t taps, int64_t dilation) {
    if (!x) return NULL;
    Extent count = extent_sum(import_size_of(x, axis), (Extent){(taps - 1) * dilation}, -1);
    Node *offsets =
        import_with_number(importer, "multiply", import_count_up(importer, taps, DTYPE_INT32, 1), (double)dilation);
    return import_take_checked(
        importer, x,
        import_binary(importer, "add", offsets, import_count_from(importer, (Extent){0}, count, DTYPE_INT32)), axis);
}

/* Just call_window, unless a stored policy names the calls of the form that gathers. In that, the taps along a run-time
 * length get an axis of their own, which the window covers. `padding` is NaN if no value can stand in for it. */
static Node *call_window_with_lengths(Importer *importer, const char *family, const OnnxCall *call,
                                      const Geometry *geometry, const Attribute *extra, double padding) {
    Node *x = call->inputs[0];
    int rank = geometry->rank, axis = 0;
    while (axis < rank && !(import_axis_varies(x, 2 + axis) && geometry->kernel[axis] > 1)) axis++;
    if (!importer->gathers || axis == rank || rank == MAX_SPACE || geometry->strides[axis] != 1 ||
        (isnan(padding) && geometry->pads[axis] + geometry->pads[rank + axis] > 0))
        return call_window(importer, arena_format(importer->context, "%s%dd", family, rank), call, geometry, extra);

    x = import_pad(importer, x, 2 + axis, geometry->pads[axis], geometry->pads[rank + axis], padding);
    Node *inputs[2] = {gather_taps(importer, x, 2 + axis, geometry->kernel[axis], geometry->dilations[axis])};
    if (call->input_count > 1)
        inputs[1] = import_call(importer, "expand_dims", &call->inputs[1], 1, WITH({"axis", INTEGER(3 + axis)}));
    OnnxCall gathered = *call;
    gathered.inputs = inputs;
    Geometry wider = *geometry;
    wider.rank++;
    wider.dilations[axis] = 1;
    wider.pads[axis] = wider.pads[rank + axis] = 0;
    insert(wider.kernel, rank, axis + 1, 1);
    insert(wider.strides, rank, axis, 1);
    insert(wider.dilations, rank, axis, 1);
    insert(wider.pads, 2 * rank, rank + axis, 0);
    insert(wider.pads, 2 * rank + 1, axis, 0);
    Node *y =
        call_window(importer, arena_format(importer->context, "%s%dd", family, wider.rank), &gathered, &wider, extra);
    return import_call(importer, "squeeze", OPERANDS(y), WITH({"axis", LIST(INTEGER(2 + axis))}));
}

static Node *add_bias(Importer *importer, const OnnxCall *call, Node *y) {
    return call->inputs[2] ? import_binary(importer, "nn.bias_add", y, call->inputs[2]) : y;
}

static Node *read_convolution(Importer *importer, const OnnxCall *call) {
    const Node *weight = call->inputs[1];
    Geometry geometry;
    if (!given_geometry(importer, call, weight, &geometry) || !apply_auto_pad(importer, call, &geometry, 0))
        return NULL;
    Node *y = call_window_with_lengths(
        importer, "nn.conv", call, &geometry,
        WITH({"groups", INTEGER(onnx_integer(call, "group", 1))}, {"channels", INTEGER(weight->type.shape[0])}), 0);
    return add_bias(importer, call, y);
}

/* When the total padding is odd, one side gets more. Opset 11 corrected which, and runtimes apply the correction to
 * older models too. If output_shape is longer than the kernel can reach, the extra elements are added at the end. */
static Node *read_transposed_convolution(Importer *importer, const OnnxCall *call) {
    const Node *weight = call->inputs[1];
    Geometry geometry;
    int64_t extra[MAX_SPACE] = {0}, wanted[MAX_SPACE] = {0};
    if (!given_geometry(importer, call, weight, &geometry) ||
        !given_list(importer, call, "output_padding", geometry.rank, 0, extra) ||
        !given_list(importer, call, "output_shape", geometry.rank, 1, wanted))
        return NULL;
    for (int i = 0; i < geometry.rank; i++) {
        if (!wanted[i] && pads_to_same(&geometry)) wanted[i] = geometry.extents[i] * geometry.strides[i];
        if (!wanted[i]) continue;
        int64_t excess = (geometry.extents[i] - 1) * geometry.strides[i] + span(&geometry, i) + extra[i] - wanted[i];
        share_padding(&geometry, i, excess);
        extra[i] += maximum(-excess, 0);
    }
    int64_t groups = onnx_integer(call, "group", 1);
    if (groups < 1 || groups > weight->type.shape[0])
        return import_error(importer, "group may not be %" PRId64, groups);
    Node *y =
        call_window(importer, arena_format(importer->context, "nn.conv%dd_transpose", geometry.rank), call, &geometry,
                    WITH({"groups", INTEGER(groups)}, {"channels", INTEGER(weight->type.shape[1] * groups)},
                         {"output_padding", literal_integers(importer->context, extra, geometry.rank)}));
    return add_bias(importer, call, y);
}

/* Pads x so that every window that ONNX takes lies within it, and no other does. */
static Node *pad_for_windows(Importer *importer, const OnnxCall *call, const Geometry *geometry, Node *x,
                             double value) {
    bool rounds_up = onnx_integer(call, "ceil_mode", 0) && strcmp(geometry->auto_pad, "NOTSET") == 0;
    for (int i = 0; i < geometry->rank; i++) {
        int64_t end = geometry->pads[i] + geometry->extents[i], after = geometry->pads[geometry->rank + i];
        int64_t last_start = round_up(maximum(end + after - span(geometry, i), 0), geometry->strides[i]);
        if (rounds_up && last_start < end) after = last_start + span(geometry, i) - end;
        x = import_pad(importer, x, 2 + i, geometry->pads[i], after, value);
    }
    return x;
}

/* Gives (batch, channels, windows..., taps...). */
static Node *windows_of(Importer *importer, const OnnxCall *call, const Geometry *geometry, Node *x, double padding) {
    int64_t spans[MAX_SPACE];
    for (int i = 0; i < geometry->rank; i++) spans[i] = span(geometry, i);
    x = import_call(importer, "sliding_window", OPERANDS(pad_for_windows(importer, call, geometry, x, padding)),
                    WITH({"axis", INTEGER(2)},
                         {"window_shape", literal_integers(importer->context, spans, geometry->rank)},
                         {"strides", literal_integers(importer->context, geometry->strides, geometry->rank)}));
    for (int i = 0; i < geometry->rank; i++)
        x = import_slice(importer, x, 2 + geometry->rank + i, 0, geometry->kernel[i], geometry->dilations[i]);
    return x;
}

/* The row-major position of each element of a tensor. */
static Node *positions_in(Importer *importer, const Type *type) {
    return import_reshape(importer, import_count_up(importer, type_elements(type), DTYPE_INT32, 0), type->rank,
                          type->shape);
}

/* A NaN is below nothing, and so counts as the greatest. */
static Node *positions_of_maxima(Importer *importer, const OnnxCall *call, const Geometry *geometry,
                                 const Node *maxima) {
    if (onnx_integer(call, "storage_order", 0))
        return import_unsupported(importer, "MaxPool's indices with storage_order=1");
    Node *x = call->inputs[0], *values = windows_of(importer, call, geometry, x, -INFINITY);
    Node *positions = windows_of(importer, call, geometry, positions_in(importer, &x->type), INT32_MAX);
    int first = x->type.rank, end = first + geometry->rank;
    Node *is_lower = import_binary(importer, "less", values, import_reduce(importer, "max", values, first, end));
    positions = import_where(importer, is_lower, import_number(importer, DTYPE_INT32, INT32_MAX), positions);
    positions = import_reduce(importer, "min", positions, first, end);
    return import_cast(importer, import_reshape(importer, positions, first, maxima->type.shape), DTYPE_INT64);
}

static Node *read_unpool(Importer *importer, const OnnxCall *call) {
    Geometry geometry;
    Integers given;
    Type type = call->inputs[0]->type;
    if (!given_geometry(importer, call, NULL, &geometry) || !onnx_integers(importer, call, "output_shape", 2, &given))
        return NULL;
    if (given.count && given.count != type.rank)
        return import_error(importer, "output_shape must have %d numbers", type.rank);
    for (int i = 0; i < geometry.rank; i++)
        type.shape[2 + i] = given.count ? given.items[2 + i]
                                        : (type.shape[2 + i] - 1) * geometry.strides[i] + span(&geometry, i) -
                                              geometry.pads[i] - geometry.pads[geometry.rank + i];
    Node *flat[] = {import_filled(importer, type.dtype, 0, type.rank, type.shape), call->inputs[1], call->inputs[0]};
    for (int i = 0; i < COUNT(flat); i++) flat[i] = import_reshape(importer, flat[i], EXTENTS(-1));
    return import_reshape(importer, import_call(importer, "scatter_elements", flat, COUNT(flat), NULL), type.rank,
                          type.shape);
}

static Node *read_norm_pool(Importer *importer, const OnnxCall *call) {
    Geometry geometry;
    if (!given_geometry(importer, call, NULL, &geometry) || !apply_auto_pad(importer, call, &geometry, 0)) return NULL;
    int64_t exponent = onnx_integer(call, "p", 2);
    call->inputs[0] =
        pad_for_windows(importer, call, &geometry, onnx_power_of_size(importer, call->inputs[0], exponent), 0);
    memset(geometry.pads, 0, sizeof geometry.pads);
    Node *mean = call_window(importer, arena_format(importer->context, "nn.avg_pool%dd", geometry.rank), call,
                             &geometry, &(Attribute){0});
    for (int i = 0; i < geometry.rank; i++)
        mean = import_with_number(importer, "multiply", mean, (double)geometry.kernel[i]);
    return import_with_number(importer, "power", mean, 1 / (double)exponent);
}

/* Adds each tap of each window to its pixel. Those that fall on the padding go to one place past the last pixel. */
static Node *read_columns_to_image(Importer *importer, const OnnxCall *call) {
    Node *x = call->inputs[0];
    Integers extents, block;
    if (!onnx_integers(importer, call, "image_shape", 1, &extents) ||
        !onnx_integers(importer, call, "block_shape", 2, &block))
        return NULL;
    if (extents.count > MAX_SPACE) return import_unsupported(importer, "Col2Im with more than %d axes", MAX_SPACE);
    Type image = {DTYPE_INT32, 2 + extents.count, {1, 1}};
    bool fits = x->type.rank == 3 && block.count == extents.count;
    for (int i = 0; fits && i < extents.count; i++) {
        image.shape[2 + i] = extents.items[i];
        fits = block.items[i] >= 1 && block.items[i] <= MAX_WINDOW_NUMBER;
    }
    if (!fits || type_problem(importer->context, &image))
        return import_error(importer, "image_shape and block_shape do not fit the input");
    Geometry geometry;
    if (!geometry_over(importer, call, &image, NULL, &geometry)) return NULL;
    memcpy(geometry.kernel, block.items, (size_t)block.count * sizeof *block.items);
    int64_t pixels = type_elements(&image);
    Node *places = windows_of(importer, call, &geometry, positions_in(importer, &image), (double)pixels);
    places = import_swap_last_axes(importer, import_reshape(importer, places, EXTENTS(x->type.shape[2], -1)));
    x = places ? import_reshape(importer, x, EXTENTS(x->type.shape[0], -1, type_elements(&places->type))) : NULL;
    if (!x) return NULL;
    places = import_broadcast(importer, import_reshape(importer, places, EXTENTS(-1)), 3, x->type.shape);
    Node *zeros = import_filled(importer, x->type.dtype, 0, EXTENTS(x->type.shape[0], x->type.shape[1], pixels + 1));
    Node *sums = import_call(importer, "scatter_elements", OPERANDS(zeros, places, x),
                             WITH({"axis", INTEGER(2)}, {"reduction", STRING("add")}));
    memcpy(image.shape, x->type.shape, 2 * sizeof *image.shape);
    return import_reshape(importer, import_slice(importer, sums, 2, 0, pixels, 1), image.rank, image.shape);
}

static double pool_padding(const OnnxCall *call) {
    if (!dtypes[call->inputs[0]->type.dtype].is_float) return NAN;
    if (strcmp(call->op->relay, "nn.max_pool") == 0) return -INFINITY;
    return onnx_integer(call, "count_include_pad", 0) ? 0 : NAN;
}

/* With auto_pad, ceil_mode does not change the output's size. Without it, ceil_mode can add a last window that starts
 * past the end of the input. Relay keeps that window, but ONNX drops it. */
static Node *read_pool(Importer *importer, const OnnxCall *call) {
    Geometry geometry;
    if (!given_geometry(importer, call, NULL, &geometry) ||
        !apply_auto_pad(importer, call, &geometry, pool_padding(call)))
        return NULL;
    bool rounds_up = onnx_integer(call, "ceil_mode", 0) && strcmp(geometry.auto_pad, "NOTSET") == 0;
    Attribute extra[3] = {{"ceil_mode", BOOLEAN(rounds_up)}};
    if (onnx_integer(call, "count_include_pad", 0)) extra[1] = (Attribute){"count_include_pad", BOOLEAN(true)};
    if (call->output_count > 1 && call->inputs[0]->extents)
        return import_refuse_lengths(importer, call->op->name, "that gives indices, of a tensor with");
    Node *y = call_window_with_lengths(importer, call->op->relay, call, &geometry, extra, pool_padding(call));
    for (int i = 0; i < geometry.rank && rounds_up && y; i++) {
        if (import_axis_varies(y, 2 + i) && geometry.pads[geometry.rank + i] + geometry.strides[i] > span(&geometry, i))
            return import_refuse_lengths(importer, call->op->name, "whose last window may lie in the padding after");
        int64_t last = y->type.shape[2 + i] - 1;
        if (last * geometry.strides[i] >= geometry.pads[i] + geometry.extents[i])
            y = import_slice(importer, y, 2 + i, 0, last, 1);
    }
    if (y && call->output_count > 1) call->outputs[1] = positions_of_maxima(importer, call, &geometry, y);
    return y;
}

static Node *read_matmul(Importer *importer, const OnnxCall *call) {
    return import_matmul(importer, call->inputs[0], call->inputs[1]);
}

static Node *scale(Importer *importer, Node *x, double factor) {
    if (!x || factor == 1) return x;
    if (!dtypes[x->type.dtype].is_float) return import_unsupported(importer, "Gemm of integers with alpha or beta");
    return import_with_number(importer, "multiply", x, factor);
}

static Node *read_einsum(Importer *importer, const OnnxCall *call) {
    return import_einsum(importer, onnx_string(call, "equation", ""), call->inputs, call->input_count);
}

static Node *read_gemm(Importer *importer, const OnnxCall *call) {
    Node *a = call->inputs[0], *b = call->inputs[1], *c = call->inputs[2];
    if (a->type.rank == 0 || b->type.rank != 2)
        return import_error(importer, "want two matrices, got %s and %s", shape_text(importer->context, &a->type),
                            shape_text(importer->context, &b->type));
    if (onnx_integer(call, "transA", 0) && a->type.rank > 1) a = import_swap_last_axes(importer, a);
    if (!onnx_integer(call, "transB", 0)) b = import_swap_last_axes(importer, b);
    Node *y = scale(importer, import_dense(importer, a, b), onnx_real(call, "alpha", 1));
    double beta = onnx_real(call, "beta", 1);
    return c && beta != 0 ? import_binary(importer, "add", y, scale(importer, c, beta)) : y;
}

// clang-format off
#define GEOMETRY(kernel_is_required) \
    {"auto_pad", ONNX_STRING, "NOTSET VALID SAME_UPPER SAME_LOWER"}, {"dilations", ONNX_INTS}, \
    {"kernel_shape", ONNX_INTS, .required = (kernel_is_required)}, {"pads", ONNX_INTS}, {"strides", ONNX_INTS}
// clang-format on

const OnnxOperator onnx_windows[] = {
    {"AveragePool", 1, 1, read_pool, "nn.avg_pool",
     TAKES(GEOMETRY(true), {"ceil_mode", ONNX_INT}, {"count_include_pad", ONNX_INT})},
    {"Col2Im", 3, 3, read_columns_to_image,
     .attributes = TAKES({"dilations", ONNX_INTS}, {"pads", ONNX_INTS}, {"strides", ONNX_INTS})},
    {"Conv", 2, 3, read_convolution, .attributes = TAKES(GEOMETRY(false), {"group", ONNX_INT})},
    {"ConvTranspose", 2, 3, read_transposed_convolution,
     .attributes =
         TAKES(GEOMETRY(false), {"group", ONNX_INT}, {"output_padding", ONNX_INTS}, {"output_shape", ONNX_INTS})},
    {"Gemm", 2, 3, read_gemm,
     .attributes = TAKES({"alpha", ONNX_FLOAT}, {"beta", ONNX_FLOAT}, {"transA", ONNX_INT}, {"transB", ONNX_INT})},
    {"LpPool", 1, 1, read_norm_pool, .attributes = TAKES(GEOMETRY(true), {"ceil_mode", ONNX_INT}, {"p", ONNX_INT}),
     .is_formula = true},
    {"Einsum", 1, ANY_NUMBER, read_einsum, .attributes = TAKES({"equation", ONNX_STRING, .required = true})},
    {"MatMul", 2, 2, read_matmul},
    {"MaxPool", 1, 1, read_pool, "nn.max_pool",
     TAKES(GEOMETRY(true), {"ceil_mode", ONNX_INT}, {"storage_order", ONNX_INT}), .later_outputs = 1},
    {"MaxUnpool", 2, 3, read_unpool,
     .attributes = TAKES({"kernel_shape", ONNX_INTS, .required = true}, {"pads", ONNX_INTS}, {"strides", ONNX_INTS})},
    {0},
};
