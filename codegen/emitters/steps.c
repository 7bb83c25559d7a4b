/* steps.c - emit the tree of steps.
 * Consecutive calls are rows of the table, which one function, `walk`, goes through. Each repeat, while and if is a
 * small function of its own, so that LLVM's time stays linear in their number. */
#include "codegen/emitters/steps.h"

#include "support/integer.h"

typedef struct {
    const CallTable *table;
    bool takes_pool;
    bool is_flat; /* there is one list of calls, so `walk` need not be told which */

    /* A job is an array with what a worker needs to make a call. It starts with the call's row in the table. These are
     * the positions in it of the limits on the call's units, which are -1 if nothing can cut a call short at that end,
     * and of the kernel's pointers. */
    int job_begin, job_end, job_pointers;
    Value task, walk;
    int function_count;
} Stepper;

enum { BASES, PARALLEL_FOR, POOL }; /* the parameters that all these functions start with */

Value index_as_int(Emitter *emitter, Value index) {
    return v_iota(emitter, index, 0, 1);
}

void store_index(Emitter *emitter, Value array, int slot, Value index) {
    v_store_pointer(emitter, array, slot, v_advance(emitter, v_null(emitter), DTYPE_UINT8, index));
}

Value load_index(Emitter *emitter, Value array, Value slot) {
    return v_address(emitter, v_load_pointer(emitter, array, slot));
}

Value read_status(const CallTable *table, Value bases) {
    Emitter *emitter = table->emitter;
    if (table->status < 0) return v_index(emitter, RUN_OK);
    Value word = v_load_pointer(emitter, bases, v_index(emitter, table->status));
    return v_index_from(emitter, v_load(emitter, word, DTYPE_INT32, 1, (Lanes){1, 1}));
}

static void return_if_raised(const CallTable *table) {
    Emitter *emitter = table->emitter;
    Value status = read_status(table, function_parameter(emitter, BASES));
    EMIT_IF (emitter, raised, v_index_less(emitter, v_index(emitter, RUN_OK), status)) function_return(emitter, NULL);
}

typedef struct {
    const Functions *functions;
    Value arguments[4];
} Dispatch;

static void call_kernel(Emitter *emitter, int function, const void *argument) {
    const Dispatch *dispatch = argument;
    function_call(emitter, dispatch->functions->functions[function], dispatch->arguments, COUNT(dispatch->arguments));
}

/* task(job, worker) runs one worker's share of a call. */
static void emit_task(Stepper *stepper) {
    const CallTable *table = stepper->table;
    Emitter *emitter = table->emitter;
    int threads = emitter->options->threads;
    stepper->task = function_begin(emitter, (Signature){"task", "pi"});
    Value job = function_parameter(emitter, 0), worker = v_index_from(emitter, function_parameter(emitter, 1));
    Value row = v_load_pointer(emitter, job, v_index(emitter, 0));
    Value begin = table_read(table, row, CALL_BEGIN), end = table_read(table, row, CALL_END);
    if (stepper->job_begin >= 0)
        begin = v_index_maximum(emitter, begin, load_index(emitter, job, v_index(emitter, stepper->job_begin)));
    if (stepper->job_end >= 0) {
        Value limit = load_index(emitter, job, v_index(emitter, stepper->job_end));
        end = v_index_maximum(emitter, begin, v_index_minimum(emitter, end, limit));
    }
    Value kernel = table_kernel_row(table, row);
    if (threads > 1) {
        Value units = v_index_subtract(emitter, end, begin), before = v_index_multiply(emitter, units, worker);
        Value alone = v_index_equal(emitter, table_read(table, kernel, KERNEL_WORKERS), v_index(emitter, 1));
        Value share_end = v_index_divide(emitter, v_index_add(emitter, before, units), threads);
        end = v_select(emitter, alone, end, v_index_add(emitter, begin, share_end));
        begin = v_index_add(emitter, begin, v_index_divide(emitter, before, threads));
    }
    Value pointers =
        v_offset(emitter, job, DTYPE_UINT8, (int64_t)stepper->job_pointers * emitter->target->pointer_bytes);
    Dispatch dispatch = {&table->functions, {pointers, begin, end, worker}};
    EMIT_IF (emitter, has_work, v_index_less(emitter, begin, end))
        v_switch(emitter, table_read(table, kernel, KERNEL_FUNCTION), table->functions.count, call_kernel, &dispatch);
    function_return(emitter, NULL);
}

static void share_job(const Stepper *stepper, Value job, Value kernel) {
    Emitter *emitter = stepper->table->emitter;
    Value zero = v_index(emitter, 0),
          parallel_for = stepper->takes_pool ? function_parameter(emitter, PARALLEL_FOR) : NULL;
    Value workers =
        emitter->options->threads > 1 ? table_read(stepper->table, kernel, KERNEL_WORKERS) : v_index(emitter, 1);
    Value alone = v_index_equal(emitter, parallel_for ? v_address(emitter, parallel_for) : zero, zero);
    EMIT_IF (emitter, serial, alone)
        EMIT_RANGE (emitter, worker, zero, workers, 1)
            function_call(emitter, stepper->task, (Value[]){job, index_as_int(emitter, worker.index)}, 2);
    if (!parallel_for) return;
    EMIT_IF (emitter, pooled, v_apply(emitter, SCALAR_NOT, DTYPE_BOOL, &alone)) {
        Value arguments[] = {function_parameter(emitter, POOL), stepper->task, job, index_as_int(emitter, workers)};
        function_call_pointer(emitter, parallel_for, arguments, COUNT(arguments));
    }
}

static void call_hook(const CallTable *table, const char *name, Value kernel) {
    Emitter *emitter = table->emitter;
    if (!table->number_word) return;
    Value hook = function_import(
        emitter, (Signature){arena_format(emitter->context, "%s_%s", emitter->options->prefix, name), "i"});
    function_call(emitter, hook, (Value[]){index_as_int(emitter, table_read(table, kernel, table->number_word))}, 1);
}

static void run_job(const Stepper *stepper, Value job, Value kernel) {
    call_hook(stepper->table, "before_kernel", kernel);
    share_job(stepper, job, kernel);
    call_hook(stepper->table, "after_kernel", kernel);
}

static Value allocate_job(const Stepper *stepper) {
    const Plan *plan = stepper->table->plan;
    int64_t most_pointers = 0;
    for (int i = 0; i < plan->call_count; i++)
        most_pointers = maximum(most_pointers, plan->calls[i].kernel->argument_count);
    return v_pointer_array(stepper->table->emitter, stepper->job_pointers + (int)most_pointers);
}

Value call_limit(const CallTable *table, Value bases, Value row) {
    if (!table->limit_count) return table_read(table, row, CALL_END);
    return load_index(table->emitter, bases, table_read(table, row, CALL_LIMIT));
}

static void fill_pointers(const Stepper *stepper, Value job, Value row, Value kernel, Value count) {
    const CallTable *table = stepper->table;
    Emitter *emitter = table->emitter;
    EMIT_RANGE (emitter, slot, v_index(emitter, 0), count, 1) {
        Value number = table_read(table, v_advance(emitter, kernel, table->word, slot.index), table->first_base);
        Value offset = table_read(table, v_advance(emitter, row, table->word, slot.index), table->first_offset);
        Value base = v_load_pointer(emitter, function_parameter(emitter, BASES), number);
        Value pointer = v_advance(emitter, base, DTYPE_UINT8, offset);
        Value bytes = v_index_affine(emitter, slot.index, emitter->target->pointer_bytes, 0);
        v_store_pointer(emitter, v_advance(emitter, job, DTYPE_UINT8, bytes), stepper->job_pointers, pointer);
    }
}

static int shared_parameter_count(const Stepper *stepper) {
    return stepper->takes_pool ? 3 : 1;
}

static Value begin_function(const Stepper *stepper, const char *name, const char *more_parameters) {
    Emitter *emitter = stepper->table->emitter;
    const char *parameters = arena_format(emitter->context, "%s%s", stepper->takes_pool ? "ppp" : "p", more_parameters);
    return function_begin(emitter, (Signature){name, parameters});
}

/* walk(bases, parallel_for, pool, row, first, end) makes the calls from `first`, whose row that is, up to `end`. */
static void emit_walk(Stepper *stepper) {
    const CallTable *table = stepper->table;
    Emitter *emitter = table->emitter;
    const Plan *plan = table->plan;
    stepper->walk = begin_function(stepper, "walk", stepper->is_flat ? "" : "pxx");
    Value range[] = {table_row(table, 0), v_index(emitter, 0), v_index(emitter, plan->call_count)};
    for (int i = 0; !stepper->is_flat && i < COUNT(range); i++)
        range[i] = function_parameter(emitter, shared_parameter_count(stepper) + i);
    Value job = allocate_job(stepper);
    Variable next = v_variable(emitter, range[0]);
    EMIT_RANGE (emitter, call, range[1], range[2], 1) {
        Value row = v_get(emitter, next), kernel = table_kernel_row(table, row);
        Value count = table_read(table, kernel, KERNEL_POINTER_COUNT);
        v_store_pointer(emitter, job, 0, row);
        if (emitter->options->generic_entry) store_index(emitter, job, JOB_STEP_NUMBER, call.index);
        if (stepper->job_begin >= 0) store_index(emitter, job, stepper->job_begin, v_index(emitter, 0));
        if (stepper->job_end >= 0)
            store_index(emitter, job, stepper->job_end, call_limit(table, function_parameter(emitter, BASES), row));
        fill_pointers(stepper, job, row, kernel, count);
        v_set(emitter, next, table_next_row(table, row, count));
        run_job(stepper, job, kernel);
        return_if_raised(table);
    }
    function_return(emitter, NULL);
}

static Value emit_part(Stepper stepper) {
    const CallTable *table = stepper.table;
    Emitter *emitter = table->emitter;
    stepper.takes_pool = false;
    Value part = begin_function(&stepper, "part", "pxx"), job = allocate_job(&stepper);
    Value row = function_parameter(emitter, 1), kernel = table_kernel_row(table, row);
    v_store_pointer(emitter, job, 0, row);
    store_index(emitter, job, stepper.job_begin, function_parameter(emitter, 2));
    store_index(emitter, job, stepper.job_end, function_parameter(emitter, 3));
    fill_pointers(&stepper, job, row, kernel, table_read(table, kernel, KERNEL_POINTER_COUNT));
    run_job(&stepper, job, kernel);
    function_return(emitter, NULL);
    return part;
}

/* `functions` has that of each step in the list, and NULL for calls. */
static void run_list(const Stepper *stepper, const Step *steps, const Value *functions) {
    const CallTable *table = stepper->table;
    Emitter *emitter = table->emitter;
    for (const Step *step = steps; step; step = step->next, functions++) {
        Value arguments[6];
        int count = shared_parameter_count(stepper);
        for (int i = 0; i < count; i++) arguments[i] = function_parameter(emitter, i);
        if (!*functions) {
            arguments[count++] = table_row(table, step->first_call);
            arguments[count++] = v_index(emitter, step->first_call);
            arguments[count++] = v_index(emitter, step->end_call);
        }
        function_call(emitter, *functions ? *functions : stepper->walk, arguments, count);
        return_if_raised(table);
    }
}

void move_bases(const CallTable *table, Value bases, const Step *repeat, Value turn) {
    Emitter *emitter = table->emitter;
    for (const MovingBase *base = moving_bases_of(table, repeat->region); base; base = base->next) {
        Value from = v_load_pointer(emitter, bases, v_index(emitter, base->from));
        Value bytes = v_index_affine(emitter, turn, base->bytes, 0);
        v_store_pointer(emitter, bases, base->number, v_advance(emitter, from, DTYPE_UINT8, bytes));
    }
}

static void run_repeat(const Stepper *stepper, const Step *step, const Value *functions) {
    Emitter *emitter = stepper->table->emitter;
    EMIT_FOR (emitter, turn, step->region->turns) {
        move_bases(stepper->table, function_parameter(emitter, BASES), step, turn.index);
        run_list(stepper, step->body, functions);
    }
}

Value condition_holds(const CallTable *table, Value bases, const Step *step) {
    Value condition =
        v_load(table->emitter, table_address(table, bases, step->condition), DTYPE_BOOL, 1, (Lanes){1, 1});
    return step->region->when ? condition : v_apply(table->emitter, SCALAR_NOT, DTYPE_BOOL, &condition);
}

/* A `while` is an `if` that goes back to its start. */
static void run_on_condition(const Stepper *stepper, const Step *step, const Value *functions) {
    Emitter *emitter = stepper->table->emitter;
    Label start = v_label(emitter);
    EMIT_IF (emitter, taken, condition_holds(stepper->table, function_parameter(emitter, BASES), step)) {
        run_list(stepper, step->body, functions);
        if (step->kind == STEP_WHILE) v_jump(emitter, start);
    }
}

static const struct {
    const char *name;
    void (*run)(const Stepper *stepper, const Step *step, const Value *functions);
} step_kinds[] = {
    [STEP_REPEAT] = {"repeat", run_repeat},
    [STEP_WHILE] = {"while", run_on_condition},
    [STEP_IF] = {"if", run_on_condition},
};

/* Emits the functions of a list's steps, for run_list. Recurses no deeper than steps nest. */
static const Value *emit_list(Stepper *stepper, const Step *steps) {
    Emitter *emitter = stepper->table->emitter;
    Value *functions = NULL;
    int count = 0;
    for (const Step *step = steps; step; step = step->next) {
        APPEND(emitter->context, functions, count, NULL);
        if (step->kind == STEP_CALLS) continue;
        const Value *inner = emit_list(stepper, step->body);
        const char *name =
            arena_format(emitter->context, "%s%d", step_kinds[step->kind].name, stepper->function_count++);
        functions[count - 1] = begin_function(stepper, name, "");
        step_kinds[step->kind].run(stepper, step, inner);
        function_return(emitter, NULL);
    }
    return functions;
}

static Value emit_root(Stepper *stepper, const char *name, const Step *steps) {
    const Value *functions = emit_list(stepper, steps);
    Value root = begin_function(stepper, name, "");
    run_list(stepper, steps, functions);
    function_return(stepper->table->emitter, NULL);
    return root;
}

StepFunctions emit_steps(const CallTable *table) {
    const CodegenOptions *options = table->emitter->options;
    const Plan *plan = table->plan;
    Stepper stepper = {table, .takes_pool = options->threads || options->generic_entry};
    stepper.is_flat = !plan->reset && (!plan->run || (plan->run->kind == STEP_CALLS && !plan->run->next));
    stepper.job_pointers = options->generic_entry ? JOB_STEP_NUMBER + 1 : 1;
    stepper.job_begin = options->step_work ? stepper.job_pointers++ : -1;
    stepper.job_end = table->limit_count || options->step_work ? stepper.job_pointers++ : -1;
    emit_task(&stepper);
    emit_walk(&stepper);
    StepFunctions functions = {.parameter_count = shared_parameter_count(&stepper)};
    functions.run = stepper.is_flat ? stepper.walk : emit_root(&stepper, "run_steps", plan->run);
    if (plan->reset) functions.reset = emit_root(&stepper, "reset_steps", plan->reset);
    if (options->step_work) functions.part = emit_part(stepper);
    return functions;
}
