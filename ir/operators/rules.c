/* rules.c - the checks and readers that type rules share. */
#include "ir/operators/rules.h"
#include "support/text.h"

#include <string.h>

enum { MAX_QUOTED = 80 };

const char *operand_shape(Context *context, const Node *node, int operand) {
    return shape_text(context, operand_type(node, operand));
}

const char *attribute_text(Context *context, const Node *node, const char *name) {
    const char *value = literal_text(context, node_attribute(node, name));
    return arena_format(context, "%s=%.*s%s", name, MAX_QUOTED, value, strlen(value) > MAX_QUOTED ? "..." : "");
}

bool refuse_call(Context *context, const Node *node, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const char *message = arena_format_list(context, format, arguments);
    va_end(arguments);
    return diagnose_error(context, node->origin.span, "%s: %s", node->op->name, message);
}

static unsigned dtype_set(Dtype dtype) {
    if (dtype == DTYPE_BOOL) return BOOLS;
    return dtypes[dtype].is_float ? FLOATS : INTEGERS;
}

bool check_dtype(Context *context, const Node *node, int operand, unsigned allowed) {
    static const char *const names[] = {
        [FLOATS] = "floats", [INTEGERS] = "integers", [BOOLS] = "bools", [NUMBERS] = "floats or integers"};
    const Type *type = operand_type(node, operand);
    return (dtype_set(type->dtype) & allowed) || refuse_call(context, node, "operand %d must hold %s, but is %s",
                                                             operand + 1, names[allowed], type_text(context, type));
}

bool check_same_dtype(Context *context, const Node *node, int first, int second) {
    const Type *a = operand_type(node, first), *b = operand_type(node, second);
    return a->dtype == b->dtype ||
           refuse_call(context, node, "operands %d and %d differ in dtype, %s and %s; cast one of them", first + 1,
                       second + 1, type_text(context, a), type_text(context, b));
}

bool check_one_dtype(Context *context, const Node *node, unsigned allowed) {
    for (int i = 1; i < node->operand_count; i++)
        if (!check_same_dtype(context, node, 0, i)) return false;
    return check_dtype(context, node, 0, allowed);
}

bool check_rank(Context *context, const Node *node, int operand, int least, int most) {
    int rank = operand_type(node, operand)->rank;
    if (rank >= least && rank <= most) return true;
    const char *side = rank < least ? " or more" : " or less";
    return refuse_call(context, node, "operand %d must have rank %d%s, but its shape is %s", operand + 1,
                       rank < least ? least : most, least == most ? "" : side, operand_shape(context, node, operand));
}

bool check_scalar(Context *context, const Node *node, int operand) {
    return type_elements(operand_type(node, operand)) == 1 ||
           refuse_call(context, node, "operand %d must be a scalar, but its shape is %s", operand + 1,
                       operand_shape(context, node, operand));
}

bool check_vector_along(Context *context, const Node *node, int operand, int axis) {
    const Type *vector = operand_type(node, operand);
    int64_t extent = operand_type(node, 0)->shape[axis];
    return (vector->rank == 1 && vector->shape[0] == extent) ||
           refuse_call(context, node,
                       "operand %d must have shape (%" PRId64 "), to lie along axis %d of %s, but has %s", operand + 1,
                       extent, axis, operand_shape(context, node, 0), shape_text(context, vector));
}

bool check_result_rank(Context *context, const Node *node, int64_t rank) {
    return rank <= MAX_SOURCE_RANK ||
           refuse_call(context, node, "the result's rank, %" PRId64 ", is over the limit of %d", rank, MAX_SOURCE_RANK);
}

bool check_limits(Context *context, const Node *node, const Type *type) {
    const char *problem = type_problem(context, type);
    return !problem || refuse_call(context, node, "%s", problem);
}

bool check_extent(Context *context, const Node *node, int64_t extent, int64_t limit) {
    return extent <= limit ||
           refuse_call(context, node, "an extent of %" PRId64 " is over this operator's limit of %" PRId64, extent,
                       limit);
}

bool check_given(Context *context, const Node *node, const char *name) {
    const Literal *value = node_attribute(node, name);
    bool is_unset = value->kind == LITERAL_NONE || (value->kind == LITERAL_STRING && !*value->string);
    return !is_unset || refuse_call(context, node, "the attribute '%s' needs a value", name);
}

bool read_product_dtype(Context *context, const Node *node, Dtype *dtype) {
    Dtype a = operand_type(node, 0)->dtype, b = operand_type(node, 1)->dtype;
    bool are_integers = dtype_set(a) == INTEGERS && dtype_set(b) == INTEGERS; /* as uint8 data and int8 weights */
    if (!are_integers && !check_one_dtype(context, node, NUMBERS)) return false;
    *dtype = attribute_dtype(node, "out_dtype", a);
    return (dtype_set(*dtype) & (dtype_set(a) | FLOATS)) ||
           refuse_call(context, node, "out_dtype %s cannot hold products of %s", dtypes[*dtype].name, dtypes[a].name);
}

static bool check_bounds(Context *context, const Node *node, const char *name, Bounds bounds, const Literal *item) {
    if (item->kind != LITERAL_INTEGER)
        return refuse_call(context, node, "%s must hold integers", attribute_text(context, node, name));
    if (item->integer < bounds.low)
        return refuse_call(context, node, "%s is out of range: the least allowed is %" PRId64,
                           attribute_text(context, node, name), bounds.low);
    if (item->integer > bounds.high)
        return refuse_call(context, node, "%s is out of range: the limit is %" PRId64,
                           attribute_text(context, node, name), bounds.high);
    return true;
}

bool read_integer(Context *context, const Node *node, const char *name, Bounds bounds, int64_t *value) {
    const Literal *literal = node_attribute(node, name);
    if (!check_given(context, node, name) || !check_bounds(context, node, name, bounds, literal)) return false;
    *value = literal->integer;
    return true;
}

bool read_integers(Context *context, const Node *node, const char *name, Bounds bounds, Integers *list) {
    if (!check_given(context, node, name)) return false;
    const Literal *literal = node_attribute(node, name);
    if (literal->count > COUNT(list->values))
        return refuse_call(context, node, "%s is too long: the limit on rank is %d",
                           attribute_text(context, node, name), MAX_SOURCE_RANK);
    list->count = literal->count;
    for (int i = 0; i < list->count; i++) {
        if (!check_bounds(context, node, name, bounds, &literal->items[i])) return false;
        list->values[i] = literal->items[i].integer;
    }
    return true;
}

static bool resolve_axis(Context *context, const Node *node, const char *name, int rank, int64_t *axis) {
    if (*axis < -rank || *axis >= rank)
        return refuse_call(context, node, "%s is out of range for shape %s", attribute_text(context, node, name),
                           operand_shape(context, node, 0));
    if (*axis < 0) *axis += rank;
    return true;
}

bool read_axis(Context *context, const Node *node, int rank, int *axis) {
    int64_t value = 0;
    if (!read_integer(context, node, "axis", ANY_INTEGER, &value) || !resolve_axis(context, node, "axis", rank, &value))
        return false;
    *axis = (int)value;
    return true;
}

bool read_axes(Context *context, const Node *node, const char *name, int rank, Integers *axes) {
    if (!read_integers(context, node, name, ANY_INTEGER, axes)) return false;
    unsigned seen = 0;
    for (int i = 0; i < axes->count; i++) {
        if (!resolve_axis(context, node, name, rank, &axes->values[i])) return false;
        if (seen >> axes->values[i] & 1)
            return refuse_call(context, node, "%s names axis %" PRId64 " twice", attribute_text(context, node, name),
                               axes->values[i]);
        seen |= 1U << axes->values[i];
    }
    return true;
}

bool read_choice(Context *context, const Node *node, const char *name, const char *const *choices, int *choice) {
    for (*choice = 0; choices[*choice]; ++*choice)
        if (strcmp(choices[*choice], attribute_string(node, name)) == 0) return true;
    Text listed = {.context = context};
    for (int i = 0; choices[i]; i++) text_format(&listed, "%s\"%s\"", i ? ", " : "", choices[i]);
    return refuse_call(context, node, "%s is not supported; use one of %s", attribute_text(context, node, name),
                       listed.data);
}

bool read_shape(Context *context, const Node *node, const char *name, Dtype dtype, Type *type) {
    Integers extents = {0};
    if (!read_integers(context, node, name, EXTENT_BOUNDS, &extents) ||
        !check_result_rank(context, node, extents.count))
        return false;
    *type = type_make(dtype, extents.count, extents.values);
    return true;
}

bool check_plain_layout(Context *context, const Node *node, const char *name) {
    return !strpbrk(attribute_string(node, name), "0123456789") ||
           refuse_call(context, node,
                       "%s is a split layout, which is not supported; print the model before TVM's "
                       "AlterOpLayout pass",
                       attribute_text(context, node, name));
}

bool read_layout(Context *context, const Node *node, const char *name, const char *letters, int *axes) {
    if (!check_plain_layout(context, node, name)) return false;
    const char *layout = attribute_string(node, name);
    bool is_valid = strlen(layout) == strlen(letters);
    for (int i = 0; is_valid && letters[i]; i++) {
        const char *place = strchr(layout, letters[i]);
        is_valid = place && !strchr(letters + i + 1, letters[i]);
        if (is_valid) axes[i] = (int)(place - layout);
    }
    return is_valid || refuse_call(context, node, "%s must have each of the letters %s once",
                                   attribute_text(context, node, name), letters);
}

Type type_with_rank(const Type *type, int rank) {
    Type result = {.dtype = type->dtype};
    while (result.rank < rank - type->rank) result.shape[result.rank++] = 1;
    append_extents(&result, type, 0, type->rank);
    return result;
}

bool broadcast_shapes(const Type *a, const Type *b, Type *result) {
    Type joined = type_with_rank(a, b->rank), other = type_with_rank(b, a->rank);
    for (int i = 0; i < joined.rank; i++) {
        if (joined.shape[i] == 1) joined.shape[i] = other.shape[i];
        if (other.shape[i] != 1 && other.shape[i] != joined.shape[i]) return false;
    }
    *result = joined;
    return true;
}

bool broadcasts_to(const Type *from, const Type *to) {
    Type joined;
    return broadcast_shapes(from, to, &joined) && shape_equal(&joined, to);
}

Type type_transposed(const Type *type, const int *axes) {
    Type result = *type;
    for (int i = 0; i < type->rank; i++) result.shape[i] = type->shape[axes[i]];
    return result;
}

Type type_untransposed(const Type *type, const int *axes) {
    Type result = *type;
    for (int i = 0; i < type->rank; i++) result.shape[axes[i]] = type->shape[i];
    return result;
}

void append_extents(Type *type, const Type *from, int begin, int end) {
    for (int i = begin; i < end; i++) type->shape[type->rank++] = from->shape[i];
}

unsigned axis_bits(const Integers *axes) {
    unsigned bits = 0;
    for (int i = 0; i < axes->count; i++) bits |= 1U << axes->values[i];
    return bits;
}

bool type_unchanged(Context *context, Node *node) {
    (void)context;
    node->type = *operand_type(node, 0);
    return true;
}
