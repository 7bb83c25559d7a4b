/* inputs.c - give the model's inputs static shapes.
 * A named dimension has one extent throughout the model, so a --shape for one input settles it for the others. */
#include "frontend/onnx/tensor.h"
#include "frontend/onnx/values.h"

#include <string.h>

typedef struct {
    const char *name;
    int64_t extent;
} Symbol;

typedef struct {
    Importer *importer;
    Bindings *bindings;
    Symbol *symbols;
    int symbol_count;
} Binder;

static const Tensor *given_weight(const Bindings *bindings, const char *name) {
    for (int i = bindings->weight_count - 1; i >= 0; i--) {
        const Tensor *tensor = tensor_file_find(&bindings->weights[i].file, name);
        if (tensor) return tensor;
    }
    return NULL;
}

static const Type *given_shape(const Bindings *bindings, const char *name) {
    const Tensor *weight = given_weight(bindings, name);
    if (weight) return &weight->type;
    for (int i = bindings->shape_count - 1; i >= 0; i--)
        if (strcmp(bindings->shapes[i].name, name) == 0) return &bindings->shapes[i].type;
    return NULL;
}

static const Onnx__TensorType *tensor_type(const Onnx__Declaration *input) {
    return input->type ? input->type->tensor : NULL;
}

static int64_t known_extent(const Binder *binder, const Onnx__Dimension *dimension) {
    if (dimension->value >= 0) return dimension->value;
    for (int i = 0; i < binder->symbol_count; i++)
        if (strcmp(binder->symbols[i].name, dimension->symbol) == 0) return binder->symbols[i].extent;
    return UNKNOWN_EXTENT;
}

/* Some converters call every unknown dimension "?" or "None". */
static void settle(Binder *binder, const Onnx__Dimension *dimension, int64_t extent) {
    const char *name = dimension->symbol;
    bool is_name = *name && strcmp(name, "?") != 0 && strcmp(name, "None") != 0;
    if (is_name && known_extent(binder, dimension) == UNKNOWN_EXTENT)
        APPEND(binder->importer->context, binder->symbols, binder->symbol_count, (Symbol){name, extent});
}

static void settle_given(Binder *binder, const Onnx__Declaration *input) {
    const Type *given = given_shape(binder->bindings, input->name);
    const Onnx__Shape *shape = tensor_type(input) ? tensor_type(input)->shape : NULL;
    if (!given || !shape || shape->n_dims != (size_t)given->rank) return;
    for (int i = 0; i < given->rank; i++) settle(binder, shape->dims[i], given->shape[i]);
}

/* The axis that is named so, as a recurrent model's second is; else the first. */
static size_t batch_axis(const Onnx__Shape *shape) {
    for (size_t i = 0; i < shape->n_dims; i++)
        if (strstr(shape->dims[i]->symbol, "batch") || strstr(shape->dims[i]->symbol, "Batch")) return i;
    return 0;
}

static void complete_shape(Binder *binder, const char *name, const Onnx__Shape *shape, Type *type) {
    size_t batch = batch_axis(shape);
    if (type->rank > 0 && known_extent(binder, shape->dims[batch]) == UNKNOWN_EXTENT) {
        diagnose_note(binder->importer->context, WHOLE_MODEL,
                      "the batch size of input '%s' is symbolic and taken as 1; --shape sets another", name);
        type->shape[batch] = 1;
        settle(binder, shape->dims[batch], 1);
    }
    for (int i = 0; i < type->rank; i++)
        if (type->shape[i] == UNKNOWN_EXTENT) type->shape[i] = known_extent(binder, shape->dims[i]);
}

/* A tensor file sets an empty tensor aside, but here it has a use: it stands for an input that is left out. */
static bool claim_empty_weight(Bindings *bindings, const char *name) {
    bool found = false;
    for (int i = 0; i < bindings->weight_count; i++)
        if (tensor_file_problem(&bindings->weights[i].file, name)) found = bindings->weights[i].matched = true;
    return found;
}

static Node *bind_input(Binder *binder, const Onnx__Declaration *input) {
    Importer *importer = binder->importer;
    import_begin_node(importer, input->name);
    if (!tensor_type(input)) return import_unsupported(importer, "an input that is not a tensor");
    Type type = {.dtype = onnx_dtype(importer, tensor_type(input)->data_type), .rank = UNKNOWN_EXTENT};
    if (!type.dtype) return NULL;

    const Onnx__Shape *shape = tensor_type(input)->shape;
    if (shape) {
        if (shape->n_dims > MAX_SOURCE_RANK)
            return import_error(importer, "the input has rank %zu; the limit is %d", shape->n_dims, MAX_SOURCE_RANK);
        type.rank = (int)shape->n_dims;
        for (int i = 0; i < type.rank; i++)
            type.shape[i] = shape->dims[i]->value < 0 ? UNKNOWN_EXTENT : shape->dims[i]->value;
        if (onnx_is_empty(&type) && claim_empty_weight(binder->bindings, input->name))
            return onnx_empty(importer, type);
        if (!bindings_mention(binder->bindings, input->name)) complete_shape(binder, input->name, shape, &type);
    }
    return bind_parameter(importer->context, importer->graph, binder->bindings, type, importer->origin);
}

bool onnx_bind_inputs(Importer *importer, const Onnx__Graph *graph, const OnnxValues *values, Bindings *bindings) {
    Binder binder = {importer, bindings};
    for (size_t i = 0; i < graph->n_inputs; i++) settle_given(&binder, graph->inputs[i]);
    bool all_bound = true;
    for (size_t i = 0; i < graph->n_inputs; i++) {
        OnnxValue *value = onnx_value(values, graph->inputs[i]->name);
        if (value->initializer && !given_weight(bindings, value->name)) continue;
        value->node = bind_input(&binder, graph->inputs[i]);
        all_bound &= value->node != NULL;
    }
    return all_bound && bindings_check_matched(importer->context, bindings, importer->graph);
}
