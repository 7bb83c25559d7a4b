/* object.c - list an object's sections, symbols and imports through llvm-c/Object.h. */
#include "codegen/emit/object.h"

#include <assert.h>
#include <llvm-c/Core.h>
#include <llvm-c/Object.h>
#include <string.h>

typedef struct {
    LLVMMemoryBufferRef buffer;
    LLVMBinaryRef binary;
    LLVMSectionIteratorRef section, home;
    LLVMSymbolIteratorRef symbol;
    LLVMRelocationIteratorRef relocation;
} Reader;

static void release_reader(void *resource) {
    Reader *reader = resource;
    LLVMDisposeRelocationIterator(reader->relocation);
    LLVMDisposeSymbolIterator(reader->symbol);
    LLVMDisposeSectionIterator(reader->home);
    LLVMDisposeSectionIterator(reader->section);
    LLVMDisposeBinary(reader->binary);
    LLVMDisposeMemoryBuffer(reader->buffer);
}

static const char *copy_name(Context *context, const char *name) {
    return arena_format(context, "%s", name ? name : "");
}

static bool is_defined(const Reader *reader) {
    LLVMMoveToContainingSection(reader->home, reader->symbol);
    return !LLVMObjectFileIsSectionIteratorAtEnd(reader->binary, reader->home);
}

static void read_symbols(Context *context, Reader *reader, ObjectContents *contents) {
    reader->symbol = LLVMObjectFileCopySymbolIterator(reader->binary);
    for (; !LLVMObjectFileIsSymbolIteratorAtEnd(reader->binary, reader->symbol); LLVMMoveToNextSymbol(reader->symbol)) {
        if (!is_defined(reader)) continue;
        uint64_t offset = LLVMGetSymbolAddress(reader->symbol) - LLVMGetSectionAddress(reader->home);
        ObjectSymbol symbol = {copy_name(context, LLVMGetSymbolName(reader->symbol)), offset};
        APPEND(context, contents->symbols, contents->symbol_count, symbol);
    }
}

/* Some relocations, such as RISC-V's marks for the linker, have no symbol. */
static void read_imports(Context *context, Reader *reader, ObjectContents *contents) {
    LLVMDisposeRelocationIterator(reader->relocation);
    reader->relocation = LLVMGetRelocations(reader->section);
    for (; !LLVMIsRelocationIteratorAtEnd(reader->section, reader->relocation);
         LLVMMoveToNextRelocation(reader->relocation)) {
        LLVMDisposeSymbolIterator(reader->symbol);
        reader->symbol = LLVMGetRelocationSymbol(reader->relocation);
        if (LLVMObjectFileIsSymbolIteratorAtEnd(reader->binary, reader->symbol) || is_defined(reader)) continue;
        ObjectSymbol use = {copy_name(context, LLVMGetSymbolName(reader->symbol)),
                            LLVMGetRelocationOffset(reader->relocation)};
        APPEND(context, contents->imports, contents->import_count, use);
    }
}

ObjectContents object_read(Context *context, Bytes object) {
    Reader *reader = NEW(context, Reader);
    context_defer(context, release_reader, reader);
    char *message = NULL;
    reader->buffer = LLVMCreateMemoryBufferWithMemoryRange((const char *)object.data, object.size, "object", false);
    reader->binary = LLVMCreateBinary(reader->buffer, NULL, &message);
    assert(reader->binary);
    reader->section = LLVMObjectFileCopySectionIterator(reader->binary);
    reader->home = LLVMObjectFileCopySectionIterator(reader->binary);

    ObjectContents contents = {0};
    read_symbols(context, reader, &contents);
    for (; !LLVMObjectFileIsSectionIteratorAtEnd(reader->binary, reader->section);
         LLVMMoveToNextSection(reader->section)) {
        ObjectSection section = {copy_name(context, LLVMGetSectionName(reader->section)),
                                 (int64_t)LLVMGetSectionSize(reader->section),
                                 (const uint8_t *)LLVMGetSectionContents(reader->section)};
        APPEND(context, contents.sections, contents.section_count, section);
        read_imports(context, reader, &contents);
    }
    return contents;
}

int object_section_index(const ObjectContents *contents, const char *name) {
    int index = 0;
    while (strcmp(contents->sections[index].name, name) != 0) {
        index++;
        assert(index < contents->section_count);
    }
    return index;
}
