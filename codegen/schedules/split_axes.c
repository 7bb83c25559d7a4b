/* split_axes.c - under --step-work, cut the last axis of a map, a reduction or a running sum into runs.
 * A schedule can divide such a kernel along every axis but the last, which its vectors walk. So if one line along that
 * is still too much for a step, it becomes two axes. */
#include "codegen/schedules/scheduler.h"
#include "codegen/schedules/work.h"
#include "support/integer.h"

static double work_of(const Scheduler *scheduler, const ScheduledKernel *scheduled) {
    Schedule schedule = choose_schedule(scheduler, scheduled);
    return unit_work(scheduler->target, &scheduled->kernel, &schedule);
}

static ScheduledKernel with_runs(Context *context, ScheduledKernel scheduled, int64_t run) {
    Expression *expressions[MAX_EXPRESSIONS];
    for (int i = kernel_editable_expressions(&scheduled.kernel, expressions) - 1; i >= 0; i--) {
        Type space = expressions[i]->space;
        space.shape[space.rank - 1] /= run;
        space.shape[space.rank++] = run;
        expression_reshape(context, expressions[i], &space); /* any strides allow a split */
    }
    return scheduled;
}

/* A reduction's result has one element along each axis that it sums over, so no sum is cut. */
static void split_kernel(const Scheduler *scheduler, ScheduledKernel *scheduled) {
    const Kernel *kernel = &scheduled->kernel;
    const Type *result = &kernel->result.space;
    if (!kernel_walks_rows(kernel) || kernel_has_lengths(kernel) || result->rank == MAX_RANK) return;
    int64_t extent = result->shape[result->rank - 1];
    double work = work_of(scheduler, scheduled);
    if (extent == 1 || !overruns_step(scheduler->options, work)) return;

    ScheduledKernel finest = with_runs(scheduler->context, *scheduled, 1);
    double each = work_of(scheduler, &finest), room = (double)(scheduler->options->step_work - DISPATCH_WORK);
    if (each >= work) return;
    int64_t run = largest_divisor(extent, minimum((int64_t)(room / each), extent / 2));
    *scheduled = with_runs(scheduler->context, *scheduled, run);
}

void split_axes(Scheduler *scheduler) {
    for (int i = 0; scheduler->options->step_work && i < scheduler->kernel_count; i++)
        split_kernel(scheduler, &scheduler->kernels[i]);
}
