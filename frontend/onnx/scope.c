/* scope.c - import a graph's nodes in order.
 * A node that is unsupported leaves its outputs without values, and the walk goes on: what depends on it is still
 * checked against the operator table, so that one message can list everything that is missing. */
#include "frontend/onnx/scope.h"

#include "frontend/onnx/lengths.h"

#include <assert.h>
#include <string.h>

static Node *node_of(OnnxReader *reader, OnnxValue *value) {
    if (!value->node && value->initializer) {
        import_begin_node(&reader->importer, value->name);
        const Tensor *tensor = value->sparse ? onnx_sparse_tensor(&reader->importer, &reader->external, value->sparse)
                                             : onnx_tensor(&reader->importer, &reader->external, value->initializer);
        value->node = onnx_constant(&reader->importer, tensor);
        value->initializer = NULL;
    }
    return value->node;
}

Node *onnx_node_named(const OnnxScope *scope, const char *name) {
    return node_of(scope->reader, onnx_value(scope->values, name));
}

static bool gather_inputs(const OnnxScope *scope, OnnxCall *call) {
    for (int i = 0; i < call->input_count; i++) {
        OnnxValue *value = onnx_value(scope->values, call->node->inputs[i]);
        if (!value) continue;
        call->inputs[i] = node_of(scope->reader, value);
        if (!call->inputs[i]) return false;
    }
    return true;
}

/* Outputs after the last that something needs do not have to be supported. */
static int count_needed_outputs(const OnnxValues *values, const Onnx__Node *node) {
    int count = 0;
    for (size_t i = 0; i < node->n_outputs; i++) {
        const OnnxValue *value = onnx_value(values, node->outputs[i]);
        if (value && value->needed) count = (int)i + 1;
    }
    return count;
}

static void read_node(const OnnxScope *scope, const Onnx__Node *node, OnnxBody *bodies) {
    OnnxReader *reader = scope->reader;
    Importer *importer = &reader->importer;
    OnnxCall call = {.node = node,
                     .opset = reader->opset,
                     .external = &reader->external,
                     .output_count = count_needed_outputs(scope->values, node),
                     .scope = scope,
                     .region = importer->region,
                     .bodies = bodies};
    if (!onnx_call_check(importer, &call) || reader->failed || !gather_inputs(scope, &call)) return;
    import_begin_node(importer, onnx_node_name(node));
    Padding told = onnx_make_room(importer, &call);
    int first = importer->graph->node_count;
    bool built = onnx_call_has_empty(&call) ? onnx_call_build_empty(importer, &call) : onnx_call_build(importer, &call);
    built = built && onnx_follow_padding(importer, &call, first, told) && onnx_follow_empties(importer, &call);
    importer->region = call.region; /* a failure may have left one open */
    for (int i = 0; built && i < call.output_count; i++) {
        OnnxValue *value = onnx_value(scope->values, node->outputs[i]);
        if (value) value->node = call.outputs[i];
    }
}

bool onnx_read_nodes(const OnnxScope *scope) {
    OnnxReader *reader = scope->reader;
    Context *context = reader->importer.context;
    for (int i = 0; i < scope->values->node_count; i++) {
        const Diagnostic *before = context->last_diagnostic;
        const Onnx__Node *node = scope->values->order[i];
        import_begin_node(&reader->importer, onnx_node_name(node));
        if (scope->inlining) node = onnx_node_in_call(scope, node);
        const Onnx__Function *function = node ? onnx_function_of(reader, node) : NULL;
        if (function)
            onnx_read_function(scope, node, function);
        else if (node)
            read_node(scope, node, scope->values->bodies[i]);
        reader->failed |= context->last_diagnostic != before && context->last_diagnostic->severity != SEVERITY_WARNING;
    }
    return !reader->failed;
}

OnnxBody *onnx_body(const OnnxCall *call, const char *name) {
    OnnxBody *body = call->bodies;
    while (body && strcmp(body->name, name) != 0) body = body->next;
    assert(body);
    return body;
}

bool onnx_body_reads(const OnnxBody *body, int input) {
    return onnx_value(&body->values, body->graph->inputs[input]->name)->needed;
}

/* What the body takes from the graphs around it enters the region, so that nothing of a body that does not run is
 * computed. */
static bool bind_captures(const OnnxCall *call, const OnnxBody *body) {
    const OnnxScope *outer = call->scope;
    Importer *importer = &outer->reader->importer;
    Origin origin = importer->origin;
    for (int i = 0; i < body->values.capture_count; i++) {
        const char *name = body->values.captures[i];
        Node *node = onnx_node_named(outer, name);
        importer->origin = origin;
        OnnxValue *value = onnx_value(&body->values, name);
        /* A padded value is known by its node, and an empty one is in no graph. */
        value->node = onnx_padding(call, node).count || (node && onnx_is_empty(&node->type))
                          ? node
                          : import_enter(importer, node);
        value->is_left_out = onnx_value(outer->values, name)->is_left_out;
        if (!value->node && !value->is_left_out) return false;
    }
    return true;
}

/* Recurses no deeper than values.c lets bodies nest. */
bool onnx_read_body(const OnnxCall *call, OnnxBody *body, Node *const *inputs, Node **outputs) {
    OnnxScope scope = {call->scope->reader, &body->values, call->scope->inlining};
    Origin origin = scope.reader->importer.origin;
    bool complete = bind_captures(call, body);
    for (size_t i = 0; i < body->graph->n_inputs; i++) {
        onnx_value(&body->values, body->graph->inputs[i]->name)->node = inputs[i];
        complete &= inputs[i] != NULL;
    }
    complete = complete && onnx_read_nodes(&scope);
    for (size_t i = 0; complete && i < body->graph->n_outputs; i++) {
        outputs[i] = onnx_node_named(&scope, body->graph->outputs[i]->name);
        complete = outputs[i] != NULL;
    }
    scope.reader->importer.origin = origin;
    bool leaves_region = scope.reader->importer.region != call->region;
    for (size_t i = 0; complete && leaves_region && i < body->graph->n_outputs; i++)
        if (onnx_padding(call, outputs[i]).count || onnx_is_empty(&outputs[i]->type))
            return import_unsupported(&scope.reader->importer,
                                      "%s that gives an empty tensor, or one whose size depends on the data",
                                      call->op->name);
    return complete;
}
