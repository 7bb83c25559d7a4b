/* lower.h - lowering, which turns a graph's operators into primitives (see primitive.h). Constant folding and the
 * reference evaluator are the same lowering, applied to operands that are known. */
#ifndef AMPC_IR_LOWER_H
#define AMPC_IR_LOWER_H

#include "ir/length.h"

typedef struct {
    Primitive **primitives; /* operands first, and each region's together; the inputs, and those that are needed */
    int primitive_count;
    Primitive **outputs;
    int input_count, output_count;
    Lengths lengths;
} Lowered;

/* How a quantized operator takes its sums to the scale of its result, where the source format leaves that open. */
typedef enum { RESCALE_IN_INTEGERS, RESCALE_IN_FLOAT } RescaleMethod;

/* NULL after a diagnostic, if the graph computes in float64 or has a constant index that is out of range. */
Lowered *lower_graph_for(Context *context, const Graph *graph, RescaleMethod rescaling, bool is_reproducible);
Lowered *lower_graph(Context *context, const Graph *graph); /* with RESCALE_IN_INTEGERS, which suits any target */

/* The reference evaluator, which tests compare generated code with. It is slow, and simple enough to be trusted. Every
 * node is rounded to its type, even if it is relaxable. Returns a dense tensor for each output. */
const Tensor **evaluate_graph(Context *context, const Graph *graph, const Tensor *const *inputs);

/* The same for one of several consecutive calls. `state` has a place for each state.read, in order, which holds NULL
 * before the first call. */
const Tensor **evaluate_call(Context *context, const Graph *graph, const Tensor *const *inputs, const Tensor **state);

/* Returns the value of a node that depends only on constants, for importers, which need to know shapes early. The
 * tensor may not be dense. Returns NULL if the node depends on an input, or would take long to compute. */
const Tensor *evaluate_node(Context *context, const Node *node);

/* Replaces calls on constants by constants. A dequantized constant stays a call, and so does what is computed from it.
 */
Graph *fold_constants(Context *context, const Graph *graph);

#endif
