/* fingerprint.h - tell whether two builds have the same code. */
#ifndef AMPC_CODEGEN_EMIT_FINGERPRINT_H
#define AMPC_CODEGEN_EMIT_FINGERPRINT_H

#include "codegen/emit/module.h"

/* A hash of `more` and of all that the module holds so far: its target, its instructions and its tables. The names of
 * its functions and sections are left out, so the prefix makes no difference. */
uint64_t module_fingerprint(Emitter *emitter, const char *more);

#endif
