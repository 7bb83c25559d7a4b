/* feature_names.h - the optional parts of each architecture, as GCC and LLVM spell them. */
#ifndef AMPC_CODEGEN_TARGETS_FEATURE_NAMES_H
#define AMPC_CODEGEN_TARGETS_FEATURE_NAMES_H

#include "codegen/targets/target.h"
#include "support/text.h"

/* Appends `,+name` or `,-name` in LLVM's spelling for each of a list such as `+a,-b` or `+a+nob`. False after a
 * diagnostic. */
bool features_append(Text *features, Architecture architecture, const char *list);

/* Rewrites a RISC-V -march, such as rv32i2p1_mc_zba, as a CPU with suffixes: rv32+i+m+c+zba. */
char *riscv_spell_out(Context *context, const char *name);

#endif
