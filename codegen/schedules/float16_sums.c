/* float16_sums.c - settle which of the kernels that may sum in float16 do. The others sum in float32 as usual.
 * What depends on the kernel is asked in the same way on every target, so that code which imitates another target's
 * sums rounds just the same ones. */
#include "codegen/schedules/scheduler.h"

static bool loads_halves(const Term *term) {
    return term->access.buffer->dtype == DTYPE_FLOAT16;
}

static bool can_sum_halves(const Kernel *kernel) {
    const Term *weights = kernel_weights_load(kernel), *source = expression_root(&kernel->window.source);
    if (!term_is_constant_load(weights) || term_blocks(weights) || kernel->window.dtype != DTYPE_FLOAT32) return false;
    if (kernel->window.sums_switch) return true; /* a trial, in which everything is stored as float32 */
    if (kernel->kind == KERNEL_CONTRACT) return loads_halves(weights);
    return loads_halves(weights) && term_is_plain_load(source) && loads_halves(source) &&
           source->access.strides[group_axis(kernel)] == 1; /* a window has no staging to convert its source */
}

void settle_float16_sums(Scheduler *scheduler) {
    bool is_able = scheduler->options->imitates_float16_sums || target_float16_sums(scheduler->target);
    for (int i = 0; i < scheduler->kernel_count; i++) {
        Kernel *kernel = &scheduler->kernels[i].kernel;
        if (!kernel_has_window(kernel) || !kernel->window.float16_sums) continue;
        if (is_able && can_sum_halves(kernel)) continue;
        kernel->window.float16_sums = false;
        kernel->window.sums_switch = NULL;
    }
}
