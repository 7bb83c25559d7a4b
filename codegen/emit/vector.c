/* vector.c - lanes, and the scalar operations applied across them. */
#include "codegen/emit/vector.h"

#include <assert.h>
#include <math.h>

#include "codegen/emit/arithmetic.h"
#include "codegen/emit/math.h"

Value v_constant(Emitter *emitter, Dtype dtype, Scalar value, int width) {
    Value zero = LLVMConstNull(register_type(emitter, dtype, width));
    return dtypes[dtype].is_float ? number(zero, value.real) : pattern(zero, value.integer);
}

Value v_int32(Emitter *emitter, int64_t value) {
    return v_constant(emitter, DTYPE_INT32, (Scalar){.integer = value}, 1);
}

Value v_splat(Emitter *emitter, Value scalar, int width) {
    if (width == 1) return scalar;
    Value first = v_with_lane(emitter, LLVMGetPoison(vector_type(LLVMTypeOf(scalar), width)), 0, scalar);
    return take_lanes(emitter, first, 0, 0, width);
}

Value v_lane(Emitter *emitter, Value vector, int lane) {
    if (width_of(vector) == 1) return vector;
    return LLVMBuildExtractElement(emitter->builder, vector, v_index(emitter, lane), "");
}

Value v_with_lane(Emitter *emitter, Value vector, int lane, Value scalar) {
    if (width_of(vector) == 1) return scalar;
    return LLVMBuildInsertElement(emitter->builder, vector, scalar, v_index(emitter, lane), "");
}

Value v_shuffle(Emitter *emitter, Value a, Value b, const int *lanes, int width) {
    return shuffle(emitter, a, b, lanes, width);
}

Value v_zip(Emitter *emitter, Value a, Value b, int word, bool upper) {
    int width = width_of(a), *lanes = NEW_ARRAY(emitter->context, int, width);
    for (int i = 0; i < width; i++)
        lanes[i] = i / word % 2 * width + upper * width / 2 + i / word / 2 * word + i % word;
    return shuffle(emitter, a, b, lanes, width);
}

Value v_iota_runs(Emitter *emitter, Value first, Runs runs, int width) {
    Value start = resize(emitter, first, 32), offsets = LLVMConstNull(register_type(emitter, DTYPE_INT32, width));
    for (int i = 0; i < width; i++) offsets = v_with_lane(emitter, offsets, i, pattern(start, lane_offset(runs, i)));
    return add(emitter, v_splat(emitter, start, width), offsets);
}

Value v_iota(Emitter *emitter, Value first, int64_t stride, int width) {
    return v_iota_runs(emitter, first, (Runs){stride, width}, width);
}

/* The minimum or maximum of floats, which is NaN if either of them is. The select below picks `x` whenever the
 * comparison fails, so a NaN in `x` comes through, and x86 does exactly that in one minps or maxps. Only `other` needs
 * a test for NaN, and a constant needs none. NEON has one instruction for all of this, but it takes -0 to be less
 * than +0, so its bits would differ under --reproducible. */
static Value real_extreme(Emitter *emitter, bool largest, Value x, Value other) {
    bool has_neon = emitter->target->architecture == ARCHITECTURE_AARCH64 || is_neon32_vector(emitter, x);
    if (has_neon && !emitter->options->reproducible)
        return binary_intrinsic(emitter, largest ? "llvm.maximum" : "llvm.minimum", x, other);
    if (LLVMIsConstant(x) && !LLVMIsConstant(other)) return real_extreme(emitter, largest, other, x);
    Value extreme = v_select(emitter, largest ? less(emitter, x, other) : less(emitter, other, x), other, x);
    double constant = 0;
    if (is_uniform_constant(emitter, other, &constant) && !isnan(constant)) return extreme;
    return v_select(emitter, is_nan(emitter, other), other, extreme);
}

static Value apply_real(Emitter *emitter, ScalarOp op, const Value *operands) {
    static Value (*const functions[SCALAR_OP_COUNT])(Emitter *, Value) = {
        [SCALAR_ABSOLUTE] = absolute,      [SCALAR_FLOOR] = math_floor, [SCALAR_CEILING] = math_ceiling,
        [SCALAR_TRUNCATE] = math_truncate, [SCALAR_SQRT] = math_sqrt,   [SCALAR_EXP] = math_exp,
        [SCALAR_LOG] = math_log,           [SCALAR_SIN] = math_sin,     [SCALAR_COS] = math_cos,
        [SCALAR_ATAN] = math_atan,         [SCALAR_TANH] = math_tanh,   [SCALAR_SIGMOID] = math_sigmoid,
        [SCALAR_ERF] = math_erf,           [SCALAR_EXPM1] = math_expm1, [SCALAR_LOG1P] = math_log1p,
        [SCALAR_ROUND] = math_round,       [SCALAR_GELU] = math_gelu,
    };
    Value a = operands[0];
    switch (op) {
    case SCALAR_NEGATE: return LLVMBuildFNeg(emitter->builder, a, "");
    case SCALAR_DIVIDE: return divide(emitter, a, operands[1]);
    case SCALAR_REMAINDER: return math_remainder(emitter, a, operands[1]);
    case SCALAR_POWER: return math_power(emitter, a, operands[1]);
    case SCALAR_MINIMUM:
    case SCALAR_MAXIMUM: return real_extreme(emitter, op == SCALAR_MAXIMUM, a, operands[1]);
    case SCALAR_LESS: return less(emitter, a, operands[1]);
    case SCALAR_LESS_EQUAL: return at_most(emitter, a, operands[1]);
    default: assert(functions[op]); return functions[op](emitter, a);
    }
}

/* Hardware may trap on a divisor of 0, and on -1 with the lowest dividend, so both are replaced by 1. For these two, a
 * * b happens to be the quotient that ir/primitive.h defines, and the remainder is 0. */
static Value divide_integers(Emitter *emitter, bool remainder, bool is_signed, Value a, Value b) {
    Value traps = equal(emitter, b, pattern(b, 0));
    if (is_signed) traps = bit_or(emitter, traps, equal(emitter, b, pattern(b, -1)));
    Value divisor = v_select(emitter, traps, pattern(b, 1), b);
    if (remainder) return LLVMBuildBinOp(emitter->builder, is_signed ? LLVMSRem : LLVMURem, a, divisor, "");
    Value quotient = LLVMBuildBinOp(emitter->builder, is_signed ? LLVMSDiv : LLVMUDiv, a, divisor, "");
    return v_select(emitter, traps, multiply(emitter, a, b), quotient);
}

static Value apply_integer(Emitter *emitter, ScalarOp op, bool is_signed, const Value *operands) {
    LLVMBuilderRef builder = emitter->builder;
    Value a = operands[0];
    switch (op) {
    case SCALAR_NEGATE: return LLVMBuildNeg(builder, a, "");
    case SCALAR_ABSOLUTE:
        return is_signed ? binary_intrinsic(emitter, "llvm.smax", a, LLVMBuildNeg(builder, a, "")) : a;
    case SCALAR_NOT: return LLVMBuildNot(builder, a, "");
    case SCALAR_DIVIDE:
    case SCALAR_REMAINDER: return divide_integers(emitter, op == SCALAR_REMAINDER, is_signed, a, operands[1]);
    case SCALAR_MINIMUM: return binary_intrinsic(emitter, is_signed ? "llvm.smin" : "llvm.umin", a, operands[1]);
    case SCALAR_MAXIMUM: return binary_intrinsic(emitter, is_signed ? "llvm.smax" : "llvm.umax", a, operands[1]);
    case SCALAR_AND: return bit_and(emitter, a, operands[1]);
    case SCALAR_OR: return bit_or(emitter, a, operands[1]);
    case SCALAR_SHIFT_LEFT: return math_shift_left(emitter, a, operands[1]);
    case SCALAR_SHIFT_RIGHT: return math_shift_right(emitter, is_signed, a, operands[1]);
    case SCALAR_MULTIPLY_HIGH: return math_multiply_high(emitter, a, operands[1]);
    case SCALAR_ROUNDING_SHIFT: return math_rounding_shift(emitter, a, operands[1]);
    case SCALAR_ADD_FRACTION: return math_add_fraction(emitter, a, operands[1]);
    case SCALAR_MULTIPLY_UPPER: return math_multiply_upper(emitter, a, operands[1]);
    case SCALAR_NEAREST_SHIFT: return math_nearest_shift(emitter, a, operands[1]);
    case SCALAR_SHORT_SHIFT: return LLVMBuildAShr(builder, a, operands[1], "");
    case SCALAR_LESS: return LLVMBuildICmp(builder, is_signed ? LLVMIntSLT : LLVMIntULT, a, operands[1], "");
    case SCALAR_LESS_EQUAL: return LLVMBuildICmp(builder, is_signed ? LLVMIntSLE : LLVMIntULE, a, operands[1], "");
    default: assert(op == SCALAR_FLOOR || op == SCALAR_CEILING || op == SCALAR_TRUNCATE); return a;
    }
}

Value v_apply(Emitter *emitter, ScalarOp op, Dtype dtype, const Value *operands) {
    switch (op) {
    case SCALAR_ADD: return add(emitter, operands[0], operands[1]);
    case SCALAR_SUBTRACT: return subtract(emitter, operands[0], operands[1]);
    case SCALAR_MULTIPLY: return multiply(emitter, operands[0], operands[1]);
    case SCALAR_EQUAL: return equal(emitter, operands[0], operands[1]);
    case SCALAR_NOT_EQUAL: return LLVMBuildNot(emitter->builder, equal(emitter, operands[0], operands[1]), "");
    case SCALAR_SELECT: return v_select(emitter, operands[0], operands[1], operands[2]);
    default:
        return dtypes[dtype].is_float ? apply_real(emitter, op, operands)
                                      : apply_integer(emitter, op, dtypes[dtype].is_signed, operands);
    }
}

Value v_binary(Emitter *emitter, ScalarOp op, Dtype dtype, Value a, Value b) {
    return v_apply(emitter, op, dtype, (Value[]){a, b, NULL});
}

Value v_multiply_add(Emitter *emitter, Value a, Value b, Value c) {
    if (!is_real(a) || !emitter->target->fused_multiply_add) return add(emitter, c, multiply(emitter, a, b));
    bool is_relaxed = emitter->target->architecture == ARCHITECTURE_WASM && width_of(a) == 4;
    /* Left to choose, LLVM would not fuse on 32-bit NEON. */
    const char *name = is_relaxed                     ? "llvm.wasm.relaxed.madd"
                       : is_neon32_vector(emitter, a) ? "llvm.fma"
                                                      : "llvm.fmuladd";
    return call_intrinsic(emitter, name, (LLVMTypeRef[]){LLVMTypeOf(a)}, 1, (Value[]){a, b, c}, 3);
}

Value v_fold_lanes(Emitter *emitter, ScalarOp op, Dtype dtype, Value vector) {
    for (int width = width_of(vector) / 2; width > 0; width /= 2) {
        Value low = take_lanes(emitter, vector, 0, 1, width);
        vector = v_binary(emitter, op, dtype, low, take_lanes(emitter, vector, width, 1, width));
    }
    return vector;
}

Value v_any_lane(Emitter *emitter, Value conditions) {
    return unary_intrinsic(emitter, "llvm.vector.reduce.or", conditions);
}
