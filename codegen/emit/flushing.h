/* flushing.h - Intel's cores take over a hundred cycles for each multiplication that meets a subnormal. */
#ifndef AMPC_CODEGEN_EMIT_FLUSHING_H
#define AMPC_CODEGEN_EMIT_FLUSHING_H

#include "codegen/emit/vector.h"

/* Between the two, arithmetic takes subnormals for zero. The first returns the caller's setting, for the second. */
Value flushing_begin(Emitter *emitter);
void flushing_end(Emitter *emitter, Value callers);

#endif
