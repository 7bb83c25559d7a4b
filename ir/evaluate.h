/* evaluate.h - compute one primitive whose operands are constants. */
#ifndef AMPC_IR_EVALUATE_H
#define AMPC_IR_EVALUATE_H

#include "ir/primitive.h"

/* `operands` have the type `dtype`, or are a select's. The result is rounded or wrapped only when it is stored. */
Scalar scalar_apply(ScalarOp op, Dtype dtype, const Scalar *operands);

/* The shape of the elements that evaluation computes: a map leaves out the axes that all its operands repeat. */
Type evaluated_type(const Primitive *primitive);

/* About how many scalar steps evaluation takes. */
double evaluation_work(const Primitive *primitive);

/* The data has the type `dtype`, which for a float may be other than the primitive's. */
const Tensor *evaluate_primitive(Context *context, const Primitive *primitive, Dtype dtype);

#endif
