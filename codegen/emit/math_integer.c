/* math_integer.c - shifts, and the fixed-point arithmetic of quantized models. ir/primitive.h defines each.
 * To LLVM a shift by the type's width or more is poison, so counts are limited first; constants fold that away. */
#include "codegen/emit/arithmetic.h"
#include "codegen/emit/math.h"

enum { HALF_BITS = 16 };

static int bit_count(Value x) {
    return (int)LLVMGetIntTypeWidth(element_type(x));
}

static Value limited(Emitter *emitter, Value count) {
    return binary_intrinsic(emitter, "llvm.umin", count, pattern(count, bit_count(count) - 1));
}

static Value shift_in_zeros(Emitter *emitter, LLVMOpcode direction, Value x, Value count) {
    Value is_small = LLVMBuildICmp(emitter->builder, LLVMIntULT, count, pattern(count, bit_count(x)), "");
    return v_select(emitter, is_small, LLVMBuildBinOp(emitter->builder, direction, x, count, ""), pattern(x, 0));
}

Value math_shift_left(Emitter *emitter, Value x, Value count) {
    return shift_in_zeros(emitter, LLVMShl, x, count);
}

Value math_shift_right(Emitter *emitter, bool is_signed, Value x, Value count) {
    if (!is_signed) return shift_in_zeros(emitter, LLVMLShr, x, count);
    return LLVMBuildAShr(emitter->builder, x, limited(emitter, count), "");
}

/* It rounds up if the bits shifted out are more than a half, or exactly a half of a number that is not negative. */
Value math_rounding_shift(Emitter *emitter, Value x, Value count) {
    LLVMBuilderRef builder = emitter->builder;
    count = limited(emitter, count);
    Value low_bits = LLVMBuildNot(builder, LLVMBuildShl(builder, pattern(x, -1), count, ""), "");
    Value is_negative = shift_right(emitter, x, bit_count(x) - 1);
    Value threshold = add(emitter, shift_right(emitter, low_bits, 1), is_negative);
    Value rounds_up = less(emitter, threshold, bit_and(emitter, x, low_bits));
    Value floor = LLVMBuildAShr(builder, x, count, "");
    return add(emitter, floor, resize(emitter, rounds_up, bit_count(x)));
}

/* Arm's vectors have it as one instruction. Elsewhere, the one product that overflows is the only one to wrap to the
 * lowest value. */
Value math_multiply_high(Emitter *emitter, Value a, Value b) {
    const Target *target = emitter->target;
    int bits = bit_count(a);
    if (bits * width_of(a) == 128 && target->has_helium)
        return binary_intrinsic(emitter, "llvm.arm.mve.vqrdmulh", a, b);
    if (bits == 32 && width_of(a) == 4 && target->architecture == ARCHITECTURE_AARCH64 && target->lanes > 1)
        return binary_intrinsic(emitter, "llvm.aarch64.neon.sqrdmulh", a, b);
    if (bits == 32 && is_neon32_vector(emitter, a)) return binary_intrinsic(emitter, "llvm.arm.neon.vqrdmulh", a, b);
    LLVMTypeRef wide = integers_like(emitter, 2 * bits, a);
    Value wide_a = LLVMBuildSExt(emitter->builder, a, wide, "");
    Value product = multiply(emitter, wide_a, LLVMBuildSExt(emitter->builder, b, wide, ""));
    Value rounded = add(emitter, product, pattern(product, INT64_C(1) << (bits - 2)));
    Value high = resize(emitter, shift_right(emitter, rounded, bits - 1), bits);
    int64_t highest = (INT64_C(1) << (bits - 1)) - 1;
    return v_select(emitter, equal(emitter, high, pattern(high, -highest - 1)), pattern(high, highest), high);
}

static Value high_half(Emitter *emitter, Value x) {
    return LLVMBuildAShr(emitter->builder, x, pattern(x, HALF_BITS), "");
}

/* Cortex-M0 multiplies only to 32 bits, and libgcc's helper for 64 takes twice as long as these four products. */
static Value upper_product_by_halves(Emitter *emitter, Value a, Value b, bool rounds) {
    Value a_low = mask(emitter, a, UINT16_MAX), a_high = high_half(emitter, a);
    Value b_low = mask(emitter, b, UINT16_MAX), b_high = high_half(emitter, b);
    Value carry = shift_right(emitter, multiply(emitter, a_low, b_low), HALF_BITS);
    Value middle = v_multiply_add(emitter, a_high, b_low, add(emitter, carry, pattern(a, rounds << (HALF_BITS - 1))));
    Value upper = v_multiply_add(emitter, a_high, b_high, high_half(emitter, middle));
    middle = v_multiply_add(emitter, a_low, b_high, mask(emitter, middle, UINT16_MAX));
    return add(emitter, upper, high_half(emitter, middle));
}

/* x86 multiplies the even lanes of two vectors to 64 bits. Taking the even lanes and then the odd ones saves the dozen
 * shuffles that widening each half of a vector would take. */
static Value rounded_upper_by_pairs(Emitter *emitter, Value a, Value b) {
    int width = width_of(a), *uppers = NEW_ARRAY(emitter->context, int, width);
    LLVMTypeRef pairs = vector_type(LLVMInt64TypeInContext(emitter->llvm), width / 2);
    Value products[2];
    for (int odd = 0; odd < 2; odd++) {
        Value factors[] = {a, b};
        for (int i = 0; i < 2; i++) {
            Value both = LLVMBuildBitCast(emitter->builder, factors[i], pairs, "");
            factors[i] =
                LLVMBuildAShr(emitter->builder, odd ? both : shift_left(emitter, both, 32), pattern(both, 32), "");
        }
        Value product = multiply(emitter, factors[0], factors[1]);
        product = add(emitter, product, pattern(product, INT64_C(1) << 31));
        products[odd] = LLVMBuildBitCast(emitter->builder, product, LLVMTypeOf(a), "");
    }
    for (int lane = 0; lane < width; lane++) uppers[lane] = lane % 2 ? width + lane : lane + 1;
    return v_shuffle(emitter, products[0], products[1], uppers, width);
}

/* Where an instruction is named, LLVM would find it only if the operands were widened in the same loop. */
Value math_multiply_upper(Emitter *emitter, Value a, Value b) {
    const Target *target = emitter->target;
    if (target->has_helium && width_of(a) == 4) {
        Value arguments[] = {a, b, v_int32(emitter, 0)}; /* whether it is unsigned */
        return call_intrinsic(emitter, "llvm.arm.mve.vmulh", (LLVMTypeRef[]){LLVMTypeOf(a)}, 1, arguments, 3);
    }
    if (target->is_thumb1) return upper_product_by_halves(emitter, a, b, false);
    const char *text = target->has_dsp ? "smmul $0, $1, $2" : target->has_mulh ? "mulh $0, $1, $2" : NULL;
    if (text && width_of(a) == 1) return call_assembly(emitter, text, "=r,r,r", LLVMTypeOf(a), (Value[]){a, b}, 2);
    Value wide = v_convert(emitter, DTYPE_INT32, DTYPE_INT64, a);
    Value product = multiply(emitter, wide, v_convert(emitter, DTYPE_INT32, DTYPE_INT64, b));
    return resize(emitter, shift_right(emitter, product, 32), 32);
}

Value math_add_fraction(Emitter *emitter, Value x, Value fraction) {
    const Target *target = emitter->target;
    if (target->has_dsp && width_of(x) == 1)
        return call_assembly(emitter, "smmlar $0, $1, $2, $1", "=r,r,r", LLVMTypeOf(x), (Value[]){x, fraction}, 2);
    if (target->is_thumb1) return add(emitter, x, upper_product_by_halves(emitter, x, fraction, true));
    if (target->architecture == ARCHITECTURE_X86_64 && width_of(x) % 4 == 0)
        return add(emitter, x, rounded_upper_by_pairs(emitter, x, fraction));
    Value upper = add(emitter, x, math_multiply_upper(emitter, x, fraction));
    return add(emitter, upper, shift_right(emitter, multiply(emitter, x, fraction), 31));
}

Value math_nearest_shift(Emitter *emitter, Value x, Value exponent) {
    const Target *target = emitter->target;
    if (width_of(x) == 4 && target->has_helium) {
        Value no = v_int32(emitter, 0), yes = pattern(no, 1);
        Value arguments[] = {x, exponent, no, yes, no}; /* whether it saturates, rounds and is unsigned */
        LLVMTypeRef types[] = {LLVMTypeOf(x), LLVMTypeOf(x)};
        return call_intrinsic(emitter, "llvm.arm.mve.vshl.vector", types, COUNT(types), arguments, COUNT(arguments));
    }
    if (width_of(x) == 4 && target->architecture == ARCHITECTURE_AARCH64)
        return binary_intrinsic(emitter, "llvm.aarch64.neon.srshl", x, exponent);
    if (is_neon32_vector(emitter, x)) return binary_intrinsic(emitter, "llvm.arm.neon.vrshifts", x, exponent);
    Value count = LLVMBuildNeg(emitter->builder, exponent, "");
    Value last_lost = mask(emitter, LLVMBuildLShr(emitter->builder, shift_left(emitter, x, 1), count, ""), 1);
    return add(emitter, LLVMBuildAShr(emitter->builder, x, count, ""), last_lost);
}
