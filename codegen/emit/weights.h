/* weights.h - the weights of a module, which join its output only at the very end. */
#ifndef AMPC_CODEGEN_EMIT_WEIGHTS_H
#define AMPC_CODEGEN_EMIT_WEIGHTS_H

#include "codegen/emit/module.h"

/* Each of these functions may be called on a module without weights.
 * This one refuses weights that are too large for one object, or for the target's address space beside the RAM. */
bool weights_check_size(Emitter *emitter, int64_t ram_bytes);

/* False after a diagnostic, if the user named one that the format cannot have. */
bool weights_choose_section(Emitter *emitter);

/* Defines their symbol in a module about to become an object. The second function tells how many of that object's bytes
 * only hold their place. */
void weights_reserve(Emitter *emitter, LLVMModuleRef module);
int64_t weights_reserved_bytes(const Emitter *emitter);

/* Takes the object that was made from that module, and returns it with the weights in their section. */
Bytes weights_splice(Emitter *emitter, Bytes object);

/* For assembly and LLVM's text, which cannot be amended afterwards: makes the weights an ordinary array of the
 * module. */
void weights_define(Emitter *emitter);

#endif
