/* conventions.h - what macOS and Windows ask of code, beyond what LLVM does for their triples unasked. */
#ifndef AMPC_CODEGEN_EMIT_CONVENTIONS_H
#define AMPC_CODEGEN_EMIT_CONVENTIONS_H

#include "codegen/emit/module.h"

void conventions_for_module(Emitter *emitter);
void conventions_for_function(Emitter *emitter, Value function);

#endif
