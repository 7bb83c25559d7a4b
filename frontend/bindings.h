/* bindings.h - what the user says about a model's parameters: which are weights, and the shapes of the others. */
#ifndef AMPC_FRONTEND_BINDINGS_H
#define AMPC_FRONTEND_BINDINGS_H

#include "frontend/tensor_file.h"
#include "ir/graph.h"

enum { UNKNOWN_EXTENT = -1 };

typedef struct {
    TensorFile file;
    bool matched;
} WeightFile;

typedef struct {
    const char *name;
    Type type; /* its dtype is unset */
    bool matched;
} ShapeBinding;

typedef struct {
    WeightFile *weights; /* the last file that has a name wins */
    int weight_count;
    ShapeBinding *shapes;
    int shape_count;
} Bindings;

/* For a type as a model declares it, with UNKNOWN_EXTENT where it is silent. */
bool shape_admits(const Type *declared, const Type *actual);
const char *declared_shape_text(Context *context, const Type *declared); /* (?, 8) */

/* Whether a weight or a shape is given under this name. */
bool bindings_mention(const Bindings *bindings, const char *name);

/* The node for the parameter named origin.id: a constant if a weight file has it, else an input. Extents may be
 * UNKNOWN_EXTENT, and so may the rank. NULL after a diagnostic. */
Node *bind_parameter(Context *context, Graph *graph, Bindings *bindings, Type declared, Origin origin);

/* After the last parameter: refuses a file or a shape that matched nothing. */
bool bindings_check_matched(Context *context, const Bindings *bindings, const Graph *graph);

/* Whether a user's tensor may stand for one of that dtype: floats may be rounded, but integers must keep their values.
 */
bool tensor_converts_to(const Tensor *tensor, Dtype dtype);

/* Notes that show the first few names, for when none matched. Both return false. */
bool note_input_names(Context *context, const Graph *graph);
bool note_tensor_names(Context *context, const TensorFile *file);

#endif
