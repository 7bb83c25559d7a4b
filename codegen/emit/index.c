/* index.c - indices and pointers. Folding here, and not only in LLVM's passes, lets loops see constant bounds. */
#include "codegen/emit/arithmetic.h"

static bool is_constant(Value index, int64_t value) {
    return LLVMIsAConstantInt(index) && LLVMConstIntGetSExtValue(index) == value;
}

Value v_index(Emitter *emitter, int64_t value) {
    return LLVMConstInt(index_type(emitter), (uint64_t)value, true);
}

Value v_index_from(Emitter *emitter, Value integer) {
    return LLVMBuildIntCast2(emitter->builder, integer, index_type(emitter), true, "");
}

Value v_index_add(Emitter *emitter, Value a, Value b) {
    if (is_constant(a, 0)) return b;
    return is_constant(b, 0) ? a : LLVMBuildNSWAdd(emitter->builder, a, b, "");
}

Value v_index_subtract(Emitter *emitter, Value a, Value b) {
    if (a == b) return v_index(emitter, 0);
    return is_constant(b, 0) ? a : LLVMBuildNSWSub(emitter->builder, a, b, "");
}

Value v_index_multiply(Emitter *emitter, Value a, Value b) {
    if (is_constant(a, 0) || is_constant(b, 1)) return a;
    if (is_constant(b, 0) || is_constant(a, 1)) return b;
    return LLVMBuildNSWMul(emitter->builder, a, b, "");
}

Value v_index_affine(Emitter *emitter, Value x, int64_t scale, int64_t offset) {
    return v_index_add(emitter, v_index_multiply(emitter, x, v_index(emitter, scale)), v_index(emitter, offset));
}

Value v_index_divide(Emitter *emitter, Value x, int64_t divisor) {
    return divisor == 1 ? x : LLVMBuildUDiv(emitter->builder, x, v_index(emitter, divisor), "");
}

Value v_index_remainder(Emitter *emitter, Value x, int64_t divisor) {
    return divisor == 1 ? v_index(emitter, 0) : LLVMBuildURem(emitter->builder, x, v_index(emitter, divisor), "");
}

Value v_index_minimum(Emitter *emitter, Value a, Value b) {
    return v_select(emitter, less(emitter, a, b), a, b);
}

Value v_index_maximum(Emitter *emitter, Value a, Value b) {
    return v_select(emitter, less(emitter, a, b), b, a);
}

Value v_index_equal(Emitter *emitter, Value a, Value b) {
    return equal(emitter, a, b);
}

Value v_index_less(Emitter *emitter, Value a, Value b) {
    return less(emitter, a, b);
}

Value v_hidden(Emitter *emitter, Value x) {
    return LLVMIsConstant(x) ? x : call_assembly(emitter, "", "=r,0", LLVMTypeOf(x), &x, 1);
}

void v_fence(Emitter *emitter, Variable vector) {
    if (emitter->target->architecture != ARCHITECTURE_X86_64 || emitter->target->imitates) return;
    Value value = v_get(emitter, vector);
    v_set(emitter, vector, call_assembly(emitter, "", "=v,0,~{memory}", LLVMTypeOf(value), &value, 1));
}

Value v_select(Emitter *emitter, Value condition, Value a, Value b) {
    if (LLVMIsAConstantInt(condition)) return is_constant(condition, 0) ? b : a;
    return a == b ? a : LLVMBuildSelect(emitter->builder, condition, a, b, "");
}

static Value advance(Emitter *emitter, Value pointer, int element_bytes, Value elements) {
    if (is_constant(elements, 0)) return pointer;
    LLVMTypeRef element = LLVMIntTypeInContext(emitter->llvm, 8 * (unsigned)element_bytes);
    return LLVMBuildGEP2(emitter->builder, element, pointer, &elements, 1, "");
}

Value v_advance(Emitter *emitter, Value pointer, Dtype dtype, Value elements) {
    return advance(emitter, pointer, dtypes[dtype].bytes, elements);
}

Value v_offset(Emitter *emitter, Value pointer, Dtype dtype, int64_t elements) {
    return v_advance(emitter, pointer, dtype, v_index(emitter, elements));
}

/* LLVM takes this intrinsic out again, but only after it has chosen the addresses of each loop. */
Value v_base(Emitter *emitter, Value pointer) {
    return unary_intrinsic(emitter, "llvm.strip.invariant.group", pointer);
}

Value v_load_pointer(Emitter *emitter, Value array, Value index) {
    Value address = advance(emitter, array, emitter->target->pointer_bytes, index);
    return LLVMBuildLoad2(emitter->builder, LLVMTypeOf(array), address, "");
}

void v_store_pointer(Emitter *emitter, Value array, int index, Value pointer) {
    Value address = advance(emitter, array, emitter->target->pointer_bytes, v_index(emitter, index));
    LLVMBuildStore(emitter->builder, pointer, address);
}

Value v_null(Emitter *emitter) {
    return LLVMConstNull(LLVMPointerTypeInContext(emitter->llvm, 0));
}

Value v_address(Emitter *emitter, Value pointer) {
    return LLVMBuildPtrToInt(emitter->builder, pointer, index_type(emitter), "");
}

static void prefetch(Emitter *emitter, Value pointer, bool to_write) {
    enum { SECOND_LEVEL = 2, DATA = 1 };
    LLVMTypeRef option = LLVMInt32TypeInContext(emitter->llvm);
    Value arguments[] = {pointer, LLVMConstInt(option, to_write, false), LLVMConstInt(option, SECOND_LEVEL, false),
                         LLVMConstInt(option, DATA, false)};
    call_intrinsic(emitter, "llvm.prefetch", (LLVMTypeRef[]){LLVMTypeOf(pointer)}, 1, arguments, COUNT(arguments));
}

void v_prefetch(Emitter *emitter, Value pointer) {
    prefetch(emitter, pointer, false);
}

void v_prefetch_to_write(Emitter *emitter, Value pointer) {
    prefetch(emitter, pointer, true);
}
