/* bindings_test.c - which parameters a weight file or --shape binds, and to what. */
#include "frontend/frontend.h"
#include "frontend/tensor_formats/formats.h"
#include "tests/unit.h"

/* Each name holds its own position, counting from `first`. A name that starts with '!' holds an empty tensor. */
static WeightFile weights_of(Context *context, const char *const *names, Dtype dtype, int first) {
    WeightFile weights = {{.path = "w.npz", .by_name = {.context = context}}};
    for (int i = 0; names[i]; i++) {
        const Tensor *value = tensor_of_integers(context, (Type){dtype}, &(int64_t){first + i});
        StoredTensor stored = {names[i], value->type, {value->data, (size_t)dtypes[dtype].bytes}};
        if (*names[i] == '!') stored = (StoredTensor){names[i] + 1, {dtype, 1}};
        ck_assert(tensor_file_add(context, &weights.file, &stored));
    }
    return weights;
}

/* Each output is a parameter: the value of a weight, or the name and type of an input. */
static const char *describe(Context *context, const char *source, Bindings bindings) {
    const Graph *graph = read_relay(context, test_bytes(source), &bindings);
    if (!graph) return test_diagnostics(context);
    Text text = {.context = context};
    for (int i = 0; i < graph->output_count; i++) {
        const Node *node = graph->outputs[i].node;
        if (node->constant)
            text_format(&text, "[%g %s]", tensor_real(node->constant, 0), dtypes[node->type.dtype].name);
        else
            text_format(&text, "[%s %s]", node->origin.id, type_text(context, &node->type));
    }
    return text.data;
}

static const struct {
    const char *source, *names[7];
    Dtype dtype;
    const char *want;
} weight_rows[] = {
    {"fn (%x: int32, %w: int32) { (%x, %w) }", {"extra", "!empty", "w"}, DTYPE_INT32, "[x int32][302 int32]"},
    {"fn (%v0, %v_p, %v/a) { (%v0, %v_p, %v/a) }", {"0", "_p", "/a"}, DTYPE_INT32, "[300 int32][301 int32][302 int32]"},
    {"fn (%v0, %val: bool) { (%v0, %val) }", {"0", "v0", "al"}, DTYPE_INT32, "[301 int32][val bool]"},
    {"def @f(%w, %v7) { %w } def @main(%w1, %v71) { (%w1, %v71) }", {"w", "7"}, DTYPE_INT32, "[300 int32][301 int32]"},
    {"def @skipped[A](%w: A) { %w } def @main(%w12) { %w12 }", {"w"}, DTYPE_INT32, "[300 int32]"},
    {"fn (%w1: bool, %w) { (%w1, %w) }", {"w"}, DTYPE_INT32, "[w1 bool][300 int32]"},
    {"fn (%x1: bool, %w) { (%x1, %w) }", {"w", "x"}, DTYPE_INT32, "[x1 bool][300 int32]"},
    {"fn (%t: (bool, int32)) { %t }", {"t.1"}, DTYPE_INT32, "[t.0 bool][300 int32]"},
    {"fn (%a, %b: bfloat16) { (%a, %b) }", {"a", "b"}, DTYPE_FLOAT64, "[300 float32][300 bfloat16]"},
    {"fn (%w: int16) { %w }", {"w"}, DTYPE_INT64, "[300 int16]"},
    {"fn (%w: int8) { %w }", {"w"}, DTYPE_INT64, "'w' is int8 in the model, but holds int64 values in w.npz"},
    {"fn (%w: float32) { %w }", {"w"}, DTYPE_INT32, "'w' is float32 in the model, but holds int32"},
    {"fn (%w: Tensor[(?), int32]) { %w }", {"w"}, DTYPE_INT32, "has shape (?) in the model, but () in w.npz"},
    {"fn (%w: int32) { %w }", {"!w"}, DTYPE_INT32, "'w' in w.npz is empty"},
    {"fn (%w: int32) { %w }", {"a", "b", "c", "d", "e", "f"}, DTYPE_INT32, "'a', 'b', 'c', 'd', 'e' and 1 more"},
    {"fn (%v: int32) { %v }", {""}, DTYPE_INT32, "a .npy file has no names"},
};

START_TEST(binds_weights) {
    Context *context = test_context();
    WeightFile weights = weights_of(context, weight_rows[_i].names, weight_rows[_i].dtype, 300);
    ck_assert_contains(describe(context, weight_rows[_i].source, (Bindings){&weights, 1}), weight_rows[_i].want);
}
END_TEST

START_TEST(the_last_file_wins) {
    Context *context = test_context();
    const char *const names[] = {"w", NULL};
    WeightFile files[] = {weights_of(context, names, DTYPE_INT32, 1), weights_of(context, names, DTYPE_INT32, 2)};
    ck_assert_str_eq(describe(context, "fn (%w) { %w }", (Bindings){files, 2}), "[2 int32]");
}
END_TEST

static const struct {
    const char *source, *want;
} shape_rows[] = {
    {"fn (%x: Tensor[(?, 3), int8]) -> Tensor[(?, ?), int8] { %x }", "[x Tensor[(2, 3), int8]]"},
    {"free_var %x; %x", "[x Tensor[(2, 3), float32]]"},
    {"fn (%x: Tensor[(?, 4), int8]) { %x }", "--shape gives 'x' the shape (2, 3), but the model says (?, 4)"},
    {"fn (%y: int8) { %y }", "--shape names 'x', which is not an input"},
};

START_TEST(binds_shapes) {
    ShapeBinding shape = {"x", {DTYPE_NONE, 2, {2, 3}}};
    Bindings bindings = {.shapes = &shape, .shape_count = 1};
    ck_assert_contains(describe(test_context(), shape_rows[_i].source, bindings), shape_rows[_i].want);
}
END_TEST

void add_tests(TCase *tests) {
    ADD_ROWS(tests, binds_weights, weight_rows);
    tcase_add_test(tests, the_last_file_wins);
    ADD_ROWS(tests, binds_shapes, shape_rows);
}
