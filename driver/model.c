/* model.c - choose the reader for a model's file, and hand it what the user says about the parameters. */
#include "driver/model.h"

#include <string.h>

#include "frontend/frontend.h"
#include "frontend/selection.h"
#include "frontend/state.h"
#include "ir/length.h"
#include "support/file.h"

static bool read_bindings(Context *context, const Options *options, Bindings *bindings) {
    const Shapes *shapes = &options->shapes;
    const Settings *settings = &options->settings;
    *bindings = (Bindings){
        .weights = NEW_ARRAY(context, WeightFile, options->weights.count),
        .weight_count = options->weights.count,
        .shapes = arena_copy(context, shapes->items, (size_t)shapes->count * sizeof *shapes->items),
        .shape_count = shapes->count,
        .values = arena_copy(context, settings->items, (size_t)settings->count * sizeof *settings->items),
        .value_count = settings->count,
        .signature = options->signature,
        .samples = options->inputs.items,
        .sample_count = options->inputs.count,
        .keeps_interface = options->keeps_interface,
        .selection = {options->selected.items, options->selected.count, !options->output, options->states.items,
                      options->states.count},
    };
    for (int i = 0; i < options->bounds.count; i++)
        bindings_add_length(context, bindings, options->bounds.items[i].name, options->bounds.items[i].bound);
    bindings->given_length_count = bindings->length_count;
    for (int i = 0; i < bindings->weight_count; i++)
        if (!tensor_file_read(context, options->weights.items[i], &bindings->weights[i].file)) return false;
    return true;
}

typedef Graph *(*Read)(Context *context, Bytes file, Bindings *bindings);

static const Graph *read_bound(Context *context, const Options *options, Read read, Bytes file, Bindings *bindings) {
    const Graph *graph = read(context, file, bindings);
    if (graph) graph = bind_states(context, graph, options->states.items, options->states.count);
    if (graph) graph = select_outputs(context, graph, bindings);
    return graph && graph_check_lengths(context, graph) ? graph : NULL;
}

static bool policy_fits(Context *context, const Policy *policy, const Graph *graph) {
    Context *quiet = context_child(context);
    bool fits = graph && policy_check(quiet, policy, graph);
    context_destroy(quiet);
    return fits;
}

static bool has_loop_or_state(const Graph *graph) {
    for (int i = 0; i < graph->node_count; i++)
        if (node_marker(graph->nodes[i]) == MARKER_LOOP || node_marker(graph->nodes[i]) == MARKER_STATE) return true;
    return false;
}

static const Policy *without_hash(Context *context, const Policy *policy) {
    Policy *checked = arena_copy(context, policy, sizeof *policy);
    checked->graph_hash = NULL;
    return checked;
}

/* A stored policy may belong to another of the model's forms, which Bindings lists. Where it has rules for calls that
 * only its own form has, that form is compiled. A form with another interface or other results only serves to check
 * the hash. Further readings would repeat the warnings, so they stay in a child. */
static const Graph *read_for_policy(Context *context, const Options *options, Read read, Bytes file, Bindings *bindings,
                                    const Policy **policy) {
    const Graph *usual = read_bound(context, options, read, file, bindings);
    if (!usual || !*policy || policy_fits(context, *policy, usual)) return usual;
    Context *child = context_child(context);
    if (read == read_tflite && bindings->length_count) {
        bindings->takes_bounds = true;
        if (policy_fits(context, *policy, read_bound(child, options, read, file, bindings))) {
            *policy = without_hash(context, *policy);
            return usual;
        }
        bindings->takes_bounds = false;
    }
    if ((read == read_onnx || read == read_relax) && bindings->length_count) {
        bindings->gathers = true;
        const Graph *gathering = read_bound(child, options, read, file, bindings);
        if (policy_fits(context, *policy, gathering)) return gathering;
    }
    if (!has_loop_or_state(usual)) return usual;
    if (read == read_onnx) {
        bindings->carries_all = true;
        const Graph *carrying = read_bound(child, options, read, file, bindings);
        if (policy_fits(context, *policy, carrying)) return carrying;
        bindings->carries_all = false;
    }
    bindings->unrolls = true;
    const Graph *unrolled = read_bound(child, options, read, file, bindings);
    if (policy_fits(context, *policy, unrolled)) return unrolled;
    bindings->shows_variables = true;
    if (!unrolled || !policy_fits(context, *policy, read(child, file, bindings))) return usual;
    *policy = without_hash(context, *policy);
    return unrolled;
}

/* What the frameworks save for themselves, which is the first thing that a newcomer tries. */
static const struct {
    const char *extensions[5], *advice;
} unread_formats[] = {
    {{".keras", ".h5", ".hdf5", ".pb"},
     "Keras's or TensorFlow's own files; convert the model with tf.lite.TFLiteConverter"},
    {{".pt", ".pth", ".pt2", ".ckpt"}, "PyTorch's own files; export the model with torch.onnx.export"},
    {{".pkl", ".pickle", ".joblib"}, "Python's pickles; export the model as ONNX"},
    {{".safetensors", ".npz", ".params", ".gguf"}, "a model from its weights alone; export the model as ONNX"},
};

static void advise_on_format(Context *context, const char *path) {
    for (int i = 0; i < COUNT(unread_formats); i++)
        for (const char *const *extension = unread_formats[i].extensions; *extension; extension++)
            if (path_has_extension(path, *extension))
                diagnose_note(context, NOWHERE, "ampc does not read %s", unread_formats[i].advice);
}

const Graph *model_read(Context *context, const Options *options, const Policy **policy) {
    const char *path = options->model;
    Bytes contents;
    Bindings bindings;
    context->source.path = strcmp(path, "-") == 0 ? "<stdin>" : path;
    if (!file_read(context, path, &contents) || !read_bindings(context, options, &bindings)) return NULL;
    Read read = path_has_extension(path, ".onnx")     ? read_onnx
                : path_has_extension(path, ".tflite") ? read_tflite
                                                      : NULL;
    if (read) return read_for_policy(context, options, read, contents, &bindings, policy);
    context->source.text = contents;
    read = path_has_extension(path, ".py") || is_tvmscript(contents) ? read_relax : read_relay;
    const Graph *graph = read_for_policy(context, options, read, contents, &bindings, policy);
    if (!graph) advise_on_format(context, path);
    return graph;
}
