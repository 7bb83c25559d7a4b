/* safetensors.c - the length of a JSON header, the header, then the tensors at the offsets that it gives. */
#include "frontend/tensor_formats/formats.h"
#include "support/json.h"

enum { MAX_HEADER_BYTES = 100000000 }; /* the format's own limit */

static const char *const dtype_names[DTYPE_COUNT] = {
    [DTYPE_BOOL] = "BOOL",   [DTYPE_INT8] = "I8",       [DTYPE_INT16] = "I16",   [DTYPE_INT32] = "I32",
    [DTYPE_INT64] = "I64",   [DTYPE_UINT8] = "U8",      [DTYPE_UINT16] = "U16",  [DTYPE_UINT32] = "U32",
    [DTYPE_UINT64] = "U64",  [DTYPE_BFLOAT16] = "BF16", [DTYPE_FLOAT16] = "F16", [DTYPE_FLOAT32] = "F32",
    [DTYPE_FLOAT64] = "F64",
};

static bool parse_type(const cJSON *entry, StoredTensor *stored) {
    const char *name = cJSON_GetStringValue(cJSON_GetObjectItemCaseSensitive(entry, "dtype"));
    const cJSON *shape = cJSON_GetObjectItemCaseSensitive(entry, "shape");
    if (!name || !cJSON_IsArray(shape)) return false;
    for (Dtype dtype = DTYPE_NONE + 1; dtype < DTYPE_COUNT; dtype++)
        if (!strcmp(name, dtype_names[dtype])) stored->type.dtype = dtype;
    for (const cJSON *extent = shape->child; extent; extent = extent->next) {
        if (json_natural(extent) < 0) return false;
        stored_tensor_add_axis(stored, json_natural(extent));
    }
    return true;
}

/* Raises `used` to the end of the entry's data. */
static bool parse_entry(Context *context, const cJSON *entry, Bytes data, size_t *used, TensorFile *file) {
    StoredTensor stored = {.name = entry->string};
    const cJSON *offsets = cJSON_GetObjectItemCaseSensitive(entry, "data_offsets");
    int64_t begin = json_natural(cJSON_GetArrayItem(offsets, 0)), end = json_natural(cJSON_GetArrayItem(offsets, 1));
    if (!parse_type(entry, &stored) || begin < 0 || end < begin)
        return tensor_file_error(context, file, "'%s' lacks a valid dtype, shape or data_offsets", stored.name);
    if ((uint64_t)end > data.size)
        return tensor_file_error(context, file, "'%s' lies past the end; the file is truncated", stored.name);
    if ((size_t)end > *used) *used = (size_t)end;
    stored.elements = (Bytes){data.data + begin, (size_t)(end - begin)};
    return tensor_file_add(context, file, &stored);
}

bool safetensors_parse(Context *context, Bytes contents, TensorFile *file) {
    ByteReader reader = {contents};
    Bytes text = bytes_take(&reader, bytes_take_unsigned(&reader, 8));
    if (reader.truncated) return tensor_file_error(context, file, "the safetensors header is truncated");
    if (text.size > MAX_HEADER_BYTES)
        return tensor_file_error(context, file, "the header is over the limit of %d bytes", MAX_HEADER_BYTES);
    const cJSON *header = json_read(context, text);
    if (!header) return tensor_file_error(context, file, "the safetensors header is not valid JSON");
    size_t used = 0;
    for (const cJSON *entry = header->child; entry; entry = entry->next)
        if (strcmp(entry->string, "__metadata__") != 0 && !parse_entry(context, entry, reader.rest, &used, file))
            return false;
    return tensor_file_check_end(context, file, reader.rest.size - used);
}

static void describe(Text *header, const NamedTensor *named, int64_t offset) {
    const Type *type = &named->tensor->type;
    text_format(header, "%s:{\"dtype\":\"%s\",\"shape\":[", json_quote(header->context, named->name),
                dtype_names[type->dtype]);
    for (int i = 0; i < type->rank; i++) text_format(header, "%s%lld", i ? "," : "", (long long)type->shape[i]);
    text_format(header, "],\"data_offsets\":[%lld,%lld]}", (long long)offset, (long long)offset + type_bytes(type));
}

bool safetensors_encode(Context *context, const TensorFile *file, Bytes *contents) {
    Text header = {.context = context}, text = {.context = context};
    text_format(&header, "{");
    int64_t offset = 0;
    for (int i = 0; i < file->count; i++) {
        if (i) text_format(&header, ",");
        describe(&header, &file->tensors[i], offset);
        offset += type_bytes(&file->tensors[i].tensor->type);
    }
    text_format(&header, "}");
    while (header.size % 8) text_format(&header, " ");

    text_append_unsigned(&text, header.size, 8);
    text_append(&text, header.data, header.size);
    for (int i = 0; i < file->count; i++) {
        const Tensor *tensor = file->tensors[i].tensor;
        text_append(&text, tensor_dense(context, tensor, tensor->type.dtype)->data, (size_t)type_bytes(&tensor->type));
    }
    *contents = text_bytes(&text);
    return true;
}
