/* halves.c - the instructions on vectors of float16, and their imitation. */
#include "codegen/emit/halves.h"

#include <math.h>

#include "codegen/emit/arithmetic.h"
#include "codegen/emit/convert.h"

enum { HEADROOM = 4 };

static int halves_width(const Emitter *emitter) {
    return 2 * emitter->target->lanes;
}

static LLVMTypeRef halves_type(Emitter *emitter) {
    return vector_type(LLVMHalfTypeInContext(emitter->llvm), halves_width(emitter));
}

static Value reinterpreted(Emitter *emitter, Value x, LLVMTypeRef type) {
    return LLVMBuildBitCast(emitter->builder, x, type, "");
}

Value v_zero_halves(Emitter *emitter) {
    return LLVMConstNull(halves_type(emitter));
}

Value v_load_halves(Emitter *emitter, Value pointer, int used) {
    Value bits = v_load(emitter, pointer, DTYPE_UINT16, 1, (Lanes){halves_width(emitter), used});
    return reinterpreted(emitter, bits, halves_type(emitter));
}

Value v_spread_half(Emitter *emitter, Value pointer) {
    Value bits = v_load(emitter, pointer, DTYPE_UINT16, 1, (Lanes){1, 1});
    return v_splat(emitter, reinterpreted(emitter, bits, LLVMHalfTypeInContext(emitter->llvm)), halves_width(emitter));
}

Value v_multiply_add_halves(Emitter *emitter, Value a, Value b, Value c) {
    LLVMTypeRef type = LLVMTypeOf(c);
    return call_intrinsic(emitter, "llvm.fma", &type, 1, (Value[]){a, b, c}, 3);
}

void v_widen_halves(Emitter *emitter, Value halves, bool interleaved, Value pair[2]) {
    int lanes = emitter->target->lanes;
    if (interleaved) {
        Value words = reinterpreted(emitter, halves, register_type(emitter, DTYPE_INT32, lanes));
        widen_halves(emitter, DTYPE_FLOAT16, words, pair);
        return;
    }
    Value wide = LLVMBuildFPExt(emitter->builder, halves, register_type(emitter, DTYPE_FLOAT32, 2 * lanes), "");
    for (int i = 0; i < 2; i++) pair[i] = opaque(emitter, take_lanes(emitter, wide, i * lanes, 1, lanes));
}

static Value rounded(Emitter *emitter, Value x, bool with_headroom) {
    if (with_headroom) {
        Value is_large = less(emitter, number(x, dtypes[DTYPE_FLOAT16].largest / HEADROOM), absolute(emitter, x));
        x = v_select(emitter, is_large, multiply(emitter, x, number(x, INFINITY)), x);
    }
    return v_convert(emitter, DTYPE_FLOAT32, DTYPE_FLOAT16, x);
}

/* A product of two halves is exact in float32, so it makes no difference whether the target fuses. The sum is rounded
 * twice, to float32 and then to float16, which changes the last bit of about one in ten thousand. */
Value v_imitate_halves(Emitter *emitter, Value a, Value b, Value c, bool with_headroom) {
    a = rounded(emitter, a, with_headroom);
    b = rounded(emitter, b, with_headroom);
    return rounded(emitter, v_multiply_add(emitter, a, b, c), with_headroom);
}
