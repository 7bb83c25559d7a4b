/* masks.c - compute a large mask again wherever it is read, and never store it.
 * A mask of attention has an element for each query and key, but follows from a few vectors: their positions, or which
 * of them are padding. Stored, it would be the one tensor left whose size is the square of the sequence's length. */
#include "codegen/kernels/layout.h"
#include "codegen/schedules/scheduler.h"

enum {
    MOST_TERMS = 24,
    MOST_READER_SIZE = 256,
    THINNESS = 8,               /* each tensor that a mask reads has at most this fraction of its elements */
    MOST_STORED = 128 * 128,    /* elements; a mask of so few is quicker to load for each head than to compute */
    MOST_STORED_SMALL = 16 * 16 /* on a microcontroller */
};

/* Whether it is sure to hold the same values for every later kernel. */
static bool is_settled(const NameTable *uses, const Term *load) {
    const BufferUse *use = buffer_use(uses, load->access.buffer);
    return use->writers == (use->buffer->kind == BUFFER_WORKSPACE) && !use->buffer->has_lengths && !load->access.drift;
}

static bool is_cheap(const Term *term) {
    if (term->kind != TERM_APPLY) return term_is_leaf(term);
    return term->op <= SCALAR_NOT || (term->op >= SCALAR_ADD && term->op <= SCALAR_MULTIPLY) ||
           (term->op >= SCALAR_MINIMUM && term->op <= SCALAR_OR) || term->op >= SCALAR_EQUAL;
}

static bool is_mask(const Scheduler *scheduler, const NameTable *uses, const ScheduledKernel *scheduled) {
    const Expression *expression = &scheduled->kernel.result;
    const Term *store = expression_root(expression);
    const Buffer *buffer = store->access.buffer;
    int64_t elements = type_elements(&expression->space);
    if (scheduled->kernel.kind != KERNEL_MAP || scheduled->region || expression->count > MOST_TERMS ||
        elements <= (scheduler->target->level2_bytes ? MOST_STORED : MOST_STORED_SMALL))
        return false;
    if (buffer->kind != BUFFER_WORKSPACE || buffer->elements != elements || !is_settled(uses, store)) return false;
    for (const Term *term = expression->terms; term < store; term++) {
        if (!is_cheap(term)) return false;
        if (term->kind != TERM_LOAD) continue;
        if (!is_settled(uses, term) || access_elements(&term->access, &expression->space) * THINNESS > elements)
            return false;
    }
    return true;
}

/* The source of a window must stay a load, and so must that of a ranking and any weights. */
static bool may_compute(const Kernel *kernel, const Expression *expression) {
    return kernel->kind != KERNEL_RANK && (expression == &kernel->result || kernel->kind == KERNEL_REDUCE);
}

/* Replaces each load of the mask by its formula. False if one cannot be. */
static bool recompute_in(Context *context, const Expression *mask, Kernel *reader) {
    const Buffer *buffer = expression_root(mask)->access.buffer;
    Expression *expressions[MAX_EXPRESSIONS];
    for (int i = kernel_editable_expressions(reader, expressions) - 1; i >= 0; i--) {
        for (int j = 0; j < expressions[i]->count; j++) {
            const Term *load = &expressions[i]->terms[j];
            Expression seen = *mask;
            if (load->access.buffer != buffer) continue;
            if (!may_compute(reader, expressions[i]) || !term_is_plain_load(load) || load->access.drift ||
                expression_root(expressions[i])->size > MOST_READER_SIZE ||
                !view_as_loaded(context, &seen, &load->access, &expressions[i]->space))
                return false;
            const Term *value = term_as_stored(context, expression_root(&seen));
            *expressions[i] = expression_replace(context, expressions[i], load, value);
            j = -1;
        }
    }
    return true;
}

/* Changes all its readers, or none. */
static bool recompute(Scheduler *scheduler, const BufferUse *use, int position) {
    const Expression *mask = &scheduler->kernels[position].kernel.result;
    for (int is_final = 0; is_final < 2; is_final++) {
        for (int i = position + 1; i <= use->last_kernel; i++) {
            Kernel *reader = &scheduler->kernels[i].kernel, trial = *reader;
            if (!recompute_in(scheduler->context, mask, is_final ? reader : &trial)) return false;
        }
    }
    return use->last_kernel > position;
}

/* One mask is often made from another, and has only vectors left to read once that has been put in. */
void recompute_masks(Scheduler *scheduler) {
    NameTable uses = find_buffer_uses(scheduler);
    int kept = 0;
    for (int i = 0; i < scheduler->kernel_count; i++) {
        const ScheduledKernel *scheduled = &scheduler->kernels[i];
        bool is_gone = is_mask(scheduler, &uses, scheduled) &&
                       recompute(scheduler, buffer_use(&uses, kernel_output(&scheduled->kernel)), i);
        if (!is_gone) scheduler->kernels[kept++] = *scheduled;
    }
    scheduler->kernel_count = kept;
}
