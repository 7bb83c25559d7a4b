/* finish.c - take the sums of a contraction's tile through its result.
 * A long result, such as SiLU, needs more registers than the sums leave. LLVM would then keep some sums on the stack
 * for their whole lives, the innermost loop included. So they are put on a shelf there once they are complete, and a
 * loop takes them back a vector of columns at a time. That makes the code shorter too. */
#include "codegen/emitters/finish.h"

#include "codegen/schedules/tile_cost.h"
#include "support/integer.h"

static bool is_crowded(const Frame *frame, int64_t rows, int64_t vectors) {
    const Target *target = frame->emitter->target;
    return vectors > 1 && rows * vectors + result_registers(target, frame->kernel) > target->registers;
}

Value shelf_for_sums(const Frame *frame) {
    const ContractSchedule *schedule = &frame->schedule->contract;
    if (!result_registers(frame->emitter->target, frame->kernel) ||
        !is_crowded(frame, schedule->rows, schedule->vectors))
        return NULL;
    return v_vector_array(frame->emitter, (int)(schedule->rows * schedule->vectors));
}

static void finish_vector(const Frame *frame, const Cursor *results, int rows, Value column, Lanes lanes,
                          const Value *sums) {
    Cursor places[MAX_TILE_ROWS];
    for (int row = 0; row < rows; row++) places[row] = cursor_move(results[row], channel_axis(frame->kernel), column);
    cursor_finish(places, sums, rows, channel_axis(frame->kernel), lanes);
}

void finish_tile(const Frame *frame, Value shelf, const Cursor *results, int rows, int64_t columns, Sums sums) {
    Emitter *emitter = frame->emitter;
    int lanes = emitter->target->lanes, vectors = (int)divide_up(columns, lanes);
    if (!shelf || !is_crowded(frame, rows, vectors)) {
        for (int vector = 0; vector < vectors; vector++)
            finish_vector(frame, results, rows, v_index(emitter, vector * lanes),
                          lanes_within(emitter->target, columns, vector), sums[vector]);
        return;
    }
    Lanes whole = {lanes, lanes};
    for (int i = 0; i < vectors * rows; i++)
        v_store(emitter, v_offset(emitter, shelf, DTYPE_FLOAT32, (int64_t)i * lanes), DTYPE_FLOAT32, 1, whole,
                sums[i / rows][i % rows]);
    EMIT_STRIPS (emitter, strip, columns, lanes) {
        Value first = v_advance(emitter, shelf, DTYPE_FLOAT32, v_index_affine(emitter, strip.index, rows, 0));
        Value shelved[MAX_TILE_ROWS];
        for (int row = 0; row < rows; row++)
            shelved[row] =
                v_load(emitter, v_offset(emitter, first, DTYPE_FLOAT32, (int64_t)row * lanes), DTYPE_FLOAT32, 1, whole);
        finish_vector(frame, results, rows, strip.index, (Lanes){lanes, (int)strip.count}, shelved);
    }
}
