/* choice.h - the machine that the user's words name, before anything is known of what it can do. */
#ifndef AMPC_CODEGEN_TARGETS_CHOICE_H
#define AMPC_CODEGEN_TARGETS_CHOICE_H

#include "codegen/targets/target_names.h"
#include "support/text.h"

typedef enum { FLOAT_UNSAID, FLOAT_HARD, FLOAT_SOFTFP, FLOAT_SOFT } FloatAbi;

/* What has been settled so far. */
typedef struct {
    Context *context;
    Target *target;
    const InstructionSet *set;
    const char *system; /* the triple after its first word */
    const Cpu *cpu;
    Text features; /* each follows a comma */
    FloatAbi float_abi;
    bool triple_given;
} Choice;

/* Of the choice's target, it sets only the CPU and the system. False after a diagnostic. */
bool choice_read(Context *context, const TargetRequest *request, Choice *choice);

bool choice_is_arm32(const Choice *choice); /* Cortex-M or any other */

#endif
