/* run.c - import a subgraph by running it as the interpreter would, but with graph nodes in place of data.
 * As in TensorFlow Lite itself, each tensor's shape is worked out from the inputs, and the shape that the file declares
 * for it is ignored. */
#include "frontend/tflite/quantized.h"

#include <string.h>

/* An operator has no name in the file, so it takes that of its first output. The converter names a tensor after all the
 * operators that it fused into one, separated by semicolons with the last operator first, and only that first name is
 * kept. */
void tflite_begin_operator(Importer *importer, const ModelOperator *op) {
    const char *name = op->outputs.count ? op->outputs.items[0]->name : op->name;
    size_t length = strcspn(name + 1, ";") + 1;
    import_begin_node(importer, name[length] ? arena_string(importer->context, name, length) : name);
}

static void write_tensor(ModelTensor *tensor, Node *node) {
    if (tensor->is_variable) tensor->variable->value = node;
    tensor->node = node;
    tensor->is_written = true;
}

static Node *add_constant(Importer *importer, const ModelTensor *tensor) {
    Origin origin = {.span = {.name = tensor->name}, .id = tensor->name};
    return graph_constant(importer->context, importer->graph, tflite_constant(importer->context, tensor), origin);
}

/* A constant becomes a node once, however often a loop reads it. */
static bool read_tensors(Importer *importer, TensorList list, Node **nodes) {
    for (int i = 0; i < list.count; i++) {
        ModelTensor *tensor = list.items[i];
        if (tensor && tensor->is_variable) write_tensor(tensor, tensor->variable->value);
        if (tensor && !tensor->is_written) {
            if (!tensor->data.size) return import_error(importer, "'%s' is read before it is written", tensor->name);
            write_tensor(tensor, add_constant(importer, tensor));
            if (!tensor->node) return false;
        }
        nodes[i] = tensor ? tensor->node : NULL;
    }
    return true;
}

static bool write_results(const Operation *operation, const ModelOperator *op) {
    for (int i = 0; i < op->outputs.count; i++) {
        Node *node = operation->outputs[i];
        Dtype declared = tflite_seen_dtype(op, op->outputs.items[i]);
        if (!node && !operation->is_empty) return import_error(operation->importer, "%s has no output %d", op->name, i);
        if (node && node->type.dtype != declared)
            return import_error(operation->importer, "%s gives %s, but the model declares %s", op->name,
                                dtypes[node->type.dtype].name, dtypes[declared].name);
        if (node && !(node = tflite_quantize(operation, op->outputs.items[i], node))) return false;
        if (operation->importer->has_lengths) node = import_settle_symbols(operation->importer, node);
        write_tensor(op->outputs.items[i], node);
    }
    for (int i = 0; i < op->inputs.count; i++) {
        ModelTensor *tensor = op->inputs.items[i];
        if (!tensor || !tensor->is_variable || !operation->inputs[i]) continue;
        write_tensor(tensor, tflite_quantize(operation, tensor, operation->inputs[i]));
        if (!tensor->node) return false;
    }
    return true;
}

/* The graph refuses a length in an operator that cannot take it, but cannot see a number that a builtin's reader has
 * worked out from a bound. */
static bool check_lengths(const Operation *operation) {
    for (int i = 0; operation->builtin->needs_sizes && i < operation->input_count; i++)
        for (int axis = 1; operation->inputs[i] && axis < operation->inputs[i]->type.rank - 1; axis++)
            if (import_axis_varies(operation->inputs[i], axis))
                return import_refuse_lengths(operation->importer, operation->builtin->name, "along");
    return true;
}

static bool run_operator(Reader *reader, const ModelOperator *op) {
    Importer *importer = &reader->importer;
    tflite_begin_operator(importer, op);
    const Builtin *builtin = tflite_builtin_named(op->name);
    if (op->outputs.count == 0 && !builtin->is_effect) return import_error(importer, "%s has no output", op->name);
    Operation operation = {.reader = reader,
                           .importer = importer,
                           .builtin = builtin,
                           .source = op,
                           .options = op->options,
                           .inputs = NEW_ARRAY(importer->context, Node *, op->inputs.count),
                           .outputs = NEW_ARRAY(importer->context, Node *, op->outputs.count + 1),
                           .input_count = op->inputs.count,
                           .output_count = op->outputs.count,
                           .dtype = op->outputs.count ? tflite_seen_dtype(op, op->outputs.items[0]) : DTYPE_NONE};
    if (!read_tensors(importer, op->inputs, operation.inputs) || !check_lengths(&operation) ||
        !tflite_dequantize_inputs(&operation))
        return false;
    for (int i = 0; i < operation.builtin->required; i++)
        if (!tflite_optional(&operation, i))
            return import_error(importer, "input %d of %s is missing or has no elements", i, op->name);

    int64_t activation = tflite_option(&operation, "fused_activation_function", ACTIVATION_NONE);
    bool reshapes_complex = builtin->complex_use == COMPLEX_RESHAPED && op->outputs.items[0]->is_complex;
    Node *result = reshapes_complex ? tflite_reshape_complex(&operation) : builtin->build(&operation);
    operation.outputs[0] = tflite_activate(importer, result, activation);
    return (operation.outputs[0] || operation.is_empty) && write_results(&operation, op);
}

bool tflite_run(Reader *reader, const Subgraph *subgraph, Node *const *inputs, Node **outputs) {
    reader->work_left -= subgraph->inputs.count + subgraph->outputs.count;
    for (int i = 0; i < subgraph->inputs.count; i++) write_tensor(subgraph->inputs.items[i], inputs[i]);
    for (int i = 0; i < subgraph->operator_count; i++) {
        const ModelOperator *op = &subgraph->operators[i];
        reader->work_left -= op->inputs.count + op->outputs.count;
        if (!run_operator(reader, op)) return false;
    }
    return read_tensors(&reader->importer, subgraph->outputs, outputs);
}
