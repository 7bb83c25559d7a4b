/* simplify.h - rewrites that need operators' own attributes, and so must come before lowering. */
#ifndef AMPC_IR_SIMPLIFY_H
#define AMPC_IR_SIMPLIFY_H

#include "ir/graph.h"

/* Makes a pad with zeros part of the convolution that reads it, makes one repeat of several, and spares attention
 * its copies (attention.h). The result may hold nodes that nothing needs. */
const Graph *simplify_graph(Context *context, const Graph *graph, bool is_reproducible);

#endif
