/* tile_blocks.c - the tile for weights that are integers in blocks, laid out as schedules/multiplication.h says.
 * One step is a whole block. With a plain multiply-add, each weight becomes a float once for all the rows. With a dot
 * product the block is summed in integers, and that sum is scaled once, by the scales of the weights and of the row. */
#include "codegen/emitters/tile_family.h"

typedef struct {
    const Registers *registers;
    const Operands *operands;
    Emitter *emitter;
    const Tile *tile;
    Lanes lanes;
    Value zeros[MAX_TILE_VECTORS]; /* the stored integer that stands for 0 */
    Value pieces;
} Block;

static Value integer(const Block *block, int64_t value) {
    return v_constant(block->emitter, DTYPE_INT32, (Scalar){.integer = value}, block->lanes.width);
}

/* Of something that has an element for each column. */
static Value load_vector(const Block *block, Value first, Dtype dtype, int64_t element) {
    first = to_slice(block->emitter, block->tile, first, dtype, 1);
    return v_load(block->emitter, v_offset(block->emitter, first, dtype, element), dtype, 1, block->lanes);
}

static Value load_scales(const Block *block, int vector) {
    Dtype dtype = scale_dtype(&block->tile->multiplication.storage);
    return load_vector(block, block->operands->weights, dtype, (int64_t)vector * block->lanes.width);
}

static Value load_spread(const Block *block, Value row, Dtype dtype, int64_t element) {
    Value scalar = v_load(block->emitter, v_offset(block->emitter, row, dtype, element), dtype, 1, (Lanes){1, 1});
    return v_splat(block->emitter, scalar, block->lanes.width);
}

static Value load_zeros(const Block *block, int vector) {
    const StorageFormat *storage = &block->tile->multiplication.storage;
    Value middle = integer(block, storage->bits == NIBBLE_BITS ? NIBBLE_MIDDLE : 0);
    if (!storage->has_zeros) return middle;
    Value zeros = load_vector(block, block->operands->weights, zero_dtype(storage),
                              block->tile->columns + (int64_t)vector * block->lanes.width);
    zeros = v_convert(block->emitter, zero_dtype(storage), DTYPE_INT32, zeros);
    return v_binary(block->emitter, SCALAR_ADD, DTYPE_INT32, zeros, middle);
}

static void accumulate(const Block *block, int vector, int row, Value a, Value b) {
    Variable sum = block->registers->sums[vector][row];
    v_set(block->emitter, sum, v_multiply_add(block->emitter, a, b, v_get(block->emitter, sum)));
}

/* `piece` is a byte for each column, and `half` says which of its channels is wanted. */
static Value load_unscaled(const Block *block, Value piece, int vector, int half) {
    Emitter *emitter = block->emitter;
    bool has_nibbles = block->tile->multiplication.storage.bits == NIBBLE_BITS;
    Dtype dtype = has_nibbles ? DTYPE_UINT8 : DTYPE_INT8;
    Value bytes = load_vector(block, piece, dtype, (int64_t)vector * block->lanes.width);
    Value words = v_convert(emitter, dtype, DTYPE_INT32, bytes);
    if (has_nibbles) words = v_nibbles(emitter, words, half);
    words = v_binary(emitter, SCALAR_SUBTRACT, DTYPE_INT32, words, block->zeros[vector]);
    return v_convert(emitter, DTYPE_INT32, DTYPE_FLOAT32, words);
}

static void multiply_piece(const Block *block, const Value *scales, Value number) {
    Emitter *emitter = block->emitter;
    const Tile *tile = block->tile;
    int64_t channels = piece_channels(&tile->multiplication);
    Value piece = v_advance(emitter, block->pieces, DTYPE_INT8, v_index_affine(emitter, number, tile->columns, 0));
    Value first = v_index_affine(emitter, number, channels, 0), weights[MAX_TILE_VECTORS];
    for (int half = 0; half < channels; half++) {
        for (int vector = 0; vector < tile->vectors; vector++)
            weights[vector] = v_binary(emitter, SCALAR_MULTIPLY, DTYPE_FLOAT32,
                                       load_unscaled(block, piece, vector, half), scales[vector]);
        for (int row = 0; row < tile->rows; row++) {
            Value inputs = v_advance(emitter, block->operands->rows[row], tile->source_dtype, first);
            Value input = load_spread(block, inputs, tile->source_dtype, half);
            for (int vector = 0; vector < tile->vectors; vector++)
                accumulate(block, vector, row, weights[vector], input);
        }
    }
}

static void multiply_floats(const Block *block) {
    Emitter *emitter = block->emitter;
    const Multiplication *multiplication = &block->tile->multiplication;
    int64_t pieces = multiplication->storage.block / piece_channels(multiplication);
    int64_t each_pass = pieces_per_pass(emitter->target, multiplication);
    int64_t columns = block->tile->columns;
    while (block->tile->streams && each_pass * columns < CACHE_LINE && pieces % (2 * each_pass) == 0) each_pass *= 2;
    Value scales[MAX_TILE_VECTORS];
    for (int vector = 0; vector < block->tile->vectors; vector++) scales[vector] = load_scales(block, vector);
    EMIT_FOR (emitter, pass, pieces / each_pass) {
        Value first = v_index_affine(emitter, pass.index, each_pass * columns, 0);
        prefetch_next_band(block->registers, v_advance(emitter, block->pieces, DTYPE_INT8, first), each_pass * columns);
        for (int64_t i = 0; i < each_pass; i++)
            multiply_piece(block, scales, v_index_affine(emitter, pass.index, each_pass, i));
    }
}

/* Each sum starts from the value that cancels what was added to its weights. */
static void start_sums(const Block *block, int64_t words, Sums sums) {
    const Tile *tile = block->tile;
    for (int row = 0; row < tile->rows; row++) {
        Value offset = load_spread(block, block->operands->rows[row], DTYPE_INT32, words + SOURCE_OFFSET);
        for (int vector = 0; vector < tile->vectors; vector++)
            sums[vector][row] =
                tile->multiplication.storage.has_zeros
                    ? v_binary(block->emitter, SCALAR_MULTIPLY, DTYPE_INT32, offset, block->zeros[vector])
                    : offset;
    }
}

/* The weights take the place of the instruction's source, which may have to be unsigned. */
static void multiply_integers(const Block *block) {
    Emitter *emitter = block->emitter;
    const Tile *tile = block->tile;
    const MultiplyAdd *instruction = instruction_of(&tile->multiplication);
    int64_t words = tile->multiplication.storage.block / instruction->depth;
    Sums sums;
    start_sums(block, words, sums);
    prefetch_next_band(block->registers, block->pieces, words / 2 * instruction->depth * tile->columns);
    for (int64_t word = 0; word < words; word++) {
        Value weights[MAX_TILE_VECTORS];
        for (int vector = 0; vector < tile->vectors; vector++) {
            int64_t first = word / 2 * tile->columns + (int64_t)vector * block->lanes.width;
            weights[vector] = v_nibbles(emitter, load_vector(block, block->pieces, DTYPE_INT32, first), word % 2);
        }
        for (int row = 0; row < tile->rows; row++) {
            Value input = load_spread(block, block->operands->rows[row], DTYPE_INT32, word);
            for (int vector = 0; vector < tile->vectors; vector++)
                sums[vector][row] = v_dot(emitter, instruction, weights[vector], input, sums[vector][row]);
        }
    }
    for (int vector = 0; vector < tile->vectors; vector++) {
        Value scales = load_scales(block, vector);
        for (int row = 0; row < tile->rows; row++) {
            Value own = load_spread(block, block->operands->rows[row], DTYPE_FLOAT32, words + SOURCE_SCALE);
            Value sum = v_convert(emitter, DTYPE_INT32, DTYPE_FLOAT32, sums[vector][row]);
            accumulate(block, vector, row, v_binary(emitter, SCALAR_MULTIPLY, DTYPE_FLOAT32, sum, scales), own);
        }
    }
}

static void emit_step(const Registers *registers, const Operands *operands) {
    Emitter *emitter = registers->emitter;
    const Tile *tile = registers->tile;
    Block block = {registers, operands, emitter, tile, {emitter->target->lanes, emitter->target->lanes}};
    for (int vector = 0; vector < tile->vectors; vector++) block.zeros[vector] = load_zeros(&block, vector);
    int64_t header = block_header_bytes(&tile->multiplication.storage);
    prefetch_next_band(registers, operands->weights, header * tile->columns);
    block.pieces = v_offset(emitter, operands->weights, DTYPE_INT8, header * tile->columns);
    (rounds_source(&tile->multiplication) ? multiply_integers : multiply_floats)(&block);
}

const TileEmitter blocks_tile = {take_own_vectors, emit_step, give_vectors};
