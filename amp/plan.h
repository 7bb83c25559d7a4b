/* plan.h - what the search chooses among: units of calls that are widened together, and the policy for a choice. */
#ifndef AMPC_AMP_PLAN_H
#define AMPC_AMP_PLAN_H

#include "amp/probe.h"
#include "amp/rewrite.h"

/* A call that the rewrite would narrow, with the few after it that only follow it: a convolution, its bias and its
 * activation. They become one kernel, so widening them apart would gain nothing. */
typedef struct {
    int call_count;
    int64_t weights, activations; /* elements */
} Unit;

typedef struct {
    const Graph *source;
    RewriteOptions options;
    int *unit_of; /* by the source's index; negative for a node in none */
    Unit *units;
    int unit_count, overflow_count;
} Plans;

/* Calls that `ranges` shows to overflow the 16-bit type are wide in every plan. It may be NULL. NULL after a
 * diagnostic. */
Plans *plans_create(Context *context, const Graph *source, const RewriteOptions *options, const Observation *ranges);

/* The options' own policy, changed so that just the units marked in `wide` return to float32. */
Policy *plan_policy(Context *context, const Plans *plans, const bool *wide);
Graph *plan_graph(Context *context, const Plans *plans, const bool *wide);

#endif
