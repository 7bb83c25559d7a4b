/* template.c - fill in a template. Templates are ours, so a fault in one is a bug. */
#include "driver/template.h"

#include <assert.h>
#include <string.h>

#include "support/text.h"

static const char *value_of(const char *key, const Substitution *substitutions, int count) {
    int i = 0;
    while (i < count && strcmp(substitutions[i].key, key) != 0) i++;
    assert(i < count);
    return substitutions[i].value;
}

Bytes template_fill(Context *context, const char *template, const Substitution *substitutions, int count) {
    Text text = {.context = context};
    for (const char *open; (open = strstr(template, "{{"));) {
        text_append(&text, template, (size_t)(open - template));
        const char *close = strstr(open, "}}"), *tag = arena_string(context, open + 2, (size_t)(close - open - 2));
        bool is_section = *tag == '#' || *tag == '/';
        const char *value = value_of(tag + is_section, substitutions, count);
        if (!is_section) text_append(&text, value, strlen(value));
        if (*tag == '#' && !value) close = strstr(close, arena_format(context, "{{/%s}}", tag + 1));
        template = is_section ? strchr(close, '\n') + 1 : close + 2;
    }
    text_append(&text, template, strlen(template));
    return text_bytes(&text);
}
