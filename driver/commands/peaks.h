/* peaks.h - measure the most that this machine can multiply and read, and from that the least time of a step. */
#ifndef AMPC_DRIVER_COMMANDS_PEAKS_H
#define AMPC_DRIVER_COMMANDS_PEAKS_H

#include "codegen/codegen.h"

/* What one run of a step would take if only its arithmetic held it up, or only its traffic. */
typedef struct {
    double arithmetic_ms, memory_ms;
} Limits;

/* One for each of the variant's steps. Each of a step's threads is taken to be as fast as this one. The code must have
 * run in this process, so that it has any permission that its instructions need. NULL after a diagnostic. */
const Limits *measure_limits(Context *context, const Target *target, const Compiled *variant);

double now_ms(void);

#endif
