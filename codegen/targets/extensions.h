/* extensions.h - the extensions of an instruction set that code for an operating system may use.
 * Such code can be copied to any machine, so it asks the CPU before it runs. For the question to be complete, LLVM is
 * not given the CPU's name and whatever that implies: it gets the architecture's baseline and those rows of this
 * table that the CPU has. An extension without a row is never used, and so never missed. */
#ifndef AMPC_CODEGEN_TARGETS_EXTENSIONS_H
#define AMPC_CODEGEN_TARGETS_EXTENSIONS_H

#include "codegen/targets/target.h"

/* Inline assembly, in LLVM's syntax, whose result is a word of flags. Operand 1 points to four words of scratch. */
typedef struct {
    const char *code, *constraints;
    unsigned systems; /* a bit for each that answers it, or 0 if all do */
} CpuQuery;

/* It holds if the query's result has any bit of the mask. */
typedef struct {
    const CpuQuery *query;
    uint64_t mask;
    bool is_for_amx; /* LLVM never uses that by itself, so it is asked for only if a kernel does */
} CpuCondition;

/* Takes a target whose `cpu` and `features` are the user's. Sets its `extensions` and `baseline`, and rewrites its
 * `features` to list just the rows that it has. */
void extensions_choose(Context *context, Target *target, const char *baseline_cpu);

/* `name` is LLVM's, and has a row. */
bool extension_is_chosen(const Target *target, const char *name);

/* Those of the target's extensions that its system cannot be asked for. The object takes them for granted. */
uint64_t extensions_unasked(const Target *target);

/* What a CPU must answer to run the target's code. Stop at the first that fails: a later query may trap without it. */
CpuCondition *extension_conditions(Context *context, const Target *target, int *count);

#endif
