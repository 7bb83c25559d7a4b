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
    /* Make takes = for an assignment up to the end of the first prerequisite, and Ninja knows no escape for it. So the
     * target gets one, which costs Ninja at worst a rebuild, and a file with = is never the first prerequisite. */
    static const char in_target[] = " #:=", in_prerequisite[] = " #:";
    Text text = {.context = context};
    if (!append_path(&text, target, in_target)) return false;
    text_format(&text, ":%s", context->file_count && strchr(context->files_read[0], '=') ? " /dev/null" : "");
    for (int i = 0; i < context->file_count; i++) {
        text_append(&text, " ", 1);
        if (!append_path(&text, context->files_read[i], in_prerequisite)) return false;
    }
    text_append(&text, "\n", 1);
    /* As with GCC's -MP: given a rule of its own, a file that is gone makes the target stale and does not stop Make. */
    for (int i = 0; i < context->file_count; i++)
        if (!strpbrk(context->files_read[i], "=%") && append_path(&text, context->files_read[i], in_prerequisite))
            text_append(&text, ":\n", 2);
    *contents = text_bytes(&text);
    return true;
}
