/* extensions.c - the table of extensions, and how a program without libc asks for each. */
#include "codegen/targets/extensions.h"

#include <assert.h>
#include <string.h>

#include "codegen/emit/machine.h"
#include "support/text.h"

#define BIT(index) (UINT64_C(1) << (index))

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

/* AArch64 lists its features in registers that only the kernel may read, but Linux 4.11 and later answer for a program
 * that tries. Each field has four bits. */
#define FIELD(shift) (UINT64_C(15) << (shift))
static const CpuQuery arm_processor = {"mrs $0, ID_AA64PFR0_EL1", "=r,r"},
                      arm_instructions_0 = {"mrs $0, ID_AA64ISAR0_EL1", "=r,r"},
                      arm_instructions_1 = {"mrs $0, ID_AA64ISAR1_EL1", "=r,r"};

/* Linux's system call riscv_hwprobe, which answers a list of keys. Key 4 asks for the extensions. The second key only
 * tells the kernel's age, since a key that it does not know comes back as -1. A kernel too old to know of an extension
 * is taken to have said yes. */
#define HWPROBE(second_key)                                                                                            \
    "li a0, 4\nsd a0, 0($1)\nli a0, " #second_key "\nsd a0, 16($1)\n"                                                  \
    "mv a0, $1\nli a1, 2\nli a2, 0\nli a3, 0\nli a4, 0\nli a7, 258\necall\n"                                           \
    "ld a1, 16($1)\nor a0, a0, a1\nsrai a0, a0, 63\nld a1, 8($1)\nor a0, a0, a1",                                      \
        "=&{x10},r,~{x11},~{x12},~{x13},~{x14},~{x17},~{memory}"
static const CpuQuery since_linux_6_4 = {HWPROBE(4)}, since_linux_6_11 = {HWPROBE(7)},
                      vector_bytes = {"csrr $0, 0xc22", "=r,r"};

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
    {"avx512f", {{&leaf_7_ebx, BIT(16)}, {&saved_registers, BIT(7)}}},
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
    {"fullfp16", {{&arm_processor, FIELD(16)}}},
    {"dotprod", {{&arm_instructions_0, FIELD(44)}}},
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
};

static const struct {
    const Extension *rows;
    int count;
    bool needs_linux; /* to answer the queries */
} tables[] = {
    [ARCHITECTURE_X86_64] = {x86_64, COUNT(x86_64)},
    [ARCHITECTURE_AARCH64] = {aarch64, COUNT(aarch64), true},
    [ARCHITECTURE_RISCV] = {riscv, COUNT(riscv), true},
};

void extensions_choose(Context *context, Target *target, const char *baseline_cpu) {
    const Extension *rows = tables[target->architecture].rows;
    int count = tables[target->architecture].count;
    const char **probes = NEW_ARRAY(context, const char *, count);
    for (int i = 0; i < count; i++) probes[i] = rows[i].probe ? rows[i].probe : rows[i].name;
    target->extensions = machine_features(context, target, probes, count);

    Text all = {.context = context}, baseline = {.context = context};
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

CpuCondition *extension_conditions(Context *context, const Target *target, int *count) {
    CpuCondition *conditions = NULL;
    *count = 0;
    if (target->bare_metal || (tables[target->architecture].needs_linux && !strstr(target->triple, "linux")))
        return NULL;
    for (int i = 0; i < tables[target->architecture].count; i++) {
        const CpuCondition *own = tables[target->architecture].rows[i].conditions;
        for (int j = 0; target->extensions & BIT(i) && j < MOST_CONDITIONS && own[j].query; j++)
            APPEND(context, conditions, *count, own[j]);
    }
    return conditions;
}
