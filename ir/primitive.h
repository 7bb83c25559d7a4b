/* primitive.h - primitives, the few simple operations into which every operator is translated (lowered), and the
 * builder that makes them.
 * Arithmetic is never done on 16-bit floats, which the code calls narrow. Only constants, conversions and the
 * primitives that move data can have such a type.
 * If all of a primitive's operands are constants, the builder computes it at once. Lowering a graph therefore also
 * folds its constants, and lowering it with its inputs given as constants evaluates it. */
#ifndef AMPC_IR_PRIMITIVE_H
#define AMPC_IR_PRIMITIVE_H

#include "ir/graph.h"

typedef enum {
    /* One operand. */
    SCALAR_CONVERT, /* to the result's type; float to integer truncates and saturates, with NaN as 0 */
    SCALAR_NEGATE,
    SCALAR_ABSOLUTE,
    SCALAR_NOT, /* bool */
    SCALAR_FLOOR,
    SCALAR_CEILING,
    SCALAR_TRUNCATE,
    SCALAR_ROUND, /* to the nearest whole number, with ties to even */
    SCALAR_SQRT,
    SCALAR_EXP,
    SCALAR_LOG,
    SCALAR_EXPM1, /* exp(x) - 1 and log(1 + x), which keep their precision near 0 */
    SCALAR_LOG1P,
    SCALAR_SIN,
    SCALAR_COS,
    SCALAR_ATAN,
    SCALAR_TANH,
    SCALAR_SIGMOID,
    SCALAR_GELU, /* x * (1 + erf(x / sqrt(2))) / 2, without the cancellation that this has for a negative x */
    SCALAR_ERF,
    /* Two of one type. Integers wrap. */
    SCALAR_ADD,
    SCALAR_SUBTRACT,
    SCALAR_MULTIPLY,
    SCALAR_DIVIDE,    /* as in C, but an integer over 0 is 0 and the lowest over -1 wraps */
    SCALAR_REMAINDER, /* as % and fmod, but an integer's by 0 is 0 */
    SCALAR_POWER,     /* floats, as pow */
    SCALAR_MINIMUM,   /* a NaN in either gives NaN */
    SCALAR_MAXIMUM,
    SCALAR_AND, /* bool, or each bit of an integer */
    SCALAR_OR,
    /* Integers and a count of bits, which is read as unsigned. A count of the type's width or more shifts all out. */
    SCALAR_SHIFT_LEFT,
    SCALAR_SHIFT_RIGHT, /* rounds down */
    /* Signed integers of up to 32 bits. These are the two roundings by which TensorFlow Lite rescales a sum. */
    SCALAR_MULTIPLY_HIGH,  /* a * b / 2^(width - 1), to nearest with ties up; it saturates */
    SCALAR_ROUNDING_SHIFT, /* a / 2^b, to nearest with ties away from zero; b is unsigned, and limited to width - 1 */
    /* Of int32. Scheduling puts these in the place of those two, as each is a single instruction on some target. */
    SCALAR_ADD_FRACTION,   /* a + a * b / 2^32, to nearest with ties up */
    SCALAR_MULTIPLY_UPPER, /* a * b / 2^32, rounded down */
    SCALAR_NEAREST_SHIFT,  /* a * 2^b, to nearest with ties up; b must be from -31 to 0 */
    SCALAR_SHORT_SHIFT,    /* a / 2^b, rounded down; b must be from 0 to 31 */
    /* Two of one type, giving bool. */
    SCALAR_EQUAL,
    SCALAR_NOT_EQUAL, /* true for NaN */
    SCALAR_LESS,
    SCALAR_LESS_EQUAL,
    /* A bool and two of one type. */
    SCALAR_SELECT,
    SCALAR_OP_COUNT
} ScalarOp;

typedef struct {
    const char *name;
    int arity;
    bool gives_bool;
} ScalarTraits;

extern const ScalarTraits scalar_ops[SCALAR_OP_COUNT];

/* How a reduction, pool or scatter joins a new value to the old one. The last two are for scatters. */
typedef enum {
    COMBINE_ADD,
    COMBINE_MULTIPLY,
    COMBINE_MINIMUM,
    COMBINE_MAXIMUM,
    COMBINE_MEAN,
    COMBINE_REPLACE
} Combiner;

ScalarOp combiner_op(Combiner combiner);                  /* of the first four */
Scalar combiner_identity(Combiner combiner, Dtype dtype); /* infinities, for a float's extremes */

/* Result axis i walks the operand's axis source[i] in steps of step[i]; a step of 0 repeats. The walk begins at
 * `start`, a position in the operand. Transposes, slices, reversals and broadcasts are all views. */
typedef struct {
    int source[MAX_RANK];
    int64_t step[MAX_RANK];
    int64_t start[MAX_RANK];
} View;

enum { MAX_WINDOW_RANK = 4 }; /* a batch, which is an axis of one tap, and three of space */

/* How a window slides along one axis. A tap is one position within the window. For output o, tap k reads the input at o
 * * stride + k * dilation - before, if the input has such a position. */
typedef struct {
    int64_t outputs, taps, stride, dilation, before;
} WindowAxis;

typedef struct {
    int rank;
    WindowAxis axes[MAX_WINDOW_RANK];
    int64_t padding; /* what x is outside its bounds in a contraction; only one of integers may have other than 0 */
    bool follows_lengths; /* along a run-time extent, its outputs are all those that read nothing past the end */
} Window;

typedef enum {
    PRIMITIVE_INPUT,
    PRIMITIVE_CONSTANT,
    PRIMITIVE_MARKER,      /* its node's marker, over the same operands: see ir/region.h */
    PRIMITIVE_IOTA,        /* int32 0, 1, 2... of rank 1 */
    PRIMITIVE_SIZE,        /* an int32 scalar: the value of `extent` in this call */
    PRIMITIVE_MAP,         /* a scalar operation on operands of the result's shape */
    PRIMITIVE_VIEW,        /* see View */
    PRIMITIVE_RESHAPE,     /* the same elements in row-major order */
    PRIMITIVE_LIMIT,       /* the first `extent` elements along `axis` */
    PRIMITIVE_CONCATENATE, /* along `axis` */
    PRIMITIVE_GATHER,      /* x, index: x at the result's position, with the index in place of coordinate `axis` */
    PRIMITIVE_SCATTER,     /* x, index, updates: x with each update combined in there, in row-major order */
    PRIMITIVE_CHECK,       /* index, fault: the index; but if the int32 scalar `fault` is 1, the run ends in an error */
    PRIMITIVE_REDUCE,      /* the axes that are 1 in the result are combined away */
    PRIMITIVE_SCAN,        /* the inclusive running sum or product along `axis` */
    PRIMITIVE_RANK,        /* x (rows, n) gives int32 (rows, k): where each row's k greatest or least are, in order */
    PRIMITIVE_POOL,        /* x (inputs..., C) gives (outputs..., C); taps outside x are skipped */
    PRIMITIVE_CONTRACT     /* x (inputs..., G, C) and w (G, N, taps..., C) give (outputs..., G, N) */
} PrimitiveKind;

typedef struct Primitive {
    PrimitiveKind kind;
    int index; /* in Builder.primitives */
    Type type;
    const Node *node; /* that it was lowered from */
    struct Primitive **operands;
    int operand_count;

    /* As for Node.relaxable: a relaxable conversion to a narrow type need not round. Nor need a relaxable constant,
     * whose data then has a wider type than `storage`. */
    bool relaxable;

    const Tensor *constant; /* its dtype may differ from the primitive's: converting a weight copies nothing */
    const Node *given_by;   /* of a constant: the node that gave its elements, before they were moved or converted */
    Dtype storage;          /* of a constant: the narrow type that it was widened from, else its own */

    int input; /* which of the graph's */
    int axis;
    ScalarOp op;
    Combiner combiner;
    const Extent *extent;
    const View *view;
    const Window *window;
    const struct Blocks *blocks; /* set if a float constant's data are integers: see ir/integers/weights.h */
    const struct Coding *coding; /* set if it ends a quantize or a dequantize: see ir/quantization.h */
    const char *problem;         /* of a check that is known to fail */
} Primitive;

typedef struct Builder {
    Context *context;
    const Node *node; /* being lowered */
    Primitive **primitives;
    int primitive_count;
    bool evaluate_all;      /* else constants are left unfolded where the result would be larger, or slow to compute */
    int64_t spare_elements; /* how much larger is still folded */
    double allowance;       /* of folding work, earned and spent */
    bool holds_constants;   /* see build_held */
    const Node *mixes_lengths; /* the first node with a primitive that a run-time extent cannot pass through */
} Builder;

/* These functions cannot fail. They assert what they need of their operands, which the type rules have already
 * checked. */
Primitive *build_input(Builder *builder, Type type, int input);
Primitive *build_constant(Builder *builder, const Tensor *tensor);
Primitive *build_number(Builder *builder, Dtype dtype, double value); /* of rank 0 */
Primitive *build_iota(Builder *builder, int64_t extent);
Primitive *build_size(Builder *builder, const Primitive *x, int axis, Dtype dtype);      /* in this call; of rank 0 */
Primitive *build_marker(Builder *builder, const Node *node, Primitive *const *operands); /* never folded */

/* A constant's value as a primitive that is not a constant, so that nothing computed from it is folded. That keeps
 * quantized weights from being expanded to floats. It gives x itself unless the builder `holds_constants`. */
Primitive *build_held(Builder *builder, Primitive *x);

/* A primitive like `model`, over other operands of the same shapes, and with elements of `dtype`. */
Primitive *build_again(Builder *builder, const Primitive *model, Primitive *const *operands, Dtype dtype);

/* These broadcast their operands against each other, as NumPy does. */
Primitive *build_unary(Builder *builder, ScalarOp op, Primitive *x);
Primitive *build_binary(Builder *builder, ScalarOp op, Primitive *a, Primitive *b);
Primitive *build_select(Builder *builder, Primitive *condition, Primitive *a, Primitive *b);
Primitive *build_convert(Builder *builder, Primitive *x, Dtype dtype); /* relaxable if builder->node is */

Primitive *build_view(Builder *builder, Primitive *x, int rank, const int64_t *shape, const View *view);
Primitive *build_transpose(Builder *builder, Primitive *x, const int *axes); /* result axis i is x's axes[i] */
Primitive *build_slice(Builder *builder, Primitive *x, int axis, int64_t start, int64_t count, int64_t step);
Primitive *build_broadcast(Builder *builder, Primitive *x, int rank, const int64_t *shape);
Primitive *build_reshape(Builder *builder, Primitive *x, int rank, const int64_t *shape);
Primitive *build_limit(Builder *builder, Primitive *x, int axis, const Extent *extent);
Primitive *build_concatenate(Builder *builder, Primitive *const *parts, int count, int axis);

/* Indices are int32 and in range: the lowering clamps or wraps them. A gather's index has x's extents off `axis`;
 * a scatter's has the updates' shape, which is no larger than x's off `axis`. */
Primitive *build_gather(Builder *builder, Primitive *x, Primitive *index, int axis);
Primitive *build_scatter(Builder *builder, Combiner combiner, Primitive *x, Primitive *index, Primitive *updates,
                         int axis);

/* The index itself, after a test that `is_bad` holds nowhere. If that is known to fail, lower_graph reports
 * `problem`; the reference evaluator tests nothing. */
Primitive *build_check(Builder *builder, Primitive *index, Primitive *is_bad, const char *problem);

Primitive *build_reduce(Builder *builder, Combiner combiner, Primitive *x, unsigned axis_bits); /* keeps the rank */
Primitive *build_scan(Builder *builder, Combiner combiner, Primitive *x, int axis);
Primitive *build_pool(Builder *builder, Combiner combiner, Primitive *x, const Window *window);

/* `leader` is the maximum or the minimum. Equal elements keep their order, and a NaN is above every number. */
Primitive *build_rank(Builder *builder, Combiner leader, Primitive *x, int64_t kept);

/* The sum is of `dtype`. So is each operand, unless it is a narrower integer: either operand of an integer sum, or the
 * constant weights of a float one. */
Primitive *build_contract(Builder *builder, Primitive *x, Primitive *w, const Window *window, Dtype dtype);

#endif
