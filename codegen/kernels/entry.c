/* entry.c - the entry points, which check their arguments and then walk a table of steps.
 * A row names a kernel's function, its range of units, and each pointer as a base and an offset. A table keeps the
 * code small and the compile time linear when steps run to thousands, and it needs no relocations. */
#include <string.h>

#include "codegen/kernels/functions.h"
#include "codegen/memory.h"
#include "codegen/pack.h"
#include "support/integer.h"

enum { ROW_FUNCTION, ROW_BEGIN, ROW_END, ROW_WORKERS, ROW_POINTER_COUNT, ROW_POINTERS };

typedef struct {
    Emitter *emitter;
    const Program *program;
    Functions functions;
    int ports; /* the bases are the inputs, the outputs, the workspace and the weights */
    Dtype word;
    Value table, weights, task, walk;
    bool takes_pool;
} Entry;

static int base_of(const Entry *entry, const Buffer *buffer) {
    if (buffer->kind == BUFFER_INPUT) return buffer->port;
    if (buffer->kind == BUFFER_OUTPUT) return entry->program->lowered->input_count + buffer->port;
    return entry->ports + (buffer->kind == BUFFER_WEIGHTS);
}

static void build_table(Entry *entry) {
    const Program *program = entry->program;
    Context *context = program->context;
    int64_t *words = NULL;
    int count = 0;
    for (int i = 0; i < program->step_count; i++) {
        const Step *step = &program->steps[i];
        const Kernel *kernel = step->kernel;
        int64_t head[] = {entry->functions.of_step[i], step->begin, step->end, kernel->schedule.workers,
                          kernel->argument_count};
        for (int j = 0; j < ROW_POINTERS; j++) APPEND(context, words, count, head[j]);
        for (int slot = 0; slot < kernel->argument_count; slot++) {
            const Argument *argument = &kernel->arguments[slot];
            int64_t element =
                (argument->term ? argument->term->access.offset : 0) - (step->shifts ? step->shifts[slot] : 0);
            APPEND(context, words, count, base_of(entry, argument->buffer));
            APPEND(context, words, count,
                   buffer_owner(argument->buffer)->offset + element * dtypes[argument->buffer->dtype].bytes);
        }
    }
    entry->word = DTYPE_INT32;
    for (int i = 0; i < count; i++)
        if (words[i] != (int32_t)words[i]) entry->word = DTYPE_INT64;
    const Tensor *table = tensor_of_integers(context, (Type){entry->word, 1, {count}}, words);
    Bytes bytes = {table->data, (size_t)type_bytes(&table->type)};
    entry->table = module_table(entry->emitter, "steps", bytes, dtypes[entry->word].bytes);
}

static Value read_word(const Entry *entry, Value row, int field) {
    Value word =
        v_load(entry->emitter, v_offset(entry->emitter, row, entry->word, field), entry->word, 1, (Lanes){1, 1});
    return v_index_from(entry->emitter, word);
}

typedef struct {
    const Entry *entry;
    Value arguments[4];
} KernelCall;

static void call_kernel(Emitter *emitter, int function, const void *argument) {
    const KernelCall *call = argument;
    function_call(emitter, call->entry->functions.functions[function], call->arguments, COUNT(call->arguments));
}

/* task(job, worker) runs one worker's share of a step. A job is the step's row, then the kernel's pointers. */
static void emit_task(Entry *entry) {
    Emitter *emitter = entry->emitter;
    int threads = emitter->options->threads;
    entry->task = function_begin(emitter, (Signature){"task", "pi"});
    Value job = function_parameter(emitter, 0), worker = v_index_from(emitter, function_parameter(emitter, 1));
    Value row = v_load_pointer(emitter, job, v_index(emitter, 0));
    Value begin = read_word(entry, row, ROW_BEGIN), end = read_word(entry, row, ROW_END);
    if (threads > 1) {
        Value units = v_index_subtract(emitter, end, begin), before = v_index_multiply(emitter, units, worker);
        Value alone = v_index_equal(emitter, read_word(entry, row, ROW_WORKERS), v_index(emitter, 1));
        Value share_end = v_index_divide(emitter, v_index_add(emitter, before, units), threads);
        end = v_select(emitter, alone, end, v_index_add(emitter, begin, share_end));
        begin = v_index_add(emitter, begin, v_index_divide(emitter, before, threads));
    }
    KernelCall call = {entry,
                       {v_offset(emitter, job, DTYPE_UINT8, emitter->target->pointer_bytes), begin, end, worker}};
    EMIT_IF (emitter, has_work, v_index_less(emitter, begin, end))
        v_switch(emitter, read_word(entry, row, ROW_FUNCTION), entry->functions.count, call_kernel, &call);
    function_return(emitter, NULL);
}

static Value as_int(Emitter *emitter, Value index) {
    return v_iota(emitter, index, 0, 1);
}

static void run_job(const Entry *entry, Value job, Value row) {
    Emitter *emitter = entry->emitter;
    Value zero = v_index(emitter, 0), parallel_for = entry->takes_pool ? function_parameter(emitter, 1) : NULL;
    Value workers = emitter->options->threads > 1 ? read_word(entry, row, ROW_WORKERS) : v_index(emitter, 1);
    Value alone = v_index_equal(emitter, parallel_for ? v_address(emitter, parallel_for) : zero, zero);
    EMIT_IF (emitter, serial, alone)
        EMIT_RANGE (emitter, worker, zero, workers, 1)
            function_call(emitter, entry->task, (Value[]){job, as_int(emitter, worker.index)}, 2);
    if (!parallel_for) return;
    EMIT_IF (emitter, pooled, v_apply(emitter, SCALAR_NOT, DTYPE_BOOL, &alone)) {
        Value arguments[] = {function_parameter(emitter, 2), entry->task, job, as_int(emitter, workers)};
        function_call_pointer(emitter, parallel_for, arguments, COUNT(arguments));
    }
}

/* walk(bases, parallel_for, pool) runs every step. */
static void emit_walk(Entry *entry) {
    Emitter *emitter = entry->emitter;
    const Program *program = entry->program;
    int64_t most_pointers = 0;
    for (int i = 0; i < program->step_count; i++)
        most_pointers = maximum(most_pointers, program->steps[i].kernel->argument_count);
    entry->walk = function_begin(emitter, (Signature){"walk", entry->takes_pool ? "ppp" : "p"});
    Value job = v_pointer_array(emitter, 1 + (int)most_pointers);
    Variable next = v_variable(emitter, entry->table);
    EMIT_FOR (emitter, step, program->step_count) {
        Value row = v_get(emitter, next), count = read_word(entry, row, ROW_POINTER_COUNT);
        v_store_pointer(emitter, job, 0, row);
        v_set(emitter, next, v_offset(emitter, row, entry->word, ROW_POINTERS));
        EMIT_RANGE (emitter, slot, v_index(emitter, 0), count, 1) {
            Value pair = v_get(emitter, next);
            Value base = v_load_pointer(emitter, function_parameter(emitter, 0), read_word(entry, pair, 0));
            Value pointer = v_advance(emitter, base, DTYPE_UINT8, read_word(entry, pair, 1));
            Value bytes = v_index_affine(emitter, slot.index, emitter->target->pointer_bytes, 0);
            v_store_pointer(emitter, v_advance(emitter, job, DTYPE_UINT8, bytes), 1, pointer);
            v_set(emitter, next, v_offset(emitter, pair, entry->word, 2));
        }
        run_job(entry, job, row);
    }
    function_return(emitter, NULL);
}

typedef enum { FORM_PLAIN, FORM_PARALLEL, FORM_GENERIC } Form;

static void refuse_if(Emitter *emitter, Variable status, Value condition, int code) {
    Value old = v_get(emitter, status);
    v_set(emitter, status, v_select(emitter, condition, v_index(emitter, code), old));
}

static void refuse_null(Emitter *emitter, Variable status, Value pointer) {
    refuse_if(emitter, status, v_index_equal(emitter, v_address(emitter, pointer), v_index(emitter, 0)),
              RUN_NULL_POINTER);
}

static void emit_entry_point(const Entry *entry, const char *name, Form form) {
    Emitter *emitter = entry->emitter;
    int given = entry->ports + 1, pool = form == FORM_GENERIC ? 1 : given, count = pool + (form == FORM_PLAIN ? 0 : 2);
    char *parameters = memset(NEW_ARRAY(emitter->context, char, count + 1), 'p', (size_t)count);
    function_begin(emitter, (Signature){name, parameters, .returns_int = true, .exported = true});
    Value bases = v_pointer_array(emitter, given + 1), zero = v_index(emitter, 0);
    Variable status = v_variable(emitter, v_index(emitter, RUN_OK));
    for (int i = given - 1; i >= 0; i--) {
        Value base = function_parameter(emitter, form == FORM_GENERIC ? 0 : i);
        if (form == FORM_GENERIC) base = v_load_pointer(emitter, base, v_index(emitter, i));
        if (i == entry->ports) {
            Value excess = v_index_remainder(emitter, v_address(emitter, base), emitter->target->alignment);
            refuse_if(emitter, status, v_index_less(emitter, zero, excess), RUN_MISALIGNED_WORKSPACE);
        }
        refuse_null(emitter, status, base);
        v_store_pointer(emitter, bases, i, base);
    }
    if (entry->weights) v_store_pointer(emitter, bases, given, entry->weights);
    Value arguments[] = {bases, v_null(emitter), v_null(emitter)};
    for (int i = pool; i < count; i++) arguments[1 + i - pool] = function_parameter(emitter, i);
    if (form == FORM_PARALLEL) refuse_null(emitter, status, arguments[1]);
    Value result = v_get(emitter, status);
    EMIT_IF (emitter, accepted, v_index_equal(emitter, result, zero))
        function_call(emitter, entry->walk, arguments, entry->takes_pool ? 3 : 1);
    function_return(emitter, as_int(emitter, result));
}

bool emit_program(const Program *program, Compiled *compiled) {
    const CodegenOptions *options = program->options;
    Entry entry = {module_create(program->context, options), program};
    if (!entry.emitter) return false;
    entry.ports = program->lowered->input_count + program->lowered->output_count;
    entry.takes_pool = options->threads || options->generic_entry;
    entry.functions = emit_functions(entry.emitter, program);
    if (program->weight_bytes)
        entry.weights = module_weights(entry.emitter, program->weight_bytes, write_weights, program);
    build_table(&entry);
    emit_task(&entry);
    emit_walk(&entry);
    emit_entry_point(&entry, "run", FORM_PLAIN);
    if (options->threads) emit_entry_point(&entry, "run_parallel", FORM_PARALLEL);
    if (options->generic_entry) emit_entry_point(&entry, "call", FORM_GENERIC);
    return module_finish(entry.emitter, compiled);
}
