/* requantize.c - where a form meets a quantize: take its integers to the new scale and zero point, and clamp them. */
#include "ir/integers/pass.h"

#include "ir/extent.h"

#include <math.h>

enum {
    TFLITE_WIDE_BITS = 15, /* of the multiplier of a 64-bit sum */
    STEP_BITS = 5,         /* a unit of the integers that are rescaled is at most a step over 2^(this - 1) */
    MOST_DEPTH = 12        /* of the primitives through which a quantize is moved towards its forms */
};

#define WIDE_REACH 0x1p46 /* of a 64-bit sum, which leaves room for its multiplier */

typedef struct {
    Numbers *scale, *zero;
    Dtype dtype;
    IntegerRange range;
    QuantizeRounding rounding;
} Destination;

static double round_single(double x) {
    return roundf((float)x);
}

static bool uses_floats(const Pass *pass, const Destination *to) {
    return pass->rescaling == RESCALE_IN_FLOAT && to->rounding == QUANTIZE_TIES_EVEN;
}

/* The integers that real numbers become. */
static Numbers *quantize_numbers(Pass *pass, Numbers *values, const Destination *to) {
    Builder *known = pass->known;
    Numbers *steps = build_convert(known, numbers_apply(known, SCALAR_DIVIDE, values, to->scale), DTYPE_FLOAT32);
    steps = numbers_map(known, to->rounding == QUANTIZE_TIES_EVEN ? nearbyint : round_single, steps);
    steps = numbers_with(known, SCALAR_MAXIMUM, numbers_apply(known, SCALAR_ADD, steps, to->zero),
                         (double)to->range.lowest);
    return numbers_with(known, SCALAR_MINIMUM, steps, (double)to->range.highest);
}

/* Applies the form's clamp and the destination's range. A bound that converting y enforces anyway is left out.
 * Floats are rounded last, since vectors round and convert in one instruction. */
static Primitive *finish(Pass *pass, Primitive *y, const Scaled *x, const Destination *to) {
    Numbers *low = quantize_numbers(pass, one_number(pass->known, x->low), to);
    Numbers *high = quantize_numbers(pass, one_number(pass->known, x->high), to);
    IntegerRange own = integer_range(dtypes[y->type.dtype].is_float ? to->dtype : y->type.dtype, 0);
    if (numbers_extremes(low).most > (double)own.lowest) y = apply_numbers(pass, SCALAR_MAXIMUM, y, low);
    if (numbers_extremes(high).least < (double)own.highest) y = apply_numbers(pass, SCALAR_MINIMUM, y, high);
    if (dtypes[y->type.dtype].is_float) y = build_unary(pass->builder, SCALAR_ROUND, y);
    return build_convert(pass->builder, y, to->dtype);
}

static Primitive *shift_zero_point(Pass *pass, const Scaled *x, const Destination *to) {
    Numbers *shift = numbers_apply(pass->known, SCALAR_SUBTRACT, to->zero, x->zero);
    if (numbers_are(shift, 0) && x->integers->type.dtype == to->dtype) return x->integers;
    bool fits = x->reach + numbers_magnitude(to->zero) <= INT32_REACH && to->range.highest <= INT32_MAX;
    return add_numbers(pass, build_convert(pass->builder, x->integers, fits ? DTYPE_INT32 : DTYPE_INT64), shift);
}

/* The zero joins the bias, unless it is so many steps that a float32 would lose the fractions beside it. */
static Primitive *rescale_in_float(Pass *pass, const Scaled *x, Numbers *multiplier, const Destination *to) {
    Builder *known = pass->known;
    Numbers *bias =
        numbers_apply(known, SCALAR_ADD, numbers_apply(known, SCALAR_DIVIDE, x->offset, to->scale), to->zero);
    Numbers *zero = numbers_apply(known, SCALAR_MULTIPLY, x->zero, multiplier);
    Primitive *y = x->integers;
    if (numbers_magnitude(zero) < 0x1p18)
        bias = numbers_apply(known, SCALAR_SUBTRACT, bias, zero);
    else
        y = scaled_centered(pass, x, x->reach < INT32_REACH ? DTYPE_INT32 : DTYPE_INT64);
    y = apply_numbers(pass, SCALAR_MULTIPLY, build_convert(pass->builder, y, DTYPE_FLOAT32), multiplier);
    return add_numbers(pass, y, bias);
}

/* TensorFlow Lite averages the integers with their zero point in them, so that is where its ties turn. NULL unless the
 * multiplier is one over a count. */
static Primitive *average(Pass *pass, const Scaled *x, Numbers *multiplier, const Destination *to) {
    Builder *known = pass->known, *builder = pass->builder;
    if (numbers_extremes(multiplier).least <= 0) return NULL;
    Numbers *counts = numbers_map(known, round, numbers_apply(known, SCALAR_DIVIDE, one_number(known, 1), multiplier));
    Extremes ratio = numbers_extremes(numbers_apply(known, SCALAR_MULTIPLY, counts, multiplier));
    double reach = x->reach + numbers_magnitude(counts) * (numbers_magnitude(to->zero) + 1);
    if (ratio.least < 1 - 1e-5 || ratio.most > 1 + 1e-5 || reach > INT32_MAX || !numbers_are(x->offset, 0)) return NULL;
    /* Where the counts vary, near the borders, there is one for each position, so they are stored small. */
    Dtype stored = numbers_magnitude(counts) <= INT8_MAX ? DTYPE_INT8 : DTYPE_INT32;
    Primitive *count = numbers_constant(builder, known, counts, stored);
    count = build_convert(builder, numbers_are_uniform(counts) ? count : build_held(builder, count), DTYPE_INT32);
    Primitive *zeros = apply_numbers(pass, SCALAR_MULTIPLY, count, to->zero);
    Primitive *sum = build_binary(builder, SCALAR_ADD, scaled_centered(pass, x, DTYPE_INT32), zeros);
    Primitive *half = with_number(builder, SCALAR_SHIFT_RIGHT, count, 1),
              *is_negative = with_number(builder, SCALAR_LESS, sum, 0);
    Primitive *nudge = build_select(builder, is_negative, build_unary(builder, SCALAR_NEGATE, half), half);
    return build_binary(builder, SCALAR_DIVIDE, build_binary(builder, SCALAR_ADD, sum, nudge), count);
}

/* An offset, as a bias that is added to the integers before they are rescaled and whole steps that are added after. */
typedef struct {
    Numbers *bias, *steps;
} SplitOffset;

static double zero_for_nan(double x) {
    return isnan(x) ? 0 : x;
}

/* A channel has steps only if all its offset would be a bias beyond `room`, as where its scale is next to nothing. */
static SplitOffset split_offset(Pass *pass, const Scaled *x, const Destination *to, double room) {
    Builder *known = pass->known;
    Numbers *bias = numbers_map(known, zero_for_nan, numbers_apply(known, SCALAR_DIVIDE, x->offset, x->scale));
    Numbers *steps = numbers_map(known, round, numbers_apply(known, SCALAR_DIVIDE, x->offset, to->scale));
    Numbers *overflows = numbers_apply(known, SCALAR_LESS, one_number(known, room), numbers_map(known, fabs, bias));
    steps = numbers_apply(known, SCALAR_MULTIPLY, steps, overflows);
    Numbers *rest =
        numbers_apply(known, SCALAR_SUBTRACT, x->offset, numbers_apply(known, SCALAR_MULTIPLY, steps, to->scale));
    bias = numbers_map(known, zero_for_nan, numbers_apply(known, SCALAR_DIVIDE, rest, x->scale));
    bias = numbers_with(known, SCALAR_MINIMUM, numbers_with(known, SCALAR_MAXIMUM, bias, -room), room);
    return (SplitOffset){numbers_map(known, round, bias), steps};
}

static double fraction_of(double x) {
    return isfinite(x) ? x - round(x) : 0;
}

/* How many bits the integers need below their own, so that neither rounding the bias nor the first of the multiplier's
 * two roundings costs a noticeable part of a step. TensorFlow Lite adds none, and its biases are whole. */
static int guard_bits(Pass *pass, const Scaled *x, const Destination *to) {
    Builder *known = pass->known;
    Numbers *fractions = numbers_map(known, fraction_of, numbers_apply(known, SCALAR_DIVIDE, x->offset, x->scale));
    if (to->rounding >= QUANTIZE_TFLITE && numbers_magnitude(fractions) < 1e-5) return 0;
    double multiplier = numbers_magnitude(numbers_apply(known, SCALAR_DIVIDE, x->scale, to->scale));
    return multiplier > 0 ? (int)clamp((int64_t)ilogb(multiplier) + STEP_BITS, 0, 30) : 0;
}

static Scaled with_guard_bits(Pass *pass, const Scaled *x, int bits) {
    Scaled finer = *x;
    finer.reach = ldexp(x->reach, bits);
    Primitive *centered = scaled_centered(pass, x, finer.reach > INT32_REACH ? DTYPE_INT64 : DTYPE_INT32);
    finer.integers = with_number(pass->builder, SCALAR_SHIFT_LEFT, centered, bits);
    finer.zero = one_number(pass->known, 0);
    finer.scale = numbers_with(pass->known, SCALAR_DIVIDE, x->scale, ldexp(1, bits));
    return finer;
}

/* Sums of up to 32 bits are rescaled in 32, and the rest in 64. NULL if the numbers are too large for either. */
static Primitive *rescale_in_integers(Pass *pass, Scaled x, const Destination *to) {
    Builder *known = pass->known;
    int guard = guard_bits(pass, &x, to);
    if (guard) x = with_guard_bits(pass, &x, guard);
    Numbers *multiplier = numbers_apply(known, SCALAR_DIVIDE, x.scale, to->scale);
    bool is_wide =
        to->rounding == QUANTIZE_TFLITE_WIDE || x.reach > INT32_REACH / (guard ? 2 : 1) || dtypes[to->dtype].bytes > 2;
    double room = is_wide ? fmax(x.reach, INT32_REACH) : fmax(INT32_MAX - x.reach, 0);
    SplitOffset offset = split_offset(pass, &x, to, to->rounding == QUANTIZE_TFLITE_WIDE ? WIDE_REACH - x.reach : room);
    double reach = x.reach + numbers_magnitude(offset.bias);
    if (x.reach > WIDE_REACH || reach > 2 * WIDE_REACH || numbers_magnitude(offset.steps) > 0x1p24) return NULL;

    Primitive *y = build_convert(pass->builder, x.integers, is_wide ? DTYPE_INT64 : DTYPE_INT32);
    y = add_numbers(pass, y, numbers_apply(known, SCALAR_SUBTRACT, offset.bias, x.zero));
    if (is_wide) {
        int bits = (int)minimum(60 - ilogb(reach + 1), 31);
        y = multiply_wide(pass, y, multiplier, to->rounding == QUANTIZE_TFLITE_WIDE ? TFLITE_WIDE_BITS : bits);
    } else if (numbers_magnitude(multiplier) * reach > 0x1p30) {
        /* So large a result must be clamped before its zero point is added, or the addition could wrap. */
        y = with_number(pass->builder, SCALAR_MAXIMUM, multiply_fixed(pass, y, reach, multiplier), -0x1p30);
        y = with_number(pass->builder, SCALAR_MINIMUM, y, 0x1p30);
    } else if (x.divisor > 1 && numbers_are_uniform(multiplier)) {
        y = multiply_fixed_over(pass, y, first_number(multiplier) * (double)x.divisor, x.divisor);
    } else {
        y = multiply_fixed(pass, y, reach, multiplier);
    }
    return y ? add_numbers(pass, y, numbers_apply(known, SCALAR_ADD, to->zero, offset.steps)) : NULL;
}

static Primitive *rescale(Pass *pass, const Scaled *x, const Destination *to) {
    if (!numbers_stay_few((Numbers *[]){x->scale, x->zero, x->offset, to->scale, to->zero}, 5)) return NULL;
    Numbers *multiplier = numbers_apply(pass->known, SCALAR_DIVIDE, x->scale, to->scale);
    Primitive *y = NULL;
    if (numbers_are(multiplier, 1) && numbers_are(x->offset, 0))
        y = shift_zero_point(pass, x, to);
    else if (uses_floats(pass, to))
        y = rescale_in_float(pass, x, multiplier, to);
    else if (to->rounding == QUANTIZE_TFLITE_POOL)
        y = average(pass, x, multiplier, to);
    if (!y) y = rescale_in_integers(pass, *x, to);
    return y ? finish(pass, y, x, to) : NULL;
}

/* Values that are interpolated are not rounded first. They are limited only to twice the range, so that the bend where
 * the function saturates lies outside it. */
static Primitive *tabulated(Pass *pass, const Primitive *old, const Destination *to) {
    Builder *known = pass->known;
    Primitive *argument = pass->rebuilt[old->index].argument;
    Numbers *values = table_of_function(pass, old);
    if (dtypes[argument->type.dtype].bytes == 1)
        return through_table(pass, argument, quantize_numbers(pass, values, to), to->dtype);
    double low = (double)to->range.lowest, high = (double)to->range.highest, margin = (high - low) / 2;
    values = numbers_apply(known, SCALAR_ADD, numbers_apply(known, SCALAR_DIVIDE, values, to->scale), to->zero);
    values =
        numbers_with(known, SCALAR_MINIMUM, numbers_with(known, SCALAR_MAXIMUM, values, low - margin), high + margin);
    Primitive *y = through_table(pass, argument, numbers_map(known, zero_for_nan, values), to->dtype);
    return y ? finish(pass, y, &(Scaled){.low = -INFINITY, .high = INFINITY}, to) : NULL;
}

/* Where floats do the arithmetic of a quantized operator, a step's worth of error is allowed, so a multiplication
 * serves in place of the division. */
static Primitive *through_floats(Pass *pass, const Primitive *old, const Destination *to) {
    Scaled bounds = {.low = -INFINITY, .high = INFINITY};
    old = inside_clamps(pass, old, &bounds.low, &bounds.high);
    Numbers *reciprocal = numbers_apply(pass->known, SCALAR_DIVIDE, one_number(pass->known, 1), to->scale);
    return finish(pass, linear_in_floats(pass, old, reciprocal, to->zero), &bounds, to);
}

/* Whether the primitive only picks among its float operands by position or order, so that they may be quantized first.
 */
static bool only_picks(const Primitive *old) {
    switch (old->kind) {
    case PRIMITIVE_VIEW:
    case PRIMITIVE_RESHAPE:
    case PRIMITIVE_CONCATENATE:
    case PRIMITIVE_GATHER: return true;
    case PRIMITIVE_SCATTER: return old->combiner == COMBINE_REPLACE;
    case PRIMITIVE_POOL:
    case PRIMITIVE_REDUCE: return old->combiner == COMBINE_MAXIMUM || old->combiner == COMBINE_MINIMUM;
    case PRIMITIVE_MAP: return old->op == SCALAR_SELECT || old->op == SCALAR_MAXIMUM || old->op == SCALAR_MINIMUM;
    default: return false;
    }
}

static Primitive *quantized(Pass *pass, const Primitive *old, const Destination *to, int depth);

static Primitive *through_operands(Pass *pass, const Primitive *old, const Destination *to, int depth) {
    Primitive **operands = NEW_ARRAY(pass->context, Primitive *, old->operand_count);
    for (int i = 0; i < old->operand_count; i++) {
        const Primitive *operand = old->operands[i];
        operands[i] =
            dtypes[operand->type.dtype].is_float ? quantized(pass, operand, to, depth + 1) : plain_of(pass, operand);
        if (!operands[i]) return NULL;
    }
    const Node *quantize = pass->builder->node;
    if (old->kind == PRIMITIVE_GATHER && type_extent(&old->operands[0]->type, old->axis))
        pass->builder->node = old->node; /* no other may look up along a run-time length */
    Primitive *picked = build_again(pass->builder, old, operands, to->dtype);
    pass->builder->node = quantize;
    return picked;
}

/* An old float primitive's value at the destination, or NULL if no integers lead there. */
static Primitive *quantized(Pass *pass, const Primitive *old, const Destination *to, int depth) {
    const Rebuilt *rebuilt = &pass->rebuilt[old->index];
    const Scaled *x = scaled_of(pass, old);
    bool is_uniform = numbers_are_uniform(to->scale) && numbers_are_uniform(to->zero);
    if (old->constant) {
        Numbers *integers = quantize_numbers(pass, constant_of(pass, old), to);
        return broadcast_to(pass->builder, numbers_constant(pass->builder, pass->known, integers, to->dtype),
                            &old->type);
    }
    bool is_tabulated = rebuilt->argument && is_uniform;
    if (uses_floats(pass, to) && (x ? x->is_emulated : is_tabulated)) return through_floats(pass, old, to);
    Primitive *found = is_tabulated && (!x || x->is_rounded) ? tabulated(pass, old, to) : NULL;
    if (found) return found;
    if (x) return rescale(pass, x, to);
    bool may_move =
        is_uniform && rebuilt->readers == 1 && depth < MOST_DEPTH && old->node->region == pass->builder->node->region;
    /* A quantize that the rewrite added need not divide exactly, whatever it reads. */
    bool is_loose = uses_floats(pass, to) && pass->builder->node->relaxable;
    if (may_move && only_picks(old) && !(is_loose && old->kind == PRIMITIVE_MAP))
        return through_operands(pass, old, to, depth);
    return is_loose ? through_floats(pass, old, to) : NULL;
}

Primitive *quantize_integers(Pass *pass, const Primitive *old) {
    const Coding *coding = old->coding;
    Destination to = {.dtype = old->type.dtype, integer_range(old->type.dtype, coding->bits), coding->rounding};
    to.scale = constant_of(pass, coding->scale);
    to.zero = constant_of(pass, coding->zero_point);
    if (!to.scale || !to.zero || dtypes[to.dtype].bytes > 4 || pass->rebuilt[old->index].waiting) return NULL;
    if (numbers_are_uniform(to.scale)) to.scale = one_number(pass->known, first_number(to.scale));
    if (numbers_are_uniform(to.zero)) to.zero = one_number(pass->known, first_number(to.zero));
    return quantized(pass, coding->source, &to, 0);
}
