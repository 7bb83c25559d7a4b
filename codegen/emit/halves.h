/* halves.h - sums in float16, the one arithmetic that is not done in float32.
 * Helium and NEON multiply and add a vector of twice as many float16 values, called halves here, in one instruction. */
#ifndef AMPC_CODEGEN_EMIT_HALVES_H
#define AMPC_CODEGEN_EMIT_HALVES_H

#include "codegen/emit/vector.h"

/* A whole vector of halves: zeros; the first `used` from memory; or one value from memory in every lane. */
Value v_zero_halves(Emitter *emitter);
Value v_load_halves(Emitter *emitter, Value pointer, int used);
Value v_spread_half(Emitter *emitter, Value pointer);

/* a * b + c, rounded once. */
Value v_multiply_add_halves(Emitter *emitter, Value a, Value b, Value c);

/* To two vectors of float32: the even lanes and the odd ones, or else the first half and the second. */
void v_widen_halves(Emitter *emitter, Value halves, bool interleaved, Value pair[2]);

/* What v_multiply_add_halves would give, on vectors of float32, for any target. `with_headroom` has a value overflow at
 * a quarter of float16's limit, which is how a search leaves room for inputs larger than its samples. */
Value v_imitate_halves(Emitter *emitter, Value a, Value b, Value c, bool with_headroom);

#endif
