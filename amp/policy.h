/* policy.h - the user's choice of precision classes, by operator and by node, and its JSON file. */
#ifndef AMPC_AMP_POLICY_H
#define AMPC_AMP_POLICY_H

#include "ir/operator.h"
#include "support/name_table.h"

typedef struct {
    const char *name;
    PrecisionClass precision;
} PolicyRule;

typedef struct {
    const char *path;
    Dtype precision; /* DTYPE_NONE if it names none */
    PolicyRule *operators, *nodes;
    int operator_count, node_count;
    const char *graph_hash; /* or NULL */
} Policy;

/* "bf16", "fp16" and "fp32", as flags and policies spell them. */
const char *precision_name(Dtype dtype);

/* NULL after a diagnostic. */
Policy *policy_parse(Context *context, const char *path, Bytes json);
Bytes policy_print(Context *context, const Policy *policy);

/* Refuses a policy made for another graph or with an unknown node. Takes the graph as read, before folding. */
bool policy_check(Context *context, const Policy *policy, const Graph *graph);

typedef struct {
    NameTable operators, nodes;
} PolicyIndex;

PolicyIndex policy_index(Context *context, const Policy *policy); /* the policy may be NULL */

/* The node's rule, else its family's, else its operator's, else the operator's own class. */
PrecisionClass policy_class(const PolicyIndex *index, const Node *call);

/* Of structure alone, so that retraining keeps it. */
const char *graph_hash(Context *context, const Graph *graph);

#endif
