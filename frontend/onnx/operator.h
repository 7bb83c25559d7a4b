/* operator.h - the table of ONNX operators. Each is one row, with a function that builds the equivalent Relay calls.
 * The row lists every attribute that the function implements. A node that has any other attribute is reported as
 * unsupported, so that none is ignored in silence. */
#ifndef AMPC_FRONTEND_ONNX_OPERATOR_H
#define AMPC_FRONTEND_ONNX_OPERATOR_H

#include "frontend/onnx/padded.h"
#include "frontend/onnx/tensor.h"

#include <limits.h>

enum { ONNX_FIRST_OPSET = 7, ONNX_LAST_OPSET = 29, ANY_NUMBER = INT_MAX, NO_INPUT = -1 };

/* The longest list that an operator may compute at compile time, such as a Range or a table of indices. */
enum { MAX_TABLE_ENTRIES = 1 << 22 };

/* ONNX's own numbers. */
typedef enum {
    ONNX_FLOAT = 1,
    ONNX_INT,
    ONNX_STRING,
    ONNX_TENSOR,
    ONNX_GRAPH,
    ONNX_FLOATS,
    ONNX_INTS,
    ONNX_STRINGS,
    ONNX_SPARSE_TENSOR = 11
} OnnxKind;

typedef struct {
    const char *name;
    OnnxKind kind;
    const char *choices; /* the integers or strings that we implement, between spaces; NULL for all */
    bool required;
} OnnxAttribute;

#define TAKES(...) ((const OnnxAttribute[]){__VA_ARGS__, {0}})

typedef struct OnnxCall {
    const struct OnnxOperator *op;
    const Onnx__Node *node;
    int opset;
    ExternalData *external;
    Node **inputs; /* room for all that the operator takes; NULL where one is left out */
    int input_count;
    Node **outputs; /* room for all that the operator gives; the first output_count are needed */
    int output_count;
    const struct OnnxScope *scope;
    Node *region;            /* that the node lies in */
    struct OnnxBody *bodies; /* a list of the graphs among its attributes */
} OnnxCall;

typedef enum { EMPTY_FIRST = 1, EMPTY_LATER = 2, EMPTY_ANY = 3 } EmptyInputs;

typedef struct OnnxOperator {
    const char *name; /* after its domain and a dot, unless that is ONNX's own */
    int least_inputs, most_inputs;

    /* Returns the first output, and stores any others in the call. */
    Node *(*build)(Importer *importer, const OnnxCall *call);
    const char *relay; /* the Relay operator to call, for rows that share a function */
    const OnnxAttribute *attributes;
    int later_outputs;
    int optional_inputs; /* how many of the first may be left out, where any number are taken */
    EmptyInputs accepts;

    /* Set if the operator becomes several Relay calls on floats. Its 16-bit inputs are then widened to float32 first,
     * so that the result is rounded once and not after every call. */
    bool is_formula;

    /* Set if the operator meant something else before ONNX_FIRST_OPSET, so that it must be refused in such a model.
     * Operators without this flag are read there too. */
    bool differs_in_old_opsets;
} OnnxOperator;

/* Each ends with an empty row. */
extern const OnnxOperator onnx_attention[], onnx_blocked[], onnx_classical[], onnx_contrib[], onnx_contrib_attention[],
    onnx_control[], onnx_elementwise[], onnx_indexing[], onnx_quantized[], onnx_recurrent[], onnx_reductions[],
    onnx_resizing[], onnx_sampling[], onnx_selection[], onnx_shapes[], onnx_signal[], onnx_stateful[],
    onnx_statistics[], onnx_windows[];

const OnnxOperator *onnx_operator_at(int index); /* NULL past the last */
bool onnx_is_default_domain(const char *domain);

/* Finds the row of call->node, checks all that can be checked without the inputs, and makes room for them. */
bool onnx_call_check(Importer *importer, OnnxCall *call);
bool onnx_call_build(Importer *importer, const OnnxCall *call);

/* The same, for a call with an empty input that its row does not accept. */
bool onnx_call_has_empty(const OnnxCall *call);
bool onnx_call_build_empty(Importer *importer, const OnnxCall *call);

/* Runs the function of another row on this call, whose inputs and attributes must include that row's. */
Node *onnx_read_as(Importer *importer, const OnnxCall *call, const char *name);

/* For the rows' functions. */
const Onnx__Attribute *onnx_attribute(const OnnxCall *call, const char *name); /* NULL if it is absent */
int64_t onnx_integer(const OnnxCall *call, const char *name, int64_t fallback);
int64_t onnx_listed(const OnnxCall *call, const char *name, int index, int64_t fallback); /* one of a list */
double onnx_real(const OnnxCall *call, const char *name, double fallback);
const char *onnx_string(const OnnxCall *call, const char *name, const char *fallback);

/* The value of an input that must be known at compile time; else NULL, and the model is unsupported. */
const Tensor *onnx_known_input(Importer *importer, const OnnxCall *call, int input, const char *name);

typedef struct {
    int64_t *items;
    int count;
} Integers;

/* Later opsets moved many lists from an attribute to an input; this reads whichever is there, or gives no items. */
bool onnx_integers(Importer *importer, const OnnxCall *call, const char *name, int input, Integers *list);

bool onnx_integers_contain(Integers list, int64_t value);

/* These count negative axes from the end, and refuse one that is out of range or repeated. */
bool onnx_axis(Importer *importer, int64_t given, int rank, int *axis);
bool onnx_axes(Importer *importer, const OnnxCall *call, const char *name, int input, int rank, Integers *axes);

/* Reads the attribute or input "axes", which says to which axes a list of `count` items applies. If it is absent, those
 * are the first `count` axes. */
bool onnx_axes_for(Importer *importer, const OnnxCall *call, int input, int count, Integers *axes);

/* Python's x[start:end:step] along an axis. The input or the result may be empty. */
Node *onnx_slice_between(Importer *importer, Node *x, int axis, int64_t start, int64_t end, int64_t step);
Node *onnx_pad_value(Importer *importer, const OnnxCall *call); /* of a Pad, as a scalar */

Node *onnx_power_of_size(Importer *importer, Node *x, int64_t exponent); /* |x|^exponent, for a norm */

/* Slice, Pad and Range, for inputs that are not known at compile time. */
Node *onnx_slice_at_data(Importer *importer, const OnnxCall *call);
Node *onnx_pad_at_data(Importer *importer, const OnnxCall *call);
Node *onnx_range_at_data(Importer *importer, const OnnxCall *call);

/* A constant of rank 1. */
Node *onnx_vector(Importer *importer, Dtype dtype, const int64_t *values, int64_t count);

#endif
