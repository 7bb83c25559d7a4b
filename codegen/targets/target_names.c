/* target_names.c - the tables of instruction sets, systems and CPUs. To support a new core, add its row.
 * A row holds only what LLVM cannot be asked: which instructions a CPU has is LLVM's knowledge, not repeated here. */
#include "codegen/targets/target_names.h"

#include <stdio.h>
#include <string.h>

/* Within an architecture, code for an earlier row runs on a later one, give or take optional units. */
static const InstructionSet instruction_sets[] = {
    {"x86_64", "amd64 x64", ARCHITECTURE_X86_64, 8, "x86-64", "linux-gnu"},
    {"aarch64", "arm64", ARCHITECTURE_AARCH64, 8, "generic", "linux-gnu"},
    {"arm", "thumb", ARCHITECTURE_THUMB, 4, NULL, "none-eabi"},
    {"thumbv6m", "armv6m", ARCHITECTURE_THUMB, 4, "cortex-m0", "none-eabi"},
    {"thumbv8m.base", "armv8m.base", ARCHITECTURE_THUMB, 4, "cortex-m23", "none-eabi"},
    {"thumbv7m", "armv7m", ARCHITECTURE_THUMB, 4, "cortex-m3", "none-eabi"},
    {"thumbv7em", "armv7em", ARCHITECTURE_THUMB, 4, "cortex-m4", "none-eabi"},
    {"thumbv8m.main", "armv8m.main", ARCHITECTURE_THUMB, 4, "cortex-m33+nodsp", "none-eabi"},
    {"thumbv8.1m.main", "armv8.1m.main", ARCHITECTURE_THUMB, 4, "cortex-m55+nomve+nodsp", "none-eabi"},
    {"armv4", "", ARCHITECTURE_ARM, 4, "strongarm", "none-eabi"},
    {"armv4t", "", ARCHITECTURE_ARM, 4, "arm7tdmi", "none-eabi"},
    {"armv5te", "armv5 armv5tel", ARCHITECTURE_ARM, 4, "arm926ej-s", "none-eabi"},
    {"armv6", "armv6l armv6k armv6kz", ARCHITECTURE_ARM, 4, "arm1136jf-s", "linux-gnueabihf"},
    {"armv7r", "thumbv7r armv8r", ARCHITECTURE_ARM, 4, "cortex-r4f", "none-eabi"},
    {"armv7a", "armv7 armv7l armv7hl armv7ve thumbv7 thumbv7a thumbv7neon armv8 armv8a armv8l", ARCHITECTURE_ARM, 4,
     "generic", "linux-gnueabihf"},
    {"riscv32", "", ARCHITECTURE_RISCV, 4, "generic-rv32", "unknown-elf"},
    {"riscv64", "", ARCHITECTURE_RISCV, 8, "generic-rv64", "linux-gnu"},
    {"wasm32", "wasm", ARCHITECTURE_WASM, 4, "generic", "unknown-unknown"},
};

enum {
    DESKTOP = 1 << ARCHITECTURE_X86_64 | 1 << ARCHITECTURE_AARCH64,
    UNIX = DESKTOP | 1 << ARCHITECTURE_RISCV | 1 << ARCHITECTURE_ARM,
    WASM = 1 << ARCHITECTURE_WASM
};

/* The first row that has a word of the triple decides. A word may go on, as with a version.
 * Both of Windows's toolchains get MinGW's kind of object. They call functions alike, and Microsoft's kind would refer
 * to _fltused, which only the C library defines. */
typedef struct {
    const char *words;
    System system;
    unsigned architectures; /* a bit for each */
    const char *for_llvm;
} SystemName;

static const SystemName systems[] = {
    {"emscripten", SYSTEM_WASM, WASM, "unknown-emscripten"},
    {"wasi", SYSTEM_WASM, WASM, "unknown-wasi"},
    {"unknown none", SYSTEM_WASM, WASM, "unknown-unknown"},
    {"gnux32 muslx32 gnu_ilp32", SYSTEM_LINUX, 0}, /* a 64-bit CPU with pointers of 32 bits */
    {"android", SYSTEM_LINUX, UNIX, "unknown-linux-android"},
    {"ohos", SYSTEM_LINUX, UNIX, "unknown-linux-ohos"},
    {"linux", SYSTEM_LINUX, UNIX, "unknown-linux-gnu"},
    {"freebsd kfreebsd", SYSTEM_BSD, UNIX, "unknown-freebsd-gnu"},
    {"netbsd", SYSTEM_BSD, UNIX, "unknown-netbsd-gnu"},
    {"openbsd", SYSTEM_BSD, UNIX, "unknown-openbsd-gnu"},
    {"macos", SYSTEM_APPLE, DESKTOP, "apple-macos"},
    {"darwin", SYSTEM_APPLE, DESKTOP, "apple-darwin"},
    {"ios", SYSTEM_APPLE, DESKTOP, "apple-ios"},
    {"windows mingw32 win32", SYSTEM_WINDOWS, DESKTOP, "pc-windows-gnu"},
};

/* After the names, each row has the multiply-adds that can start in a cycle, their latency, and the two data caches in
 * kilobytes. Intel's vdpbf16ps does no more products in a cycle than its float32 multiply-adds, so no Intel row has
 * CPU_FAST_DOT.
 * The other names are GCC's for cores and architectures that the row serves for. Each is followed by the suffixes that
 * make up the difference, and the row's own name may be among them to get some. */
static const Cpu cpus[] = {
    {"x86-64",
     "x86_64 k8 opteron athlon64 athlon-fx nocona+sse3 k8-sse3+sse3 opteron-sse3+sse3 athlon64-sse3+sse3 eden-x2+sse3 "
     "amdfam10+sse3+lzcnt barcelona+sse3+lzcnt btver1+ssse3+lzcnt",
     "x86_64", 1, 4, 32, 256},
    {"x86-64-v2", "lujiazui", "x86_64", 1, 4, 32, 256},
    {"x86-64-v3", "knl knm yongfeng shijidadao", "x86_64", 2, 4, 32, 256},
    {"x86-64-v4", "", "x86_64", 2, 4, 32, 1024},
    {"core2",
     "bonnell atom nano nano-1000 nano-2000 penryn+sse4.1 nano-3000+sse4.1 nano-x2+sse4.1 nano-x4+sse4.1 "
     "eden-x4+sse4.1",
     "x86_64", 1, 4, 32, 1024},
    {"nehalem", "corei7", "x86_64", 1, 4, 32, 256},
    {"westmere", "", "x86_64", 1, 4, 32, 256},
    {"sandybridge", "corei7-avx", "x86_64", 1, 4, 32, 256},
    {"ivybridge", "core-avx-i", "x86_64", 1, 4, 32, 256},
    {"haswell", "core-avx2", "x86_64", 2, 5, 32, 256},
    {"broadwell", "", "x86_64", 2, 5, 32, 256},
    {"skylake", "", "x86_64", 2, 4, 32, 256},
    {"alderlake", "", "x86_64", 2, 4, 48, 1280},
    {"raptorlake", "", "x86_64", 2, 4, 48, 2048},
    {"meteorlake", "", "x86_64", 2, 4, 48, 2048},
    {"arrowlake", "arrowlake-s", "x86_64", 2, 4, 48, 3072},
    {"lunarlake", "pantherlake", "x86_64", 2, 4, 48, 2560},
    {"silvermont", "slm", "x86_64", 1, 4, 24, 512},
    {"goldmont", "goldmont-plus", "x86_64", 1, 4, 24, 512},
    {"tremont", "", "x86_64", 1, 4, 32, 512},
    {"gracemont", "", "x86_64", 1, 6, 32, 512},
    {"sierraforest", "grandridge clearwaterforest", "x86_64", 1, 6, 32, 1024},
    {"icelake-client", "cannonlake+noavx512vnni", "x86_64", 1, 4, 48, 512},
    {"rocketlake", "", "x86_64", 1, 4, 48, 512},
    {"tigerlake", "", "x86_64", 1, 4, 48, 1280},
    {"skylake-avx512", "skx", "x86_64", 2, 4, 32, 1024},
    {"cascadelake", "", "x86_64", 2, 4, 32, 1024},
    {"cooperlake", "", "x86_64", 2, 4, 32, 1024},
    {"icelake-server", "", "x86_64", 2, 4, 48, 1280},
    {"sapphirerapids", "", "x86_64", 2, 4, 48, 2048},
    {"emeraldrapids", "", "x86_64", 2, 4, 48, 2048},
    {"graniterapids", "graniterapids-d diamondrapids", "x86_64", 2, 4, 48, 2048},
    {"bdver1", "", "x86_64", 1, 6, 16, 1024},
    {"bdver2", "", "x86_64", 1, 5, 16, 1024},
    {"bdver3", "", "x86_64", 1, 5, 16, 1024},
    {"bdver4", "", "x86_64", 1, 5, 32, 512},
    {"btver2", "", "x86_64", 1, 4, 32, 512},
    {"znver1", "", "x86_64", 1, 5, 32, 512},
    {"znver2", "", "x86_64", 2, 5, 32, 512},
    {"znver3", "", "x86_64", 2, 4, 32, 512},
    {"znver4", "", "x86_64", 1, 4, 32, 1024, CPU_FAST_DOT},
    {"znver5", "", "x86_64", 2, 4, 48, 1024, CPU_FAST_DOT},

    {"generic",
     "armv8-a armv8.1-a armv8.2-a armv8.3-a armv8.4-a+dotprod armv8.5-a+dotprod armv8.6-a+v8.6a+dotprod "
     "armv8.7-a+v8.6a+dotprod armv8.8-a+v8.6a+dotprod armv8.9-a+v8.6a+dotprod armv9-a+dotprod+fp16 "
     "armv9.1-a+v8.6a+dotprod+fp16 armv9.2-a+v8.6a+dotprod+fp16 armv9.3-a+v8.6a+dotprod+fp16 "
     "armv9.4-a+v8.6a+dotprod+fp16 armv9.5-a+v8.6a+dotprod+fp16 generic-armv8-a generic-armv9-a+dotprod+fp16 "
     "armv8-r+dotprod cortex-r82+dotprod cortex-r82ae+dotprod emag xgene1 falkor qdf24xx phecda exynos-m1 "
     "saphira+dotprod carmel+fp16 octeontx2 octeontx2t98 octeontx2t96 octeontx2t93 octeontx2f95 octeontx2f95n "
     "octeontx2f95mm",
     "aarch64", 2, 4, 32, 512},
    {"cortex-a35", "cortex-a34", "aarch64", 1, 8, 32, 128},
    {"cortex-a53", "", "aarch64", 1, 8, 32, 128},
    {"cortex-a55", "cortex-a65 cortex-a65ae neoverse-e1", "aarch64", 1, 4, 32, 128},
    {"cortex-a510", "", "aarch64", 1, 4, 32, 128},
    {"cortex-a520", "cortex-a520ae", "aarch64", 1, 4, 32, 128},
    {"cortex-a57", "cortex-a57.cortex-a53", "aarch64", 1, 9, 32, 512},
    {"cortex-a72", "cortex-a72.cortex-a53", "aarch64", 1, 7, 32, 512},
    {"cortex-a73", "cortex-a73.cortex-a35 cortex-a73.cortex-a53", "aarch64", 1, 7, 64, 512},
    {"cortex-a75", "cortex-a75.cortex-a55", "aarch64", 1, 5, 64, 256},
    {"cortex-a76", "cortex-a76ae cortex-a76.cortex-a55", "aarch64", 2, 4, 64, 512},
    {"cortex-a77", "", "aarch64", 2, 4, 64, 512},
    {"cortex-a78", "cortex-a78ae cortex-a78c", "aarch64", 2, 4, 64, 512},
    {"cortex-a710", "", "aarch64", 2, 4, 64, 512, CPU_FAST_DOT},
    {"cortex-a715", "", "aarch64", 2, 4, 64, 512, CPU_FAST_DOT},
    {"cortex-a720", "cortex-a720ae cortex-a725", "aarch64", 2, 4, 64, 512, CPU_FAST_DOT},
    {"cortex-x1", "cortex-x1c", "aarch64", 4, 4, 64, 1024},
    {"cortex-x2", "", "aarch64", 4, 4, 64, 1024, CPU_FAST_DOT},
    {"cortex-x3", "", "aarch64", 4, 4, 64, 1024, CPU_FAST_DOT},
    {"cortex-x4", "cortex-x925", "aarch64", 4, 4, 64, 2048, CPU_FAST_DOT},
    {"neoverse-n1", "ares", "aarch64", 2, 4, 64, 1024},
    {"neoverse-n2", "cobalt-100", "aarch64", 2, 4, 64, 1024, CPU_FAST_DOT},
    {"neoverse-n3", "", "aarch64", 2, 4, 64, 1024, CPU_FAST_DOT},
    {"neoverse-v1", "zeus neoverse-512tvb", "aarch64", 4, 4, 64, 1024, CPU_FAST_DOT},
    {"neoverse-v2", "grace demeter", "aarch64", 4, 4, 64, 1024, CPU_FAST_DOT},
    {"neoverse-v3", "neoverse-v3ae", "aarch64", 4, 4, 64, 2048, CPU_FAST_DOT},
    {"a64fx", "", "aarch64", 2, 9, 64, 512},
    {"thunderx", "thunderxt88 thunderxt88p1 thunderxt81 thunderxt83 octeontx octeontx81 octeontx83", "aarch64", 1, 8,
     32, 256},
    {"thunderx2t99", "thunderx2t99p1 vulcan thunderx3t110", "aarch64", 2, 6, 32, 256},
    {"tsv110", "", "aarch64", 2, 5, 64, 512},
    {"ampere1", "ampere1a ampere1b", "aarch64", 2, 5, 64, 2048},
    {"oryon-1", "", "aarch64", 4, 4, 96, 2048},
    {"apple-m1", "apple-a14", "aarch64", 4, 4, 128, 2048},
    {"apple-m2", "apple-a15", "aarch64", 4, 4, 128, 2048},
    {"apple-m3", "apple-a16 apple-a17 apple-m4", "aarch64", 4, 4, 128, 2048},

    {"cortex-m0", "cortex-m0.small-multiply armv6-m armv6s-m", "thumbv6m", 1, 1},
    {"cortex-m0plus", "cortex-m0plus.small-multiply", "thumbv6m", 1, 1},
    {"cortex-m1", "cortex-m1.small-multiply", "thumbv6m", 1, 1},
    {"cortex-m23", "armv8-m.base", "thumbv8m.base", 1, 1},
    {"cortex-m3", "armv7-m", "thumbv7m", 1, 1},
    {"cortex-m4", "cortex-m4f armv7e-m", "thumbv7em", 1, 1, .trait = CPU_SLOW_FUSING},
    {"cortex-m7", "", "thumbv7em", 1, 1},
    {"cortex-m33", "armv8-m.main+nodsp star-mc1", "thumbv8m.main", 1, 1, .trait = CPU_SLOW_FUSING},
    {"cortex-m35p", "", "thumbv8m.main", 1, 1, .trait = CPU_SLOW_FUSING},
    {"cortex-m52", "", "thumbv8.1m.main", 1, 1},
    {"cortex-m55", "armv8.1-m.main+nomve+nodsp", "thumbv8.1m.main", 1, 1},
    {"cortex-m85", "", "thumbv8.1m.main", 1, 1},

    {"strongarm", "armv4 arm8 arm810 strongarm110 fa526 fa626", "armv4", 1, 1},
    {"arm7tdmi",
     "armv4t armv5t arm7tdmi-s arm710t arm720t arm740t arm9 arm9tdmi arm920t arm920 arm922t arm940t ep9312 arm10tdmi "
     "arm1020t",
     "armv4t", 1, 1},
    {"arm926ej-s",
     "armv5te+fp armv5tej+fp arm9e arm946e-s arm966e-s arm968e-s arm10e arm1020e arm1022e arm1026ej-s xscale iwmmxt "
     "iwmmxt2 fa606te fa626te fmp626 fa726te",
     "armv5te", 1, 1},
    {"arm1136j-s", "arm1176jz-s arm1156t2-s mpcorenovfp", "armv6", 1, 1},
    {"arm1136jf-s", "armv6 armv6j armv6k armv6z armv6kz armv6zk armv6t2 arm1156t2f-s mpcore", "armv6", 1, 8, 16, 128},
    {"arm1176jzf-s", "", "armv6", 1, 8, 16, 128},
    {"cortex-r4", "", "armv7r", 1, 1},
    {"cortex-r4f", "armv7-r", "armv7r", 1, 1},
    {"cortex-r5", "", "armv7r", 1, 1},
    {"cortex-r7", "cortex-r8", "armv7r", 1, 1},
    {"cortex-r52", "cortex-r52plus armv8-r+nosimd", "armv7r", 1, 1},
    /* Whether Armv7-A has NEON depends on how LLVM was packaged, so every name says. */
    {"generic",
     "generic+simd armv7+nosimd armv7-a+nosimd generic-armv7-a+nosimd marvell-pj4+nosimd armv7ve+nosimd+vfpv4+idiv",
     "armv7a", 1, 8, 32, 256},
    {"cortex-a5", "cortex-a5+simd", "armv7a", 1, 4, 32, 128},
    {"cortex-a7", "cortex-a7+simd", "armv7a", 1, 4, 32, 256},
    {"cortex-a8", "cortex-a8+simd", "armv7a", 1, 5, 32, 256},
    {"cortex-a9", "cortex-a9+simd", "armv7a", 1, 5, 32, 256},
    {"cortex-a15", "cortex-a15+simd cortex-a15.cortex-a7+simd", "armv7a", 1, 8, 32, 512},
    {"cortex-a17", "cortex-a17+simd cortex-a12+simd cortex-a17.cortex-a7+simd", "armv7a", 1, 8, 32, 512},
    /* These cores of 64 bits also run 32-bit code. A triple must ask for that, as their rows above come first. */
    {"cortex-a32", "cortex-a35", "armv7a", 1, 8, 32, 128},
    {"cortex-a53",
     "armv8-a armv8.1-a armv8.2-a armv8.3-a armv8.4-a armv8.5-a armv8.6-a armv8.7-a armv8.8-a armv8.9-a armv9-a "
     "cortex-a55",
     "armv7a", 1, 8, 32, 128},
    {"cortex-a72",
     "cortex-a57 cortex-a73 exynos-m1 xgene1 cortex-a57.cortex-a53 cortex-a72.cortex-a53 cortex-a73.cortex-a35 "
     "cortex-a73.cortex-a53",
     "armv7a", 1, 7, 32, 512},
    {"cortex-a76",
     "cortex-a75 cortex-a76ae cortex-a77 cortex-a78 cortex-a78ae cortex-a78c cortex-a710 cortex-x1 cortex-x1c "
     "neoverse-n1 neoverse-n2 neoverse-v1 cortex-a75.cortex-a55 cortex-a76.cortex-a55",
     "armv7a", 2, 4, 64, 512},

    {"generic-rv32", "rv32", "riscv32", 1, 1},
    {"sifive-e20", "", "riscv32", 1, 1},
    {"sifive-e21", "", "riscv32", 1, 1},
    {"sifive-e24", "", "riscv32", 1, 1},
    {"sifive-e31", "", "riscv32", 1, 1},
    {"sifive-e34", "", "riscv32", 1, 1},
    {"sifive-e76", "", "riscv32", 1, 1},
    {"generic-rv64",
     "rv64 sifive-s21+i+m+a+c sifive-s51+i+m+a+c thead-c906+g+c rva20u64+g+c rva22u64+g+c+b+zfhmin sifive-p450+g+c+b "
     "xiangshan-nanhu+g+c+b rva23u64+g+c+b+v+zfhmin+zvfhmin+zfa+zicond",
     "riscv64", 1, 5, 32, 512},
    {"sifive-u54", "sifive-s54", "riscv64", 1, 5, 32, 512},
    {"sifive-u74", "sifive-s76", "riscv64", 1, 5, 32, 512},
    {"sifive-p670", "", "riscv64", 2, 4, 64, 256},
    {"sifive-x280", "", "riscv64", 1, 8, 32, 256},
    {"spacemit-x60", "", "riscv64", 1, 4, 32, 512},

    /* WebAssembly runs on whatever the engine does, so these figures are those of an ordinary laptop. */
    {"generic", "generic+simd128+nontrapping-fptoint", "wasm32", 2, 4, 32, 512},
    {"mvp", "", "wasm32", 2, 4, 32, 512},
    {"bleeding-edge", "", "wasm32", 2, 4, 32, 512},
};

const char *word_in(const char *words, const char *name) {
    size_t length = strlen(name);
    if (!length || strpbrk(name, " +")) return NULL;
    for (const char *at = words; (at = strstr(at, name)); at++)
        if ((at == words || at[-1] == ' ') && strchr(" +", at[length])) return at + length;
    return NULL;
}

const InstructionSet *instruction_set_named(const char *name, Suggestion *suggestion) {
    for (const InstructionSet *set = instruction_sets; set < instruction_sets + COUNT(instruction_sets); set++) {
        if (strcmp(set->name, name) == 0 || word_in(set->aliases, name)) return set;
        if (suggestion) suggestion_offer(suggestion, set->name);
    }
    return NULL;
}

/* Whether a part of the text, between hyphens, starts with one of the words. */
static bool has_part(const char *text, const char *words) {
    for (const char *word = words; *word; word += strspn(word, " ")) {
        size_t length = strcspn(word, " ");
        for (const char *at = text; *at; at++)
            if ((at == text || at[-1] == '-') && strncmp(at, word, length) == 0) return true;
        word += length;
    }
    return false;
}

/* NULL for bare metal. WebAssembly's words mean nothing on another architecture. */
static const SystemName *system_row(const char *text, Architecture architecture) {
    for (const SystemName *row = systems; row < systems + COUNT(systems); row++)
        if (has_part(text, row->words) && (row->system != SYSTEM_WASM || architecture == ARCHITECTURE_WASM)) return row;
    return NULL;
}

bool system_named(const char *text, Architecture architecture, System *system) {
    const SystemName *row = system_row(text, architecture);
    *system = row ? row->system : SYSTEM_NONE;
    if (row) return row->architectures >> architecture & 1;
    const char *last = strrchr(text, '-') ? strrchr(text, '-') + 1 : text;
    return architecture != ARCHITECTURE_WASM && word_in("none elf eabi eabihf", last);
}

/* Apple's linker warns of an object that states no version of the system. It refuses one for an iPhone in a program for
 * the simulator or for Mac Catalyst ("macabi"), which are all that iOS means on x86-64. */
static void spell_apple(const Target *target, const char *text, const char *name, char *spelling, size_t room) {
    bool is_ios = has_part(text, "ios"),
         is_simulated = has_part(text, "sim") || target->architecture == ARCHITECTURE_X86_64;
    const char *kind = !is_ios ? "" : has_part(text, "macabi") ? "-macabi" : is_simulated ? "-simulator" : "";
    const char *version = strpbrk(text, "123456789");
    if (version)
        (void)snprintf(spelling, room, "%s%.*s%s", name, (int)strspn(version, "0123456789."), version, kind);
    else
        (void)snprintf(spelling, room, "apple-%s%s",
                       !is_ios                    ? "macos10.13"
                       : has_part(text, "macabi") ? "ios14"
                                                  : "ios12",
                       kind);
}

Triple triple_for_llvm(const Target *target) {
    Triple triple;
    const char *text = strchr(target->triple, '-') + 1;
    size_t first =
        (size_t)snprintf(triple.text, sizeof triple.text, "%.*s", (int)(text - target->triple), target->triple);
    const SystemName *row = system_row(text, target->architecture);
    bool is_arm32 = target->architecture == ARCHITECTURE_THUMB || target->architecture == ARCHITECTURE_ARM;
    const char *abi = !is_arm32 ? (row ? "" : "elf") : strstr(text, "eabihf") ? "eabihf" : "eabi";
    if (row && row->system == SYSTEM_APPLE)
        spell_apple(target, text, row->for_llvm, triple.text + first, sizeof triple.text - first);
    else
        (void)snprintf(triple.text + first, sizeof triple.text - first, "%s%s", row ? row->for_llvm : "unknown-none-",
                       abi);
    return triple;
}

bool instruction_set_admits(const InstructionSet *asked, const InstructionSet *set) {
    if (!asked->baseline) return set->architecture == ARCHITECTURE_THUMB || set->architecture == ARCHITECTURE_ARM;
    return asked->architecture == set->architecture && (set->architecture != ARCHITECTURE_THUMB || asked <= set);
}

NamedCpu cpu_named(Context *context, const char *name, const InstructionSet *asked, Suggestion *suggestion) {
    NamedCpu first = {0};
    for (const Cpu *cpu = cpus; cpu < cpus + COUNT(cpus); cpu++) {
        const char *suffixes = word_in(cpu->aliases, name);
        if (suggestion) suggestion_offer(suggestion, cpu->name);
        if (!suffixes && strcmp(cpu->name, name) != 0) continue;
        NamedCpu named = {cpu, suffixes ? arena_string(context, suffixes, strcspn(suffixes, " ")) : ""};
        if (!asked || instruction_set_admits(asked, instruction_set_named(cpu->instruction_set, NULL))) return named;
        if (!first.cpu) first = named;
    }
    return first;
}
