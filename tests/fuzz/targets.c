/* targets.c - one row for each reader. Its first inputs are in seeds/NAME/, and NAME.dict may give its words. */
#include "tests/fuzz/targets.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "frontend/frontend.h"
#include "frontend/tensor_formats/formats.h"
#include "ir/lower.h"
#include "ir/print.h"

enum { LARGEST_PRINTED_BYTES = 1 << 16 };

typedef Graph *(*ModelReader)(Context *context, Bytes input, Bindings *bindings);
typedef bool (*TensorReader)(Context *context, Bytes input, TensorFile *file);

static const struct {
    const char *name;
    ModelReader read_model;
    TensorReader read_tensors;
} targets[] = {
    {"relay", .read_model = read_relay},      {"onnx", .read_model = read_onnx},
    {"tflite", .read_model = read_tflite},    {"safetensors", .read_tensors = safetensors_parse},
    {"npy", .read_tensors = npy_parse},       {"npz", .read_tensors = npz_parse},
    {"params", .read_tensors = params_parse}, {"relax", .read_model = read_relax},
};

static void require(Context *context, bool holds, const char *promise) {
    if (holds) return;
    for (const Diagnostic *each = context->diagnostics; each; each = each->next) fprintf(stderr, "%s\n", each->message);
    fprintf(stderr, "broken promise: %s\n", promise);
    abort();
}

static void check_round_trip(Context *context, const Graph *graph) {
    int64_t bytes = 0;
    for (int i = 0; i < graph->node_count; i++)
        if (graph->nodes[i]->kind == NODE_CONSTANT) bytes += type_bytes(&graph->nodes[i]->type);
    if (bytes > LARGEST_PRINTED_BYTES) return;
    Bytes first = graph_print(context, graph, true);
    const Graph *again = read_relay(context, first, &(Bindings){0});
    require(context, again, "printed text reads back");
    Bytes second = graph_print(context, again, true);
    require(context, first.size == second.size && !memcmp(first.data, second.data, first.size), "printing is stable");
}

static bool fuzz_model(Context *context, ModelReader read, Bytes input) {
    const Graph *graph = read(context, input, &(Bindings){0});
    if (!graph) return false;
    require(context, graph_verify(context, graph, "read"), "a graph that was read is well typed");
    check_round_trip(context, graph);
    graph = fold_constants(context, graph);
    if (!graph) return false;
    require(context, graph_verify(context, graph, "fold"), "a folded graph is well typed");
    return lower_graph(context, graph);
}

/* Copying touches every element, so that the sanitizer sees a tensor that reaches outside its file. */
static bool fuzz_tensors(Context *context, TensorReader read, Bytes input) {
    TensorFile file = {.path = "input", .by_name = {.context = context}};
    if (!read(context, input, &file)) return false;
    for (int i = 0; i < file.count; i++) {
        const Tensor *tensor = file.tensors[i].tensor;
        tensor_copy(tensor, tensor->type.dtype, arena_allocate(context, (size_t)type_bytes(&tensor->type), 1));
    }
    return true;
}

const char *fuzz_target_name(int index) {
    return index < COUNT(targets) ? targets[index].name : NULL;
}

bool fuzz_one(const char *target, Bytes input) {
    Context *context = context_create(NULL);
    int row = 0;
    while (row < COUNT(targets) && strcmp(targets[row].name, target) != 0) row++;
    require(context, row < COUNT(targets), "the target has a row");
    bool is_text = targets[row].read_model == read_relay || targets[row].read_model == read_relax;
    context->source = (Source){"/nonexistent/model", is_text ? input : (Bytes){0}};

    bool accepted = targets[row].read_model ? fuzz_model(context, targets[row].read_model, input)
                                            : fuzz_tensors(context, targets[row].read_tensors, input);
    require(context, accepted || context->diagnostics, "a refusal has a message");
    for (const Diagnostic *each = context->diagnostics; each; each = each->next) diagnostic_render(context, each);
    context_destroy(context);
    return accepted;
}
