/* winograd_block.h - a block of cells of Winograd's form, as its three phases see it. schedules/winograd_form.h
 * explains the words. */
#ifndef AMPC_CODEGEN_EMITTERS_WINOGRAD_BLOCK_H
#define AMPC_CODEGEN_EMITTERS_WINOGRAD_BLOCK_H

#include "codegen/emitters/tile.h"
#include "codegen/emitters/winograd_lines.h"

typedef struct {
    const Frame *frame;
    Emitter *emitter;
    const Kernel *kernel;
    const WinogradSchedule *schedule;
    WinogradForm form;
    WinogradScratch layout;
    Lanes lanes;
    int64_t columns, stored_columns; /* of a tile, and of the packed panel that it may be a slice of */
    Value inputs, sums, weights, halfway, zeros;
    Value margins; /* for each cell: positive if its transforms can be trusted */
    Value first_cell, cells;
} CellBlock;

/* Scratch holds floats, in vectors. */
Value scratch_at(const CellBlock *block, Value floats, Value index, int64_t stride);
Value scratch_load(const CellBlock *block, Value floats, int64_t offset);
void scratch_store(const CellBlock *block, Value floats, int64_t offset, Value value);

/* The coordinates of the first output of one of the block's cells. */
void locate_cell(const CellBlock *block, Value cell, Value *outputs);

/* A place in the source, which may lie in the padding. */
typedef struct {
    Cursor cursor;
    Value coordinates[MAX_WINDOW_RANK];
} Pixel;

Pixel first_input_of_cell(const CellBlock *block, Value cell);
Pixel pixel_move(Pixel pixel, int axis, Value count);

/* Moves by the tap of this number, in a window that has so many taps along each axis. */
Pixel pixel_at_tap(const CellBlock *block, Pixel pixel, const int64_t *taps, Value number);

/* Points at `count` pixels side by side along the form's last axis. Those outside the source are the block's zeros. */
void point_at_pixels(const CellBlock *block, Pixel first, int count, Value *pointers);

/* How the packed weights are read. They lie as [channel][tap][column]. */
Tile packed_weight_format(const CellBlock *block);

/* winograd_inputs.c: fills the block's inputs and margins. */
void transform_inputs(const CellBlock *block);

/* winograd_outputs.c: turns the sums of a tile's columns into results. `packed` are those columns' weights. */
void finish_columns(const CellBlock *block, Value first_column, Value packed);

#endif
