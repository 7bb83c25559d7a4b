/* transpose.h - exchange the lanes of a square of vectors with their numbers. */
#ifndef AMPC_CODEGEN_EMIT_TRANSPOSE_H
#define AMPC_CODEGEN_EMIT_TRANSPOSE_H

#include "codegen/emit/vector.h"

/* In place. There are as many vectors as each has lanes. */
void v_transpose(Emitter *emitter, Value *vectors);

#endif
