/* module.h - an LLVM module for one target, from its creation to its bytes. */
#ifndef AMPC_CODEGEN_EMIT_MODULE_H
#define AMPC_CODEGEN_EMIT_MODULE_H

#include <llvm-c/Core.h>

#include "codegen/codegen.h"
#include "codegen/emit/object_format.h"

typedef LLVMValueRef Value;

typedef struct {
    const char *name;       /* follows the prefix and an underscore */
    const char *parameters; /* a letter each: p for a pointer, i for an int, x for an index */
    bool returns_int, exported;
    bool runs_anywhere; /* uses none of the target's extensions, so it can run before the CPU has been asked for them */
    bool is_entry;      /* the header declares it: it is exported, runs anywhere, and has a stamp (stamp.h) */
} Signature;

typedef struct {
    Context *context;
    const Target *target;
    const CodegenOptions *options;
    const ObjectFormat *format;
    LLVMContextRef llvm;
    LLVMModuleRef module;
    LLVMBuilderRef builder;
    Value function; /* being built */
    struct LLVMOpaqueTargetMachine *machine;
    struct Weights *weights;
    struct Amx *amx; /* as it was last configured; see amx.h */
    /* In a module with several variants (dispatch.h): the name of the one being built, which goes into the names of its
     * functions and data; and the functions that each would export if it were alone. */
    const char *variant;
    Signature *withheld;
    int withheld_count;
} Emitter;

/* The context owns LLVM's handles. */
Emitter *module_create(Context *context, const CodegenOptions *options);

/* Adds a function, which is never inlined, and moves the builder into it. */
Value function_begin(Emitter *emitter, Signature signature);
Value function_import(Emitter *emitter, Signature signature); /* from elsewhere, so its name has no prefix */
Value function_find(Emitter *emitter, const char *name);      /* NULL unless it has been begun */
Value function_parameter(Emitter *emitter, int index);
void function_return(Emitter *emitter, Value result); /* NULL for none */
Value function_call(Emitter *emitter, Value function, const Value *arguments, int count);

/* Calls a `void (*)(...)`, whose parameters have the arguments' types. */
void function_call_pointer(Emitter *emitter, Value pointer, const Value *arguments, int count);

/* Small read-only data, which counts as code. */
Value module_table(Emitter *emitter, const char *name, Bytes contents, int alignment);
void module_refill_table(Emitter *emitter, Value table, Bytes contents); /* with as many bytes as it had */

/* The address of a writable variable, which is made at the first call with its name. Each variant has its own, for
 * such things as what it knows of the CPU. */
Value module_variable(Emitter *emitter, const char *name, Value initial);

/* The address of the weights. `fill` is called once, on zeroed memory: for an object, that is their place in the
 * finished file, so LLVM never holds a copy. */
Value module_weights(Emitter *emitter, int64_t bytes, void (*fill)(const void *source, uint8_t *weights),
                     const void *source);

/* A constant pointer, for code that will run only here. */
Value address_in_this_process(const Emitter *emitter, const void *memory);

/* Optimizes and emits. Sets the code, and its code_bytes and stack_bytes whatever the format. The stack is that of
 * the deepest chain of calls, with libgcc's helpers. Fails if the weights, with the workspace_bytes and io_bytes
 * already in `compiled`, exceed the target's address space. */
bool module_finish(Emitter *emitter, Compiled *compiled);

#endif
