/* import_attention.c - attention as two matrix products around a softmax, with its masks as one bias. */
#include "frontend/import_attention.h"

#include "frontend/import_lengths.h"
#include "support/integer.h"

#include <math.h>
#include <string.h>

static bool check_heads(Importer *importer, const Attention *attention) {
    const Type *q = &attention->queries->type, *k = &attention->keys->type, *v = &attention->values->type;
    bool fits = q->rank == HEADED_RANK && k->rank == HEADED_RANK && v->rank == HEADED_RANK &&
                memcmp(k->shape, v->shape, SIZE * sizeof *k->shape) == 0 && q->shape[BATCH] == k->shape[BATCH] &&
                q->shape[HEADS] % k->shape[HEADS] == 0 && q->shape[SIZE] == k->shape[SIZE];
    Context *context = importer->context;
    return fits || import_error(importer, "queries %s, keys %s and values %s do not fit together",
                                shape_text(context, q), shape_text(context, k), shape_text(context, v));
}

/* The heads that share a matrix of `b` are stacked into one taller matrix, so that it is not repeated, and is read
 * once. Rows of a run-time length cannot be stacked, so then it is repeated, in the way that ir/attention.c undoes. */
static Node *multiply_by_groups(Importer *importer, Node *a, Node *b, bool transposes) {
    if (!a) return NULL;
    const int64_t *rows = a->type.shape, *shared = b->type.shape;
    int64_t groups = shared[BATCH] * shared[HEADS], repeats = rows[HEADS] / shared[HEADS];
    if (repeats > 1 && import_axis_varies(a, SEQUENCE)) {
        b = import_reshape(importer, b, EXTENTS(groups, 1, shared[SEQUENCE], shared[SIZE]));
        b = import_broadcast(importer, b, EXTENTS(groups, repeats, shared[SEQUENCE], shared[SIZE]));
        groups *= repeats;
    }
    a = import_reshape(importer, a, EXTENTS(groups, product(rows, SIZE) / groups, rows[SIZE]));
    b = import_reshape(importer, b, EXTENTS(groups, shared[SEQUENCE], shared[SIZE]));
    Node *y = import_call(importer, "nn.batch_matmul", OPERANDS(a, b), WITH({"transpose_b", BOOLEAN(transposes)}));
    return import_reshape(importer, y,
                          EXTENTS(rows[BATCH], rows[HEADS], rows[SEQUENCE], shared[transposes ? SEQUENCE : SIZE]));
}

static Node *for_each_of_batch(Importer *importer, Node *x) {
    return import_reshape(importer, import_cast(importer, x, DTYPE_INT32), EXTENTS(-1, 1, 1, 1));
}

static Node *hide_unless(Importer *importer, Node *is_seen, Node *bias) {
    return bias ? import_where(importer, is_seen, bias, import_number(importer, bias->type.dtype, -INFINITY)) : NULL;
}

/* What is added to the scores. It seldom has an axis of heads, so the masks cost little beside the scores. */
static Node *bias_of(Importer *importer, const Attention *attention) {
    Node *mask = attention->mask, *bias = import_number(importer, attention->queries->type.dtype, 0);
    if (mask) bias = mask->type.dtype == DTYPE_BOOL ? hide_unless(importer, mask, bias) : mask;
    Node *keys = import_axis_positions(importer, attention->keys, SEQUENCE, 0);
    if (attention->key_counts)
        bias = hide_unless(
            importer, import_binary(importer, "less", keys, for_each_of_batch(importer, attention->key_counts)), bias);
    Node *queries = import_axis_positions(importer, attention->queries, SEQUENCE, 1);
    if (attention->offset)
        queries = import_binary(importer, "add", queries, for_each_of_batch(importer, attention->offset));
    if (!attention->limits_ahead && !attention->limits_behind) return bias;
    Node *ahead = import_binary(importer, "subtract", keys, queries);
    if (attention->limits_ahead)
        bias = hide_unless(importer, import_with_number(importer, "less_equal", ahead, (double)attention->ahead), bias);
    if (attention->limits_behind)
        bias = hide_unless(importer, import_with_number(importer, "greater_equal", ahead, -(double)attention->behind),
                           bias);
    return bias;
}

static Node *zero_where(Importer *importer, Node *condition, Node *x) {
    return x ? import_where(importer, condition, import_number(importer, x->type.dtype, 0), x) : NULL;
}

Node *import_attend(Importer *importer, const Attention *attention, Node **scores) {
    if (!attention->queries || !attention->keys || !attention->values || !check_heads(importer, attention)) return NULL;
    if (!attention->scale && import_axis_varies(attention->queries, SIZE))
        return import_refuse_lengths(importer, "attention", "without a scale, in heads whose size is");
    Node *unwanted[SCORES_COUNT];
    if (!scores) scores = unwanted;
    double scale = attention->scale ? attention->scale : 1 / sqrt((double)attention->queries->type.shape[SIZE]);
    double cap = attention->softcap;
    Node *x = multiply_by_groups(importer, attention->queries, attention->keys, true);
    x = scores[SCORES_SCALED] = import_with_number(importer, "multiply", x, scale);
    if (cap > 0)
        x = import_with_number(importer, "multiply",
                               import_unary(importer, "tanh", import_with_number(importer, "divide", x, cap)), cap);
    scores[SCORES_CAPPED] = scores[SCORES_BIASED] = x;

    /* A query that sees no key gets no bias, so that its softmax is no NaN, and its result is cleared afterwards. */
    bool may_be_blind = attention->mask || attention->key_counts || attention->limits_behind ||
                        (attention->limits_ahead && attention->offset && attention->offset->kind != NODE_CONSTANT);
    Node *is_blind = NULL;
    if (may_be_blind || attention->limits_ahead) {
        Node *bias = bias_of(importer, attention);
        scores[SCORES_BIASED] = import_binary(importer, "add", x, bias);
        if (may_be_blind && bias) {
            Node *most = import_reduce(importer, "max", bias, (int)maximum(bias->type.rank - 1, 0), bias->type.rank);
            is_blind = import_with_number(importer, "equal", most, -INFINITY);
        }
        x = is_blind ? import_binary(importer, "add", x, zero_where(importer, is_blind, bias)) : scores[SCORES_BIASED];
        if (x && !shape_equal(&x->type, &scores[SCORES_CAPPED]->type))
            return import_error(importer, "the mask does not fit scores of shape %s",
                                shape_text(importer->context, &scores[SCORES_CAPPED]->type));
    }
    x = import_unary(importer, "nn.softmax", x);
    scores[SCORES_NORMALIZED] = is_blind ? zero_where(importer, is_blind, x) : x;
    x = multiply_by_groups(importer, x, attention->values, false);
    return is_blind ? zero_where(importer, is_blind, x) : x;
}

Node *import_normalize_rms(Importer *importer, Node *x, int axis, double epsilon) {
    if (!x) return NULL;
    Node *mean = import_reduce(importer, "mean", import_square(importer, x), axis, x->type.rank);
    return import_binary(importer, "multiply", x,
                         import_unary(importer, "rsqrt", import_with_number(importer, "add", mean, epsilon)));
}
