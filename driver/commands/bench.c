/* bench.c - `ampc bench`, which times one call of the model and each kernel in it.
 * Whole calls and single steps are timed in separate runs, because reading the clock at every step would slow a small
 * model. Of several timings the least is reported, since whatever else the machine does can only add to a time. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "codegen/targets/multiply_add.h"
#include "driver/commands/command.h"
#include "driver/commands/peaks.h"
#include "driver/made_up.h"
#include "driver/runner.h"
#include "ir/operator.h"
#include "support/json.h"
#include "support/name_table.h"
#include "support/text.h"

enum { BUDGET_MS = 1000, LEAST_CALLS = 3, MOST_CALLS = 100000, WIDEST_LABEL = 72 };

/* The steps of one operator: a layer that runs a few rows at a time has many. */
typedef struct {
    const StepFacts *largest; /* the step with the most work */
    int steps;
    int64_t macs;
    double least_ms, latest_ms;
    Limits limits; /* of all its runs in one call */
} Kernel;

typedef struct {
    const Runner *runner;
    Lengths lengths;
    void *state, *checkpoint; /* the latter holds the state from before the call that is timed */
    size_t state_bytes;
    int calls;
    double least_ms, median_ms;
    Kernel *kernels;
    int kernel_count;
    int *kernel_of_step;
    const Limits *limits; /* by step; NULL where the work of a step is not known */
} Timing;

static int compare_times(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* A stateful model is timed on its last sample, after all the others. This also warms the CPU's caches. */
static bool run_samples(const Build *build, const Samples *samples, Timing *timing) {
    const Runner *runner = timing->runner;
    int64_t count = runner->reset && !runner->restarts ? samples->count : 1;
    if (runner->reset) {
        timing->state = runner->pointers[build->graph->input_count + build->graph->output_count + 1];
        timing->state_bytes = (size_t)build->compiled->state_bytes;
        timing->checkpoint = arena_allocate(build->context, 1, timing->state_bytes);
    }
    for (int64_t sample = 0; sample < count; sample++) {
        runner_load(runner, samples, sample);
        if (timing->state && sample == count - 1) memcpy(timing->checkpoint, timing->state, timing->state_bytes);
        if (!runner_call_checked(build->context, runner, sample)) return false;
    }
    return true;
}

/* Otherwise a cache would grow, and each call would take longer than the one before. */
static void restore_state(const Timing *timing) {
    if (timing->state) memcpy(timing->state, timing->checkpoint, timing->state_bytes);
}

static void time_calls(Context *context, Timing *timing, int repeats) {
    int most = repeats ? repeats : MOST_CALLS;
    double *times = NEW_ARRAY(context, double, most);
    for (double spent = 0; timing->calls < most && (repeats || timing->calls < LEAST_CALLS || spent < BUDGET_MS);) {
        restore_state(timing);
        double start = now_ms();
        runner_call(timing->runner);
        spent += times[timing->calls++] = now_ms() - start;
    }
    qsort(times, (size_t)timing->calls, sizeof *times, compare_times);
    timing->least_ms = times[0];
    timing->median_ms = times[timing->calls / 2];
}

static const char *operator_id(const Node *node) {
    return node->origin.id ? node->origin.id : "";
}

static const char *operator_name(const Node *node) {
    return node->op ? node->op->name : "copy";
}

static void group_steps(const Build *build, Timing *timing) {
    const Compiled *compiled = timing->runner->variant;
    NameTable by_id = {.context = build->context};
    timing->kernels = NEW_ARRAY(build->context, Kernel, compiled->step_count);
    timing->kernel_of_step = NEW_ARRAY(build->context, int, compiled->step_count);
    for (int i = 0; i < compiled->step_count; i++) {
        const StepFacts *step = &compiled->steps[i];
        NameEntry *entry = name_table_enter(&by_id, operator_id(step->node), strlen(operator_id(step->node)));
        Kernel *kernel = entry->value = entry->value ? entry->value : &timing->kernels[timing->kernel_count++];
        if (!kernel->steps++ || step->macs > kernel->largest->macs) kernel->largest = step;
        kernel->macs += step->macs;
        kernel->least_ms = INFINITY;
        timing->kernel_of_step[i] = (int)(kernel - timing->kernels);
    }
}

static void time_step(void *opaque_timing, void (*task)(void *, int), void *argument, int count) {
    Timing *timing = opaque_timing;
    double start = now_ms();
    ampc_pool_for(timing->runner->pool, task, argument, count);
    double spent = now_ms() - start;
    intptr_t step = ((const intptr_t *)argument)[JOB_STEP_NUMBER];
    Kernel *kernel = &timing->kernels[timing->kernel_of_step[step]];
    kernel->latest_ms += spent;
    if (!timing->limits) return;
    kernel->limits.arithmetic_ms += timing->limits[step].arithmetic_ms;
    kernel->limits.memory_ms += timing->limits[step].memory_ms;
}

static void time_kernels(Timing *timing) {
    for (int call = 0; call <= timing->calls / 2; call++) {
        restore_state(timing);
        for (int i = 0; i < timing->kernel_count; i++) timing->kernels[i].limits = (Limits){0};
        timing->runner->entry(timing->runner->pointers, time_step, timing);
        for (Kernel *kernel = timing->kernels; kernel < timing->kernels + timing->kernel_count; kernel++) {
            kernel->least_ms = fmin(kernel->least_ms, kernel->latest_ms);
            kernel->latest_ms = 0;
        }
    }
}

/* 0 for a model with run-time lengths, whose multiply-adds are counted at the bounds. */
static double gflops(const Timing *timing, int64_t macs, double ms) {
    return ms > 0 && !timing->lengths.count ? 2e-6 * (double)macs / ms : 0;
}

/* The least time that the machine's peaks allow it; 0 if that is not known. */
static double limit_ms(const Kernel *kernel) {
    return fmax(kernel->limits.arithmetic_ms, kernel->limits.memory_ms);
}

static double share_of_peak(const Kernel *kernel) {
    return limit_ms(kernel) > 0 && kernel->least_ms > 0 ? limit_ms(kernel) / kernel->least_ms : 0;
}

static const char *limit_name(const Kernel *kernel) {
    if (share_of_peak(kernel) == 0) return NULL;
    bool waits = kernel->limits.memory_ms > kernel->limits.arithmetic_ms;
    return waits ? "memory" : multiply_adds[kernel->largest->instruction].name;
}

static double whole_share_of_peak(const Timing *timing) {
    double total_ms = 0;
    for (int i = 0; i < timing->kernel_count; i++) total_ms += limit_ms(&timing->kernels[i]);
    return total_ms > 0 ? total_ms / timing->least_ms : 0;
}

static Bytes print_json(const Build *build, const Timing *timing) {
    Context *context = build->context;
    cJSON *root = json_document(context);
    json_add_text(context, root, "target", timing->runner->target->description);
    json_add_text(context, root, "precision", build_precision_name(build));
    json_add_integer(root, "threads", build->codegen.threads ? build->codegen.threads : 1);
    json_add_integer(root, "calls", timing->calls);
    cJSON_AddNumberToObject(root, "least_ms", timing->least_ms);
    cJSON_AddNumberToObject(root, "median_ms", timing->median_ms);
    json_add_integer(root, "macs", build->compiled->macs);
    cJSON_AddNumberToObject(root, "gflops", gflops(timing, build->compiled->macs, timing->least_ms));
    cJSON_AddNumberToObject(root, "share_of_peak", whole_share_of_peak(timing));
    cJSON *kernels = cJSON_AddArrayToObject(root, "kernels");
    for (const Kernel *kernel = timing->kernels; kernel < timing->kernels + timing->kernel_count; kernel++) {
        const Node *node = kernel->largest->node;
        cJSON *row = json_add_row(kernels);
        json_add_text(context, row, "id", node->origin.id);
        json_add_integer(row, "line", node->origin.span.line);
        json_add_text(context, row, "op", operator_name(node));
        json_add_text(context, row, "description", kernel->largest->description);
        json_add_integer(row, "steps", kernel->steps);
        json_add_integer(row, "macs", kernel->macs);
        cJSON_AddNumberToObject(row, "least_ms", kernel->least_ms);
        cJSON_AddNumberToObject(row, "gflops", gflops(timing, kernel->macs, kernel->least_ms));
        cJSON_AddNumberToObject(row, "share_of_peak", share_of_peak(kernel));
        json_add_text(context, row, "limit", limit_name(kernel));
    }
    return json_print(context, root);
}

static const char *kernel_label(Context *context, const Kernel *kernel) {
    const Node *node = kernel->largest->node;
    return printable(context, arena_format(context, "%s %s", operator_id(node), operator_name(node)));
}

static Bytes print_table(const Build *build, const Timing *timing) {
    Context *context = build->context;
    Text text = {.context = context};
    double total_ms = 0;
    int width = (int)strlen("operator");
    for (int i = 0; i < timing->kernel_count; i++) {
        total_ms += timing->kernels[i].least_ms;
        size_t length = strlen(kernel_label(context, &timing->kernels[i]));
        if (length <= WIDEST_LABEL && (int)length > width) width = (int)length;
    }
    text_format(&text, "%10s %6s %8s  %-17s  %-*s  %s\n", "ms", "share", "GFLOP/s", "peak", width, "operator",
                "kernel");
    for (const Kernel *kernel = timing->kernels; kernel < timing->kernels + timing->kernel_count; kernel++) {
        double speed = gflops(timing, kernel->macs, kernel->least_ms);
        const char *rate = speed > 0 ? arena_format(context, "%.1f", speed) : "";
        const char *limit = limit_name(kernel);
        const char *peak = limit ? arena_format(context, "%3.0f%% %s", 100 * share_of_peak(kernel), limit) : "";
        text_format(&text, "%10.4f %5.1f%% %8s  %-17s  %-*s  %s\n", kernel->least_ms, 100 * kernel->least_ms / total_ms,
                    rate, peak, width, kernel_label(context, kernel), kernel->largest->description);
    }
    text_format(&text, "\n%.4g ms a call (least of %d; median %.4g)", timing->least_ms, timing->calls,
                timing->median_ms);
    if (!timing->lengths.count)
        text_format(&text, ", %.1f GFLOP/s", gflops(timing, build->compiled->macs, timing->least_ms));
    if (timing->limits) text_format(&text, ", %.0f%% of peak", 100 * whole_share_of_peak(timing));
    text_format(&text, ": %s, %s, %d thread%s\n", timing->runner->target->description, build_precision_name(build),
                build->codegen.threads ? build->codegen.threads : 1, build->codegen.threads > 1 ? "s" : "");
    return text_bytes(&text);
}

static bool perform(Build *build, Bytes *output) {
    Context *context = build->context;
    const Options *options = build->options;
    if (!build_until(build, STAGE_REWRITE)) return false;
    const Samples *samples = options->inputs.count ? samples_load(context, &options->inputs, build->graph)
                                                   : samples_random(context, build->graph, 1);
    Timing timing = {.runner = samples ? runner_create(build) : NULL, .lengths = graph_lengths(context, build->graph)};
    if (!timing.runner || !run_samples(build, samples, &timing)) return false;
    time_calls(context, &timing, options->repeats);
    group_steps(build, &timing);
    /* Work is counted at the bounds of any lengths, and imitated or offloaded kernels do not use our instructions. */
    const Target *target = timing.runner->target;
    bool has_limits = !timing.lengths.count && !target->imitates && !build->codegen.offload;
    if (has_limits && !(timing.limits = measure_limits(context, target, timing.runner->variant))) return false;
    time_kernels(&timing);
    *output = options->json ? print_json(build, &timing) : print_table(build, &timing);
    return true;
}

const Command bench_command = {{"bench", "MODEL [--json]", "Time one call, and each kernel in it"}, NULL, perform};
