/* length_rules.c - how each kind of primitive carries run-time extents from its operands to its result. */
#include "ir/length.h"

#include <string.h>

#include "ir/operator.h"
#include "support/integer.h"

/* The operators that may sum along a run-time extent. They divide, if at all, by count_in_call, which knows of it.
 * Any other might divide by the bound. */
static const char *const summing_operators[] = {
    "sum",
    "prod",
    "mean",
    "variance",
    "logsumexp",
    "nn.softmax",
    "nn.fast_softmax",
    "nn.log_softmax",
    "nn.layer_norm",
    "nn.instance_norm",
    "nn.group_norm",
    "nn.l2_normalize",
};

/* Whether the value would start the same way along the axis if that were shorter, as a broadcast or a count from 0
 * does. This recurses only within one operator's lowering. */
static bool fits_any_extent(const Primitive *primitive, int axis) {
    const Primitive *first = primitive->operand_count ? primitive->operands[0] : NULL;
    switch (primitive->kind) {
    case PRIMITIVE_CONSTANT: return primitive->constant->strides[axis] == 0;
    case PRIMITIVE_IOTA: return true;
    case PRIMITIVE_VIEW: {
        int source = primitive->view->source[axis];
        return primitive->view->step[axis] == 0 ||
               (primitive->view->step[axis] == 1 && first->node == primitive->node && fits_any_extent(first, source));
    }
    case PRIMITIVE_RESHAPE:
        for (int source = 0; first->node == primitive->node && source < first->type.rank; source++)
            if (first->type.shape[source] == primitive->type.shape[axis] &&
                product(first->type.shape, source) == product(primitive->type.shape, axis))
                return fits_any_extent(first, source);
        return false;
    case PRIMITIVE_MAP:
        for (int i = 0; i < primitive->operand_count; i++)
            if (primitive->operands[i]->node != primitive->node || !fits_any_extent(primitive->operands[i], axis))
                return false;
        return true;
    default: return false;
    }
}

/* The operands lie side by side along the axis, so they must agree on it. */
static bool follow_together(Context *context, Primitive *primitive, int axis, int operand_count) {
    const Extent *extent = NULL;
    for (int i = 0; i < operand_count && !extent; i++) extent = type_extent(&primitive->operands[i]->type, axis);
    type_set_extent(context, &primitive->type, axis, extent);
    for (int i = 0; extent && i < operand_count; i++) {
        const Extent *own = type_extent(&primitive->operands[i]->type, axis);
        if (own ? !extent_equal(own, extent) : !fits_any_extent(primitive->operands[i], axis)) return false;
    }
    return true;
}

static bool follow_all_but(Context *context, Primitive *primitive, int skipped) {
    bool follows = true;
    for (int axis = 0; axis < primitive->type.rank; axis++)
        if (axis != skipped) follows &= follow_together(context, primitive, axis, primitive->operand_count);
    return follows;
}

static bool follow_map(Context *context, Primitive *primitive) {
    return follow_all_but(context, primitive, -1);
}

static bool follow_first(Context *context, Primitive *primitive) {
    (void)context;
    primitive->type.extents = primitive->operands[0]->type.extents;
    return true;
}

static bool follow_view(Context *context, Primitive *primitive) {
    const Type *from = &primitive->operands[0]->type;
    const View *view = primitive->view;
    /* length.limit lowers to a slice and then a limit, which gives the sliced axis its extent. */
    bool is_limited = node_calls(primitive->node, "length.limit");
    for (int source = 0; source < from->rank; source++) {
        if (is_limited && source == attribute_integer(primitive->node, "axis")) continue;
        int walkers = 0;
        for (int axis = 0; type_extent(from, source) && axis < primitive->type.rank; axis++) {
            if (view->source[axis] != source || view->step[axis] == 0 || primitive->type.shape[axis] == 1) continue;
            if (view->step[axis] != 1 || primitive->type.shape[axis] != from->shape[source]) return false;
            type_set_extent(context, &primitive->type, axis, type_extent(from, source));
            walkers++;
        }
        if (type_extent(from, source) && walkers != 1) return false;
    }
    return true;
}

static bool follow_reshape(Context *context, Primitive *primitive) {
    return extents_reshape(context, &primitive->operands[0]->type, &primitive->type);
}

static bool follow_limit(Context *context, Primitive *primitive) {
    follow_first(context, primitive);
    type_set_extent(context, &primitive->type, primitive->axis, primitive->extent);
    return true;
}

static bool follow_concatenate(Context *context, Primitive *primitive) {
    Extent total = {0};
    for (int i = 0; i < primitive->operand_count; i++)
        total = extent_sum(total, type_size(&primitive->operands[i]->type, primitive->axis), 1);
    if (!extent_is_fixed(&total) && !extent_is_small(&total)) return false;
    type_set_extent(context, &primitive->type, primitive->axis, &total);
    return follow_all_but(context, primitive, primitive->axis);
}

/* Only an operator that knows of lengths keeps its indices within one. */
static bool follow_gather(Context *context, Primitive *primitive) {
    int axis = primitive->axis;
    type_set_extent(context, &primitive->type, axis, type_extent(&primitive->operands[1]->type, axis));
    return follow_all_but(context, primitive, axis) &&
           (!type_extent(&primitive->operands[0]->type, axis) || primitive->node->op->knows_lengths);
}

static bool may_reduce_lengths(const Primitive *primitive) {
    const Operator *op = primitive->node->op;
    if (primitive->combiner == COMBINE_MINIMUM || primitive->combiner == COMBINE_MAXIMUM)
        return attribute_slot(op->attributes, "pool_size") < 0; /* a window as wide as the bound */
    for (int i = 0; i < COUNT(summing_operators); i++)
        if (strcmp(op->name, summing_operators[i]) == 0) return true;
    return false;
}

static bool follow_reduce(Context *context, Primitive *primitive) {
    const Type *from = &primitive->operands[0]->type;
    for (int axis = 0; axis < from->rank; axis++) {
        if (primitive->type.shape[axis] == from->shape[axis])
            type_set_extent(context, &primitive->type, axis, type_extent(from, axis));
        else if (type_extent(from, axis) && !may_reduce_lengths(primitive))
            return false;
    }
    return true;
}

/* How many windows lie within an extent, or in the padding before it. */
static bool count_windows(const WindowAxis *along, Extent *extent) {
    extent->constant += along->before + along->stride - (along->taps - 1) * along->dilation - 1;
    return extent_divide_down(extent, along->stride) && extent_most(extent) == along->outputs &&
           along->outputs >= LEAST_BOUND;
}

static bool follow_window(Context *context, Primitive *primitive) {
    const Type *from = &primitive->operands[0]->type;
    for (int axis = 0; axis < primitive->window->rank; axis++) {
        const WindowAxis *along = &primitive->window->axes[axis];
        bool is_pointwise =
            along->taps == 1 && along->stride == 1 && !along->before && along->outputs == from->shape[axis];
        if (!type_extent(from, axis)) continue;
        Extent outputs = *type_extent(from, axis);
        if (!is_pointwise && !(primitive->window->follows_lengths && count_windows(along, &outputs))) return false;
        type_set_extent(context, &primitive->type, axis, &outputs);
    }
    int next = primitive->window->rank; /* a pool's channels, or a contraction's groups */
    type_set_extent(context, &primitive->type, next, type_extent(from, next));
    return true;
}

/* A kernel can cut its sum short only at the end, so channels of a run-time extent must not repeat for several taps. */
static bool follow_contract(Context *context, Primitive *primitive) {
    const Type *x = &primitive->operands[0]->type, *w = &primitive->operands[1]->type;
    int rank = primitive->window->rank;
    for (int tap = 0; tap < rank; tap++)
        if (type_extent(w, 2 + tap) || (w->shape[2 + tap] > 1 && type_extent(x, rank + 1))) return false;
    type_set_extent(context, &primitive->type, rank + 1, type_extent(w, 1));
    return follow_window(context, primitive) && extent_equal(type_extent(x, rank), type_extent(w, 0)) &&
           extent_equal(type_extent(x, rank + 1), type_extent(w, rank + 2));
}

static bool follow_state(Context *context, Primitive *primitive) {
    const Node *node = primitive->node;
    if (attribute_is_none(node, "axis")) return true;
    int axis = (int)attribute_integer(node, "axis");
    Length length = {attribute_string(node, "length"), node->type.shape[axis], (int)attribute_integer(node, "place")};
    Extent extent = extent_of_length(arena_copy(context, &length, sizeof length));
    type_set_extent(context, &primitive->type, axis, &extent);
    return true;
}

/* A loop carries and collects only tensors of fixed size. */
static bool follow_marker(Context *context, Primitive *primitive) {
    Marker marker = node_marker(primitive->node);
    if (marker == MARKER_STATE) return follow_state(context, primitive);
    if (marker != MARKER_ENTER && marker != MARKER_GIVE && marker != MARKER_MERGE && marker != MARKER_STATE_WRITE)
        return false;
    primitive->type.extents = primitive->operands[1]->type.extents;
    return marker != MARKER_MERGE || extents_equal(primitive->type.extents, primitive->operands[3]->type.extents);
}

static bool (*const rules[])(Context *, Primitive *) = {
    [PRIMITIVE_MARKER] = follow_marker, [PRIMITIVE_MAP] = follow_map,
    [PRIMITIVE_VIEW] = follow_view,     [PRIMITIVE_RESHAPE] = follow_reshape,
    [PRIMITIVE_LIMIT] = follow_limit,   [PRIMITIVE_CONCATENATE] = follow_concatenate,
    [PRIMITIVE_GATHER] = follow_gather, [PRIMITIVE_CHECK] = follow_first,
    [PRIMITIVE_REDUCE] = follow_reduce, [PRIMITIVE_SCAN] = follow_first,
    [PRIMITIVE_POOL] = follow_window,   [PRIMITIVE_CONTRACT] = follow_contract,
};

bool primitive_follow_lengths(Context *context, Primitive *primitive) {
    if (primitive->kind == PRIMITIVE_INPUT) return true;
    primitive->type.extents = NULL; /* the type may be a copy of an operand's */
    bool meets_lengths = primitive->kind == PRIMITIVE_LIMIT ||
                         (primitive->kind == PRIMITIVE_MARKER && primitive->node->op->knows_lengths);
    for (int i = 0; i < primitive->operand_count; i++) meets_lengths |= primitive->operands[i]->type.extents != NULL;
    if (!meets_lengths) return true;
    return (int)primitive->kind < COUNT(rules) && rules[primitive->kind] && rules[primitive->kind](context, primitive);
}
