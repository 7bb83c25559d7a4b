/* expression.h - what a kernel computes at each point of its loops.
 *
 * A space is a box of integer points, one for each turn of a nest of loops. An expression gives a value at every point
 * of a space. It is made of terms: numbers, loads, arithmetic and stores. Each load and store finds its element from
 * the point's coordinates by strides. So to transpose, slice or broadcast an expression only changes strides, and to
 * fuse two operators only makes the terms of one the operands of the other.
 *
 * The 16-bit floats, which this code calls narrow, appear only as the types of buffers and in explicit roundings. Every
 * other float is a float32. */
#ifndef AMPC_CODEGEN_KERNELS_EXPRESSION_H
#define AMPC_CODEGEN_KERNELS_EXPRESSION_H

#include "ir/integers/weights.h"

/* Kernels share code when their terms and schedules have the same bytes (emitters/description.h). Padding has no
 * defined value, so between these two the C compiler refuses a struct that has any. */
#define BEGIN_WITHOUT_PADDING _Pragma("GCC diagnostic push") _Pragma("GCC diagnostic error \"-Wpadded\"")
#define END_WITHOUT_PADDING _Pragma("GCC diagnostic pop")

typedef enum {
    BUFFER_WORKSPACE, /* an intermediate tensor */
    BUFFER_INPUT,
    BUFFER_OUTPUT,
    BUFFER_STATE,    /* a part of the caller's state, which keeps its value from one call to the next */
    BUFFER_STATUS,   /* one int32 that starts as RUN_OK; any other value ends the run, which returns it */
    BUFFER_LENGTHS,  /* the run-time lengths of this call, as int32 by Length.place */
    BUFFER_CONSTANT, /* as the model gave it */
    /* Only scheduling makes these two. */
    BUFFER_WEIGHTS, /* a constant once it is packed into the object */
    BUFFER_SCRATCH  /* whatever memory the kernel that names it is lent while it runs */
} BufferKind;

/* A flat array of elements. It is known by its address, and never changes once an access refers to it: later stages
 * keep what they learn about it in tables of their own. */
typedef struct {
    BufferKind kind;
    Dtype dtype;
    int64_t elements;
    const Node *node; /* whose value it holds */
    /* Set if it is the caller's and has run-time extents. An input or an output is then dense at the extents of the
     * call, and so has other strides than its accesses say. A state is then a cache, which starts empty. */
    bool has_lengths;
    union {
        int port;                  /* BUFFER_INPUT and BUFFER_OUTPUT: which of the model's */
        const Primitive *constant; /* BUFFER_CONSTANT */
        int64_t offset;            /* BUFFER_WEIGHTS: in bytes from the start of the weights */
    };
} Buffer;

extern const Buffer lengths_buffer;

/* An access that moves through its buffer: so many elements in each turn of a repeat (region.h). A store may instead be
 * so many elements further on for each unit of a run-time extent, to append to what has that extent. */
typedef struct Drift {
    const struct Region *loop; /* NULL if there is an extent */
    const Extent *extent;
    int64_t elements;
    const struct Drift *outer; /* the same for a repeat further out, or NULL */
} Drift;

/* Which element a load or store touches. At the point p it is offset + p[0] * strides[0] + p[1] * strides[1] and so on,
 * in the first turn of any loop around the kernel. */
typedef struct {
    const Buffer *buffer;
    int64_t offset;
    int64_t strides[MAX_RANK];
    const Drift *drift; /* NULL if it is the same in every turn */
} Access;

/* Reaches a tensor that lies in `buffer` in row-major order, without gaps. */
Access access_dense(const Buffer *buffer, const Type *type);
Access access_new_room(Context *context, Dtype dtype, const Type *space, const Node *node); /* in the workspace */

/* How many points the space has, less those that differ only along axes where the access stands still. */
int64_t access_elements(const Access *access, const Type *space);

typedef enum {
    TERM_NUMBER,
    TERM_IOTA,  /* a position: the number of the element that `access` would touch, if it had a buffer */
    TERM_LOAD,  /* with an index, operands[INDEX_OPERAND], it lies `index_stride` times that further on */
    TERM_SUM,   /* what the kernel's own loops have accumulated; `number` says which of its sums */
    TERM_APPLY, /* a scalar operation; if `number` is set, it may be rough (math_rough) */
    /* Stores operands[0], and scatters if it has an index. Its value is what a load would then give. All the loads of
     * a point are made before any of its stores. */
    TERM_STORE,
    TERM_BOTH /* evaluates two operands, and has the value of the second */
} TermKind;

enum { INDEX_OPERAND = 1, MAX_OPERANDS = 3 };

BEGIN_WITHOUT_PADDING
typedef struct Term {
    TermKind kind;
    Dtype dtype; /* narrow only for a rounding */
    ScalarOp op;
    /* The rewrite narrowed this operation or its constants, so fold_scales.c may fold it into 16-bit weights. */
    int relaxable;
    int64_t size; /* of its tree, with shared terms counted each time */
    const struct Term *operands[MAX_OPERANDS];
    Scalar number;
    Access access;
    /* Of a load or store with an index, which is known to be from 0 to index_extent - 1. */
    int64_t index_stride, index_extent;
} Term;
END_WITHOUT_PADDING

/* Terms in order, operands first, over the points of a space. Copies of an expression share its terms, so the
 * functions below that change one give it new terms and leave the old as they were. */
typedef struct {
    Type space; /* its dtype means nothing; the points past a run-time extent may be skipped, or may give anything */
    const Term *terms;
    int count;
} Expression;

Buffer *buffer_create(Context *context, BufferKind kind, Dtype dtype, int64_t elements, const Node *node);
int64_t buffer_bytes(const Buffer *buffer);

/* Whether they touch the same element at every point. The stride of an axis of one element does not matter. */
bool access_equal(const Access *a, const Access *b, const Type *space);

const Term *term_create(Context *context, Term term);
const Term *term_load(Context *context, const Access *access);
const Term *term_number(Context *context, Dtype dtype, Scalar number);
const Term *term_extent(Context *context, const Extent *extent); /* its value, as an int32 */
const Term *term_constant(Context *context, const Primitive *constant);
const Term *term_binary(Context *context, ScalarOp op, const Term *a, const Term *b);
const Term *term_with_integer(Context *context, ScalarOp op, const Term *x, int64_t value); /* of x's type */
const Term *term_convert(Context *context, const Term *value,
                         Dtype dtype); /* adds nothing if it has that type already */
const Term *term_store(Context *context, const Access *access, const Term *value);
const Term *term_as_stored(Context *context, const Term *store); /* its value, without the store */
const Term *term_both(Context *context, const Term *first, const Term *second);
bool term_is_leaf(const Term *term);
bool term_is_plain_load(const Term *term);
bool term_is_constant_load(const Term *term);
bool term_varies_along(const Term *term, int axis); /* by its accesses and those of its operands; a sum has none */

/* What the integers of a constant stand for, if the term loads one that is stored in blocks; else NULL. */
const Blocks *term_blocks(const Term *term);

/* The elements that a load of a constant reads, as a tensor with the shape of the space. */
Tensor term_tensor(const Term *load, const Type *space);

/* Lists the terms of a tree, operands first. Equal terms become one, so that each is computed once. */
Expression expression_create(Context *context, const Term *root, const Type *space);
const Term *expression_root(const Expression *expression);
const Term *expression_only_reader(const Expression *expression, const Term *term); /* NULL if it has several */

/* The expression with `replacement` in the place of one of its terms, less whatever only that term read. */
Expression expression_replace(Context *context, const Expression *expression, const Term *term,
                              const Term *replacement);

/* Gives the expression a copy of its terms, and returns that copy for the caller to change. */
Term *expression_edit(Context *context, Expression *expression);

void expression_view(Context *context, Expression *expression, const Type *space, const View *view);
void expression_transpose(Context *context, Expression *expression, const int *axes); /* new axis i is old axes[i] */
void expression_slice(Context *context, Expression *expression, int axis, int64_t count, int64_t step);

/* A reshape is possible only if every access can still be given by strides; otherwise these return false and change
 * nothing. To merge is to reshape `axis` and the next into one. */
bool expression_reshape(Context *context, Expression *expression, const Type *space);
bool expression_can_merge(const Expression *expression, int axis);
bool expression_merge(Context *context, Expression *expression, int axis);

#endif
