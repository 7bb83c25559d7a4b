/* fingerprint.c - hash LLVM's text of a copy of the module that has lost its names. */
#include "codegen/emit/fingerprint.h"

#include <string.h>

#include "codegen/emit/machine.h"
#include "support/name_table.h"

static void unname(Value global) {
    LLVMSetValueName2(global, "", 0);
    if (!LLVMIsAGlobalAlias(global)) LLVMSetSection(global, "");
}

uint64_t module_fingerprint(Emitter *emitter, const char *more) {
    LLVMModuleRef module = LLVMCloneModule(emitter->module);
    LLVMSetModuleIdentifier(module, "", 0);
    LLVMSetSourceFileName(module, more, strlen(more));
    for (Value each = LLVMGetFirstFunction(module); each; each = LLVMGetNextFunction(each))
        if (!LLVMGetIntrinsicID(each)) unname(each);
    for (Value each = LLVMGetFirstGlobal(module); each; each = LLVMGetNextGlobal(each)) unname(each);
    for (Value each = LLVMGetFirstGlobalAlias(module); each; each = LLVMGetNextGlobalAlias(each)) unname(each);
    const char *text = machine_take_message(emitter->context, LLVMPrintModuleToString(module));
    LLVMDisposeModule(module);
    return name_hash(text, strlen(text));
}
