/* panel_copy.c - a panel has one word for each column in turn, with the channels of one step. If the source has its
 * channels side by side, as attention's keys do, squares of words are transposed. If it has its columns so, as the
 * values do, the channels of a step are interleaved. */
#include "codegen/emitters/panel_copy.h"

#include "codegen/emit/transpose.h"

typedef struct {
    int step, within, column;
} Axes;

static void transpose_square(Cursor cursor, Axes axes, int steps, int columns) {
    Emitter *emitter = cursor.emitter;
    int lanes = emitter->target->lanes;
    bool has_words = cursor.expression->space.shape[axes.within] > 1;
    Value *vectors = NEW_ARRAY(emitter->context, Value, lanes);
    for (int column = 0; column < lanes; column++) {
        Cursor from = cursor_step(cursor, axes.column, column);
        if (column >= columns)
            vectors[column] = vectors[0];
        else if (has_words)
            vectors[column] = v_load(emitter, from.places[0], DTYPE_INT32, 1, (Lanes){lanes, steps});
        else
            vectors[column] = cursor_evaluate(from, axes.step, (Lanes){lanes, steps}, NULL);
    }
    v_transpose(emitter, vectors);
    Dtype dtype = has_words ? DTYPE_INT32 : expression_root(cursor.expression)->access.buffer->dtype;
    for (int step = 0; step < steps; step++)
        v_store(emitter, *cursor_root(cursor_step(cursor, axes.step, step)), dtype, 1, (Lanes){lanes, columns},
                vectors[step]);
}

static void interleave_step(Cursor cursor, Axes axes, int columns) {
    Emitter *emitter = cursor.emitter;
    int lanes = emitter->target->lanes, channels = (int)cursor.expression->space.shape[axes.within];
    Value vectors[MAX_INTERLEAVED];
    for (int channel = 0; channel < channels; channel++) {
        Cursor from = cursor_step(cursor, axes.within, channel);
        if (columns < lanes)
            cursor_run(from, axes.column, columns);
        else
            vectors[channel] = cursor_evaluate(from, axes.column, (Lanes){lanes, lanes}, NULL);
    }
    Dtype dtype = expression_root(cursor.expression)->access.buffer->dtype;
    if (columns == lanes) v_store_interleaved(emitter, *cursor_root(cursor), dtype, vectors, channels);
}

void emit_panel_copy(Cursor cursor) {
    Emitter *emitter = cursor.emitter;
    const Type *space = &cursor.expression->space;
    Axes axes = {space->rank - PANEL_AXES, space->rank - 2, space->rank - 1};
    bool interleaves = cursor.expression->terms[0].access.strides[axes.column] == 1;
    EMIT_STRIPS (emitter, steps, space->shape[axes.step], interleaves ? 1 : emitter->target->lanes) {
        EMIT_STRIPS (emitter, columns, space->shape[axes.column], emitter->target->lanes) {
            Cursor corner = cursor_move(cursor_move(cursor, axes.step, steps.index), axes.column, columns.index);
            if (interleaves)
                interleave_step(corner, axes, (int)columns.count);
            else
                transpose_square(corner, axes, (int)steps.count, (int)columns.count);
        }
    }
}
