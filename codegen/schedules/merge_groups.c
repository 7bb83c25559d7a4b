/* merge_groups.c - widen the small groups of a convolution to fill AMX's registers.
 * Neighbouring groups become one, whose weights are zero between a channel of one and a column of another. With groups
 * of four that makes eight times the products, on a unit that is sixteen times as fast as the vectors.
 * A zero does not cancel an infinity, so only contract_amx.c, which repairs that, may be given such a kernel. */
#include <string.h>

#include "codegen/schedules/shared_panels.h"
#include "support/integer.h"

enum { MOST_MERGED = 8 };

/* Weights that several kernels read would be stored once for each. */
static int64_t groups_to_merge(const Scheduler *scheduler, const Kernel *kernel, const Matrix *matrix) {
    if (!matrix || matrix->user_count > 1 || matrix->users[0].count > 1) return 1;
    if (term_blocks(kernel_weights_load(kernel)) || kernel_has_lengths(kernel)) return 1;
    int64_t room = AMX_VECTORS * scheduler->target->lanes / maximum(kernel_channels(kernel), kernel_columns(kernel));
    return largest_divisor(kernel_groups(kernel), clamp(room, 1, MOST_MERGED));
}

static bool regroup(Context *context, Expression *expression, int axis, int64_t merged) {
    Type space = expression->space;
    space.shape[axis] /= merged;
    space.shape[axis + 1] *= merged;
    return expression_reshape(context, expression, &space);
}

static Expression spread_weights(Context *context, const Kernel *kernel, int64_t merged) {
    const Term *load = kernel_weights_load(kernel);
    Tensor given = term_tensor(load, &kernel->window.weights.space);
    const uint8_t *from = tensor_dense(context, &given, given.type.dtype)->data;
    Type type = given.type;
    type.shape[0] /= merged;
    type.shape[1] *= merged;
    type.shape[type.rank - 1] *= merged;
    uint8_t *to = arena_allocate(context, (size_t)type_bytes(&type), 1);
    int64_t bytes = kernel_channels(kernel) * dtypes[type.dtype].bytes,
            taps = kernel_columns(kernel) * kernel_taps(kernel);
    for (int64_t tap = 0; tap < kernel_groups(kernel) * taps; tap++)
        memcpy(to + (tap * merged + tap / taps % merged) * bytes, from + tap * bytes, (size_t)bytes);

    Primitive *constant = arena_copy(context, load->access.buffer->constant, sizeof *constant);
    constant->type = type;
    constant->constant = tensor_wrap(context, type, to);
    return expression_create(context, term_constant(context, constant), &type);
}

void merge_groups(Scheduler *scheduler) {
    Context *context = scheduler->context;
    if (!target_has_amx(scheduler->target)) return;
    Matrix **matrices = find_matrices(scheduler);
    for (ScheduledKernel *each = scheduler->kernels; each < scheduler->kernels + scheduler->kernel_count; each++) {
        int64_t merged = groups_to_merge(scheduler, &each->kernel, matrices[each - scheduler->kernels]);
        Kernel kernel = each->kernel;
        if (merged == 1 || !regroup(context, &kernel.window.source, group_axis(&kernel), merged) ||
            !regroup(context, &kernel.result, group_axis(&kernel), merged))
            continue;
        kernel.window.weights = spread_weights(context, &each->kernel, merged);
        Multiplication multiplication = choose_multiplication(scheduler->options, &kernel);
        kernel.window.merged_groups = (int)merged;
        if (multiplies_on_amx(&multiplication)) each->kernel = kernel;
    }
}
