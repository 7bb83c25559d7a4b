/* vectors.c - the instructions of AVX512-BF16 and AVX-VNNI that ampc's code has, on the registers that a signal has
 * saved. */
#include <cpuid.h>
#include <string.h>

#include "emulator.h"

enum { ROUND_TO_BFLOAT16 = 0x72, DOT_OF_BFLOAT16 = 0x52, DOT_OF_BYTES = 0x50, DOT_OF_INT16 = 0x52 };

/* The frame has the layout of xsave, in which each of the first 16 registers is spread over three parts. */
enum { LOW = 1, MIDDLE = 2, HIGH = 6, UPPER_REGISTERS = 7, PARTS, LOW_OFFSET = 160, PARTS_IN_USE = 512 };
static unsigned offsets[PARTS];

void find_vector_registers(void) {
    unsigned unused[3];
    for (int part = MIDDLE; part < PARTS; part++)
        __cpuid_count(0xd, part, unused[0], offsets[part], unused[1], unused[2]);
    offsets[LOW] = LOW_OFFSET;
}

/* A part that is not marked as in use stands for zeros, whatever its bytes are. */
static void transfer_part(uint8_t *frame, int part, int number, uint8_t *bytes, size_t size, bool writes) {
    if (!(frame[PARTS_IN_USE] >> part & 1)) memset(frame + offsets[part], 0, 16 * size);
    frame[PARTS_IN_USE] |= 1 << part;
    uint8_t *saved = frame + offsets[part] + number * size;
    memcpy(writes ? saved : bytes, writes ? bytes : saved, size);
}

static void transfer(uint8_t *frame, int number, __m512i *vector, bool writes) {
    uint8_t *bytes = (uint8_t *)vector;
    if (number >= 16) {
        transfer_part(frame, UPPER_REGISTERS, number - 16, bytes, 64, writes);
        return;
    }
    transfer_part(frame, LOW, number, bytes, 16, writes);
    transfer_part(frame, MIDDLE, number, bytes + 16, 16, writes);
    transfer_part(frame, HIGH, number, bytes + 32, 32, writes);
}

static __m512i read_register(uint8_t *frame, int number) {
    __m512i vector;
    transfer(frame, number, &vector, false);
    return vector;
}

static __mmask16 used_lanes(const Instruction *instruction) {
    return (__mmask16)((1 << instruction->vector_bytes / 4) - 1);
}

static __m512i read_last_operand(const Instruction *instruction, uint8_t *frame) {
    if (instruction->rm >= 0) return read_register(frame, instruction->rm);
    const uint8_t *place = instruction->base + instruction->index;
    return instruction->broadcasts ? _mm512_broadcastd_epi32(_mm_loadu_si32(place))
                                   : _mm512_maskz_loadu_epi32(used_lanes(instruction), place);
}

/* To nearest, with ties to even. A subnormal becomes zero, and a NaN is cut off and made quiet. */
static uint16_t round_to_bfloat16(uint32_t bits) {
    uint32_t magnitude = bits & 0x7fffffff;
    if (magnitude < 0x00800000) return (uint16_t)((bits - magnitude) >> 16);
    if (magnitude > 0x7f800000) return (uint16_t)(bits >> 16 | 0x40);
    return (uint16_t)((bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

/* AVX-VNNI is only a shorter encoding of what this CPU has. */
static bool run_integer_dot(const Instruction *instruction, uint8_t *frame) {
    if (instruction->prefix != PREFIX_66 ||
        (instruction->opcode != DOT_OF_BYTES && instruction->opcode != DOT_OF_INT16))
        return false;
    __m512i sums = read_register(frame, instruction->reg), first = read_register(frame, instruction->vvvv);
    __m512i second = read_last_operand(instruction, frame);
    sums = instruction->opcode == DOT_OF_BYTES
               ? _mm512_maskz_dpbusd_epi32(used_lanes(instruction), sums, first, second)
               : _mm512_maskz_dpwssd_epi32(used_lanes(instruction), sums, first, second);
    transfer(frame, instruction->reg, &sums, true);
    return true;
}

bool run_vector_instruction(const Instruction *instruction, uint8_t *frame) {
    if (!instruction->is_evex) return run_integer_dot(instruction, frame);
    bool is_known = instruction->opcode == ROUND_TO_BFLOAT16 || instruction->opcode == DOT_OF_BFLOAT16;
    if (!is_known || instruction->prefix != PREFIX_F3 || instruction->vector_bytes != 64 || instruction->mask)
        return false;
    union {
        __m512i vector;
        __m512 floats;
        uint32_t words[16];
        uint16_t halves[32];
    } operand = {read_last_operand(instruction, frame)}, result = {_mm512_setzero_si512()};
    if (instruction->opcode == ROUND_TO_BFLOAT16) {
        for (int lane = 0; lane < 16; lane++) result.halves[lane] = round_to_bfloat16(operand.words[lane]);
    } else {
        __m512i other = read_register(frame, instruction->vvvv);
        result.vector = read_register(frame, instruction->reg);
        for (int half = 1; half >= 0; half--)
            result.floats = _mm512_fmadd_ps(widen_half(other, half), widen_half(operand.vector, half), result.floats);
    }
    transfer(frame, instruction->reg, &result.vector, true);
    return true;
}
