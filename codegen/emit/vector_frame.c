/* vector_frame.c - act out a function's prologue, to learn how much stack it takes for vector registers.
 * The size of a frame that LLVM reports leaves those out. Their length is known only at run time, when the prologue
 * reads it from the register vlenb, multiplies it and subtracts the product from the stack pointer. */
#include "codegen/emit/vector_frame.h"

#include <llvm-c/Disassembler.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "codegen/targets/target_names.h"

enum { LONGEST_VECTOR_BYTES = 128, MOST_NAMES = 64, WORD = 16 };

/* Each register holds `constant + vectors * vlenb`. Other instructions leave nonsense here, but what feeds the
 * prologue's subtraction is written by those that `act` knows. */
typedef struct {
    uint64_t constant, vectors;
} Sum;

typedef struct {
    char names[MOST_NAMES][WORD];
    Sum values[MOST_NAMES];
    uint64_t reserved_vectors;
} Registers;

static Sum *register_named(Registers *registers, const char *name) {
    int i = 0;
    while (i < MOST_NAMES - 1 && registers->names[i][0] && strcmp(registers->names[i], name) != 0) i++;
    (void)snprintf(registers->names[i], WORD, "%s", name);
    return &registers->values[i];
}

static Sum operand(Registers *registers, const char *text) {
    if (strcmp(text, "vlenb") == 0) return (Sum){0, 1};
    return *text >= 'a' ? *register_named(registers, text) : (Sum){(uint64_t)strtoll(text, NULL, 0)};
}

static Sum multiply_add(Sum a, uint64_t factor, Sum b) {
    return (Sum){a.constant * factor + b.constant, a.vectors * factor + b.vectors};
}

static void act(Registers *registers, const char *instruction) {
    /* These give their first operand times a factor, plus their second. */
    static const struct {
        const char *name;
        uint64_t factor;
    } additions[] = {{"csrr", 1},  {"li", 1},     {"mv", 1},     {"add", 1},    {"addi", 1},
                     {"addiw", 1}, {"sh1add", 2}, {"sh2add", 4}, {"sh3add", 8}, {"lui", 4096}};
    char name[WORD], result[WORD], first[WORD], second[WORD] = "0";
    if (sscanf(instruction, "%15s %15[^,], %15[^,], %15s", name, result, first, second) < 3) return;
    Sum a = operand(registers, first), b = operand(registers, second), *value = register_named(registers, result);
    if (strcmp(name, "sub") == 0 && strcmp(result, "sp") == 0) registers->reserved_vectors = b.vectors;
    if (strcmp(name, "sub") == 0) *value = multiply_add(b, UINT64_MAX, a);
    if (strcmp(name, "mul") == 0) *value = multiply_add(a, b.constant, multiply_add(b, a.constant, (Sum){0}));
    if (strcmp(name, "slli") == 0) *value = multiply_add(a, UINT64_C(1) << b.constant, (Sum){0});
    for (int i = 0; i < COUNT(additions); i++)
        if (strcmp(name, additions[i].name) == 0) *value = multiply_add(a, additions[i].factor, b);
}

int64_t vector_frame_bytes(const Target *target, Bytes code) {
    /* It is not told of floats or vectors, and so skips their instructions. */
    LLVMDisasmContextRef reader =
        LLVMCreateDisasmCPUFeatures(triple_for_llvm(target).text, "", "+m,+zca,+zcb,+zba", NULL, 0, NULL, NULL);
    Registers registers = {0};
    char text[128];
    for (size_t at = 0; at < code.size && !registers.reserved_vectors; at += (code.data[at] & 3) == 3 ? 4 : 2)
        if (LLVMDisasmInstruction(reader, (uint8_t *)code.data + at, code.size - at, 0, text, sizeof text))
            act(&registers, text);
    LLVMDisasmDispose(reader);
    return (int64_t)registers.reserved_vectors * LONGEST_VECTOR_BYTES;
}
