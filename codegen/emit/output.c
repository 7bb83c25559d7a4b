/* output.c - optimize a module, and turn it into an object, assembly or LLVM's text. */
#include <llvm-c/Analysis.h>
#include <stdio.h>
#include <string.h>

#include "codegen/emit/machine.h"
#include "codegen/emit/stack.h"
#include "codegen/emit/stamp.h"
#include "codegen/emit/weights.h"
#include "support/diagnostic.h"

/* Kernels arrive vectorised and unrolled, with their addresses worked out, so they need only tidying. */
static const char passes[] = "globaldce,function(sroa,early-cse,instcombine<no-verify-fixpoint>,simplifycfg,"
                             "loop-mssa(licm),early-cse)";

/* Collects what LLVM says while it emits. Errors have to be noted here, because after one that goes to the handler LLVM
 * still reports success. */
typedef struct {
    CallGraph *graph;
    char error[256];
} Listener;

static void hear(LLVMDiagnosticInfoRef diagnostic, void *argument) {
    Listener *listener = argument;
    LLVMDiagnosticSeverity severity = LLVMGetDiagInfoSeverity(diagnostic);
    if (severity != LLVMDSError && severity != LLVMDSWarning) return;
    char *message = LLVMGetDiagInfoDescription(diagnostic);
    if (severity == LLVMDSError)
        (void)snprintf(listener->error, sizeof listener->error, "%s", message);
    else
        call_graph_hear(listener->graph, message);
    LLVMDisposeMessage(message);
}

static bool refuse(Emitter *emitter, const char *message) {
    return diagnose_error(emitter->context, NOWHERE, "internal error: LLVM says: %s", message);
}

static bool verify(Emitter *emitter) {
    char *message = NULL;
    bool broken = LLVMVerifyModule(emitter->module, LLVMReturnStatusAction, &message);
    const char *reason = machine_take_message(emitter->context, message);
    return !broken || refuse(emitter, reason);
}

static bool emit(Emitter *emitter, LLVMModuleRef module, LLVMCodeGenFileType type, Listener *listener, Bytes *output) {
    char *message = NULL;
    LLVMMemoryBufferRef buffer = NULL;
    if (LLVMTargetMachineEmitToMemoryBuffer(emitter->machine, module, type, &message, &buffer))
        return refuse(emitter, machine_take_message(emitter->context, message));
    output->size = LLVMGetBufferSize(buffer);
    output->data = (const uint8_t *)arena_string(emitter->context, LLVMGetBufferStart(buffer), output->size);
    LLVMDisposeMemoryBuffer(buffer);
    return !listener->error[0] || refuse(emitter, listener->error);
}

/* With an operating system, the assembly for 32-bit Arm starts by naming the baseline's FPU. That overrides the
 * assembler's flags, so it would refuse the extensions that the functions use. */
static void admit_arm_extensions(Emitter *emitter) {
    static const char directives[] = ".fpu neon-vfpv4\n.arch_extension idiv";
    const Target *target = emitter->target;
    if (target->architecture == ARCHITECTURE_ARM && !target->bare_metal && strstr(target->triple, "v7"))
        LLVMAppendModuleInlineAsm(emitter->module, directives, strlen(directives));
}

static bool write_text(Emitter *emitter, Listener *listener, Bytes *text) {
    weights_define(emitter);
    if (emitter->options->format == CODE_ASSEMBLY) {
        admit_arm_extensions(emitter);
        return emit(emitter, emitter->module, LLVMAssemblyFile, listener, text);
    }
    const char *printed = machine_take_message(emitter->context, LLVMPrintModuleToString(emitter->module));
    *text = (Bytes){(const uint8_t *)printed, strlen(printed)};
    return true;
}

static int64_t loaded_bytes(const Emitter *emitter, const ObjectContents *contents) {
    int64_t bytes = -weights_reserved_bytes(emitter);
    for (int i = 0; i < contents->section_count; i++)
        if (emitter->format->is_loaded(contents->sections[i].name)) bytes += contents->sections[i].bytes;
    return bytes;
}

bool module_finish(Emitter *emitter, Compiled *compiled) {
    int64_t other_bytes =
        compiled->workspace_bytes + compiled->io_bytes + (emitter->weights ? 0 : compiled->weight_bytes);
    if (!weights_check_size(emitter, other_bytes) || !verify(emitter)) return false;
    if (!weights_choose_section(emitter)) return false;
    machine_run_passes(emitter->machine, emitter->module, passes);
    Listener *listener = NEW(emitter->context, Listener);
    listener->graph = call_graph_create(emitter);
    LLVMContextSetDiagnosticHandler(emitter->llvm, hear, listener);

    /* The sizes of the code and the stack are always measured on an object. Emitting changes a module, so if text is
     * wanted too, the object is made from a clone. */
    bool wants_object = emitter->options->format == CODE_OBJECT;
    LLVMModuleRef module = wants_object ? emitter->module : LLVMCloneModule(emitter->module);
    Bytes object = {0};
    weights_reserve(emitter, module);
    call_graph_ask(module);
    if (!emit(emitter, module, LLVMObjectFile, listener, &object)) return false;
    ObjectContents contents = object_read(emitter->context, object);
    if (!call_graph_measure(listener->graph, &contents, &compiled->stack_bytes)) return false;
    compiled->code_bytes = loaded_bytes(emitter, &contents);
    stamp_fill(emitter, compiled, object);
    if (!wants_object) return write_text(emitter, listener, &compiled->code);

    if (emitter->target->bare_metal && emitter->format->suit_bare_metal)
        emitter->format->suit_bare_metal(emitter->context, object);
    compiled->code = weights_splice(emitter, object);
    return true;
}
