/* machine.c - start LLVM's back ends, and ask them what a CPU can do. */
#include "codegen/emit/machine.h"

#include <assert.h>
#include <llvm-c/Core.h>
#include <llvm-c/Transforms/PassBuilder.h>
#include <pthread.h>

#include "codegen/targets/target_names.h"

/* Each back end's assembly parser is started too, because the code that we emit has inline assembly. */
#define INITIALIZE(name)                                                                                               \
    (LLVMInitialize##name##TargetInfo(), LLVMInitialize##name##Target(), LLVMInitialize##name##TargetMC(),             \
     LLVMInitialize##name##AsmPrinter(), LLVMInitialize##name##AsmParser())

static void initialize_back_ends(void) {
    INITIALIZE(X86);
    INITIALIZE(AArch64);
    INITIALIZE(ARM);
    INITIALIZE(RISCV);
    INITIALIZE(WebAssembly);
    LLVMInitializeRISCVDisassembler(); /* for vector_frame.c */
}

void machine_initialize(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, initialize_back_ends);
}

const char *machine_take_message(Context *context, char *message) {
    const char *copy = arena_format(context, "%s", message);
    LLVMDisposeMessage(message);
    return copy;
}

Host machine_host(Context *context) {
    Host host;
    host.triple = machine_take_message(context, LLVMGetDefaultTargetTriple());
    host.cpu = machine_take_message(context, LLVMGetHostCPUName());
    host.features = machine_take_message(context, LLVMGetHostCPUFeatures());
    return host;
}

/* Most targets get position-independent code. That includes RISC-V without an operating system, where relative
 * addresses cost no more, and can reach the RAM that 64-bit boards have at 0x80000000. */
static LLVMRelocMode relocation_mode(const Target *target) {
    if (target->architecture == ARCHITECTURE_THUMB) return target->is_ropi ? LLVMRelocROPI : LLVMRelocStatic;
    return target->architecture == ARCHITECTURE_WASM ? LLVMRelocStatic : LLVMRelocPIC;
}

LLVMTargetMachineRef machine_create(const Target *target) {
    machine_initialize();
    Triple triple = triple_for_llvm(target);
    LLVMTargetRef back_end = NULL;
    LLVMGetTargetFromTriple(triple.text, &back_end, NULL);
    assert(back_end);

    LLVMTargetMachineOptionsRef options = LLVMCreateTargetMachineOptions();
    /* Where there is a baseline, the machine has only that, and each function names the extensions that it may use. The
     * other way round would not work, because RISC-V's assembler cannot turn an extension off for one function. */
    LLVMTargetMachineOptionsSetCPU(options, target->baseline.cpu ? target->baseline.cpu : target->cpu);
    LLVMTargetMachineOptionsSetFeatures(options, target->baseline.cpu ? target->baseline.features : target->features);
    if (target->abi) LLVMTargetMachineOptionsSetABI(options, target->abi);
    LLVMTargetMachineOptionsSetCodeGenOptLevel(options, LLVMCodeGenLevelDefault);
    LLVMTargetMachineOptionsSetRelocMode(options, relocation_mode(target));
    LLVMTargetMachineRef machine = LLVMCreateTargetMachineWithOptions(back_end, triple.text, options);
    LLVMDisposeTargetMachineOptions(options);
    return machine;
}

void machine_run_passes(LLVMTargetMachineRef machine, LLVMModuleRef module, const char *passes) {
    LLVMPassBuilderOptionsRef options = LLVMCreatePassBuilderOptions();
    LLVMErrorRef misspelt = LLVMRunPasses(module, passes, machine, options);
    assert(!misspelt);
    (void)misspelt;
    LLVMDisposePassBuilderOptions(options);
}

/* LLVM's C interface cannot be asked whether a CPU has a feature. But its inliner refuses to inline a function that
 * needs a feature which the caller lacks. So this makes an empty function for each feature, calls them all, runs the
 * inliner, and looks at which calls are gone. */
uint64_t machine_features(Context *context, const Target *target, const char *const *features, int count) {
    LLVMValueRef callees[64];
    const char *needs[COUNT(callees)];
    assert(count <= COUNT(callees));
    for (int i = 0; i < count; i++)
        needs[i] = arena_format(context, "%s%s+%s", target->features, *target->features ? "," : "", features[i]);

    LLVMTargetMachineRef machine = machine_create(target);
    LLVMContextRef llvm = LLVMContextCreate();
    LLVMModuleRef module = LLVMModuleCreateWithNameInContext("probe", llvm);
    LLVMBuilderRef builder = LLVMCreateBuilderInContext(llvm);
    LLVMTypeRef type = LLVMFunctionType(LLVMVoidTypeInContext(llvm), NULL, 0, false);
    for (int i = 0; i < count; i++) {
        callees[i] = LLVMAddFunction(module, "callee", type);
        LLVMAddTargetDependentFunctionAttr(callees[i], "target-features", needs[i]);
        LLVMPositionBuilderAtEnd(builder, LLVMAppendBasicBlockInContext(llvm, callees[i], ""));
        LLVMBuildRetVoid(builder);
    }
    LLVMPositionBuilderAtEnd(builder, LLVMAppendBasicBlockInContext(llvm, LLVMAddFunction(module, "caller", type), ""));
    for (int i = 0; i < count; i++) LLVMBuildCall2(builder, type, callees[i], NULL, 0, "");
    LLVMBuildRetVoid(builder);

    machine_run_passes(machine, module, "cgscc(inline)");
    uint64_t inlined = 0;
    for (int i = 0; i < count; i++) inlined |= (uint64_t)!LLVMGetFirstUse(callees[i]) << i;
    LLVMDisposeBuilder(builder);
    LLVMContextDispose(llvm);
    LLVMDisposeTargetMachine(machine);
    return inlined;
}
