/* banks.h - spread a plan's workspace over several banks of RAM. */
#ifndef AMPC_CODEGEN_PLAN_BANKS_H
#define AMPC_CODEGEN_PLAN_BANKS_H

#include "codegen/plan/plan.h"

/* Returns a plan with the same calls and other offsets. Every bank but the last keeps to its size, and the last takes
 * whatever is left. */
const Plan *spread_over_banks(Context *context, const Plan *plan, const Bank *banks, int count);

/* About how many cycles such a plan takes. It serves only to compare plans of one model. */
double spread_cost(Context *context, const Plan *plan);

/* By how many bytes the last bank is too small, or 0. */
int64_t bank_shortfall(const Plan *plan);

#endif
