/* bundle.h - kernels that run as one, a few rows at a time, so that what passes between them stays in the cache.
 *
 * Attention is two products with a softmax between them, and a layer norm is two reductions and a map. In both, each
 * kernel works on *lines*, such as the scores of one query, and needs of the kernels before it only the same line.
 * Such kernels are the *members* of a bundle. The lines are numbered by a *row*, such as the query, and a *head*, which
 * stands for all other axes. A unit of the bundle is one *block* of rows of one head, and runs every member on it.
 *
 * A member is an ordinary kernel with an ordinary schedule and function. It is cut down to one head, and its accesses
 * drift from head to head as they would in a repeat. The tensors that only members touch are *private*. They lie in the
 * worker's scratch, with room for one block, and members are handed a pointer to where the first row would be.
 * So attention never stores its scores, and yet computes each value exactly as the separate kernels would.
 *
 * bundle_find.c finds the members, bundle_cut.c cuts them down, and bundle_close.c makes one kernel of them once they
 * have their schedules. emitters/bundle.c writes the loops that call them. */
#ifndef AMPC_CODEGEN_SCHEDULES_BUNDLE_H
#define AMPC_CODEGEN_SCHEDULES_BUNDLE_H

#include "codegen/schedules/scheduled.h"
#include "support/name_table.h"

enum { MOST_OUTER_AXES = 6, MOST_MEMBERS = 16 };

typedef struct {
    const Buffer *buffer;
    int64_t row_bytes; /* 0 if it has no rows, as the panels of a head have not */
    int64_t offset;    /* in a worker's scratch */
} Private;

typedef struct Bundle {
    bool is_attention;
    int workers;
    int64_t block_rows;

    /* The axes that number the heads, and for each a repeat that exists only for accesses to drift with. */
    Type heads;
    const Region *repeats[MOST_OUTER_AXES];

    /* Those that do not take a block copy a head's keys or values into panels, ahead of its first block. */
    ScheduledKernel *members;
    int member_count;
    Private *privates;
    int private_count;
    int64_t members_scratch; /* the offset of the scratch that they take turns with */
} Bundle;

const Private *bundle_private(const Bundle *bundle, const Buffer *buffer); /* NULL if it is not private */

/* The rest serves the passes that make bundles. */

/* Where an axis of the bundle lies in a member's space: one step along it is `step` along the member's `axis`. */
typedef struct {
    int axis;
    int64_t step;
} Place;

/* The line is the last axis of each of its expressions. */
typedef struct {
    Kernel kernel;
    int position; /* among the scheduler's kernels */
    Place places[MOST_OUTER_AXES];
} Candidate;

/* Kernels that can be bundled. Those that lie between them and are no members can run ahead of all. */
typedef struct {
    Type outer; /* the axes that number the lines, each of which is all or part of one axis of every member */
    Candidate members[MOST_MEMBERS];
    int count;
    /* If it has a result, the last member is new. It computes what was the source of the product after it, and this is
     * that product, which now only loads its source. */
    Kernel relieved;
} Stretch;

/* The longest from the kernel at `first`. It has fewer than two members if there is none. */
void find_stretch(Context *context, const ScheduledKernel *kernels, int kernel_count, int first, Stretch *stretch);

bool stretch_is_attention(const Stretch *stretch);

int64_t stride_at(const Access *access, Place place);
Place place_in_weights(const Kernel *product, Place place); /* from that in its source and its result */

/* Leaves the axis its `inner` lowest positions, and makes a new axis of the rest. False if it cannot. */
bool split_outer(Context *context, Stretch *stretch, int axis, int64_t inner);

/* A copy that attention can do without, as it serves only one of its loads or stores. */
typedef struct {
    Expression copy; /* written as if it stored to the members' side */
    int position;
} Bypass;

bool moves_whole_rows(const Kernel *kernel); /* whether it is such a copy, of whatever tensors */

/* Also splits the stretch's axes to suit them. Returns their number. */
int find_bypasses(Context *context, const ScheduledKernel *kernels, const NameTable *uses, Stretch *stretch,
                  Bypass **bypasses);

/* For members that have been cut. Returns whether the copy can now go. */
bool take_bypass(Context *context, const Bypass *bypass, ScheduledKernel *members, int member_count);

#endif
