/* math_exponential.c - exp, log, pow and the S-shaped functions. */
#include <math.h>

#include "codegen/emit/arithmetic.h"
#include "codegen/emit/math.h"

/* A float of this size has no bits after the point, so adding it to a small float rounds that to a whole number n. The
 * low bits of the sum then hold n + 2 * EXPONENT_BIAS, as scale_by_power_of_two wants it. */
#define ROUNDER (0x1.8p23 + 2 * EXPONENT_BIAS)

/* log 2 in two parts. The first is so short that its product with any exponent is exact. */
#define LN2_HIGH 0.693359375
#define LN2_LOW (M_LN2 - LN2_HIGH)

/* exp(x) = 2^n * exp(rest), where rest = x - n log 2 is near zero. `rounded` is n + ROUNDER. */
typedef struct {
    Value rounded, n, rest;
} Reduced;

/* Beyond these, exp is already zero or infinite. At the lower the power of two is itself zero, so the scores that a
 * softmax masks do not underflow, which costs Intel's cores over a hundred cycles each time. */
enum { LOWEST_OPERAND = -176, HIGHEST_OPERAND = 89 };

static const double exp_near_zero[] = {1, 0.999999702, 0.499991506, 0.166676357, 0.0418979302, 0.00829031412};

static Reduced reduce_by_log2(Emitter *emitter, Value x) {
    Value rounded = v_multiply_add(emitter, x, number(x, M_LOG2E), number(x, ROUNDER));
    Value n = subtract(emitter, rounded, number(x, ROUNDER));
    Value rest = v_multiply_add(emitter, n, number(x, -LN2_HIGH), x);
    return (Reduced){rounded, n, v_multiply_add(emitter, n, number(x, -LN2_LOW), rest)};
}

/* The lanes that round to zero are masked off, so these do not underflow either. */
static Value exp_by_scaling(Emitter *emitter, Value x) {
    enum { VANISHING_OPERAND = -104 };
    Value vanishes = less(emitter, x, number(x, VANISHING_OPERAND));
    x = v_binary(emitter, SCALAR_MINIMUM, DTYPE_FLOAT32, x, number(x, HIGHEST_OPERAND));
    Reduced reduced = reduce_by_log2(emitter, x);
    return math_scale_avx512(emitter, POLYNOMIAL(emitter, reduced.rest, exp_near_zero), reduced.n, vanishes);
}

Value math_exp(Emitter *emitter, Value x) {
    if (math_has_avx512(emitter, x)) return exp_by_scaling(emitter, x);
    Reduced reduced = reduce_by_log2(emitter, clamp_real(emitter, x, LOWEST_OPERAND, HIGHEST_OPERAND));
    Value power = POLYNOMIAL(emitter, reduced.rest, exp_near_zero);
    return scale_by_power_of_two(emitter, power, bits_of(emitter, reduced.rounded));
}

/* exp(x) - 1 loses its digits when exp(x) is near 1, which is when n is 0. There the polynomial gives the result
 * directly, and no 1 is ever added or subtracted. */
Value math_expm1(Emitter *emitter, Value x) {
    static const double over_x[] = {1, 0.49999997, 0.166665435, 0.0416672006, 0.008366514, 0.00138825225};
    Reduced reduced = reduce_by_log2(emitter, clamp_real(emitter, x, LOWEST_OPERAND, HIGHEST_OPERAND));
    Value ratio = POLYNOMIAL(emitter, reduced.rest, over_x), one = number(x, 1);
    Value power = v_multiply_add(emitter, reduced.rest, ratio, one);
    Value large = subtract(emitter, scale_by_power_of_two(emitter, power, bits_of(emitter, reduced.rounded)), one);
    Value small = multiply(emitter, x, ratio);
    return v_select(emitter, equal(emitter, reduced.n, number(x, 0)), small, large);
}

/* |x| = fraction * 2^exponent, with the fraction between sqrt(1/2) and sqrt(2). For zero, infinity and NaN the exponent
 * alone is the logarithm. */
typedef struct {
    Value fraction, exponent;
} Split;

static Split split_about_one(Emitter *emitter, Value x) {
    enum { SQRT_HALF_BITS = 0x3f3504f3 };
    Value bits = normalized_bits(emitter, x), raw = magnitude_bits(emitter, x);
    Value n = exponent_of(emitter, subtract(emitter, bits, pattern(bits, SQRT_HALF_BITS)));
    Value fraction = from_bits(emitter, subtract(emitter, bits, shift_left(emitter, n, FRACTION_BITS)));
    Value exponent = to_real(emitter, n), magnitude = absolute(emitter, x);
    exponent = v_select(emitter, less(emitter, raw, pattern(raw, INFINITY_BITS)), exponent, magnitude);
    exponent = v_select(emitter, equal(emitter, raw, pattern(raw, 0)), number(x, -INFINITY), exponent);
    return (Split){fraction, exponent};
}

/* It tests the bits, because Helium takes a negative subnormal for zero when it compares. It is also true of a NaN
 * whose sign bit is set, which does no harm here. */
static Value is_negative(Emitter *emitter, Value x) {
    Value bits = bits_of(emitter, x);
    return LLVMBuildICmp(emitter->builder, LLVMIntUGT, bits, pattern(bits, SIGN_BIT), "");
}

/* log(1 + excess), for the excess of a Split's fraction. */
static Value log_near_one(Emitter *emitter, Value excess) {
    static const double over_x[] = {1,           -0.499999911, 0.333339512, -0.250017554, 0.199620724, -0.165705085,
                                    0.149179757, -0.143075168, 0.0873482972};
    return multiply(emitter, excess, POLYNOMIAL(emitter, excess, over_x));
}

Value math_log(Emitter *emitter, Value x) {
    Split split = split_about_one(emitter, x);
    Value small = log_near_one(emitter, subtract(emitter, split.fraction, number(x, 1)));
    Value result = v_multiply_add(emitter, split.exponent, number(x, M_LN2), small);
    return v_select(emitter, is_negative(emitter, x), number(x, NAN), result);
}

/* log(1 + x) loses the digits of x when 1 + x is near 1, which is when the sum's exponent is 0. There x itself goes
 * into the polynomial, in place of the sum less 1. */
Value math_log1p(Emitter *emitter, Value x) {
    Value sum = add(emitter, x, number(x, 1));
    Split split = split_about_one(emitter, sum);
    Value is_small = equal(emitter, split.exponent, number(x, 0));
    Value excess = v_select(emitter, is_small, x, subtract(emitter, split.fraction, number(x, 1)));
    Value small = log_near_one(emitter, excess);
    Value result = v_select(emitter, is_small, small, v_multiply_add(emitter, split.exponent, number(x, M_LN2), small));
    return v_select(emitter, is_negative(emitter, sum), number(x, NAN), result);
}

static Value to_double(Emitter *emitter, Value x) {
    return LLVMBuildFPExt(emitter->builder, x, vector_type(LLVMDoubleTypeInContext(emitter->llvm), width_of(x)), "");
}

static Value to_float(Emitter *emitter, Value x) {
    return LLVMBuildFPTrunc(emitter->builder, x, floats_like(emitter, x), "");
}

/* log(f) = 2 atanh(s), where s = (f - 1) / (f + 1). */
static Value log2_as_double(Emitter *emitter, Value x) {
    double series[7];
    for (int i = 0; i < COUNT(series); i++) series[i] = 2 * M_LOG2E / (2 * i + 1);
    Split split = split_about_one(emitter, x);
    Value fraction = to_double(emitter, split.fraction), below = subtract(emitter, fraction, number(fraction, 1));
    Value s = divide(emitter, below, add(emitter, fraction, number(fraction, 1)));
    Value sum = POLYNOMIAL(emitter, multiply(emitter, s, s), series);
    return v_multiply_add(emitter, s, sum, to_double(emitter, split.exponent));
}

static Value exp2_of_double(Emitter *emitter, Value z) {
    double series[10] = {1};
    for (int i = 1; i < COUNT(series); i++) series[i] = series[i - 1] * M_LN2 / i;
    /* Hidden, or LLVM would compare the doubles instead, which takes one more of libgcc's helpers. */
    Value rough = opaque(emitter, to_float(emitter, z)), rounded = add(emitter, rough, number(rough, ROUNDER));
    Value rest = subtract(emitter, z, to_double(emitter, subtract(emitter, rounded, number(rough, ROUNDER))));
    Value power = to_float(emitter, POLYNOMIAL(emitter, rest, series));
    Value result = scale_by_power_of_two(emitter, power, bits_of(emitter, rounded));
    result = v_select(emitter, less(emitter, rough, number(rough, -151)), number(rough, 0), result);
    return v_select(emitter, less(emitter, number(rough, 129), rough), number(rough, INFINITY), result);
}

static Value is_whole(Emitter *emitter, Value x) {
    return equal(emitter, x, math_truncate(emitter, x));
}

/* x^y is 2^(y * log2 x). The exponentiation magnifies any error in the logarithm, and users expect 3^5 to be exactly
 * 243, so this is the one function that computes in doubles. */
Value math_power(Emitter *emitter, Value x, Value y) {
    double constant = 0;
    if (is_uniform_constant(emitter, y, &constant) && constant == 2) return multiply(emitter, x, x);
    Value logarithm = log2_as_double(emitter, x);
    Value result = exp2_of_double(emitter, multiply(emitter, logarithm, to_double(emitter, y)));
    Value magnitude = absolute(emitter, x), one = number(x, 1);

    Value whole = is_whole(emitter, y), even = is_whole(emitter, multiply(emitter, y, number(y, 0.5)));
    Value y_bits = magnitude_bits(emitter, y), y_is_zero = equal(emitter, y_bits, pattern(y_bits, 0));
    Value is_unit = bit_and(emitter, whole, equal(emitter, magnitude, one)); /* infinity counts as whole */
    is_unit = bit_or(emitter, bit_or(emitter, is_unit, y_is_zero), equal(emitter, x, one));
    result = v_select(emitter, is_unit, one, result);

    Value of_whole = v_select(emitter, even, result, with_sign_of(emitter, result, x));
    Value is_finite = less(emitter, magnitude, number(x, INFINITY));
    Value is_complex = bit_and(emitter, is_finite, is_negative(emitter, x));
    return v_select(emitter, whole, of_whole, v_select(emitter, is_complex, number(x, NAN), result));
}

/* It needs exp(-x) only within the range of normal numbers, so one power of two will do. At the ends of the clamp that
 * is infinite and zero. The polynomial takes the negated rest, so its odd terms change sign. */
Value math_sigmoid(Emitter *emitter, Value x) {
    double mirrored[COUNT(exp_near_zero)];
    for (int i = 0; i < COUNT(mirrored); i++) mirrored[i] = i % 2 ? -exp_near_zero[i] : exp_near_zero[i];
    x = clamp_real(emitter, x, -HIGHEST_OPERAND, HIGHEST_OPERAND - 1);
    Value rounder = number(x, ROUNDER - EXPONENT_BIAS);
    Value rounded = v_multiply_add(emitter, x, number(x, -M_LOG2E), rounder), n = subtract(emitter, rounded, rounder);
    Value rest = v_multiply_add(emitter, n, number(x, LN2_HIGH), x);
    rest = v_multiply_add(emitter, n, number(x, LN2_LOW), rest);
    Value power = from_bits(emitter, shift_left(emitter, bits_of(emitter, rounded), FRACTION_BITS));
    return divide(emitter, number(x, 1),
                  v_multiply_add(emitter, POLYNOMIAL(emitter, rest, mirrored), power, number(x, 1)));
}

/* GELU is max(x, 0) - |x| * T(|x|), where T is the upper tail of the normal distribution. T is taken as 2 to the power
 * of a polynomial, so nothing cancels however small it is. At `end` the power is 2^-127, whose bits are those of zero.
 */
Value math_gelu(Emitter *emitter, Value x) {
    /* The polynomial's even and odd terms are summed apart, which halves the wait for it. */
    static const double even[] = {-1, -0.458873815, 0.00817039594, 5.21647809e-05, 2.08950437e-08};
    static const double odd[] = {-1.15114591, -0.0533958797, -0.000840183734, -1.69494067e-06};
    static const double exp2_near_zero[] = {1, 0.693146978, 0.240222421, 0.0555073377, 0.00967151302, 0.00132647168};
    const double end = 13;
    Value size = v_binary(emitter, SCALAR_MINIMUM, DTYPE_FLOAT32, absolute(emitter, x), number(x, end));
    Value square = multiply(emitter, size, size), of_even = POLYNOMIAL(emitter, square, even);
    Value exponent = v_multiply_add(emitter, POLYNOMIAL(emitter, square, odd), size, of_even);
    Value rounder = number(x, ROUNDER - EXPONENT_BIAS);
    Value rounded = add(emitter, exponent, rounder);
    Value rest = subtract(emitter, exponent, subtract(emitter, rounded, rounder));
    Value power = from_bits(emitter, shift_left(emitter, bits_of(emitter, rounded), FRACTION_BITS));
    Value loss = multiply(emitter, size, POLYNOMIAL(emitter, rest, exp2_near_zero));
    Value rectified = v_binary(emitter, SCALAR_MAXIMUM, DTYPE_FLOAT32, x, number(x, 0));
    return v_multiply_add(emitter, LLVMBuildFNeg(emitter->builder, loss, ""), power, rectified);
}

Value math_rough(Emitter *emitter, ScalarOp op, Value x) {
    if (math_has_avx512(emitter, x))
        return (op == SCALAR_GELU ? math_tailless_gelu_avx512 : math_rough_sigmoid_avx512)(emitter, x);
    return (op == SCALAR_GELU ? math_gelu : math_sigmoid)(emitter, x);
}

/* An S-shaped function as x * P(x^2) / Q(x^2), where `above` and `below` are the coefficients of P and Q. At `end` the
 * fit has just passed 1. So clamping x to `end`, and the result to 1, gives exactly 1 from there on. */
typedef struct {
    int count;
    double end, above[6], below[6];
} Saturating;

static Value saturate(Emitter *emitter, Value x, const Saturating *fit) {
    x = clamp_real(emitter, x, -fit->end, fit->end);
    Value square = multiply(emitter, x, x), above = polynomial(emitter, square, fit->above, fit->count);
    Value ratio = divide(emitter, above, polynomial(emitter, square, fit->below, fit->count));
    return clamp_real(emitter, multiply(emitter, x, ratio), -1, 1);
}

Value math_tanh(Emitter *emitter, Value x) {
    static const Saturating fit = {
        .count = 5,
        .end = 10,
        .above = {1, 0.134158567, 0.00353707466, 2.12993236e-05, 1.43329446e-08},
        .below = {1, 0.467491835, 0.0260344762, 0.000335376622, 8.1718548e-07},
    };
    return saturate(emitter, x, &fit);
}

Value math_erf(Emitter *emitter, Value x) {
    static const Saturating fit = {
        .count = 6,
        .end = 4.25,
        .above = {1.12837923, 0.189158097, 0.0526015311, 0.00371648604, 0.000284563517, 2.07044377e-06},
        .below = {1, 0.500969946, 0.11360918, 0.0148708643, 0.00115204114, 3.82847393e-05},
    };
    return saturate(emitter, x, &fit);
}
