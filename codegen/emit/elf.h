/* elf.h - read and amend the little-endian ELF objects, of either class, that LLVM has just written.
 * They are our own, so nothing here checks them. */
#ifndef AMPC_CODEGEN_EMIT_ELF_H
#define AMPC_CODEGEN_EMIT_ELF_H

#include "support/context.h"

/* The sizes of all the sections that a program would load. */
int64_t elf_loaded_bytes(Bytes object);

/* A function's use of an undefined symbol. */
typedef struct {
    const char *function, *symbol;
} Import;

Import *elf_imports(Context *context, Bytes object, int *count);

/* Copies the object and gives its empty section `name` this many zero bytes, which end the copy. */
Bytes elf_grow_section(Context *context, Bytes object, const char *name, size_t bytes);

/* Blanks the header of a section that nothing refers to. */
void elf_drop_section(uint8_t *object, const char *name);

#endif
