/* facts.h - what the rest of the compiler is told about a plan, for the header, the report and the budgets. */
#ifndef AMPC_CODEGEN_PLAN_FACTS_H
#define AMPC_CODEGEN_PLAN_FACTS_H

#include "codegen/plan/plan.h"

/* Takes a plan for each variant. Gives all that is known before there is code, except for io_bytes. */
Compiled *gather_facts(Context *context, const Plan *const *plans, int count);

#endif
