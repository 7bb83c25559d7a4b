/* object.h - read an object that LLVM has just written, whatever its format. */
#ifndef AMPC_CODEGEN_EMIT_OBJECT_H
#define AMPC_CODEGEN_EMIT_OBJECT_H

#include "support/context.h"

typedef struct {
    const char *name;
    int64_t bytes;
    const uint8_t *data; /* within the object */
} ObjectSection;

typedef struct {
    const char *name;
    uint64_t offset; /* in its section */
} ObjectSymbol;

typedef struct {
    ObjectSection *sections; /* in the order of the file */
    ObjectSymbol *symbols;   /* those that it defines */
    ObjectSymbol *imports;   /* each use of a symbol that it does not define, with the offset of the use */
    int section_count, symbol_count, import_count;
} ObjectContents;

/* LLVM's C interface does not give a name's length, and outside ELF not every name ends in a zero. So the name of a
 * section or of a defined symbol may run on there, and a zero must follow the object. */
ObjectContents object_read(Context *context, Bytes object);

/* The position of a section that exists. */
int object_section_index(const ObjectContents *contents, const char *name);

#endif
