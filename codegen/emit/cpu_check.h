/* cpu_check.h - code that finds out whether the CPU that it runs on has the target's extensions. */
#ifndef AMPC_CODEGEN_EMIT_CPU_CHECK_H
#define AMPC_CODEGEN_EMIT_CPU_CHECK_H

#include "codegen/emit/module.h"

/* A condition, for use in an entry point. It is constant and false where there is nothing to ask, as on bare metal. */
Value cpu_is_lacking(Emitter *emitter);

/* The case of that in which the CPU has everything, but Linux does not let the process use AMX. */
Value cpu_lacks_only_permission(Emitter *emitter);

#endif
