/* memory.c - loads and stores of whole, partial and strided vectors. None reaches past its last lane in use. */
#include <llvm/Config/llvm-config.h>

#include "codegen/emit/arithmetic.h"
#include "codegen/emit/convert.h"
#include "support/integer.h"

static Value load(Emitter *emitter, LLVMTypeRef type, Value pointer, int alignment) {
    Value value = LLVMBuildLoad2(emitter->builder, type, pointer, "");
    LLVMSetAlignment(value, (unsigned)alignment);
    return value;
}

static void store(Emitter *emitter, Value value, Value pointer, int alignment) {
    LLVMSetAlignment(LLVMBuildStore(emitter->builder, value, pointer), (unsigned)alignment);
}

/* Whether a partly used vector is best moved by one masked instruction. Without a mask, LLVM moves it in pieces whose
 * lengths are powers of two, which is fine if that is a single piece. */
static bool wants_mask(const Emitter *emitter, Dtype dtype, Lanes lanes) {
    return emitter->target->masks_memory && !is_power_of_two(lanes.used) && dtypes[dtype].bytes <= 4;
}

static Value used_lanes(Emitter *emitter, Lanes lanes) {
    return take_lanes(emitter, LLVMConstAllOnes(register_type(emitter, DTYPE_BOOL, lanes.used)), 0, 1, lanes.width);
}

/* Stores the lanes in use of `values`, or loads those lanes and takes the rest from `values`. LLVM 22 moved the
 * alignment from an operand to an attribute of the pointer. */
static Value move_masked(Emitter *emitter, bool stores, Value values, Value pointer, Dtype dtype, Lanes lanes) {
    enum { HAS_ALIGNMENT_OPERAND = LLVM_VERSION_MAJOR < 22 };
    Value arguments[4];
    int count = 0;
    if (stores) arguments[count++] = values;
    arguments[count++] = pointer;
    unsigned pointer_number = (unsigned)count;
    if (HAS_ALIGNMENT_OPERAND) arguments[count++] = v_int32(emitter, dtypes[dtype].bytes);
    arguments[count++] = used_lanes(emitter, lanes);
    if (!stores) arguments[count++] = values;
    LLVMTypeRef types[] = {LLVMTypeOf(values), LLVMTypeOf(pointer)};
    const char *name = stores ? "llvm.masked.store" : "llvm.masked.load";
    Value call = call_intrinsic(emitter, name, types, COUNT(types), arguments, count);
    if (!HAS_ALIGNMENT_OPERAND) LLVMSetInstrParamAlignment(call, pointer_number, (unsigned)dtypes[dtype].bytes);
    return call;
}

static Value load_adjacent(Emitter *emitter, Value pointer, Dtype dtype, Lanes lanes) {
    if (wants_mask(emitter, dtype, lanes))
        return move_masked(emitter, false, LLVMConstNull(stored_type(emitter, dtype, lanes.width)), pointer, dtype,
                           lanes);
    Value part = load(emitter, stored_type(emitter, dtype, lanes.used), pointer, dtypes[dtype].bytes);
    return lanes.used == lanes.width ? part : take_lanes(emitter, part, 0, 1, lanes.width);
}

static Value load_element(Emitter *emitter, Value pointer, Dtype dtype, int64_t index) {
    return load(emitter, stored_type(emitter, dtype, 1), v_offset(emitter, pointer, dtype, index), dtypes[dtype].bytes);
}

/* Loads one element into every lane. Helium can multiply a vector by a scalar register, so there the element is widened
 * as a scalar. Elsewhere a load can fill all lanes at no extra cost, which a value in a register cannot, so the element
 * is spread first and widened afterwards. */
static Value load_repeated(Emitter *emitter, Value pointer, Dtype dtype, int width) {
    Value stored = load_element(emitter, pointer, dtype, 0);
    if (emitter->target->has_helium) return v_splat(emitter, from_stored(emitter, dtype, stored), width);
    return from_stored(emitter, dtype, v_splat(emitter, stored, width));
}

int64_t lane_offset(Runs runs, int lane) {
    return lane / runs.length * runs.apart + lane % runs.length * runs.stride;
}

/* The least offset of a lane in use that is `from` or more, and the greatest that is below `limit`. */
static int64_t least_offset(Runs runs, Lanes lanes, int64_t from) {
    int64_t least = INT64_MAX;
    for (int lane = 0; lane < lanes.used; lane++)
        if (lane_offset(runs, lane) >= from) least = minimum(least, lane_offset(runs, lane));
    return least;
}

static int64_t greatest_offset(Runs runs, Lanes lanes, int64_t limit) {
    int64_t greatest = INT64_MIN;
    for (int lane = 0; lane < lanes.used; lane++)
        if (lane_offset(runs, lane) < limit) greatest = maximum(greatest, lane_offset(runs, lane));
    return greatest;
}

/* Loads the fewest pieces of adjacent elements that hold all the lanes, and picks those out. A piece is filled up to a
 * power of two, which needs no mask, where that takes it no further than the lanes reach. */
static Value load_by_shuffles(Emitter *emitter, Value pointer, Dtype dtype, Runs runs, Lanes lanes) {
    int64_t begin = least_offset(runs, lanes, INT64_MIN), end = greatest_offset(runs, lanes, INT64_MAX) + 1;
    int *places = NEW_ARRAY(emitter->context, int, lanes.width);
    Value picked = LLVMConstNull(stored_type(emitter, dtype, lanes.width));
    for (int64_t first = begin; first < end; first = least_offset(runs, lanes, first + lanes.width)) {
        int64_t last = greatest_offset(runs, lanes, first + lanes.width);
        int count = (int)minimum(power_of_two_from(last + 1 - first), end - begin);
        int64_t start = minimum(first, end - count);
        Value piece =
            load_adjacent(emitter, v_offset(emitter, pointer, dtype, start), dtype, (Lanes){lanes.width, count});
        for (int lane = 0; lane < lanes.width; lane++) {
            int64_t offset = lane_offset(runs, lane % lanes.used);
            places[lane] = offset >= first && offset <= last ? lanes.width + (int)(offset - start) : lane;
        }
        picked = shuffle(emitter, picked, piece, places, lanes.width);
    }
    return picked;
}

Value v_load(Emitter *emitter, Value pointer, Dtype dtype, int64_t stride, Lanes lanes) {
    if (stride == 0) return load_repeated(emitter, pointer, dtype, lanes.width);
    if (stride == 1) return from_stored(emitter, dtype, load_adjacent(emitter, pointer, dtype, lanes));
    if (emitter->target->level2_bytes && lanes.used == lanes.width && loads_by_shuffles(stride, lanes.width))
        return from_stored(emitter, dtype,
                           load_by_shuffles(emitter, pointer, dtype, (Runs){stride, lanes.used}, lanes));
    Value stored = LLVMConstNull(stored_type(emitter, dtype, lanes.width));
    for (int i = 0; i < lanes.used; i++)
        stored = v_with_lane(emitter, stored, i, load_element(emitter, pointer, dtype, i * stride));
    return from_stored(emitter, dtype, stored);
}

static void store_adjacent(Emitter *emitter, Value pointer, Dtype dtype, Lanes lanes, Value stored) {
    if (wants_mask(emitter, dtype, lanes))
        move_masked(emitter, true, stored, pointer, dtype, lanes);
    else
        store(emitter, lanes.used == lanes.width ? stored : take_lanes(emitter, stored, 0, 1, lanes.used), pointer,
              dtypes[dtype].bytes);
}

void v_store(Emitter *emitter, Value pointer, Dtype dtype, int64_t stride, Lanes lanes, Value value) {
    Value stored = to_stored(emitter, dtype, value);
    if (stride == 1) store_adjacent(emitter, pointer, dtype, lanes, stored);
    for (int i = 0; stride != 1 && i < lanes.used; i++) {
        Value element = v_lane(emitter, stored, i);
        store(emitter, element, v_offset(emitter, pointer, dtype, i * stride), dtypes[dtype].bytes);
    }
}

static bool is_one_run(Runs runs, Lanes lanes) {
    return lanes.used <= runs.length || runs.apart == runs.length * runs.stride;
}

Value v_load_runs(Emitter *emitter, Value pointer, Dtype dtype, Runs runs, Lanes lanes) {
    if (runs.length == 1) return v_load(emitter, pointer, dtype, runs.apart, lanes);
    if (is_one_run(runs, lanes)) return v_load(emitter, pointer, dtype, runs.stride, lanes);
    return from_stored(emitter, dtype, load_by_shuffles(emitter, pointer, dtype, runs, lanes));
}

/* The lane in use that lies at an offset, or -1. */
static int lane_at(Runs runs, Lanes lanes, int64_t offset) {
    int lane = lanes.used - 1;
    while (lane >= 0 && lane_offset(runs, lane) != offset) lane--;
    return lane;
}

/* Lanes that are neighbours in memory are stored together, whether they are of one run or of several. */
void v_store_runs(Emitter *emitter, Value pointer, Dtype dtype, Runs runs, Lanes lanes, Value value) {
    if (is_one_run(runs, lanes)) {
        v_store(emitter, pointer, dtype, runs.stride, lanes, value);
        return;
    }
    Value stored = to_stored(emitter, dtype, value);
    for (int lane = 0; lane < lanes.used; lane++) {
        int64_t first = lane_offset(runs, lane);
        if (lane_at(runs, lanes, first - 1) >= 0) continue;
        int *places = NEW_ARRAY(emitter->context, int, lanes.width), count = 0;
        for (; lane_at(runs, lanes, first + count) >= 0; count++) places[count] = lane_at(runs, lanes, first + count);
        Lanes piece = {(int)maximum(power_of_two_from(count), 2), count};
        Value gathered = shuffle(emitter, stored, stored, places, piece.width);
        store_adjacent(emitter, v_offset(emitter, pointer, dtype, first), dtype, piece, gathered);
    }
}

Value v_unchanging(Emitter *emitter, Value loaded) {
    static const char name[] = "invariant.load";
    Value empty = LLVMMetadataAsValue(emitter->llvm, LLVMMDNodeInContext2(emitter->llvm, NULL, 0));
    if (LLVMIsALoadInst(loaded))
        LLVMSetMetadata(loaded, LLVMGetMDKindIDInContext(emitter->llvm, name, sizeof name - 1), empty);
    return loaded;
}

void v_copy_piece(Emitter *emitter, Value to, Value from, int bytes) {
    bool is_word = bytes == dtypes[DTYPE_INT32].bytes;
    LLVMTypeRef type = register_type(emitter, is_word ? DTYPE_INT32 : DTYPE_INT8, is_word ? 1 : bytes);
    store(emitter, load(emitter, type, from, 1), to, 1);
}

/* Laid end to end, a and b hold `count` vectors of `width` lanes. The result has the first lane of each of them, then
 * the second lane of each, and so on. */
static Value interleave(Emitter *emitter, Value a, Value b, int count, int width) {
    int *lanes = NEW_ARRAY(emitter->context, int, (count * width));
    for (int i = 0; i < count * width; i++) lanes[i] = i % count * width + i / count;
    return shuffle(emitter, a, b, lanes, count * width);
}

void v_store_interleaved(Emitter *emitter, Value pointer, Dtype dtype, const Value *vectors, int count) {
    int width = width_of(vectors[0]);
    Value stored[MAX_INTERLEAVED];
    for (int i = 0; i < MAX_INTERLEAVED; i++) stored[i] = i < count ? to_stored(emitter, dtype, vectors[i]) : stored[0];
    Value front = interleave(emitter, stored[0], stored[1], 1, 2 * width);
    Value back = interleave(emitter, stored[2], stored[3], 1, 2 * width);
    store(emitter, interleave(emitter, front, back, count, width), pointer, dtypes[dtype].bytes);
}

void v_load_pair(Emitter *emitter, Value pointer, Dtype dtype, int width, Value pair[2]) {
    if (width == 1 || target_interleaves(emitter->target, dtype)) {
        widen_halves(emitter, dtype, load(emitter, register_type(emitter, DTYPE_INT32, width), pointer, 4), pair);
        return;
    }
    for (int i = 0; i < 2; i++)
        pair[i] =
            v_load(emitter, v_offset(emitter, pointer, dtype, (int64_t)i * width), dtype, 1, (Lanes){width, width});
}
