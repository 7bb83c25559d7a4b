/* lanewise.c - compile one operation into a loop over arrays. */
#include "tests/codegen/lanewise.h"

#include "codegen/emit/jit.h"
#include "tests/unit.h"

static Emitter *emitter_of(Context *context, const Target *target, bool reproducible) {
    CodegenOptions *options = NEW(context, CodegenOptions);
    *options = (CodegenOptions){.target = target, .prefix = "test", .reproducible = reproducible};
    return module_create(context, options);
}

Emitter *emitter_for(Context *context, TargetRequest request) {
    const Target *target = target_resolve(context, &request);
    ck_assert_msg(target, "%s", test_diagnostics(context));
    return emitter_of(context, target, request.reproducible);
}

Emitter *emitter_on(int machine) {
    Context *context = test_context();
    if (machine == MACHINE_HOST) return emitter_for(context, (TargetRequest){0});
    if (machine == MACHINE_IMITATING_AVX512) return emitter_for(context, (TargetRequest){.imitate = "znver5"});
    TargetRequest baseline = {.triple = target_resolve(context, &(TargetRequest){0})->triple, .reproducible = true};
    if (machine == MACHINE_REPRODUCIBLE) return emitter_for(context, baseline);
    Target *bare = arena_copy(context, target_resolve(context, &baseline), sizeof(Target));
    bare->lanes = 1;
    bare->has_fpu = bare->rounds = bare->converts_float16 = false;
    return emitter_of(context, bare, true);
}

void lanewise_emit(Emitter *emitter, const char *name, Lanewise operation, Lanes lanes) {
    function_begin(emitter, (Signature){.name = name, .parameters = "pppx", .exported = true});
    EMIT_RANGE (emitter, loop, v_index(emitter, 0), function_parameter(emitter, 3), lanes.used) {
        Value operands[3] = {NULL};
        int arity = operation.op == SCALAR_SELECT ? 2 : scalar_ops[operation.op].arity;
        for (int i = 0; i < arity; i++) {
            Value address = v_advance(emitter, function_parameter(emitter, i), operation.from, loop.index);
            operands[i] = v_load(emitter, address, operation.from, 1, lanes);
        }
        if (operation.op == SCALAR_SELECT) { /* a ? b : a */
            operands[2] = operands[0];
            operands[0] = v_convert(emitter, operation.from, DTYPE_BOOL, operands[0]);
        }
        Value result = operation.op == SCALAR_CONVERT ? v_convert(emitter, operation.from, operation.to, operands[0])
                                                      : v_apply(emitter, operation.op, operation.from, operands);
        Value address = v_advance(emitter, function_parameter(emitter, 2), operation.to, loop.index);
        v_store(emitter, address, operation.to, 1, lanes, result);
    }
    function_return(emitter, NULL);
}

void (*load_f(Emitter *emitter))(void) {
    Compiled compiled = {0};
    ck_assert_msg(module_finish(emitter, &compiled), "%s", test_diagnostics(emitter->context));
    LoadedFunction function = jit_load(emitter->context, compiled.code, "test_f");
    ck_assert_msg(function, "%s", test_diagnostics(emitter->context));
    return function;
}

ArrayFunction lanewise_load(int machine, Lanewise operation) {
    Emitter *emitter = emitter_on(machine);
    lanewise_emit(emitter, "f", operation, (Lanes){emitter->target->lanes, emitter->target->lanes});
    return (ArrayFunction)load_f(emitter);
}

uint32_t bits_of_float(float value) {
    uint32_t bits = 0;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

float float_of_bits(uint32_t bits) {
    float value = 0;
    memcpy(&value, &bits, sizeof value);
    return value;
}
