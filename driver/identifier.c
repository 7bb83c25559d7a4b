/* identifier.c - C names for things that a user or a model named freely. */
#include "driver/identifier.h"

#include <ctype.h>
#include <string.h>

#include "support/name_table.h"
#include "support/text.h"

/* Each word has a space on either side. Names that end in _t are avoided too. */
static const char reserved[] =
    /* The stub's own. */
    " workspace stack pool parallel_for"
    /* Keywords of C and C++. */
    " alignas alignof and and_eq asm auto bitand bitor bool break case catch char class co_await co_return co_yield"
    " compl concept const const_cast consteval constexpr constinit continue decltype default delete do double"
    " dynamic_cast else enum explicit export extern false float for friend goto if inline int long mutable namespace"
    " new noexcept not not_eq nullptr operator or or_eq private protected public register reinterpret_cast requires"
    " restrict return short signed sizeof static static_assert static_cast struct switch template this thread_local"
    " throw true try typedef typeid typename typeof typeof_unqual union unsigned using virtual void volatile while"
    " xor xor_eq"
    /* Macros of compilers and of the standard library. */
    " complex errno i386 imaginary linux math_errhandling noreturn stderr stdin stdout unix"
    /* Those of windows.h that would leave no valid declaration. */
    " hyper interface small ";

static bool is_ascii(char byte) {
    return (unsigned char)byte < 0x80;
}

/* If letters outside ASCII became underscores too, all Chinese names of one length would be one name. */
char *identifier_from(Context *context, const char *text) {
    Text identifier = {.context = context};
    text_format(&identifier, "%s", !*text || isdigit((unsigned char)*text) ? "_" : "");
    for (const char *at = text; *at; at++) {
        if (is_ascii(*at))
            text_format(&identifier, "%c", isalnum((unsigned char)*at) ? *at : '_');
        else
            text_format(&identifier, "%s%02x", at == text || is_ascii(at[-1]) ? "x" : "", (unsigned char)*at);
    }
    return identifier.data;
}

char *identifier_upper(Context *context, const char *identifier) {
    char *upper = arena_string(context, identifier, strlen(identifier));
    for (char *at = upper; *at; at++) *at = (char)toupper((unsigned char)*at);
    return upper;
}

const char *identifier_words(Context *context, const char *name) {
    char *words = NEW_ARRAY(context, char, LONGEST_PARAMETER + 2);
    int length = 0;
    for (const char *at = name; *at && length < LONGEST_PARAMETER; at++) {
        if (!isalnum((unsigned char)*at)) continue;
        if (length && !isalnum((unsigned char)at[-1])) words[length++] = '_';
        words[length++] = (char)tolower((unsigned char)*at);
    }
    if (!length) return "tensor";
    return isdigit((unsigned char)*words) ? arena_format(context, "tensor_%s", words) : words;
}

static bool is_reserved(Context *context, const char *name) {
    const char *last_word = strrchr(name, '_');
    return (last_word && strcmp(last_word, "_t") == 0) || strstr(reserved, arena_format(context, " %s ", name));
}

/* If several tensors would get one name, the first keeps it and each of the others gets its position appended. */
void identifiers_make_distinct(Context *context, const char **names, int count) {
    NameTable taken = {.context = context};
    for (int i = 0; i < count; i++) {
        const char *name = identifier_words(context, names[i]);
        while (is_reserved(context, name) || name_table_find(&taken, name, strlen(name)))
            name = arena_format(context, "%s_%d", name, i);
        names[i] = name_table_enter(&taken, name, strlen(name))->name;
    }
}
