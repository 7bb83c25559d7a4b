/* elf.c - the row for little-endian ELF. Its objects are our own, so nothing here checks them.
 * Each field of a header is described once for both the 32-bit and the 64-bit class. */
#include <elf.h>
#include <inttypes.h>
#include <string.h>

#include "codegen/emit/object.h"
#include "codegen/emit/object_format.h"
#include "support/integer.h"

/* Indexed by whether the object is of 64 bits. */
typedef struct {
    size_t offset[2], bytes[2];
} Field;

#define FIELD(type, member)                                                                                            \
    ((Field){{offsetof(Elf32_##type, member), offsetof(Elf64_##type, member)},                                         \
             {sizeof(((Elf32_##type *)0)->member), sizeof(((Elf64_##type *)0)->member)}})
#define GET(file, record, type, member) get(file, record, FIELD(type, member))

/* Records are named by their offset in the file. */
typedef size_t Record;

static bool is_wide(const uint8_t *file) {
    return file[EI_CLASS] == ELFCLASS64;
}

static uint64_t get(const uint8_t *file, Record record, Field field) {
    const uint8_t *at = file + record + field.offset[is_wide(file)];
    uint64_t value = 0;
    for (size_t i = 0; i < field.bytes[is_wide(file)]; i++) value |= (uint64_t)at[i] << 8 * i;
    return value;
}

static void set(uint8_t *file, Record record, Field field, uint64_t value) {
    uint8_t *at = file + record + field.offset[is_wide(file)];
    for (size_t i = 0; i < field.bytes[is_wide(file)]; i++) at[i] = (uint8_t)(value >> 8 * i);
}

static Record section_header(Context *context, Bytes object, const char *name) {
    ObjectContents contents = object_read(context, object);
    size_t index = (size_t)object_section_index(&contents, name);
    return GET(object.data, 0, Ehdr, e_shoff) + index * GET(object.data, 0, Ehdr, e_shentsize);
}

/* Names with the prefix let a linker script place each model, and --gc-sections drop it. */
static const char *section_name(Context *context, SectionRole role, const char *prefix) {
    return arena_format(context, "%s.%s%s", role == SECTION_CODE ? ".text" : ".rodata", prefix,
                        role == SECTION_WEIGHTS ? ".weights" : "");
}

/* The weights' section grows by itself, so it cannot be one that LLVM fills too, or gives another meaning. */
static const char *users_section(Context *context, const char *name) {
    static const char *const taken[] = {
        ".apple_",       ".ARM.",   ".bss",    ".comment",    ".ctors",      ".debug", ".dtors",
        ".eh_frame",     ".fini",   ".group",  ".init",       ".llvm",       ".note",  ".preinit_array",
        ".pseudo_probe", ".rel",    ".riscv.", ".rodata.cst", ".rodata.str", ".sbss",  ".sdata",
        ".stack_sizes",  ".strtab", ".symtab", ".tbss",       ".tdata"};
    bool is_free = !strchr(name, ',') && strcmp(name, ".text") != 0 && strcmp(name, ".rodata") != 0;
    if (is_free) return section_unless_taken(context, name, taken, COUNT(taken));
    refuse_section(context, name);
    return NULL;
}

static bool is_loaded(const char *section) {
    static const char *const for_the_linker[] = {".rel", ".strtab", ".symtab", ".ARM.attributes", ".riscv.attributes"};
    for (int i = 0; i < COUNT(for_the_linker); i++)
        if (strncmp(section, for_the_linker[i], strlen(for_the_linker[i])) == 0) return false;
    return true;
}

static const char *imported_name(const char *symbol) {
    return symbol;
}

static const char *reserve(Context *context, const Reservation *reservation) {
    const char *symbol = reservation->symbol;
    return arena_format(context,
                        ".pushsection %s,\"a\",%%progbits\n.balign %d\n.type %s,%%object\n"
                        ".size %s,%" PRId64 "\n%s:\n.popsection\n",
                        reservation->section, reservation->alignment, symbol, symbol, reservation->bytes, symbol);
}

/* A section may lie anywhere in the file, so this one goes at the end and nothing else moves. */
static Bytes grow(Context *context, Bytes object, const Reservation *reservation, uint8_t **contents) {
    Record section = section_header(context, object, reservation->section);
    size_t start = (size_t)round_up((int64_t)object.size, reservation->alignment), bytes = (size_t)reservation->bytes;
    uint8_t *file = arena_allocate(context, start + bytes, 1);
    memcpy(file, object.data, object.size);
    set(file, section, FIELD(Shdr, sh_offset), start);
    set(file, section, FIELD(Shdr, sh_size), bytes);
    *contents = file + start;
    return (Bytes){file, start + bytes};
}

/* GNU ld warns if only some objects have this note, and those of a bare-metal toolchain do not. */
static void suit_bare_metal(Context *context, Bytes object) {
    Record note = section_header(context, object, ".note.GNU-stack");
    memset((uint8_t *)object.data + note, 0, GET(object.data, 0, Ehdr, e_shentsize));
}

const ObjectFormat elf_format = {section_name, users_section, is_loaded, imported_name, reserve, grow, suit_bare_metal};
