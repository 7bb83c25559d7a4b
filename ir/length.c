/* length.c - the run-time extents of a node, and the lengths of a graph. */
#include "ir/length.h"

#include <inttypes.h>
#include <string.h>

#include "ir/lowering.h"
#include "ir/operator.h"
#include "support/text.h"

Type node_type(const Node *node) {
    Type type = node->type;
    type.extents = node->extents;
    return type;
}

bool node_meets_lengths(const Node *node) {
    for (int i = 0; i < node->operand_count; i++)
        if (node->operands[i]->extents) return true;
    return false;
}

/* An operand that the lowering never reads has only lent its shape, which holds the bounds. */
static bool reads_operands(const Builder *builder, const Primitive *result) {
    bool *is_read = NEW_ARRAY(builder->context, bool, builder->primitive_count);
    is_read[result->index] = true;
    for (int i = builder->primitive_count - 1; i >= 0; i--) {
        const Primitive *primitive = builder->primitives[i];
        if (!is_read[i] && primitive->kind == PRIMITIVE_INPUT && primitive->type.extents) return false;
        for (int j = 0; is_read[i] && j < primitive->operand_count; j++) is_read[primitive->operands[j]->index] = true;
    }
    return true;
}

/* Lowers the call alone. */
static bool find_extents(Context *context, Node *node) {
    Builder builder = {.context = context, .node = node};
    Primitive **operands = NEW_ARRAY(context, Primitive *, node->operand_count);
    for (int i = 0; i < node->operand_count; i++) {
        operands[i] = lower_leaf(&builder, node->operands[i], i);
        if (!node->op->moves_data)
            operands[i] = build_convert(&builder, operands[i], dtype_widened(operands[i]->type.dtype));
    }
    const Primitive *result = node->op->lower(&builder, node, operands);
    node->extents = result->type.extents;
    bool hands_on = false; /* as a batch norm does its mean, which no length concerns */
    for (int i = 0; i < node->operand_count; i++) hands_on |= node->field > 0 && result == operands[i];
    return !builder.mixes_lengths && (node->op->knows_lengths || hands_on || reads_operands(&builder, result));
}

/* A size that an attribute spells out may equal a bound by chance, and would not follow the length. A reshape may spell
 * out a bound, as the importers' do, but not beside a -1 or a 0 that is meant to follow. */
static bool spells_out_extent(const Node *node) {
    const AttributeDefinition *attributes = node->op->attributes;
    if (attribute_slot(attributes, "size") >= 0 || attribute_slot(attributes, "output_size") >= 0) return true;
    if (node_calls(node, "broadcast_to_like")) return true; /* the second operand's shape spells them all out */
    if (attribute_slot(attributes, "newshape") < 0) return false;
    const Literal *shape = node_attribute(node, "newshape");
    Type from = node_type(node->operands[0]), to = node_type(node);
    bool infers = false, spells_out = false;
    for (int i = 0; shape->kind == LITERAL_LIST && i < shape->count; i++) {
        int64_t size = shape->items[i].integer;
        if (size < -1 || (size == 0 && !extent_equal(type_extent(&from, i), type_extent(&to, i)))) return true;
        infers |= size == -1;
        spells_out |= size > 0 && type_extent(&to, i);
    }
    return infers && spells_out;
}

bool node_follow_lengths(Context *context, Node *node) {
    node->extents = NULL;
    if (!node_meets_lengths(node) && !node->op->knows_lengths) return true;
    return (find_extents(context, node) && !spells_out_extent(node)) || refuse_lengths(context, node);
}

bool refuse_lengths(Context *context, const Node *node) {
    Text shapes = {.context = context};
    for (int i = 0; i < node->operand_count && i < 3; i++) {
        Type type = node_type(node->operands[i]);
        text_format(&shapes, "%s%s", i ? " and " : "", extents_text(context, &type, false));
    }
    diagnose_error(context, node->origin.span, "a run-time length cannot pass through this %s of %s", node->op->name,
                   shapes.data);
    return diagnose_note(context, NOWHERE, "--shape in place of --bound gives it a fixed size");
}

int cache_axis(const Type *state) {
    for (int axis = 0; axis < state->rank; axis++)
        if (type_extent(state, axis)) return axis;
    return -1;
}

bool state_can_take(const Type *state, const Type *value) {
    for (int axis = 0; axis < state->rank; axis++) {
        if (axis == cache_axis(state) && extent_as_length(type_extent(state, axis))) continue;
        if (type_extent(state, axis) || type_extent(value, axis) || state->shape[axis] != value->shape[axis])
            return false;
    }
    return state->dtype == value->dtype && state->rank == value->rank;
}

/* Returns the node that contradicts an earlier one, or NULL. */
static const Node *collect_lengths(Context *context, const Graph *graph, Lengths *lengths) {
    bool is_written[MOST_LENGTHS] = {0};
    for (int i = 0; i < graph->node_count; i++) {
        const Node *node = graph->nodes[i];
        bool is_source = node->kind == NODE_PARAMETER || node_marker(node) == MARKER_STATE;
        for (int axis = 0; is_source && node->extents && axis < node->type.rank; axis++) {
            const Length *length = extent_as_length(node->extents->of[axis]);
            if (!length) continue;
            const Length **known = &lengths->items[length->place];
            if (*known && ((*known)->bound != length->bound || strcmp((*known)->name, length->name) != 0)) return node;
            lengths->count += !*known;
            *known = length;
            if (node->kind == NODE_CALL && !lengths->next[length->place])
                lengths->next[length->place] = node->extents->of[axis];
        }
        if (node_marker(node) != MARKER_STATE_WRITE || !node->operands[0]->extents) continue;
        Type cache = node_type(node->operands[0]), written = node_type(node);
        int axis = cache_axis(&cache), place = extent_as_length(type_extent(&cache, axis))->place;
        Extent next = type_size(&written, axis);
        if (is_written[place] && !extent_equal(&next, lengths->next[place])) return node;
        lengths->next[place] = arena_copy(context, &next, sizeof next);
        is_written[place] = true;
    }
    return NULL;
}

static void note_if_shrunk(Context *context, Lengths *lengths, const Extent *extent) {
    if (!extent || extent_least(extent) >= 0) return;
    for (int i = 0; i < lengths->shrunk_count; i++)
        if (extent_equal(lengths->shrunk[i], extent)) return;
    APPEND(context, lengths->shrunk, lengths->shrunk_count, extent);
}

Lengths graph_lengths(Context *context, const Graph *graph) {
    Lengths lengths = {0};
    collect_lengths(context, graph, &lengths);
    for (int place = 0; place < lengths.count; place++) lengths.kept_count += lengths.next[place] != NULL;
    for (int i = 0; i < graph->node_count; i++)
        for (int axis = 0; graph->nodes[i]->extents && axis < graph->nodes[i]->type.rank; axis++)
            note_if_shrunk(context, &lengths, graph->nodes[i]->extents->of[axis]);
    return lengths;
}

bool lengths_suffice(const Lengths *lengths, const int64_t *values) {
    for (int i = 0; i < lengths->shrunk_count; i++)
        if (extent_at(lengths->shrunk[i], values) < 0) return false;
    return true;
}

/* No extent shrinks as a length grows, so the least can be found by halving. */
int64_t lengths_least(const Lengths *lengths, int place) {
    int64_t values[MOST_LENGTHS] = {0}, low = 0, high = lengths->items[place]->bound;
    for (int i = 0; i < lengths->count; i++) values[i] = lengths->items[i]->bound;
    while (low < high) {
        values[place] = (low + high) / 2;
        if (lengths_suffice(lengths, values))
            high = values[place];
        else
            low = values[place] + 1;
    }
    return low;
}

bool graph_check_lengths(Context *context, const Graph *graph) {
    Lengths lengths = {0};
    const Node *contrary = collect_lengths(context, graph, &lengths);
    if (contrary)
        return diagnose_error(
            context, contrary->origin.span,
            "this gives a run-time length another bound, name or next value than an earlier tensor does");
    for (int i = 0; i < graph->node_count; i++) {
        const Node *node = graph->nodes[i];
        for (int axis = 0; node->extents && axis < node->type.rank; axis++)
            for (int place = 0; node->extents->of[axis] && place < MOST_LENGTHS; place++)
                if (node->extents->of[axis]->lengths[place] && (place >= lengths.count || !lengths.items[place]))
                    return diagnose_error(context, node->origin.span,
                                          "each run-time length must be a dimension of an input or a state by itself");
    }
    return true;
}

const char *extents_text(Context *context, const Type *type, bool quoted) {
    Text text = {.context = context};
    text_format(&text, "(");
    for (int axis = 0; axis < type->rank; axis++) {
        Extent size = type_size(type, axis);
        const char *plain = extent_text(context, &size);
        text_format(&text, "%s%s", axis ? ", " : "",
                    quoted && type_extent(type, axis) ? literal_text(context, &LITERAL(STRING(plain))) : plain);
    }
    text_format(&text, ")");
    return text.data;
}

const char *extents_type_text(Context *context, const Type *type, bool quoted) {
    return arena_format(context, "Tensor[%s, %s]", extents_text(context, type, quoted), dtypes[type->dtype].name);
}
