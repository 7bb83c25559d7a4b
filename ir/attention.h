/* attention.h - keep a product from copying a key-value cache. */
#ifndef AMPC_IR_ATTENTION_H
#define AMPC_IR_ATTENTION_H

#include "ir/graph.h"

/* For simplify_graph: the copy of an nn.batch_matmul whose right side is read where it lies, or NULL if that would
 * change nothing. The copy may have several matrices on the left for each on the right, which only lowering allows. */
Node *read_cache_in_place(Context *context, Graph *graph, const Node *matmul, Node *const *copies,
                          bool is_reproducible);

#endif
