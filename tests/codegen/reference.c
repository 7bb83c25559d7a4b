/* reference.c - the reference evaluator as a command, for the tests that are written in Python:
 *     reference MODEL TENSORS > OUTPUTS
 * The tensor file has every parameter by name. The outputs' bytes follow one another. */
#include <stdio.h>

#include "frontend/frontend.h"
#include "ir/lower.h"
#include "support/file.h"

static bool evaluate(Context *context, const char *model, const char *tensors) {
    WeightFile weights = {0};
    Bytes text;
    context->source.path = model;
    if (!file_read(context, model, &text) || !tensor_file_read(context, tensors, &weights.file)) return false;
    const Graph *graph = read_relay(context, text, &(Bindings){.weights = &weights, .weight_count = 1});
    if (!graph || graph->input_count) return false;
    const Tensor **outputs = evaluate_graph(context, graph, NULL);
    for (int i = 0; i < graph->output_count; i++)
        if (fwrite(outputs[i]->data, (size_t)type_bytes(&outputs[i]->type), 1, stdout) != 1) return false;
    return true;
}

int main(int count, char **words) {
    Context *context = context_create(NULL);
    bool done = context && count == 3 && evaluate(context, words[1], words[2]);
    if (context) context_destroy(context);
    return !done;
}
