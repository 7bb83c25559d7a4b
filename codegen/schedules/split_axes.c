/* split_axes.c - under --step-work, give a map or a reduction more and smaller units.
 * Their units are rows of the first axis, which may be few and long, as the planes of an image are. The longest axis
 * that is not summed over is then cut into runs, and the runs become a new first axis. */
#include "codegen/schedules/scheduler.h"
#include "codegen/schedules/work.h"
#include "support/integer.h"

static double work_of(const Scheduler *scheduler, const ScheduledKernel *scheduled) {
    Schedule schedule = choose_schedule(scheduler, scheduled);
    return unit_work(scheduler->target, &scheduled->kernel, &schedule);
}

/* A reduction's result has one element along each axis that it sums over. */
static int longest_axis(const Type *result) {
    int longest = 0;
    for (int axis = 1; axis < result->rank; axis++)
        if (result->shape[axis] > result->shape[longest]) longest = axis;
    return longest;
}

static void split_expression(Context *context, Expression *expression, int axis, int64_t run) {
    Type space = expression->space;
    int order[MAX_RANK] = {axis};
    for (int later = space.rank++; later > axis; later--) space.shape[later] = space.shape[later - 1];
    space.shape[axis] /= run;
    space.shape[axis + 1] = run;
    for (int i = 1; i < space.rank; i++) order[i] = i > axis ? i : i - 1;
    expression_reshape(context, expression, &space); /* any strides allow a split */
    expression_transpose(context, expression, order);
}

static ScheduledKernel with_runs(Context *context, ScheduledKernel scheduled, int axis, int64_t run) {
    Expression *expressions[MAX_EXPRESSIONS];
    for (int i = kernel_editable_expressions(&scheduled.kernel, expressions) - 1; i >= 0; i--)
        split_expression(context, expressions[i], axis, run);
    return scheduled;
}

static void split_kernel(const Scheduler *scheduler, ScheduledKernel *scheduled) {
    const Kernel *kernel = &scheduled->kernel;
    const Type *result = &kernel->result.space;
    if (kernel->kind != KERNEL_MAP && kernel->kind != KERNEL_REDUCE) return;
    double work = work_of(scheduler, scheduled);
    int axis = longest_axis(result);
    int64_t extent = result->shape[axis];
    if (!overruns_step(scheduler->options, work) || kernel_has_lengths(kernel) || result->rank == MAX_RANK ||
        extent == 1)
        return;

    ScheduledKernel finest = with_runs(scheduler->context, *scheduled, axis, 1);
    double each = work_of(scheduler, &finest), room = (double)(scheduler->options->step_work - DISPATCH_WORK);
    if (each >= work) return;
    int64_t run = largest_divisor(extent, minimum((int64_t)(room / each), extent / 2));
    *scheduled = with_runs(scheduler->context, *scheduled, axis, run);
}

void split_axes(Scheduler *scheduler) {
    for (int i = 0; scheduler->options->step_work && i < scheduler->kernel_count; i++)
        split_kernel(scheduler, &scheduler->kernels[i]);
}
