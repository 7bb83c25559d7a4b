/* bindings.h - what the user's options say about a model's parameters.
 * A parameter is a tensor that the model takes from outside. It becomes a constant if a --weights file has it, and
 * otherwise an input, whose unknown dimensions --shape gives. */
#ifndef AMPC_FRONTEND_BINDINGS_H
#define AMPC_FRONTEND_BINDINGS_H

#include "frontend/tensor_file.h"
#include "ir/graph.h"

enum { UNKNOWN_EXTENT = -1 };

typedef struct {
    TensorFile file;
    bool matched;
    int bound_count;    /* of its tensors that a parameter or a constant has taken */
    bool replaces_some; /* of the model's own constants */
} WeightFile;

typedef struct {
    const char *name;
    Type type;                          /* its dtype is unset, and an extent that has a name is UNKNOWN_EXTENT */
    const char *names[MAX_SOURCE_RANK]; /* NULL for an extent that is a number */
    bool matched;
} ShapeBinding;

typedef struct {
    const char *name, *value;
    bool matched;
} ValueBinding;

typedef struct {
    const char *const *names; /* of --output */
    int count;
    bool may_name_file;        /* a name that is no output's is then no error */
    const char *const *states; /* of --state, whose outputs are needed too */
    int state_count;
} Selection;

typedef struct {
    WeightFile *weights; /* the last file that has a name wins */
    int weight_count;
    ShapeBinding *shapes;
    int shape_count;
    const Length **lengths; /* of --bound, in order, and then those that the model itself bounds */
    int length_count, given_length_count;
    ValueBinding *values; /* of --set */
    int value_count;
    const char *signature; /* which of a TensorFlow Lite model's or a Relax module's entry points, or NULL */

    /* Other forms of a model, for which a policy may have been stored. */
    bool unrolls;         /* recurrent layers of any length */
    bool shows_variables; /* TensorFlow Lite's variable tensors are inputs and outputs, not state */
    bool carries_all;     /* an ONNX Loop carries even constants, and its counters do not fix its turns */
    bool gathers;         /* windows and slices along a run-time length gather their elements */
    bool takes_bounds;    /* TensorFlow Lite's shapes and slices take a run-time length to be its bound */

    const char *const *samples; /* the arguments of --input */
    int sample_count;
    NameTable sample_names; /* filled when it is first asked for */
    bool keeps_interface;   /* the result is for a C program, whose parameters must not depend on the samples */

    Selection selection;
} Bindings;

/* Whether an actual shape agrees with the one that a model declares. The declared one has UNKNOWN_EXTENT for any
 * extent, or for the rank, that the model leaves open. */
bool shape_admits(const Type *declared, const Type *actual);
const char *declared_shape_text(Context *context, const Type *declared); /* (?, 8) */

/* Whether a weight or a shape is given under this name. */
bool bindings_mention(const Bindings *bindings, const char *name);

/* The tensor that --weights gives under this name, or NULL. */
const Tensor *bindings_weight(const Bindings *bindings, const char *name);

/* Whether --input gives samples under this name. The first call reads the files. */
bool bindings_have_samples(Context *context, Bindings *bindings, const char *name);

/* The run-time length of this name, or NULL. The second adds one, unless the name already has a bound. */
const Length *bindings_length(const Bindings *bindings, const char *name);
void bindings_add_length(Context *context, Bindings *bindings, const char *name, int64_t bound);

/* Reads the name of a length, or a sum of lengths, multiples of them and numbers, such as `past + seq`. False if the
 * text is NULL or anything else. */
bool bindings_extent(const Bindings *bindings, const char *text, Extent *extent);

/* The node for the parameter named origin.id: a constant if a weight file has it, else an input. Extents may be
 * UNKNOWN_EXTENT, and so may the rank. `names` is NULL, or has the model's name or NULL for each unknown extent.
 * NULL after a diagnostic. */
Node *bind_parameter(Context *context, Graph *graph, Bindings *bindings, Type declared, const char *const *names,
                     Origin origin);

/* The node that --weights puts in place of the model's own constant origin.id. NULL after a diagnostic. */
Node *bind_replacement(Context *context, Graph *graph, Bindings *bindings, Type declared, Origin origin);

/* Call this after the last parameter has been bound. It refuses a weight file or a --shape that matched nothing. */
bool bindings_check_matched(Context *context, const Bindings *bindings, const Graph *graph);

/* Whether a user's tensor can be converted to that dtype. Floats may be rounded, but integers must keep their
 * values. */
bool tensor_converts_to(const Tensor *tensor, Dtype dtype);

/* These add a note that lists the first few names, to follow an error that no name matched. Both return false. */
bool note_input_names(Context *context, const Graph *graph);
bool note_tensor_names(Context *context, const TensorFile *file);

#endif
