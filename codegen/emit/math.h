/* math.h - libm's functions of float32, as vector code that calls nothing. Without fused multiply-adds each gives the
 * same bits on every target. scripts/fit_math.py derives the coefficients. */
#ifndef AMPC_CODEGEN_EMIT_MATH_H
#define AMPC_CODEGEN_EMIT_MATH_H

#include "codegen/emit/vector.h"

/* math_exact.c: correctly rounded. */
Value math_floor(Emitter *emitter, Value x);
Value math_ceiling(Emitter *emitter, Value x);
Value math_truncate(Emitter *emitter, Value x);
Value math_round(Emitter *emitter, Value x);
Value math_sqrt(Emitter *emitter, Value x);
Value math_remainder(Emitter *emitter, Value x, Value y);

/* math_exponential.c */
Value math_exp(Emitter *emitter, Value x);
Value math_log(Emitter *emitter, Value x);
Value math_expm1(Emitter *emitter, Value x);
Value math_log1p(Emitter *emitter, Value x);
Value math_power(Emitter *emitter, Value x, Value y);
Value math_sigmoid(Emitter *emitter, Value x);
Value math_gelu(Emitter *emitter, Value x);
Value math_tanh(Emitter *emitter, Value x);
Value math_erf(Emitter *emitter, Value x);

/* A sigmoid with a relative error of 2e-4, or a GELU with an error of 6e-7 times its operand, where that is faster. */
Value math_rough(Emitter *emitter, ScalarOp op, Value x);

/* math_avx512.c: only for a value of which the first is true. */
bool math_has_avx512(const Emitter *emitter, Value x);
Value math_scale_avx512(Emitter *emitter, Value x, Value exponent,
                        Value zeros); /* x * 2^exponent, but 0 in those lanes */
Value math_rough_sigmoid_avx512(Emitter *emitter, Value x);
Value math_tailless_gelu_avx512(Emitter *emitter, Value x);

/* math_trigonometric.c */
Value math_sin(Emitter *emitter, Value x);
Value math_cos(Emitter *emitter, Value x);
Value math_atan(Emitter *emitter, Value x);

/* math_integer.c: exact. */
Value math_shift_left(Emitter *emitter, Value x, Value count);
Value math_shift_right(Emitter *emitter, bool is_signed, Value x, Value count);
Value math_multiply_high(Emitter *emitter, Value a, Value b);
Value math_rounding_shift(Emitter *emitter, Value x, Value count);
Value math_multiply_upper(Emitter *emitter, Value a, Value b);
Value math_add_fraction(Emitter *emitter, Value x, Value fraction);
Value math_nearest_shift(Emitter *emitter, Value x, Value exponent);

#endif
