/* harness.c - choose the code that stands in for the target's, and run it.
 * With the CPU named, a build must give the same bytes on every machine. So whatever decides about precisions then
 * runs in the arithmetic of --reproducible, which is the same everywhere. Sizes are always the target's own. */
#include "driver/harness.h"

#include "codegen/targets/multiply_add.h"
#include "driver/made_up.h"
#include "driver/runner.h"

enum { RANDOM_SAMPLES = 8 };

typedef struct {
    const Build *build;
    CodegenOptions here; /* for trials and probes */
    CodegenOptions shipped;
    const Samples *samples;
} Harness;

static Build variant(Context *context, const Harness *harness, const Graph *graph, const CodegenOptions *codegen) {
    Build build = *harness->build;
    build.context = context;
    build.graph = graph;
    build.codegen = *codegen;
    build.stage = STAGE_CHECK;
    return build;
}

static void *load(Context *context, void *state, const Graph *graph) {
    const Harness *harness = state;
    Build build = variant(context, harness, graph, &harness->here);
    build.codegen.no_folds = true;
    return runner_create(&build);
}

typedef struct {
    const Compiled *compiled;
    uint8_t *weights;
} Packer;

static void repack(void *packer, int number) {
    rewrite_weights(((const Packer *)packer)->compiled, number, ((const Packer *)packer)->weights);
}

static bool load_adjustable(Context *context, void *state, const Graph *graph, Adjustable *adjustable) {
    const Harness *harness = state;
    Build build = variant(context, harness, graph, &harness->here);
    Packer *packer = NEW(context, Packer);
    build.codegen.weights_in_memory = &packer->weights;
    Runner *runner = runner_create(&build);
    if (!runner) return false;
    packer->compiled = build.compiled;
    *adjustable = (Adjustable){runner, runner->pointers[graph->input_count - 1], .repack = repack, .packer = packer};
    for (int i = 0; i < build.compiled->weight_count; i++) {
        const WeightFacts *facts = &build.compiled->weights[i];
        if (facts->dtype != DTYPE_FLOAT32 || !facts->constant || !facts->constant->constant) continue;
        LoadedWeights loaded = {facts->constant->constant, (float *)(packer->weights + facts->offset),
                                facts->bytes / (int64_t)sizeof(float), i};
        APPEND(context, adjustable->weights, adjustable->weight_count, loaded);
    }
    return true;
}

/* A graph that misses the budgets has no code within them, but the search still wants its error. */
static void *load_shipped(Context *context, void *state, const Graph *graph) {
    const Harness *harness = state;
    if (harness->shipped.max_ram || harness->shipped.max_flash) {
        Context *attempt = context_child(context);
        Build build = variant(attempt, harness, graph, &harness->shipped);
        Runner *runner = runner_create(&build);
        if (runner) return runner;
        context_destroy(attempt);
    }
    Build build = variant(context, harness, graph, &harness->shipped);
    build.codegen.max_ram = build.codegen.max_flash = 0;
    return runner_create(&build);
}

static const Tensor *const *run(void *state, void *program, int64_t sample) {
    const Runner *runner = program;
    runner_load(runner, ((const Harness *)state)->samples, sample);
    return runner_call(runner) == RUN_OK ? runner->outputs : NULL;
}

static bool has_budgets(const Build *build) {
    return build->codegen.max_ram || build->codegen.max_flash || build->options->banks.count;
}

static bool fits(Context *context, void *state, const Graph *graph) {
    const Harness *harness = state;
    Build build = variant(context, harness, graph, &harness->build->codegen);
    build.codegen.generic_entry &= !build.options->banks.count; /* only an application's object has banks */
    return build_until(&build, STAGE_CODE);
}

static void progress(void *state, const char *activity, int64_t done, int64_t total) {
    build_progress(((const Harness *)state)->build, activity, done, total);
}

static void make_up(Evaluator *evaluator, int64_t count) {
    Harness *harness = evaluator->state;
    harness->samples = samples_make_up(harness->build->context, harness->build->folded, count);
    evaluator->sample_count = count;
}

/* A bfloat16 dot instruction rounds its operands, so a stand-in for a target that has one imitates it. Winograd's
 * algorithm changes the error too, so it is used only where the real build may use it. */
static bool choose_codegen(const Build *build, Purpose purpose, Harness *harness) {
    Context *context = build->context;
    const CodegenOptions *real = &build->codegen;
    const Options *options = build->options;
    bool is_named = options->triple || options->cpu || (options->features && *options->features);
    bool is_portable = real->reproducible || (purpose == PURPOSE_DECIDE && is_named);
    harness->here = (CodegenOptions){
        .target = runner_stand_in(context, real->target, is_portable),
        .prefix = real->prefix,
        .reproducible = is_portable,
        .no_folds = real->no_folds,
        .direct_convolution = real->direct_convolution || real->target->bare_metal,
    };
    if (!harness->here.target) return false;
    for (const Target *target = real->target; target; target = target->fallback)
        harness->here.imitates_float16_sums |= target_float16_sums(target) != NULL;
    harness->shipped = harness->here;

    /* A search's trials fold scales into the weights as the build will, so that they round the very same numbers. A
     * reference that is shown must not share a fault of the fold. */
    harness->here.no_folds |= purpose == PURPOSE_SHOW;
    if (is_portable && !real->offload) return true;
    if (target_runs_here(context, real->target)) {
        harness->shipped = *real;
        harness->shipped.threads = 0;
    } else if (target_bfloat16_dot(real->target)) {
        harness->shipped.target = target_resolve(context, &(TargetRequest){.imitate = real->target->cpu});
    }
    return harness->shipped.target != NULL;
}

bool harness_start(const Build *build, Purpose purpose, Evaluator *evaluator) {
    Context *context = build->context;
    const Strings *inputs = &build->options->inputs;
    Harness *harness = NEW(context, Harness);
    harness->build = build;
    if (inputs->count && !(harness->samples = samples_load(context, inputs, build->folded))) return false;
    if (!inputs->count && purpose == PURPOSE_SHOW)
        harness->samples = samples_random(context, build->folded, RANDOM_SAMPLES);
    *evaluator = (Evaluator){.state = harness,
                             .sample_count = harness->samples ? harness->samples->count : 0,
                             .made_up = !harness->samples,
                             .make_up = make_up,
                             .load = load,
                             .load_adjustable = load_adjustable,
                             .load_shipped = load_shipped,
                             .run = run,
                             .fits = has_budgets(build) ? fits : NULL,
                             .progress = progress};
    return choose_codegen(build, purpose, harness);
}
