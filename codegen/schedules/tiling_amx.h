/* tiling_amx.h - decide whether a contraction runs on AMX, and schedule it there. */
#ifndef AMPC_CODEGEN_SCHEDULES_TILING_AMX_H
#define AMPC_CODEGEN_SCHEDULES_TILING_AMX_H

#include "codegen/schedules/tiling.h"

/* Takes a multiplication with an instruction of AMX, and chooses its steps. Returns whether it then beats a rival whose
 * products take so many cycles for each vector of results. The answer does not depend on the threads, since the
 * bits of a sum of floats depend on it. */
bool amx_beats(const Target *target, const Kernel *kernel, Multiplication *multiplication, double rival_cycles);

/* Returns its cost in cycles, which is infinite if AMX cannot read the conditions' panels. */
double tile_on_amx(const Conditions *conditions, const Kernel *kernel, const Multiplication *multiplication,
                   Schedule *schedule);

#endif
