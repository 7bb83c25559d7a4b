/* math_avx512.c - shorter forms of the functions that transformers and their like spend time in. AVX-512 can scale by a
 * power of two, take a number's fraction, and look each lane up in a table of sixteen, each in one instruction. */
#include <math.h>

#include "codegen/emit/arithmetic.h"
#include "codegen/emit/math.h"
#include "codegen/targets/extensions.h"

enum { LANES = 16, CURRENT_ROUNDING = 4 };

bool math_has_avx512(const Emitter *emitter, Value x) {
    const Target *target = emitter->target;
    return target->architecture == ARCHITECTURE_X86_64 && width_of(x) == LANES && !emitter->options->reproducible &&
           extension_is_chosen(target, "avx512dq");
}

/* These intrinsics end in the value of the lanes that are masked off, the mask, and most of them in a way to round. */
static Value call_masked(Emitter *emitter, const char *name, const Value *operands, int count, bool rounds) {
    enum { MOST_ARGUMENTS = 6 };
    Value arguments[MOST_ARGUMENTS];
    for (int i = 0; i < count; i++) arguments[i] = operands[i];
    arguments[count++] = number(operands[0], 0);
    arguments[count++] = v_constant(emitter, DTYPE_INT16, (Scalar){.integer = -1}, 1);
    if (rounds) arguments[count++] = v_int32(emitter, CURRENT_ROUNDING);
    return call_intrinsic(emitter, name, NULL, 0, arguments, count);
}

/* It rounds the exponent down. */
static Value scale(Emitter *emitter, Value x, Value exponent) {
    return call_masked(emitter, "llvm.x86.avx512.mask.scalef.ps.512", (Value[]){x, exponent}, 2, true);
}

/* LLVM makes the selection the instruction's own mask. */
Value math_scale_avx512(Emitter *emitter, Value x, Value exponent, Value zeros) {
    return v_select(emitter, zeros, number(x, 0), scale(emitter, x, exponent));
}

/* The fraction of an infinity is 0, so no operand needs a clamp. */
Value math_rough_sigmoid_avx512(Emitter *emitter, Value x) {
    enum { FLOOR_QUIETLY = 9 };
    static const double exp2_of_fraction[] = {1, 0.695116818, 0.22764498, 0.0770670474};
    Value exponent = multiply(emitter, x, number(x, -M_LOG2E));
    Value operands[] = {exponent, v_int32(emitter, FLOOR_QUIETLY)};
    Value fraction = call_masked(emitter, "llvm.x86.avx512.mask.reduce.ps.512", operands, COUNT(operands), true);
    Value power = scale(emitter, POLYNOMIAL(emitter, fraction, exp2_of_fraction), exponent);
    Value divisor = add(emitter, power, number(x, 1));
    return call_masked(emitter, "llvm.x86.avx512.rcp14.ps.512", &divisor, 1, false);
}

/* Only the low four bits of an index count. */
static Value look_up(Emitter *emitter, const double table[LANES], Value index) {
    Value entries[LANES];
    for (int i = 0; i < LANES; i++) entries[i] = v_constant(emitter, DTYPE_FLOAT32, (Scalar){.real = table[i]}, 1);
    Value arguments[] = {LLVMConstVector(entries, LANES), index};
    return call_intrinsic(emitter, "llvm.x86.avx512.permvar.sf.512", NULL, 0, arguments, COUNT(arguments));
}

/* As in math_gelu it is max(x, 0) - |x| * T(|x|), but T is a polynomial in each of sixteen pieces. Adding 1.5 * 2^23
 * leaves the piece's number in the low bits. */
Value math_tailless_gelu_avx512(Emitter *emitter, Value x) {
    enum { LESSER_MAGNITUDE = 10 };
    static const double tail[][LANES] = {
        {0.5, 0.499964267, 0.499526829, 0.504090667, 0.534283876, 0.600200891, 0.66110754, 0.647669792, 0.533810198,
         0.363156885, 0.203568384, 0.0944425017, 0.0364824422, 0.011804102, 0.00321599422, 0},
        {-0.398941487, -0.398369521, -0.395017952, -0.413595378, -0.506260335, -0.666223645, -0.788882911, -0.768352091,
         -0.603649378, -0.384389222, -0.200418085, -0.0864201114, -0.031081222, -0.00938886125, -0.00239562197, 0},
        {-4.15821378e-05, -0.00355884992, -0.0133815371, 0.0150534296, 0.122115053, 0.268053979, 0.360827863,
         0.349169612, 0.259749442, 0.154032499, 0.074457787, 0.029779641, 0.00995872542, 0.00280618016, 0.000670189038,
         0},
        {0.0671726316, 0.0772812068, 0.0903107524, 0.0709063485, 0.015711166, -0.0436132513, -0.0748458058,
         -0.0719359368, -0.0503403954, -0.0276702233, -0.0123642124, -0.00457836455, -0.00142195926, -0.000373475632,
         -8.34441089e-05, 0},
        {-0.00443018787, -0.0161996074, -0.0227831583, -0.0177998077, -0.00708548864, 0.00198041438, 0.00592896668,
         0.00566039141, 0.00370288361, 0.00187855575, 0.000773912587, 0.000264885515, 7.6325683e-05, 1.86727102e-05,
         3.90110381e-06, 0},
    };
    const double end = 5.5;
    Value operands[] = {x, number(x, end), v_int32(emitter, LESSER_MAGNITUDE)};
    Value size = call_masked(emitter, "llvm.x86.avx512.mask.range.ps.512", operands, COUNT(operands), true);
    Value piece = bits_of(emitter, v_multiply_add(emitter, size, number(x, (LANES - 1) / end), number(x, 0x1.8p23)));
    Value sum = look_up(emitter, tail[COUNT(tail) - 1], piece);
    for (int power = COUNT(tail) - 2; power >= 0; power--)
        sum = v_multiply_add(emitter, sum, size, look_up(emitter, tail[power], piece));
    Value rectified = v_binary(emitter, SCALAR_MAXIMUM, DTYPE_FLOAT32, x, number(x, 0));
    return v_multiply_add(emitter, LLVMBuildFNeg(emitter->builder, size, ""), sum, rectified);
}
