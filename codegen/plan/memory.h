/* memory.h - give each buffer of the workspace an offset. */
#ifndef AMPC_CODEGEN_PLAN_MEMORY_H
#define AMPC_CODEGEN_PLAN_MEMORY_H

#include "codegen/plan/plan.h"

/* Reads the bytes and the lifetime of each of the plan's tenants; sets their offsets and workspace_bytes. */
void place_buffers(Plan *plan);

int64_t home_room(const Plan *plan, const Home *home); /* its bytes, up to where the next buffer may start */

/* Sets the offsets of some of the tenants, which keep their order, as if there were no others. Returns the size. */
int64_t place_together(const Plan *plan, Home *const *tenants, int count);

/* Moves tenants from later banks into the gaps that a bank of so many bytes has left. `order` has the positions of all
 * the tenants, with the first to choose first. */
void place_in_gaps(const Plan *plan, const int *order, int bank, int64_t bytes);

#endif
