/* flushing.c - have an x86 core take subnormals for zero for a while, by two bits of its MXCSR register. */
#include "codegen/emit/flushing.h"

#include "codegen/emit/arithmetic.h"

enum { OPERANDS_AS_ZERO = 1 << 6, RESULTS_AS_ZERO = 1 << 15 };

static void set_control(Emitter *emitter, Value control) {
    Variable room = v_variable(emitter, control);
    call_intrinsic(emitter, "llvm.x86.sse.ldmxcsr", NULL, 0, &room.slot, 1);
}

Value flushing_begin(Emitter *emitter) {
    Variable room = v_variable(emitter, v_int32(emitter, 0));
    call_intrinsic(emitter, "llvm.x86.sse.stmxcsr", NULL, 0, &room.slot, 1);
    Value callers = v_get(emitter, room);
    set_control(emitter, bit_or(emitter, callers, pattern(callers, OPERANDS_AS_ZERO | RESULTS_AS_ZERO)));
    return callers;
}

void flushing_end(Emitter *emitter, Value callers) {
    set_control(emitter, callers);
}
