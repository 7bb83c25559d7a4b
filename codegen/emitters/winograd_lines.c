/* winograd_lines.c - the transforms, worked out from the points by Lagrange's formula.
 * The weights are a polynomial, which is evaluated at each point. The inputs are combined by the coefficients of the
 * polynomial that is zero at all the other points. That polynomial's value at its own point divides the sums.
 * The points p and -p share their work: their two results are e + p * o and e - p * o, where e comes from the even
 * powers and o from the odd. */
#include "codegen/emitters/winograd_lines.h"

#include <math.h>

enum { ALL_PAIRS = -1 };

static int pair_count(const WinogradAxis *axis) {
    return axis->points / 2 - 1;
}

static double point_of(const WinogradAxis *axis, int pair) {
    return winograd_points(axis->points)->pairs[pair];
}

/* Unlike pow, it gives the same bits with every C library. */
static double power(double base, int exponent) {
    double result = 1;
    while (exponent--) result *= base;
    return result;
}

/* In powers of x squared, from the lowest. */
typedef struct {
    double coefficients[MOST_PAIRS + 1];
    int count;
} EvenPolynomial;

/* The one that is zero at every pair but `left_out`, and whose highest coefficient is 1. */
static EvenPolynomial vanishing_polynomial(const WinogradAxis *axis, int left_out) {
    EvenPolynomial result = {{1}, 1};
    for (int pair = 0; pair < pair_count(axis); pair++) {
        if (pair == left_out) continue;
        double square = power(point_of(axis, pair), 2);
        for (int i = result.count++; i >= 0; i--)
            result.coefficients[i] = (i ? result.coefficients[i - 1] : 0) - square * result.coefficients[i];
    }
    return result;
}

static double divisor_of(const WinogradAxis *axis, int own) {
    double square = power(point_of(axis, own), 2), divisor = 2 * square;
    for (int pair = 0; pair < pair_count(axis); pair++)
        if (pair != own) divisor *= square - power(point_of(axis, pair), 2);
    return divisor;
}

/* sum + factor * x, where a sum of NULL is nothing yet. */
static Value add_multiple(Emitter *emitter, Value sum, double factor, Value x) {
    if (!sum && factor == 1) return x;
    if (sum && fabs(factor) == 1)
        return v_binary(emitter, factor > 0 ? SCALAR_ADD : SCALAR_SUBTRACT, DTYPE_FLOAT32, sum, x);
    Value constant = v_constant(emitter, DTYPE_FLOAT32, (Scalar){.real = (float)factor}, emitter->target->lanes);
    return sum ? v_multiply_add(emitter, x, constant, sum)
               : v_binary(emitter, SCALAR_MULTIPLY, DTYPE_FLOAT32, x, constant);
}

static Value combine_every_other(Emitter *emitter, const EvenPolynomial *polynomial, const Value *values) {
    Value sum = NULL;
    for (int64_t i = polynomial->count - 1; i >= 0; i--)
        sum = add_multiple(emitter, sum, polynomial->coefficients[i], values[2 * i]);
    return sum;
}

static void give_pair(Emitter *emitter, const WinogradAxis *axis, int pair, const Value halves[2], Value *out) {
    out[2 * pair + 1] = add_multiple(emitter, halves[0], point_of(axis, pair), halves[1]);
    out[2 * pair + 2] = add_multiple(emitter, halves[0], -point_of(axis, pair), halves[1]);
}

void transform_input_line(Emitter *emitter, const WinogradAxis *axis, const Value *in, Value *out) {
    out[0] = in[0];
    if (axis->points == 1) return;
    for (int pair = 0; pair < pair_count(axis); pair++) {
        EvenPolynomial others = vanishing_polynomial(axis, pair);
        Value halves[2];
        for (int odd = 0; odd < 2; odd++) halves[odd] = combine_every_other(emitter, &others, in + 2 - odd);
        give_pair(emitter, axis, pair, halves, out);
    }
    EvenPolynomial all = vanishing_polynomial(axis, ALL_PAIRS);
    out[0] = combine_every_other(emitter, &all, in);
    out[axis->points - 1] = combine_every_other(emitter, &all, in + 1);
}

void transform_weight_line(Emitter *emitter, const WinogradAxis *axis, const Value *in, Value *out) {
    for (int pair = 0; pair < pair_count(axis); pair++) {
        Value halves[2] = {NULL, NULL};
        for (int tap = 0; tap < axis->taps; tap++)
            halves[tap % 2] =
                add_multiple(emitter, halves[tap % 2], power(point_of(axis, pair), tap - tap % 2), in[tap]);
        give_pair(emitter, axis, pair, halves, out);
    }
    out[0] = in[0];
    out[axis->points - 1] = in[axis->taps - 1];
}

void transform_sum_line(Emitter *emitter, const WinogradAxis *axis, const Value *in, Value *out) {
    for (int i = 0; i < axis->outputs; i++) out[i] = i == axis->outputs - 1 ? in[axis->points - 1] : NULL;
    if (axis->points == 1) return;
    out[0] = add_multiple(emitter, NULL, 1 / vanishing_polynomial(axis, ALL_PAIRS).coefficients[0], in[0]);
    for (int pair = 0; pair < pair_count(axis); pair++) {
        Value halves[2];
        for (int odd = 0; odd < 2; odd++)
            halves[odd] = add_multiple(emitter, in[2 * pair + 1], odd ? -1 : 1, in[2 * pair + 2]);
        for (int i = 0; i < axis->outputs; i++)
            out[i] =
                add_multiple(emitter, out[i], power(point_of(axis, pair), i) / divisor_of(axis, pair), halves[i % 2]);
    }
}
