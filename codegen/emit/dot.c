/* dot.c - bfloat16 dot products: vdpbf16ps and bfmmla, and both in plain instructions. */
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

static Value call_dot(Emitter *emitter, const char *name, Value a, Value b, Value sum) {
    LLVMTypeRef pairs = vector_type(LLVMBFloatTypeInContext(emitter->llvm), 2 * width_of(sum));
    Value arguments[3] = {sum};
    arguments[1] = LLVMBuildBitCast(emitter->builder, a, pairs, "");
    arguments[2] = LLVMBuildBitCast(emitter->builder, b, pairs, "");
    return call_intrinsic(emitter, name, NULL, 0, arguments, COUNT(arguments));
}

Value v_dot(Emitter *emitter, Value a, Value b, Value sum) {
    const Target *target = emitter->target;
    if (target->dot != DOT_PAIRS || target->imitates_dot || width_of(sum) != target->lanes)
        return imitate_dot(emitter, a, b, sum);
    return call_dot(emitter, "llvm.x86.avx512bf16.dpbf16ps.512", a, b, sum);
}

/* Lanes 4 to 7 are those of b. */
static Value shuffle(Emitter *emitter, Value a, Value b, const int lanes[4]) {
    Value mask[4];
    for (int i = 0; i < COUNT(mask); i++) mask[i] = v_constant(emitter, DTYPE_INT32, (Scalar){.integer = lanes[i]}, 1);
    return LLVMBuildShuffleVector(emitter->builder, a, b, LLVMConstVector(mask, COUNT(mask)), "");
}

Value v_join_halves(Emitter *emitter, Value a, Value b, bool upper) {
    int first = upper ? 2 : 0;
    return shuffle(emitter, a, b, (int[]){first, first + 1, first + 4, first + 5});
}

Value v_dot_matrix(Emitter *emitter, Value rows, Value columns, Value sum) {
    if (!emitter->target->imitates_dot) return call_dot(emitter, "llvm.aarch64.neon.bfmmla", rows, columns, sum);
    for (int i = 0; i < 2; i++) {
        Value left = shuffle(emitter, rows, rows, (int[]){i, i, i + 2, i + 2});
        sum = imitate_dot(emitter, left, shuffle(emitter, columns, columns, (int[]){i, i + 2, i, i + 2}), sum);
    }
    return sum;
}
