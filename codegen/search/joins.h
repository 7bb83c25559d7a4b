/* joins.h - make the plan of a build that has no budgets. */
#ifndef AMPC_CODEGEN_SEARCH_JOINS_H
#define AMPC_CODEGEN_SEARCH_JOINS_H

#include "codegen/plan/plan.h"

/* Kernels are joined wherever that adds next to nothing to the workspace, and chained where that keeps their tensors in
 * the cache. */
const Plan *default_plan(Context *context, const KernelProgram *kernels, const CodegenOptions *options);

#endif
