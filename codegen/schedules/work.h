/* work.h - how much a kernel computes, and how often it goes to memory.
 * Work is counted in operations on single elements, whatever the target. A multiply-add is one, with the loads of its
 * operands. So is every other load, store and piece of arithmetic, except that a function such as exp is twenty. */
#ifndef AMPC_CODEGEN_SCHEDULES_WORK_H
#define AMPC_CODEGEN_SCHEDULES_WORK_H

#include "codegen/schedules/scheduled.h"

enum { DISPATCH_WORK = 128 }; /* is charged for each call of a kernel, and each test of a loop or a branch */

/* Whether it is a map, a reduction or a running sum whose rows can be divided into smaller units. */
bool kernel_walks_rows(const Kernel *kernel);

/* No unit of the kernel takes more than this, at any lengths. */
double unit_work(const Target *target, const Kernel *kernel, const Schedule *schedule);

/* Its share of one unit of its bundle. */
double member_work(const Target *target, const ScheduledKernel *member);

/* As unit_work, for a direct contraction whose units have not been counted yet. */
double block_work(const Target *target, const Kernel *kernel, const ContractSchedule *schedule);

/* Whether a unit of so much work is more than one call of PREFIX_step may take on. */
bool overruns_step(const CodegenOptions *options, double work);

/* About how many elements a whole run of the kernel loads or stores through one of its arguments. */
double argument_accesses(const Target *target, const ScheduledKernel *scheduled, const Argument *argument);

#endif
