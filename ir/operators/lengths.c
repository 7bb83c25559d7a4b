/* lengths.c - the operators that turn a run-time extent (ir/extent.h) into a number, and a number into an extent. */
#include "ir/length.h"
#include "ir/operators/formulas.h"
#include "ir/symbolic.h"

static bool read_own_axis(Context *context, const Node *node, int *axis) {
    int64_t given = 0;
    bool is_valid = read_integer(context, node, "axis", (Bounds){0, operand_type(node, 0)->rank - 1}, &given);
    *axis = (int)given;
    return is_valid;
}

static bool type_length_of(Context *context, Node *node) {
    node->type = (Type){.dtype = DTYPE_INT64};
    return read_own_axis(context, node, &(int){0});
}

static Primitive *lower_length_of(Builder *builder, const Node *node, Primitive *const *operands) {
    return build_size(builder, operands[0], (int)attribute_integer(node, "axis"), DTYPE_INT64);
}

static bool type_limit(Context *context, Node *node) {
    int axis = 0;
    if (!read_own_axis(context, node, &axis) || !check_scalar(context, node, 1)) return false;
    const Extent *limit = node_symbols(context, node->operands[1]);
    if (!limit) return refuse_call(context, node, "the limit must be a sum of run-time lengths and constants");
    if (!extent_is_small(limit))
        return refuse_call(context, node, "the limit %s is out of range", extent_text(context, limit));
    int64_t start = 0, step = 1;
    if (!read_integer(context, node, "start", (Bounds){0, MOST_BOUND}, &start) ||
        !read_integer(context, node, "step", STEP_BOUNDS, &step))
        return false;
    Type type = node_type(node->operands[0]);
    Extent room = extent_sum(type_size(&type, axis), (Extent){step - start - 1}, 1);
    bool is_counted = extent_divide_down(&room, step);
    Extent spare = extent_sum(room, *limit, -1);
    if (!is_counted || extent_least(&spare) < 0 || extent_most(limit) < LEAST_BOUND)
        return refuse_call(context, node, "%s does not always lie within axis %d of %s", extent_text(context, limit),
                           axis, extents_text(context, &type, false));
    if (extent_may_shrink(limit))
        return refuse_call(context, node, "%s shrinks as a length grows", extent_text(context, limit));
    node->type = *operand_type(node, 0);
    node->type.shape[axis] = extent_most(limit);
    return true;
}

static Primitive *lower_limit(Builder *builder, const Node *node, Primitive *const *operands) {
    int axis = (int)attribute_integer(node, "axis");
    int64_t start = attribute_integer(node, "start"), step = attribute_integer(node, "step");
    Primitive *x = operands[0];
    if (start || step > 1) x = build_slice(builder, x, axis, start, node->type.shape[axis], step);
    return build_limit(builder, x, axis, node_symbols(builder->context, node->operands[1]));
}

static bool type_take(Context *context, Node *node) {
    return read_own_axis(context, node, &(int){0}) && operator_named("take")->type_rule(context, node);
}

static Primitive *lower_take(Builder *builder, const Node *node, Primitive *const *operands) {
    Primitive *index = as_signed_index(builder, operands[1]);
    Primitive *size = build_size(builder, operands[0], (int)attribute_integer(node, "axis"), index->type.dtype);
    Primitive *from_end = build_binary(builder, SCALAR_ADD, index, size);
    index = build_select(builder, with_number(builder, SCALAR_LESS, index, 0), from_end, index);
    Primitive *is_before = with_number(builder, SCALAR_LESS, index, 0);
    Primitive *is_bad =
        build_binary(builder, SCALAR_OR, is_before, build_binary(builder, SCALAR_LESS_EQUAL, size, index));
    return operator_named("take")->lower(builder, node,
                                         (Primitive *[]){operands[0], build_check(builder, index, is_bad, NULL)});
}

static const AttributeDefinition axis_attributes[] = {{"axis", ATTRIBUTE_INTEGER, INTEGER(0), ALWAYS_PRINTED}, {0}};

static const AttributeDefinition limit_attributes[] = {{"axis", ATTRIBUTE_INTEGER, INTEGER(0), ALWAYS_PRINTED},
                                                       {"start", ATTRIBUTE_INTEGER, INTEGER(0)},
                                                       {"step", ATTRIBUTE_INTEGER, INTEGER(1)},
                                                       {0}};

/* Those of `take`, whose rules it borrows. */
static const AttributeDefinition take_attributes[] = {{"axis", ATTRIBUTE_INTEGER, INTEGER(0), ALWAYS_PRINTED},
                                                      {"batch_dims", ATTRIBUTE_INTEGER, INTEGER(0)},
                                                      {"mode", ATTRIBUTE_STRING, STRING("clip")},
                                                      {0}};

const Operator length_operators[] = {
    {"length.of", ROW(1, axis_attributes, NONE, type_length_of, lower_length_of), .moves_data = true,
     .knows_lengths = true},
    {"length.limit", MOVER(2, limit_attributes, type_limit, lower_limit), .knows_lengths = true},
    {"length.take", MOVER(2, take_attributes, type_take, lower_take), .knows_lengths = true},
    {0},
};
