/* work.c - count a kernel's operations. The counts are floats, since a product of extents may fit no integer. */
#include "codegen/schedules/work.h"

#include <math.h>

#include "codegen/schedules/bundle.h"
#include "support/integer.h"

enum {
    FUNCTION_WORK = 20,
    STAGING_WORK = 3, /* the conversion, offset and store that scratch.c adds to a source */
    ROUNDING_WORK = 8,
    SIFTING_WORK = 16 /* for each level of a heap */
};

static bool is_function(ScalarOp op) {
    return (op >= SCALAR_SQRT && op <= SCALAR_ERF) || op == SCALAR_DIVIDE || op == SCALAR_REMAINDER ||
           op == SCALAR_POWER;
}

/* At one point. */
static double expression_work(const Expression *expression) {
    double work = 0;
    for (const Term *term = expression->terms; term < expression->terms + expression->count; term++) {
        if (term->kind == TERM_NUMBER || term->kind == TERM_SUM || term->kind == TERM_BOTH) continue;
        work += term->kind == TERM_APPLY && is_function(term->op) ? FUNCTION_WORK : 1;
    }
    return work;
}

static double points(const Expression *expression) {
    double count = 1;
    for (int axis = 0; axis < expression->space.rank; axis++) count *= (double)expression->space.shape[axis];
    return count;
}

bool kernel_walks_rows(const Kernel *kernel) {
    if (kernel->kind == KERNEL_MAP) return !kernel_port_with_lengths(kernel);
    return kernel->kind == KERNEL_REDUCE || kernel->kind == KERNEL_SCAN;
}

/* Of a kernel whose units are rows of its first axis, or equal parts of those. */
static double points_in_unit(const Expression *expression, const Schedule *schedule) {
    int64_t rows = expression->space.shape[0];
    return points(expression) / (double)rows * (double)clamp(schedule->slab_rows, 1, rows) /
           (double)schedule->slab_units;
}

static double map_work(const Target *target, const Kernel *kernel, const Schedule *schedule) {
    (void)target;
    return points_in_unit(&kernel->result, schedule) * expression_work(&kernel->result);
}

static double reduce_work(const Target *target, const Kernel *kernel, const Schedule *schedule) {
    const Reduction *reduction = &kernel->reduction;
    double each = expression_work(&reduction->source) + reduction->sum_count;
    double carrying = schedule_carries(schedule) ? 2 * points(&kernel->result) : 0;
    return points_in_unit(&reduction->source, schedule) * each + carrying + map_work(target, kernel, schedule);
}

/* At worst every element enters the heap, and then the heap is sorted. */
static double rank_work(const Target *target, const Kernel *kernel, const Schedule *schedule) {
    (void)target;
    double kept = points_in_unit(&kernel->result, schedule);
    return (points_in_unit(&kernel->reduction.source, schedule) + kept) * SIFTING_WORK * (ilogb(kept) + 1);
}

static double window_work(const Target *target, const Kernel *kernel, const Schedule *schedule) {
    (void)target;
    double taps = (double)kernel_taps(kernel) * (expression_work(&kernel->window.source) + 1);
    return points(&kernel->result) / (double)schedule->units * (taps + expression_work(&kernel->result));
}

static double staging_work(const Kernel *kernel, const ContractSchedule *schedule, double pixels) {
    const Multiplication *multiplication = &schedule->multiplication;
    const Expression *source = &kernel->window.source;
    double inputs = (double)padded_channels(kernel, multiplication);
    for (int axis = 0; axis < kernel->window.rank; axis++) inputs *= (double)block_reach(kernel, schedule, axis);
    double each = expression_work(source) + (expression_root(source)->kind == TERM_STORE ? 0 : STAGING_WORK) +
                  (rounds_source(multiplication) ? ROUNDING_WORK : 0);
    return inputs * each + (multiplication->patches ? 2 * pixels * (double)summed_channels(kernel, multiplication) : 0);
}

double block_work(const Target *target, const Kernel *kernel, const ContractSchedule *schedule) {
    double pixels = (double)schedule->block_rows;
    for (int axis = (int)schedule->block_axis + 1; axis < kernel->window.rank; axis++)
        pixels *= (double)kernel->window.axes[axis].outputs;
    int64_t width = schedule->vectors * target->lanes, all = round_up(kernel_columns(kernel), target->lanes);
    int64_t columns = minimum(divide_up(divide_up(all, width), schedule->parts) * width, all);
    double depth = (double)kernel_taps(kernel) * (double)padded_channels(kernel, &schedule->multiplication);
    return pixels * (double)columns * (depth + expression_work(&kernel->result)) +
           (schedule->staged ? staging_work(kernel, schedule, pixels) : 0);
}

static double contract_work(const Target *target, const Kernel *kernel, const Schedule *schedule) {
    return block_work(target, kernel, &schedule->contract);
}

static double bundle_work(const Target *target, const Kernel *kernel, const Schedule *schedule) {
    (void)target, (void)kernel;
    return (double)schedule->bundle.work;
}

/* For a method that has no rule of its own: no unit does more than all of them. */
static double whole_work(const Kernel *kernel) {
    const Expression *expressions[MAX_EXPRESSIONS];
    double work = (double)kernel_macs(kernel);
    for (int i = kernel_expressions(kernel, expressions) - 1; i >= 0; i--)
        work += points(expressions[i]) * expression_work(expressions[i]);
    return work;
}

static double (*const rules[METHOD_COUNT])(const Target *, const Kernel *, const Schedule *) = {
    [METHOD_MAP] = map_work,           [METHOD_SCATTER] = map_work,   [METHOD_REDUCE] = reduce_work,
    [METHOD_SCAN] = reduce_work,       [METHOD_RANK] = rank_work,     [METHOD_WINDOW] = window_work,
    [METHOD_CONTRACT] = contract_work, [METHOD_BUNDLE] = bundle_work,
};

double unit_work(const Target *target, const Kernel *kernel, const Schedule *schedule) {
    return ceil(rules[schedule->method] ? rules[schedule->method](target, kernel, schedule) : whole_work(kernel));
}

double member_work(const Target *target, const ScheduledKernel *member) {
    const Schedule *schedule = &member->schedule;
    if (!member->takes_block) return whole_work(&member->kernel);
    int64_t units = divide_up(member->bundle->block_rows, schedule->slab_rows) * schedule->slab_units;
    return DISPATCH_WORK + (double)units * unit_work(target, &member->kernel, schedule);
}

bool overruns_step(const CodegenOptions *options, double work) {
    return options->step_work && work + DISPATCH_WORK > (double)options->step_work;
}

/* All that its members touch besides its other arguments lies in its scratch. */
static double bundle_accesses(const Target *target, const ScheduledKernel *whole, const Argument *argument) {
    double accesses = 0;
    for (const ScheduledKernel *member = whole->bundle->members;
         member < whole->bundle->members + whole->bundle->member_count; member++) {
        for (const Argument *own = member->arguments; own < member->arguments + member->argument_count; own++) {
            bool is_scratch = !own->term || bundle_private(whole->bundle, own->use->buffer);
            if (argument->term ? own->term == argument->term : is_scratch)
                accesses += argument_accesses(target, member, own);
        }
    }
    return accesses * (double)scheduled_heads(whole);
}

/* A tile loads each input once for all its columns, and each weight once for all its rows. */
double argument_accesses(const Target *target, const ScheduledKernel *scheduled, const Argument *argument) {
    const Kernel *kernel = &scheduled->kernel;
    const Schedule *schedule = &scheduled->schedule;
    const Expression *expression = argument->expression;
    if (schedule->method == METHOD_BUNDLE) return bundle_accesses(target, scheduled, argument);
    if (expression == &kernel->result) return points(expression);
    if (schedule->method == METHOD_WINDOW) return points(&kernel->result) * (double)kernel_taps(kernel);
    double products = (double)kernel_macs(kernel);
    if (schedule->method != METHOD_CONTRACT) {
        if (expression) return points(expression);
        return products ? products / target->lanes
                        : (double)(schedule->units * schedule->scratch_bytes) / sizeof(float);
    }
    const ContractSchedule *contract = &schedule->contract;
    double by_tiles = products / (double)minimum(contract->vectors * target->lanes, kernel_columns(kernel));
    if (!expression) return by_tiles + points(&kernel->window.source);
    if (expression == kernel_weights(kernel)) return products / (double)contract->rows;
    return contract->staged ? points(expression) : by_tiles;
}
