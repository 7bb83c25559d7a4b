/* trial.c - build the program with switches, and set it for a plan.
 * A switch lies between a stored value and one of its readers. That covers both reasons for which a reader sees a
 * rounded value: it was stored in a narrow format, or the reader multiplies in one. Switches, scales and bias
 * corrections are all parts of one extra input, the settings, so that kernels of equal shape still share their code. */
#include "amp/trial.h"

#include <string.h>

#include "amp/integer_weights.h"
#include "amp/profile.h"
#include "amp/trial_weights.h"
#include "ir/operator.h"

enum { NO_SETTING = -1 };

/* The settings of a switch to int8. */
enum { IS_ON, INVERSE, SCALE, LOWEST, HIGHEST, INTEGER_SETTINGS };

typedef struct {
    const Node *value, *reader; /* an output has no reader */
    int place;                  /* among the reader's operands, or among the outputs */
} Edge;

typedef struct {
    Format format;
    Range range;
} Rounding;

/* Each has the place of its settings. */
typedef struct {
    Edge edge;
    int64_t to_16_bits, to_integers;
} Switch;

typedef struct {
    const Node *call;
    int64_t values;
} Correction;

struct Trial {
    Context *context;
    const Anatomy *anatomy;
    const PrecisionPlan *const *plans;
    int plan_count;

    Graph graph;
    Node *settings;
    int64_t setting_count;
    Switch *switches;
    Correction *corrections;
    int switch_count, correction_count;
    bool *sums_switches; /* by the index of a product; the back end reads these itself, within its kernel */

    Adjustable adjustable;
    TrialWeights *weights;
    bool rounds_anything;
};

static Rounding at_port(const PortFormats *interface, int port) {
    return (Rounding){interface->format, interface->ranges ? interface->ranges[port] : (Range){0}};
}

static Rounding rounding_at(const Anatomy *anatomy, const PrecisionPlan *plan, Edge edge) {
    const Graph *graph = anatomy->graph;
    if (!plan || !is_activation(edge.value)) return (Rounding){0};
    if (!edge.reader && plan->interface.format) return at_port(&plan->interface, graph->input_count + edge.place);
    if (!anatomy->parts[edge.value->index].stored) return (Rounding){0};

    /* What is only moved stays in its format, and is rounded where it is read next. An input has no format in the plan
     * that the mover could inherit. */
    bool is_input = edge.value->kind == NODE_PARAMETER;
    if (edge.reader && role_moves(anatomy->parts[edge.reader->index].role) && !is_input) return (Rounding){0};
    const Choice *reader = edge.reader ? &plan->choices[edge.reader->index] : &(Choice){0};
    const Choice *writer = &plan->choices[edge.value->index];
    /* A kernel with float16 sums rounds its own operands. */
    if (reader->formats.sums && writer->formats.result == FORMAT_FLOAT16) return (Rounding){0};
    if (reader->formats.operands == FORMAT_INT8)
        return (Rounding){FORMAT_INT8, reader->calibration->operands[edge.place]};
    if (reader->formats.operands && !reader->formats.sums) return (Rounding){reader->formats.operands};
    for (int i = 0; is_input && plan->interface.format && i < graph->input_count; i++)
        if (graph->inputs[i] == edge.value) return at_port(&plan->interface, i);
    return (Rounding){writer->formats.result, writer->calibration ? writer->calibration->result : (Range){0}};
}

static Node *call_of(Trial *trial, const char *name, Node *const *operands, int count, const Attribute *attribute) {
    Call call = {operator_named(name), operands, count, attribute, attribute != NULL};
    for (int i = 0; i < count; i++)
        if (operands[i] && operands[i] != trial->settings) call.origin = operands[i]->origin;
    return graph_call(trial->context, &trial->graph, &call);
}

static Node *binary(Trial *trial, const char *name, Node *a, Node *b) {
    return call_of(trial, name, (Node *[]){a, b}, 2, NULL);
}

/* The next few settings, in a given shape. Their number is known only at the end, so the input's type grows. */
static Node *next_settings(Trial *trial, const Type *type) {
    Context *context = trial->context;
    int64_t begin = trial->setting_count, end = trial->setting_count += type_elements(type);
    trial->settings->type.shape[0] = end;
    const Attribute slice[] = {{"begin", literal_integers(context, &begin, 1)},
                               {"end", literal_integers(context, &end, 1)},
                               {"strides", LIST(INTEGER(1))}};
    Call call = {operator_named("strided_slice"),  &trial->settings, 1, slice, COUNT(slice),
                 .origin = trial->settings->origin};
    Node *part = graph_call(context, &trial->graph, &call);
    return call_of(trial, "reshape", &part, 1,
                   &(Attribute){"newshape", literal_integers(context, type->shape, type->rank)});
}

static Node *next_setting(Trial *trial) {
    return next_settings(trial, &(Type){DTYPE_FLOAT32});
}

static Node *rounded_to_16_bits(Trial *trial, Node *value, Format format) {
    Node *narrow = graph_cast(trial->context, &trial->graph, value, format_traits[format].dtype, value->origin);
    Node *rounded = graph_cast(trial->context, &trial->graph, narrow, DTYPE_FLOAT32, value->origin);
    return call_of(trial, "where", (Node *[]){next_setting(trial), rounded, value}, 3, NULL);
}

/* Adding and taking away a large number rounds to a whole one. */
static Node *rounded_to_integers(Trial *trial, Node *value) {
    Node *settings[INTEGER_SETTINGS];
    for (int i = 0; i < INTEGER_SETTINGS; i++) settings[i] = next_setting(trial);
    const Tensor *large = tensor_of_reals(trial->context, (Type){DTYPE_FLOAT32}, &(double){0x1.8p23});
    Node *rounder = graph_constant(trial->context, &trial->graph, large, value->origin);
    Node *steps = binary(trial, "multiply", value, settings[INVERSE]);
    steps = binary(trial, "minimum", binary(trial, "maximum", steps, settings[LOWEST]), settings[HIGHEST]);
    steps = binary(trial, "subtract", binary(trial, "add", steps, rounder), rounder);
    Node *rounded = binary(trial, "multiply", steps, settings[SCALE]);
    return call_of(trial, "where", (Node *[]){settings[IS_ON], rounded, value}, 3, NULL);
}

/* `value`, with whatever roundings the plans have on this edge. NULL after a diagnostic. */
static Node *through_switch(Trial *trial, Node *value, Edge edge) {
    Switch added = {edge, NO_SETTING, NO_SETTING};
    for (int i = 0; value && i < trial->plan_count; i++) {
        Format format = rounding_at(trial->anatomy, trial->plans[i], edge).format;
        int64_t *place = format == FORMAT_INT8 ? &added.to_integers : &added.to_16_bits;
        if (!format || *place != NO_SETTING) continue;
        *place = trial->setting_count;
        value = format == FORMAT_INT8 ? rounded_to_integers(trial, value) : rounded_to_16_bits(trial, value, format);
    }
    if (added.to_16_bits != NO_SETTING || added.to_integers != NO_SETTING)
        APPEND(trial->context, trial->switches, trial->switch_count, added);
    return value;
}

static Node *with_correction(Trial *trial, const Node *call, Node *value) {
    for (int i = 0; call->kind == NODE_CALL && i < trial->plan_count; i++) {
        if (!can_correct(call, &trial->plans[i]->choices[call->index])) continue;
        APPEND(trial->context, trial->corrections, trial->correction_count, (Correction){call, trial->setting_count});
        Type type = correction_type(call);
        return binary(trial, "add", value, next_settings(trial, &type));
    }
    return value;
}

static Node *copy_with_switches(Trial *trial, const Node *node, Node *const *copies) {
    Node **operands = NEW_ARRAY(trial->context, Node *, node->operand_count);
    for (int i = 0; i < node->operand_count; i++) {
        operands[i] = through_switch(trial, copies[node->operands[i]->index], (Edge){node->operands[i], node, i});
        if (!operands[i]) return NULL;
    }
    Node *copy = graph_copy_node(trial->context, &trial->graph, node, operands);
    if (is_weight(node)) copy->constant = trial_weights_data(trial->weights, node);
    for (int i = 0; i < trial->plan_count; i++)
        copy->float16_sums |= trial->plans[i]->choices[node->index].formats.sums != FORMAT_FLOAT32;
    if (copy->float16_sums) copy->sums_switch = &trial->sums_switches[node->index];
    return with_correction(trial, node, copy);
}

static bool build_graph(Trial *trial, const bool *exposed) {
    Context *context = trial->context;
    const Graph *source = trial->anatomy->graph;
    Graph *graph = &trial->graph;
    Node **copies = NEW_ARRAY(context, Node *, source->node_count);
    for (int i = 0; i < source->input_count; i++)
        copies[source->inputs[i]->index] = graph_copy_node(context, graph, source->inputs[i], NULL);
    trial->settings = graph_parameter(context, graph, (Type){DTYPE_FLOAT32, 1, {1}}, (Origin){.id = "settings"});
    for (int i = 0; i < source->node_count; i++) {
        if (!copies[i]) copies[i] = copy_with_switches(trial, source->nodes[i], copies);
        if (!copies[i]) return false;
    }
    for (int i = 0; i < source->output_count; i++) {
        const Output *output = &source->outputs[i];
        Node *value = through_switch(trial, copies[output->node->index], (Edge){output->node, NULL, i});
        if (!value) return false;
        graph_output(context, graph, value, output->name);
    }
    for (int i = 0; exposed && i < source->node_count; i++)
        if (exposed[i]) graph_output(context, graph, copies[i], NULL);
    return true;
}

Trial *trial_create(Context *context, const Evaluator *evaluator, const Anatomy *anatomy,
                    const PrecisionPlan *const *plans, int plan_count, const bool *exposed) {
    Trial *trial = NEW(context, Trial);
    *trial = (Trial){context, anatomy, plans, plan_count};
    trial->sums_switches = NEW_ARRAY(context, bool, anatomy->graph->node_count);
    trial->weights = trial_weights_create(context, anatomy, plans, plan_count);
    if (!build_graph(trial, exposed) ||
        !evaluator->load_adjustable(context, evaluator->state, &trial->graph, &trial->adjustable))
        return NULL;
    trial_weights_attach(trial->weights, &trial->adjustable);
    return trial;
}

const Graph *trial_graph(const Trial *trial) {
    return &trial->graph;
}

static bool set_switch(const Trial *trial, const Switch *each, const PrecisionPlan *plan) {
    Rounding rounding = rounding_at(trial->anatomy, plan, each->edge);
    float *settings = trial->adjustable.settings;
    if (each->to_16_bits != NO_SETTING) settings[each->to_16_bits] = rounding.format && rounding.format != FORMAT_INT8;
    if (each->to_integers == NO_SETTING) return rounding.format;
    settings += each->to_integers;
    settings[IS_ON] = rounding.format == FORMAT_INT8;
    if (rounding.format != FORMAT_INT8) return rounding.format;
    Steps steps = range_steps(rounding.range);
    settings[INVERSE] = 1 / steps.scale;
    settings[SCALE] = steps.scale;
    settings[LOWEST] = (float)(INT8_MIN - steps.zero_point);
    settings[HIGHEST] = (float)(INT8_MAX - steps.zero_point);
    return true;
}

static void set_correction(const Trial *trial, const Correction *correction, const PrecisionPlan *plan) {
    const Node *call = correction->call;
    const Tensor *values = plan ? trial_weights_correction(trial->weights, call, &plan->choices[call->index]) : NULL;
    Type type = correction_type(call);
    float *settings = trial->adjustable.settings + correction->values;
    if (values)
        tensor_copy(values, DTYPE_FLOAT32, settings);
    else
        memset(settings, 0, (size_t)type_bytes(&type));
}

void *trial_adjust(Trial *trial, const PrecisionPlan *plan) {
    trial->rounds_anything = trial_weights_adjust(trial->weights, plan);
    for (int i = 0; i < trial->switch_count; i++)
        trial->rounds_anything |= set_switch(trial, &trial->switches[i], plan);
    for (int i = 0; i < trial->anatomy->graph->node_count; i++)
        trial->rounds_anything |= trial->sums_switches[i] = plan && plan->choices[i].formats.sums;
    for (int i = 0; i < trial->correction_count; i++) set_correction(trial, &trial->corrections[i], plan);
    return trial->adjustable.program;
}

bool trial_rounds_anything(const Trial *trial) {
    return trial->rounds_anything;
}
