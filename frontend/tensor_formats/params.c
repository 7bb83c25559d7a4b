/* params.c - the file that TVM's save_param_dict writes: all the names, then all the tensors. */
#include "frontend/tensor_formats/formats.h"
#include "ir/tvm_tensor.h"

static Bytes take_name(ByteReader *reader) {
    return bytes_take(reader, bytes_take_unsigned(reader, 8));
}

bool params_parse(Context *context, Bytes contents, TensorFile *file) {
    ByteReader names = {contents};
    bytes_take(&names, 16); /* the signature and a reserved field */
    uint64_t count = bytes_take_unsigned(&names, 8);

    ByteReader tensors = names;
    for (uint64_t i = 0; i < count && !tensors.truncated; i++) take_name(&tensors);
    bool counts_agree = bytes_take_unsigned(&tensors, 8) == count;
    if (tensors.truncated) return tensor_file_error(context, file, "the list of names is truncated");
    if (!counts_agree) return tensor_file_error(context, file, "the numbers of names and of tensors differ");

    for (uint64_t i = 0; i < count; i++) {
        Bytes name = take_name(&names);
        StoredTensor stored = {.name = arena_string(context, (const char *)name.data, name.size)};
        const char *problem = tvm_tensor_decode(&tensors, &stored.type, &stored.elements);
        if (problem) return tensor_file_error(context, file, "'%s' %s", stored.name, problem);
        if (!tensor_file_add(context, file, &stored)) return false;
    }
    return tensor_file_check_end(context, file, tensors.rest.size);
}
