/* jit.c - load an object into this process. It is the same object that a user would link. */
#include "codegen/emit/jit.h"

#include <llvm-c/Core.h>
#include <llvm-c/LLJIT.h>

#include "codegen/emit/machine.h"
#include "support/diagnostic.h"

static void release_jit(void *jit) {
    LLVMConsumeError(LLVMOrcDisposeLLJIT(jit));
}

static LoadedFunction refuse(Context *context, LLVMErrorRef error) {
    char *message = LLVMGetErrorMessage(error);
    diagnose_error(context, NOWHERE, "cannot load the compiled code: %s", message);
    LLVMDisposeErrorMessage(message);
    return NULL;
}

LoadedFunction jit_load(Context *context, Bytes object, const char *symbol) {
    machine_initialize();
    LLVMOrcLLJITRef jit = NULL;
    LLVMErrorRef error = LLVMOrcCreateLLJIT(&jit, NULL);
    if (error) return refuse(context, error);
    context_defer(context, release_jit, jit);

    LLVMMemoryBufferRef buffer =
        LLVMCreateMemoryBufferWithMemoryRange((const char *)object.data, object.size, symbol, false);
    LLVMOrcExecutorAddress address = 0;
    error = LLVMOrcLLJITAddObjectFile(jit, LLVMOrcLLJITGetMainJITDylib(jit), buffer);
    if (!error) error = LLVMOrcLLJITLookup(jit, &address, symbol);
    if (error) return refuse(context, error);
    return (LoadedFunction)(uintptr_t)address; /* NOLINT(performance-no-int-to-ptr) */
}
