/* read.c - decode an ONNX file, and import its graph from the inputs to the outputs. */
#include "frontend/frontend.h"
#include "frontend/onnx/batch.h"
#include "frontend/onnx/scope.h"
#include "frontend/selection.h"

#include <inttypes.h>
#include <string.h>

enum { FIRST_BYTE = 0x08 }; /* the tag of ir_version, which writers put first */
enum { DOUBLE_TYPE = 11 };  /* ONNX's number for it */

static void release_model(void *model) {
    onnx__model__free_unpacked(model, NULL);
}

/* A protobuf that is cut off between two fields still decodes. But writers put the graph and the opsets last, so a file
 * without them was probably truncated. */
static const Onnx__Model *decode(Context *context, Bytes file) {
    Onnx__Model *model = file.size ? onnx__model__unpack(NULL, file.size, file.data) : NULL;
    if (model) context_defer(context, release_model, model);
    if (model && model->graph && model->n_opsets > 0) return model;
    if (file.size == 0)
        diagnose_error(context, WHOLE_MODEL, "the ONNX file is empty");
    else if (file.data[0] == FIRST_BYTE)
        diagnose_error(context, WHOLE_MODEL, "the ONNX file is truncated or damaged");
    else
        diagnose_error(context, WHOLE_MODEL, "this is not an ONNX model");
    return NULL;
}

bool onnx_read_opset(Context *context, Onnx__Opset *const *opsets, size_t count, int *opset) {
    for (size_t i = 0; i < count; i++) {
        if (!onnx_is_default_domain(opsets[i]->domain)) continue;
        int64_t version = opsets[i]->version;
        if (version < 1 || version > ONNX_LAST_OPSET)
            return diagnose_error(context, WHOLE_MODEL,
                                  "opset %" PRId64 " is not supported; export the model with one from %d to %d",
                                  version, ONNX_FIRST_OPSET, ONNX_LAST_OPSET);
        *opset = (int)version;
    }
    return true;
}

static bool is_declared_double(const Onnx__Declaration *output) {
    return output->type && output->type->tensor && output->type->tensor->data_type == DOUBLE_TYPE;
}

/* An empty output has nothing to write, and is left out. The counts of padded outputs follow all the others. */
static bool read_outputs(const OnnxScope *scope, const Onnx__Graph *graph) {
    Importer *importer = &scope->reader->importer;
    Context *context = importer->context;
    Graph counts = {0};
    for (size_t i = 0; i < graph->n_outputs; i++) {
        const char *name = graph->outputs[i]->name;
        Node *node = onnx_node_named(scope, name);
        if (!node) return false;
        import_begin_node(importer, name);
        if (onnx_is_empty(&node->type)) continue;
        if (is_declared_double(graph->outputs[i]) && node->type.dtype != DTYPE_FLOAT64)
            return import_unsupported(importer, "an output of type double");
        const OnnxCall within = {.scope = scope};
        Node *count = onnx_padding(&within, node).count;
        node = onnx_fill_padding(importer, &within, node, 0);
        if (!node) return false;
        graph_output(context, importer->graph, node, name);
        if (count) graph_output(context, &counts, count, arena_format(context, "%s_count", name));
    }
    for (int i = 0; i < counts.output_count; i++)
        graph_output(context, importer->graph, counts.outputs[i].node, counts.outputs[i].name);
    return importer->graph->output_count || import_unsupported(importer, "only empty outputs");
}

static bool read_graph(OnnxReader *reader, const Onnx__Graph *graph, Bindings *bindings) {
    Context *context = reader->importer.context;
    if (graph->n_outputs == 0) return diagnose_error(context, WHOLE_MODEL, "the model has no outputs");
    if (!onnx_values_collect(context, graph, &reader->values)) return false;
    reader->importer.unrolls = bindings->unrolls;
    reader->importer.carries_all = bindings->carries_all;
    reader->importer.gathers = bindings->gathers;
    reader->importer.has_lengths = bindings->length_count > 0;

    reader->failed = !onnx_bind_inputs(&reader->importer, graph, &reader->values, bindings, &reader->batch);
    OnnxScope scope = {reader, &reader->values};
    bool complete = onnx_read_nodes(&scope) && read_outputs(&scope, graph);
    return import_check_supported(&reader->importer) && complete;
}

/* Imports the graph once more with a batch of 2, only to see where that extent goes. If this import fails, the model
 * takes no other extent than 1 anyway. */
static bool confirm_batch(const OnnxReader *reader, const Onnx__Graph *graph, const Bindings *bindings) {
    const char *input = reader->batch.unclear_input;
    if (!input) return true;
    Context *context = reader->importer.context, *scratch = context_child(context);
    OnnxReader trial = {.importer = {.context = scratch, .graph = NEW(scratch, Graph)},
                        .opset = reader->opset,
                        .functions = reader->functions,
                        .batch = {.extent = 2}};
    Bindings same = *bindings;
    bool imported = read_graph(&trial, graph, &same);
    const Onnx__Node *combiner = imported ? onnx_find_combiner(&reader->values, &trial.values) : NULL;
    context_destroy(scratch);
    if (!combiner) return true;
    diagnose_error(context, WHOLE_MODEL, "the first dimension of input '%s' is a length, not a batch: %s runs along it",
                   input, combiner->op_type);
    return diagnose_note(context, WHOLE_MODEL, "give the length with --shape %s=N,...", input);
}

static void drop_outputs(Context *context, Onnx__Graph *graph, const Bindings *bindings) {
    int count = (int)graph->n_outputs;
    const char **names = NEW_ARRAY(context, const char *, count);
    for (int i = 0; i < count; i++) names[i] = graph->outputs[i]->name;
    const bool *needed = outputs_needed(context, bindings, names, count);
    graph->n_outputs = 0;
    for (int i = 0; i < count; i++) {
        if (needed[i])
            graph->outputs[graph->n_outputs++] = graph->outputs[i];
        else
            protobuf_c_message_free_unpacked(&graph->outputs[i]->base, NULL);
    }
}

Graph *read_onnx(Context *context, Bytes file, Bindings *bindings) {
    const Onnx__Model *model = decode(context, file);
    if (model) drop_outputs(context, model->graph, bindings);
    OnnxReader reader = {.importer = {.context = context, .graph = NEW(context, Graph)}, .batch = {.extent = 1}};
    if (model) onnx_list_functions(&reader, model);
    if (!model || !onnx_read_opset(context, model->opsets, model->n_opsets, &reader.opset)) return NULL;
    if (read_graph(&reader, model->graph, bindings) && confirm_batch(&reader, model->graph, bindings))
        return graph_finish(context, reader.importer.graph);
    if (import_lacks(&reader.importer, "operator ") && strcmp(model->producer, "tf2onnx") == 0)
        diagnose_note(context, WHOLE_MODEL,
                      "tf2onnx, which wrote this file, leaves in it what it cannot translate; "
                      "try converting the model to TensorFlow Lite instead");
    return NULL;
}
