/* control.c - ONNX's If, Loop and Scan, whose bodies become regions of the graph. */
#include "frontend/onnx/operator.h"
#include "frontend/onnx/scope.h"
#include "frontend/onnx/turns.h"

#include <inttypes.h>
#include <string.h>

#include "ir/lower.h"
#include "ir/region.h"

static Node **new_nodes(Importer *importer, int count) {
    return NEW_ARRAY(importer->context, Node *, count);
}

/* Conditions and counts often come as tensors of one element. */
static Node *as_scalar(Importer *importer, Node *x, Dtype dtype, const char *name) {
    if (!x) return NULL;
    if (x->type.dtype == dtype && type_elements(&x->type) == 1) return import_reshape(importer, x, 0, NULL);
    return import_error(importer, "the %s must be one %s, but is %s", name, dtypes[dtype].name,
                        type_text(importer->context, &x->type));
}

static bool is_known_true(Importer *importer, const Node *condition) {
    const Tensor *known = evaluate_node(importer->context, condition);
    return known && tensor_integer(known, 0);
}

static bool check_body(Importer *importer, const OnnxCall *call, const OnnxBody *body, int inputs, int outputs) {
    if (body->graph->n_inputs == (size_t)inputs && body->graph->n_outputs == (size_t)outputs) return true;
    return import_error(importer, "the %s of %s has %zu inputs and %zu outputs, want %d and %d", body->name,
                        call->op->name, body->graph->n_inputs, body->graph->n_outputs, inputs, outputs);
}

/* Leaves what the arm gives in `given`, and returns its end. */
static Node *read_arm(Importer *importer, const OnnxCall *call, Node **condition, OnnxBody *body, bool when,
                      Node **given) {
    Node *arm = import_arm(importer, *condition, when);
    if (!arm || !onnx_read_body(call, body, NULL, given)) return NULL;
    *condition = arm->operands[0];
    for (int i = 0; i < call->output_count; i++) given[i] = import_binary(importer, "branch.give", arm, given[i]);
    return import_arm_end(importer);
}

/* Of a branch on a constant only one side is read: the other may well not fit the inputs' shapes. */
static Node *read_if(Importer *importer, const OnnxCall *call) {
    OnnxBody *yes = onnx_body(call, "then_branch"), *no = onnx_body(call, "else_branch");
    int count = (int)call->node->n_outputs;
    Node *condition = as_scalar(importer, call->inputs[0], DTYPE_BOOL, "condition");
    if (!condition || !check_body(importer, call, yes, 0, count) || !check_body(importer, call, no, 0, count))
        return NULL;
    const Tensor *known = evaluate_node(importer->context, condition);
    if (known)
        return onnx_read_body(call, tensor_integer(known, 0) ? yes : no, NULL, call->outputs) ? call->outputs[0] : NULL;

    Node **if_true = new_nodes(importer, count), **if_false = new_nodes(importer, count);
    Node *first_end = read_arm(importer, call, &condition, yes, true, if_true);
    Node *second_end = first_end ? read_arm(importer, call, &condition, no, false, if_false) : NULL;
    for (int i = 0; i < call->output_count; i++)
        call->outputs[i] =
            import_call(importer, "branch.merge", OPERANDS(first_end, if_true[i], second_end, if_false[i]), NULL);
    return call->outputs[0];
}

/* A loop that is being imported. The node's outputs are the last carried values, and then what was collected. */
typedef struct {
    Node *begin;
    Node **nexts;
    int next_count;
    Node **leaving; /* by the node's output: a loop.next, a loop.collect, or NULL if the output is set already */
} Loop;

static Node *carry(Importer *importer, const Loop *loop, Node *first) {
    return import_binary(importer, "loop.carried", loop->begin, first);
}

static Node *hand_on(Importer *importer, Loop *loop, Node *carried, Node *value) {
    APPEND(importer->context, loop->nexts, loop->next_count, import_binary(importer, "loop.next", carried, value));
    return loop->nexts[loop->next_count - 1];
}

static Node *finish_loop(Importer *importer, const OnnxCall *call, const Loop *loop) {
    Node *end = import_loop_end(importer, loop->nexts, loop->next_count);
    for (int i = 0; i < call->output_count; i++)
        if (!call->outputs[i]) call->outputs[i] = import_binary(importer, "loop.result", end, loop->leaving[i]);
    return end ? call->outputs[0] : NULL;
}

/* Whether the loop takes the turn of this number. The limit may be absent. */
static Node *goes_on(Importer *importer, Node *condition, Node *turn, Node *limit) {
    return limit ? import_binary(importer, "logical_and", condition, import_binary(importer, "less", turn, limit))
                 : condition;
}

/* Some exporters declare the body's turn number and condition as tensors of one element. */
static Node *as_declared(Importer *importer, Node *scalar, const Onnx__Declaration *input) {
    const Onnx__Shape *shape = input->type && input->type->tensor ? input->type->tensor->shape : NULL;
    return shape && shape->n_dims == 1 ? import_reshape(importer, scalar, 1, (int64_t[]){1}) : scalar;
}

enum { LOOP_LIMIT, LOOP_CONDITION, LOOP_CARRIED }; /* the node's inputs; its body has the turn's number first */

/* Weights may come in as values that the body hands back as they are. Not carried, they stay constants. */
static bool is_carried(const Importer *importer, const OnnxBody *body, int value) {
    const char *taken = body->graph->inputs[LOOP_CARRIED + value]->name;
    const OnnxValue *given = onnx_value(&body->values, body->graph->outputs[1 + value]->name);
    const Onnx__Node *node = given && given->producer != NO_PRODUCER ? body->graph->nodes[given->producer] : NULL;
    bool is_copy =
        node && strcmp(node->op_type, "Identity") == 0 && onnx_is_default_domain(node->domain) && node->n_inputs == 1;
    return importer->carries_all || !given || strcmp(is_copy ? node->inputs[0] : given->name, taken) != 0;
}

/* The body is read as that of a `while` loop. Only then is it known whether the loop has a fixed number of turns. */
static bool read_loop_body(Importer *importer, const OnnxCall *call, Node *limit, Node *first, Loop *loop) {
    OnnxBody *body = onnx_body(call, "body");
    int carried = call->input_count - LOOP_CARRIED, count = (int)call->node->n_outputs;
    if (count < carried) return import_error(importer, "Loop has fewer outputs than values that it carries");
    if (!check_body(importer, call, body, call->input_count, 1 + count)) return false;
    Node **inputs = new_nodes(importer, call->input_count), **outputs = new_nodes(importer, 1 + count);
    Node *turn = carry(importer, loop, import_number(importer, DTYPE_INT64, 0));
    inputs[LOOP_LIMIT] = as_declared(importer, turn, body->graph->inputs[LOOP_LIMIT]);
    inputs[LOOP_CONDITION] =
        as_declared(importer, import_number(importer, DTYPE_BOOL, 1), body->graph->inputs[LOOP_CONDITION]);
    for (int i = 0; i < carried; i++) {
        Node *value = call->inputs[LOOP_CARRIED + i];
        if (value->from_constants && !is_carried(importer, body, i)) call->outputs[i] = value;
        inputs[LOOP_CARRIED + i] = call->outputs[i] ? value : carry(importer, loop, value);
    }
    Node *later =
        onnx_read_body(call, body, inputs, outputs) ? as_scalar(importer, outputs[0], DTYPE_BOOL, "condition") : NULL;
    if (!later) return false;
    if (!limit && is_known_true(importer, later)) return import_error(importer, "Loop has no way to end");

    Node *next_turn = import_with_number(importer, "add", turn, 1);
    Counter *counters = NEW_ARRAY(importer->context, Counter, carried + 1);
    for (int i = 0; i < carried; i++) counters[i] = (Counter){inputs[LOOP_CARRIED + i], outputs[1 + i]};
    counters[carried] = (Counter){turn, next_turn};
    LoopEnding ending = {limit, first, later, counters, importer->carries_all ? 0 : carried + 1};
    int64_t turns = onnx_fixed_turns(importer->context, &ending);
    if (!turns && call->output_count > carried)
        return import_unsupported(importer, "Loop with scan outputs and no fixed number of turns");
    if (turns) node_set_attribute(importer->context, loop->begin, "turns", LITERAL(INTEGER(turns)));
    if (!turns) hand_on(importer, loop, loop->begin, goes_on(importer, later, next_turn, limit));
    if ((!turns && limit) || onnx_body_reads(body, LOOP_LIMIT)) hand_on(importer, loop, turn, next_turn);
    for (int i = 0; i < carried; i++)
        if (!call->outputs[i]) loop->leaving[i] = hand_on(importer, loop, inputs[LOOP_CARRIED + i], outputs[1 + i]);
    for (int i = carried; i < call->output_count; i++)
        loop->leaving[i] = import_collect(importer, outputs[1 + i], false);
    return true;
}

static Node *read_loop(Importer *importer, const OnnxCall *call) {
    if (call->input_count < LOOP_CARRIED) return import_error(importer, "Loop needs at least 2 inputs");
    Node *limit = as_scalar(importer, call->inputs[LOOP_LIMIT], DTYPE_INT64, "trip count");
    Node *first = call->inputs[LOOP_CONDITION]
                      ? as_scalar(importer, call->inputs[LOOP_CONDITION], DTYPE_BOOL, "condition")
                      : import_number(importer, DTYPE_BOOL, 1);
    if (!first || (call->inputs[LOOP_LIMIT] && !limit)) return NULL;
    Node *starts = goes_on(importer, first, import_number(importer, DTYPE_INT64, 0), limit);
    Loop loop = {import_while_loop(importer, starts), .leaving = new_nodes(importer, (int)call->node->n_outputs)};
    return loop.begin && read_loop_body(importer, call, limit, first, &loop) ? finish_loop(importer, call, &loop)
                                                                             : NULL;
}

/* One entry of a list that has one for each scanned input or output, and that is all zeros if it is left out. */
static int64_t scan_option(const OnnxCall *call, const char *name, int index) {
    return onnx_listed(call, name, index, 0);
}

/* Moves an axis to the front, or the front to an axis. */
static Node *move_axis(Importer *importer, Node *x, int64_t given, bool to_front) {
    int axis = 0;
    if (!x || !onnx_axis(importer, given, x->type.rank, &axis)) return NULL;
    return import_move_axis(importer, x, to_front ? axis : 0, to_front ? 0 : axis);
}

enum { SCAN_WITHOUT_BATCH = 9 }; /* the opset */

static Node *read_scan(Importer *importer, const OnnxCall *call) {
    OnnxBody *body = onnx_body(call, "body");
    int64_t scanned = onnx_integer(call, "num_scan_inputs", 0);
    int count = (int)call->node->n_outputs;
    if (call->opset < SCAN_WITHOUT_BATCH)
        return import_unsupported(importer, "Scan of an opset before %d", SCAN_WITHOUT_BATCH);
    if (!call->inputs[0]) return import_error(importer, "Scan lacks its input 0");
    if (scanned < 1 || scanned > call->input_count || count < call->input_count - scanned)
        return import_error(importer, "num_scan_inputs=%" PRId64 " does not fit the inputs and outputs", scanned);
    if (!check_body(importer, call, body, call->input_count, count)) return NULL;
    int carried = call->input_count - (int)scanned;
    Node **inputs = new_nodes(importer, call->input_count), **outputs = new_nodes(importer, count);
    for (int i = carried; i < call->input_count; i++) {
        inputs[i] = move_axis(importer, call->inputs[i], scan_option(call, "scan_input_axes", i - carried), true);
        if (!inputs[i]) return NULL;
    }
    Loop loop = {import_counted_loop(importer, inputs[carried]->type.shape[0]), .leaving = new_nodes(importer, count)};
    if (!loop.begin) return NULL;
    for (int i = 0; i < call->input_count; i++)
        inputs[i] = i < carried
                        ? carry(importer, &loop, call->inputs[i])
                        : import_row(importer, inputs[i], scan_option(call, "scan_input_directions", i - carried));
    if (!onnx_read_body(call, body, inputs, outputs)) return NULL;
    for (int i = 0; i < count; i++)
        loop.leaving[i] = i < carried ? hand_on(importer, &loop, inputs[i], outputs[i])
                                      : import_collect(importer, outputs[i],
                                                       scan_option(call, "scan_output_directions", i - carried));
    if (!finish_loop(importer, call, &loop)) return NULL;
    for (int i = carried; i < call->output_count; i++)
        call->outputs[i] =
            move_axis(importer, call->outputs[i], scan_option(call, "scan_output_axes", i - carried), false);
    return call->outputs[0];
}

const OnnxOperator onnx_control[] = {
    {"If", 1, 1, read_if,
     .attributes = TAKES({"then_branch", ONNX_GRAPH, .required = true}, {"else_branch", ONNX_GRAPH, .required = true}),
     .later_outputs = ANY_NUMBER},
    {"Loop", 0, ANY_NUMBER, read_loop, .attributes = TAKES({"body", ONNX_GRAPH, .required = true}),
     .later_outputs = ANY_NUMBER, .optional_inputs = LOOP_CARRIED},
    {"Scan", 1, ANY_NUMBER, read_scan,
     .attributes = TAKES({"body", ONNX_GRAPH, .required = true}, {"num_scan_inputs", ONNX_INT, .required = true},
                         {"scan_input_axes", ONNX_INTS}, {"scan_input_directions", ONNX_INTS},
                         {"scan_output_axes", ONNX_INTS}, {"scan_output_directions", ONNX_INTS}),
     .later_outputs = ANY_NUMBER, .optional_inputs = 1},
    {0},
};
