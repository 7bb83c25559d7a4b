/* chains.h - search for the chains with which a scheduled program meets a budget for its workspace. */
#ifndef AMPC_CODEGEN_SEARCH_CHAINS_H
#define AMPC_CODEGEN_SEARCH_CHAINS_H

#include "codegen/plan/plan.h"

/* The plan of at most `budget` bytes with the fewest steps, or NULL if none was found. Only kernels with at least
 * THRIFT_CHAINS join chains. */
const Plan *plan_within(Context *context, const ScheduledProgram *scheduled, int64_t budget);

const Plan *smallest_plan(Context *context, const ScheduledProgram *scheduled);

/* For each kernel, the bytes of the workspace that tensors take while it runs whole. */
const int64_t *live_tensor_bytes(Context *context, const ScheduledProgram *scheduled);

/* For each kernel, the bytes of the workspace that earlier ones hold when it starts. */
const int64_t *entering_bytes(Context *context, const ScheduledProgram *scheduled);

#endif
