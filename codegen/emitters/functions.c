/* functions.c - emit one function for each distinct description. */
#include "codegen/emitters/functions.h"

#include "codegen/emitters/description.h"
#include "support/integer.h"
#include "support/name_table.h"

static void (*const emitters[METHOD_COUNT])(const Frame *) = {
    [METHOD_MAP] = emit_map,           [METHOD_SCATTER] = emit_map,   [METHOD_REDUCE] = emit_reduce,
    [METHOD_SCAN] = emit_scan,         [METHOD_WINDOW] = emit_window, [METHOD_CONTRACT] = emit_contract,
    [METHOD_WINOGRAD] = emit_winograd, [METHOD_NARROW] = emit_narrow, [METHOD_OFFLOAD] = emit_offload,
    [METHOD_RANK] = emit_rank,
};

/* A trial's kernel has its code twice, with and without float16 sums. */
static void emit_kernel(const Frame *frame) {
    Emitter *emitter = frame->emitter;
    const bool *sums_switch = kernel_has_window(frame->kernel) ? frame->kernel->window.sums_switch : NULL;
    if (!sums_switch) {
        emitters[frame->schedule->method](frame);
        return;
    }
    Kernel kernel = *frame->kernel;
    Frame own = *frame;
    own.kernel = &kernel;
    Value is_on = v_load(emitter, address_in_this_process(emitter, sums_switch), DTYPE_BOOL, 1, (Lanes){1, 1});
    EMIT_BOTH_WAYS (emitter, fork, is_on) {
        kernel.window.float16_sums = fork.holds;
        emitters[frame->schedule->method](&own);
    }
}

static Value emit_function(Emitter *emitter, const Description *description, int number) {
    const Schedule *schedule = &description->schedule;
    const char *name = arena_format(emitter->context, "%s%d", method_name(schedule->method), number);
    Value function = function_begin(emitter, (Signature){name, "pxxx"});
    Value *pointers = NEW_ARRAY(emitter->context, Value, description->argument_count);
    for (int slot = 0; slot < description->argument_count; slot++)
        pointers[slot] = v_load_pointer(emitter, function_parameter(emitter, 0), v_index(emitter, slot));
    if (schedule->scratch_bytes && schedule->workers > 1) {
        Value bytes = v_index_affine(emitter, function_parameter(emitter, 3), schedule->scratch_bytes, 0);
        pointers[0] = v_advance(emitter, pointers[0], DTYPE_UINT8, bytes);
    }
    Frame frame = {emitter,  &description->kernel,           schedule,
                   pointers, function_parameter(emitter, 1), function_parameter(emitter, 2)};
    for (int place = 0; kernel_has_lengths(frame.kernel) && place < MOST_LENGTHS; place++) {
        Value length = v_offset(emitter, pointers[description->lengths_port], DTYPE_INT32, place);
        frame.lengths[place] = v_index_from(emitter, v_load(emitter, length, DTYPE_INT32, 1, (Lanes){1, 1}));
    }
    if (schedule->units == 1) {
        frame.begin = v_index(emitter, 0);
        frame.end = v_index(emitter, 1);
    }
    emit_kernel(&frame);
    function_return(emitter, NULL);
    return function;
}

Functions emit_functions(Emitter *emitter, const Plan *plan) {
    Context *context = emitter->context;
    Functions functions = {.of_call = NEW_ARRAY(context, int, plan->call_count)};
    int64_t largest = 0;
    for (int call = 0; call < plan->call_count; call++)
        largest = maximum(largest, (int64_t)description_bytes(plan->calls[call].kernel));
    Description *description = arena_allocate(context, (size_t)largest, 1);
    NameTable known = {.context = context};
    for (int call = 0; call < plan->call_count; call++) {
        const ScheduledKernel *kernel = plan->calls[call].kernel;
        describe_kernel(kernel, description);
        NameEntry *entry = name_table_enter(&known, (const char *)description, description_bytes(kernel));
        if (!entry->value) {
            entry->value = arena_copy(context, &functions.count, sizeof functions.count);
            Value function = emit_function(emitter, description, functions.count);
            APPEND(context, functions.functions, functions.count, function);
        }
        functions.of_call[call] = *(const int *)entry->value;
    }
    return functions;
}
