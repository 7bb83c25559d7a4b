/* import_math.c - formulas, in Relay's operators, for what several other formats have and Relay lacks. */
#include "frontend/import.h"

#include "support/integer.h"

#include <math.h>

Node *import_swap_last_axes(Importer *importer, Node *x) {
    if (!x) return NULL;
    int rank = x->type.rank;
    if (rank < 2) return import_error(importer, "want a matrix, got %s", shape_text(importer->context, &x->type));
    int64_t axes[MAX_RANK];
    for (int i = 0; i < rank; i++) axes[i] = i < rank - 2 ? i : 2 * rank - 3 - i;
    return import_transpose(importer, x, axes);
}

Node *import_dense(Importer *importer, Node *x, Node *weight) {
    return import_call(importer, "nn.dense", OPERANDS(x, weight), WITH({"units", NONE}));
}

static int64_t batch_size(const Node *x) {
    return product(x->type.shape, x->type.rank - 2);
}

/* Reshapes an operand to (batch, rows, columns), for a matrix product whose result has the given shape. An operand that
 * is a single matrix keeps a batch of 1, because nn.batch_matmul uses it for the whole batch. */
static Node *flatten_batch(Importer *importer, Node *x, Type result) {
    int64_t rows = x->type.shape[x->type.rank - 2], columns = x->type.shape[x->type.rank - 1];
    result.shape[result.rank - 2] = rows;
    result.shape[result.rank - 1] = columns;
    if (batch_size(x) > 1) x = import_broadcast(importer, x, result.rank, result.shape);
    return x ? import_reshape(importer, x, 3, (int64_t[]){batch_size(x), rows, columns}) : NULL;
}

static int64_t extent_from_end(const Node *x, int place) {
    return place <= x->type.rank ? x->type.shape[x->type.rank - place] : 1;
}

static Node *multiply_matrices(Importer *importer, Node *a, Node *b, Dtype dtype) {
    if (!a || !b) return NULL;
    Type result = {.rank = (int)maximum(a->type.rank, b->type.rank)};
    for (int place = 3; place <= result.rank; place++)
        result.shape[result.rank - place] = maximum(extent_from_end(a, place), extent_from_end(b, place));
    result.shape[result.rank - 2] = extent_from_end(a, 2);
    result.shape[result.rank - 1] = extent_from_end(b, 1);

    Attribute out_dtype = {"out_dtype", STRING(dtype ? dtypes[dtype].name : "")};
    Node *y;
    if (batch_size(b) == 1) {
        b = import_reshape(importer, b, 2, &b->type.shape[b->type.rank - 2]);
        y = import_call(importer, "nn.dense", OPERANDS(a, import_swap_last_axes(importer, b)),
                        WITH({"units", NONE}, out_dtype));
    } else {
        a = flatten_batch(importer, a, result);
        y = import_call(importer, "nn.batch_matmul", OPERANDS(a, flatten_batch(importer, b, result)), WITH(out_dtype));
    }
    return import_reshape(importer, y, result.rank, result.shape);
}

Node *import_matmul(Importer *importer, Node *a, Node *b) {
    return import_matmul_as(importer, a, b, DTYPE_NONE);
}

Node *import_matmul_as(Importer *importer, Node *a, Node *b, Dtype dtype) {
    if (!a || !b) return NULL;
    bool a_is_vector = a->type.rank == 1, b_is_vector = b->type.rank == 1;
    if (!a->type.rank || !b->type.rank || extent_from_end(a, 1) != extent_from_end(b, b_is_vector ? 1 : 2))
        return import_error(importer, "cannot multiply matrices of shapes %s and %s",
                            shape_text(importer->context, &a->type), shape_text(importer->context, &b->type));
    if (a_is_vector) a = import_reshape(importer, a, 2, (int64_t[]){1, -1});
    if (b_is_vector) b = import_reshape(importer, b, 2, (int64_t[]){-1, 1});
    Node *y = multiply_matrices(importer, a, b, dtype);
    if (!y) return NULL;

    Type result = y->type;
    int64_t rows = extent_from_end(y, 2), columns = extent_from_end(y, 1);
    result.rank -= 2;
    if (!a_is_vector) result.shape[result.rank++] = rows;
    if (!b_is_vector) result.shape[result.rank++] = columns;
    return import_reshape(importer, y, result.rank, result.shape);
}

/* The values are gathered, because each field of a topk that gives both would search for itself. */
Node *import_top_k(Importer *importer, Node *x, int axis, int64_t k, bool greatest, Node **indices) {
    *indices = import_call(importer, "topk", OPERANDS(x),
                           WITH({"k", INTEGER(k)}, {"axis", INTEGER(axis)}, {"ret_type", STRING("indices")},
                                {"is_ascend", BOOLEAN(!greatest)}));
    return import_call(importer, "gather", OPERANDS(x, *indices), WITH({"axis", INTEGER(axis)}));
}

Node *import_clip(Importer *importer, Node *x, double low, double high) {
    return import_call(importer, "clip", OPERANDS(x), WITH({"a_min", REAL(low)}, {"a_max", REAL(high)}));
}

/* A square is written as a power and not as x * x. The mixed-precision rewrite would do a multiplication in 16 bits,
 * where squares can overflow, but it leaves a power in float32. */
Node *import_square(Importer *importer, Node *x) {
    if (x && !dtypes[x->type.dtype].is_float) return import_binary(importer, "multiply", x, x);
    return import_with_number(importer, "power", x, 2);
}

/* Relay's round sends a tie away from zero, but these formats want the even neighbour. For a tie, that is 2 * round(x /
 * 2). */
Node *import_round_to_even(Importer *importer, Node *x) {
    Node *nearest = import_unary(importer, "round", x);
    Node *distance = import_unary(importer, "abs", import_binary(importer, "subtract", x, nearest));
    Node *is_tie = import_with_number(importer, "equal", distance, 0.5);
    Node *half = import_unary(importer, "round", import_with_number(importer, "multiply", x, 0.5));
    Node *even = import_with_number(importer, "multiply", half, 2);
    return import_call(importer, "where", OPERANDS(is_tie, even, nearest), NULL);
}

static Node *replace_negatives(Importer *importer, Node *x, Node *replacement) {
    Node *is_negative = import_with_number(importer, "less", x, 0);
    return import_call(importer, "where", OPERANDS(is_negative, replacement, x), NULL);
}

Node *import_elu(Importer *importer, Node *x, double alpha) {
    Node *curve = import_unary(importer, "expm1", x);
    return replace_negatives(importer, x, alpha == 1 ? curve : import_with_number(importer, "multiply", curve, alpha));
}

Node *import_prelu(Importer *importer, Node *x, Node *slope) {
    return replace_negatives(importer, x, import_binary(importer, "multiply", x, slope));
}

Node *import_hard_sigmoid(Importer *importer, Node *x, double slope, double bias) {
    Node *scaled = import_with_number(importer, "multiply", x, slope);
    return import_clip(importer, import_with_number(importer, "add", scaled, bias), 0, 1);
}

Node *import_hard_swish(Importer *importer, Node *x) {
    return import_binary(importer, "multiply", x, import_hard_sigmoid(importer, x, 1.0 / 6, 0.5));
}

/* The usual formula has (1 + tanh(u)) / 2, which loses its digits when x is negative and tanh(u) is near -1.
 * sigmoid(2u) is the same function without that loss. */
Node *import_gelu_by_tanh(Importer *importer, Node *x) {
    double scale = 2 * sqrt(2 / M_PI);
    Node *square = import_binary(importer, "multiply", x, x);
    Node *scaled = import_with_number(importer, "multiply", square, scale * 0.044715);
    Node *twice_u = import_binary(importer, "multiply", x, import_with_number(importer, "add", scaled, scale));
    return import_binary(importer, "multiply", x, import_unary(importer, "sigmoid", twice_u));
}

Node *import_widen_for_mean(Importer *importer, Node *x) {
    bool may_wrap = x && !dtypes[x->type.dtype].is_float && dtypes[x->type.dtype].bytes < 8;
    return may_wrap ? import_cast(importer, x, DTYPE_INT64) : x;
}

Node *import_swish(Importer *importer, Node *x, double alpha) {
    if (alpha == 1) return import_unary(importer, "nn.silu", x);
    return import_binary(importer, "multiply", x,
                         import_unary(importer, "sigmoid", import_with_number(importer, "multiply", x, alpha)));
}
