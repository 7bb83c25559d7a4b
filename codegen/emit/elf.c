/* elf.c - read and amend ELF objects. Each field is described once for both classes, so no code is written twice. */
#include "codegen/emit/elf.h"

#include <assert.h>
#include <elf.h>
#include <string.h>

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

static size_t section_count(const uint8_t *file) {
    return GET(file, 0, Ehdr, e_shnum);
}

static Record section_at(const uint8_t *file, size_t index) {
    return GET(file, 0, Ehdr, e_shoff) + index * GET(file, 0, Ehdr, e_shentsize);
}

static size_t entry_count(const uint8_t *file, Record table) {
    return GET(file, table, Shdr, sh_size) / GET(file, table, Shdr, sh_entsize);
}

static Record entry_at(const uint8_t *file, Record table, size_t index) {
    return GET(file, table, Shdr, sh_offset) + index * GET(file, table, Shdr, sh_entsize);
}

/* LLVM keeps the names of sections and of symbols in one table. */
static const char *name_at(const uint8_t *file, uint64_t offset) {
    Record names = section_at(file, GET(file, 0, Ehdr, e_shstrndx));
    return (const char *)file + GET(file, names, Shdr, sh_offset) + offset;
}

static Record section_named(const uint8_t *file, const char *name) {
    size_t index = 0;
    while (strcmp(name_at(file, GET(file, section_at(file, index), Shdr, sh_name)), name) != 0) {
        index++;
        assert(index < section_count(file));
    }
    return section_at(file, index);
}

int64_t elf_loaded_bytes(Bytes object) {
    const uint8_t *file = object.data;
    uint64_t bytes = 0;
    for (size_t i = 0; i < section_count(file); i++) {
        Record section = section_at(file, i);
        if (GET(file, section, Shdr, sh_flags) & SHF_ALLOC) bytes += GET(file, section, Shdr, sh_size);
    }
    return (int64_t)bytes;
}

static bool function_holds(const uint8_t *file, Record symbol, uint64_t offset) {
    uint64_t start = GET(file, symbol, Sym, st_value) & ~UINT64_C(1); /* the low bit marks Thumb code */
    return ELF32_ST_TYPE(GET(file, symbol, Sym, st_info)) == STT_FUNC && start <= offset &&
           offset < start + GET(file, symbol, Sym, st_size);
}

Import *elf_imports(Context *context, Bytes object, int *count) {
    const uint8_t *file = object.data;
    Record symbols = section_named(file, ".symtab");
    Import *imports = NULL;
    size_t function = 0; /* relocations come in order, so each search starts where the last one ended */
    *count = 0;
    for (size_t i = 0; i < section_count(file); i++) {
        Record table = section_at(file, i);
        uint64_t type = GET(file, table, Shdr, sh_type);
        if (type != SHT_REL && type != SHT_RELA) continue;
        for (size_t j = 0; j < entry_count(file, table); j++) {
            Record relocation = entry_at(file, table, j);
            uint64_t index = GET(file, relocation, Rel, r_info) >> (is_wide(file) ? 32 : 8);
            Record symbol = entry_at(file, symbols, index);
            if (index == STN_UNDEF || GET(file, symbol, Sym, st_shndx) != SHN_UNDEF) continue;
            while (!function_holds(file, entry_at(file, symbols, function), GET(file, relocation, Rel, r_offset)))
                function = (function + 1) % entry_count(file, symbols);
            APPEND(context, imports, *count,
                   (Import){name_at(file, GET(file, entry_at(file, symbols, function), Sym, st_name)),
                            name_at(file, GET(file, symbol, Sym, st_name))});
        }
    }
    return imports;
}

Bytes elf_grow_section(Context *context, Bytes object, const char *name, size_t bytes) {
    Record section = section_named(object.data, name);
    size_t start = (size_t)round_up((int64_t)object.size, (int64_t)GET(object.data, section, Shdr, sh_addralign));
    uint8_t *file = arena_allocate(context, start + bytes, 1);
    memcpy(file, object.data, object.size);
    set(file, section, FIELD(Shdr, sh_offset), start);
    set(file, section, FIELD(Shdr, sh_size), bytes);
    return (Bytes){file, start + bytes};
}

void elf_drop_section(uint8_t *object, const char *name) {
    memset(object + section_named(object, name), 0, GET(object, 0, Ehdr, e_shentsize));
}
