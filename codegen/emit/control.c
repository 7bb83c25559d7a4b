/* control.c - variables, loops and branches. Loops test at the bottom, the form that LLVM turns into Cortex-M55's
 * low-overhead loops. */
#include <assert.h>

#include "codegen/emit/arithmetic.h"

/* A slot becomes a register, or a fixed part of the frame, only if it is made in the entry block. */
static Value allocate_slot(Emitter *emitter, LLVMTypeRef type) {
    LLVMBasicBlockRef current = LLVMGetInsertBlock(emitter->builder), entry = LLVMGetEntryBasicBlock(emitter->function);
    LLVMPositionBuilder(emitter->builder, entry, LLVMGetFirstInstruction(entry));
    Value slot = LLVMBuildAlloca(emitter->builder, type, "");
    LLVMPositionBuilderAtEnd(emitter->builder, current);
    return slot;
}

Value v_pointer_array(Emitter *emitter, int count) {
    return allocate_slot(emitter, LLVMArrayType2(LLVMPointerTypeInContext(emitter->llvm, 0), (uint64_t)count));
}

Value v_vector_array(Emitter *emitter, int count) {
    LLVMTypeRef vector = LLVMVectorType(LLVMFloatTypeInContext(emitter->llvm), (unsigned)emitter->target->lanes);
    return allocate_slot(emitter, LLVMArrayType2(vector, (uint64_t)count));
}

Variable v_variable(Emitter *emitter, Value initial) {
    Variable variable = {allocate_slot(emitter, LLVMTypeOf(initial))};
    v_set(emitter, variable, initial);
    return variable;
}

Value v_get(Emitter *emitter, Variable variable) {
    return LLVMBuildLoad2(emitter->builder, LLVMGetAllocatedType(variable.slot), variable.slot, "");
}

void v_set(Emitter *emitter, Variable variable, Value value) {
    assert(LLVMTypeOf(value) == LLVMGetAllocatedType(variable.slot));
    LLVMBuildStore(emitter->builder, value, variable.slot);
}

void v_move_pointer(Emitter *emitter, Variable pointer, int64_t bytes) {
    v_set(emitter, pointer, v_offset(emitter, v_get(emitter, pointer), DTYPE_UINT8, bytes));
}

static LLVMBasicBlockRef new_block(Emitter *emitter) {
    return LLVMAppendBasicBlockInContext(emitter->llvm, emitter->function, "");
}

/* Moves on to a block, and keeps the blocks in the order in which they were written. */
static void continue_in(Emitter *emitter, LLVMBasicBlockRef block) {
    LLVMMoveBasicBlockAfter(block, LLVMGetInsertBlock(emitter->builder));
    LLVMPositionBuilderAtEnd(emitter->builder, block);
}

/* The current block may already have returned. */
static void jump(Emitter *emitter, LLVMBasicBlockRef block) {
    if (!LLVMGetBasicBlockTerminator(LLVMGetInsertBlock(emitter->builder))) LLVMBuildBr(emitter->builder, block);
}

Loop loop_open(Emitter *emitter, Value begin, Value end, int64_t step) {
    assert(step > 0);
    Loop loop = {.open = true, .index = begin, .end = end, .step = step};
    if (LLVMIsAConstantInt(begin) && LLVMIsAConstantInt(end)) {
        int64_t extent = LLVMConstIntGetSExtValue(end) - LLVMConstIntGetSExtValue(begin);
        loop.open = extent > 0;
        if (extent <= step) return loop;
    }
    LLVMBasicBlockRef before = LLVMGetInsertBlock(emitter->builder);
    loop.body = new_block(emitter);
    loop.exit = new_block(emitter);
    LLVMBuildCondBr(emitter->builder, less(emitter, begin, end), loop.body, loop.exit);
    continue_in(emitter, loop.body);
    loop.index = LLVMBuildPhi(emitter->builder, LLVMTypeOf(begin), "");
    LLVMAddIncoming(loop.index, &begin, &before, 1);
    return loop;
}

void loop_close(Emitter *emitter, Loop *loop) {
    loop->open = false;
    if (!loop->body) return;
    LLVMBasicBlockRef last = LLVMGetInsertBlock(emitter->builder);
    Value next = v_index_add(emitter, loop->index, pattern(loop->index, loop->step));
    LLVMAddIncoming(loop->index, &next, &last, 1);
    LLVMBuildCondBr(emitter->builder, less(emitter, next, loop->end), loop->body, loop->exit);
    continue_in(emitter, loop->exit);
}

Branch branch_open(Emitter *emitter, Value condition) {
    if (LLVMIsAConstantInt(condition)) return (Branch){.open = !LLVMIsNull(condition)};
    LLVMBasicBlockRef body = new_block(emitter), exit = new_block(emitter);
    LLVMBuildCondBr(emitter->builder, condition, body, exit);
    continue_in(emitter, body);
    return (Branch){.open = true, .exit = exit};
}

void branch_close(Emitter *emitter, Branch *branch) {
    branch->open = false;
    if (!branch->exit) return;
    jump(emitter, branch->exit);
    continue_in(emitter, branch->exit);
}

Fork fork_open(Emitter *emitter, Value condition) {
    if (LLVMIsAConstantInt(condition)) return (Fork){{.open = true}, !LLVMIsNull(condition)};
    return (Fork){branch_open(emitter, condition), true};
}

void fork_next(Emitter *emitter, Fork *fork) {
    if (!fork->holds || !fork->branch.exit) {
        branch_close(emitter, &fork->branch);
        return;
    }
    LLVMBasicBlockRef otherwise = fork->branch.exit;
    *fork = (Fork){{.open = true, .exit = new_block(emitter)}, false};
    jump(emitter, fork->branch.exit);
    continue_in(emitter, otherwise);
}

Label v_label(Emitter *emitter) {
    Label label = {new_block(emitter)};
    jump(emitter, label.block);
    continue_in(emitter, label.block);
    return label;
}

void v_jump(Emitter *emitter, Label label) {
    jump(emitter, label.block);
}

void v_switch(Emitter *emitter, Value index, int count, void (*emit_case)(Emitter *, int, const void *),
              const void *argument) {
    LLVMBasicBlockRef exit = new_block(emitter);
    Value choice = LLVMBuildSwitch(emitter->builder, index, exit, (unsigned)count);
    for (int i = 0; i < count; i++) {
        LLVMBasicBlockRef block = new_block(emitter);
        if (i == 0)
            LLVMSetSuccessor(choice, 0, block); /* as the default, it saves a comparison */
        else
            LLVMAddCase(choice, pattern(index, i), block);
        continue_in(emitter, block);
        emit_case(emitter, i, argument);
        jump(emitter, exit);
    }
    continue_in(emitter, exit);
}
