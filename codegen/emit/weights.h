/* weights.h - the weights of a module, which join its output only at the very end. */
#ifndef AMPC_CODEGEN_EMIT_WEIGHTS_H
#define AMPC_CODEGEN_EMIT_WEIGHTS_H

#include "codegen/emit/module.h"

/* All four do what is right for a module without weights. */
bool weights_check_size(Emitter *emitter, int64_t ram_bytes);

/* Defines their symbol at the start of an empty section, in a module about to become an object. */
void weights_reserve(Emitter *emitter, LLVMModuleRef module);

/* That object with the section filled. */
Bytes weights_splice(Emitter *emitter, Bytes object);

/* Instead makes them a data array of the emitter's module, for printing. */
void weights_define(Emitter *emitter);

#endif
