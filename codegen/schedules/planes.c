/* planes.c - transpose the tensors that a layer would otherwise touch one element at a time.
 * A layer's vectors lie along the channels. Some tensors have a plane for each channel instead: a model's inputs and
 * outputs, as the caller has them, and those that a reshape has put in that order. A map moves whole patches of such a
 * tensor (transposing.c) in a fraction of the time, so the layer gets one before or after it. That costs a buffer,
 * which a kernel with thrift does without. The values and their roundings stay as they were. */
#include "codegen/schedules/scheduler.h"

enum {
    LEAST_ELEMENTS = 4096, /* that repay a call */
    FEW_PLANES = 4         /* that staging interleaves itself */
};

/* Whether the term touches an activation whose channels lie apart. */
static bool is_in_planes(const Kernel *kernel, const Term *term) {
    int axis = kernel->kind == KERNEL_WINDOW ? group_axis(kernel) : channel_axis(kernel);
    return term->access.buffer && !term_is_constant_load(term) && term->access.strides[axis] > 1;
}

/* Gives the map that makes this store, if it would move patches. Like the layer, it takes the positions in order. */
static bool find_transpose(const Scheduler *scheduler, const ScheduledKernel *layer, const Term *store,
                           const Type *space, ScheduledKernel *map) {
    if (type_elements(space) < LEAST_ELEMENTS) return false;
    Kernel kernel = {KERNEL_MAP, layer->kernel.node, expression_create(scheduler->context, store, space)};
    merge_kernel_axes(scheduler->context, &kernel);
    *map = helper_kernel(layer, kernel);
    Conditions conditions = conditions_of(scheduler, map);
    return tile_transpose(&conditions, &kernel, &(Schedule){0});
}

static void transpose_source(Scheduler *scheduler, ScheduledKernel *layer) {
    Context *context = scheduler->context;
    Expression *source = &layer->kernel.window.source;
    const Term *value = expression_root(source);
    bool has_planes = false;
    for (const Term *term = source->terms; term <= value; term++) has_planes |= is_in_planes(&layer->kernel, term);
    if (!has_planes || kernel_channels(&layer->kernel) <= FEW_PLANES || value->dtype != DTYPE_FLOAT32) return;
    Dtype dtype = term_is_plain_load(value) ? value->access.buffer->dtype : DTYPE_FLOAT32;
    Access room = access_new_room(context, dtype, &source->space, layer->kernel.node);
    ScheduledKernel map;
    if (!find_transpose(scheduler, layer, term_store(context, &room, value), &source->space, &map)) return;
    scheduler_append(scheduler, map);
    *source = expression_create(context, term_load(context, &room), &source->space);
}

/* Gives the map that must follow the layer, if there is to be one. */
static bool transpose_result(const Scheduler *scheduler, ScheduledKernel *layer, ScheduledKernel *map) {
    Context *context = scheduler->context;
    Expression *result = &layer->kernel.result;
    const Term *store = expression_root(result);
    if (!is_in_planes(&layer->kernel, store) || layer->kernel.overwrites) return false;
    Access room = access_new_room(context, store->access.buffer->dtype, &result->space, layer->kernel.node);
    const Term *copy = term_store(context, &store->access, term_load(context, &room));
    if (!find_transpose(scheduler, layer, copy, &result->space, map)) return false;
    *result = expression_create(context, term_store(context, &room, store->operands[0]), &result->space);
    return true;
}

/* The products of attention are left to its bundle. */
static void expand(Scheduler *scheduler, ScheduledKernel scheduled) {
    const Kernel *kernel = &scheduled.kernel;
    bool is_layer = kernel_has_window(kernel) && !kernel_has_lengths(kernel) && !scheduled.thrift &&
                    (!kernel_weights(kernel) || term_is_constant_load(kernel_weights_load(kernel)));
    ScheduledKernel map;
    if (is_layer) transpose_source(scheduler, &scheduled);
    bool has_map = is_layer && transpose_result(scheduler, &scheduled, &map);
    scheduler_append(scheduler, scheduled);
    if (has_map) scheduler_append(scheduler, map);
}

void transpose_planes(Scheduler *scheduler) {
    if (!scheduler->options->offload && !scheduler->options->step_work) scheduler_expand(scheduler, expand);
}
