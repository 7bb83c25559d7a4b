/* unit.h - what every Check program shares. A program is one file that defines add_tests; unit.c has its main. */
#ifndef AMPC_TESTS_UNIT_H
#define AMPC_TESTS_UNIT_H

#include <check.h>
#include <string.h>

#include "support/context.h"

void add_tests(TCase *tests);

/* Runs a test once for each row of a table; the row's number is `_i`. */
#define ADD_ROWS(tests, test, rows) tcase_add_loop_test(tests, test, 0, COUNT(rows))

/* A new context, which is destroyed when the test ends. */
Context *test_context(void);

/* Every diagnostic so far, as the command would print it; "" if there is none. */
const char *test_diagnostics(Context *context);

/* A path in a folder of the test's own, which is removed when the test ends. */
const char *test_path(const char *name);

Bytes test_bytes(const char *string);

#define ck_assert_contains(text, part)                                                                                 \
    do {                                                                                                               \
        const char *whole_text = (text), *wanted_part = (part);                                                        \
        ck_assert_msg(strstr(whole_text, wanted_part), "want \"%s\" in \"%.1500s\"", wanted_part, whole_text);         \
    } while (0)

#endif
