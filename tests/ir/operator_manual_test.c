/* operator_manual_test.c - docs/operators.md lists the operator table: each name, with its class and attributes. */
#include "ir/operator.h"
#include "support/file.h"
#include "tests/unit.h"

static const char *const class_cells[] = {[CLASS_NEVER] = "| never |",
                                          [CLASS_FOLLOW] = "| follow |",
                                          [CLASS_ALWAYS] = "| always |",
                                          [CLASS_NONE] = "| none |"};

static const char *read_manual(Context *context) {
    Bytes contents = {0};
    ck_assert(file_read(context, SOURCE_ROOT "/docs/operators.md", &contents));
    return arena_string(context, (const char *)contents.data, contents.size);
}

/* The class in the second cell of the table row that starts at `row`, or -1. */
static int row_class(const char *row) {
    for (int i = 0; i < COUNT(class_cells); i++)
        if (strncmp(strchr(row + 1, '|'), class_cells[i], strlen(class_cells[i])) == 0) return i;
    return -1;
}

static void assert_attributes_listed(Context *context, const char *manual, const char *row, const Operator *op) {
    const char *begin = row, *end = strstr(row, "\n## ");
    while (begin > manual && strncmp(begin, "\n## ", 4) != 0) begin--;
    const char *section = arena_string(context, begin, (size_t)(end - begin));
    for (const AttributeDefinition *attribute = op->attributes; attribute && attribute->name; attribute++)
        ck_assert_msg(strstr(section, arena_format(context, "`%s`", attribute->name)) ||
                          strstr(section, arena_format(context, "`%s=", attribute->name)),
                      "%s lacks %s", op->name, attribute->name);
}

START_TEST(lists_the_table) {
    Context *context = test_context();
    const char *manual = read_manual(context);
    const char *names = "";
    for (const char *row = manual; (row = strstr(row, "\n| `"));) {
        if (row_class(++row) < 0) continue;
        for (const char *name = row + 3; name[-1] == '`'; name = strchr(name, '`') + 3) {
            const Operator *op = operator_named(arena_string(context, name, strcspn(name, "`")));
            ck_assert_msg(op && (int)op->precision == row_class(row), "no such operator, or not its class: %.30s",
                          name);
            assert_attributes_listed(context, manual, row, op);
            names = arena_format(context, "%s<%s>", names, op->name);
        }
    }
    for (int i = 0; operator_at(i); i++) ck_assert_contains(names, arena_format(context, "<%s>", operator_at(i)->name));
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_test(tests, lists_the_table);
}
