/* chain.c - put the bands of a chain in order, and find how large its line buffers must be.
 * A kernel runs its next band once the kernels before it have produced the rows that it reads. A line buffer holds a
 * moving window of its tensor. When the next rows would not fit, a copy slides the rows that are still needed back to
 * its start. Kernels know nothing of this: each is handed a pointer to where the whole tensor would begin, which may
 * lie outside the buffer, and touches only the part that is there. */
#include "codegen/plan/chain.h"

#include "codegen/plan/steps.h"
#include "support/integer.h"

enum { GRAIN = 16 }; /* elements that a slide moves at once; windows start and end on multiples */

typedef struct {
    int64_t start, end; /* of the window, in the tensor's elements */
    int64_t capacity;
    const ScheduledKernel *slide;
} Lines;

/* The state of a chain as it is acted out. That is done once to find the size of each line buffer, and again to record
 * the calls. Both arrays are indexed by a kernel's place in the chain, and a buffer's lines are at the place of its
 * first writer. */
typedef struct {
    const ScheduledProgram *program;
    Plan *recording; /* NULL while the capacities are being found */
    Chain chain;
    int64_t done[MAX_CHAIN]; /* how many of its slabs each kernel has run */
    Lines lines[MAX_CHAIN];
    int64_t steps, slid_bytes;
} Walk;

/* A cache and a concatenation along a run-time extent are not written row by row from their start. */
static bool appends(const Kernel *kernel) {
    const Drift *drift = expression_root(&kernel->result)->access.drift;
    return drift && drift->extent;
}

bool chain_takes(const ScheduledKernel *kernel) {
    KernelKind kind = kernel->kernel.kind;
    int stores = 0;
    for (int i = 0; i < kernel->argument_count; i++) stores += argument_is_stored(&kernel->arguments[i]);
    return kind != KERNEL_SCATTER && kind != KERNEL_RANK && !kernel->origin->overwrites && !appends(&kernel->kernel) &&
           stores == 1 && scheduled_has_slabs(kernel);
}

static int64_t slab_count(const ScheduledKernel *kernel) {
    return kernel->schedule.units / kernel->schedule.slab_units;
}

Range rows_touched(const ScheduledKernel *kernel, const Expression *expression, Range slabs) {
    Range rows = {slabs.low * kernel->schedule.slab_rows, slabs.high * kernel->schedule.slab_rows};
    int64_t extent = expression->space.shape[0];
    if (extent == 1) return (Range){0, extent};
    if (kernel_has_window(&kernel->kernel) && expression == kernel_source(&kernel->kernel)) {
        const WindowAxis *axis = &kernel->kernel.window.axes[0];
        rows = (Range){rows.low * axis->stride - axis->before, window_reach(axis, rows.high) - axis->before};
    }
    return (Range){clamp(rows.low, 0, extent - 1), clamp(rows.high, 1, extent)};
}

/* The range of a buffer's elements that an argument touches for a range of slabs. Neither of its ends ever moves back
 * as the slabs advance, which is what lets a window follow it. */
static Range footprint(const ScheduledKernel *kernel, const Argument *argument, Range slabs) {
    const Access *access = &argument->term->access;
    const Type *space = &argument->expression->space;
    bool anywhere = argument->expression == kernel_weights(&kernel->kernel) || argument->term->operands[INDEX_OPERAND];
    if (anywhere || access->strides[0] < 0) return (Range){0, access->buffer->elements};
    Range rows = rows_touched(kernel, argument->expression, slabs);
    Range range = {access->offset + rows.low * access->strides[0],
                   access->offset + (rows.high - 1) * access->strides[0] + 1};
    for (int axis = 1; axis < space->rank; axis++)
        *(access->strides[axis] < 0 ? &range.low : &range.high) += (space->shape[axis] - 1) * access->strides[axis];
    return range;
}

static const ScheduledKernel *member(const Walk *walk, int place) {
    return &walk->program->kernels[walk->chain.first + place];
}

static int chain_length(const Walk *walk) {
    return walk->chain.last - walk->chain.first + 1;
}

/* A buffer that a single kernel touches is the condition of a loop or a branch, which is read after the chain, so it
 * stays whole. */
bool chain_owns(Chain chain, const BufferUse *use) {
    return use->buffer->kind == BUFFER_WORKSPACE && use->writers && use->first_kernel < use->last_kernel &&
           use->first_kernel >= chain.first && use->last_kernel <= chain.last;
}

/* The window of a buffer that only this chain touches; NULL for any other. */
static Lines *lines_of(Walk *walk, const BufferUse *use) {
    return chain_owns(walk->chain, use) ? &walk->lines[use->first_kernel - walk->chain.first] : NULL;
}

/* The first element of a buffer that a kernel has still to touch. */
static int64_t first_pending(const Walk *walk, int place, const BufferUse *use) {
    const ScheduledKernel *kernel = member(walk, place);
    Range next = {walk->done[place], walk->done[place] + 1};
    int64_t first = INT64_MAX;
    for (int i = 0; next.low < slab_count(kernel) && i < kernel->argument_count; i++)
        if (kernel->arguments[i].use == use) first = minimum(first, footprint(kernel, &kernel->arguments[i], next).low);
    return first;
}

/* Moves the window so that it reaches `end`. */
static void make_room(Walk *walk, const BufferUse *use, Lines *lines, int64_t end) {
    int64_t start = INT64_MAX;
    for (int user = use->first_kernel; user <= use->last_kernel; user++)
        start = minimum(start, first_pending(walk, user - walk->chain.first, use));
    start -= start % GRAIN;
    end = maximum(lines->end, round_up(end, GRAIN));
    if (end > lines->end) walk->slid_bytes += maximum(lines->end - start, 0) * dtypes[use->buffer->dtype].bytes;
    if (!walk->recording) lines->capacity = maximum(lines->capacity, end - start);
    if (walk->recording && end - lines->start > lines->capacity) {
        if (lines->end > start) {
            Context *context = walk->recording->context;
            if (!lines->slide) lines->slide = scheduled_slide(context, use, lines->capacity / GRAIN, GRAIN);
            int64_t shifts[] = {lines->start - start, 0};
            KernelCall slide = {lines->slide, 0, (lines->end - start) / GRAIN,
                                arena_copy(context, shifts, sizeof shifts), .region = member(walk, 0)->region};
            APPEND(context, walk->recording->calls, walk->recording->call_count, slide);
        }
        lines->start = start;
    }
    lines->end = end;
}

static void record_band(Walk *walk, const ScheduledKernel *kernel, Range slabs) {
    int64_t *shifts = NEW_ARRAY(walk->recording->context, int64_t, kernel->argument_count);
    for (int i = 0; i < kernel->argument_count; i++) {
        const Lines *lines = lines_of(walk, kernel->arguments[i].use);
        if (lines) shifts[i] = lines->start;
    }
    int64_t units = kernel->schedule.slab_units;
    append_call(walk->recording, kernel, slabs.low * units, slabs.high * units, shifts);
}

/* The first slab from `low` on that stores nothing before an element of the kernel's output. */
static int64_t slab_past(const ScheduledKernel *kernel, int64_t low, int64_t element) {
    for (int64_t high = slab_count(kernel); low < high;) {
        int64_t middle = (low + high) / 2;
        if (footprint(kernel, scheduled_output(kernel), (Range){middle, middle + 1}).low >= element)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

/* `awaited` is 0, or the end of the elements of its output that a later kernel is waiting for. */
static Range next_band(const Walk *walk, int place, int64_t awaited) {
    const ScheduledKernel *kernel = member(walk, place);
    int64_t slabs = slab_count(kernel), low = walk->done[place], length = divide_up(slabs, walk->chain.bands);
    if (walk->chain.is_on_demand && awaited) length = slab_past(kernel, low + 1, awaited) - low;
    while (walk->chain.is_on_demand && length * kernel->schedule.slab_units % kernel->schedule.workers) length++;
    return (Range){low, minimum(slabs, low + length)};
}

/* Runs a kernel's next band, after as many bands of earlier kernels as it needs. Recurses no deeper than the chain is
 * long. */
static void run_band(Walk *walk, int place, int64_t awaited) {
    const ScheduledKernel *kernel = member(walk, place);
    Range band = next_band(walk, place, awaited);
    for (int i = 0; i < kernel->argument_count; i++) {
        const Argument *argument = &kernel->arguments[i];
        if (!argument->term || argument->term->kind != TERM_LOAD || !argument->use->writers) continue;
        int64_t needed = footprint(kernel, argument, band).high;
        for (int producer = 0; producer < place; producer++)
            while (scheduled_output(member(walk, producer))->use == argument->use &&
                   first_pending(walk, producer, argument->use) < needed)
                run_band(walk, producer, needed);
    }
    for (int i = 0; i < kernel->argument_count; i++) {
        const Argument *argument = &kernel->arguments[i];
        Lines *lines = lines_of(walk, argument->use);
        if (lines) make_room(walk, argument->use, lines, footprint(kernel, argument, band).high);
    }
    if (walk->recording) record_band(walk, kernel, band);
    walk->done[place] = band.high;
    walk->steps++;
}

/* Runs the whole chain. Of the kernels whose results are needed after it, the one that is furthest behind always goes
 * next. The other kernels run only when those need their rows. */
static void walk_chain(Walk *walk) {
    for (;;) {
        int slowest = -1;
        double least = 1;
        for (int place = chain_length(walk) - 1; place >= 0; place--) {
            double progress = (double)walk->done[place] / (double)slab_count(member(walk, place));
            if (progress >= least || lines_of(walk, scheduled_output(member(walk, place))->use)) continue;
            slowest = place;
            least = progress;
        }
        if (slowest < 0) return;
        run_band(walk, slowest, 0);
    }
}

static int64_t lines_bytes(const BufferUse *use, const Lines *lines) {
    return lines->capacity * dtypes[use->buffer->dtype].bytes;
}

/* The kernels of a chain never run at the same time, so they can all use the largest of their scratches. The exception
 * is a reduction that keeps its sums there between bands. */
static const BufferUse *largest_scratch(const Walk *walk) {
    const BufferUse *largest = NULL;
    for (int place = 0; place < chain_length(walk); place++) {
        const ScheduledKernel *kernel = member(walk, place);
        if (!kernel->scratch || schedule_carries(&kernel->schedule)) continue;
        if (!largest || buffer_bytes(kernel->scratch) > buffer_bytes(largest->buffer))
            largest = kernel->arguments[0].use;
    }
    return largest;
}

ChainCost chain_measure(const ScheduledProgram *program, Chain chain) {
    Walk walk = {.program = program, .chain = chain};
    walk_chain(&walk);
    const BufferUse *scratch = largest_scratch(&walk);
    ChainCost cost = {scratch ? buffer_bytes(scratch->buffer) : 0, walk.steps, .slid_bytes = walk.slid_bytes};
    int64_t scratch_used = 0;
    for (int place = 0; place < chain_length(&walk); place++) {
        const ScheduledKernel *kernel = member(&walk, place);
        const BufferUse *output = scheduled_output(kernel)->use;
        scratch_used = maximum(scratch_used, kernel->scratch_used);
        if (schedule_carries(&kernel->schedule)) cost.bytes += buffer_bytes(kernel->scratch);
        if (output->buffer->kind != BUFFER_WORKSPACE || output->first_kernel != chain.first + place) continue;
        const Lines *lines = lines_of(&walk, output);
        cost.bytes +=
            round_up(lines ? lines_bytes(output, lines) : buffer_bytes(output->buffer), program->target->alignment);
        if (lines) cost.working_bytes += lines_bytes(output, lines);
    }
    cost.working_bytes += scratch_used;
    return cost;
}

void chain_append(Plan *plan, Chain chain) {
    Walk sizing = {.program = plan->scheduled, .chain = chain}, walk = sizing;
    walk_chain(&sizing);
    walk.recording = plan;
    const BufferUse *scratch = largest_scratch(&walk);
    for (int place = 0; place < chain_length(&walk); place++) {
        const ScheduledKernel *kernel = member(&walk, place);
        const BufferUse *output = scheduled_output(kernel)->use;
        walk.lines[place].capacity = sizing.lines[place].capacity;
        if (kernel->scratch && kernel->arguments[0].use != scratch && !schedule_carries(&kernel->schedule))
            plan->homes[kernel->arguments[0].use->number].alias = &plan->homes[scratch->number];
        const Lines *lines = lines_of(&sizing, output);
        if (!lines) continue;
        plan->homes[output->number].bytes = lines_bytes(output, lines);
        plan->homes[output->number].role = "lines";
    }
    walk_chain(&walk);
}
