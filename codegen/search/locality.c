/* locality.c - chain the kernels whose tensors would otherwise fall out of the second-level cache.
 * A depthwise convolution, or a pointwise one of few channels, computes faster than the memory beyond that cache can
 * follow. In a chain (plan/chain.h), each band of rows is used while it is still near. The list of kernels is cut into
 * chains and single kernels by dynamic programming, for the fewest cycles lost to far memory, to slides and to calls.
 * A chain holds its first input and its last result at once, and overwrites neither, so it may need more memory than
 * its kernels do one by one. Only those are considered that leave the workspace nearly as small as it was.
 */
#include "codegen/search/locality.h"

#include <math.h>
#include <stdlib.h>

#include "codegen/plan/chain.h"
#include "codegen/search/chains.h"
#include "codegen/targets/cache.h"
#include "support/integer.h"

enum {
    LONGEST_CHAIN = 6,
    MOST_GROWTH_PERCENT = 10, /* of the workspace */
    SLID_BYTES_A_CYCLE = 8,
    CALL_CYCLES = 500,        /* with the time in which the core learns the kernel's loops again */
    SHARED_CALL_CYCLES = 4000 /* one that the threads have to meet for */
};

static const int64_t band_counts[] = {2, 3, 4, 5, 7, 10, 14, 20, 28, 40, 56, 80, 128};

/* The bytes that consecutive kernels touch, apart from the tensors that are theirs alone. */
typedef struct {
    double tensors, weights;
    int workers;
} Traffic;

/* A load or store may touch only a part of its buffer, as those of a concatenation do. But the cache moves whole lines,
 * with whatever lies between its elements. */
static double touched_bytes(const Argument *argument) {
    const Access *access = &argument->term->access;
    const Type *space = &argument->expression->space;
    int64_t apart = CACHE_LINE;
    for (int axis = 0; axis < space->rank; axis++) {
        if (!access->strides[axis] || space->shape[axis] == 1) continue;
        apart = minimum(apart, llabs(access->strides[axis]) * dtypes[access->buffer->dtype].bytes);
    }
    return (double)minimum(access_elements(access, space) * apart, buffer_bytes(access->buffer));
}

/* Whether it touches the lines that the kernel before has just stored: it loads them, or stores in between. */
static bool follows_store(const ScheduledKernel *kernel, const Argument *argument) {
    const Argument *store = scheduled_output(kernel - 1);
    if (store->use != argument->use) return false;
    if (!argument_is_stored(argument)) return argument->use->writers == 1;
    int64_t distance = llabs(argument->term->access.offset - store->term->access.offset);
    return distance * dtypes[store->use->buffer->dtype].bytes < CACHE_LINE;
}

static Traffic traffic_of(const ScheduledProgram *program, Chain chain) {
    Traffic traffic = {.workers = 1};
    for (int position = chain.first; position <= chain.last; position++) {
        const ScheduledKernel *kernel = &program->kernels[position];
        traffic.workers = (int)maximum(traffic.workers, kernel->schedule.workers);
        for (const Argument *argument = kernel->arguments; argument <= scheduled_output(kernel); argument++) {
            if (!argument->term || chain_owns(chain, argument->use)) continue;
            if (position > chain.first && follows_store(kernel, argument)) continue;
            if (argument->expression == kernel_weights(&kernel->kernel))
                traffic.weights += (double)buffer_bytes(argument->use->buffer);
            else
                traffic.tensors += touched_bytes(argument);
        }
    }
    return traffic;
}

/* Each worker has all the weights, and its share of these other bytes. */
static double worker_bytes(const Traffic *traffic, double bytes) {
    return traffic->weights + bytes / traffic->workers;
}

static double far_cycles(const Target *target, const Traffic *traffic, double line_bytes) {
    double share = far_share(target, worker_bytes(traffic, traffic->tensors + line_bytes));
    return share * traffic->tensors / traffic->workers / FAR_BYTES_A_CYCLE;
}

static double call_cycles(const Traffic *traffic) {
    return traffic->workers > 1 ? SHARED_CALL_CYCLES : CALL_CYCLES;
}

/* Gives the chain the coarsest bands that stay in the cache, and add no more than `room` bytes to the workspace. Its
 * cost is infinite if there are none. */
static double cut_into_bands(const ScheduledProgram *program, Chain *chain, int64_t room) {
    Traffic traffic = traffic_of(program, *chain);
    double cache = usable_cache(program->target);
    for (int level = 0; level < COUNT(band_counts) && traffic.weights < cache; level++) {
        chain->bands = band_counts[level];
        ChainCost cost = chain_measure(program, *chain);
        double near = (double)cost.working_bytes;
        if (cost.bytes > room) continue;
        if (worker_bytes(&traffic, near + traffic.tensors / (double)chain->bands) > cache) continue;
        return far_cycles(program->target, &traffic, near) + (double)cost.slid_bytes / SLID_BYTES_A_CYCLE +
               (double)cost.steps * call_cycles(&traffic);
    }
    return INFINITY;
}

/* With run-time lengths, most calls may be so short that nothing leaves the cache. */
static bool may_join(const ScheduledKernel *kernel, const ScheduledKernel *first) {
    return chain_takes(kernel) && !kernel_has_lengths(&kernel->kernel) && kernel->region == first->region &&
           kernel->schedule.units > kernel->schedule.slab_units;
}

/* The chains during which no more than `budget` bytes are in use; NULL if none pays. */
static const Chain *best_chains(Context *context, const ScheduledProgram *program, int64_t budget) {
    const int64_t *entering = entering_bytes(context, program);
    int count = program->kernel_count;
    /* For each position, the fewest cycles that the kernels before it lose, and the last piece of that best way. */
    double *least = NEW_ARRAY(context, double, count + 1), *far = NEW_ARRAY(context, double, count);
    Chain *endings = NEW_ARRAY(context, Chain, count + 1), *chains = NULL;
    for (int last = 0; last < count; last++) {
        endings[last + 1] = (Chain){last, last};
        Traffic traffic = traffic_of(program, endings[last + 1]);
        far[last] = far_cycles(program->target, &traffic, 0);
        least[last + 1] = least[last] + far[last] + call_cycles(&traffic);
        double at_stake = 0;
        for (int first = last; first > last - LONGEST_CHAIN && first >= 0; first--) {
            if (!may_join(&program->kernels[first], &program->kernels[last])) break;
            at_stake += far[first];
            if (first == last || at_stake < call_cycles(&traffic)) continue;
            Chain chain = {first, last, .is_on_demand = true};
            double cycles = least[first] + cut_into_bands(program, &chain, budget - entering[first]);
            if (cycles >= least[last + 1]) continue;
            least[last + 1] = cycles;
            endings[last + 1] = chain;
        }
    }
    for (int end = count; end > 0; end = endings[end].first) {
        if (!endings[end].bands) continue;
        if (!chains) chains = NEW_ARRAY(context, Chain, count);
        chains[endings[end].first] = endings[end];
    }
    return chains;
}

/* The gaps between buffers may take a plan over its limit. The search is then repeated with less to spend. */
const Plan *plan_for_cache(Context *context, const Plan *whole) {
    enum { ATTEMPTS = 4 };
    const ScheduledProgram *program = whole->scheduled;
    if (!program->target->level2_bytes) return whole;
    int64_t growth = whole->workspace_bytes / 100 * MOST_GROWTH_PERCENT, limit = whole->workspace_bytes + growth;
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        const Chain *chains = best_chains(context, program, limit - attempt * growth);
        if (!chains) break;
        const Plan *plan = place_program(context, program, chains);
        if (plan->workspace_bytes <= limit) return plan;
    }
    return whole;
}
