/* instance.c - a compiled model that the library's user calls on tensors of their own.
 * A call checks shapes and works out the lengths from them, which the C interface of an object leaves to its caller. It
 * allocates nothing, so it needs none of the guards of library.c. */
#include "driver/instance.h"

#include <inttypes.h>
#include <stdio.h>

#include "driver/runner.h"

enum { MESSAGE_BYTES = 512, EXTENT_DIGITS = 24 };

typedef struct {
    AmpcTensor shown;
    Type type;         /* at the latest call's lengths; `shown` points at its shape */
    Extent *sizes;     /* by axis, and without their Length pointers */
    int *places;       /* by axis: the place of the length that is its size by itself, or -1 */
    const char *shape; /* as text */
} Port;

struct AmpcModel {
    Context *home;
    const Runner *runner;
    Port *inputs, *outputs;
    int input_count, output_count, length_count;
    Length lengths[MOST_LENGTHS];
    int64_t least[MOST_LENGTHS];
    const Extent *next[MOST_LENGTHS]; /* as in Lengths */
    int64_t kept[MOST_LENGTHS];       /* the values of those lengths that the state keeps */
    char message[MESSAGE_BYTES];
};

static Extent detached(Extent extent) {
    for (int place = 0; place < MOST_LENGTHS; place++) extent.lengths[place] = NULL;
    return extent;
}

static void describe_port(Context *home, const char *name, const Node *node, Port *port) {
    Type type = node_type(node);
    port->type = type_make(type.dtype, type.rank, type.shape);
    port->shown = (AmpcTensor){arena_format(home, "%s", name), dtypes[type.dtype].name, type.rank, port->type.shape};
    port->shape = extents_text(home, &type, false);
    port->sizes = NEW_ARRAY(home, Extent, type.rank);
    port->places = NEW_ARRAY(home, int, type.rank);
    for (int axis = 0; axis < type.rank; axis++) {
        const Length *length = extent_as_length(type_extent(&type, axis));
        port->places[axis] = length ? length->place : -1;
        port->sizes[axis] = detached(type_size(&type, axis));
    }
}

static void describe_interface(AmpcModel *model, const Graph *graph) {
    Context *home = model->home;
    model->inputs = NEW_ARRAY(home, Port, model->input_count = graph->input_count);
    model->outputs = NEW_ARRAY(home, Port, model->output_count = graph->output_count);
    for (int i = 0; i < graph->input_count; i++)
        describe_port(home, graph->inputs[i]->origin.id, graph->inputs[i], &model->inputs[i]);
    for (int i = 0; i < graph->output_count; i++) {
        describe_port(home, output_name(home, graph, i), graph->outputs[i].node, &model->outputs[i]);
        model->outputs[i].shown.data = model->runner->outputs[i]->data;
    }
    Lengths lengths = graph_lengths(home, graph);
    model->length_count = lengths.count;
    for (int place = 0; place < lengths.count; place++) {
        model->lengths[place] = *lengths.items[place];
        model->lengths[place].name = arena_format(home, "%s", lengths.items[place]->name);
        model->least[place] = lengths_least(&lengths, place);
        if (!lengths.next[place]) continue;
        Extent next = detached(*lengths.next[place]);
        model->next[place] = arena_copy(home, &next, sizeof next);
    }
}

/* The code is generated once more only if the build made no object, or one that needs an application's help. */
static bool make_linkable(const Build *build, bool keeps_budgets, Build *again) {
    *again = *build;
    again->context = context_child(build->context);
    if (runner_can_link(again)) return true;
    if (again->stage == STAGE_CODE) again->stage = STAGE_CHECK;
    if (!keeps_budgets) again->codegen.max_ram = again->codegen.max_flash = 0;
    return runner_compile(again);
}

AmpcModel *instance_create(Context *home, const Build *build) {
    Build again;
    bool compiled = make_linkable(build, true, &again);
    /* The generic entry takes a few bytes, for which a budget that the object just met has no room. */
    if (!compiled && build->stage == STAGE_CODE && (build->codegen.max_ram || build->codegen.max_flash)) {
        context_destroy(again.context);
        compiled = make_linkable(build, false, &again);
    }
    Context *scratch = again.context;
    home->source = scratch->source;
    if (!compiled) diagnostics_adopt(home, scratch);

    AmpcModel *model = NEW(home, AmpcModel);
    again.context = model->home = home;
    model->runner = compiled ? runner_link(&again) : NULL;
    if (model->runner) describe_interface(model, again.graph);
    context_destroy(scratch);
    if (!model->runner) return NULL;
    ampc_model_reset(model);
    return model;
}

void ampc_model_destroy(AmpcModel *model) {
    if (model) context_destroy(model->home);
}

void ampc_model_reset(AmpcModel *model) {
    if (model->runner->reset) model->runner->reset(model->runner->state);
    for (int place = 0; place < MOST_LENGTHS; place++) model->kept[place] = 0;
}

const AmpcTensor *ampc_model_input(const AmpcModel *model, int index) {
    return index >= 0 && index < model->input_count ? &model->inputs[index].shown : NULL;
}

const AmpcTensor *ampc_model_output(const AmpcModel *model, int index) {
    return index >= 0 && index < model->output_count ? &model->outputs[index].shown : NULL;
}

PRINTF_LIKE(2, 3) static bool refuse(AmpcModel *model, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(model->message, sizeof model->message, format, arguments);
    va_end(arguments);
    return false;
}

static bool refuse_shape(AmpcModel *model, const Port *port, const AmpcTensor *given, const int64_t *values) {
    char shape[MAX_RANK * EXTENT_DIGITS] = "", lengths[MESSAGE_BYTES] = "";
    for (int axis = 0, end = 0; axis < given->rank && axis < MAX_RANK; axis++)
        end += snprintf(shape + end, EXTENT_DIGITS, "%s%" PRId64, axis ? ", " : "", given->shape[axis]);
    for (int place = 0, end = 0; place < model->length_count && end < MESSAGE_BYTES; place++) {
        if (values[place] < 0 || given->rank != port->type.rank) continue;
        end += snprintf(lengths + end, sizeof lengths - (size_t)end, "%s %s=%" PRId64, end ? "," : " with",
                        model->lengths[place].name, values[place]);
    }
    return refuse(model, "input '%s' has shape %s%s, but was given (%s)", port->shown.name, port->shape, lengths,
                  shape);
}

/* Each length comes from the state, or else from the first axis whose size it is. */
static bool find_lengths(AmpcModel *model, const AmpcTensor *inputs, int64_t *values) {
    for (int place = 0; place < model->length_count; place++)
        values[place] = model->next[place] ? model->kept[place] : -1;
    for (int i = 0; i < model->input_count; i++) {
        const Port *port = &model->inputs[i];
        if (inputs[i].rank != port->type.rank) return refuse_shape(model, port, &inputs[i], values);
        for (int axis = 0; axis < port->type.rank; axis++) {
            int place = port->places[axis];
            if (place < 0 || values[place] >= 0) continue;
            const Length *length = &model->lengths[place];
            values[place] = inputs[i].shape[axis];
            if (values[place] < 0 || values[place] > length->bound)
                return refuse(model, "input '%s' has %s=%" PRId64 ", but the bound is %" PRId64, port->shown.name,
                              length->name, values[place], length->bound);
            if (values[place] < model->least[place])
                return refuse(model, "input '%s' has %s=%" PRId64 ", but the model needs at least %" PRId64,
                              port->shown.name, length->name, values[place], model->least[place]);
        }
    }
    return true;
}

static bool load_input(AmpcModel *model, int index, const AmpcTensor *given, const int64_t *values) {
    const Port *port = &model->inputs[index];
    for (int axis = 0; axis < given->rank; axis++)
        if (given->shape[axis] != extent_at(&port->sizes[axis], values))
            return refuse_shape(model, port, given, values);
    if (!given->dtype) return refuse(model, "input '%s' was given no dtype", port->shown.name);
    Dtype from = dtype_named(given->dtype), to = port->type.dtype;
    Tensor tensor = {type_make(from, given->rank, given->shape), given->data};
    strides_dense(&tensor.type, tensor.strides);
    int64_t count = type_elements(&tensor.type);
    if (count && !given->data) return refuse(model, "input '%s' was given no data", port->shown.name);
    if (!from || (count && dtypes[from].is_float && !dtypes[to].is_float)) /* NumPy makes float64 of an empty list */
        return refuse(model, "input '%s' is %s, but was given %s", port->shown.name, dtypes[to].name, given->dtype);
    for (int64_t i = 0; from != to && !dtypes[to].is_float && i < count; i++)
        if (!integer_fits(from, to, tensor_element(&tensor, i)))
            return refuse(model, "input '%s' is %s, which cannot hold element %" PRId64 " of those given",
                          port->shown.name, dtypes[to].name, i);
    if (count) tensor_copy(&tensor, to, model->runner->pointers[index]);
    return true;
}

static bool call(AmpcModel *model, const AmpcTensor *inputs, int count) {
    if (count != model->input_count)
        return refuse(model, "the model has %d input%s, but was given %d", model->input_count,
                      model->input_count == 1 ? "" : "s", count);
    int64_t values[MOST_LENGTHS] = {0};
    if (!find_lengths(model, inputs, values)) return false;
    for (int i = 0; i < count; i++)
        if (!load_input(model, i, &inputs[i], values)) return false;
    runner_set_lengths(model->runner, values);
    int status = runner_call_once(model->runner);
    if (status != RUN_OK) return refuse(model, "the call leads to %s", runner_failure(status));

    for (Port *port = model->outputs; port < model->outputs + model->output_count; port++)
        for (int axis = 0; axis < port->type.rank; axis++)
            port->type.shape[axis] = extent_at(&port->sizes[axis], values);
    for (int place = 0; place < model->length_count; place++)
        if (model->next[place]) model->kept[place] = extent_at(model->next[place], values);
    return true;
}

const char *ampc_model_call(AmpcModel *model, const AmpcTensor *inputs, int count) {
    return call(model, inputs, count) ? NULL : model->message;
}
