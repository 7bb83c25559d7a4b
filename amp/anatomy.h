/* anatomy.h - what each call of a graph costs, and which of its values reach memory.
 * Only a value in memory gains from 16 bits, and only there is it rounded: the back end keeps the others in float32
 * registers. This predicts the back end's fusion from the graph alone, which it can since fusion ignores the target.
 * A wrong guess makes a plan larger or a measurement more cautious. */
#ifndef AMPC_AMP_ANATOMY_H
#define AMPC_AMP_ANATOMY_H

#include "amp/plan.h"

typedef enum {
    ROLE_NONE,    /* a parameter, or anything computed from constants */
    ROLE_MAP,     /* each result comes from the same place in the operands, so it joins a neighbour's kernel */
    ROLE_LOOKUP,  /* see is_lookup */
    ROLE_VIEW,    /* the same elements in another shape or order */
    ROLE_COPY,    /* other movement, such as concatenation and padding */
    ROLE_PRODUCT, /* a convolution or a matrix product */
    ROLE_OTHER    /* pools, reductions, norms... */
} Role;

typedef struct {
    Role role;
    int64_t macs;        /* each time that it runs */
    double turns;        /* how often that is, in one run of the model */
    int64_t weights;     /* elements of its constant operands, for a product or a lookup */
    bool sums_channels;  /* false for a depthwise product, which has no use for a dot instruction */
    bool suits_winograd; /* a convolution of many channels that a host does in under a third of the products */

    /* Moving data does not change it, so the values that views and copies join are one tensor with one format.
     * `tensor` is the index of the first of them, and `stored` says whether any of them reaches memory. */
    int tensor;
    bool stored;
} Part;

typedef struct {
    const Graph *graph;
    Part *parts;                   /* by index */
    bool has_state, may_never_end; /* the second: only the data ends one of its loops */
    double macs;
    double work; /* of one run, in multiply-adds, with the other operators and memory traffic counted in */
} Anatomy;

const Anatomy *anatomy_create(Context *context, const Graph *graph);

bool role_moves(Role role);

#endif
