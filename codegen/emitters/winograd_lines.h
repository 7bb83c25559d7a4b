/* winograd_lines.h - Winograd's three transforms along one axis, on vectors of float32. An axis of one point copies. */
#ifndef AMPC_CODEGEN_EMITTERS_WINOGRAD_LINES_H
#define AMPC_CODEGEN_EMITTERS_WINOGRAD_LINES_H

#include "codegen/emitters/emitters.h"
#include "codegen/schedules/winograd_form.h"

/* From as many inputs as there are points, and from the taps, to a value for each point. */
void transform_input_line(Emitter *emitter, const WinogradAxis *axis, const Value *in, Value *out);
void transform_weight_line(Emitter *emitter, const WinogradAxis *axis, const Value *in, Value *out);

/* From a sum for each point to the outputs. */
void transform_sum_line(Emitter *emitter, const WinogradAxis *axis, const Value *in, Value *out);

#endif
