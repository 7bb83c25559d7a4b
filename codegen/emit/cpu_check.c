/* cpu_check.c - ask the CPU once, and remember its answer in one word: under a hypervisor a query takes microseconds.
 * Threads that race to ask all store the same answer. */
#include "codegen/emit/cpu_check.h"

#include <string.h>

#include "codegen/emit/amx.h"
#include "codegen/emit/arithmetic.h"
#include "codegen/targets/extensions.h"

enum { NOT_ASKED, SUFFICIENT, LACKING, AMX_REFUSED };
enum { SCRATCH_WORDS = 4 };

static Value emit_query(Emitter *emitter, const CpuQuery *query, Value scratch) {
    LLVMTypeRef pointer = LLVMTypeOf(scratch), type = LLVMFunctionType(index_type(emitter), &pointer, 1, false);
    Value code = LLVMGetInlineAsm(type, query->code, strlen(query->code), query->constraints,
                                  strlen(query->constraints), true, false, LLVMInlineAsmDialectATT, false);
    return LLVMBuildCall2(emitter->builder, type, code, &scratch, 1, "");
}

static Value emit_asking(Emitter *emitter, const CpuCondition *conditions, int count) {
    Value function = function_begin(emitter, (Signature){"ask_cpu", "", .returns_int = true, .runs_anywhere = true});
    Value scratch = v_pointer_array(emitter, SCRATCH_WORDS);
    Value *results = NEW_ARRAY(emitter->context, Value, count);
    for (int i = 0; i < count; i++) {
        if (conditions[i].is_for_amx && !amx_is_used(emitter)) continue;
        int first = 0;
        while (conditions[first].query != conditions[i].query) first++;
        results[i] = first < i ? results[first] : emit_query(emitter, conditions[i].query, scratch);
        Value flags = mask(emitter, results[i], (int64_t)conditions[i].mask);
        /* All ones is the yes of a kernel that cannot tell. That is no ground to prefer this code to its fallback's. */
        if (emitter->target->fallback)
            flags = v_select(emitter, equal(emitter, results[i], pattern(flags, -1)), pattern(flags, 0), flags);
        EMIT_IF (emitter, fails, equal(emitter, flags, pattern(flags, 0)))
            function_return(emitter, v_int32(emitter, LACKING));
    }
    if (amx_is_used(emitter))
        EMIT_IF (emitter, refused, amx_is_refused(emitter)) function_return(emitter, v_int32(emitter, AMX_REFUSED));
    function_return(emitter, v_int32(emitter, SUFFICIENT));
    return function;
}

/* All entry points share one function, which is emitted in the middle of the first. */
static Value asking_function(Emitter *emitter, const CpuCondition *conditions, int count) {
    Value function = function_find(emitter, "ask_cpu");
    if (function) return function;
    Value caller = emitter->function;
    LLVMBasicBlockRef block = LLVMGetInsertBlock(emitter->builder);
    function = emit_asking(emitter, conditions, count);
    emitter->function = caller;
    LLVMPositionBuilderAtEnd(emitter->builder, block);
    return function;
}

static Value atomic(Value access) {
    LLVMSetOrdering(access, LLVMAtomicOrderingMonotonic);
    return access;
}

static Value cpu_answer(Emitter *emitter) {
    int count = 0;
    const CpuCondition *conditions = extension_conditions(emitter->context, emitter->target, &count);
    if (!count) return v_int32(emitter, SUFFICIENT);
    Value not_asked = v_int32(emitter, NOT_ASKED), word = module_variable(emitter, "cpu", not_asked);
    Value remembered = atomic(LLVMBuildLoad2(emitter->builder, LLVMTypeOf(not_asked), word, ""));
    Variable answer = v_variable(emitter, remembered);
    EMIT_IF (emitter, first_call, equal(emitter, remembered, not_asked)) {
        Value fresh = function_call(emitter, asking_function(emitter, conditions, count), NULL, 0);
        atomic(LLVMBuildStore(emitter->builder, fresh, word));
        v_set(emitter, answer, fresh);
    }
    return v_get(emitter, answer);
}

Value cpu_is_lacking(Emitter *emitter) {
    return less(emitter, v_int32(emitter, SUFFICIENT), cpu_answer(emitter));
}

Value cpu_lacks_only_permission(Emitter *emitter) {
    if (!amx_is_used(emitter)) return v_constant(emitter, DTYPE_BOOL, (Scalar){.integer = false}, 1);
    return equal(emitter, cpu_answer(emitter), v_int32(emitter, AMX_REFUSED));
}
