/* print_test.c - the printed text, and that everything in it reads back. */
#include "frontend/frontend.h"
#include "ir/print.h"
#include "tests/unit.h"

static Graph *read_text(Context *context, Bytes text) {
    Graph *graph = read_relay(context, text, &(Bindings){0});
    ck_assert_str_eq(test_diagnostics(context), "");
    return graph;
}

/* Also requires that the graph read back prints the same. */
static Graph *print_and_read(Context *context, const Graph *graph) {
    Bytes text = graph_print(context, graph, true);
    Graph *again = read_text(context, text);
    ck_assert(!strcmp((const char *)graph_print(context, again, true).data, (const char *)text.data));
    return again;
}

static const char layout[] =
    "#[version = \"0.0.5\"]\n"
    "def @main(%x: Tensor[(3), int8] /* ty=Tensor[(3), int8] */, %unused: bool /* ty=bool */, "
    "output_tensor_names=[\"a:0\", \"\"]) -> ((Tensor[(2), int8],), float32) {\n"
    "  %0 = split(%x, indices_or_sections=3) /* ty=(Tensor[(1), int8], Tensor[(1), int8], Tensor[(1), int8]) */;\n"
    "  %1 = %0.0 /* ty=Tensor[(1), int8] */;\n"
    "  %2 = %0.2 /* ty=Tensor[(1), int8] */;\n"
    "  %3 = (%2, %1) /* ty=(Tensor[(1), int8], Tensor[(1), int8]) */;\n"
    "  %4 = concatenate(%3) /* ty=Tensor[(2), int8] */;\n"
    "  %5 = nn.leaky_relu(0.33333334f /* ty=float32 */, alpha=0.3333333333333333f) /* ty=float32 */;\n"
    "  %6 = (%4,) /* ty=(Tensor[(2), int8],) */;\n"
    "  (%6, %5) /* ty=((Tensor[(2), int8],), float32) */\n"
    "}\n";

START_TEST(prints_its_own_layout_unchanged) {
    Context *context = test_context();
    ck_assert_str_eq((const char *)graph_print(context, read_text(context, test_bytes(layout)), true).data, layout);
}
END_TEST

static const char *const names[] = {
    "",
    "0",
    "1",
    "a",
    "a,",
    "v0",
    "_a",
    "/a/b",
    "a.1",
    "a:0",
    "a::b",
    "a:",
    "a:float32",
    "a:int8/b",
    "a: b",
    "a b",
    "a,b)",
    "a//b",
    "a/*b",
    "a/",
    "a=b",
    "%a",
    "\"",
    "a\\x41",
    "a\nb",
    "\xFF\x01",
    "gr\xC3\xB6\xC3\x9F\x65",
    "def",
    "a-malformed-ir",
    "#[metadata]",
};

START_TEST(names_read_back) {
    Context *context = test_context();
    Graph graph = {0};
    for (int i = 0; i < COUNT(names); i++) {
        Node *input = graph_parameter(context, &graph, (Type){DTYPE_BOOL}, (Origin){.id = names[i]});
        graph_output(context, &graph, graph_cast(context, &graph, input, DTYPE_INT8, (Origin){0}), names[i]);
    }
    const Graph *again = print_and_read(context, &graph);
    for (int i = 0; i < COUNT(names); i++) {
        ck_assert_str_eq(again->inputs[i]->origin.id, names[i]);
        ck_assert_ptr_eq(again->outputs[i].node->operands[0], again->inputs[i]);
        ck_assert_pstr_eq(again->outputs[i].name, *names[i] ? names[i] : NULL);
    }
}
END_TEST

START_TEST(inputs_of_one_name_stay_apart) {
    Context *context = test_context();
    Graph graph = {0};
    for (int i = 0; i < 3; i++)
        graph_output(context, &graph, graph_parameter(context, &graph, (Type){DTYPE_BOOL}, (Origin){.id = "a"}), NULL);
    const Graph *again = print_and_read(context, &graph);
    for (int i = 0; i < 3; i++) ck_assert_ptr_eq(again->outputs[i].node, again->inputs[i]);
}
END_TEST

/* Random bits, and the edges of float32, as scalars and as vectors of each dtype. */
START_TEST(constants_read_back_bit_for_bit) {
    static const uint64_t edges[] = {0, 1, 0x7F7FFFFF, 0xFF800000, 0x7FC00001, 0x80000000, 0x7C00, UINT64_C(1) << 63};
    Context *context = test_context();
    Dtype dtype = (Dtype)_i;
    Graph graph = {0};
    uint64_t state = 1;
    for (int i = 0; i < 400; i++) {
        state = state * UINT64_C(6364136223846793005) + 1;
        uint64_t bits[2] = {i < COUNT(edges) ? edges[i] : state ^ state >> 32};
        if (dtype == DTYPE_BOOL) bits[0] &= 1;
        Type type = {dtype, i > 300, {2}};
        const Tensor *tensor = tensor_wrap(context, type, arena_copy(context, bits, sizeof bits));
        graph_output(context, &graph, graph_constant(context, &graph, tensor, (Origin){0}), NULL);
    }
    const Graph *again = print_and_read(context, &graph);
    for (int i = 0; i < graph.output_count; i++) {
        const Tensor *before = graph.outputs[i].node->constant, *after = again->outputs[i].node->constant;
        ck_assert(type_equal(&before->type, &after->type));
        ck_assert_mem_eq(before->data, after->data, (size_t)type_bytes(&before->type));
    }
}
END_TEST

START_TEST(a_relaxable_constant_is_rounded) {
    Context *context = test_context();
    Graph graph = {0};
    Node *node =
        graph_constant(context, &graph, tensor_of_reals(context, (Type){DTYPE_FLOAT32}, &(double){257}), (Origin){0});
    node->type.dtype = DTYPE_BFLOAT16;
    node->relaxable = true;
    graph_output(context, &graph, node, NULL);
    const Tensor *read = print_and_read(context, &graph)->outputs[0].node->constant;
    ck_assert_int_eq(read->type.dtype, DTYPE_BFLOAT16);
    ck_assert_double_eq(tensor_real(read, 0), 256);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_test(tests, prints_its_own_layout_unchanged);
    tcase_add_test(tests, names_read_back);
    tcase_add_test(tests, inputs_of_one_name_stay_apart);
    tcase_add_loop_test(tests, constants_read_back_bit_for_bit, DTYPE_NONE + 1, DTYPE_COUNT);
    tcase_add_test(tests, a_relaxable_constant_is_rounded);
}
