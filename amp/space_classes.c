/* space_classes.c - the space that starts from the operators' classes, and its policies in the fewest rules.
 * A unit is a call that the classes would narrow, with the few after it that only follow it: a convolution, its bias
 * and its activation. They become one kernel, so widening them apart would gain nothing. Widening a call would widen
 * all that follow it, so a policy also needs an `always` where 16 bits resume. */
#include <math.h>
#include <string.h>

#include "amp/float16_sums.h"
#include "amp/probe.h"
#include "amp/space.h"

enum { LONGEST_UNIT = 4 };

typedef struct {
    Magnitudes *magnitudes;
    const PrecisionPlan *start;
    bool *overflows; /* by index */
} Details;

/* By index, the values beyond float16. Only stored ones were observed. Another is taken to be as large as what it is
 * made from, unless weights have scaled it. */
static const bool *find_too_large(Context *context, const Anatomy *anatomy, const Observation *ranges) {
    bool *too_large = NEW_ARRAY(context, bool, anatomy->graph->node_count);
    for (int i = 0; ranges && i < anatomy->graph->node_count; i++) {
        const Node *node = anatomy->graph->nodes[i];
        too_large[i] = extremes_magnitude(&ranges[i].extremes) > dtypes[DTYPE_FLOAT16].largest;
        bool is_guessed = !anatomy->parts[i].stored && anatomy->parts[i].role != ROLE_PRODUCT;
        for (int j = 0; is_guessed && j < node->operand_count; j++) too_large[i] |= too_large[node->operands[j]->index];
    }
    return too_large;
}

static bool overflows(const bool *too_large, const Node *call) {
    bool found = too_large[call->index];
    for (int i = 0; i < call->operand_count; i++) found |= too_large[call->operands[i]->index];
    return found;
}

/* The unit of the call's one activation, if the call can join it. */
static int unit_followed(const Space *space, const int *lengths, const Node *call) {
    const Node *followed = NULL;
    for (int i = 0; i < call->operand_count; i++) {
        if (!is_activation(call->operands[i])) continue;
        if (followed && followed != call->operands[i]) return NO_UNIT;
        followed = call->operands[i];
    }
    int unit = followed && call->op->precision != CLASS_ALWAYS ? space->units_of[followed->index].call : NO_UNIT;
    return unit != NO_UNIT && lengths[unit] < LONGEST_UNIT ? unit : NO_UNIT;
}

/* Puts a rung below the others. Costs here count weights, so the model's time is made to count as all of them do. */
static void add_float16_sums(const Anatomy *anatomy, const Node *call, Unit *unit) {
    double weights = 0;
    for (int i = 0; i < anatomy->graph->node_count; i++) weights += (double)anatomy->parts[i].weights;
    const Part *part = &anatomy->parts[call->index];
    for (int i = unit->rung_count++; i > 0; i--) {
        unit->rungs[i] = unit->rungs[i - 1];
        unit->rungs[i].cost.time = weights * part->turns * (double)part->macs / anatomy->work;
    }
    double noise = 1 + float16_sums_noise(anatomy, call) / (3 * format_noise[FORMAT_FLOAT16]);
    unit->rungs[0] = (Rung){{.sums = FORMAT_FLOAT16}, .noise = noise, .tier = TIER_FLOAT16_SUMS};
}

/* Weights all take flash, while activations take turns in the workspace. */
static int join_unit(Context *context, Space *space, int *lengths, const Node *call, bool may_sum_halves) {
    int unit = unit_followed(space, lengths, call);
    if (unit == NO_UNIT) {
        unit = space->unit_count;
        APPEND(context, space->units, space->unit_count,
               (Unit){{{.noise = 1, .tier = TIER_16_BITS}, {.tier = TIER_FLOAT32}}, 2});
        if (may_sum_halves) add_float16_sums(space->anatomy, call, &space->units[unit]);
    }
    lengths[unit]++;
    Cost *wide = &space->units[unit].rungs[space->units[unit].rung_count - 1].cost;
    wide->ram += (double)type_elements(&call->type) / space->anatomy->graph->node_count;
    for (int i = 0; i < call->operand_count; i++)
        if (call->operands[i]->from_constants) wide->flash += (double)type_elements(&call->operands[i]->type);
    return unit;
}

static bool is_on_tier(const Space *space, const int *levels, const Node *node, Tier tier) {
    int unit = space->units_of[node->index].call;
    return unit != NO_UNIT && space->units[unit].rungs[levels[unit]].tier == tier;
}

static bool is_widened(const Space *space, const int *levels, const Node *node) {
    return ((const Details *)space->details)->overflows[node->index] || is_on_tier(space, levels, node, TIER_FLOAT32);
}

/* The rule that gives the call its planned type: its present one, if that will do. */
static PolicyRule planned_rule(Context *context, const Space *space, const int *levels, const Node *call,
                               const PolicyIndex *present) {
    const PolicyRule *given = policy_rule(present, call);
    PolicyRule rule = {call->origin.id, policy_class(present, call), policy_formats(present, call),
                       given ? given->calibration : NULL};
    bool follows = rule.precision == CLASS_FOLLOW && !rule.formats && !space->options.weights_only;
    bool widened = is_widened(space, levels, call), would_widen = false;
    for (int i = 0; follows && i < call->operand_count; i++)
        would_widen |= is_activation(call->operands[i]) && is_widened(space, levels, call->operands[i]);
    const Formats *start = &((const Details *)space->details)->start->choices[call->index].formats;
    if (call->op->precision == CLASS_ALWAYS && is_on_tier(space, levels, call, TIER_FLOAT16_SUMS)) {
        Formats formats = {FORMAT_FLOAT16, .result = start->result, .sums = FORMAT_FLOAT16};
        return (PolicyRule){rule.name, .formats = arena_copy(context, &formats, sizeof formats)};
    }
    if (!formats_narrow_anything(start) || widened == would_widen) return rule;
    return (PolicyRule){rule.name, widened ? CLASS_NEVER : CLASS_ALWAYS};
}

static Policy *write_policy(Context *context, const Space *space, const int *levels) {
    const Graph *graph = space->anatomy->graph;
    Policy *policy = NEW(context, Policy);
    *policy = space->options.policy ? *space->options.policy : (Policy){.version = POLICY_WITH_CLASSES};
    PolicyIndex present = policy_index(context, policy);
    policy->precision = space->options.narrow;
    policy->nodes = NULL;
    policy->node_count = 0;
    PolicyIndex written = policy_index(context, policy); /* a rule reaches the later calls of its family */
    for (int i = 0; i < graph->node_count; i++) {
        const Node *call = graph->nodes[i];
        if (call->kind != NODE_CALL || graph_continues_call(graph, i)) continue;
        PolicyRule rule = planned_rule(context, space, levels, call, &present);
        bool is_implied =
            rule.precision == policy_class(&written, call) && rule.formats == policy_formats(&written, call);
        if (is_implied && !name_table_find(&present.nodes, rule.name, strlen(rule.name))) continue;
        policy_add_node(context, policy, &written, rule);
        if (rule.formats) policy->version = POLICY_WITH_FORMATS;
    }
    return policy;
}

static PrecisionPlan *write_plan(Context *context, const Space *space, const int *levels) {
    const Details *details = space->details;
    RewriteOptions options = space->options;
    options.policy = write_policy(context, space, levels);
    PrecisionPlan *plan = plan_by_classes(context, space->anatomy->graph, &options, details->magnitudes);
    for (int i = 0; i < space->anatomy->graph->node_count; i++)
        if (details->overflows[i]) plan->choices[i].reason = "widened: float16 overflows here on the samples";
    return plan;
}

const Space *space_of_classes(Context *context, const Evaluator *evaluator, const Anatomy *anatomy,
                              const RewriteOptions *options, const Gains *gains) {
    const Graph *graph = anatomy->graph;
    Details *details = NEW(context, Details);
    details->magnitudes = magnitudes_create(context, graph);
    details->start = plan_by_classes(context, graph, options, details->magnitudes);
    details->overflows = NEW_ARRAY(context, bool, graph->node_count);
    bool may_overflow = options->narrow == DTYPE_FLOAT16 && !options->weights_only;
    const Observation *ranges = may_overflow ? observe_stored(context, evaluator, anatomy, NULL) : NULL;
    if (may_overflow && !ranges) return NULL;
    const bool *too_large = find_too_large(context, anatomy, ranges);

    Space *space = space_create(context, anatomy, options);
    space->details = details;
    space->plan = write_plan;
    space->policy = write_policy;
    int *lengths = NEW_ARRAY(context, int, graph->node_count);
    PolicyIndex given = policy_index(context, options->policy);
    for (int i = 0; i < graph->node_count; i++) {
        NodeUnits *units = &space->units_of[i];
        if (!formats_narrow_anything(&details->start->choices[i].formats)) continue;
        if (graph_continues_call(graph, i)) {
            *units = units[-1];
            details->overflows[i] = details->overflows[i - 1];
        } else if (overflows(too_large, graph->nodes[i])) {
            details->overflows[i] = true;
            space->overflow_count++;
        } else {
            bool may_sum_halves = details->start->choices[i].formats.operands == FORMAT_FLOAT16 &&
                                  !policy_formats(&given, graph->nodes[i]) &&
                                  gains_from_float16_sums(anatomy, graph->nodes[i], gains);
            units->call = join_unit(context, space, lengths, graph->nodes[i], may_sum_halves);
        }
    }
    return space;
}
