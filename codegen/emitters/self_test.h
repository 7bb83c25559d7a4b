/* self_test.h - PREFIX_self_test, which checks the weights, runs a stored sample and compares the outputs. */
#ifndef AMPC_CODEGEN_EMITTERS_SELF_TEST_H
#define AMPC_CODEGEN_EMITTERS_SELF_TEST_H

#include "codegen/emitters/request.h"

/* Its parameters are those of PREFIX_run, less the inputs and the lengths. It calls that and PREFIX_reset, which must
 * have been emitted. */
void emit_self_test(const Entry *entry);

#endif
