/* builtin.c - find a builtin's row, and the helpers that rows read their options and inputs with. */
#include "frontend/tflite/builtin.h"

#include "ir/lower.h"
#include "ir/symbolic.h"
#include "support/integer.h"

#include <assert.h>
#include <string.h>

static const Builtin *const tables[] = {tflite_elementwise,   tflite_layers,    tflite_reductions, tflite_shapes,
                                        tflite_slices,        tflite_indexing,  tflite_recurrent,  tflite_control,
                                        tflite_moving_slices, tflite_variables, tflite_mediapipe,  tflite_complex};

const Builtin *tflite_builtin_named(const char *name) {
    for (int i = 0; i < COUNT(tables); i++)
        for (const Builtin *row = tables[i]; row->name; row++)
            if (strcmp(row->name, name) == 0) return row;
    return NULL;
}

static int option_field(const Operation *operation, const char *name) {
    const Option *options = operation->builtin->options;
    for (int field = 0; options && options[field].name; field++)
        if (strcmp(options[field].name, name) == 0) return field;
    return -1;
}

int64_t tflite_option(const Operation *operation, const char *name, int64_t fallback) {
    int field = option_field(operation, name);
    if (field < 0) return fallback;
    return flat_integer(operation->options, field, operation->builtin->options[field].bytes, fallback);
}

bool tflite_flag(const Operation *operation, const char *name) {
    return tflite_option(operation, name, false) != 0;
}

float tflite_real_option(const Operation *operation, const char *name) {
    int field = option_field(operation, name);
    return field < 0 ? 0 : flat_float(operation->options, field);
}

FlatVector tflite_list_option(const Operation *operation, const char *name) {
    int field = option_field(operation, name);
    assert(field >= 0);
    return flat_vector(operation->options, field, sizeof(int32_t));
}

Node *tflite_optional(const Operation *operation, int index) {
    return index < operation->input_count ? operation->inputs[index] : NULL;
}

Node *tflite_empty(Operation *operation) {
    operation->is_empty = true;
    return NULL;
}

int tflite_length(const Operation *operation, int index) {
    const Node *x = tflite_optional(operation, index);
    return x ? (int)minimum(type_elements(&x->type), INT32_MAX) : 0;
}

const Tensor *tflite_known(Operation *operation, int index) {
    const Tensor *value = evaluate_node(operation->importer->context, operation->inputs[index]);
    if (!value)
        import_error(operation->importer, "input %d of %s must be known at compile time, but it depends on %s", index,
                     operation->builtin->name,
                     tflite_varying_sizes(operation, index).items ? "a run-time length" : "data");
    return value;
}

const int64_t *tflite_integers(Operation *operation, int index, int count) {
    int length = tflite_length(operation, index);
    if (length != count || (count && dtypes[operation->inputs[index]->type.dtype].is_float)) {
        import_error(operation->importer, "input %d of %s must hold %d integer%s", index, operation->builtin->name,
                     count, count == 1 ? "" : "s");
        return NULL;
    }
    const Tensor *tensor = count ? tflite_known(operation, index) : NULL;
    if (count && !tensor) return NULL;
    int64_t *values = NEW_ARRAY(operation->importer->context, int64_t, count);
    for (int i = 0; i < count; i++) values[i] = clamp(tensor_integer(tensor, i), -INT32_MAX, INT32_MAX);
    return values;
}

bool tflite_shape(Operation *operation, int index, Type *type) {
    int rank = (int)minimum(tflite_length(operation, index), MAX_SOURCE_RANK);
    const int64_t *extents = tflite_integers(operation, index, rank);
    if (extents) *type = type_make(operation->dtype, rank, extents);
    return extents;
}

Sizes tflite_sizes(const Operation *operation, int index) {
    const Node *node = tflite_optional(operation, index);
    int count = tflite_length(operation, index);
    bool may_be = operation->importer->has_lengths && node && count <= MAX_SOURCE_RANK;
    return (Sizes){may_be ? node_symbols(operation->importer->context, node) : NULL, count};
}

Sizes tflite_varying_sizes(const Operation *operation, int index) {
    const Node *node = tflite_optional(operation, index);
    return node && !node->from_constants ? tflite_sizes(operation, index) : (Sizes){0};
}

bool tflite_axis(Operation *operation, int64_t value, int rank, int *axis) {
    if (value < -rank || value >= rank)
        return import_error(operation->importer, "axis %d is out of range for rank %d", (int)value, rank);
    *axis = (int)(value < 0 ? value + rank : value);
    return true;
}

bool tflite_axis_input(Operation *operation, int index, int rank, int *axis) {
    const int64_t *value = tflite_integers(operation, index, 1);
    return value && tflite_axis(operation, *value, rank, axis);
}

bool tflite_has_rank(Operation *operation, const Node *x, int rank) {
    return x->type.rank == rank ||
           import_error(operation->importer, "%s wants a tensor of rank %d, got %s", operation->builtin->name, rank,
                        shape_text(operation->importer->context, &x->type));
}

Node *tflite_activate(Importer *importer, Node *x, int64_t activation) {
    switch (activation) {
    case ACTIVATION_RELU: return import_unary(importer, "nn.relu", x);
    case ACTIVATION_RELU_N1_TO_1: return import_clip(importer, x, -1, 1);
    case ACTIVATION_RELU6: return import_clip(importer, x, 0, 6);
    case ACTIVATION_TANH: return import_unary(importer, "tanh", x);
    default: return x;
    }
}

Node *tflite_add_bias(Importer *importer, Node *x, Node *bias) {
    if (!x || !bias) return x;
    bias = import_reshape(importer, import_cast(importer, bias, x->type.dtype), 1,
                          (int64_t[]){type_elements(&bias->type)});
    return import_call(importer, "nn.bias_add", OPERANDS(x, bias), WITH({"axis", INTEGER(x->type.rank - 1)}));
}

Node *tflite_select(Importer *importer, Node *x, int axis, int64_t index) {
    x = import_slice(importer, x, axis, index, 1, 1);
    return import_call(importer, "squeeze", OPERANDS(x), WITH({"axis", LIST(INTEGER(axis))}));
}

Node *tflite_vector(Importer *importer, Dtype dtype, const int64_t *values, int64_t count) {
    return import_constant(importer, tensor_of_integers(importer->context, type_make(dtype, 1, &count), values));
}
