/* contract_amx.h - the tiles of one block of a contraction, on AMX. contract.c finds the block and stages it. */
#ifndef AMPC_CODEGEN_EMITTERS_CONTRACT_AMX_H
#define AMPC_CODEGEN_EMITTERS_CONTRACT_AMX_H

#include "codegen/emitters/emitters.h"

typedef struct {
    Value inputs, weights; /* of its first position, and of its group */
    Cursor result;
    Value first, positions;       /* along its own axis: where it starts, and how many this call needs */
    Value first_panel, end_panel; /* of its part of the columns */
} AmxBlock;

/* The function must have called amx_configure with the schedule's rows and words. */
void emit_amx_block(const Frame *frame, const AmxBlock *block);

#endif
