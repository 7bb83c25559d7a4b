/* overwrite.c - keep a mistyped file name from destroying a model, a source file or anything else of the user's.
 * ampc keeps no record of what it wrote, so it judges the old file and the new one by their contents. The old one may
 * go if it is of a kind that only a compiler writes, or of the same kind as the new one. If its contents are of no
 * known kind, as a damaged output's are, its name must be one that is usual for the new kind. */
#define _GNU_SOURCE /* for memmem */
#include "driver/overwrite.h"

#include <ctype.h>
#include <string.h>
#include <sys/stat.h>

#include "driver/stub.h"
#include "support/bytes.h"
#include "support/diagnostic.h"

typedef enum {
    BY_COMPILER, /* any output may replace it */
    BY_ANYONE,   /* people make such files too, so only an output of the same kind may replace it */
    BY_OTHERS,   /* ampc writes no such file */
} Author;

typedef struct {
    Author author;
    bool (*test)(Bytes contents);
    const char *opening;    /* how the text starts, after any blanks */
    const char *marks[2];   /* what it contains */
    const char *extensions; /* its usual ones, each followed by a space */
} Kind;

static bool contains(Bytes contents, const char *text) {
    return memmem(contents.data, contents.size, text, strlen(text)) != NULL;
}

static bool has_at(Bytes contents, size_t offset, const char *pair) {
    return contents.size >= offset + 2 && memcmp(contents.data + offset, pair, 2) == 0;
}

/* A program or a shared library starts alike, so the second test is for what only an object has: its type in ELF and
 * Mach-O, no header for the loader in COFF, and a section for the linker in WebAssembly. */
static bool is_object(Bytes contents) {
    if (bytes_start_with(contents, "\177ELF")) return has_at(contents, 16, "\1\0");
    if (bytes_start_with(contents, "\xcf\xfa\xed\xfe")) return has_at(contents, 12, "\1\0");
    if (has_at(contents, 0, "\x64\x86") || has_at(contents, 0, "\x64\xaa")) return has_at(contents, 16, "\0\0");
    return has_at(contents, 0, "\0a") && has_at(contents, 2, "sm") && contains(contents, "\7linking");
}

static bool is_tensor_file(Bytes contents) {
    bool is_safetensors = contents.size > 8 && contents.data[7] == 0 && contents.data[8] == '{';
    return is_safetensors || bytes_start_with(contents, "\x93NUMPY") ||
           (bytes_start_with(contents, "PK\3\4") && contains(contents, ".npy"));
}

/* One rule, then only targets: a Makefile has recipes or variables as well. */
static bool is_depfile(Bytes contents) {
    const uint8_t *end = contents.data + contents.size, *line_end = memchr(contents.data, '\n', contents.size);
    if (!line_end || end[-1] != '\n' || !memchr(contents.data, ':', (size_t)(line_end - contents.data))) return false;
    for (const uint8_t *at = line_end + 1; at < end; at++)
        if (*at == '\n' && at[-1] != ':') return false;
    return !contains(contents, ";") && !contains(contents, "\"");
}

/* The first row that fits counts. */
static const Kind kinds[] = {
    {BY_COMPILER, is_object, .extensions = ".o .obj "},
    {BY_ANYONE, is_tensor_file, .extensions = ".npy .npz .safetensors "},
    {BY_COMPILER, stub_recognize},
    {BY_ANYONE, .opening = WEIGHTS_FILE_MAGIC}, /* it may be the only copy, and others use its usual extensions */
    {BY_COMPILER, .opening = "; ModuleID", .extensions = ".ll "},
    {BY_COMPILER, .opening = ".", {"_run:", "_run_for_header_"}, ".s .asm "},
    {BY_COMPILER, .opening = "<!DOCTYPE html", {"\"workspace_bytes\""}, ".html "},   /* --report */
    {BY_COMPILER, .opening = "{", {"\"version\"", "\"workspace_bytes\""}, ".json "}, /* --report */
    {BY_COMPILER, .opening = "{", {"\"version\"", "\"least_ms\""}, ".json "},        /* bench */
    {BY_COMPILER, .opening = "{", {"\"version\"", "\"samples\""}, ".json "},         /* compare */
    {BY_COMPILER, .opening = "ms ", {"GFLOP/s"}},                                    /* bench */
    {BY_COMPILER, .opening = "line ", {"own error"}},                                /* compare */
    {BY_COMPILER, .opening = "buffers\n", {"\nkernel 0: "}, ".txt .kernels .plan "}, /* --emit kernels and plan */
    {BY_ANYONE, .opening = "{", {"\"version\""}, ".json "},                          /* a policy */
    {BY_ANYONE, .opening = "#[version", {"def @", "/* ty="}, ".ir .relay "},         /* a printed graph */
    {BY_OTHERS, .marks = {"def @"}},                                                 /* a hand-written one */
    {BY_OTHERS, .opening = "{"},
    {BY_OTHERS, .opening = "<"},
    {BY_ANYONE, is_depfile, .extensions = ".d .dep .deps "},
};

/* Names under which nobody keeps anything, whatever is written there. */
static const char scratch_extensions[] = ".out .tmp .log ";

static Bytes without_leading_blanks(Bytes text) {
    while (text.size && isspace(*text.data)) text = (Bytes){text.data + 1, text.size - 1};
    return text;
}

static bool is_of_kind(Bytes contents, const Kind *kind) {
    if (kind->test) return kind->test(contents);
    if (kind->opening && !bytes_start_with(without_leading_blanks(contents), kind->opening)) return false;
    for (int i = 0; i < COUNT(kind->marks) && kind->marks[i]; i++)
        if (!contains(contents, kind->marks[i])) return false;
    return true;
}

/* NULL if no row fits. */
static const Kind *kind_of(Bytes contents) {
    for (int i = 0; i < COUNT(kinds) && contents.size; i++)
        if (is_of_kind(contents, &kinds[i])) return &kinds[i];
    return NULL;
}

static bool has_one_of(Context *context, const char *path, const char *extensions) {
    for (const char *at = extensions; at && *at; at += strcspn(at, " ") + 1)
        if (path_has_extension(path, arena_string(context, at, strcspn(at, " ")))) return true;
    return false;
}

/* Listings for people have no row above, but two of one sort start with the same word. */
static bool start_alike(Bytes a, Bytes b) {
    a = without_leading_blanks(a);
    b = without_leading_blanks(b);
    size_t same = 0;
    while (same < a.size && same < b.size && a.data[same] == b.data[same] && isalpha(a.data[same])) same++;
    return same > 0 && (same == b.size || !isalpha(b.data[same]));
}

static bool may_replace(Context *context, Bytes old, const OutputFile *file) {
    if (stub_recognize(file->contents)) return stub_recognize(old);
    const Kind *old_kind = kind_of(old), *new_kind = kind_of(file->contents);
    if (old_kind && old_kind->author == BY_OTHERS) return false;
    if (has_one_of(context, file->path, scratch_extensions)) return true;
    if (old_kind) return old_kind->author == BY_COMPILER || old_kind == new_kind;
    if (new_kind) return has_one_of(context, file->path, new_kind->extensions);
    return start_alike(old, file->contents) || path_has_extension(file->path, ".txt");
}

bool overwrite_check(Context *context, const OutputFile *file, const char *option) {
    struct stat status;
    if (path_is_stream(file->path) || stat(file->path, &status) != 0 || !S_ISREG(status.st_mode) || !status.st_size)
        return true;
    /* The old file is read in a context of its own, so that it does not count as one of the build's inputs. */
    Context *scratch = context_child(context);
    scratch->memory_files = NULL;
    Bytes old;
    bool readable = file_read(scratch, file->path, &old), allowed = readable && may_replace(scratch, old, file);
    diagnostics_adopt(context, scratch);
    context_destroy(scratch);
    if (allowed) return true;
    if (readable)
        diagnose_error(context, NOWHERE,
                       "'%s' was not written by ampc, or holds another kind of output, so it will not be replaced",
                       file->path);
    return diagnose_note(context, NOWHERE, "remove it, or name another file with %s", option);
}
