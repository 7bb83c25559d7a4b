/* tile_family.h - what tile.c, which has the loops, asks of the emitter for each family of multiply-add instruction. */
#ifndef AMPC_CODEGEN_EMITTERS_TILE_FAMILY_H
#define AMPC_CODEGEN_EMITTERS_TILE_FAMILY_H

#include "codegen/emit/routine.h"
#include "codegen/emitters/tile.h"

/* The sums while the loops run, in whatever arrangement the family likes. */
typedef struct {
    Emitter *emitter;
    const Tile *tile;
    Variable sums[MAX_TILE_VECTORS][MAX_TILE_ROWS];
} Registers;

/* Where one step of the sum reads. */
typedef struct {
    Value rows[MAX_TILE_ROWS], weights;
} Operands;

/* For a family that walks (tile_walk.c): the registers of one pass of the loop. */
enum { MAX_WALKING_OPERANDS = 6 };
typedef struct {
    const Tile *tile;
    Routine *routine;
    Register *sums[MAX_TILE_VECTORS][MAX_TILE_ROWS]; /* by column */
    Register *rows[MAX_TILE_ROWS], *weights;         /* pointers */
    Register *operands[MAX_WALKING_OPERANDS];
} Pass;

/* Weights of four bits are read twice, for one half of each byte at a time. */
typedef enum { WHOLE_BYTES, LOW_HALVES, HIGH_HALVES } BytePart;

typedef struct {
    /* It leaves the source `source_bytes` further on, and the weights at the next step's unless they are read again. */
    void (*step)(const Pass *pass, int64_t source_bytes, BytePart part);
    int (*operand_count)(const Tile *tile);
    bool has_one_pointer; /* for all its rows */
} WalkingTile;

void emit_walk(const Registers *registers, const Operands *operands, const WalkingTile *family);

/* Outside the family, the sums are always vectors of columns. */
typedef struct {
    void (*take_sums)(Registers *registers, Sums sums);
    void (*step)(const Registers *registers, const Operands *operands);
    void (*give_sums)(const Registers *registers, Sums sums);
    WalkingTile walking; /* in the place of `step` */
} TileEmitter;

extern const TileEmitter columns_tile, matrix_tile, depth_tile, words_tile, bytes_tile, halves_tile, blocks_tile;

/* To be called for the bytes of weights that are about to be read. It does nothing unless the tile `streams`. */
void prefetch_next_band(const Registers *registers, Value weights, int64_t bytes);

/* These move the sums into and out of the registers without rearranging them, which is all that FAMILY_COLUMNS
 * needs. `rows` may be one more than the tile has, and the last row is then repeated. */
void take_vectors(Registers *registers, Sums sums, int rows);
void take_own_vectors(Registers *registers, Sums sums);
void give_vectors(const Registers *registers, Sums sums);

#endif
