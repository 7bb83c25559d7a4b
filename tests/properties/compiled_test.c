/* compiled_test.c - compiled random models give what the reference evaluator gives, and stay inside their buffers.
 * The same code then runs with one wild element in its input, and with a bad index.
 * A failing model is shrunk before it is shown. Each trial runs in a process of its own, so that a crash shrinks too.
 * For a long run: AMPC_SEED=1000 AMPC_COUNT=5000 build/tests/properties_compiled_test */
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "amp/rewrite.h"
#include "codegen/codegen.h"
#include "codegen/emit/jit.h"
#include "codegen/targets/variants.h"
#include "ir/lower.h"
#include "support/integer.h"
#include "tests/properties/random_model.h"
#include "tests/unit.h"

enum { GUARD_BYTE = 0xff }; /* also a NaN, in whatever is read before it is written */
enum { TRIAL_SECONDS = 120 };

typedef struct {
    const char *name;
    const char *cpu, *imitate; /* a CPU only on x86-64 */
    int threads;
    bool is_short_of_ram, reproducible;
    int64_t level2_bytes; /* so small that these models' tensors fall out of it */
    int64_t step_work;    /* so little that most kernels are cut as finely as they can be */
} Setting;

static const Setting settings[] = {
    {"host"},
    {"x86-64", .cpu = "x86-64"},
    {"znver4", .imitate = "znver4"},
    {"cortex-m4", .imitate = "cortex-m4"},
    {"cortex-m55", .imitate = "cortex-m55"},
    {"neoverse-n2", .imitate = "neoverse-n2"},
    {"threads", .threads = 3},
    {"slices of AVX-512's panels", .cpu = "graniterapids,haswell"},
    {"a list short of RAM", .cpu = "graniterapids,x86-64", .threads = 2, .is_short_of_ram = true},
    {"small cache", .level2_bytes = 32768},
    {"max-ram", .is_short_of_ram = true},
    {"cortex-m4 max-ram", .imitate = "cortex-m4", .is_short_of_ram = true},
    {"reproducible", .reproducible = true},
    {"steps", .step_work = 1000},
    {"cortex-m4 steps", .imitate = "cortex-m4", .step_work = 300},
};

static const RewriteOptions rewrites[] = {
    {DTYPE_FLOAT32},
    {DTYPE_BFLOAT16},
    {DTYPE_FLOAT16, .weights_only = true},
    {DTYPE_FLOAT16},
    {DTYPE_BFLOAT16, .wide_results = true},
    {DTYPE_FLOAT16, .narrow_io = true},
    {DTYPE_FLOAT32},
};

/* The tables' lengths share no factor, so seeds in a row meet every pair. */
static const Setting *setting_of(int seed) {
    return &settings[seed % COUNT(settings)];
}

static const RewriteOptions *rewrite_of(int seed) {
    return &rewrites[seed % COUNT(rewrites)];
}

typedef struct {
    Context *context;
    const Model *model;
    const Graph *source, *graph; /* before and after the rewrite, with the same inputs */
    int seed;
    bool is_quiet;
} Trial;

static _Noreturn void fail_trial(const Trial *trial, const char *reason) {
    if (!trial->is_quiet) fprintf(stderr, "%s\n%s", reason, test_diagnostics(trial->context));
    _exit(1);
}

/* One end touches a page that faults, and guard bytes lie beyond the other. */
typedef struct {
    uint8_t *begin, *data, *end;
    size_t size;
} Guarded;

static Guarded guarded_buffer(const Trial *trial, int64_t size, int alignment) {
    size_t page = (size_t)sysconf(_SC_PAGESIZE), room = (size_t)round_up(size, (int64_t)page) + page;
    uint8_t *pages = aligned_alloc(page, room + 2 * page);
    if (!pages || mprotect(pages, page, PROT_NONE) || mprotect(pages + page + room, page, PROT_NONE))
        fail_trial(trial, "cannot guard a buffer");
    Guarded buffer = {pages + page, pages + page, pages + page + room, (size_t)size};
    memset(buffer.begin, GUARD_BYTE, room);
    if (trial->seed % 4) buffer.data = buffer.end - round_up(size, alignment);
    return buffer;
}

static bool guards_are_whole(const Guarded *buffer) {
    for (const uint8_t *byte = buffer->begin; byte < buffer->end; byte++)
        if (*byte != GUARD_BYTE && (byte < buffer->data || byte >= buffer->data + buffer->size)) return false;
    return true;
}

static void run_backwards(void *pool, void (*task)(void *, int), void *argument, int count) {
    (void)pool;
    while (count-- > 0) task(argument, count);
}

/* A budget is either met, or refused with the least one that would do; and then that one must be met. */
static Compiled *compile_within(const Trial *trial, CodegenOptions options) {
    static const char phrase[] = "the least RAM that would do is ";
    Compiled *compiled = generate_code(trial->context, trial->graph, &options);
    if (!compiled) {
        const char *refusal = strstr(test_diagnostics(trial->context), phrase);
        int64_t least = refusal ? strtoll(refusal + strlen(phrase), NULL, 10) : 0;
        if (least <= options.max_ram) fail_trial(trial, "it refuses a budget for no good reason");
        trial->context->diagnostics = trial->context->last_diagnostic = NULL;
        options.max_ram = least;
        compiled = generate_code(trial->context, trial->graph, &options);
    }
    if (!compiled) fail_trial(trial, "it refuses the budget that it asked for");
    if (compiled->io_bytes + compiled->stack_bytes + compiled->workspace_bytes > options.max_ram)
        fail_trial(trial, "it is over the budget that it accepted");
    return compiled;
}

/* A limit on steps that is refused must name one that will do. Banks only pass the verifiers: the entry takes one. */
static Compiled *compile_for_steps(const Trial *trial, CodegenOptions options) {
    static const char phrase[] = "the least work for a step is ";
    const Bank banks[] = {{"first", 256}, {"second", 4096}, {"last", INT32_MAX}};
    Compiled *compiled = generate_code(trial->context, trial->graph, &options);
    if (!compiled) {
        const char *refusal = strstr(test_diagnostics(trial->context), phrase);
        if (!refusal) fail_trial(trial, "it does not compile for steps");
        options.step_work = strtoll(refusal + strlen(phrase), NULL, 10);
        compiled = generate_code(trial->context, trial->graph, &options);
        if (!compiled) fail_trial(trial, "it refuses the work for a step that it asked for");
    }
    options.banks = banks;
    options.bank_count = COUNT(banks);
    if (!generate_code(trial->context, trial->graph, &options)) fail_trial(trial, "it does not compile for banks");
    return compiled;
}

static Compiled *compile(const Trial *trial, const Setting *setting) {
    TargetRequest request = {.imitate = setting->imitate, .reproducible = setting->reproducible};
    const Target *target = target_resolve(trial->context, &request);
    request.cpu = setting->cpu;
    if (target && target->architecture == ARCHITECTURE_X86_64) target = variants_resolve(trial->context, &request);
    if (target && setting->level2_bytes) {
        Target *smaller = arena_copy(trial->context, target, sizeof *target);
        smaller->level2_bytes = setting->level2_bytes;
        smaller->level1_bytes = setting->level2_bytes / 16;
        target = smaller;
    }
    CodegenOptions options = {target,
                              "net",
                              .threads = setting->threads,
                              .reproducible = setting->reproducible,
                              .verify = true,
                              .no_folds = setting->reproducible,
                              .step_work = setting->step_work,
                              .direct_convolution = setting->step_work > 0,
                              .generic_entry = true};
    if (target && setting->step_work) return compile_for_steps(trial, options);
    Compiled *compiled = target ? generate_code(trial->context, trial->graph, &options) : NULL;
    if (!compiled) fail_trial(trial, "it does not compile");
    if (!setting->is_short_of_ram) return compiled;
    int fifths = 2 + trial->seed / COUNT(settings) % 3;
    options.max_ram = compiled->io_bytes + compiled->stack_bytes + compiled->workspace_bytes * fifths / 5;
    return compile_within(trial, options);
}

typedef int (*Entry)(void *const *, void (*)(void *, void (*)(void *, int), void *, int), void *);

typedef struct {
    Entry entry;
    int64_t workspace_bytes;
    bool has_threads;
} Loaded;

static Loaded load(const Trial *trial, const Setting *setting) {
    const Compiled *compiled = compile(trial, setting);
    Entry entry = (Entry)jit_load(trial->context, compiled->code, "net_call");
    if (!entry) fail_trial(trial, "it does not load");
    return (Loaded){entry, compiled->workspace_bytes, setting->threads > 0};
}

/* A number that takes the place of one element of one of the model's values. */
typedef struct {
    int value;
    double number;
} Intruder;

/* In the types that the graph takes them. */
static const Tensor **make_inputs(const Trial *trial, const Graph *graph, const Intruder *intruder) {
    const Tensor **inputs = NEW_ARRAY(trial->context, const Tensor *, graph->input_count);
    for (int i = 0; i < graph->input_count; i++) {
        const Type *type = &graph->inputs[i]->type;
        const Value *value = model_input(trial->model, graph->inputs[i]);
        uint8_t *data = arena_allocate(trial->context, (size_t)type_bytes(type), 1);
        tensor_copy(value->tensor, type->dtype, data);
        inputs[i] = tensor_wrap(trial->context, *type, data);
        if (!intruder || value != &trial->model->values[intruder->value]) continue;
        uint64_t state = (uint64_t)trial->seed, element = random_next(&state) % (uint64_t)type_elements(type);
        scalar_store(type->dtype, data + element * (uint64_t)dtypes[type->dtype].bytes,
                     scalar_convert(DTYPE_FLOAT64, type->dtype, (Scalar){.real = intruder->number}));
    }
    return inputs;
}

static const Tensor **run(const Trial *trial, const Loaded *loaded, const Intruder *intruder, int expected_status) {
    const Graph *graph = trial->graph;
    const Tensor **given = make_inputs(trial, graph, intruder);
    int inputs = graph->input_count, tensors = inputs + graph->output_count;
    Guarded buffers[2 * MAX_VALUES + 1];
    void *pointers[COUNT(buffers)];
    const Tensor **outputs = NEW_ARRAY(trial->context, const Tensor *, graph->output_count);
    for (int i = 0; i < tensors; i++) {
        const Type *type = i < inputs ? &graph->inputs[i]->type : &graph->outputs[i - inputs].node->type;
        buffers[i] = guarded_buffer(trial, type_bytes(type), 1);
        if (i < inputs)
            memcpy(buffers[i].data, given[i]->data, buffers[i].size);
        else
            outputs[i - inputs] = tensor_wrap(trial->context, *type, buffers[i].data);
    }
    buffers[tensors] = guarded_buffer(trial, loaded->workspace_bytes, 64);
    for (int i = 0; i <= tensors; i++) pointers[i] = buffers[i].data;

    int status = loaded->entry(pointers, loaded->has_threads ? run_backwards : NULL, NULL);
    if (status != expected_status)
        fail_trial(trial, arena_format(trial->context, "it returns %d, not %d", status, expected_status));
    for (int i = 0; i <= tensors; i++) {
        if (!guards_are_whole(&buffers[i])) fail_trial(trial, "it writes outside a buffer");
        if (i < inputs && memcmp(buffers[i].data, given[i]->data, buffers[i].size) != 0)
            fail_trial(trial, "it changes an input");
    }
    return outputs;
}

static const Tensor **evaluate_with(const Trial *trial, const Intruder *intruder) {
    return evaluate_graph(trial->context, trial->source, make_inputs(trial, trial->source, intruder));
}

/* A NaN in the main input must reach just the outputs that it reaches in the evaluator. An infinity or a huge number
 * must leave alone all that neither it nor a NaN changes there. */
static void check_wild_element(const Trial *trial, const Loaded *loaded) {
    static const double wild_numbers[] = {NAN, INFINITY, -1e30};
    if (!model_needs(trial->model, 0) || !dtypes[trial->model->values[0].tensor->type.dtype].is_float) return;
    Intruder wild = {0, wild_numbers[trial->seed / COUNT(settings) % COUNT(wild_numbers)]};
    /* In float16 the huge number becomes an infinity, so the evaluator must be given one too. */
    const RewriteOptions *rewrite = rewrite_of(trial->seed);
    if (wild.number < 0 && rewrite->narrow == DTYPE_FLOAT16 && !rewrite->weights_only) wild.number = -INFINITY;
    const Tensor **reached = evaluate_with(trial, &(Intruder){0, NAN});
    const Tensor **changed = isnan(wild.number) ? reached : evaluate_with(trial, &wild);
    const Tensor **outputs = run(trial, loaded, &wild, RUN_OK);
    for (int index = 0, output = -1; index < trial->model->count; index++) {
        const Value *value = &trial->model->values[index];
        output += value->is_output;
        for (int64_t i = 0; value->is_output && i < type_elements(&value->tensor->type); i++) {
            double clean = tensor_real(value->tensor, i), want = tensor_real(changed[output], i);
            double got = tensor_real(outputs[output], i);
            bool is_untouched = want == clean && tensor_real(reached[output], i) == clean;
            if (is_untouched ? fabs(got - want) <= value->tolerance : !isnan(wild.number) || isnan(got) == isnan(want))
                continue;
            fail_trial(trial, arena_format(trial->context, "with %g in %%v0, element %d of %%v%d is %.9g, not %.9g",
                                           wild.number, (int)i, index, got, want));
        }
    }
}

/* Only an output is sure to be computed: of any other value the model may need no more than the shape. */
static void check_bad_indices(const Trial *trial, const Loaded *loaded) {
    for (int i = 0; i < trial->model->count; i++) {
        const Value *value = &trial->model->values[i];
        if (value->expression && value->checked_index && value->is_output)
            run(trial, loaded, &(Intruder){value->checked_index, trial->seed % 2 ? 1e9 : -1e9}, RUN_BAD_INDEX);
    }
}

static void check_same_bits(const Trial *trial, const Tensor **outputs) {
    Setting other = settings[1 + trial->seed / COUNT(settings) % (COUNT(settings) - 2)];
    other.reproducible = true;
    Loaded loaded = load(trial, &other);
    const Tensor **again = run(trial, &loaded, NULL, RUN_OK);
    for (int i = 0; i < trial->graph->output_count; i++)
        if (memcmp(outputs[i]->data, again[i]->data, (size_t)type_bytes(&outputs[i]->type)) != 0)
            fail_trial(trial, arena_format(trial->context, "output %d has other bits under %s", i, other.name));
}

static void run_trial(Trial *trial) {
    const Graph *graph = trial->source = model_graph(trial->context, trial->model);
    if (graph)
        trial->graph =
            rewrite_by_classes(trial->context, fold_constants(trial->context, graph), rewrite_of(trial->seed));
    if (!trial->graph) fail_trial(trial, "it is refused");
    Loaded loaded = load(trial, setting_of(trial->seed));
    const Tensor **outputs = run(trial, &loaded, NULL, RUN_OK);
    const char *mismatch = model_mismatch(trial->context, trial->model, outputs);
    if (mismatch) fail_trial(trial, mismatch);
    check_wild_element(trial, &loaded);
    check_bad_indices(trial, &loaded);
    if (setting_of(trial->seed)->reproducible) check_same_bits(trial, outputs);
}

static bool passes(Trial trial) {
    pid_t child = fork();
    ck_assert_int_ge(child, 0);
    if (child == 0) {
        if (trial.is_quiet) close(STDERR_FILENO);
        signal(SIGALRM, SIG_DFL);
        alarm(TRIAL_SECONDS);
        run_trial(&trial);
        _exit(0);
    }
    int status = 0;
    ck_assert_int_eq(waitpid(child, &status, 0), child);
    if (WIFSIGNALED(status) && !trial.is_quiet) fprintf(stderr, "it ends with signal %d\n", WTERMSIG(status));
    return status == 0;
}

static void keep_if_failing(Trial trial, Model *model, const Model *smaller) {
    trial.model = smaller;
    if (!passes(trial)) *model = *smaller;
}

/* Tries the earliest value as the only output, then the latest values as inputs. */
static void shrink(Trial trial, Model *model) {
    trial.is_quiet = true;
    for (int i = 0; i < model->count; i++) {
        Model smaller = *model;
        if (!model->values[i].expression) continue;
        for (int j = 0; j < model->count; j++) smaller.values[j].is_output = j == i;
        smaller.count = i + 1;
        keep_if_failing(trial, model, &smaller);
    }
    for (int i = model->count - 1; i >= 0; i--) {
        Model smaller = *model;
        if (!model->values[i].expression || !strstr(model_text(trial.context, model), model->values[i].expression))
            continue;
        smaller.values[i].expression = NULL;
        keep_if_failing(trial, model, &smaller);
    }
}

START_TEST(agrees_with_the_evaluator) {
    const RewriteOptions *rewrite = rewrite_of(_i);
    Context *context = test_context();
    Model *model = random_model(context, _i, rewrite->narrow, rewrite->weights_only);
    Trial trial = {context, model, .seed = _i, .is_quiet = true};
    if (passes(trial)) return;
    shrink(trial, model);
    fprintf(stderr, "\nAMPC_SEED=%d: %s, %s%s%s%s\n%s", _i, setting_of(_i)->name, dtypes[rewrite->narrow].name,
            rewrite->wide_results ? " --out-dtype fp32" : "", rewrite->narrow_io ? " --narrow-io" : "",
            rewrite->weights_only ? " --weights-only" : "", model_text(context, model));
    trial.is_quiet = false;
    passes(trial);
    ck_abort_msg("the model of seed %d fails", _i);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_set_timeout(tests, 0); /* each trial has its own */
    tcase_add_loop_test(tests, agrees_with_the_evaluator, first_seed(),
                        first_seed() + seed_count(COUNT(settings) * COUNT(rewrites)));
}
