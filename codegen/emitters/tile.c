/* tile.c - the loops of a tile: over the taps and channels that it sums, a few steps to each pass. What one step does
 * depends on the family of its multiply-add instruction, and each family has a file of its own. */
#include "codegen/emitters/tile_family.h"
#include "support/integer.h"

enum { LARGE_TILE = 12 }; /* vectors of sums */

static const TileEmitter *const families[FAMILY_COUNT] = {
    [FAMILY_COLUMNS] = &columns_tile, [FAMILY_MATRIX] = &matrix_tile, [FAMILY_DEPTH] = &depth_tile,
    [FAMILY_WORDS] = &words_tile,     [FAMILY_BYTES] = &bytes_tile,   [FAMILY_HALVES] = &halves_tile};

static const TileEmitter *family_of(const Tile *tile) {
    if (tile->multiplication.storage.bits) return &blocks_tile;
    return families[instruction_of(&tile->multiplication)->family];
}

void tile_add_depth(Tile *tile, DepthAxis axis) {
    if (tile->depth_rank) {
        DepthAxis *outer = &tile->depth[tile->depth_rank - 1];
        if (axis.steps == 1) return;
        if (outer->steps == 1 || (outer->source_stride == axis.steps * axis.source_stride &&
                                  outer->weight_stride == axis.steps * axis.weight_stride)) {
            axis.steps *= outer->steps;
            tile->depth_rank--;
        }
    }
    tile->depth[tile->depth_rank++] = axis;
}

/* How many steps of the sum one pass of the innermost loop makes. It is the most, up to the schedule's unrolling, that
 * divides their number, so that no code is needed for steps left over. */
static int64_t steps_per_pass(const Tile *tile) {
    int64_t steps = tile->depth[tile->depth_rank - 1].steps;
    /* With no loop left at all, LLVM would mix a large tile's products into its stores, and run out of registers. */
    bool keeps_loop =
        tile->depth_rank == 1 && !dtypes[tile->sum_dtype].is_float && tile->rows * tile->vectors > LARGE_TILE;
    return largest_divisor(steps, keeps_loop ? clamp(steps / 2, 1, tile->unroll) : tile->unroll);
}

int64_t tile_passes(const Tile *tile) {
    int64_t steps = 1;
    for (int axis = 0; axis < tile->depth_rank; axis++) steps *= tile->depth[axis].steps;
    return steps / steps_per_pass(tile);
}

static Operands advanced(const Registers *registers, Operands operands, const DepthAxis *axis, Value steps) {
    Emitter *emitter = registers->emitter;
    const Tile *tile = registers->tile;
    Value elements = v_index_affine(emitter, steps, axis->source_stride, 0);
    for (int row = 0; row < tile->rows; row++)
        operands.rows[row] = v_advance(emitter, operands.rows[row], tile->source_dtype, elements);
    elements = v_index_affine(emitter, steps, axis->weight_stride, 0);
    operands.weights = v_advance(emitter, operands.weights, tile->weight_dtype, elements);
    return operands;
}

void emit_prefetch(Emitter *emitter, const Prefetch *prefetch) {
    Value next = v_get(emitter, prefetch->next);
    for (int64_t byte = 0; byte < prefetch->bytes_per_pass; byte += CACHE_LINE)
        v_prefetch(emitter, v_offset(emitter, next, DTYPE_UINT8, byte));
    Value advance = prefetch->advance ? prefetch->advance : v_index(emitter, prefetch->bytes_per_pass);
    v_set(emitter, prefetch->next, v_advance(emitter, next, DTYPE_UINT8, advance));
}

/* A core fetches from memory a third faster if it reads several pages at once, since the hardware runs ahead within
 * each. The weights lie in the order of their use, so they are taken as bands of a few pages. For each line that is
 * read in one band, a line of the next is prefetched, from each of its pages in turn. */
void prefetch_next_band(const Registers *registers, Value weights, int64_t bytes) {
    Emitter *emitter = registers->emitter;
    enum { PAGE = 4096, BAND_PAGES = 8, BAND = PAGE * BAND_PAGES };
    for (int64_t byte = 0; registers->tile->streams && byte < bytes; byte += CACHE_LINE) {
        Value line = v_offset(emitter, weights, DTYPE_UINT8, byte);
        Value within = v_index_remainder(emitter, v_address(emitter, line), BAND);
        Value page = v_index_remainder(emitter, v_index_divide(emitter, within, CACHE_LINE), BAND_PAGES);
        Value place = v_index_affine(emitter, page, PAGE, BAND);
        place = v_index_add(emitter, place, v_index_divide(emitter, within, BAND_PAGES));
        v_prefetch(emitter, v_advance(emitter, line, DTYPE_UINT8, v_index_subtract(emitter, place, within)));
    }
}

/* Cortex-M's loads reach 4095 bytes forwards but only 255 back, and LLVM may count from the last row. */
static void count_from_first_row(Emitter *emitter, const Tile *tile, Operands *operands) {
    enum { BACKWARD_REACH = 255 };
    if (!emitter->target->has_helium || tile->row_stride * dtypes[tile->source_dtype].bytes <= BACKWARD_REACH) return;
    Value first = v_base(emitter, operands->rows[0]);
    for (int row = 0; row < tile->rows; row++)
        operands->rows[row] = v_offset(emitter, first, tile->source_dtype, row * tile->row_stride);
}

/* LLVM likes to load a step's weights during the step before, and would put a sum on the stack to make room. */
static bool is_crowded(const Target *target, const Tile *tile) {
    return family_of(tile) == &columns_tile && dtypes[tile->sum_dtype].is_float &&
           (tile->rows + 2) * tile->vectors + 2 > target->registers;
}

static void emit_depth(const Registers *registers, Operands operands, int axis) {
    Emitter *emitter = registers->emitter;
    const Tile *tile = registers->tile;
    const DepthAxis *depth = &tile->depth[axis];
    if (axis < tile->depth_rank - 1) {
        EMIT_FOR (emitter, loop, depth->steps)
            emit_depth(registers, advanced(registers, operands, depth, loop.index), axis + 1);
        return;
    }
    int64_t unroll = steps_per_pass(tile);
    Value steps = tile->needed_steps ? tile->needed_steps : v_index(emitter, depth->steps);
    EMIT_RANGE (emitter, loop, v_index(emitter, 0), steps, unroll) {
        Operands first = advanced(registers, operands, depth, loop.index);
        count_from_first_row(emitter, tile, &first);
        for (int i = 0; i < tile->prefetch_count; i++) emit_prefetch(emitter, &tile->prefetches[i]);
        if (!tile->multiplication.storage.bits) /* a block is so long that it spreads its own prefetches */
            prefetch_next_band(registers, first.weights,
                               unroll * depth->weight_stride * dtypes[tile->weight_dtype].bytes);
        for (int64_t step = 0; step < unroll; step++) {
            Operands next = advanced(registers, first, depth, v_index(emitter, step));
            family_of(tile)->step(registers, &next);
            for (int i = 0; is_crowded(emitter->target, tile) && i < tile->rows * tile->vectors; i++)
                v_fence(emitter, registers->sums[i % tile->vectors][i / tile->vectors]);
        }
    }
}

void emit_tile(Emitter *emitter, const Tile *tile, const Value *rows, Value weights, Sums sums) {
    Registers registers = {emitter, tile};
    Operands operands = {.weights = weights};
    for (int row = 0; row < tile->rows; row++) operands.rows[row] = rows[row];
    family_of(tile)->take_sums(&registers, sums);
    if (family_of(tile)->walking.step)
        emit_walk(&registers, &operands, &family_of(tile)->walking);
    else
        emit_depth(&registers, operands, 0);
    family_of(tile)->give_sums(&registers, sums);
}

void resume_sums(Emitter *emitter, const Tile *tile, Value place, int64_t pitch, Value has_waited, Sums sums) {
    int lanes = emitter->target->lanes, count = tile->rows * tile->vectors;
    Variable initial[MAX_TILE_ROWS * MAX_TILE_VECTORS];
    for (int i = 0; i < count; i++)
        initial[i] = v_variable(emitter, v_constant(emitter, DTYPE_FLOAT32, (Scalar){0}, lanes));
    EMIT_IF (emitter, branch, has_waited) {
        for (int i = 0; i < count; i++) {
            int64_t offset = i / tile->vectors * pitch + (int64_t)(i % tile->vectors) * lanes;
            Value own = v_offset(emitter, place, DTYPE_FLOAT32, offset);
            v_set(emitter, initial[i], v_load(emitter, own, DTYPE_FLOAT32, 1, (Lanes){lanes, lanes}));
        }
    }
    for (int i = 0; i < count; i++) sums[i % tile->vectors][i / tile->vectors] = v_get(emitter, initial[i]);
}

void suspend_sums(Emitter *emitter, const Tile *tile, Value place, int64_t pitch, Sums sums) {
    int lanes = emitter->target->lanes;
    for (int row = 0; row < tile->rows; row++) {
        for (int vector = 0; vector < tile->vectors; vector++) {
            Value own = v_offset(emitter, place, DTYPE_FLOAT32, row * pitch + (int64_t)vector * lanes);
            v_store(emitter, own, DTYPE_FLOAT32, 1, (Lanes){lanes, lanes}, sums[vector][row]);
        }
    }
}

Value to_slice(Emitter *emitter, const Tile *tile, Value pointer, Dtype dtype, int64_t elements) {
    return tile->slice ? v_advance(emitter, pointer, dtype, v_index_affine(emitter, tile->slice, elements, 0))
                       : pointer;
}

static Value load_header(Emitter *emitter, const Tile *tile, Value panel, int vector) {
    int lanes = emitter->target->lanes;
    Value place = v_offset(emitter, panel, tile->sum_dtype, (int64_t)vector * lanes);
    place = to_slice(emitter, tile, place, tile->sum_dtype, 1);
    return v_load(emitter, place, tile->sum_dtype, 1, (Lanes){lanes, lanes});
}

void emit_whole_tile(Emitter *emitter, const Tile *tile, const Value *rows, Value panel, Sums sums) {
    const Multiplication *multiplication = &tile->multiplication;
    int64_t header = column_header_elements(multiplication);
    for (int vector = 0; vector < tile->vectors; vector++) {
        Value first = multiplication->source_offset
                          ? load_header(emitter, tile, panel, vector)
                          : v_constant(emitter, tile->sum_dtype, (Scalar){0}, emitter->target->lanes);
        for (int row = 0; row < tile->rows; row++) sums[vector][row] = first;
    }
    Value weights = v_offset(emitter, panel, tile->weight_dtype, header * tile->columns);
    if (!multiplication->storage.bits) /* a block has several parts, and finds the slice of each */
        weights = to_slice(emitter, tile, weights, tile->weight_dtype, step_elements(multiplication));
    emit_tile(emitter, tile, rows, weights, sums);
    for (int vector = 0; multiplication->nibbles && vector < tile->vectors; vector++) {
        Value bits = v_constant(emitter, tile->sum_dtype, (Scalar){.integer = NIBBLE_BITS}, emitter->target->lanes);
        for (int row = 0; row < tile->rows; row++)
            sums[vector][row] = v_binary(emitter, SCALAR_SHIFT_RIGHT, tile->sum_dtype, sums[vector][row], bits);
    }
}
