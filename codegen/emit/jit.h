/* jit.h - load an object built for this machine into this process. */
#ifndef AMPC_CODEGEN_EMIT_JIT_H
#define AMPC_CODEGEN_EMIT_JIT_H

#include "support/context.h"

typedef void (*LoadedFunction)(void);

/* The function stays loaded until the context is destroyed. NULL after a diagnostic. */
LoadedFunction jit_load(Context *context, Bytes object, const char *symbol);

#endif
