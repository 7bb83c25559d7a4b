/* tile_columns.c - the tile for instructions whose lanes are columns: plain multiply-adds, and dot products that add
 * a word's worth of products to each lane. A step loads a few vectors of weights and multiplies them by one value, or
 * one word, from each row. A weight is widened once for all the rows; the rows were widened when they were staged. */
#include "codegen/emit/halves.h"
#include "codegen/emitters/tile_family.h"
#include "codegen/schedules/tile_cost.h"

static Value load_for_dot(Emitter *emitter, const Tile *tile, Value weights, int vector) {
    const MultiplyAdd *instruction = instruction_of(&tile->multiplication);
    int lanes = emitter->target->lanes;
    Value place = v_offset(emitter, weights, tile->weight_dtype, (int64_t)vector * lanes * instruction->depth);
    return v_load_words(emitter, place, tile->weight_dtype, instruction->weights, lanes);
}

/* Loads the vector, or the pair of vectors, that starts with `vector`. */
static void load_plain(Emitter *emitter, const Tile *tile, Value weights, int vector, Value *vectors) {
    const Target *target = emitter->target;
    if (tile->pairs && vector % 2) return;
    Value place = v_offset(emitter, weights, tile->weight_dtype, (int64_t)vector * target->lanes);
    if (tile->pairs) {
        v_load_pair(emitter, place, tile->weight_dtype, target->lanes, &vectors[vector]);
        return;
    }
    Value loaded = v_load(emitter, place, tile->weight_dtype, 1, lanes_within(target, tile->columns, vector));
    vectors[vector] = v_convert(emitter, dtype_widened(tile->weight_dtype), tile->sum_dtype, loaded);
}

void tile_load_weights(Emitter *emitter, const Tile *tile, Value weights, Value *vectors) {
    for (int vector = 0; vector < tile->vectors; vector++) load_plain(emitter, tile, weights, vector, vectors);
}

/* A word has two channels of one column. */
static Value load_half(Emitter *emitter, const Tile *tile, Value weights, int vector, int half) {
    int lanes = emitter->target->lanes;
    Value pair[2], place = v_offset(emitter, weights, tile->weight_dtype, (int64_t)vector * lanes * 2);
    v_load_pair(emitter, place, tile->weight_dtype, lanes, pair);
    return pair[half];
}

static void load_weights(Emitter *emitter, const Tile *tile, Value weights, int vector, int half, Value *vectors) {
    if (!multiplies_plainly(&tile->multiplication))
        vectors[vector] = load_for_dot(emitter, tile, weights, vector);
    else if (tile->multiplication.split)
        vectors[vector] = load_half(emitter, tile, weights, vector, half);
    else
        load_plain(emitter, tile, weights, vector, vectors);
}

/* What one instruction takes from a row, in every lane. */
static Value load_input(Emitter *emitter, const Tile *tile, Value row) {
    const MultiplyAdd *instruction = instruction_of(&tile->multiplication);
    bool plain = multiply_add_is_plain(instruction);
    Value scalar = v_load(emitter, row, plain ? tile->source_dtype : DTYPE_INT32, 1, (Lanes){1, 1});
    if (plain) scalar = v_convert(emitter, dtype_widened(tile->source_dtype), tile->sum_dtype, scalar);
    return v_splat(emitter, scalar, emitter->target->lanes);
}

static Value add_product(Emitter *emitter, const Tile *tile, Value input, Value weights, Value sum) {
    const MultiplyAdd *instruction = instruction_of(&tile->multiplication);
    if (!multiply_add_is_plain(instruction)) return v_dot(emitter, instruction, input, weights, sum);
    if (tile->imitated) return v_imitate_halves(emitter, weights, input, sum, tile->imitated->sums_switch);
    return v_multiply_add(emitter, weights, input, sum);
}

/* Weights are loaded as the first row comes to them, so a lone row needs registers for no more than two. */
static void multiply(const Registers *registers, const Operands *operands, int half) {
    Emitter *emitter = registers->emitter;
    const Tile *tile = registers->tile;
    Value weights[MAX_TILE_VECTORS];
    for (int row = 0; row < tile->rows; row++) {
        Value input = load_input(emitter, tile, v_offset(emitter, operands->rows[row], tile->source_dtype, half));
        for (int vector = 0; vector < tile->vectors; vector++) {
            if (row == 0) load_weights(emitter, tile, operands->weights, vector, half, weights);
            Value sum = v_get(emitter, registers->sums[vector][row]);
            sum = add_product(emitter, tile, input, weights[vector], sum);
            if (hides_integer_sums(emitter->target, tile->sum_dtype)) sum = v_hidden(emitter, sum);
            v_set(emitter, registers->sums[vector][row], sum);
        }
    }
}

/* For the second half of a step the weights are loaded again, since to keep them would take as many more registers. */
static void emit_step(const Registers *registers, const Operands *operands) {
    multiply(registers, operands, 0);
    if (!registers->tile->multiplication.split) return;
    Operands again = *operands;
    if (registers->tile->rows > 1) again.weights = v_hidden(registers->emitter, operands->weights);
    multiply(registers, &again, 1);
}

void take_vectors(Registers *registers, Sums sums, int rows) {
    const Tile *tile = registers->tile;
    for (int row = 0; row < rows; row++)
        for (int vector = 0; vector < tile->vectors; vector++)
            registers->sums[vector][row] =
                v_variable(registers->emitter, sums[vector][row < tile->rows ? row : row - 1]);
}

void give_vectors(const Registers *registers, Sums sums) {
    for (int row = 0; row < registers->tile->rows; row++)
        for (int vector = 0; vector < registers->tile->vectors; vector++)
            sums[vector][row] = v_get(registers->emitter, registers->sums[vector][row]);
}

void take_own_vectors(Registers *registers, Sums sums) {
    take_vectors(registers, sums, registers->tile->rows);
}

const TileEmitter columns_tile = {take_own_vectors, emit_step, give_vectors};
