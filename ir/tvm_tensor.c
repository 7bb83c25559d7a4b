/* tvm_tensor.c - a record is a magic number, a device, a DLPack type, the extents, a byte count and the elements. */
#include "ir/tvm_tensor.h"

#define MAGIC UINT64_C(0xDD5E40F096B4A13F)

enum { DEVICE_CPU = 1, CODE_INT = 0, CODE_UINT = 1, CODE_FLOAT = 2, CODE_BFLOAT = 4, CODE_BOOL = 6 };

/* DLPack's type: a byte for the kind, a byte for the width in bits, and two for the lanes. */
static uint64_t dlpack_type(Dtype dtype) {
    const DtypeTraits *traits = &dtypes[dtype];
    uint64_t code = traits->is_signed ? CODE_INT : CODE_UINT;
    if (traits->is_float) code = dtype == DTYPE_BFLOAT16 ? CODE_BFLOAT : CODE_FLOAT;
    uint64_t bits = dtype == DTYPE_BOOL ? 1 : 8 * (uint64_t)traits->bytes;
    return code | bits << 8 | 1 << 16;
}

const char *tvm_tensor_decode(ByteReader *reader, Type *type, Bytes *elements) {
    if (bytes_take_unsigned(reader, 8) != MAGIC && !reader->truncated) return "is not a TVM tensor";
    bytes_take(reader, 16); /* a reserved field, and the device */
    uint64_t rank = bytes_take_unsigned(reader, 4), stored_type = bytes_take_unsigned(reader, 4);
    if (rank > MAX_RANK) return "has a rank above the limit";
    *type = (Type){.rank = (int)rank};
    for (Dtype dtype = DTYPE_NONE + 1; dtype < DTYPE_COUNT; dtype++)
        if (dlpack_type(dtype) == stored_type) type->dtype = dtype;
    if (stored_type == (CODE_BOOL | 8 << 8 | 1 << 16)) type->dtype = DTYPE_BOOL; /* as newer TVM writes it */
    for (int i = 0; i < type->rank; i++) type->shape[i] = (int64_t)bytes_take_unsigned(reader, 8);
    *elements = bytes_take(reader, bytes_take_unsigned(reader, 8));
    return reader->truncated ? "is truncated" : NULL;
}

const char *tvm_tensor_wrap(Context *context, Bytes record, const Tensor **tensor) {
    Type type;
    Bytes elements;
    const char *problem = tvm_tensor_decode(&(ByteReader){record}, &type, &elements);
    if (problem) return problem;
    if (type.dtype == DTYPE_NONE) return "has an element type that ampc does not support";
    problem = type_problem(context, &type);
    if (problem) return arena_format(context, "cannot be used: %s", problem);
    if (elements.size != (size_t)type_bytes(&type))
        return arena_format(context, "has %zu bytes, which do not make a %s", elements.size, type_text(context, &type));
    *tensor = tensor_wrap(context, type, elements.data);
    return NULL;
}

Bytes tvm_tensor_encode(Context *context, const Tensor *tensor, Dtype dtype) {
    Type type = type_make(dtype, tensor->type.rank, tensor->type.shape);
    size_t size = (size_t)type_bytes(&type);
    Text header = {.context = context};
    text_append_unsigned(&header, MAGIC, 8);
    text_append_unsigned(&header, 0, 8);
    text_append_unsigned(&header, DEVICE_CPU, 8);
    text_append_unsigned(&header, (uint64_t)type.rank, 4);
    text_append_unsigned(&header, dlpack_type(dtype), 4);
    for (int i = 0; i < type.rank; i++) text_append_unsigned(&header, (uint64_t)type.shape[i], 8);
    text_append_unsigned(&header, size, 8);

    uint8_t *record = arena_allocate(context, header.size + size, 1);
    memcpy(record, header.data, header.size);
    tensor_copy(tensor, dtype, record + header.size);
    return (Bytes){record, header.size + size};
}
