/* indexing.c - the builtins whose indices may come from data. The interpreter stops at an index that is out of
 * range, as a negative one always is, so each is checked. */
#include "frontend/tflite/control.h"

#include "support/integer.h"

#include <inttypes.h>

static Node *take(Importer *importer, Node *x, Node *indices, int axis, int64_t batch_axes) {
    return import_call(importer, "take", OPERANDS(x, indices),
                       WITH({"axis", INTEGER(axis)}, {"batch_dims", INTEGER(batch_axes)}));
}

/* A loop fetches its turn's input in this way, by a constant if it is unrolled. Neither form costs anything. */
static Node *build_gather(Operation *operation) {
    Node *x = operation->inputs[0], *indices = operation->inputs[1];
    int axis;
    if (!tflite_axis(operation, tflite_option(operation, "axis", 0), x->type.rank, &axis)) return NULL;
    if (import_axis_varies(x, axis) && !tflite_option(operation, "batch_dims", 0))
        return import_take_checked(operation->importer, x,
                                   import_check_index(operation->importer, indices, x->type.shape + axis, 1, false),
                                   axis);
    if (indices->constant && indices->type.rank == 0) {
        int64_t index = tensor_integer(indices->constant, 0);
        if (index < 0 || index >= x->type.shape[axis])
            return import_error(operation->importer, "index %" PRId64 " is out of range for extent %" PRId64, index,
                                x->type.shape[axis]);
        return tflite_select(operation->importer, x, axis, index);
    }
    if (axis == 0 && indices->type.rank == 0 && x->region != operation->importer->region &&
        tflite_walks_rows(operation->reader, indices, &x->type))
        return import_row(operation->importer, x, false);
    int64_t batch_axes = tflite_option(operation, "batch_dims", 0);
    if (batch_axes < 0) batch_axes += indices->type.rank;
    indices = import_check_index(operation->importer, indices, x->type.shape + axis, 1, false);
    return take(operation->importer, x, indices, axis, batch_axes);
}

static Node *build_embedding_lookup(Operation *operation) {
    Node *table = import_cast(operation->importer, operation->inputs[1], operation->dtype);
    Node *rows =
        import_check_index(operation->importer, operation->inputs[0], operation->inputs[1]->type.shape, 1, false);
    return take(operation->importer, table, rows, 0, 0);
}

/* The last axis of `indices` holds coordinates on the leading axes of `target`; 0 after a diagnostic. */
static int coordinate_count(Operation *operation, const Node *indices, const Type *target) {
    int64_t count = indices->type.rank ? indices->type.shape[indices->type.rank - 1] : 0;
    if (count >= 1 && count <= target->rank) return (int)count;
    import_error(operation->importer, "indices of shape %s do not fit %s",
                 shape_text(operation->importer->context, &indices->type),
                 shape_text(operation->importer->context, target));
    return 0;
}

/* The indexed axes become one, and the coordinates their row-major position. */
static Node *build_gather_nd(Operation *operation) {
    Importer *importer = operation->importer;
    Node *x = operation->inputs[0], *indices = operation->inputs[1];
    int count = coordinate_count(operation, indices, &x->type);
    if (!count) return NULL;
    indices = import_cast(importer, indices, indices->type.dtype == DTYPE_INT64 ? DTYPE_INT64 : DTYPE_INT32);
    indices = import_check_index(importer, indices, x->type.shape, count, false);
    if (!indices) return NULL;
    Node *position = tflite_select(importer, indices, indices->type.rank - 1, 0);
    for (int i = 1; i < count; i++) {
        position = import_with_number(importer, "multiply", position, (double)x->type.shape[i]);
        position =
            import_binary(importer, "add", position, tflite_select(importer, indices, indices->type.rank - 1, i));
    }
    Type rows = type_make(x->type.dtype, x->type.rank - count + 1, x->type.shape + count - 1);
    rows.shape[0] = product(x->type.shape, count);
    return take(importer, import_reshape(importer, x, rows.rank, rows.shape), position, 0, 0);
}

/* Adds the updates into zeros. Relay wants the coordinates on the first axis. */
static Node *build_scatter_nd(Operation *operation) {
    Importer *importer = operation->importer;
    Node *indices = operation->inputs[0];
    Type result;
    int count = tflite_shape(operation, 2, &result) ? coordinate_count(operation, indices, &result) : 0;
    if (!count) return NULL;
    int64_t axes[MAX_RANK] = {indices->type.rank - 1};
    for (int i = 1; i < indices->type.rank; i++) axes[i] = i - 1;
    indices = import_transpose(importer, import_check_index(importer, indices, result.shape, count, false), axes);
    Node *zeros = import_broadcast(importer, import_number(importer, result.dtype, 0), result.rank, result.shape);
    return import_call(importer, "scatter_nd", OPERANDS(zeros, indices, operation->inputs[1]),
                       WITH({"mode", STRING("add")}));
}

/* An index outside the depth, as a negative one is, gives only off values. */
static Node *build_one_hot(Operation *operation) {
    Importer *importer = operation->importer;
    const int64_t *depth = tflite_integers(operation, 1, 1);
    if (!depth) return NULL;
    Node *on = import_reshape(importer, operation->inputs[2], 0, NULL);
    Node *off = import_reshape(importer, operation->inputs[3], 0, NULL);
    return import_call(importer, "one_hot", OPERANDS(operation->inputs[0], on, off),
                       WITH({"depth", INTEGER(*depth)}, {"axis", INTEGER(tflite_option(operation, "axis", 0))},
                            {"dtype", STRING(dtypes[operation->inputs[2]->type.dtype].name)}));
}

static Node *build_top_k(Operation *operation) {
    Node *x = operation->inputs[0], *places = NULL;
    const int64_t *k = tflite_integers(operation, 1, 1);
    if (!k) return NULL;
    if (x->type.rank == 0 || *k < 1 || *k > x->type.shape[x->type.rank - 1] || operation->output_count != 2)
        return import_error(operation->importer, "TOPK_V2 needs two outputs, and a k from 1 to the last extent");
    Node *values = import_top_k(operation->importer, x, x->type.rank - 1, *k, true, &places);
    operation->outputs[1] = import_cast(operation->importer, places, operation->source->outputs.items[1]->stored.dtype);
    return values;
}

const Builtin tflite_indexing[] = {
    {"EMBEDDING_LOOKUP", 2, build_embedding_lookup},
    {"GATHER", 2, build_gather, .options = OPTIONS({"axis", 4}, {"batch_dims", 4})},
    {"GATHER_ND", 2, build_gather_nd},
    {"ONE_HOT", 4, build_one_hot, .options = OPTIONS({"axis", 4})},
    {"SCATTER_ND", 3, build_scatter_nd},
    {"TOPK_V2", 2, build_top_k},
    {0},
};
