/* merge_axes.c - give each kernel the fewest axes that its strides allow.
 * Loops get longer, a 1x1 convolution becomes a matrix product, and more kernels turn out to be the same code. */
#include "codegen/schedules/scheduler.h"

static void ensure_an_axis(Context *context, Expression *expression) {
    if (expression->space.rank == 0) expression_reshape(context, expression, &(Type){.rank = 1, .shape = {1}});
}

static void merge_map(Context *context, Kernel *kernel) {
    ensure_an_axis(context, &kernel->result);
    for (int axis = kernel->result.space.rank - 2; axis >= 0; axis--) expression_merge(context, &kernel->result, axis);
}

static bool merge_both(Context *context, Expression *source, Expression *result, int axis) {
    if (!expression_can_merge(source, axis) || !expression_can_merge(result, axis)) return false;
    return expression_merge(context, source, axis) && expression_merge(context, result, axis);
}

static void merge_reduce(Context *context, Kernel *kernel) {
    Expression *source = &kernel->reduction.source;
    ensure_an_axis(context, source);
    ensure_an_axis(context, &kernel->result);
    if (kernel->kind == KERNEL_SCAN && source->space.rank == 1) { /* its lanes need an axis of their own */
        Type space = {.rank = 2, .shape = {source->space.shape[0], 1}};
        expression_reshape(context, source, &space);
        expression_reshape(context, &kernel->result, &space);
    }
    const int64_t *shape = source->space.shape;
    int first = kernel->kind == KERNEL_SCAN; /* the running axis stays apart */
    for (int axis = source->space.rank - 2; axis >= first; axis--) {
        bool alike = kernel_reduces(kernel, axis) == kernel_reduces(kernel, axis + 1);
        if (alike || shape[axis] == 1 || shape[axis + 1] == 1) merge_both(context, source, &kernel->result, axis);
    }
}

static bool is_pointwise(const Kernel *kernel, int axis) {
    return kernel->window.axes[axis].taps == 1 && kernel->window.axes[axis].before == 0 && !kernel_pads(kernel, axis);
}

static bool is_trivial(const Kernel *kernel, int axis) {
    return is_pointwise(kernel, axis) && kernel->window.axes[axis].outputs == 1;
}

static void merge_window(Context *context, Kernel *kernel) {
    WindowSum *window = &kernel->window;
    for (int axis = 0; axis < window->rank; axis++) {
        if (!is_pointwise(kernel, axis)) continue;
        expression_slice(context, &window->source, axis, window->axes[axis].outputs, window->axes[axis].stride);
        window->axes[axis].stride = window->axes[axis].dilation = 1;
    }
    for (int axis = window->rank - 2; axis >= 0; axis--) {
        bool pointwise = is_pointwise(kernel, axis) && is_pointwise(kernel, axis + 1);
        bool keep_next = is_trivial(kernel, axis);
        if (!(pointwise || keep_next || is_trivial(kernel, axis + 1))) continue;
        if (!merge_both(context, &window->source, &kernel->result, axis)) continue;
        if (kernel_weights(kernel)) expression_merge(context, &window->weights, 2 + axis);
        window->rank--;
        for (int later = keep_next ? axis : axis + 1; later < window->rank; later++)
            window->axes[later] = window->axes[later + 1];
        window->axes[axis].outputs = kernel->result.space.shape[axis];
    }
}

void merge_kernel_axes(Context *context, Kernel *kernel) {
    if (kernel_has_window(kernel))
        merge_window(context, kernel);
    else if (!kernel_has_reduction(kernel))
        merge_map(context, kernel);
    else if (kernel->kind != KERNEL_RANK)
        merge_reduce(context, kernel);
}

void merge_axes(Scheduler *scheduler) {
    for (int i = 0; i < scheduler->kernel_count; i++)
        if (scheduler->kernels[i].schedule.method != METHOD_OFFLOAD)
            merge_kernel_axes(scheduler->context, &scheduler->kernels[i].kernel);
}
