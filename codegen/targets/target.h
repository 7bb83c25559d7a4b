/* target.h - all that scheduling and emission know about a machine, as one struct of plain facts.
 * Two names recur below. Thumb is the instruction set of Arm's Cortex-M, and Helium is its optional vector unit. */
#ifndef AMPC_CODEGEN_TARGETS_TARGET_H
#define AMPC_CODEGEN_TARGETS_TARGET_H

#include "ir/type.h"

typedef enum {
    ARCHITECTURE_X86_64,
    ARCHITECTURE_AARCH64,
    ARCHITECTURE_THUMB,
    ARCHITECTURE_RISCV,
    ARCHITECTURE_ARM, /* every 32-bit Arm but Cortex-M; its optional vector unit is NEON */
    ARCHITECTURE_WASM,
    ARCHITECTURE_COUNT
} Architecture;

/* What runs the program, which decides the format of the object and how its functions are called. */
typedef enum { SYSTEM_NONE, SYSTEM_LINUX, SYSTEM_BSD, SYSTEM_APPLE, SYSTEM_WINDOWS, SYSTEM_WASM } System;

typedef struct Target {
    const char *triple, *cpu, *features; /* as LLVM takes them */
    const char *abi;                     /* RISC-V's, such as ilp32f; else NULL */
    const char *description;             /* for people */
    Architecture architecture;
    System system;
    bool bare_metal; /* the system is SYSTEM_NONE */

    /* With an operating system, LLVM builds on what every such machine has, and `cpu` only tunes the code. */
    struct {
        const char *cpu, *features;
    } baseline;
    uint64_t extensions; /* a bit for each row in extensions.c that the code may use */
    /* NULL, or the object has code for this too, which runs on a CPU that lacks those extensions; see variants.h. */
    const struct Target *fallback;
    const char *variant_name; /* in a list, as that spells it: `cpu` is the same for all of RISC-V */

    /* Code marks the targets of indirect branches and checks return addresses (CET, BTI and PAC). */
    bool guards_branches;
    /* Cortex-M only: code finds its constants relative to the program counter, as it always does on other targets. */
    bool is_ropi;
    bool reserves_r9; /* for the application, which reaches its writable data through it */
    bool is_thumb1;   /* Cortex-M0, M1 and M23 */
    bool has_dsp;     /* Cortex-M's instructions for packed integers, such as smlad */
    bool has_mulh;    /* 32-bit RISC-V's instruction for the upper word of a product */
    int pointer_bytes;
    int64_t address_space; /* bytes that the weights, workspace, inputs and outputs may take together */
    int alignment;         /* of the workspace and of everything in it */

    int lanes;             /* float32 values in a vector; 1 for a scalar FPU or none */
    int registers;         /* that hold such a vector */
    int integer_registers; /* that hold a vector of integers, less those that a loop needs for addresses */
    int pipes;             /* multiply-adds that can start in one cycle */
    /* Of one multiply-add, in cycles; 1 on a core so simple that its time is its count of instructions. */
    int latency;
    int64_t level1_bytes, level2_bytes; /* of one core's data caches; 0 if it has none */

    bool has_fpu, has_helium;
    bool flushes_vectors;    /* takes a subnormal in a vector for zero, as Helium and 32-bit Arm's NEON do */
    bool fused_multiply_add; /* exists and is no slower than a multiply and an add */
    bool converts_float16, interleaves_float16;
    bool rounds;          /* has floor, ceiling and truncation */
    bool masks_memory;    /* loads and stores part of a vector as fast as the whole */
    bool rounds_bfloat16; /* from float32, in one instruction that flushes subnormals */

    uint64_t multiply_adds; /* a bit for each row of multiply_add.c that is worth using */
    bool imitates;          /* those rows are another CPU's (--imitate), and are emitted as plain instructions */
} Target;

/* The user's words; NULL where nothing was said. */
typedef struct {
    const char *triple, *cpu, *features, *float_abi;
    const char *imitate; /* take this CPU's vectors, registers and multiply-adds, in instructions that `cpu` has */
    bool reproducible;   /* use no instruction that fuses a multiply with an add or flushes subnormals */
} TargetRequest;

/* NULL after a diagnostic. */
const Target *target_resolve(Context *context, const TargetRequest *request);

/* Whether this process can execute the target's code. */
bool target_runs_here(Context *context, const Target *target);

/* Whether a host loads a whole vector, whose lanes lie a stride apart, as a few vectors that it then shuffles. */
static inline bool loads_by_shuffles(int64_t stride, int64_t lanes) {
    return stride > 1 && stride <= 4 && 2 * stride <= lanes;
}

/* Whether this 16-bit type is cheapest to widen by taking the even elements into one vector and the odd ones into
 * another, as a shift and a mask do for bfloat16. Weights are then packed in that order; see v_load_pair. */
bool target_interleaves(const Target *target, Dtype dtype);

#endif
