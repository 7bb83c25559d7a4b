/* scheduled.h - the back end's second stage: how each kernel runs on one target.
 * Scheduling works on copies of the first stage's kernels. It merges their axes, points them at packed weights, and
 * adds the kernels and buffers that its methods need. It does not say where in the workspace a buffer lies, nor when
 * each unit of work runs: that is the plan's job. */
#ifndef AMPC_CODEGEN_SCHEDULES_SCHEDULED_H
#define AMPC_CODEGEN_SCHEDULES_SCHEDULED_H

#include "codegen/codegen.h"
#include "codegen/schedules/pack.h"
#include "codegen/schedules/schedule.h"

/* How much speed a kernel gives up to save memory. Each level includes those before it. */
typedef enum {
    THRIFT_NONE,
    THRIFT_SMALL_BLOCKS, /* no joins, no Winograd, and blocks that need little scratch */
    THRIFT_CHAINS,       /* it may join a chain (plan/chain.h) */
    THRIFT_LEAST,        /* no scratch that it can do without; and the whole batch, which a chain may cut by samples */
    THRIFT_COUNT
} Thrift;

/* Which kernels touch a buffer. They are named by their positions in the program. */
typedef struct {
    const Buffer *buffer;
    int number; /* from 0, so that the plan can keep a table of buffers */
    int first_kernel, last_kernel;
    int writers, readers; /* how many stores and loads they have of it */
} BufferUse;

/* A pointer that a kernel's function is called with: one for its scratch, one for the run-time lengths if its loops
 * follow any, and one for each load and store. */
typedef struct {
    const BufferUse *use;
    const Expression *expression; /* NULL for the scratch */
    const Term *term;
} Argument;

typedef struct {
    Kernel kernel;
    const Kernel *origin; /* the first stage's kernel that this one is, or was added for */
    Thrift thrift;
    const PanelShape *shared_panels; /* NULL unless other kernels read its weights too, and all agreed on this */
    const PanelFormat *adopted;      /* NULL, or that in which a better variant has stored them */
    Schedule schedule;
    const Region *region; /* its origin's, or a repeat over the samples of a batch */
    int joined;           /* how many of the first stage's kernels after its origin were joined to it */

    struct Bundle *bundle; /* NULL, or the one that it is a member of; or with METHOD_BUNDLE, that it runs */
    bool takes_block;      /* of a member: it runs on each block of rows, and not once for each head */

    const Buffer *scratch;     /* NULL, or the bytes for all its workers; other kernels may share it */
    int64_t scratch_used;      /* how many of those it needs itself */
    const Argument *arguments; /* the scratch comes first, and the result's last store last */
    int argument_count;
} ScheduledKernel;

typedef struct {
    const KernelProgram *source;
    const Target *target;
    const ScheduledKernel *kernels; /* in the order in which they run */
    int kernel_count;
    int buffer_count;
    int offloaded_count;
    int64_t macs;
    PackedWeights weights;
} ScheduledProgram;

/* `thrifts` has an entry for each of the source's kernels; NULL stands for THRIFT_NONE throughout. */
const ScheduledProgram *schedule_program(Context *context, const KernelProgram *source, const CodegenOptions *options,
                                         const Thrift *thrifts);

void scheduled_print(Text *text, const ScheduledProgram *program);
const char *argument_name(Context *context, const Argument *argument); /* of its buffer, in that text */

/* False after a diagnostic. As slow as kernels_verify, and for the same use. */
bool scheduled_verify(Context *context, const ScheduledProgram *program);

/* Whether its weights were packed, at compile time or by earlier kernels, and so have no plain strides. */
bool scheduled_reads_panels(const ScheduledKernel *scheduled);

const Argument *scheduled_output(const ScheduledKernel *scheduled); /* its last store; it may have others */
bool argument_is_stored(const Argument *argument);
bool argument_is_written(const Argument *argument);    /* a store, or the scratch */
const Drift *argument_drift(const Argument *argument); /* from one call to the next */

/* Whether the store writes only elements that the load has just read, and that it does not read again. The two may be
 * of different buffers, which are then taken to start at one address. */
bool arguments_in_step(const ScheduledKernel *scheduled, const Argument *load, const Argument *store);

/* The members of a bundle, or else the kernel itself. */
const ScheduledKernel *scheduled_parts(const ScheduledKernel *scheduled, int *count);
int64_t scheduled_heads(const ScheduledKernel *scheduled); /* how often each of those runs in one call */
bool scheduled_has_lengths(const ScheduledKernel *scheduled);
bool scheduled_has_slabs(const ScheduledKernel *scheduled); /* false if its units go head by head, and not row by row */

/* One line for reports, such as "contract (1024, 1, 16) of 3x3x16, tile 8x1". */
const char *scheduled_summary(Context *context, const ScheduledKernel *scheduled);

/* A kernel that copies within one buffer, front to back. Each of its `units` moves `grain` elements. */
const ScheduledKernel *scheduled_slide(Context *context, const BufferUse *use, int64_t units, int64_t grain);

#endif
