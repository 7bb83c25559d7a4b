/* dispatch.h - one module with code for several targets, which are its variants (targets/variants.h).
 * Each variant is emitted as if it were alone, except that what it exports stays inside the module. The functions that
 * are really exported only pass their arguments on to those of the best variant that the CPU can run. */
#ifndef AMPC_CODEGEN_EMIT_DISPATCH_H
#define AMPC_CODEGEN_EMIT_DISPATCH_H

#include "codegen/emit/module.h"

/* What is emitted from now on is for this target, which is the module's own or one of its fallbacks. */
void dispatch_enter_variant(Emitter *emitter, const Target *target);

/* Call it after the last variant. It also exports `int PREFIX_variant(void)`, which gives the number of the chosen
 * one, or -1. A module with a single target needs none of this, and gets none. */
void emit_dispatch(Emitter *emitter);

#endif
