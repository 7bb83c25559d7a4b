/* object_format.c - the rows for Mach-O, COFF and WebAssembly, whose objects are used as LLVM lays them out.
 * Their linkers have no scripts, so sections need no names of our own. */
#include "codegen/emit/object_format.h"

#include <string.h>

#include "support/diagnostic.h"

static const char *usual_section(Context *context, SectionRole role, const char *prefix) {
    (void)context, (void)role, (void)prefix;
    return "";
}

/* A section belongs to a segment, and LLVM ends the process if it does not like either name. */
static const char *mach_o_section(Context *context, const char *name) {
    enum { LONGEST = 16 };
    const char *whole = strchr(name, ',') ? name : arena_format(context, "__TEXT,%s", name);
    const char *section = strchr(whole, ',') + 1;
    if (*whole != ',' && section - 1 - whole <= LONGEST && *section && strlen(section) <= LONGEST &&
        !strchr(section, ','))
        return whole;
    diagnose_error(
        context, NOWHERE,
        "Mach-O names a section as SECTION or SEGMENT,SECTION, with up to %d characters in each, not as '%s'", LONGEST,
        name);
    return NULL;
}

/* Besides code and data, Mach-O and COFF have only the tables for unwinding, which are loaded too. */
static bool is_always_loaded(const char *section) {
    (void)section;
    return true;
}

static const char *mach_o_import(const char *symbol) {
    return symbol + strlen("_");
}

static const char *coff_import(const char *symbol) {
    return symbol;
}

static bool wasm_is_loaded(const char *section) {
    return strcmp(section, "CODE") == 0 || strcmp(section, "DATA") == 0;
}

/* Only the start is compared, as no zero ends these names in the file. */
static const char *wasm_import(const char *symbol) {
    static const char *const from_the_linker[] = {"__stack_pointer", "__indirect_function_table"};
    for (int i = 0; i < COUNT(from_the_linker); i++)
        if (strncmp(symbol, from_the_linker[i], strlen(from_the_linker[i])) == 0) return NULL;
    return symbol;
}

const ObjectFormat *object_format_of(System system) {
    static const ObjectFormat others[] = {
        [SYSTEM_APPLE] = {usual_section, mach_o_section, is_always_loaded, mach_o_import},
        [SYSTEM_WINDOWS] = {usual_section, NULL, is_always_loaded, coff_import},
        [SYSTEM_WASM] = {usual_section, NULL, wasm_is_loaded, wasm_import},
    };
    return others[system].section_name ? &others[system] : &elf_format;
}
