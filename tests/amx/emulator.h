/* emulator.h - what the files of the AMX emulator share. machine.c says what it is for. */
#ifndef AMPC_TESTS_AMX_EMULATOR_H
#define AMPC_TESTS_AMX_EMULATOR_H

#include <immintrin.h>
#include <stdbool.h>
#include <stdint.h>
#include <ucontext.h>

/* Of the opcode map 0F38, with a VEX or an EVEX prefix. */
typedef struct {
    bool is_evex, broadcasts;
    enum { PREFIX_NONE, PREFIX_66, PREFIX_F3, PREFIX_F2 } prefix;
    int opcode, vector_bytes, mask;
    int reg, vvvv, rm; /* registers, under the names of their fields in Intel's manual; `rm` is -1 for memory */
    uint8_t *base;     /* of a memory operand, with its displacement */
    int64_t index;     /* scaled */
    bool has_sib;
} Instruction;

/* Ends the process as hardware would, but says why. */
_Noreturn void fault(const char *reason);

bool has_permission(void);

/* `frame` has the vector registers, as xsave stores them. Returns the next instruction. */
const uint8_t *run_instruction(const uint8_t *code, const greg_t *registers, uint8_t *frame);

/* Has an instruction run without a signal from now on, if it can. */
void make_shortcut(uint8_t *code, const uint8_t *next);

/* These return false for an instruction that is not theirs. They run with subnormals flushed, as both kinds do. */
bool run_tile_instruction(const Instruction *instruction);
bool run_vector_instruction(const Instruction *instruction, uint8_t *frame);

void find_vector_registers(void); /* before the first signal */

/* The float32 values of the low or the high halves of some words of bfloat16. */
static inline __m512 widen_half(__m512i words, int half) {
    return _mm512_castsi512_ps(_mm512_slli_epi32(half ? _mm512_srli_epi32(words, 16) : words, 16));
}

#endif
