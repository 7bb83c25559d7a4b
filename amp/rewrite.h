/* rewrite.h - give each operator a precision, and cast between them. */
#ifndef AMPC_AMP_REWRITE_H
#define AMPC_AMP_REWRITE_H

#include "amp/policy.h"

typedef struct {
    Dtype narrow;      /* float32 turns the rewrite off */
    bool wide_results; /* ALWAYS operators give float32 */
    bool weights_only;
    bool narrow_io;
    const Policy *policy; /* or NULL */
} RewriteOptions;

/* Expects folded constants. Every call of the source has its `reason` in the result. NULL after a diagnostic. */
Graph *rewrite_precision(Context *context, const Graph *graph, const RewriteOptions *options);

/* For each call of the source, by its index, the call that it became. */
const Node **rewritten_calls(Context *context, const Graph *source, const Graph *rewritten);

bool rewrite_added(const Node *node);                            /* a cast that is not the source's */
bool rewrite_changed(const Node *source, const Node *rewritten); /* its operands or weights are now 16-bit */

#endif
