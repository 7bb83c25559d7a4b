/* plan.h - the back end's third stage, the placed program: when each unit of work runs, and where each buffer lies.
 * It reads a scheduled program and changes nothing in it, so a search can try many plans for one.
 *
 * Execution is a tree of steps. Its leaves are calls of kernels, and the other steps repeat their bodies or skip them.
 * The calls are also one list, in the order in which the tree has them, and the life of a buffer is a range of that
 * list. */
#ifndef AMPC_CODEGEN_PLAN_PLAN_H
#define AMPC_CODEGEN_PLAN_PLAN_H

#include "codegen/schedules/scheduled.h"
#include "support/text.h"

/* Where a kernel may stop if its first axis has a run-time extent. It runs the first ceil(rows / slab_rows) *
 * slab_units of its units. */
typedef struct {
    const Extent *rows; /* NULL if they are all needed */
    int64_t slab_rows, slab_units;
} UnitLimit;

/* One call of a kernel, for the units of a range that lie below the limit. */
typedef struct {
    const ScheduledKernel *kernel;
    int64_t begin, end;
    const int64_t *shifts; /* NULL, or for each argument how many elements to move its pointer back */
    UnitLimit limit;
    const Region *region;
} KernelCall;

typedef enum { STEP_CALLS, STEP_REPEAT, STEP_WHILE, STEP_IF } StepKind;

typedef struct Step {
    StepKind kind;
    int first_call, end_call; /* the range of the calls in it and in its body */
    struct Step *next;        /* in its list */

    /* For all but STEP_CALLS, which stands for its calls one after the other. */
    const Region *region;
    struct Step *body;
    const BufferUse *condition; /* NULL for a repeat */
} Step;

/* The place of a buffer in the workspace or in the state. */
typedef struct Home {
    const Buffer *buffer;
    const Node *writer; /* the operator of the first kernel that touches it */
    struct Home *alias; /* NULL, or the one whose bytes it uses; the fields below are then not its own to set */
    int64_t bytes, offset;
    int first_call, last_call;
    const char *role; /* as in BufferFacts */
    int bank;
} Home;

typedef struct Plan {
    Context *context;
    const ScheduledProgram *scheduled;
    const struct Chain *chains; /* as place_program was given them */
    KernelCall *calls;
    int call_count;
    Step *run;      /* the list of steps of one run of the model */
    Step *reset;    /* NULL, or the step that gives the state its first values; its calls are the last */
    Home *homes;    /* by BufferUse.number */
    Home **tenants; /* those with bytes of their own in the workspace, in the order of their first calls */
    int tenant_count;
    int64_t workspace_bytes, state_bytes;
    const int64_t *bytes_in_use; /* of the workspace, during each call */
    int busiest_call;            /* during which that is the most */
    const Bank *banks;           /* NULL unless the plan was spread over some; see banks.h */
    BankFacts bank_facts[MOST_BANKS];
    int bank_count;
} Plan;

/* Consecutive kernels that take turns, each running a band of its rows; see chain.h. */
typedef struct Chain {
    int first, last; /* kernels */
    int64_t bands;   /* that each is cut into, at most */
    /* A kernel runs just the rows that a later one is waiting for, and not a whole band. That takes fewer calls, and
     * leaves the rows less time to fall out of the cache. */
    bool is_on_demand;
} Chain;

/* `chains` holds each chain at the index of its first kernel. Other kernels run whole, as all do if it is NULL. */
const Plan *place_program(Context *context, const ScheduledProgram *scheduled, const Chain *chains);

/* In bytes from the start of the workspace, the state, the weights, the input or the output that the buffer is in. */
int64_t plan_offset(const Plan *plan, const BufferUse *use);

/* The same for the pointer that an argument is given, in the first turn of any loop. */
int64_t plan_argument_offset(const Plan *plan, const KernelCall *call, int slot);

/* The position of a call's kernel in the program. A slide counts as the kernel whose lines it moves. */
int plan_kernel_position(const Plan *plan, const KernelCall *call);

/* The number of calls that belong to a run of the model. They come first in the list, and those of the reset after
 * them. */
int plan_run_calls(const Plan *plan);

/* The buffer whose bytes one of a kernel's arguments is stored in when the kernel runs whole, or NULL. */
const BufferUse *overwritten_buffer(const ScheduledProgram *scheduled, int position, const Argument *wanted);

void plan_print(Text *text, const Plan *plan);

/* Checks that every access is in bounds and that every read finds what was written. It works that out from the calls
 * and the offsets alone, so it does not rely on the recorded lifetimes. False after a diagnostic. */
bool plan_verify(Context *context, const Plan *plan);

#endif
