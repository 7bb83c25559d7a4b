/* tuning.c - run the search, and see that its plan holds: on all the samples, in real code, and within the budgets. */
#include "amp/tuning.h"

#include <math.h>

#include "amp/calibration.h"
#include "amp/comparison.h"
#include "amp/hazards.h"
#include "amp/rewrite.h"
#include "amp/search.h"
#include "support/integer.h"

enum { CONFIRMATIONS = 3 };

/* If a plan misses a budget, the search is repeated with flash, and then RAM, as nearly its only concern. */
static const Cost prices[] = {{1, 1, 1}, {1, 1e-6, 1e-6}, {1e-6, 1, 1e-6}};

typedef struct {
    Context *context, *scratch; /* the second holds the trial program, which is as large as the model */
    Evaluator *evaluator;
    const Goal *goal;
    const Anatomy *anatomy;
    const bool *hidden;
    Standard standard;
    bool broken; /* something failed, and said so in `scratch` */

    const Space *space;
    Trial *trial;
    Search *search;
    Effort effort;
    int telling_count;
    bool has_nan_output;

    Context *over_budget; /* why the latest plan that was accurate enough did not fit */
    bool reached_any;     /* some plan fits the budgets; the most accurate is next */
    double best_error;
    const char *worst_measure;
} Tuner;

static bool is_unbounded(const Goal *goal) {
    return goal->max_error == 0 && goal->gains && goal->gains->demands_int8;
}

static const Judge *start_search(Tuner *tuner) {
    Judge *judge = judge_create(tuner->scratch, tuner->evaluator, tuner->trial, tuner->anatomy->graph->output_count,
                                &tuner->standard, &tuner->effort);
    tuner->telling_count = judge_telling_samples(judge);
    tuner->search = search_create(tuner->scratch, tuner->space, judge, &tuner->effort);
    return judge;
}

/* An output that is always NaN would meet any bound. A plain build can fall back on float32, but no other can keep its
 * promise. */
static void check_numbers(Tuner *tuner, const Judge *judge, Patience patience) {
    const char *name = tuner->evaluator->made_up ? NULL : judge_find_nan_output(judge);
    if (!name) return;
    const char *problem = arena_format(
        tuner->scratch, "output '%s' is NaN on the samples even in float32, so its error cannot be measured", name);
    tuner->telling_count = 0;
    tuner->has_nan_output = true;
    tuner->broken = patience == PATIENCE_SEARCH;
    if (tuner->broken)
        diagnose_error(tuner->scratch, WHOLE_MODEL, "%s", problem);
    else
        diagnose_warning(tuner->scratch, WHOLE_MODEL, "%s and the model stays in float32", problem);
    diagnose_note(tuner->scratch, NOWHERE, "look for NaN in the samples and in the weights");
}

static bool start_trial(Tuner *tuner) {
    const Space *space = tuner->space;
    const PrecisionPlan **plans = NEW_ARRAY(tuner->scratch, const PrecisionPlan *, TIER_FLOAT32);
    for (Tier tier = 0; tier < TIER_FLOAT32; tier++)
        plans[tier] = space->plan(tuner->scratch, space, space_levels(tuner->scratch, space, tier));
    if (!tuner->evaluator->sample_count) tuner->evaluator->make_up(tuner->evaluator, MADE_UP_PAIR);
    tuner->trial = trial_create(tuner->scratch, tuner->evaluator, tuner->anatomy, plans, TIER_FLOAT32, tuner->hidden);
    tuner->broken = !tuner->trial;
    if (tuner->broken) return false;
    Patience patience = tuner->goal->max_error > 0 || is_unbounded(tuner->goal) ? PATIENCE_SEARCH : PATIENCE_BUILD;
    tuner->effort = effort_for(tuner->scratch, tuner->evaluator, tuner->anatomy, tuner->trial, patience);
    check_numbers(tuner, start_search(tuner), patience);
    return !tuner->broken;
}

static int *widest_levels(const Tuner *tuner) {
    return space_levels(tuner->scratch, tuner->space, TIER_FLOAT32);
}

static const PrecisionPlan *plan_at(Context *context, const Tuner *tuner, const int *levels) {
    return tuner->space->plan(context, tuner->space, levels);
}

static bool fits_saying_why(Tuner *tuner, const int *levels, Context **reason) {
    const Evaluator *evaluator = tuner->evaluator;
    if (!evaluator->fits) return true;
    Context *attempt = context_child(tuner->scratch);
    const Graph *graph = rewrite_precision(attempt, tuner->anatomy->graph, plan_at(attempt, tuner, levels));
    bool accepted = graph && evaluator->fits(attempt, evaluator->state, graph);
    if (!accepted && reason) {
        *reason = context_child(tuner->scratch);
        diagnostics_adopt(*reason, attempt);
    }
    context_destroy(attempt);
    return accepted;
}

static bool fits(void *tuner, const int *levels) {
    return fits_saying_why(tuner, levels, NULL);
}

/* The trial alone will do where it saw every sample and the user asked for no promise. */
static bool needs_confirming(const Tuner *tuner) {
    if (tuner->evaluator->made_up || is_unbounded(tuner->goal)) return false;
    return tuner->goal->max_error > 0 || tuner->effort.sample_count < tuner->evaluator->sample_count;
}

/* Compiles the plan and runs it on every sample. Its error replaces the trial's in the verdict. Returns the error to
 * expect on other samples. */
static double confirm(Tuner *tuner, Finding *finding, int64_t *worst_sample) {
    Context *attempt = context_child(tuner->scratch);
    const Graph *graph = rewrite_to_measure(attempt, tuner->anatomy->graph, plan_at(attempt, tuner, finding->levels));
    void *reference = trial_adjust(tuner->trial, NULL);
    const Comparison *comparison = graph ? compare_outputs(attempt, tuner->evaluator, reference, graph) : NULL;
    tuner->broken |= !comparison;
    double expected = comparison ? comparison_expected_error(comparison, tuner->standard.heavy_tailed) : INFINITY;
    finding->verdict.error = comparison ? comparison->error : INFINITY;
    *worst_sample = comparison ? comparison->worst_sample : 0;
    diagnostics_adopt(tuner->scratch, attempt);
    context_destroy(attempt);
    return expected;
}

/* The search starts again with the sample that went worst, and aims lower by as much as it was wrong. */
static void tighten(Tuner *tuner, double expected, int64_t worst_sample) {
    bool is_new = !tuner->anatomy->has_state;
    for (int i = 0; i < tuner->effort.sample_count; i++) is_new &= tuner->effort.samples[i] != worst_sample;
    if (is_new) APPEND(tuner->scratch, tuner->effort.samples, tuner->effort.sample_count, worst_sample);
    if (isfinite(expected) || !is_new)
        tuner->standard.max_error *= fmax(0.25, 0.9 * tuner->standard.max_error / expected);
    start_search(tuner);
}

/* False if not even the widest plan is accurate enough. */
static bool find_accurate(Tuner *tuner, const Cost *weights, double max_error, Finding *finding) {
    for (int round = 0; round <= CONFIRMATIONS && !tuner->broken; round++) {
        *finding = round < CONFIRMATIONS ? search_cheapest(tuner->search, weights) : (Finding){widest_levels(tuner)};
        if (finding->verdict.excess > 1) return false;
        if (!needs_confirming(tuner)) return true;
        int64_t worst_sample = 0;
        double expected = confirm(tuner, finding, &worst_sample);
        if (expected <= max_error) return true;
        if (round < CONFIRMATIONS - 1 && !tuner->broken) tighten(tuner, expected, worst_sample);
    }
    return false;
}

static bool is_widened(const Tuner *tuner, const Finding *finding, int unit) {
    return unit != NO_UNIT && finding->levels[unit] > (tuner->search ? search_start_level(tuner->search, unit) : 0);
}

static const char *reason_for_widening(const Tuner *tuner, int unit) {
    if (!tuner->telling_count) return "widened: the samples give no result to measure it by";
    const Formats *from = &tuner->space->units[unit].rungs[search_start_level(tuner->search, unit)].formats;
    Format format = from->weights ? from->weights : from->operands ? from->operands : from->result;
    const char *name = from->sums ? "summing in fp16" : format ? format_traits[format].name : "16 bits";
    double share = sqrt(search_share(tuner->search, unit));
    if (share >= 1e5) return arena_format(tuner->context, "widened: %s overflows here on the samples", name);
    if (is_unbounded(tuner->goal))
        return arena_format(tuner->context, "widened: %s here gave an error of about %.2g", name,
                            share * USUAL_INT8_ERROR);
    return arena_format(tuner->context, "widened: %s here gave about %.2g times the error allowed", name, share);
}

static Tuning *describe(const Tuner *tuner, const Finding *finding, double max_error) {
    Context *context = tuner->context;
    const Space *space = tuner->space;
    PrecisionPlan *plan = space->plan(context, space, finding->levels);
    Tuning *tuning = NEW(context, Tuning);
    *tuning = (Tuning){plan,
                       space->policy(context, space, finding->levels),
                       max_error,
                       finding->verdict.error,
                       !tuner->trial             ? 0
                       : needs_confirming(tuner) ? tuner->evaluator->sample_count
                                                 : tuner->effort.sample_count,
                       tuner->evaluator->made_up,
                       space->overflow_count};
    for (int i = 0; i < tuner->anatomy->graph->node_count; i++) {
        const NodeUnits *units = &space->units_of[i];
        int unit = is_widened(tuner, finding, units->call) ? units->call : units->result;
        if (!is_widened(tuner, finding, unit) ||
            (unit == units->result && plan->choices[i].formats.result == FORMAT_INT8))
            continue;
        plan->choices[i].reason = reason_for_widening(tuner, unit);
        tuning->widened_calls++;
    }
    return tuning;
}

static bool rounds_anything(const Graph *graph, const PrecisionPlan *plan) {
    for (int i = 0; i < graph->node_count; i++)
        if (formats_narrow_anything(&plan->choices[i].formats)) return true;
    return plan->interface.format != FORMAT_FLOAT32;
}

/* Notes the most accurate plan that fits. It serves if the user's own samples meet the user's own bound, since then
 * only the margin is lacking. */
static Tuning *settle(Tuner *tuner, double max_error) {
    Finding finding = search_widest_allowed(tuner->search, fits, tuner);
    if (needs_confirming(tuner)) confirm(tuner, &finding, &(int64_t){0});
    if (tuner->goal->max_error > 0 && finding.verdict.error <= max_error) return describe(tuner, &finding, max_error);
    if (tuner->reached_any && finding.verdict.error >= tuner->best_error) return NULL;
    tuner->reached_any = true;
    tuner->best_error = finding.verdict.error;
    tuner->worst_measure = finding.verdict.worst_measure;
    return NULL;
}

/* A plan from the present space, or NULL. `spare` takes one that lacks only its margin. */
static Tuning *tune_space(Tuner *tuner, double max_error, Tuning **spare) {
    const int *narrowest = space_levels(tuner->scratch, tuner->space, 0);
    tuner->trial = NULL;
    tuner->search = NULL;
    if (!fits_saying_why(tuner, narrowest, &tuner->over_budget)) return NULL;
    if (!rounds_anything(tuner->anatomy->graph, plan_at(tuner->scratch, tuner, narrowest)))
        return describe(tuner, &(Finding){narrowest}, max_error);
    tuner->standard.max_error = max_error;
    if (!start_trial(tuner)) return NULL;
    if (is_unbounded(tuner->goal)) {
        Finding finding = search_unruined(tuner->search);
        if (!fits(tuner, finding.levels)) finding = search_widest_allowed(tuner->search, fits, tuner);
        return describe(tuner, &finding, 0);
    }
    if (tuner->has_nan_output || (tuner->evaluator->made_up && !tuner->telling_count))
        return describe(tuner, &(Finding){widest_levels(tuner)}, max_error);

    /* Widening bfloat16 arithmetic costs only time, so there caution is cheap. */
    if (tuner->evaluator->made_up && tuner->goal->gains->multiplies_bfloat16) search_grow_wary(tuner->search);
    for (int i = 0; i < (tuner->evaluator->fits ? COUNT(prices) : 1) && !tuner->broken; i++) {
        Finding finding;
        if (find_accurate(tuner, &prices[i], max_error, &finding) &&
            fits_saying_why(tuner, finding.levels, &tuner->over_budget))
            return describe(tuner, &finding, max_error);
        if (!*spare && !tuner->broken) *spare = settle(tuner, max_error);
    }
    return NULL;
}

static bool has_floats_to_narrow(const Graph *graph) {
    for (int i = 0; i < graph->node_count; i++)
        if (graph->nodes[i]->kind == NODE_CALL && !exemption(graph->nodes[i])) return true;
    return false;
}

static void explain_failure(const Tuner *tuner, double max_error) {
    Context *context = tuner->context;
    const Goal *goal = tuner->goal;
    const char *within = tuner->evaluator->fits ? " within the other budgets" : "";
    if (tuner->reached_any && tuner->best_error > max_error)
        diagnose_error(context, WHOLE_MODEL, "no plan has an error of at most %g%s; the best reached is %.3g",
                       max_error, within, tuner->best_error);
    else if (tuner->reached_any)
        diagnose_error(context, WHOLE_MODEL, "no plan%s is accurate enough; at best %s", within, tuner->worst_measure);
    if (goal->rewrite.narrow_io && !tuner->over_budget)
        diagnose_note(context, NOWHERE, "with --narrow-io, inputs and outputs are rounded in every plan");
    if (tuner->over_budget) diagnostics_adopt(context, tuner->over_budget);
    if (goal->gains && !goal->gains->allows_integers && tuner->over_budget &&
        has_floats_to_narrow(tuner->anatomy->graph))
        diagnose_note(context, NOWHERE,
                      "--precision auto keeps float32 where it cannot show that 16 bits will do%s; "
                      "--precision fp16 or bf16 builds without that check",
                      tuner->evaluator->made_up ? ", and samples given with --input may show more" : "");
}

static Tuning *tune_spaces(Tuner *tuner, double max_error) {
    const Goal *goal = tuner->goal;
    Tuning *tuning = NULL, *spare = NULL;
    int rounds = goal->gains && goal->may_squeeze && tuner->evaluator->fits ? 2 : 1;
    for (int round = 0; round < rounds && !tuning && !tuner->broken; round++) {
        Gains gains = goal->gains ? *goal->gains : goal->class_gains;
        gains.squeezed = round > 0;
        gains.counts_bytes |= gains.squeezed;
        tuner->space = goal->gains
                           ? space_of_gains(tuner->context, tuner->evaluator, tuner->anatomy, &goal->rewrite, &gains)
                           : space_of_classes(tuner->context, tuner->evaluator, tuner->anatomy, &goal->rewrite, &gains);
        tuner->broken = !tuner->space;
        if (!tuner->broken) tuning = tune_space(tuner, max_error, &spare);
    }
    if (tuning || tuner->broken || !spare) return tuning;
    diagnose_warning(tuner->context, WHOLE_MODEL,
                     "the error on these samples is %.3g, and the other options leave no room for the margin that "
                     "would keep it under %g on others",
                     spare->error, max_error);
    return spare;
}

Tuning *tune_precision(Context *context, Evaluator *evaluator, const Graph *graph, const Goal *goal) {
    double max_error = goal->max_error > 0  ? goal->max_error
                       : is_unbounded(goal) ? USUAL_INT8_ERROR
                                            : DEFAULT_MAX_ERROR;
    Tuner tuner = {context, context_child(context), evaluator, goal, anatomy_create(context, graph)};
    const bool *hidden = hidden_scores(context, tuner.anatomy);
    for (int i = 0; i < graph->node_count; i++) tuner.standard.heavy_tailed |= hidden[i];

    /* Made-up samples are no draw from the user's data, so their scatter says nothing about it. */
    tuner.standard.has_margin = !evaluator->made_up && !is_unbounded(goal);
    if (goal->gains) {
        tuner.hidden = hidden;
        tuner.standard.strict_error = fmax(max_error, DEFAULT_MAX_ERROR);
    }
    Tuning *tuning = tune_spaces(&tuner, max_error);
    diagnostics_adopt(context, tuner.scratch);
    if (!tuning && !tuner.broken) explain_failure(&tuner, max_error);
    context_destroy(tuner.scratch);
    return tuner.broken ? NULL : tuning;
}

bool calibrate_plan(Context *context, const Evaluator *evaluator, const Graph *graph, PrecisionPlan *plan) {
    const Calibrations *calibrations = calibrate(context, evaluator, anatomy_create(context, graph));
    for (int i = 0; calibrations && i < graph->node_count; i++)
        if (!plan->choices[i].calibration) plan->choices[i].calibration = &calibrations->of_node[i];
    return calibrations != NULL;
}
