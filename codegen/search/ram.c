/* ram.c - try ever smaller plans on the banks.
 * A smaller plan may be needed because a larger one does not divide among them. It may also be faster, because a
 * chain's line buffers fit a fast bank that its whole tensors would not. */
#include "codegen/search/ram.h"

#include "codegen/plan/banks.h"
#include "support/integer.h"

/* Each plan is smaller than the last by a share of its workspace, which is one in so many. */
enum { SMALLEST_CUT = 64, LARGEST_CUT = 4 };

#define WORTHWHILE_COST 0.95 /* a chain must earn the flash that its calls take */

static int64_t excess_of(const Plan *spread, int64_t room) {
    return maximum(bank_shortfall(spread), spread->workspace_bytes - room);
}

const Plan *plan_for_ram(Context *context, ThriftSearch *search, int64_t room, bool saves_flash,
                         const CodegenOptions *options) {
    const Plan *best = NULL;
    for (int64_t budget = room;;) {
        const Plan *found = thrift_search_within(search, budget),
                   *plan = found ? found : thrift_search_smallest(search);
        if (!options->bank_count) return plan;
        const Plan *spread = spread_over_banks(context, plan, options->banks, options->bank_count);
        int64_t bytes = plan->workspace_bytes, excess = excess_of(spread, room);
        if (excess <= 0 && (!best || spread_cost(context, spread) < WORTHWHILE_COST * spread_cost(context, best)))
            best = spread;
        if (best && (bytes <= options->banks[0].bytes || saves_flash)) return best;
        if (!found) return best ? best : spread;
        budget = bytes - 1 - (best ? bytes / LARGEST_CUT : clamp(excess, bytes / SMALLEST_CUT, bytes / LARGEST_CUT));
        if (best) budget = maximum(budget, options->banks[0].bytes);
    }
}
