/* functions.c - emit one function for each distinct description. */
#include "codegen/emitters/functions.h"

#include "codegen/emit/flushing.h"
#include "codegen/emitters/bundle.h"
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

static Value begin_kernel(Emitter *emitter, Method method, int number) {
    return function_begin(emitter,
                          (Signature){arena_format(emitter->context, "%s%d", method_name(method), number), "pxxx"});
}

static Value emit_function(Emitter *emitter, const Description *description, int number) {
    const Schedule *schedule = &description->schedule;
    Value function = begin_kernel(emitter, schedule->method, number);
    Value *pointers = NEW_ARRAY(emitter->context, Value, description->argument_count);
    for (int slot = 0; slot < description->argument_count; slot++)
        pointers[slot] = v_load_pointer(emitter, function_parameter(emitter, 0), v_index(emitter, slot));
    if (schedule->scratch_bytes && schedule->workers > 1) {
        Value bytes = v_index_affine(emitter, function_parameter(emitter, 3), schedule->scratch_bytes, 0);
        pointers[0] = v_advance(emitter, pointers[0], DTYPE_UINT8, bytes);
    }
    Frame frame = {emitter,  &description->kernel,           schedule,
                   pointers, function_parameter(emitter, 1), function_parameter(emitter, 2)};
    if (kernel_has_lengths(frame.kernel)) load_lengths(emitter, pointers[description->lengths_port], frame.lengths);
    if (schedule->units == 1) {
        frame.begin = v_index(emitter, 0);
        frame.end = v_index(emitter, 1);
    }
    bool flushes =
        kernel_has_window(frame.kernel) && frame.kernel->window.flushes && schedule->method != METHOD_OFFLOAD;
    Value callers = flushes ? flushing_begin(emitter) : NULL;
    emit_kernel(&frame);
    if (flushes) flushing_end(emitter, callers);
    function_return(emitter, NULL);
    return function;
}

typedef struct {
    Emitter *emitter;
    Description *description; /* with room for the largest */
    NameTable known;          /* the function for each description */
} Library;

static Value kernel_function(Library *library, const ScheduledKernel *kernel) {
    describe_kernel(kernel, library->description);
    NameEntry *entry = name_table_enter(&library->known, (const char *)library->description, description_bytes(kernel));
    if (!entry->value)
        entry->value = emit_function(library->emitter, library->description, (int)library->known.count - 1);
    return entry->value;
}

static Value bundle_function(Library *library, const ScheduledKernel *whole) {
    Emitter *emitter = library->emitter;
    const Bundle *bundle = whole->bundle;
    Value *members = NEW_ARRAY(emitter->context, Value, bundle->member_count);
    for (int i = 0; i < bundle->member_count; i++) members[i] = kernel_function(library, &bundle->members[i]);
    size_t bytes;
    const BundleDescription *description = describe_bundle(emitter->context, whole, members, &bytes);
    NameEntry *entry = name_table_enter(&library->known, (const char *)description, bytes);
    if (entry->value) return entry->value;
    entry->value = begin_kernel(emitter, METHOD_BUNDLE, (int)library->known.count - 1);
    emit_bundle(emitter, description);
    function_return(emitter, NULL);
    return entry->value;
}

static size_t largest_description(const Plan *plan) {
    int64_t largest = 0;
    for (int call = 0, count; call < plan->call_count; call++) {
        const ScheduledKernel *parts = scheduled_parts(plan->calls[call].kernel, &count);
        for (int i = 0; i < count; i++) largest = maximum(largest, (int64_t)description_bytes(&parts[i]));
    }
    return (size_t)largest;
}

Functions emit_functions(Emitter *emitter, const Plan *plan) {
    Context *context = emitter->context;
    Functions functions = {.of_call = NEW_ARRAY(context, int, plan->call_count)};
    Library library = {emitter, arena_allocate(context, largest_description(plan), 1), {.context = context}};
    NameTable numbers = {.context = context};
    for (int call = 0; call < plan->call_count; call++) {
        const ScheduledKernel *kernel = plan->calls[call].kernel;
        Value function = (kernel->bundle ? bundle_function : kernel_function)(&library, kernel);
        NameEntry *entry = name_table_enter(&numbers, (const char *)&function, sizeof(Value));
        if (!entry->value) {
            entry->value = arena_copy(context, &functions.count, sizeof functions.count);
            APPEND(context, functions.functions, functions.count, function);
        }
        functions.of_call[call] = *(const int *)entry->value;
    }
    return functions;
}
