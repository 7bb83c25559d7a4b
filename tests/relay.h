/* relay.h - graphs for unit tests, written as Relay text. */
#ifndef AMPC_TESTS_RELAY_H
#define AMPC_TESTS_RELAY_H

#include "ir/graph.h"
#include "tests/unit.h"

/* `def @main(parameters) { body }`, which must be valid. */
Graph *test_graph(Context *context, const char *parameters, const char *body);

/* The graph's calls in order, as in "cast:bfloat16 nn.dense:bfloat16". */
const char *test_calls(Context *context, const Graph *graph);

#endif
