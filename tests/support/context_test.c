/* context_test.c - the arena, cleanups, children and growing text. */
#include <stdalign.h>

#include "support/text.h"
#include "tests/unit.h"

static const size_t sizes[] = {0, 1, 17, 8192, 8193, 1 << 20};

START_TEST(memory_is_zeroed_aligned_and_separate) {
    Context *context = test_context();
    for (int round = 0; round < 40; round++) {
        uint8_t *memory = arena_allocate(context, sizes[_i], 1);
        ck_assert_uint_eq((uintptr_t)memory % alignof(max_align_t), 0);
        ck_assert_ptr_null(memchr(memory, 0xFF, sizes[_i]));
        memset(memory, 0xFF, sizes[_i]);
    }
}
END_TEST

START_TEST(an_impossible_size_jumps) {
    jmp_buf jump;
    Context *context = test_context();
    context->out_of_memory = &jump;
    if (setjmp(jump)) return;
    arena_allocate(context_create(context), SIZE_MAX / 2, _i ? 4 : 2);
    ck_abort_msg("the allocation returned");
}
END_TEST

START_TEST(arrays_and_text_keep_their_contents) {
    Context *context = test_context();
    Text text = {.context = context};
    int *items = NULL, count = 0;
    for (int i = 0; i < 1000; i++) {
        APPEND(context, items, count, i);
        text_format(&text, "%03d", i);
    }
    ck_assert_uint_eq(strlen(text.data), 3000);
    for (int i = 0; i < count; i++) ck_assert_mem_eq(text.data + 3 * i, arena_format(context, "%03d", items[i]), 3);
}
END_TEST

typedef struct {
    Text *log;
    char letter;
} Mark;

static void log_mark(void *resource) {
    Mark *mark = resource;
    text_append(mark->log, &mark->letter, 1);
}

START_TEST(children_go_first_then_the_latest_cleanup) {
    Text log = {.context = test_context()};
    Context *parent = test_context(), *early = context_create(parent), *left = context_create(parent);
    context_defer(parent, log_mark, &(Mark){&log, 'd'});
    context_defer(left, log_mark, &(Mark){&log, 'b'});
    context_defer(parent, log_mark, &(Mark){&log, 'c'});
    context_defer(early, log_mark, &(Mark){&log, 'a'});
    context_destroy(early);
    context_destroy(parent);
    ck_assert_str_eq(log.data, "abcd");
}
END_TEST

void add_tests(TCase *tests) {
    ADD_ROWS(tests, memory_is_zeroed_aligned_and_separate, sizes);
    tcase_add_loop_test(tests, an_impossible_size_jumps, 0, 2);
    tcase_add_test(tests, arrays_and_text_keep_their_contents);
    tcase_add_test(tests, children_go_first_then_the_latest_cleanup);
}
