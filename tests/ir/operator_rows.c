/* operator_rows.c - read the tensors of a test's row, and write its results in the same way. */
#include "tests/ir/operator_rows.h"

#include <math.h>
#include <stdlib.h>

#include "frontend/frontend.h"
#include "ir/lower.h"
#include "support/text.h"
#include "tests/unit.h"

static Type read_type(Context *context, const char *text) {
    size_t name_length = strcspn(text, "(");
    Type type = {.dtype = name_length ? dtype_named(arena_string(context, text, name_length)) : DTYPE_FLOAT32};
    char *end = strchr(text, '(');
    while (*end != ')' && end[1] != ')') type.shape[type.rank++] = strtoll(end + 1, &end, 10);
    return type;
}

static const Tensor *read_tensor(Context *context, const char *text) {
    Type type = read_type(context, text);
    char *next = strchr(text, ')') + 1;
    bool counts_up = !*next;
    double *values = NEW_ARRAY(context, double, type_elements(&type));
    for (int i = 0; i < type_elements(&type); i++) values[i] = counts_up ? i + 1 : strtod(next, &next);
    ck_assert_str_eq(next, "");
    return tensor_of_reals(context, type, values);
}

Graph *row_graph(Context *context, const OperatorRow *row) {
    Text text = {.context = context};
    text_format(&text, "def @main(");
    for (int i = 0; i < MAX_ROW_OPERANDS && row->operands[i]; i++) {
        Type type = read_type(context, row->operands[i]);
        text_format(&text, "%%%c: %s, ", 'a' + i, type_text(context, &type));
    }
    text_format(&text, ") {\n%s\n}\n", row->call);
    context->source = (Source){"test.ir", text_bytes(&text)};
    return read_relay(context, context->source.text, &(Bindings){0});
}

const char *row_results(Context *context, const OperatorRow *row, const Graph *graph) {
    const Tensor *inputs[MAX_ROW_OPERANDS] = {0};
    for (int i = 0; i < graph->input_count; i++) inputs[i] = read_tensor(context, row->operands[i]);
    const Tensor **results = evaluate_graph(context, graph, inputs);
    Text text = {.context = context};
    for (int i = 0; i < graph->output_count; i++) {
        const Type *type = &results[i]->type;
        text_format(&text, "%s%s%s", i ? "; " : "", type->dtype == DTYPE_FLOAT32 ? "" : dtypes[type->dtype].name,
                    shape_text(context, type));
        for (int j = 0; j < type_elements(type); j++) {
            double value = tensor_real(results[i], j);
            text_format(&text, " %.4g", isnan(value) || value == 0 ? fabs(value) : value);
        }
    }
    return text.data;
}
