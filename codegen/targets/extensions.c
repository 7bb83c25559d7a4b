/* extensions.c - the table of extensions, and how a program without libc asks for each. */
#include "codegen/targets/extensions.h"

#include <assert.h>
#include <string.h>

#include "codegen/emit/machine.h"
#include "support/text.h"

#define BIT(index) (UINT64_C(1) << (index))

enum { LINUX = 1 << SYSTEM_LINUX, BSD = 1 << SYSTEM_BSD, WINDOWS = 1 << SYSTEM_WINDOWS };

/* x86's cpuid answers numbered questions, called leaves. Asked for one past its last, it gives the answer to another,
 * so the query for leaf 7 first asks whether that exists. */
#define CPUID(leaf) "movl $$" #leaf ", %eax\nxorl %ecx, %ecx\ncpuid"
#define CPUID_7(subleaf)                                                                                               \
    CPUID(0)                                                                                                           \
    "\ncmpl $$7, %eax\nmovl $$0, %eax\nmovl $$0, %ebx\nmovl $$0, %ecx\nmovl $$0, %edx\njb 1f\n"                        \
    "movl $$7, %eax\nmovl $$" #subleaf ", %ecx\ncpuid\n1:"
#define IN_EAX "=&{rax},r,~{rbx},~{rcx},~{rdx},~{flags}"
#define IN_EBX "=&{rbx},r,~{rax},~{rcx},~{rdx},~{flags}"
#define IN_ECX "=&{rcx},r,~{rax},~{rbx},~{rdx},~{flags}"
#define IN_EDX "=&{rdx},r,~{rax},~{rbx},~{rcx},~{flags}"

static const CpuQuery leaf_1_ecx = {CPUID(1), IN_ECX}, extended_leaf_1_ecx = {CPUID(0x80000001), IN_ECX},
                      leaf_7_ebx = {CPUID_7(0), IN_EBX}, leaf_7_ecx = {CPUID_7(0), IN_ECX},
                      leaf_7_edx = {CPUID_7(0), IN_EDX}, leaf_7_1_eax = {CPUID_7(1), IN_EAX},
                      saved_registers = {"xorl %ecx, %ecx\nxgetbv", IN_EAX};

/* macOS starts to save AVX-512's registers only when a thread first uses one, so it cannot be asked beforehand. */
static const CpuQuery saved_wide_registers = {"xorl %ecx, %ecx\nxgetbv", IN_EAX, LINUX | BSD | WINDOWS};

/* AArch64 lists its features in registers that only the kernel may read, but Linux 4.11 and later answer for a program
 * that tries. Each field has four bits. */
#define FIELD(shift) (UINT64_C(15) << (shift))
static const CpuQuery arm_processor = {"mrs $0, ID_AA64PFR0_EL1", "=r,r", LINUX},
                      arm_instructions_0 = {"mrs $0, ID_AA64ISAR0_EL1", "=r,r", LINUX},
                      arm_instructions_1 = {"mrs $0, ID_AA64ISAR1_EL1", "=r,r", LINUX};

/* Windows maps one page at the same address in every process, from which IsProcessorFeaturePresent reads a byte for
 * each feature. The array starts at 0x274, and the dot product is number 43. It stands for float16 too, which the cores
 * that run Windows gained together with it. */
static const CpuQuery windows_dot_product = {"mov $0, 0x7ffe0000\nldrb ${0:w}, [$0, 0x274 + 43]", "=r,r", WINDOWS};

/* On 32-bit Arm, Linux lists them in the entry AT_HWCAP, number 16, of a file of pairs of words. The system calls are
 * openat, read and close. Where the file cannot be read, the answer is taken to be yes. The name is in pieces because
 * LLVM counts four bytes for each line. */
static const CpuQuery hardware_capabilities = {
    "mvn $0, #0\nadr r1, 3f\nmov r2, #0x80000\nmov r7, #320\nadd r7, r7, #2\nsvc 0\nmovs r3, r0\nbmi 4f\n"
    "1: mov r0, r3\nmov r1, $1\nmov r2, #8\nmov r7, #3\nsvc 0\ncmp r0, #8\nbne 2f\n"
    "ldr r0, [$1]\ncmp r0, #16\nbne 1b\nldr $0, [$1, #4]\n"
    "2: mov r0, r3\nmov r7, #6\nsvc 0\nb 4f\n"
    "3: .ascii \"/pro\"\n.ascii \"c/se\"\n.ascii \"lf/a\"\n.asciz \"uxv\"\n4:",
    "=&r,r,~{r0},~{r1},~{r2},~{r3},~{r7},~{cc},~{memory}", LINUX};

/* Linux's system call riscv_hwprobe, which answers a list of keys. Key 4 asks for the extensions. The second key only
 * tells the kernel's age, since a key that it does not know comes back as -1. A kernel too old to know of an extension
 * is taken to have said yes. */
#define HWPROBE(second_key)                                                                                            \
    "li a0, 4\nsd a0, 0($1)\nli a0, " #second_key "\nsd a0, 16($1)\n"                                                  \
    "mv a0, $1\nli a1, 2\nli a2, 0\nli a3, 0\nli a4, 0\nli a7, 258\necall\n"                                           \
    "ld a1, 16($1)\nor a0, a0, a1\nsrai a0, a0, 63\nld a1, 8($1)\nor a0, a0, a1",                                      \
        "=&{x10},r,~{x11},~{x12},~{x13},~{x14},~{x17},~{memory}", LINUX
static const CpuQuery since_linux_6_4 = {HWPROBE(4)}, since_linux_6_11 = {HWPROBE(7)},
                      vector_bytes = {"csrr $0, 0xc22", "=r,r", LINUX};

enum { MOST_CONDITIONS = 3 };

/* A row without conditions is part of the baseline, or no instruction at all; it is here for users to turn on or off.
 */
typedef struct {
    const char *name;
    CpuCondition conditions[MOST_CONDITIONS];
    const char *probe; /* what to ask LLVM for, if it aborts on the name alone */
} Extension;

/* Vector registers can be used only if the operating system saves them when it switches threads. The instruction xgetbv
 * tells which it saves, and the flag OSXSAVE tells whether that instruction may be used. */
static const Extension x86_64[] = {
    {"sse2"},
    {"sse3", {{&leaf_1_ecx, BIT(0)}}},
    {"ssse3", {{&leaf_1_ecx, BIT(9)}}},
    {"sse4.1", {{&leaf_1_ecx, BIT(19)}}},
    {"sse4.2", {{&leaf_1_ecx, BIT(20)}}},
    {"avx", {{&leaf_1_ecx, BIT(28)}, {&leaf_1_ecx, BIT(27)}, {&saved_registers, BIT(2)}}},
    {"fma", {{&leaf_1_ecx, BIT(12)}}},
    {"f16c", {{&leaf_1_ecx, BIT(29)}}},
    {"lzcnt", {{&extended_leaf_1_ecx, BIT(5)}}},
    {"bmi", {{&leaf_7_ebx, BIT(3)}}},
    {"bmi2", {{&leaf_7_ebx, BIT(8)}}},
    {"avx2", {{&leaf_7_ebx, BIT(5)}}},
    {"avx512f", {{&leaf_7_ebx, BIT(16)}, {&saved_wide_registers, BIT(7)}}},
    {"avx512dq", {{&leaf_7_ebx, BIT(17)}}},
    {"avx512cd", {{&leaf_7_ebx, BIT(28)}}},
    {"avx512bw", {{&leaf_7_ebx, BIT(30)}}},
    {"avx512vl", {{&leaf_7_ebx, BIT(31)}}},
    {"avx512vbmi", {{&leaf_7_ecx, BIT(1)}}},
    {"avx512vnni", {{&leaf_7_ecx, BIT(11)}}},
    {"avxvnni", {{&leaf_7_1_eax, BIT(4)}}},
    {"avx512bf16", {{&leaf_7_1_eax, BIT(5)}}},
    {"amx-tile", {{&leaf_7_edx, BIT(24), .is_for_amx = true}}},
    {"amx-bf16", {{&leaf_7_edx, BIT(22), .is_for_amx = true}}},
    {"amx-int8", {{&leaf_7_edx, BIT(25), .is_for_amx = true}}},
};

static const Extension aarch64[] = {
    {"fp-armv8"},
    {"neon"},
    {"strict-align"},
    {"reserve-x18"},
    {"fullfp16", {{&arm_processor, FIELD(16)}, {&windows_dot_product, 0xff}}},
    {"dotprod", {{&arm_instructions_0, FIELD(44)}, {&windows_dot_product, 0xff}}},
    {"bf16", {{&arm_instructions_1, FIELD(44)}}},
    {"i8mm", {{&arm_instructions_1, FIELD(52)}}},
};

static const Extension riscv[] = {
    {"zmmul"},
    {"m"},
    {"a"},
    {"f"},
    {"d"},
    {"c"},
    {"relax"},
    {"v", {{&since_linux_6_4, BIT(2)}}},
    {"zba", {{&since_linux_6_4, BIT(3)}}},
    {"zbb", {{&since_linux_6_4, BIT(4)}}},
    {"zbs", {{&since_linux_6_4, BIT(5)}}},
    {"zfhmin", {{&since_linux_6_11, BIT(27) | BIT(28)}}}, /* or Zfh, which includes it */
    {"zvfhmin", {{&since_linux_6_11, BIT(30) | BIT(31)}}},
    {"zfa", {{&since_linux_6_11, BIT(32)}}},
    {"zicond", {{&since_linux_6_11, BIT(35)}}},
    {"zvl256b", {{&since_linux_6_4, BIT(2)}, {&vector_bytes, ~UINT64_C(31)}}, "v,+zvl256b"},
    {"zvl512b", {{&since_linux_6_4, BIT(2)}, {&vector_bytes, ~UINT64_C(63)}}, "v,+zvl512b"},
};

/* Linux has no bit for the conversion of float16, so it is used only with VFPv4, which includes it. */
static const Extension arm[] = {
    {"vfp2sp"},
    {"strict-align"},
    {"reserve-r9"},
    {"neon", {{&hardware_capabilities, BIT(12)}}},
    {"vfp4d16sp", {{&hardware_capabilities, BIT(16)}}},
    {"fp16", {{&hardware_capabilities, BIT(16)}}, "vfp4d16sp"},
    {"hwdiv-arm", {{&hardware_capabilities, BIT(17)}}},
};

/* An engine refuses a whole module that has an instruction which it does not know. */
static const Extension wasm[] = {{"sign-ext"},     {"nontrapping-fptoint"}, {"simd128"},
                                 {"relaxed-simd"}, {"bulk-memory"},         {"atomics"}};

static const struct {
    const Extension *rows;
    int count;
    const char *surplus; /* takes away what LLVM's baseline has beyond ours */
} tables[] = {
    [ARCHITECTURE_X86_64] = {x86_64, COUNT(x86_64), ""},
    [ARCHITECTURE_AARCH64] = {aarch64, COUNT(aarch64), ""},
    [ARCHITECTURE_RISCV] = {riscv, COUNT(riscv), ""},
    [ARCHITECTURE_ARM] = {arm, COUNT(arm), "-fpregs,-d32,"},
    [ARCHITECTURE_WASM] = {wasm, COUNT(wasm), "-multivalue,-reference-types,"},
};

void extensions_choose(Context *context, Target *target, const char *baseline_cpu) {
    const Extension *rows = tables[target->architecture].rows;
    int count = tables[target->architecture].count;
    const char **probes = NEW_ARRAY(context, const char *, count);
    for (int i = 0; i < count; i++) probes[i] = rows[i].probe ? rows[i].probe : rows[i].name;
    target->extensions = machine_features(context, target, probes, count);

    Text all = {.context = context}, baseline = {.context = context};
    text_format(&baseline, "%s", tables[target->architecture].surplus);
    for (int i = 0; i < count; i++) {
        bool chosen = target->extensions & BIT(i);
        if (!rows[i].conditions[0].query)
            text_format(&baseline, "%s%c%s", i ? "," : "", chosen ? '+' : '-', rows[i].name);
        else if (chosen)
            text_format(&all, ",+%s", rows[i].name);
    }
    target->baseline.cpu = baseline_cpu;
    target->baseline.features = baseline.data;
    target->features = arena_format(context, "%s%s", baseline.data, all.size ? all.data : "");
}

bool extension_is_chosen(const Target *target, const char *name) {
    int row = 0;
    while (strcmp(tables[target->architecture].rows[row].name, name) != 0) {
        row++;
        assert(row < tables[target->architecture].count);
    }
    return target->extensions & BIT(row);
}

static bool is_answered(const Target *target, const CpuQuery *query) {
    return query && (!query->systems || query->systems >> target->system & 1);
}

uint64_t extensions_unasked(const Target *target) {
    uint64_t unasked = target->extensions;
    for (int i = 0; i < tables[target->architecture].count; i++)
        for (int j = 0; j < MOST_CONDITIONS; j++)
            if (is_answered(target, tables[target->architecture].rows[i].conditions[j].query)) unasked &= ~BIT(i);
    return unasked;
}

CpuCondition *extension_conditions(Context *context, const Target *target, int *count) {
    CpuCondition *conditions = NULL;
    *count = 0;
    for (int i = 0; i < tables[target->architecture].count; i++) {
        const CpuCondition *own = tables[target->architecture].rows[i].conditions;
        for (int j = 0; target->extensions & BIT(i) && j < MOST_CONDITIONS; j++)
            if (is_answered(target, own[j].query)) APPEND(context, conditions, *count, own[j]);
    }
    return conditions;
}
