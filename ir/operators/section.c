/* section.c - cut sections out of a tensor, and join sections into one. */
#include "ir/operators/formulas.h"

enum { MAX_CUTS = 1024 }; /* each field of a split carries the whole list */
enum { ON_OLD_AXIS, ON_NEW_AXIS };

static bool check_parts(Context *context, const Node *node, int axis) {
    for (int i = 1; i < node->operand_count; i++) {
        Type part = *operand_type(node, i);
        if (node->op->variant == ON_OLD_AXIS) part.shape[axis] = operand_type(node, 0)->shape[axis];
        if (!shape_equal(&part, operand_type(node, 0)))
            return refuse_call(context, node, "shapes %s and %s cannot be joined on axis %d",
                               operand_shape(context, node, 0), operand_shape(context, node, i), axis);
    }
    return check_one_dtype(context, node, ANY_DTYPE);
}

static bool type_join(Context *context, Node *node) {
    if (node->operand_count == 0) return refuse_call(context, node, "the tuple is empty");
    const Type *first = operand_type(node, 0);
    bool adds_axis = node->op->variant == ON_NEW_AXIS;
    int axis = 0;
    if (!read_axis(context, node, first->rank + adds_axis, &axis) || !check_parts(context, node, axis)) return false;
    node->type = type_make(first->dtype, axis, first->shape);
    node->type.shape[node->type.rank++] = 0;
    for (int i = 0; i < node->operand_count; i++)
        node->type.shape[axis] += adds_axis ? 1 : operand_type(node, i)->shape[axis];
    append_extents(&node->type, first, axis + !adds_axis, first->rank);
    return true;
}

static Primitive *lower_concatenate(Builder *builder, const Node *node, Primitive *const *operands) {
    return build_concatenate(builder, operands, node->operand_count, node_axis(node, node->type.rank));
}

static Primitive *lower_stack(Builder *builder, const Node *node, Primitive *const *operands) {
    Type layer = node->type;
    layer.shape[node_axis(node, layer.rank)] = 1;
    Primitive **layers = NEW_ARRAY(builder->context, Primitive *, node->operand_count);
    for (int i = 0; i < node->operand_count; i++) layers[i] = reshape_to(builder, operands[i], &layer);
    return lower_concatenate(builder, node, layers);
}

static const char cuts_name[] = "indices_or_sections";

static int split_fields(const Node *node) {
    const Literal *cuts = node_attribute(node, cuts_name);
    return cuts->kind == LITERAL_LIST ? cuts->count + 1 : (int)cuts->integer;
}

static bool check_cuts(Context *context, const Node *node, int axis) {
    const Literal *cuts = node_attribute(node, cuts_name);
    int64_t extent = operand_type(node, 0)->shape[axis], sections = 1, previous = 0;
    if (cuts->kind != LITERAL_LIST)
        return read_integer(context, node, cuts_name, (Bounds){1, MAX_NODES}, &sections) &&
               (extent % sections == 0 ||
                refuse_call(context, node, "axis %d of %s does not divide into %" PRId64 " sections", axis,
                            operand_shape(context, node, 0), sections));
    if (cuts->count > MAX_CUTS)
        return refuse_call(context, node, "%d cut points are over the limit of %d", cuts->count, MAX_CUTS);
    for (const Literal *cut = cuts->items; cut != cuts->items + cuts->count; previous = cut++->integer)
        if (cut->kind != LITERAL_INTEGER || cut->integer <= previous || cut->integer >= extent)
            return refuse_call(context, node, "%s must be rising cut points inside axis %d of %s",
                               attribute_text(context, node, cuts_name), axis, operand_shape(context, node, 0));
    return true;
}

/* Where a field begins; for the one after the last, the extent. */
static int64_t field_start(const Node *node, int axis, int field) {
    const Literal *cuts = node_attribute(node, cuts_name);
    int64_t extent = operand_type(node, 0)->shape[axis];
    if (cuts->kind != LITERAL_LIST) return extent / cuts->integer * field;
    if (field == 0) return 0;
    return field <= cuts->count ? cuts->items[field - 1].integer : extent;
}

static bool type_split(Context *context, Node *node) {
    int axis = 0;
    node->type = *operand_type(node, 0);
    if (!read_axis(context, node, node->type.rank, &axis) || !check_cuts(context, node, axis)) return false;
    int field = (int)clamp(node->field, 0, split_fields(node) - 1); /* the caller refuses any other */
    node->type.shape[axis] = field_start(node, axis, field + 1) - field_start(node, axis, field);
    return true;
}

static Primitive *lower_split(Builder *builder, const Node *node, Primitive *const *operands) {
    int axis = node_axis(node, node->type.rank);
    return build_slice(builder, operands[0], axis, field_start(node, axis, node->field), node->type.shape[axis], 1);
}

enum { BY_END, BY_SIZE };

typedef struct {
    Integers begin, end, strides, axes;
    int mode;
} Slicing;

static bool read_slicing(Context *context, const Node *node, Slicing *slicing) {
    static const char *const modes[] = {[BY_END] = "end", [BY_SIZE] = "size", NULL};
    int rank = operand_type(node, 0)->rank;
    if (!read_integers(context, node, "begin", ANY_INTEGER, &slicing->begin) ||
        !read_integers(context, node, "end", ANY_INTEGER, &slicing->end) ||
        !read_choice(context, node, "slice_mode", modes, &slicing->mode))
        return false;
    if (slicing->mode == BY_END && !attribute_is_none(node, "strides") &&
        !read_integers(context, node, "strides", ANY_INTEGER, &slicing->strides))
        return false;
    if (attribute_is_none(node, "axes")) {
        for (int i = 0; i < rank; i++) slicing->axes.values[slicing->axes.count++] = i;
    } else if (!read_axes(context, node, "axes", rank, &slicing->axes)) {
        return false;
    }
    /* TVM prints strides=[1] by default, even for a scalar. */
    return maximum(maximum(slicing->begin.count, slicing->end.count), slicing->strides.count - 1) <=
               slicing->axes.count ||
           refuse_call(context, node, "begin, end and strides have more numbers than the %d axes to slice of %s",
                       slicing->axes.count, operand_shape(context, node, 0));
}

/* Entry i of a list of bounds, as a position from just before the axis to just after it. */
static int64_t slice_bound(const Integers *bounds, int i, int64_t extent, bool is_backward, int64_t if_missing) {
    int64_t bound = i < bounds->count ? bounds->values[i] : if_missing;
    return clamp(bound < 0 ? bound + extent : bound, -is_backward, extent - is_backward);
}

static bool plan_slice(Context *context, const Node *node, Type *type, View *view) {
    Slicing slicing = {0};
    if (!read_slicing(context, node, &slicing)) return false;
    *type = *operand_type(node, 0);
    for (int axis = 0; axis < type->rank; axis++) {
        view->source[axis] = axis;
        view->step[axis] = 1;
    }
    for (int i = 0; i < slicing.axes.count; i++) {
        int axis = (int)slicing.axes.values[i];
        int64_t extent = type->shape[axis];
        int64_t step = i < slicing.strides.count ? clamp(slicing.strides.values[i], -extent, extent) : 1;
        if (step == 0)
            return refuse_call(context, node, "%s must not hold 0", attribute_text(context, node, "strides"));
        bool is_backward = step < 0;
        int64_t begin = slice_bound(&slicing.begin, i, extent, is_backward, is_backward ? INT64_MAX : 0);
        int64_t end = slice_bound(&slicing.end, i, extent, is_backward, is_backward ? INT64_MIN : INT64_MAX);
        if (slicing.mode == BY_SIZE) end = slicing.end.values[i] < 0 ? extent : minimum(begin + end, extent);
        type->shape[axis] = is_backward ? divide_up(begin - end, -step) : divide_up(end - begin, step);
        if (type->shape[axis] < 1)
            return refuse_call(context, node, "%s and %s leave nothing of axis %d of %s",
                               attribute_text(context, node, "begin"), attribute_text(context, node, "end"), axis,
                               operand_shape(context, node, 0));
        view->start[axis] = begin;
        view->step[axis] = step;
    }
    return true;
}

static bool type_slice(Context *context, Node *node) {
    View view = {0};
    return plan_slice(context, node, &node->type, &view);
}

static Primitive *lower_slice(Builder *builder, const Node *node, Primitive *const *operands) {
    Type type = {0};
    View view = {0};
    plan_slice(builder->context, node, &type, &view);
    return build_view(builder, operands[0], type.rank, type.shape, &view);
}

static const AttributeDefinition join_attributes[] = {{"axis", ATTRIBUTE_INTEGER, INTEGER(0)}, {0}};
static const AttributeDefinition split_attributes[] = {
    {cuts_name, ATTRIBUTE_ANY, ALWAYS_PRINTED}, {"axis", ATTRIBUTE_INTEGER, INTEGER(0)}, {0}};
static const AttributeDefinition slice_attributes[] = {
    {"begin", ATTRIBUTE_INTEGERS, ALWAYS_PRINTED},   {"end", ATTRIBUTE_INTEGERS, ALWAYS_PRINTED},
    {"strides", ATTRIBUTE_INTEGERS, ALWAYS_PRINTED}, {"slice_mode", ATTRIBUTE_STRING, STRING("end")},
    {"axes", ATTRIBUTE_INTEGERS, ALWAYS_PRINTED},    {0},
};

const Operator section_operators[] = {
    {"concatenate", MOVER(TUPLE_OPERAND, join_attributes, type_join, lower_concatenate), .variant = ON_OLD_AXIS},
    {"stack", MOVER(TUPLE_OPERAND, join_attributes, type_join, lower_stack), .variant = ON_NEW_AXIS},
    {"split", MOVER(1, split_attributes, type_split, lower_split), .field_count = split_fields},
    {"strided_slice", MOVER(1, slice_attributes, type_slice, lower_slice)},
    {0},
};
