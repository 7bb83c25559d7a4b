/* dot.c - the bfloat16 dot product: vdpbf16ps, bfdot, and the first of them in plain instructions. */
#include <float.h>

#include "codegen/emit/arithmetic.h"
#include "codegen/emit/convert.h"

static Value flush(Emitter *emitter, Value x) {
    Value is_subnormal = less(emitter, absolute(emitter, x), number(x, FLT_MIN));
    return v_select(emitter, is_subnormal, with_sign_of(emitter, number(x, 0), x), x);
}

/* The odd product goes first, and every subnormal is flushed. */
static Value imitate_dot(Emitter *emitter, Value a, Value b, Value sum) {
    Value left[2], right[2];
    widen_halves(emitter, DTYPE_BFLOAT16, a, left);
    widen_halves(emitter, DTYPE_BFLOAT16, b, right);
    sum = flush(emitter, sum);
    for (int i = 1; i >= 0; i--) {
        Value factor = flush(emitter, left[i]);
        sum = flush(emitter, v_multiply_add(emitter, factor, flush(emitter, right[i]), sum));
    }
    return sum;
}

Value v_dot(Emitter *emitter, Value a, Value b, Value sum) {
    int width = width_of(sum);
    DotInstruction dot = emitter->target->dot;
    if (dot == DOT_IMITATED || width < 4 || width > emitter->target->lanes) return imitate_dot(emitter, a, b, sum);
    LLVMTypeRef pairs = vector_type(LLVMBFloatTypeInContext(emitter->llvm), 2 * width);
    Value arguments[3] = {sum};
    arguments[1] = LLVMBuildBitCast(emitter->builder, a, pairs, "");
    arguments[2] = LLVMBuildBitCast(emitter->builder, b, pairs, "");
    if (dot == DOT_NEON)
        return call_intrinsic(emitter, "llvm.aarch64.neon.bfdot", (LLVMTypeRef[]){LLVMTypeOf(sum), pairs}, 2, arguments,
                              3);
    const char *name = arena_format(emitter->context, "llvm.x86.avx512bf16.dpbf16ps.%d", 32 * width);
    return call_intrinsic(emitter, name, NULL, 0, arguments, 3);
}
