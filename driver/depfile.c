/* depfile.c - write a Make rule whose paths stay paths. Ninja and CMake read the same escapes. */
#include "driver/depfile.h"

#include <string.h>

#include "support/diagnostic.h"
#include "support/text.h"

/* `escaped` lists the characters that take a backslash here. */
static bool append_path(Text *text, const char *path, const char *escaped) {
    if (strpbrk(path, "\n\r\t;|") || path[strlen(path) - 1] == '\\')
        return diagnose_error(text->context, NOWHERE, "a depfile cannot name '%s': Make has no way to spell it", path);
    for (const char *at = path; *at; at++) {
        const char *next = at + strspn(at, "\\"); /* backslashes count double only before such a character */
        if (strchr(escaped, *next)) text_append(text, "\\", 1);
        if (*at == '$') text_append(text, "$", 1);
        text_append(text, at, 1);
    }
    return true;
}

bool depfile_print(Context *context, const char *target, Bytes *contents) {
    /* Make takes = for an assignment up to the first prerequisite. Ninja knows no escape for it, so it gets one only
     * there, where Ninja will at worst rebuild too often. */
    static const char early[] = " #:=", late[] = " #:";
    Text text = {.context = context};
    if (!append_path(&text, target, early)) return false;
    text_append(&text, ":", 1);
    for (int i = 0; i < context->file_count; i++) {
        text_append(&text, " ", 1);
        if (!append_path(&text, context->files_read[i], i ? late : early)) return false;
    }
    text_append(&text, "\n", 1);
    *contents = text_bytes(&text);
    return true;
}
