/* merged_groups.h - keep an infinity or a NaN within its group, where schedules/merge_groups.c has merged several. */
#ifndef AMPC_CODEGEN_EMITTERS_MERGED_GROUPS_H
#define AMPC_CODEGEN_EMITTERS_MERGED_GROUPS_H

#include "codegen/emitters/emitters.h"

/* Takes the inputs of one position, the merged group's only panel, and that position's sums in memory. */
void repair_merged_sums(const Frame *frame, Value inputs, Value panel, Value sums);

#endif
