/* round_source.c - each run of channels that meets one block of weights gets a scale of its own, which makes its
 * largest magnitude 127. The integers take less room than the floats, so they are written over them from the front. */
#include "codegen/emitters/round_source.h"

/* Keeps the reciprocal of a block of zeros finite. */
#define SMALLEST_SCALE 0x1p-126

static Value real(Emitter *emitter, double value) {
    return v_constant(emitter, DTYPE_FLOAT32, (Scalar){.real = value}, 1);
}

/* Magnitudes are ordered as their bits are, with a NaN above all. So a value that is not finite spoils the scale, and
 * with it every sum that the block is in. */
static Value largest_magnitude(Emitter *emitter, const Value *vectors, int64_t count) {
    Value largest = NULL;
    for (int64_t i = 0; i < count; i++) {
        Value bits = v_reinterpret(emitter, v_apply(emitter, SCALAR_ABSOLUTE, DTYPE_FLOAT32, &vectors[i]));
        largest = i ? v_binary(emitter, SCALAR_MAXIMUM, DTYPE_INT32, largest, bits) : bits;
    }
    return v_reinterpret(emitter, v_fold_lanes(emitter, SCALAR_MAXIMUM, DTYPE_INT32, largest));
}

/* The offset is the negated sum of the integers. A tile multiplies it by what was added to each of its weights. */
static void round_block(Emitter *emitter, const StorageFormat *storage, Value from, Value to) {
    Lanes lanes = {emitter->target->lanes, emitter->target->lanes}, one = {1, 1};
    int64_t count = storage->block / lanes.width;
    Value *vectors = NEW_ARRAY(emitter->context, Value, count);
    for (int64_t i = 0; i < count; i++)
        vectors[i] = v_load(emitter, v_offset(emitter, from, DTYPE_FLOAT32, i * lanes.width), DTYPE_FLOAT32, 1, lanes);
    Value scale = largest_magnitude(emitter, vectors, count);
    scale = v_binary(emitter, SCALAR_MULTIPLY, DTYPE_FLOAT32, scale, real(emitter, 1.0 / INT8_MAX));
    scale = v_binary(emitter, SCALAR_MAXIMUM, DTYPE_FLOAT32, scale, real(emitter, SMALLEST_SCALE));
    Value factor = v_binary(emitter, SCALAR_DIVIDE, DTYPE_FLOAT32, real(emitter, 1), scale);
    factor = v_splat(emitter, factor, lanes.width);

    Value sums = v_constant(emitter, DTYPE_INT32, (Scalar){0}, lanes.width);
    for (int64_t i = 0; i < count; i++) {
        Value whole = v_nearest_integer(emitter, v_binary(emitter, SCALAR_MULTIPLY, DTYPE_FLOAT32, vectors[i], factor));
        sums = v_binary(emitter, SCALAR_SUBTRACT, DTYPE_INT32, sums, whole);
        Value bytes = v_convert(emitter, DTYPE_INT32, DTYPE_INT8, whole);
        v_store(emitter, v_offset(emitter, to, DTYPE_INT8, i * lanes.width), DTYPE_INT8, 1, lanes, bytes);
    }
    Value offset = v_fold_lanes(emitter, SCALAR_ADD, DTYPE_INT32, sums);
    if (!storage->has_zeros) {
        Value middle = v_int32(emitter, NIBBLE_MIDDLE);
        offset = v_binary(emitter, SCALAR_MULTIPLY, DTYPE_INT32, offset, middle);
    }
    Value words = v_offset(emitter, to, DTYPE_INT8, storage->block);
    v_store(emitter, v_offset(emitter, words, DTYPE_INT32, SOURCE_SCALE), DTYPE_FLOAT32, 1, one, scale);
    v_store(emitter, v_offset(emitter, words, DTYPE_INT32, SOURCE_OFFSET), DTYPE_INT32, 1, one, offset);
}

Access emit_rounding(const Frame *frame, Value lines) {
    Emitter *emitter = frame->emitter;
    const StorageFormat *storage = &frame->schedule->contract.multiplication.storage;
    Access staged = expression_root(&frame->kernel->window.source)->access;
    int64_t words = rounded_block_words(storage);
    Value blocks = v_index_affine(emitter, lines, staged.strides[0] / storage->block, 0), scratch = frame->pointers[0];
    EMIT_RANGE (emitter, block, v_index(emitter, 0), blocks, 1) {
        Value from =
            v_advance(emitter, scratch, DTYPE_FLOAT32, v_index_affine(emitter, block.index, storage->block, 0));
        Value to = v_advance(emitter, scratch, DTYPE_INT32, v_index_affine(emitter, block.index, words, 0));
        round_block(emitter, storage, from, to);
    }
    for (int axis = 0; axis < frame->kernel->window.rank; axis++)
        staged.strides[axis] = staged.strides[axis] / storage->block * words;
    return staged;
}
