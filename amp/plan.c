/* plan.c - divide a graph into units, and say a choice of wide units in the fewest rules.
 * Widening a call would widen all that follow it, so a policy also needs an `always` where 16 bits resume. */
#include "amp/plan.h"

#include <math.h>
#include <string.h>

enum { UNCHANGED = -1, OVERFLOWS = -2, LONGEST_UNIT = 4 };

static bool out_of_range(const Plans *plans, const Observation *ranges, const Node *node) {
    const Extremes *range = &ranges[node->index].extremes;
    return fmax(-range->least, range->greatest) > dtypes[plans->options.narrow].largest;
}

static bool overflows(const Plans *plans, const Observation *ranges, const Node *call) {
    bool found = ranges && out_of_range(plans, ranges, call);
    for (int i = 0; ranges && i < call->operand_count; i++) found |= out_of_range(plans, ranges, call->operands[i]);
    return found;
}

static bool is_activation(const Node *node) {
    return node->type.dtype == DTYPE_FLOAT32 && !node->from_constants;
}

/* The unit of the call's one activation, if the call can join it; else negative. */
static int unit_followed(const Plans *plans, const Node *call) {
    const Node *followed = NULL;
    for (int i = 0; i < call->operand_count; i++) {
        if (!is_activation(call->operands[i])) continue;
        if (followed && followed != call->operands[i]) return UNCHANGED;
        followed = call->operands[i];
    }
    int unit = followed && call->op->precision != CLASS_ALWAYS ? plans->unit_of[followed->index] : UNCHANGED;
    return unit >= 0 && plans->units[unit].call_count < LONGEST_UNIT ? unit : UNCHANGED;
}

static int join_unit(Context *context, Plans *plans, const Node *call) {
    int unit = unit_followed(plans, call);
    if (unit < 0) {
        unit = plans->unit_count;
        APPEND(context, plans->units, plans->unit_count, (Unit){0});
    }
    plans->units[unit].call_count++;
    plans->units[unit].activations += type_elements(&call->type);
    for (int i = 0; i < call->operand_count; i++)
        if (call->operands[i]->from_constants) plans->units[unit].weights += type_elements(&call->operands[i]->type);
    return unit;
}

static bool is_later_field(const Graph *graph, int index) {
    return index > 0 && nodes_are_siblings(graph->nodes[index - 1], graph->nodes[index]);
}

Plans *plans_create(Context *context, const Graph *source, const RewriteOptions *options, const Observation *ranges) {
    const Graph *rewritten = rewrite_precision(context, source, options);
    if (!rewritten) return NULL;
    const Node **calls = rewritten_calls(context, source, rewritten);
    Plans *plans = NEW(context, Plans);
    *plans = (Plans){source, *options, NEW_ARRAY(context, int, source->node_count)};
    for (int i = 0; i < source->node_count; i++) {
        const Node *node = source->nodes[i];
        if (!calls[i] || !rewrite_changed(node, calls[i]))
            plans->unit_of[i] = UNCHANGED;
        else if (is_later_field(source, i))
            plans->unit_of[i] = plans->unit_of[i - 1];
        else
            plans->unit_of[i] = overflows(plans, ranges, node) ? OVERFLOWS : join_unit(context, plans, node);
        plans->overflow_count += plans->unit_of[i] == OVERFLOWS;
    }
    return plans;
}

static bool is_widened(const Plans *plans, const bool *wide, const Node *node) {
    int unit = plans->unit_of[node->index];
    return unit == OVERFLOWS || (unit >= 0 && wide[unit]);
}

/* The class that gives the call its planned type: its present one, if that will do. */
static PrecisionClass planned_class(const Plans *plans, const bool *wide, const Node *call, PrecisionClass present) {
    bool widened = is_widened(plans, wide, call), would_widen = false;
    for (int i = 0; present == CLASS_FOLLOW && !plans->options.weights_only && i < call->operand_count; i++)
        would_widen |= is_activation(call->operands[i]) && is_widened(plans, wide, call->operands[i]);
    if (plans->unit_of[call->index] == UNCHANGED || widened == would_widen) return present;
    return widened ? CLASS_NEVER : CLASS_ALWAYS;
}

Policy *plan_policy(Context *context, const Plans *plans, const bool *wide) {
    Policy *policy = NEW(context, Policy);
    if (plans->options.policy) *policy = *plans->options.policy;
    PolicyIndex present = policy_index(context, policy);
    policy->precision = plans->options.narrow;
    policy->nodes = NULL;
    policy->node_count = 0;
    PolicyIndex written = policy_index(context, policy); /* a rule reaches the later calls of its family */
    for (int i = 0; i < plans->source->node_count; i++) {
        const Node *call = plans->source->nodes[i];
        if (call->kind != NODE_CALL || is_later_field(plans->source, i)) continue;
        const char *id = call->origin.id;
        PolicyRule rule = {id, planned_class(plans, wide, call, policy_class(&present, call))};
        if (rule.precision == policy_class(&written, call) && !name_table_find(&present.nodes, id, strlen(id)))
            continue;
        APPEND(context, policy->nodes, policy->node_count, rule);
        name_table_enter(&written.nodes, id, strlen(id))->value = arena_copy(context, &rule, sizeof rule);
    }
    return policy;
}

Graph *plan_graph(Context *context, const Plans *plans, const bool *wide) {
    RewriteOptions options = plans->options;
    options.policy = plan_policy(context, plans, wide);
    return rewrite_precision(context, plans->source, &options);
}
