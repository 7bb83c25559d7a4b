/* operator.h - Relax's operators. Each is a row, whose function builds calls of ampc's own operators.
 *
 * A row's signature is that of TVM's Python function, with its defaults. The annotations say what an argument must be,
 * and are checked before the row's function runs, so that the getters below cannot fail. Only an argument whose default
 * is None may be None.
 *
 *   (none)   a tensor; a number takes the dtype of the call's first tensor
 *   scalar   a tensor; a number keeps its own dtype
 *   tensors  a tuple of tensors
 *   int, float, bool, str, dtype
 *   ints     a list of integers, or one
 *   sizes    the same, or a shape or a tensor that is known at compile time; it may hold run-time lengths
 *   any      whatever it is, it has no effect */
#ifndef AMPC_FRONTEND_RELAX_OPERATOR_H
#define AMPC_FRONTEND_RELAX_OPERATOR_H

#include "frontend/import_lengths.h"
#include "frontend/relax/syntax.h"

typedef struct {
    Literal literal; /* None for a tensor, and for sizes */
    Sizes sizes;
    bool is_none, is_list;
} Argument;

typedef struct {
    const struct RelaxOperator *row;
    const char *name; /* with its `R.` */
    const Function *signature;
    Argument *arguments;
    Node **inputs; /* the tensors among the arguments, in order; NULL for one that is None */
    int input_count;

    /* A function that gives a tuple adds its fields and returns any node. One that gives a shape sets it. */
    Node **fields;
    int field_count;
    Sizes shape;
} RelaxCall;

typedef struct RelaxOperator {
    const char *name;
    Node *(*build)(Importer *importer, RelaxCall *call);
    const char *signature;
    const char *op;   /* ampc's operator, if it has another name */
    bool needs_sizes; /* its function would take the bound of a run-time length for the size */
} RelaxOperator;

/* Each ends with an empty row. */
extern const RelaxOperator relax_elementwise[], relax_layers[], relax_reductions[], relax_shapes[], relax_indexing[];

const RelaxOperator *relax_operator_at(int index); /* NULL past the last */

bool relax_is_none(const RelaxCall *call, const char *name);
bool relax_is_list(const RelaxCall *call, const char *name); /* as it was written */
Literal relax_literal(const RelaxCall *call, const char *name);
int64_t relax_integer(const RelaxCall *call, const char *name); /* also a bool; 0 for None */
double relax_real(const RelaxCall *call, const char *name);
bool relax_string_is(const RelaxCall *call, const char *name, const char *text);
Dtype relax_dtype(const RelaxCall *call, const char *name, Dtype if_none);
Sizes relax_sizes(const RelaxCall *call, const char *name);

/* These fail with a diagnostic. The first gives an axis that is not negative, and the second a bit for each axis. */
bool relax_axis(Importer *importer, int64_t given, int rank, int *axis);
bool relax_axis_bits(Importer *importer, Literal given, int rank, unsigned *bits);

/* The sizes as a list, unless one holds a run-time length, which is then recorded as unsupported. */
bool relax_fixed_sizes(Importer *importer, const RelaxCall *call, const char *name, Literal *list);

/* Calls the row's operator of ampc on the call's inputs. It gets those arguments for which it has attributes of the
 * same names, and `changed`, which may be NULL, overrides them. */
Node *relax_forward(Importer *importer, RelaxCall *call, const Attribute *changed);
Node *relax_same(Importer *importer, RelaxCall *call); /* with no change */

Node *relax_add_field(Importer *importer, RelaxCall *call, Node *field);

#endif
