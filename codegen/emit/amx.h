/* amx.h - the instructions of AMX, the matrix unit of Intel's Xeons since Sapphire Rapids.
 * It has eight registers, each of up to 16 rows of 64 bytes. One instruction multiplies a register of inputs by one of
 * weights, and adds the products to one of sums. Here the registers have fixed roles: two of inputs, called strips, two
 * of weights, each for one vector of columns, and the four that hold the sums of each strip with each vector. */
#ifndef AMPC_CODEGEN_EMIT_AMX_H
#define AMPC_CODEGEN_EMIT_AMX_H

#include "codegen/emit/vector.h"

/* The shapes of the registers belong to the thread, so each function that uses them starts by setting them: a strip has
 * so many rows, of so many 32-bit words. It ends by releasing them, since a thread that holds them makes the system
 * save eight more kilobytes at each switch, and keeps its core from sleeping deeply. */
void amx_configure(Emitter *emitter, const MultiplyAdd *instruction, int64_t rows, int64_t words);
void amx_release(Emitter *emitter);

/* Strides are the bytes from one row to the next. What `streams` does not displace what the first-level cache holds. */
void amx_load_inputs(Emitter *emitter, int strip, Value pointer, int64_t stride, bool streams);
void amx_load_weights(Emitter *emitter, int vector, Value pointer, int64_t stride, bool streams);
void amx_clear_sums(Emitter *emitter, int strip, int vector);
void amx_multiply(Emitter *emitter, int strip, int vector);
void amx_store_sums(Emitter *emitter, int strip, int vector, Value pointer, int64_t stride);

/* Whether the functions emitted so far for the present target need the unit. */
bool amx_is_used(const Emitter *emitter);

/* Asks Linux to let every thread of this process use the unit, and gives the condition that it said no. */
Value amx_is_refused(Emitter *emitter);

#endif
