/* import.c - Relay calls for the readers of other formats, and their list of what a model needs and we lack. */
#include "frontend/import.h"

#include "ir/operator.h"
#include "support/integer.h"
#include "support/text.h"

#include <assert.h>
#include <string.h>

enum { NAMED_NODES = 5, LISTED_PHRASES = 200 };

typedef struct Unsupported {
    const char *phrase;
    Span first; /* where it is first needed, if the model is text */
    const char *nodes[NAMED_NODES];
    const char *latest; /* so that a node counts once, however often it needs this */
    int node_count;     /* all the nodes that need it, including those that the message does not name */
} Unsupported;

void import_begin_node(Importer *importer, const char *name) {
    importer->origin = (Origin){.span = {.name = name}, .id = name};
}

Node *import_error(Importer *importer, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const char *message = arena_format_list(importer->context, format, arguments);
    va_end(arguments);
    diagnose_error(importer->context, importer->origin.span, "%s", message);
    return NULL;
}

Node *import_unsupported(Importer *importer, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const char *phrase = arena_format_list(importer->context, format, arguments);
    va_end(arguments);

    int index = 0;
    while (index < importer->unsupported_count && strcmp(importer->unsupported[index].phrase, phrase) != 0) index++;
    if (index == LISTED_PHRASES) return NULL;
    if (index == importer->unsupported_count)
        APPEND(importer->context, importer->unsupported, importer->unsupported_count,
               (Unsupported){phrase, importer->origin.span.line ? importer->origin.span : WHOLE_MODEL});
    Unsupported *entry = &importer->unsupported[index];
    if (entry->node_count && entry->latest == importer->origin.id) return NULL;
    entry->latest = importer->origin.id;
    if (entry->node_count < NAMED_NODES) entry->nodes[entry->node_count] = importer->origin.id;
    entry->node_count++;
    return NULL;
}

/* What to do about the usual causes. A row applies if its sign is part of an unsupported phrase. */
static const struct {
    const char *sign, *advice;
} remedies[] = {
    {"training", "export the model for inference: in PyTorch, call model.eval() first"},
    {"FlexTensorList", "give a recurrent model a fixed batch, as in keras.Input(shape, batch_size=1), and convert it "
                       "without SELECT_TF_OPS"},
};

bool import_lacks(const Importer *importer, const char *words) {
    for (int i = 0; i < importer->unsupported_count; i++)
        if (strstr(importer->unsupported[i].phrase, words)) return true;
    return false;
}

bool import_check_supported(const Importer *importer) {
    if (importer->unsupported_count == 0) return true;
    Context *context = importer->context;
    diagnose_error(context, WHOLE_MODEL, "the model uses what is not supported:");
    for (int i = 0; i < importer->unsupported_count; i++) {
        const Unsupported *entry = &importer->unsupported[i];
        Text nodes = {.context = context};
        for (int j = 0; j < minimum(entry->node_count, NAMED_NODES); j++)
            text_format(&nodes, "%s'%s'", j ? ", " : "", entry->nodes[j]);
        if (entry->node_count > NAMED_NODES) text_format(&nodes, " and %d more", entry->node_count - NAMED_NODES);
        diagnose_note(context, entry->first, "%s, in %s", entry->phrase, nodes.data);
    }
    for (int i = 0; i < COUNT(remedies); i++)
        if (import_lacks(importer, remedies[i].sign)) diagnose_note(context, NOWHERE, "%s", remedies[i].advice);
    return false;
}

Node *import_call(Importer *importer, const char *op, Node *const *operands, int count, const Attribute *attributes) {
    Call call = {.op = operator_named(op),
                 .operands = operands,
                 .operand_count = count,
                 .attributes = attributes,
                 .origin = importer->origin};
    assert(call.op);
    while (attributes && attributes[call.attribute_count].name) call.attribute_count++;
    return graph_call(importer->context, importer->graph, &call);
}

Node *import_unary(Importer *importer, const char *op, Node *x) {
    return import_call(importer, op, OPERANDS(x), NULL);
}

Node *import_binary(Importer *importer, const char *op, Node *a, Node *b) {
    return import_call(importer, op, OPERANDS(a, b), NULL);
}

Node *import_with_number(Importer *importer, const char *op, Node *x, double number) {
    return x ? import_binary(importer, op, x, import_number(importer, x->type.dtype, number)) : NULL;
}

Node *import_constant(Importer *importer, const Tensor *tensor) {
    return tensor ? graph_constant(importer->context, importer->graph, tensor, importer->origin) : NULL;
}

Node *import_number(Importer *importer, Dtype dtype, double number) {
    return import_constant(importer, tensor_of_reals(importer->context, (Type){.dtype = dtype}, &number));
}

Node *import_check_index(Importer *importer, Node *indices, const int64_t *extents, int count, bool from_end) {
    Literal list = literal_integers(importer->context, extents, count);
    Node *check = import_call(importer, "check_index", OPERANDS(indices),
                              WITH({"extents", list}, {"from_end", BOOLEAN(from_end)}));
    if (check) check->origin.id = arena_format(importer->context, "%s#check", check->origin.id ? check->origin.id : "");
    return check;
}

Node *import_cast(Importer *importer, Node *x, Dtype dtype) {
    if (!x || x->type.dtype == dtype) return x;
    return graph_cast(importer->context, importer->graph, x, dtype, importer->origin);
}

static Node *give_shape(Importer *importer, const char *op, const char *key, Node *x, int rank, const int64_t *shape) {
    if (!x) return NULL;
    if (rank == x->type.rank && (rank == 0 || memcmp(shape, x->type.shape, (size_t)rank * sizeof *shape) == 0))
        return x;
    return import_call(importer, op, OPERANDS(x), WITH({key, literal_integers(importer->context, shape, rank)}));
}

Node *import_reshape(Importer *importer, Node *x, int rank, const int64_t *shape) {
    return give_shape(importer, "reshape", "newshape", x, rank, shape);
}

Node *import_broadcast(Importer *importer, Node *x, int rank, const int64_t *shape) {
    return give_shape(importer, "broadcast_to", "shape", x, rank, shape);
}

Node *import_transpose(Importer *importer, Node *x, const int64_t *axes) {
    if (!x) return NULL;
    int in_place = 0;
    while (in_place < x->type.rank && axes[in_place] == in_place) in_place++;
    if (in_place == x->type.rank) return x;
    return import_call(importer, "transpose", OPERANDS(x),
                       WITH({"axes", literal_integers(importer->context, axes, x->type.rank)}));
}

Node *import_slice(Importer *importer, Node *x, int axis, int64_t start, int64_t count, int64_t step) {
    if (!x) return NULL;
    if (count == 1) step = 1;
    int64_t extent = x->type.shape[axis], last = start + (count - 1) * step;
    if (start == 0 && count == extent && step == 1) return x;
    /* A slice that runs backwards through element 0 must end just before it. Relay would read -1 as the last element,
     * so that place is written -extent - 1. */
    int64_t end = step > 0 ? last + 1 : last - extent - 1;
    return import_call(importer, "strided_slice", OPERANDS(x),
                       WITH({"begin", LIST(INTEGER(start))}, {"end", LIST(INTEGER(end))},
                            {"strides", LIST(INTEGER(step))}, {"axes", LIST(INTEGER(axis))}));
}

Node *import_concatenate(Importer *importer, Node *const *parts, int count, int axis) {
    return count == 1 ? parts[0] : import_call(importer, "concatenate", parts, count, WITH({"axis", INTEGER(axis)}));
}

Node *import_filled(Importer *importer, Dtype dtype, double number, int rank, const int64_t *shape) {
    return import_broadcast(importer, import_number(importer, dtype, number), rank, shape);
}

Node *import_move_axis(Importer *importer, Node *x, int from, int to) {
    int64_t axes[MAX_RANK];
    for (int i = 0, next = 0; i < MAX_RANK; i++) {
        next += i != to && next == from;
        axes[i] = i == to ? from : next++;
    }
    return import_transpose(importer, x, axes);
}

/* The back end leaves a transposed tensor where it lies for as long as strides can reach it. None can once it is flat.
 */
Node *import_lay_out(Importer *importer, Node *x) {
    return x ? import_reshape(importer, import_reshape(importer, x, EXTENTS(-1)), x->type.rank, x->type.shape) : NULL;
}

Node *import_widen(Importer *importer, Node *x) {
    return x ? import_cast(importer, x, dtype_widened(x->type.dtype)) : NULL;
}

Node *import_pad(Importer *importer, Node *x, int axis, int64_t before, int64_t after, double value) {
    if (!x || (before == 0 && after == 0)) return x;
    Literal *widths = NEW_ARRAY(importer->context, Literal, x->type.rank);
    for (int i = 0; i < x->type.rank; i++)
        widths[i] = literal_integers(importer->context, (int64_t[]){i == axis ? before : 0, i == axis ? after : 0}, 2);
    return import_call(importer, "nn.pad", OPERANDS(x, import_number(importer, x->type.dtype, value)),
                       WITH({"pad_width", {LITERAL_LIST, x->type.rank, .items = widths}}));
}

Node *import_reduce(Importer *importer, const char *op, Node *x, int first, int end) {
    if (first >= end) return x;
    int64_t axes[MAX_RANK];
    for (int axis = first; axis < end; axis++) axes[axis - first] = axis;
    return import_call(
        importer, op, OPERANDS(x),
        WITH({"axis", literal_integers(importer->context, axes, end - first)}, {"keepdims", BOOLEAN(true)}));
}

Node *import_insert_axis(Importer *importer, Node *x, int axis) {
    return import_call(importer, "expand_dims", OPERANDS(x), WITH({"axis", INTEGER(axis)}));
}

Node *import_where(Importer *importer, Node *condition, Node *a, Node *b) {
    return import_call(importer, "where", OPERANDS(condition, a, b), NULL);
}

Node *import_take(Importer *importer, Node *x, Node *indices, int axis) {
    return import_call(importer, "take", OPERANDS(x, indices), WITH({"axis", INTEGER(axis)}));
}

Node *import_count_up(Importer *importer, int64_t count, Dtype dtype, int later_axes) {
    Node *start = import_number(importer, DTYPE_INT64, 0), *stop = import_number(importer, DTYPE_INT64, (double)count);
    Node *range = import_call(importer, "arange", OPERANDS(start, stop, import_number(importer, DTYPE_INT64, 1)),
                              WITH({"dtype", STRING(dtypes[dtype].name)}));
    int64_t shape[MAX_RANK] = {count};
    for (int axis = 1; axis <= later_axes; axis++) shape[axis] = 1;
    return import_reshape(importer, range, 1 + later_axes, shape);
}
