/* lower_test.c - what the builder folds and what it must leave, and the padding that convolutions absorb. */
#include "ir/lower.h"
#include "ir/simplify.h"
#include "tests/relay.h"

static const struct {
    const char *body, *calls_left;
} foldings[] = {
    {"add(%x, exp(multiply(2f, 3f)))", "add:float32"},
    {"add(%x, cast(shape_of(%x, dtype=\"int32\"), dtype=\"float32\"))", "add:float32"},
    {"add(%x, sum(ones(shape=[100, 100], dtype=\"float32\")))", "add:float32"},
    /* Slow to compute, large to write out, and larger than its operands. */
    {"add(%x, sum(ones(shape=[40000, 40000], dtype=\"float32\")))", "ones:float32 sum:float32 add:float32"},
    {"add(%x, ones(shape=[40000, 40000, 1], dtype=\"float32\"))", "ones:float32 add:float32"},
    {"%0 = arange(0f, 100f, 1f, dtype=\"float32\"); add(reshape(%0, newshape=[-1, 1]), %0)", "add:float32"},
};

START_TEST(folds_only_what_is_cheap) {
    Context *context = test_context();
    const Graph *folded = fold_constants(context, test_graph(context, "%x: Tensor[(1), float32]", foldings[_i].body));
    ck_assert(graph_verify(context, folded, "fold"));
    ck_assert_str_eq(test_calls(context, folded), foldings[_i].calls_left);
}

static const struct {
    const char *body;
    double want;
} values[] = {
    {"add(cast(256f, dtype=\"bfloat16\"), cast(1f, dtype=\"bfloat16\"))", 256},
    {"sum(ones(shape=[4096], dtype=\"float16\"))", 4096},
    {"cast(cast(70000f, dtype=\"float16\"), dtype=\"int32\")", INT32_MAX},
    {"add(cast(127, dtype=\"int8\"), cast(1, dtype=\"int8\"))", -128},
    {"divide(-7, 2)", -3},
    {"divide(7, 0)", 0},
    {"divide(subtract(-2147483647, 1), -1)", INT32_MIN},
};

START_TEST(evaluates_constants_as_the_source_says) {
    Context *context = test_context();
    const Tensor *value = evaluate_node(context, test_graph(context, "", values[_i].body)->outputs[0].node);
    ck_assert_double_eq(tensor_real(value, 0), values[_i].want);
}

START_TEST(an_input_has_no_value) {
    Context *context = test_context();
    ck_assert_ptr_null(evaluate_node(context, test_graph(context, "%x: float32", "add(%x, 1f)")->outputs[0].node));
}

START_TEST(weights_are_not_copied) {
    Builder builder = {.context = test_context(), .node = &(Node){.relaxable = true}};
    static const float data[] = {1.001F, 2, 3, 4, 5, 6};
    Primitive *weight = build_constant(&builder, tensor_wrap(builder.context, (Type){DTYPE_FLOAT32, 2, {2, 3}}, data));
    Primitive *wide = build_convert(&builder, build_convert(&builder, weight, DTYPE_BFLOAT16), DTYPE_FLOAT32);
    Primitive *moved = build_transpose(&builder, build_reshape(&builder, wide, 2, (int64_t[]){3, 2}), (int[]){1, 0});
    ck_assert_ptr_eq(moved->constant->data, data);
    ck_assert_double_eq(tensor_real(moved->constant, 1), 3);

    const Primitive *copied = build_reshape(&builder, moved, 1, (int64_t[]){6});
    ck_assert(copied->relaxable && copied->storage == DTYPE_BFLOAT16 && copied->type.dtype == DTYPE_FLOAT32);
    ck_assert_double_eq(tensor_real(copied->constant, 0), data[0]);

    builder.node = &(Node){0};
    ck_assert_double_eq(tensor_real(build_convert(&builder, weight, DTYPE_BFLOAT16)->constant, 0), 1);
}

START_TEST(refuses_float64) {
    Context *context = test_context();
    ck_assert_ptr_null(lower_graph(context, test_graph(context, "%x: float32", "exp(cast(%x, dtype=\"float64\"))")));
    ck_assert_contains(test_diagnostics(context), "error: float64 is not supported");
}

static const struct {
    const char *pad, *layout;
    bool absorbed;
} pads[] = {
    {"0f, pad_width=[[0, 0], [0, 0], [1, 2], [3, 0]]", "NCHW", true},
    {"0, pad_width=[[0, 0], [0, 1], [2, 0], [0, 0]]", "NHWC", true},
    {"1f, pad_width=[[0, 0], [0, 0], [1, 1], [1, 1]]", "NCHW", false},
    {"0f, pad_width=[[0, 0], [0, 0], [1, 1], [1, 1]], pad_mode=\"edge\"", "NCHW", false},
    {"0f, pad_width=[[0, 0], [0, 0], [-1, 1], [1, 1]]", "NCHW", false},
    {"0f, pad_width=[[1, 0], [0, 0], [1, 1], [1, 1]]", "NCHW", false},
};

START_TEST(convolution_absorbs_zero_padding) {
    Context *context = test_context();
    const char *body =
        arena_format(context,
                     "let %%x = reshape(arange(0f, 27f, 1f, dtype=\"float32\"), newshape=[1, 3, 3, 3]);"
                     "%%0 = cast(nn.pad(%%x, %s), dtype=\"float16\");"
                     "nn.conv2d(%%0, ones(shape=[1, 3, 2, 2], dtype=\"float16\"), padding=[1, 0], data_layout=\"%s\")",
                     pads[_i].pad, pads[_i].layout);
    const Graph *graph = test_graph(context, "", body),
                *simple = graph_prune(context, simplify_graph(context, graph, false));
    ck_assert(graph_verify(context, simple, "simplify"));
    ck_assert_int_eq(strstr(test_calls(context, simple), "nn.pad") == NULL, pads[_i].absorbed);
    const Tensor *want = evaluate_graph(context, graph, NULL)[0], *got = evaluate_graph(context, simple, NULL)[0];
    ck_assert_mem_eq(got->data, want->data, (size_t)type_bytes(&want->type));
}

void add_tests(TCase *tests) {
    ADD_ROWS(tests, folds_only_what_is_cheap, foldings);
    ADD_ROWS(tests, evaluates_constants_as_the_source_says, values);
    tcase_add_test(tests, an_input_has_no_value);
    tcase_add_test(tests, weights_are_not_copied);
    tcase_add_test(tests, refuses_float64);
    ADD_ROWS(tests, convolution_absorbs_zero_padding, pads);
}
