/* convert.c - conversions between types, among them the widening and narrowing of 16-bit floats.
 * LLVM's own bfloat conversions crash, flush subnormals or call helpers that libgcc lacks, depending on the target, and
 * so do its conversions of float16 where there is no instruction. So they are written here in integer arithmetic, which
 * gives the same bits everywhere. */
#include "codegen/emit/convert.h"

#include <math.h>

#include "codegen/emit/arithmetic.h"

#define HIGH_HALF INT64_C(0xffff0000)

enum {
    FLOAT16_DROPPED_BITS = FRACTION_BITS - 10,
    FLOAT16_REBIAS = (EXPONENT_BIAS - 15) << FRACTION_BITS,
    FLOAT16_SIGN = 0x8000,
    FLOAT16_INFINITY = 0x7c00,
    FLOAT16_NAN = 0x7e00,
    FLOAT16_SMALLEST_NORMAL = FLOAT16_REBIAS + IMPLICIT_BIT, /* these two as float32's bits */
    FLOAT16_OVERFLOW = (EXPONENT_BIAS + 16) << FRACTION_BITS
};

/* Prepares for the low `dropped` bits to be cut off, so that the cut rounds to nearest, ties to even. It adds just
 * under half of the last bit that is kept, and one more if that bit is odd. */
static Value add_rounding(Emitter *emitter, Value bits, int dropped) {
    Value odd = mask(emitter, shift_right(emitter, bits, dropped), 1);
    return add(emitter, add(emitter, bits, odd), pattern(bits, (1 << (dropped - 1)) - 1));
}

/* Whether the float comes straight from widening a bfloat16, by a shift or a mask. Its low half is then zero, and it
 * needs no rounding. */
static bool is_widened_bfloat16(Value x) {
    Value bits = LLVMIsABitCastInst(x) ? LLVMIsABinaryOperator(LLVMGetOperand(x, 0)) : NULL;
    if (!bits) return false;
    LLVMOpcode opcode = LLVMGetInstructionOpcode(bits);
    return (opcode == LLVMShl && LLVMGetOperand(bits, 1) == pattern(bits, 16)) ||
           (opcode == LLVMAnd && LLVMGetOperand(bits, 1) == pattern(bits, HIGH_HALF));
}

/* The result is in the high half of each lane. */
static Value round_to_bfloat16(Emitter *emitter, Value x) {
    Value bits = bits_of(emitter, x);
    if (is_widened_bfloat16(x)) return bits;
    Value rounded = add_rounding(emitter, bits, 16);
    return v_select(emitter, is_nan(emitter, x), pattern(bits, NAN_BITS), rounded);
}

Value v_round_sum(Emitter *emitter, Dtype dtype, Value x) {
    const Target *target = emitter->target;
    bool native = dtype == DTYPE_BFLOAT16 && target->rounds_bfloat16 && width_of(x) == 16;
    if (!native || is_widened_bfloat16(x)) return x;
    Value rounded = call_intrinsic(emitter, "llvm.x86.avx512bf16.cvtneps2bf16.512", NULL, 0, &x, 1);
    return from_stored(emitter, dtype, LLVMBuildBitCast(emitter->builder, rounded, integers_like(emitter, 16, x), ""));
}

static LLVMTypeRef halves_type(Emitter *emitter, int width) {
    return vector_type(LLVMHalfTypeInContext(emitter->llvm), width);
}

/* The float16 is in the low half of each 32-bit lane. A subnormal is first read as if it had the implicit leading bit
 * of a normal number, and the value of that bit, 2^-14, is then subtracted. */
static Value widen_float16_in_software(Emitter *emitter, Value words) {
    Value aligned = shift_left(emitter, mask(emitter, words, FLOAT16_SIGN - 1), FLOAT16_DROPPED_BITS);
    Value normal = add(emitter, aligned, pattern(words, FLOAT16_REBIAS));
    Value special = bit_or(emitter, aligned, pattern(words, INFINITY_BITS));
    Value raised = from_bits(emitter, add(emitter, aligned, pattern(words, FLOAT16_SMALLEST_NORMAL)));
    Value subnormal = bits_of(emitter, subtract(emitter, raised, number(raised, 0x1p-14)));
    Value is_finite = less(emitter, aligned, pattern(words, FLOAT16_INFINITY << FLOAT16_DROPPED_BITS));
    Value bits = v_select(emitter, is_finite, normal, special);
    bits = v_select(emitter, less(emitter, aligned, pattern(words, IMPLICIT_BIT)), subnormal, bits);
    return from_bits(emitter, bit_or(emitter, bits, shift_left(emitter, mask(emitter, words, FLOAT16_SIGN), 16)));
}

/* A subnormal float16 is a multiple of 2^-24, which is also the value of the last bit of the float32 0.5. So adding 0.5
 * lets the hardware do the rounding, and leaves the subnormal's bits at the bottom of the sum. */
static Value narrow_float16_in_software(Emitter *emitter, Value x) {
    Value bits = magnitude_bits(emitter, x);
    Value rebiased = subtract(emitter, bits, pattern(bits, FLOAT16_REBIAS));
    Value normal = shift_right(emitter, add_rounding(emitter, rebiased, FLOAT16_DROPPED_BITS), FLOAT16_DROPPED_BITS);
    Value subnormal = bits_of(emitter, add(emitter, from_bits(emitter, bits), number(x, 0.5)));
    Value special = v_select(emitter, is_nan(emitter, x), pattern(bits, FLOAT16_NAN), pattern(bits, FLOAT16_INFINITY));
    Value half = v_select(emitter, less(emitter, bits, pattern(bits, FLOAT16_OVERFLOW)), normal, special);
    half = v_select(emitter, less(emitter, bits, pattern(bits, FLOAT16_SMALLEST_NORMAL)), subnormal, half);
    Value sign = mask(emitter, shift_right(emitter, bits_of(emitter, x), 16), FLOAT16_SIGN);
    return resize(emitter, bit_or(emitter, half, sign), 16);
}

/* LLVM would convert the float16 of 32-bit NEON a lane at a time, so its instructions are asked for by name. */
static Value widen(Emitter *emitter, Dtype dtype, Value stored) {
    if (dtype == DTYPE_BFLOAT16) return from_bits(emitter, shift_left(emitter, resize(emitter, stored, 32), 16));
    if (!emitter->target->converts_float16) return widen_float16_in_software(emitter, resize(emitter, stored, 32));
    if (is_neon32_vector(emitter, stored))
        return call_intrinsic(emitter, "llvm.arm.neon.vcvthf2fp", NULL, 0, &stored, 1);
    Value half = LLVMBuildBitCast(emitter->builder, stored, halves_type(emitter, width_of(stored)), "");
    Value wide = LLVMBuildFPExt(emitter->builder, half, floats_like(emitter, stored), "");
    /* If LLVM saw the widening, it could do the next operations in float16 instead. On a microcontroller that can crash
     * it, or need a helper that libgcc lacks. */
    return emitter->target->pointer_bytes == 4 ? opaque(emitter, wide) : wide;
}

static Value narrow(Emitter *emitter, Dtype dtype, Value x) {
    if (dtype == DTYPE_BFLOAT16) return resize(emitter, shift_right(emitter, round_to_bfloat16(emitter, x), 16), 16);
    if (!emitter->target->converts_float16) return narrow_float16_in_software(emitter, x);
    if (is_neon32_vector(emitter, x)) return call_intrinsic(emitter, "llvm.arm.neon.vcvtfp2hf", NULL, 0, &x, 1);
    Value half = LLVMBuildFPTrunc(emitter->builder, x, halves_type(emitter, width_of(x)), "");
    return LLVMBuildBitCast(emitter->builder, half, integers_like(emitter, 16, x), "");
}

/* Cortex-M can widen either half of a float register in one instruction. LLVM does not find that by itself, and moves
 * each half through an integer register, so the instruction is asked for by name. */
static Value widen_half_on_cortex_m(Emitter *emitter, Value words, bool top) {
    if (width_of(words) == 4) {
        Value halves = LLVMBuildBitCast(emitter->builder, words, halves_type(emitter, 8), "");
        Value arguments[] = {halves, LLVMConstInt(element_type(words), top, false)};
        return call_intrinsic(emitter, "llvm.arm.mve.vcvt.widen", NULL, 0, arguments, COUNT(arguments));
    }
    Value word = from_bits(emitter, words);
    const char *text = top ? "vcvtt.f32.f16 $0, $1" : "vcvtb.f32.f16 $0, $1";
    return call_assembly(emitter, text, "=t,t", LLVMTypeOf(word), &word, 1);
}

void widen_halves(Emitter *emitter, Dtype dtype, Value words, Value pair[2]) {
    const Target *target = emitter->target;
    if (dtype == DTYPE_BFLOAT16) {
        pair[0] = from_bits(emitter, shift_left(emitter, words, 16));
        pair[1] = from_bits(emitter, mask(emitter, words, HIGH_HALF));
        return;
    }
    bool direct = target->architecture == ARCHITECTURE_THUMB && target->converts_float16 &&
                  (width_of(words) == 1 || (width_of(words) == 4 && target->has_helium));
    for (int i = 0; i < 2; i++)
        pair[i] = direct ? widen_half_on_cortex_m(emitter, words, i)
                         : widen(emitter, dtype, resize(emitter, shift_right(emitter, words, 16 * i), 16));
}

LLVMTypeRef stored_type(Emitter *emitter, Dtype dtype, int width) {
    return register_type(emitter,
                         dtype == DTYPE_BOOL      ? DTYPE_UINT8
                         : dtype_is_narrow(dtype) ? DTYPE_UINT16
                                                  : dtype,
                         width);
}

Value from_stored(Emitter *emitter, Dtype dtype, Value stored) {
    if (dtype == DTYPE_BOOL) return v_convert(emitter, DTYPE_UINT8, DTYPE_BOOL, stored);
    return dtype_is_narrow(dtype) ? widen(emitter, dtype, stored) : stored;
}

/* Processors differ in the sign and payload of the NaNs that they make, so --reproducible stores one agreed NaN. To
 * LLVM all NaNs are alike, and it would drop the choice after a square root. */
static Value with_one_nan(Emitter *emitter, Value x) {
    x = opaque(emitter, x);
    Value bits = bits_of(emitter, x);
    return from_bits(emitter, v_select(emitter, is_nan(emitter, x), pattern(bits, NAN_BITS), bits));
}

Value to_stored(Emitter *emitter, Dtype dtype, Value value) {
    if (dtype == DTYPE_BOOL) return resize(emitter, value, 8);
    if (dtypes[dtype].is_float && emitter->options->reproducible) value = with_one_nan(emitter, value);
    return dtype_is_narrow(dtype) ? narrow(emitter, dtype, value) : value;
}

/* The operand of a rounding to nearest, if x comes straight from one; else NULL. */
static Value before_rounding(Value x) {
    const char name[] = "llvm.roundeven";
    bool rounds =
        LLVMIsACallInst(x) && LLVMGetIntrinsicID(LLVMGetCalledValue(x)) == LLVMLookupIntrinsicID(name, sizeof name - 1);
    return rounds ? LLVMGetOperand(x, 0) : NULL;
}

/* A quantized layer ends in a rounding and a conversion to a narrow integer, which vectors do in one instruction. That
 * of x86 needs the value clamped first, and turns a NaN into the lowest int32, whose low bits are 0. */
static Value saturate_to_narrow(Emitter *emitter, Dtype to, Value x) {
    static const char *const x86[][2] = {{"llvm.x86.sse2.cvttps2dq", "llvm.x86.sse2.cvtps2dq"},
                                         {"llvm.x86.avx.cvtt.ps2dq.256", "llvm.x86.avx.cvt.ps2dq.256"},
                                         {"llvm.x86.avx512.mask.cvttps2dq.512", "llvm.x86.avx512.mask.cvtps2dq.512"}};
    bool rounds = before_rounding(x) != NULL;
    if (rounds) x = before_rounding(x);
    int width = width_of(x), bits = 8 * dtypes[to].bytes;
    int64_t lowest = dtypes[to].is_signed ? -(INT64_C(1) << (bits - 1)) : 0;
    int64_t highest = lowest + (INT64_C(1) << bits) - 1;
    LLVMTypeRef types[] = {integers_like(emitter, 32, x), LLVMTypeOf(x)};
    if (emitter->target->architecture == ARCHITECTURE_AARCH64) {
        const char *name = rounds ? "llvm.aarch64.neon.fcvtns" : "llvm.aarch64.neon.fcvtzs";
        Value whole = call_intrinsic(emitter, name, types, COUNT(types), &x, 1);
        whole = binary_intrinsic(emitter, "llvm.smax", whole, pattern(whole, lowest));
        return resize(emitter, binary_intrinsic(emitter, "llvm.smin", whole, pattern(whole, highest)), bits);
    }
    enum { CURRENT_ROUNDING = 4 };
    Value arguments[] = {clamp_real(emitter, x, (double)lowest, (double)highest), LLVMConstNull(types[0]),
                         v_constant(emitter, DTYPE_INT16, (Scalar){.integer = -1}, 1),
                         v_int32(emitter, CURRENT_ROUNDING)};
    int count = width == 16 ? COUNT(arguments) : 1;
    return resize(emitter, call_intrinsic(emitter, x86[width / 8][rounds], NULL, 0, arguments, count), bits);
}

/* Whether x is the sum of a rounding to nearest and a whole constant, such as a zero point. */
static bool is_shifted_rounding(Emitter *emitter, Value x) {
    double shift = 0;
    return LLVMIsABinaryOperator(x) && LLVMGetInstructionOpcode(x) == LLVMFAdd &&
           before_rounding(LLVMGetOperand(x, 0)) && is_uniform_constant(emitter, LLVMGetOperand(x, 1), &shift) &&
           shift == trunc(shift);
}

/* Where no instruction does both: within the range of a narrow integer, one addition rounds and converts. */
static Value round_to_narrow(Emitter *emitter, Dtype to, Value x) {
    int bits = 8 * dtypes[to].bytes;
    double lowest = dtypes[to].is_signed ? -ldexp(1, bits - 1) : 0;
    Value whole = v_nearest_integer(emitter, clamp_real(emitter, x, lowest, lowest + ldexp(1, bits) - 1));
    Value is_undefined = is_nan(emitter, x);
    return resize(emitter, v_select(emitter, is_undefined, pattern(whole, 0), whole), bits);
}

/* Converts floats to integers: a value out of range gives the nearest end, and a NaN gives 0. LLVM's own saturating
 * conversions go lane by lane on x86, and are wrong for small unsigned types on Cortex-M7. */
static Value saturate(Emitter *emitter, Dtype to, Value x) {
    const Target *target = emitter->target;
    bool has_vectors = (target->architecture == ARCHITECTURE_X86_64 || target->architecture == ARCHITECTURE_AARCH64) &&
                       !target->imitates && target->lanes > 1;
    if (has_vectors && width_of(x) == target->lanes && dtypes[to].bytes <= 2) return saturate_to_narrow(emitter, to, x);
    if (before_rounding(x) && dtypes[to].bytes <= 2) return round_to_narrow(emitter, to, before_rounding(x));
    if (is_shifted_rounding(emitter, x) && dtypes[to].bytes <= 2) return round_to_narrow(emitter, to, x);
    bool is_signed = dtypes[to].is_signed;
    int value_bits = 8 * dtypes[to].bytes - is_signed;
    int64_t highest = (int64_t)(UINT64_MAX >> (64 - value_bits));
    double limit = ldexp(1, value_bits);
    Value low = number(x, is_signed ? -limit : 0), high = number(x, limit), is_above = less(emitter, low, x);
    Value fits = bit_and(emitter, is_above, less(emitter, x, high));
    Value safe = v_select(emitter, fits, x, number(x, 0));
    Value whole = LLVMBuildCast(emitter->builder, is_signed ? LLVMFPToSI : LLVMFPToUI, safe,
                                register_type(emitter, to, width_of(x)), "");
    Value too_high = at_most(emitter, high, x);
    whole = v_select(emitter, too_high, pattern(whole, highest), whole);
    if (!is_signed) return whole;
    Value too_low = at_most(emitter, x, low);
    return v_select(emitter, too_low, pattern(whole, -highest - 1), whole);
}

Value v_convert(Emitter *emitter, Dtype from, Dtype to, Value value) {
    if (from == to) return value;
    LLVMBuilderRef builder = emitter->builder;
    LLVMTypeRef type = register_type(emitter, to, width_of(value));
    if (to == DTYPE_BOOL) {
        /* A float is tested by its bits, because some vectors take a subnormal for zero when they compare. */
        if (is_real(value)) value = magnitude_bits(emitter, value);
        return LLVMBuildICmp(builder, LLVMIntNE, value, pattern(value, 0), "");
    }
    if (!dtypes[to].is_float && !is_real(value))
        return LLVMBuildIntCast2(builder, value, type, dtypes[from].is_signed, "");
    if (!dtypes[to].is_float) return saturate(emitter, to, value);
    if (!is_real(value))
        value = LLVMBuildCast(builder, dtypes[from].is_signed ? LLVMSIToFP : LLVMUIToFP, value, type, "");
    if (to == DTYPE_BFLOAT16) return from_bits(emitter, mask(emitter, round_to_bfloat16(emitter, value), HIGH_HALF));
    return to == DTYPE_FLOAT16 ? widen(emitter, to, narrow(emitter, to, value)) : value;
}

Value v_reinterpret(Emitter *emitter, Value x) {
    return is_real(x) ? bits_of(emitter, x) : from_bits(emitter, x);
}

/* Beside 1.5 * 2^23 the last bit of a float is worth 1. So the addition rounds, and leaves the integer in the low bits.
 */
Value v_nearest_integer(Emitter *emitter, Value x) {
    Value shifter = number(x, 0x1.8p23), shifted = bits_of(emitter, add(emitter, x, shifter));
    return subtract(emitter, shifted, bits_of(emitter, shifter));
}
