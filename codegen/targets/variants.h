/* variants.h - a list of CPUs, for an object that has code for each and runs the best that the machine allows. */
#ifndef AMPC_CODEGEN_TARGETS_VARIANTS_H
#define AMPC_CODEGEN_TARGETS_VARIANTS_H

#include "codegen/targets/target.h"

/* Like target_resolve, but the request's `cpu` may name several, between commas. Gives the best of them, from which
 * `fallback` leads through the others. The order of the names makes no difference. */
const Target *variants_resolve(Context *context, const TargetRequest *request);

/* The best variant whose code this process can execute, or NULL. */
const Target *variant_that_runs_here(Context *context, const Target *best);

/* For people, such as "znver4, haswell (x86_64-linux-gnu)". Of a single target it is that target's description. */
const char *variants_description(Context *context, const Target *best);

#endif
