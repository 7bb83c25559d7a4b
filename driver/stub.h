/* stub.h - the C header that goes with an object. */
#ifndef AMPC_DRIVER_STUB_H
#define AMPC_DRIVER_STUB_H

#include "driver/build.h"

/* Before the code is generated: has its entry points named after the header, so that no other links with them. */
void stub_request_stamp(Build *build);

/* What a program takes from the header about the tensors, whatever they are called: their types, shapes and scales. */
const char *stub_assumptions(const Build *build);

/* The build has reached STAGE_CODE. */
Bytes stub_print(const Build *build);

/* Whether a file opens as every stub does. */
bool stub_recognize(Bytes contents);

#endif
