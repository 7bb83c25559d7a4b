/* finish.h - take the sums of a contraction's tile through its result. */
#ifndef AMPC_CODEGEN_EMITTERS_FINISH_H
#define AMPC_CODEGEN_EMITTERS_FINISH_H

#include "codegen/emitters/tile.h"

/* Room on the stack for the sums of one tile, which all the tiles of a function share; NULL if they need none. */
Value shelf_for_sums(const Frame *frame);

/* `results` stand at the first column of each row. */
void finish_tile(const Frame *frame, Value shelf, const Cursor *results, int rows, int64_t columns, Sums sums);

#endif
