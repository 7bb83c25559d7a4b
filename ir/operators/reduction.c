/* reduction.c - operators that combine the elements along some axes. A row's variant is its combiner. */
#include "ir/operators/formulas.h"

static bool read_reduced_axes(Context *context, const Node *node, unsigned *bits) {
    int rank = operand_type(node, 0)->rank;
    unsigned all = (1U << rank) - 1;
    bool excludes = attribute_bool(node, "exclude");
    Integers axes = {0};
    if (attribute_is_none(node, "axis")) {
        if (excludes) return refuse_call(context, node, "exclude=True needs a list of axes");
    } else if (!read_axes(context, node, "axis", rank, &axes)) {
        return false;
    }
    *bits = excludes || axes.count == 0 ? all & ~axis_bits(&axes) : axis_bits(&axes);
    return true;
}

static unsigned reduced_axes(Builder *builder, const Node *node) {
    unsigned axes = 0;
    read_reduced_axes(builder->context, node, &axes);
    return axes;
}

static bool type_reduction(Context *context, Node *node, unsigned allowed) {
    const Type *x = operand_type(node, 0);
    unsigned axes = 0;
    if (!check_one_dtype(context, node, allowed) || !read_reduced_axes(context, node, &axes)) return false;
    node->type = (Type){.dtype = x->dtype};
    for (int i = 0; i < x->rank; i++) {
        if (!(axes >> i & 1))
            node->type.shape[node->type.rank++] = x->shape[i];
        else if (attribute_bool(node, "keepdims"))
            node->type.shape[node->type.rank++] = 1;
    }
    return true;
}

static bool type_arithmetic(Context *context, Node *node) {
    return type_reduction(context, node, NUMBERS);
}

static bool type_extreme(Context *context, Node *node) {
    return type_reduction(context, node, ANY_DTYPE);
}

static bool type_logical(Context *context, Node *node) {
    return type_reduction(context, node, BOOLS);
}

static bool type_variance(Context *context, Node *node) {
    return type_arithmetic(context, node) &&
           (broadcasts_to(operand_type(node, 1), operand_type(node, 0)) ||
            refuse_call(context, node, "the mean, %s, does not broadcast to %s", operand_shape(context, node, 1),
                        operand_shape(context, node, 0)));
}

static bool type_position(Context *context, Node *node) {
    if (!type_extreme(context, node)) return false;
    node->type.dtype = DTYPE_INT32;
    return check_extent(context, node, type_elements(operand_type(node, 0)) / type_elements(&node->type), INT32_MAX);
}

static bool type_running(Context *context, Node *node) {
    const Type *x = operand_type(node, 0);
    int axis = 0;
    bool flattens = attribute_is_none(node, "axis");
    if (!flattens && !read_axis(context, node, x->rank, &axis)) return false;
    node->type = flattens ? type_make(x->dtype, SHAPE(type_elements(x))) : *x;
    node->type.dtype = attribute_dtype(node, "dtype", x->dtype);
    return node->type.dtype != DTYPE_BOOL || refuse_call(context, node, "a bool cannot hold a sum; give a dtype");
}

static Primitive *lower_reduction(Builder *builder, const Node *node, Primitive *const *operands) {
    unsigned axes = reduced_axes(builder, node);
    return reshape_to(builder, build_reduce(builder, node->op->variant, as_number(builder, operands[0]), axes),
                      &node->type);
}

/* The sum of 64-bit integers may not fit one, though their mean does. So their high and low halves are summed apart,
 * and divided as two digits are in long division. That rounds toward zero once both digits have the same sign. */
static Primitive *mean_by_halves(Builder *builder, Primitive *x, unsigned axes) {
    const double base = 0x1p32;
    Primitive *count = count_in_call(builder, x, axes, x->type.dtype);
    Primitive *high = build_reduce(builder, COMBINE_ADD, with_number(builder, SCALAR_SHIFT_RIGHT, x, 32), axes);
    Primitive *low = build_reduce(builder, COMBINE_ADD, with_number(builder, SCALAR_AND, x, base - 1), axes);
    high = build_binary(builder, SCALAR_ADD, high, with_number(builder, SCALAR_SHIFT_RIGHT, low, 32));
    low = with_number(builder, SCALAR_AND, low, base - 1);

    Primitive *borrow = build_convert(builder, with_number(builder, SCALAR_LESS, high, 0), x->type.dtype);
    high = build_binary(builder, SCALAR_ADD, high, borrow);
    Primitive *rest =
        build_binary(builder, SCALAR_SUBTRACT, build_binary(builder, SCALAR_REMAINDER, high, count), borrow);
    low = build_binary(builder, SCALAR_ADD, with_number(builder, SCALAR_MULTIPLY, rest, base), low);
    high = with_number(builder, SCALAR_MULTIPLY, build_binary(builder, SCALAR_DIVIDE, high, count), base);
    return build_binary(builder, SCALAR_ADD, high, build_binary(builder, SCALAR_DIVIDE, low, count));
}

/* False of smaller integers that were widened for the sake of the sum. */
static bool fills_64_bits(const Primitive *x) {
    if (x->type.dtype != DTYPE_INT64 && x->type.dtype != DTYPE_UINT64) return false;
    if (x->kind != PRIMITIVE_MAP || x->op != SCALAR_CONVERT) return true;
    const DtypeTraits *source = &dtypes[x->operands[0]->type.dtype];
    return source->is_float || source->bytes == 8 || x->type.dtype == DTYPE_UINT64;
}

static Primitive *lower_mean(Builder *builder, const Node *node, Primitive *const *operands) {
    Primitive *x = operands[0];
    unsigned axes = reduced_axes(builder, node);
    Primitive *mean = fills_64_bits(x) ? mean_by_halves(builder, x, axes) : mean_over(builder, x, axes);
    return reshape_to(builder, mean, &node->type);
}

static Primitive *lower_variance(Builder *builder, const Node *node, Primitive *const *operands) {
    unsigned axes = reduced_axes(builder, node);
    Primitive *squares = square_of(builder, build_binary(builder, SCALAR_SUBTRACT, operands[0], operands[1]));
    int64_t count = reduced_count(&squares->type, axes) - attribute_bool(node, "unbiased");
    return reshape_to(builder, sum_divided(builder, squares, axes, count), &node->type);
}

/* A NaN counts as the extreme, as in NumPy. */
static Primitive *lower_position(Builder *builder, const Node *node, Primitive *const *operands) {
    unsigned axes = reduced_axes(builder, node);
    Primitive *x = as_number(builder, operands[0]);
    Primitive *is_extreme = build_binary(builder, SCALAR_EQUAL, x, build_reduce(builder, node->op->variant, x, axes));
    if (dtypes[x->type.dtype].is_float)
        is_extreme = build_binary(builder, SCALAR_OR, is_extreme, build_binary(builder, SCALAR_NOT_EQUAL, x, x));
    Type within = x->type;
    for (int i = 0; i < within.rank; i++)
        if (!(axes >> i & 1)) within.shape[i] = 1;
    int64_t count = type_elements(&within);
    bool wants_last = attribute_bool(node, "select_last_index");
    Primitive *positions = reshape_to(builder, build_iota(builder, count), &within);
    positions = select_or_number(builder, is_extreme, positions, wants_last ? 0 : (double)(count - 1));
    return reshape_to(builder, build_reduce(builder, wants_last ? COMBINE_MAXIMUM : COMBINE_MINIMUM, positions, axes),
                      &node->type);
}

static Primitive *lower_running(Builder *builder, const Node *node, Primitive *const *operands) {
    int axis = attribute_is_none(node, "axis") ? 0 : node_axis(node, node->type.rank);
    Primitive *x = build_convert(builder, operands[0], dtype_widened(node->type.dtype));
    Primitive *sums = build_scan(builder, node->op->variant, reshape_to(builder, x, &node->type), axis);
    if (!attribute_bool(node, "exclusive")) return sums;
    sums = pad_axis(builder, sums, axis, 1, 0, number_like(builder, sums, node->op->variant == COMBINE_MULTIPLY));
    return build_slice(builder, sums, axis, 0, node->type.shape[axis], 1);
}

// clang-format off
#define AXES {"axis", ATTRIBUTE_INTEGERS}, {"keepdims", ATTRIBUTE_BOOL, BOOLEAN(false)}
#define EXCLUDE {"exclude", ATTRIBUTE_BOOL, BOOLEAN(false)}
// clang-format on

static const AttributeDefinition reducing[] = {AXES, EXCLUDE, {0}};
static const AttributeDefinition varying[] = {AXES, EXCLUDE, {"unbiased", ATTRIBUTE_BOOL, BOOLEAN(false)}, {0}};
static const AttributeDefinition finding[] = {
    AXES, {"select_last_index", ATTRIBUTE_BOOL, BOOLEAN(false)}, EXCLUDE, {0}};
static const AttributeDefinition scanning[] = {
    {"axis", ATTRIBUTE_INTEGER}, {"dtype", ATTRIBUTE_DTYPE, STRING("")}, {"exclusive", ATTRIBUTE_BOOL}, {0}};

const Operator reduction_operators[] = {
    {"sum", ROW(1, reducing, NEVER, type_arithmetic, lower_reduction), .variant = COMBINE_ADD},
    {"prod", ROW(1, reducing, NEVER, type_arithmetic, lower_reduction), .variant = COMBINE_MULTIPLY},
    {"max", ROW(1, reducing, FOLLOW, type_extreme, lower_reduction), .variant = COMBINE_MAXIMUM},
    {"min", ROW(1, reducing, FOLLOW, type_extreme, lower_reduction), .variant = COMBINE_MINIMUM},
    {"any", ROW(1, reducing, NEVER, type_logical, lower_reduction), .variant = COMBINE_MAXIMUM},
    {"all", ROW(1, reducing, NEVER, type_logical, lower_reduction), .variant = COMBINE_MINIMUM},
    {"mean", ROW(1, reducing, NEVER, type_arithmetic, lower_mean)},
    {"variance", ROW(2, varying, NEVER, type_variance, lower_variance)},
    {"argmax", ROW(1, finding, FOLLOW, type_position, lower_position), .variant = COMBINE_MAXIMUM},
    {"argmin", ROW(1, finding, FOLLOW, type_position, lower_position), .variant = COMBINE_MINIMUM},
    {"cumsum", ROW(1, scanning, NEVER, type_running, lower_running), .variant = COMBINE_ADD,
     .attribute_class = "relay.attrs.ScanopAttrs"},
    {"cumprod", ROW(1, scanning, NEVER, type_running, lower_running), .variant = COMBINE_MULTIPLY,
     .attribute_class = "relay.attrs.ScanopAttrs"},
    {0},
};
