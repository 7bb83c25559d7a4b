/* file_read.c - read a whole file. A large one is mapped, so that weights cost no memory until they are packed;
 * a small one is copied, so that sanitizers see where it ends. */
#define _DEFAULT_SOURCE /* for madvise: glibc ignores the POSIX form */
#include "support/file.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "support/diagnostic.h"
#include "support/text.h"

enum { LEAST_MAPPED_BYTES = 1 << 20, READ_BYTES = 16 << 10 };

typedef struct OpenFile {
    int descriptor; /* -1 once closed */
    void *mapping;
    size_t size;
    struct OpenFile *next; /* of those that are mapped */
} OpenFile;

static void release_file(void *resource) {
    const OpenFile *file = resource;
    if (file->descriptor >= 0) close(file->descriptor);
    if (file->mapping) munmap(file->mapping, file->size);
}

static bool copy_contents(Context *context, int descriptor, Bytes *contents) {
    Text text = {.context = context};
    uint8_t buffer[READ_BYTES];
    for (ssize_t got; (got = read(descriptor, buffer, sizeof buffer)) != 0;) {
        if (got < 0 && errno != EINTR) return false;
        if (got > 0) text_append(&text, buffer, (size_t)got);
    }
    *contents = text_bytes(&text);
    if (text.size < LEAST_MAPPED_BYTES) contents->data = arena_copy(context, text.data, text.size);
    return true;
}

/* Leaves the cause of a failure in errno. */
static bool load(Context *context, const char *path, Bytes *contents) {
    if (strcmp(path, "-") == 0) return copy_contents(context, STDIN_FILENO, contents);
    OpenFile *file = NEW(context, OpenFile);
    file->descriptor = -1;
    context_defer(context, release_file, file);
    file->descriptor = open(path, O_RDONLY | O_CLOEXEC);
    struct stat status;
    if (file->descriptor < 0 || fstat(file->descriptor, &status) != 0) return false;
    if (S_ISREG(status.st_mode) && status.st_size >= LEAST_MAPPED_BYTES) {
        file->size = (size_t)status.st_size;
        void *mapping = mmap(NULL, file->size, PROT_READ, MAP_PRIVATE, file->descriptor, 0);
        if (mapping == MAP_FAILED) return false;
        file->mapping = mapping;
        file->next = context->mapped_files;
        context->mapped_files = file;
        *contents = (Bytes){mapping, file->size};
    } else if (!copy_contents(context, file->descriptor, contents)) {
        return false;
    }
    close(file->descriptor); /* a model may have more external files than a process has descriptors */
    file->descriptor = -1;
    return true;
}

static bool is_lfs_pointer(Bytes contents) {
    static const char opening[] = "version https://git-lfs.";
    return contents.size >= strlen(opening) && memcmp(contents.data, opening, strlen(opening)) == 0;
}

static void remember(Context *context, const char *path) {
    for (int i = 0; i < context->file_count; i++)
        if (strcmp(context->files_read[i], path) == 0) return;
    APPEND(context, context->files_read, context->file_count, arena_string(context, path, strlen(path)));
}

bool file_read(Context *context, const char *path, Bytes *contents) {
    for (const MemoryFile *file = context->memory_files; file; file = file->next) {
        if (strcmp(file->path, path) != 0) continue;
        *contents = file->contents;
        return true;
    }
    if (!load(context, path, contents))
        return diagnose_error(context, NOWHERE, "cannot read '%s': %s", path, strerror(errno));
    if (is_lfs_pointer(*contents)) {
        diagnose_error(context, NOWHERE, "'%s' is a Git LFS pointer, not the file itself", path);
        return diagnose_note(context, NOWHERE, "fetch the file with 'git lfs pull'");
    }
    if (strcmp(path, "-") != 0) remember(context, path);
    return true;
}

void file_evict(const Context *context, const void *inside) {
    for (const OpenFile *file = context->mapped_files; file; file = file->next)
        if ((uintptr_t)inside - (uintptr_t)file->mapping < file->size)
            madvise(file->mapping, file->size, MADV_DONTNEED);
}
