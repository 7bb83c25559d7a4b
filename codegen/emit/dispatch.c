/* dispatch.c - the exported functions of a module with several variants. */
#include "codegen/emit/dispatch.h"

#include <string.h>

#include "codegen/emit/arithmetic.h"
#include "codegen/emit/cpu_check.h"

void dispatch_enter_variant(Emitter *emitter, const Target *target) {
    const Target *best = emitter->options->target;
    int number = 0;
    for (const Target *better = best; better != target; better = better->fallback) number++;
    emitter->target = target;
    emitter->variant = best->variant_name ? arena_format(emitter->context, "variant%d", number) : NULL;
}

static void leave_variants(Emitter *emitter) {
    emitter->target = emitter->options->target;
    emitter->variant = NULL;
}

/* A variant is asked about only if all the better ones are lacking, since asking may take a permission. */
static Value emit_choice(Emitter *emitter) {
    Value choice = function_begin(emitter, (Signature){"variant", "", .returns_int = true, .is_entry = true});
    int number = 0;
    const Target *target = emitter->options->target;
    for (; target; target = target->fallback, number++) {
        dispatch_enter_variant(emitter, target);
        Value is_lacking = cpu_is_lacking(emitter);
        if (LLVMIsAConstant(is_lacking)) break; /* the baseline runs anywhere */
        EMIT_IF (emitter, suits, v_apply(emitter, SCALAR_NOT, DTYPE_BOOL, &is_lacking))
            function_return(emitter, v_int32(emitter, number));
    }
    function_return(emitter, v_int32(emitter, target ? number : -1));
    leave_variants(emitter);
    return choice;
}

/* If no variant suits, the last is called all the same. It refuses, as it would if it were alone. */
static void emit_forwarder(Emitter *emitter, Signature signature, Value choice) {
    signature.runs_anywhere = true;
    function_begin(emitter, signature);
    int count = (int)strlen(signature.parameters), number = 0;
    Value *arguments = NEW_ARRAY(emitter->context, Value, count), chosen = function_call(emitter, choice, NULL, 0);
    for (int i = 0; i < count; i++) arguments[i] = function_parameter(emitter, i);
    for (const Target *target = emitter->options->target; target; target = target->fallback, number++) {
        dispatch_enter_variant(emitter, target);
        Value is_chosen = target->fallback ? equal(emitter, chosen, v_int32(emitter, number))
                                           : v_constant(emitter, DTYPE_BOOL, (Scalar){.integer = true}, 1);
        EMIT_IF (emitter, taken, is_chosen) {
            Value result = function_call(emitter, function_find(emitter, signature.name), arguments, count);
            function_return(emitter, signature.returns_int ? result : NULL);
        }
    }
    leave_variants(emitter);
}

void emit_dispatch(Emitter *emitter) {
    if (!emitter->variant) return;
    leave_variants(emitter);
    Value choice = emit_choice(emitter);
    for (int i = 0; i < emitter->withheld_count; i++) emit_forwarder(emitter, emitter->withheld[i], choice);
}
