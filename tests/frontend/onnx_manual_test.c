/* onnx_manual_test.c - the manual lists exactly the operators of the table. */
#include "frontend/onnx/operator.h"
#include "support/file.h"
#include "tests/unit.h"

START_TEST(lists_each_operator_and_no_other) {
    Context *context = test_context();
    Bytes manual;
    ck_assert(file_read(context, SOURCE_ROOT "/docs/importing.md", &manual));
    char *list = strstr(arena_string(context, (const char *)manual.data, manual.size), "### Operators\n");
    ck_assert_ptr_nonnull(list);
    *strstr(list, "\n#") = 0;

    int count = 0, quotes = 0;
    for (; onnx_operator_at(count); count++)
        ck_assert_contains(list, arena_format(context, "`%s`", onnx_operator_at(count)->name));
    for (const char *at = list; *at; at++) quotes += *at == '`';
    ck_assert_int_eq(quotes, 2 * count);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_test(tests, lists_each_operator_and_no_other);
}
