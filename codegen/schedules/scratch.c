/* scratch.c - give a buffer to each kernel whose schedule needs memory to work in. */
#include "codegen/schedules/scheduler.h"
#include "codegen/schedules/tiling.h"
#include "support/integer.h"

/* Taking memory over from another core's cache is slow. So the kernels that run on several threads share one scratch,
 * in which each worker always has the same place. It lives as long as any of them, so it is given up as soon as a
 * convolution, product or pool has to save memory. */
static bool may_share_scratch(const Scheduler *scheduler) {
    for (int i = 0; i < scheduler->kernel_count; i++)
        if (scheduler->kernels[i].thrift && kernel_has_window(&scheduler->kernels[i].kernel)) return false;
    return true;
}

static const Buffer *new_scratch(Context *context, const ScheduledKernel *scheduled) {
    int64_t bytes = scheduled->schedule.workers * scheduled->schedule.scratch_bytes;
    return buffer_create(context, BUFFER_WORKSPACE, DTYPE_UINT8, bytes, scheduled->kernel.node);
}

/* The source's expression gains a store into scratch, which is where the tiles then read. So many groups are staged
 * side by side. */
static void add_staging(Context *context, Kernel *kernel, const ContractSchedule *schedule, int64_t groups) {
    const Multiplication *multiplication = &schedule->multiplication;
    Dtype dtype = staged_dtype(kernel, multiplication);
    Access block = {buffer_create(context, BUFFER_SCRATCH, dtype, 0, kernel->node)};
    block.strides[channel_axis(kernel)] = 1;
    int64_t stride = groups * padded_channels(kernel, multiplication);
    for (int axis = kernel->window.rank - 1; axis >= 0; axis--) {
        block.strides[axis] = stride;
        stride = capped_size((double)stride * (double)block_reach(kernel, schedule, axis));
    }
    Expression *source = &kernel->window.source;
    const Term *value = term_convert(context, expression_root(source), dtype_widened(dtype));
    if (multiplication->source_offset) {
        Scalar offset = {.integer = multiplication->source_offset};
        value = term_binary(context, SCALAR_ADD, value, term_number(context, dtype, offset));
        kernel->window.padding.integer += offset.integer;
    }
    *source = expression_create(context, term_store(context, &block, value), &source->space);
}

void allot_scratch(Scheduler *scheduler) {
    int64_t most = 0;
    for (int i = 0; i < scheduler->kernel_count; i++)
        most = maximum(most, scheduler->kernels[i].schedule.scratch_bytes);
    bool may_share = may_share_scratch(scheduler);
    const Buffer *shared = NULL;
    for (int i = 0; i < scheduler->kernel_count; i++) {
        ScheduledKernel *scheduled = &scheduler->kernels[i];
        Schedule *schedule = &scheduled->schedule;
        if (!schedule->scratch_bytes) continue;
        scheduled->scratch_used = schedule->workers * schedule->scratch_bytes;
        bool shares = may_share && schedule->workers > 1;
        if (shares) {
            schedule->scratch_bytes = most;
            if (!shared) shared = new_scratch(scheduler->context, scheduled);
        }
        scheduled->scratch = shares ? shared : new_scratch(scheduler->context, scheduled);
        if (schedule->method == METHOD_CONTRACT && schedule->contract.staged)
            add_staging(scheduler->context, &scheduled->kernel, &schedule->contract, 1);
        if (schedule->method == METHOD_NARROW)
            add_staging(scheduler->context, &scheduled->kernel, &schedule->narrow.blocks,
                        schedule->narrow.order.groups);
    }
}
