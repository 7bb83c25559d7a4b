/* relax_test.c - what the reader of TVMScript refuses and says, its limits, and the manual's list of its operators.
 * relax_values_test.py checks what it computes. */
#include "frontend/frontend.h"
#include "frontend/relax/operator.h"
#include "ir/operator.h"
#include "support/file.h"
#include "support/text.h"
#include "tests/unit.h"

#define MAIN "@R.function\ndef main(x: R.Tensor((2, 4), 'float32')):\n"

static const Graph *read_text(Context *context, const char *text) {
    context->source = (Source){"m.py", test_bytes(text)};
    return read_relax(context, context->source.text, &(Bindings){0});
}

static const struct {
    const char *text, *message;
} refusals[] = {
    {MAIN " return R.add(x, y)", "m.py:3:18: error: 'y' is not defined"},
    {MAIN " return R.add(x, x", "3:19: error: expected ')', but the text ends here"},
    {MAIN " y = R.exp(x)", "'main' does not end with 'return'"},
    {MAIN " y = x\n   return y", "4:4: error: this line's indentation matches no block"},
    {MAIN " return 'x", "3:9: error: this string has no end"},
    {MAIN " for i in x:\n  y = x\n return x", "3:2: error: this is plain Python"},
    {MAIN " return R.nn.softmax(x, axes=1)", "R.nn.softmax has no argument 'axes'; did you mean 'axis'?"},
    {MAIN " return R.nn.softmax(x, 1, axis=1)", "'axis' is given twice"},
    {MAIN " return R.nn.softmax(x, axis='a')", "R.nn.softmax wants an integer as 'axis', but has \"a\""},
    {MAIN " return R.exp(x, x)", "R.exp takes at most 1 argument"},
    {MAIN " return R.reshape(x)", "R.reshape needs 'shape'"},
    {MAIN " n = T.int64()\n return R.reshape(x, (n, 2))", "but has a size that is neither a number nor a sum"},
    {MAIN " return R.astype(x, 'float8_e4m3fn')", "the name of a dtype that ampc has"},
    {MAIN " return R.matmul(x, x)", "3:9: error: cannot multiply matrices of shapes (2, 4) and (2, 4)"},
    {MAIN " return R.split(x, 2)[2]", "a tuple of 2 has no such field"},
    {MAIN " return R.const([[1], [2, 3]])", "lists of numbers that are of one length"},
    {MAIN " return R.shape_of(x)", "the result must be tensors, but it holds 2"},
    {MAIN " y: R.Tensor((2, 5), 'float32') = x\n return y",
     "3:18: error: this size is 5, but the value is a float32 tensor of shape (2, 4)"},
    {MAIN " y: R.Tensor(dtype='int8') = x\n return y", "3:5: error: this does not fit the value"},
    {MAIN " y = R.match_cast(x, R.Tensor(('n', 'n')))\n return y", "this size is 2"},
    {MAIN " if x:\n  y = x\n else:\n  y = x\n return y", "the condition must be one bool"},
    {MAIN " if True:\n  y = x\n else:\n  z = x\n return y", "must end by assigning to the same name"},
    {MAIN " if True:\n  return x\n  y = x\n else:\n  y = x\n return -y",
     "4:10: error: an arm of an 'if' cannot return"},
    {MAIN " x = x % 2\n return x", "the result must be tensors"},
    {MAIN " n = 8\n n = n / 2\n return R.ones((n,), 'int8')", "but has a size that is neither a number nor a sum"},
    {MAIN " return main(x)", "'main' calls itself"},
    {MAIN " y = R.unique(x)\n return R.nonzero(R.exp(y))", "3:6: note: operator R.unique, in 'y'"},
    {MAIN " y = R.unique(x)\n return R.nonzero(R.exp(y))", "4:9: note: operator R.nonzero"},
    {MAIN " v = R.sum(x, 0)\n return R.nn.batch_norm(x, v, v, v, v, 1)", "R.nn.batch_norm with training=True"},
    {MAIN " return R.layout_transform(x, lambda a, b: (a, b // 2, b % 2))", "does more than reorder the axes"},
    {MAIN " y = R.call_tir_inplace(cls.f, (x,), 0)\n return x", "this calls 'cls.f', which is not Relax"},
    {MAIN " return R.call_dps_packed('mine', (x,))", "print the module before LegalizeOps"},
    {"@T.prim_func\ndef main(a: T.handle):\n    for i in range(3):\n        a[i, 0:2] += 1",
     "has no public @R.function"},
    {"@R.function\ndef f():\n return 1\n@R.function\ndef g():\n return 1", "--signature can choose one of: f, g"},
    {"@R.function\ndef main(x: R.Tensor(('n', 4))):\n return x", "fix them with --shape x=N,4"},
    {"@R.function\ndef main(x: R.Tensor((n, 4))):\n return x", "--bound n=MAX would leave 'n' to each call"},
    {"@R.function\ndef main(x: R.Object):\n return x", "must be an R.Tensor or an R.Tuple"},
    {MAIN " return metadata['k'][0]", "save the text of mod.script(show_meta=True)"},
    {"metadata = tvm.ir.load_json('{')\n" MAIN " return metadata['k'][0]", "1:1: error: the metadata is damaged"},
    {"metadata = tvm.ir.load_json('{\"b64ndarrays\": []}')\n" MAIN " return metadata['k'][0]", "an early Relax"},
    {"metadata = tvm.ir.load_json('{\"root_index\": 0, \"nodes\": [{\"type\": \"ffi.Map\", \"data\": []}]}')\n" MAIN
     " return metadata['k'][0]",
     "metadata[\"k\"][0] is not in the metadata"},
};

START_TEST(refuses) {
    Context *context = test_context();
    ck_assert_ptr_null(read_text(context, refusals[_i].text));
    ck_assert_contains(test_diagnostics(context), refusals[_i].message);
}
END_TEST

/* The size, with n = 7, and what it comes to. */
static const struct {
    const char *text;
    int64_t value;
} sizes[] = {{"n * 2 + 1", 15},
             {"2 + -n // 2 * -1", 6},
             {"-n % 4", 1},
             {"T.max(n, T.int64(-9223372036854775808))", 7},
             {"T.min(n, 9223372036854775807) - T.max(n - 9, 1)", 6},
             {"T.Select(n < 7 or n == 8, 1, T.Cast('int64', n))", 7},
             {"T.if_then_else(n > 6 and n != 8, T.int64(3), 1)", 3}};

START_TEST(works_sizes_out) {
    Context *context = test_context();
    const char *format = "@R.function\ndef main[n](x: R.Tensor((7,))):\n R.match_cast(x, R.Tensor((n,)))\n"
                         " n, m = T.int64(), T.int64()\n return R.ones((";
    const Graph *graph = read_text(context, arena_format(context, "%s%s,), 'int8')", format, sizes[_i].text));
    ck_assert_msg(graph, "%s", test_diagnostics(context));
    ck_assert_int_eq(graph->outputs[0].node->type.shape[0], sizes[_i].value);
}
END_TEST

/* A text is its start, so many of the first part, its middle, and as many of the second part. */
static const struct {
    const char *start, *before, *middle, *after;
    int fits, over;
    const char *message;
} limits[] = {
    {MAIN " return ", "(", "x", ")", 250, 100000, "nests deeper than the limit of 256"},
    {MAIN " return ", "-", "x", "", 250, 100000, "nests deeper than the limit of 256"},
    {MAIN " return ", "", "x", " + x", 250, 100000, "nest deeper than the limit of 256"},
    {MAIN, " x = (x,)\n", " return x", "", 250, 1000, "tuples nest deeper than the limit of 256"},
    {MAIN, " x = (x, x)\n", " return x", "", 8, 100, "over the limit of 8000000 terms"},
};

START_TEST(holds_to_its_limits) {
    for (int is_over = 0; is_over < 2; is_over++) {
        Context *context = test_context();
        Text text = {.context = context};
        int count = is_over ? limits[_i].over : limits[_i].fits;
        text_format(&text, "%s", limits[_i].start);
        for (int i = 0; i <= 2 * count; i++)
            text_format(&text, "%s", i < count ? limits[_i].before : i == count ? limits[_i].middle : limits[_i].after);
        ck_assert_int_eq(read_text(context, text.data) == NULL, is_over);
        ck_assert_contains(test_diagnostics(context), is_over ? limits[_i].message : "");
    }
}
END_TEST

/* Each is the body of a function that is called 4096 times, with a long name between its two parts. */
static const char *const long_names[][2] = {
    {"", " = x"}, {"y: R.Tensor(('", "',)) = R.unique(x)"}, {"y = lambda i: (", ",)"}};

START_TEST(counts_a_long_name_as_many_terms) {
    Context *context = test_context();
    Text text = {.context = context};
    text_format(&text, "@R.function\ndef f0(x):\n %sn%0*d%s\n return x\n", long_names[_i][0], 1 << 16, 0,
                long_names[_i][1]);
    for (int i = 0; i < 12; i++) text_format(&text, "@R.function\ndef f%d(x):\n return f%d(f%d(x))\n", i + 1, i, i);
    text_format(&text, MAIN " return f12(x)");
    ck_assert_ptr_null(read_text(context, text.data));
    ck_assert_contains(test_diagnostics(context), "over the limit of 8000000 terms");
}
END_TEST

START_TEST(drops_what_no_output_needs) {
    const Graph *graph = read_text(test_context(), MAIN " y = R.unique(x)\n R.print(y)\n return R.exp(x)");
    ck_assert_ptr_nonnull(graph);
    ck_assert_int_eq(graph->node_count, 2);
}
END_TEST

static const struct {
    const char *start;
    bool is_script;
} starts[] = {{"\xEF\xBB\xBF# from tvm.script import ir as I\r\n\r\n@I.ir_module", true},
              {"metadata = tvm", true},
              {"import tvm", true},
              {"#[version = \"0.0.5\"]\ndef @main() {", false},
              {"// a = b\nfn () {", false},
              {"free_var %x", false},
              {"let %x = 1;", false},
              {"%0 = 1;", false},
              {"", false}};

START_TEST(is_told_from_relay) {
    ck_assert_int_eq(is_tvmscript(test_bytes(starts[_i].start)), starts[_i].is_script);
}
END_TEST

START_TEST(the_manual_lists_the_operators) {
    Context *context = test_context();
    Bytes manual;
    ck_assert(file_read(context, SOURCE_ROOT "/docs/tvmscript.md", &manual));
    char *list = strstr(arena_string(context, (const char *)manual.data, manual.size), "| Kind | Operators |");
    *strstr(list, "\n\n") = 0;
    int count = 0, quotes = 0;
    for (const RelaxOperator *row; (row = relax_operator_at(count)); count++) {
        ck_assert_contains(list, arena_format(context, "`%s`", row->name));
        ck_assert_ptr_nonnull(relax_parse_signature(context, row->signature));
        ck_assert(row->build != relax_same || operator_named(row->op ? row->op : row->name));
    }
    for (const char *at = list; *at; at++) quotes += *at == '`';
    ck_assert_int_eq(quotes, 2 * count);
}
END_TEST

void add_tests(TCase *tests) {
    ADD_ROWS(tests, refuses, refusals);
    ADD_ROWS(tests, works_sizes_out, sizes);
    ADD_ROWS(tests, holds_to_its_limits, limits);
    ADD_ROWS(tests, counts_a_long_name_as_many_terms, long_names);
    ADD_ROWS(tests, is_told_from_relay, starts);
    tcase_add_test(tests, drops_what_no_output_needs);
    tcase_add_test(tests, the_manual_lists_the_operators);
}
