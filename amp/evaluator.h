/* evaluator.h - how the measures and the search run a graph, without knowing that a compiler does it. */
#ifndef AMPC_AMP_EVALUATOR_H
#define AMPC_AMP_EVALUATOR_H

#include "ir/graph.h"

typedef struct Evaluator {
    void *state;
    int64_t sample_count;

    /* Makes a graph ready to run, for as long as the context lasts. NULL after a diagnostic. */
    void *(*load)(Context *context, void *state, const Graph *graph);

    /* One sample's outputs, which the program's next run overwrites. */
    const Tensor *const *(*run)(void *state, void *program, int64_t sample);

    /* Whether the graph meets the other budgets; if not, the context has the reason. NULL if there are none. */
    bool (*fits)(Context *context, void *state, const Graph *graph);

    void (*progress)(void *state, const char *activity, int64_t done, int64_t total);

    /* As `load`, for a graph that may be shipped, whose code the other budgets shape. NULL if `load` serves. */
    void *(*load_shipped)(Context *context, void *state, const Graph *graph);
} Evaluator;

#endif
