/* entry.h - the back end's last stage: from the plan of each variant to code. */
#ifndef AMPC_CODEGEN_EMITTERS_ENTRY_H
#define AMPC_CODEGEN_EMITTERS_ENTRY_H

#include "codegen/plan/plan.h"

/* Sets the code, code_bytes and stack_bytes; the other facts must be there already. False after a diagnostic. */
bool emit_program(Context *context, const CodegenOptions *options, Compiled *compiled);

#endif
