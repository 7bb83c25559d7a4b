/* adapter.h - a function that calls an application's entry point on arguments that are known only at run time. */
#ifndef AMPC_CODEGEN_EMITTERS_ADAPTER_H
#define AMPC_CODEGEN_EMITTERS_ADAPTER_H

#include "codegen/codegen.h"

/* See generate_adapter. */
Compiled *emit_adapter(Context *context, const Target *target, const int *order, int count, bool passes_pool);

#endif
