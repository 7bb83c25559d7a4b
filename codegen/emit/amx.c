/* amx.c - each instruction as a line of assembly, or for --imitate as loops over registers that lie on the stack.
 * LLVM's intrinsics would allocate the registers and choose where to configure them, and both must stay ours. */
#include "codegen/emit/amx.h"

#include "codegen/emit/arithmetic.h"
#include "codegen/emit/dot.h"

enum { FIRST_SUMS = 0, FIRST_INPUTS = 4, FIRST_WEIGHTS = 6, REGISTERS = 8 };
enum { WORD = 4, ROW_WORDS = AMX_ROW_BYTES / WORD, REGISTER_BYTES = AMX_ROWS * AMX_ROW_BYTES };

struct Amx {
    const Target *target;
    const MultiplyAdd *instruction;
    int rows[REGISTERS], words[REGISTERS];
    Value imitated; /* the registers' bytes */
};

static int sums_register(int strip, int vector) {
    return FIRST_SUMS + AMX_VECTORS * strip + vector;
}

/* LLVM does not know these registers. It keeps the instructions in order because each is said to touch memory. */
static void assemble(Emitter *emitter, const char *text, const Value *operands, int count) {
    static const char *const constraints[] = {"~{memory}", "r,~{memory}", "r,r,~{memory}"};
    call_assembly(emitter, text, constraints[count], LLVMVoidTypeInContext(emitter->llvm), operands, count);
}

static Value configuration(Emitter *emitter) {
    enum { BYTES = 64, PALETTE = 1, FIRST_LENGTH = 16, FIRST_HEIGHT = 48 };
    uint8_t bytes[BYTES] = {PALETTE};
    for (int i = 0; i < REGISTERS; i++) {
        bytes[FIRST_LENGTH + 2 * i] = (uint8_t)(WORD * emitter->amx->words[i]);
        bytes[FIRST_HEIGHT + i] = (uint8_t)emitter->amx->rows[i];
    }
    return module_table(emitter, "amx_shapes", (Bytes){bytes, BYTES}, BYTES);
}

void amx_configure(Emitter *emitter, const MultiplyAdd *instruction, int64_t rows, int64_t words) {
    struct Amx *amx = emitter->amx = NEW(emitter->context, struct Amx);
    *amx = (struct Amx){emitter->target, instruction};
    for (int i = 0; i < REGISTERS; i++) {
        amx->rows[i] = (int)(i >= FIRST_WEIGHTS ? words : rows);
        amx->words[i] = i >= FIRST_INPUTS && i < FIRST_WEIGHTS ? (int)words : ROW_WORDS;
    }
    if (emitter->target->imitates)
        amx->imitated = v_pointer_array(emitter, REGISTERS * REGISTER_BYTES / emitter->target->pointer_bytes);
    else
        assemble(emitter, "ldtilecfg ($0)", (Value[]){configuration(emitter)}, 1);
}

void amx_release(Emitter *emitter) {
    if (!emitter->target->imitates) assemble(emitter, "tilerelease", NULL, 0);
}

static Value row_at(Emitter *emitter, Value pointer, Value row, int64_t stride) {
    return v_advance(emitter, pointer, DTYPE_UINT8, v_index_affine(emitter, row, stride, 0));
}

static Value imitated_row(Emitter *emitter, int number, Value row) {
    Value first = v_offset(emitter, emitter->amx->imitated, DTYPE_UINT8, (int64_t)number * REGISTER_BYTES);
    return row_at(emitter, first, row, AMX_ROW_BYTES);
}

static void imitate_move(Emitter *emitter, int number, Value pointer, int64_t stride, bool stores) {
    Lanes bytes = {AMX_ROW_BYTES, WORD * emitter->amx->words[number]};
    EMIT_FOR (emitter, row, emitter->amx->rows[number]) {
        Value inside = imitated_row(emitter, number, row.index), outside = row_at(emitter, pointer, row.index, stride);
        Value moved = v_load(emitter, stores ? inside : outside, DTYPE_UINT8, 1, bytes);
        v_store(emitter, stores ? outside : inside, DTYPE_UINT8, 1, bytes, moved);
    }
}

static void load(Emitter *emitter, int number, Value pointer, int64_t stride, bool streams) {
    if (emitter->target->imitates) {
        imitate_move(emitter, number, pointer, stride, false);
        return;
    }
    const char *text = arena_format(emitter->context, "tileloadd%s ($0,$1), %%tmm%d", streams ? "t1" : "", number);
    assemble(emitter, text, (Value[]){pointer, v_index(emitter, stride)}, 2);
}

void amx_load_inputs(Emitter *emitter, int strip, Value pointer, int64_t stride, bool streams) {
    load(emitter, FIRST_INPUTS + strip, pointer, stride, streams);
}

void amx_load_weights(Emitter *emitter, int vector, Value pointer, int64_t stride, bool streams) {
    load(emitter, FIRST_WEIGHTS + vector, pointer, stride, streams);
}

void amx_store_sums(Emitter *emitter, int strip, int vector, Value pointer, int64_t stride) {
    int number = sums_register(strip, vector);
    if (emitter->target->imitates) {
        imitate_move(emitter, number, pointer, stride, true);
        return;
    }
    const char *text = arena_format(emitter->context, "tilestored %%tmm%d, ($0,$1)", number);
    assemble(emitter, text, (Value[]){pointer, v_index(emitter, stride)}, 2);
}

void amx_clear_sums(Emitter *emitter, int strip, int vector) {
    int number = sums_register(strip, vector);
    if (!emitter->target->imitates) {
        assemble(emitter, arena_format(emitter->context, "tilezero %%tmm%d", number), NULL, 0);
        return;
    }
    Value zeros = v_constant(emitter, DTYPE_INT32, (Scalar){0}, ROW_WORDS);
    EMIT_FOR (emitter, row, emitter->amx->rows[number])
        v_store(emitter, imitated_row(emitter, number, row.index), DTYPE_INT32, 1, (Lanes){ROW_WORDS, ROW_WORDS},
                zeros);
}

/* With bfloat16, the even and the odd products each have a sum of their own, and the two join the old sum last. */
static Value imitate_row(Emitter *emitter, Value inputs, int vector, Value sum) {
    const MultiplyAdd *instruction = emitter->amx->instruction;
    bool is_float = dtypes[instruction->sum].is_float;
    Lanes lanes = {ROW_WORDS, ROW_WORDS};
    Variable parts[2];
    for (int i = 0; i < 2; i++) parts[i] = v_variable(emitter, LLVMConstNull(LLVMTypeOf(sum)));
    EMIT_FOR (emitter, word, emitter->amx->words[FIRST_INPUTS]) {
        Value source = v_load(emitter, v_advance(emitter, inputs, DTYPE_INT32, word.index), DTYPE_INT32, 0, lanes);
        Value weights =
            v_load(emitter, imitated_row(emitter, FIRST_WEIGHTS + vector, word.index), DTYPE_INT32, 1, lanes);
        for (int i = 0; i <= is_float; i++) {
            Value part = v_get(emitter, parts[i]);
            v_set(emitter, parts[i],
                  is_float ? add_bfloat16_product(emitter, source, weights, i, part)
                           : add_products(emitter, instruction, source, weights, part));
        }
    }
    Value even = v_get(emitter, parts[0]);
    if (!is_float) return add(emitter, sum, even);
    Value both = flush_subnormals(emitter, add(emitter, even, v_get(emitter, parts[1])));
    return flush_subnormals(emitter, add(emitter, sum, both));
}

void amx_multiply(Emitter *emitter, int strip, int vector) {
    const MultiplyAdd *instruction = emitter->amx->instruction;
    int number = sums_register(strip, vector);
    if (!emitter->target->imitates) {
        const char *text = arena_format(emitter->context, "%s %%tmm%d, %%tmm%d, %%tmm%d", instruction->name,
                                        FIRST_WEIGHTS + vector, FIRST_INPUTS + strip, number);
        assemble(emitter, text, NULL, 0);
        return;
    }
    Lanes lanes = {ROW_WORDS, ROW_WORDS};
    EMIT_FOR (emitter, row, emitter->amx->rows[number]) {
        Value place = imitated_row(emitter, number, row.index),
              sum = v_load(emitter, place, instruction->sum, 1, lanes);
        sum = imitate_row(emitter, imitated_row(emitter, FIRST_INPUTS + strip, row.index), vector, sum);
        v_store(emitter, place, instruction->sum, 1, lanes, sum);
    }
}

bool amx_is_used(const Emitter *emitter) {
    return emitter->amx && emitter->amx->target == emitter->target && !emitter->target->imitates;
}

/* This is arch_prctl(ARCH_REQ_XCOMP_PERM, XFEATURE_XTILEDATA), of Linux 5.16 and later. It succeeds only if the kernel
 * saves the registers, so xgetbv need not be asked. */
Value amx_is_refused(Emitter *emitter) {
    enum { REQUEST_PERMISSION = 0x1023, TILE_DATA = 18 };
    Value arguments[] = {v_index(emitter, REQUEST_PERMISSION), v_index(emitter, TILE_DATA)};
    Value result =
        call_assembly(emitter, "movl $$158, %eax\nsyscall", "=&{rax},{rdi},{rsi},~{rcx},~{r11},~{flags},~{memory}",
                      index_type(emitter), arguments, COUNT(arguments));
    return less(emitter, result, pattern(result, 0));
}
