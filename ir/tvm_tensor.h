/* tvm_tensor.h - TVM's binary form of one tensor, as held by .params files and #[metadata] sections. */
#ifndef AMPC_IR_TVM_TENSOR_H
#define AMPC_IR_TVM_TENSOR_H

#include "ir/tensor.h"
#include "support/bytes.h"

/* Returns NULL, or what is wrong with the record. `elements` points into the reader's bytes. Neither the type nor
 * its agreement with their size is checked; its dtype is DTYPE_NONE if ampc has no such type. */
const char *tvm_tensor_decode(ByteReader *reader, Type *type, Bytes *elements);

/* The same for a record that stands alone, with those checks. The tensor points into it. */
const char *tvm_tensor_wrap(Context *context, Bytes record, const Tensor **tensor);

/* The elements are converted to `dtype`. */
Bytes tvm_tensor_encode(Context *context, const Tensor *tensor, Dtype dtype);

#endif
