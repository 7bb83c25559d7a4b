/* object_format.h - all that differs between formats of object file, as a row for each. Reading an object needs no
 * such knowledge (object.h), but LLVM cannot amend one, and each format has its own names and directives. */
#ifndef AMPC_CODEGEN_EMIT_OBJECT_FORMAT_H
#define AMPC_CODEGEN_EMIT_OBJECT_FORMAT_H

#include "codegen/targets/target.h"

typedef enum { SECTION_CODE, SECTION_TABLES, SECTION_WEIGHTS } SectionRole;

/* A symbol for data that is not in the object yet. */
typedef struct {
    const char *section, *symbol;
    int alignment;
    int64_t bytes;
} Reservation;

typedef struct {
    /* An empty name leaves the choice to LLVM. */
    const char *(*section_name)(Context *context, SectionRole role, const char *prefix);

    /* LLVM's spelling of a section that the user named, or NULL after a diagnostic. */
    const char *(*users_section)(Context *context, const char *name);

    /* Whether a program would load a section of this name. LLVM's C interface does not give a section's flags. */
    bool (*is_loaded)(const char *section);

    /* The name in C of a symbol that the object refers to, or NULL if the linker itself defines it. */
    const char *(*imported_name)(const char *symbol);

    /* These two are for a format in which a section can grow while nothing else moves; see weights.c. The first gives
     * assembly that defines the symbol at the start of an empty section. The second copies an object in which that was
     * done. The copy's section has all its bytes, zeroed, at *contents. */
    const char *(*reserve)(Context *context, const Reservation *reservation);
    Bytes (*grow)(Context *context, Bytes object, const Reservation *reservation, uint8_t **contents);

    /* Optional: amends an object, in place, for a toolchain without an operating system. */
    void (*suit_bare_metal)(Context *context, Bytes object);
} ObjectFormat;

bool refuse_section(Context *context, const char *name); /* for the weights */

/* Gives the name back, or NULL after refusing one that starts with any of `taken`. */
const char *section_unless_taken(Context *context, const char *name, const char *const *taken, int count);

extern const ObjectFormat elf_format;

const ObjectFormat *object_format_of(System system);

#endif
