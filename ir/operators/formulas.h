/* formulas.h - short compositions of primitives that several lowerings use. */
#ifndef AMPC_IR_OPERATORS_FORMULAS_H
#define AMPC_IR_OPERATORS_FORMULAS_H

#include "ir/operators/rules.h"

#define SHAPE(...) COUNT(((const int64_t[]){__VA_ARGS__})), ((const int64_t[]){__VA_ARGS__}) /* rank, extents */

int node_axis(const Node *node, int rank); /* the `axis` that read_axis has checked */

Primitive *number_like(Builder *builder, const Primitive *x, double value);
Primitive *with_number(Builder *builder, ScalarOp op, Primitive *x, double value); /* x op value */
Primitive *number_with(Builder *builder, ScalarOp op, double value, Primitive *x); /* value op x */
Primitive *select_or_number(Builder *builder, Primitive *condition, Primitive *x, double otherwise);
Primitive *square_of(Builder *builder, Primitive *x);
Primitive *reciprocal_root(Builder *builder, Primitive *x);
Primitive *raise_to(Builder *builder, Primitive *x, double exponent);

Primitive *as_number(Builder *builder, Primitive *x);              /* a bool becomes 0 or 1 */
Primitive *as_scalar(Builder *builder, Primitive *x, Dtype dtype); /* x has one element */
Dtype accumulator_dtype(Dtype dtype);                              /* of 32 bits or more */

/* An operand for a contraction whose sum has that type. A narrower integer stays as it is, so that it is stored narrow
 * and can go into a dot product. */
Primitive *as_factor(Builder *builder, Primitive *x, Dtype sum);

Primitive *reshape_to(Builder *builder, Primitive *x, const Type *type);
Primitive *broadcast_to(Builder *builder, Primitive *x, const Type *type);
Primitive *untranspose(Builder *builder, Primitive *x, const int *axes); /* undoes build_transpose */
Primitive *reverse_axis(Builder *builder, Primitive *x, int axis);
Primitive *along_axis(Builder *builder, Primitive *vector, int axis, int rank); /* 1 on the other axes */
Primitive *split_axis(Builder *builder, Primitive *x, int axis, int64_t outer, int64_t inner);
Primitive *join_axes(Builder *builder, Primitive *x, int axis); /* with the next */

/* `value` broadcasts against x. */
Primitive *pad_axis(Builder *builder, Primitive *x, int axis, int64_t before, int64_t after, Primitive *value);

/* Each axis grows by a whole factor, as a b a b or as a a b b. */
typedef enum { REPEAT_WHOLE, REPEAT_EACH } Repetition;
Primitive *repeat_to(Builder *builder, Primitive *x, const Type *type, Repetition repetition);

int64_t stored_count(const Primitive *x); /* of a constant's elements, repeats aside; else 0 */
Primitive *table_of(Builder *builder, Dtype dtype, const void *values, int64_t count); /* keeps `values` */

/* What becomes of an index outside [0, extent). INDEX_FROM_END adds the extent to a negative one, and
 * takes one that is still outside as an error. */
typedef enum { INDEX_CLAMP, INDEX_WRAP, INDEX_FROM_END } IndexMode;
Primitive *as_signed_index(Builder *builder, Primitive *index);                              /* int32 or int64 */
Primitive *index_within(Builder *builder, Primitive *index, int64_t extent, IndexMode mode); /* int32 */

/* The index, int32 or wider, after a check that it is within its extent; if `from_end`, a negative one counts from
 * there. There is one extent, or one for each place along the index's last axis. */
Primitive *checked_index(Builder *builder, Primitive *index, const int64_t *extents, int count, bool from_end);

/* Picks the positions along x's axis that a vector of indices names. The indices must already be in range. If they are
 * constant and evenly spaced, the result is a slice, which copies nothing. */
Primitive *take_along(Builder *builder, Primitive *x, int axis, Primitive *index);

int64_t reduced_count(const Type *type, unsigned axes);
/* As reduced_count, but with a call's run-time lengths in place of their bounds. */
Primitive *count_in_call(Builder *builder, const Primitive *x, unsigned axes, Dtype dtype);
Primitive *sum_divided(Builder *builder, Primitive *x, unsigned axes, int64_t divisor); /* these keep the rank */
Primitive *mean_over(Builder *builder, Primitive *x, unsigned axes);

/* These are complete lowerings, which a row of the operator table can name as they are. */
Primitive *lower_identity(Builder *builder, const Node *node, Primitive *const *operands);
Primitive *lower_reshape(Builder *builder, const Node *node, Primitive *const *operands);

#endif
