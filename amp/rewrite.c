/* rewrite.c - decide each call once, producers first, and cast a value only when a reader needs another type.
 * Casts always start from the value as it was computed, so none is repeated and none undoes another.
 * A narrowed call no longer has float32 operands, which is why a second rewrite leaves it alone. */
#include "amp/rewrite.h"

#include <string.h>

#include "ir/lower.h"

typedef enum { RANGE_UNKNOWN, RANGE_FITS, RANGE_TOO_LARGE, RANGE_TOO_SMALL } Range;

/* What has become of one node of the source. */
typedef struct {
    Node *computed;
    Node *converted;    /* to whichever of float32 and the 16-bit type it was not computed in */
    Node *stored;       /* a weight in 16 bits, cast back to float32 */
    bool counts_narrow; /* for the FOLLOW rule */
    Range range;        /* of a constant, in the 16-bit type */
} Value;

typedef struct {
    Context *context;
    const RewriteOptions *options;
    PolicyIndex policy;
    Graph graph;
    Value *values; /* by the source's index */
} Rewriter;

typedef enum { KEEP, NARROW_WEIGHTS, NARROW } Action;

typedef struct {
    Action action;
    const char *reason;
} Decision;

static Node *add_cast(Rewriter *rewriter, Node *node, Dtype dtype) {
    if (!node) return NULL;
    Node *cast = node->kind == NODE_CONSTANT && dtype_is_narrow(dtype)
                     ? graph_copy_node(rewriter->context, &rewriter->graph, node, NULL)
                     : graph_cast(rewriter->context, &rewriter->graph, node, dtype, node->origin);
    if (!cast) return NULL;
    cast->type.dtype = dtype;
    cast->relaxable = true;
    return cast;
}

/* The source's node in its own type, or narrowed if that is float32. NULL after a diagnostic. */
static Node *value_of(Rewriter *rewriter, const Node *source, bool narrowed) {
    Value *value = &rewriter->values[source->index];
    Dtype dtype = narrowed && source->type.dtype == DTYPE_FLOAT32 ? rewriter->options->narrow : source->type.dtype;
    if (value->computed->type.dtype == dtype) return value->computed;
    if (!value->converted) value->converted = add_cast(rewriter, value->computed, dtype);
    return value->converted;
}

static bool is_float_constant(const Node *node) {
    return node->from_constants && node->type.dtype == DTYPE_FLOAT32;
}

static bool is_weight(const Node *node) {
    return is_float_constant(node) && node->kind == NODE_CONSTANT && type_elements(&node->type) > 1;
}

static Node *operand_for(Rewriter *rewriter, const Node *source, Action action) {
    if (action != NARROW_WEIGHTS || !is_weight(source)) return value_of(rewriter, source, action == NARROW);
    Value *value = &rewriter->values[source->index];
    if (!value->stored) value->stored = add_cast(rewriter, value_of(rewriter, source, true), DTYPE_FLOAT32);
    return value->stored;
}

static Range measure_range(Context *context, const Node *constant, Dtype narrow) {
    const Tensor *data = constant->constant ? constant->constant : evaluate_node(context, constant);
    if (!data) return RANGE_TOO_LARGE; /* for all we know */
    double magnitude = tensor_magnitude(data);
    if (magnitude_fits(magnitude, narrow)) return RANGE_FITS;
    return magnitude > 1 ? RANGE_TOO_LARGE : RANGE_TOO_SMALL;
}

/* Narrows for that reason, unless a constant would not survive it. */
static Decision narrow_if_in_range(Rewriter *rewriter, const Node *node, Action action, const char *reason) {
    Dtype narrow = rewriter->options->narrow;
    for (int i = 0; i < node->operand_count; i++) {
        const Node *operand = node->operands[i];
        if (action == NARROW ? !is_float_constant(operand) : !is_weight(operand)) continue;
        Range *range = &rewriter->values[operand->index].range;
        if (*range == RANGE_UNKNOWN) *range = measure_range(rewriter->context, operand, narrow);
        if (*range == RANGE_FITS) continue;
        const char *problem = *range == RANGE_TOO_LARGE ? "overflows" : "is below the normal range of";
        return (Decision){KEEP, arena_format(rewriter->context, "a constant %s %s", problem, dtypes[narrow].name)};
    }
    return (Decision){action, reason};
}

/* NULL, or why no class applies to the call. */
static const char *exemption(const Rewriter *rewriter, const Node *node) {
    if (rewriter->options->narrow == DTYPE_FLOAT32) return "the rewrite is off";
    if (node->op->precision == CLASS_NONE) return "written in the source";
    if (node->from_constants) return "computed from constants";
    bool has_float = false;
    for (int i = 0; i < node->operand_count; i++) {
        Dtype dtype = node->operands[i]->type.dtype;
        if (dtypes[dtype].is_float && dtype != DTYPE_FLOAT32) return "not float32 in the source";
        has_float |= dtype == DTYPE_FLOAT32;
    }
    return has_float ? NULL : "has no float operand";
}

static Decision decide_weights(Rewriter *rewriter, const Node *node) {
    for (int i = 0; i < node->operand_count; i++)
        if (is_weight(node->operands[i]))
            return narrow_if_in_range(rewriter, node, NARROW_WEIGHTS, "weights only: its weights are 16-bit");
    return (Decision){KEEP, "weights only: it has none"};
}

static Decision decide_follower(Rewriter *rewriter, const Node *node) {
    bool any_narrow = false;
    for (int i = 0; i < node->operand_count; i++) {
        const Node *operand = node->operands[i];
        if (operand->type.dtype != DTYPE_FLOAT32 || operand->from_constants) continue;
        if (!rewriter->values[operand->index].counts_narrow) return (Decision){KEEP, "follows a float32 operand"};
        any_narrow = true;
    }
    return any_narrow ? narrow_if_in_range(rewriter, node, NARROW, "follows its 16-bit operands")
                      : (Decision){KEEP, "has no 16-bit operand to follow"};
}

static Decision decide(Rewriter *rewriter, const Node *node, PrecisionClass precision) {
    const char *exempt = exemption(rewriter, node);
    if (exempt) return (Decision){KEEP, exempt};
    Decision decision = {KEEP, "never narrowed"};
    if (precision != CLASS_NEVER && rewriter->options->weights_only)
        decision = decide_weights(rewriter, node);
    else if (precision == CLASS_FOLLOW)
        decision = decide_follower(rewriter, node);
    else if (precision == CLASS_ALWAYS)
        decision = narrow_if_in_range(rewriter, node, NARROW, "always narrowed");
    if (precision != node->op->precision)
        decision.reason = arena_format(rewriter->context, "policy: %s", decision.reason);
    return decision;
}

/* Points the attribute that names the result's type, if the operator has one, at `result`. */
static void retarget_result(Context *context, Node *node, Dtype result) {
    for (const AttributeDefinition *row = node->op->attributes; row && row->name; row++) {
        if (row->kind != ATTRIBUTE_DTYPE) continue;
        bool implied = attribute_dtype(node, row->name, DTYPE_NONE) == DTYPE_NONE;
        if (implied && (result != DTYPE_FLOAT32 || strcmp(row->name, "out_dtype") != 0)) continue;
        node_set_attribute(context, node, row->name, LITERAL(STRING(dtypes[result].name)));
    }
}

static bool rewrite_call(Rewriter *rewriter, const Node *source, Value *value) {
    PrecisionClass precision = policy_class(&rewriter->policy, source);
    Decision decision = decide(rewriter, source, precision);
    Node **operands = NEW_ARRAY(rewriter->context, Node *, source->operand_count);
    for (int i = 0; i < source->operand_count; i++) {
        operands[i] = operand_for(rewriter, source->operands[i], decision.action);
        if (!operands[i]) return false;
    }
    Node *node = value->computed = graph_copy_node(rewriter->context, &rewriter->graph, source, operands);
    node->reason = decision.reason;
    if (decision.action != NARROW || source->type.dtype != DTYPE_FLOAT32) return true;

    bool stays_wide = precision == CLASS_ALWAYS && rewriter->options->wide_results;
    retarget_result(rewriter->context, node, stays_wide ? DTYPE_FLOAT32 : rewriter->options->narrow);
    node->relaxable = value->counts_narrow = true;
    node->type = (Type){0};
    return node->op->type_rule(rewriter->context, node);
}

Graph *rewrite_precision(Context *context, const Graph *graph, const RewriteOptions *options) {
    Rewriter rewriter = {context, options, policy_index(context, options->policy)};
    rewriter.values = NEW_ARRAY(context, Value, graph->node_count);
    for (int i = 0; i < graph->node_count; i++) {
        const Node *source = graph->nodes[i];
        Value *value = &rewriter.values[i];
        if (source->kind == NODE_CALL) {
            if (!rewrite_call(&rewriter, source, value)) return NULL;
            continue;
        }
        value->computed = graph_copy_node(context, &rewriter.graph, source, NULL);
        value->counts_narrow = options->narrow_io && source->kind == NODE_PARAMETER;
        if (value->counts_narrow && source->type.dtype == DTYPE_FLOAT32) value->computed->type.dtype = options->narrow;
    }
    for (int i = 0; i < graph->output_count; i++) {
        Node *output = value_of(&rewriter, graph->outputs[i].node, options->narrow_io);
        if (!output) return NULL;
        graph_output(context, &rewriter.graph, output, graph->outputs[i].name);
    }
    rewriter.graph.nesting = graph->nesting;
    return graph_prune(context, &rewriter.graph);
}

bool rewrite_added(const Node *node) {
    return node->kind == NODE_CALL && !node->reason;
}

const Node **rewritten_calls(Context *context, const Graph *source, const Graph *rewritten) {
    const Node **calls = NEW_ARRAY(context, const Node *, source->node_count);
    Node *const *next = rewritten->nodes;
    for (int i = 0; i < source->node_count; i++) {
        if (source->nodes[i]->kind != NODE_CALL) continue;
        while (!(*next)->reason) next++;
        calls[i] = *next++;
    }
    return calls;
}

bool rewrite_changed(const Node *source, const Node *rewritten) {
    for (int i = 0; i < source->operand_count; i++) {
        const Node *operand = rewritten->operands[i];
        if (operand->type.dtype != source->operands[i]->type.dtype) return true;
        if (operand->from_constants && rewrite_added(operand)) return true;
    }
    return false;
}
