/* unit.c - the main of every Check program. Each test runs in a process of its own, unless CK_FORK=no. */
#include "tests/unit.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>

#include "support/diagnostic.h"
#include "support/text.h"

enum { TIMEOUT_SECONDS = 300, OPEN_FOLDERS = 16 };

/* Check's fixtures take no argument. */
static struct {
    Context *root;
    char *folder;
} fixture;

static void set_up(void) {
    fixture.root = context_create(NULL);
    fixture.folder = NULL;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk) {
    (void)status, (void)kind, (void)walk;
    return remove(path);
}

static void tear_down(void) {
    if (fixture.folder) nftw(fixture.folder, remove_entry, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS);
    context_destroy(fixture.root);
}

Context *test_context(void) {
    return context_create(fixture.root);
}

const char *test_diagnostics(Context *context) {
    Text text = {.context = context};
    for (const Diagnostic *each = context->diagnostics; each; each = each->next)
        text_format(&text, "%s", diagnostic_render(context, each));
    return text.data ? text.data : "";
}

const char *test_path(const char *name) {
    if (!fixture.folder) {
        const char *parent = getenv("TMPDIR");
        fixture.folder = mkdtemp(arena_format(fixture.root, "%s/ampc-test-XXXXXX", parent ? parent : "/tmp"));
        ck_assert_ptr_nonnull(fixture.folder);
    }
    return arena_format(fixture.root, "%s/%s", fixture.folder, name);
}

Bytes test_bytes(const char *string) {
    return (Bytes){(const uint8_t *)string, strlen(string)};
}

int main(int argument_count, char **arguments) {
    (void)argument_count;
    TCase *tests = tcase_create("tests");
    tcase_set_timeout(tests, TIMEOUT_SECONDS);
    tcase_add_checked_fixture(tests, set_up, tear_down);
    add_tests(tests);
    Suite *suite = suite_create(arguments[0]);
    suite_add_tcase(suite, tests);
    SRunner *runner = srunner_create(suite);
    srunner_run_all(runner, CK_ENV);
    bool passed = srunner_ntests_run(runner) > 0 && srunner_ntests_failed(runner) == 0;
    srunner_free(runner);
    return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
