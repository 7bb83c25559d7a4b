/* dot.h - the parts from which dot instructions are imitated. Operands are 32-bit words of narrow values. */
#ifndef AMPC_CODEGEN_EMIT_DOT_H
#define AMPC_CODEGEN_EMIT_DOT_H

#include "codegen/emit/vector.h"

Value flush_subnormals(Emitter *emitter, Value x);

/* Adds the product of the low halves (0) or the high halves (1) of a and b, with every subnormal taken for zero. */
Value add_bfloat16_product(Emitter *emitter, Value a, Value b, int half, Value sum);

/* Adds to each lane of the sum the products of the values in the same lane of the operands. */
Value add_products(Emitter *emitter, const MultiplyAdd *instruction, Value source, Value weights, Value sum);

#endif
