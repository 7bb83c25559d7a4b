/* space_auto.c - put together the space of --precision auto and int8. */
#include "amp/space_auto.h"

#include <math.h>

#include "support/integer.h"

/* Made-up samples are as many as take so many million multiply-adds: a pair of each kind if possible, and for a small
 * model two. */
enum { MADE_UP_WORK = 20000, SMALL_MODEL_WORK = 200 };

const char *why_fixed(const Divider *divider, const Node *call) {
    if (exemption(call)) return exemption(call);
    if (policy_formats(&divider->policy, call)) return "policy: it names these formats";
    bool forbidden = policy_class(&divider->policy, call) == CLASS_NEVER && call->op->precision != CLASS_NEVER;
    return forbidden ? "policy: never narrowed" : NULL;
}

/* Only the largest tensors set the peak of RAM, so its price rises with the square of the size. */
double ram_cost(const Divider *divider, int64_t elements, Format format) {
    double share = fmin((double)elements / (double)divider->largest, 1);
    return divider->gains->counts_bytes ? share * share * format_traits[format].bits / 32 : 0;
}

static int64_t find_largest(const Anatomy *anatomy) {
    int64_t largest = 1;
    for (int i = 0; i < anatomy->graph->node_count; i++) {
        const Node *node = anatomy->graph->nodes[i];
        const Part *part = &anatomy->parts[i];
        if (is_activation(node) && part->stored && part->role != ROLE_NONE && part->role != ROLE_VIEW)
            largest = maximum(largest, type_elements(&node->type));
    }
    return largest;
}

static PrecisionPlan *write_plan(Context *context, const Space *space, const int *levels) {
    PrecisionPlan *plan = plan_copy(context, space->anatomy->graph, ((const Details *)space->details)->start);
    choose_for_layers(space, levels, plan);
    choose_for_tensors(context, space, levels, plan);
    return plan;
}

static Policy *write_policy(Context *context, const Space *space, const int *levels) {
    return policy_from_plan(context, space->anatomy->graph, write_plan(context, space, levels), space->options.policy);
}

/* Everything float32 but what the policy fixes. Calls that are left to the search have no reason yet. */
static PrecisionPlan *start_plan(const Divider *divider) {
    const Graph *graph = divider->space->anatomy->graph;
    RewriteOptions options = divider->space->options;
    options.narrow = DTYPE_FLOAT32;
    options.integer_weights = FORMAT_FLOAT32;
    PrecisionPlan *plan = plan_by_classes(divider->context, graph, &options, divider->magnitudes);
    if (options.narrow_io && divider->gains->demands_int8) plan->interface = divider->calibrations->interface;
    for (int i = 0; i < graph->node_count; i++) {
        const Node *call = graph->nodes[i];
        Choice *choice = &plan->choices[i];
        if (call->kind != NODE_CALL || policy_formats(&divider->policy, call)) continue;
        choice->may_fold = !exemption(call) && policy_class(&divider->policy, call) != CLASS_NEVER;
        choice->reason = why_fixed(divider, call);
        choice->calibration = divider->calibrations ? &divider->calibrations->of_node[i] : NULL;
    }
    return plan;
}

static int64_t made_up_count(const Anatomy *anatomy) {
    double millions = anatomy->work / 1e6;
    int64_t most = millions < SMALL_MODEL_WORK ? 2 * MADE_UP_KINDS : MADE_UP_KINDS;
    return MADE_UP_PAIR * clamp((int64_t)(MADE_UP_WORK / millions / MADE_UP_PAIR), 1, most);
}

const Space *space_of_gains(Context *context, Evaluator *evaluator, const Anatomy *anatomy,
                            const RewriteOptions *options, const Gains *gains) {
    const Graph *graph = anatomy->graph;
    Space *space = space_create(context, anatomy, options);
    Trust trust = evaluator->made_up ? TRUST_NOTHING : gains->demands_int8 ? TRUST_USER : TRUST_SAMPLES;
    Divider divider = {.context = context,
                       .gains = gains,
                       .hazards = hazards_find(context, anatomy, trust),
                       .policy = policy_index(context, options->policy),
                       .magnitudes = magnitudes_create(context, graph),
                       .space = space,
                       .details = NEW(context, Details),
                       .made_up = evaluator->made_up,
                       .flash = 1,
                       .time = anatomy->work,
                       .largest = find_largest(anatomy)};
    if (gains->allows_integers && !(divider.calibrations = calibrate(context, evaluator, anatomy))) return NULL;
    if (gains->demands_int8 && !gains->squeezed &&
        !check_port_ranges(context, graph, divider.calibrations, options->narrow_io))
        return NULL;
    *divider.details = (Details){start_plan(&divider), NEW_ARRAY(context, TensorFacts, graph->node_count),
                                 NEW_ARRAY(context, unsigned, graph->node_count)};
    space->details = divider.details;
    space->plan = write_plan;
    space->policy = write_policy;
    add_layers(&divider);
    add_tensors(&divider);
    if (space->unit_count > 0 && !evaluator->sample_count) evaluator->make_up(evaluator, made_up_count(anatomy));
    return prefer_float16(&divider, evaluator) ? space : NULL;
}
