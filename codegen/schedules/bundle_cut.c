/* bundle_cut.c - decide which stretches become bundles (bundle.h), and cut their members down to one head.
 * A member's new space is the rows, perhaps a stack, and the line. A *stack* is the few heads that share their keys and
 * values, which stay together so that those are read once. */
#include <math.h>

#include "codegen/schedules/bundle.h"
#include "codegen/schedules/scheduler.h"
#include "codegen/schedules/work.h"
#include "support/integer.h"

enum {
    TALLEST_STACK = 16,
    /* A product fetches its panels once for each block. With so many lines that is repaid, and more only crowd the
     * caches. AMX is so fast that it needs more, as it is set up again for each block. */
    MOST_LINES = 24,
    MOST_AMX_LINES = 64,
    FEW_SCORE_BYTES = 1024 /* where there is no second-level cache or memory is short */
};

typedef struct {
    Scheduler *scheduler;
    const ScheduledKernel *kernels; /* as they were before this pass */
    NameTable uses;
    Stretch stretch;
    Thrift thrift;
    int row, stack;                 /* among the outer axes; -1 for none */
    int head_axes[MOST_OUTER_AXES]; /* the others */
    Bundle *bundle;
    NameTable compact;             /* the buffer that replaces each private one */
    bool *is_member, *is_bypassed; /* by position */
} Cutter;

static const Candidate *last_member(const Stretch *stretch) {
    return &stretch->members[stretch->count - 1];
}

/* Of the first member, as float32. */
static int64_t line_bytes(const Stretch *stretch) {
    const Kernel *first = &stretch->members[0].kernel;
    const Type *space = stretch_is_attention(stretch) ? &first->result.space : &first->reduction.source.space;
    return space->shape[space->rank - 1] * (int64_t)sizeof(float);
}

static bool shares_weights(const Stretch *stretch, int axis) {
    for (const Candidate *member = stretch->members; member <= last_member(stretch); member++)
        if (member->kernel.kind == KERNEL_CONTRACT && member->places[axis].axis == group_axis(&member->kernel))
            return false;
    return true;
}

/* A position is part of a kernel's code, and a table of constants is packed whole, so neither can drift. */
static bool can_drift(const Stretch *stretch, int axis) {
    for (const Candidate *member = stretch->members; member <= last_member(stretch); member++) {
        const Expression *expressions[MAX_EXPRESSIONS];
        for (int i = kernel_expressions(&member->kernel, expressions) - 1; i >= 0; i--) {
            if (expressions[i] == kernel_weights(&member->kernel)) continue;
            for (const Term *term = expressions[i]->terms; term <= expression_root(expressions[i]); term++) {
                const Buffer *buffer = term->access.buffer;
                bool is_table = buffer && buffer->kind == BUFFER_CONSTANT && (term->size > 1 || term_blocks(term));
                if ((!buffer || is_table) && stride_at(&term->access, member->places[axis])) return false;
            }
        }
    }
    return true;
}

/* A call may have a single row, and then only the heads that are left can be shared among threads. */
static bool may_stack(const Cutter *cutter, int axis) {
    const Type *outer = &cutter->stretch.outer;
    if (!stretch_is_attention(&cutter->stretch) || axis == cutter->row || !shares_weights(&cutter->stretch, axis) ||
        type_extent(outer, axis) || outer->shape[axis] > TALLEST_STACK)
        return false;
    int64_t heads = type_elements(outer) / outer->shape[cutter->row] / outer->shape[axis];
    return !type_extent(outer, cutter->row) || heads >= cutter->scheduler->options->threads;
}

/* The rows are the longest axis along which the products keep their weights. Heads with a run-time extent go last, so
 * that those which a call needs are spread over all the workers. */
static bool choose_roles(Cutter *cutter, Type *heads) {
    const Stretch *stretch = &cutter->stretch;
    const Type *outer = &stretch->outer;
    cutter->row = cutter->stack = -1;
    for (int axis = 0; axis < outer->rank; axis++)
        if (shares_weights(stretch, axis) && (cutter->row < 0 || outer->shape[axis] > outer->shape[cutter->row]))
            cutter->row = axis;
    if (cutter->row < 0) return false;
    for (int axis = 0; axis < outer->rank; axis++)
        if (may_stack(cutter, axis)) cutter->stack = axis;
    for (int varies = 0; varies < 2; varies++) {
        for (int axis = 0; axis < outer->rank; axis++) {
            if (axis == cutter->row || axis == cutter->stack || (type_extent(outer, axis) != NULL) != varies) continue;
            if (!can_drift(stretch, axis)) return false;
            int head = heads->rank++;
            cutter->head_axes[head] = axis;
            heads->shape[head] = outer->shape[axis];
            type_set_extent(cutter->scheduler->context, heads, head, type_extent(outer, axis));
        }
    }
    return true;
}

static bool saves_memory(const Cutter *cutter) {
    return cutter->thrift || !cutter->scheduler->target->level2_bytes;
}

/* Members keep their vectors along the line. Apart, they could fill them from several lines (short_axes.c). */
static bool has_short_lines(const Cutter *cutter) {
    const Type *space = &kernel_source(&cutter->stretch.members[0].kernel)->space;
    return 2 * space->shape[space->rank - 1] <= cutter->scheduler->target->lanes;
}

/* Attention is bundled for memory as much as for speed. Anything else gains speed only if it would fall out of the
 * cache. It also spares a chain the tensors between its members, which is worth having whatever its lines. */
static bool is_worthwhile(const Cutter *cutter) {
    const Stretch *stretch = &cutter->stretch;
    int64_t bytes = type_elements(&stretch->outer) * line_bytes(stretch);
    int64_t cache = cutter->scheduler->target->level1_bytes;
    if (stretch_is_attention(stretch)) return bytes > (saves_memory(cutter) ? FEW_SCORE_BYTES : cache / 2);
    if (!cutter->scheduler->target->level2_bytes || cutter->scheduler->options->step_work || bytes <= cache)
        return false;
    return cutter->thrift ? cutter->thrift == THRIFT_CHAINS : !has_short_lines(cutter);
}

static bool is_private(const Cutter *cutter, const Candidate *member, const Term *store) {
    if (member == last_member(&cutter->stretch)) return false;
    const BufferUse *use = buffer_use(&cutter->uses, store->access.buffer);
    return use->buffer->kind == BUFFER_WORKSPACE && !argument_drift(&(Argument){.term = store}) && use->writers == 1 &&
           use->first_kernel == member->position && use->last_kernel > member->position &&
           use->last_kernel <= last_member(&cutter->stretch)->position;
}

static int64_t stack_height(const Cutter *cutter) {
    return cutter->stack < 0 ? 1 : cutter->stretch.outer.shape[cutter->stack];
}

/* Lines start on whole vectors. A power of two between them would put a tile's rows in one set of the cache. */
static int64_t line_pitch(const Target *target, int64_t elements) {
    enum { CROWDED = 256 };
    if (elements == 1 || !target->level2_bytes) return elements;
    int64_t pitch = round_up(elements, target->lanes);
    return pitch % CROWDED ? pitch : pitch + target->lanes;
}

/* Gives a private tensor a buffer for all rows of one head, with the lines side by side. */
static const Access *make_private(Cutter *cutter, const Buffer *old, const Type *space) {
    Context *context = cutter->scheduler->context;
    int64_t line = space->shape[space->rank - 1], pitch = line_pitch(cutter->scheduler->target, line);
    int64_t row = stack_height(cutter) * pitch;
    const Buffer *buffer = buffer_create(context, BUFFER_WORKSPACE, old->dtype, space->shape[0] * row, old->node);
    Bundle *bundle = cutter->bundle;
    APPEND(context, bundle->privates, bundle->private_count, ((Private){buffer, row * dtypes[old->dtype].bytes}));
    Access access = {buffer, .strides = {row, pitch, line > 1}};
    return name_table_enter(&cutter->compact, (const char *)&old, sizeof(const Buffer *))->value =
               arena_copy(context, &access, sizeof access);
}

static void use_privates(Cutter *cutter, const Candidate *member, Expression *expression) {
    Term *terms = expression_edit(cutter->scheduler->context, expression);
    for (Term *term = terms; term < terms + expression->count; term++) {
        const Buffer *old = term->access.buffer;
        const NameEntry *entry = name_table_find(&cutter->compact, (const char *)&old, sizeof(const Buffer *));
        const Access *compact = entry ? entry->value : NULL;
        if (term->kind == TERM_STORE && is_private(cutter, member, term))
            compact = make_private(cutter, old, &expression->space);
        if (!compact) continue;
        term->access = (Access){compact->buffer, .strides = {compact->strides[0]}};
        if (cutter->stack >= 0) term->access.strides[1] = compact->strides[1];
        term->access.strides[expression->space.rank - 1] = compact->strides[2];
    }
}

static void add_drifts(const Cutter *cutter, Expression *expression, const Place *places) {
    Context *context = cutter->scheduler->context;
    Term *terms = expression_edit(context, expression);
    for (Term *term = terms; term < terms + expression->count; term++)
        for (int head = 0; head < cutter->bundle->heads.rank; head++)
            term->access = access_with_drift(context, term->access, cutter->bundle->repeats[head],
                                             stride_at(&term->access, places[cutter->head_axes[head]]));
}

/* A view in the making. */
typedef struct {
    Context *context;
    Type space;
    View view;
} Cut;

static void keep_axis(Cut *cut, const Type *from, int axis, Place place) {
    int own = cut->space.rank++;
    cut->space.shape[own] = from->shape[axis];
    type_set_extent(cut->context, &cut->space, own, type_extent(from, axis));
    cut->view.source[own] = place.axis;
    cut->view.step[own] = place.step;
}

static void add_unit_axis(Cut *cut) {
    cut->space.shape[cut->space.rank++] = 1;
}

static void cut_expression(Cutter *cutter, const Candidate *member, Expression *expression) {
    Cut cut = {cutter->scheduler->context};
    int line = expression->space.rank - 1;
    add_drifts(cutter, expression, member->places);
    keep_axis(&cut, &cutter->stretch.outer, cutter->row, member->places[cutter->row]);
    if (cutter->stack >= 0) keep_axis(&cut, &cutter->stretch.outer, cutter->stack, member->places[cutter->stack]);
    if (member->kernel.kind == KERNEL_CONTRACT) add_unit_axis(&cut);
    keep_axis(&cut, &expression->space, line, (Place){line, 1});
    expression_view(cut.context, expression, &cut.space, &cut.view);
    use_privates(cutter, member, expression);
}

/* The source and the result have been cut already. */
static void cut_window(const Cutter *cutter, const Candidate *member, WindowSum *window) {
    Expression *weights = &window->weights;
    Place places[MOST_OUTER_AXES] = {0};
    for (int axis = 0; axis < cutter->stretch.outer.rank; axis++)
        places[axis] = place_in_weights(&member->kernel, member->places[axis]);
    add_drifts(cutter, weights, places);
    Cut cut = {cutter->scheduler->context};
    add_unit_axis(&cut);
    keep_axis(&cut, &weights->space, 1, (Place){1, 1});
    window->rank = window->source.space.rank - 2;
    for (int axis = 0; axis < window->rank; axis++) {
        window->axes[axis] = (WindowAxis){window->source.space.shape[axis], .taps = 1, .stride = 1, .dilation = 1};
        add_unit_axis(&cut);
    }
    keep_axis(&cut, &weights->space, weights->space.rank - 1, (Place){weights->space.rank - 1, 1});
    expression_view(cut.context, weights, &cut.space, &cut.view);
}

static ScheduledKernel cut_member(Cutter *cutter, const Candidate *member) {
    ScheduledKernel scheduled = cutter->kernels[member->position];
    Kernel *kernel = &scheduled.kernel;
    *kernel = member->kernel;
    Expression *expressions[MAX_EXPRESSIONS];
    for (int i = 0, count = kernel_editable_expressions(kernel, expressions); i < count; i++)
        if (expressions[i] != kernel_weights(kernel)) cut_expression(cutter, member, expressions[i]);
    if (kernel->kind == KERNEL_CONTRACT) cut_window(cutter, member, &kernel->window);
    scheduled.thrift = cutter->thrift;
    scheduled.bundle = cutter->bundle;
    scheduled.takes_block = true;
    return scheduled;
}

/* Where there is no second-level cache, or memory is short. */
static const int64_t fewest_lines[THRIFT_COUNT] = {
    [THRIFT_NONE] = 6, [THRIFT_SMALL_BLOCKS] = 4, [THRIFT_CHAINS] = 4, [THRIFT_LEAST] = 1};

static int64_t longest_block(const Cutter *cutter, const Kernel *first) {
    Multiplication multiplication = {0};
    if (cutter->bundle->is_attention) multiplication = choose_multiplication(cutter->scheduler->options, first);
    const Target *target = cutter->scheduler->target;
    int64_t bytes = line_bytes(&cutter->stretch), lines = target->level1_bytes / 4 / bytes;
    if (cutter->bundle->is_attention && saves_memory(cutter))
        lines = clamp(FEW_SCORE_BYTES / bytes, fewest_lines[cutter->thrift], MOST_LINES);
    else if (cutter->bundle->is_attention)
        lines = multiplies_on_amx(&multiplication)
                    ? clamp(target->level2_bytes / 8 / bytes, MOST_AMX_LINES / 2, MOST_AMX_LINES)
                    : MOST_LINES;
    int64_t rows = cutter->stretch.outer.shape[cutter->row];
    int64_t share = divide_up(rows * type_elements(&cutter->bundle->heads), cutter->bundle->workers);
    return clamp(lines / stack_height(cutter), 1, minimum(rows, share));
}

/* Takes the length that suits the tiles of both products, and that shares the work out evenly. */
static void choose_block(const Cutter *cutter, const ScheduledKernel *members) {
    Bundle *bundle = cutter->bundle;
    int64_t rows = cutter->stretch.outer.shape[cutter->row], longest = longest_block(cutter, &members->kernel),
            best = longest;
    double least = INFINITY;
    for (int64_t block = longest; bundle->is_attention && block * 2 > longest; block--) {
        bundle->block_rows = block;
        double cost = 0;
        for (const ScheduledKernel *member = members; member < members + cutter->stretch.count; member++) {
            Conditions conditions = conditions_of(cutter->scheduler, member);
            if (member->kernel.kind == KERNEL_CONTRACT) cost += contraction_cost(&conditions, &member->kernel);
        }
        int64_t heads = type_elements(&bundle->heads), units = heads * divide_up(rows, block);
        if (heads % bundle->workers)
            cost *= imbalance(units, bundle->workers) * (double)round_up(rows, block) / (double)rows;
        if (cost >= least) continue;
        least = cost;
        best = block;
    }
    bundle->block_rows = best;
}

/* With the copies into panels, which have not been added yet. Those load, convert and store each element. */
static double unit_work_at_most(const Cutter *cutter, const ScheduledKernel *members) {
    enum { COPYING_WORK = 3 };
    double work = 0;
    for (int i = 0; i < cutter->stretch.count; i++) {
        ScheduledKernel member = members[i];
        member.schedule = choose_schedule(cutter->scheduler, &member);
        work += member_work(cutter->scheduler->target, &member);
        if (member.kernel.kind != KERNEL_CONTRACT || !member.schedule.contract.repacked) continue;
        int64_t depth = padded_channels(&member.kernel, &member.schedule.contract.multiplication);
        work += COPYING_WORK * (double)(depth * kernel_columns(&member.kernel));
    }
    return work;
}

/* Under --step-work, shortens the block until a unit fits a step. False if even one row is too much. */
static bool fit_step(const Cutter *cutter, const ScheduledKernel *members) {
    const CodegenOptions *options = cutter->scheduler->options;
    while (options->step_work && overruns_step(options, unit_work_at_most(cutter, members)))
        if (!(cutter->bundle->block_rows /= 2)) return false;
    return true;
}

static Bundle *start_bundle(const Cutter *cutter, Type heads) {
    const Stretch *stretch = &cutter->stretch;
    Context *context = cutter->scheduler->context;
    Bundle *bundle = NEW(context, Bundle);
    *bundle = (Bundle){stretch_is_attention(stretch), .heads = heads};
    for (const Candidate *member = stretch->members; member <= last_member(stretch); member++) {
        int workers = conditions_of(cutter->scheduler, &cutter->kernels[member->position]).workers;
        bundle->workers = (int)maximum(bundle->workers, workers);
    }
    const ScheduledKernel *first = &cutter->kernels[stretch->members[0].position];
    for (int head = 0; head < heads.rank; head++) {
        Region repeat = {REGION_REPEAT,           head ? bundle->repeats[head - 1] : first->region,
                         first->kernel.node,      heads.shape[head],
                         .is_over_samples = true, .is_over_heads = true};
        bundle->repeats[head] = arena_copy(context, &repeat, sizeof repeat);
    }
    return bundle;
}

/* The new member stores the layer's source in the type that the layer would have staged it in. */
static void append_relieved(const Cutter *cutter, const ScheduledKernel *member) {
    Scheduler *scheduler = cutter->scheduler;
    ScheduledKernel layer = cutter->kernels[last_member(&cutter->stretch)->position];
    layer.kernel = cutter->stretch.relieved;
    Multiplication multiplication = choose_multiplication(scheduler->options, &layer.kernel);
    Buffer *source = (Buffer *)kernel_output(&member->kernel); /* no stage has seen it yet */
    source->dtype = staged_dtype(&layer.kernel, &multiplication);
    scheduler_append(scheduler, layer);
}

/* Appends the kernels that the stretch passes over, and then its members. False if it is left as it is. */
static bool append_stretch(Cutter *cutter) {
    const Stretch *stretch = &cutter->stretch;
    cutter->thrift = THRIFT_NONE;
    for (int i = 0; i < stretch->count; i++)
        cutter->thrift = (Thrift)maximum(cutter->thrift, cutter->kernels[stretch->members[i].position].thrift);
    Type heads = {0};
    if (stretch->count < 2 || !is_worthwhile(cutter)) return false;
    Context *context = cutter->scheduler->context;
    Bypass *bypasses;
    int bypass_count = find_bypasses(context, cutter->kernels, &cutter->uses, &cutter->stretch, &bypasses);
    if (!choose_roles(cutter, &heads)) return false;
    cutter->bundle = start_bundle(cutter, heads);
    ScheduledKernel members[MOST_MEMBERS];
    cutter->compact = (NameTable){.context = cutter->scheduler->context};
    for (int i = 0; i < stretch->count; i++) members[i] = cut_member(cutter, &stretch->members[i]);
    choose_block(cutter, members);
    if (!fit_step(cutter, members)) return false;
    for (int i = 0; i < stretch->count; i++) cutter->is_member[stretch->members[i].position] = true;
    for (const Bypass *bypass = bypasses; bypass < bypasses + bypass_count; bypass++)
        if (!cutter->is_member[bypass->position] && !cutter->is_bypassed[bypass->position])
            cutter->is_bypassed[bypass->position] = take_bypass(context, bypass, members, stretch->count);
    for (const Candidate *member = stretch->members; member < last_member(stretch); member++)
        for (int passed = member->position + 1; passed < member[1].position; passed++)
            scheduler_append(cutter->scheduler, cutter->kernels[passed]);
    for (int i = 0; i < stretch->count; i++) scheduler_append(cutter->scheduler, members[i]);
    if (stretch->relieved.result.count) append_relieved(cutter, &members[stretch->count - 1]);
    return true;
}

/* Most have been appended by the time that they are bypassed. */
static void drop_bypassed(const Cutter *cutter, int count) {
    Scheduler *scheduler = cutter->scheduler;
    NameTable gone = {.context = scheduler->context};
    for (int i = 0; i < count; i++)
        if (cutter->is_bypassed[i])
            name_table_enter(&gone, (const char *)&cutter->kernels[i].kernel.result.terms, sizeof(const Term *));
    int kept = 0;
    for (int i = 0; i < scheduler->kernel_count; i++)
        if (!name_table_find(&gone, (const char *)&scheduler->kernels[i].kernel.result.terms, sizeof(const Term *)))
            scheduler->kernels[kept++] = scheduler->kernels[i];
    scheduler->kernel_count = kept;
}

void open_bundles(Scheduler *scheduler) {
    Cutter *cutter = NEW(scheduler->context, Cutter);
    *cutter = (Cutter){scheduler, scheduler->kernels, find_buffer_uses(scheduler)};
    int count = scheduler->kernel_count;
    cutter->is_member = NEW_ARRAY(scheduler->context, bool, count);
    cutter->is_bypassed = NEW_ARRAY(scheduler->context, bool, count);
    scheduler->kernels = NULL;
    scheduler->kernel_count = 0;
    for (int i = 0; i < count; i++) {
        find_stretch(scheduler->context, cutter->kernels, count, i, &cutter->stretch);
        if (append_stretch(cutter))
            i = last_member(&cutter->stretch)->position;
        else
            scheduler_append(scheduler, cutter->kernels[i]);
    }
    drop_bypassed(cutter, count);
}
