/* path.c - what a path's spelling says about it. */
#include "support/file.h"

#include <string.h>
#include <strings.h>
#include <sys/stat.h>

bool path_is_stream(const char *path) {
    /* These name a descriptor, even one that is redirected to a regular file. */
    static const char *const descriptors[] = {"/dev/stdout", "/dev/stderr", "/dev/fd/"};
    for (int i = 0; i < COUNT(descriptors); i++)
        if (strncmp(path, descriptors[i], strlen(descriptors[i])) == 0) return true;
    struct stat status;
    return strcmp(path, "-") == 0 || (stat(path, &status) == 0 && !S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode));
}

const char *path_base_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

bool path_has_extension(const char *path, const char *extension) {
    size_t length = strlen(path), extension_length = strlen(extension);
    return length >= extension_length && strcasecmp(path + length - extension_length, extension) == 0;
}
