/* locality.h - chain the kernels whose tensors would otherwise fall out of the cache. */
#ifndef AMPC_CODEGEN_SEARCH_LOCALITY_H
#define AMPC_CODEGEN_SEARCH_LOCALITY_H

#include "codegen/plan/plan.h"

/* The chains for place_program; NULL if none pays. */
const Chain *chains_for_cache(Context *context, const ScheduledProgram *program);

#endif
