/* checksum.c - divide by the polynomial a few bits at a time, with a table of their remainders. */
#include "codegen/emit/checksum.h"

#include <limits.h>

#include "codegen/emit/arithmetic.h"

#define POLYNOMIAL_BITS UINT32_C(0xEDB88320)

static void fill_remainders(uint32_t *remainders, int bits) {
    for (uint32_t value = 0; value < UINT32_C(1) << bits; value++) {
        uint32_t rest = value;
        for (int i = 0; i < bits; i++) rest = rest >> 1 ^ (rest & 1 ? POLYNOMIAL_BITS : 0);
        remainders[value] = rest;
    }
}

uint32_t checksum_of(Bytes contents) {
    uint32_t remainders[1 << CHAR_BIT], sum = UINT32_MAX;
    fill_remainders(remainders, CHAR_BIT);
    for (size_t i = 0; i < contents.size; i++) sum = sum >> CHAR_BIT ^ remainders[(sum ^ contents.data[i]) & UCHAR_MAX];
    return ~sum;
}

/* Half a byte at a time takes twice as long, and saves a microcontroller nearly a kilobyte of flash. */
Value emit_checksum(Emitter *emitter, Value pointer, int64_t bytes) {
    const Lanes scalar = {1, 1};
    int bits = emitter->target->bare_metal ? CHAR_BIT / 2 : CHAR_BIT;
    uint32_t remainders[1 << CHAR_BIT];
    fill_remainders(remainders, bits);
    Value table = module_table(emitter, "remainders", (Bytes){(uint8_t *)remainders, sizeof *remainders << bits},
                               sizeof *remainders);
    Variable running = v_variable(emitter, v_int32(emitter, -1));
    EMIT_FOR (emitter, each, bytes) {
        Value byte = v_load(emitter, v_advance(emitter, pointer, DTYPE_UINT8, each.index), DTYPE_UINT8, 1, scalar);
        byte = resize(emitter, byte, 32);
        Value sum = LLVMBuildXor(emitter->builder, v_get(emitter, running), byte, "");
        for (int done = 0; done < CHAR_BIT; done += bits) {
            Value row = v_index_from(emitter, mask(emitter, sum, (1 << bits) - 1));
            Value remainder = v_load(emitter, v_advance(emitter, table, DTYPE_INT32, row), DTYPE_INT32, 1, scalar);
            sum = LLVMBuildXor(emitter->builder, shift_right(emitter, sum, bits), remainder, "");
        }
        v_set(emitter, running, sum);
    }
    return LLVMBuildNot(emitter->builder, v_get(emitter, running), "");
}
