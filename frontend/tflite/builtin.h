/* builtin.h - a builtin operator is one row: its name, its options, and a function that builds Relay calls. */
#ifndef AMPC_FRONTEND_TFLITE_BUILTIN_H
#define AMPC_FRONTEND_TFLITE_BUILTIN_H

#include "frontend/import_lengths.h"
#include "frontend/tflite/model.h"
#include "support/name_table.h"

/* Something that the model keeps between calls: see variables.h. */
typedef struct Variable {
    const char *name;
    const ModelTensor *example; /* a tensor that holds its value, or NULL if nothing reads it */
    bool is_assigned;           /* by a call, and not only at the start */
    bool is_input;              /* the caller keeps it, as one more input and output */
    Node *state;                /* its state.read */
    Node *value;                /* at this point of the import */
} Variable;

typedef struct {
    Variable **items;
    int count;
} Variables;

typedef struct {
    Importer importer;
    Model *model;
    Variables variables, changing; /* all, and those that a call reads and assigns */
    NameTable variables_by_name;
    const struct Loop *loop; /* the innermost WHILE that is being read as one */
    int depth;               /* of loops and branches */
    int64_t work_left;       /* a loop may never end, and need not add nodes */
} Reader;

/* One operator of the model, as its row's function sees it. */
typedef struct {
    Reader *reader;
    Importer *importer;
    const struct Builtin *builtin;
    const ModelOperator *source;
    FlatTable options;
    Node **inputs; /* NULL where one is left out or has no elements; store a variable's new value here */
    Node **outputs;
    int input_count, output_count;
    Dtype dtype;   /* that the model declares for the first output */
    bool is_empty; /* set to tell a result with no elements from a failure */
} Operation;

/* A field of the operator's options table. A row lists them all, in the schema's order. */
typedef struct {
    const char *name;
    int bytes;
    int choices; /* if set, values from this one up are not supported */
} Option;

// clang-format off
#define OPTIONS(...) ((const Option[]){__VA_ARGS__, {0}})
#define FUSED_ACTIVATION {"fused_activation_function", 1, ACTIVATION_COUNT} /* applied to what `build` returns */
// clang-format on

/* Which of its first input and its first output are complex. Those of a reshaping builtin both are, or neither. */
typedef enum { COMPLEX_NEVER, COMPLEX_INPUT, COMPLEX_OUTPUT, COMPLEX_RESHAPED } ComplexUse;

typedef struct Builtin {
    const char *name;
    int required; /* this many inputs, from the first, are never NULL */

    /* Returns the first output, and stores any others. NULL after a diagnostic. */
    Node *(*build)(Operation *operation);
    const char *op; /* the Relay operator, for rows that share a function */
    const Option *options;
    int variant;
    bool is_effect;   /* it has no outputs */
    bool needs_sizes; /* it reads its inputs' sizes, so only their batches and channels may be run-time lengths */
    ComplexUse complex_use;
} Builtin;

/* Each ends with an empty row. */
extern const Builtin tflite_elementwise[], tflite_layers[], tflite_reductions[], tflite_shapes[], tflite_slices[],
    tflite_indexing[], tflite_recurrent[], tflite_control[], tflite_moving_slices[], tflite_variables[],
    tflite_mediapipe[], tflite_complex[];

const Builtin *tflite_builtin_named(const char *name); /* NULL if there is none */

/* The fallback also serves if the row has no such option. */
int64_t tflite_option(const Operation *operation, const char *name, int64_t fallback);
bool tflite_flag(const Operation *operation, const char *name);
float tflite_real_option(const Operation *operation, const char *name);
FlatVector tflite_list_option(const Operation *operation, const char *name);

Node *tflite_optional(const Operation *operation, int index); /* NULL also past the last input */
Node *tflite_empty(Operation *operation);                     /* `return tflite_empty(operation);` */

/* These read inputs that must be known at compile time. Integers are clamped to 32 bits, so that a product of two is
 * safe. An axis comes back not negative. Each gives false or NULL after a diagnostic. */
int tflite_length(const Operation *operation, int index);
const Tensor *tflite_known(Operation *operation, int index);
const int64_t *tflite_integers(Operation *operation, int index, int count);
bool tflite_shape(Operation *operation, int index, Type *type);
bool tflite_axis_input(Operation *operation, int index, int rank, int *axis);

/* The elements of an input that is a shape with a run-time length in it. It has no items if it is anything else.
 * tflite_sizes also gives those of a constant, in a model that has lengths. */
Sizes tflite_sizes(const Operation *operation, int index);
Sizes tflite_varying_sizes(const Operation *operation, int index);

bool tflite_axis(Operation *operation, int64_t value, int rank, int *axis);
bool tflite_has_rank(Operation *operation, const Node *x, int rank);

enum { ACTIVATION_NONE, ACTIVATION_RELU, ACTIVATION_RELU_N1_TO_1, ACTIVATION_RELU6, ACTIVATION_TANH, ACTIVATION_COUNT };

Node *tflite_activate(Importer *importer, Node *x, int64_t activation);
Node *tflite_add_bias(Importer *importer, Node *x, Node *bias);            /* on the last axis; the bias may be NULL */
Node *tflite_select(Importer *importer, Node *x, int axis, int64_t index); /* the axis vanishes */
Node *tflite_vector(Importer *importer, Dtype dtype, const int64_t *values, int64_t count);

/* Whether the operator has a complex tensor just where its row allows one. */
bool tflite_fits_complex(const Builtin *builtin, const ModelOperator *op);
Node *tflite_reshape_complex(Operation *operation);

/* Imports a subgraph's operators, from its inputs' nodes to its outputs'. */
bool tflite_run(Reader *reader, const Subgraph *subgraph, Node *const *inputs, Node **outputs);
void tflite_begin_operator(Importer *importer, const ModelOperator *op);

#endif
