/* dot.c - the instructions of targets/multiply_add.c that take several products at once, and for --imitate each of
 * them in plain instructions. Operands arrive as 32-bit words, which hold their narrow values side by side. */
#include "codegen/emit/dot.h"

#include <float.h>
#include <string.h>

#include "codegen/emit/arithmetic.h"
#include "codegen/emit/convert.h"

enum { WORD_BITS = 32, MOST_ARGUMENTS = 6 };

Value flush_subnormals(Emitter *emitter, Value x) {
    Value is_subnormal = less(emitter, absolute(emitter, x), number(x, FLT_MIN));
    return v_select(emitter, is_subnormal, with_sign_of(emitter, number(x, 0), x), x);
}

Value add_bfloat16_product(Emitter *emitter, Value a, Value b, int half, Value sum) {
    Value left[2], right[2];
    widen_halves(emitter, DTYPE_BFLOAT16, a, left);
    widen_halves(emitter, DTYPE_BFLOAT16, b, right);
    Value factor = flush_subnormals(emitter, left[half]);
    return flush_subnormals(emitter, v_multiply_add(emitter, factor, flush_subnormals(emitter, right[half]), sum));
}

/* As vdpbf16ps does it: the odd product goes first. */
static Value add_bfloat16_products(Emitter *emitter, Value a, Value b, Value sum) {
    sum = add_bfloat16_product(emitter, a, b, 1, flush_subnormals(emitter, sum));
    return add_bfloat16_product(emitter, a, b, 0, sum);
}

static Value integer_within(Emitter *emitter, Value words, Dtype dtype, int position) {
    int bits = 8 * dtypes[dtype].bytes;
    return v_convert(emitter, dtype, DTYPE_INT32, resize(emitter, shift_right(emitter, words, bits * position), bits));
}

Value add_products(Emitter *emitter, const MultiplyAdd *instruction, Value source, Value weights, Value sum) {
    if (instruction->source == DTYPE_BFLOAT16) return add_bfloat16_products(emitter, weights, source, sum);
    for (int i = 0; i < WORD_BITS / 8 / dtypes[instruction->source].bytes; i++) {
        Value factor = integer_within(emitter, source, instruction->source, i);
        sum = v_multiply_add(emitter, factor, integer_within(emitter, weights, instruction->weights, i), sum);
    }
    return sum;
}

/* Lanes 4 to 7 are those of b. */
Value v_join_halves(Emitter *emitter, Value a, Value b, bool upper) {
    int first = upper ? 2 : 0;
    return shuffle(emitter, a, b, (int[]){first, first + 1, first + 4, first + 5}, 4);
}

static Value imitate_matrix(Emitter *emitter, const MultiplyAdd *instruction, Value rows, Value columns, Value sum) {
    for (int i = 0; i < 2; i++) {
        Value left = shuffle(emitter, rows, rows, (int[]){i, i, i + 2, i + 2}, 4);
        sum = add_products(emitter, instruction, left,
                           shuffle(emitter, columns, columns, (int[]){i, i + 2, i, i + 2}, 4), sum);
    }
    return sum;
}

static Value imitate_depth(Emitter *emitter, const MultiplyAdd *instruction, Value source, Value weights, Value sum) {
    Value zero = v_constant(emitter, instruction->sum, (Scalar){0}, width_of(source));
    Value lanes = add_products(emitter, instruction, source, weights, zero);
    return add(emitter, sum, v_fold_lanes(emitter, SCALAR_ADD, instruction->sum, lanes));
}

static Value (*const imitations[FAMILY_COUNT])(Emitter *, const MultiplyAdd *, Value, Value,
                                               Value) = {[FAMILY_COLUMNS] = add_products,
                                                         [FAMILY_WORDS] = add_products,
                                                         [FAMILY_MATRIX] = imitate_matrix,
                                                         [FAMILY_DEPTH] = imitate_depth};

static Value as_narrow_values(Emitter *emitter, Value words, Dtype dtype) {
    LLVMTypeRef element =
        dtype == DTYPE_BFLOAT16 ? LLVMBFloatTypeInContext(emitter->llvm) : stored_type(emitter, dtype, 1);
    int count = width_of(words) * WORD_BITS / 8 / dtypes[dtype].bytes;
    return LLVMBuildBitCast(emitter->builder, words, vector_type(element, count), "");
}

/* A function with an overloaded intrinsic's whole name is that intrinsic. */
static Value call_by_name(Emitter *emitter, const char *name, LLVMTypeRef result, Value *arguments, int count) {
    if (!LLVMIntrinsicIsOverloaded(LLVMLookupIntrinsicID(name, strlen(name))))
        return call_intrinsic(emitter, name, NULL, 0, arguments, count);
    LLVMTypeRef types[MOST_ARGUMENTS];
    for (int i = 0; i < count; i++) types[i] = LLVMTypeOf(arguments[i]);
    Value function = LLVMGetNamedFunction(emitter->module, name);
    if (!function)
        function = LLVMAddFunction(emitter->module, name, LLVMFunctionType(result, types, (unsigned)count, false));
    return function_call(emitter, function, arguments, count);
}

Value v_dot(Emitter *emitter, const MultiplyAdd *instruction, Value source, Value weights, Value sum) {
    if (emitter->target->imitates) return imitations[instruction->family](emitter, instruction, source, weights, sum);
    Value arguments[MOST_ARGUMENTS];
    int count = 0;
    for (const char *letter = instruction->arguments; *letter; letter++) {
        Value *argument = &arguments[count++];
        switch (*letter) {
        case 's': *argument = sum; break;
        case 'x': *argument = as_narrow_values(emitter, source, instruction->source); break;
        case 'w': *argument = as_narrow_values(emitter, weights, instruction->weights); break;
        case 'X': *argument = source; break;
        case 'W': *argument = weights; break;
        default: *argument = v_int32(emitter, 0);
        }
    }
    Value result = call_by_name(emitter, instruction->intrinsic, LLVMTypeOf(sum), arguments, count);
    return strchr(instruction->arguments, 's') ? result : add(emitter, sum, result);
}

Value v_load_words(Emitter *emitter, Value pointer, Dtype stored, Dtype dtype, int width) {
    if (stored == dtype) return v_load(emitter, pointer, DTYPE_INT32, 1, (Lanes){width, width});
    int count = width * WORD_BITS / 8 / dtypes[dtype].bytes;
    Value values = v_convert(emitter, stored, dtype, v_load(emitter, pointer, stored, 1, (Lanes){count, count}));
    return LLVMBuildBitCast(emitter->builder, values, register_type(emitter, DTYPE_INT32, width), "");
}

Value v_nibbles(Emitter *emitter, Value words, bool high) {
    enum { LOW_NIBBLES = 0x0f0f0f0f };
    return mask(emitter, high ? shift_right(emitter, words, 4) : words, LOW_NIBBLES);
}
