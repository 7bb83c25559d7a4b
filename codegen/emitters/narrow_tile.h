/* narrow_tile.h - the register tiles of METHOD_NARROW, one for each of its forms. */
#ifndef AMPC_CODEGEN_EMITTERS_NARROW_TILE_H
#define AMPC_CODEGEN_EMITTERS_NARROW_TILE_H

#include "codegen/emitters/emitters.h"

/* Neighbouring outputs along the last axis. Their inputs are float32 with the channels side by side, and need no
 * padding. */
typedef struct {
    const Frame *frame;
    WindowAxis axes[MAX_WINDOW_RANK]; /* of the window over those inputs */
    const int64_t *strides;           /* of those inputs */
    int64_t groups;                   /* that it computes */
    int64_t pixels;
    Value inputs, weights;
    Cursor source, result; /* the source as the kernel reads it, at the tile's first input */
} NarrowTile;

void emit_narrow_tile(const NarrowTile *tile);

#endif
