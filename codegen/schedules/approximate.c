/* approximate.c - let an activation be computed no more exactly than what surrounds it can show.
 * Exporters spell GELU out as x * (1 + erf(x / sqrt(2))) / 2. That takes two divisions, and its sum cancels, so it has
 * only an absolute accuracy. A sigmoid that the rewrite narrowed, and that is only multiplied on its way to a bfloat16,
 * loses all but eight bits there. Both get a function that is marked as rough (math_rough).
 * Two divisions by a constant, in attention and in hard swish, become multiplications. */
#include <math.h>

#include "codegen/schedules/scheduler.h"

static bool applies(const Term *term, ScalarOp op) {
    return term->kind == TERM_APPLY && term->op == op && term->dtype == DTYPE_FLOAT32;
}

/* To within the digits that exporters give. */
static bool is_about(const Term *term, double value) {
    return term->kind == TERM_NUMBER && term->dtype == DTYPE_FLOAT32 && fabs(term->number.real / value - 1) < 2e-7;
}

/* The other operand, if the term applies the operation to this number; else NULL. */
static const Term *beside_number(const Term *term, ScalarOp op, double value) {
    if (!term || !applies(term, op)) return NULL;
    if (is_about(term->operands[1], value)) return term->operands[0];
    return op != SCALAR_DIVIDE && is_about(term->operands[0], value) ? term->operands[1] : NULL;
}

static const Term *scaled_by(const Term *term, double factor) {
    const Term *multiplied = beside_number(term, SCALAR_MULTIPLY, factor);
    return multiplied ? multiplied : beside_number(term, SCALAR_DIVIDE, 1 / factor);
}

/* The x of erf(x / sqrt(2)), or NULL. */
static const Term *erf_operand(const Term *term) {
    return term && applies(term, SCALAR_ERF) ? scaled_by(term->operands[0], M_SQRT1_2) : NULL;
}

/* The x of (1 + erf(x / sqrt(2))) / 2, or with `is_halved` false of twice that; else NULL. */
static const Term *distribution_operand(const Term *term, bool is_halved) {
    if (!is_halved) return erf_operand(beside_number(term, SCALAR_ADD, 1));
    const Term *x = distribution_operand(scaled_by(term, 0.5), false);
    return x ? x : erf_operand(scaled_by(beside_number(term, SCALAR_ADD, 0.5), 0.5));
}

/* The x whose GELU the term is, wherever it takes the half; else NULL. */
static const Term *gelu_operand(const Term *term) {
    const Term *whole = scaled_by(term, 0.5), *product = whole ? whole : term;
    for (int side = 0; side < 2 && applies(product, SCALAR_MULTIPLY); side++) {
        const Term *factor = product->operands[side], *other = product->operands[!side];
        if (distribution_operand(other, !whole) == factor) return factor;
        const Term *x = whole ? NULL : distribution_operand(other, false);
        if (x && scaled_by(factor, 0.5) == x) return x;
    }
    return NULL;
}

/* Without a product there is just one rounding, which a rough value would sometimes turn the wrong way. */
static bool is_factor_of_bfloat16(const Expression *expression, const Term *term) {
    const Term *end = term;
    do end = expression_only_reader(expression, end);
    while (end && applies(end, SCALAR_MULTIPLY));
    return end == expression_root(expression) && end->kind == TERM_STORE && end->operands[0] != term &&
           end->access.buffer->dtype == DTYPE_BFLOAT16;
}

/* A replacement no longer matches, but it moves the other terms, so the search starts again after each. */
static void approximate_expression(Context *context, Expression *expression) {
    for (int i = 0; i < expression->count; i++) {
        const Term *term = &expression->terms[i];
        Term rough = {TERM_APPLY, DTYPE_FLOAT32, SCALAR_GELU, .operands = {gelu_operand(term)}};
        if (applies(term, SCALAR_SIGMOID) && term->relaxable && !term->number.integer &&
            is_factor_of_bfloat16(expression, term))
            rough = *term;
        if (!rough.operands[0]) continue;
        rough.number.integer = true;
        *expression = expression_replace(context, expression, term, &rough);
        i = -1;
    }
}

/* Attention divides its scores by the root of their depth. If that is no whole number, no quotient is exact anyway. */
static void multiply_scores(Context *context, Kernel *kernel) {
    double root = sqrt((double)kernel_channels(kernel));
    const Term *sum = kernel_sum(kernel), *quotient = expression_only_reader(&kernel->result, sum);
    if (root == floor(root) || beside_number(quotient, SCALAR_DIVIDE, root) != sum) return;
    const Term *factor =
        term_number(context, DTYPE_FLOAT32, (Scalar){.real = (float)(1 / quotient->operands[1]->number.real)});
    kernel->result =
        expression_replace(context, &kernel->result, quotient, term_binary(context, SCALAR_MULTIPLY, sum, factor));
}

/* After a layer, hard swish and hard sigmoid divide by the 6 that they clip at, which takes longer than a short sum.
 * With the reciprocal, 6 still gives exactly 1. */
static void multiply_sixths(Context *context, Expression *expression) {
    for (int i = 0; i < expression->count; i++) {
        const Term *term = &expression->terms[i], *whole = beside_number(term, SCALAR_DIVIDE, 6);
        if (!whole) continue;
        bool is_clipped = beside_number(whole, SCALAR_MINIMUM, 6);
        for (int side = 0; side < 2 && applies(whole, SCALAR_MULTIPLY); side++)
            is_clipped |= beside_number(whole->operands[side], SCALAR_MINIMUM, 6) != NULL;
        if (!is_clipped) continue;
        const Term *sixth = term_number(context, DTYPE_FLOAT32, (Scalar){.real = 1.0F / 6});
        *expression =
            expression_replace(context, expression, term, term_binary(context, SCALAR_MULTIPLY, whole, sixth));
    }
}

/* Without vectors, the division is cheaper than the longer polynomial. */
void roughen_functions(Scheduler *scheduler) {
    if (scheduler->options->reproducible || scheduler->target->lanes == 1) return;
    for (int i = 0; i < scheduler->kernel_count; i++) {
        Kernel *kernel = &scheduler->kernels[i].kernel;
        if (kernel->kind == KERNEL_CONTRACT) multiply_scores(scheduler->context, kernel);
        Expression *expressions[MAX_EXPRESSIONS];
        for (int j = kernel_editable_expressions(kernel, expressions) - 1; j >= 0; j--)
            approximate_expression(scheduler->context, expressions[j]);
        if (kernel_has_window(kernel)) multiply_sixths(scheduler->context, &kernel->result);
    }
}
