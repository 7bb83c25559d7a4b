/* model.c - decode the tables of TensorFlow Lite's schema, version 3. */
#include "frontend/tflite/model.h"

#include "frontend/import_quantized.h"
#include "frontend/tflite/sparse.h"
#include "support/integer.h"

#include <string.h>

/* The fields that we read, by table. */
enum { MODEL_VERSION, MODEL_OPERATOR_CODES, MODEL_SUBGRAPHS, MODEL_BUFFERS = 4, MODEL_SIGNATURES = 7 };
enum { SUBGRAPH_TENSORS, SUBGRAPH_INPUTS, SUBGRAPH_OUTPUTS, SUBGRAPH_OPERATORS };
enum { TENSOR_SHAPE, TENSOR_TYPE, TENSOR_BUFFER, TENSOR_NAME, TENSOR_QUANTIZATION, TENSOR_IS_VARIABLE };
enum { TENSOR_SPARSITY = 6, TENSOR_SIGNATURE = 7, TENSOR_EXTERNAL_BUFFER = 10 };
enum {
    QUANTIZATION_SCALES = 2,
    QUANTIZATION_ZERO_POINTS,
    QUANTIZATION_DETAILS_TYPE,
    QUANTIZATION_DETAILS,
    QUANTIZATION_AXIS
};
enum { BLOCKWISE_SCALES, BLOCKWISE_ZERO_POINTS, BLOCKWISE_SIZE };
enum { BUFFER_DATA, BUFFER_OFFSET, BUFFER_SIZE };
enum { OPERATOR_CODE, OPERATOR_INPUTS, OPERATOR_OUTPUTS, OPERATOR_OPTIONS = 4, OPERATOR_CUSTOM_OPTIONS };
enum { SIGNATURE_NAME = 2, SIGNATURE_SUBGRAPH = 4 };
enum { CODE_OLD_BUILTIN, CODE_CUSTOM_NAME, CODE_VERSION, CODE_BUILTIN };

enum {
    SCHEMA_VERSION = 3,
    CUSTOM_CODE = 32,
    COMPLEX_TYPE = 8,
    RESOURCE_TYPE = 13,
    INT4_TYPE = 17,
    BLOCKWISE_DETAILS = 2,
    ABSENT_TENSOR = -1
};
enum { LONGEST_NAME = 1024, MAX_ITEMS = 8 * MAX_NODES, MOST_SPARSE_GROWTH = 1024 };

static const struct {
    const char *name;
    Dtype dtype;
} tensor_types[] = {
    {"float32", DTYPE_FLOAT32}, {"float16", DTYPE_FLOAT16}, {"int32", DTYPE_INT32},       {"uint8", DTYPE_UINT8},
    {"int64", DTYPE_INT64},     {"string", DTYPE_NONE},     {"bool", DTYPE_BOOL},         {"int16", DTYPE_INT16},
    {"complex64", DTYPE_NONE},  {"int8", DTYPE_INT8},       {"float64", DTYPE_FLOAT64},   {"complex128", DTYPE_NONE},
    {"uint64", DTYPE_UINT64},   {"resource", DTYPE_NONE},   {"variant", DTYPE_NONE},      {"uint32", DTYPE_UINT32},
    {"uint16", DTYPE_UINT16},   {"int4", DTYPE_INT8},       {"bfloat16", DTYPE_BFLOAT16},
};

typedef struct {
    Context *context;
    Flatbuffer *file;
    FlatVector codes, buffers;
    /* A budget of tensors and operators. Tables may share a vector, so without it a small file could describe a vast
     * model. */
    int64_t items_left;
    int64_t dense_bytes_left; /* the same for sparse constants */
} Decoder;

static FlatVector take_vector(Decoder *decoder, FlatTable table, int field) {
    FlatVector vector = flat_vector(table, field, FLAT_OFFSET_BYTES);
    decoder->items_left -= vector.count;
    if (decoder->items_left < 0) flat_damage(decoder->file, "damaged, or has too many tensors and operators");
    if (decoder->file->damage) vector.count = 0;
    return vector;
}

/* NULL if there is no name that is fit to use. */
static const char *decode_name(FlatTable table, int field) {
    const char *name = flat_string(table, field);
    return *name && strnlen(name, LONGEST_NAME) < LONGEST_NAME ? name : NULL;
}

/* Buffer 0 stands for no data. A model too large for a FlatBuffer keeps its data after the end of it, and marks such a
 * buffer with an offset above 1. */
static Bytes decode_buffer(const Decoder *decoder, int64_t index) {
    if (index == 0) return (Bytes){0};
    FlatTable buffer = flat_table_at(decoder->buffers, index);
    uint64_t offset = (uint64_t)flat_integer(buffer, BUFFER_OFFSET, 8, 0);
    if (offset > 1) return flat_bytes(decoder->file, offset, (uint64_t)flat_integer(buffer, BUFFER_SIZE, 8, 0));
    FlatVector data = flat_vector(buffer, BUFFER_DATA, 1);
    return flat_bytes(decoder->file, data.position, (uint64_t)data.count);
}

/* Returns a phrase if the type is not one of ours. */
static const char *decode_type(Context *context, FlatTable table, Type *type) {
    int64_t code = flat_integer(table, TENSOR_TYPE, 1, 0);
    if (code < 0 || code >= COUNT(tensor_types)) return arena_format(context, "tensors of type %d", (int)code);
    type->dtype = tensor_types[code].dtype;
    if (type->dtype == DTYPE_NONE) return arena_format(context, "%s tensors", tensor_types[code].name);

    FlatVector shape = flat_vector(table, TENSOR_SHAPE, 4);
    if (shape.count > MAX_SOURCE_RANK) return arena_format(context, "tensors of rank above %d", MAX_SOURCE_RANK);
    type->rank = (int)shape.count;
    for (int i = 0; i < type->rank; i++) type->shape[i] = flat_integer_at(shape, i);
    return NULL;
}

/* Float tensors and ordinary integers may have a scale that means nothing. For an integer that scale is zero, which
 * tells it from a quantized one. */
static void decode_quantization(FlatTable table, ModelTensor *tensor) {
    tensor->scales = flat_vector(table, QUANTIZATION_SCALES, 4);
    tensor->zero_points = flat_vector(table, QUANTIZATION_ZERO_POINTS, 8);
    tensor->quantized_axis = flat_integer(table, QUANTIZATION_AXIS, 4, 0);
    bool has_scale = tensor->scales.count > 1 || (tensor->scales.count == 1 && flat_float_at(tensor->scales, 0) != 0);
    tensor->is_quantized = has_scale && !dtypes[tensor->stored.dtype].is_float;
    if (tensor->stored.rank == 1) tensor->quantized_axis = 0; /* some converters give a bias its filter's axis */
}

/* Blocks lie along the last axis, and their scales are another constant of the subgraph. */
static void decode_blocks(FlatTable quantization, const Subgraph *subgraph, ModelTensor *tensor) {
    int64_t kind = flat_integer(quantization, QUANTIZATION_DETAILS_TYPE, 1, 0);
    if (!kind) return;
    FlatTable details = flat_table(quantization, QUANTIZATION_DETAILS);
    int64_t scales = flat_integer(details, BLOCKWISE_SCALES, 4, 0), size = flat_integer(details, BLOCKWISE_SIZE, 4, 0);
    bool has_scales = scales >= 0 && scales < subgraph->tensor_count && subgraph->tensors[scales].data.size &&
                      !subgraph->tensors[scales].unsupported;
    if (kind != BLOCKWISE_DETAILS || !has_scales || size < 1 || !tensor->stored.rank ||
        flat_integer(details, BLOCKWISE_ZERO_POINTS, 4, 0) != ABSENT_TENSOR) {
        tensor->unsupported = "custom quantization, or blocks with zero points";
        return;
    }
    tensor->is_quantized = true;
    tensor->block_size = size;
    tensor->block_scales = &subgraph->tensors[scales];
}

static void decode_nibbles(Decoder *decoder, ModelTensor *tensor) {
    tensor->bits = 4;
    decoder->dense_bytes_left -= 2 * (int64_t)tensor->data.size;
    if (decoder->dense_bytes_left < 0) flat_damage(decoder->file, "damaged: too many constants share their data");
    if (!tensor->data.size) tensor->unsupported = "int4 activations";
    if (!decoder->file->damage) tensor->data = unpack_integers(decoder->context, tensor->data, 4, true);
}

static void check_constant(const Decoder *decoder, ModelTensor *tensor) {
    const Type *type = &tensor->stored;
    if (type_problem(decoder->context, type) || (uint64_t)type_bytes(type) > tensor->data.size)
        flat_damage(decoder->file, "damaged: a constant has too few bytes for its shape");
}

static void decode_tensor(Decoder *decoder, FlatTable table, int index, ModelTensor *tensor) {
    const char *name = decode_name(table, TENSOR_NAME);
    tensor->name = name ? name : arena_format(decoder->context, "tensor%d", index);
    tensor->is_written = tensor->is_handle = flat_integer(table, TENSOR_TYPE, 1, 0) == RESOURCE_TYPE;
    if (tensor->is_handle) return;
    tensor->unsupported = decode_type(decoder->context, table, &tensor->stored);
    tensor->signature = flat_vector(table, TENSOR_SIGNATURE, 4);
    tensor->data = decode_buffer(decoder, flat_integer(table, TENSOR_BUFFER, 4, 0));
    tensor->is_variable = flat_integer(table, TENSOR_IS_VARIABLE, 1, false);
    tensor->is_complex =
        flat_integer(table, TENSOR_TYPE, 1, 0) == COMPLEX_TYPE && !tensor->data.size && !tensor->is_variable;
    if (tensor->is_complex) tensor->stored.dtype = DTYPE_FLOAT32;
    decode_quantization(flat_table(table, TENSOR_QUANTIZATION), tensor);
    if (flat_integer(table, TENSOR_TYPE, 1, 0) == INT4_TYPE) decode_nibbles(decoder, tensor);
    FlatTable sparsity = flat_table(table, TENSOR_SPARSITY);
    if (sparsity.position && !tensor->unsupported)
        tensor->data =
            tflite_densify(decoder->context, sparsity, &tensor->stored, tensor->data, &decoder->dense_bytes_left);
    if (flat_integer(table, TENSOR_EXTERNAL_BUFFER, 4, 0)) tensor->unsupported = "weights in another file";
    if (tensor->data.size && !tensor->unsupported) check_constant(decoder, tensor);
    for (int i = 0; i < tensor->stored.rank; i++) tensor->is_written |= tensor->stored.shape[i] == 0;
}

static TensorList decode_list(Decoder *decoder, const Subgraph *subgraph, FlatTable table, int field, bool optional) {
    FlatVector indices = take_vector(decoder, table, field);
    TensorList list = {NEW_ARRAY(decoder->context, ModelTensor *, indices.count), (int)indices.count};
    for (int i = 0; i < list.count; i++) {
        int64_t index = flat_integer_at(indices, i);
        if (index >= 0 && index < subgraph->tensor_count)
            list.items[i] = &subgraph->tensors[index];
        else if (index != ABSENT_TENSOR || !optional)
            flat_damage(decoder->file, "damaged: a tensor is missing");
    }
    return list;
}

/* The operator's code was first stored in one byte, and a wider field was added when the codes outgrew that. A file may
 * set either field, and the larger value counts. */
static const char *decode_operator_name(const Decoder *decoder, int64_t index) {
    FlatTable table = flat_table_at(decoder->codes, index);
    int64_t code = maximum(flat_integer(table, CODE_OLD_BUILTIN, 1, 0), flat_integer(table, CODE_BUILTIN, 4, 0));
    const char *custom = decode_name(table, CODE_CUSTOM_NAME), *builtin = tflite_builtin_name(code);
    if (code == CUSTOM_CODE && custom) return arena_format(decoder->context, "CUSTOM (%.100s)", custom);
    return builtin ? builtin : arena_format(decoder->context, "with code %d", (int)code);
}

static void decode_subgraph(Decoder *decoder, FlatTable table, Subgraph *subgraph) {
    FlatVector tensors = take_vector(decoder, table, SUBGRAPH_TENSORS);
    subgraph->tensor_count = (int)tensors.count;
    subgraph->tensors = NEW_ARRAY(decoder->context, ModelTensor, tensors.count);
    for (int i = 0; i < tensors.count; i++) decode_tensor(decoder, flat_table_at(tensors, i), i, &subgraph->tensors[i]);
    for (int i = 0; i < tensors.count; i++)
        decode_blocks(flat_table(flat_table_at(tensors, i), TENSOR_QUANTIZATION), subgraph, &subgraph->tensors[i]);
    subgraph->inputs = decode_list(decoder, subgraph, table, SUBGRAPH_INPUTS, false);
    subgraph->outputs = decode_list(decoder, subgraph, table, SUBGRAPH_OUTPUTS, false);

    FlatVector operators = take_vector(decoder, table, SUBGRAPH_OPERATORS);
    subgraph->operator_count = (int)operators.count;
    subgraph->operators = NEW_ARRAY(decoder->context, ModelOperator, operators.count);
    for (int i = 0; i < operators.count; i++) {
        FlatTable entry = flat_table_at(operators, i);
        ModelOperator *op = &subgraph->operators[i];
        int64_t code = flat_integer(entry, OPERATOR_CODE, 4, 0);
        op->name = decode_operator_name(decoder, code);
        op->version = flat_integer(flat_table_at(decoder->codes, code), CODE_VERSION, 4, 1);
        op->options = flat_table(entry, OPERATOR_OPTIONS);
        FlatVector custom = flat_vector(entry, OPERATOR_CUSTOM_OPTIONS, 1);
        op->custom_options = flat_bytes(decoder->file, custom.position, (uint64_t)custom.count);
        op->inputs = decode_list(decoder, subgraph, entry, OPERATOR_INPUTS, true);
        op->outputs = decode_list(decoder, subgraph, entry, OPERATOR_OUTPUTS, false);
    }
}

static void decode_signatures(Decoder *decoder, FlatTable root, Model *model) {
    FlatVector tables = take_vector(decoder, root, MODEL_SIGNATURES);
    model->signature_count = (int)tables.count;
    model->signatures = NEW_ARRAY(decoder->context, ModelSignature, tables.count);
    for (int i = 0; i < tables.count; i++) {
        FlatTable table = flat_table_at(tables, i);
        const char *name = decode_name(table, SIGNATURE_NAME);
        int64_t subgraph = flat_integer(table, SIGNATURE_SUBGRAPH, 4, 0);
        if (subgraph < 0 || subgraph >= model->subgraph_count)
            flat_damage(decoder->file, "damaged: a signature has no graph");
        model->signatures[i] = (ModelSignature){name ? name : "", (int)subgraph};
    }
}

bool tflite_check_intact(Context *context, const Model *model) {
    return !model->file.damage || diagnose_error(context, WHOLE_MODEL, "the file is %s", model->file.damage);
}

Model *tflite_decode(Context *context, Bytes bytes) {
    Model *model = NEW(context, Model);
    Flatbuffer *file = &model->file;
    file->bytes = bytes;
    if (bytes.size == 0) flat_damage(file, "empty");
    Bytes identifier = flat_bytes(file, FLAT_OFFSET_BYTES, 4);
    if (identifier.size && memcmp(identifier.data, "TFL3", identifier.size) != 0)
        flat_damage(file, "not a TensorFlow Lite model: it lacks the identifier TFL3");
    FlatTable root = flat_root(file);
    if (flat_integer(root, MODEL_VERSION, 4, 0) != SCHEMA_VERSION) flat_damage(file, "not of schema version 3");

    Decoder decoder = {context, file, .items_left = minimum((int64_t)bytes.size, MAX_ITEMS),
                       .dense_bytes_left = MOST_SPARSE_GROWTH * (int64_t)bytes.size};
    decoder.codes = flat_vector(root, MODEL_OPERATOR_CODES, FLAT_OFFSET_BYTES);
    decoder.buffers = flat_vector(root, MODEL_BUFFERS, FLAT_OFFSET_BYTES);
    FlatVector subgraphs = take_vector(&decoder, root, MODEL_SUBGRAPHS);
    if (subgraphs.count == 0) flat_damage(file, "damaged: it has no graph");
    model->subgraph_count = (int)subgraphs.count;
    model->subgraphs = NEW_ARRAY(context, Subgraph, subgraphs.count);
    for (int i = 0; i < subgraphs.count; i++)
        decode_subgraph(&decoder, flat_table_at(subgraphs, i), &model->subgraphs[i]);
    decode_signatures(&decoder, root, model);
    return tflite_check_intact(context, model) ? model : NULL;
}

const Tensor *tflite_constant(Context *context, const ModelTensor *tensor) {
    return tensor_wrap(context, tensor->stored, tensor->data.data);
}
