/* entry.c - the entry points that run the steps from start to end, and the list of all that an object holds. */
#include "codegen/emitters/entry.h"

#include <string.h>

#include "codegen/emit/dispatch.h"
#include "codegen/emitters/dnnl.h"
#include "codegen/emitters/self_test.h"
#include "codegen/emitters/slices.h"
#include "support/integer.h"

typedef enum { FORM_PLAIN, FORM_PARALLEL, FORM_GENERIC } Form;

/* Runs the steps unless the request is refused, and returns the status. */
static void finish_entry(Request *request, bool resets, Value parallel_for, Value pool) {
    const Entry *entry = request->entry;
    Emitter *emitter = entry->emitter;
    const CallTable *table = &entry->table;
    Value bases = request->bases, result = request_finish(request, resets);
    if (table->status >= 0)
        v_store_pointer(emitter, bases, table->status, v_variable(emitter, index_as_int(emitter, result)).slot);
    EMIT_IF (emitter, accepted, is_accepted(emitter, result)) {
        Value steps = resets ? entry->steps.reset : entry->steps.run;
        if (steps && table->lengths >= 0)
            apply_lengths(entry, bases, request->lengths, v_pointer_array(emitter, length_pointers(emitter->target)));
        if (steps) function_call(emitter, steps, (Value[]){bases, parallel_for, pool}, entry->steps.parameter_count);
        keep_lengths(entry, bases, request->lengths, resets);
    }
    function_return(emitter, index_as_int(emitter, table->status >= 0 ? read_status(table, bases) : result));
}

static Request begin_entry(const Entry *entry, const char *name, const char *parameters) {
    function_begin(entry->emitter, (Signature){name, parameters, .returns_int = true, .is_entry = true});
    return request_start(entry, v_pointer_array(entry->emitter, entry->table.base_count));
}

static void emit_run(const Entry *entry, const char *name, Form form) {
    Emitter *emitter = entry->emitter;
    const char *own = form == FORM_GENERIC ? "p" : run_parameters(entry);
    Request request =
        begin_entry(entry, name, arena_format(emitter->context, "%s%s", own, form == FORM_PLAIN ? "" : "pp"));
    if (form == FORM_GENERIC)
        request_take_array(&request, function_parameter(emitter, 0));
    else
        request_take_run(&request, 0);
    Value parallel_for = form == FORM_PLAIN ? v_null(emitter) : function_parameter(emitter, (int)strlen(own));
    Value pool = form == FORM_PLAIN ? v_null(emitter) : function_parameter(emitter, (int)strlen(own) + 1);
    if (form == FORM_PARALLEL) request_refuse_null(&request, parallel_for, RUN_NULL_POINTER);
    if (emitter->options->offload) request_refuse_null(&request, dnnl_model(emitter), RUN_NOT_INITIALIZED);
    finish_entry(&request, false, parallel_for, pool);
}

static void emit_reset(const Entry *entry) {
    Request request = begin_entry(entry, "reset", entry->image->is_apart ? "pp" : "p");
    request_take_reset(&request);
    finish_entry(&request, true, v_null(entry->emitter), v_null(entry->emitter));
}

static void emit_variant(Emitter *emitter, const Compiled *variant, const WeightImage *image, Compiled *whole) {
    const CodegenOptions *options = emitter->options;
    const ScheduledProgram *scheduled = variant->plan->scheduled;
    Entry entry = {emitter, image, scheduled->source->lowered->lengths};
    dispatch_enter_variant(emitter, scheduled->target);
    entry.table = emit_call_table(emitter, variant);
    entry.steps = emit_steps(&entry.table);
    emit_run(&entry, "run", FORM_PLAIN);
    if (options->threads) emit_run(&entry, "run_parallel", FORM_PARALLEL);
    if (options->generic_entry) emit_run(&entry, "call", FORM_GENERIC);
    if (variant->state_bytes) emit_reset(&entry);
    if (options->step_work) whole->job_pointers = (int)maximum(whole->job_pointers, emit_slices(&entry));
    if (options->self_test) emit_self_test(&entry);
    if (options->offload)
        emit_dnnl_lifecycle(emitter, scheduled, image->address ? image_weights(image, image->address) : NULL);
}

bool emit_program(Context *context, const CodegenOptions *options, Compiled *compiled) {
    Emitter *emitter = module_create(context, options);
    WeightImage *image = image_begin(emitter, compiled);
    for (int i = 0; i < compiled->variant_count; i++) emit_variant(emitter, &compiled->variants[i], image, compiled);
    emit_dispatch(emitter);
    image_finish(image, compiled);
    return module_finish(emitter, compiled);
}
