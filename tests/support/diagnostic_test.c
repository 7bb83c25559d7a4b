/* diagnostic_test.c - how diagnostics read, and which names are suggested. */
#include "support/diagnostic.h"
#include "tests/unit.h"

static const struct {
    const char *source;
    Span span;
    const char *want;
} renderings[] = {
    {"a\nb = cd;\ne", {6, 8, 2}, "net.ir:2:5: error: bad\nb = cd;\n    ^~\n"},
    {"\tx\r\n", {1, 2, 1}, "net.ir:1:2: error: bad\n x\n ^\n"},
    {"\xEF\xBB\xBFxy", {4, 5, 1}, "net.ir:1:2: error: bad\nxy\n ^\n"},
    {"\xC3\xA9 x", {3, 4, 1}, "net.ir:1:4: error: bad\n\xC3\xA9 x\n  ^\n"},
    {"\x1B\xFFx", {2, 3, 1}, "net.ir:1:3: error: bad\n\\x1B\\xFFx\n        ^\n"},
    {"ab", {2, 2, 1}, "net.ir:1:3: error: bad\nab\n  ^\n"},
    {"", {0}, "ampc: error: bad\n"},
    {"", {.name = ""}, "net.ir: error: bad\n"},
    {"", {.name = "conv\n1\xC2\x9B"}, "net.ir: error: node 'conv\\x0A1\\xC2\\x9B': bad\n"},
};

START_TEST(renders) {
    Context *context = test_context();
    context->source = (Source){"net.ir", test_bytes(renderings[_i].source)};
    Context *child = context_create(context);
    diagnose_error(child, renderings[_i].span, "bad");
    diagnostics_adopt(context, child);
    context_destroy(child);
    ck_assert_str_eq(test_diagnostics(context), renderings[_i].want);
}
END_TEST

START_TEST(shows_a_window_of_a_long_line) {
    Context *context = test_context();
    context->source = (Source){"net.ir", test_bytes(arena_format(context, "%*sX%*s", 5000, "", 5000, ""))};
    diagnose_error(context, (Span){5000, 5001, 1}, "bad");
    const char *want = arena_format(context, "net.ir:1:5001: error: bad\n...%60sX%99s...\n%63s^\n", "", "", "");
    ck_assert_str_eq(test_diagnostics(context), want);
}
END_TEST

static const struct {
    const char *wrong, *want;
} suggestions[] = {{"nn.rulu", "nn.relu"}, {"stride", "strides"}, {"AXIS", "axis"}, {"aixs", "axis"},
                   {"softmax", NULL},      {"y", NULL},           {"", NULL}};

START_TEST(suggests) {
    static const char *const names[] = {"nn.prelu", "nn.relu", "strides", "axis", "x"};
    Suggestion suggestion = {.wrong = suggestions[_i].wrong};
    for (int i = 0; i < COUNT(names); i++) suggestion_offer(&suggestion, names[i]);
    ck_assert_pstr_eq(suggestion.best, suggestions[_i].want);
}
END_TEST

void add_tests(TCase *tests) {
    ADD_ROWS(tests, renders, renderings);
    tcase_add_test(tests, shows_a_window_of_a_long_line);
    ADD_ROWS(tests, suggests, suggestions);
}
