/* lookahead.h - fetch the next block's tensors while a contraction works on this one. */
#ifndef AMPC_CODEGEN_EMITTERS_LOOKAHEAD_H
#define AMPC_CODEGEN_EMITTERS_LOOKAHEAD_H

#include "codegen/emitters/tile.h"

enum { MOST_LOOKAHEADS = 3 };

typedef struct {
    Variable places[MOST_LOOKAHEADS];
    int64_t bytes[MOST_LOOKAHEADS];
    int count;
    bool covers_results; /* no tile need ask for its own */
} Lookahead;

/* The cursors are at the block's first input and first output. */
Lookahead plan_lookahead(const Frame *frame, Cursor source, Cursor result);

/* Gives a tile its share, if the block has so many tiles. */
void share_lookahead(const Lookahead *lookahead, int64_t tiles, Tile *tile);

#endif
