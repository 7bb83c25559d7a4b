/* loops.c - unroll WHILE at compile time. The converter turns Keras's recurrent layers into loops over time, whose
 * conditions test only a counter. Every turn reads the same constant nodes, so weights are stored once. */
#include "frontend/tflite/builtin.h"

#include "ir/lower.h"

#include <string.h>

enum { MAX_LOOP_DEPTH = 8 };

static const Subgraph *find_subgraph(Operation *operation, const char *option, int output_count) {
    const Model *model = operation->reader->model;
    int64_t index = tflite_option(operation, option, 0);
    const Subgraph *subgraph = index > 0 && index < model->subgraph_count ? &model->subgraphs[index] : NULL;
    if (subgraph && subgraph->inputs.count == operation->input_count && subgraph->outputs.count == output_count)
        return subgraph;
    import_error(operation->importer, "%s does not name a subgraph that fits the loop", option);
    return NULL;
}

/* Otherwise each turn would compute its counter again from the start. */
static bool settle_counters(Importer *importer, Node **values, int count) {
    for (int i = 0; i < count; i++) {
        if (!values[i] || values[i]->kind != NODE_CALL || type_elements(&values[i]->type) > 1) continue;
        const Tensor *known = evaluate_node(importer->context, values[i]);
        if (known && !(values[i] = import_constant(importer, known))) return false;
    }
    return true;
}

static bool unroll(Operation *operation, const Subgraph *condition, const Subgraph *body) {
    Reader *reader = operation->reader;
    Importer *importer = operation->importer;
    Origin origin = importer->origin;
    Node **values = operation->outputs, *again;
    memcpy(values, operation->inputs, (size_t)operation->input_count * sizeof *values);
    while (tflite_run(reader, condition, values, &again)) {
        importer->origin = origin;
        const Tensor *known = again ? evaluate_node(importer->context, again) : NULL;
        if (!known)
            return import_error(importer, "WHILE is supported only if its number of turns is known at compile time");
        if (!tensor_integer(known, 0)) return true;
        if (reader->work_left < 0) return import_error(importer, "WHILE has too many turns to unroll");
        if (!tflite_run(reader, body, values, values) || !settle_counters(importer, values, operation->input_count))
            return false;
    }
    return false;
}

static Node *build_while(Operation *operation) {
    if (operation->input_count != operation->output_count)
        return import_error(operation->importer, "WHILE must have as many outputs as inputs");
    if (operation->reader->loop_depth == MAX_LOOP_DEPTH)
        return import_error(operation->importer, "loops are nested more than %d deep", MAX_LOOP_DEPTH);
    const Subgraph *condition = find_subgraph(operation, "cond_subgraph_index", 1);
    const Subgraph *body = condition ? find_subgraph(operation, "body_subgraph_index", operation->input_count) : NULL;
    if (!body) return NULL;

    operation->reader->loop_depth++;
    bool unrolled = unroll(operation, condition, body);
    operation->reader->loop_depth--;
    operation->is_empty = unrolled; /* any of the values may have no elements */
    return unrolled ? operation->outputs[0] : NULL;
}

const Builtin tflite_loops[] = {
    {"WHILE", 0, build_while, .options = OPTIONS({"cond_subgraph_index", 4}, {"body_subgraph_index", 4})},
    {0},
};
