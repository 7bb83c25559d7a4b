/* inputs.c - decide which of the model's inputs and initializers the user supplies, and give the inputs static shapes.
 * A named dimension has one extent throughout the model, so a --shape for one input settles it for the others. */
#include "frontend/onnx/batch.h"
#include "frontend/onnx/tensor.h"

#include <string.h>

typedef struct {
    const char *name;
    int64_t extent;
    const char *lengths; /* set if the extent is only the greatest value of this sum of lengths */
} Symbol;

typedef struct {
    Importer *importer;
    Bindings *bindings;
    OpenBatch *batch;
    Symbol *symbols;
    int symbol_count;
} Binder;

static bool given_shape(const Bindings *bindings, const char *name, ShapeBinding *given) {
    const Tensor *weight = bindings_weight(bindings, name);
    int found = bindings->shape_count - 1;
    while (found >= 0 && strcmp(bindings->shapes[found].name, name) != 0) found--;
    if (weight || found >= 0) *given = weight ? (ShapeBinding){name, weight->type} : bindings->shapes[found];
    return weight || found >= 0;
}

static const Onnx__TensorType *tensor_type(const Onnx__Declaration *input) {
    return input->type ? input->type->tensor : NULL;
}

static Symbol known_symbol(const Binder *binder, const Onnx__Dimension *dimension) {
    if (dimension->value >= 0) return (Symbol){.extent = dimension->value};
    for (int i = 0; i < binder->symbol_count; i++)
        if (strcmp(binder->symbols[i].name, dimension->symbol) == 0) return binder->symbols[i];
    Extent extent;
    if (!bindings_extent(binder->bindings, dimension->symbol, &extent)) return (Symbol){.extent = UNKNOWN_EXTENT};
    return (Symbol){dimension->symbol, extent_most(&extent), dimension->symbol};
}

static int64_t known_extent(const Binder *binder, const Onnx__Dimension *dimension) {
    return known_symbol(binder, dimension).extent;
}

/* Some converters call every unknown dimension "?" or "None". */
static bool is_dimension_name(const char *name) {
    return *name && strcmp(name, "?") != 0 && strcmp(name, "None") != 0;
}

/* Records the extent of a named dimension, for the other inputs that have it. */
static void settle(Binder *binder, const Onnx__Dimension *dimension, int64_t extent, const char *lengths) {
    Extent sum;
    bool is_bounded = bindings_extent(binder->bindings, lengths, &sum);
    const char *name = dimension->symbol;
    if (is_dimension_name(name) && known_extent(binder, dimension) == UNKNOWN_EXTENT)
        APPEND(binder->importer->context, binder->symbols, binder->symbol_count,
               (Symbol){name, is_bounded ? extent_most(&sum) : extent, is_bounded ? lengths : NULL});
}

static void settle_given(Binder *binder, const Onnx__Declaration *input) {
    ShapeBinding given;
    const Onnx__Shape *shape = tensor_type(input) ? tensor_type(input)->shape : NULL;
    if (!given_shape(binder->bindings, input->name, &given) || !shape || shape->n_dims != (size_t)given.type.rank ||
        given.type.rank > MAX_SOURCE_RANK)
        return;
    for (int i = 0; i < given.type.rank; i++) settle(binder, shape->dims[i], given.type.shape[i], given.names[i]);
}

/* The axis whose name says that it is the batch, which in a recurrent model is often the second. If none does, the
 * first. */
static size_t batch_axis(Context *context, const Onnx__Shape *shape) {
    for (size_t i = 0; i < shape->n_dims; i++)
        if (onnx_dimension_role(context, shape->dims[i]->symbol) == DIMENSION_BATCH) return i;
    return 0;
}

static void settle_batch(Binder *binder, const char *name, const Onnx__Shape *shape, Type *type) {
    Context *context = binder->importer->context;
    size_t axis = batch_axis(context, shape);
    DimensionRole role = onnx_dimension_role(context, shape->dims[axis]->symbol);
    if (role == DIMENSION_LENGTH || known_extent(binder, shape->dims[axis]) != UNKNOWN_EXTENT) return;
    diagnose_note(context, WHOLE_MODEL, "the batch size of input '%s' is symbolic and taken as 1; --shape sets another",
                  name);
    if (role == DIMENSION_UNCLEAR && !binder->batch->unclear_input) binder->batch->unclear_input = name;
    type->shape[axis] = binder->batch->extent;
    settle(binder, shape->dims[axis], binder->batch->extent, NULL);
}

static void complete_shape(Binder *binder, const char *name, const Onnx__Shape *shape, Type *type,
                           const char **lengths) {
    if (type->rank > 0) settle_batch(binder, name, shape, type);
    for (int i = 0; i < type->rank; i++) {
        Symbol symbol = known_symbol(binder, shape->dims[i]);
        if (type->shape[i] == UNKNOWN_EXTENT) type->shape[i] = symbol.extent;
        lengths[i] = symbol.lengths;
    }
}

/* In ONNX an empty tensor stands for an optional input that is left out. A tensor file does not list empty tensors as
 * usable, so this looks for the name among the ones that it set aside. */
static bool claim_empty_weight(Bindings *bindings, const char *name) {
    bool found = false;
    for (int i = 0; i < bindings->weight_count; i++)
        if (tensor_file_problem(&bindings->weights[i].file, name)) found = bindings->weights[i].matched = true;
    return found;
}

static void note_open_dimensions(const Binder *binder, const char *name, const Onnx__Shape *shape, const Type *type) {
    for (int i = 0; i < type->rank; i++) {
        const char *symbol = shape->dims[i]->symbol;
        if (type->shape[i] != UNKNOWN_EXTENT || !is_dimension_name(symbol)) continue;
        diagnose_note(binder->importer->context, NOWHERE,
                      "the model calls dimension %d of '%s' '%s'; --bound %s=MAX would leave it to each call", i, name,
                      symbol, symbol);
    }
}

static Node *bind_input(Binder *binder, const Onnx__Declaration *input) {
    Importer *importer = binder->importer;
    import_begin_node(importer, input->name);
    if (!tensor_type(input)) return import_unsupported(importer, "an input that is not a tensor");
    Type type = {.dtype = onnx_dtype(importer, tensor_type(input)->data_type), .rank = UNKNOWN_EXTENT};
    if (!type.dtype) return NULL;

    const Onnx__Shape *shape = tensor_type(input)->shape;
    const char *lengths[MAX_SOURCE_RANK] = {0};
    if (shape) {
        if (shape->n_dims > MAX_SOURCE_RANK)
            return import_error(importer, "the input has rank %zu; the limit is %d", shape->n_dims, MAX_SOURCE_RANK);
        type.rank = (int)shape->n_dims;
        for (int i = 0; i < type.rank; i++)
            type.shape[i] = shape->dims[i]->value < 0 ? UNKNOWN_EXTENT : shape->dims[i]->value;
        if (onnx_is_empty(&type) && claim_empty_weight(binder->bindings, input->name))
            return onnx_empty(importer, type);
        if (!bindings_mention(binder->bindings, input->name))
            complete_shape(binder, input->name, shape, &type, lengths);
    }
    Node *node = bind_parameter(importer->context, importer->graph, binder->bindings, type, lengths, importer->origin);
    if (!node && shape && !bindings_mention(binder->bindings, input->name))
        note_open_dimensions(binder, input->name, shape, &type);
    return node;
}

/* An input that has a default is a constant, unless the user says something about it. Old exporters list every weight
 * as such an input. */
static bool keeps_default(const Binder *binder, const char *name) {
    Context *context = binder->importer->context;
    if (bindings_mention(binder->bindings, name)) return false;
    if (!bindings_have_samples(context, binder->bindings, name)) return true;
    if (!binder->bindings->keeps_interface) return false;
    diagnose_warning(context, WHOLE_MODEL, "input '%s' is compiled as its default value, so its samples are not used",
                     name);
    diagnose_note(context, WHOLE_MODEL, "--shape %s=N,N,... keeps it an input, and --weights gives it another value",
                  name);
    return true;
}

static bool replace_initializer(Binder *binder, OnnxValue *value) {
    Importer *importer = binder->importer;
    const Onnx__Tensor *stored = value->initializer;
    import_begin_node(importer, value->name);
    Type type = {.dtype = onnx_dtype(importer, stored->data_type), .rank = (int)stored->n_dims};
    if (!type.dtype) return false;
    if (stored->n_dims > MAX_SOURCE_RANK)
        return import_error(importer, "the tensor has rank %zu; the limit is %d", stored->n_dims, MAX_SOURCE_RANK);
    for (int i = 0; i < type.rank; i++) type.shape[i] = stored->dims[i];
    value->node = bind_replacement(importer->context, importer->graph, binder->bindings, type, importer->origin);
    return value->node;
}

bool onnx_bind_inputs(Importer *importer, const Onnx__Graph *graph, const OnnxValues *values, Bindings *bindings,
                      OpenBatch *batch) {
    Binder binder = {importer, bindings, batch};
    for (size_t i = 0; i < graph->n_inputs; i++) settle_given(&binder, graph->inputs[i]);
    bool all_bound = true;
    for (size_t i = 0; i < graph->n_inputs; i++) {
        OnnxValue *value = onnx_value(values, graph->inputs[i]->name);
        if (value->initializer && keeps_default(&binder, value->name)) continue;
        value->node = bind_input(&binder, graph->inputs[i]);
        all_bound &= value->node != NULL;
    }
    for (size_t i = 0; i < graph->n_initializers && all_bound; i++) {
        OnnxValue *value = onnx_value(values, graph->initializers[i]->name);
        if (value && !value->node && bindings_weight(bindings, value->name))
            all_bound = replace_initializer(&binder, value);
    }
    return all_bound && bindings_check_matched(importer->context, bindings, importer->graph);
}
