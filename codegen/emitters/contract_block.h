/* contract_block.h - a block of a direct contraction and one of its panels, as contract.c hands them down to
 * contract_panels.c and that to contract_rows.c. */
#ifndef AMPC_CODEGEN_EMITTERS_CONTRACT_BLOCK_H
#define AMPC_CODEGEN_EMITTERS_CONTRACT_BLOCK_H

#include "codegen/emitters/lookahead.h"

/* With no more rows than this, a product uses its weights faster than memory can deliver them. */
enum { FEW_ROWS = 4 };

typedef struct {
    const Frame *frame;
    const ContractSchedule *schedule;
    const Access *inputs; /* as the tiles read them */
    Value first_input, weights, shelf;
    Cursor result;
    Value pixels;
    Lookahead lookahead;
    Value section;           /* of the sum */
    int64_t position_pixels; /* 0, or if the block's axis has a run-time extent, what `pixels` is a multiple of */
    int64_t full_pixels, last_pixels; /* the two values that `pixels` can have: in a full block, and in the last */
} Block;

typedef struct {
    Tile tile;
    int64_t columns;
    Value weights, waiting;
    Value next_weights; /* those that will be read after these */
    Cursor result;
} Panel;

/* Runs the block over the panels of one part of the columns. */
void emit_panels(const Block *block, Value part, Value first_position, Value positions);

/* Runs and finishes one tile, of so many rows from `pixel` on. */
void emit_rows(const Block *block, Panel panel, Value pixel, int64_t rows);

/* Runs every tile of the block over one panel. */
void emit_panel_rows(const Block *block, const Panel *panel);

/* For a tile that may be the only one to read its weights. A slice does not read them in their order in memory, so it
 * stays a whole panel ahead. */
void stream_weights(const Block *block, Panel *panel);

#endif
