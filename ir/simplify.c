/* simplify.c - merge an operator that would copy a whole tensor into the one that reads it.
 * A pad goes into a convolution, whose own padding costs nothing. Its value must be zero or an integer, as a quantized
 * tensor's zero point is. A repeat goes into another repeat. */
#include "ir/simplify.h"

#include <string.h>

#include "ir/attention.h"
#include "ir/operators/rules.h"
#include "ir/quantization.h"

static bool is_plain_convolution(const Node *node) {
    return node_calls(node, "nn.conv1d") || node_calls(node, "nn.conv2d") || node_calls(node, "nn.conv3d");
}

/* NULL unless the node is a pad with a constant value. */
static const Tensor *pad_value(const Node *node) {
    bool has_value = node_calls(node, "nn.pad") && strcmp(attribute_string(node, "pad_mode"), "constant") == 0;
    return has_value ? node->operands[1]->constant : NULL;
}

/* A convolution has one value for all its padding. A float other than zero is left alone, since a change of precision
 * would have to round it together with the data. */
static bool can_pad_with_value(const Node *convolution, const Node *pad) {
    const Literal *own = node_attribute(convolution, "padding");
    for (int i = 0; i < own->count; i++)
        if (own->items[i].integer) return false;
    return convolution->operands[0] == pad && !dtypes[convolution->type.dtype].is_float;
}

/* Adds the pad's widths to the convolution's `padding`, which lists the leading sides and then the trailing ones.
 * Returns None if the sum cannot be expressed in that form. */
static Literal joined_padding(Context *context, const Node *convolution, const Node *pad) {
    const Literal *own = node_attribute(convolution, "padding"), *widths = node_attribute(pad, "pad_width");
    const char *layout = attribute_string(convolution, "data_layout");
    int spatial_rank = pad->type.rank - 2;
    const char *spatial_axes = &"DHW"[3 - spatial_rank];
    int64_t padding[2 * MAX_WINDOW_RANK] = {0};
    for (int i = 0; i < 2 * spatial_rank; i++) padding[i] = own->items[i % own->count].integer;
    for (int axis = 0; axis < pad->type.rank; axis++) {
        const char *spatial = strchr(spatial_axes, layout[axis]);
        for (int side = 0; side < 2; side++) {
            int64_t width = widths->items[axis].items[side].integer;
            if (width < 0 || (width > 0 && !spatial)) return LITERAL(NONE);
            if (spatial) padding[(spatial - spatial_axes) + (ptrdiff_t)side * spatial_rank] += width;
        }
    }
    for (int i = 0; i < 2 * spatial_rank; i++)
        if (padding[i] > MAX_STEP) return LITERAL(NONE);
    return literal_integers(context, padding, 2 * spatial_rank);
}

static bool codes_alike(Context *context, const Node *a, const Node *b) {
    WholeQuantization first = whole_quantization(context, a), second = whole_quantization(context, b);
    return first.is_quantized && second.is_quantized && first.scale == second.scale &&
           first.zero_point == second.zero_point;
}

/* A quantized pad lies between a dequantize and a quantize, and the convolution dequantizes it again. If all three
 * agree, the last two change nothing, and the convolution may read the pad itself. */
static const Node *before_requantizing(Context *context, const Node *data) {
    if (!node_dequantizes(data) || !node_quantizes(data->operands[0])) return data;
    const Node *quantize = data->operands[0], *pad = quantize->operands[0];
    if (!pad_value(pad) || tensor_real(pad_value(pad), 0) != 0 || !node_dequantizes(pad->operands[0])) return data;
    const Node *first = pad->operands[0];
    bool same_types = first->operands[0]->type.dtype == quantize->type.dtype && first->type.dtype == data->type.dtype &&
                      attribute_integer(first, "bits") == attribute_integer(quantize, "bits");
    return same_types && codes_alike(context, first, quantize) && codes_alike(context, quantize, data) ? pad : data;
}

/* If there is a cast between the pad and the convolution, it is applied to the pad's input instead. That is safe
 * because zero is zero in every type. */
static Node *absorb_pad(Context *context, Graph *graph, const Node *convolution, Node *const *copies) {
    const Node *data = before_requantizing(context, convolution->operands[0]);
    const Node *pad = node_calls(data, "cast") ? data->operands[0] : data;
    if (!pad_value(pad)) return NULL;
    bool with_zeros = tensor_real(pad_value(pad), 0) == 0;
    if (!with_zeros && !can_pad_with_value(convolution, pad)) return NULL;
    Literal padding = joined_padding(context, convolution, pad);
    if (padding.kind == LITERAL_NONE) return NULL;
    Node *operands[] = {copies[pad->operands[0]->index], copies[convolution->operands[1]->index],
                        copies[pad->operands[1]->index]};
    if (data != pad) {
        Type type = type_make(data->type.dtype, operands[0]->type.rank, operands[0]->type.shape);
        operands[0] = graph_copy_node(context, graph, data, operands);
        operands[0]->type = type;
    }
    Node extended = *convolution;
    extended.operand_count += !with_zeros;
    Node *joined = graph_copy_node(context, graph, &extended, operands);
    node_set_attribute(context, joined, "padding", padding);
    return joined;
}

/* An image is enlarged by one repeat for each axis. The lowering goes by the types alone, so the last can do it all. */
static Node *absorb_repeat(Context *context, Graph *graph, const Node *repeat, Node *const *copies) {
    const Node *earlier = copies[repeat->operands[0]->index];
    return node_calls(earlier, "repeat") ? graph_copy_node(context, graph, repeat, earlier->operands) : NULL;
}

const Graph *simplify_graph(Context *context, const Graph *graph, bool is_reproducible) {
    Graph *simplified = NEW(context, Graph);
    Node **copies = NEW_ARRAY(context, Node *, graph->node_count);
    for (int i = 0; i < graph->node_count; i++) {
        const Node *node = graph->nodes[i];
        if (is_plain_convolution(node)) copies[i] = absorb_pad(context, simplified, node, copies);
        if (node_calls(node, "repeat")) copies[i] = absorb_repeat(context, simplified, node, copies);
        if (!copies[i]) copies[i] = read_cache_in_place(context, simplified, node, copies, is_reproducible);
        if (!copies[i]) copies[i] = graph_copy_mapped(context, simplified, node, copies);
    }
    graph_copy_outputs(context, simplified, graph, copies);
    return simplified;
}
