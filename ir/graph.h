/* graph.h - a model, as one flat list of typed nodes in which every node comes after its operands.
 * A node is one tensor: a parameter, a constant or the result of an operator's call. The graph has no functions and no
 * tuples, because the readers remove them. A call that takes a tuple has the tuple's fields as its operands. A call
 * that gives a tuple becomes one node for each field, and those nodes differ only in `field`.
 * A pass never changes the graph that it reads, but builds a new one. One graph can therefore be compiled many times,
 * with different settings. */
#ifndef AMPC_IR_GRAPH_H
#define AMPC_IR_GRAPH_H

#include "ir/attribute.h"
#include "ir/extent.h"
#include "ir/tensor.h"

enum { MAX_NODES = 200000 };

typedef enum { NODE_PARAMETER, NODE_CONSTANT, NODE_CALL } NodeKind;

/* Where in the model a node came from, for diagnostics, reports and policies. A node that a pass derives from another
 * gets the same origin. */
typedef struct {
    Span span;
    const char *id;     /* `%N`, else the node's name, else `#k`; a parameter's or weight's name, without `%` */
    const char *family; /* if the id had to be made distinct, what it was before; else NULL */
} Origin;

typedef struct Node {
    NodeKind kind;
    int index; /* in Graph.nodes */
    Type type;
    Origin origin;
    const struct Node *region; /* the marker that opens the loop or branch that it lies in: see ir/region.h */
    const Extents *extents;    /* kept out of the type, which type rules copy freely: see ir/length.h */

    /* Set if it was the mixed-precision rewrite, and not the model, that gave this node a 16-bit type. The type then
     * only says how the value may be stored, and the compiler is free to keep more precision. A relaxable constant
     * keeps its float32 data until it is packed or printed, so its data's dtype differs from the node's. */
    bool relaxable;
    const char *reason; /* why the rewrite gave a call its type; NULL on the casts that it added */

    /* Set by the rewrite on a product that may round its sums to float16, as a target does that is faster so. Only in
     * a trial (amp/trial.h) is there also a switch, in this process, which the code reads to see whether it should. */
    bool float16_sums;
    const bool *sums_switch;

    bool from_constants;    /* no parameter, state or region leads to it */
    bool from_integers;     /* a qnn.dequantize, or a call whose float operands all come from one, or are constants */
    const Tensor *constant; /* a float32 constant that was folded from a 16-bit one keeps its 16-bit data */

    const struct Operator *op;
    struct Node **operands;
    int operand_count;
    const Literal *attributes; /* one for each of the operator's definitions, in their order */
    int field;
} Node;

/* The tuples in which the model returns its outputs, as a tree. Each leaf stands for the next output in the list. */
typedef struct Nesting {
    bool is_tuple;
    int count;
    const struct Nesting *fields;
} Nesting;

typedef struct {
    Node *node;
    const char *name; /* NULL if the model gives none */
} Output;

typedef struct Graph {
    Node **nodes;
    int node_count;
    Node **inputs; /* the parameters, in order, used or not */
    int input_count;
    Output *outputs;
    int output_count;
    const Nesting *nesting; /* NULL: the one output, or a flat tuple of several */
} Graph;

/* The description of a call that is to be added to a graph. Attributes that are left out take their defaults.
 * Everything is copied, so it may be temporary. */
typedef struct {
    const struct Operator *op;
    Node *const *operands;
    int operand_count;
    const Attribute *attributes;
    int attribute_count;
    int field;
    Origin origin;
} Call;

/* Each of these adds a node after checking it, and returns NULL after a diagnostic. Given a NULL operand, it returns
 * NULL without another message, so a chain of calls needs only one test, at its end. */
Node *graph_parameter(Context *context, Graph *graph, Type type, Origin origin);
Node *graph_constant(Context *context, Graph *graph, const Tensor *tensor, Origin origin);
Node *graph_call(Context *context, Graph *graph, const Call *call);
Node *graph_cast(Context *context, Graph *graph, Node *operand, Dtype dtype, Origin origin);
void graph_output(Context *context, Graph *graph, Node *node, const char *name);

/* The model's name for an output, else `output0`, `output1`... */
const char *output_name(Context *context, const Graph *graph, int index);

/* Appends a copy of another graph's node, type unchanged, over new operands. */
Node *graph_copy_node(Context *context, Graph *graph, const Node *node, Node *const *operands);

/* The same, but the new operands are looked up in `copies`, which holds the new node for each old node's index. */
Node *graph_copy_mapped(Context *context, Graph *graph, const Node *node, Node *const *copies);
void graph_copy_outputs(Context *context, Graph *graph, const Graph *source, Node *const *copies);

/* The graph without the calls and constants that neither an output nor a state needs. */
Graph *graph_prune(Context *context, const Graph *graph);

/* Whether the node is a call of the operator with this name. */
bool node_calls(const Node *node, const char *name);

/* Whether two nodes are fields of one call. A frontend adds a call's fields in order, with nothing between. */
bool nodes_are_siblings(const Node *earlier, const Node *later);
/* Whether the node at `index` is a further field of the call before it. */
bool graph_continues_call(const Graph *graph, int index);

/* Prunes the graph and gives each call an id of its own. Every reader ends by calling this. */
Graph *graph_finish(Context *context, const Graph *graph);

/* The name must be one of the operator's. */
const Literal *node_attribute(const Node *node, const char *name);
void node_set_attribute(Context *context, Node *node, const char *name, Literal value); /* unchecked */
bool attribute_is_none(const Node *node, const char *name);
bool attribute_bool(const Node *node, const char *name);
int64_t attribute_integer(const Node *node, const char *name);
double attribute_real(const Node *node, const char *name);
const char *attribute_string(const Node *node, const char *name);
Dtype attribute_dtype(const Node *node, const char *name, Dtype if_unset);

/* Types every call again, and checks the regions. If a pass is at fault, the diagnostic names it. */
bool graph_verify(Context *context, const Graph *graph, const char *pass);

#endif
