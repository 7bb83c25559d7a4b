/* control.c - IF and WHILE, whose subgraphs become regions of the graph.
 * A WHILE is unrolled instead if it has only a few turns, or if its shapes change from turn to turn. Every turn then
 * reads the same constant nodes, so weights are stored once. Stored policies name the calls of the unrolled form by
 * their order, so that form must stay as it is. */
#include "frontend/tflite/control.h"

#include "ir/lower.h"
#include "ir/operator.h"
#include "ir/region.h"
#include "ir/symbolic.h"
#include "support/integer.h"

#include <string.h>

enum { MAX_DEPTH = 8 };

/* A WHILE's condition and body, or an IF's two sides. The values that pass through them are the operator's outputs,
 * and after those the variables that the subgraphs may assign. */
typedef struct {
    Operation *operation;
    Origin origin;
    const Subgraph *first, *second;
    int own_count, count;
} Control;

static const Subgraph *find_subgraph(Operation *operation, const char *option, int input_count, int output_count) {
    const Model *model = operation->reader->model;
    int64_t index = tflite_option(operation, option, 0);
    const Subgraph *subgraph = index > 0 && index < model->subgraph_count ? &model->subgraphs[index] : NULL;
    if (subgraph && subgraph->inputs.count == input_count && subgraph->outputs.count == output_count) return subgraph;
    import_error(operation->importer, "%s does not name a subgraph that fits the %s", option, operation->builtin->name);
    return NULL;
}

static Control describe(Operation *operation, const Subgraph *first, const Subgraph *second) {
    int variables = first->assigns || second->assigns ? operation->reader->changing.count : 0;
    return (Control){operation, operation->importer->origin, first,
                     second,    operation->output_count,     operation->output_count + variables};
}

static Node **new_values(const Control *control) {
    return NEW_ARRAY(control->operation->importer->context, Node *, control->count);
}

static void take_variables(const Control *control, Node **values) {
    Variable *const *variables = control->operation->reader->changing.items;
    for (int i = control->own_count; i < control->count; i++) values[i] = variables[i - control->own_count]->value;
}

static void put_variables(const Control *control, Node *const *values) {
    Variable *const *variables = control->operation->reader->changing.items;
    for (int i = control->own_count; i < control->count; i++) variables[i - control->own_count]->value = values[i];
}

static void give_results(const Control *control, Node *const *values) {
    memcpy(control->operation->outputs, values, (size_t)control->own_count * sizeof *values);
    put_variables(control, values);
}

static bool run(const Control *control, const Subgraph *subgraph, Node *const *inputs, Node **outputs) {
    Reader *reader = control->operation->reader;
    if (reader->depth == MAX_DEPTH)
        return import_error(&reader->importer, "loops and branches are nested more than %d deep", MAX_DEPTH);
    if (reader->work_left < 0) return import_error(&reader->importer, "the loops and branches are too large to unroll");
    reader->depth++;
    bool ran = tflite_run(reader, subgraph, inputs, outputs);
    reader->depth--;
    reader->importer.origin = control->origin;
    return ran;
}

static Node *as_condition(Importer *importer, Node *x) {
    if (x && x->type.dtype == DTYPE_BOOL && type_elements(&x->type) == 1) return import_reshape(importer, x, 0, NULL);
    return import_error(importer, "the condition must be one bool");
}

static Node *test_condition(const Control *control, Node *const *values) {
    Node *result;
    return run(control, control->first, values, &result) ? as_condition(control->operation->importer, result) : NULL;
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

/* `trial` holds the reason, if there is one, why the WHILE could not be a loop. */
static bool unroll(const Control *control, const Context *trial) {
    Operation *operation = control->operation;
    Importer *importer = operation->importer;
    Node **values = operation->outputs, *again;
    memcpy(values, operation->inputs, (size_t)operation->input_count * sizeof *values);
    while ((again = test_condition(control, values))) {
        const Tensor *known = evaluate_node(importer->context, again);
        if (known && !tensor_integer(known, 0)) return true;
        if (!known || operation->reader->work_left < 0) {
            diagnostics_adopt(importer->context, trial);
            return import_error(importer, "WHILE cannot be a loop, and %s",
                                known ? "has too many turns to unroll" : "its number of turns depends on data");
        }
        if (!run(control, control->second, values, values) || !settle_counters(importer, values, control->own_count))
            return false;
    }
    return false;
}

typedef struct Loop {
    Node *begin;
    Node **now;   /* the values as a turn sees them */
    bool *counts; /* by value: it goes up by one in each turn */
    int count;
    const Node *condition; /* of the values as a turn sees them */
} Loop;

static bool known_integer(Context *context, const Node *node, int64_t *value) {
    bool is_integer = !dtypes[node->type.dtype].is_float && type_elements(&node->type) == 1;
    const Tensor *known = is_integer ? evaluate_node(context, node) : NULL;
    if (known) *value = clamp(tensor_integer(known, 0), -INT64_MAX / 2, INT64_MAX / 2);
    return known;
}

static bool is_one(Context *context, const ModelTensor *tensor) {
    return tensor && tensor->data.size && !tensor->is_quantized && !dtypes[tensor->stored.dtype].is_float &&
           type_elements(&tensor->stored) == 1 && tensor_integer(tflite_constant(context, tensor), 0) == 1;
}

static bool *find_counters(Context *context, const Control *control) {
    const Subgraph *body = control->second;
    bool *counts = NEW_ARRAY(context, bool, control->count);
    for (const ModelOperator *op = body->operators; op < body->operators + body->operator_count; op++) {
        if (strcmp(op->name, "ADD") != 0 || op->inputs.count != 2 || op->outputs.count != 1 ||
            flat_integer(op->options, 0, 1, ACTIVATION_NONE) || !is_one(context, op->inputs.items[1]))
            continue;
        for (int i = 0; i < control->own_count; i++)
            counts[i] |= op->inputs.items[0] == body->inputs.items[i] && op->outputs.items[0] == body->outputs.items[i];
    }
    return counts;
}

static bool is_counter(Context *context, const Loop *loop, const Node *node, int64_t *start) {
    for (int i = 0; i < loop->count; i++)
        if (loop->counts[i] && loop->now[i] == node) return known_integer(context, node->operands[1], start);
    return false;
}

/* The turns until `counter < limit` fails; 0 for any other condition. */
static int64_t turns_until(Context *context, const Loop *loop, const Node *condition) {
    int64_t start, limit;
    bool is_counted = node_calls(condition, "less") && is_counter(context, loop, condition->operands[0], &start) &&
                      known_integer(context, condition->operands[1], &limit);
    return is_counted && limit > start && limit - start <= INT32_MAX ? limit - start : 0;
}

/* The loops that the converter makes of Keras's recurrent layers test two counters. */
static int64_t fixed_turns(Context *context, const Loop *loop, const Node *condition) {
    if (node_calls(condition, "reshape")) condition = condition->operands[0];
    if (!node_calls(condition, "logical_and")) return turns_until(context, loop, condition);
    return minimum(turns_until(context, loop, condition->operands[0]),
                   turns_until(context, loop, condition->operands[1]));
}

bool tflite_walks_rows(const Reader *reader, const Node *index, const Type *rows) {
    const Loop *loop = reader->loop;
    int64_t start;
    return loop && loop->begin == reader->importer.region && rows->rank && rows->shape[0] == loop_turns(loop->begin) &&
           is_counter(reader->importer.context, loop, index, &start) && start == 0;
}

/* Weights come in as values that the body hands back as they are. Not carried, they stay constants. */
static bool is_carried(const Control *control, int value) {
    const Subgraph *body = control->second;
    return value >= control->own_count || body->outputs.items[value] != body->inputs.items[value];
}

/* A loop carries only tensors of fixed size. A list that FILL made with a row for each step of a run-time length is
 * carried as the room that it lies in, which is sound if stays_in_list holds. */
static Node *room_of(Node *value) {
    bool is_list = value && node_calls(value, "length.limit") && !value->operands[0]->extents &&
                   import_axis_varies(value, 0) && shape_equal(&value->type, &value->operands[0]->type);
    return is_list ? value->operands[0] : value;
}

/* Opens the loop, and finds its number of turns. False with no diagnostic if it is better unrolled. */
static bool begin_loop(const Control *control, Node **values, Loop *loop) {
    Importer *importer = control->operation->importer;
    Node *starts = test_condition(control, values);
    const Tensor *known = starts ? evaluate_node(importer->context, starts) : NULL;
    if (!starts || (known && !tensor_integer(known, 0)) || !(loop->begin = import_while_loop(importer, starts)))
        return false;
    take_variables(control, values);
    for (int i = 0; i < control->count; i++) {
        loop->now[i] = is_carried(control, i) ? import_binary(importer, "loop.carried", loop->begin, room_of(values[i]))
                                              : values[i];
        if (values[i] && !loop->now[i]) return false;
    }
    put_variables(control, loop->now);
    Node *condition = control->first->assigns ? loop->begin : test_condition(control, loop->now);
    if (!(loop->condition = condition)) return false;
    int64_t turns = fixed_turns(importer->context, loop, condition);
    if (turns) node_set_attribute(importer->context, loop->begin, "turns", LITERAL(INTEGER(turns)));
    /* The loop may not run at all, and then nothing of its body must. */
    for (int i = 0; !turns && i < control->count; i++) loop->now[i] = import_enter(importer, loop->now[i]);
    return !turns || turns > MOST_UNROLLED_STEPS;
}

static bool has_other_readers(const Graph *graph, const Node *list, const Node *update) {
    for (int i = list->index + 1; i < graph->node_count; i++)
        for (int j = 0; j < graph->nodes[i]->operand_count; j++)
            if (graph->nodes[i]->operands[j] == update ||
                (graph->nodes[i]->operands[j] == list && (graph->nodes[i] != update || j > 0)))
                return true;
    return false;
}

/* The row that a turn writes, if that is all that it does with the list. */
static const Node *only_updated_row(const Control *control, const Node *before, Node *const *after, int value) {
    const Node *row = tflite_updated_row(after[value], before);
    for (int i = 0; i < control->count; i++)
        if (i != value && (after[i] == before || after[i] == after[value])) return NULL;
    return row && !has_other_readers(control->operation->importer->graph, before, after[value]) ? row : NULL;
}

static bool keeps_below(Context *context, const Node *condition, const Node *counter, Extent limit) {
    if (node_calls(condition, "reshape")) condition = condition->operands[0];
    bool is_pair = node_calls(condition, "logical_and");
    for (int i = 0; i <= is_pair; i++) {
        const Node *test = is_pair ? condition->operands[i] : condition;
        if (node_calls(test, "less") && test->operands[0] == counter &&
            extent_equal(node_symbols(context, test->operands[1]), &limit))
            return true;
    }
    return false;
}

/* Whether a turn only writes one row of the list, and the loop ends before that passes the list's run-time length. */
static bool stays_in_list(const Control *control, const Loop *loop, const Node *list, Node *const *after, int value) {
    const Node *row = only_updated_row(control, loop->now[value], after, value);
    return row && after[value]->operands[2]->type.shape[0] == 1 &&
           keeps_below(control->operation->importer->context, loop->condition, row, import_size_of(list, 0));
}

/* A list that only takes one row in each turn is collected, and so needs no first value and no index. */
static Node *hand_on(const Control *control, Node *before, Node *const *after, int value) {
    Reader *reader = control->operation->reader;
    Importer *importer = &reader->importer;
    const Node *row = only_updated_row(control, before, after, value);
    bool collects = row && tflite_walks_rows(reader, row, &before->type);
    return collects ? import_collect(importer, tflite_select(importer, after[value]->operands[2], 0, 0), false)
                    : import_binary(importer, "loop.next", before, after[value]);
}

static bool read_turn(const Control *control, const Loop *loop, Node **values) {
    Importer *importer = control->operation->importer;
    Node **after = new_values(control), **nexts = NEW_ARRAY(importer->context, Node *, control->count + 1);
    int next_count = 0;
    if (!run(control, tflite_with_list_updates(importer->context, control->second), loop->now, after)) return false;
    if (!loop_turns(loop->begin)) {
        Node *again = test_condition(control, after);
        if (!again) return false;
        if (again->from_constants) return import_error(importer, "the condition of WHILE never changes");
        nexts[next_count++] = import_binary(importer, "loop.next", loop->begin, again);
    }
    take_variables(control, after);
    for (int i = 0; i < control->count; i++) {
        if (!values[i] != !after[i]) return import_error(importer, "value %d has no elements in some turns only", i);
        if (!values[i] || !is_carried(control, i)) continue;
        if (room_of(values[i]) != values[i] && !stays_in_list(control, loop, values[i], after, i))
            return import_error(importer,
                                "value %d has a run-time length, and is not a list that gets a row in each turn", i);
        if (!(after[i] = hand_on(control, loop->now[i], after, i))) return false;
        if (node_marker(after[i]) == MARKER_NEXT) nexts[next_count++] = after[i];
    }
    Node *end = import_loop_end(importer, nexts, next_count);
    for (int i = 0; i < control->count; i++) {
        if (!values[i] || !is_carried(control, i)) continue;
        Node *result = import_binary(importer, "loop.result", end, after[i]);
        if (room_of(values[i]) != values[i])
            result = import_binary(importer, "length.limit", result, values[i]->operands[1]);
        if (!(values[i] = result)) return false;
    }
    return true;
}

static bool read_as_loop(const Control *control) {
    Reader *reader = control->operation->reader;
    Node **values = new_values(control);
    memcpy(values, control->operation->inputs, (size_t)control->own_count * sizeof *values);
    Loop loop = {NULL, new_values(control), find_counters(reader->importer.context, control), control->count};
    if (!begin_loop(control, values, &loop)) return false;
    const Loop *outer = reader->loop;
    reader->loop = &loop;
    bool is_read = read_turn(control, &loop, values);
    reader->loop = outer;
    if (is_read) give_results(control, values);
    return is_read;
}

/* No output needs the nodes of a failed trial, so they are pruned. Its context lives on, as they lie in it. */
static bool try_as_loop(const Control *control, Context *trial) {
    Importer *importer = control->operation->importer, before = *importer;
    Node **variables = new_values(control);
    take_variables(control, variables);
    importer->context = trial;
    bool is_loop = read_as_loop(control);
    *importer = before;
    if (!is_loop) put_variables(control, variables);
    return is_loop;
}

static Node *build_while(Operation *operation) {
    Importer *importer = operation->importer;
    int count = operation->input_count;
    if (count != operation->output_count) return import_error(importer, "WHILE must have as many outputs as inputs");
    const Subgraph *condition = find_subgraph(operation, "cond_subgraph_index", count, 1);
    const Subgraph *body = condition ? find_subgraph(operation, "body_subgraph_index", count, count) : NULL;
    if (!body) return NULL;
    for (int i = 0; i < count; i++)
        if (body->inputs.items[i]->is_handle && body->outputs.items[i]->variable != body->inputs.items[i]->variable)
            return import_error(importer, "a handle must name the same variable in every turn");

    Control control = describe(operation, condition, body);
    Context *trial = context_child(importer->context);
    /* Any of the values may have no elements. */
    operation->is_empty = (!importer->unrolls && try_as_loop(&control, trial)) || unroll(&control, trial);
    return operation->is_empty ? operation->outputs[0] : NULL;
}

/* Leaves what the arm gives in `given`, and returns its end. The variables are afterwards as they were. */
static Node *read_arm(const Control *control, Node **condition, bool when, Node **given) {
    Operation *operation = control->operation;
    Importer *importer = operation->importer;
    Node *arm = import_arm(importer, *condition, when), **before = new_values(control);
    if (!arm) return NULL;
    *condition = arm->operands[0];
    Node **inputs = NEW_ARRAY(importer->context, Node *, operation->input_count);
    for (int i = 1; i < operation->input_count; i++)
        if (operation->inputs[i] && !(inputs[i] = import_enter(importer, operation->inputs[i]))) return NULL;
    take_variables(control, before);
    if (!run(control, when ? control->first : control->second, inputs + 1, given)) return NULL;
    take_variables(control, given);
    put_variables(control, before);
    for (int i = 0; i < control->count; i++)
        if (given[i] && !(given[i] = import_binary(importer, "branch.give", arm, given[i]))) return NULL;
    return import_arm_end(importer);
}

static bool read_both_arms(const Control *control, Node *condition) {
    Importer *importer = control->operation->importer;
    Node **yes = new_values(control), **no = new_values(control);
    Node *first_end = read_arm(control, &condition, true, yes);
    Node *second_end = first_end ? read_arm(control, &condition, false, no) : NULL;
    if (!second_end) return false;
    for (int i = 0; i < control->count; i++) {
        if (!yes[i] != !no[i]) return import_error(importer, "output %d has no elements on one side only", i);
        if (yes[i] &&
            !(yes[i] = import_call(importer, "branch.merge", OPERANDS(first_end, yes[i], second_end, no[i]), NULL)))
            return false;
    }
    give_results(control, yes);
    return true;
}

/* Of a branch on a constant only one side is read: the other may well not fit the inputs' shapes. */
static Node *build_if(Operation *operation) {
    int inputs = operation->input_count - 1, outputs = operation->output_count;
    const Subgraph *yes = find_subgraph(operation, "then_subgraph_index", inputs, outputs);
    const Subgraph *no = yes ? find_subgraph(operation, "else_subgraph_index", inputs, outputs) : NULL;
    Node *condition = no ? as_condition(operation->importer, operation->inputs[0]) : NULL;
    if (!condition) return NULL;
    Control control = describe(operation, yes, no);
    const Tensor *known = evaluate_node(operation->importer->context, condition);
    operation->is_empty =
        known ? run(&control, tensor_integer(known, 0) ? yes : no, operation->inputs + 1, operation->outputs)
              : read_both_arms(&control, condition);
    return operation->is_empty ? operation->outputs[0] : NULL;
}

const Builtin tflite_control[] = {
    {"IF", 1, build_if, .options = OPTIONS({"then_subgraph_index", 4}, {"else_subgraph_index", 4})},
    {"WHILE", 0, build_while, .options = OPTIONS({"cond_subgraph_index", 4}, {"body_subgraph_index", 4})},
    {0},
};
