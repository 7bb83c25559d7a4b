/* accuracy.c - measure a build's error, and choose its precisions by measuring. */
#include "driver/accuracy.h"

#include <inttypes.h>

#include "amp/breakdown.h"
#include "amp/rewrite.h"
#include "codegen/targets/multiply_add.h"
#include "driver/harness.h"
#include "support/text.h"

/* The build as it would be for one variant of its list alone, which computes the same. */
static const Build *for_variant(const Build *build, const Target *target) {
    Target *alone = arena_copy(build->context, target, sizeof *target);
    Build *copy = arena_copy(build->context, build, sizeof *build);
    alone->fallback = NULL;
    copy->codegen.target = alone;
    return copy;
}

/* Negative after a diagnostic. */
static double measure_error(const Build *build) {
    Context *scratch = context_child(build->context);
    Evaluator evaluator;
    void *reference = NULL;
    if (harness_start(build, PURPOSE_SHOW, &evaluator))
        reference = evaluator.load(scratch, evaluator.state, build->folded);
    const Graph *graph = reference ? rewrite_to_measure(scratch, build->folded, build->plan) : NULL;
    const Comparison *comparison = graph ? compare_outputs(scratch, &evaluator, reference, graph) : NULL;
    double error = comparison ? comparison->error : -1;
    diagnostics_adopt(build->context, scratch);
    context_destroy(scratch);
    return error;
}

/* Variants round differently, so a list is as accurate as the worst of them. NULL after a diagnostic. */
static const Build *find_worst_variant(const Build *build, double *worst_error) {
    const Build *worst = NULL;
    for (const Target *target = build->codegen.target; target; target = target->fallback) {
        const Build *variant = for_variant(build, target);
        double error = measure_error(variant);
        if (error < 0) return NULL;
        if (worst && error <= *worst_error) continue;
        worst = variant;
        *worst_error = error;
    }
    return worst;
}

static bool compare_variant(Build *build, const Build *variant) {
    Evaluator evaluator;
    if (!harness_start(variant, PURPOSE_SHOW, &evaluator)) return false;
    build->comparison = compare_plan(build->context, &evaluator, build->folded, build->plan);
    if (build->comparison && build->codegen.target->fallback)
        diagnose_note(build->context, NOWHERE, "these are the errors of the variant for %s, which has the most",
                      variant->codegen.target->variant_name);
    return build->comparison != NULL;
}

bool accuracy_compare(Build *build) {
    if (build->comparison) return true;
    const Build *variant = build->codegen.target->fallback ? find_worst_variant(build, &(double){0}) : build;
    return variant && compare_variant(build, variant);
}

/* --reproducible promises the same bits on every target, so it needs one plan for all: a microcontroller's.
 * The variants of a list share one plan too, with whatever gains on any of them. */
static Gains gains_of(const Build *build) {
    const CodegenOptions *codegen = &build->codegen;
    Gains gains = {.multiplies_int8 = true, .widens_weights = true, .counts_bytes = true};
    if (!codegen->reproducible) {
        gains = (Gains){.widens_weights = !codegen->offload,
                        .counts_bytes = codegen->target->bare_metal,
                        .has_winograd = !codegen->target->bare_metal && !codegen->direct_convolution};
        bool may_sum_halves = build->options->max_error > 0 && build->options->inputs.count && !codegen->offload;
        for (const Target *target = codegen->target; target; target = target->fallback) {
            gains.multiplies_bfloat16 |= target_bfloat16_dot(target) != NULL;
            gains.multiplies_int8 |= target->bare_metal || target_has_integer_dot(target);
            gains.has_matrix_unit |= target_has_amx(target);
            gains.sums_float16 |= may_sum_halves && target_float16_sums(target);
        }
    }
    gains.demands_int8 = build->options->precision == PRECISION_INT8;
    gains.allows_integers = gains.demands_int8 || (build->options->max_error > 0 && !codegen->offload);
    return gains;
}

const Tuning *accuracy_tune(Build *build) {
    Evaluator evaluator;
    if (!harness_start(build, PURPOSE_DECIDE, &evaluator)) return NULL;
    Gains gains = gains_of(build);
    Goal goal = {build->rewrite, build->is_automatic ? &gains : NULL, !build->codegen.reproducible,
                 build->options->max_error, gains};
    Tuning *tuning = tune_precision(build->context, &evaluator, build->folded, &goal);
    if (!tuning) return NULL;
    tuning->policy->graph_hash = graph_hash(build->context, build->source);
    build->plan = tuning->plan;
    return build->tuning = tuning;
}

bool accuracy_calibrate(const Build *build, PrecisionPlan *plan) {
    Evaluator evaluator;
    return harness_start(build, PURPOSE_DECIDE, &evaluator) &&
           calibrate_plan(build->context, &evaluator, build->folded, plan);
}

const char *tuning_text(Context *context, const Tuning *tuning) {
    if (!tuning->sample_count) return "nothing rounded";
    return arena_format(context, "error %.3g on %" PRId64 " %ssample%s", tuning->error, tuning->sample_count,
                        tuning->made_up ? "made-up " : "", tuning->sample_count == 1 ? "" : "s");
}

const char *fault_text(Context *context, const OperatorError *fault) {
    int64_t sample = first_faulty_sample(fault);
    return arena_format(context, "%s (%s) %s on sample %" PRId64, printable(context, fault->node->origin.id),
                        fault->node->op->name, sample == fault->first_overflow ? "overflows" : "gives NaN", sample);
}

static void note_worst_operator(Context *context, const Comparison *comparison) {
    const OperatorError *worst = comparison->operators;
    for (int i = 1; i < comparison->operator_count; i++)
        if (comparison->operators[i].share > worst->share) worst = &comparison->operators[i];
    if (comparison->first_fault)
        diagnose_note(context, comparison->first_fault->node->origin.span, "%s",
                      fault_text(context, comparison->first_fault));
    else if (worst && worst->share > 0)
        diagnose_note(context, worst->node->origin.span, "%s (%s) adds the most error, %.0f%% of its square",
                      worst->node->origin.id, worst->node->op->name, 100 * worst->share);
}

bool accuracy_check(Build *build) {
    Context *context = build->context;
    double bound = build->options->max_error, error = 0;
    const Build *worst = find_worst_variant(build, &error);
    if (!worst) return false;
    if (error <= bound) return true;
    diagnose_error(context, WHOLE_MODEL, "the error is %.3g, which is %.3g times --max-error %g", error, error / bound,
                   bound);
    if (compare_variant(build, worst)) note_worst_operator(context, build->comparison);
    return diagnose_note(context, NOWHERE, "with --policy the error is only checked; ampc tune finds a new policy");
}
