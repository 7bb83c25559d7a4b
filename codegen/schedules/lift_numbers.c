/* lift_numbers.c - under --weights-out, move the numbers that training may change out of the code.
 * A constant of one element is normally part of an instruction. But the bias of a single output, or the multiplier of a
 * quantized layer, differs in a retrained model, whose weights file the old code could then not use. So each becomes a
 * weight. Numbers that belong to the formulas stay, since instructions such as a saturation depend on knowing them. */
#include <math.h>

#include "codegen/schedules/scheduler.h"

enum { FINEST_FRACTION = 16 };

/* The limits of the small types, and what a ReLU's zero point becomes in rescale.c. */
static bool is_plain_integer(int64_t value) {
    static const int64_t plain[] = {0, 1, INT8_MAX, -INT8_MIN, UINT8_MAX, INT16_MAX, -INT16_MIN, UINT16_MAX};
    for (int i = 0; i < COUNT(plain); i++)
        if (value == plain[i] || value == -plain[i]) return true;
    return false;
}

static bool may_be_learned(const Term *reader, const Term *number) {
    if (dtypes[number->dtype].is_float) {
        double scaled = number->number.real * FINEST_FRACTION;
        return isfinite(scaled) && scaled != floor(scaled);
    }
    if (reader->kind != TERM_APPLY) return false;
    switch (reader->op) {
    case SCALAR_MULTIPLY_HIGH:
    case SCALAR_ROUNDING_SHIFT:
    case SCALAR_ADD_FRACTION:
    case SCALAR_MULTIPLY_UPPER:
    case SCALAR_NEAREST_SHIFT:
    case SCALAR_SHORT_SHIFT: return true;
    case SCALAR_ADD: /* a zero point may well be 1 or -1 */
        return number->number.integer == 1 || number->number.integer == -1 || !is_plain_integer(number->number.integer);
    case SCALAR_SUBTRACT:
    case SCALAR_MULTIPLY:
    case SCALAR_MINIMUM:
    case SCALAR_MAXIMUM: return !is_plain_integer(number->number.integer);
    default: return false;
    }
}

static const Term *load_of(Context *context, const Node *node, const Term *number) {
    Type type = {number->dtype};
    void *data = arena_allocate(context, 1, (size_t)dtypes[type.dtype].bytes);
    scalar_store(type.dtype, data, number->number);
    Primitive constant = {PRIMITIVE_CONSTANT,    .type = type,
                          .node = node,          .constant = tensor_wrap(context, type, data),
                          .storage = type.dtype, .given_by = node};
    Buffer *buffer = buffer_create(context, BUFFER_CONSTANT, type.dtype, 1, node);
    buffer->constant = arena_copy(context, &constant, sizeof constant);
    return term_load(context, &(Access){buffer});
}

/* Each use gets a weight of its own, so that the code does not show which numbers happen to be equal. */
static void lift_from(Context *context, const Node *node, Expression *expression) {
    Term *terms = expression_edit(context, expression);
    bool has_changed = false;
    for (Term *term = terms; term < terms + expression->count; term++) {
        for (int i = 0; i < MAX_OPERANDS; i++) {
            const Term *operand = term->operands[i];
            if (!operand || operand->kind != TERM_NUMBER || !may_be_learned(term, operand)) continue;
            term->operands[i] = load_of(context, node, operand);
            has_changed = true;
        }
    }
    if (has_changed) *expression = expression_create(context, expression_root(expression), &expression->space);
}

void lift_numbers(Scheduler *scheduler) {
    for (int i = 0; scheduler->options->interface_for_weights && i < scheduler->kernel_count; i++) {
        Kernel *kernel = &scheduler->kernels[i].kernel;
        Expression *expressions[MAX_EXPRESSIONS];
        int count = kernel_editable_expressions(kernel, expressions);
        for (int j = 0; j < count; j++) lift_from(scheduler->context, kernel->node, expressions[j]);
    }
}
