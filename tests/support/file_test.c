/* file_test.c - reading files, and replacing them whole. */
#include <glob.h>
#include <sys/stat.h>
#include <unistd.h>

#include "support/file.h"
#include "tests/unit.h"

static void put(const char *name, const char *text) {
    ck_assert(files_write(test_context(), &(OutputFile){test_path(name), test_bytes(text)}, 1));
}

static const char *get(const char *name) {
    Context *context = test_context();
    Bytes contents;
    ck_assert(file_read(context, test_path(name), &contents));
    return arena_string(context, (const char *)contents.data, contents.size);
}

static const int sizes[] = {0, 1, 100000, 3 << 20};

START_TEST(reads_what_was_written) {
    const char *text = arena_format(test_context(), "%*s", sizes[_i], sizes[_i] ? "x" : "");
    put("a", text);
    ck_assert_int_eq(strcmp(get("a"), text), 0);
}
END_TEST

static const struct {
    const char *name, *want;
} unreadable[] = {{"missing", "No such file"}, {".", "Is a directory"}, {"pointer", "Git LFS pointer"}};

START_TEST(says_why_it_cannot_read) {
    put("pointer", "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n");
    Context *context = test_context();
    ck_assert(!file_read(context, test_path(unreadable[_i].name), &(Bytes){0}));
    ck_assert_contains(test_diagnostics(context), unreadable[_i].want);
}
END_TEST

static const char *const unwritable[] = {"missing/b", ".", "loop"};

START_TEST(one_failure_changes_nothing) {
    put("a", "old");
    ck_assert_int_eq(symlink("loop", test_path("loop")), 0);
    OutputFile files[] = {{test_path("a"), test_bytes("new")}, {test_path(unwritable[_i]), test_bytes("new")}};
    ck_assert(!files_write(test_context(), files, COUNT(files)));
    ck_assert_str_eq(get("a"), "old");
    glob_t temporaries;
    ck_assert_int_eq(glob(test_path(".*.tmp"), 0, NULL, &temporaries), GLOB_NOMATCH);
}
END_TEST

START_TEST(writes_through_links_and_keeps_modes) {
    struct stat status;
    umask(027);
    ck_assert_int_eq(symlink("a", test_path("link")), 0);
    put("link", "first");
    ck_assert(stat(test_path("a"), &status) == 0 && (status.st_mode & 0777) == 0640);
    chmod(test_path("a"), 0604);
    put("link", "second");
    ck_assert_str_eq(get("a"), "second");
    ck_assert(stat(test_path("a"), &status) == 0 && (status.st_mode & 0777) == 0604);
}
END_TEST

void add_tests(TCase *tests) {
    ADD_ROWS(tests, reads_what_was_written, sizes);
    ADD_ROWS(tests, says_why_it_cannot_read, unreadable);
    ADD_ROWS(tests, one_failure_changes_nothing, unwritable);
    tcase_add_test(tests, writes_through_links_and_keeps_modes);
}
