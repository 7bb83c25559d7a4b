/* arithmetic.c - types, constants and single instructions. No float instruction carries a fast-math flag, so LLVM
 * computes exactly what is written. */
#include "codegen/emit/arithmetic.h"

#include <assert.h>
#include <string.h>

enum { MAX_WIDTH = 256 };

LLVMAttributeRef attribute_named(Emitter *emitter, const char *name) {
    return LLVMCreateEnumAttribute(emitter->llvm, LLVMGetEnumAttributeKindForName(name, strlen(name)), 0);
}

LLVMTypeRef index_type(Emitter *emitter) {
    return LLVMIntTypeInContext(emitter->llvm, 8 * (unsigned)emitter->target->pointer_bytes);
}

LLVMTypeRef vector_type(LLVMTypeRef element, int width) {
    assert(width <= MAX_WIDTH);
    return width == 1 ? element : LLVMVectorType(element, (unsigned)width);
}

LLVMTypeRef register_type(Emitter *emitter, Dtype dtype, int width) {
    if (dtypes[dtype].is_float) return vector_type(LLVMFloatTypeInContext(emitter->llvm), width);
    unsigned bits = dtype == DTYPE_BOOL ? 1 : 8 * (unsigned)dtypes[dtype].bytes;
    return vector_type(LLVMIntTypeInContext(emitter->llvm, bits), width);
}

int width_of(Value value) {
    LLVMTypeRef type = LLVMTypeOf(value);
    return LLVMGetTypeKind(type) == LLVMVectorTypeKind ? (int)LLVMGetVectorSize(type) : 1;
}

LLVMTypeRef element_type(Value value) {
    return width_of(value) == 1 ? LLVMTypeOf(value) : LLVMGetElementType(LLVMTypeOf(value));
}

bool is_real(Value value) {
    return LLVMGetTypeKind(element_type(value)) != LLVMIntegerTypeKind;
}

LLVMTypeRef integers_like(Emitter *emitter, int bits, Value like) {
    return vector_type(LLVMIntTypeInContext(emitter->llvm, (unsigned)bits), width_of(like));
}

LLVMTypeRef floats_like(Emitter *emitter, Value like) {
    return register_type(emitter, DTYPE_FLOAT32, width_of(like));
}

static Value repeat(Value constant, int width) {
    Value lanes[MAX_WIDTH];
    for (int i = 0; i < width; i++) lanes[i] = constant;
    return width == 1 ? constant : LLVMConstVector(lanes, (unsigned)width);
}

Value number(Value like, double value) {
    return repeat(LLVMConstReal(element_type(like), value), width_of(like));
}

Value pattern(Value like, int64_t bits) {
    return repeat(LLVMConstInt(element_type(like), (uint64_t)bits, true), width_of(like));
}

bool is_uniform_constant(Emitter *emitter, Value x, double *value) {
    Value first = LLVMIsConstant(x) ? LLVMIsAConstantFP(v_lane(emitter, x, 0)) : NULL;
    LLVMBool inexact = false;
    if (first) *value = LLVMConstRealGetDouble(first, &inexact);
    return first && number(x, *value) == x;
}

Value call_intrinsic(Emitter *emitter, const char *name, LLVMTypeRef *overloads, int overload_count,
                     const Value *arguments, int count) {
    unsigned id = LLVMLookupIntrinsicID(name, strlen(name));
    assert(id);
    Value function = LLVMGetIntrinsicDeclaration(emitter->module, id, overloads, (size_t)overload_count);
    /* Releases of LLVM differ on whether an operand of packed bytes is a vector of bytes or of words. */
    Value *retyped = NEW_ARRAY(emitter->context, Value, count);
    for (int i = 0; i < count; i++)
        retyped[i] =
            LLVMBuildBitCast(emitter->builder, arguments[i], LLVMTypeOf(LLVMGetParam(function, (unsigned)i)), "");
    return function_call(emitter, function, retyped, count);
}

Value unary_intrinsic(Emitter *emitter, const char *name, Value x) {
    return call_intrinsic(emitter, name, (LLVMTypeRef[]){LLVMTypeOf(x)}, 1, &x, 1);
}

Value binary_intrinsic(Emitter *emitter, const char *name, Value a, Value b) {
    return call_intrinsic(emitter, name, (LLVMTypeRef[]){LLVMTypeOf(a)}, 1, (Value[]){a, b}, 2);
}

Value call_assembly(Emitter *emitter, const char *text, const char *constraints, LLVMTypeRef result,
                    const Value *arguments, int count) {
    LLVMTypeRef *types = NEW_ARRAY(emitter->context, LLVMTypeRef, count);
    for (int i = 0; i < count; i++) types[i] = LLVMTypeOf(arguments[i]);
    LLVMTypeRef type = LLVMFunctionType(result, types, (unsigned)count, false);
    bool is_pure = !strstr(constraints, "memory");
    Value code = LLVMGetInlineAsm(type, text, strlen(text), constraints, strlen(constraints), !is_pure, false,
                                  LLVMInlineAsmDialectATT, false);
    Value call = LLVMBuildCall2(emitter->builder, type, code, (Value *)arguments, (unsigned)count, "");
    static const char *const purity[] = {"memory", "nounwind", "willreturn"}; /* with no value, memory(none) */
    for (int i = !is_pure; i < COUNT(purity); i++)
        LLVMAddCallSiteAttribute(call, LLVMAttributeFunctionIndex, attribute_named(emitter, purity[i]));
    return call;
}

Value shuffle(Emitter *emitter, Value a, Value b, const int *lanes, int width) {
    Value *mask = NEW_ARRAY(emitter->context, Value, width);
    for (int i = 0; i < width; i++) mask[i] = LLVMConstInt(LLVMInt32TypeInContext(emitter->llvm), lanes[i], false);
    return LLVMBuildShuffleVector(emitter->builder, a, b, LLVMConstVector(mask, (unsigned)width), "");
}

Value take_lanes(Emitter *emitter, Value vector, int first, int step, int width) {
    if (width == 1) return v_lane(emitter, vector, first);
    int available = width_of(vector);
    if (available == 1) return v_with_lane(emitter, LLVMConstNull(vector_type(LLVMTypeOf(vector), width)), 0, vector);
    int lanes[MAX_WIDTH];
    for (int i = 0; i < width; i++) lanes[i] = first + i * step < available ? first + i * step : available;
    return shuffle(emitter, vector, LLVMConstNull(LLVMTypeOf(vector)), lanes, width);
}

Value add(Emitter *emitter, Value a, Value b) {
    return LLVMBuildBinOp(emitter->builder, is_real(a) ? LLVMFAdd : LLVMAdd, a, b, "");
}

Value subtract(Emitter *emitter, Value a, Value b) {
    return LLVMBuildBinOp(emitter->builder, is_real(a) ? LLVMFSub : LLVMSub, a, b, "");
}

Value multiply(Emitter *emitter, Value a, Value b) {
    return LLVMBuildBinOp(emitter->builder, is_real(a) ? LLVMFMul : LLVMMul, a, b, "");
}

Value divide(Emitter *emitter, Value a, Value b) {
    return LLVMBuildFDiv(emitter->builder, a, b, "");
}

/* LLVM ends the process on its own fence where a float lives in half of an integer register. */
Value opaque(Emitter *emitter, Value x) {
    const Target *target = emitter->target;
    if (target->has_fpu || target->pointer_bytes == 4) return unary_intrinsic(emitter, "llvm.arithmetic.fence", x);
    Value bits = bits_of(emitter, x);
    return from_bits(emitter, call_assembly(emitter, "", "=r,0", LLVMTypeOf(bits), &bits, 1));
}

bool is_neon32_vector(const Emitter *emitter, Value x) {
    const Target *target = emitter->target;
    return target->architecture == ARCHITECTURE_ARM && target->flushes_vectors && width_of(x) == 4;
}

static bool is_helium_vector(const Emitter *emitter, Value x) {
    return emitter->target->has_helium && width_of(x) > 1;
}

/* This works around a fault in LLVM 19. If it sees that b is the same in every lane, it picks a comparison of Helium
 * (Cortex-M's vector unit) that is true for a NaN. So b is hidden from it. */
static Value order_reals(Emitter *emitter, LLVMRealPredicate predicate, Value a, Value b) {
    return LLVMBuildFCmp(emitter->builder, predicate, a, is_helium_vector(emitter, b) ? opaque(emitter, b) : b, "");
}

Value less(Emitter *emitter, Value a, Value b) {
    return is_real(a) ? order_reals(emitter, LLVMRealOLT, a, b) : LLVMBuildICmp(emitter->builder, LLVMIntSLT, a, b, "");
}

Value at_most(Emitter *emitter, Value a, Value b) {
    return order_reals(emitter, LLVMRealOLE, a, b);
}

Value equal(Emitter *emitter, Value a, Value b) {
    return is_real(a) ? LLVMBuildFCmp(emitter->builder, LLVMRealOEQ, a, b, "")
                      : LLVMBuildICmp(emitter->builder, LLVMIntEQ, a, b, "");
}

/* The same fault spoils Helium's test for NaN. */
Value is_nan(Emitter *emitter, Value x) {
    if (emitter->target->has_fpu && !is_helium_vector(emitter, x))
        return LLVMBuildFCmp(emitter->builder, LLVMRealUNO, x, x, "");
    Value bits = magnitude_bits(emitter, x);
    return less(emitter, pattern(bits, INFINITY_BITS), bits);
}

Value bit_and(Emitter *emitter, Value a, Value b) {
    return LLVMBuildAnd(emitter->builder, a, b, "");
}

Value bit_or(Emitter *emitter, Value a, Value b) {
    return LLVMBuildOr(emitter->builder, a, b, "");
}

Value mask(Emitter *emitter, Value x, int64_t bits) {
    return bit_and(emitter, x, pattern(x, bits));
}

Value shift_left(Emitter *emitter, Value x, int count) {
    return LLVMBuildShl(emitter->builder, x, pattern(x, count), "");
}

Value shift_right(Emitter *emitter, Value x, int count) {
    return LLVMBuildLShr(emitter->builder, x, pattern(x, count), "");
}

Value resize(Emitter *emitter, Value x, int bits) {
    return LLVMBuildIntCast2(emitter->builder, x, integers_like(emitter, bits, x), false, "");
}

Value bits_of(Emitter *emitter, Value x) {
    return LLVMBuildBitCast(emitter->builder, x, integers_like(emitter, 32, x), "");
}

Value from_bits(Emitter *emitter, Value bits) {
    return LLVMBuildBitCast(emitter->builder, bits, floats_like(emitter, bits), "");
}

Value magnitude_bits(Emitter *emitter, Value x) {
    return mask(emitter, bits_of(emitter, x), SIGN_BIT - 1);
}

Value to_real(Emitter *emitter, Value integer) {
    return LLVMBuildSIToFP(emitter->builder, integer, floats_like(emitter, integer), "");
}

Value absolute(Emitter *emitter, Value x) {
    return unary_intrinsic(emitter, "llvm.fabs", x);
}

Value with_sign_of(Emitter *emitter, Value magnitude, Value x) {
    return binary_intrinsic(emitter, "llvm.copysign", magnitude, x);
}

Value clamp_real(Emitter *emitter, Value x, double low, double high) {
    Value raised = v_binary(emitter, SCALAR_MAXIMUM, DTYPE_FLOAT32, x, number(x, low));
    return v_binary(emitter, SCALAR_MINIMUM, DTYPE_FLOAT32, raised, number(x, high));
}

/* It multiplies by two powers, each about half of n, because 2^n alone may be out of float32's range where the result
 * is not. */
Value scale_by_power_of_two(Emitter *emitter, Value x, Value biased_twice) {
    Value first = shift_right(emitter, biased_twice, 1), second = subtract(emitter, biased_twice, first);
    x = multiply(emitter, x, from_bits(emitter, shift_left(emitter, first, FRACTION_BITS)));
    return multiply(emitter, x, from_bits(emitter, shift_left(emitter, second, FRACTION_BITS)));
}

/* A subnormal is its bits, read as an integer, times 2^-149. Converting that integer to a float and lowering the
 * exponent by 149 normalizes it without float arithmetic, which on some targets would flush it to zero. */
Value normalized_bits(Emitter *emitter, Value x) {
    Value bits = magnitude_bits(emitter, x);
    Value lowered = subtract(emitter, bits_of(emitter, to_real(emitter, bits)), pattern(bits, 149 << FRACTION_BITS));
    return v_select(emitter, less(emitter, bits, pattern(bits, IMPLICIT_BIT)), lowered, bits);
}

Value exponent_of(Emitter *emitter, Value bits) {
    return LLVMBuildAShr(emitter->builder, bits, pattern(bits, FRACTION_BITS), "");
}

Value significand_of(Emitter *emitter, Value bits) {
    return bit_or(emitter, mask(emitter, bits, IMPLICIT_BIT - 1), pattern(bits, IMPLICIT_BIT));
}

Value polynomial(Emitter *emitter, Value x, const double *coefficients, int count) {
    Value sum = number(x, coefficients[count - 1]);
    for (int i = count - 2; i >= 0; i--) sum = v_multiply_add(emitter, sum, x, number(x, coefficients[i]));
    return sum;
}
