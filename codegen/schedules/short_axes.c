/* short_axes.c - keep the vectors of a map or a reduction off an axis of a few elements.
 * Vectors lie along a kernel's last axis. If that holds only the two parts of a complex number, or the phases of a
 * transposed convolution, most lanes are idle. The axis before it then takes its place, where the fuller vectors repay
 * the strided loads and stores. Each sum is still added up in the same order. */
#include "codegen/kernels/layout.h"
#include "codegen/schedules/scheduler.h"
#include "codegen/schedules/tile_cost.h"
#include "support/integer.h"

/* The loop over the short axis comes back to so many points at most, which are then still in the cache. */
enum { LONGEST_RUN = 256 };

/* For each point of the last two axes, with vectors along one of them. */
static double point_cycles(const Kernel *kernel, const Type *space, int axis, int64_t lanes) {
    enum { LOOP_CYCLES = 2 };
    if (kernel->kind == KERNEL_MAP)
        return (evaluation_cycles(&kernel->result, axis, lanes) + LOOP_CYCLES) / (double)lanes;
    if (kernel_reduces(kernel, axis)) lanes = 1; /* a short sum is taken one by one */
    double each = evaluation_cycles(&kernel->reduction.source, axis, lanes) + LOOP_CYCLES;
    return (each + evaluation_cycles(&kernel->result, axis, lanes) / (double)space->shape[space->rank - 1]) /
           (double)lanes;
}

/* Cuts the axis before the last into runs, and puts those innermost. */
static void turn(Context *context, Expression *expression, int64_t run) {
    Type space = expression->space;
    int last = space.rank++;
    space.shape[last] = space.shape[last - 1];
    space.shape[last - 1] = run;
    space.shape[last - 2] /= run;
    expression_reshape(context, expression, &space);
    expression_transpose(context, expression, layout_with_innermost(space.rank, last - 1).axes);
}

static void avoid_short_axis(const Scheduler *scheduler, Kernel *kernel) {
    Type space = (kernel->kind == KERNEL_MAP ? &kernel->result : &kernel->reduction.source)->space;
    int last = space.rank - 1, lanes = scheduler->target->lanes;
    if (last < 1 || space.rank == MAX_RANK || 2 * space.shape[last] > lanes || space.shape[last - 1] < lanes) return;
    if (kernel->kind == KERNEL_REDUCE && (kernel_reduces(kernel, last - 1) || !kernel_reduces(kernel, last))) return;
    if (point_cycles(kernel, &space, last - 1, lanes) > 0.8 * point_cycles(kernel, &space, last, space.shape[last]))
        return;
    int64_t run = largest_divisor(space.shape[last - 1], LONGEST_RUN);
    Expression *expressions[MAX_EXPRESSIONS];
    for (int i = kernel_editable_expressions(kernel, expressions) - 1; i >= 0; i--)
        turn(scheduler->context, expressions[i], run < lanes ? space.shape[last - 1] : run);
}

void avoid_short_axes(Scheduler *scheduler) {
    if (!scheduler->target->level2_bytes || scheduler->options->step_work) return;
    for (int i = 0; i < scheduler->kernel_count; i++) {
        Kernel *kernel = &scheduler->kernels[i].kernel;
        bool may_turn = kernel->kind == KERNEL_MAP || kernel->kind == KERNEL_REDUCE;
        if (may_turn && !scheduler->kernels[i].bundle && !scheduler->kernels[i].thrift && !kernel_has_lengths(kernel))
            avoid_short_axis(scheduler, kernel);
    }
}
