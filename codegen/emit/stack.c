/* stack.c - add up frames along the call graph, which has no cycles.
 * Calls between our functions are read from the IR. Calls to libgcc appear only during instruction selection, so
 * they are read from the object's relocations.
 * The size of a frame is in no table that LLVM's C interface can ask for. It has no switch for .stack_sizes, and
 * unwind tables and stack maps leave out any frame that is aligned for vectors. That leaves a warning, so we check
 * that it was understood. */
#include "codegen/emit/stack.h"

#include <stdlib.h>
#include <string.h>

#include "codegen/emit/vector_frame.h"
#include "support/diagnostic.h"
#include "support/integer.h"

/* The bytes of stack that each of the helpers in GCC 12's libgcc needs, with those that it calls. Each figure is the
 * largest over all of GCC's builds of the library for that kind of core. */
static const struct {
    int thumb1, thumb2, arm, riscv32, riscv64;
    const char *names; /* each between spaces */
} helpers[] = {
    {0, 0, 0, 0, 0, " __aeabi_llsl __aeabi_llsr __aeabi_lasr __ashldi3 __lshrdi3 __ashrdi3 __mulsi3 "},
    {8, 0, 12, 0, 0,
     " __aeabi_idiv __aeabi_uidiv __aeabi_idivmod __aeabi_uidivmod __divsi3 __udivsi3 __modsi3 __umodsi3 "},
    {28, 0, 28, 16, 16, " __aeabi_lmul __muldi3 __multi3 "},
    {96, 52, 72, 64, 0, " __aeabi_ldivmod __aeabi_uldivmod __divdi3 __udivdi3 __moddi3 __umoddi3 "},
    {24, 0, 0, 16, 32, " __aeabi_fadd __aeabi_fsub __addsf3 __subsf3 "},
    {32, 0, 0, 48, 80, " __aeabi_fmul __aeabi_fdiv __mulsf3 __divsf3 "},
    {24, 32, 32, 0, 0, " __aeabi_fcmpeq __aeabi_fcmplt __aeabi_fcmple __aeabi_fcmpge __aeabi_fcmpgt "},
    {0, 0, 0, 0, 0, " __aeabi_fcmpun __eqsf2 __nesf2 __ltsf2 __lesf2 __gesf2 __gtsf2 __unordsf2 "},
    {16, 0, 0, 16, 32, " __aeabi_i2f __aeabi_ui2f __floatsisf __floatunsisf "},
    {32, 0, 0, 0, 0, " __aeabi_f2iz __aeabi_f2uiz __fixsfsi __fixunssfsi "},
    {88, 0, 0, 64, 32, " __aeabi_l2f __aeabi_ul2f __floatdisf __floatundisf "},
    {96, 40, 48, 80, 0, " __aeabi_f2lz __aeabi_f2ulz __fixsfdi __fixunssfdi "},
    {32, 12, 24, 16, 32, " __aeabi_f2d __aeabi_d2f __aeabi_i2d __extendsfdf2 __truncdfsf2 __floatsidf "},
    {72, 16, 32, 80, 80, " __aeabi_dadd __aeabi_dsub __aeabi_dmul __aeabi_ddiv __adddf3 __subdf3 __muldf3 __divdf3 "},
};

typedef struct {
    const char *name;
    Value value;
    bool has_array;
    int64_t own_bytes, helper_bytes;
    int64_t total_bytes; /* negative until known */
} Frame;

struct CallGraph {
    Emitter *emitter;
    Frame *frames; /* sorted by name */
    int count;
};

static int compare_frames(const void *a, const void *b) {
    return strcmp(((const Frame *)a)->name, ((const Frame *)b)->name);
}

static Frame *frame_named(const CallGraph *graph, const char *name) {
    return bsearch(&(Frame){.name = name}, graph->frames, (size_t)graph->count, sizeof(Frame), compare_frames);
}

static const char *name_of(Value function) {
    size_t length = 0;
    return LLVMGetValueName2(function, &length);
}

CallGraph *call_graph_create(Emitter *emitter) {
    CallGraph *graph = NEW(emitter->context, CallGraph);
    graph->emitter = emitter;
    for (Value function = LLVMGetFirstFunction(emitter->module); function; function = LLVMGetNextFunction(function)) {
        if (LLVMIsDeclaration(function)) continue;
        bool has_array = LLVMIsAAllocaInst(LLVMGetFirstInstruction(LLVMGetEntryBasicBlock(function)));
        APPEND(emitter->context, graph->frames, graph->count,
               (Frame){.name = name_of(function), .value = function, .has_array = has_array, .total_bytes = -1});
    }
    qsort(graph->frames, (size_t)graph->count, sizeof(Frame), compare_frames);
    return graph;
}

void call_graph_ask(LLVMModuleRef module) {
    for (Value function = LLVMGetFirstFunction(module); function; function = LLVMGetNextFunction(function))
        if (!LLVMIsDeclaration(function)) LLVMAddTargetDependentFunctionAttr(function, "warn-stack-size", "0");
}

void call_graph_hear(CallGraph *graph, char *warning) {
    static const char before_size[] = "stack frame size (", before_name[] = "in function '";
    char *size = strstr(warning, before_size), *name = strstr(warning, before_name);
    if (!size || !name) return;
    *strrchr(name, '\'') = '\0';
    frame_named(graph, name + strlen(before_name))->own_bytes = strtoll(size + strlen(before_size), NULL, 10);
}

/* Negative for a symbol that is no helper. */
static int helper_bytes(Context *context, const Target *target, const char *symbol) {
    const char *word = arena_format(context, " %s ", symbol);
    bool is_arm = target->architecture == ARCHITECTURE_ARM; /* which may lack even a division */
    for (int i = 0; i < COUNT(helpers) && (target->bare_metal || is_arm); i++) {
        if (!strstr(helpers[i].names, word)) continue;
        if (is_arm) return helpers[i].arm;
        if (target->architecture == ARCHITECTURE_RISCV)
            return target->pointer_bytes == 4 ? helpers[i].riscv32 : helpers[i].riscv64;
        return target->is_thumb1 ? helpers[i].thumb1 : helpers[i].thumb2;
    }
    return -1;
}

/* Arguments that LLVM pushes around a call are not in the frame that it reports. It pushes on x86-64, and on Arm
 * when they are too many to reserve room for. */
static int64_t pushed_bytes(const Target *target, Value call) {
    int64_t count = LLVMGetNumArgOperands(call), unpushed = target->architecture == ARCHITECTURE_X86_64 ? 6 : 64;
    return count > unpushed ? round_up(count * target->pointer_bytes, 16) : 0;
}

/* Whether its vectors are longer than what its stack is aligned to, and LLVM likes them aligned. */
static bool aligns_frames(const Target *target) {
    return target->lanes > 1 &&
           (target->architecture == ARCHITECTURE_ARM || target->architecture == ARCHITECTURE_RISCV);
}

/* A function whose address is passed on, as a task's is, counts as called. */
static int64_t total_bytes(const CallGraph *graph, Frame *frame) {
    if (frame->total_bytes >= 0) return frame->total_bytes;
    const Target *target = graph->emitter->target;
    int64_t below = frame->helper_bytes;
    for (LLVMBasicBlockRef block = LLVMGetFirstBasicBlock(frame->value); block; block = LLVMGetNextBasicBlock(block)) {
        for (Value call = LLVMGetFirstInstruction(block); call; call = LLVMGetNextInstruction(call)) {
            for (int i = 0; LLVMIsACallInst(call) && i < LLVMGetNumOperands(call); i++) {
                Value callee = LLVMIsAFunction(LLVMGetOperand(call, (unsigned)i));
                if (!callee || LLVMIsDeclaration(callee)) continue;
                int64_t deeper = total_bytes(graph, frame_named(graph, name_of(callee)));
                below = maximum(below, pushed_bytes(target, call) + deeper);
            }
        }
    }
    /* LLVM's figure also leaves out x86-64's return address, and the gap left by aligning a frame for vectors. */
    int64_t gap = target->architecture == ARCHITECTURE_X86_64 ? 64 : aligns_frames(target) ? 4 * target->lanes : 0;
    int64_t unreported = (target->architecture == ARCHITECTURE_X86_64 ? 8 : 0) + (frame->own_bytes ? gap : 0);
    frame->total_bytes = frame->own_bytes + unreported + below;
    return frame->total_bytes;
}

static int compare_offsets(const void *a, const void *b) {
    uint64_t first = ((const ObjectSymbol *)a)->offset, second = ((const ObjectSymbol *)b)->offset;
    return (first > second) - (first < second);
}

/* Where each of the graph's functions starts, in that order. All are in one section. */
static const ObjectSymbol *function_starts(const CallGraph *graph, const ObjectContents *object) {
    ObjectSymbol *starts = NEW_ARRAY(graph->emitter->context, ObjectSymbol, graph->count);
    for (const ObjectSymbol *symbol = object->symbols; symbol < object->symbols + object->symbol_count; symbol++) {
        const Frame *frame = frame_named(graph, symbol->name);
        if (frame) starts[frame - graph->frames] = *symbol;
    }
    qsort(starts, (size_t)graph->count, sizeof *starts, compare_offsets);
    return starts;
}

static Frame *frame_holding(const CallGraph *graph, const ObjectSymbol *starts, uint64_t offset) {
    int low = 0;
    for (int high = graph->count; high - low > 1;) {
        int middle = (low + high) / 2;
        *(starts[middle].offset <= offset ? &low : &high) = middle;
    }
    return frame_named(graph, starts[low].name);
}

static void add_vector_frames(CallGraph *graph, const ObjectContents *object, const ObjectSymbol *starts) {
    const Emitter *emitter = graph->emitter;
    const char *name = emitter->format->section_name(emitter->context, SECTION_CODE, emitter->options->prefix);
    const ObjectSection *code = &object->sections[object_section_index(object, name)];
    for (int i = 0; i < graph->count; i++) {
        uint64_t end = i + 1 < graph->count ? starts[i + 1].offset : (uint64_t)code->bytes;
        Bytes own = {code->data + starts[i].offset, end - starts[i].offset};
        frame_named(graph, starts[i].name)->own_bytes += vector_frame_bytes(emitter->target, own);
    }
}

/* Guards against a change in the words of LLVM's warning: a function with an array on its stack certainly has a frame,
 * so one must have been heard of. */
static bool heard_of_frames(const CallGraph *graph) {
    for (const Frame *frame = graph->frames; frame < graph->frames + graph->count; frame++)
        if (frame->has_array && !frame->own_bytes)
            return diagnose_error(graph->emitter->context, NOWHERE,
                                  "internal error: LLVM did not report the stack frame of '%s'", frame->name);
    return true;
}

bool call_graph_measure(CallGraph *graph, const ObjectContents *object, int64_t *stack_bytes) {
    Context *context = graph->emitter->context;
    const Target *target = graph->emitter->target;
    const ObjectSymbol *starts = function_starts(graph, object);
    for (const ObjectSymbol *use = object->imports; use < object->imports + object->import_count; use++) {
        const char *name = graph->emitter->format->imported_name(use->name);
        if (!name || LLVMGetNamedFunction(graph->emitter->module, name)) continue; /* or we asked for it */
        int bytes = helper_bytes(context, target, name);
        if (bytes < 0)
            return diagnose_error(context, NOWHERE, "code for %s would need the library function '%s'",
                                  target->description, name);
        Frame *frame = frame_holding(graph, starts, use->offset);
        frame->helper_bytes = maximum(frame->helper_bytes, bytes);
    }
    if (!heard_of_frames(graph)) return false;
    if (target->architecture == ARCHITECTURE_RISCV) add_vector_frames(graph, object, starts);
    *stack_bytes = 0;
    for (int i = 0; i < graph->count; i++) *stack_bytes = maximum(*stack_bytes, total_bytes(graph, &graph->frames[i]));
    return true;
}
