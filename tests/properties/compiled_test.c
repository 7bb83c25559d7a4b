/* compiled_test.c - compiled random models give what the reference evaluator gives, and stay inside their buffers.
 * A failing model is shrunk before it is shown. Each trial runs in a process of its own, so that a crash shrinks too.
 * For a long run: AMPC_SEED=1000 AMPC_COUNT=5000 build/tests/properties_compiled_test */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "amp/rewrite.h"
#include "codegen/codegen.h"
#include "codegen/emit/jit.h"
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
} Setting;

static const Setting settings[] = {
    {"host"},
    {"x86-64", .cpu = "x86-64"},
    {"znver4", .imitate = "znver4"},
    {"cortex-m4", .imitate = "cortex-m4"},
    {"cortex-m55", .imitate = "cortex-m55"},
    {"neoverse-n2", .imitate = "neoverse-n2"},
    {"threads", .threads = 3},
    {"max-ram", .is_short_of_ram = true},
    {"cortex-m4 max-ram", .imitate = "cortex-m4", .is_short_of_ram = true},
    {"reproducible", .reproducible = true},
};

static const RewriteOptions rewrites[] = {
    {DTYPE_FLOAT32},
    {DTYPE_BFLOAT16},
    {DTYPE_FLOAT32},
    {DTYPE_FLOAT16},
    {DTYPE_BFLOAT16, .wide_results = true},
    {DTYPE_FLOAT16, .narrow_io = true},
    {DTYPE_BFLOAT16, .weights_only = true},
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
    const Graph *graph;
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

/* Short of RAM, it takes the first of some rising budgets that can be met. */
static Compiled *compile(const Trial *trial, const Setting *setting) {
    TargetRequest request = {.imitate = setting->imitate, .reproducible = setting->reproducible};
    const Target *target = target_resolve(trial->context, &request);
    request.cpu = setting->cpu;
    if (target && target->architecture == ARCHITECTURE_X86_64) target = target_resolve(trial->context, &request);
    CodegenOptions options = {target, "net", .threads = setting->threads, .reproducible = setting->reproducible,
                              .generic_entry = true};
    Compiled *compiled = target ? generate_code(trial->context, trial->graph, &options) : NULL;
    if (!compiled) fail_trial(trial, "it does not compile");
    for (int fifths = 2; setting->is_short_of_ram && fifths < 5; fifths++) {
        options.max_ram = compiled->io_bytes + compiled->stack_bytes + compiled->workspace_bytes * fifths / 5;
        Compiled *smaller = generate_code(trial->context, trial->graph, &options);
        if (!smaller) continue;
        if (smaller->io_bytes + smaller->stack_bytes + smaller->workspace_bytes > options.max_ram)
            fail_trial(trial, "it is over the budget that it accepted");
        return smaller;
    }
    return compiled;
}

static const Tensor *input_tensor(const Trial *trial, int input) {
    const Node *parameter = trial->graph->inputs[input];
    return tensor_dense(trial->context, model_input(trial->model, parameter)->tensor, parameter->type.dtype);
}

static const Tensor **run_compiled(const Trial *trial, const Setting *setting) {
    typedef int (*Entry)(void *const *, void (*)(void *, void (*)(void *, int), void *, int), void *);
    const Graph *graph = trial->graph;
    const Compiled *compiled = compile(trial, setting);
    Entry entry = (Entry)jit_load(trial->context, compiled->code, "net_call");
    if (!entry) fail_trial(trial, "it does not load");

    int inputs = graph->input_count, tensors = inputs + graph->output_count;
    Guarded buffers[2 * MAX_VALUES + 1];
    void *pointers[COUNT(buffers)];
    const Tensor **outputs = NEW_ARRAY(trial->context, const Tensor *, graph->output_count);
    for (int i = 0; i < tensors; i++) {
        const Type *type = i < inputs ? &graph->inputs[i]->type : &graph->outputs[i - inputs].node->type;
        buffers[i] = guarded_buffer(trial, type_bytes(type), 1);
        if (i < inputs)
            memcpy(buffers[i].data, input_tensor(trial, i)->data, buffers[i].size);
        else
            outputs[i - inputs] = tensor_wrap(trial->context, *type, buffers[i].data);
    }
    buffers[tensors] = guarded_buffer(trial, compiled->workspace_bytes, 64);
    for (int i = 0; i <= tensors; i++) pointers[i] = buffers[i].data;

    if (entry(pointers, setting->threads ? run_backwards : NULL, NULL) != RUN_OK)
        fail_trial(trial, "it refuses to run");
    for (int i = 0; i <= tensors; i++) {
        if (!guards_are_whole(&buffers[i])) fail_trial(trial, "it writes outside a buffer");
        if (i < inputs && memcmp(buffers[i].data, input_tensor(trial, i)->data, buffers[i].size) != 0)
            fail_trial(trial, "it changes an input");
    }
    return outputs;
}

static void check_same_bits(const Trial *trial, const Tensor **outputs) {
    Setting other = settings[1 + trial->seed / COUNT(settings) % (COUNT(settings) - 2)];
    other.reproducible = true;
    const Tensor **again = run_compiled(trial, &other);
    for (int i = 0; i < trial->graph->output_count; i++)
        if (memcmp(outputs[i]->data, again[i]->data, (size_t)type_bytes(&outputs[i]->type)) != 0)
            fail_trial(trial, arena_format(trial->context, "output %d has other bits under %s", i, other.name));
}

static void run_trial(Trial *trial) {
    const Graph *graph = model_graph(trial->context, trial->model);
    if (graph)
        trial->graph =
            rewrite_precision(trial->context, fold_constants(trial->context, graph), rewrite_of(trial->seed));
    if (!trial->graph) fail_trial(trial, "it is refused");
    const Tensor **outputs = run_compiled(trial, setting_of(trial->seed));
    const char *mismatch = model_mismatch(trial->context, trial->model, outputs);
    if (mismatch) fail_trial(trial, mismatch);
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
    Model *model = random_model(context, _i, rewrite->narrow);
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
    tcase_add_loop_test(tests, agrees_with_the_evaluator, first_seed(), first_seed() + seed_count(27));
}
