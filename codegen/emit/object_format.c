/* object_format.c - the rows for Mach-O, COFF and WebAssembly, whose objects are used as LLVM lays them out.
 * Their linkers have no scripts, so sections need no names of our own. */
#include "codegen/emit/object_format.h"

#include <string.h>

#include "support/diagnostic.h"

bool refuse_section(Context *context, const char *name) {
    diagnose_error(context, NOWHERE, "the weights cannot go in a section called '%s'", name);
    return diagnose_note(context, NOWHERE, "they need one to themselves, such as .weights");
}

const char *section_unless_taken(Context *context, const char *name, const char *const *taken, int count) {
    for (int i = 0; i < count; i++) {
        if (strncmp(name, taken[i], strlen(taken[i])) != 0) continue;
        refuse_section(context, name);
        return NULL;
    }
    return name;
}

static const char *usual_section(Context *context, SectionRole role, const char *prefix) {
    (void)context, (void)role, (void)prefix;
    return "";
}

/* A section belongs to a segment, and LLVM ends the process if it does not like either name. */
static const char *mach_o_section(Context *context, const char *name) {
    enum { LONGEST = 16 };
    static const char *const taken[] = {"__bss",      "__common",  "__compact_unwind", "__cstring", "__debug",
                                        "__eh_frame", "__literal", "__mod_",           "__text",    "__thread"};
    const char *whole = strchr(name, ',') ? name : arena_format(context, "__TEXT,%s", name);
    const char *section = strchr(whole, ',') + 1;
    if (*whole != ',' && section - 1 - whole <= LONGEST && *section && strlen(section) <= LONGEST &&
        !strchr(section, ','))
        return section_unless_taken(context, section, taken, COUNT(taken)) ? whole : NULL;
    diagnose_error(
        context, NOWHERE,
        "Mach-O names a section as SECTION or SEGMENT,SECTION, with up to %d characters in each, not as '%s'", LONGEST,
        name);
    return NULL;
}

static const char *coff_section(Context *context, const char *name) {
    static const char *const taken[] = {".bss",   ".CRT",   ".debug", ".drectve", ".edata", ".idata", ".llvm",
                                        ".pdata", ".reloc", ".rsrc",  ".text",    ".tls",   ".xdata"};
    return section_unless_taken(context, name, taken, COUNT(taken));
}

static const char *wasm_section(Context *context, const char *name) {
    static const char *const taken[] = {".bss",  ".custom_section", ".debug", ".fini_array", ".init_array",
                                        ".llvm", ".tbss",           ".tdata", ".text"};
    return section_unless_taken(context, name, taken, COUNT(taken));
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
        [SYSTEM_WINDOWS] = {usual_section, coff_section, is_always_loaded, coff_import},
        [SYSTEM_WASM] = {usual_section, wasm_section, wasm_is_loaded, wasm_import},
    };
    return others[system].section_name ? &others[system] : &elf_format;
}
