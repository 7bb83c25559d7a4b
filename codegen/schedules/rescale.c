/* rescale.c - give the fixed-point rescaling that ends a quantized layer the form that is cheapest on the target.
 *
 * TensorFlow Lite's bits are those of rounding_shift(multiply_high(x, multiplier), count) + zero_point. For arbitrary
 * operands that takes some twenty instructions. But the multipliers and counts are constants, so this pass can look at
 * them, see that the hard cases do not occur, and store them as the target's instructions want them. It then takes
 * four. No result changes by a bit. */
#include <inttypes.h>
#include <string.h>

#include "codegen/schedules/scheduler.h"
#include "support/integer.h"

enum { HALF = 1 << 30, WORD_BITS = 32, SIGN_POSITION = 31, LARGEST_ZERO_POINT = 1 << 16 };

typedef struct {
    Context *context;
    const Node *node;
    const Term *product;      /* the multiply_high */
    const Term *last;         /* the rounding shift, or the addition of the zero point after it */
    int64_t zero_point;       /* 0 if there is no such addition */
    bool negatives_are_alike; /* a clamp hides how they were rounded, as a ReLU's does */

    /* The constants, over the axes along which any of them varies. */
    Type shape;
    int64_t *multipliers, *counts;
} Rescaling;

static bool applies(const Term *term, ScalarOp op) {
    return term && term->kind == TERM_APPLY && term->op == op && term->dtype == DTYPE_INT32;
}

static bool applies_number(const Term *term, ScalarOp op) {
    return applies(term, op) && term->operands[1]->kind == TERM_NUMBER;
}

static bool is_known(const Term *term) {
    return term->kind == TERM_NUMBER || term_is_constant_load(term);
}

static Type one_point(const Type *space) {
    Type point = *space;
    for (int axis = 0; axis < space->rank; axis++) point.shape[axis] = 1;
    return point;
}

static void vary_with(Rescaling *rescaling, const Type *space, const Term *constant) {
    for (int axis = 0; axis < space->rank; axis++)
        if (constant->access.strides[axis]) rescaling->shape.shape[axis] = space->shape[axis];
}

static int64_t *new_values(const Rescaling *rescaling) {
    return NEW_ARRAY(rescaling->context, int64_t, type_elements(&rescaling->shape));
}

static int64_t *read_constant(const Rescaling *rescaling, const Term *term) {
    int64_t count = type_elements(&rescaling->shape), *values = new_values(rescaling);
    if (term->kind == TERM_NUMBER) {
        for (int64_t i = 0; i < count; i++) values[i] = term->number.integer;
    } else {
        Tensor tensor = term_tensor(term, &rescaling->shape);
        tensor_copy(&tensor, DTYPE_INT64, values);
    }
    return values;
}

/* A term with these values, which are stored as `dtype`. A small type is widened to int32. */
static const Term *new_constant(const Rescaling *rescaling, Dtype dtype, const int64_t *values) {
    Context *context = rescaling->context;
    Type type = rescaling->shape;
    type.dtype = dtype;
    Dtype wide = dtypes[dtype].bytes < dtypes[DTYPE_INT32].bytes ? DTYPE_INT32 : dtype;
    if (!memcmp(values, values + 1, (size_t)(type_elements(&type) - 1) * sizeof *values))
        return term_number(context, wide, (Scalar){.integer = *values});
    Tensor *tensor = tensor_of_integers(context, type, values);
    for (int axis = 0; axis < type.rank; axis++)
        if (type.shape[axis] == 1) tensor->strides[axis] = 0;
    Primitive *constant = NEW(context, Primitive);
    *constant = (Primitive){PRIMITIVE_CONSTANT, .type = type,     .node = rescaling->node,
                            .constant = tensor, .storage = dtype, .given_by = rescaling->node};
    return term_convert(context, term_constant(context, constant), wide);
}

static bool is_clamped_at(const Expression *expression, const Term *term, int64_t floor) {
    const Term *reader = expression_only_reader(expression, term);
    if (applies_number(reader, SCALAR_MINIMUM)) reader = expression_only_reader(expression, reader);
    return applies_number(reader, SCALAR_MAXIMUM) && reader->operands[1]->number.integer >= floor;
}

static bool find_rescaling(const Expression *expression, const Term *shift, Rescaling *rescaling) {
    if (!applies(shift, SCALAR_ROUNDING_SHIFT) || !applies(shift->operands[0], SCALAR_MULTIPLY_HIGH)) return false;
    const Term *multiplier = shift->operands[0]->operands[1], *count = shift->operands[1];
    if (!is_known(multiplier) || !is_known(count)) return false;
    rescaling->product = shift->operands[0];
    rescaling->last = shift;
    const Term *reader = expression_only_reader(expression, shift);
    if (applies_number(reader, SCALAR_ADD) && imaxabs(reader->operands[1]->number.integer) <= LARGEST_ZERO_POINT) {
        rescaling->last = reader;
        rescaling->zero_point = reader->operands[1]->number.integer;
    }
    rescaling->negatives_are_alike = is_clamped_at(expression, rescaling->last, rescaling->zero_point);
    rescaling->shape = one_point(&expression->space);
    vary_with(rescaling, &expression->space, multiplier);
    vary_with(rescaling, &expression->space, count);
    rescaling->multipliers = read_constant(rescaling, multiplier);
    rescaling->counts = read_constant(rescaling, count);
    return true;
}

/* Whether every count is from `least` to 31. That of a multiplier of zero does not matter. */
static bool counts_are_from(const Rescaling *rescaling, int64_t least) {
    for (int64_t i = 0; i < type_elements(&rescaling->shape); i++)
        if (rescaling->multipliers[i] && (rescaling->counts[i] < least || rescaling->counts[i] > SIGN_POSITION))
            return false;
    return true;
}

/* Taking one from a negative number turns a rounding with ties up into one with ties away from zero. */
static const Term *with_ties_away(const Rescaling *rescaling, const Term *product) {
    Context *context = rescaling->context;
    if (rescaling->negatives_are_alike) return product;
    return term_binary(context, SCALAR_ADD, product,
                       term_with_integer(context, SCALAR_SHIFT_RIGHT, product, SIGN_POSITION));
}

/* Arm's vectors have multiply_high as one instruction, and a shift that rounds as another. */
static const Term *for_vectors(const Rescaling *rescaling) {
    Context *context = rescaling->context;
    if (!counts_are_from(rescaling, rescaling->negatives_are_alike ? 0 : 1)) return NULL;
    for (int64_t i = 0; i < type_elements(&rescaling->shape); i++)
        rescaling->counts[i] = -clamp(rescaling->counts[i], 0, SIGN_POSITION);
    const Term *counts = new_constant(rescaling, DTYPE_INT8, rescaling->counts);
    const Term *shifted =
        term_binary(context, SCALAR_NEAREST_SHIFT, with_ties_away(rescaling, rescaling->product), counts);
    return term_with_integer(context, SCALAR_ADD, shifted, rescaling->zero_point);
}

/* A multiplier stands for a fraction from a half to one, so to multiply by it is to add a negative fraction of x to x.
 * A multiplier of zero is replaced by a half, and its product is shifted out whole. */
static const Term *add_fraction(const Rescaling *rescaling, bool may_shift_out) {
    int64_t count = type_elements(&rescaling->shape), *fractions = new_values(rescaling);
    for (int64_t i = 0; i < count; i++) {
        int64_t multiplier = rescaling->multipliers[i] || !may_shift_out ? rescaling->multipliers[i] : HALF;
        if (multiplier < HALF) return NULL;
        fractions[i] = 2 * multiplier - (INT64_C(1) << 32);
    }
    return term_binary(rescaling->context, SCALAR_ADD_FRACTION, rescaling->product->operands[0],
                       new_constant(rescaling, DTYPE_INT32, fractions));
}

/* Whether the last bit of the shift can wait until the zero point has been added, without overflow. */
static bool can_halve_last(const Rescaling *rescaling) {
    for (int64_t i = 0; i < type_elements(&rescaling->shape); i++)
        if (rescaling->counts[i] == 1 && rescaling->multipliers[i] > INT32_MAX - 4 * LARGEST_ZERO_POINT) return false;
    return counts_are_from(rescaling, 1);
}

/* It shifts by one bit less, so that one addition serves for the rounding and for the zero point. Cortex-M shifts out
 * the last bit as part of the instruction that clamps. */
static const Term *for_scalars(const Rescaling *rescaling) {
    Context *context = rescaling->context;
    bool halves_last = can_halve_last(rescaling);
    const Term *product = add_fraction(rescaling, halves_last);
    if (!product) return NULL;
    if (!halves_last) {
        const Term *counts = new_constant(rescaling, DTYPE_INT32, rescaling->counts);
        return term_with_integer(context, SCALAR_ADD, term_binary(context, SCALAR_ROUNDING_SHIFT, product, counts),
                                 rescaling->zero_point);
    }
    for (int64_t i = 0; i < type_elements(&rescaling->shape); i++)
        rescaling->counts[i] = rescaling->multipliers[i] ? rescaling->counts[i] - 1 : SIGN_POSITION;
    const Term *counts = new_constant(rescaling, DTYPE_UINT8, rescaling->counts);
    const Term *doubled = term_binary(context, SCALAR_SHORT_SHIFT, with_ties_away(rescaling, product), counts);
    doubled = term_with_integer(context, SCALAR_ADD, doubled, 2 * rescaling->zero_point + 1);
    return term_with_integer(context, SCALAR_SHIFT_RIGHT, doubled, 1);
}

/* Layers with 16-bit activations rescale in 64 bits, as ((int64(x) + bias) * multiplier + half) >> count. This finds
 * the int32 at the start of any such chain of additions and multiplications, or NULL. */
static const Term *start_of_chain(const Term *term) {
    if (term->kind != TERM_APPLY || term->dtype != DTYPE_INT64) return NULL;
    if (term->op == SCALAR_CONVERT) return term->operands[0]->dtype == DTYPE_INT32 ? term->operands[0] : NULL;
    bool is_link = (term->op == SCALAR_ADD || term->op == SCALAR_MULTIPLY) && is_known(term->operands[1]);
    return is_link ? start_of_chain(term->operands[0]) : NULL;
}

/* Works the chain out as x * multipliers + addends, which wrap as it does. */
static void flatten_chain(const Rescaling *rescaling, const Term *term, int64_t *addends) {
    if (term->op != SCALAR_CONVERT) flatten_chain(rescaling, term->operands[0], addends);
    const int64_t *values = term->op == SCALAR_CONVERT ? NULL : read_constant(rescaling, term->operands[1]);
    for (int64_t i = 0; i < type_elements(&rescaling->shape); i++) {
        uint64_t factor = term->op == SCALAR_MULTIPLY ? (uint64_t)values[i] : 1;
        rescaling->multipliers[i] = values ? (int64_t)((uint64_t)rescaling->multipliers[i] * factor) : 1;
        addends[i] = (int64_t)((uint64_t)addends[i] * factor + (term->op == SCALAR_ADD ? (uint64_t)values[i] : 0));
    }
}

/* Scales each multiplier and addend up until at least the whole lower word is shifted out. False if one would not fit.
 */
static bool shift_by_a_word(const Rescaling *rescaling, int64_t *addends) {
    for (int64_t i = 0; i < type_elements(&rescaling->shape); i++) {
        int64_t count = rescaling->counts[i];
        if (count < 0 || count > WORD_BITS + SIGN_POSITION) return false;
        int64_t factor = INT64_C(1) << maximum(WORD_BITS - count, 0), room = (INT64_C(1) << 61) / factor;
        if (rescaling->multipliers[i] < 0 || rescaling->multipliers[i] > INT32_MAX / factor) return false;
        if (addends[i] < -room || addends[i] > room) return false;
        rescaling->multipliers[i] *= factor;
        addends[i] *= factor;
        rescaling->counts[i] = maximum(count - WORD_BITS, 0);
    }
    return true;
}

/* Of x * multipliers + addends. The two words of the product are an instruction each, and the lower only carries. */
static const Term *upper_word(const Rescaling *rescaling, const Term *x, const int64_t *addends) {
    Context *context = rescaling->context;
    int64_t *uppers = new_values(rescaling), *most_without_carry = new_values(rescaling);
    for (int64_t i = 0; i < type_elements(&rescaling->shape); i++) {
        uppers[i] = divide_down(addends[i], INT64_C(1) << WORD_BITS);
        most_without_carry[i] = (uint32_t)~(uint64_t)addends[i];
    }
    const Term *multipliers = new_constant(rescaling, DTYPE_INT32, rescaling->multipliers);
    const Term *lower = term_convert(context, term_binary(context, SCALAR_MULTIPLY, x, multipliers), DTYPE_UINT32);
    Term carries = {TERM_APPLY, DTYPE_BOOL, SCALAR_LESS,
                    .operands = {new_constant(rescaling, DTYPE_UINT32, most_without_carry), lower}};
    const Term *upper = term_binary(context, SCALAR_MULTIPLY_UPPER, x, multipliers);
    upper = term_binary(context, SCALAR_ADD, upper, new_constant(rescaling, DTYPE_INT32, uppers));
    return term_binary(context, SCALAR_ADD, upper, term_convert(context, term_create(context, carries), DTYPE_INT32));
}

/* The same value in 32-bit arithmetic, for a target that has no other; or NULL. */
static const Term *narrow_chain(const Target *target, const Expression *expression, const Term *shift,
                                Rescaling *rescaling) {
    Context *context = rescaling->context;
    if (shift->kind != TERM_APPLY || shift->op != SCALAR_SHIFT_RIGHT || !is_known(shift->operands[1])) return NULL;
    const Term *x = start_of_chain(shift->operands[0]);
    if (!x || target->pointer_bytes != 4) return NULL;
    rescaling->shape = one_point(&expression->space);
    for (const Term *link = shift; link->op != SCALAR_CONVERT; link = link->operands[0])
        vary_with(rescaling, &expression->space, link->operands[1]);
    int64_t *addends = new_values(rescaling);
    rescaling->multipliers = new_values(rescaling);
    rescaling->counts = read_constant(rescaling, shift->operands[1]);
    flatten_chain(rescaling, shift->operands[0], addends);
    if (!shift_by_a_word(rescaling, addends)) return NULL;
    const Term *upper = upper_word(rescaling, x, addends);
    upper = term_binary(context, SCALAR_SHORT_SHIFT, upper, new_constant(rescaling, DTYPE_UINT8, rescaling->counts));
    rescaling->last = shift;
    return term_convert(context, upper, DTYPE_INT64);
}

/* x86's vectors have neither of Arm's instructions, and do best with the form that scalars take. */
static bool takes_vector_form(const Target *target) {
    return target->lanes > 1 && target->architecture != ARCHITECTURE_X86_64;
}

/* A replacement no longer matches, but it moves the other terms, so the search starts again after each. */
static void cheapen_expression(const Scheduler *scheduler, const Node *node, Expression *expression) {
    for (int i = 0; i < expression->count; i++) {
        Rescaling rescaling = {scheduler->context, node};
        const Term *cheaper = find_rescaling(expression, &expression->terms[i], &rescaling)
                                  ? (takes_vector_form(scheduler->target) ? for_vectors : for_scalars)(&rescaling)
                                  : narrow_chain(scheduler->target, expression, &expression->terms[i], &rescaling);
        if (!cheaper) continue;
        *expression = expression_replace(scheduler->context, expression, rescaling.last, cheaper);
        i = -1;
    }
}

void cheapen_rescalings(Scheduler *scheduler) {
    for (int i = 0; i < scheduler->kernel_count; i++) {
        Kernel *kernel = &scheduler->kernels[i].kernel;
        Expression *expressions[MAX_EXPRESSIONS];
        int count = kernel_editable_expressions(kernel, expressions);
        for (int j = 0; j < count; j++) cheapen_expression(scheduler, kernel->node, expressions[j]);
    }
}
