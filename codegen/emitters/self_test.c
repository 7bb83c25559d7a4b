/* self_test.c - the checksum finds a fault in the weights that is too small to show in the outputs. The outputs find a
 * fault in the code, the RAM or the set-up of the CPU. */
#include "codegen/emitters/self_test.h"

#include <string.h>

#include "codegen/emitters/statuses.h"

static const Lanes scalar = {1, 1};

static Value stored_at(const WeightImage *image, Value start, int tensor) {
    return v_offset(image->emitter, start, DTYPE_UINT8, image->tensors[tensor].offset);
}

/* compare(output, least, most) gives a status. Any bits may be in a bool of a faulty board, so it is read as a byte. */
static Value emit_compare(Emitter *emitter, const Type *type, int output) {
    const char *name = arena_format(emitter->context, "compare%d", output);
    Value function = function_begin(emitter, (Signature){name, "ppp", .returns_int = true});
    Dtype stored = type->dtype == DTYPE_BOOL ? DTYPE_UINT8 : type->dtype, dtype = dtype_widened(stored);
    EMIT_FOR (emitter, each, type_elements(type)) {
        Value values[3];
        for (int i = 0; i < COUNT(values); i++)
            values[i] = v_load(emitter, v_advance(emitter, function_parameter(emitter, i), stored, each.index), stored,
                               1, scalar);
        Value reaches = v_binary(emitter, SCALAR_LESS_EQUAL, dtype, values[1], values[0]);
        Value stays = v_binary(emitter, SCALAR_LESS_EQUAL, dtype, values[0], values[2]);
        Value is_free = v_binary(emitter, SCALAR_NOT_EQUAL, dtype, values[1], values[1]);
        Value passes = v_binary(emitter, SCALAR_OR, DTYPE_BOOL, is_free,
                                v_binary(emitter, SCALAR_AND, DTYPE_BOOL, reaches, stays));
        return_if(emitter, v_apply(emitter, SCALAR_NOT, DTYPE_BOOL, &passes), RUN_WRONG_RESULT);
    }
    return_code(emitter, RUN_OK);
    return function;
}

static Value call_run(const Entry *entry, Value start, const Value *parameters, int count) {
    Emitter *emitter = entry->emitter;
    const Lowered *lowered = entry->table.plan->scheduled->source->lowered;
    Value *arguments = NEW_ARRAY(emitter->context, Value, strlen(run_parameters(entry))), *next = arguments;
    for (int i = 0; i < lowered->input_count; i++) *next++ = stored_at(entry->image, start, i);
    for (int i = 0; i < lowered->output_count; i++) *next++ = parameters[i];
    for (int place = 0; place < entry->lengths.count; place++)
        if (!entry->lengths.next[place]) *next++ = v_index(emitter, emitter->options->self_test->lengths[place]);
    for (int i = lowered->output_count; i < count; i++) *next++ = parameters[i];
    return function_call(emitter, function_find(emitter, "run"), arguments, (int)(next - arguments));
}

/* Any weights and the state are the first of the memory, and all that a reset takes. */
static void reset_state(const Entry *entry, const Value *memory) {
    Emitter *emitter = entry->emitter;
    if (entry->table.state < 0) return;
    return_if_failed(emitter,
                     function_call(emitter, function_find(emitter, "reset"), memory, 1 + entry->image->is_apart));
}

void emit_self_test(const Entry *entry) {
    Emitter *emitter = entry->emitter;
    const WeightImage *image = entry->image;
    const SelfTest *test = emitter->options->self_test;
    const Lowered *lowered = entry->table.plan->scheduled->source->lowered;
    int outputs = lowered->output_count, count = outputs + memory_parameter_count(entry);
    Value *comparisons = NEW_ARRAY(emitter->context, Value, outputs),
          *parameters = NEW_ARRAY(emitter->context, Value, count);
    for (int i = 0; i < outputs; i++) comparisons[i] = emit_compare(emitter, &test->least[i]->type, i);

    const char *letters = memset(NEW_ARRAY(emitter->context, char, count + 1), 'p', (size_t)count);
    function_begin(emitter, (Signature){"self_test", letters, .returns_int = true, .is_entry = true});
    for (int i = 0; i < count; i++) parameters[i] = function_parameter(emitter, i);
    Value start = image->is_apart ? parameters[outputs] : image->address;
    if (image->is_apart) {
        return_if(emitter, is_null(emitter, start), RUN_NULL_POINTER);
        return_if_failed(emitter, function_call(emitter, image->identify, &start, 1));
    }
    return_if_failed(emitter, function_call(emitter, image->verify, &start, 1));
    reset_state(entry, parameters + outputs);
    EMIT_FOR (emitter, call, test->calls) return_if_failed(emitter, call_run(entry, start, parameters, count));
    reset_state(entry, parameters + outputs);
    for (int i = 0, tensor = lowered->input_count; i < outputs; i++, tensor += 2) {
        Value least = stored_at(image, start, tensor), most = stored_at(image, start, tensor + 1);
        return_if_failed(emitter, function_call(emitter, comparisons[i], (Value[]){parameters[i], least, most}, 3));
    }
    return_code(emitter, RUN_OK);
}
