/* weights.c - put the weights in the output. To LLVM they are only a declaration: it would copy a data array several
 * times over, and some models have half a gigabyte. */
#include "codegen/emit/weights.h"

#include <inttypes.h>
#include <string.h>

#include "support/diagnostic.h"

/* A program's code reaches its data through signed 32-bit offsets. This leaves room for the rest of it. */
#define MAX_WEIGHT_BYTES (INT64_C(2000) << 20)

typedef struct Weights {
    const char *symbol, *section;
    int64_t bytes;
    void (*fill)(const void *source, uint8_t *weights);
    const void *source;
} Weights;

Value address_in_this_process(const Emitter *emitter, const void *memory) {
    Value address = LLVMConstInt(LLVMInt64TypeInContext(emitter->llvm), (uintptr_t)memory, false);
    return LLVMConstIntToPtr(address, LLVMPointerTypeInContext(emitter->llvm, 0));
}

Value module_weights(Emitter *emitter, int64_t bytes, void (*fill)(const void *source, uint8_t *weights),
                     const void *source) {
    uint8_t **in_memory = emitter->options->weights_in_memory;
    if (in_memory) {
        *in_memory = arena_allocate_aligned(emitter->context, (size_t)bytes, (size_t)emitter->target->alignment);
        fill(source, *in_memory);
        return address_in_this_process(emitter, *in_memory);
    }
    Weights *weights = emitter->weights = NEW(emitter->context, Weights);
    *weights = (Weights){.bytes = bytes, .fill = fill, .source = source};
    weights->symbol = arena_format(emitter->context, "%s_weights", emitter->options->prefix);
    weights->section = emitter->options->weights_section;
    if (!weights->section)
        weights->section = emitter->format->section_name(emitter->context, SECTION_WEIGHTS, emitter->options->prefix);
    LLVMTypeRef type = LLVMArrayType2(LLVMInt8TypeInContext(emitter->llvm), (uint64_t)bytes);
    Value global = LLVMAddGlobal(emitter->module, type, weights->symbol);
    LLVMSetGlobalConstant(global, true);
    LLVMSetVisibility(global, LLVMHiddenVisibility);
    LLVMSetAlignment(global, (unsigned)emitter->target->alignment);
    return global;
}

bool weights_check_size(Emitter *emitter, int64_t ram_bytes) {
    const Target *target = emitter->target;
    int64_t bytes = emitter->weights ? emitter->weights->bytes : 0;
    if (bytes + ram_bytes > target->address_space)
        return diagnose_error(emitter->context, NOWHERE,
                              "the model needs %" PRId64 " bytes, and the address space of %s allows %" PRId64,
                              bytes + ram_bytes, target->description, target->address_space);
    if (bytes > MAX_WEIGHT_BYTES)
        return diagnose_error(emitter->context, NOWHERE,
                              "the weights take %" PRId64 " bytes, and the limit for one object is %" PRId64, bytes,
                              MAX_WEIGHT_BYTES);
    return true;
}

static Reservation reservation_of(const Emitter *emitter) {
    const Weights *weights = emitter->weights;
    return (Reservation){weights->section, weights->symbol, emitter->target->alignment, weights->bytes};
}

void weights_reserve(Emitter *emitter, LLVMModuleRef module) {
    if (!emitter->weights) return;
    Reservation reservation = reservation_of(emitter);
    const char *text = emitter->format->reserve(emitter->context, &reservation);
    LLVMAppendModuleInlineAsm(module, text, strlen(text));
}

Bytes weights_splice(Emitter *emitter, Bytes object) {
    const Weights *weights = emitter->weights;
    if (!weights) return object;
    Reservation reservation = reservation_of(emitter);
    uint8_t *contents = NULL;
    Bytes whole = emitter->format->grow(emitter->context, object, &reservation, &contents);
    weights->fill(weights->source, contents);
    return whole;
}

void weights_define(Emitter *emitter) {
    const Weights *weights = emitter->weights;
    Value global = weights ? LLVMGetNamedGlobal(emitter->module, weights->symbol) : NULL;
    if (!global) return; /* or optimized away */
    uint8_t *data = arena_allocate(emitter->context, (size_t)weights->bytes, 1);
    weights->fill(weights->source, data);
    LLVMSetInitializer(global, LLVMConstStringInContext2(emitter->llvm, (char *)data, (size_t)weights->bytes, true));
    LLVMSetLinkage(global, LLVMInternalLinkage);
    LLVMSetSection(global, weights->section);
}
