/* choice.c - read the triple, then the CPU and its features, then the float ABI. Each fills in what those before it
 * left unsaid. */
#include "codegen/targets/choice.h"

#include <string.h>

#include "codegen/emit/machine.h"
#include "codegen/targets/feature_names.h"

static char *lowercase(Context *context, const char *text) {
    char *copy = arena_format(context, "%s", text);
    for (char *at = copy; *at; at++)
        if (*at >= 'A' && *at <= 'Z') *at += 'a' - 'A';
    return copy;
}

/* Ends the text at the first `separator`, and returns what followed it. */
static char *split(char *text, char separator) {
    char *at = strchr(text, separator);
    if (!at) return text + strlen(text);
    *at = '\0';
    return at + 1;
}

static bool refuse_name(Context *context, const char *kind, const char *name, const char *best) {
    if (best) return diagnose_error(context, NOWHERE, "unknown %s '%s'; did you mean '%s'?", kind, name, best);
    diagnose_error(context, NOWHERE, "unknown %s '%s'", kind, name);
    if (strcmp(kind, "CPU") == 0)
        diagnose_note(context, NOWHERE, "for a microcontroller, name its core, such as cortex-m4 or rv32imc");
    return diagnose_note(context, NOWHERE, "ampc builds for x86-64, Arm, RISC-V and WebAssembly; see docs/targets.md");
}

bool choice_is_arm32(const Choice *choice) {
    return choice->set->architecture == ARCHITECTURE_THUMB || choice->set->architecture == ARCHITECTURE_ARM;
}

/* 32-bit Arm's triples must name the EABI, or LLVM would call functions by an older convention. */
static bool choose_system(Choice *choice, const char *text) {
    choice->system = text;
    Target *target = choice->target;
    if (!system_named(text, choice->set->architecture, &target->system)) return false;
    target->bare_metal = target->system == SYSTEM_NONE;
    if (target->bare_metal) return true;
    if (choice->set->architecture == ARCHITECTURE_RISCV) return choice->set->pointer_bytes == 8;
    return !choice_is_arm32(choice) || strstr(text, "eabi");
}

static bool is_riscv_string(const char *name) {
    return !strncmp(name, "rv32", 4) || !strncmp(name, "rv64", 4);
}

/* Whether the triple says that there is an FPU, which is optional on 32-bit Arm. */
static bool promises_fpu(const char *system) {
    return strstr(system, "eabihf") || strstr(system, "android");
}

static bool refuse_triple(Context *context, const char *triple, const char *first, const char *best) {
    const char *whole = lowercase(context, triple);
    if (is_riscv_string(whole) || cpu_named(context, whole, NULL, NULL).cpu)
        return diagnose_error(context, NOWHERE, "'%s' is a CPU, not a target; give it to --cpu", triple);
    return refuse_name(context, "target", triple,
                       best ? arena_format(context, "%s%s", best, triple + strlen(first)) : NULL);
}

static bool choose_triple(Choice *choice, const char *triple) {
    Context *context = choice->context;
    char *first = lowercase(context, triple), *system = split(first, '-');
    Suggestion suggestion = {.wrong = first};
    choice->set = instruction_set_named(first, &suggestion);
    if (!choice->set) return refuse_triple(context, triple, first, suggestion.best);
    /* With an operating system, "arm" means what it does to Debian's compilers. */
    Choice hosted = *choice;
    hosted.set = instruction_set_named(promises_fpu(system) ? "armv7a" : "armv5te", NULL);
    if (!choice->set->baseline && *system && choose_system(&hosted, system) && !choice->target->bare_metal)
        choice->set = hosted.set;
    if (choose_system(choice, *system ? system : choice->set->system)) return true;
    diagnose_error(context, NOWHERE, "unsupported target '%s'", triple);
    return diagnose_note(context, NOWHERE, "docs/platforms.md lists the systems of each architecture, such as %s-%s",
                         choice->set->name, choice->set->system);
}

/* The CPU's instruction set replaces the one in the triple. */
static bool adopt_cpu(Choice *choice, const Cpu *cpu) {
    const InstructionSet *set = instruction_set_named(cpu->instruction_set, NULL), *asked = choice->set;
    if (asked && !instruction_set_admits(asked, set))
        return diagnose_error(choice->context, NOWHERE, "CPU '%s' belongs to %s, not to target %s-%s", cpu->name,
                              set->name, asked->name, choice->system);
    choice->set = set;
    choice->cpu = cpu;
    choice->target->cpu = cpu->name;
    if (!choice->system) choose_system(choice, set->system);
    if (set->architecture == ARCHITECTURE_RISCV && !choice->target->bare_metal)
        text_format(&choice->features, ",+m,+a,+f,+d,+c"); /* what every distribution assumes */
    if (set->architecture == ARCHITECTURE_ARM && !strstr(set->name, "v7"))
        text_format(&choice->features, ",+strict-align");
    return true;
}

/* LLVM may know this machine's CPU by a name that our table lacks. The caches and latencies of the architecture's
 * baseline then stand in for its own. */
static bool choose_host(Choice *choice) {
    Host host = machine_host(choice->context);
    if (!choice->set && !choose_triple(choice, host.triple)) return false;
    Choice native = {.context = choice->context, .target = &(Target){0}};
    if (!choose_triple(&native, host.triple)) return false;
    const Cpu *cpu = cpu_named(choice->context, host.cpu, native.set, NULL).cpu;
    if (!cpu || strcmp(cpu->instruction_set, native.set->name) != 0)
        cpu = cpu_named(choice->context, native.set->baseline, native.set, NULL).cpu;
    if (!adopt_cpu(choice, cpu)) return false;
    choice->target->cpu = host.cpu;
    if (*host.features) text_format(&choice->features, ",%s", host.features);
    return true;
}

/* The FPU of a 32-bit Arm is optional. So where only an architecture is named, and no core, it has one only if the
 * float ABI or the system says so. */
static bool assumes_no_fpu(const Choice *choice, const TargetRequest *request, const char *name) {
    bool names_core = request->cpu && strncmp(name, "armv", strlen("armv")) != 0;
    return choice_is_arm32(choice) && !names_core && !request->float_abi && !promises_fpu(choice->system);
}

/* Whether the user's lists of RISC-V's extensions name a base, but not the doubles that Linux needs. */
static bool is_too_small_for_linux(Context *context, const char *implied, const char *suffixes, const char *features) {
    char *all = lowercase(context, arena_format(context, "%s+%s,%s", implied, suffixes, features ? features : ""));
    for (char *at = all; (at = strpbrk(at, "+,"));) *at = ' ';
    return (word_in(all, "i") || word_in(all, "e")) && !word_in(all, "d") && !word_in(all, "g") && !word_in(all, "v");
}

static bool is_triple(Context *context, const char *name) {
    char *first = lowercase(context, name), *rest = split(first, '-');
    const InstructionSet *set = instruction_set_named(first, NULL);
    return set && (!*rest || system_named(rest, set->architecture, &(System){0}));
}

/* Takes GCC's suffixes too, as in cortex-m55+nomve. */
static bool choose_cpu(Choice *choice, const TargetRequest *request, const char *words) {
    Context *context = choice->context;
    char *name = lowercase(context, words);
    if (is_riscv_string(name)) name = riscv_spell_out(context, name);
    const char *suffixes = split(name, '+');
    if (!strcmp(name, "native"))
        return choose_host(choice) && features_append(&choice->features, choice->set->architecture, suffixes);

    bool means_baseline = !strcmp(name, "generic") && choice->set && choice->set->architecture != ARCHITECTURE_THUMB;
    Suggestion suggestion = {.wrong = name};
    NamedCpu named = cpu_named(context, means_baseline ? choice->set->baseline : name, choice->set, &suggestion);
    if (!named.cpu && is_triple(context, name))
        return diagnose_error(context, NOWHERE, "'%s' is a target, not a CPU; give it to --target", words);
    if (!named.cpu) return refuse_name(context, "CPU", name, suggestion.best);
    if (!choice->system && !strcmp(named.cpu->instruction_set, "riscv64") &&
        is_too_small_for_linux(context, named.suffixes, suffixes, request->features))
        choose_triple(choice, "riscv64-unknown-elf");
    if (!adopt_cpu(choice, named.cpu)) return false;
    features_append(&choice->features, choice->set->architecture, named.suffixes);
    if (assumes_no_fpu(choice, request, name)) text_format(&choice->features, ",-fpregs");
    return features_append(&choice->features, choice->set->architecture, suffixes);
}

static bool choose_machine(Choice *choice, const TargetRequest *request) {
    choice->triple_given = request->triple;
    if (request->triple && !choose_triple(choice, request->triple)) return false;
    const char *cpu = request->cpu ? request->cpu : request->triple ? choice->set->baseline : "native";
    if (!cpu)
        return diagnose_error(choice->context, NOWHERE, "target '%s' needs a --cpu, such as cortex-m4",
                              request->triple);
    bool is_mac = choice->target->system == SYSTEM_APPLE && !strstr(choice->system, "ios");
    if (!request->cpu && is_mac && choice->set->architecture == ARCHITECTURE_AARCH64) cpu = "apple-m1";
    if (!choose_cpu(choice, request, cpu)) return false;
    return !request->features ||
           features_append(&choice->features, choice->set->architecture, lowercase(choice->context, request->features));
}

static bool choose_float_abi(Choice *choice, const char *name) {
    static const char *const names[] = {[FLOAT_HARD] = "hard", [FLOAT_SOFTFP] = "softfp", [FLOAT_SOFT] = "soft"};
    Architecture architecture = choice->set->architecture;
    if (!name) {
        if (choice->triple_given && strstr(choice->system, "eabihf")) choice->float_abi = FLOAT_HARD;
        return true;
    }
    for (FloatAbi abi = FLOAT_HARD; abi <= FLOAT_SOFT; abi++)
        if (!strcmp(name, names[abi])) choice->float_abi = abi;
    if (!choice->float_abi)
        return diagnose_error(choice->context, NOWHERE, "unknown float ABI '%s'; want hard, softfp or soft", name);
    if (choice->float_abi != FLOAT_HARD && !choice_is_arm32(choice) && architecture != ARCHITECTURE_RISCV)
        return diagnose_error(choice->context, NOWHERE, "%s has only the hard float ABI, not '%s'", choice->set->name,
                              name);
    if (choice->float_abi == FLOAT_SOFT) text_format(&choice->features, choice_is_arm32(choice) ? ",-fpregs" : ",-f");
    return true;
}

bool choice_read(Context *context, const TargetRequest *request, Choice *choice) {
    *choice = (Choice){.context = context, .target = NEW(context, Target), .features = {.context = context}};
    return choose_machine(choice, request) && choose_float_abi(choice, request->float_abi);
}
