/* slices.h - PREFIX_start, PREFIX_step and PREFIX_cancel, which spread one run over many calls. */
#ifndef AMPC_CODEGEN_EMITTERS_SLICES_H
#define AMPC_CODEGEN_EMITTERS_SLICES_H

#include "codegen/emitters/request.h"

/* Returns the size, in pointers, of the record in which they keep a run: the header's PREFIX_job. */
int emit_slices(const Entry *entry);

#endif
