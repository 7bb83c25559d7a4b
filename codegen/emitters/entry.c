/* entry.c - the entry points, which check their arguments, fill the array of bases and run the steps.
 * Nothing is written before every argument has been accepted, so a call that is refused changes nothing. */
#include "codegen/emitters/entry.h"

#include <string.h>

#include "codegen/emit/cpu_check.h"
#include "codegen/emit/dispatch.h"
#include "codegen/emitters/dnnl.h"
#include "codegen/emitters/emitters.h"
#include "codegen/emitters/steps.h"

typedef struct {
    Emitter *emitter;
    CallTable table;
    StepFunctions steps;
    Lengths lengths;
    Value weights;
} Entry;

typedef enum { FORM_PLAIN, FORM_PARALLEL, FORM_GENERIC } Form;

static void refuse_if(Emitter *emitter, Variable status, Value condition, int code) {
    Value old = v_get(emitter, status);
    v_set(emitter, status, v_select(emitter, condition, v_index(emitter, code), old));
}

static void refuse_null(Emitter *emitter, Variable status, Value pointer, int code) {
    refuse_if(emitter, status, v_index_equal(emitter, v_address(emitter, pointer), v_index(emitter, 0)), code);
}

static void refuse_misaligned(Emitter *emitter, Variable status, Value bases, int base, int code) {
    Value excess =
        v_index_remainder(emitter, load_index(emitter, bases, v_index(emitter, base)), emitter->target->alignment);
    refuse_if(emitter, status, v_index_less(emitter, v_index(emitter, 0), excess), code);
}

/* The caller's size_t is a signed index here, so a very large one is negative. */
static void refuse_long(Emitter *emitter, Variable status, Value length, int64_t bound) {
    refuse_if(emitter, status, v_index_less(emitter, v_index(emitter, bound), length), RUN_BAD_LENGTH);
    refuse_if(emitter, status, v_index_less(emitter, length, v_index(emitter, 0)), RUN_BAD_LENGTH);
}

static Value length_place(Emitter *emitter, Value lengths, int place) {
    return v_offset(emitter, lengths, DTYPE_INT32, place);
}

static void store_length(Emitter *emitter, Value lengths, int place, Value length) {
    v_store(emitter, length_place(emitter, lengths, place), DTYPE_INT32, 1, (Lanes){1, 1},
            index_as_int(emitter, length));
}

static Value is_accepted(Emitter *emitter, Value status) {
    return v_index_equal(emitter, status, v_index(emitter, RUN_OK));
}

/* The state is read only once its pointer has been accepted. A length that it keeps must fit before the call, which a
 * state that was never reset may not, and after it. */
static void take_kept_lengths(const Entry *entry, Value bases, Variable status, Value *lengths) {
    Emitter *emitter = entry->emitter;
    for (int place = 0; place < entry->lengths.count; place++) {
        if (!entry->lengths.next[place]) continue;
        Variable kept = v_variable(emitter, v_index(emitter, 0));
        EMIT_IF (emitter, readable, is_accepted(emitter, v_get(emitter, status))) {
            Value word =
                length_place(emitter, v_load_pointer(emitter, bases, v_index(emitter, entry->table.state)), place);
            v_set(emitter, kept, v_index_from(emitter, v_load(emitter, word, DTYPE_INT32, 1, (Lanes){1, 1})));
        }
        lengths[place] = v_get(emitter, kept);
        refuse_long(emitter, status, lengths[place], entry->lengths.items[place]->bound);
    }
    EMIT_IF (emitter, in_range, is_accepted(emitter, v_get(emitter, status)))
        for (int place = 0; place < entry->lengths.count; place++)
            if (entry->lengths.next[place])
                refuse_long(emitter, status, extent_value(emitter, entry->lengths.next[place], lengths),
                            entry->lengths.items[place]->bound);
}

/* Fills the bases that follow from the lengths. */
static void apply_lengths(const Entry *entry, Value bases, const Value *lengths) {
    Emitter *emitter = entry->emitter;
    const CallTable *table = &entry->table;
    if (table->lengths < 0) return;
    Value words = v_pointer_array(emitter, MOST_LENGTHS * (int)sizeof(int32_t) / emitter->target->pointer_bytes);
    for (int place = 0; place < entry->lengths.count; place++) store_length(emitter, words, place, lengths[place]);
    v_store_pointer(emitter, bases, table->lengths, words);
    for (int i = 0; i < table->limit_count; i++) {
        const UnitLimit *limit = &table->limits[i].limit;
        Value units = v_index(emitter, emitter->target->pointer_bytes == 4 ? INT32_MAX : INT64_MAX);
        if (limit->rows) {
            Value rows = v_index_affine(emitter, extent_value(emitter, limit->rows, lengths), 1, limit->slab_rows - 1);
            units = v_index_affine(emitter, v_index_divide(emitter, rows, limit->slab_rows), limit->slab_units, 0);
        }
        store_index(emitter, bases, table->limits[i].number, units);
    }
    for (int i = 0; i < table->appending_count; i++) {
        const AppendingBase *base = &table->appending_bases[i];
        Value from = v_load_pointer(emitter, bases, v_index(emitter, base->from));
        Value bytes = v_index_affine(emitter, extent_value(emitter, base->extent, lengths), base->bytes, 0);
        v_store_pointer(emitter, bases, base->number, v_advance(emitter, from, DTYPE_UINT8, bytes));
    }
}

/* A reset makes them 0. */
static void keep_lengths(const Entry *entry, Value bases, const Value *lengths, bool resets) {
    Emitter *emitter = entry->emitter;
    if (!entry->lengths.kept_count) return;
    EMIT_IF (emitter, succeeded, is_accepted(emitter, read_status(&entry->table, bases))) {
        Value state = v_load_pointer(emitter, bases, v_index(emitter, entry->table.state));
        for (int place = 0; place < entry->lengths.count; place++) {
            const Extent *next = entry->lengths.next[place];
            if (next)
                store_length(emitter, state, place,
                             resets ? v_index(emitter, 0) : extent_value(emitter, next, lengths));
        }
    }
}

/* Runs the steps unless the status is raised already, and returns the status. */
static void finish_entry(const Entry *entry, bool resets, Value *arguments, Variable status, const Value *lengths) {
    Emitter *emitter = entry->emitter;
    const CallTable *table = &entry->table;
    Value bases = arguments[0];
    if (entry->weights) v_store_pointer(emitter, bases, table->weights, entry->weights);
    refuse_if(emitter, status, cpu_is_lacking(emitter), RUN_UNSUPPORTED_CPU);
    Value result = v_get(emitter, status);
    if (table->status >= 0)
        v_store_pointer(emitter, bases, table->status, v_variable(emitter, index_as_int(emitter, result)).slot);
    EMIT_IF (emitter, accepted, is_accepted(emitter, result)) {
        Value steps = resets ? entry->steps.reset : entry->steps.run;
        if (steps) {
            apply_lengths(entry, bases, lengths);
            function_call(emitter, steps, arguments, entry->steps.parameter_count);
        }
        keep_lengths(entry, bases, lengths, resets);
    }
    function_return(emitter, index_as_int(emitter, table->status >= 0 ? read_status(table, bases) : result));
}

static int passed_lengths(const Entry *entry) {
    return entry->lengths.count - entry->lengths.kept_count;
}

/* The header has the tensors, the lengths, the state and the workspace in that order. The generic form has the
 * tensors, the workspace, the state and the lengths by place in one array, as the bases nearly do. */
static void take_arguments(const Entry *entry, Form form, Value bases, Value *lengths) {
    Emitter *emitter = entry->emitter;
    const CallTable *table = &entry->table;
    int ports = table->workspace, pointers = table->weights, length_count = passed_lengths(entry);
    Value array = function_parameter(emitter, 0);
    for (int i = 0; i < pointers; i++) {
        int parameter = i < ports ? i : length_count + (i == table->state ? ports : pointers - 1);
        Value base = form == FORM_GENERIC ? v_load_pointer(emitter, array, v_index(emitter, i))
                                          : function_parameter(emitter, parameter);
        v_store_pointer(emitter, bases, i, base);
    }
    for (int place = 0, passed = 0; place < entry->lengths.count; place++)
        if (!entry->lengths.next[place])
            lengths[place] = form == FORM_GENERIC ? load_index(emitter, array, v_index(emitter, pointers + place))
                                                  : function_parameter(emitter, ports + passed++);
}

static void emit_run(const Entry *entry, const char *name, Form form) {
    Emitter *emitter = entry->emitter;
    const CallTable *table = &entry->table;
    int pointers = table->weights, pool = form == FORM_GENERIC ? 1 : pointers + passed_lengths(entry);
    int count = pool + (form == FORM_PLAIN ? 0 : 2);
    char *parameters = memset(NEW_ARRAY(emitter->context, char, count + 1), 'p', (size_t)count);
    if (form != FORM_GENERIC) memset(parameters + table->workspace, 'x', (size_t)passed_lengths(entry));
    function_begin(emitter, (Signature){name, parameters, .returns_int = true, .is_entry = true});
    Value bases = v_pointer_array(emitter, table->base_count), lengths[MOST_LENGTHS];
    Variable status = v_variable(emitter, v_index(emitter, RUN_OK));
    take_arguments(entry, form, bases, lengths);
    for (int i = 0; i < entry->lengths.count; i++)
        if (!entry->lengths.next[i]) refuse_long(emitter, status, lengths[i], entry->lengths.items[i]->bound);
    if (table->state >= 0) refuse_misaligned(emitter, status, bases, table->state, RUN_MISALIGNED_STATE);
    refuse_misaligned(emitter, status, bases, table->workspace, RUN_MISALIGNED_WORKSPACE);
    /* The pointers are tested in a loop, because LLVM takes cubic time over a chain of one test for each. */
    EMIT_FOR (emitter, base, pointers)
        refuse_null(emitter, status, v_load_pointer(emitter, bases, base.index), RUN_NULL_POINTER);
    Value arguments[] = {bases, v_null(emitter), v_null(emitter)};
    for (int i = pool; i < count; i++) arguments[1 + i - pool] = function_parameter(emitter, i);
    if (form == FORM_PARALLEL) refuse_null(emitter, status, arguments[1], RUN_NULL_POINTER);
    if (emitter->options->offload) refuse_null(emitter, status, dnnl_model(emitter), RUN_NOT_INITIALIZED);
    if (entry->lengths.kept_count) take_kept_lengths(entry, bases, status, lengths);
    finish_entry(entry, false, arguments, status, lengths);
}

/* Its kernels only store constants, so they need no base but the state and the weights. */
static void emit_reset(const Entry *entry) {
    Emitter *emitter = entry->emitter;
    function_begin(emitter, (Signature){"reset", "p", .returns_int = true, .is_entry = true});
    Value bases = v_pointer_array(emitter, entry->table.base_count), lengths[MOST_LENGTHS];
    Variable status = v_variable(emitter, v_index(emitter, RUN_OK));
    for (int i = 0; i < entry->lengths.count; i++) lengths[i] = v_index(emitter, 0);
    v_store_pointer(emitter, bases, entry->table.workspace, v_null(emitter));
    v_store_pointer(emitter, bases, entry->table.state, function_parameter(emitter, 0));
    refuse_misaligned(emitter, status, bases, entry->table.state, RUN_MISALIGNED_STATE);
    refuse_null(emitter, status, function_parameter(emitter, 0), RUN_NULL_POINTER);
    finish_entry(entry, true, (Value[]){bases, v_null(emitter), v_null(emitter)}, status, lengths);
}

static void emit_variant(Emitter *emitter, const Plan *plan, Value weights) {
    const CodegenOptions *options = emitter->options;
    const ScheduledProgram *scheduled = plan->scheduled;
    Entry entry = {emitter, .lengths = scheduled->source->lowered->lengths, .weights = weights};
    dispatch_enter_variant(emitter, scheduled->target);
    entry.table = emit_call_table(entry.emitter, plan);
    entry.steps = emit_steps(&entry.table);
    emit_run(&entry, "run", FORM_PLAIN);
    if (options->threads) emit_run(&entry, "run_parallel", FORM_PARALLEL);
    if (options->generic_entry) emit_run(&entry, "call", FORM_GENERIC);
    if (plan->state_bytes) emit_reset(&entry);
    if (options->offload) emit_dnnl_lifecycle(entry.emitter, scheduled, entry.weights);
}

bool emit_program(Context *context, const CodegenOptions *options, Compiled *compiled) {
    Emitter *emitter = module_create(context, options);
    Value weights = NULL;
    if (compiled->weight_bytes)
        weights = module_weights(emitter, compiled->weight_bytes, write_weights, compiled->packed_weights);
    for (int i = 0; i < compiled->variant_count; i++) emit_variant(emitter, compiled->variants[i].plan, weights);
    emit_dispatch(emitter);
    return module_finish(emitter, compiled);
}
