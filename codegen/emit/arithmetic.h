/* arithmetic.h - shorthand for the files of this folder, so that their formulas read as formulas.
 * Operations take floats or integers, scalars or vectors, and tell which from the value. */
#ifndef AMPC_CODEGEN_EMIT_ARITHMETIC_H
#define AMPC_CODEGEN_EMIT_ARITHMETIC_H

#include "codegen/emit/vector.h"

#define SIGN_BIT INT64_C(0x80000000)
#define INFINITY_BITS 0x7f800000
#define NAN_BITS 0x7fc00000
enum { FRACTION_BITS = 23, IMPLICIT_BIT = 1 << FRACTION_BITS, EXPONENT_BIAS = 127 };

LLVMAttributeRef attribute_named(Emitter *emitter, const char *name);

LLVMTypeRef index_type(Emitter *emitter);
LLVMTypeRef vector_type(LLVMTypeRef element, int width);
LLVMTypeRef register_type(Emitter *emitter, Dtype dtype, int width);
LLVMTypeRef element_type(Value value);
int width_of(Value value);
bool is_real(Value value);

/* Types with as many lanes as `like`. */
LLVMTypeRef integers_like(Emitter *emitter, int bits, Value like);
LLVMTypeRef floats_like(Emitter *emitter, Value like);

/* Constants with the type and the width of `like`: a float with a value, and an integer with a pattern of bits. They
 * emit no instruction, so an argument list may hold any number of them. */
Value number(Value like, double value);
Value pattern(Value like, int64_t bits);
bool is_uniform_constant(Emitter *emitter, Value x, double *value); /* whether it is one float in every lane */

/* Calls one of LLVM's intrinsics. Many of them exist for several types, which are part of their full names, and
 * `overloads` are those types. */
Value call_intrinsic(Emitter *emitter, const char *name, LLVMTypeRef *overloads, int overload_count,
                     const Value *arguments, int count);
Value unary_intrinsic(Emitter *emitter, const char *name, Value x);
Value binary_intrinsic(Emitter *emitter, const char *name, Value a, Value b);

/* Inline assembly, with LLVM's constraints. LLVM may move or drop it as it would arithmetic, unless
 * the constraints name memory: it then keeps its place among the loads and stores. */
Value call_assembly(Emitter *emitter, const char *text, const char *constraints, LLVMTypeRef result,
                    const Value *arguments, int count);

/* Returns the same floats, but hides from LLVM where they came from. That stops a rewrite which would be wrong or would
 * crash it. */
Value opaque(Emitter *emitter, Value x);

/* Whether it has four lanes, on a 32-bit Arm with NEON. */
bool is_neon32_vector(const Emitter *emitter, Value x);

/* Lane i of the result is lane lanes[i] of a and b laid end to end. */
Value shuffle(Emitter *emitter, Value a, Value b, const int *lanes, int width);

/* Lane i of the result is lane first + i * step of the vector, or zero past its end. */
Value take_lanes(Emitter *emitter, Value vector, int first, int step, int width);

Value add(Emitter *emitter, Value a, Value b);
Value subtract(Emitter *emitter, Value a, Value b);
Value multiply(Emitter *emitter, Value a, Value b);
Value divide(Emitter *emitter, Value a, Value b); /* floats */

/* Floats compare false with a NaN; integers are signed. */
Value less(Emitter *emitter, Value a, Value b);
Value at_most(Emitter *emitter, Value a, Value b); /* floats */
Value equal(Emitter *emitter, Value a, Value b);
Value is_nan(Emitter *emitter, Value x);

Value bit_and(Emitter *emitter, Value a, Value b);
Value bit_or(Emitter *emitter, Value a, Value b);
Value mask(Emitter *emitter, Value x, int64_t bits);
Value shift_left(Emitter *emitter, Value x, int count);
Value shift_right(Emitter *emitter, Value x, int count); /* unsigned */
Value resize(Emitter *emitter, Value x, int bits);       /* zero-extends or truncates */

Value bits_of(Emitter *emitter, Value x); /* of a float32 */
Value from_bits(Emitter *emitter, Value bits);
Value magnitude_bits(Emitter *emitter, Value x);
Value to_real(Emitter *emitter, Value integer); /* signed */
Value absolute(Emitter *emitter, Value x);
Value with_sign_of(Emitter *emitter, Value magnitude, Value x);
Value clamp_real(Emitter *emitter, Value x, double low, double high); /* a NaN passes */

/* x * 2^n. Each lane of `biased_twice` holds n + 2 * EXPONENT_BIAS in its low ten bits; its other bits are ignored. */
Value scale_by_power_of_two(Emitter *emitter, Value x, Value biased_twice);

/* The first gives the bits of |x|. A subnormal gets the bits that it would have as a normal number if exponents could
 * be zero or negative, so that callers need no special case. The other two take such bits apart. */
Value normalized_bits(Emitter *emitter, Value x);
Value exponent_of(Emitter *emitter, Value bits);    /* biased */
Value significand_of(Emitter *emitter, Value bits); /* with its implicit bit */

/* coefficients[0] + coefficients[1] * x + coefficients[2] * x^2, and so on. */
Value polynomial(Emitter *emitter, Value x, const double *coefficients, int count);
#define POLYNOMIAL(emitter, x, coefficients) polynomial(emitter, x, coefficients, COUNT(coefficients))

#endif
