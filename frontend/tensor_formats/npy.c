/* npy.c - NumPy's file of one array. Its header is a Python dictionary with three keys:
 *     {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), } */
#include "frontend/tensor_formats/formats.h"

#include <stdlib.h>

enum { SIGNATURE_BYTES = 6, DATA_ALIGNMENT = 64 };

static const char *const dtype_codes[DTYPE_COUNT] = {
    [DTYPE_BOOL] = "b1",   [DTYPE_INT8] = "i1",    [DTYPE_INT16] = "i2",   [DTYPE_INT32] = "i4",
    [DTYPE_INT64] = "i8",  [DTYPE_UINT8] = "u1",   [DTYPE_UINT16] = "u2",  [DTYPE_UINT32] = "u4",
    [DTYPE_UINT64] = "u8", [DTYPE_FLOAT16] = "f2", [DTYPE_FLOAT32] = "f4", [DTYPE_FLOAT64] = "f8",
};

/* The rest of the header from the key's value on; empty if the key is missing. */
static const char *value_of(const char *header, const char *key) {
    const char *found = strstr(header, key);
    if (!found) return "";
    found += strlen(key);
    return found + strspn(found, "'\": ");
}

static void parse_descriptor(const char *text, StoredTensor *stored) {
    stored->big_endian = *text == '>';
    text += strspn(text, "<>|=");
    for (Dtype dtype = 0; dtype < DTYPE_COUNT; dtype++)
        if (dtype_codes[dtype] && strcspn(text, "'\"") == 2 && !strncmp(text, dtype_codes[dtype], 2))
            stored->type.dtype = dtype;
}

static bool parse_shape(const char *text, StoredTensor *stored) {
    if (*text != '(') return false;
    for (text++;;) {
        text += strspn(text, "L, "); /* Python 2 wrote 3L */
        if (*text < '0' || *text > '9') return *text == ')';
        char *end = NULL;
        stored_tensor_add_axis(stored, strtoll(text, &end, 10));
        text = end;
    }
}

bool npy_parse_array(Context *context, Bytes contents, const char *name, TensorFile *file) {
    const char *subject = *name ? arena_format(context, "the header of '%s'", name) : "the header";
    ByteReader reader = {contents};
    bytes_take(&reader, SIGNATURE_BYTES);
    uint64_t major = bytes_take_unsigned(&reader, 2) & 0xFF;
    Bytes text = bytes_take(&reader, bytes_take_unsigned(&reader, major == 1 ? 2 : 4));
    if (reader.truncated) return tensor_file_error(context, file, "%s is truncated", subject);
    if (!bytes_start_with(contents, "\x93NUMPY") || major < 1 || major > 3)
        return tensor_file_error(context, file, "%s is not that of .npy version 1, 2 or 3", subject);

    const char *header = arena_string(context, (const char *)text.data, text.size);
    const char *descriptor = value_of(header, "descr"), *order = value_of(header, "fortran_order");
    StoredTensor stored = {.name = name, .elements = reader.rest, .column_major = !strncmp(order, "True", 4)};
    bool is_record = *descriptor == '['; /* its fields may have any names, such as "shape" */
    bool has_order = stored.column_major || !strncmp(order, "False", 5);
    if (!is_record && (!*descriptor || !has_order || !parse_shape(value_of(header, "shape"), &stored)))
        return tensor_file_error(context, file, "%s lacks a valid descr, fortran_order or shape", subject);
    parse_descriptor(descriptor, &stored);
    return tensor_file_add(context, file, &stored);
}

bool npy_parse(Context *context, Bytes contents, TensorFile *file) {
    if (!npy_parse_array(context, contents, "", file)) return false;
    return file->count || tensor_file_error(context, file, "the array %s", tensor_file_problem(file, ""));
}

Bytes npy_encode_array(Context *context, const Tensor *tensor) {
    /* NumPy has no bfloat16, and float32 holds it exactly. */
    tensor = tensor_dense(context, tensor, tensor->type.dtype == DTYPE_BFLOAT16 ? DTYPE_FLOAT32 : tensor->type.dtype);
    const Type *type = &tensor->type;
    Text header = {.context = context}, text = {.context = context};
    text_format(&header, "{'descr': '<%s', 'fortran_order': False, 'shape': (", dtype_codes[type->dtype]);
    for (int i = 0; i < type->rank; i++) text_format(&header, "%lld, ", (long long)type->shape[i]);
    text_format(&header, ")}");

    text_append(&text, "\x93NUMPY\1\0", SIGNATURE_BYTES + 2);
    while ((text.size + 2 + header.size + 1) % DATA_ALIGNMENT) text_format(&header, " ");
    text_append_unsigned(&text, header.size + 1, 2);
    text_format(&text, "%s\n", header.data);
    text_append(&text, tensor->data, (size_t)type_bytes(type));
    return text_bytes(&text);
}

bool npy_encode(Context *context, const TensorFile *file, Bytes *contents) {
    if (file->count != 1)
        return tensor_file_error(context, file, "a .npy file holds one tensor, not %d; use .npz or .safetensors",
                                 file->count);
    *contents = npy_encode_array(context, file->tensors[0].tensor);
    return true;
}
