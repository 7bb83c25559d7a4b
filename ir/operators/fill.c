/* fill.c - operators that make a tensor from a scalar or a shape. A fill is a broadcast, so it takes no memory. */
#include "ir/lower.h"
#include "ir/operators/formulas.h"

#include <math.h>

enum { START, STOP, STEP }; /* the operands of arange */

static bool type_filled(Context *context, Node *node) {
    return check_given(context, node, "dtype") &&
           read_shape(context, node, "shape", attribute_dtype(node, "dtype", DTYPE_NONE), &node->type);
}

static bool type_full(Context *context, Node *node) {
    return check_scalar(context, node, 0) &&
           read_shape(context, node, "shape", attribute_dtype(node, "dtype", operand_type(node, 0)->dtype),
                      &node->type);
}

static bool type_full_like(Context *context, Node *node) {
    return check_scalar(context, node, 1) && type_unchanged(context, node);
}

/* The row's variant is the value. */
static Primitive *lower_filled(Builder *builder, const Node *node, Primitive *const *operands) {
    (void)operands;
    return broadcast_to(builder, build_number(builder, node->type.dtype, node->op->variant), &node->type);
}

static Primitive *lower_full(Builder *builder, const Node *node, Primitive *const *operands) {
    return broadcast_to(builder, as_scalar(builder, operands[node->operand_count - 1], node->type.dtype), &node->type);
}

static bool type_arange(Context *context, Node *node) {
    double values[3] = {0};
    for (int i = 0; i < COUNT(values); i++) {
        if (!check_scalar(context, node, i)) return false;
        const Tensor *value = evaluate_node(context, node->operands[i]);
        if (!value) return refuse_call(context, node, "operand %d must be a constant, since it sets the shape", i + 1);
        values[i] = tensor_real(value, 0);
    }
    if (!check_given(context, node, "dtype")) return false;
    double count = ceil((values[STOP] - values[START]) / values[STEP]);
    if (values[STEP] == 0 || !(count >= 1))
        return refuse_call(context, node, "no steps lead from the start to the stop");
    if (count > INT32_MAX) return refuse_call(context, node, "the steps are over the limit of %d", INT32_MAX);
    node->type = type_make(attribute_dtype(node, "dtype", DTYPE_NONE), SHAPE((int64_t)count));
    return node->type.dtype != DTYPE_BOOL || refuse_call(context, node, "a bool cannot hold a range");
}

static Primitive *lower_arange(Builder *builder, const Node *node, Primitive *const *operands) {
    Dtype dtype = accumulator_dtype(node->type.dtype);
    bool has_fractions = dtypes[operands[START]->type.dtype].is_float || dtypes[operands[STEP]->type.dtype].is_float;
    if (has_fractions && !dtypes[dtype].is_float) dtype = DTYPE_FLOAT32;
    Primitive *steps = build_convert(builder, build_iota(builder, node->type.shape[0]), dtype);
    Primitive *offsets = build_binary(builder, SCALAR_MULTIPLY, steps, as_scalar(builder, operands[STEP], dtype));
    return build_binary(builder, SCALAR_ADD, offsets, as_scalar(builder, operands[START], dtype));
}

static bool type_shape_of(Context *context, Node *node) {
    node->type = type_make(attribute_dtype(node, "dtype", DTYPE_NONE), SHAPE(operand_type(node, 0)->rank));
    return check_given(context, node, "dtype") && check_rank(context, node, 0, 1, MAX_RANK);
}

static Primitive *lower_shape_of(Builder *builder, const Node *node, Primitive *const *operands) {
    return build_constant(builder, tensor_of_integers(builder->context, node->type, operands[0]->type.shape));
}

static const AttributeDefinition fill_attributes[] = {
    {"shape", ATTRIBUTE_INTEGERS, ALWAYS_PRINTED}, {"dtype", ATTRIBUTE_DTYPE, STRING("")}, {0}};
static const AttributeDefinition shape_attributes[] = {{"dtype", ATTRIBUTE_DTYPE, STRING("")}, {0}};

/* The first three repeat the operands, and are not read. */
static const AttributeDefinition arange_attributes[] = {
    {"start", ATTRIBUTE_ANY, ALWAYS_PRINTED},
    {"stop", ATTRIBUTE_ANY, ALWAYS_PRINTED},
    {"step", ATTRIBUTE_ANY, ALWAYS_PRINTED},
    {"dtype", ATTRIBUTE_DTYPE, ALWAYS_PRINTED},
    {0},
};

const Operator fill_operators[] = {
    {"zeros", MOVER(0, fill_attributes, type_filled, lower_filled), .variant = 0},
    {"ones", MOVER(0, fill_attributes, type_filled, lower_filled), .variant = 1},
    {"full", MOVER(1, fill_attributes, type_full, lower_full)},
    {"zeros_like", MOVER(1, NULL, type_unchanged, lower_filled), .variant = 0},
    {"ones_like", MOVER(1, NULL, type_unchanged, lower_filled), .variant = 1},
    {"full_like", MOVER(2, NULL, type_full_like, lower_full)},
    {"arange", ROW(3, arange_attributes, NEVER, type_arange, lower_arange)},
    {"shape_of", MOVER(1, shape_attributes, type_shape_of, lower_shape_of)},
    {0},
};
