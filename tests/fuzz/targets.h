/* targets.h - what can be fuzzed. A target feeds any bytes to one reader and aborts if a promise is broken. */
#ifndef AMPC_TESTS_FUZZ_TARGETS_H
#define AMPC_TESTS_FUZZ_TARGETS_H

#include "support/context.h"

/* Whether the target of that name accepts the input. */
bool fuzz_one(const char *target, Bytes input);

/* NULL past the last. */
const char *fuzz_target_name(int index);

#endif
