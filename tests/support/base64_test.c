/* base64_test.c - known pairs, malformed text, and data longer than the encoder's block. */
#include "support/base64.h"
#include "tests/unit.h"

static const struct {
    const char *data, *text;
} pairs[] = {{"a", "YQ=="}, {"ab", "YWI="}, {"abc", "YWJj"}, {"\xFB\xFF\xFE\x01", "+//+AQ=="}};

START_TEST(converts_both_ways) {
    Text text = {.context = test_context()};
    base64_encode(&text, test_bytes(pairs[_i].data));
    ck_assert_str_eq(text.data, pairs[_i].text);
    Bytes data;
    ck_assert(base64_decode(text.context, text_bytes(&text), &data));
    ck_assert_str_eq(arena_string(text.context, (const char *)data.data, data.size), pairs[_i].data);
}
END_TEST

static const char *const malformed[] = {"YQ", "Y===", "YQ=a", "YQ==YWJj", "YW\nj", "\xC3\xA9YQ"};

START_TEST(refuses) {
    ck_assert(!base64_decode(test_context(), test_bytes(malformed[_i]), &(Bytes){0}));
}
END_TEST

START_TEST(keeps_long_data) {
    uint8_t original[10001];
    for (size_t i = 0; i < sizeof original; i++) original[i] = (uint8_t)(i * i / 7);
    Text text = {.context = test_context()};
    base64_encode(&text, (Bytes){original, sizeof original});
    Bytes data;
    ck_assert(base64_decode(text.context, text_bytes(&text), &data));
    ck_assert(data.size == sizeof original && !memcmp(data.data, original, data.size));
}
END_TEST

void add_tests(TCase *tests) {
    ADD_ROWS(tests, converts_both_ways, pairs);
    ADD_ROWS(tests, refuses, malformed);
    tcase_add_test(tests, keeps_long_data);
}
