/* banks.c - choose a bank for each buffer, so that as many accesses as possible go to the fast ones.
 * The banks are filled from the fastest on. Buffers take turns to claim room in one for as long as they live, and those
 * that got some are then packed as a whole workspace would be. No one order of claims is always best, so a few are
 * tried: the most accesses for each byte first, the most accesses, and the most bytes, which leaves the least over. */
#include "codegen/plan/banks.h"

#include <stdlib.h>

#include "codegen/plan/lifetimes.h"
#include "codegen/plan/memory.h"
#include "codegen/schedules/work.h"
#include "support/integer.h"

enum {
    GUESSED_TURNS = 4,     /* of a loop that runs until its condition fails */
    WAIT_FOR_EACH_BANK = 2 /* cycles */
};

typedef enum { BY_DENSITY, BY_ACCESSES, BY_BYTES, ORDER_COUNT } Order;

typedef struct {
    double priority;
    int position; /* among the tenants */
} Claim;

static double turns_of(const Region *region) {
    double turns = 1;
    for (; region; region = region->parent)
        turns *= region->kind == REGION_REPEAT  ? (double)region->turns
                 : region->kind == REGION_WHILE ? GUESSED_TURNS
                                                : 1;
    return turns;
}

/* By BufferUse.number. Those of a buffer that lies in another's bytes count for that one. */
static const double *count_accesses(Context *context, const Plan *plan) {
    double *accesses = NEW_ARRAY(context, double, plan->scheduled->buffer_count);
    for (const KernelCall *call = plan->calls; call < plan->calls + plan_run_calls(plan); call++) {
        const ScheduledKernel *kernel = call->kernel;
        double runs = turns_of(call->region) * (double)(call->end - call->begin) / (double)kernel->schedule.units;
        for (const Argument *each = kernel->arguments; each < kernel->arguments + kernel->argument_count; each++)
            accesses[owning_home(plan, each->use) - plan->homes] +=
                runs * argument_accesses(plan->scheduled->target, kernel, each);
    }
    return accesses;
}

/* The search keeps its plans, so the homes that are to change are copies. */
static Plan *copy_plan(Context *context, const Plan *plan) {
    Plan *copy = arena_copy(context, plan, sizeof *plan);
    copy->context = context;
    copy->homes = NEW_ARRAY(context, Home, plan->scheduled->buffer_count);
    for (int i = 0; i < plan->scheduled->buffer_count; i++) {
        copy->homes[i] = plan->homes[i];
        if (plan->homes[i].alias) copy->homes[i].alias = copy->homes + (plan->homes[i].alias - plan->homes);
    }
    copy->tenants = NEW_ARRAY(context, Home *, plan->tenant_count);
    for (int i = 0; i < plan->tenant_count; i++) copy->tenants[i] = copy->homes + (plan->tenants[i] - plan->homes);
    return copy;
}

static int by_priority(const void *a, const void *b) {
    const Claim *first = a, *second = b;
    if (first->priority != second->priority) return first->priority < second->priority ? 1 : -1;
    return first->position - second->position;
}

static const int *order_claims(const Plan *plan, const double *accesses, Order order) {
    Claim *claims = NEW_ARRAY(plan->context, Claim, plan->tenant_count);
    for (int i = 0; i < plan->tenant_count; i++) {
        double count = accesses[plan->tenants[i] - plan->homes], bytes = (double)maximum(plan->tenants[i]->bytes, 1);
        claims[i] = (Claim){order == BY_DENSITY ? count / bytes : order == BY_ACCESSES ? count : bytes, i};
    }
    qsort(claims, (size_t)plan->tenant_count, sizeof *claims, by_priority);
    int *positions = NEW_ARRAY(plan->context, int, plan->tenant_count);
    for (int i = 0; i < plan->tenant_count; i++) positions[i] = claims[i].position;
    return positions;
}

/* Those of the bank's tenants that find no room in it go on to the next. */
static void grant_claims(const Plan *plan, const int *order, int bank) {
    int64_t *claimed = NEW_ARRAY(plan->context, int64_t, plan->call_count);
    for (int i = 0; i < plan->tenant_count; i++) {
        Home *tenant = plan->tenants[order[i]];
        if (tenant->bank != bank) continue;
        int64_t bytes = home_room(plan, tenant), taken = 0;
        for (int call = tenant->first_call; call <= tenant->last_call; call++) taken = maximum(taken, claimed[call]);
        if (taken + bytes > plan->banks[bank].bytes)
            tenant->bank++;
        else
            for (int call = tenant->first_call; call <= tenant->last_call; call++) claimed[call] += bytes;
    }
}

static void pack_bank(const Plan *plan, int bank) {
    Home **tenants = NULL;
    int count = 0;
    for (int i = 0; i < plan->tenant_count; i++)
        if (plan->tenants[i]->bank == bank) APPEND(plan->context, tenants, count, plan->tenants[i]);
    place_together(plan, tenants, count);
}

/* Gaps may push a buffer over the end although its claim was granted. Its room is then offered to the others. */
static void fill_bank(const Plan *plan, const int *order, int bank) {
    grant_claims(plan, order, bank);
    pack_bank(plan, bank);
    for (int i = 0; i < plan->tenant_count; i++) {
        Home *tenant = plan->tenants[i];
        if (tenant->bank == bank && tenant->offset + home_room(plan, tenant) > plan->banks[bank].bytes) tenant->bank++;
    }
    place_in_gaps(plan, order, bank, plan->banks[bank].bytes);
}

/* Until now each offset was within its own bank. */
static void lay_end_to_end(Plan *plan, const double *accesses) {
    for (int bank = 0; bank < plan->bank_count; bank++) plan->bank_facts[bank].bytes = 1; /* C has no empty arrays */
    for (int i = 0; i < plan->tenant_count; i++) {
        const Home *tenant = plan->tenants[i];
        BankFacts *facts = &plan->bank_facts[tenant->bank];
        facts->bytes = maximum(facts->bytes, tenant->offset + home_room(plan, tenant));
        facts->accesses += accesses[tenant - plan->homes];
    }
    plan->workspace_bytes = 0;
    for (BankFacts *facts = plan->bank_facts; facts < plan->bank_facts + plan->bank_count; facts++) {
        facts->offset = plan->workspace_bytes;
        plan->workspace_bytes += facts->bytes;
    }
    for (int i = 0; i < plan->tenant_count; i++)
        plan->tenants[i]->offset += plan->bank_facts[plan->tenants[i]->bank].offset;
}

int64_t bank_shortfall(const Plan *plan) {
    int last = plan->bank_count - 1;
    return last < 0 ? 0 : maximum(plan->bank_facts[last].bytes - plan->banks[last].bytes, 0);
}

/* Only the order of the banks is known, so each is taken to be so much slower than the one before. */
static double waiting(const Plan *plan) {
    double sum = 0;
    for (int bank = 1; bank < plan->bank_count; bank++)
        sum += WAIT_FOR_EACH_BANK * bank * plan->bank_facts[bank].accesses;
    return sum;
}

double spread_cost(Context *context, const Plan *plan) {
    const double *accesses = count_accesses(context, plan);
    double cost = waiting(plan) + (double)plan->scheduled->macs / plan->scheduled->target->lanes;
    for (int i = 0; i < plan->scheduled->buffer_count; i++) cost += accesses[i];
    for (int i = 0; i < plan_run_calls(plan); i++) cost += DISPATCH_WORK * turns_of(plan->calls[i].region);
    return cost;
}

static bool is_better(const Plan *plan, const Plan *other) {
    if (bank_shortfall(plan) != bank_shortfall(other)) return bank_shortfall(plan) < bank_shortfall(other);
    return waiting(plan) < waiting(other);
}

const Plan *spread_over_banks(Context *context, const Plan *plan, const Bank *banks, int count) {
    const double *accesses = count_accesses(context, plan);
    const Plan *best = NULL;
    for (Order order = 0; order < ORDER_COUNT; order++) {
        Plan *spread = copy_plan(context, plan);
        spread->banks = banks;
        spread->bank_count = count;
        const int *claims = order_claims(spread, accesses, order);
        for (int bank = 0; bank < count - 1; bank++) fill_bank(spread, claims, bank);
        pack_bank(spread, count - 1);
        lay_end_to_end(spread, accesses);
        if (!best || is_better(spread, best)) best = spread;
    }
    return best;
}
