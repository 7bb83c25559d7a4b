/* graph_test.c - the checks on a call, node ids, and the verifier. */
#include "ir/operator.h"
#include "support/text.h"
#include "tests/relay.h"

static const struct {
    const char *op;
    Attribute attribute;
    const char *want; /* the value as bound, or the error */
} bindings[] = {
    {"sum", {"axis", INTEGER(1)}, "[1]"},
    {"sum", {"axis", NONE}, "None"},
    {"sum", {"keepdims", INTEGER(1)}, "True"},
    {"nn.softmax", {"axis", LIST(INTEGER(0))}, "0"},
    {"nn.leaky_relu", {"alpha", INTEGER(2)}, "2f"},
    {"nn.leaky_relu", {"alpha", REAL(1.0 / 3)}, "0.3333333333333333f"},
    {"sum", {"keepdim", BOOLEAN(true)}, "sum has no attribute 'keepdim'; did you mean 'keepdims'?"},
    {"nn.relu", {"axis", INTEGER(1)}, "nn.relu has no attribute 'axis'; it takes none"},
    {"sum", {"keepdims", INTEGER(2)}, "attribute 'keepdims' of sum must be True or False, not 2"},
    {"sum", {"axis", LIST(STRING("x"))}, "must be a list of integers, not [\"x\"]"},
    {"nn.softmax", {"axis", NONE}, "must be an integer, not None"},
    {"cast", {"dtype", STRING("float31")}, "must be the name of an element type"},
    {"add", {"axis", NONE}, "add takes 2 arguments, but was given 1"},
};

START_TEST(binds_attributes) {
    Context *context = test_context();
    Graph graph = {0};
    Node *x = graph_parameter(context, &graph, (Type){DTYPE_FLOAT32, 2, {2, 3}}, (Origin){0});
    const Attribute *attribute = &bindings[_i].attribute;
    const Node *node = graph_call(context, &graph, &(Call){operator_named(bindings[_i].op), &x, 1, attribute, 1});
    if (node)
        ck_assert_str_eq(literal_text(context, node_attribute(node, attribute->name)), bindings[_i].want);
    else
        ck_assert_contains(test_diagnostics(context), bindings[_i].want);
}

START_TEST(gives_each_call_its_own_id) {
    Context *context = test_context();
    const Graph *graph = test_graph(context, "%x: Tensor[(4), float32]",
                                    "let %f = fn (%y) { %0 = split(%y, indices_or_sections=2); %1 = (%0.1, %0.0);"
                                    "               concatenate(%1) };"
                                    "%7 = exp(%x); %8 = tanh(%x); %f(%f(%7))");
    Text ids = {.context = context};
    for (int i = 0; i < graph->node_count; i++) text_format(&ids, "%s ", graph->nodes[i]->origin.id);
    ck_assert_str_eq(ids.data, "x %7 %0 %0 #2 %0#3 %0#3 #4 ");
}

START_TEST(verifier_names_the_pass) {
    Context *context = test_context();
    Graph *graph = test_graph(context, "%x: Tensor[(4), float32]", "exp(%x)");
    ck_assert(graph_verify(context, graph, "reading"));
    graph->nodes[1]->type.dtype = DTYPE_FLOAT16;
    ck_assert(!graph_verify(context, graph, "meddling"));
    ck_assert_contains(test_diagnostics(context), "'meddling'");
}

void add_tests(TCase *tests) {
    ADD_ROWS(tests, binds_attributes, bindings);
    tcase_add_test(tests, gives_each_call_its_own_id);
    tcase_add_test(tests, verifier_names_the_pass);
}
