/* conventions.c - unwind tables, frame records and stack probes. */
#include "codegen/emit/conventions.h"

#include <string.h>

/* Windows grows a stack only when the page just below it is touched. So a function whose frame is larger than a page
 * first calls __chkstk, which touches each page in turn. The C library has one, but a local symbol of that name keeps
 * the object free of it. The size comes in rax, or in x15 in units of 16 bytes, and only the two scratch registers used
 * here may change. A function that moves neither the stack pointer nor a saved register needs no unwind table. */
static const char *const stack_probes[] = {
    [ARCHITECTURE_X86_64] = ".text\n__chkstk:\nmovq %rsp, %r10\nmovq %rsp, %r11\nsubq %rax, %r11\n"
                            "1: testb %al, (%r10)\nsubq $4096, %r10\ncmpq %r11, %r10\nja 1b\n"
                            "testb %al, (%r11)\nretq\n",
    [ARCHITECTURE_AARCH64] = ".text\n.balign 4\n__chkstk:\nmov x16, sp\nsub x17, x16, x15, lsl 4\n"
                             "1: ldr xzr, [x16]\nsub x16, x16, 4096\ncmp x16, x17\nb.hi 1b\n"
                             "ldr xzr, [x17]\nret\n",
};

void conventions_for_module(Emitter *emitter) {
    if (emitter->target->system != SYSTEM_WINDOWS) return;
    const char *probe = stack_probes[emitter->target->architecture];
    LLVMAppendModuleInlineAsm(emitter->module, probe, strlen(probe));
}

/* Exceptions, debuggers and profilers walk the stack by the unwind tables, and by the chain of frame records that
 * Apple's ABIs and Windows's on AArch64 promise. */
void conventions_for_function(Emitter *emitter, Value function) {
    const Target *target = emitter->target;
    if (target->system != SYSTEM_APPLE && target->system != SYSTEM_WINDOWS) return;
    enum { AT_CALLS = 1, AT_EVERY_INSTRUCTION = 2 };
    static const char unwinds[] = "uwtable";
    LLVMAttributeRef table =
        LLVMCreateEnumAttribute(emitter->llvm, LLVMGetEnumAttributeKindForName(unwinds, strlen(unwinds)),
                                target->system == SYSTEM_APPLE ? AT_CALLS : AT_EVERY_INSTRUCTION);
    LLVMAddAttributeAtIndex(function, LLVMAttributeFunctionIndex, table);
    if (target->system == SYSTEM_WINDOWS && target->architecture == ARCHITECTURE_X86_64)
        LLVMAddTargetDependentFunctionAttr(function, "probe-stack", "__chkstk"); /* MinGW has another name for it */
    else
        LLVMAddTargetDependentFunctionAttr(function, "frame-pointer", "non-leaf");
}
