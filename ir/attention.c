/* attention.c - exporters write attention with two steps that would copy all the keys and values at every call.
 * They repeat each head for the queries that share it, and they multiply the keys by a part of the scale. Both can
 * move to the product's left side, which has only the new positions, and is scaled as it is staged. */
#include "ir/attention.h"

#include <math.h>

#include "ir/operator.h"
#include "support/integer.h"

enum { LONGEST_CHAIN = 16 };

/* The calls that lead to the right side, from the last one back. Each keeps the heads on its outermost axis. */
typedef struct {
    const Node *links[LONGEST_CHAIN];
    int count;
    const Node *source; /* what the earliest link reads */
    const Node *scale;  /* the multiply among the links, or NULL */
    int64_t repeats;    /* of each head of the source */
} Chain;

static int outermost_axis(const Type *type) {
    int axis = 0;
    while (axis < type->rank - 1 && type->shape[axis] == 1) axis++;
    return axis;
}

static bool has_heads(const Node *node, int64_t heads) {
    return heads == 1 || node->type.shape[outermost_axis(&node->type)] == heads;
}

static bool keeps_heads(const Node *node, int64_t heads) {
    if (node_calls(node, "multiply"))
        return node->operands[1]->constant && node->operands[1]->type.rank <= 1 &&
               type_elements(&node->operands[1]->type) == 1;
    if (node_calls(node, "cast")) return node->relaxable;
    if (node_calls(node, "reshape")) return true;
    if (!node_calls(node, "transpose") || attribute_is_none(node, "axes")) return false;
    int source = outermost_axis(&node->operands[0]->type);
    return heads == 1 || node_attribute(node, "axes")->items[outermost_axis(&node->type)].integer == source;
}

/* How many times the node repeats each head, if it is (..., heads, repeats, ...) broadcast from (..., heads, 1, ...).
 */
static int64_t repeats_of(const Node *node, int64_t heads) {
    if (!node_calls(node, "broadcast_to") || node->type.rank != node->operands[0]->type.rank) return 1;
    const Type *from = &node->operands[0]->type, *to = &node->type;
    int64_t repeats = type_elements(to) / type_elements(from);
    for (int axis = 0; axis < to->rank; axis++)
        if (from->shape[axis] == 1 && to->shape[axis] == repeats && product(to->shape, axis + 1) == heads)
            return repeats;
    return 1;
}

/* With `heads` as 1, the links may do anything to the heads. */
static Chain find_chain(const Node *matmul, int64_t heads) {
    const Node *node = matmul->operands[1];
    Chain chain = {.repeats = 1};
    for (; chain.count < LONGEST_CHAIN && has_heads(node, heads) && keeps_heads(node, heads);
         node = node->operands[0]) {
        if (node_calls(node, "multiply") && chain.scale) break;
        if (node_calls(node, "multiply")) chain.scale = node;
        chain.links[chain.count++] = node;
    }
    bool follows_reshape = chain.count && node_calls(chain.links[chain.count - 1], "reshape");
    if (follows_reshape && heads == matmul->type.shape[0]) chain.repeats = repeats_of(node, heads);
    chain.source = chain.repeats > 1 ? node->operands[0] : node;
    return chain;
}

/* Then the scale may be what brings the keys into float16's range. */
static bool narrows_after_scale(const Chain *chain) {
    for (int i = 0; chain->links[i] != chain->scale; i++)
        if (node_calls(chain->links[i], "cast") && chain->links[i]->type.dtype == DTYPE_FLOAT16) return true;
    return false;
}

/* Integers would wrap at another point. At fixed lengths only a copy is saved, so the scale must also be one that the
 * source does not round, and that brings neither side out of range by moving. */
static bool may_move(const Chain *chain, bool has_lengths, bool is_reproducible) {
    const Node *scale = chain->scale;
    if (!dtypes[scale->type.dtype].is_float) return false;
    if (has_lengths) return true;
    double size = fabs(tensor_real(scale->operands[1]->constant, 0));
    return !is_reproducible && (scale->type.dtype == DTYPE_FLOAT32 || scale->relaxable) && size >= 0x1p-6 &&
           size <= 1 && !narrows_after_scale(chain);
}

/* Lowering takes a reshape's result from the node's type, so the attribute may stay as it was. */
Node *read_cache_in_place(Context *context, Graph *graph, const Node *matmul, Node *const *copies,
                          bool is_reproducible) {
    if (!node_calls(matmul, "nn.batch_matmul")) return NULL;
    const Node *queries = matmul->operands[0], *keys = matmul->operands[1];
    if (!keys->extents && (keys->from_constants || queries->type.shape[0] != keys->type.shape[0] ||
                           type_elements(&queries->type) > type_elements(&keys->type)))
        return NULL;
    Chain chain = find_chain(matmul, keys->type.shape[0]);
    if (!chain.scale && chain.repeats == 1 && !keys->extents) chain = find_chain(matmul, 1);
    if (chain.scale ? !may_move(&chain, keys->extents, is_reproducible) : chain.repeats == 1) return NULL;
    Node *left = copies[matmul->operands[0]->index], *right = copies[chain.source->index];
    for (int i = chain.count - 1; i >= 0; i--) {
        if (chain.links[i] == chain.scale) continue;
        right = graph_copy_node(context, graph, chain.links[i], &right);
        right->type.shape[outermost_axis(&right->type)] /= chain.repeats;
    }
    if (chain.scale) {
        Node *scaled =
            graph_copy_node(context, graph, chain.scale, (Node *[]){left, copies[chain.scale->operands[1]->index]});
        scaled->type = left->type;
        scaled->relaxable = dtype_is_narrow(left->type.dtype);
        left = scaled;
    }
    return graph_copy_node(context, graph, matmul, (Node *[]){left, right});
}
