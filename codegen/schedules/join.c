/* join.c - make one kernel of two neighbours, so that what the first stores need not be read back.
 * Fusion ends a kernel wherever a value has to be in memory. The next kernel often walks the same points, and can then
 * go on from the value while it is still in a register:
 *   - a map after any kernel, as a recurrent cell's output after its memory;
 *   - a reduction after a map, as a softmax's sum after its exponentials;
 *   - a reduction after another of the same tensor, as the mean of the squares after the mean.
 * The second kernel sees just the value that it would have loaded, so joining rounds nothing differently.
 * It is a choice of scheduling because it costs memory: all the results are live at once, and a kernel with several
 * stores cannot be part of a chain. A kernel with thrift is therefore left alone; see search/joins.c. */
#include "codegen/kernels/layout.h"
#include "codegen/schedules/scheduler.h"

#include "support/integer.h"

#include <stdlib.h>

enum {
    MOST_TERMS = 64,
    MOST_TILE_TERMS = 32,  /* a tile repeats its result for each of its sums */
    MOST_TREE_SIZE = 1024, /* which bounds the work of copying an expression */
};

static bool is_store(const Term *term) {
    return term->kind == TERM_STORE;
}

static bool is_load(const Term *term) {
    return term->kind == TERM_LOAD;
}

/* The first of the expression's terms that is of that kind and names the buffer; NULL if there is none. */
static const Term *find_access(const Expression *expression, bool (*is_kind)(const Term *), const Buffer *buffer) {
    for (int i = 0; buffer && i < expression->count; i++)
        if (expression->terms[i].access.buffer == buffer && is_kind(&expression->terms[i]))
            return &expression->terms[i];
    return NULL;
}

/* Whether some buffer is touched by both: by a term of `first_kind` in the first, and one of `second_kind` in the
 * second. */
static bool share_buffer(const Expression *first, bool (*first_kind)(const Term *), const Expression *second,
                         bool (*second_kind)(const Term *)) {
    for (int i = 0; i < second->count; i++)
        if (second_kind(&second->terms[i]) && find_access(first, first_kind, second->terms[i].access.buffer))
            return true;
    return false;
}

/* Whether the two kernels can run as one, point by point. The second must store to no buffer that the first touches. It
 * may load what the first stores only in expressions that are about to be merged, where the value is handed over:
 * `giver` of the first with `taker` of the second, or the sources of two reductions. */
static bool are_independent(const Kernel *first, const Kernel *second, const Expression *giver,
                            const Expression *taker) {
    const Expression *earlier[MAX_EXPRESSIONS], *later[MAX_EXPRESSIONS];
    int earlier_count = kernel_expressions(first, earlier), later_count = kernel_expressions(second, later);
    for (int i = 0; i < earlier_count * later_count; i++) {
        const Expression *a = earlier[i / later_count], *b = later[i % later_count];
        bool are_merged = (a == giver && b == taker) || (a == kernel_source(first) && b == kernel_source(second));
        if (share_buffer(a, is_load, b, is_store) || share_buffer(a, is_store, b, is_store)) return false;
        if (!are_merged && share_buffer(a, is_store, b, is_load)) return false;
    }
    return true;
}

/* Moves an expression into another space, such that its access `own` walks memory as `other` does there. */
static bool move_alongside(Context *context, Expression *expression, const Access *own, const Type *space,
                           const Access *other) {
    if (type_elements(&expression->space) != type_elements(space)) return false;
    Layout own_order = layout_of_strides(&expression->space, own->strides);
    Layout order = layout_of_strides(space, other->strides), undone = layout_row_major();
    Type ordered = *space;
    for (int place = 0; place < space->rank; place++) {
        ordered.shape[place] = space->shape[order.axes[place]];
        undone.axes[order.axes[place]] = place;
    }
    expression_transpose(context, expression, own_order.axes);
    if (!expression_reshape(context, expression, &ordered)) return false;
    expression_transpose(context, expression, undone.axes);
    return true;
}

/* The root of `taker`, with each load of what `giver` stores replaced by that store, and its sum renumbered. Both are
 * over one space. NULL if a load is of another point than the one being stored. */
static const Term *hand_over(Context *context, const Expression *giver, const Expression *taker, int sum) {
    const Term **terms = NEW_ARRAY(context, const Term *, taker->count);
    for (int i = 0; i < taker->count; i++) {
        Term term = taker->terms[i];
        const Term *store = is_load(&term) ? find_access(giver, is_store, term.access.buffer) : NULL;
        if (store && !(term_is_plain_load(&term) && access_equal(&term.access, &store->access, &giver->space)))
            return NULL;
        for (int j = 0; j < MAX_OPERANDS; j++)
            if (term.operands[j]) term.operands[j] = terms[term.operands[j] - taker->terms];
        if (term.kind == TERM_SUM) term.number.integer = sum;
        terms[i] = store ? store : term_create(context, term);
    }
    return terms[taker->count - 1];
}

static bool replace_expression(Context *context, Expression *expression, const Term *root, int most_terms) {
    if (!root || root->size > MOST_TREE_SIZE) return false;
    *expression = expression_create(context, root, &expression->space);
    return expression->count <= most_terms;
}

/* Makes `result` go on to do what `next` does, and end in that one's store. */
static bool extend_result(Context *context, Expression *result, const Expression *next, int sum, int most_terms) {
    const Term *root = hand_over(context, result, next, sum);
    if (root && !find_access(next, is_load, expression_root(result)->access.buffer))
        root = term_store(context, &root->access, term_both(context, expression_root(result), root->operands[0]));
    return replace_expression(context, result, root, most_terms);
}

/* The last axis with more than one element, which is the one that vectors lie along; -1 if there is none. */
static int innermost_axis(const Type *space) {
    int axis = space->rank - 1;
    while (axis >= 0 && space->shape[axis] == 1) axis--;
    return axis;
}

static bool suits_vectors(const Expression *expression) {
    int axis = innermost_axis(&expression->space);
    for (int i = 0; axis >= 0 && i < expression->count; i++)
        if (llabs(expression->terms[i].access.strides[axis]) > 1) return false;
    return true;
}

/* Gives the first load in `taker` of something that `giver` stores, and that store. */
static bool find_link(const Expression *giver, const Expression *taker, const Term **store, const Term **load) {
    for (*load = taker->terms; *load <= expression_root(taker); ++*load)
        if (is_load(*load) && (*store = find_access(giver, is_store, (*load)->access.buffer))) return true;
    return false;
}

/* Whether the target is an application processor and not a microcontroller. This goes by the caches, so that --imitate
 * joins what the real target would. */
static bool is_large_core(const Target *target) {
    return target->level2_bytes > 0;
}

/* Whether it applies an operation from `first` to `last`, in the order of their declaration. */
static bool applies(const Expression *expression, ScalarOp first, ScalarOp last) {
    for (const Term *term = expression->terms; term <= expression_root(expression); term++)
        if (term->kind == TERM_APPLY && term->op >= first && term->op <= last) return true;
    return false;
}

static bool has_polynomial(const Expression *expression) {
    return applies(expression, SCALAR_EXP, SCALAR_ERF);
}

/* A core that runs out of order overlaps the passes of a map's loop, but not once a pass has one long polynomial
 * waiting for another. Two loops are then faster, unless they are very short. */
static bool would_stall(const Target *target, const Kernel *first, const Kernel *map) {
    return is_large_core(target) && first->kind == KERNEL_MAP &&
           type_elements(&map->result.space) > 2 * target->lanes && has_polynomial(&first->result) &&
           has_polynomial(&map->result);
}

static bool append_map(const Scheduler *scheduler, Kernel *kernel, const Kernel *map) {
    Expression next = map->result, *result = &kernel->result;
    const Term *store, *load;
    if (would_stall(scheduler->target, kernel, map)) return false;
    /* A sine needs so many registers that a tile would have to put its sums on the stack. */
    if (kernel_has_window(kernel) && applies(&next, SCALAR_SIN, SCALAR_COS)) return false;
    if (!find_link(result, &next, &store, &load) || !are_independent(kernel, map, result, &map->result)) return false;
    if (!move_alongside(scheduler->context, &next, &load->access, &result->space, &store->access)) return false;
    for (int axis = 0; axis + 1 < result->space.rank; axis++) /* the kernel's loops must stay as long as they were */
        if (expression_can_merge(result, axis) && !expression_can_merge(&next, axis)) return false;
    return suits_vectors(&next) && extend_result(scheduler->context, result, &next, 0,
                                                 kernel_has_window(kernel) ? MOST_TILE_TERMS : MOST_TERMS);
}

/* Whether the reduction walks its source as well as a map would: along memory, in vectors, and on every thread. */
static bool walks_like_a_map(const Scheduler *scheduler, const Kernel *reduction) {
    const Type *source = &reduction->reduction.source.space;
    int axis = innermost_axis(source), lanes = scheduler->target->lanes;
    int64_t rows = type_elements(&reduction->result.space);
    if (axis < 0 || (scheduler->options->reproducible && lanes > 1) || rows < scheduler->options->threads) return false;
    for (int outer = 0; outer < innermost_axis(&reduction->result.space); outer++)
        if (kernel_reduces(reduction, outer)) return false;
    return kernel_reduces(reduction, axis) && source->shape[axis] >= 2 * lanes;
}

static bool append_reduction(const Scheduler *scheduler, Kernel *map, const Kernel *reduction) {
    Kernel joined = *reduction;
    Expression earlier = map->result, *source = &joined.reduction.source;
    const Term *store = expression_root(&earlier), *load = find_access(source, is_load, store->access.buffer);
    if (!load || !walks_like_a_map(scheduler, reduction) ||
        !are_independent(map, reduction, &map->result, &reduction->reduction.source) ||
        !move_alongside(scheduler->context, &earlier, &store->access, &source->space, &load->access) ||
        !replace_expression(scheduler->context, source, hand_over(scheduler->context, &earlier, source, 0), MOST_TERMS))
        return false;
    *map = joined;
    return true;
}

static bool read_same_tensor(const Expression *first, const Expression *second) {
    for (const Term *load = second->terms; load <= expression_root(second); load++) {
        if (!is_load(load) || load->access.buffer->kind == BUFFER_CONSTANT) continue;
        for (const Term *other = first->terms; other <= expression_root(first); other++)
            if (access_equal(&load->access, &other->access, &first->space)) return true;
    }
    return false;
}

static bool append_sibling(const Scheduler *scheduler, Kernel *kernel, const Kernel *sibling) {
    Context *context = scheduler->context;
    Reduction *reduction = &kernel->reduction;
    const Expression *source = &sibling->reduction.source;
    int sum = reduction->sum_count;
    if (sum == MAX_SUMS || reduction->dtype != sibling->reduction.dtype ||
        !shape_equal(&reduction->source.space, &source->space) ||
        !shape_equal(&kernel->result.space, &sibling->result.space) || !read_same_tensor(&reduction->source, source) ||
        !are_independent(kernel, sibling, &kernel->result, &sibling->result))
        return false;
    const Term *summand = hand_over(context, &reduction->source, source, 0);
    if (!summand) return false;
    reduction->combiners[reduction->sum_count++] = sibling->reduction.combiners[0];
    summand = term_both(context, expression_root(&reduction->source), summand);
    return replace_expression(context, &reduction->source, summand, MOST_TERMS) &&
           extend_result(context, &kernel->result, &sibling->result, sum, MOST_TERMS);
}

/* How many points a space has if every run-time length is 1. */
static int64_t fewest_points(const Type *space) {
    static const int64_t ones[MOST_LENGTHS] = {1, 1, 1, 1, 1, 1, 1, 1};
    int64_t points = 1;
    for (int axis = 0; axis < space->rank; axis++) {
        Extent size = type_size(space, axis);
        points *= maximum(extent_at(&size, ones), 1);
    }
    return points;
}

/* A kernel reads no more than the one before has written, so they cover the same points at all run-time lengths if they
 * have equally many at one length between 0 and the bounds. */
static bool have_same_extents(const Kernel *kernel, const Kernel *next) {
    if (!kernel_has_lengths(kernel) && !kernel_has_lengths(next)) return true;
    if (kernel_port_with_lengths(kernel) || kernel_port_with_lengths(next)) return false;
    if (expression_root(&kernel->result)->access.drift || expression_root(&next->result)->access.drift) return false;
    if (next->kind != KERNEL_REDUCE) return fewest_points(&kernel->result.space) == fewest_points(&next->result.space);
    const Type *source = &next->reduction.source.space;
    if (kernel->kind == KERNEL_REDUCE) return extents_equal(kernel->reduction.source.space.extents, source->extents);
    return fewest_points(&kernel->result.space) == fewest_points(source);
}

/* Changes `first` only if it can take on the work of `second`. */
static bool join(const Scheduler *scheduler, ScheduledKernel *first, const ScheduledKernel *second) {
    Kernel kernel = first->kernel;
    const Kernel *next = &second->kernel;
    if (first->thrift || second->thrift || first->region != second->region) return false;
    if (!have_same_extents(&kernel, next)) return false;
    if (kernel_output(&kernel)->kind == BUFFER_STATUS) return false; /* nothing may run after a failed check */
    if (kernel.kind == KERNEL_RANK) return false;
    bool has_any_order = kernel.kind != KERNEL_SCATTER && kernel.kind != KERNEL_SCAN, is_joined = false;
    if (next->kind == KERNEL_MAP && has_any_order) is_joined = append_map(scheduler, &kernel, next);
    if (next->kind == KERNEL_REDUCE && kernel.kind == KERNEL_REDUCE)
        is_joined = append_sibling(scheduler, &kernel, next);
    else if (next->kind == KERNEL_REDUCE && kernel.kind == KERNEL_MAP)
        is_joined = append_reduction(scheduler, &kernel, next);
    if (is_joined) first->kernel = kernel;
    if (is_joined) first->joined = (int)(second->origin - first->origin);
    return is_joined;
}

/* A value that was handed over may have no other reader. The condition of a loop or a branch is read by no kernel. */
static void drop_unread_stores(Context *context, const NameTable *uses, Expression *expression) {
    for (int i = 0; i < expression->count - 1; i++) {
        const Term *store = &expression->terms[i];
        if (!is_store(store) || store->access.buffer->kind != BUFFER_WORKSPACE || store->dtype == DTYPE_BOOL) continue;
        if (buffer_use(uses, store->access.buffer)->readers) continue;
        *expression = expression_replace(context, expression, store, term_as_stored(context, store));
        i = -1;
    }
}

void join_kernels(Scheduler *scheduler) {
    if (scheduler->options->offload) return;   /* oneDNN has one result */
    if (scheduler->options->step_work) return; /* joined units are more work, and cannot be cut as finely */
    ScheduledKernel *kernels = scheduler->kernels;
    int kept = 0;
    for (int i = 0; i < scheduler->kernel_count; i++)
        if (!kept || !join(scheduler, &kernels[kept - 1], &kernels[i])) kernels[kept++] = kernels[i];
    scheduler->kernel_count = kept;
    NameTable uses = find_buffer_uses(scheduler);
    for (int i = 0; i < kept; i++) {
        Expression *expressions[MAX_EXPRESSIONS];
        for (int j = kernel_editable_expressions(&kernels[i].kernel, expressions) - 1; j >= 0; j--)
            if (kernels[i].joined) drop_unread_stores(scheduler->context, &uses, expressions[j]);
    }
}
