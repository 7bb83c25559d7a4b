/* chains.c - decide which kernels run whole and which in chains, so that the workspace meets its budget.
 * The list of kernels has to be cut into pieces, each a single kernel or a chain, that all fit. Of the ways to do so,
 * the one with the fewest calls is the fastest. It is found by dynamic programming: for each position in the list, the
 * planner keeps the best way to run all the kernels before it. */
#include "codegen/search/chains.h"

#include "codegen/plan/chain.h"
#include "support/integer.h"

/* How finely a chain may be cut. More bands need smaller line buffers, and more calls. */
static const int64_t band_counts[] = {2, 4, 6, 9, 13, 20, 32, 64, 256};

typedef struct {
    /* By the chain's length and its bands; measured when first needed. */
    ChainCost costs[MAX_CHAIN][COUNT(band_counts)];
} Measurements;

typedef struct {
    Context *context;
    const ScheduledProgram *program;
    int64_t *entering; /* for each kernel, the bytes that earlier ones hold when it starts */
    int64_t *tensors;  /* for each kernel, the bytes of all tensors that are alive while it runs whole */
    Measurements **measured;
    int64_t *steps; /* for each position, the fewest calls that run the kernels before it within the budget */
    Chain *endings; /* for each position, the last piece of that best way */
} Planner;

static Planner planner_create(Context *context, const ScheduledProgram *program) {
    int count = program->kernel_count;
    Planner planner = {context,
                       program,
                       NEW_ARRAY(context, int64_t, count + 1),
                       NEW_ARRAY(context, int64_t, count),
                       NEW_ARRAY(context, Measurements *, count),
                       NEW_ARRAY(context, int64_t, count + 1),
                       NEW_ARRAY(context, Chain, count + 1)};
    int64_t *ending = NEW_ARRAY(context, int64_t, count);
    for (int i = 0; i < count; i++) {
        const ScheduledKernel *kernel = &program->kernels[i];
        int64_t born = 0;
        planner.tensors[i] = planner.entering[i];
        for (const Argument *store = kernel->arguments; store <= scheduled_output(kernel); store++) {
            const BufferUse *use = store->use;
            if (!argument_is_stored(store) || use->buffer->kind != BUFFER_WORKSPACE || use->first_kernel != i) continue;
            int64_t bytes = round_up(buffer_bytes(use->buffer), program->target->alignment);
            born += bytes;
            ending[use->last_kernel] += bytes;
            if (!overwritten_buffer(program, i, store)) planner.tensors[i] += bytes;
        }
        planner.entering[i + 1] = planner.entering[i] + born - ending[i];
    }
    return planner;
}

const int64_t *live_tensor_bytes(Context *context, const ScheduledProgram *scheduled) {
    return planner_create(context, scheduled).tensors;
}

const int64_t *entering_bytes(Context *context, const ScheduledProgram *scheduled) {
    return planner_create(context, scheduled).entering;
}

static int64_t bytes_alone(const Planner *planner, int position) {
    return planner->tensors[position] + planner->program->kernels[position].scratch_used;
}

static bool may_join_chain(const ScheduledKernel *scheduled) {
    return scheduled->thrift >= THRIFT_CHAINS && chain_takes(scheduled);
}

static bool may_have_chains(const ScheduledProgram *program) {
    for (int i = 0; i < program->kernel_count; i++)
        if (may_join_chain(&program->kernels[i])) return true;
    return false;
}

static ChainCost measure(const Planner *planner, Chain chain, int level) {
    Measurements **measured = &planner->measured[chain.first];
    if (!*measured) *measured = NEW(planner->context, Measurements);
    ChainCost *cost = &(*measured)->costs[chain.last - chain.first][level];
    if (!cost->steps) *cost = chain_measure(planner->program, chain);
    return *cost;
}

static void offer(const Planner *planner, Chain chain, int64_t steps) {
    if (planner->steps[chain.first] + steps >= planner->steps[chain.last + 1]) return;
    planner->steps[chain.last + 1] = planner->steps[chain.first] + steps;
    planner->endings[chain.last + 1] = chain;
}

/* Offers each chain from `first` on that fits, in the coarsest bands that do. */
static void offer_chains(const Planner *planner, int first, int64_t budget) {
    const ScheduledProgram *program = planner->program;
    if (bytes_alone(planner, first) <= budget) offer(planner, (Chain){first, first}, 1);
    bool needed = false;
    for (int last = first; last < minimum(program->kernel_count, first + MAX_CHAIN); last++) {
        if (!may_join_chain(&program->kernels[last]) || program->kernels[last].region != program->kernels[first].region)
            return;
        needed |= bytes_alone(planner, last) > budget;
        if (last == first || !needed || planner->entering[last + 1] > budget) continue;
        for (int level = 0; level < COUNT(band_counts); level++) {
            Chain chain = {first, last, band_counts[level]};
            ChainCost cost = measure(planner, chain, level);
            if (planner->entering[first] + cost.bytes > budget) continue;
            offer(planner, chain, cost.steps);
            break;
        }
    }
}

/* A plan with no more than `budget` bytes in use at once, or NULL. The gaps between buffers may still take it over. */
static const Plan *plan_for(const Planner *planner, int64_t budget) {
    int count = planner->program->kernel_count;
    for (int i = 1; i <= count; i++) planner->steps[i] = INT64_MAX;
    for (int first = 0; first < count; first++)
        if (planner->steps[first] != INT64_MAX) offer_chains(planner, first, budget);
    if (planner->steps[count] == INT64_MAX) return NULL;
    Chain *chains = NEW_ARRAY(planner->context, Chain, count);
    for (int end = count; end > 0; end = planner->endings[end].first)
        chains[planner->endings[end].first] = planner->endings[end];
    return place_program(planner->context, planner->program, chains);
}

/* Bisects to the lowest budget that has a plan, and keeps whichever plan on the way was smallest. */
const Plan *smallest_plan(Context *context, const ScheduledProgram *scheduled) {
    const Plan *smallest = place_program(context, scheduled, NULL);
    if (!may_have_chains(scheduled)) return smallest;
    Planner planner = planner_create(context, scheduled);
    int64_t too_little = -1, enough = smallest->workspace_bytes;
    while (enough - too_little > 1) {
        int64_t budget = too_little + (enough - too_little) / 2;
        const Plan *plan = plan_for(&planner, budget);
        *(plan ? &enough : &too_little) = budget;
        if (plan && plan->workspace_bytes < smallest->workspace_bytes) smallest = plan;
    }
    return smallest;
}

const Plan *plan_within(Context *context, const ScheduledProgram *scheduled, int64_t budget) {
    enum { ATTEMPTS = 8 };
    const Plan *whole = place_program(context, scheduled, NULL);
    if (whole->workspace_bytes <= budget) return whole;
    if (!may_have_chains(scheduled)) return NULL;
    Planner planner = planner_create(context, scheduled);
    int64_t in_use = budget;
    for (int attempt = 1; attempt <= ATTEMPTS; attempt++) {
        const Plan *plan = plan_for(&planner, in_use);
        if (!plan) break;
        if (plan->workspace_bytes <= budget) return plan;
        in_use -= attempt * (plan->workspace_bytes - budget);
    }
    return NULL;
}
