/* multiply_add.c - the table of multiply-add instructions. Of two rows that cost the same, the earlier is picked. */
#include "codegen/targets/multiply_add.h"

enum {
    X86 = 1 << ARCHITECTURE_X86_64,
    AARCH64 = 1 << ARCHITECTURE_AARCH64,
    THUMB = 1 << ARCHITECTURE_THUMB,
    RISCV = 1 << ARCHITECTURE_RISCV,
    ARM = 1 << ARCHITECTURE_ARM,
    WASM = 1 << ARCHITECTURE_WASM
};

#define PLAIN(sum) FAMILY_COLUMNS, DTYPE_NONE, DTYPE_NONE, DTYPE_##sum, 1
#define DOT(family, source, weights, sum, depth) FAMILY_##family, DTYPE_##source, DTYPE_##weights, DTYPE_##sum, depth

/* In 32 issue slots an instruction adds 16 words to each of 16 vectors. It is written as assembly, by its name. */
#define AMX(source, weights, sum, depth, feature)                                                                      \
    FAMILY_AMX, DTYPE_##source, DTYPE_##weights, DTYPE_##sum, depth, 0.125, X86, feature, 16, ""

/* Arm's bfdot has no row: wherever it would beat widening, bfmmla issues as often and does twice the work. Nor has
 * x86's vpmaddubsw, which saturates. */
// clang-format off
const MultiplyAdd multiply_adds[] = {
    {"multiply-add", PLAIN(FLOAT32), 1, X86 | AARCH64 | THUMB | RISCV | ARM | WASM},
    {"vdpbf16ps", DOT(COLUMNS, BFLOAT16, BFLOAT16, FLOAT32, 2), 1, X86, "avx512bf16", 16,
     "llvm.x86.avx512bf16.dpbf16ps.512", "swx", .rounds_bfloat16 = true},
    {"tdpbf16ps", AMX(BFLOAT16, BFLOAT16, FLOAT32, 2, "amx-bf16"), .rounds_bfloat16 = true},
    {"bfmmla", DOT(MATRIX, BFLOAT16, BFLOAT16, FLOAT32, 4), 1, AARCH64, "bf16", 4, "llvm.aarch64.neon.bfmmla", "sxw"},
    {"vfma.f16", DOT(HALVES, FLOAT16, FLOAT16, FLOAT16, 1), 0.5, THUMB, "mve.fp", 4, "llvm.fma"},
    {"fmla.8h", DOT(HALVES, FLOAT16, FLOAT16, FLOAT16, 1), 0.5, AARCH64, "fullfp16", 4, "llvm.fma"},

    {"multiply-add", PLAIN(INT32), 3, X86},
    {"vpmaddwd", DOT(COLUMNS, INT16, INT16, INT32, 2), 2, X86, "sse2", 4, "llvm.x86.sse2.pmadd.wd", "xw"},
    {"vpmaddwd", DOT(COLUMNS, INT16, INT16, INT32, 2), 2, X86, "avx2", 8, "llvm.x86.avx2.pmadd.wd", "xw"},
    {"vpmaddwd", DOT(COLUMNS, INT16, INT16, INT32, 2), 2, X86, "avx512bw", 16, "llvm.x86.avx512.pmaddw.d.512", "xw"},
    {"vpdpwssd", DOT(COLUMNS, INT16, INT16, INT32, 2), 1, X86, "avxvnni", 8, "llvm.x86.avx512.vpdpwssd.256", "sXW"},
    {"vpdpwssd", DOT(COLUMNS, INT16, INT16, INT32, 2), 1, X86, "avx512vnni", 16, "llvm.x86.avx512.vpdpwssd.512", "sXW"},
    {"vpdpbusd", DOT(COLUMNS, UINT8, INT8, INT32, 4), 1, X86, "avxvnni", 8, "llvm.x86.avx512.vpdpbusd.256", "sXW"},
    {"vpdpbusd", DOT(COLUMNS, UINT8, INT8, INT32, 4), 1, X86, "avx512vnni", 16, "llvm.x86.avx512.vpdpbusd.512", "sXW"},
    {"tdpbssd", AMX(INT8, INT8, INT32, 4, "amx-int8")},
    {"tdpbusd", AMX(UINT8, INT8, INT32, 4, "amx-int8")},
    {"tdpbsud", AMX(INT8, UINT8, INT32, 4, "amx-int8")},
    {"tdpbuud", AMX(UINT8, UINT8, INT32, 4, "amx-int8")},

    {"multiply-add", PLAIN(INT32), 1, AARCH64 | THUMB | ARM},
    {"sdot", DOT(COLUMNS, INT8, INT8, INT32, 4), 1, AARCH64, "dotprod", 4, "llvm.aarch64.neon.sdot.v4i32.v16i8", "swx"},
    {"smmla", DOT(MATRIX, INT8, INT8, INT32, 8), 1, AARCH64, "i8mm", 4, "llvm.aarch64.neon.smmla.v4i32.v16i8", "sxw"},
    {"muls", DOT(BYTES, UINT8, INT8, INT32, 1), 0.75, THUMB, .intrinsic = "", .is_thumb1 = true},
    {"smlad", DOT(WORDS, INT16, INT16, INT32, 2), 1, THUMB, "dsp", 1, "llvm.arm.smlad", "XWs"},
    {"smlad", DOT(COLUMNS, INT16, INT16, INT32, 2), 1.25, THUMB, "dsp", 1, "llvm.arm.smlad", "XWs"},
    /* A vector of sums takes four of these. */
    {"vmladava", DOT(DEPTH, INT8, INT8, INT32, 16), 4, THUMB, "mve", 4, "llvm.arm.mve.vmldava.v16i8", "000sxw"},
    {"vmladava", DOT(DEPTH, INT16, INT16, INT32, 8), 4, THUMB, "mve", 4, "llvm.arm.mve.vmldava.v8i16", "000sxw"},

    {"multiply-add", PLAIN(INT32), 2, RISCV},

    {"multiply-add", PLAIN(INT32), 3, WASM},
    {"i32x4.dot_i16x8_s", DOT(COLUMNS, INT16, INT16, INT32, 2), 2, WASM, "simd128", 4, "llvm.wasm.dot", "xw"},
};
// clang-format on

const int multiply_add_count = COUNT(multiply_adds);
_Static_assert(COUNT(multiply_adds) <= 64, "a target has a bit for each row");

bool multiply_add_is_plain(const MultiplyAdd *instruction) {
    return !instruction->intrinsic;
}

bool target_has_multiply_add(const Target *target, int row) {
    return target->multiply_adds >> row & 1;
}

const MultiplyAdd *target_bfloat16_dot(const Target *target) {
    for (int row = 0; row < multiply_add_count; row++)
        if (target_has_multiply_add(target, row) && multiply_adds[row].source == DTYPE_BFLOAT16)
            return &multiply_adds[row];
    return NULL;
}

const MultiplyAdd *target_float16_sums(const Target *target) {
    for (int row = 0; row < multiply_add_count; row++)
        if (target_has_multiply_add(target, row) && multiply_adds[row].family == FAMILY_HALVES)
            return &multiply_adds[row];
    return NULL;
}

bool target_has_amx(const Target *target) {
    for (int row = 0; row < multiply_add_count; row++)
        if (multiply_adds[row].family == FAMILY_AMX && target_has_multiply_add(target, row)) return true;
    return false;
}

bool target_has_integer_dot(const Target *target) {
    for (int row = 0; row < multiply_add_count; row++)
        if (target_has_multiply_add(target, row) && multiply_adds[row].sum == DTYPE_INT32 &&
            multiply_adds[row].depth > 1)
            return true;
    return false;
}

const MultiplyAdd *target_int16_dot(const Target *target) {
    const MultiplyAdd *best = NULL;
    for (const MultiplyAdd *row = multiply_adds; row != multiply_adds + multiply_add_count; row++)
        if (target_has_multiply_add(target, (int)(row - multiply_adds)) && row->family == FAMILY_COLUMNS &&
            row->source == DTYPE_INT16 && (!best || row->cost < best->cost))
            best = row;
    return best;
}
