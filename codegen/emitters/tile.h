/* tile.h - the one inner loop of every matrix product and convolution, for every target and type. */
#ifndef AMPC_CODEGEN_EMITTERS_TILE_H
#define AMPC_CODEGEN_EMITTERS_TILE_H

#include "codegen/emitters/emitters.h"

/* An axis that is summed over. Strides are in elements. */
typedef struct {
    int64_t steps, source_stride, weight_stride;
} DepthAxis;

/* Memory that a later tile will want, fetched a little with each pass of the loop. */
typedef struct {
    Variable next;
    int64_t bytes_per_pass;
    /* How far a pass moves on, if that is settled at run time: at most bytes_per_pass. NULL if it is always that. */
    Value advance;
} Prefetch;

void emit_prefetch(Emitter *emitter, const Prefetch *prefetch); /* one pass's share */

enum { MAX_PREFETCHES = 5 };

typedef struct {
    int rows, vectors;
    int64_t columns; /* that may be read: fewer than the lanes only where the weights were not packed */
    Value slice;     /* NULL, or the first of those that the tile takes, if the panel is wider than it is */
    Dtype source_dtype, weight_dtype; /* as they lie in memory */
    Dtype sum_dtype;
    Multiplication multiplication;
    const WindowSum *imitated;            /* NULL, or the sum whose float16 roundings plain multiply-adds imitate */
    bool pairs;                           /* the weights are packed for v_load_pair */
    DepthAxis depth[MAX_WINDOW_RANK + 1]; /* the taps and the channels */
    int depth_rank;
    int64_t row_stride; /* in elements, if the rows are known to be evenly spaced; else 0 */
    Value needed_steps; /* NULL, or the run-time extent of the only axis; the tile is then not unrolled */
    int64_t unroll;
    Prefetch prefetches[MAX_PREFETCHES];
    int prefetch_count;
    bool streams; /* it is the first to read its weights, and so soon done with them that it waits for memory */
} Tile;

typedef Value Sums[MAX_TILE_VECTORS][MAX_TILE_ROWS];

/* Adds an axis inside the others, as part of the last one if the strides allow. */
void tile_add_depth(Tile *tile, DepthAxis axis);

/* How often the innermost loop's body runs. */
int64_t tile_passes(const Tile *tile);

/* One step's weights for a plain multiply-add, widened, into `vectors` values. */
void tile_load_weights(Emitter *emitter, const Tile *tile, Value weights, Value *vectors);

/* Moves a pointer from the panel's first column to the tile's, in something that has so many elements for each. */
Value to_slice(Emitter *emitter, const Tile *tile, Value pointer, Dtype dtype, int64_t elements);

/* sums += rows x weights, with the sums in registers throughout. */
void emit_tile(Emitter *emitter, const Tile *tile, const Value *rows, Value weights, Sums sums);

/* Between the parts of a long sum, a tile's sums wait in memory, with its rows `pitch` floats apart. They start from
 * zero unless `has_waited` holds. */
void resume_sums(Emitter *emitter, const Tile *tile, Value place, int64_t pitch, Value has_waited, Sums sums);
void suspend_sums(Emitter *emitter, const Tile *tile, Value place, int64_t pitch, Sums sums);

/* sums = rows x panel, where the panel's columns are whole, with any header that they start with. */
void emit_whole_tile(Emitter *emitter, const Tile *tile, const Value *rows, Value panel, Sums sums);

#endif
