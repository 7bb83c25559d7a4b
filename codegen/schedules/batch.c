/* batch.c - run layers one sample at a time, where a whole batch of activations would fall out of the cache.
 * That fetches their weights again for each sample, so layers with more weights than activations stay batched.
 * A stretch of consecutive kernels is cut down to one sample, and put in a repeat with a turn for each sample. What
 * passes between them then needs room for one sample only, and their other accesses drift from sample to sample. */
#include "codegen/schedules/bundle.h"
#include "codegen/schedules/scheduler.h"
#include "support/integer.h"

enum {
    STEP_COST = 32768, /* in bytes fetched; it keeps the rows of a matrix from passing for samples */
    MOST_SAMPLES = 256
};

static int64_t batch_of(const Kernel *kernel) {
    return kernel->result.space.rank > 1 ? kernel->result.space.shape[0] : 1;
}

static bool is_activation(const Term *term) {
    return term->access.buffer && term->access.buffer->kind != BUFFER_CONSTANT;
}

/* Whether sample i touches only the i-th slice of each activation, and the same part of everything else. */
static bool keeps_samples_apart(const Expression *expression, int64_t batch) {
    for (const Term *term = expression->terms; term != expression->terms + expression->count; term++) {
        const Access *access = &term->access;
        if (!is_activation(term) && access->strides[0]) return false;
        if (!is_activation(term)) continue;
        int64_t end = access->offset;
        for (int axis = 1; axis < expression->space.rank; axis++) {
            if (access->strides[axis] < 0) return false;
            end += (expression->space.shape[axis] - 1) * access->strides[axis];
        }
        if (term->operands[INDEX_OPERAND] || end >= access->strides[0]) return false;
        if (access->strides[0] * batch != access->buffer->elements) return false;
    }
    return expression->space.shape[0] == batch;
}

static bool can_split(const ScheduledKernel *scheduled, int64_t batch) {
    const Kernel *kernel = &scheduled->kernel;
    if (scheduled->thrift == THRIFT_LEAST || kernel->kind == KERNEL_SCAN || kernel->kind == KERNEL_SCATTER ||
        kernel->kind == KERNEL_RANK)
        return false;
    if (batch_of(kernel) != batch || scheduled->region || kernel_has_lengths(kernel)) return false;
    const WindowAxis *axis = kernel_has_window(kernel) ? &kernel->window.axes[0] : NULL;
    if (axis && (axis->taps > 1 || axis->stride > 1 || axis->before)) return false;
    if (kernel_weights(kernel) && !term_is_constant_load(kernel_weights_load(kernel))) return false;
    if (kernel_source(kernel) && !keeps_samples_apart(kernel_source(kernel), batch)) return false;
    return keeps_samples_apart(&kernel->result, batch);
}

/* The bytes that each sample no longer moves through the far caches, less those that it now does. */
static int64_t saving(const Target *target, const Kernel *kernel) {
    int64_t activations = 0;
    const Expression *expressions[MAX_EXPRESSIONS];
    for (int i = kernel_expressions(kernel, expressions) - 1; i >= 0; i--)
        for (const Term *term = expressions[i]->terms; term != expressions[i]->terms + expressions[i]->count; term++)
            if (is_activation(term)) activations += buffer_bytes(term->access.buffer);
    int64_t weights = kernel_weights(kernel) ? buffer_bytes(kernel_weights_load(kernel)->access.buffer) : 0;
    return (activations > target->level2_bytes ? activations / batch_of(kernel) : 0) - weights - STEP_COST;
}

/* The end of the stretch from `first` that saves the most. */
static int best_end(const Scheduler *scheduler, const bool *is_attention, int first) {
    int64_t batch = batch_of(&scheduler->kernels[first].kernel), saved = 0, most = 0;
    int best = first;
    if (batch == 1 || batch > MOST_SAMPLES) return first;
    for (int i = first;
         i < scheduler->kernel_count && saved >= 0 && !is_attention[i] && can_split(&scheduler->kernels[i], batch);
         i++) {
        saved += saving(scheduler->target, &scheduler->kernels[i].kernel);
        if (saved <= most) continue;
        most = saved;
        best = i + 1;
    }
    return best;
}

/* Attention stays in the cache by being bundled. A repeat around its softmax would prevent that, and one around the
 * copies next to it would keep them from being bypassed. Returns which kernels those are. */
static const bool *find_attention(const Scheduler *scheduler) {
    bool *found = NEW_ARRAY(scheduler->context, bool, scheduler->kernel_count);
    Stretch *stretch = NEW(scheduler->context, Stretch);
    const ScheduledKernel *kernels = scheduler->kernels;
    for (int i = 0; i < scheduler->kernel_count; i++) {
        if (kernels[i].kernel.kind != KERNEL_CONTRACT) continue;
        find_stretch(scheduler->context, kernels, scheduler->kernel_count, i, stretch);
        if (!stretch->count) continue;
        int first = i, end = stretch->members[stretch->count - 1].position + 1;
        if (end < scheduler->kernel_count && moves_whole_rows(&kernels[end].kernel)) end++;
        while (first > 0 && moves_whole_rows(&kernels[first - 1].kernel)) first--;
        while (first < end) found[first++] = true;
    }
    return found;
}

/* Returns whether there are any. */
static bool mark_stretches(Scheduler *scheduler) {
    bool found = false;
    const bool *is_attention = find_attention(scheduler);
    for (int first = 0, end; first < scheduler->kernel_count; first = (int)maximum(end, first + 1)) {
        end = best_end(scheduler, is_attention, first);
        if (end - first < 2) continue;
        const Kernel *kernel = &scheduler->kernels[first].kernel;
        Region *stretch = NEW(scheduler->context, Region);
        *stretch = (Region){REGION_REPEAT, .node = kernel->node, .turns = batch_of(kernel), .is_over_samples = true};
        for (int i = first; i < end; i++) scheduler->kernels[i].region = stretch;
        found = true;
    }
    return found;
}

typedef struct {
    Scheduler *scheduler;
    NameTable uses;
    const Buffer **smaller; /* by the number of a buffer that lives within a stretch: the one that replaces it */
} Splitter;

static bool lives_within(const Scheduler *scheduler, const BufferUse *use, const Region *stretch) {
    return use->buffer->kind == BUFFER_WORKSPACE && scheduler->kernels[use->first_kernel].region == stretch &&
           scheduler->kernels[use->last_kernel].region == stretch;
}

static void split_expression(const Splitter *splitter, Expression *expression, const Region *stretch) {
    Context *context = splitter->scheduler->context;
    Term *terms = expression_edit(context, expression);
    for (int i = 0; i < expression->count; i++) {
        const Buffer *buffer = terms[i].access.buffer;
        if (!is_activation(&terms[i])) continue;
        const BufferUse *use = buffer_use(&splitter->uses, buffer);
        if (!lives_within(splitter->scheduler, use, stretch)) {
            terms[i].access = access_with_drift(context, terms[i].access, stretch, terms[i].access.strides[0]);
            continue;
        }
        const Buffer **smaller = &splitter->smaller[use->number];
        if (!*smaller)
            *smaller = buffer_create(context, BUFFER_WORKSPACE, buffer->dtype, buffer->elements / stretch->turns,
                                     buffer->node);
        terms[i].access.buffer = *smaller;
    }
    expression_slice(context, expression, 0, 1, 0);
}

void split_batches(Scheduler *scheduler) {
    if (!scheduler->target->level2_bytes || scheduler->options->offload || !mark_stretches(scheduler)) return;
    Splitter splitter = {scheduler, find_buffer_uses(scheduler)};
    splitter.smaller = NEW_ARRAY(scheduler->context, const Buffer *, splitter.uses.count);
    for (int i = 0; i < scheduler->kernel_count; i++) {
        Kernel *kernel = &scheduler->kernels[i].kernel;
        const Region *stretch = scheduler->kernels[i].region;
        if (!stretch || !stretch->is_over_samples) continue;
        Expression *expressions[MAX_EXPRESSIONS];
        for (int j = kernel_editable_expressions(kernel, expressions) - 1; j >= 0; j--)
            if (expressions[j] != kernel_weights(kernel)) split_expression(&splitter, expressions[j], stretch);
        if (kernel_has_window(kernel)) kernel->window.axes[0].outputs = 1;
    }
}
