/* target.c - from the machine that the user chose to a Target, by asking LLVM what such a machine can do. */
#include "codegen/targets/target.h"

#include <string.h>

#include "codegen/emit/machine.h"
#include "codegen/targets/choice.h"
#include "codegen/targets/extensions.h"
#include "codegen/targets/multiply_add.h"

static void publish_features(Choice *choice) {
    choice->target->features = choice->features.size ? choice->features.data + 1 : "";
}

static bool has(Choice *choice, const char *feature) {
    if (!choice->target->bare_metal) return extension_is_chosen(choice->target, feature);
    publish_features(choice);
    return machine_features(choice->context, choice->target, &feature, 1);
}

static void keep_to_known_extensions(Choice *choice) {
    /* An object cannot ask Apple's systems whether the CPU has the matrix instructions that came with the M2. They are
     * no loss, as on Apple's cores they do no more products in a cycle than the M1's instructions. */
    if (choice->target->system == SYSTEM_APPLE && choice->target->architecture == ARCHITECTURE_AARCH64)
        text_format(&choice->features, ",-bf16,-i8mm");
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
    if (target->architecture == ARCHITECTURE_ARM && target->lanes > 1 && !strstr(target->triple, "v7"))
        return diagnose_error(choice->context, NOWHERE, "NEON needs Armv7 or later, not %s", target->cpu);
    if (target->has_fpu && (target->is_thumb1 || strstr(target->triple, "armv4")))
        return diagnose_error(choice->context, NOWHERE, "%s cannot have an FPU", target->cpu);
    bool optional = choice_is_arm32(choice) || (target->bare_metal && target->architecture == ARCHITECTURE_RISCV);
    if (target->has_fpu || (optional && choice->float_abi != FLOAT_HARD)) return true;
    diagnose_error(choice->context, NOWHERE, "%s has no FPU with these features, and the hard float ABI needs one",
                   target->description);
    return optional && diagnose_note(choice->context, NOWHERE, "use --float-abi soft");
}

/* Given a feature of a later core, LLVM either takes the whole of that core's architecture for granted, or aborts. */
static bool check_cortex_m_generation(Choice *choice) {
    static const struct {
        const char *sign, *triples[3], *complaint;
    } rules[] = {
        {"v8.1m.main", {"v8.1m"}, "Helium needs a Cortex-M52, M55 or M85"},
        {"lob", {"v8.1m"}, "the feature lob needs a Cortex-M52, M55 or M85"},
        {"cde", {"v8.1m", "v8m.main"}, "a custom coprocessor needs a Cortex-M33 or later"},
        {"dsp", {".main", "v7m", "v7em"}, "the feature dsp needs a Cortex-M4, M7, M33 or later"},
    };
    const Target *target = choice->target;
    for (int i = 0; target->architecture == ARCHITECTURE_THUMB && i < COUNT(rules); i++) {
        bool suits = false;
        for (int j = 0; j < COUNT(rules[i].triples) && rules[i].triples[j]; j++)
            suits |= strstr(target->triple, rules[i].triples[j]) != NULL;
        if (!suits && has(choice, rules[i].sign))
            return diagnose_error(choice->context, NOWHERE, "%s, not %s", rules[i].complaint, target->cpu);
    }
    return true;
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
    Choice choice;
    if (!choice_read(context, request, &choice) || !check_riscv_company(&choice)) return NULL;
    describe(&choice, request->reproducible);
    if (!check_cortex_m_generation(&choice) || !check_fpu(&choice) || !check_addressing(&choice)) return NULL;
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
