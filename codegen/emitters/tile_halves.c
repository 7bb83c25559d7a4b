/* tile_halves.c - the tile that multiplies and sums in float16. A register holds the columns of two vectors, and
 * nothing is widened until the sums are finished. They always start from zero. */
#include "codegen/emit/halves.h"
#include "codegen/emitters/tile_family.h"
#include "support/integer.h"

static void take_sums(Registers *registers, Sums sums) {
    (void)sums;
    for (int row = 0; row < registers->tile->rows; row++)
        for (int vector = 0; vector < registers->tile->vectors; vector += 2)
            registers->sums[vector][row] = v_variable(registers->emitter, v_zero_halves(registers->emitter));
}

static void emit_step(const Registers *registers, const Operands *operands) {
    Emitter *emitter = registers->emitter;
    const Tile *tile = registers->tile;
    int lanes = emitter->target->lanes;
    Value weights[MAX_TILE_VECTORS];
    for (int row = 0; row < tile->rows; row++) {
        Value input = v_spread_half(emitter, operands->rows[row]);
        for (int vector = 0; vector < tile->vectors; vector += 2) {
            if (row == 0) {
                Value place = v_offset(emitter, operands->weights, DTYPE_FLOAT16, (int64_t)vector * lanes);
                weights[vector] = v_load_halves(emitter, place, (int)minimum(tile->vectors - vector, 2) * lanes);
            }
            Variable sum = registers->sums[vector][row];
            v_set(emitter, sum, v_multiply_add_halves(emitter, weights[vector], input, v_get(emitter, sum)));
        }
    }
}

static void give_sums(const Registers *registers, Sums sums) {
    Emitter *emitter = registers->emitter;
    const Tile *tile = registers->tile;
    bool interleaved = tile->pairs && target_interleaves(emitter->target, DTYPE_FLOAT16);
    for (int row = 0; row < tile->rows; row++) {
        for (int vector = 0; vector < tile->vectors; vector += 2) {
            Value pair[2];
            v_widen_halves(emitter, v_get(emitter, registers->sums[vector][row]), interleaved, pair);
            for (int i = 0; i < 2 && vector + i < tile->vectors; i++) sums[vector + i][row] = pair[i];
        }
    }
}

const TileEmitter halves_tile = {take_sums, emit_step, give_sums};
