/* verify.c - act a plan out, keeping for each buffer the range of its elements that hold a value.
 * A write extends that range, and cuts it short for any other buffer that has those bytes. A read must lie within it.
 * So this needs none of the lifetimes that placed the buffers: if two that are alive overlap, a read comes up short.
 * A loop is acted out for its first two turns and its last, and run-time lengths are at their bounds. */
#include "codegen/plan/chain.h"
#include "codegen/plan/lifetimes.h"
#include "support/integer.h"

/* The work is exponential in the depth of loops, so of those that lie deeper only the first turn is checked. */
enum { DEEPEST_REPEATED = 6 };

typedef struct {
    const BufferUse *use;
    Range valid;              /* in elements */
    int64_t origin;           /* the offset in bytes at which element 0 would lie */
    const Region *born_in;    /* of the first write: outside an `if`, that may never have happened */
    const BufferUse *evictor; /* the last buffer to be written over it */
    bool is_listed;
} Contents;

/* One turn of a repeat that is being acted out. */
typedef struct Turn {
    const Region *loop;
    int64_t number;
    const struct Turn *outer;
} Turn;

typedef struct {
    Context *context;
    const Plan *plan;
    Contents *contents; /* by BufferUse.number */
    Contents **filled;  /* those in the workspace or the state that hold something */
    int filled_count;
    const Turn *turn;
    bool skips_reads; /* in a turn that stands for all those that are not acted out */
    int call;
} Actor;

/* What one argument of one call touches. */
typedef struct {
    const Argument *argument;
    Contents *contents;
    Range elements;
    int64_t origin;
} Touch;

static bool fail(const Actor *actor, const BufferUse *use, const char *fault) {
    const Node *node = use->buffer->node;
    return diagnose_error(actor->context, node->origin.span,
                          "internal error: at call %d of the plan, buffer %d (of %s) %s", actor->call, use->number,
                          node->origin.id ? node->origin.id : "a constant", fault);
}

static bool is_placed(const Buffer *buffer) {
    return buffer->kind == BUFFER_WORKSPACE || buffer->kind == BUFFER_STATE;
}

static bool is_empty(Range range) {
    return range.low >= range.high;
}

static bool overlap(Range a, Range b) {
    return maximum(a.low, b.low) < minimum(a.high, b.high);
}

static Range bytes_of(const Buffer *buffer, Range elements, int64_t origin) {
    int64_t size = dtypes[buffer->dtype].bytes;
    return (Range){origin + elements.low * size, origin + elements.high * size};
}

static Range touched_bytes(const Touch *touch) {
    return bytes_of(touch->argument->use->buffer, touch->elements, touch->origin);
}

/* From the first element that the call's units touch to the last. */
static Range elements_touched(const KernelCall *call, const Argument *argument) {
    const ScheduledKernel *kernel = call->kernel;
    if (!argument->term) return (Range){0, kernel->scratch_used};
    const Access *access = &argument->term->access;
    const Type *space = &argument->expression->space;
    Range rows = {0, space->shape[0]}, range = {access->offset, access->offset + 1};
    if (!kernel->origin)
        rows = (Range){call->begin, call->end};
    else if (scheduled_has_slabs(kernel) && argument->expression != kernel_weights(&kernel->kernel))
        rows = rows_touched(
            kernel, argument->expression,
            (Range){call->begin / kernel->schedule.slab_units, divide_up(call->end, kernel->schedule.slab_units)});
    for (int axis = 0; axis < space->rank; axis++) {
        Range along = axis ? (Range){0, space->shape[axis]} : rows;
        int64_t first = along.low * access->strides[axis], last = (along.high - 1) * access->strides[axis];
        range = (Range){range.low + minimum(first, last), range.high + maximum(first, last)};
    }
    for (const Drift *drift = access->drift; drift != argument_drift(argument); drift = drift->outer)
        *(drift->elements < 0 ? &range.low : &range.high) += (drift->loop->turns - 1) * drift->elements;
    int64_t indexed =
        argument->term->operands[INDEX_OPERAND] ? (argument->term->index_extent - 1) * argument->term->index_stride : 0;
    return (Range){range.low + minimum(indexed, 0), range.high + maximum(indexed, 0)};
}

static bool find_touch(const Actor *actor, const KernelCall *call, int slot, Touch *touch) {
    const Argument *argument = &call->kernel->arguments[slot];
    const BufferUse *use = argument->use;
    int64_t shift = call->shifts ? call->shifts[slot] : 0;
    *touch = (Touch){argument, &actor->contents[use->number], elements_touched(call, argument),
                     plan_offset(actor->plan, use) - shift * dtypes[use->buffer->dtype].bytes};
    touch->contents->use = use;
    for (const Drift *drift = argument_drift(argument); drift; drift = drift->outer) {
        const Turn *turn = actor->turn;
        while (turn && turn->loop != drift->loop) turn = turn->outer;
        if (!turn && !drift->extent) return fail(actor, use, "drifts with a loop that is not running");
        int64_t distance = (drift->extent ? extent_most(drift->extent) : turn->number) * drift->elements;
        touch->elements.low += distance;
        touch->elements.high += distance;
    }
    return true;
}

/* The memory that the caller gives for it. */
static Range area_of(const Plan *plan, const Home *home) {
    if (home->buffer->kind == BUFFER_STATE) return (Range){0, plan->state_bytes};
    const BankFacts *bank = &plan->bank_facts[home->bank];
    return (Range){bank->offset, plan->banks ? bank->offset + bank->bytes : plan->workspace_bytes};
}

static bool check_bounds(const Actor *actor, const KernelCall *call, const Touch *touch) {
    const BufferUse *use = touch->argument->use;
    const Buffer *buffer = use->buffer;
    if (buffer->kind == BUFFER_WEIGHTS) return true; /* their accesses describe panels */
    if (buffer->has_lengths && !is_placed(buffer) && call->kernel->schedule.units > 1)
        return fail(actor, use, "has run-time extents, but is not copied in one piece");
    if (argument_is_stored(touch->argument) && call->limit.rows &&
        !extent_equal(call->limit.rows, type_extent(&call->kernel->kernel.result.space, 0)))
        return fail(actor, use, "is cut short by an extent that is not its own");
    Range bytes = touched_bytes(touch), room = {0, buffer_bytes(buffer)};
    if (is_placed(buffer)) {
        const Home *home = owning_home(actor->plan, use);
        Range area = area_of(actor->plan, home);
        room = (Range){maximum(home->offset, area.low), minimum(home->offset + home->bytes, area.high)};
    }
    return (bytes.low >= room.low && bytes.high <= room.high) || fail(actor, use, "is touched out of bounds");
}

/* Whether all that runs in `region` is sure to have run by the time that `reader` does. */
static bool has_run(const Region *region, const Region *reader) {
    for (; !region_is_within(reader, region); region = region->parent)
        if (region->kind != REGION_REPEAT && region->kind != REGION_RESET) return false;
    return true;
}

static bool check_read(const Actor *actor, const Touch *touch, const Region *region) {
    const Contents *contents = touch->contents;
    const BufferUse *use = contents->use;
    if (use->buffer->kind == BUFFER_STATE && use->buffer->has_lengths) return true; /* earlier calls filled it */
    if (actor->skips_reads || !(is_placed(use->buffer) || use->buffer->kind == BUFFER_OUTPUT)) return true;
    bool is_there = contents->origin == touch->origin && touch->elements.low >= contents->valid.low &&
                    touch->elements.high <= contents->valid.high;
    if (is_there)
        return has_run(contents->born_in, region) ||
               fail(actor, use, "is read, but was written only under a condition");
    if (!contents->evictor) return fail(actor, use, "is read where nothing has been written");
    return fail(actor, use,
                arena_format(actor->context, "is read after buffer %d was written over it", contents->evictor->number));
}

/* Notes that these bytes were written over. Only one range is kept for a buffer, so if values survive on both sides, it
 * keeps those after the bytes, which later turns and bands would read. */
static void evict(Contents *contents, Range bytes, const BufferUse *evictor) {
    const Buffer *buffer = contents->use->buffer;
    Range held = bytes_of(buffer, contents->valid, contents->origin);
    if (!overlap(held, bytes)) return;
    int64_t size = dtypes[buffer->dtype].bytes;
    if (bytes.high < held.high)
        contents->valid.low = divide_up(bytes.high - contents->origin, size);
    else
        contents->valid.high = (maximum(bytes.low, held.low) - contents->origin) / size;
    contents->evictor = evictor;
}

static void evict_others(Actor *actor, const Touch *touch) {
    int kept = 0;
    for (int i = 0; i < actor->filled_count; i++) {
        Contents *other = actor->filled[i];
        if (other != touch->contents && other->use->buffer->kind == touch->contents->use->buffer->kind)
            evict(other, touched_bytes(touch), touch->contents->use);
        other->is_listed = !is_empty(other->valid);
        if (other->is_listed) actor->filled[kept++] = other;
    }
    actor->filled_count = kept;
}

static bool are_two_arms(const Region *a, const Region *b) {
    return a && b && a->kind == REGION_IF && a->condition == b->condition && a->when != b->when;
}

static void act_write(Actor *actor, const Touch *touch, const Region *region) {
    Contents *contents = touch->contents;
    bool is_new = is_empty(contents->valid) || contents->origin != touch->origin;
    if (!is_new && are_two_arms(contents->born_in, region))
        contents->born_in = region->parent;
    else if (is_new || !has_run(contents->born_in, region))
        contents->born_in = region;
    contents->valid = is_new ? touch->elements
                             : (Range){minimum(contents->valid.low, touch->elements.low),
                                       maximum(contents->valid.high, touch->elements.high)};
    contents->origin = touch->origin;
    if (!is_placed(contents->use->buffer)) return;
    evict_others(actor, touch);
    if (!contents->is_listed) actor->filled[actor->filled_count++] = contents;
    contents->is_listed = true;
}

/* A slide moves the lines that are still needed to the start of their buffer. */
static bool act_slide(Actor *actor, const Touch *from, const Touch *to) {
    Contents *contents = from->contents;
    int64_t size = dtypes[contents->use->buffer->dtype].bytes;
    Range moved = {(from->origin - contents->origin) / size, 0};
    moved.high = moved.low + from->elements.high;
    Range valid = {maximum(moved.low, contents->valid.low), minimum(moved.high, contents->valid.high)};
    evict_others(actor, to);
    contents->valid = valid;
    contents->origin = to->origin - moved.low * size;
    return true;
}

/* Within one call, a store may land on another buffer only where it replaces the element that it has just loaded. */
static bool check_apart(const Actor *actor, const Touch *written, const Touch *other) {
    const Buffer *buffer = other->argument->use->buffer, *target = written->argument->use->buffer;
    if (buffer == target || !is_placed(buffer) || buffer->kind != target->kind) return true;
    if (!overlap(touched_bytes(written), touched_bytes(other))) return true;
    bool in_step = other->origin == written->origin &&
                   arguments_in_step(actor->plan->calls[actor->call].kernel, other->argument, written->argument);
    return in_step || fail(actor, other->argument->use, "overlaps another buffer that the same call writes");
}

static bool is_read(const KernelCall *call, const Argument *argument) {
    return argument->term ? !argument_is_written(argument)
                          : schedule_carries(&call->kernel->schedule) && call->begin > 0;
}

/* Whether an earlier member of the bundle writes it. */
static bool was_stored(const ScheduledKernel *bundle, const Argument *load) {
    for (const Argument *store = bundle->arguments; store < load; store++)
        if (store->use == load->use && argument_is_stored(store)) return true;
    return false;
}

static bool act_call(Actor *actor, const KernelCall *call, Touch *touches) {
    int count = call->kernel->argument_count;
    for (int slot = 0; slot < count; slot++)
        if (!find_touch(actor, call, slot, &touches[slot]) || !check_bounds(actor, call, &touches[slot])) return false;
    if (!call->kernel->origin) return act_slide(actor, &touches[0], &touches[1]);
    for (int slot = 0; slot < count; slot++) {
        bool is_own = call->kernel->bundle && was_stored(call->kernel, touches[slot].argument);
        if (!is_own && is_read(call, touches[slot].argument) && !check_read(actor, &touches[slot], call->region))
            return false;
        for (int other = 0; argument_is_written(touches[slot].argument) && other < count; other++)
            if (!check_apart(actor, &touches[slot], &touches[other])) return false;
    }
    for (int slot = 0; slot < count; slot++)
        if (argument_is_written(touches[slot].argument)) act_write(actor, &touches[slot], call->region);
    return true;
}

static bool act_calls(Actor *actor, const Step *step) {
    for (actor->call = step->first_call; actor->call < step->end_call; actor->call++) {
        const KernelCall *call = &actor->plan->calls[actor->call];
        if (!act_call(actor, call, NEW_ARRAY(actor->context, Touch, call->kernel->argument_count))) return false;
    }
    return true;
}

static bool check_whole(const Actor *actor, const BufferUse *use, const Region *region) {
    Touch touch = {
        .contents = &actor->contents[use->number], {0, use->buffer->elements}, plan_offset(actor->plan, use)};
    touch.contents->use = use;
    return check_read(actor, &touch, region);
}

static bool act_steps(Actor *actor, const Step *steps, int loop_depth);

static bool act_turn(Actor *actor, const Step *step, int64_t number, int loop_depth) {
    actor->call = step->first_call;
    if (step->condition && !check_whole(actor, step->condition, step->region)) return false;
    Turn turn = {step->region, number, actor->turn};
    actor->turn = &turn;
    bool is_sound = act_steps(actor, step->body, loop_depth + (step->kind != STEP_IF));
    actor->turn = turn.outer;
    return is_sound;
}

static bool act_unchecked_turn(Actor *actor, const Step *step, int64_t number, int loop_depth) {
    bool skipped = actor->skips_reads;
    actor->skips_reads = true;
    bool is_sound = act_turn(actor, step, number, loop_depth);
    actor->skips_reads = skipped;
    return is_sound;
}

static bool act_region(Actor *actor, const Step *step, int loop_depth) {
    int64_t turns = step->kind == STEP_REPEAT ? step->region->turns : step->kind == STEP_WHILE ? 2 : 1;
    if (!act_turn(actor, step, 0, loop_depth)) return false;
    if (turns == 1) return true;
    if (loop_depth >= DEEPEST_REPEATED)
        return step->kind == STEP_WHILE || act_unchecked_turn(actor, step, turns - 1, loop_depth);
    if (!act_turn(actor, step, 1, loop_depth)) return false;
    if (turns > 3 && !act_unchecked_turn(actor, step, turns - 2, loop_depth)) return false;
    return turns == 2 || act_turn(actor, step, turns - 1, loop_depth);
}

/* Recurses no deeper than steps nest. */
static bool act_steps(Actor *actor, const Step *steps, int loop_depth) {
    for (const Step *step = steps; step; step = step->next)
        if (!(step->kind == STEP_CALLS ? act_calls(actor, step) : act_region(actor, step, loop_depth))) return false;
    return true;
}

bool plan_verify(Context *context, const Plan *plan) {
    int count = plan->scheduled->buffer_count;
    Context *scratch = context_child(context);
    Actor actor = {scratch, plan, NEW_ARRAY(scratch, Contents, count), NEW_ARRAY(scratch, Contents *, count)};
    bool is_sound = act_steps(&actor, plan->reset, 0) && act_steps(&actor, plan->run, 0);
    for (int i = 0; is_sound && i < count; i++) { /* the caller reads these */
        BufferKind kind = plan->homes[i].buffer->kind;
        if (kind == BUFFER_OUTPUT || kind == BUFFER_STATE)
            is_sound = check_whole(&actor, &(BufferUse){plan->homes[i].buffer, i}, NULL);
    }
    diagnostics_adopt(context, scratch);
    context_destroy(scratch);
    return is_sound;
}
