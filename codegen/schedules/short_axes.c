/* short_axes.c - fill the vectors of a map or a reduction whose last axis has only a few elements.
 * Vectors lie along a kernel's last axis. If that holds only the two parts of a complex number, or the phases of a
 * transposed convolution, most lanes are idle. A map's lanes then wrap round to the next positions of the axis before
 * it. In a reduction that axis takes the last place, where the fuller vectors repay the strided loads. Each sum is
 * still added up in the same order. */
#include "codegen/kernels/layout.h"
#include "codegen/schedules/scheduler.h"
#include "codegen/schedules/tile_cost.h"
#include "codegen/schedules/tiling.h"
#include "support/integer.h"

/* The loop over the short axis comes back to so many points at most, which are then still in the cache. */
enum { LONGEST_RUN = 256 };

enum { LOOP_CYCLES = 2 }; /* of each pass */

/* Another way must be expected to take at most this share of the time. */
#define WORTHWHILE 0.8

/* For each point of a map, with vectors along its last axis and so many positions abreast. */
static double abreast_cycles(const Expression *map, int64_t abreast) {
    int last = map->space.rank - 1;
    int64_t run = map->space.shape[last];
    return (wrapped_cycles(map, last, (Wrap){run, last - 1}, run * abreast) + LOOP_CYCLES) / (double)(run * abreast);
}

int64_t map_abreast(const Target *target, const Expression *map) {
    int last = map->space.rank - 1;
    if (!target->level2_bytes || last < 1 || map->space.extents) return 1;
    if (expression_root(map)->operands[INDEX_OPERAND]) return 1; /* all lanes of a store share its index */
    int64_t most = minimum(target->lanes / map->space.shape[last], map->space.shape[last - 1]);
    return most > 1 && abreast_cycles(map, most) < WORTHWHILE * abreast_cycles(map, 1) ? most : 1;
}

/* For each point of a reduction's last two axes, with vectors along one of them. */
static double point_cycles(const Kernel *kernel, const Type *space, int axis, int64_t lanes) {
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
    Type space = kernel->reduction.source.space;
    int last = space.rank - 1, lanes = scheduler->target->lanes;
    if (last < 1 || space.rank == MAX_RANK || 2 * space.shape[last] > lanes || space.shape[last - 1] < lanes) return;
    if (kernel_reduces(kernel, last - 1) || !kernel_reduces(kernel, last)) return;
    double turned = point_cycles(kernel, &space, last - 1, lanes);
    if (turned > WORTHWHILE * point_cycles(kernel, &space, last, space.shape[last])) return;
    int64_t run = largest_divisor(space.shape[last - 1], LONGEST_RUN);
    Expression *expressions[MAX_EXPRESSIONS];
    for (int i = kernel_editable_expressions(kernel, expressions) - 1; i >= 0; i--)
        turn(scheduler->context, expressions[i], run < lanes ? space.shape[last - 1] : run);
}

void avoid_short_axes(Scheduler *scheduler) {
    if (!scheduler->target->level2_bytes || scheduler->options->step_work) return;
    for (int i = 0; i < scheduler->kernel_count; i++) {
        Kernel *kernel = &scheduler->kernels[i].kernel;
        if (kernel->kind == KERNEL_REDUCE && !scheduler->kernels[i].bundle && !scheduler->kernels[i].thrift &&
            !kernel_has_lengths(kernel))
            avoid_short_axis(scheduler, kernel);
    }
}
