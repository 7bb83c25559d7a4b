/* classes.c - decide each call once, producers first, from its class and from what its operands became.
 * A narrowed call no longer has float32 operands, which is why a second rewrite leaves it alone. */
#include "amp/classes.h"

#include "amp/integer_weights.h"

typedef struct {
    Context *context;
    const RewriteOptions *options;
    PolicyIndex policy;
    Magnitudes *magnitudes;
    bool *counts_narrow; /* by index, for the FOLLOW rule */
    bool names_formats;
    const bool *tied; /* by index, if the weights are to have 4 bits */
} Planner;

static PortFormats choose_interface(const RewriteOptions *options) {
    const Policy *policy = options->policy;
    if (!options->narrow_io) return (PortFormats){0};
    if (dtype_is_narrow(options->narrow)) return (PortFormats){format_of_dtype(options->narrow)};
    if (!policy || !policy->interface_range_count) return (PortFormats){FORMAT_BFLOAT16};
    return (PortFormats){FORMAT_INT8, policy->interface_ranges, policy->interface_range_count};
}

/* The choice as given, unless one of the call's constants would not survive it. */
static Choice if_in_range(const Planner *planner, const Node *call, Choice choice) {
    Dtype dtype = format_traits[formats_of_weights(&choice.formats)].dtype;
    for (int i = 0; dtype_is_narrow(dtype) && i < call->operand_count; i++) {
        const Node *operand = call->operands[i];
        bool is_constant = operand->from_constants && operand->type.dtype == DTYPE_FLOAT32;
        if (choice.formats.operands ? !is_constant : !is_weight(operand)) continue;
        double magnitude = magnitude_of(planner->magnitudes, operand);
        if (magnitude_fits(magnitude, dtype)) continue;
        const char *problem = magnitude > 1 ? "overflows" : "is below the normal range of";
        return (Choice){.reason = arena_format(planner->context, "a constant %s %s", problem, dtypes[dtype].name)};
    }
    return choice;
}

static Choice narrow_whole(const Planner *planner, const Node *call, bool wide_result, const char *reason) {
    Format narrow = format_of_dtype(planner->options->narrow);
    Formats formats = {.operands = narrow, .result = wide_result ? FORMAT_FLOAT32 : narrow};
    return if_in_range(planner, call, (Choice){formats, .reason = reason});
}

static Choice narrow_weights(const Planner *planner, const Node *call, const char *reason) {
    Formats formats = {.weights = format_of_dtype(planner->options->narrow)};
    return if_in_range(planner, call, (Choice){formats, .reason = reason});
}

/* The arithmetic on integer weights is float32. A product's result is then narrowed as it would have been. */
static Choice with_integer_weights(const Planner *planner, const Node *call, Format format) {
    const RewriteOptions *options = planner->options;
    bool stays_wide = options->weights_only || options->wide_results || is_lookup(call);
    Formats formats = {.weights = format, .result = stays_wide ? FORMAT_FLOAT32 : format_of_dtype(options->narrow)};
    return (Choice){formats, .reason = arena_format(planner->context, "its weights are %d-bit integers",
                                                    format_traits[format].bits)};
}

static Choice decide_weights_only(const Planner *planner, const Node *call) {
    for (int i = 0; i < call->operand_count; i++)
        if (is_weight(call->operands[i])) return narrow_weights(planner, call, "weights only: its weights are 16-bit");
    return (Choice){.reason = "weights only: it has none"};
}

static Choice decide_follower(const Planner *planner, const Node *call) {
    if (is_lookup(call)) return narrow_weights(planner, call, "its table is 16-bit");
    bool any_narrow = false;
    for (int i = 0; i < call->operand_count; i++) {
        const Node *operand = call->operands[i];
        if (!is_activation(operand)) continue;
        if (!planner->counts_narrow[operand->index]) return (Choice){.reason = "follows a float32 operand"};
        any_narrow = true;
    }
    return any_narrow ? narrow_whole(planner, call, false, "follows its 16-bit operands")
                      : (Choice){.reason = "has no 16-bit operand to follow"};
}

static Choice decide_by_class(const Planner *planner, const Node *call, PrecisionClass precision) {
    if (precision == CLASS_NEVER) return (Choice){.reason = "never narrowed"};
    if (planner->options->weights_only) return decide_weights_only(planner, call);
    if (precision == CLASS_FOLLOW) return decide_follower(planner, call);
    return narrow_whole(planner, call, planner->options->wide_results, "always narrowed");
}

/* A rule for an operator or a family may reach calls that its integer formats do not suit. */
static Choice follow_rule(const Planner *planner, const Node *call, const PolicyRule *rule, bool may_fold) {
    Choice choice = {*rule->formats, may_fold, "policy: it names these formats", rule->calibration};
    Formats *formats = &choice.formats;
    if (formats->operands == FORMAT_INT8 && call->op->precision != CLASS_ALWAYS) formats->operands = FORMAT_FLOAT32;
    if (call->op->precision != CLASS_ALWAYS) formats->sums = FORMAT_FLOAT32;
    if (format_is_integer(formats->weights) && !integer_weights_of(call)) formats->weights = FORMAT_FLOAT32;
    return if_in_range(planner, call, choice);
}

static Choice decide(const Planner *planner, const Node *call) {
    const RewriteOptions *options = planner->options;
    bool is_off = options->narrow == DTYPE_FLOAT32;
    if (is_off && !options->integer_weights && !planner->names_formats) return (Choice){.reason = "the rewrite is off"};
    const char *exempt = exemption(call);
    if (exempt) return (Choice){.reason = exempt};

    const PolicyRule *rule = policy_rule(&planner->policy, call);
    PrecisionClass precision = policy_class(&planner->policy, call);
    if (rule && rule->formats) return follow_rule(planner, call, rule, precision != CLASS_NEVER);
    Format integers = precision == CLASS_NEVER ? FORMAT_FLOAT32 : format_that_saves(call, options->integer_weights);

    /* A tied table gives the scores directly, where 4 bits lose far more than in other layers. */
    if (integers == FORMAT_INT4 && planner->tied[call->index]) integers = FORMAT_INT8;
    if (integers) return with_integer_weights(planner, call, integers);
    if (is_off) return (Choice){.may_fold = precision != CLASS_NEVER, .reason = "nothing names a format here"};
    Choice choice = decide_by_class(planner, call, precision);
    if (precision != call->op->precision) choice.reason = arena_format(planner->context, "policy: %s", choice.reason);
    return choice;
}

PrecisionPlan *plan_by_classes(Context *context, const Graph *graph, const RewriteOptions *options,
                               Magnitudes *magnitudes) {
    Planner planner = {context,
                       options,
                       policy_index(context, options->policy),
                       magnitudes,
                       NEW_ARRAY(context, bool, graph->node_count),
                       policy_names_formats(options->policy)};
    if (options->integer_weights == FORMAT_INT4) planner.tied = find_tied_tables(context, graph);
    PrecisionPlan *plan = plan_create(context, graph);
    plan->interface = choose_interface(options);
    for (int i = 0; i < graph->node_count; i++) {
        const Node *node = graph->nodes[i];
        if (node->kind == NODE_CALL) plan->choices[i] = decide(&planner, node);
        const Formats *formats = &plan->choices[i].formats;
        planner.counts_narrow[i] =
            node->kind == NODE_PARAMETER ? options->narrow_io : formats->operands || formats->result;
    }
    return plan;
}
