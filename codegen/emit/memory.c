/* memory.c - loads and stores of whole, partial and strided vectors. None reaches past its last lane in use. */
#include <llvm/Config/llvm-config.h>

#include "codegen/emit/arithmetic.h"
#include "codegen/emit/convert.h"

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
    bool one_piece = (lanes.used & (lanes.used - 1)) == 0;
    return emitter->target->masks_memory && !one_piece && dtypes[dtype].bytes <= 4;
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

/* The last piece overlaps the one before, so as to end with the last lane. */
static Value load_by_shuffles(Emitter *emitter, Value pointer, Dtype dtype, int stride, int width) {
    int *lanes = NEW_ARRAY(emitter->context, int, width);
    Value stored = load_adjacent(emitter, pointer, dtype, (Lanes){width, width});
    for (int piece = 1; piece < stride; piece++) {
        int first = piece * width - (piece == stride - 1 ? stride - 1 : 0);
        for (int i = 0; i < width; i++) {
            int element = i * stride, earlier = piece == 1 && element < width ? element : i;
            lanes[i] = element >= first && element < first + width ? width + element - first : earlier;
        }
        Value next = load_adjacent(emitter, v_offset(emitter, pointer, dtype, first), dtype, (Lanes){width, width});
        stored = shuffle(emitter, stored, next, lanes, width);
    }
    return stored;
}

Value v_load(Emitter *emitter, Value pointer, Dtype dtype, int64_t stride, Lanes lanes) {
    if (stride == 0) return load_repeated(emitter, pointer, dtype, lanes.width);
    if (stride == 1) return from_stored(emitter, dtype, load_adjacent(emitter, pointer, dtype, lanes));
    if (emitter->target->level2_bytes && lanes.used == lanes.width && loads_by_shuffles(stride, lanes.width))
        return from_stored(emitter, dtype, load_by_shuffles(emitter, pointer, dtype, (int)stride, lanes.width));
    Value stored = LLVMConstNull(stored_type(emitter, dtype, lanes.width));
    for (int i = 0; i < lanes.used; i++)
        stored = v_with_lane(emitter, stored, i, load_element(emitter, pointer, dtype, i * stride));
    return from_stored(emitter, dtype, stored);
}

void v_store(Emitter *emitter, Value pointer, Dtype dtype, int64_t stride, Lanes lanes, Value value) {
    Value stored = to_stored(emitter, dtype, value);
    int bytes = dtypes[dtype].bytes;
    if (stride != 1) {
        for (int i = 0; i < lanes.used; i++) {
            Value element = v_lane(emitter, stored, i);
            store(emitter, element, v_offset(emitter, pointer, dtype, i * stride), bytes);
        }
    } else if (wants_mask(emitter, dtype, lanes)) {
        move_masked(emitter, true, stored, pointer, dtype, lanes);
    } else {
        store(emitter, lanes.used == lanes.width ? stored : take_lanes(emitter, stored, 0, 1, lanes.used), pointer,
              bytes);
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
