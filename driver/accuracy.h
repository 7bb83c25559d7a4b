/* accuracy.h - measure and tune a build with compiled code, on the samples of --input or else on random ones. */
#ifndef AMPC_DRIVER_ACCURACY_H
#define AMPC_DRIVER_ACCURACY_H

#include "driver/build.h"

/* Sets build->comparison, unless it is set. The build has reached STAGE_REWRITE. */
bool accuracy_compare(Build *build);

/* Searches for a policy that meets --max-error, and makes it the build's. The build is at STAGE_FOLD.
 * NULL after a diagnostic. */
const Tuning *accuracy_tune(Build *build);

/* Refuses a rewritten graph whose error is over --max-error. */
bool accuracy_check(Build *build);

/* "%3 (nn.dense) overflows on sample 7" */
const char *fault_text(Context *context, const OperatorError *fault);

#endif
