/* build.c - the list of passes, and the options that each is given. */
#include "driver/build.h"

#include <string.h>

#include "amp/rewrite.h"
#include "codegen/targets/variants.h"
#include "driver/accuracy.h"
#include "driver/expectation.h"
#include "driver/identifier.h"
#include "driver/model.h"
#include "driver/stub.h"
#include "ir/lower.h"
#include "support/file.h"

static const Graph *read_model(Build *build) {
    return build->source = model_read(build->context, build->options, &build->rewrite.policy);
}

static const Graph *check_policy(Build *build) {
    const Policy *policy = build->rewrite.policy;
    return !policy || policy_check(build->context, policy, build->graph) ? build->graph : NULL;
}

static const Graph *fold(Build *build) {
    return build->folded = fold_constants(build->context, build->graph);
}

/* With a policy and a named type, --max-error only checks. */
static const Graph *plan_precision(Build *build) {
    Context *context = build->context;
    if (build->tuning) return build->graph; /* ampc tune has chosen, and now wants a report */
    if (build->is_automatic || (build->options->max_error > 0 && !build->rewrite.policy))
        return accuracy_tune(build) ? build->graph : NULL;
    PrecisionPlan *plan =
        plan_by_classes(context, build->graph, &build->rewrite, magnitudes_create(context, build->graph));
    build->plan = plan;
    bool learns = build->rewrite.integer_weights && build->options->inputs.count;
    return !learns || accuracy_calibrate(build, plan) ? build->graph : NULL;
}

/* Only a C program deals in int8 inputs and outputs. The other commands take and give floats, which they round. */
static const Graph *rewrite(Build *build) {
    return (build->options->keeps_interface ? rewrite_precision : rewrite_to_measure)(build->context, build->graph,
                                                                                      build->plan);
}

static const Graph *check_error(Build *build) {
    return build->options->max_error == 0 || build->tuning || accuracy_check(build) ? build->graph : NULL;
}

/* Code that is only to run in this process has the generic entry, and none of an application's interface. */
static bool choose_interface(Build *build) {
    static const Options none;
    CodegenOptions *codegen = &build->codegen;
    const Options *options = codegen->generic_entry ? &none : build->options;
    codegen->banks = options->banks.items;
    codegen->bank_count = options->banks.count;
    codegen->hooks = options->hooks;
    codegen->weights_section = options->weights_section;
    codegen->interface_for_weights = options->weights_out ? stub_assumptions(build) : NULL;
    codegen->self_test = options->self_test ? expect_outputs(build) : NULL;
    return !options->self_test || codegen->self_test;
}

static const Graph *generate(Build *build) {
    if (!choose_interface(build)) return NULL;
    stub_request_stamp(build);
    build->compiled = generate_code(build->context, build->graph, &build->codegen);
    return build->compiled ? build->graph : NULL;
}

static const struct {
    const char *name;
    const Graph *(*run)(Build *build);
} passes[] = {
    [STAGE_READ] = {"read", read_model},
    [STAGE_POLICY] = {"check policy", check_policy},
    [STAGE_FOLD] = {"fold constants", fold},
    [STAGE_PLAN] = {"plan precision", plan_precision},
    [STAGE_REWRITE] = {"rewrite precision", rewrite},
    [STAGE_CHECK] = {"check error", check_error},
    [STAGE_CODE] = {"generate code", generate},
};

bool build_until(Build *build, Stage last) {
    for (Stage next = build->stage + 1; next <= last; next++) {
        const Graph *graph = passes[next].run(build);
        if (!graph || (graph != build->graph && !graph_verify(build->context, graph, passes[next].name))) return false;
        build->graph = graph;
        build->stage = next;
    }
    return true;
}

static bool read_policy(Context *context, const char *path, const Policy **policy) {
    Bytes json;
    return !path || (file_read(context, path, &json) && (*policy = policy_parse(context, path, json)));
}

/* DTYPE_NONE where a measurement chooses. The options that only adjust the classes' rewrite ask for that rewrite, in
 * bfloat16. Integer weights go far beyond the default bound, so only a stated one can judge them. */
static Dtype choose_type(const Options *options, const Policy *policy) {
    static const Dtype types[PRECISION_INT8 + 1] = {[PRECISION_BFLOAT16] = DTYPE_BFLOAT16,
                                                    [PRECISION_FLOAT16] = DTYPE_FLOAT16,
                                                    [PRECISION_FLOAT32] = DTYPE_FLOAT32};
    Dtype automatic = options->weight_bits && options->max_error == 0 ? DTYPE_FLOAT32 : DTYPE_NONE;
    if (options->precision) return options->precision == PRECISION_AUTO ? automatic : types[options->precision];
    if (policy && policy->precision) return policy->precision;
    bool adjusts = options->narrow_io || options->weights_only || options->out_dtype ||
                   (policy && policy->version == POLICY_WITH_CLASSES);
    return adjusts ? DTYPE_BFLOAT16 : automatic;
}

static bool choose_rewrite(Context *context, const Options *options, Build *build) {
    const Policy *policy = NULL;
    if (!read_policy(context, options->policy, &policy)) return false;
    Dtype narrow = choose_type(options, policy);
    build->is_automatic = narrow == DTYPE_NONE;
    build->rewrite = (RewriteOptions){.narrow = narrow ? narrow : DTYPE_FLOAT32,
                                      .wide_results = options->out_dtype != 0,
                                      .weights_only = options->weights_only,
                                      .narrow_io = options->narrow_io,
                                      .policy = policy,
                                      .integer_weights = options->weight_bits == 4 ? FORMAT_INT4
                                                         : options->weight_bits    ? FORMAT_INT8
                                                                                   : FORMAT_FLOAT32};
    if (narrow == DTYPE_FLOAT32 && (options->weights_only || options->narrow_io) && policy &&
        policy->version == POLICY_WITH_CLASSES)
        return diagnose_error(context, NOWHERE, "--weights-only and --narrow-io need a 16-bit type, but '%s' says fp32",
                              options->policy);
    if (narrow == DTYPE_FLOAT32 && options->narrow_io && policy_multiplies_int8(policy) &&
        !policy->interface_range_count)
        diagnose_note(
            context, NOWHERE,
            "--narrow-io gives bfloat16, since '%s' has no \"interface\"; for int8, give --narrow-io to ampc tune too",
            options->policy);
    return true;
}

const char *build_precision_name(const Build *build) {
    if (build->is_automatic) return build->options->precision == PRECISION_INT8 ? "int8" : "auto";
    bool is_mixed = build->rewrite.narrow == DTYPE_FLOAT32 && policy_names_formats(build->rewrite.policy);
    return is_mixed ? "mixed" : precision_name(build->rewrite.narrow);
}

/* An output that has no name of its own borrows the model's. */
const char *build_prefix(Context *context, const Options *options) {
    if (options->name) return options->name;
    const char *path = options->output && !path_is_stream(options->output) ? options->output : options->model;
    if (path_is_stream(path)) return "net";
    return identifier_from(context, path_base_name(path_with_extension(context, path, "")));
}

static bool choose_codegen(Context *context, const Options *options, CodegenOptions *codegen) {
    TargetRequest request = {.triple = options->triple,
                             .cpu = options->cpu,
                             .features = options->features && *options->features ? options->features : NULL,
                             .float_abi = options->float_abi,
                             .imitate = options->imitate,
                             .reproducible = options->reproducible};
    *codegen = (CodegenOptions){
        .target = variants_resolve(context, &request),
        .prefix = build_prefix(context, options),
        .format = options->emit == EMIT_ASSEMBLY ? CODE_ASSEMBLY
                  : options->emit == EMIT_LLVM   ? CODE_LLVM
                                                 : CODE_OBJECT,
        .threads = options->threads,
        .reproducible = options->reproducible,
        .no_folds = options->reproducible,
        .offload = options->offload != 0,
        .direct_convolution =
            options->convolution == CONVOLUTION_DIRECT || options->step_work, /* its units are large */
        .step_work = options->step_work,
        .max_ram = options->max_ram,
        .max_flash = options->max_flash,
    };
    if (!codegen->target) return false;
    if (codegen->offload && (codegen->target->bare_metal || codegen->target->system == SYSTEM_WASM))
        return diagnose_error(context, NOWHERE, "--offload needs an operating system, and %s has none",
                              codegen->target->description);
    if (codegen->offload && codegen->target->fallback)
        return diagnose_error(context, NOWHERE, "--offload takes one CPU, the oldest; oneDNN chooses its own code");
    if (codegen->offload && strcmp(codegen->prefix, "ampc_dnnl") == 0)
        return diagnose_error(context, NOWHERE, "the prefix 'ampc_dnnl' is the glue's own; give another with --name");
    return true;
}

Build *build_start(Context *context, const Options *options) {
    Build *build = NEW(context, Build);
    *build = (Build){.context = context, .options = options};
    bool chosen = choose_codegen(context, options, &build->codegen) && choose_rewrite(context, options, build);
    return chosen ? build : NULL;
}

void build_progress(const Build *build, const char *activity, int64_t done, int64_t total) {
    if (build->options->progress) build->options->progress(build->options->progress_user, activity, done, total);
}
