/* region_test.c - where nodes lie, what is refused of loops, branches and state, and what a length passes through. */
#include "frontend/frontend.h"
#include "ir/lower.h"
#include "ir/operator.h"
#include "ir/print.h"
#include "tests/relay.h"

#define PARAMETERS "%x: Tensor[(3, 2), float32], %c: bool"
#define LOOP "%0 = loop.begin(True, turns=3); %1 = loop.carried(%0, %x);"
#define ENDED LOOP "%2 = loop.next(%1, exp(%1)); %3 = loop.end((%0, %2));"
#define ARMS "%0 = branch.then(%c); %1 = branch.give(%0, %x); %2 = branch.end(%0); %3 = branch.else(%c);"

/* NULL after a diagnostic. */
static const Graph *read_checked(Context *context, const char *parameters, const char *body) {
    context->source = (Source){"test.ir", test_bytes(arena_format(context, "def @main(%s) { %s }", parameters, body))};
    const Graph *graph = read_relay(context, context->source.text, &(Bindings){0});
    return graph && graph_verify(context, graph, "read") ? graph : NULL;
}

static const struct {
    const char *body, *message;
} malformed[] = {
    {LOOP "exp(%1)", "an output lies in a loop or branch"},
    {ENDED "loop.result(%3, %2) + %1", "has already ended"},
    {ENDED "loop.result(%3, loop.next(%1, %x))", "has already ended"},
    {LOOP "%2 = loop.next(%1, %x); loop.result(loop.end((%0,)), %2)", "does not list this loop.next"},
    {LOOP "%2 = loop.next(%1, %x); loop.result(loop.end((%0, %2, loop.next(%1, exp(%1)))), %2)", "two new values"},
    {LOOP "loop.next(%1, transpose(%1))", "but its new value is Tensor[(2, 3), float32]"},
    {LOOP "loop.carried(%0, exp(%1))", "has not begun here"},
    {LOOP "loop.row(%0, transpose(%x))", "(2, 3) does not have one row for each of 3 turns"},
    {LOOP "loop.end((%0, %1))", "operand 2 must be a loop.next"},
    {LOOP "%1 + loop.carried(loop.begin(True, turns=2), %x)", "lie in different loops or branches"},
    {LOOP "state.write(state.read(ones_like(zeros(shape=[3, 2], dtype=\"float32\"))), %1)", "has not begun here"},
    {"%0 = loop.begin(%c); %1 = loop.next(loop.carried(%0, %x), %x); loop.result(loop.end((%0, %1)), %1)",
     "never ends"},
    {"loop.collect(loop.begin(%c), %x)", "a loop with a number of turns"},
    {"loop.begin(True, turns=0)", "turns"},
    {"branch.then(%x)", "must be a scalar bool"},
    {ARMS "%4 = branch.give(%3, %c); branch.merge(%2, %1, branch.end(%3), %4)",
     "one arm gives Tensor[(3, 2), float32]"},
    {ARMS "branch.merge(%2, %1, %2, %1)", "a branch.else on the same condition"},
    {ARMS "%4 = branch.give(%3, %x); %5 = branch.end(%3); branch.merge(%2, %1, %5, %4) + branch.merge(%2, %1, %5, %4)",
     "merged only once"},
    {"state.read(%x)", "must be a constant"},
    {"%0 = state.read(False); state.write(%0, %c); state.write(%0, True); %0", "two new values"},
};

START_TEST(refuses_malformed_regions) {
    Context *context = test_context();
    ck_assert(!read_checked(context, PARAMETERS, malformed[_i].body));
    ck_assert_contains(test_diagnostics(context), malformed[_i].message);
}
END_TEST

START_TEST(limits_the_depth) {
    Context *context = test_context();
    const char *body = "%c";
    for (int depth = 0; depth <= MAX_REGION_DEPTH; depth++) body = arena_format(context, "branch.then(%s)", body);
    ck_assert(!read_checked(context, PARAMETERS, body));
    ck_assert_contains(test_diagnostics(context), "nest deeper than the limit of 32");
}
END_TEST

START_TEST(leaves_outside_what_no_turn_changes) {
    const Graph *graph =
        test_graph(test_context(), PARAMETERS,
                   LOOP "%2 = loop.next(%1, sin(%1) + cos(%x)); tanh(loop.result(loop.end((%0, %2)), %2))");
    for (int i = 0; i < graph->node_count; i++) {
        const Node *node = graph->nodes[i];
        if (node->op && !node_marker(node))
            ck_assert_int_eq(node_is_in_loop(node),
                             node->op == operator_named("sin") || node->op == operator_named("add"));
    }
}
END_TEST

/* The bound equals the other extents, so that nothing can tell the length by its size. */
#define BOUNDED                                                                                                        \
    "%x: Tensor[(1, \"n\", 4), float32], %y: Tensor[(\"m\", 4), float32], %w: Tensor[(4, 4), float32], "               \
    "%b: Tensor[(4), float32], length_bounds=[[\"n\", 4], [\"m\", 4]]"

static const struct {
    const char *call;
    const char *result; /* NULL if it is refused */
} lengths[] = {
    {"nn.dense(%x, %w) + %b", "(1, \"n\", 4)"},
    {"nn.layer_norm(nn.softmax(%x), %b, %b) * %x", "(1, \"n\", 4)"},
    {"argmax(%x, axis=[2])", "(1, \"n\")"},
    {"mean(%y, axis=[1])", "(\"m\")"},
    {"concatenate((%x, %x), axis=2)", "(1, \"n\", 8)"},
    {"split(%y, indices_or_sections=2, axis=1).1", "(\"m\", 2)"},
    {"reshape(%x, newshape=[-1, 2, 2])", "(\"n\", 2, 2)"},
    {"reshape(%x, newshape=[0, 0, -1, 2])", "(1, \"n\", 2, 2)"},
    {"nn.max_pool1d(expand_dims(%y, axis=1), pool_size=[2])", "(\"m\", 1, 3)"},
    {"nn.dense(%w, %y)", "(4, \"m\")"},
    {"nn.dense(%x, %y)", "(1, \"n\", \"m\")"},
    {"nn.softmax(%x, axis=1)", "(1, \"n\", 4)"},
    {"transpose(%y)", "(4, \"m\")"},
    {"concatenate((%y, %w, %y, squeeze(%x)), axis=0)", "(\"n + 2*m + 4\", 4)"},
    {"reshape(%x, newshape=[-1])", "(\"4*n\")"},
    {"nn.batch_flatten(%x)", "(1, \"4*n\")"},
    {"reverse(%y, axis=0)", "(\"m\", 4)"},
    {"nn.max_pool1d(%x, pool_size=[2], layout=\"NWC\")", "(1, \"n - 1\", 4)"},
    {"nn.max_pool1d(%x, pool_size=[3], strides=[2], padding=[1], layout=\"NWC\")", "(1, \"(n + 1)/2\", 4)"},
    {"nn.matmul(%w, %y)"},
    {"reshape(transpose(%y), newshape=[-1])"},
    {"nn.avg_pool1d(transpose(%x, axes=[0, 2, 1]), pool_size=[4])"},
    {"nn.pad(%y, 0f, pad_width=[[1, 0], [0, 0]], pad_mode=\"reflect\")"},
    {"argsort(%y, axis=0)"},
    {"nn.conv1d(%x, transpose(stack((%y, %y)), axes=[2, 1, 0]))"},
    {"strided_slice(%y, begin=[1], end=[4], strides=[1])"},
    {"concatenate((%y, %w), axis=1)"},
    {"%y + %w"},
    {"%x + %y"},
    {"reshape(%x, newshape=[4, -1])"},
    {"shape_of(%x, dtype=\"int32\")"},
    {"zeros_like(%x)"},
    {"broadcast_to_like(%y, %w)"},
    {"take(%y, 0, axis=0)"},
    {"image.resize1d(%x, size=[4], layout=\"NWC\")"},
    {"loop.row(loop.begin(True, turns=4), %y)"},
};

START_TEST(follows_a_length_or_refuses_it) {
    Context *context = test_context();
    const Graph *graph = read_checked(context, BOUNDED, lengths[_i].call);
    if (!lengths[_i].result) {
        ck_assert(!graph);
        ck_assert_contains(test_diagnostics(context), "a run-time length cannot pass through this ");
        return;
    }
    ck_assert_msg(graph, "%s", test_diagnostics(context));
    Bytes printed = graph_print(context, graph, true);
    ck_assert_contains((const char *)printed.data, arena_format(context, "-> Tensor[%s, ", lengths[_i].result));
    const Graph *again = read_relay(context, printed, &(Bindings){0});
    ck_assert_str_eq((const char *)graph_print(context, again, true).data, (const char *)printed.data);
    ck_assert_ptr_nonnull(lower_graph(context, graph)->outputs[0]->type.extents);
}
END_TEST

void add_tests(TCase *tests) {
    ADD_ROWS(tests, refuses_malformed_regions, malformed);
    tcase_add_test(tests, limits_the_depth);
    tcase_add_test(tests, leaves_outside_what_no_turn_changes);
    ADD_ROWS(tests, follows_a_length_or_refuses_it, lengths);
}
