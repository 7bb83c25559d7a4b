/* attention.c - ONNX's operators for the layers of a transformer. */
#include "frontend/onnx/attention.h"

#include "frontend/onnx/lengths.h"
#include "support/integer.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

static const int64_t swap_heads[] = {BATCH, SEQUENCE, HEADS, SIZE};

static Node *with_heads_inside(Importer *importer, Node *x, int64_t heads) {
    if (!x) return NULL;
    const int64_t *shape = x->type.shape;
    if (x->type.rank != 3 || heads < 1 || shape[2] % heads)
        return import_error(importer, "cannot split %s into %" PRId64 " heads", shape_text(importer->context, &x->type),
                            heads);
    return import_reshape(importer, x, EXTENTS(shape[0], shape[1], heads, shape[2] / heads));
}

Node *onnx_split_heads(Importer *importer, Node *x, int64_t heads) {
    return import_transpose(importer, with_heads_inside(importer, x, heads), swap_heads);
}

Node *onnx_join_heads(Importer *importer, Node *x) {
    x = import_transpose(importer, x, swap_heads);
    if (!x) return NULL;
    const int64_t *shape = x->type.shape;
    return import_reshape(importer, x, EXTENTS(shape[0], shape[1], shape[2] * shape[3]));
}

enum { QUERIES, KEYS, VALUES, MASK, PAST_KEYS, PAST_VALUES, KEY_COUNTS }; /* the inputs of Attention */

static Node *with_heads(Importer *importer, const OnnxCall *call, int input) {
    Node *x = call->inputs[input];
    int64_t heads = onnx_integer(call, input == QUERIES ? "q_num_heads" : "kv_num_heads", 0);
    return x->type.rank == HEADED_RANK ? x : onnx_split_heads(importer, x, heads);
}

/* The cache keeps its own type, and so can be appended to in place. */
static Node *after_past(Importer *importer, Node *past, Node *x) {
    return past && !onnx_is_empty(&past->type) ? import_concatenate(importer, OPERANDS(past, x), SEQUENCE) : x;
}

/* A mask that is shorter than the keys hides the rest. */
static Node *mask_for(Importer *importer, Node *mask, const Node *keys) {
    bool is_bool = mask->type.dtype == DTYPE_BOOL;
    if (!is_bool) mask = import_cast(importer, mask, dtype_widened(keys->type.dtype));
    if (!mask || mask->type.rank == 0) return mask;
    int last = mask->type.rank - 1;
    return import_pad(importer, mask, last, 0, maximum(keys->type.shape[SEQUENCE] - mask->type.shape[last], 0),
                      is_bool ? 0 : -INFINITY);
}

static Node *read_attention(Importer *importer, const OnnxCall *call) {
    Node *const *inputs = call->inputs, *queries = with_heads(importer, call, QUERIES), *past = inputs[PAST_KEYS];
    if (!past != !inputs[PAST_VALUES] || (past && inputs[KEY_COUNTS]))
        return import_error(importer, "want both past_key and past_value, or nonpad_kv_seqlen, or none of them");
    for (int i = KEYS; i < call->input_count; i++)
        if (i != PAST_KEYS && i != PAST_VALUES && inputs[i] && onnx_is_empty(&inputs[i]->type))
            return import_unsupported(importer, "Attention of an empty tensor");
    Node *keys = call->outputs[1] = after_past(importer, past, with_heads(importer, call, KEYS));
    Node *values = call->outputs[2] = after_past(importer, inputs[PAST_VALUES], with_heads(importer, call, VALUES));
    if (!queries || !keys || !values) return NULL;

    Dtype dtype = queries->type.dtype;
    Attention attention = {.scale = onnx_real(call, "scale", 0),
                           .softcap = onnx_real(call, "softcap", 0),
                           .key_counts = inputs[KEY_COUNTS],
                           .behind = onnx_integer(call, "left_window_size", -1),
                           .ahead =
                               onnx_integer(call, "is_causal", 0) ? 0 : onnx_integer(call, "right_window_size", -1)};
    attention.limits_behind = attention.behind >= 0;
    attention.limits_ahead = attention.ahead >= 0;
    attention.queries = import_widen(importer, queries);
    attention.keys = import_widen(importer, keys);
    attention.values = import_widen(importer, values);
    if (past) attention.offset = import_axis_size(importer, past, SEQUENCE);
    if (inputs[KEY_COUNTS]) {
        Node *counts = import_cast(importer, inputs[KEY_COUNTS], DTYPE_INT32);
        attention.offset = import_binary(importer, "subtract", counts, import_axis_size(importer, queries, SEQUENCE));
    }
    if (inputs[MASK]) attention.mask = mask_for(importer, inputs[MASK], keys);
    if (inputs[MASK] && !attention.mask) return NULL;

    Node *scores[SCORES_COUNT], *y = import_cast(importer, import_attend(importer, &attention, scores), dtype);
    if (!y) return NULL;
    call->outputs[3] = import_cast(importer, scores[onnx_integer(call, "qk_matmul_output_mode", 0)], dtype);
    return inputs[QUERIES]->type.rank == HEADED_RANK ? y : onnx_join_heads(importer, y);
}

Node *onnx_rotate(Importer *importer, Node *x, Node *cosines, Node *sines, bool interleaved) {
    if (!x || !cosines || !sines) return NULL;
    int last = x->type.rank - 1;
    int64_t pairs = cosines->type.rank ? cosines->type.shape[cosines->type.rank - 1] : 0;
    if (last < 0 || pairs == 0 || 2 * pairs > x->type.shape[last])
        return import_error(importer, "cannot rotate %" PRId64 " pairs of %s", pairs,
                            shape_text(importer->context, &x->type));
    Node *halves[2], *parts[2];
    for (int i = 0; i < 2; i++)
        halves[i] = import_slice(importer, x, last, interleaved ? i : i * pairs, pairs, 1 + interleaved);
    for (int i = 0; i < 2; i++) {
        Node *own = import_binary(importer, "multiply", halves[i], cosines);
        parts[i] = import_binary(importer, i ? "add" : "subtract", own,
                                 import_binary(importer, "multiply", halves[!i], sines));
    }
    Type rotated = x->type;
    rotated.shape[last] = 2 * pairs;
    parts[0] = import_call(importer, "stack", parts, 2, WITH({"axis", INTEGER(last + interleaved)}));
    parts[0] = import_reshape(importer, parts[0], rotated.rank, rotated.shape);
    int64_t rest = x->type.shape[last] - 2 * pairs;
    if (rest) parts[1] = import_slice(importer, x, last, 2 * pairs, rest, 1);
    return import_concatenate(importer, parts, rest ? 2 : 1, last);
}

/* The cosines or the sines of each position, with an axis for the heads. */
static Node *angles_for(Importer *importer, const OnnxCall *call, int input, int heads_axis) {
    Node *table = call->inputs[input], *positions = call->inputs[3];
    if (table->type.rank != (positions ? 2 : 3))
        return import_error(importer, "a cache must have rank 2 with position_ids, and rank 3 without");
    if (positions)
        table = import_take(importer, table, import_check_index(importer, positions, table->type.shape, 1, false), 0);
    return import_call(importer, "expand_dims", OPERANDS(table), WITH({"axis", INTEGER(heads_axis)}));
}

static Node *read_rotary(Importer *importer, const OnnxCall *call) {
    const Type *type = &call->inputs[0]->type;
    bool is_split = type->rank == HEADED_RANK;
    Node *x =
        is_split ? call->inputs[0] : with_heads_inside(importer, call->inputs[0], onnx_integer(call, "num_heads", 0));
    Node *cosines = angles_for(importer, call, 1, is_split ? 1 : 2),
         *sines = angles_for(importer, call, 2, is_split ? 1 : 2);
    if (!x || !cosines) return NULL;
    int64_t given = onnx_integer(call, "rotary_embedding_dim", 0), pairs = (given ? given : x->type.shape[SIZE]) / 2;
    if (cosines->type.shape[cosines->type.rank - 1] != pairs)
        return import_error(importer, "the caches must have %" PRId64 " numbers for each position", pairs);
    return import_reshape(importer, onnx_rotate(importer, x, cosines, sines, onnx_integer(call, "interleaved", 0)),
                          type->rank, type->shape);
}

static Node *read_rms_norm(Importer *importer, const OnnxCall *call) {
    Node *x = call->inputs[0], *scale = call->inputs[1];
    int axis;
    if (!onnx_axis(importer, onnx_integer(call, "axis", -1), x->type.rank, &axis)) return NULL;
    x = import_normalize_rms(importer, import_cast(importer, x, dtype_widened(scale->type.dtype)), axis,
                             onnx_real(call, "epsilon", 1e-5));
    return import_cast(importer, import_binary(importer, "multiply", x, import_widen(importer, scale)),
                       scale->type.dtype);
}

/* Whole rows are scattered, so a cache that is state is written in place. */
static Node *read_tensor_scatter(Importer *importer, const OnnxCall *call) {
    Node *cache = call->inputs[0], *update = call->inputs[1], *starts = call->inputs[2];
    const int64_t *shape = cache->type.shape;
    int axis;
    if (!onnx_axis(importer, onnx_integer(call, "axis", -2), cache->type.rank, &axis)) return NULL;
    Type fitting = cache->type, column = update->type;
    int64_t count = fitting.shape[axis] = update->type.shape[axis];
    if (axis == BATCH || !shape_equal(&fitting, &update->type) || count > shape[axis])
        return import_error(importer, "the update %s does not fit the cache along axis %d",
                            shape_text(importer->context, &update->type), axis);
    Node *places = import_count_up(importer, count, DTYPE_INT64, column.rank - 1 - axis);
    if (starts) {
        for (int i = 1; i < column.rank; i++) column.shape[i] = 1;
        bool wraps = strcmp(onnx_string(call, "mode", "linear"), "circular") == 0;
        if (!wraps) starts = import_check_index(importer, starts, (int64_t[]){shape[axis] - count + 1}, 1, false);
        places = import_binary(importer, "add", places, import_reshape(importer, starts, column.rank, column.shape));
        places = import_with_number(importer, "floor_mod", places, (double)shape[axis]);
    }
    places = import_broadcast(importer, places, fitting.rank, fitting.shape);
    return import_call(importer, "scatter_elements", OPERANDS(cache, places, update), WITH({"axis", INTEGER(axis)}));
}

/* A mixture of experts. It is written as a sum and not as a matrix product, so that the gather fuses into it and the
 * chosen weights are read where they lie. */
static Node *read_grouped_matmul(Importer *importer, const OnnxCall *call) {
    Node *x = call->inputs[0], *weights = call->inputs[1], *choices = call->inputs[2], *bias = call->inputs[3];
    if (x->type.rank != 2 || weights->type.rank != 3 || choices->type.rank != 2 ||
        choices->type.shape[0] != x->type.shape[0])
        return import_error(importer, "want input (M, K), weights of rank 3 and group_indices (M, S)");
    bool transposes = onnx_integer(call, "transB", 0);
    choices = import_check_index(importer, choices, weights->type.shape, 1, false);
    Node *chosen = import_take(importer, weights, choices, 0);
    const int64_t *rows = x->type.shape;
    x = import_reshape(importer, x, EXTENTS(rows[0], 1, transposes ? 1 : rows[1], transposes ? rows[1] : 1));
    Node *y = import_call(importer, "sum", OPERANDS(import_binary(importer, "multiply", chosen, x)),
                          WITH({"axis", LIST(INTEGER(2 + transposes))}));
    return bias ? import_binary(importer, "add", y, import_take(importer, bias, choices, 0)) : y;
}

/* `softmax_precision` and `stash_type` ask for no more than float32, in which these always compute, or for double. */
const OnnxOperator onnx_attention[] = {
    {"Attention", 3, 7, read_attention,
     .attributes =
         TAKES({"is_causal", ONNX_INT}, {"kv_num_heads", ONNX_INT}, {"q_num_heads", ONNX_INT},
               {"qk_matmul_output_mode", ONNX_INT, "0 1 2 3"}, {"scale", ONNX_FLOAT}, {"softcap", ONNX_FLOAT},
               {"softmax_precision", ONNX_INT}, {"left_window_size", ONNX_INT}, {"right_window_size", ONNX_INT}),
     .later_outputs = 3, .accepts = EMPTY_LATER},
    {"GroupedMatMul", 3, 4, read_grouped_matmul, .attributes = TAKES({"transB", ONNX_INT}), .is_formula = true},
    {"RMSNormalization", 2, 2, read_rms_norm,
     .attributes = TAKES({"axis", ONNX_INT}, {"epsilon", ONNX_FLOAT}, {"stash_type", ONNX_INT})},
    {"RotaryEmbedding", 3, 4, read_rotary,
     .attributes = TAKES({"interleaved", ONNX_INT}, {"num_heads", ONNX_INT}, {"rotary_embedding_dim", ONNX_INT}),
     .is_formula = true},
    {"TensorScatter", 2, 3, read_tensor_scatter,
     .attributes = TAKES({"axis", ONNX_INT}, {"mode", ONNX_STRING, "linear circular"})},
    {0},
};
