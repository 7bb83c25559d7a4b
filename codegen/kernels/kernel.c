/* kernel.c - questions about one kernel. */
#include "codegen/kernels/kernel.h"

#include "codegen/kernels/layout.h"
#include "support/integer.h"

Kernel kernel_map(Context *context, const Node *node, const Term *store, const Type *space) {
    Expression result = expression_create(context, store, space);
    /* What is appended is often one position, which would leave a vector along that axis nearly empty. */
    bool appends = store->access.drift && store->access.drift->extent && store->access.drift->elements == 1;
    Layout layout = appends ? layout_of_term(store, space) : layout_of_strides(space, store->access.strides);
    expression_transpose(context, &result, layout.axes);
    return (Kernel){.kind = KERNEL_MAP, .node = node, .result = result};
}

const char *kernel_kind_name(KernelKind kind) {
    static const char *const names[KERNEL_KIND_COUNT] = {
        [KERNEL_MAP] = "map",       [KERNEL_SCATTER] = "scatter",   [KERNEL_REDUCE] = "reduce", [KERNEL_SCAN] = "scan",
        [KERNEL_WINDOW] = "window", [KERNEL_CONTRACT] = "contract", [KERNEL_RANK] = "rank",
    };
    return names[kind];
}

bool kernel_has_reduction(const Kernel *kernel) {
    return kernel->kind == KERNEL_REDUCE || kernel->kind == KERNEL_SCAN || kernel->kind == KERNEL_RANK;
}

bool kernel_has_window(const Kernel *kernel) {
    return kernel->kind == KERNEL_WINDOW || kernel->kind == KERNEL_CONTRACT;
}

const Expression *kernel_source(const Kernel *kernel) {
    if (kernel_has_window(kernel)) return &kernel->window.source;
    return kernel_has_reduction(kernel) ? &kernel->reduction.source : NULL;
}

const Expression *kernel_weights(const Kernel *kernel) {
    return kernel_has_window(kernel) && kernel->window.weights.count ? &kernel->window.weights : NULL;
}

int kernel_expressions(const Kernel *kernel, const Expression **expressions) {
    int count = 0;
    if (kernel_source(kernel)) expressions[count++] = kernel_source(kernel);
    if (kernel_weights(kernel)) expressions[count++] = kernel_weights(kernel);
    expressions[count++] = &kernel->result;
    return count;
}

int kernel_editable_expressions(Kernel *kernel, Expression **expressions) {
    const Expression *found[MAX_EXPRESSIONS];
    int count = kernel_expressions(kernel, found);
    for (int i = 0; i < count; i++) expressions[i] = (Expression *)found[i]; /* they lie in the caller's kernel */
    return count;
}

const Term *kernel_sum(const Kernel *kernel) {
    const Term *sum = kernel->result.terms;
    while (sum->kind != TERM_SUM) sum++;
    return sum;
}

const Buffer *kernel_output(const Kernel *kernel) {
    return expression_root(&kernel->result)->access.buffer;
}

int kernel_store_count(const Kernel *kernel) {
    const Expression *expressions[MAX_EXPRESSIONS];
    int count = 0;
    for (int i = kernel_expressions(kernel, expressions) - 1; i >= 0; i--)
        for (int j = 0; j < expressions[i]->count; j++)
            count += expressions[i]->terms[j].kind == TERM_STORE &&
                     expressions[i]->terms[j].access.buffer->kind != BUFFER_SCRATCH;
    return count;
}

int64_t kernel_macs(const Kernel *kernel) {
    if (!kernel_weights(kernel)) return 0;
    return type_elements(&kernel->result.space) * kernel_taps(kernel) * kernel_channels(kernel);
}

int64_t kernel_repeated_macs(const Kernel *kernel, const Region *region) {
    const double most = 0x1p53; /* nested loops could overflow any integer */
    double macs = (double)kernel_macs(kernel);
    for (; region; region = region->parent)
        if (region->kind == REGION_REPEAT) macs *= (double)region->turns;
    return (int64_t)(macs < most ? macs : most);
}

bool kernel_has_lengths(const Kernel *kernel) {
    const Expression *expressions[MAX_EXPRESSIONS];
    for (int i = kernel_expressions(kernel, expressions) - 1; i >= 0; i--)
        if (expressions[i]->space.extents) return true;
    return false;
}

const Term *kernel_port_with_lengths(const Kernel *kernel) {
    for (const Term *term = kernel->result.terms; term <= expression_root(&kernel->result); term++)
        if (term->access.buffer && term->access.buffer->has_lengths && term->access.buffer->kind != BUFFER_STATE)
            return term;
    return NULL;
}

bool kernel_reduces(const Kernel *kernel, int axis) {
    return kernel->reduction.source.space.shape[axis] != kernel->result.space.shape[axis];
}

int group_axis(const Kernel *kernel) {
    return kernel->window.rank;
}

int channel_axis(const Kernel *kernel) {
    return kernel->window.rank + 1;
}

int64_t kernel_groups(const Kernel *kernel) {
    return kernel->result.space.shape[group_axis(kernel)];
}

int64_t kernel_channels(const Kernel *kernel) {
    return kernel->window.source.space.shape[channel_axis(kernel)];
}

int64_t kernel_columns(const Kernel *kernel) {
    return kernel->result.space.shape[channel_axis(kernel)];
}

int64_t kernel_taps(const Kernel *kernel) {
    int64_t taps = 1;
    for (int axis = 0; axis < kernel->window.rank; axis++) taps *= kernel->window.axes[axis].taps;
    return taps;
}

int64_t window_reach(const WindowAxis *axis, int64_t outputs) {
    return (outputs - 1) * axis->stride + (axis->taps - 1) * axis->dilation + 1;
}

int64_t window_tap(const WindowAxis *axis, int64_t output, int64_t input) {
    int64_t distance = input - output * axis->stride;
    bool reads = distance >= 0 && distance % axis->dilation == 0 && distance / axis->dilation < axis->taps;
    return reads ? distance / axis->dilation : -1;
}

int64_t window_next_input(const WindowAxis *axis, int64_t input) {
    int64_t next = INT64_MAX;
    for (int64_t output = 0; output < axis->outputs; output++) {
        int64_t tap = maximum(divide_down(input - output * axis->stride, axis->dilation) + 1, 0);
        if (tap < axis->taps) next = minimum(next, output * axis->stride + tap * axis->dilation);
    }
    return next;
}

bool kernel_pads(const Kernel *kernel, int axis) {
    const WindowAxis *window = &kernel->window.axes[axis];
    int64_t end = window_reach(window, window->outputs) - window->before;
    return window->before > 0 || end > kernel->window.source.space.shape[axis];
}

const Term *kernel_weights_load(const Kernel *kernel) {
    return expression_root(&kernel->window.weights);
}
