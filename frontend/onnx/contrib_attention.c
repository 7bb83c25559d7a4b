/* contrib_attention.c - ONNX Runtime's own operators for attention, in the parts that attention.h provides. */
#include "frontend/onnx/attention.h"
#include "frontend/onnx/lengths.h"

#include "ir/lower.h"
#include "support/integer.h"

#include <inttypes.h>

enum { QUERIES, KEYS, VALUES, PART_COUNT };

/* Only the inputs from `first_past` to `last_past` may be empty, and those from `end` on are not supported. */
static bool check_inputs(Importer *importer, const OnnxCall *call, int first_past, int last_past, int end) {
    for (int i = 0; i < call->input_count; i++) {
        if (call->inputs[i] && i >= end) return import_unsupported(importer, "%s with input %d", call->op->name, i);
        if (call->inputs[i] && !onnx_has_elements(call->inputs[i]) && (i < first_past || i > last_past))
            return import_unsupported(importer, "%s of an empty tensor", call->op->name);
    }
    return true;
}

static bool has_rank(Importer *importer, const Node *x, int rank, const char *name) {
    return x && (x->type.rank == rank || import_error(importer, "%s must have rank %d", name, rank));
}

/* One of three parts that lie side by side on the last axis. */
static Node *packed_part(Importer *importer, Node *x, const int64_t *widths, int part) {
    int last = x->type.rank - 1;
    int64_t start = 0, rest = last < 0 ? 0 : x->type.shape[last];
    for (int i = 0; i < PART_COUNT && rest >= 0; i++) {
        rest = widths[i] < 1 ? -1 : rest - widths[i];
        if (i < part && rest >= 0) start += widths[i];
    }
    if (rest != 0)
        return import_error(importer, "%s does not hold queries, keys and values",
                            shape_text(importer->context, &x->type));
    return import_slice(importer, x, last, start, widths[part], 1);
}

static Node *after_past(Importer *importer, Node *past, Node *x) {
    return onnx_has_elements(past) ? import_concatenate(importer, OPERANDS(past, x), SEQUENCE) : x;
}

/* A list has the number of keys of each of the batch, and then perhaps the first of each. Else it is 0 for a hidden
 * key. */
static Node *seen_keys(Importer *importer, Node *mask, const Node *keys) {
    int64_t batch = keys->type.shape[BATCH];
    const int64_t *shape = mask->type.shape;
    if (mask->type.rank == 2 || mask->type.rank == 3) {
        const Attribute *for_heads =
            WITH({"axis", INTEGER(HEADS)}, {"num_newaxis", INTEGER(HEADED_RANK - mask->type.rank)});
        return import_with_number(importer, "greater", import_call(importer, "expand_dims", OPERANDS(mask), for_heads),
                                  0);
    }
    if (mask->type.rank != 1 || (shape[0] != batch && shape[0] != 2 * batch))
        return import_unsupported(importer, "an attention mask of shape %s",
                                  shape_text(importer->context, &mask->type));
    Node *places = import_axis_positions(importer, keys, SEQUENCE, 0);
    Node *bounds = import_reshape(importer, import_cast(importer, mask, DTYPE_INT32), EXTENTS(-1, 1, 1, 1));
    Node *seen = import_binary(importer, "less", places, import_slice(importer, bounds, 0, 0, batch, 1));
    if (shape[0] == batch) return seen;
    Node *begun = import_binary(importer, "greater_equal", places, import_slice(importer, bounds, 0, batch, batch, 1));
    return import_binary(importer, "logical_and", seen, begun);
}

/* Attends, and joins the heads. The parts keep the model's type up to here, so that a cache does. */
static Node *attend(Importer *importer, const OnnxCall *call, Node *const *parts, Attention attention) {
    attention.queries = import_widen(importer, parts[QUERIES]);
    attention.keys = import_widen(importer, parts[KEYS]);
    attention.values = import_widen(importer, parts[VALUES]);
    attention.scale = onnx_real(call, "scale", 0);
    Node *y = onnx_join_heads(importer, import_attend(importer, &attention, NULL));
    return import_cast(importer, y, call->inputs[0]->type.dtype);
}

/* These operators do not hide a masked key wholly, but add a large negative number to its score. */
static Node *attend_with_mask(Importer *importer, const OnnxCall *call, Node *const *parts, Node *mask, Node *bias) {
    for (int i = 0; i < PART_COUNT; i++)
        if (!has_rank(importer, parts[i], HEADED_RANK, "a cache")) return NULL;
    Attention attention = {.mask = import_widen(importer, bias),
                           .limits_ahead = onnx_integer(call, "unidirectional", 0)};
    Extent past = extent_sum(import_size_of(parts[KEYS], SEQUENCE), import_size_of(parts[QUERIES], SEQUENCE), -1);
    if (attention.limits_ahead && extent_most(&past) > 0) {
        Node *keys = import_axis_size(importer, parts[KEYS], SEQUENCE);
        attention.offset =
            import_binary(importer, "subtract", keys, import_axis_size(importer, parts[QUERIES], SEQUENCE));
        if (extent_least(&past) < 0) attention.offset = import_with_number(importer, "maximum", attention.offset, 0);
        if (!attention.offset) return NULL;
    }
    if (!mask) return attend(importer, call, parts, attention);

    Node *seen = seen_keys(importer, mask, parts[KEYS]), *zero = import_number(importer, DTYPE_FLOAT32, 0);
    Node *filter = import_number(importer, DTYPE_FLOAT32, onnx_real(call, "mask_filter_value", -10000));
    Node *added = import_where(importer, seen, zero, filter);
    attention.mask = bias ? import_binary(importer, "add", attention.mask, added) : added;
    return attention.mask ? attend(importer, call, parts, attention) : NULL;
}

enum { FUSED_INPUT, FUSED_WEIGHTS, FUSED_BIAS, FUSED_MASK, FUSED_PAST, FUSED_SCORE_BIAS, FUSED_END };

static Node *past_part(Importer *importer, Node *past, int which) {
    return import_reshape(importer, import_slice(importer, past, 0, which, 1, 1), HEADED_RANK, past->type.shape + 1);
}

/* It projects its input itself. Its cache is one tensor, with the keys and then the values on a first axis. */
static Node *read_fused_attention(Importer *importer, const OnnxCall *call) {
    Node *const *inputs = call->inputs, *weights = inputs[FUSED_WEIGHTS], *past = inputs[FUSED_PAST];
    Integers widths;
    if (!check_inputs(importer, call, FUSED_PAST, FUSED_PAST, FUSED_END) ||
        !has_rank(importer, weights, 2, "weights") ||
        !onnx_integers(importer, call, "qkv_hidden_sizes", NO_INPUT, &widths))
        return NULL;
    if (past && (past->type.rank != HEADED_RANK + 1 || past->type.shape[0] != 2))
        return import_error(importer, "past must have the shape (2, batch, heads, sequence, size)");
    int64_t third = weights->type.shape[1] / PART_COUNT, equal[] = {third, third, third};
    const int64_t *sizes = widths.count == PART_COUNT ? widths.items : equal;
    Node *parts[PART_COUNT];
    for (int i = 0; i < PART_COUNT; i++) {
        Node *x = import_matmul(importer, inputs[FUSED_INPUT], packed_part(importer, weights, sizes, i));
        if (x && inputs[FUSED_BIAS])
            x = import_binary(importer, "add", x, packed_part(importer, inputs[FUSED_BIAS], sizes, i));
        parts[i] = onnx_split_heads(importer, x, onnx_integer(call, "num_heads", 0));
        if (!parts[i]) return NULL;
        if (i != QUERIES && onnx_has_elements(past))
            parts[i] = import_concatenate(importer, OPERANDS(past_part(importer, past, i - KEYS), parts[i]), SEQUENCE);
    }
    if (call->output_count > 1) call->outputs[1] = import_call(importer, "stack", parts + KEYS, 2, NULL);
    return attend_with_mask(importer, call, parts, inputs[FUSED_MASK], inputs[FUSED_SCORE_BIAS]);
}

enum { MULTI_BIAS = PART_COUNT, MULTI_MASK, MULTI_SCORE_BIAS, MULTI_PAST_KEYS, MULTI_PAST_VALUES, MULTI_END };

/* Keys and values that already have their heads, as those of a cross attention's cache do, already have their bias. */
static Node *read_multi_head_attention(Importer *importer, const OnnxCall *call) {
    Node *const *inputs = call->inputs, *parts[PART_COUNT];
    if (!check_inputs(importer, call, MULTI_PAST_KEYS, MULTI_PAST_VALUES, MULTI_END)) return NULL;
    if (!inputs[KEYS] || !inputs[VALUES]) return import_unsupported(importer, "%s with packed inputs", call->op->name);
    int64_t heads = onnx_integer(call, "num_heads", 0), widths[PART_COUNT];
    for (int i = 0; i < PART_COUNT; i++) {
        const Type *type = &inputs[i]->type;
        widths[i] = type->rank == HEADED_RANK ? type->shape[HEADS] * type->shape[SIZE] : type->shape[2];
    }
    for (int i = 0; i < PART_COUNT; i++) {
        Node *x = inputs[i];
        bool has_heads = i != QUERIES && x->type.rank == HEADED_RANK;
        if (!has_heads && inputs[MULTI_BIAS])
            x = import_binary(importer, "add", x, packed_part(importer, inputs[MULTI_BIAS], widths, i));
        parts[i] = has_heads ? x : onnx_split_heads(importer, x, heads);
        if (i != QUERIES)
            parts[i] = call->outputs[i] = after_past(importer, inputs[MULTI_PAST_KEYS + i - KEYS], parts[i]);
    }
    return attend_with_mask(importer, call, parts, inputs[MULTI_MASK], inputs[MULTI_SCORE_BIAS]);
}

/* x is (batch, heads, sequence, size), and the positions are (batch or 1, sequence). */
static Node *rotate(Importer *importer, Node *x, Node *positions, Node *const *tables, bool interleaved) {
    Node *angles[2];
    for (int i = 0; i < 2; i++) {
        if (!has_rank(importer, tables[i], 2, "a cache of cosines or sines")) return NULL;
        Node *rows = import_check_index(importer, positions, tables[i]->type.shape, 1, false);
        rows = import_widen(importer, import_take(importer, tables[i], rows, 0));
        angles[i] = import_call(importer, "expand_dims", OPERANDS(rows), WITH({"axis", INTEGER(HEADS)}));
    }
    Node *y = onnx_rotate(importer, import_widen(importer, x), angles[0], angles[1], interleaved);
    return y ? import_cast(importer, y, x->type.dtype) : NULL;
}

/* (batch or 1, sequence) for the rows of x, from the first of each. */
static Node *positions_from(Importer *importer, Node *first, const Node *x) {
    first = import_reshape(importer, import_cast(importer, first, DTYPE_INT32), EXTENTS(-1, 1));
    return import_binary(importer, "add", first, import_axis_positions(importer, x, SEQUENCE, 0));
}

/* Unlike ONNX's own, it has the positions before the tables, and they may be one number, the first position. */
static Node *read_rotary(Importer *importer, const OnnxCall *call) {
    Node *x = call->inputs[0], *positions = call->inputs[1], *const *tables = call->inputs + 2;
    if (!has_rank(importer, tables[0], 2, "cos_cache")) return NULL;
    int64_t turned = onnx_integer(call, "rotary_embedding_dim", 0), heads = onnx_integer(call, "num_heads", 0);
    bool has_heads = x->type.rank == HEADED_RANK;
    if (!has_heads)
        x = onnx_split_heads(importer, x, turned ? heads : x->type.shape[2] / (2 * tables[0]->type.shape[1]));
    if (!x) return NULL;
    if (2 * tables[0]->type.shape[1] != (turned ? turned : x->type.shape[SIZE]))
        return import_unsupported(importer, "%s with wider caches than it rotates", call->op->name);
    if (positions->type.rank < 2) positions = positions_from(importer, positions, x);
    x = rotate(importer, x, positions, tables, onnx_integer(call, "interleaved", 0));
    return has_heads ? x : onnx_join_heads(importer, x);
}

enum { GROUP_PAST_KEYS = PART_COUNT, GROUP_PAST_VALUES, GROUP_LAST_KEY, GROUP_TOTAL, GROUP_COSINES, GROUP_SINES };
enum { GROUP_POSITIONS = GROUP_SINES + 1, GROUP_SCORE_BIAS, GROUP_END };

static bool split_groups(Importer *importer, const OnnxCall *call, Node **parts) {
    Node *const *inputs = call->inputs;
    int64_t own = clamp(onnx_integer(call, "num_heads", 0), 1, INT32_MAX);
    int64_t shared = clamp(onnx_integer(call, "kv_num_heads", 0), 1, INT32_MAX);
    if (!has_rank(importer, inputs[QUERIES], 3, "query")) return false;
    int64_t size = inputs[QUERIES]->type.shape[2] / (own + 2 * shared),
            widths[] = {own * size, shared * size, shared * size};
    for (int i = 0; i < PART_COUNT; i++) {
        Node *x = inputs[KEYS] && inputs[VALUES] ? inputs[i] : packed_part(importer, inputs[QUERIES], widths, i);
        parts[i] = onnx_split_heads(importer, x, i == QUERIES ? own : shared);
        if (!parts[i]) return false;
    }
    return true;
}

/* The cache is as long as the past or as total_sequence_length, whichever is more. So it may be a buffer of a fixed
 * size, with room to spare. The new rows go where each sequence of the batch has got to. */
static Node *write_cache(Importer *importer, const OnnxCall *call, Node *past, Node *x, Node *starts) {
    if (!x || !onnx_has_elements(past) || import_axis_varies(past, SEQUENCE)) return after_past(importer, past, x);
    if (x->extents) return import_unsupported(importer, "%s with a run-time length and a fixed past", call->op->name);
    const Tensor *total = onnx_known_input(importer, call, GROUP_TOTAL, "total_sequence_length");
    if (!total || !has_rank(importer, past, HEADED_RANK, "a cache")) return NULL;
    int64_t more = clamp(tensor_integer(total, 0), 0, INT32_MAX) - past->type.shape[SEQUENCE];
    past = import_pad(importer, past, SEQUENCE, 0, maximum(more, 0), 0);
    starts = import_cast(importer, starts, DTYPE_INT64);
    OnnxCall scatter = {.node = &(Onnx__Node){0}, .inputs = (Node *[]){past, x, starts}, .input_count = 3};
    return past && starts ? onnx_read_as(importer, &scatter, "TensorScatter") : NULL;
}

/* Where the new rows begin. A first prompt that is padded at its end has fewer keys than queries. A past of a run-time
 * length is appended to, so it is an error if the counts of keys leave a part of it out. */
static Node *first_positions(Importer *importer, Node *counts, const Node *queries, const Node *past) {
    Node *starts = import_binary(importer, "subtract", counts, import_axis_size(importer, queries, SEQUENCE));
    starts = import_with_number(importer, "maximum", starts, 0);
    if (!past || !import_axis_varies(past, SEQUENCE)) return starts;
    Node *size = import_axis_size(importer, past, SEQUENCE);
    Node *gap =
        import_check_index(importer, import_binary(importer, "subtract", starts, size), (int64_t[]){1}, 1, false);
    return import_binary(importer, "add", size, gap);
}

static Node *read_group_query_attention(Importer *importer, const OnnxCall *call) {
    Node *const *inputs = call->inputs, *parts[PART_COUNT];
    if (!inputs[QUERIES] || !inputs[GROUP_LAST_KEY] || !inputs[GROUP_TOTAL])
        return import_error(importer, "want query, seqlens_k and total_sequence_length");
    if (!check_inputs(importer, call, GROUP_PAST_KEYS, GROUP_PAST_VALUES, GROUP_END) ||
        !split_groups(importer, call, parts))
        return NULL;
    Node *last_keys = import_reshape(importer, import_cast(importer, inputs[GROUP_LAST_KEY], DTYPE_INT32), EXTENTS(-1));
    Node *counts = import_with_number(importer, "add", last_keys, 1);
    Node *starts = first_positions(importer, counts, parts[QUERIES], inputs[GROUP_PAST_KEYS]);

    Node *positions =
        inputs[GROUP_POSITIONS] ? inputs[GROUP_POSITIONS] : positions_from(importer, starts, parts[QUERIES]);
    bool interleaved = onnx_integer(call, "rotary_interleaved", 0);
    for (int i = QUERIES; i <= KEYS && onnx_integer(call, "do_rotary", 0); i++) {
        if (!inputs[GROUP_COSINES] || !inputs[GROUP_SINES])
            return import_error(importer, "do_rotary needs both caches");
        parts[i] = rotate(importer, parts[i], positions, inputs + GROUP_COSINES, interleaved);
    }
    for (int i = KEYS; i <= VALUES; i++)
        parts[i] = call->outputs[i] = write_cache(importer, call, inputs[GROUP_PAST_KEYS + i - KEYS], parts[i], starts);
    Node *bias = import_widen(importer, inputs[GROUP_SCORE_BIAS]);
    if (!parts[KEYS] || !starts || (bias && !has_rank(importer, bias, HEADED_RANK, "attention_bias"))) return NULL;
    int64_t unbiased = bias ? parts[KEYS]->type.shape[SEQUENCE] - bias->type.shape[SIZE] : 0;
    if (unbiased > 0 && !(bias = import_pad(importer, bias, SIZE, 0, unbiased, 0))) return NULL;
    int64_t window = onnx_integer(call, "local_window_size", -1);
    return attend(importer, call, parts,
                  (Attention){.softcap = onnx_real(call, "softcap", 0),
                              .mask = bias,
                              .key_counts = counts,
                              .offset = starts,
                              .limits_behind = window > 0,
                              .limits_ahead = true,
                              .behind = window > 0 ? window - 1 : 0});
}

// clang-format off
#define MASKED \
    {"mask_filter_value", ONNX_FLOAT}, {"num_heads", ONNX_INT, .required = true}, {"scale", ONNX_FLOAT}, \
    {"unidirectional", ONNX_INT}
// clang-format on

/* ONNX Runtime makes no use of RotaryEmbedding's `scale`. */
const OnnxOperator onnx_contrib_attention[] = {
    {"com.microsoft.Attention", 2, FUSED_END + 1, read_fused_attention,
     .attributes = TAKES(MASKED, {"do_rotary", ONNX_INT, "0"}, {"past_present_share_buffer", ONNX_INT, "0"},
                         {"qkv_hidden_sizes", ONNX_INTS}),
     .later_outputs = 1, .accepts = EMPTY_LATER},
    {"com.microsoft.GroupQueryAttention", GROUP_COSINES, GROUP_END + 6, read_group_query_attention,
     .attributes =
         TAKES({"causal", ONNX_INT, "1"}, {"do_rotary", ONNX_INT}, {"kv_num_heads", ONNX_INT, .required = true},
               {"local_window_size", ONNX_INT}, {"num_heads", ONNX_INT, .required = true}, {"qk_output", ONNX_INT, "0"},
               {"rotary_interleaved", ONNX_INT}, {"scale", ONNX_FLOAT}, {"smooth_softmax", ONNX_INT, "-1 0"},
               {"softcap", ONNX_FLOAT}, {"qk_norm_epsilon", ONNX_FLOAT}, {"k_quant_type", ONNX_STRING, "NONE"},
               {"v_quant_type", ONNX_STRING, "NONE"}),
     .later_outputs = 2, .optional_inputs = GROUP_COSINES, .accepts = EMPTY_LATER},
    {"com.microsoft.MultiHeadAttention", 1, MULTI_END + 2, read_multi_head_attention, .attributes = TAKES(MASKED),
     .later_outputs = 2, .accepts = EMPTY_LATER},
    {"com.microsoft.RotaryEmbedding", 4, 4, read_rotary,
     .attributes = TAKES({"interleaved", ONNX_INT}, {"is_packed_batching", ONNX_INT, "0"}, {"num_heads", ONNX_INT},
                         {"rotary_embedding_dim", ONNX_INT}, {"scale", ONNX_FLOAT})},
    {0},
};
