/* read.c - read a TensorFlow Lite model: survey it for what we lack, so that one message lists it all, then import.
 * A variable, the state of a recurrent builtin, becomes one more input and one more output. */
#include "frontend/frontend.h"
#include "frontend/tflite/builtin.h"

#include <string.h>

enum { MAX_WORK = 8 * MAX_NODES };

typedef struct {
    Importer *importer;
    const Model *model;
    const Subgraph **reached;
    int reached_count;
    const char *quantized; /* a tensor that holds quantized activations */
} Survey;

static void reach_subgraph(Survey *survey, int64_t index) {
    if (index < 0 || index >= survey->model->subgraph_count || survey->model->subgraphs[index].is_reached) return;
    survey->model->subgraphs[index].is_reached = true;
    APPEND(survey->importer->context, survey->reached, survey->reached_count, &survey->model->subgraphs[index]);
}

static void survey_tensors(Importer *importer, TensorList list) {
    for (int i = 0; i < list.count; i++)
        if (list.items[i] && list.items[i]->unsupported) import_unsupported(importer, "%s", list.items[i]->unsupported);
}

static void survey_options(Survey *survey, const ModelOperator *op, const Option *options) {
    int field = 0;
    for (; options && options[field].name; field++) {
        const Option *option = &options[field];
        int value = (int)flat_integer(op->options, field, option->bytes, 0);
        if (option->choices && (value < 0 || value >= option->choices))
            import_unsupported(survey->importer, "%s with %s = %d", op->name, option->name, value);
        if (strstr(option->name, "subgraph_index")) reach_subgraph(survey, value);
    }
    int last = flat_last_field(op->options);
    if (last >= field) import_unsupported(survey->importer, "%s with an unknown option (field %d)", op->name, last);
}

/* Quantized activations start at an input or at QUANTIZE. Any others are only quantized weights on their way. */
static void survey_subgraph(Survey *survey, const Subgraph *subgraph) {
    for (int i = 0; i < subgraph->inputs.count; i++) {
        ModelTensor *input = subgraph->inputs.items[i];
        import_begin_node(survey->importer, input->name);
        survey_tensors(survey->importer, (TensorList){&input, 1});
        if (input->is_quantized && subgraph == survey->model->subgraphs) survey->quantized = input->name;
    }
    for (int i = 0; i < subgraph->operator_count; i++) {
        const ModelOperator *op = &subgraph->operators[i];
        const Builtin *builtin = tflite_builtin_named(op->name);
        tflite_begin_operator(survey->importer, op);
        if (!survey->quantized && strcmp(op->name, "QUANTIZE") == 0) survey->quantized = survey->importer->origin.id;
        if (builtin)
            survey_options(survey, op, builtin->options);
        else
            import_unsupported(survey->importer, "operator %s", op->name);
        survey_tensors(survey->importer, op->inputs);
        survey_tensors(survey->importer, op->outputs);
    }
}

static bool survey_model(Importer *importer, const Model *model) {
    Context *context = importer->context;
    Survey survey = {importer, model};
    reach_subgraph(&survey, 0);
    for (int i = 0; i < survey.reached_count; i++) survey_subgraph(&survey, survey.reached[i]);
    if (!tflite_check_intact(context, model)) return false;
    if (!survey.quantized) return import_check_supported(importer);
    diagnose_error(context, WHOLE_MODEL, "the model is fully quantized: '%s' holds activations as integers",
                   survey.quantized);
    return diagnose_note(context, WHOLE_MODEL,
                         "export it as float, with no representative dataset; its weights may be float16 or int8");
}

/* A batch that may vary keeps the file's extent, as it does in the interpreter, unless the user gives another. */
static Node *bind_input(Importer *importer, Bindings *bindings, const ModelTensor *tensor) {
    import_begin_node(importer, tensor->name);
    if (tensor->unsupported) return import_error(importer, "%s are not supported", tensor->unsupported);
    Type type = tensor->stored;
    for (int i = bindings_mention(bindings, tensor->name) ? 0 : 1; i < type.rank && i < tensor->signature.count; i++)
        if (flat_integer_at(tensor->signature, i) < 0) type.shape[i] = UNKNOWN_EXTENT;
    return bind_parameter(importer->context, importer->graph, bindings, type, importer->origin);
}

static bool bind_variables(Importer *importer, Bindings *bindings, const Subgraph *subgraph, TensorList *variables) {
    for (int i = 0; i < subgraph->tensor_count; i++) {
        ModelTensor *tensor = &subgraph->tensors[i];
        if (!tensor->is_variable) continue;
        tensor->is_written = true;
        tensor->node = bind_input(importer, bindings, tensor);
        if (!tensor->node) return false;
        APPEND(importer->context, variables->items, variables->count, tensor);
    }
    return true;
}

static bool add_output(Importer *importer, Node *node, const char *name) {
    if (!node) return diagnose_error(importer->context, WHOLE_MODEL, "output '%s' has no elements", name);
    graph_output(importer->context, importer->graph, node, name);
    return true;
}

static bool import_model(Reader *reader, Bindings *bindings) {
    Importer *importer = &reader->importer;
    Context *context = importer->context;
    const Subgraph *entry = reader->model->subgraphs;
    if (entry->outputs.count == 0) return diagnose_error(context, WHOLE_MODEL, "the model has no outputs");
    Node **inputs = NEW_ARRAY(context, Node *, entry->inputs.count);
    Node **outputs = NEW_ARRAY(context, Node *, entry->outputs.count);
    TensorList variables = {0};

    for (int i = 0; i < entry->inputs.count; i++)
        if (!(inputs[i] = bind_input(importer, bindings, entry->inputs.items[i]))) return false;
    if (!bind_variables(importer, bindings, entry, &variables) ||
        !bindings_check_matched(context, bindings, importer->graph) || !tflite_run(reader, entry, inputs, outputs))
        return false;
    for (int i = 0; i < entry->outputs.count; i++)
        if (!add_output(importer, outputs[i], entry->outputs.items[i]->name)) return false;
    for (int i = 0; i < variables.count; i++)
        if (!add_output(importer, variables.items[i]->node, arena_format(context, "%s_next", variables.items[i]->name)))
            return false;
    return true;
}

Graph *read_tflite(Context *context, Bytes file, Bindings *bindings) {
    Graph graph = {0};
    Reader reader = {{context, &graph}, tflite_decode(context, file), .work_left = MAX_WORK};
    if (!reader.model || !survey_model(&reader.importer, reader.model)) return NULL;
    if (reader.model->signature_count > 1)
        diagnose_warning(context, WHOLE_MODEL, "the model has several signatures; only the first is compiled");
    bool imported = import_model(&reader, bindings);
    return tflite_check_intact(context, reader.model) && imported ? graph_finish(context, &graph) : NULL;
}
