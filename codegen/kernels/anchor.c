/* anchor.c - start the kernels that have loops of their own: reductions, pools and contractions.
 * Each takes its source in the form that its emitter can read, and leaves its result open for the maps after it. */
#include "codegen/kernels/fusion.h"

#include <string.h>

/* With at least so many channels, it pays to store a source first in the layout that suits the kernel, because it is
 * then read by whole vectors, or by more than one tap. */
enum { MANY_CHANNELS = 16 };

/* `layout` is the order in which the kernel's space has the primitive's axes. */
static Formula open_anchor(Fusion *fusion, const Primitive *primitive, Kernel kernel, const Layout *layout) {
    kernel.node = primitive->node;
    Dtype dtype = dtype_widened(primitive->type.dtype);
    Formula formula = {term_create(fusion->context, (Term){.kind = TERM_SUM, .dtype = dtype}),
                       NEW(fusion->context, Anchor)};
    *formula.anchor = (Anchor){.kernel = kernel, .position = primitive->index};
    layout_strides(&primitive->type, layout, formula.strides);
    return formula;
}

Formula fuse_reduce(Fusion *fusion, const Primitive *primitive) {
    const Primitive *operand = primitive->operands[0];
    bool scans = primitive->kind == PRIMITIVE_SCAN;
    Kernel kernel = {.kind = scans ? KERNEL_SCAN : KERNEL_REDUCE,
                     .reduction = {.dtype = dtype_widened(primitive->type.dtype),
                                   .sum_count = 1,
                                   .combiners = {primitive->combiner}}};
    kernel.reduction.source = expression_create(fusion->context, term_without_anchor(fusion, operand), &operand->type);
    Layout layout = layout_of_term(expression_root(&kernel.reduction.source), &kernel.reduction.source.space);
    if (scans) { /* its emitter wants the running axis first */
        int place = 0;
        while (layout.axes[place] != primitive->axis) place++;
        memmove(layout.axes + 1, layout.axes, (size_t)place * sizeof *layout.axes);
        layout.axes[0] = primitive->axis;
    }
    expression_transpose(fusion->context, &kernel.reduction.source, layout.axes);
    kernel.result.space = primitive->type;
    expression_transpose(fusion->context, &kernel.result, layout.axes);
    return open_anchor(fusion, primitive, kernel, &layout);
}

/* Its kernel works within the result's memory, so nothing joins it at either end. */
Formula fuse_rank(Fusion *fusion, const Primitive *primitive) {
    Context *context = fusion->context;
    const Primitive *operand = primitive->operands[0];
    Kernel kernel = {KERNEL_RANK, primitive->node,
                     .reduction = {.dtype = operand->type.dtype, .sum_count = 1, .combiners = {primitive->combiner}}};
    kernel.reduction.source = expression_create(context, term_in_memory(fusion, operand), &operand->type);
    Layout layout = layout_row_major();
    Access room = new_room(fusion, primitive, &layout);
    const Term *position = term_create(context, (Term){.kind = TERM_SUM, .dtype = DTYPE_INT32});
    kernel.result = expression_create(context, term_store(context, &room, position), &primitive->type);
    add_kernel(fusion, kernel);
    return (Formula){term_load(context, &room)};
}

/* Puts the source in memory and returns a load of it. If it has many channels, which lie along `axis`, they are made
 * neighbours in memory. With `may_decode`, a small integer that was widened stays as it is, and the load widens it. */
static Expression channels_in_memory(Fusion *fusion, const Primitive *source, int axis, bool may_decode) {
    Layout layout = layout_row_major(), natural = formula_layout(fusion, source);
    int64_t strides[MAX_RANK];
    layout_strides(&source->type, &natural, strides);
    bool scattered = strides[axis] != 1 && source->type.shape[axis] >= MANY_CHANNELS;
    bool decodes = may_decode && fusion->usages[source->index].decoding;
    const Term *load = scattered ? store_in_layout(fusion, source, &layout)
                                 : (decodes ? term_without_anchor : term_in_memory)(fusion, source);
    return expression_create(fusion->context, load, &source->type);
}

static Type with_unit_axis(Type type) {
    type.shape[type.rank++] = 1;
    return type;
}

static WindowSum start_window(const Primitive *primitive, Combiner combiner) {
    WindowSum sum = {
        .rank = primitive->window->rank, .dtype = dtype_widened(primitive->type.dtype), .combiner = combiner};
    sum.padding.integer = primitive->window->padding;
    memcpy(sum.axes, primitive->window->axes, sizeof sum.axes);
    return sum;
}

Formula fuse_pool(Fusion *fusion, const Primitive *primitive) {
    const Primitive *operand = primitive->operands[0];
    Kernel kernel = {.kind = KERNEL_WINDOW, .window = start_window(primitive, primitive->combiner)};
    kernel.window.source = channels_in_memory(fusion, operand, group_axis(&kernel), true);
    Type space = with_unit_axis(operand->type);
    expression_reshape(fusion->context, &kernel.window.source, &space);
    kernel.result.space = with_unit_axis(primitive->type);
    Layout layout = layout_row_major();
    return open_anchor(fusion, primitive, kernel, &layout);
}

/* Constants are packed later. Weights computed at run time are copied now, with their columns innermost. */
static Expression weights_in_memory(Fusion *fusion, const Primitive *weights, int column_axis) {
    const Formula *formula = formula_of(fusion, weights);
    bool is_constant = !formula->anchor && term_is_constant_load(formula->term);
    if (is_constant && !weights->type.extents) return expression_create(fusion->context, formula->term, &weights->type);
    Layout layout = layout_with_innermost(weights->type.rank, column_axis);
    bool usable = !formula->anchor && !is_constant && term_is_plain_load(formula->term) &&
                  layout_suits(&weights->type, &layout, formula->term->access.strides);
    const Term *load = usable ? formula->term : store_in_layout(fusion, weights, &layout);
    return expression_create(fusion->context, load, &weights->type);
}

Formula fuse_contract(Fusion *fusion, const Primitive *primitive) {
    const Primitive *source = primitive->operands[0], *weights = primitive->operands[1];
    Kernel kernel = {.kind = KERNEL_CONTRACT, .window = start_window(primitive, COMBINE_ADD)};
    kernel.result.space = primitive->type;
    kernel.window.bfloat16_source = fusion->usages[source->index].storage == DTYPE_BFLOAT16;
    kernel.window.float16_sums = primitive->node->float16_sums;
    kernel.window.sums_switch = primitive->node->sums_switch;
    int64_t channels = source->type.shape[channel_axis(&kernel)];
    bool depthwise = channels == 1 && kernel_columns(&kernel) == 1;
    if (depthwise) {
        kernel.kind = KERNEL_WINDOW;
        kernel.window.source = channels_in_memory(fusion, source, group_axis(&kernel), false);
    } else if (kernel_taps(&kernel) > 1 && channels >= MANY_CHANNELS && !fusion->usages[source->index].decoding) {
        kernel.window.source = expression_create(fusion->context, term_in_memory(fusion, source), &source->type);
    } else {
        kernel.window.source = expression_create(fusion->context, term_without_anchor(fusion, source), &source->type);
    }
    if (!depthwise && kernel_taps(&kernel) == 1 && !weights->type.extents) /* scheduling repacks any layout */
        kernel.window.weights = expression_create(fusion->context, term_in_memory(fusion, weights), &weights->type);
    else
        kernel.window.weights = weights_in_memory(fusion, weights, depthwise ? 0 : 1);
    Layout layout = layout_row_major();
    return open_anchor(fusion, primitive, kernel, &layout);
}
