/* target_test.c - what the user's words for a machine resolve to. */
#include "codegen/targets/target.h"

#include "codegen/targets/multiply_add.h"
#include "codegen/targets/target_names.h"
#include "tests/unit.h"

static const struct {
    TargetRequest request;
    const char *want;
} machines[] = {
    {{"x86_64-linux-gnu"}, "x86-64 (x86_64-linux-gnu): 4 x 16 fpu"},
    {{.cpu = "haswell"}, "haswell (x86_64-linux-gnu): 8 x 16 fpu fma half"},
    {{.cpu = "haswell", .features = "-avx"}, "haswell (x86_64-linux-gnu): 4 x 16 fpu"},
    {{.cpu = "haswell", .features = "+avx512f"}, "haswell (x86_64-linux-gnu): 16 x 32 fpu fma half"},
    {{.cpu = "sapphirerapids"}, "sapphirerapids (x86_64-linux-gnu): 16 x 32 fpu fma half dot"},
    {{.cpu = "ZNVER5"}, "znver5 (x86_64-linux-gnu): 16 x 32 fpu fma half dot"},
    {{.cpu = "znver4", .features = "-avx512bf16"}, "znver4 (x86_64-linux-gnu): 16 x 32 fpu fma half"},
    {{.cpu = "znver4", .reproducible = true}, "znver4 (x86_64-linux-gnu): 16 x 32 fpu half"},
    {{.cpu = "haswell", .imitate = "znver5"}, "haswell (x86_64-linux-gnu) imitating znver5: 16 x 32 fpu fma half dot"},
    {{"arm64-linux-gnu"}, "generic (aarch64-linux-gnu): 4 x 32 fpu fma half"},
    {{.cpu = "neoverse-n2"}, "neoverse-n2 (aarch64-linux-gnu): 4 x 32 fpu fma half dot"},
    {{.cpu = "cortex-a72+nosimd"}, "cortex-a72 (aarch64-linux-gnu): 1 x 32 fpu fma half"},
    {{.cpu = "cortex-m0+"}, "cortex-m0 (thumbv6m-none-eabi): 1 x 8"},
    {{.cpu = "cortex-m4"}, "cortex-m4 (thumbv7em-none-eabihf): 1 x 32 fpu half"},
    {{"arm-none-eabi", "cortex-m4"}, "cortex-m4 (thumbv7em-none-eabi): 1 x 32 fpu half"},
    {{"arm-none-eabi", "cortex-m7", .float_abi = "hard"}, "cortex-m7 (thumbv7em-none-eabihf): 1 x 32 fpu fma half"},
    {{.cpu = "cortex-m4", .float_abi = "soft"}, "cortex-m4 (thumbv7em-none-eabi): 1 x 8"},
    {{.cpu = "cortex-m33+nofp"}, "cortex-m33 (thumbv8m.main-none-eabi): 1 x 8"},
    {{"thumbv7em-none-eabi"}, "cortex-m4 (thumbv7em-none-eabi): 1 x 8"},
    {{"thumbv7em-none-eabihf"}, "cortex-m4 (thumbv7em-none-eabihf): 1 x 32 fpu half"},
    {{"thumbv8.1m.main-none-eabihf"}, "cortex-m55 (thumbv8.1m.main-none-eabihf): 1 x 32 fpu fma half"},
    {{"thumbv8m.main-none-eabihf", "cortex-m85"},
     "cortex-m85 (thumbv8.1m.main-none-eabihf): 4 x 8 fpu fma half helium"},
    {{.cpu = "cortex-m55+nomve"}, "cortex-m55 (thumbv8.1m.main-none-eabihf): 1 x 32 fpu fma half"},
    {{.cpu = "cortex-m55", .features = "-mve.fp"}, "cortex-m55 (thumbv8.1m.main-none-eabihf): 1 x 32 fpu fma half"},
    {{.cpu = "cortex-m55", .reproducible = true}, "cortex-m55 (thumbv8.1m.main-none-eabihf): 1 x 32 fpu half"},
    {{"riscv32-unknown-elf"}, "generic-rv32 (riscv32-unknown-elf, ilp32): 1 x 12"},
    {{"riscv32-unknown-elf", .features = "+m,+f"}, "generic-rv32 (riscv32-unknown-elf, ilp32f): 1 x 32 fpu fma"},
    {{"riscv64-unknown-elf", "rv32imafc_zfh", .float_abi = "softfp"},
     "generic-rv32 (riscv32-unknown-elf, ilp32): 1 x 32 fpu fma half"},
    {{.cpu = "rv32imac_zcmp"}, "generic-rv32 (riscv32-unknown-elf, ilp32): 1 x 12"},
    {{"riscv64-linux-gnu", .features = "+v"}, "generic-rv64 (riscv64-linux-gnu, lp64d): 4 x 32 fpu fma"},
    {{.cpu = "rv32imac_zba_zbb_zbs_zbkb_xesppie"}, "generic-rv32 (riscv32-unknown-elf, ilp32): 1 x 12"},
    {{.cpu = "rv32i2p1_m2p0f2p2_zicsr2p0_zfhmin1p0"},
     "generic-rv32 (riscv32-unknown-elf, ilp32f): 1 x 32 fpu fma half"},
    {{.cpu = "rv32ec"}, "generic-rv32 (riscv32-unknown-elf, ilp32e): 1 x 6"},
    {{.cpu = "rv64imac"}, "generic-rv64 (riscv64-unknown-elf, lp64): 1 x 12"},
    {{.cpu = "rv64imac", .features = "+f,+D"}, "generic-rv64 (riscv64-linux-gnu, lp64d): 1 x 32 fpu fma"},
    {{.cpu = "rv64gcv0p7_zfh"}, "generic-rv64 (riscv64-linux-gnu, lp64d): 1 x 32 fpu fma half"},
    {{.cpu = "rv64gcv_zvl1024b1p0"}, "generic-rv64 (riscv64-linux-gnu, lp64d): 16 x 32 fpu fma"},
    {{.cpu = "rv32imafdcv", .features = "-zve32x"}, "generic-rv32 (riscv32-unknown-elf, ilp32d): 1 x 32 fpu fma"},
    {{.cpu = "rv32imafc_zve32f_zvl128b"}, "generic-rv32 (riscv32-unknown-elf, ilp32f): 4 x 32 fpu fma"},
    {{.cpu = "rv32imafc_zve32f"}, "generic-rv32 (riscv32-unknown-elf, ilp32f): 1 x 32 fpu fma"},
    {{.cpu = "armv9.2-a+sve2-aes+nomemtag"}, "generic (aarch64-linux-gnu): 4 x 32 fpu fma half"},
    {{.cpu = "armv7e-m"}, "cortex-m4 (thumbv7em-none-eabi): 1 x 8"},
    {{.cpu = "armv7e-m+fp"}, "cortex-m4 (thumbv7em-none-eabihf): 1 x 32 fpu half"},
    {{.cpu = "cortex-a7"}, "cortex-a7 (armv7a-linux-gnueabihf): 4 x 15 fpu fma half"},
    {{.cpu = "cortex-a7", .reproducible = true}, "cortex-a7 (armv7a-linux-gnueabihf): 1 x 32 fpu half"},
    {{.cpu = "cortex-a9+nofp"}, "cortex-a9 (armv7a-linux-gnueabi): 1 x 8"},
    {{"arm-linux-gnueabihf"}, "generic (armv7a-linux-gnueabihf): 4 x 15 fpu"},
    {{"arm-linux-gnueabi"}, "arm926ej-s (armv5te-linux-gnueabi): 1 x 8"},
    {{"arm-linux-gnueabi", "cortex-a7"}, "cortex-a7 (armv7a-linux-gnueabi): 4 x 15 fpu fma half"},
    {{"arm-linux-gnueabihf", "armv7-a+fp"}, "generic (armv7a-linux-gnueabihf): 1 x 32 fpu"},
    {{"arm-linux-gnueabihf", "cortex-a53"}, "cortex-a53 (armv7a-linux-gnueabihf): 4 x 15 fpu fma half"},
    {{"armv7a-linux-androideabi21"}, "generic (armv7a-linux-androideabi21): 4 x 15 fpu"},
    {{"arm-none-eabi", "cortex-a9"}, "cortex-a9 (armv7a-none-eabi): 4 x 15 fpu half"},
    {{"wasm32"}, "generic (wasm32-unknown-unknown): 4 x 14 fpu"},
    {{"WASM"}, "generic (wasm32-unknown-unknown): 4 x 14 fpu"},
    {{"wasm32-wasip1", .features = "-simd128"}, "generic (wasm32-wasip1): 1 x 14 fpu"},
    {{"wasm32-unknown-emscripten", .features = "relaxed-simd"}, "generic (wasm32-unknown-emscripten): 4 x 14 fpu fma"},
    {{"arm64-apple-darwin"}, "apple-m1 (aarch64-apple-darwin): 4 x 32 fpu fma half"},
    {{"x86_64-w64-mingw32", "haswell"}, "haswell (x86_64-w64-mingw32): 8 x 16 fpu fma half"},

    {{.cpu = "cortex-m44"}, "error: unknown CPU 'cortex-m44'; did you mean 'cortex-m4'?"},
    {{.cpu = "help"}, "error: unknown CPU 'help'"},
    {{"aarch46-linux-gnu"}, "error: unknown target 'aarch46-linux-gnu'; did you mean 'aarch64-linux-gnu'?"},
    {{"riscv64-pc-windows-msvc"}, "error: unsupported target 'riscv64-pc-windows-msvc'"},
    {{"x86_64-linux-gnux32"}, "error: unsupported target"},
    {{"aarch64-linux-gnu_ilp32"}, "error: unsupported target"},
    {{"RV64GCV"}, "error: 'RV64GCV' is a CPU, not a target; give it to --cpu"},
    {{"apple-m1"}, "error: 'apple-m1' is a CPU"},
    {{.cpu = "wasm32"}, "error: 'wasm32' is a target, not a CPU; give it to --target"},
    {{.cpu = "arm64-apple-macos"}, "error: 'arm64-apple-macos' is a target"},
    {{.cpu = "armv7-b"}, "error: unknown CPU 'armv7-b'"},
    {{"wasm32-linux"}, "error: unsupported target"},
    {{"armv7-linux"}, "error: unsupported target"},
    {{"arm-linux-gnueabihf", "cortex-m4"}, "error: CPU 'cortex-m4' belongs to thumbv7em"},
    {{.cpu = "arm1176jzf-s+neon"}, "error: NEON needs Armv7"},
    {{.cpu = "rv32imac_zbq"}, "error: unknown feature 'zbq'"},
    {{"riscv64-linux-gnu", "rv64ec"}, "error: the base E is only for bare metal"},
    {{"arm-none-eabi"}, "error: target 'arm-none-eabi' needs a --cpu"},
    {{"x86_64-linux-gnu", "cortex-m4"}, "error: CPU 'cortex-m4' belongs to thumbv7em"},
    {{"thumbv7em-none-eabi", "cortex-m0"}, "error: CPU 'cortex-m0' belongs to thumbv6m"},
    {{.cpu = "haswell", .features = "+avx22"}, "error: unknown feature 'avx22'; did you mean 'avx2'?"},
    {{.cpu = "haswell", .features = "-sse2"}, "has no FPU"},
    {{.cpu = "haswell", .float_abi = "soft"}, "error: x86_64 has only the hard float ABI"},
    {{.cpu = "cortex-m0", .float_abi = "hard"}, "has no FPU"},
    {{.cpu = "cortex-m4", .features = "+mve.fp"}, "error: Helium needs"},
    {{.cpu = "cortex-m33", .features = "+mve"}, "error: Helium needs"},
    {{.cpu = "cortex-m7", .features = "+lob"}, "error: the feature lob needs"},
    {{.cpu = "cortex-m0", .features = "+cdecp0"}, "error: a custom coprocessor needs"},
    {{.cpu = "cortex-m23", .features = "+dsp"}, "error: the feature dsp needs"},
    {{.cpu = "rv64gc_zvl256b"}, "error: the feature zvl256b needs a vector extension"},
    {{.cpu = "rv32gc_zcmp"}, "error: the feature zcmp cannot go with both c and d"},
    {{.cpu = "rv64gc_zcf"}, "error: the feature zcf is only for 32-bit RISC-V"},
    {{.cpu = "cortex-m0+fp"}, "error: cortex-m0 cannot have an FPU"},
    {{.cpu = "cortex-m4", .float_abi = "firm"}, "error: unknown float ABI 'firm'"},
};

START_TEST(resolves) {
    Context *context = test_context();
    const Target *target = target_resolve(context, &machines[_i].request);
    if (!target) {
        ck_assert_contains(test_diagnostics(context), machines[_i].want);
        return;
    }
    ck_assert_str_eq(arena_format(context, "%s: %d x %d%s%s%s%s%s", target->description, target->lanes,
                                  target->registers, target->has_fpu ? " fpu" : "",
                                  target->fused_multiply_add ? " fma" : "", target->converts_float16 ? " half" : "",
                                  target_bfloat16_dot(target) ? " dot" : "", target->has_helium ? " helium" : ""),
                     machines[_i].want);
}
END_TEST

static const char *const spellings[][2] = {
    {"x86_64-linux-macho", "x86_64-unknown-linux-gnu"},
    {"wasm32-wasi-elf", "wasm32-unknown-wasi"},
    {"riscv32-esp-elf", "riscv32-unknown-none-elf"},
    {"thumbv7em-none-eabihf", "thumbv7em-unknown-none-eabihf"},
    {"armv7l-linux-musleabihf", "armv7a-unknown-linux-gnueabihf"},
    {"aarch64-linux-android24", "aarch64-unknown-linux-android"},
    {"x86_64-pc-windows-msvc", "x86_64-pc-windows-gnu"},
    {"x86_64-apple-darwin", "x86_64-apple-macos10.13"},
    {"arm64-apple-darwin23.1.0", "aarch64-apple-darwin23.1.0"},
    {"aarch64-macos.13-none", "aarch64-apple-macos13"},
    {"aarch64-apple-ios", "aarch64-apple-ios12"},
    {"aarch64-apple-ios-sim", "aarch64-apple-ios12-simulator"},
    {"x86_64-apple-ios15.2", "x86_64-apple-ios15.2-simulator"},
    {"arm64-apple-ios-macabi", "aarch64-apple-ios14-macabi"},
};

START_TEST(gives_llvm_only_known_words) {
    const Target *target = target_resolve(test_context(), &(TargetRequest){spellings[_i][0]});
    Triple triple = triple_for_llvm(target);
    ck_assert_str_eq(triple.text, spellings[_i][1]);
}
END_TEST

START_TEST(knows_what_runs_here) {
    Context *context = test_context();
    const Target *host = target_resolve(context, &(TargetRequest){0});
    ck_assert(target_runs_here(context, host));
    ck_assert(target_runs_here(context, target_resolve(context, &(TargetRequest){.triple = host->triple})));
    ck_assert(!target_runs_here(context, target_resolve(context, &(TargetRequest){.cpu = "cortex-m4"})));
    ck_assert(!target_runs_here(context, target_resolve(context, &(TargetRequest){"x86_64-pc-windows-msvc"})));
    ck_assert(target_runs_here(context, target_resolve(context, &(TargetRequest){.cpu = "x86-64-v4"})) ==
              (host->lanes == 16));
}
END_TEST

void add_tests(TCase *tests) {
    ADD_ROWS(tests, resolves, machines);
    ADD_ROWS(tests, gives_llvm_only_known_words, spellings);
    tcase_add_test(tests, knows_what_runs_here);
}
