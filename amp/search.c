/* search.c - measure each unit's sensitivity, widen the fewest that meet the bound, then narrow back what is spare.
 * Independent errors add as squares, which is good enough to rank by but not to promise: every plan that is
 * accepted was run whole. The number of trials is bounded by counts, never by time, so the result repeats. */
#include "amp/search.h"

#include <math.h>
#include <stdlib.h>

#include "amp/comparison.h"
#include "amp/plan.h"

enum { SENSITIVITY_TRIALS = 16, NARROWING_TRIALS = 6 };

/* A unit is worth a trial in 16 bits if the sum of squares predicts at most this multiple of the bound's square. */
#define PREDICTION_SLACK 1.5

typedef struct {
    Context *context;
    const Evaluator *evaluator;
    void *reference; /* the source, loaded */
    double max_error;
    int trials;
    bool broken; /* something failed, and said so; trials now do nothing */

    double best_error;    /* among the plans known to fit the other budgets */
    Context *over_budget; /* why the cheapest plan that was accurate enough did not */
} Search;

typedef struct {
    int unit;
    double sensitivity; /* the squared error that it alone adds */
    double cost;
} Candidate;

/* The search within one 16-bit type. */
typedef struct {
    Plans *plans;
    Candidate *candidates; /* one for each unit */
    bool *wide;            /* the plan in hand */
    double error;          /* of that plan */
    double floor;          /* of the widest */
} Attempt;

static double measure(Search *search, const Plans *plans, const bool *wide, const char *phase) {
    if (search->broken) return INFINITY;
    Context *scratch = context_child(search->context);
    const char *activity =
        arena_format(scratch, "trial %d, %s, %s", ++search->trials, precision_name(plans->options.narrow), phase);
    const Graph *graph = plan_graph(scratch, plans, wide);
    const Comparison *comparison =
        graph ? compare_outputs(scratch, search->evaluator, search->reference, graph, activity) : NULL;
    double error = comparison ? comparison->error : INFINITY;
    search->broken = !comparison;
    if (search->broken) diagnostics_adopt(search->context, scratch);
    context_destroy(scratch);
    if (!search->evaluator->fits) search->best_error = fmin(search->best_error, error);
    return error;
}

/* `reason` may be NULL; otherwise it takes the first refusal's context, which is kept. */
static bool fits(Search *search, const Plans *plans, const bool *wide, Context **reason) {
    const Evaluator *evaluator = search->evaluator;
    if (!evaluator->fits || search->broken) return !search->broken;
    Context *scratch = context_child(search->context);
    const Graph *graph = plan_graph(scratch, plans, wide);
    bool accepted = graph && evaluator->fits(scratch, evaluator->state, graph);
    if (!accepted && reason && !*reason) {
        *reason = context_child(search->context);
        diagnostics_adopt(*reason, scratch);
    }
    context_destroy(scratch);
    return accepted;
}

/* The plan that widens the first `count` candidates. */
static bool *widen_first(Search *search, const Attempt *attempt, int count) {
    bool *wide = NEW_ARRAY(search->context, bool, attempt->plans->unit_count);
    for (int i = 0; i < count; i++) wide[attempt->candidates[i].unit] = true;
    return wide;
}

static void start_from(Search *search, Attempt *attempt, Plans *plans, const char *phase) {
    *attempt = (Attempt){plans, .error = INFINITY};
    search->broken |= !plans;
    if (!plans) return;
    for (int unit = 0, count = 0; unit < plans->unit_count; unit++)
        APPEND(search->context, attempt->candidates, count, (Candidate){unit});
    attempt->wide = widen_first(search, attempt, 0);
    attempt->error = measure(search, plans, attempt->wide, phase);
}

/* The narrowest plan; if that misses the bound, with the calls that overflow widened. */
static Attempt start_attempt(Search *search, const Graph *source, RewriteOptions options, Dtype narrow) {
    Attempt attempt;
    options.narrow = narrow;
    start_from(search, &attempt, plans_create(search->context, source, &options, NULL), "narrowest");
    if (search->broken || attempt.error <= search->max_error || narrow != DTYPE_FLOAT16 || options.weights_only)
        return attempt;
    const Observation *ranges = observe_source(search->context, search->evaluator, source);
    Plans *plans = ranges ? plans_create(search->context, source, &options, ranges) : NULL;
    if (!plans || plans->overflow_count > 0) start_from(search, &attempt, plans, "overflows widened");
    return attempt;
}

/* Runs with only the units from `begin` to `end` narrow, and shares the error out among them. */
static void measure_group(Search *search, Attempt *attempt, int begin, int end, int *group_ends) {
    bool *wide = widen_first(search, attempt, attempt->plans->unit_count);
    for (int unit = begin; unit < end; unit++) wide[unit] = false;
    double error = measure(search, attempt->plans, wide, "sensitivity");
    for (int unit = begin; unit < end; unit++)
        attempt->candidates[unit].sensitivity =
            fmax(error * error - attempt->floor * attempt->floor, 0) / (end - begin);
    group_ends[begin] = end;
}

/* Singly, if there are trials enough. Otherwise in groups, halving the worst for as long as the trials last. */
static void measure_sensitivities(Search *search, Attempt *attempt) {
    int count = attempt->plans->unit_count, groups = count <= SENSITIVITY_TRIALS ? count : SENSITIVITY_TRIALS / 2;
    int *ends = NEW_ARRAY(search->context, int, count);
    for (int group = 0; group < groups; group++)
        measure_group(search, attempt, count * group / groups, count * (group + 1) / groups, ends);
    for (int trials = groups; groups < count && trials < SENSITIVITY_TRIALS; trials += 2) {
        int worst = 0;
        double worst_error = -1;
        for (int begin = 0; begin < count; begin = ends[begin]) {
            double error = attempt->candidates[begin].sensitivity * (ends[begin] - begin);
            if (ends[begin] - begin == 1 || error <= worst_error) continue;
            worst = begin;
            worst_error = error;
        }
        int end = ends[worst], middle = (worst + end) / 2;
        measure_group(search, attempt, worst, middle, ends);
        measure_group(search, attempt, middle, end, ends);
    }
}

static int descending(double a, double b, int tie) {
    return a == b ? tie : a < b ? 1 : -1;
}

static int by_benefit(const void *left, const void *right) {
    const Candidate *a = left, *b = right;
    return descending(a->sensitivity / a->cost, b->sensitivity / b->cost, a->unit - b->unit);
}

static int by_cost(const void *left, const void *right) {
    const Candidate *a = left, *b = right;
    return descending(a->cost, b->cost, a->unit - b->unit);
}

static void rank_candidates(Attempt *attempt, double activation_price) {
    for (int i = 0; i < attempt->plans->unit_count; i++) {
        const Unit *unit = &attempt->plans->units[attempt->candidates[i].unit];
        attempt->candidates[i].cost = (double)unit->weights + activation_price * (double)unit->activations;
    }
    qsort(attempt->candidates, (size_t)attempt->plans->unit_count, sizeof(Candidate), by_benefit);
}

/* Bisects between widening none, which misses the bound, and all, which meets it. Returns how many it widened. */
static int widen_enough(Search *search, Attempt *attempt) {
    int too_few = 0, enough = attempt->plans->unit_count;
    attempt->error = attempt->floor;
    while (enough - too_few > 1) {
        int middle = (too_few + enough) / 2;
        double error = measure(search, attempt->plans, widen_first(search, attempt, middle), "widening");
        *(error <= search->max_error ? &enough : &too_few) = middle;
        if (error <= search->max_error) attempt->error = error;
    }
    attempt->wide = widen_first(search, attempt, enough);
    return enough;
}

static void narrow_back(Search *search, Attempt *attempt, int widened) {
    Candidate *spare = arena_copy(search->context, attempt->candidates, (size_t)widened * sizeof *spare);
    qsort(spare, (size_t)widened, sizeof *spare, by_cost);
    double allowed = PREDICTION_SLACK * search->max_error * search->max_error;
    for (int i = 0, trials = 0; widened > 1 && i < widened && trials < NARROWING_TRIALS; i++) {
        if (attempt->error * attempt->error + spare[i].sensitivity > allowed) continue;
        trials++;
        attempt->wide[spare[i].unit] = false;
        double error = measure(search, attempt->plans, attempt->wide, "narrowing back");
        attempt->wide[spare[i].unit] = error > search->max_error;
        if (error <= search->max_error) attempt->error = error;
    }
}

/* For the diagnostic: measures the widest plan of the ranking that fits the other budgets. */
static void find_best_within_budgets(Search *search, const Attempt *attempt) {
    int fitting = 0, too_many = attempt->plans->unit_count + 1;
    while (too_many - fitting > 1) {
        int middle = (fitting + too_many) / 2;
        *(fits(search, attempt->plans, widen_first(search, attempt, middle), NULL) ? &fitting : &too_many) = middle;
    }
    double error = measure(search, attempt->plans, widen_first(search, attempt, fitting), "within the budgets");
    search->best_error = fmin(search->best_error, error);
}

/* Weights all take flash, while activations take turns in the workspace, so those are cheap at first. Their price
 * rises if the plan then misses another budget. */
static bool finish_attempt(Search *search, Attempt *attempt) {
    if (!fits(search, attempt->plans, attempt->wide, &search->over_budget)) return false;
    if (attempt->error <= search->max_error) return true;
    search->best_error = fmin(search->best_error, attempt->error);
    int count = attempt->plans->unit_count;
    if (count == 0) return false;
    attempt->floor = measure(search, attempt->plans, widen_first(search, attempt, count), "widest");
    if (attempt->floor > search->max_error && !search->evaluator->fits) return false;

    measure_sensitivities(search, attempt);
    const double activation_prices[] = {1.0 / attempt->plans->source->node_count, 1, 1000};
    for (int i = 0; i < COUNT(activation_prices); i++) {
        rank_candidates(attempt, activation_prices[i]);
        if (attempt->floor <= search->max_error) {
            narrow_back(search, attempt, widen_enough(search, attempt));
            if (fits(search, attempt->plans, attempt->wide, &search->over_budget)) return true;
        }
        find_best_within_budgets(search, attempt);
    }
    return false;
}

static Tuning *describe(Search *search, const Attempt *attempt) {
    const Plans *plans = attempt->plans;
    Tuning *tuning = NEW(search->context, Tuning);
    *tuning = (Tuning){plan_policy(search->context, plans, attempt->wide),
                       plan_graph(search->context, plans, attempt->wide), attempt->error, plans->overflow_count};
    for (int unit = 0; unit < plans->unit_count; unit++)
        if (attempt->wide[unit]) tuning->widened_calls += plans->units[unit].call_count;
    for (int i = 0; i < tuning->graph->node_count; i++) {
        const Node *node = tuning->graph->nodes[i];
        if (node->kind != NODE_CONSTANT || !dtypes[node->type.dtype].is_float) continue;
        tuning->weights += type_elements(&node->type);
        if (dtype_is_narrow(node->type.dtype)) tuning->narrow_weights += type_elements(&node->type);
    }
    return tuning;
}

static Tuning *finish(Search *search, Attempt *attempt) {
    return !search->broken && finish_attempt(search, attempt) ? describe(search, attempt) : NULL;
}

/* bfloat16 has the range to survive data unlike the samples, so it wins a tie. It is searched in full only if
 * float16, which has three more bits, lost that lead to its range. */
static Tuning *search_both_types(Search *search, const Graph *source, const RewriteOptions *options) {
    Attempt bfloat = start_attempt(search, source, *options, DTYPE_BFLOAT16);
    if (search->broken || bfloat.error <= search->max_error) return finish(search, &bfloat);
    Attempt half = start_attempt(search, source, *options, DTYPE_FLOAT16);
    if (search->broken) return NULL;
    bool half_leads = half.error < bfloat.error &&
                      describe(search, &half)->narrow_weights >= describe(search, &bfloat)->narrow_weights;
    Tuning *in_half = finish(search, &half), *in_bfloat = half_leads ? NULL : finish(search, &bfloat);
    return !in_half || (in_bfloat && in_bfloat->narrow_weights >= in_half->narrow_weights) ? in_bfloat : in_half;
}

static void explain_failure(const Search *search, bool narrow_io) {
    if (isfinite(search->best_error) || !search->over_budget)
        diagnose_error(search->context, WHOLE_MODEL, "no plan has an error of at most %g%s; the best reached is %.3g",
                       search->max_error, search->evaluator->fits ? " within the other budgets" : "",
                       search->best_error);
    if (narrow_io && !search->over_budget)
        diagnose_note(search->context, NOWHERE, "with --narrow-io, inputs and outputs are rounded in every plan");
    if (search->over_budget) diagnostics_adopt(search->context, search->over_budget);
}

Tuning *search_policy(Context *context, const Evaluator *evaluator, const Graph *source, const RewriteOptions *options,
                      double max_error) {
    Search search = {context, evaluator, evaluator->load(context, evaluator->state, source), max_error,
                     .best_error = INFINITY};
    if (!search.reference) return NULL;
    Tuning *tuning = NULL;
    if (options->narrow == DTYPE_NONE) {
        tuning = search_both_types(&search, source, options);
    } else {
        Attempt attempt = start_attempt(&search, source, *options, options->narrow);
        tuning = finish(&search, &attempt);
    }
    if (search.broken) return NULL;
    if (tuning) tuning->trials = search.trials;
    if (!tuning) explain_failure(&search, options->narrow_io);
    return tuning;
}
