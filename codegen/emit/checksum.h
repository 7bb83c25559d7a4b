/* checksum.h - the CRC-32 of zlib and Ethernet, for the compiler and for the code that it emits. */
#ifndef AMPC_CODEGEN_EMIT_CHECKSUM_H
#define AMPC_CODEGEN_EMIT_CHECKSUM_H

#include "codegen/emit/module.h"

uint32_t checksum_of(Bytes contents);

/* Emits a loop that gives the same, as an int32. */
Value emit_checksum(Emitter *emitter, Value pointer, int64_t bytes);

#endif
