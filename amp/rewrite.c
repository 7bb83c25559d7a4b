/* rewrite.c - copy a graph with the formats that a plan gives, converting a value only when a reader needs another.
 * All readers of a value share its conversions, so none is repeated. A 16-bit format is a cast, and changes the types
 * of the calls that compute in it. An integer format is a qnn.quantize and a qnn.dequantize around calls that stay
 * float32, just as in a quantized model, and lowering makes integer arithmetic of both alike. */
#include "amp/rewrite.h"

#include <string.h>

#include "amp/integer_weights.h"
#include "amp/profile.h"
#include "ir/operator.h"

/* What has become of one node of the source. */
typedef struct {
    Node *computed;
    Format kept_as;        /* if set, `computed` is wider than the plan keeps it, and readers start from that format */
    Range range;           /* of its integers, once that is settled */
    Node *as[DTYPE_COUNT]; /* casts, and the integers, by their type */
    Node *from[FORMAT_COUNT]; /* the value back in float32, after it was held in a format */
    const IntegerWeights *rounded[FORMAT_COUNT];
} Value;

typedef struct {
    Context *context;
    Graph graph;
    Value *values; /* by the source's index */
} Rewriter;

static Node *add_cast(Rewriter *rewriter, Node *node, Dtype dtype) {
    if (!node) return NULL;
    Node *cast = node->kind == NODE_CONSTANT && dtype_is_narrow(dtype)
                     ? graph_copy_node(rewriter->context, &rewriter->graph, node, NULL)
                     : graph_cast(rewriter->context, &rewriter->graph, node, dtype, node->origin);
    if (!cast) return NULL;
    cast->type.dtype = dtype;
    cast->relaxable = true;
    return cast;
}

static Node *cast_once(Rewriter *rewriter, Value *value, Node *node, Dtype dtype) {
    if (!node || node->type.dtype == dtype) return node;
    if (!value->as[dtype]) value->as[dtype] = add_cast(rewriter, node, dtype);
    return value->as[dtype];
}

static Node *add_number(Rewriter *rewriter, Dtype dtype, double number, Origin origin) {
    Context *context = rewriter->context;
    Tensor *tensor = dtypes[dtype].is_float ? tensor_of_reals(context, (Type){dtype}, &number)
                                            : tensor_of_integers(context, (Type){dtype}, &(int64_t){(int64_t)number});
    return graph_constant(context, &rewriter->graph, tensor, origin);
}

/* qnn.quantize or qnn.dequantize. */
static Node *add_scaling(Rewriter *rewriter, const char *name, Node *operand, Node *scale, int zero_point,
                         const Attribute *attributes, int attribute_count) {
    if (!operand) return NULL;
    Node *operands[] = {operand, scale, add_number(rewriter, DTYPE_INT32, zero_point, operand->origin)};
    Call call = {operator_named(name), operands,        COUNT(operands),
                 attributes,           attribute_count, .origin = operand->origin};
    return graph_call(rewriter->context, &rewriter->graph, &call);
}

static Node *integers_of(Rewriter *rewriter, Value *value, Node *node) {
    static const Attribute attributes[] = {{"out_dtype", STRING("int8")}, {"rounding", STRING("even")}};
    if (value->as[DTYPE_INT8] || !node) return value->as[DTYPE_INT8];
    Steps steps = range_steps(value->range);
    Node *scale = add_number(rewriter, DTYPE_FLOAT32, steps.scale, node->origin);
    Node *integers = add_scaling(rewriter, "qnn.quantize", cast_once(rewriter, value, node, DTYPE_FLOAT32), scale,
                                 steps.zero_point, attributes, COUNT(attributes));
    if (integers) integers->relaxable = true;
    return value->as[DTYPE_INT8] = integers;
}

static Node *through_integers(Rewriter *rewriter, Value *value, Node *node) {
    if (value->from[FORMAT_INT8] || !node) return value->from[FORMAT_INT8];
    Steps steps = range_steps(value->range);
    Node *integers = integers_of(rewriter, value, node);
    Node *scale = add_number(rewriter, DTYPE_FLOAT32, steps.scale, node->origin);
    return value->from[FORMAT_INT8] =
               add_scaling(rewriter, "qnn.dequantize", integers, scale, steps.zero_point, NULL, 0);
}

static Node *as_kept(Rewriter *rewriter, Value *value) {
    if (value->kept_as == FORMAT_INT8) return through_integers(rewriter, value, value->computed);
    return value->kept_as ? cast_once(rewriter, value, value->computed, format_traits[value->kept_as].dtype)
                          : value->computed;
}

/* A value has one range, which is the first that is asked for. */
static Value *with_range(Rewriter *rewriter, const Node *source, Range range) {
    Value *value = &rewriter->values[source->index];
    if (value->range.least == value->range.greatest) value->range = range;
    return value;
}

/* The source's node in a float format, if it is float32; else in its own type. NULL after a diagnostic. */
static Node *value_of(Rewriter *rewriter, const Node *source, Format format) {
    Value *value = &rewriter->values[source->index];
    Dtype dtype = source->type.dtype == DTYPE_FLOAT32 ? format_traits[format].dtype : source->type.dtype;
    return cast_once(rewriter, value, as_kept(rewriter, value), dtype);
}

static Node *weights_as_integers(Rewriter *rewriter, const Node *call, const Choice *choice) {
    Context *context = rewriter->context;
    const Node *source = integer_weights_of(call);
    Value *value = &rewriter->values[source->index];
    Format format = formats_of_weights(&choice->formats);
    if (value->from[format]) return value->from[format];
    const IntegerWeights *rounded = value->rounded[format] = round_to_integers(context, call, choice);
    if (!rounded) return value->from[format] = value->computed;
    const Attribute attributes[] = {{"axis", INTEGER(rounded->axis)},
                                    {"block_size", INTEGER(rounded->block_size)},
                                    {"bits", INTEGER(format == FORMAT_INT4 ? 4 : 0)}};
    Node *integers = graph_constant(context, &rewriter->graph, rounded->integers, source->origin);
    Node *scales = graph_constant(context, &rewriter->graph, rounded->scales, source->origin);
    Node *restored = add_scaling(rewriter, "qnn.dequantize", integers, scales, 0, attributes, COUNT(attributes));
    if (restored) restored->relaxable = true;
    return value->from[format] = restored;
}

static Node *operand_for(Rewriter *rewriter, const Node *call, int place, const Choice *choice) {
    const Node *source = call->operands[place];
    Format operands = choice->formats.operands, weights = formats_of_weights(&choice->formats);
    if (format_is_integer(weights) && source == integer_weights_of(call))
        return weights_as_integers(rewriter, call, choice);
    if (operands == FORMAT_INT8 && is_activation(source)) {
        Value *value = with_range(rewriter, source, choice->calibration->operands[place]);
        return through_integers(rewriter, value, as_kept(rewriter, value));
    }
    if (format_is_integer(weights)) return value_of(rewriter, source, FORMAT_FLOAT32);
    if (operands || !weights || !is_weight(source)) return value_of(rewriter, source, operands);
    Node **restored = &rewriter->values[source->index].from[weights];
    if (!*restored) *restored = add_cast(rewriter, value_of(rewriter, source, weights), DTYPE_FLOAT32);
    return *restored;
}

/* Points the attribute that names the result's type, if the operator has one, at `result`. */
static void retarget_result(Context *context, Node *node, Dtype operands, Dtype result) {
    for (const AttributeDefinition *row = node->op->attributes; row && row->name; row++) {
        if (row->kind != ATTRIBUTE_DTYPE) continue;
        bool implied = attribute_dtype(node, row->name, DTYPE_NONE) == DTYPE_NONE;
        if (implied && (result == operands || strcmp(row->name, "out_dtype") != 0)) continue;
        node_set_attribute(context, node, row->name, LITERAL(STRING(dtypes[result].name)));
    }
}

static bool retype(Context *context, Node *node, const Formats *formats) {
    Dtype result = formats->result == FORMAT_INT8 ? DTYPE_FLOAT32 : format_traits[formats->result].dtype;
    retarget_result(context, node, format_traits[formats->operands].dtype, result);
    node->relaxable = true;
    node->type = (Type){0};
    return node->op->type_rule(context, node);
}

static Node *corrected(Rewriter *rewriter, const Node *source, const Choice *choice, Node *node) {
    if (!can_correct(source, choice)) return node;
    Context *context = rewriter->context;
    const Value *weights = &rewriter->values[integer_weights_of(source)->index];
    const IntegerWeights *rounded = weights->rounded[formats_of_weights(&choice->formats)];
    const Tensor *correction = rounded ? bias_correction(context, source, choice, rounded) : NULL;
    if (!correction) return node;
    Node *operands[] = {node, graph_constant(context, &rewriter->graph, correction, node->origin)};
    return graph_call(context, &rewriter->graph, &(Call){operator_named("add"), operands, 2, .origin = node->origin});
}

static bool rewrite_call(Rewriter *rewriter, const Node *source, const Choice *choice) {
    const Formats *formats = &choice->formats;
    Node **operands = NEW_ARRAY(rewriter->context, Node *, source->operand_count);
    for (int i = 0; i < source->operand_count; i++) {
        operands[i] = operand_for(rewriter, source, i, choice);
        if (!operands[i]) return false;
    }
    Value *value = &rewriter->values[source->index];
    Node *node = value->computed = graph_copy_node(rewriter->context, &rewriter->graph, source, operands);
    node->reason = choice->reason;
    if (source->type.dtype != DTYPE_FLOAT32) return true;
    node->relaxable = choice->may_fold;
    node->float16_sums = formats->sums == FORMAT_FLOAT16;
    if (formats->operands && formats->operands != FORMAT_INT8 && !retype(rewriter->context, node, formats))
        return false;
    if (format_traits[formats->result].dtype != node->type.dtype) value->kept_as = formats->result;
    if (formats->result == FORMAT_INT8) value->range = choice->calibration->result;
    value->computed = corrected(rewriter, source, choice, node);
    return value->computed != NULL;
}

static void rewrite_input(Rewriter *rewriter, const Node *source, const PortFormats *interface) {
    Value *value = &rewriter->values[source->index];
    value->computed = graph_copy_node(rewriter->context, &rewriter->graph, source, NULL);
    if (!interface->format || !is_activation(source)) return;
    if (!interface->is_simulated) value->computed->type.dtype = format_traits[interface->format].dtype;
    if (interface->format != FORMAT_INT8) return;
    value->kept_as = FORMAT_INT8;
    value->range = interface->ranges[rewriter->graph.input_count - 1];
    if (!interface->is_simulated) value->as[DTYPE_INT8] = value->computed;
}

static Node *rewrite_output(Rewriter *rewriter, const Node *source, const PortFormats *interface, int place) {
    if (interface->format != FORMAT_INT8) return value_of(rewriter, source, interface->format);
    if (!is_activation(source)) return value_of(rewriter, source, FORMAT_FLOAT32);
    Value *value = with_range(rewriter, source, interface->ranges[place]);
    Node *kept = as_kept(rewriter, value);
    if (interface->is_simulated) return through_integers(rewriter, value, kept);

    /* An input that is also an output is quantized anew, since the header reads an output's scale from that call. */
    return integers_of(rewriter, source->kind == NODE_PARAMETER ? &(Value){.range = value->range} : value, kept);
}

Graph *rewrite_precision(Context *context, const Graph *graph, const PrecisionPlan *plan) {
    Rewriter rewriter = {context, .values = NEW_ARRAY(context, Value, graph->node_count)};
    for (int i = 0; i < graph->node_count; i++) {
        const Node *source = graph->nodes[i];
        if (source->kind != NODE_CALL)
            rewrite_input(&rewriter, source, &plan->interface);
        else if (!rewrite_call(&rewriter, source, &plan->choices[i]))
            return NULL;
    }
    for (int i = 0; i < graph->output_count; i++) {
        Node *output = rewrite_output(&rewriter, graph->outputs[i].node, &plan->interface, graph->input_count + i);
        if (!output) return NULL;
        graph_output(context, &rewriter.graph, output, graph->outputs[i].name);
    }
    rewriter.graph.nesting = graph->nesting;
    return graph_prune(context, &rewriter.graph);
}

Graph *rewrite_to_measure(Context *context, const Graph *graph, const PrecisionPlan *plan) {
    PrecisionPlan measured = *plan;
    measured.interface.is_simulated = plan->interface.format == FORMAT_INT8;
    return rewrite_precision(context, graph, &measured);
}

Graph *rewrite_by_classes(Context *context, const Graph *graph, const RewriteOptions *options) {
    return rewrite_precision(context, graph,
                             plan_by_classes(context, graph, options, magnitudes_create(context, graph)));
}

bool rewrite_added(const Node *node) {
    return node->kind == NODE_CALL && !node->reason;
}

const Node **rewritten_calls(Context *context, const Graph *source, const Graph *rewritten) {
    const Node **calls = NEW_ARRAY(context, const Node *, source->node_count);
    Node *const *next = rewritten->nodes;
    for (int i = 0; i < source->node_count; i++) {
        if (source->nodes[i]->kind != NODE_CALL) continue;
        while (!(*next)->reason) next++;
        calls[i] = *next++;
    }
    return calls;
}

bool rewrite_changed(const Node *source, const Node *rewritten) {
    for (int i = 0; i < source->operand_count; i++) {
        const Node *operand = rewritten->operands[i];
        if (operand->type.dtype != source->operands[i]->type.dtype) return true;
        if (rewrite_added(operand) && (operand->from_constants || rewrite_added(operand->operands[0]))) return true;
    }
    return false;
}
