/* lengths.c - ONNX's operators on shapes, where a shape holds a run-time length.
 * Shape gives such an extent as a value that is computed at run time. Arithmetic on it imports as usual, and
 * ir/symbolic.h says what comes out. The operators here then take that where their usual form wants a constant.
 * All other importers see only the bounds, so only those that make no use of an axis's size may meet a length. */
#include "frontend/onnx/lengths.h"

#include <string.h>

#include "ir/symbolic.h"
#include "support/integer.h"

/* With those of elementwise.c. Each name has a space on either side. */
static const char indifferent[] =
    " ArgMax ArgMin AveragePool BatchNormalization Concat Conv CumSum DequantizeLinear DynamicQuantizeLinear Einsum"
    " Flatten Gemm GlobalAveragePool GlobalLpPool GlobalMaxPool GroupNormalization GRU If InstanceNormalization"
    " LayerNormalization LogSoftmax LpNormalization LSTM MatMul MatMulInteger MaxPool Pad RNN"
    " QLinearMatMul QuantizeLinear ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax"
    " ReduceMean ReduceMin ReduceProd ReduceSum ReduceSumSquare RMSNormalization SimplifiedLayerNormalization Softmax"
    " Split Squeeze Transpose Trilu Unsqueeze com.microsoft.BiasGelu com.microsoft.FastGelu com.microsoft.FusedGemm"
    " com.microsoft.FusedMatMul com.microsoft.Gelu com.microsoft.MatMulNBits com.microsoft.QuickGelu"
    " com.microsoft.DequantizeLinear com.microsoft.DynamicQuantizeMatMul com.microsoft.GatherBlockQuantized"
    " com.microsoft.MatMulIntegerToFloat com.microsoft.QGemm com.microsoft.QLinearAdd com.microsoft.QLinearConcat"
    " com.microsoft.QLinearLeakyRelu com.microsoft.QLinearMul com.microsoft.QLinearSigmoid com.microsoft.QLinearSoftmax"
    " com.microsoft.QLinearWhere com.microsoft.QuantizeLinear"
    " com.microsoft.SkipLayerNormalization com.microsoft.SkipSimplifiedLayerNormalization com.microsoft.FusedConv"
    " ConvInteger QLinearConv com.microsoft.QLinearConv com.microsoft.QLinearAveragePool"
    " com.microsoft.QLinearGlobalAveragePool com.microsoft.QLinearReduceMean"
    " Attention RotaryEmbedding com.microsoft.Attention com.microsoft.EmbedLayerNormalization"
    " com.microsoft.GroupQueryAttention com.microsoft.MultiHeadAttention com.microsoft.RotaryEmbedding"
    " ai.onnx.ml.Binarizer ai.onnx.ml.Imputer ai.onnx.ml.LinearClassifier ai.onnx.ml.LinearRegressor"
    " ai.onnx.ml.Normalizer ai.onnx.ml.Scaler ai.onnx.ml.ZipMap ";

/* These make no use of the size of their first input's first axis. */
static const char batched[] = " ConvTranspose DepthToSpace SpaceToDepth ";

static Node *refuse(Importer *importer, const OnnxCall *call, const char *form) {
    return import_refuse_lengths(importer, call->op->name, form);
}

static bool read_sizes(Importer *importer, const OnnxCall *call, int input, Sizes *sizes) {
    const Node *node = call->inputs[input];
    *sizes = (Sizes){0};
    if (onnx_is_empty(&node->type)) return true;
    *sizes = (Sizes){node_symbols(importer->context, node), (int)type_elements(&node->type)};
    if (!sizes->items)
        return import_unsupported(importer, "%s whose input %d is neither a constant nor a sum of lengths",
                                  call->op->name, input);
    return sizes->count <= MAX_SOURCE_RANK ||
           import_error(importer, "the shape has rank %d; the limit is %d", sizes->count, MAX_SOURCE_RANK);
}

static Node *read_shape(Importer *importer, const OnnxCall *call) {
    const Node *x = call->inputs[0];
    int64_t rank = x->type.rank, start = onnx_integer(call, "start", 0), end = onnx_integer(call, "end", rank);
    start = clamp(start < 0 ? start + rank : start, 0, rank);
    end = minimum(end < 0 ? end + rank : end, rank);
    return start < end ? import_sizes_of(importer, x, (int)start, (int)end) : call->op->build(importer, call);
}

static Node *read_reshape(Importer *importer, const OnnxCall *call) {
    Sizes sizes;
    if (!read_sizes(importer, call, 1, &sizes)) return NULL;
    return import_reshape_to(importer, call->op->name, call->inputs[0], sizes, !onnx_integer(call, "allowzero", 0));
}

static Node *read_expand(Importer *importer, const OnnxCall *call) {
    Sizes sizes;
    return read_sizes(importer, call, 1, &sizes) ? import_expand(importer, call->op->name, call->inputs[0], sizes)
                                                 : NULL;
}

static Node *read_constant_of_shape(Importer *importer, const OnnxCall *call) {
    Sizes sizes;
    if (!read_sizes(importer, call, 0, &sizes)) return NULL;
    OnnxCall scalar = *call;
    scalar.inputs = (Node *[]){onnx_vector(importer, DTYPE_INT64, NULL, 0)};
    return import_expand(importer, call->op->name, call->op->build(importer, &scalar), sizes);
}

static Node *read_range(Importer *importer, const OnnxCall *call) {
    Sizes given[3];
    for (int i = 0; i < COUNT(given); i++)
        if (!read_sizes(importer, call, i, &given[i])) return NULL;
    if (!given[0].count || !given[1].count || !given[2].count || !extent_equal(given[2].items, &(Extent){1}))
        return refuse(importer, call, "in steps other than 1 up to");
    if (!extent_is_small(given[0].items) || !extent_is_small(given[1].items))
        return refuse(importer, call, "between a number past 2^30 and");
    return import_count_from(importer, *given[0].items, extent_sum(*given[1].items, *given[0].items, -1),
                             call->inputs[0]->type.dtype);
}

static bool meets_lengths_on(const Node *x, Integers axes) {
    for (int i = 0; x->extents && i < axes.count; i++)
        if (x->extents->of[axes.items[i]]) return true;
    return false;
}

static Node *read_slice(Importer *importer, const OnnxCall *call) {
    Node *x = call->inputs[0];
    Sizes starts, ends;
    Integers axes, steps;
    if (!call->inputs[1] || !call->inputs[2]) return refuse(importer, call, "of an opset before 10, with");
    if (!onnx_axes_for(importer, call, 3, (int)type_elements(&call->inputs[1]->type), &axes)) return NULL;
    bool is_fixed = call->inputs[1]->from_constants && call->inputs[2]->from_constants;
    bool is_from_data = !is_fixed && !(node_symbols(importer->context, call->inputs[1]) &&
                                       node_symbols(importer->context, call->inputs[2]));
    if ((is_fixed || is_from_data) && !meets_lengths_on(x, axes)) return call->op->build(importer, call);
    if (!read_sizes(importer, call, 1, &starts) || !read_sizes(importer, call, 2, &ends) ||
        !onnx_integers(importer, call, "steps", 4, &steps))
        return NULL;
    if (ends.count != starts.count) return import_error(importer, "starts and ends differ in length");
    if (steps.count && steps.count != starts.count) return import_error(importer, "starts and steps differ in length");
    for (int i = 0; x && i < axes.count; i++)
        x = import_slice_between(importer, call->op->name, x, (int)axes.items[i], starts.items[i], ends.items[i],
                                 steps.count ? steps.items[i] : 1);
    return x;
}

static Node *read_gather(Importer *importer, const OnnxCall *call) {
    Node *x = call->inputs[0];
    int axis;
    if (!onnx_axis(importer, onnx_integer(call, "axis", 0), x->type.rank, &axis)) return NULL;
    return x->extents && x->extents->of[axis] ? import_take_checked(importer, x, call->inputs[1], axis)
                                              : call->op->build(importer, call);
}

/* `sizes` has a bit for each input that holds sizes. */
static const struct {
    const char *name;
    Node *(*build)(Importer *importer, const OnnxCall *call);
    unsigned sizes;
} forms[] = {
    {"ConstantOfShape", read_constant_of_shape, 1},
    {"Expand", read_expand, 2},
    {"Gather", read_gather},
    {"Range", read_range, 7},
    {"Reshape", read_reshape, 2},
    {"Shape", read_shape},
    {"Slice", read_slice, 6},
};

static bool is_indifferent(Importer *importer, const OnnxOperator *op) {
    for (const OnnxOperator *row = onnx_elementwise; row->name; row++)
        if (row == op) return true;
    return strstr(indifferent, arena_format(importer->context, " %s ", op->name)) != NULL;
}

static bool meets_only_a_batch(Importer *importer, const OnnxCall *call) {
    for (int i = 0; i < call->input_count; i++)
        for (int axis = i == 0; call->inputs[i] && axis < call->inputs[i]->type.rank; axis++)
            if (import_axis_varies(call->inputs[i], axis)) return false;
    return strstr(batched, arena_format(importer->context, " %s ", call->op->name)) != NULL;
}

Node *onnx_build_with_lengths(Importer *importer, const OnnxCall *call) {
    int form = 0;
    while (form < COUNT(forms) && strcmp(forms[form].name, call->op->name) != 0) form++;
    bool meets_lengths = false;
    for (int i = 0; i < call->input_count; i++) {
        const Node *input = call->inputs[i];
        bool holds_sizes = form < COUNT(forms) && forms[form].sizes >> i & 1;
        meets_lengths |= input && (input->extents || (holds_sizes && !input->from_constants));
    }
    if (meets_lengths && form < COUNT(forms)) return forms[form].build(importer, call);
    if (meets_lengths && !is_indifferent(importer, call->op) && !meets_only_a_batch(importer, call))
        return refuse(importer, call, "of a tensor with");
    return call->op->build(importer, call);
}

/* An empty tensor that came from one with lengths has that one as its operand. */
bool onnx_follow_empties(Importer *importer, const OnnxCall *call) {
    Node *source = NULL;
    bool sees_lengths = false;
    for (int i = 0; i < call->input_count; i++) {
        Node *input = call->inputs[i];
        if (input && onnx_is_empty(&input->type) && input->operand_count) source = input->operands[0];
        if (input && input->extents) source = input;
        sees_lengths |= input && input->extents;
    }
    for (Node **output = call->outputs; source && output < call->outputs + call->output_count; output++) {
        if (!*output || (sees_lengths && onnx_has_elements(*output))) continue;
        if (onnx_has_elements(*output)) return refuse(importer, call, "of an empty part of a tensor with");
        *output = arena_copy(importer->context, *output, sizeof **output);
        (*output)->operands = arena_copy(importer->context, &source, sizeof(Node *));
        (*output)->operand_count = 1;
    }
    return true;
}
