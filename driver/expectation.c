/* expectation.c - run the sample here, and find how far the target's results may lie from these.
 * The target adds its sums in another order, and so rounds otherwise. How much that matters depends on the model: it
 * may cancel, or meet a tie, or carry one flipped rounding through many integer layers. So it is measured. The sample
 * is run again with every float of the weights and the inputs nudged by more than a rounding would. Nudges come in
 * opposite pairs, so that a tie which is near enough to matter falls both ways. */
#include "driver/expectation.h"

#include <math.h>
#include <string.h>

#include "codegen/targets/multiply_add.h"
#include "driver/made_up.h"
#include "driver/runner.h"
#include "ir/quantization.h"
#include "ir/region.h"
#include "support/text.h"

enum {
    NUDGED_RUNS = 16,
    FLOAT32_NUDGE = 128, /* in units of the last place; a 16-bit float gets one */
    SAFETY_FACTOR = 3
};

/* Some of the memory that the code reads, with the values that it has when it is not nudged. */
typedef struct {
    uint8_t *live;
    const Tensor *original;
} Nudged;

typedef struct {
    const Build *build;
    Runner *runner;
    SelfTest *test;
    Nudged *nudged;
    int nudged_count;
} Trial;

static const Tensor *snapshot(Context *context, Type type, const void *data) {
    return tensor_wrap(context, type, arena_copy(context, data, (size_t)type_bytes(&type)));
}

static void watch(Context *context, Trial *trial, uint8_t *live, Type type) {
    if (dtypes[type.dtype].is_float)
        APPEND(context, trial->nudged, trial->nudged_count, (Nudged){live, snapshot(context, type, live)});
}

/* The stand-in has the arithmetic of --reproducible, but folds and rescales as the real code does. */
static bool load_stand_in(Context *context, Trial *trial, bool sums_halves) {
    const CodegenOptions *real = &trial->build->codegen;
    uint8_t **weights = NEW(context, uint8_t *);
    Build build = *trial->build;
    build.context = context;
    build.codegen = (CodegenOptions){.target = runner_stand_in(context, real->target, true),
                                     .prefix = real->prefix,
                                     .reproducible = true,
                                     .no_folds = real->no_folds,
                                     .rescales_in_float = !real->target->bare_metal && !real->reproducible,
                                     .imitates_float16_sums = sums_halves,
                                     .weights_in_memory = weights};
    if (!build.codegen.target || !(trial->runner = runner_create(&build))) return false;
    for (int i = 0; i < build.compiled->weight_count; i++) {
        const WeightFacts *facts = &build.compiled->weights[i];
        watch(context, trial, *weights + facts->offset,
              (Type){facts->dtype, 1, {facts->bytes / dtypes[facts->dtype].bytes}});
    }
    return true;
}

/* Under --narrow-io the samples are floats, where the caller would pass integers. */
static void quantize_input(Context *context, const Samples *samples, int input, WholeQuantization coding, Dtype dtype,
                           uint8_t *destination) {
    int64_t count = type_elements(&samples->inputs[input].first.type);
    float *reals = NEW_ARRAY(context, float, count);
    samples_copy(samples, input, 0, DTYPE_FLOAT32, reals);
    for (int64_t i = 0; i < count; i++) {
        Scalar real = {.real = nearbyint(reals[i] / coding.scale) + (double)coding.zero_point};
        scalar_store(dtype, destination + i * dtypes[dtype].bytes, scalar_convert(DTYPE_FLOAT32, dtype, real));
    }
}

static void load_inputs(Context *context, Trial *trial, const Samples *samples) {
    const Build *build = trial->build;
    const WholeQuantization *codings = input_quantizations(context, build->graph);
    runner_load(trial->runner, samples, 0);
    for (int i = 0; i < build->graph->input_count; i++) {
        Type type = samples_type(samples, build->graph->inputs[i]);
        uint8_t *live = trial->runner->pointers[i];
        if (codings[i].is_quantized && dtypes[build->folded->inputs[i]->type.dtype].is_float)
            quantize_input(context, samples, i, codings[i], type.dtype, live);
        trial->test->inputs[i] = snapshot(build->context, type, live);
        watch(context, trial, live, type);
    }
}

/* Whole numbers stay as they are, since they may count the turns of a loop. */
static void nudge(const Nudged *nudged, uint64_t *random, bool is_opposite) {
    Dtype dtype = nudged->original->type.dtype, bits = dtype_is_narrow(dtype) ? DTYPE_UINT16 : DTYPE_UINT32;
    int64_t step = dtype_is_narrow(dtype) ? 1 : FLOAT32_NUDGE;
    for (int64_t at = 0, end = type_bytes(&nudged->original->type); at < end; at += dtypes[dtype].bytes) {
        const uint8_t *original = nudged->original->data + at;
        double value = scalar_load(dtype, original).real;
        if (value == floor(value) || !(fabs(value) >= dtypes[dtype].smallest_normal)) continue;
        *random = *random * UINT64_C(6364136223846793005) + 1;
        int64_t change = (*random >> 63) == is_opposite ? step : -step;
        scalar_store(bits, nudged->live + at, (Scalar){.integer = scalar_load(bits, original).integer + change});
    }
}

static bool run_sample(const Trial *trial) {
    const Runner *runner = trial->runner;
    if (runner->reset) runner->reset(runner->state);
    for (int call = 0; call < trial->test->calls; call++)
        if (runner_call(runner) != RUN_OK) return false;
    return true;
}

/* What is known of one output. */
typedef struct {
    const Tensor *expected;
    bool *is_free;   /* by element: it is a NaN, or is finite in some runs and not in others */
    double greatest; /* of the finite magnitudes */
    double noise;    /* the furthest that a nudge has moved an element */
} Spread;

static void note_output(Spread *spread, const Tensor *output) {
    Tensor found = *spread->expected;
    found.data = output->data;
    for (int64_t i = 0, count = type_elements(&found.type); i < count; i++) {
        double expected = tensor_real(spread->expected, i), value = tensor_real(&found, i);
        if (value == expected) continue;
        if (isfinite(value - expected))
            spread->noise = fmax(spread->noise, fabs(value - expected));
        else
            spread->is_free[i] = true;
    }
}

static void note_run(const Trial *trial, Spread *spreads) {
    if (!run_sample(trial)) return; /* a nudge has put an index out of range */
    for (int i = 0; i < trial->build->graph->output_count; i++) note_output(&spreads[i], trial->runner->outputs[i]);
}

/* Sums in float16 round at every step, so their order matters more than any nudge shows, and a fallback may not have
 * them at all. What they change is allowed for too. */
static bool note_other_sums(Context *context, const Trial *trial, const Samples *samples, Spread *spreads) {
    const Build *build = trial->build;
    bool has_such = false;
    for (int i = 0; i < build->graph->node_count; i++) has_such |= build->graph->nodes[i]->float16_sums;
    if (!has_such) return true;
    Trial other = {build, .test = trial->test};
    if (!load_stand_in(context, &other, !target_float16_sums(build->codegen.target))) return false;
    load_inputs(context, &other, samples);
    note_run(&other, spreads);
    return true;
}

/* The share of an output's magnitude that is always allowed, for the roundings that no nudge reaches. Products with
 * weights of four bits may round their other operand to eight. */
static double least_tolerance(const Build *build) {
    static const double shares[DTYPE_COUNT] = {[DTYPE_FLOAT16] = 0x1p-9, [DTYPE_BFLOAT16] = 0x1p-6};
    double share = 0x1p-14;
    for (int i = 0; i < build->graph->node_count; i++) share = fmax(share, shares[build->graph->nodes[i]->type.dtype]);
    for (int i = 0; build->plan && i < build->folded->node_count; i++)
        if (build->plan->choices[i].formats.weights == FORMAT_INT4) return 0x1p-4;
    return share;
}

static double tolerance_of(const Build *build, int output, const Spread *spread) {
    if (build->codegen.reproducible) return 0;
    Dtype dtype = spread->expected->type.dtype;
    double least = dtypes[dtype].is_float
                       ? fmax(least_tolerance(build) * spread->greatest, dtypes[dtype].smallest_normal)
                       : output_quantization(build->context, build->graph->outputs[output].node).is_quantized;
    return SAFETY_FACTOR * spread->noise + least;
}

/* One end of each element's range. A bool is taken for a byte, so that its range can end past 1. */
static const Tensor *shifted(Context *context, const Spread *spread, double distance) {
    const Tensor *end = snapshot(context, spread->expected->type, spread->expected->data);
    Dtype dtype = end->type.dtype == DTYPE_BOOL ? DTYPE_UINT8 : end->type.dtype;
    for (int64_t i = 0, count = type_elements(&end->type); i < count && distance != 0; i++) {
        Scalar value = {.real = spread->is_free[i] ? NAN : tensor_real(spread->expected, i) + distance};
        if (!dtypes[dtype].is_float) value = scalar_convert(DTYPE_FLOAT32, dtype, value);
        scalar_store(dtype, (uint8_t *)end->data + i * dtypes[dtype].bytes, value);
    }
    return end;
}

/* The object does not test an element whose range starts at a NaN. */
static bool has_a_range(const Tensor *least) {
    for (int64_t i = 0, count = type_elements(&least->type); i < count; i++)
        if (!isnan(tensor_real(least, i))) return true;
    return false;
}

static bool settle_ranges(Context *context, const Trial *trial, const Spread *spreads) {
    const Build *build = trial->build;
    bool tests_any = false;
    for (int i = 0; i < build->graph->output_count; i++) {
        double tolerance = tolerance_of(build, i, &spreads[i]);
        trial->test->least[i] = shifted(build->context, &spreads[i], -tolerance);
        trial->test->most[i] = shifted(build->context, &spreads[i], tolerance);
        bool is_tested = has_a_range(trial->test->least[i]);
        tests_any |= is_tested;
        if (!is_tested || (spreads[i].noise > 0 && tolerance >= spreads[i].greatest))
            diagnose_warning(context, NOWHERE, "the self-test says little about '%s': on this sample, %s",
                             printable(context, output_name(context, build->graph, i)),
                             is_tested ? "rounding alone changes it by much of its size" : "it holds no numbers");
    }
    return tests_any ||
           diagnose_error(context, NOWHERE,
                          "--self-test needs a first sample that gives some numbers; give one with --input");
}

static bool measure(Context *context, Trial *trial, const Samples *samples) {
    const Build *build = trial->build;
    if (!load_stand_in(context, trial, target_float16_sums(build->codegen.target) != NULL)) return false;
    memcpy(trial->test->lengths, samples->lengths, sizeof samples->lengths);
    /* Only a second call reads what the first left in the state, but a cache may have no room for it. */
    trial->test->calls = trial->runner->reset && !graph_lengths(context, build->graph).kept_count ? 2 : 1;
    load_inputs(context, trial, samples);
    for (int call = 0; call < trial->test->calls; call++)
        if (!runner_call_checked(context, trial->runner, 0))
            return diagnose_note(context, NOWHERE, "--self-test needs a first sample that runs; give one with --input");

    int count = build->graph->output_count;
    Spread *spreads = NEW_ARRAY(context, Spread, count);
    for (int i = 0; i < count; i++) {
        const Tensor *expected =
            snapshot(context, samples_type(samples, build->graph->outputs[i].node), trial->runner->outputs[i]->data);
        spreads[i] =
            (Spread){expected, NEW_ARRAY(context, bool, type_elements(&expected->type)), tensor_magnitude(expected)};
    }
    for (int run = 0; run < NUDGED_RUNS && !build->codegen.reproducible; run++) {
        uint64_t random = 1 + (uint64_t)run / 2;
        for (int i = 0; i < trial->nudged_count; i++) nudge(&trial->nudged[i], &random, run % 2);
        note_run(trial, spreads);
    }
    return note_other_sums(context, trial, samples, spreads) && settle_ranges(context, trial, spreads);
}

/* NULL after a diagnostic. */
static const Samples *make_up_sample(Context *context, const Graph *graph) {
    for (int i = 0; i < graph->node_count; i++) {
        if (node_marker(graph->nodes[i]) != MARKER_LOOP || loop_turns(graph->nodes[i])) continue;
        diagnose_error(context, graph->nodes[i]->origin.span,
                       "this loop might never end on a made-up sample, so --self-test needs one from --input");
        return NULL;
    }
    return samples_make_up(context, graph, 1);
}

const SelfTest *expect_outputs(const Build *build) {
    Context *context = build->context, *scratch = context_child(context);
    const Graph *graph = build->graph;
    SelfTest *test = NEW(context, SelfTest);
    *test = (SelfTest){NEW_ARRAY(context, const Tensor *, graph->input_count),
                       NEW_ARRAY(context, const Tensor *, graph->output_count),
                       NEW_ARRAY(context, const Tensor *, graph->output_count)};
    const Strings *inputs = &build->options->inputs;
    const Samples *samples =
        inputs->count ? samples_load(context, inputs, build->folded) : make_up_sample(scratch, build->folded);
    bool measured = samples && measure(scratch, &(Trial){build, .test = test}, samples);
    diagnostics_adopt(context, scratch);
    context_destroy(scratch);
    return measured ? test : NULL;
}
