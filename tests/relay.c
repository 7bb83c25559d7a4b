/* relay.c - read a test's graph, and describe one in a line. */
#include "tests/relay.h"

#include "frontend/frontend.h"
#include "ir/operator.h"
#include "support/text.h"

Graph *test_graph(Context *context, const char *parameters, const char *body) {
    Bytes text = test_bytes(arena_format(context, "def @main(%s) {\n%s\n}\n", parameters, body));
    context->source = (Source){"test.ir", text};
    Graph *graph = read_relay(context, text, &(Bindings){0});
    ck_assert_msg(graph, "%s", test_diagnostics(context));
    return graph;
}

const char *test_calls(Context *context, const Graph *graph) {
    Text text = {.context = context};
    for (int i = 0; i < graph->node_count; i++) {
        const Node *node = graph->nodes[i];
        if (node->kind == NODE_CALL)
            text_format(&text, "%s%s:%s", text.size ? " " : "", node->op->name, dtypes[node->type.dtype].name);
    }
    return text.size ? text.data : "";
}
