/* description.c - copy a scheduled kernel into a description.
 * The block starts as zeros, and nothing that is undefined is copied into it: no padding, no unused member of a union
 * and no axis past the rank. Equal kernels then have equal bytes. */
#include "codegen/emitters/description.h"

#include <string.h>

typedef struct {
    Extents extents;
    Extent of[MAX_RANK];
} OwnExtents;

typedef struct {
    const ScheduledKernel *scheduled;
    Term *next_term;
    Buffer *next_stand_in;
    OwnExtents *next_extents;
} Describer;

static int count_terms(const Kernel *kernel) {
    const Expression *expressions[MAX_EXPRESSIONS];
    int terms = 0;
    for (int i = kernel_expressions(kernel, expressions) - 1; i >= 0; i--) terms += expressions[i]->count;
    return terms;
}

size_t description_bytes(const ScheduledKernel *scheduled) {
    return sizeof(Description) + (size_t)count_terms(&scheduled->kernel) * (sizeof(Term) + sizeof(Buffer)) +
           (kernel_has_lengths(&scheduled->kernel) ? MAX_EXPRESSIONS * sizeof(OwnExtents) : 0);
}

static const Buffer *stand_in(Describer *describer, const Term *term) {
    const Buffer *buffer = term->access.buffer;
    Buffer *anonymous = describer->next_stand_in++;
    anonymous->kind =
        buffer->kind == BUFFER_WEIGHTS || buffer->kind == BUFFER_SCRATCH ? buffer->kind : BUFFER_WORKSPACE;
    anonymous->dtype = buffer->dtype;
    anonymous->has_lengths = buffer->has_lengths && buffer->kind != BUFFER_STATE;
    for (int slot = 0; slot < describer->scheduled->argument_count; slot++) /* the scratch has slot 0 */
        if (describer->scheduled->arguments[slot].term == term) anonymous->port = slot;
    return anonymous;
}

/* The lengths' names and bounds are left out. */
static const Extents *describe_extents(Describer *describer, const Type *space) {
    OwnExtents *own = describer->next_extents++;
    for (int axis = 0; axis < space->rank; axis++) {
        const Extent *extent = type_extent(space, axis);
        if (!extent) continue;
        own->of[axis].constant = extent->constant;
        memcpy(own->of[axis].shares, extent->shares, sizeof extent->shares);
        own->extents.of[axis] = &own->of[axis];
    }
    return &own->extents;
}

static void describe_expression(Describer *describer, const Expression *expression, Expression *copy) {
    Term *terms = describer->next_term;
    describer->next_term += expression->count;
    copy->space.rank = expression->space.rank;
    memcpy(copy->space.shape, expression->space.shape, (size_t)expression->space.rank * sizeof(int64_t));
    if (expression->space.extents) copy->space.extents = describe_extents(describer, &expression->space);
    copy->terms = terms;
    copy->count = expression->count;
    for (int i = 0; i < expression->count; i++) {
        Term *term = &terms[i];
        *term = expression->terms[i];
        term->relaxable = false; /* these two matter only to earlier stages */
        term->index_extent = 0;
        for (int j = 0; j < MAX_OPERANDS; j++)
            if (term->operands[j]) term->operands[j] = terms + (term->operands[j] - expression->terms);
        for (int axis = expression->space.rank; axis < MAX_RANK; axis++) term->access.strides[axis] = 0;
        if (!term->access.buffer) continue;
        term->access.buffer = stand_in(describer, &expression->terms[i]);
        term->access.offset = 0; /* the pointer has these two */
        term->access.drift = NULL;
    }
}

static void describe_window(Describer *describer, const WindowSum *window, WindowSum *copy) {
    copy->rank = window->rank;
    memcpy(copy->axes, window->axes, (size_t)window->rank * sizeof *window->axes);
    copy->dtype = window->dtype;
    copy->combiner = window->combiner;
    copy->padding = window->padding;
    copy->merged_groups = window->merged_groups;
    copy->float16_sums = window->float16_sums;
    copy->flushes = window->flushes;
    copy->sums_switch = window->sums_switch;
    describe_expression(describer, &window->source, &copy->source);
    describe_expression(describer, &window->weights, &copy->weights);
}

static void describe_reduction(Describer *describer, const Reduction *reduction, Reduction *copy) {
    copy->dtype = reduction->dtype;
    copy->sum_count = reduction->sum_count;
    memcpy(copy->combiners, reduction->combiners, (size_t)reduction->sum_count * sizeof *reduction->combiners);
    describe_expression(describer, &reduction->source, &copy->source);
}

void describe_kernel(const ScheduledKernel *scheduled, Description *description) {
    const Kernel *kernel = &scheduled->kernel;
    memset(description, 0, description_bytes(scheduled));
    Describer describer = {scheduled, description->terms, (void *)(description->terms + count_terms(kernel))};
    describer.next_extents = (void *)(describer.next_stand_in + count_terms(kernel));
    description->lengths_port = scheduled->scratch != NULL;
    description->kernel.kind = kernel->kind;
    if (kernel_has_window(kernel)) describe_window(&describer, &kernel->window, &description->kernel.window);
    if (kernel_has_reduction(kernel))
        describe_reduction(&describer, &kernel->reduction, &description->kernel.reduction);
    describe_expression(&describer, &kernel->result, &description->kernel.result);
    memcpy(&description->schedule, &scheduled->schedule, schedule_bytes(&scheduled->schedule));
    description->argument_count = scheduled->argument_count;
}
