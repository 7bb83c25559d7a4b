/* print.h - a graph as Relay text in TVM's layout, with its constants in a #[metadata] section. */
#ifndef AMPC_IR_PRINT_H
#define AMPC_IR_PRINT_H

#include "ir/graph.h"

Bytes graph_print(Context *context, const Graph *graph, bool with_metadata);

#endif
