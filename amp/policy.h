/* policy.h - the user's choice of precision classes and formats, by operator and by node, and its JSON file. */
#ifndef AMPC_AMP_POLICY_H
#define AMPC_AMP_POLICY_H

#include "amp/plan.h"
#include "ir/operator.h"
#include "support/name_table.h"

typedef struct {
    const char *name;
    PrecisionClass precision;
    const Formats *formats; /* if set, the rule names these in place of a class */
    const Calibration *calibration;
} PolicyRule;

/* Versions of the file. The second lets a rule name formats in place of a class. */
enum { POLICY_WITH_CLASSES = 1, POLICY_WITH_FORMATS = 2 };

typedef struct {
    const char *path;
    int version;
    Dtype precision; /* DTYPE_NONE if it names none */
    PolicyRule *operators, *nodes;
    int operator_count, node_count;
    const char *graph_hash;  /* or NULL */
    Range *interface_ranges; /* if any, --narrow-io means int8; see PortFormats */
    int interface_range_count;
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

/* Appends a rule for a node, and enters it in the policy's index. */
void policy_add_node(Context *context, Policy *policy, PolicyIndex *index, PolicyRule rule);

/* The class that the call's rule gives it, else its operator's own. */
PrecisionClass policy_class(const PolicyIndex *index, const Node *call);

/* The node's rule, else its family's, else its operator's, else NULL. */
const PolicyRule *policy_rule(const PolicyIndex *index, const Node *call);

/* NULL unless the call's rule names formats. */
const Formats *policy_formats(const PolicyIndex *index, const Node *call);

/* The policy may be NULL. */
bool policy_names_formats(const Policy *policy);
bool policy_multiplies_int8(const Policy *policy);

/* The policy under which plan_by_classes gives this plan again. It keeps the classes of `start`, which may be NULL. */
Policy *policy_from_plan(Context *context, const Graph *graph, const PrecisionPlan *plan, const Policy *start);

/* Of structure alone, so that retraining keeps it. */
const char *graph_hash(Context *context, const Graph *graph);

#endif
