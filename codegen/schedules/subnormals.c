/* subnormals.c - choose the layers that have an x86 core take subnormals for zero while they run (emit/flushing.h).
 * A sigmoid that is shut gives numbers near the least normal one, and so does a softmax. Training also leaves
 * subnormals among the weights of unused channels, which are called dead. Flushing them changes a value by next to
 * nothing, unless a logarithm, a division or a comparison tells it from zero. A value that such an operation may yet
 * see is *watched*, and a layer that has one keeps its subnormals. */
#include <float.h>
#include <math.h>

#include "codegen/schedules/scheduler.h"
#include "support/integer.h"

enum { LEAST_PRODUCTS = 1 << 14 }; /* in a smaller layer, changing the mode is not repaid */

typedef enum {
    MAGNIFIES, /* it may give quite another result for a subnormal than for zero */
    PASSES,    /* a tiny operand may give a tiny result */
    ABSORBS
} Response;

static const Response responses[SCALAR_OP_COUNT] = {
    [SCALAR_CONVERT] = PASSES,  [SCALAR_NEGATE] = PASSES,  [SCALAR_ABSOLUTE] = PASSES, [SCALAR_EXPM1] = PASSES,
    [SCALAR_LOG1P] = PASSES,    [SCALAR_SIN] = PASSES,     [SCALAR_ATAN] = PASSES,     [SCALAR_TANH] = PASSES,
    [SCALAR_GELU] = PASSES,     [SCALAR_ERF] = PASSES,     [SCALAR_ADD] = PASSES,      [SCALAR_SUBTRACT] = PASSES,
    [SCALAR_MULTIPLY] = PASSES, [SCALAR_MINIMUM] = PASSES, [SCALAR_MAXIMUM] = PASSES,  [SCALAR_SELECT] = PASSES,
    [SCALAR_EXP] = ABSORBS,     [SCALAR_COS] = ABSORBS,    [SCALAR_SIGMOID] = ABSORBS, [SCALAR_ROUND] = ABSORBS,
    [SCALAR_TRUNCATE] = ABSORBS};

static bool contains(const NameTable *buffers, const Term *term) {
    return name_table_find(buffers, (const char *)&term->access.buffer, sizeof(const Buffer *));
}

static void include(NameTable *buffers, const Term *term) {
    name_table_enter(buffers, (const char *)&term->access.buffer, sizeof(const Buffer *));
}

/* Such as a bias, or the epsilon of a norm. */
static bool drowns_subnormals(const Term *term) {
    return term->kind == TERM_NUMBER ? fabs(term->number.real) > 1e-30 : term_is_constant_load(term);
}

static Response response_to(const Term *term, int operand) {
    if (!dtypes[term->operands[operand]->dtype].is_float) return ABSORBS;
    if (term->kind != TERM_APPLY || (term->op == SCALAR_DIVIDE && operand == 0)) return PASSES;
    if (term->op == SCALAR_ADD && drowns_subnormals(term->operands[!operand])) return ABSORBS;
    if (term->op == SCALAR_EQUAL && term->operands[0] == term->operands[1]) return ABSORBS; /* a test for NaN */
    return term->op == SCALAR_CONVERT && term->dtype == DTYPE_BOOL ? MAGNIFIES : responses[term->op];
}

/* Adds the buffers that the kernel's watched values come from. Returns whether it has any such value. */
static bool trace_watched(const Kernel *kernel, NameTable *watched) {
    const Expression *expressions[MAX_EXPRESSIONS];
    bool has_any = false, is_sum_watched = false;
    for (int i = kernel_expressions(kernel, expressions) - 1; i >= 0; i--) {
        const Term *terms = expressions[i]->terms;
        bool *is_watched = NEW_ARRAY(watched->context, bool, expressions[i]->count);
        for (int j = expressions[i]->count - 1; j >= 0; j--) {
            const Term *term = &terms[j];
            is_watched[j] |=
                is_sum_watched && expressions[i] != &kernel->result && term == expression_root(expressions[i]);
            is_watched[j] |= term->kind == TERM_STORE && contains(watched, term);
            for (int k = 0; k < MAX_OPERANDS; k++) {
                Response response = term->operands[k] ? response_to(term, k) : ABSORBS;
                if (response == MAGNIFIES || (response == PASSES && is_watched[j]))
                    is_watched[term->operands[k] - terms] = true;
            }
            if (!is_watched[j]) continue;
            has_any = true;
            is_sum_watched |= term->kind == TERM_SUM;
            if (term->kind == TERM_LOAD) include(watched, term);
        }
    }
    return has_any;
}

static bool has_operation(const Expression *expression, ScalarOp op) {
    for (const Term *term = expression->terms; term <= expression_root(expression); term++)
        if (term->kind == TERM_APPLY && term->op == op) return true;
    return false;
}

/* Adds the buffers in which the kernel may store a gate or a softmax. */
static void note_gates(const Kernel *kernel, NameTable *gates) {
    const Expression *expressions[MAX_EXPRESSIONS];
    for (int i = kernel_expressions(kernel, expressions) - 1; i >= 0; i--) {
        if (!has_operation(expressions[i], SCALAR_SIGMOID) && !has_operation(expressions[i], SCALAR_EXP)) continue;
        for (const Term *term = expressions[i]->terms; term <= expression_root(expressions[i]); term++)
            if (term->kind == TERM_STORE) include(gates, term);
    }
}

/* Whether it ends in a sigmoid, or multiplies its source by a gate. */
static bool breeds_subnormals(const Kernel *kernel, const NameTable *gates) {
    if (kernel_macs(kernel) < LEAST_PRODUCTS) return false;
    for (const Term *term = kernel->window.source.terms; term <= expression_root(&kernel->window.source); term++)
        if (term->kind == TERM_APPLY && term->op == SCALAR_MULTIPLY &&
            (contains(gates, term->operands[0]) || contains(gates, term->operands[1])))
            return true;
    return has_operation(&kernel->result, SCALAR_SIGMOID);
}

/* Whether subnormals lie among weights of an ordinary size. A sample finds them if they are enough to cost time. */
static bool has_dead_weights(const Kernel *kernel) {
    enum { RUNS = 64, RUN = 256, ENOUGH = 8 };
    const Term *load = kernel_weights_load(kernel);
    if (!term_is_constant_load(load)) return false;
    const Tensor *weights = load->access.buffer->constant->constant;
    int64_t count = type_elements(&weights->type);
    int subnormals = 0;
    bool has_ordinary = false;
    for (int64_t first = 0; dtypes[weights->type.dtype].is_float && first < count;
         first += maximum(count / RUNS, RUN)) {
        Scalar values[RUN];
        int64_t length = minimum(RUN, count - first);
        tensor_read(weights, first, length, values);
        for (int64_t i = 0; i < length; i++) {
            subnormals += values[i].real != 0 && fabs(values[i].real) < FLT_MIN;
            has_ordinary |= fabs(values[i].real) > FLT_EPSILON;
        }
    }
    return subnormals >= ENOUGH && has_ordinary;
}

/* Without F16C, widening a float16 goes through a subnormal float32. */
void choose_flushing(Scheduler *scheduler) {
    const Target *target = scheduler->target;
    if (target->architecture != ARCHITECTURE_X86_64 || !target->converts_float16 || scheduler->options->reproducible)
        return;
    NameTable gates = {.context = scheduler->context}, watched = {.context = scheduler->context};
    for (int i = 0; i < scheduler->kernel_count; i++) note_gates(&scheduler->kernels[i].kernel, &gates);
    for (int i = scheduler->kernel_count - 1; i >= 0; i--) {
        Kernel *kernel = &scheduler->kernels[i].kernel;
        if (trace_watched(kernel, &watched) || !kernel_weights(kernel) || kernel->window.dtype != DTYPE_FLOAT32)
            continue;
        /* The code for a weights file may not depend on their values. */
        kernel->window.flushes = breeds_subnormals(kernel, &gates) ||
                                 (!scheduler->options->interface_for_weights && has_dead_weights(kernel));
    }
}
