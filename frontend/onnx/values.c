/* values.c - look values up by name, and order the nodes.
 * The specification wants the nodes sorted, but tools that edit a model often append theirs, and runtimes accept that.
 * Nodes that no output needs are left out, so that they need not be supported. */
#include "frontend/onnx/values.h"

#include <string.h>

typedef enum { UNSEEN, OPEN, DONE } Visit;

typedef struct {
    int node;
    size_t next_input;
} Frame;

typedef struct {
    Context *context;
    const Onnx__Graph *graph;
    OnnxValues *values;
    Visit *visits;
    Frame *stack;
} Walk;

OnnxValue *onnx_value(const OnnxValues *values, const char *name) {
    const NameEntry *entry = name_table_find(&values->by_name, name, strlen(name));
    return entry ? entry->value : NULL;
}

const char *onnx_node_name(const Onnx__Node *node) {
    if (*node->name) return node->name;
    for (size_t i = 0; i < node->n_outputs; i++)
        if (*node->outputs[i]) return node->outputs[i];
    return node->op_type;
}

static bool define(OnnxValues *values, OnnxValue value) {
    if (!*value.name) return true;
    Context *context = values->by_name.context;
    NameEntry *entry = name_table_enter(&values->by_name, value.name, strlen(value.name));
    if (entry->value) return diagnose_error(context, WHOLE_MODEL, "the value '%s' is defined twice", value.name);
    entry->value = arena_copy(context, &value, sizeof value);
    return true;
}

static OnnxValue *need(const Walk *walk, const char *name, const char *user) {
    OnnxValue *value = onnx_value(walk->values, name);
    if (value)
        value->needed = true;
    else
        diagnose_error(walk->context, (Span){.name = user}, "the value '%s' is never defined", name);
    return value;
}

/* Appends the node to the order, after whatever it needs that is not there yet. */
static bool visit(const Walk *walk, int root) {
    if (root == NO_PRODUCER || walk->visits[root] == DONE) return true;
    int depth = 0;
    walk->stack[depth++] = (Frame){root};
    while (depth > 0) {
        Frame *top = &walk->stack[depth - 1];
        const Onnx__Node *node = walk->graph->nodes[top->node];
        walk->visits[top->node] = OPEN;
        if (top->next_input == node->n_inputs) {
            walk->visits[top->node] = DONE;
            walk->values->order[walk->values->node_count++] = node;
            depth--;
            continue;
        }
        const char *name = node->inputs[top->next_input++];
        if (!*name) continue;
        const OnnxValue *value = need(walk, name, onnx_node_name(node));
        if (!value) return false;
        if (value->producer == NO_PRODUCER || walk->visits[value->producer] == DONE) continue;
        if (walk->visits[value->producer] == OPEN)
            return diagnose_error(walk->context, WHOLE_MODEL, "the value '%s' depends on itself", name);
        walk->stack[depth++] = (Frame){value->producer};
    }
    return true;
}

/* The first walk finds what is needed. The second keeps the file's order, on which the lifetimes of tensors depend. */
static bool order_nodes(Context *context, const Onnx__Graph *graph, OnnxValues *values) {
    Walk walk = {context, graph, values, NEW_ARRAY(context, Visit, graph->n_nodes),
                 NEW_ARRAY(context, Frame, graph->n_nodes)};
    values->order = NEW_ARRAY(context, const Onnx__Node *, graph->n_nodes);
    for (size_t i = 0; i < graph->n_outputs; i++) {
        const OnnxValue *output = need(&walk, graph->outputs[i]->name, "");
        if (!output || !visit(&walk, output->producer)) return false;
    }
    const Visit *first_walk = walk.visits;
    walk.visits = NEW_ARRAY(context, Visit, graph->n_nodes);
    values->node_count = 0;
    for (size_t i = 0; i < graph->n_nodes; i++)
        if (first_walk[i] == DONE && !visit(&walk, (int)i)) return false;
    return true;
}

bool onnx_values_collect(Context *context, const Onnx__Graph *graph, OnnxValues *values) {
    *values = (OnnxValues){.by_name.context = context};
    for (size_t i = 0; i < graph->n_inputs; i++) {
        if (!*graph->inputs[i]->name) return diagnose_error(context, WHOLE_MODEL, "input %zu has no name", i);
        if (!define(values, (OnnxValue){graph->inputs[i]->name, .producer = NO_PRODUCER})) return false;
    }
    for (size_t i = 0; i < graph->n_initializers; i++) {
        const Onnx__Tensor *stored = graph->initializers[i];
        OnnxValue *input = onnx_value(values, stored->name);
        if (input && !input->initializer)
            input->initializer = stored;
        else if (!define(values, (OnnxValue){stored->name, stored, NO_PRODUCER}))
            return false;
    }
    for (size_t i = 0; i < graph->n_nodes; i++)
        for (size_t j = 0; j < graph->nodes[i]->n_outputs; j++)
            if (!define(values, (OnnxValue){graph->nodes[i]->outputs[j], .producer = (int)i})) return false;
    return order_nodes(context, graph, values);
}
