/* target.c - from the user's words to a Target: first the triple, CPU, features and float ABI, then what LLVM says
 * that such a machine can do. */
#include "codegen/targets/target.h"

#include <string.h>

#include "codegen/emit/machine.h"
#include "codegen/targets/extensions.h"
#include "codegen/targets/feature_names.h"
#include "codegen/targets/multiply_add.h"
#include "codegen/targets/target_names.h"

typedef enum { FLOAT_UNSAID, FLOAT_HARD, FLOAT_SOFTFP, FLOAT_SOFT } FloatAbi;

/* What has been settled so far. */
typedef struct {
    Context *context;
    Target *target;
    const InstructionSet *set;
    const char *system; /* the triple after its first word */
    const Cpu *cpu;
    Text features; /* each follows a comma */
    FloatAbi float_abi;
    bool triple_given;
} Choice;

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
    return diagnose_note(context, NOWHERE, "ampc builds for x86-64, Arm, RISC-V and WebAssembly; see docs/targets.md");
}

static bool is_arm32(const Choice *choice) {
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
    return !is_arm32(choice) || strstr(text, "eabi");
}

static bool choose_triple(Choice *choice, const char *triple) {
    Context *context = choice->context;
    char *first = lowercase(context, triple), *system = split(first, '-');
    Suggestion suggestion = {.wrong = first};
    choice->set = instruction_set_named(first, &suggestion);
    if (!choice->set)
        return refuse_name(context, "target", triple,
                           suggestion.best ? arena_format(context, "%s%s", suggestion.best, triple + strlen(first))
                                           : NULL);
    Choice as_cortex_a = *choice;
    as_cortex_a.set = instruction_set_named("armv7a", NULL);
    if (!choice->set->baseline && *system && choose_system(&as_cortex_a, system) && !choice->target->bare_metal)
        choice->set = as_cortex_a.set; /* which is what "arm" means where there is an operating system */
    if (choose_system(choice, *system ? system : choice->set->system)) return true;
    diagnose_error(context, NOWHERE, "unsupported target '%s'", triple);
    return diagnose_note(context, NOWHERE, "docs/targets.md lists the systems of each architecture, such as %s-%s",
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
    return is_arm32(choice) && !names_core && !request->float_abi && !strstr(choice->system, "eabihf") &&
           !strstr(choice->system, "android");
}

/* Whether a list of RISC-V's extensions lacks the doubles that Linux needs. */
static bool is_too_small_for_linux(const char *suffixes) {
    return (word_in(suffixes, "i") || word_in(suffixes, "e")) && !word_in(suffixes, "d") && !word_in(suffixes, "v");
}

/* Takes GCC's suffixes too, as in cortex-m55+nomve. */
static bool choose_cpu(Choice *choice, const TargetRequest *request, const char *words) {
    Context *context = choice->context;
    char *name = lowercase(context, words);
    if (!strncmp(name, "rv32", 4) || !strncmp(name, "rv64", 4)) name = riscv_spell_out(context, name);
    const char *suffixes = split(name, '+');
    if (!strcmp(name, "native"))
        return choose_host(choice) && features_append(&choice->features, choice->set->architecture, suffixes);

    bool means_baseline = !strcmp(name, "generic") && choice->set && choice->set->architecture != ARCHITECTURE_THUMB;
    Suggestion suggestion = {.wrong = name};
    NamedCpu named = cpu_named(context, means_baseline ? choice->set->baseline : name, choice->set, &suggestion);
    if (!named.cpu) return refuse_name(context, "CPU", name, suggestion.best);
    char *all = arena_format(context, "%s+%s", named.suffixes, suffixes);
    for (char *at = all; (at = strchr(at, '+'));) *at = ' ';
    if (!choice->system && !strcmp(named.cpu->instruction_set, "riscv64") && is_too_small_for_linux(all))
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
    if (choice->float_abi != FLOAT_HARD && !is_arm32(choice) && architecture != ARCHITECTURE_RISCV)
        return diagnose_error(choice->context, NOWHERE, "%s has only the hard float ABI, not '%s'", choice->set->name,
                              name);
    if (choice->float_abi == FLOAT_SOFT) text_format(&choice->features, is_arm32(choice) ? ",-fpregs" : ",-f");
    return true;
}

static void publish_features(Choice *choice) {
    choice->target->features = choice->features.size ? choice->features.data + 1 : "";
}

static bool has(Choice *choice, const char *feature) {
    if (!choice->target->bare_metal) return extension_is_chosen(choice->target, feature);
    publish_features(choice);
    return machine_features(choice->context, choice->target, &feature, 1);
}

static void keep_to_known_extensions(Choice *choice) {
    publish_features(choice);
    extensions_choose(choice->context, choice->target, choice->set->baseline);
    choice->features.size = 0;
    text_format(&choice->features, ",%s", choice->target->features);
}

static void describe_x86_64(Choice *choice, Target *target) {
    bool wide = has(choice, "avx512f");
    if (wide) text_format(&choice->features, ",+evex512"); /* which LLVM does not always take as implied */
    target->lanes = wide ? 16 : has(choice, "avx") ? 8 : 4;
    target->registers = wide ? 32 : 16;
    target->has_fpu = target->lanes > 4 || has(choice, "sse2");
    target->rounds = target->lanes > 4 || has(choice, "sse4.1");
    target->fused_multiply_add = has(choice, "fma");
    target->converts_float16 = has(choice, "f16c");
    target->masks_memory = wide;
    target->guards_branches = true;
}

static void describe_aarch64(Choice *choice, Target *target) {
    target->lanes = has(choice, "neon") ? 4 : 1;
    target->registers = 32;
    target->has_fpu = target->lanes > 1 || has(choice, "fp-armv8");
    target->rounds = target->fused_multiply_add = target->converts_float16 = target->guards_branches = true;
}

/* Removes a feature from those that LLVM will be given. Returns whether its last mention turned it on. */
static bool take_feature(Choice *choice, const char *name) {
    char *words = arena_string(choice->context, choice->features.data, choice->features.size), *rest = NULL;
    bool is_on = false;
    choice->features = (Text){.context = choice->context};
    for (char *word = strtok_r(words, ",", &rest); word; word = strtok_r(NULL, ",", &rest)) {
        if (strcmp(word + 1, name) == 0)
            is_on = *word == '+';
        else
            text_format(&choice->features, ",%s", word);
    }
    return is_on;
}

/* The ABI is no more than a name in the triple, since the object passes no float. */
static void name_arm32_abi(Choice *choice, const Target *target) {
    bool hard = choice->float_abi == FLOAT_HARD || (!choice->float_abi && !choice->triple_given && target->has_fpu);
    if (target->bare_metal)
        choice->system = hard ? "none-eabihf" : "none-eabi";
    else if (!choice->triple_given)
        choice->system = hard ? "linux-gnueabihf" : "linux-gnueabi";
}

/* Units that would go unused are removed, so that the object also runs on parts made without them. */
static void describe_thumb(Choice *choice, Target *target) {
    target->is_ropi = take_feature(choice, "ropi");
    text_format(&choice->features, ",-fp64");
    target->is_thumb1 = strstr(target->triple, "v6m") || strstr(target->triple, ".base");
    target->reserves_r9 = has(choice, "reserve-r9");
    target->has_dsp = has(choice, "dsp");
    target->has_fpu = has(choice, "vfp2sp");
    target->has_helium = target->has_fpu && has(choice, "mve.fp");
    if (!target->has_helium) text_format(&choice->features, target->has_fpu ? ",-mve" : ",-fpregs");
    target->lanes = target->has_helium ? 4 : 1;
    target->registers = target->has_fpu && !target->has_helium ? 32 : 8;
    target->integer_registers = target->has_helium ? 8 : target->is_thumb1 ? 6 : 11;
    target->rounds = target->has_fpu && has(choice, "fp-armv8d16sp");
    target->fused_multiply_add = target->has_fpu && has(choice, "vfp4d16sp");
    target->converts_float16 = target->has_fpu && has(choice, "fp16");
    target->masks_memory = target->interleaves_float16 = target->flushes_vectors = target->has_helium;
    target->guards_branches = strstr(target->triple, "v8.1m") && has(choice, "pacbti");
    name_arm32_abi(choice, target);
}

/* Without NEON, the code keeps to the part of the FPU that every one has. */
static void describe_arm(Choice *choice, Target *target) {
    target->has_fpu = has(choice, "vfp2sp");
    target->flushes_vectors = has(choice, "neon");
    target->fused_multiply_add = target->has_fpu && has(choice, "vfp4d16sp");
    target->converts_float16 = target->has_fpu && has(choice, "fp16");
    if (!target->flushes_vectors) text_format(&choice->features, ",-d32,-fp64");
    target->lanes = target->flushes_vectors ? 4 : 1;
    target->registers = target->flushes_vectors ? 15 : target->has_fpu ? 32 : 8; /* LLVM spills a tile of all 16 */
    target->integer_registers = target->flushes_vectors ? 15 : 11;
    name_arm32_abi(choice, target);
}

/* A vector register has at least so many bits. The code uses that many, and so runs on longer ones too. */
static int riscv_lanes(Choice *choice) {
    if (!has(choice, choice->target->bare_metal ? "zve32f" : "v")) return 1;
    if (choice->target->bare_metal && !has(choice, "zvl128b")) return 1;
    return has(choice, "zvl512b") ? 16 : has(choice, "zvl256b") ? 8 : 4;
}

/* The base E has half the integer registers, and an ABI that passes floats in those. LLVM ends the process if it is
 * asked about D with E on, so E is set aside meanwhile. */
static void describe_riscv(Choice *choice, Target *target) {
    bool is_embedded = target->bare_metal && take_feature(choice, "e");
    if (is_embedded) text_format(&choice->features, ",-d,-zve32x,-zvl32b");
    target->has_fpu = target->rounds = target->fused_multiply_add = has(choice, "f");
    target->has_mulh = target->pointer_bytes == 4 && has(choice, "m");
    target->lanes = riscv_lanes(choice);
    target->registers = target->has_fpu ? 32 : is_embedded ? 6 : 12;
    target->integer_registers = target->lanes > 1 ? 32 : is_embedded ? 8 : 22;
    target->converts_float16 = has(choice, "zfhmin") && (target->lanes == 1 || has(choice, "zvfhmin"));
    bool in_registers = target->has_fpu && choice->float_abi != FLOAT_SOFTFP;
    const char *kind = is_embedded ? "e" : !in_registers ? "" : has(choice, "d") ? "d" : "f";
    target->abi = arena_format(choice->context, "%s%s", target->pointer_bytes == 4 ? "ilp32" : "lp64", kind);
    if (is_embedded) text_format(&choice->features, ",-i,+e");
}

/* An engine gives the code the registers of its machine, less a few: at the least, those of an x86-64. */
static void describe_wasm(Choice *choice, Target *target) {
    target->lanes = has(choice, "simd128") ? 4 : 1;
    target->registers = 14;
    target->has_fpu = target->rounds = true;
    target->fused_multiply_add = target->lanes > 1 && has(choice, "relaxed-simd");
}

static void (*const describers[])(Choice *, Target *) = {
    [ARCHITECTURE_X86_64] = describe_x86_64, [ARCHITECTURE_AARCH64] = describe_aarch64,
    [ARCHITECTURE_THUMB] = describe_thumb,   [ARCHITECTURE_RISCV] = describe_riscv,
    [ARCHITECTURE_ARM] = describe_arm,       [ARCHITECTURE_WASM] = describe_wasm,
};

/* A dot product of floats flushes and rounds in its own way, and on some CPUs it is no faster than widening. Only Linux
 * is known to grant AMX. */
static void choose_multiply_adds(Choice *choice, bool reproducible) {
    Target *target = choice->target;
    for (int row = 0; row < multiply_add_count; row++) {
        const MultiplyAdd *instruction = &multiply_adds[row];
        if (!(instruction->architectures >> target->architecture & 1)) continue;
        if (dtypes[instruction->source].is_float && reproducible) continue;
        bool is_amx = instruction->family == FAMILY_AMX;
        if (instruction->source == DTYPE_BFLOAT16 && !is_amx && choice->cpu->trait != CPU_FAST_DOT) continue;
        if (is_amx && target->system != SYSTEM_LINUX) continue;
        if (instruction->is_thumb1 && !target->is_thumb1) continue;
        if (instruction->lanes && (instruction->lanes != target->lanes || !has(choice, instruction->feature))) continue;
        target->multiply_adds |= UINT64_C(1) << row;
        target->rounds_bfloat16 |= instruction->rounds_bfloat16 && has(choice, "avx512bf16");
    }
}

static void describe(Choice *choice, bool reproducible) {
    Target *target = choice->target;
    const Cpu *cpu = choice->cpu;
    target->triple = arena_format(choice->context, "%s-%s", choice->set->name, choice->system);
    target->architecture = choice->set->architecture;
    target->pointer_bytes = choice->set->pointer_bytes;
    target->address_space = INT64_C(1) << (target->pointer_bytes == 4 ? 31 : 47); /* indices are signed */
    target->pipes = cpu->pipes;
    target->latency = cpu->latency;
    target->level1_bytes = cpu->level1_kilobytes * INT64_C(1024);
    target->level2_bytes = cpu->level2_kilobytes * INT64_C(1024);

    if (reproducible && target->architecture == ARCHITECTURE_THUMB) text_format(&choice->features, ",-mve");
    if (reproducible && target->architecture == ARCHITECTURE_ARM) text_format(&choice->features, ",-neon");
    /* With RISC-V's zcmp on, merely asking LLVM about d would abort it. */
    bool has_zcmp = target->architecture == ARCHITECTURE_RISCV && take_feature(choice, "zcmp");
    if (!target->bare_metal) keep_to_known_extensions(choice);
    describers[target->architecture](choice, target);
    if (target->system == SYSTEM_APPLE || target->system == SYSTEM_WINDOWS) target->guards_branches = false;
    if (reproducible || cpu->trait == CPU_SLOW_FUSING) target->fused_multiply_add = false;
    if (has_zcmp && target->bare_metal) text_format(&choice->features, ",+zcmp");
    if (!target->integer_registers) target->integer_registers = target->registers;
    choose_multiply_adds(choice, reproducible);
    if (!target->converts_float16) target->interleaves_float16 = true;
    target->alignment = target->level1_bytes ? 64 : target->lanes > 1 ? 16 : 8;

    publish_features(choice);
    target->triple = arena_format(choice->context, "%s-%s", choice->set->name, choice->system);
    target->description = arena_format(choice->context, "%s (%s%s%s)", target->cpu, target->triple,
                                       target->abi ? ", " : "", target->abi ? target->abi : "");
}

static bool check_fpu(const Choice *choice) {
    const Target *target = choice->target;
    if (target->has_helium && !strstr(target->triple, "v8.1m"))
        return diagnose_error(choice->context, NOWHERE, "Helium needs a Cortex-M52, M55 or M85, not %s", target->cpu);
    if (target->architecture == ARCHITECTURE_ARM && target->lanes > 1 && !strstr(target->triple, "v7"))
        return diagnose_error(choice->context, NOWHERE, "NEON needs Armv7 or later, not %s", target->cpu);
    if (target->has_fpu && (target->is_thumb1 || strstr(target->triple, "armv4")))
        return diagnose_error(choice->context, NOWHERE, "%s cannot have an FPU", target->cpu);
    bool optional = is_arm32(choice) || (target->bare_metal && target->architecture == ARCHITECTURE_RISCV);
    if (target->has_fpu || (optional && choice->float_abi != FLOAT_HARD)) return true;
    diagnose_error(choice->context, NOWHERE, "%s has no FPU with these features, and the hard float ABI needs one",
                   target->description);
    return optional && diagnose_note(choice->context, NOWHERE, "use --float-abi soft");
}

/* Refuses features that contradict each other. LLVM loads an absolute address for a long call, and for a constant in
 * execute-only code on a core without the movt instruction, which position-independent (ropi) or execute-only code
 * cannot allow. */
static bool check_addressing(Choice *choice) {
    const Target *target = choice->target;
    if (target->architecture != ARCHITECTURE_THUMB) return true;
    const char *conflict = NULL;
    if (target->is_ropi && has(choice, "long-calls")) conflict = "ropi and long-calls";
    if (has(choice, "execute-only") && has(choice, "no-movt")) conflict = "execute-only and no-movt";
    if (target->is_ropi && strstr(target->triple, "v6m") && has(choice, "execute-only"))
        conflict = "ropi and execute-only";
    return !conflict ||
           diagnose_error(choice->context, NOWHERE, "the features %s cannot go together on %s", conflict, target->cpu);
}

/* Some extensions need another, or cannot go with another, and LLVM ends the process if that is not so. So they are
 * taken out first, and LLVM is asked only whether the target has the other one. */
static bool check_riscv_company(const Choice *choice) {
    static const struct {
        const char *name, *company;
        bool is_needed;
        const char *complaint;
    } rules[] = {
        {"zvl128b", "zve32x", true, "needs a vector extension, such as v"},
        {"zvl256b", "zve32x", true, "needs a vector extension, such as v"},
        {"zvl512b", "zve32x", true, "needs a vector extension, such as v"},
        {"zcmp", "c,+d", false, "cannot go with both c and d"},
    };
    if (choice->set->architecture != ARCHITECTURE_RISCV) return true;
    Target bare = {arena_format(choice->context, "%s-%s", choice->set->name, choice->system), choice->target->cpu,
                   .architecture = ARCHITECTURE_RISCV, .bare_metal = true};
    Choice rest = *choice;
    rest.target = &bare;
    if (take_feature(&rest, "zcf") && choice->set->pointer_bytes == 8)
        return diagnose_error(choice->context, NOWHERE, "the feature zcf is only for 32-bit RISC-V");
    if (take_feature(&rest, "e") && !choice->target->bare_metal)
        return diagnose_error(choice->context, NOWHERE, "the base E is only for bare metal");
    bool is_on[COUNT(rules)];
    for (int i = 0; i < COUNT(rules); i++) is_on[i] = take_feature(&rest, rules[i].name);
    for (int i = 0; i < COUNT(rules); i++)
        if (is_on[i] && has(&rest, rules[i].company) != rules[i].is_needed)
            return diagnose_error(choice->context, NOWHERE, "the feature %s %s", rules[i].name, rules[i].complaint);
    return true;
}

static bool imitate(Context *context, Target *target, const TargetRequest *request) {
    const Target *model =
        target_resolve(context, &(TargetRequest){.cpu = request->imitate, .reproducible = request->reproducible});
    if (!model) return false;
    target->lanes = model->lanes;
    target->registers = model->registers;
    target->pipes = model->pipes;
    target->latency = model->latency;
    target->level1_bytes = model->level1_bytes;
    target->level2_bytes = model->level2_bytes;
    target->interleaves_float16 = model->interleaves_float16;
    target->integer_registers = model->integer_registers;
    target->multiply_adds = model->multiply_adds;
    target->imitates = true;
    target->rounds_bfloat16 = false;
    target->description = arena_format(context, "%s imitating %s", target->description, model->cpu);
    return true;
}

const Target *target_resolve(Context *context, const TargetRequest *request) {
    Choice choice = {.context = context, .target = NEW(context, Target), .features = {.context = context}};
    if (!choose_machine(&choice, request) || !choose_float_abi(&choice, request->float_abi)) return NULL;
    if (!check_riscv_company(&choice)) return NULL;
    describe(&choice, request->reproducible);
    if (!check_fpu(&choice) || !check_addressing(&choice)) return NULL;
    if (request->imitate && !imitate(context, choice.target, request)) return NULL;
    return choice.target;
}

bool target_runs_here(Context *context, const Target *target) {
    const Target *host = target_resolve(context, &(TargetRequest){0});
    return host && host->architecture == target->architecture && host->system == target->system &&
           !(target->extensions & ~host->extensions);
}

bool target_interleaves(const Target *target, Dtype dtype) {
    return dtype == DTYPE_BFLOAT16 || target->interleaves_float16;
}
