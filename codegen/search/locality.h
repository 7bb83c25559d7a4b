/* locality.h - chain the kernels whose tensors would otherwise fall out of the cache. */
#ifndef AMPC_CODEGEN_SEARCH_LOCALITY_H
#define AMPC_CODEGEN_SEARCH_LOCALITY_H

#include "codegen/plan/plan.h"

/* `whole` has no chains, and is itself the result if none pays. */
const Plan *plan_for_cache(Context *context, const Plan *whole);

#endif
