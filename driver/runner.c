/* runner.c - load compiled code into this process and call it. */
#include "driver/runner.h"

#include <assert.h>
#include <string.h>

#include "codegen/emit/jit.h"
#include "codegen/targets/cache.h"
#include "codegen/targets/multiply_add.h"
#include "codegen/targets/variants.h"
#include "driver/offload_glue.h"
#include "ir/length.h"

static int argument_room(const Build *build) {
    return build->graph->input_count + build->graph->output_count + 2 + MOST_LENGTHS;
}

static void **null_arguments(const Build *build) {
    return NEW_ARRAY(build->context, void *, argument_room(build));
}

/* A call without buffers runs nothing, and its status names a fault of the machine before one of the arguments. */
static bool check_permission(const Build *build, const Runner *runner) {
    if (runner->entry(null_arguments(build), NULL, NULL) != RUN_AMX_REFUSED) return true;
    diagnose_error(build->context, NOWHERE, "Linux does not let this process use AMX");
    return diagnose_note(build->context, NOWHERE, "build without it, with --features -amx-tile");
}

static void allocate_buffers(const Build *build, Runner *runner) {
    Context *context = build->context;
    const Graph *graph = build->graph;
    void **next = runner->pointers = null_arguments(build);
    runner->outputs = NEW_ARRAY(context, const Tensor *, graph->output_count);
    for (int i = 0; i < graph->input_count; i++)
        *next++ = arena_allocate_aligned(context, (size_t)type_bytes(&graph->inputs[i]->type), CACHE_LINE);
    for (int i = 0; i < graph->output_count; i++) {
        const Type *type = &graph->outputs[i].node->type;
        *next = arena_allocate_aligned(context, (size_t)type_bytes(type), CACHE_LINE);
        runner->outputs[i] = tensor_wrap(context, *type, *next++);
    }
    size_t alignment = (size_t)build->codegen.target->alignment;
    *next++ = arena_allocate_aligned(context, (size_t)build->compiled->workspace_bytes, alignment);
    if (build->compiled->state_bytes)
        *next++ = runner->state = arena_allocate_aligned(context, (size_t)build->compiled->state_bytes, alignment);
    runner->lengths = next;
}

static void destroy_pool(void *pool) {
    ampc_pool_destroy(pool);
}

static bool start_pool(Context *context, int threads, Runner *runner) {
    runner->pool = ampc_pool_create(threads);
    if (!runner->pool) return diagnose_error(context, NOWHERE, "cannot start %d threads", threads);
    context_defer(context, destroy_pool, runner->pool);
    return true;
}

static bool find_variant(const Build *build, Jit *jit, Runner *runner) {
    Context *context = build->context;
    runner->target = build->codegen.target;
    runner->variant = build->compiled->variants;
    if (!runner->target->fallback) return true;
    LoadedFunction ask = jit_find(context, jit, arena_format(context, "%s_variant", build->codegen.prefix));
    if (!ask) return false;
    for (int better = ((int (*)(void))ask)(); better > 0; better--, runner->variant++)
        runner->target = runner->target->fallback;
    return true;
}

const Target *runner_stand_in(Context *context, const Target *real, bool reproducible) {
    const Target *host = target_resolve(context, &(TargetRequest){.reproducible = reproducible});
    if (!host || (target_has_amx(real) && !reproducible)) return host;
    Target *plain = arena_copy(context, host, sizeof *host);
    for (int row = 0; row < multiply_add_count; row++)
        if (multiply_adds[row].family == FAMILY_AMX) plain->multiply_adds &= ~(UINT64_C(1) << row);
    return plain;
}

bool runner_compile(Build *build) {
    assert(build->stage < STAGE_CODE);
    Context *context = build->context;
    CodegenOptions *codegen = &build->codegen;
    if (!variant_that_runs_here(context, codegen->target)) {
        diagnose_error(context, NOWHERE, "this machine cannot run code for %s",
                       variants_description(context, codegen->target));
        return diagnose_note(context, NOWHERE,
                             "leave out --target, --cpu and --features; with --reproducible the bits are the same");
    }
    codegen->format = CODE_OBJECT;
    codegen->generic_entry = true;
    return build_until(build, STAGE_CODE);
}

bool runner_can_link(const Build *build) {
    const CodegenOptions *codegen = &build->codegen;
    bool needs_application = codegen->bank_count || codegen->hooks || codegen->interface_for_weights;
    return build->compiled && codegen->format == CODE_OBJECT && !needs_application &&
           variant_that_runs_here(build->context, codegen->target);
}

/* Where each parameter of PREFIX_run lies among Runner.pointers. Returns their number. */
static int order_parameters(const Build *build, int *order) {
    int count = 0, workspace = build->graph->input_count + build->graph->output_count;
    bool has_state = build->compiled->state_bytes > 0;
    for (; count < workspace; count++) order[count] = count;
    Lengths lengths = graph_lengths(build->context, build->graph);
    for (int place = 0; place < lengths.count; place++)
        if (!lengths.next[place]) order[count++] = workspace + 1 + has_state + place;
    if (has_state) order[count++] = workspace + 1;
    order[count++] = workspace;
    return count;
}

/* An application's object has no generic entry, and gets one from a second, tiny object. */
static LoadedFunction find_entry(const Build *build, Jit *jit) {
    Context *context = build->context;
    const CodegenOptions *codegen = &build->codegen;
    bool is_parallel = codegen->threads > 1;
    const char *name = codegen->generic_entry ? "call" : is_parallel ? "run_parallel" : "run";
    LoadedFunction own = jit_find(context, jit, arena_format(context, "%s_%s", codegen->prefix, name));
    if (!own || codegen->generic_entry) return own;

    int *order = NEW_ARRAY(context, int, argument_room(build));
    int count = order_parameters(build, order);
    const Compiled *adapter = generate_adapter(context, codegen->target, order, count, is_parallel);
    Jit *second = adapter ? jit_link(context, adapter->code, &(JitImport){"adapter_callee", (void *)own}, 1) : NULL;
    return second ? jit_find(context, second, "adapter_call") : NULL;
}

Runner *runner_link(const Build *build) {
    Context *context = build->context;
    const CodegenOptions *codegen = &build->codegen;
    Bytes object = build->compiled->code;
    Jit *jit =
        codegen->offload ? offload_glue_link(context, object, codegen->prefix) : jit_link(context, object, NULL, 0);
    LoadedFunction entry = jit ? find_entry(build, jit) : NULL;
    if (!entry) return NULL;

    Runner *runner = NEW(context, Runner);
    runner->graph = build->graph;
    runner->restarts = growing_port(context, build->graph) != NULL;
    runner->entry = (int (*)(void *const *, ParallelFor, void *))entry;
    if (build->compiled->state_bytes) {
        runner->reset = (int (*)(void *))jit_find(context, jit, arena_format(context, "%s_reset", codegen->prefix));
        if (!runner->reset) return NULL;
    }
    if (!find_variant(build, jit, runner) || !check_permission(build, runner)) return NULL;
    allocate_buffers(build, runner);
    return codegen->threads <= 1 || start_pool(context, codegen->threads, runner) ? runner : NULL;
}

Runner *runner_create(Build *build) {
    return runner_compile(build) ? runner_link(build) : NULL;
}

void runner_set_lengths(const Runner *runner, const int64_t *values) {
    for (int place = 0; place < MOST_LENGTHS; place++) {
        intptr_t length = (intptr_t)values[place];
        memcpy((void *)&runner->lengths[place], &length, sizeof length);
    }
}

void runner_load(const Runner *runner, const Samples *samples, int64_t sample) {
    if (runner->reset && (sample == 0 || runner->restarts)) runner->reset(runner->state);
    for (int i = 0; i < samples->input_count; i++)
        samples_copy(samples, i, sample, runner->graph->inputs[i]->type.dtype, runner->pointers[i]);
    runner_set_lengths(runner, samples->lengths);
}

int runner_call_once(const Runner *runner) {
    return runner->entry(runner->pointers, runner->pool ? ampc_pool_for : NULL, runner->pool);
}

int runner_call(const Runner *runner) {
    int status = runner_call_once(runner);
    if (status != RUN_BAD_LENGTH || !runner->reset) return status;
    runner->reset(runner->state);
    return runner_call_once(runner);
}

const char *runner_failure(int status) {
    assert(status == RUN_BAD_INDEX || status == RUN_BAD_LENGTH); /* the rest is our own choice */
    return status == RUN_BAD_INDEX ? "an index that is out of range"
                                   : "a state that is longer than its bound, or a length that is too short";
}

bool runner_call_checked(Context *context, const Runner *runner, int64_t sample) {
    int status = runner_call_once(runner);
    return status == RUN_OK ||
           diagnose_error(context, NOWHERE, "sample %lld leads to %s", (long long)sample, runner_failure(status));
}
