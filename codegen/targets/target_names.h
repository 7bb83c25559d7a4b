/* target_names.h - the instruction sets, systems and CPUs that ampc knows, and the ways to spell them.
 * Given a name that it does not know, LLVM either ignores it or ends the process. So every name is checked against
 * these tables first, except those that LLVM itself gave for this machine. */
#ifndef AMPC_CODEGEN_TARGETS_TARGET_NAMES_H
#define AMPC_CODEGEN_TARGETS_TARGET_NAMES_H

#include "codegen/targets/target.h"
#include "support/diagnostic.h"

typedef struct {
    const char *name;    /* the first word of a triple */
    const char *aliases; /* separated by spaces */
    Architecture architecture;
    int pointer_bytes;
    const char *baseline; /* a CPU and its suffixes; NULL if the name says too little */
    const char *system;   /* the rest of the triple, where the user gave none */
} InstructionSet;

typedef struct {
    const char *name, *aliases;
    const char *instruction_set;
    int pipes, latency, level1_kilobytes, level2_kilobytes;
    enum {
        CPU_PLAIN,
        CPU_FAST_DOT,   /* its bfloat16 dot product has twice the throughput of its float32 multiply-add */
        CPU_SLOW_FUSING /* a fused multiply-add takes longer than a multiply and an add */
    } trait;
} Cpu;

typedef struct {
    const Cpu *cpu;       /* NULL if the name is unknown */
    const char *suffixes; /* that the name implies, such as +nodsp */
} NamedCpu;

/* Both offer the known names to the suggestion, which may be NULL. Several architectures may have a CPU of one name,
 * and then one that the triple's instruction set admits is preferred; `asked` is NULL without a triple. */
const InstructionSet *instruction_set_named(const char *name, Suggestion *suggestion);
NamedCpu cpu_named(Context *context, const char *name, const InstructionSet *asked, Suggestion *suggestion);

/* Whether a triple that starts with `asked` can go with a CPU of `set`. Users often give their C compiler's triple, and
 * one GCC serves every 32-bit Arm, as another serves both widths of RISC-V. */
bool instruction_set_admits(const InstructionSet *asked, const InstructionSet *set);

/* Reads what follows the first word of a triple. False if that is no system that the architecture has. */
bool system_named(const char *text, Architecture architecture, System *system);

/* The target's triple in words from the tables alone. LLVM reads more into the user's own, such as another format of
 * object. */
typedef struct {
    char text[64];
} Triple;
Triple triple_for_llvm(const Target *target);

/* Looks among words that are separated by spaces, and that may have suffixes which start with a plus. Returns the end
 * of the name there, or NULL. */
const char *word_in(const char *words, const char *name);

#endif
