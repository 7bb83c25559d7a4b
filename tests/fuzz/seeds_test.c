/* seeds_test.c - run every seed through its fuzz target. One whose name starts with "bad" must be refused, and the
 * others accepted. An input that once broke a reader belongs among them. */
#include <glob.h>

#include "support/file.h"
#include "tests/fuzz/targets.h"
#include "tests/unit.h"

START_TEST(seeds_are_read_as_named) {
    Context *context = test_context();
    const char *target = fuzz_target_name(_i);
    glob_t seeds;
    int status = glob(arena_format(context, "%s/tests/fuzz/seeds/%s/*", SOURCE_ROOT, target), 0, NULL, &seeds);
    ck_assert_msg(status == 0, "%s has no seeds", target);
    for (size_t i = 0; i < seeds.gl_pathc; i++) {
        const char *path = seeds.gl_pathv[i];
        Bytes input;
        ck_assert(file_read(context, path, &input));
        bool is_bad = !strncmp(path_base_name(path), "bad", strlen("bad"));
        ck_assert_msg(fuzz_one(target, input) != is_bad, "%s was %s", path, is_bad ? "accepted" : "refused");
    }
    globfree(&seeds);
}
END_TEST

void add_tests(TCase *tests) {
    for (int i = 0; fuzz_target_name(i); i++) tcase_add_loop_test(tests, seeds_are_read_as_named, i, i + 1);
}
