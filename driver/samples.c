/* samples.c - match the tensors of --input to a model's inputs, and find the samples in them. */
#include "driver/samples.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "support/file.h"
#include "support/integer.h"
#include "support/text.h"

enum { NAMES_SHOWN = 6 };

typedef struct {
    const Tensor *tensor;
    const char *path;
    const char *problem; /* why the file has left out the tensor, which ampc cannot hold */
} Supply;

static const char *input_names(Context *context, const Graph *graph) {
    Text text = {.context = context};
    for (int i = 0; i < graph->input_count && i < NAMES_SHOWN; i++)
        text_format(&text, "%s'%s'", i ? ", " : "", graph->inputs[i]->origin.id);
    text_format(&text, "%s", graph->input_count > NAMES_SHOWN ? ", ..." : graph->input_count ? "" : "none");
    return text.data;
}

/* The input that NAME=FILE names, or -1. Both names and paths may contain '='. */
static int named_input(const Graph *graph, const char *argument, const char **path) {
    for (int i = 0; i < graph->input_count; i++) {
        const char *name = graph->inputs[i]->origin.id, *start = argument + (*argument == '%' && *name != '%');
        size_t length = strlen(name);
        if (strncmp(start, name, length) != 0 || start[length] != '=') continue;
        *path = start + length + 1;
        return i;
    }
    return -1;
}

static Supply supply_from(const TensorFile *file, const char *name) {
    return (Supply){tensor_file_find(file, name), file->path, tensor_file_problem(file, name)};
}

static bool supply_named(Context *context, const TensorFile *file, const char *name, Supply *supply) {
    *supply = supply_from(file, name);
    if (file->count == 1 && !supply->problem) supply->tensor = file->tensors[0].tensor;
    if (supply->tensor || supply->problem) return true;
    diagnose_error(context, NOWHERE, "'%s' has no tensor for input '%s'", file->path, name);
    return note_tensor_names(context, file);
}

/* A .npy file, or an array that numpy.savez was given without a name. */
static bool is_anonymous(const TensorFile *file) {
    return file->count == 1 && (!*file->tensors[0].name || strcmp(file->tensors[0].name, "arr_0") == 0);
}

static bool supply_matching(Context *context, const TensorFile *file, const Graph *graph, Supply *supplies) {
    bool matched = graph->input_count == 0;
    for (int i = 0; i < graph->input_count; i++) {
        Supply supply = supply_from(file, graph->inputs[i]->origin.id);
        if (graph->input_count == 1 && is_anonymous(file)) supply = (Supply){file->tensors[0].tensor, file->path};
        if (!file->count && !supply.problem) supply = supply_from(file, "arr_0");
        if (!supply.tensor && !supply.problem) continue;
        supplies[i] = supply;
        matched = true;
    }
    if (matched) return true;
    diagnose_error(context, NOWHERE, "'%s' names none of the inputs, which are %s", file->path,
                   input_names(context, graph));
    if (file->count == 1) diagnose_note(context, NOWHERE, "say which it is with --input NAME=%s", file->path);
    return !is_anonymous(file) && note_tensor_names(context, file);
}

static bool read_argument(Context *context, const char *argument, const Graph *graph, Supply *supplies) {
    const char *path = argument, *equals = strchr(argument, '=');
    int input = named_input(graph, argument, &path);
    if (input < 0 && equals && access(argument, F_OK) != 0 && access(equals + 1, F_OK) == 0)
        return diagnose_error(context, NOWHERE, "--input names '%.*s', but the inputs are %s", (int)(equals - argument),
                              argument, input_names(context, graph));
    TensorFile file;
    if (!tensor_file_read(context, path, &file)) return false;
    if (input < 0) return supply_matching(context, &file, graph, supplies);
    return supply_named(context, &file, graph->inputs[input]->origin.id, &supplies[input]);
}

bool integer_fits(Dtype from, Dtype to, Scalar value) {
    bool changes_sign = value.integer < 0 && dtypes[from].is_signed != dtypes[to].is_signed;
    return !changes_sign && scalar_convert(from, to, value).integer == value.integer;
}

/* A float input takes any number, rounded if need be. An integer input takes only integers that it can hold. */
static bool check_values(Context *context, const Supply *supply, const Node *input) {
    Dtype from = supply->tensor->type.dtype, to = input->type.dtype;
    if (dtypes[from].is_float && !dtypes[to].is_float)
        return diagnose_error(context, NOWHERE, "input '%s' is %s, but '%s' holds %s", input->origin.id,
                              dtypes[to].name, supply->path, dtypes[from].name);
    if (from == to || dtypes[to].is_float) return true;
    for (int64_t i = 0, count = type_elements(&supply->tensor->type); i < count; i++) {
        if (!integer_fits(from, to, tensor_element(supply->tensor, i)))
            return diagnose_error(context, NOWHERE, "input '%s' is %s, which cannot hold element %" PRId64 " of '%s'",
                                  input->origin.id, dtypes[to].name, i, supply->path);
        if (i * dtypes[from].bytes % FILE_EVICTION_BYTES == 0) file_evict(context, supply->tensor->data);
    }
    return true;
}

/* Only the user knows whether the model was trained on pixels from 0 to 255, from 0 to 1, or normalized. */
static void note_unscaled(Context *context, const Supply *supply, const Node *input) {
    Dtype from = supply->tensor->type.dtype;
    if (dtypes[input->type.dtype].is_float && !dtypes[from].is_float && from != DTYPE_BOOL)
        diagnose_note(context, NOWHERE, "input '%s' gets the %s values of '%s' as they are, without scaling",
                      input->origin.id, dtypes[from].name, supply->path);
}

static bool ends_alike(const Type *a, const Type *b, int axes) {
    return memcmp(a->shape + a->rank - axes, b->shape + b->rank - axes, (size_t)axes * sizeof *a->shape) == 0;
}

/* The number of samples of this type in a tensor, or 0 if its shape does not fit. */
static int64_t find_series(const Tensor *tensor, const Type *type, SampleSeries *series) {
    const Type *held = &tensor->type;
    *series = (SampleSeries){*tensor, tensor->strides[0]};
    series->first.type = type_make(held->dtype, type->rank, type->shape);
    if (shape_equal(held, type)) return 1;
    if (held->rank == type->rank + 1 && ends_alike(held, type, type->rank)) {
        memcpy(series->first.strides, tensor->strides + 1, (size_t)type->rank * sizeof *tensor->strides);
        return held->shape[0];
    }
    return held->rank == type->rank && type->shape[0] == 1 && ends_alike(held, type, type->rank - 1) ? held->shape[0]
                                                                                                     : 0;
}

/* Whether the tensor would fit if its last axis came before the two in front of it, or the other way round. */
static bool has_channels_elsewhere(const Type *held, const Type *type) {
    if (held->rank < 3 || type->rank < 3) return false;
    const int64_t *a = held->shape + held->rank - 3, *b = type->shape + type->rank - 3;
    return !ends_alike(held, type, 3) &&
           ((a[0] == b[1] && a[1] == b[2] && a[2] == b[0]) || (b[0] == a[1] && b[1] == a[2] && b[2] == a[0]));
}

/* Samples add their axis in front, so an axis is found from the back. `is_known` goes by Length.place. */
static bool find_lengths(Context *context, const Supply *supply, const Node *input, bool *is_known, Samples *samples) {
    if (!supply->tensor || !input->extents || supply->tensor->type.rank < input->type.rank) return true;
    const Type *held = &supply->tensor->type;
    for (int axis = 0; axis < input->type.rank; axis++) {
        const Length *length = extent_as_length(input->extents->of[axis]);
        if (!length) continue;
        int64_t size = held->shape[held->rank - input->type.rank + axis], *known = &samples->lengths[length->place];
        if (size > length->bound || (is_known[length->place] && size != *known))
            return diagnose_error(context, NOWHERE, "in '%s', input '%s' has %s=%" PRId64 ", but %s %" PRId64,
                                  supply->path, input->origin.id, length->name, size,
                                  size > length->bound ? "the bound is" : "it is already",
                                  size > length->bound ? length->bound : *known);
        *known = size;
        is_known[length->place] = true;
    }
    return true;
}

static bool add_series(Context *context, const Graph *graph, int index, const Supply *supply, Samples *samples) {
    const Node *input = graph->inputs[index];
    const char *name = input->origin.id;
    if (supply->problem) return diagnose_error(context, NOWHERE, "'%s' in %s %s", name, supply->path, supply->problem);
    if (!supply->tensor) {
        diagnose_error(context, NOWHERE, "input '%s' has no samples; give them with --input", name);
        return graph->input_count > 1 && diagnose_note(context, NOWHERE, "if it is a weight, bind it with --weights");
    }
    Type type = samples_type(samples, input);
    int64_t count = find_series(supply->tensor, &type, &samples->inputs[index]);
    if (!count) {
        diagnose_error(context, NOWHERE, "input '%s' has shape %s, but '%s' holds %s", name, shape_text(context, &type),
                       supply->path, shape_text(context, &supply->tensor->type));
        if (has_channels_elsewhere(&supply->tensor->type, &type))
            return diagnose_note(context, NOWHERE,
                                 "one has its channels first and the other last: transpose the samples");
        return diagnose_note(context, NOWHERE, "samples lie along an extra leading axis, or along a batch axis of 1");
    }
    if (index > 0 && count != samples->count)
        return diagnose_error(context, NOWHERE, "input '%s' has %" PRId64 " samples, but '%s' has %" PRId64,
                              graph->inputs[0]->origin.id, samples->count, name, count);
    samples->count = count;
    samples->extra_axis |= supply->tensor->type.rank > input->type.rank;
    note_unscaled(context, supply, input);
    return check_values(context, supply, input);
}

static bool overfills_a_cache(const Lengths *lengths, const int64_t *values) {
    for (int place = 0; place < lengths->count; place++)
        if (lengths->next[place] && extent_at(lengths->next[place], values) > lengths->items[place]->bound) return true;
    return false;
}

/* The longest call that an empty state can take. */
static void choose_lengths(const Lengths *lengths, int64_t *values) {
    for (int halvings = 0; halvings == 0 || (MOST_BOUND >> halvings && overfills_a_cache(lengths, values)); halvings++)
        for (int place = 0; place < lengths->count; place++)
            values[place] = lengths->next[place] ? 0 : maximum(lengths->items[place]->bound >> halvings, 1);
}

Samples *samples_create(Context *context, const Graph *graph, int64_t count) {
    Samples *samples = NEW(context, Samples);
    *samples = (Samples){context, count, NEW_ARRAY(context, SampleSeries, graph->input_count), graph->input_count};
    Lengths lengths = graph_lengths(context, graph);
    choose_lengths(&lengths, samples->lengths);
    return samples;
}

Samples *samples_load(Context *context, const Strings *arguments, const Graph *graph) {
    Supply *supplies = NEW_ARRAY(context, Supply, graph->input_count);
    for (int i = 0; i < arguments->count; i++)
        if (!read_argument(context, arguments->items[i], graph, supplies)) return NULL;
    Samples *samples = samples_create(context, graph, 1);
    Lengths lengths = graph_lengths(context, graph);
    bool is_known[MOST_LENGTHS];
    for (int place = 0; place < MOST_LENGTHS; place++) is_known[place] = lengths.next[place] != NULL;
    for (int i = 0; i < graph->input_count; i++)
        if (!find_lengths(context, &supplies[i], graph->inputs[i], is_known, samples)) return NULL;
    for (int place = 0; place < lengths.count; place++)
        if (!lengths.next[place] && samples->lengths[place] < lengths_least(&lengths, place)) {
            diagnose_error(context, NOWHERE, "the samples have %s=%" PRId64 ", but the model needs at least %" PRId64,
                           lengths.items[place]->name, samples->lengths[place], lengths_least(&lengths, place));
            return NULL;
        }
    for (int i = 0; i < graph->input_count; i++)
        if (!add_series(context, graph, i, &supplies[i], samples)) return NULL;
    return samples;
}

void samples_copy(const Samples *samples, int input, int64_t sample, Dtype dtype, void *destination) {
    Tensor tensor = samples->inputs[input].first;
    int64_t step = samples->inputs[input].stride * dtypes[tensor.type.dtype].bytes;
    tensor.data += sample * step;
    tensor_copy(&tensor, dtype, destination);
    if (sample * step % FILE_EVICTION_BYTES < step) file_evict(samples->context, tensor.data);
}

Type samples_type(const Samples *samples, const Node *node) {
    Type type = node->type;
    for (int axis = 0; node->extents && axis < type.rank; axis++)
        if (node->extents->of[axis]) /* if it is negative, the call will be refused */
            type.shape[axis] = maximum(extent_at(node->extents->of[axis], samples->lengths), 0);
    return type;
}

const Node *growing_port(Context *context, const Graph *graph) {
    Lengths lengths = graph_lengths(context, graph);
    for (int i = 0; i < graph->input_count + graph->output_count; i++) {
        const Node *port = i < graph->input_count ? graph->inputs[i] : graph->outputs[i - graph->input_count].node;
        for (int axis = 0; port->extents && axis < port->type.rank; axis++)
            for (int place = 0; port->extents->of[axis] && place < lengths.count; place++)
                if (port->extents->of[axis]->lengths[place] && lengths.next[place]) return port;
    }
    return NULL;
}

Type samples_stack(const Samples *samples, const Type *type) {
    Type stacked = *type;
    if (samples->count == 1 && !samples->extra_axis) return stacked;
    if (samples->extra_axis || type->rank == 0 || type->shape[0] != 1)
        memcpy(stacked.shape + 1, type->shape, (size_t)stacked.rank++ * sizeof *type->shape);
    stacked.shape[0] = samples->count;
    return stacked;
}
