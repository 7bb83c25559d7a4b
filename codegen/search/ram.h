/* ram.h - the plan that suits the RAM: how much of it there is, and in which banks. */
#ifndef AMPC_CODEGEN_SEARCH_RAM_H
#define AMPC_CODEGEN_SEARCH_RAM_H

#include "codegen/search/thrift.h"

/* The fastest plan that was found within the options' banks, with a workspace of at most `room`; or else the smallest.
 * To save flash, it has chains only if it needs them to fit. */
const Plan *plan_for_ram(Context *context, ThriftSearch *search, int64_t room, bool saves_flash,
                         const CodegenOptions *options);

#endif
