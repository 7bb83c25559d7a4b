/* recurrent.c - ONNX's LSTM, GRU and RNN, as a loop over time; or unrolled, if there are only a few steps.
 * The input's part of every gate, for all steps, is one product before the loop.
 * Stored policies name the calls of the unrolled form by their order, so that form must stay as it is. */
#include "frontend/onnx/operator.h"

#include "frontend/onnx/lengths.h"

#include <inttypes.h>
#include <string.h>
#include <strings.h>

enum { INPUT_X, INPUT_W, INPUT_R, INPUT_BIAS, INPUT_LENGTHS, INPUT_H, INPUT_C, INPUT_PEEPHOLES, INPUT_COUNT };
enum { STATE_H, STATE_C, MAX_STATES };
enum { MAX_ACTIVATIONS = 3, PEEPHOLE_COUNT = 3 };

typedef struct {
    Node *parts[MAX_STATES]; /* each (batch, hidden) */
} State;

/* One direction of one layer. */
typedef struct {
    const OnnxCall *call;
    int64_t hidden;
    const char *activations[MAX_ACTIVATIONS];
    Node *weight, *bias;    /* of the state's part of the gates */
    Node *candidate_weight; /* the same for the last gate of a GRU that resets before the product */
    Node *peepholes[PEEPHOLE_COUNT];
} Pass;

typedef struct {
    const char *name;
    int gate_count, state_count, activation_count;
    const char *activations[MAX_ACTIVATIONS];
    State (*step)(Importer *importer, const Pass *pass, Node *from_input, State state);
} Cell;

typedef struct {
    const Cell *cell;
    int64_t steps, batch, hidden, directions;
    bool batch_first;
    Node *x;       /* (steps, batch, features) */
    Node *lengths; /* (batch, 1); NULL if every sequence is whole */
} Layer;

static Node *gates(Importer *importer, const Pass *pass, Node *all, int axis, int first, int count) {
    return import_slice(importer, all, axis, first * pass->hidden, count * pass->hidden, 1);
}

static Node *gate(Importer *importer, const Pass *pass, Node *all, int index) {
    return gates(importer, pass, all, 1, index, 1);
}

static Node *activate(Importer *importer, const Pass *pass, int which, Node *x) {
    double limit = onnx_real(pass->call, "clip", 0);
    if (onnx_attribute(pass->call, "clip")) x = import_clip(importer, x, -limit, limit);
    return import_unary(importer, pass->activations[which], x);
}

static Node *affine(Importer *importer, Node *x, Node *weight, Node *bias) {
    Node *y = import_dense(importer, x, weight);
    return bias ? import_binary(importer, "add", y, bias) : y;
}

static Node *multiply_add(Importer *importer, Node *a, Node *b, Node *c) {
    return import_binary(importer, "add", import_binary(importer, "multiply", a, b), c);
}

static State step_rnn(Importer *importer, const Pass *pass, Node *from_input, State state) {
    Node *from_state = import_dense(importer, state.parts[STATE_H], pass->weight);
    return (State){{activate(importer, pass, 0, import_binary(importer, "add", from_state, from_input))}};
}

static Node *lstm_gate(Importer *importer, const Pass *pass, Node *all, int index, Node *memory) {
    Node *sum = gate(importer, pass, all, index);
    if (pass->peepholes[index]) sum = multiply_add(importer, pass->peepholes[index], memory, sum);
    return activate(importer, pass, 0, sum);
}

static State step_lstm(Importer *importer, const Pass *pass, Node *from_input, State state) {
    enum { INPUT, OUTPUT, FORGET, CANDIDATE };
    Node *memory = state.parts[STATE_C];
    Node *all = import_binary(importer, "add", import_dense(importer, state.parts[STATE_H], pass->weight), from_input);
    Node *admitted = lstm_gate(importer, pass, all, INPUT, memory);
    Node *kept = onnx_integer(pass->call, "input_forget", 0)
                     ? import_with_number(importer, "add", import_unary(importer, "negative", admitted), 1)
                     : lstm_gate(importer, pass, all, FORGET, memory);
    Node *candidate = activate(importer, pass, 1, gate(importer, pass, all, CANDIDATE));
    memory = multiply_add(importer, kept, memory, import_binary(importer, "multiply", admitted, candidate));
    Node *shown = lstm_gate(importer, pass, all, OUTPUT, memory);
    return (State){
        {import_binary(importer, "multiply", shown, import_unary(importer, pass->activations[2], memory)), memory}};
}

static Node *gru_gate(Importer *importer, const Pass *pass, Node *from_input, Node *from_state, int index) {
    Node *part = gate(importer, pass, from_input, index);
    return activate(importer, pass, 0, import_binary(importer, "add", part, gate(importer, pass, from_state, index)));
}

static State step_gru(Importer *importer, const Pass *pass, Node *from_input, State state) {
    enum { UPDATE, RESET, CANDIDATE };
    Node *h = state.parts[STATE_H], *from_state = affine(importer, h, pass->weight, pass->bias);
    Node *update = gru_gate(importer, pass, from_input, from_state, UPDATE);
    Node *reset = gru_gate(importer, pass, from_input, from_state, RESET);
    Node *recalled = pass->candidate_weight
                         ? import_dense(importer, import_binary(importer, "multiply", reset, h), pass->candidate_weight)
                         : import_binary(importer, "multiply", reset, gate(importer, pass, from_state, CANDIDATE));
    Node *candidate = activate(importer, pass, 1,
                               import_binary(importer, "add", recalled, gate(importer, pass, from_input, CANDIDATE)));
    return (State){{multiply_add(importer, update, import_binary(importer, "subtract", h, candidate), candidate)}};
}

static const Cell cells[] = {
    {"GRU", 3, 1, 2, {"Sigmoid", "Tanh"}, step_gru},
    {"LSTM", 4, 2, 3, {"Sigmoid", "Tanh", "Tanh"}, step_lstm},
    {"RNN", 1, 1, 1, {"Tanh"}, step_rnn},
};

static const char *activation_op(const char *name) {
    return strcasecmp(name, "Sigmoid") == 0 ? "sigmoid" : strcasecmp(name, "Tanh") == 0 ? "tanh" : "nn.relu";
}

static Node *given(const OnnxCall *call, int input) {
    return input < call->input_count ? call->inputs[input] : NULL;
}

/* x[index] along the axis. */
static Node *pick(Importer *importer, Node *x, int axis, int64_t index) {
    Node *part = import_slice(importer, x, axis, index, 1, 1);
    return import_call(importer, "squeeze", OPERANDS(part), WITH({"axis", LIST(INTEGER(axis))}));
}

/* Fills in the pass, and returns the input's part of the gates: (steps, batch, gates * hidden).
 * Both biases go there, unless GRU's reset gate scales the state's. */
static Node *prepare_pass(Importer *importer, const Layer *layer, int direction, Pass *pass) {
    const OnnxCall *call = pass->call;
    const Cell *cell = layer->cell;
    const Onnx__Attribute *names = onnx_attribute(call, "activations");
    for (int i = 0; i < cell->activation_count; i++)
        pass->activations[i] =
            activation_op(names ? names->texts[direction * cell->activation_count + i] : cell->activations[i]);

    bool resets_product = onnx_integer(call, "linear_before_reset", 0);
    pass->weight = pick(importer, call->inputs[INPUT_R], 0, direction);
    if (cell->step == step_gru && !resets_product) {
        pass->candidate_weight = gates(importer, pass, pass->weight, 0, 2, 1);
        pass->weight = gates(importer, pass, pass->weight, 0, 0, 2);
    }
    for (int i = 0; i < PEEPHOLE_COUNT && given(call, INPUT_PEEPHOLES); i++)
        pass->peepholes[i] =
            gates(importer, pass, pick(importer, call->inputs[INPUT_PEEPHOLES], 0, direction), 0, i, 1);

    Node *bias = NULL;
    if (given(call, INPUT_BIAS)) {
        Node *both = pick(importer, call->inputs[INPUT_BIAS], 0, direction);
        Node *of_state = gates(importer, pass, both, 0, cell->gate_count, cell->gate_count);
        bias = gates(importer, pass, both, 0, 0, cell->gate_count);
        if (resets_product)
            pass->bias = of_state;
        else
            bias = import_binary(importer, "add", bias, of_state);
    }
    return affine(importer, layer->x, pick(importer, call->inputs[INPUT_W], 0, direction), bias);
}

static State first_state(Importer *importer, const OnnxCall *call, const Layer *layer, int direction) {
    State state = {0};
    for (int i = 0; i < layer->cell->state_count; i++) {
        Node *initial = given(call, INPUT_H + i);
        state.parts[i] = initial ? pick(importer, initial, layer->batch_first, direction)
                                 : import_broadcast(importer, import_number(importer, layer->x->type.dtype, 0), 2,
                                                    (int64_t[]){layer->batch, layer->hidden});
    }
    return state;
}

/* Past its length a sequence keeps its state and gives zeros. Returns the step's output. */
static Node *hold_finished(Importer *importer, const Layer *layer, Node *time, State before, State *after) {
    Node *goes_on = import_binary(importer, "greater", layer->lengths, time);
    Node *zero = import_number(importer, layer->x->type.dtype, 0);
    Node *output = import_call(importer, "where", OPERANDS(goes_on, after->parts[STATE_H], zero), NULL);
    for (int i = 0; i < layer->cell->state_count; i++)
        after->parts[i] = import_call(importer, "where", OPERANDS(goes_on, after->parts[i], before.parts[i]), NULL);
    return output;
}

static Node *stack(Importer *importer, Node *const *parts, int64_t count, int axis) {
    return import_call(importer, "stack", parts, (int)count, WITH({"axis", INTEGER(axis)}));
}

/* One direction's walk over time. */
typedef struct {
    const Layer *layer;
    Pass pass;
    Node *from_inputs;
    bool backwards;
} Sweep;

static Node *time_constant(Importer *importer, const Layer *layer, int64_t time) {
    return import_number(importer, layer->lengths->type.dtype, (double)time);
}

/* These return the outputs of all steps, and take `state` from the first to the last. */
static Node *sweep_unrolled(Importer *importer, const Sweep *sweep, State *state) {
    const Layer *layer = sweep->layer;
    Node **outputs = NEW_ARRAY(importer->context, Node *, layer->steps);
    for (int64_t step = 0; step < layer->steps; step++) {
        int64_t time = sweep->backwards ? layer->steps - 1 - step : step;
        State before = *state;
        *state = layer->cell->step(importer, &sweep->pass, pick(importer, sweep->from_inputs, 0, time), before);
        outputs[time] = layer->lengths
                            ? hold_finished(importer, layer, time_constant(importer, layer, time), before, state)
                            : state->parts[STATE_H];
        if (!outputs[time]) return NULL;
    }
    return stack(importer, outputs, layer->steps, layer->batch_first);
}

static Node *sweep_in_loop(Importer *importer, const Sweep *sweep, State *state) {
    const Layer *layer = sweep->layer;
    Node *loop = import_counted_loop(importer, layer->steps), *nexts[MAX_STATES + 1];
    if (!loop) return NULL;
    int count = layer->cell->state_count;
    State before = {0};
    for (int i = 0; i < count; i++) before.parts[i] = import_binary(importer, "loop.carried", loop, state->parts[i]);
    Node *from_input = import_row(importer, sweep->from_inputs, sweep->backwards);
    State after = layer->cell->step(importer, &sweep->pass, from_input, before);
    Node *output = after.parts[STATE_H];
    if (layer->lengths) {
        Node *time = time_constant(importer, layer, sweep->backwards ? layer->steps - 1 : 0);
        time = import_binary(importer, "loop.carried", loop, time);
        output = hold_finished(importer, layer, time, before, &after);
        nexts[count] = import_binary(importer, "loop.next", time,
                                     import_with_number(importer, "add", time, sweep->backwards ? -1 : 1));
    }
    for (int i = 0; i < count; i++) nexts[i] = import_binary(importer, "loop.next", before.parts[i], after.parts[i]);
    Node *collected = import_collect(importer, output, sweep->backwards);
    Node *end = import_loop_end(importer, nexts, count + (layer->lengths != NULL));
    for (int i = 0; i < count; i++) state->parts[i] = import_binary(importer, "loop.result", end, nexts[i]);
    Node *outputs = import_binary(importer, "loop.result", end, collected);
    return layer->batch_first ? import_transpose(importer, outputs, (int64_t[]){1, 0, 2}) : outputs;
}

static Node *sweep_along_length(Importer *importer, const Sweep *sweep, State *state) {
    const Layer *layer = sweep->layer;
    RowLoop loop = {sweep->backwards};
    int count = layer->cell->state_count;
    State before = *state;
    Type result = type_make(layer->x->type.dtype, EXTENTS(layer->batch, layer->hidden));
    if (!import_row_loop(importer, layer->x, result, before.parts, count, &loop)) return NULL;
    Node *from_input = import_take_checked(importer, sweep->from_inputs, loop.time, 0);
    *state = layer->cell->step(importer, &sweep->pass, from_input, before);
    Node *output = layer->lengths ? hold_finished(importer, layer, loop.time, before, state) : state->parts[STATE_H];
    Node *rows = import_row_loop_end(importer, &loop, output, before.parts, state->parts, count);
    return layer->batch_first ? import_transpose(importer, rows, (int64_t[]){1, 0, 2}) : rows;
}

/* Returns the outputs of all steps, and leaves the last state in `state`. */
static Node *run_pass(Importer *importer, const OnnxCall *call, const Layer *layer, int direction, State *state) {
    Sweep sweep = {layer, {call, layer->hidden}};
    sweep.from_inputs = prepare_pass(importer, layer, direction, &sweep.pass);
    sweep.backwards = direction == 1 || strcmp(onnx_string(call, "direction", ""), "reverse") == 0;
    *state = first_state(importer, call, layer, direction);
    if (import_axis_varies(layer->x, 0)) return sweep_along_length(importer, &sweep, state);
    bool unrolls = importer->unrolls || layer->steps <= MOST_UNROLLED_STEPS;
    return unrolls ? sweep_unrolled(importer, &sweep, state) : sweep_in_loop(importer, &sweep, state);
}

static bool check_shapes(Importer *importer, const OnnxCall *call, const Layer *layer) {
    int64_t directions = layer->directions, width = layer->cell->gate_count * layer->hidden;
    Type state = {.rank = 3, .shape = {[2] = layer->hidden}};
    state.shape[layer->batch_first] = directions;
    state.shape[!layer->batch_first] = layer->batch;
    const struct {
        const char *name;
        Type type;
    } wanted[INPUT_COUNT] = {
        [INPUT_W] = {"W", {.rank = 3, .shape = {directions, width, layer->x->type.shape[2]}}},
        [INPUT_R] = {"R", {.rank = 3, .shape = {directions, width, layer->hidden}}},
        [INPUT_BIAS] = {"B", {.rank = 2, .shape = {directions, 2 * width}}},
        [INPUT_LENGTHS] = {"sequence_lens", {.rank = 1, .shape = {layer->batch}}},
        [INPUT_H] = {"initial_h", state},
        [INPUT_C] = {"initial_c", state},
        [INPUT_PEEPHOLES] = {"P", {.rank = 2, .shape = {directions, PEEPHOLE_COUNT * layer->hidden}}},
    };
    for (int i = INPUT_W; i < INPUT_COUNT; i++)
        if (given(call, i) && !shape_equal(&call->inputs[i]->type, &wanted[i].type))
            return import_error(importer, "%s has shape %s, want %s", wanted[i].name,
                                shape_text(importer->context, &call->inputs[i]->type),
                                shape_text(importer->context, &wanted[i].type));
    const Onnx__Attribute *names = onnx_attribute(call, "activations");
    if (names && (int64_t)names->n_texts < directions * layer->cell->activation_count)
        return import_error(importer, "want %d activations for each direction", layer->cell->activation_count);
    return true;
}

static bool all_are_whole(const Node *lengths, int64_t steps) {
    if (lengths->kind != NODE_CONSTANT) return false;
    for (int64_t i = 0; i < lengths->type.shape[0]; i++)
        if (tensor_integer(lengths->constant, i) != steps) return false;
    return true;
}

static bool describe_layer(Importer *importer, const OnnxCall *call, Layer *layer) {
    Node *x = call->inputs[INPUT_X], *lengths = given(call, INPUT_LENGTHS);
    const Type *r = &call->inputs[INPUT_R]->type;
    if (x->type.rank != 3 || r->rank != 3) return import_error(importer, "X and R must have rank 3");
    layer->hidden = r->shape[2];
    if (onnx_integer(call, "hidden_size", layer->hidden) != layer->hidden)
        return import_error(importer, "R has a hidden_size of %" PRId64 ", unlike the attribute", layer->hidden);
    layer->directions = strcmp(onnx_string(call, "direction", ""), "bidirectional") == 0 ? 2 : 1;
    layer->batch_first = onnx_integer(call, "layout", 0);
    if (import_axis_varies(x, !layer->batch_first))
        return import_unsupported(importer, "%s whose batch is a run-time length", call->op->name);
    layer->steps = x->type.shape[layer->batch_first];
    layer->batch = x->type.shape[!layer->batch_first];
    if (importer->unrolls && layer->steps > MAX_NODES)
        return import_error(importer, "%" PRId64 " steps are too many to unroll", layer->steps);
    layer->x = layer->batch_first ? import_transpose(importer, x, (int64_t[]){1, 0, 2}) : x;
    if (!layer->x || !check_shapes(importer, call, layer)) return false;
    if (!lengths || all_are_whole(lengths, layer->steps)) return true;
    layer->lengths = import_reshape(importer, lengths, 2, (int64_t[]){layer->batch, 1});
    return layer->lengths != NULL;
}

static Node *read_recurrent(Importer *importer, const OnnxCall *call) {
    Layer layer = {.cell = cells};
    while (strcmp(layer.cell->name, call->op->name) != 0) layer.cell++;
    if (!describe_layer(importer, call, &layer)) return NULL;

    Node *outputs[2];
    State states[2] = {0};
    for (int direction = 0; direction < layer.directions; direction++) {
        outputs[direction] = run_pass(importer, call, &layer, direction, &states[direction]);
        if (!outputs[direction]) return NULL;
    }
    for (int i = 0; i < layer.cell->state_count; i++)
        call->outputs[1 + i] =
            stack(importer, (Node *[]){states[0].parts[i], states[1].parts[i]}, layer.directions, layer.batch_first);
    return stack(importer, outputs, layer.directions, 1 + layer.batch_first);
}

// clang-format off
#define RECURRENT \
    {"activations", ONNX_STRINGS, "Sigmoid Tanh Relu"}, {"clip", ONNX_FLOAT}, {"hidden_size", ONNX_INT}, \
    {"direction", ONNX_STRING, "forward reverse bidirectional"}, {"layout", ONNX_INT, "0 1"}
// clang-format on

const OnnxOperator onnx_recurrent[] = {
    {"GRU", 3, 6, read_recurrent, .attributes = TAKES(RECURRENT, {"linear_before_reset", ONNX_INT}), .later_outputs = 1,
     .differs_in_old_opsets = true},
    {"LSTM", 3, 8, read_recurrent, .attributes = TAKES(RECURRENT, {"input_forget", ONNX_INT}), .later_outputs = 2,
     .differs_in_old_opsets = true},
    {"RNN", 3, 6, read_recurrent, .attributes = TAKES(RECURRENT), .later_outputs = 1, .differs_in_old_opsets = true},
    {0},
};
