/* recurrent.c - the LSTM and RNN builtins, as a loop over time; or unrolled, if there are only a few steps.
 * Stored policies name the calls of the unrolled form by their order, so that form must stay as it is. */
#include "frontend/import_quantized.h"
#include "frontend/tflite/quantized.h"

enum { GATE_INPUT, GATE_FORGET, GATE_CELL, GATE_OUTPUT };

/* Where a direction's weights lie, counted from its first. An LSTM has one of each kind for each gate, but no
 * peephole for the cell gate; one with no input gate uses 1 - forget. */
enum {
    LSTM_INPUT = 0,
    LSTM_RECURRENT = 4,
    LSTM_PEEPHOLE = 8,
    LSTM_BIAS = 11,
    LSTM_PROJECTION = 15,
    LSTM_PROJECTION_BIAS
};
enum { RNN_INPUT, RNN_RECURRENT, RNN_BIAS };

/* Places among the operator's inputs. Zero, the place of the data, stands for none. */
typedef struct {
    int weights, hidden, cell, norms;
    bool is_backward;
    Node *time; /* the number of the step, in a loop along a run-time length */
} Direction;

typedef struct {
    Direction forward, backward;
    int auxiliary;
} Form;

enum { FORM_RNN, FORM_LSTM, FORM_BIDIRECTIONAL_RNN, FORM_BIDIRECTIONAL_LSTM };

static const Form forms[] = {
    [FORM_RNN] = {{1, 4}},
    [FORM_LSTM] = {{1, 18, 19, 20}},
    [FORM_BIDIRECTIONAL_RNN] = {{1, 4}, {5, 8, .is_backward = true}, 9},
    [FORM_BIDIRECTIONAL_LSTM] = {{1, 35, 36}, {18, 37, 38, .is_backward = true}, 39},
};

static Node *weight(const Operation *operation, const Direction *direction, int offset) {
    return tflite_optional(operation, direction->weights + offset);
}

static Node *activate(const Operation *operation, Node *x) {
    return tflite_activate(operation->importer, x, tflite_option(operation, "cell_activation", ACTIVATION_NONE));
}

static Node *limit(const Operation *operation, Node *x, const char *option) {
    float bound = tflite_real_option(operation, option);
    return bound > 0 ? import_clip(operation->importer, x, -bound, bound) : x;
}

/* A quantized LSTM keeps its gates in 16 bits, with so many of them after the point before and after their activation.
 */
enum { SUM_FRACTION_BITS = 12, GATE_FRACTION_BITS = 15 };

/* Normalized gates have scales of their own, and are left in floats. */
static bool has_integer_gates(const Operation *operation, const Direction *direction) {
    return direction->cell && operation->source->inputs.items[0]->is_quantized &&
           !(direction->norms && tflite_optional(operation, direction->norms + GATE_FORGET));
}

static Quantization fixed_point(Importer *importer, int fraction_bits) {
    return (Quantization){import_number(importer, DTYPE_FLOAT32, 1.0 / (1 << fraction_bits))};
}

static Node *to_fixed_point(Importer *importer, Node *x, int fraction_bits) {
    return import_quantize(importer, x, fixed_point(importer, fraction_bits), DTYPE_INT16, QUANTIZE_TFLITE);
}

static Node *round_gate(const Operation *operation, const Direction *direction, Node *x, int fraction_bits) {
    Importer *importer = operation->importer;
    if (!has_integer_gates(operation, direction)) return x;
    x = to_fixed_point(importer, x, fraction_bits);
    return import_dequantize(importer, x, fixed_point(importer, fraction_bits));
}

/* A value as the state at `place` stores it, and as the steps see it. They are the same unless the state is quantized.
 */
static Node *to_state(const Operation *operation, int place, Node *x) {
    return tflite_quantize(operation, operation->source->inputs.items[place], x);
}

static Node *from_state(const Operation *operation, int place, Node *x) {
    return tflite_dequantize(operation, operation->source->inputs.items[place], x);
}

static Node *round_state(const Operation *operation, int place, Node *x) {
    return from_state(operation, place, to_state(operation, place, x));
}

/* x and the hidden state, each times its weights. In a loop x has all the steps, and its product comes before the loop.
 * Only integer gates take their bias here, before that product is rounded. */
static Node *weigh(Operation *operation, const Direction *direction, Node *x, int input, int recurrent, Node *bias) {
    Importer *importer = operation->importer;
    Node *input_weight = weight(operation, direction, input), *state_weight = weight(operation, direction, recurrent);
    if (!input_weight || !state_weight) return import_error(importer, "%s lacks a weight", operation->builtin->name);
    Node *from_input = import_dense(importer, x, input_weight);
    bool is_integer = has_integer_gates(operation, direction);
    if (is_integer)
        from_input = to_fixed_point(importer, tflite_add_bias(importer, from_input, bias), SUM_FRACTION_BITS);
    if (x->type.rank == 3)
        from_input = direction->time ? import_take_checked(importer, from_input, direction->time, 0)
                                     : import_row(importer, from_input, direction->is_backward);
    if (is_integer) from_input = import_dequantize(importer, from_input, fixed_point(importer, SUM_FRACTION_BITS));
    Node *from_hidden = import_dense(importer, operation->inputs[direction->hidden], state_weight);
    return import_binary(importer, "add", from_input, round_gate(operation, direction, from_hidden, SUM_FRACTION_BITS));
}

static Node *step_rnn(Operation *operation, const Direction *direction, Node *x) {
    Node *sum = weigh(operation, direction, x, RNN_INPUT, RNN_RECURRENT, NULL);
    return activate(operation, tflite_add_bias(operation->importer, sum, weight(operation, direction, RNN_BIAS)));
}

static Node *lstm_gate(Operation *operation, const Direction *direction, Node *x, int gate) {
    Importer *importer = operation->importer;
    Node *bias = weight(operation, direction, LSTM_BIAS + gate);
    Node *sum = weigh(operation, direction, x, LSTM_INPUT + gate, LSTM_RECURRENT + gate, bias);
    Node *peephole = gate == GATE_CELL ? NULL : weight(operation, direction, LSTM_PEEPHOLE + gate - (gate > GATE_CELL));
    if (peephole)
        sum = import_binary(importer, "add", sum,
                            import_binary(importer, "multiply", operation->inputs[direction->cell], peephole));
    Node *norm = direction->norms ? tflite_optional(operation, direction->norms + gate) : NULL;
    if (norm)
        sum = import_call(importer, "nn.layer_norm", OPERANDS(sum, norm, norm),
                          WITH({"epsilon", REAL(1e-8)}, {"center", BOOLEAN(false)}));
    if (!has_integer_gates(operation, direction)) sum = tflite_add_bias(importer, sum, bias);
    sum = round_gate(operation, direction, sum, SUM_FRACTION_BITS);
    Node *value = gate == GATE_CELL ? activate(operation, sum) : import_unary(importer, "sigmoid", sum);
    return round_gate(operation, direction, value, GATE_FRACTION_BITS);
}

static Node *step_lstm(Operation *operation, const Direction *direction, Node *x) {
    Importer *importer = operation->importer;
    Node **cell = &operation->inputs[direction->cell];
    Node *forget = lstm_gate(operation, direction, x, GATE_FORGET);
    if (!forget) return NULL;
    Node *admit = weight(operation, direction, LSTM_INPUT + GATE_INPUT)
                      ? lstm_gate(operation, direction, x, GATE_INPUT)
                      : import_binary(importer, "subtract", import_number(importer, forget->type.dtype, 1), forget);
    Node *added = import_binary(importer, "multiply", admit, lstm_gate(operation, direction, x, GATE_CELL));
    added = round_state(operation, direction->cell, added);
    Node *kept = round_state(operation, direction->cell, import_binary(importer, "multiply", forget, *cell));
    *cell = round_state(operation, direction->cell,
                        limit(operation, import_binary(importer, "add", kept, added), "cell_clip"));

    Node *shown = lstm_gate(operation, direction, x, GATE_OUTPUT);
    Node *squashed = round_gate(operation, direction, activate(operation, *cell), GATE_FRACTION_BITS);
    Node *hidden = import_binary(importer, "multiply", shown, squashed);
    Node *projection = weight(operation, direction, LSTM_PROJECTION);
    if (!projection) return hidden;
    hidden = import_dense(importer, hidden, projection);
    return limit(operation, tflite_add_bias(importer, hidden, weight(operation, direction, LSTM_PROJECTION_BIAS)),
                 "proj_clip");
}

static Node *step(Operation *operation, const Direction *direction, Node *x) {
    if (!x) return NULL;
    if (!tflite_optional(operation, direction->hidden) || !tflite_optional(operation, direction->cell))
        return import_error(operation->importer, "%s lacks its state", operation->builtin->name);
    Node *hidden = (direction->cell ? step_lstm : step_rnn)(operation, direction, x);
    return operation->inputs[direction->hidden] = round_state(operation, direction->hidden, hidden);
}

static Node *swap_first_axes(Importer *importer, Node *x, bool swaps) {
    return swaps ? import_transpose(importer, x, (int64_t[]){1, 0, 2}) : x;
}

static Node *run_in_loop(Operation *operation, const Direction *direction, int time_axis) {
    Importer *importer = operation->importer;
    Node *x = swap_first_axes(importer, operation->inputs[0], time_axis);
    Node *loop = x ? import_counted_loop(importer, x->type.shape[0]) : NULL, *carried[2], *nexts[2];
    if (!loop) return NULL;
    int places[] = {direction->hidden, direction->cell}, count = direction->cell ? 2 : 1;
    for (int i = 0; i < count; i++) {
        Node *first = tflite_optional(operation, places[i]);
        if (!first) return import_error(importer, "%s lacks its state", operation->builtin->name);
        carried[i] = import_binary(importer, "loop.carried", loop, to_state(operation, places[i], first));
        operation->inputs[places[i]] = from_state(operation, places[i], carried[i]);
    }
    Node *hidden = to_state(operation, direction->hidden, step(operation, direction, x));
    Node *collected = import_collect(importer, hidden, direction->is_backward);
    if (!collected) return NULL;
    for (int i = 0; i < count; i++)
        nexts[i] = import_binary(importer, "loop.next", carried[i],
                                 to_state(operation, places[i], operation->inputs[places[i]]));
    Node *end = import_loop_end(importer, nexts, count);
    for (int i = 0; i < count; i++)
        operation->inputs[places[i]] =
            from_state(operation, places[i], import_binary(importer, "loop.result", end, nexts[i]));
    Node *rows = from_state(operation, direction->hidden, import_binary(importer, "loop.result", end, collected));
    return swap_first_axes(importer, rows, time_axis);
}

static Node *run_along_length(Operation *operation, Direction direction, int time_axis) {
    Importer *importer = operation->importer;
    Node *x = swap_first_axes(importer, operation->inputs[0], time_axis), **inputs = operation->inputs;
    Node *carried[2], *values[2];
    int places[] = {direction.hidden, direction.cell}, count = direction.cell ? 2 : 1;
    for (int i = 0; i < count; i++) {
        if (!tflite_optional(operation, places[i]))
            return import_error(importer, "%s lacks its state", operation->builtin->name);
        if (!(carried[i] = to_state(operation, places[i], inputs[places[i]]))) return NULL;
    }
    RowLoop loop = {direction.is_backward};
    if (!x || !import_row_loop(importer, x, carried[0]->type, carried, count, &loop)) return NULL;
    direction.time = loop.time;
    for (int i = 0; i < count; i++) inputs[places[i]] = from_state(operation, places[i], carried[i]);
    if (!step(operation, &direction, x)) return NULL;
    for (int i = 0; i < count; i++) values[i] = to_state(operation, places[i], inputs[places[i]]);
    Node *rows = import_row_loop_end(importer, &loop, values[0], carried, values, count);
    for (int i = 0; i < count; i++) inputs[places[i]] = from_state(operation, places[i], values[i]);
    return swap_first_axes(importer, from_state(operation, direction.hidden, rows), time_axis);
}

static Node *run_sequence(Operation *operation, const Direction *direction, int time_axis) {
    Importer *importer = operation->importer;
    Node *x = operation->inputs[0];
    int64_t length = x->type.shape[time_axis];
    if (import_axis_varies(x, time_axis)) return run_along_length(operation, *direction, time_axis);
    if (!importer->unrolls && length > MOST_UNROLLED_STEPS) return run_in_loop(operation, direction, time_axis);
    if (length > MAX_NODES) return import_error(importer, "the sequence is too long to unroll");
    Node **results = NEW_ARRAY(importer->context, Node *, length);
    for (int64_t i = 0; i < length; i++) {
        int64_t time = direction->is_backward ? length - 1 - i : i;
        if (!(results[time] = step(operation, direction, tflite_select(importer, x, time_axis, time)))) return NULL;
    }
    return import_call(importer, "stack", results, (int)length, WITH({"axis", INTEGER(time_axis)}));
}

static Node *build_step(Operation *operation) {
    Node *x = operation->inputs[0];
    return tflite_has_rank(operation, x, 2) ? step(operation, &forms[operation->builtin->variant].forward, x) : NULL;
}

static Node *build_sequence(Operation *operation) {
    const Form *form = &forms[operation->builtin->variant];
    if (!tflite_has_rank(operation, operation->inputs[0], 3)) return NULL;
    if (form->auxiliary && tflite_optional(operation, form->auxiliary))
        return import_error(operation->importer, "%s with an auxiliary input is not supported",
                            operation->builtin->name);
    int time_axis =
        tflite_option(operation, "time_major", operation->builtin->variant == FORM_BIDIRECTIONAL_LSTM) ? 0 : 1;
    Node *forward = run_sequence(operation, &form->forward, time_axis);
    if (!forward || !form->backward.weights) return forward;

    Node *backward = run_sequence(operation, &form->backward, time_axis);
    if (tflite_flag(operation, "merge_outputs"))
        return import_concatenate(operation->importer, OPERANDS(forward, backward), 2);
    if (operation->output_count > 1) operation->outputs[1] = backward;
    return backward ? forward : NULL;
}

/* The schema's fused_activation_function acts inside the cell here, not on the result. */
// clang-format off
#define CELL_ACTIVATION {"cell_activation", 1, ACTIVATION_COUNT}
#define LSTM_CELL CELL_ACTIVATION, {"cell_clip", 4}, {"proj_clip", 4}
#define ASYMMETRIC {"asymmetric_quantize_inputs", 1}
// clang-format on

const Builtin tflite_recurrent[] = {
    {"BIDIRECTIONAL_SEQUENCE_LSTM", 1, build_sequence, .variant = FORM_BIDIRECTIONAL_LSTM,
     .options = OPTIONS(LSTM_CELL, {"merge_outputs", 1}, {"time_major", 1}, ASYMMETRIC)},
    {"BIDIRECTIONAL_SEQUENCE_RNN", 1, build_sequence, .variant = FORM_BIDIRECTIONAL_RNN,
     .options = OPTIONS({"time_major", 1}, CELL_ACTIVATION, {"merge_outputs", 1}, ASYMMETRIC)},
    {"LSTM", 1, build_step, .variant = FORM_LSTM,
     .options = OPTIONS(LSTM_CELL, {"kernel_type", 1, .choices = 1}, ASYMMETRIC)},
    {"RNN", 1, build_step, .variant = FORM_RNN, .options = OPTIONS(CELL_ACTIVATION, ASYMMETRIC)},
    {"UNIDIRECTIONAL_SEQUENCE_LSTM", 1, build_sequence, .variant = FORM_LSTM,
     .options = OPTIONS(LSTM_CELL, {"time_major", 1}, ASYMMETRIC, {"diagonal_recurrent_tensors", 1, .choices = 1})},
    {"UNIDIRECTIONAL_SEQUENCE_RNN", 1, build_sequence, .variant = FORM_RNN,
     .options = OPTIONS({"time_major", 1}, CELL_ACTIVATION, ASYMMETRIC)},
    {0},
};
