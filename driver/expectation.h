/* expectation.h - the sample that a self-test runs, and the outputs that a sound machine may give for it. */
#ifndef AMPC_DRIVER_EXPECTATION_H
#define AMPC_DRIVER_EXPECTATION_H

#include "driver/build.h"

/* The build has reached STAGE_CHECK. The result is the same on every machine. NULL after a diagnostic. */
const SelfTest *expect_outputs(const Build *build);

#endif
