/* formulas.c - short compositions of primitives that several lowerings use. */
#include "ir/operators/formulas.h"

#include <math.h>

int node_axis(const Node *node, int rank) {
    int axis = (int)attribute_integer(node, "axis");
    return axis < 0 ? axis + rank : axis;
}

Primitive *number_like(Builder *builder, const Primitive *x, double value) {
    return build_number(builder, x->type.dtype, value);
}

Primitive *with_number(Builder *builder, ScalarOp op, Primitive *x, double value) {
    return build_binary(builder, op, x, number_like(builder, x, value));
}

Primitive *number_with(Builder *builder, ScalarOp op, double value, Primitive *x) {
    return build_binary(builder, op, number_like(builder, x, value), x);
}

Primitive *select_or_number(Builder *builder, Primitive *condition, Primitive *x, double otherwise) {
    return build_select(builder, condition, x, number_like(builder, x, otherwise));
}

Primitive *square_of(Builder *builder, Primitive *x) {
    return build_binary(builder, SCALAR_MULTIPLY, x, x);
}

Primitive *reciprocal_root(Builder *builder, Primitive *x) {
    return number_with(builder, SCALAR_DIVIDE, 1, build_unary(builder, SCALAR_SQRT, x));
}

/* Common exponents are computed with multiplications and square roots. These stay within two units in the last place,
 * and cost far less than the logarithm and exponential of a general power. */
Primitive *raise_to(Builder *builder, Primitive *x, double exponent) {
    double magnitude = fabs(exponent);
    Primitive *power;
    if (magnitude == 0.5)
        power = build_unary(builder, SCALAR_SQRT, x);
    else if (magnitude == 1)
        power = x;
    else if (magnitude == 2)
        power = square_of(builder, x);
    else if (magnitude == 3)
        power = build_binary(builder, SCALAR_MULTIPLY, square_of(builder, x), x);
    else if (magnitude == 4)
        power = square_of(builder, square_of(builder, x));
    else
        return with_number(builder, SCALAR_POWER, x, exponent);
    return exponent < 0 ? number_with(builder, SCALAR_DIVIDE, 1, power) : power;
}

Primitive *as_number(Builder *builder, Primitive *x) {
    return x->type.dtype == DTYPE_BOOL ? build_convert(builder, x, DTYPE_UINT8) : x;
}

Primitive *as_scalar(Builder *builder, Primitive *x, Dtype dtype) {
    return build_convert(builder, reshape_to(builder, x, &(Type){0}), dtype);
}

Dtype accumulator_dtype(Dtype dtype) {
    if (dtypes[dtype].is_float) return dtype_widened(dtype);
    return dtypes[dtype].bytes < 4 ? DTYPE_INT32 : dtype;
}

Primitive *as_factor(Builder *builder, Primitive *x, Dtype sum) {
    const DtypeTraits *own = &dtypes[x->type.dtype];
    return !own->is_float && !dtypes[sum].is_float && own->bytes < dtypes[sum].bytes ? x
                                                                                     : build_convert(builder, x, sum);
}

Primitive *reshape_to(Builder *builder, Primitive *x, const Type *type) {
    return build_reshape(builder, x, type->rank, type->shape);
}

Primitive *broadcast_to(Builder *builder, Primitive *x, const Type *type) {
    return build_broadcast(builder, x, type->rank, type->shape);
}

Primitive *untranspose(Builder *builder, Primitive *x, const int *axes) {
    int inverse[MAX_RANK] = {0};
    for (int i = 0; i < x->type.rank; i++) inverse[axes[i]] = i;
    return build_transpose(builder, x, inverse);
}

Primitive *reverse_axis(Builder *builder, Primitive *x, int axis) {
    int64_t extent = x->type.shape[axis];
    return build_slice(builder, x, axis, extent - 1, extent, -1);
}

Primitive *along_axis(Builder *builder, Primitive *vector, int axis, int rank) {
    int64_t shape[MAX_RANK] = {0};
    for (int i = 0; i < rank; i++) shape[i] = i == axis ? type_elements(&vector->type) : 1;
    return build_reshape(builder, vector, rank, shape);
}

Primitive *split_axis(Builder *builder, Primitive *x, int axis, int64_t outer, int64_t inner) {
    Type type = x->type;
    for (int i = type.rank++; i > axis; i--) type.shape[i] = type.shape[i - 1];
    type.shape[axis] = outer;
    type.shape[axis + 1] = inner;
    return reshape_to(builder, x, &type);
}

Primitive *join_axes(Builder *builder, Primitive *x, int axis) {
    Type type = x->type;
    type.shape[axis] *= type.shape[axis + 1];
    type.rank--;
    for (int i = axis + 1; i < type.rank; i++) type.shape[i] = type.shape[i + 1];
    return reshape_to(builder, x, &type);
}

Primitive *pad_axis(Builder *builder, Primitive *x, int axis, int64_t before, int64_t after, Primitive *value) {
    Primitive *parts[3];
    int count = 0;
    Type leading = x->type, trailing = x->type;
    leading.shape[axis] = before;
    trailing.shape[axis] = after;
    if (before > 0) parts[count++] = broadcast_to(builder, value, &leading);
    parts[count++] = x;
    if (after > 0) parts[count++] = broadcast_to(builder, value, &trailing);
    return count == 1 ? x : build_concatenate(builder, parts, count, axis);
}

/* Repeats by broadcasting a new axis beside each old one, and then reshaping. That reshape may cost a copy, so each
 * round handles as many axes as the limit on rank allows. */
Primitive *repeat_to(Builder *builder, Primitive *x, const Type *type, Repetition repetition) {
    while (!shape_equal(&x->type, type)) {
        Type split = {0}, result = x->type;
        View view = {0};
        for (int axis = 0; axis < type->rank; axis++) {
            int64_t extent = x->type.shape[axis], factor = type->shape[axis] / extent;
            bool grows = factor > 1 && split.rank + type->rank - axis < MAX_RANK;
            if (grows && repetition == REPEAT_WHOLE) split.shape[split.rank++] = factor;
            view.source[split.rank] = axis;
            view.step[split.rank] = 1;
            split.shape[split.rank++] = extent;
            if (grows && repetition == REPEAT_EACH) split.shape[split.rank++] = factor;
            if (grows) result.shape[axis] *= factor;
        }
        x = reshape_to(builder, build_view(builder, x, split.rank, split.shape, &view), &result);
    }
    return x;
}

int64_t stored_count(const Primitive *x) {
    if (!x->constant) return 0;
    Tensor stored = tensor_without_repeats(x->constant);
    return type_elements(&stored.type);
}

Primitive *table_of(Builder *builder, Dtype dtype, const void *values, int64_t count) {
    return build_constant(builder, tensor_wrap(builder->context, type_make(dtype, 1, &count), values));
}

Primitive *as_signed_index(Builder *builder, Primitive *index) {
    bool fits = accumulator_dtype(index->type.dtype) == DTYPE_INT32;
    return build_convert(builder, index, fits ? DTYPE_INT32 : DTYPE_INT64);
}

/* Returns a message if the index is a constant that is out of range, and otherwise NULL. */
static const char *describe_bad_index(Builder *builder, const Primitive *index, const Primitive *is_bad,
                                      const int64_t *extents, int count) {
    for (int64_t i = 0; is_bad->constant && i < type_elements(&index->type); i++)
        if (tensor_integer(is_bad->constant, i))
            return arena_format(builder->context, "index %" PRId64 " is out of range for extent %" PRId64,
                                tensor_integer(index->constant, i), extents[i % count]);
    return NULL;
}

Primitive *checked_index(Builder *builder, Primitive *index, const int64_t *extents, int count, bool from_end) {
    if (index->type.dtype != DTYPE_UINT64) index = as_signed_index(builder, index);
    Type type = type_make(index->type.dtype, count > 1, (int64_t[]){count});
    Primitive *limits = build_constant(builder, tensor_of_integers(builder->context, type, extents));
    bool may_be_negative = from_end && dtypes[type.dtype].is_signed;
    Primitive *lowest = may_be_negative ? build_unary(builder, SCALAR_NEGATE, limits) : number_like(builder, index, 0);
    Primitive *is_low = build_binary(builder, SCALAR_LESS, index, lowest);
    Primitive *is_bad =
        build_binary(builder, SCALAR_OR, is_low, build_binary(builder, SCALAR_LESS_EQUAL, limits, index));
    return build_check(builder, index, is_bad, describe_bad_index(builder, index, is_bad, extents, count));
}

/* The index is brought into range first, and only then converted to int32. Converted first, a huge int64 would lose its
 * high half and could pass for a valid index. */
Primitive *index_within(Builder *builder, Primitive *index, int64_t extent, IndexMode mode) {
    if (index->type.dtype != DTYPE_UINT64) index = as_signed_index(builder, index);
    if (mode == INDEX_FROM_END) index = checked_index(builder, index, &extent, 1, true);
    if (mode == INDEX_WRAP) index = with_number(builder, SCALAR_REMAINDER, index, (double)extent);
    if (mode != INDEX_CLAMP) {
        Primitive *is_negative = with_number(builder, SCALAR_LESS, index, 0);
        index = build_select(builder, is_negative, with_number(builder, SCALAR_ADD, index, (double)extent), index);
    }
    if (mode != INDEX_WRAP) {
        index = with_number(builder, SCALAR_MAXIMUM, index, 0);
        index = with_number(builder, SCALAR_MINIMUM, index, (double)(extent - 1));
    }
    return build_convert(builder, index, DTYPE_INT32);
}

static bool is_evenly_spaced(const Primitive *index, int64_t *start, int64_t *step) {
    int64_t count = index->type.shape[0];
    if (index->kind != PRIMITIVE_CONSTANT || count > MAX_TABLE) return false;
    *start = tensor_integer(index->constant, 0);
    *step = count > 1 ? tensor_integer(index->constant, 1) - *start : 1;
    for (int64_t i = 2; i < count; i++)
        if (tensor_integer(index->constant, i) != *start + i * *step) return false;
    return true;
}

Primitive *take_along(Builder *builder, Primitive *x, int axis, Primitive *index) {
    int64_t start = 0, step = 0, count = index->type.shape[0];
    if (is_evenly_spaced(index, &start, &step)) return build_slice(builder, x, axis, start, count, step);
    Type taken = x->type;
    taken.shape[axis] = count;
    return build_gather(builder, x, broadcast_to(builder, along_axis(builder, index, axis, taken.rank), &taken), axis);
}

int64_t reduced_count(const Type *type, unsigned axes) {
    int64_t count = 1;
    for (int i = 0; i < type->rank; i++)
        if (axes >> i & 1) count *= type->shape[i];
    return count;
}

Primitive *count_in_call(Builder *builder, const Primitive *x, unsigned axes, Dtype dtype) {
    Primitive *count = NULL;
    for (int axis = 0; x->type.extents && axis < x->type.rank; axis++) {
        Primitive *size = axes >> axis & 1 ? build_size(builder, x, axis, dtype) : NULL;
        if (size) count = count ? build_binary(builder, SCALAR_MULTIPLY, count, size) : size;
    }
    return count ? count : build_number(builder, dtype, (double)reduced_count(&x->type, axes));
}

/* The sum of small integers wraps in their own type, as Relay defines it. It is widened only for the division, because
 * the divisor may not fit that type. It is given for the bounds, and is smaller by as many elements as a call lacks. */
Primitive *sum_divided(Builder *builder, Primitive *x, unsigned axes, int64_t divisor) {
    Primitive *sum = build_reduce(builder, COMBINE_ADD, x, axes);
    sum = build_convert(builder, sum, accumulator_dtype(sum->type.dtype));
    if (!x->type.extents) return with_number(builder, SCALAR_DIVIDE, sum, (double)divisor);
    Primitive *count = count_in_call(builder, x, axes, sum->type.dtype);
    count = with_number(builder, SCALAR_SUBTRACT, count, (double)(reduced_count(&x->type, axes) - divisor));
    return build_binary(builder, SCALAR_DIVIDE, sum, count);
}

Primitive *mean_over(Builder *builder, Primitive *x, unsigned axes) {
    return sum_divided(builder, x, axes, reduced_count(&x->type, axes));
}

Primitive *lower_identity(Builder *builder, const Node *node, Primitive *const *operands) {
    (void)builder;
    (void)node;
    return operands[0];
}

Primitive *lower_reshape(Builder *builder, const Node *node, Primitive *const *operands) {
    return reshape_to(builder, operands[0], &node->type);
}
