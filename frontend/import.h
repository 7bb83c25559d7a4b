/* import.h - what the readers of other formats than Relay share: functions that add Relay calls to the graph, and a
 * list of what the model needs and ampc lacks. As in graph.h, each function that builds a node returns NULL after a
 * diagnostic. Given a NULL operand, it returns NULL without another, so a reader can chain calls and test only the
 * last. Nest at most one such call in an argument list. C leaves the order of arguments open, and the graph must come
 * out the same with every compiler. */
#ifndef AMPC_FRONTEND_IMPORT_H
#define AMPC_FRONTEND_IMPORT_H

#include "ir/graph.h"

enum { MOST_UNROLLED_STEPS = 8 }; /* so few do not repay the copies into and out of a loop */

typedef struct {
    Context *context;
    Graph *graph;
    Origin origin;    /* of the model's node that is being imported */
    Node *region;     /* the marker that opened the loop or branch that is being imported, or NULL */
    bool unrolls;     /* recurrent layers of any length */
    bool carries_all; /* as in Bindings */
    bool gathers;     /* likewise */
    bool has_lengths; /* some input has a run-time length */
    struct Unsupported *unsupported;
    int unsupported_count;
} Importer;

/* Starts on one node of the model. The graph nodes that are added from now on get its name as their id, and diagnostics
 * point at it. */
void import_begin_node(Importer *importer, const char *name);

/* Two ways to fail, both of which return NULL. import_error gives an error at once. import_unsupported only records a
 * phrase, such as "operator Unique", so that the reader can go on. At the end, import_check_supported gives one error,
 * with a note for each phrase that lists the nodes concerned. */
Node *import_error(Importer *importer, const char *format, ...) PRINTF_LIKE(2, 3);
Node *import_unsupported(Importer *importer, const char *format, ...) PRINTF_LIKE(2, 3);
bool import_check_supported(const Importer *importer);

/* Whether import_unsupported has been given a phrase with these words in it. */
bool import_lacks(const Importer *importer, const char *words);

/* Adds a call of a Relay operator, as in
 * import_call(importer, "nn.softmax", OPERANDS(x), WITH({"axis", INTEGER(1)}))
 * The attributes may be NULL. If the operator gives a tuple, the result is its first field. */
#define OPERANDS(...) (Node *const[]){__VA_ARGS__}, COUNT(((Node *const[]){__VA_ARGS__}))
#define WITH(...) ((const Attribute[]){__VA_ARGS__, {0}})
#define EXTENTS(...)                                                                                                   \
    COUNT(((const int64_t[]){__VA_ARGS__})), ((const int64_t[]){__VA_ARGS__}) /* a rank and a shape                    \
                                                                               */
Node *import_call(Importer *importer, const char *op, Node *const *operands, int count, const Attribute *attributes);
Node *import_unary(Importer *importer, const char *op, Node *x);
Node *import_binary(Importer *importer, const char *op, Node *a, Node *b);
Node *import_with_number(Importer *importer, const char *op, Node *x, double number); /* op(x, number) */

Node *import_constant(Importer *importer, const Tensor *tensor);
Node *import_number(Importer *importer, Dtype dtype, double number); /* of rank 0 */
Node *import_filled(Importer *importer, Dtype dtype, double number, int rank, const int64_t *shape);

/* These return x itself where they would change nothing. Axes must be in range and not negative. */
Node *import_cast(Importer *importer, Node *x, Dtype dtype);
Node *import_reshape(Importer *importer, Node *x, int rank, const int64_t *shape); /* an extent may be -1 */
Node *import_broadcast(Importer *importer, Node *x, int rank, const int64_t *shape);
Node *import_transpose(Importer *importer, Node *x, const int64_t *axes); /* result axis i is x's axes[i] */
Node *import_slice(Importer *importer, Node *x, int axis, int64_t start, int64_t count, int64_t step);
Node *import_concatenate(Importer *importer, Node *const *parts, int count, int axis);
Node *import_move_axis(Importer *importer, Node *x, int from, int to);
Node *import_lay_out(Importer *importer, Node *x); /* x, which a loop will read often, with its last axis contiguous */
Node *import_widen(Importer *importer, Node *x);   /* a 16-bit float becomes float32 */
Node *import_pad(Importer *importer, Node *x, int axis, int64_t before, int64_t after, double value);
Node *import_reduce(Importer *importer, const char *op, Node *x, int first, int end); /* those axes become 1 */

Node *import_insert_axis(Importer *importer, Node *x, int axis);
Node *import_where(Importer *importer, Node *condition, Node *a, Node *b);
Node *import_take(Importer *importer, Node *x, Node *indices, int axis); /* it clamps the indices */

/* 0, 1, 2... along a first axis, which so many axes of one element follow. No table is stored for a long one. */
Node *import_count_up(Importer *importer, int64_t count, Dtype dtype, int later_axes);

/* The indices, which end the run with an error unless they are within their extents: one for all, or one for each
 * place along their last axis. With `from_end`, a negative index counts from the end. */
Node *import_check_index(Importer *importer, Node *indices, const int64_t *extents, int count, bool from_end);

Node *import_swap_last_axes(Importer *importer, Node *x);
Node *import_dense(Importer *importer, Node *x, Node *weight);             /* (..., K) and (N, K) */
Node *import_matmul(Importer *importer, Node *a, Node *b);                 /* NumPy's: any ranks, batches broadcast */
Node *import_matmul_as(Importer *importer, Node *a, Node *b, Dtype dtype); /* of the sums; none for the operands' */
Node *import_einsum(Importer *importer, const char *text, Node *const *operands, int count);

/* Regions, which ir/region.h explains. The first three open one within the importer's own, and the ends return there.
 */
Node *import_counted_loop(Importer *importer, int64_t turns);
Node *import_while_loop(Importer *importer, Node *condition);
Node *import_arm(Importer *importer, Node *condition, bool when);
Node *import_loop_end(Importer *importer, Node *const *nexts, int count);
Node *import_arm_end(Importer *importer);
Node *import_enter(Importer *importer, Node *x); /* x, in the importer's region unless it is a constant */
Node *import_row(Importer *importer, Node *x, bool reverse);
Node *import_collect(Importer *importer, Node *x, bool reverse);

/* The k greatest elements along an axis, or else the least, in order. `indices` receives their positions, as int32. */
Node *import_top_k(Importer *importer, Node *x, int axis, int64_t k, bool greatest, Node **indices);

/* Functions that both formats have and Relay lacks. */
Node *import_clip(Importer *importer, Node *x, double low, double high);
/* Casts integers to int64, since Relay's mean lets their sum wrap. */
Node *import_widen_for_mean(Importer *importer, Node *x);
Node *import_square(Importer *importer, Node *x);
Node *import_round_to_even(Importer *importer, Node *x);
Node *import_elu(Importer *importer, Node *x, double alpha);
Node *import_prelu(Importer *importer, Node *x, Node *slope);                      /* the slope is broadcast */
Node *import_hard_sigmoid(Importer *importer, Node *x, double slope, double bias); /* slope * x + bias in [0, 1] */
Node *import_swish(Importer *importer, Node *x, double alpha);                     /* x * sigmoid(alpha * x) */
Node *import_hard_swish(Importer *importer, Node *x);
Node *import_gelu_by_tanh(Importer *importer, Node *x);

#endif
