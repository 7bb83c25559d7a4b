/* search.h - find the policy that meets an error bound with the most bytes left in 16 bits. */
#ifndef AMPC_AMP_SEARCH_H
#define AMPC_AMP_SEARCH_H

#include "amp/evaluator.h"
#include "amp/rewrite.h"

typedef struct {
    Policy *policy; /* with its precision, but no hash */
    Graph *graph;   /* rewritten under it */
    double error;   /* as the evaluator measured on that graph */
    int widened_calls;
    int64_t narrow_weights, weights; /* elements of float constants */
    int trials;
} Tuning;

/* The search chooses the 16-bit type if options->narrow is DTYPE_NONE, and starts from options->policy if there is
 * one. `source` is folded. NULL after a diagnostic, which gives the best error reached if none was good enough. */
Tuning *search_policy(Context *context, const Evaluator *evaluator, const Graph *source, const RewriteOptions *options,
                      double max_error);

#endif
