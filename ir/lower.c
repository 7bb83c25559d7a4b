/* lower.c - walk a graph, and call each operator's lowering to turn it into primitives.
 * This is the one place that deals with 16-bit arithmetic: operands are widened to float32 before a lowering sees them,
 * and its result is narrowed afterwards. */
#include "ir/lower.h"

#include <assert.h>

#include "ir/integers/integers.h"
#include "ir/lowering.h"
#include "ir/operator.h"
#include "ir/simplify.h"

enum {
    WRITTEN_OUT_ELEMENTS = 1 << 16, /* the most that a fill may have and still become a constant node */
    EARLY_ELEMENTS = 1 << 22,       /* how much larger than its operands a value of evaluate_node may be */
};

Lowering lowering_start(Context *context, int node_count) {
    return (Lowering){.builder.context = context,
                      .values = NEW_ARRAY(context, Primitive *, node_count),
                      .widened = NEW_ARRAY(context, Primitive *, node_count)};
}

/* Returns an operand as float32. All its readers share one conversion, except that a conversion made inside a loop or a
 * branch cannot be used outside it. */
static Primitive *widened_for(Lowering *lowering, const Node *reader, const Node *operand) {
    Primitive *value = lowering->values[operand->index], *widened = lowering->widened[operand->index];
    if (!widened) widened = build_convert(&lowering->builder, value, dtype_widened(value->type.dtype));
    if (reader->region == operand->region) lowering->widened[operand->index] = widened;
    return widened;
}

static Primitive *lower_call(Lowering *lowering, const Node *node) {
    Primitive **operands = NEW_ARRAY(lowering->builder.context, Primitive *, node->operand_count);
    for (int i = 0; i < node->operand_count; i++) {
        const Node *operand = node->operands[i];
        operands[i] = node->op->moves_data ? lowering->values[operand->index] : widened_for(lowering, node, operand);
    }
    return node->op->lower(&lowering->builder, node, operands);
}

Primitive *lower_leaf(Builder *builder, const Node *node, int input) {
    if (node->constant) return build_convert(builder, build_constant(builder, node->constant), node->type.dtype);
    return build_input(builder, node_type(node), input);
}

static Primitive *lower_parameter(Lowering *lowering, const Node *node) {
    int input = lowering->input_count++;
    return lowering->inputs ? build_constant(&lowering->builder, lowering->inputs[input])
                            : lower_leaf(&lowering->builder, node, input);
}

void lowering_set(Lowering *lowering, const Node *node, Primitive *value) {
    lowering->values[node->index] = value;
    lowering->widened[node->index] = NULL;
}

Primitive *lower_node(Lowering *lowering, const Node *node) {
    lowering->builder.node = node;
    Primitive *value = node->kind == NODE_CALL        ? lower_call(lowering, node)
                       : node->kind == NODE_PARAMETER ? lower_parameter(lowering, node)
                                                      : build_constant(&lowering->builder, node->constant);
    assert(shape_equal(&value->type, &node->type));
    lowering_set(lowering, node, build_convert(&lowering->builder, value, node->type.dtype));
    return lowering->values[node->index];
}

/* Each region's primitives come together, just before its end. Recurses no deeper than regions nest. */
static void lower_members(Lowering *lowering, const RegionMembers *members, const Node *region) {
    FOR_MEMBERS (node, members, region) {
        if (node_marker(node) == MARKER_END) lower_members(lowering, members, node->operands[0]);
        lower_node(lowering, node);
    }
}

static Lowered *keep_needed(Context *context, const Graph *graph, const Lowering *lowering) {
    const Builder *builder = &lowering->builder;
    Lowered *lowered = NEW(context, Lowered);
    lowered->input_count = graph->input_count;
    lowered->lengths = graph_lengths(context, graph);
    bool *needed = NEW_ARRAY(context, bool, builder->primitive_count);
    for (int i = 0; i < graph->output_count; i++) {
        APPEND(context, lowered->outputs, lowered->output_count, lowering->values[graph->outputs[i].node->index]);
        needed[lowered->outputs[i]->index] = true;
    }
    for (int i = 0; i < graph->node_count; i++)
        if (node_marker(graph->nodes[i]) == MARKER_STATE_WRITE) needed[lowering->values[i]->index] = true;
    for (int i = builder->primitive_count - 1; i >= 0; i--)
        for (int j = 0; needed[i] && j < builder->primitives[i]->operand_count; j++)
            needed[builder->primitives[i]->operands[j]->index] = true;
    for (int i = 0; i < builder->primitive_count; i++) {
        if (!needed[i] && builder->primitives[i]->kind != PRIMITIVE_INPUT) continue;
        builder->primitives[i]->index = lowered->primitive_count;
        APPEND(context, lowered->primitives, lowered->primitive_count, builder->primitives[i]);
    }
    return lowered;
}

Lowered *lower_graph_for(Context *context, const Graph *graph, RescaleMethod rescaling, bool is_reproducible) {
    graph = simplify_graph(context, graph, is_reproducible);
    Lowering lowering = lowering_start(context, graph->node_count);
    lowering.builder.holds_constants = true;
    RegionMembers members = region_members(context, graph);
    lower_members(&lowering, &members, NULL);
    use_integers(&lowering, graph, rescaling);
    if (lowering.builder.mixes_lengths) { /* each node was checked when it was added, but passes have run since */
        refuse_lengths(context, lowering.builder.mixes_lengths);
        return NULL;
    }
    Lowered *lowered = keep_needed(context, graph, &lowering);
    for (int i = 0; i < lowered->primitive_count; i++) {
        const Primitive *primitive = lowered->primitives[i];
        const char *problem = primitive->type.dtype == DTYPE_FLOAT64
                                  ? "float64 is not supported at run time; convert the model to float32"
                                  : primitive->problem;
        if (!problem) continue;
        diagnose_error(context, primitive->node->origin.span, "%s", problem);
        return NULL;
    }
    return lowered;
}

Lowered *lower_graph(Context *context, const Graph *graph) {
    return lower_graph_for(context, graph, RESCALE_IN_INTEGERS, false);
}

/* Evaluates a node and all that it depends on. An importer may call this for each of its nodes, and each call needs
 * tables as long as the graph, so those are kept in `scratch`, which is freed at once. */
static const Tensor *evaluate_ancestors(Context *context, Context *scratch, const Node *node) {
    const Node **ancestors = NEW_ARRAY(scratch, const Node *, node->index + 1);
    ancestors[node->index] = node;
    for (int i = node->index; i >= 0; i--)
        for (int j = 0; ancestors[i] && j < ancestors[i]->operand_count; j++)
            ancestors[ancestors[i]->operands[j]->index] = ancestors[i]->operands[j];
    Lowering lowering = lowering_start(scratch, node->index + 1);
    lowering.builder = (Builder){.context = context, .spare_elements = EARLY_ELEMENTS};
    for (int i = 0; i <= node->index; i++)
        if (ancestors[i]) lower_node(&lowering, ancestors[i]);
    return lowering.values[node->index]->constant;
}

const Tensor *evaluate_node(Context *context, const Node *node) {
    if (!node->from_constants) return NULL;
    const Tensor *value = node->constant;
    if (!value) {
        Context *scratch = context_child(context);
        value = evaluate_ancestors(context, scratch, node);
        context_destroy(scratch);
    }
    return !value || value->type.dtype == node->type.dtype ? value : tensor_dense(context, value, node->type.dtype);
}

/* Whether a call whose value is known should be replaced by a constant. A large tensor of one repeated value is not,
 * because as a call it prints in one line and takes no memory. Nor is a call inside a loop or a branch, because a
 * constant belongs to no region and would take its readers out of theirs. */
static bool becomes_constant(const Node *node, const Primitive *value) {
    if (node->kind != NODE_CALL || !value->constant || node->region) return false;
    Tensor distinct = tensor_without_repeats(value->constant);
    return shape_equal(&distinct.type, &node->type) || type_elements(&node->type) <= WRITTEN_OUT_ELEMENTS;
}

Graph *fold_constants(Context *context, const Graph *graph) {
    Graph folded = {0};
    Node **copies = NEW_ARRAY(context, Node *, graph->node_count);
    Lowering lowering = lowering_start(context, graph->node_count);
    lowering.builder.holds_constants = true;
    for (int i = 0; i < graph->node_count; i++) {
        const Node *node = graph->nodes[i];
        const Primitive *value = lower_node(&lowering, node);
        Node constant = {.kind = NODE_CONSTANT, .type = node->type, .origin = node->origin};
        constant.constant = value->constant;
        copies[i] = graph_copy_mapped(context, &folded, becomes_constant(node, value) ? &constant : node, copies);
    }
    graph_copy_outputs(context, &folded, graph, copies);
    return graph_prune(context, &folded);
}
