/* module.c - create a module, and its functions and tables. */
#include "codegen/emit/module.h"

#include <string.h>

#include "codegen/emit/arithmetic.h"
#include "codegen/emit/conventions.h"
#include "codegen/emit/machine.h"
#include "codegen/emit/stamp.h"

/* LLVM's optimizers take time that is quadratic in a function's parameters. A function with more than this is an entry
 * point that only passes them on, so it is left unoptimized. */
enum { MOST_OPTIMIZED_PARAMETERS = 256 };

static void release_emitter(void *resource) {
    Emitter *emitter = resource;
    LLVMDisposeBuilder(emitter->builder);
    LLVMContextDispose(emitter->llvm); /* and its modules */
    LLVMDisposeTargetMachine(emitter->machine);
}

static void set_flag(Emitter *emitter, const char *name, unsigned value) {
    LLVMMetadataRef number = LLVMValueAsMetadata(LLVMConstInt(LLVMInt32TypeInContext(emitter->llvm), value, false));
    LLVMAddModuleFlag(emitter->module, LLVMModuleFlagBehaviorError, name, strlen(name), number);
}

/* A linker turns on CET, BTI or PAC for a program only if every object says that it is ready, in a note that LLVM
 * writes for these flags. Older CPUs take the instructions as no-ops. */
static void guard_branches(Emitter *emitter) {
    static const char *const flags[][3] = {
        [ARCHITECTURE_X86_64] = {"cf-protection-branch", "cf-protection-return"},
        [ARCHITECTURE_AARCH64] = {"branch-target-enforcement", "sign-return-address", "guarded-control-stack"},
        [ARCHITECTURE_THUMB] = {"branch-target-enforcement", "sign-return-address"},
    };
    const char *const *own = flags[emitter->target->architecture];
    for (int i = 0; i < COUNT(flags[0]) && own[i]; i++) set_flag(emitter, own[i], 1);
}

static void describe_target(Emitter *emitter) {
    LLVMModuleRef module = emitter->module;
    LLVMSetTarget(module, machine_take_message(emitter->context, LLVMGetTargetMachineTriple(emitter->machine)));
    LLVMTargetDataRef layout = LLVMCreateTargetDataLayout(emitter->machine);
    LLVMSetModuleDataLayout(module, layout);
    LLVMDisposeTargetData(layout);

    if (emitter->target->guards_branches) guard_branches(emitter);
    conventions_for_module(emitter);
    if (emitter->target->architecture == ARCHITECTURE_THUMB || emitter->target->architecture == ARCHITECTURE_ARM) {
        /* No float is passed, so the object suits both the hard and the softfp convention (Tag_ABI_VFP_args), and
         * either format of __fp16 (Tag_ABI_FP_16bit_format). */
        static const char either_convention[] = ".eabi_attribute 28, 3\n.eabi_attribute 38, 0";
        LLVMAppendModuleInlineAsm(module, either_convention, strlen(either_convention));
    }
    if (emitter->target->architecture == ARCHITECTURE_RISCV) {
        set_flag(emitter, "SmallDataLimit", 0); /* or small constants would go to .sdata, which is RAM */
        static const char abi[] = "target-abi";
        LLVMAddModuleFlag(module, LLVMModuleFlagBehaviorError, abi, strlen(abi),
                          LLVMMDStringInContext2(emitter->llvm, emitter->target->abi, strlen(emitter->target->abi)));
    }
}

Emitter *module_create(Context *context, const CodegenOptions *options) {
    Emitter *emitter = NEW(context, Emitter);
    *emitter = (Emitter){.context = context, .target = options->target, .options = options};
    emitter->format = object_format_of(options->target->system);
    emitter->machine = machine_create(options->target);
    emitter->llvm = LLVMContextCreate();
    emitter->module = LLVMModuleCreateWithNameInContext(options->prefix, emitter->llvm);
    emitter->builder = LLVMCreateBuilderInContext(emitter->llvm);
    context_defer(context, release_emitter, emitter);
    describe_target(emitter);
    return emitter;
}

static LLVMTypeRef parameter_type(Emitter *emitter, char letter) {
    if (letter == 'p') return LLVMPointerTypeInContext(emitter->llvm, 0);
    return letter == 'i' ? LLVMInt32TypeInContext(emitter->llvm) : index_type(emitter);
}

static void add_attributes(Emitter *emitter, Value function, bool runs_anywhere) {
    const Target *target = emitter->target;
    /* A red zone lets a function use stack below its frame, which LLVM would not report. */
    static const char *const flags[] = {"nounwind", "noinline", "noredzone"};
    for (int i = 0; i < COUNT(flags); i++)
        LLVMAddAttributeAtIndex(function, LLVMAttributeFunctionIndex, attribute_named(emitter, flags[i]));
    LLVMAddTargetDependentFunctionAttr(function, "no-builtins", "");
    LLVMAddTargetDependentFunctionAttr(function, "target-cpu", target->bare_metal ? target->cpu : target->baseline.cpu);
    if (!target->bare_metal) LLVMAddTargetDependentFunctionAttr(function, "tune-cpu", target->cpu);
    const char *features = runs_anywhere && !target->bare_metal ? target->baseline.features : target->features;
    /* LLVM would split a vpdpwssd in two, to shorten a chain of sums. Tiles have enough other chains to wait on. */
    if (target->architecture == ARCHITECTURE_X86_64)
        features = arena_format(emitter->context, "%s%s+fast-dpwssd", features, *features ? "," : "");
    /* The scheduler that LLVM otherwise uses for Cortex-A keeps far more values alive than there are registers. */
    if (target->architecture == ARCHITECTURE_ARM)
        features = arena_format(emitter->context, "%s%s+use-misched", features, *features ? "," : "");
    LLVMAddTargetDependentFunctionAttr(function, "target-features", features);
    if (target->guards_branches && target->architecture != ARCHITECTURE_X86_64) {
        LLVMAddTargetDependentFunctionAttr(function, "branch-target-enforcement", "");
        LLVMAddTargetDependentFunctionAttr(function, "sign-return-address", "non-leaf");
    }
    /* Where subnormals are flushed, LLVM must not turn a test of a float's bits into a comparison with zero. */
    if (target->flushes_vectors) LLVMAddTargetDependentFunctionAttr(function, "denormal-fp-math-f32", "dynamic");
    /* For Intel's CPUs LLVM would otherwise split each 512-bit vector into two halves. */
    if (target->architecture == ARCHITECTURE_X86_64)
        LLVMAddTargetDependentFunctionAttr(function, "prefer-vector-width", "512");
    conventions_for_function(emitter, function);
}

static const char *prefixed(Emitter *emitter, const char *name) {
    if (emitter->variant) name = arena_format(emitter->context, "%s_%s", emitter->variant, name);
    return arena_format(emitter->context, "%s_%s", emitter->options->prefix, name);
}

static const char *section_for(Emitter *emitter, SectionRole role) {
    return emitter->format->section_name(emitter->context, role, emitter->options->prefix);
}

static Value declare(Emitter *emitter, const char *name, Signature signature) {
    size_t count = strlen(signature.parameters);
    LLVMTypeRef *types = NEW_ARRAY(emitter->context, LLVMTypeRef, count);
    for (size_t i = 0; i < count; i++) types[i] = parameter_type(emitter, signature.parameters[i]);
    LLVMTypeRef result = signature.returns_int ? parameter_type(emitter, 'i') : LLVMVoidTypeInContext(emitter->llvm);
    return LLVMAddFunction(emitter->module, name, LLVMFunctionType(result, types, (unsigned)count, false));
}

Value function_import(Emitter *emitter, Signature signature) {
    Value function = LLVMGetNamedFunction(emitter->module, signature.name);
    return function ? function : declare(emitter, signature.name, signature);
}

Value function_find(Emitter *emitter, const char *name) {
    return LLVMGetNamedFunction(emitter->module, prefixed(emitter, name));
}

/* All variants export the same, so only the first one's functions are noted. */
static Signature withhold(Emitter *emitter, Signature signature) {
    if (emitter->target == emitter->options->target)
        APPEND(emitter->context, emitter->withheld, emitter->withheld_count, signature);
    signature.runs_anywhere |= signature.is_entry;
    signature.is_entry = signature.exported = false;
    return signature;
}

Value function_begin(Emitter *emitter, Signature signature) {
    if (emitter->variant && (signature.is_entry || signature.exported)) signature = withhold(emitter, signature);
    Value function = declare(emitter, prefixed(emitter, signature.name), signature);
    if (signature.is_entry)
        stamp_reserve(emitter, function);
    else if (!signature.exported)
        LLVMSetLinkage(function, LLVMInternalLinkage);
    LLVMSetSection(function, section_for(emitter, SECTION_CODE));
    add_attributes(emitter, function, signature.runs_anywhere || signature.is_entry);
    if (strlen(signature.parameters) > MOST_OPTIMIZED_PARAMETERS)
        LLVMAddAttributeAtIndex(function, LLVMAttributeFunctionIndex, attribute_named(emitter, "optnone"));
    LLVMPositionBuilderAtEnd(emitter->builder, LLVMAppendBasicBlockInContext(emitter->llvm, function, ""));
    emitter->function = function;
    return function;
}

Value function_parameter(Emitter *emitter, int index) {
    return LLVMGetParam(emitter->function, (unsigned)index);
}

void function_return(Emitter *emitter, Value result) {
    if (result)
        LLVMBuildRet(emitter->builder, result);
    else
        LLVMBuildRetVoid(emitter->builder);
}

Value function_call(Emitter *emitter, Value function, const Value *arguments, int count) {
    return LLVMBuildCall2(emitter->builder, LLVMGlobalGetValueType(function), function, (Value *)arguments,
                          (unsigned)count, "");
}

void function_call_pointer(Emitter *emitter, Value pointer, const Value *arguments, int count) {
    LLVMTypeRef *types = NEW_ARRAY(emitter->context, LLVMTypeRef, count);
    for (int i = 0; i < count; i++) types[i] = LLVMTypeOf(arguments[i]);
    LLVMTypeRef type = LLVMFunctionType(LLVMVoidTypeInContext(emitter->llvm), types, (unsigned)count, false);
    LLVMBuildCall2(emitter->builder, type, pointer, (Value *)arguments, (unsigned)count, "");
}

Value module_variable(Emitter *emitter, const char *name, Value initial) {
    const char *symbol = prefixed(emitter, name);
    Value global = LLVMGetNamedGlobal(emitter->module, symbol);
    if (global) return global;
    global = LLVMAddGlobal(emitter->module, LLVMTypeOf(initial), symbol);
    LLVMSetInitializer(global, initial);
    LLVMSetLinkage(global, LLVMInternalLinkage);
    return global;
}

Value module_table(Emitter *emitter, const char *name, Bytes contents, int alignment) {
    Value data = LLVMConstStringInContext2(emitter->llvm, (const char *)contents.data, contents.size, true);
    Value global = LLVMAddGlobal(emitter->module, LLVMTypeOf(data), prefixed(emitter, name));
    LLVMSetInitializer(global, data);
    LLVMSetGlobalConstant(global, true);
    LLVMSetLinkage(global, LLVMInternalLinkage);
    LLVMSetAlignment(global, (unsigned)alignment);
    LLVMSetSection(global, section_for(emitter, SECTION_TABLES));
    return global;
}

void module_refill_table(Emitter *emitter, Value table, Bytes contents) {
    LLVMSetInitializer(table,
                       LLVMConstStringInContext2(emitter->llvm, (const char *)contents.data, contents.size, true));
}
