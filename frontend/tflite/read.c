/* read.c - read a TensorFlow Lite model: survey it for what we lack, so that one message lists it all, then import. */
#include "frontend/frontend.h"
#include "frontend/selection.h"
#include "frontend/tflite/variables.h"

#include "support/text.h"

#include <string.h>

enum { MAX_WORK = 8 * MAX_NODES };

typedef struct {
    Importer *importer;
    const Model *model;
    Subgraph **reached;
    int reached_count;
    bool has_open_time; /* a recurrent builtin runs along a first dimension that may vary */
} Survey;

static void reach_subgraph(Survey *survey, int64_t index) {
    if (index < 0 || index >= survey->model->subgraph_count || survey->model->subgraphs[index].is_reached) return;
    survey->model->subgraphs[index].is_reached = true;
    APPEND(survey->importer->context, survey->reached, survey->reached_count, &survey->model->subgraphs[index]);
}

static void survey_tensors(Importer *importer, TensorList list, bool allows_complex_first) {
    for (int i = 0; i < list.count; i++) {
        const ModelTensor *tensor = list.items[i];
        if (tensor && tensor->unsupported && !(allows_complex_first && i == 0 && tensor->is_complex))
            import_unsupported(importer, "%s", tensor->unsupported);
    }
}

static bool may_vary(const ModelTensor *tensor, int axis) {
    return axis < tensor->signature.count && flat_integer_at(tensor->signature, axis) < 0;
}

static void survey_options(Survey *survey, const ModelOperator *op, const Option *options) {
    int field = 0;
    for (; options && options[field].name; field++) {
        const Option *option = &options[field];
        int value = (int)flat_integer(op->options, field, option->bytes, 0);
        if (option->choices && (value < 0 || value >= option->choices))
            import_unsupported(survey->importer, "%s with %s = %d", op->name, option->name, value);
        if (strcmp(option->name, "time_major") == 0 && value && op->inputs.count && op->inputs.items[0])
            survey->has_open_time |= may_vary(op->inputs.items[0], 0);
        if (strstr(option->name, "subgraph_index")) reach_subgraph(survey, value);
    }
    int last = flat_last_field(op->options);
    if (last >= field) import_unsupported(survey->importer, "%s with an unknown option (field %d)", op->name, last);
}

static void survey_subgraph(Survey *survey, const Subgraph *subgraph) {
    for (int i = 0; i < subgraph->inputs.count; i++) {
        ModelTensor *input = subgraph->inputs.items[i];
        import_begin_node(survey->importer, input->name);
        survey_tensors(survey->importer, (TensorList){&input, 1}, false);
    }
    for (int i = 0; i < subgraph->operator_count; i++) {
        const ModelOperator *op = &subgraph->operators[i];
        const Builtin *builtin = tflite_builtin_named(op->name);
        tflite_begin_operator(survey->importer, op);
        if (builtin)
            survey_options(survey, op, builtin->options);
        else
            import_unsupported(survey->importer, "operator %s", op->name);
        bool fits = builtin && tflite_fits_complex(builtin, op);
        if (builtin && !fits && (builtin->complex_use == COMPLEX_INPUT || builtin->complex_use == COMPLEX_OUTPUT))
            import_unsupported(survey->importer, "%s of other types than float32 and complex64", op->name);
        survey_tensors(survey->importer, op->inputs, fits);
        survey_tensors(survey->importer, op->outputs, fits);
    }
    for (int i = 0; i < subgraph->outputs.count; i++) {
        import_begin_node(survey->importer, subgraph->outputs.items[i]->name);
        if (subgraph->outputs.items[i]->is_complex) import_unsupported(survey->importer, "a complex output");
    }
}

static bool survey_model(Reader *reader, Survey *survey, int entry) {
    Context *context = survey->importer->context;
    reach_subgraph(survey, entry);
    for (int i = 0; i < survey->reached_count; i++) {
        survey_subgraph(survey, survey->reached[i]);
        tflite_survey_variables(reader, survey->reached[i]);
    }
    return tflite_check_intact(context, survey->model) && import_check_supported(survey->importer);
}

/* A batch that may vary keeps the file's extent, as it does in the interpreter, unless the user gives another. */
static Node *bind_input(const Survey *survey, Bindings *bindings, const ModelTensor *tensor) {
    Importer *importer = survey->importer;
    import_begin_node(importer, tensor->name);
    if (tensor->unsupported) return import_error(importer, "%s are not supported", tensor->unsupported);
    if (tensor->is_handle) return import_error(importer, "a variable's handle cannot be an input");
    Type type = tensor->stored;
    bool keeps_batch = !survey->has_open_time && !bindings_mention(bindings, tensor->name);
    for (int i = keeps_batch; i < type.rank; i++)
        if (may_vary(tensor, i)) type.shape[i] = UNKNOWN_EXTENT;
    return bind_parameter(importer->context, importer->graph, bindings, type, NULL, importer->origin);
}

static bool replace_constants(Importer *importer, Bindings *bindings, const Subgraph *subgraph) {
    for (int i = 0; i < subgraph->tensor_count; i++) {
        ModelTensor *tensor = &subgraph->tensors[i];
        if (!tensor->data.size || tensor->is_written || tensor->unsupported || !bindings_weight(bindings, tensor->name))
            continue;
        import_begin_node(importer, tensor->name);
        Type type = tensor->stored;
        if (tensor->is_quantized) type.dtype = DTYPE_FLOAT32;
        tensor->is_written = true;
        tensor->node = bind_replacement(importer->context, importer->graph, bindings, type, importer->origin);
        if (!tensor->node) return false;
    }
    return true;
}

/* The caller keeps a variable tensor that the user gives a shape for, or samples to run on. */
static bool is_shown(Context *context, Bindings *bindings, const char *name) {
    return bindings->shows_variables || bindings_mention(bindings, name) ||
           (!bindings->keeps_interface && bindings_have_samples(context, bindings, name));
}

static bool bind_variables(const Survey *survey, Bindings *bindings, const Subgraph *subgraph, Variables *shown) {
    Context *context = survey->importer->context;
    for (const ModelTensor *tensor = subgraph->tensors; tensor < subgraph->tensors + subgraph->tensor_count; tensor++) {
        if (!tensor->is_variable || !is_shown(context, bindings, tensor->name)) continue;
        Node *node = tensor->variable->value = bind_input(survey, bindings, tensor);
        if (!node) return false;
        tensor->variable->is_input = node->kind == NODE_PARAMETER; /* else --weights gave its first value */
        if (tensor->variable->is_input) APPEND(context, shown->items, shown->count, tensor->variable);
    }
    return true;
}

static bool add_output(Importer *importer, Node *node, const char *name) {
    if (!node) return diagnose_error(importer->context, WHOLE_MODEL, "output '%s' has no elements", name);
    graph_output(importer->context, importer->graph, node, name);
    return true;
}

static bool import_model(Reader *reader, const Survey *survey, Bindings *bindings) {
    Importer *importer = &reader->importer;
    Context *context = importer->context;
    const Subgraph *entry = survey->reached[0];
    if (entry->outputs.count == 0) return diagnose_error(context, WHOLE_MODEL, "the model has no outputs");
    Node **inputs = NEW_ARRAY(context, Node *, entry->inputs.count);
    Node **outputs = NEW_ARRAY(context, Node *, entry->outputs.count);
    Variables variables = {0};

    for (int i = 0; i < entry->inputs.count; i++)
        if (!(inputs[i] = bind_input(survey, bindings, entry->inputs.items[i]))) return false;
    if (!bind_variables(survey, bindings, entry, &variables)) return false;
    for (int i = 0; i < survey->reached_count; i++)
        if (!replace_constants(importer, bindings, survey->reached[i])) return false;
    if (!bindings_check_matched(context, bindings, importer->graph) || !tflite_read_state(reader) ||
        !tflite_run(reader, entry, inputs, outputs) || !tflite_write_state(reader))
        return false;
    for (int i = 0; i < entry->outputs.count; i++)
        if (!add_output(importer, outputs[i], entry->outputs.items[i]->name)) return false;
    for (int i = 0; i < variables.count; i++)
        if (!add_output(importer, variables.items[i]->value,
                        arena_format(context, "%s_next", variables.items[i]->name)))
            return false;
    return true;
}

/* Finds the subgraph to compile. The converter sorts signatures by name, so the first is not the main one. */
static bool choose_entry(Context *context, const Model *model, const char *wanted, int *entry) {
    *entry = model->signature_count ? model->signatures[0].subgraph : 0;
    if (!wanted && model->signature_count <= 1) return true;
    Text names = {.context = context};
    for (int i = 0; i < model->signature_count; i++) {
        *entry = model->signatures[i].subgraph;
        if (wanted && strcmp(model->signatures[i].name, wanted) == 0) return true;
        text_format(&names, "%s'%s'", i ? ", " : "", model->signatures[i].name);
    }
    if (wanted)
        diagnose_error(context, WHOLE_MODEL, "--signature names '%s', which the model does not have", wanted);
    else
        diagnose_error(context, WHOLE_MODEL, "the model has several signatures; choose one with --signature");
    return diagnose_note(context, WHOLE_MODEL, "the model's signatures are: %s", names.size ? names.data : "none");
}

static void mark_needed(const Subgraph *subgraph, TensorList list, bool *needed) {
    for (int i = 0; i < list.count; i++)
        if (list.items[i]) needed[list.items[i] - subgraph->tensors] = true;
}

/* An operator that has no output, or calls a subgraph, may assign a variable. */
static bool is_needed(const Subgraph *subgraph, const ModelOperator *op, const bool *needed) {
    bool found = !op->outputs.count || strcmp(op->name, "WHILE") == 0 || strcmp(op->name, "IF") == 0;
    for (int i = 0; i < op->outputs.count; i++) found |= needed[op->outputs.items[i] - subgraph->tensors];
    return found;
}

/* The operators that only the dropped outputs need go with them. */
static void drop_outputs(Context *context, Subgraph *entry, const Bindings *bindings) {
    TensorList all = entry->outputs;
    const char **names = NEW_ARRAY(context, const char *, all.count);
    for (int i = 0; i < all.count; i++) names[i] = all.items[i]->name;
    const bool *kept = outputs_needed(context, bindings, names, all.count);
    entry->outputs.count = 0;
    for (int i = 0; i < all.count; i++)
        if (kept[i]) entry->outputs.items[entry->outputs.count++] = all.items[i];
    if (entry->outputs.count == all.count) return;

    bool *needed = NEW_ARRAY(context, bool, entry->tensor_count);
    mark_needed(entry, entry->outputs, needed);
    int first = entry->operator_count;
    for (int i = entry->operator_count - 1; i >= 0; i--) {
        if (!is_needed(entry, &entry->operators[i], needed)) continue;
        mark_needed(entry, entry->operators[i].inputs, needed);
        entry->operators[--first] = entry->operators[i];
    }
    entry->operators += first;
    entry->operator_count -= first;
}

Graph *read_tflite(Context *context, Bytes file, Bindings *bindings) {
    Graph graph = {0};
    bool has_lengths = bindings->length_count > 0 && !bindings->takes_bounds;
    Reader reader = {{context, &graph, .unrolls = bindings->unrolls, .has_lengths = has_lengths},
                     tflite_decode(context, file),
                     .variables_by_name.context = context,
                     .work_left = MAX_WORK};
    Survey survey = {&reader.importer, reader.model};
    int entry;
    if (!reader.model || !choose_entry(context, reader.model, bindings->signature, &entry)) return NULL;
    drop_outputs(context, &reader.model->subgraphs[entry], bindings);
    if (!survey_model(&reader, &survey, entry)) return NULL;
    bool imported = import_model(&reader, &survey, bindings);
    imported &= import_check_supported(&reader.importer);
    return tflite_check_intact(context, reader.model) && imported ? graph_finish(context, &graph) : NULL;
}
