/* operator.c - check an ONNX node against its operator's row in the table (see operator.h), and call the row's
 * function. */
#include "frontend/onnx/operator.h"

#include "frontend/onnx/lengths.h"
#include "ir/lower.h"
#include "support/integer.h"

#include <inttypes.h>
#include <string.h>
#include <strings.h>

enum { SMALL_ELEMENTS = 64 };

static const OnnxOperator *const tables[] = {onnx_attention,         onnx_blocked,    onnx_classical,   onnx_contrib,
                                             onnx_contrib_attention, onnx_control,    onnx_elementwise, onnx_indexing,
                                             onnx_quantized,         onnx_recurrent,  onnx_reductions,  onnx_resizing,
                                             onnx_sampling,          onnx_selection,  onnx_shapes,      onnx_signal,
                                             onnx_stateful,          onnx_statistics, onnx_windows};

const OnnxOperator *onnx_operator_at(int index) {
    for (int i = 0; i < COUNT(tables); i++)
        for (const OnnxOperator *op = tables[i]; op->name; op++)
            if (index-- == 0) return op;
    return NULL;
}

static const OnnxOperator *operator_named_fully(const char *name) {
    for (int i = 0; i < COUNT(tables); i++)
        for (const OnnxOperator *op = tables[i]; op->name; op++)
            if (strcmp(op->name, name) == 0) return op;
    return NULL;
}

Node *onnx_read_as(Importer *importer, const OnnxCall *call, const char *name) {
    OnnxCall same = *call;
    same.op = operator_named_fully(name);
    return same.op ? same.op->build(importer, &same) : import_unsupported(importer, "operator %s", name);
}

bool onnx_is_default_domain(const char *domain) {
    return !*domain || strcmp(domain, "ai.onnx") == 0;
}

static bool check_choice(Importer *importer, const OnnxCall *call, const OnnxAttribute *row, const char *value) {
    for (const char *choice = row->choices; *choice; choice += strspn(choice, " ")) {
        size_t length = strcspn(choice, " ");
        /* ONNX Runtime ignores the case of the names of activations, which are the only list of strings. */
        int order = row->kind == ONNX_STRINGS ? strncasecmp(choice, value, length) : strncmp(choice, value, length);
        if (strlen(value) == length && order == 0) return true;
        choice += length;
    }
    return import_unsupported(importer, "%s with %s=%s", call->op->name, row->name, value);
}

static bool check_attribute(Importer *importer, const OnnxCall *call, const Onnx__Attribute *given) {
    const OnnxAttribute *row = call->op->attributes;
    while (row && row->name && strcmp(row->name, given->name) != 0) row++;
    if (!row || !row->name) return import_unsupported(importer, "%s with attribute %s", call->op->name, given->name);
    if (given->type != (int)row->kind || (row->kind == ONNX_TENSOR && !given->tensor) ||
        (row->kind == ONNX_SPARSE_TENSOR && !given->sparse) || (row->kind == ONNX_GRAPH && !given->has_graph))
        return import_error(importer, "the attribute %s of %s has the wrong type", row->name, call->op->name);
    if (onnx_attribute(call, row->name) != given)
        return import_error(importer, "the attribute %s is given twice", row->name);
    if (!row->choices) return true;
    if (row->kind == ONNX_INT)
        return check_choice(importer, call, row, arena_format(importer->context, "%" PRId64, given->integer));
    if (row->kind == ONNX_STRING) return !*given->text || check_choice(importer, call, row, given->text);
    bool supported = true;
    for (size_t i = 0; i < given->n_texts; i++) supported &= check_choice(importer, call, row, given->texts[i]);
    return supported;
}

static bool check_presence(Importer *importer, const OnnxCall *call) {
    const OnnxOperator *op = call->op;
    for (const OnnxAttribute *row = op->attributes; row && row->name; row++)
        if (row->required && !onnx_attribute(call, row->name))
            return import_error(importer, "%s needs the attribute %s", op->name, row->name);
    if (call->input_count > op->most_inputs)
        return import_error(importer, "%s takes at most %d inputs, got %d", op->name, op->most_inputs,
                            call->input_count);
    int64_t required = maximum(op->least_inputs, op->most_inputs == ANY_NUMBER ? call->input_count : 0);
    for (int i = op->optional_inputs; i < required; i++)
        if (i >= call->input_count || !*call->node->inputs[i])
            return import_error(importer, "%s lacks its input %d", op->name, i);
    return true;
}

bool onnx_call_check(Importer *importer, OnnxCall *call) {
    const Onnx__Node *node = call->node;
    bool is_standard = onnx_is_default_domain(node->domain);
    const char *name =
        is_standard ? node->op_type : arena_format(importer->context, "%s.%s", node->domain, node->op_type);
    const OnnxOperator *op = call->op = operator_named_fully(name);
    if (!op && strcmp(node->domain, "com.microsoft.nchwc") == 0)
        return import_unsupported(importer,
                                  "ONNX Runtime's layout for one CPU (save with ORT_ENABLE_EXTENDED instead)");
    if (!op) return import_unsupported(importer, "operator %s", name);
    if (call->opset == 0 && is_standard) return import_error(importer, "the model gives no opset for %s", op->name);
    if (call->opset < ONNX_FIRST_OPSET && op->differs_in_old_opsets)
        return import_unsupported(importer, "%s of an opset before %d", op->name, ONNX_FIRST_OPSET);

    bool supported = true;
    for (size_t i = 0; i < node->n_attributes; i++) supported &= check_attribute(importer, call, node->attributes[i]);
    if (call->output_count - 1 > op->later_outputs)
        return import_unsupported(importer, "%s with %d outputs", op->name, call->output_count);
    call->input_count = (int)node->n_inputs;
    if (!supported || !check_presence(importer, call)) return false;

    call->inputs =
        NEW_ARRAY(importer->context, Node *, op->most_inputs == ANY_NUMBER ? call->input_count : op->most_inputs);
    call->outputs = NEW_ARRAY(importer->context, Node *,
                              op->later_outputs == ANY_NUMBER ? node->n_outputs : op->later_outputs + 1U);
    return true;
}

/* What a model computes in double at run time is computed in float32, and so the constants that it meets become that
 * too. */
static bool narrow_doubles(Importer *importer, const OnnxCall *call) {
    bool meets_data = false;
    for (int i = 0; i < call->input_count; i++) {
        if (!call->inputs[i] || call->inputs[i]->from_constants || onnx_is_empty(&call->inputs[i]->type)) continue;
        if (call->inputs[i]->type.dtype == DTYPE_FLOAT64)
            return import_unsupported(importer, "float64 in an input of the model, or carried by a loop");
        meets_data = true;
    }
    for (Node **input = call->inputs; meets_data && input < call->inputs + call->input_count; input++)
        if (*input && (*input)->type.dtype == DTYPE_FLOAT64) *input = onnx_cast(importer, *input, DTYPE_FLOAT32);
    return true;
}

static bool prepare_inputs(Importer *importer, const OnnxCall *call) {
    const OnnxOperator *op = call->op;
    for (int i = 0; i < call->input_count; i++) {
        Node *input = call->inputs[i];
        if (!input) continue;
        if (!op->is_formula || onnx_is_empty(&input->type)) continue;
        if (i == 0 && !dtypes[input->type.dtype].is_float)
            return import_unsupported(importer, "%s of %s", op->name, dtypes[input->type.dtype].name);
        call->inputs[i] = import_cast(importer, input, dtype_widened(input->type.dtype));
        if (!call->inputs[i]) return false;
    }
    return true;
}

static bool is_small(const Node *node) {
    return type_elements(&node->type) <= SMALL_ELEMENTS;
}

static bool has_small_constant_inputs(const OnnxCall *call) {
    for (int i = 0; i < call->input_count; i++)
        if (call->inputs[i] && (call->inputs[i]->kind != NODE_CONSTANT || !is_small(call->inputs[i]))) return false;
    return true;
}

/* Arithmetic on shapes is evaluated as soon as it is imported. That keeps it out of the printed graph, and spares later
 * nodes from evaluating the same chain again. */
bool onnx_call_build(Importer *importer, const OnnxCall *call) {
    bool folds = has_small_constant_inputs(call);
    if (!narrow_doubles(importer, call)) return false;
    Dtype dtype = call->op->is_formula ? call->inputs[0]->type.dtype : DTYPE_NONE;
    if (!prepare_inputs(importer, call)) return false;
    Node *first = importer->has_lengths ? import_settle_symbols(importer, onnx_build_with_lengths(importer, call))
                                        : call->op->build(importer, call);
    if (!first) return false;
    call->outputs[0] = dtype ? import_cast(importer, first, dtype) : first;

    for (Node **output = call->outputs; output < call->outputs + call->output_count; output++) {
        if (folds && *output && (*output)->kind == NODE_CALL && is_small(*output)) {
            const Tensor *value = evaluate_node(importer->context, *output);
            if (value) *output = import_constant(importer, value);
        }
        if (!*output) return false;
    }
    return true;
}
