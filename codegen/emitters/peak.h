/* peak.h - loops that do nothing but multiply or read, from whose times `ampc bench` learns what a machine can do. */
#ifndef AMPC_CODEGEN_EMITTERS_PEAK_H
#define AMPC_CODEGEN_EMITTERS_PEAK_H

#include "codegen/codegen.h"

/* See generate_peak_loop. */
Compiled *emit_peak_loop(Context *context, const Target *target, int instruction);

#endif
