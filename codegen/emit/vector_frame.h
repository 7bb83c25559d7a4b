/* vector_frame.h - the part of a RISC-V function's frame that holds vector registers. */
#ifndef AMPC_CODEGEN_EMIT_VECTOR_FRAME_H
#define AMPC_CODEGEN_EMIT_VECTOR_FRAME_H

#include "codegen/targets/target.h"

/* Takes one function's instructions. The size depends on the CPU, and is given for vectors of 1024 bits. */
int64_t vector_frame_bytes(const Target *target, Bytes code);

#endif
