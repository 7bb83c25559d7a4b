/* repack.c - copy the right side of a product of two activations, as in attention, into panels at run time.
 * They are the panels that pack.c makes of constants, so the same tiles read them, dot instructions included. */
#include "codegen/schedules/scheduler.h"
#include "codegen/schedules/tiling.h"
#include "support/integer.h"

/* The axes of a copy. */
enum { GROUP, PANEL, STEP, WITHIN_STEP, COLUMN, RANK };

/* Panels of one width, from `first_column` on. */
typedef struct {
    Scheduler *scheduler;
    const ScheduledKernel *product;
    const Buffer *buffer;
    int64_t first_column, panels, columns;
} Run;

static int64_t depth_of(const ScheduledKernel *product) {
    return padded_channels(&product->kernel, &product->schedule.contract.multiplication);
}

static int64_t group_elements(const Target *target, const ScheduledKernel *product) {
    return round_up(kernel_columns(&product->kernel), target->lanes) * depth_of(product);
}

/* Fills so many steps from a channel on, with `channels` in each. Channels past the last are zeros. */
static void copy_steps(const Run *run, int64_t first, int64_t steps, int64_t channels) {
    Scheduler *scheduler = run->scheduler;
    Context *context = scheduler->context;
    const Kernel *kernel = &run->product->kernel;
    if (!run->panels || !run->columns || !steps || !channels) return;
    int64_t step = step_channels(&run->product->schedule.contract.multiplication), depth = depth_of(run->product);
    int64_t width = round_up(run->columns, scheduler->target->lanes);
    Access to = {run->buffer,
                 run->first_column * depth + (first - first % step) * width + first % step,
                 {group_elements(scheduler->target, run->product), width * depth, width * step, 1, step}};

    const Access *weights = &kernel_weights_load(kernel)->access;
    int64_t across = weights->strides[1], down = weights->strides[kernel->window.weights.space.rank - 1];
    Access from = {weights->buffer,
                   weights->offset + run->first_column * across + first * down,
                   {weights->strides[0], run->columns * across, step * down, down, across},
                   weights->drift};
    Dtype dtype = dtype_widened(run->buffer->dtype);
    const Term *value = first < kernel_channels(kernel) ? term_convert(context, term_load(context, &from), dtype)
                                                        : term_number(context, dtype, (Scalar){0});

    Type space = {.rank = RANK, .shape = {kernel_groups(kernel), run->panels, steps, channels, run->columns}};
    Expression copy = expression_create(context, term_store(context, &to, value), &space);
    /* If the source's columns are not adjacent, the copy goes along each column in turn. The reads are then
     * consecutive, and the scattered writes stay within one panel, which fits in the cache. */
    if (across != 1) expression_transpose(context, &copy, (int[]){GROUP, PANEL, COLUMN, WITHIN_STEP, STEP});
    for (int axis = RANK - 2; axis >= 0; axis--) expression_merge(context, &copy, axis);
    ScheduledKernel helper = helper_kernel(run->product, (Kernel){KERNEL_MAP, kernel->node, copy});
    helper.schedule = choose_schedule(scheduler, &helper);
    scheduler_append(scheduler, helper);
}

static void copy_run(const Run *run) {
    int64_t step = step_channels(&run->product->schedule.contract.multiplication);
    int64_t channels = kernel_channels(&run->product->kernel), rest = channels % step;
    copy_steps(run, 0, channels / step, step);
    copy_steps(run, channels - rest, 1, rest);
    int64_t filled = round_up(channels, step);
    copy_steps(run, channels, 1, filled - channels);
    copy_steps(run, filled, (depth_of(run->product) - filled) / step, step);
}

/* The columns that pad the last panel are left as they were: their sums are never stored. */
static void repack(Scheduler *scheduler, ScheduledKernel *product) {
    const Target *target = scheduler->target;
    Kernel *kernel = &product->kernel;
    const ContractSchedule *schedule = &product->schedule.contract;
    int64_t columns = kernel_columns(kernel), width = schedule->vectors * target->lanes;
    const Buffer *buffer = buffer_create(scheduler->context, BUFFER_WORKSPACE, panel_dtype(target, kernel, schedule),
                                         kernel_groups(kernel) * group_elements(target, product), kernel->node);
    copy_run(&(Run){scheduler, product, buffer, 0, columns / width, width});
    copy_run(&(Run){scheduler, product, buffer, columns - columns % width, 1, columns % width});

    Access *weights = &expression_edit(scheduler->context, &kernel->window.weights)->access;
    *weights = (Access){buffer, .strides = {group_elements(target, product), depth_of(product)}};
    weights->strides[kernel->window.weights.space.rank - 1] = 1;
}

static void expand(Scheduler *scheduler, ScheduledKernel scheduled) {
    if (scheduled.schedule.method == METHOD_CONTRACT && scheduled.schedule.contract.repacked)
        repack(scheduler, &scheduled);
    scheduler_append(scheduler, scheduled);
}

void repack_operands(Scheduler *scheduler) {
    scheduler_expand(scheduler, expand);
}
