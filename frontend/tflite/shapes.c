/* shapes.c - the builtins that compute shapes, make tensors from them, or rearrange a whole tensor. */
#include "frontend/tflite/builtin.h"

#include "support/integer.h"

#include <math.h>

static Node *build_shape(Operation *operation) {
    const Type *type = &operation->inputs[0]->type;
    if (type->rank == 0) return tflite_empty(operation);
    if (operation->importer->has_lengths && operation->inputs[0]->extents)
        return import_cast(operation->importer,
                           import_sizes_of(operation->importer, operation->inputs[0], 0, type->rank), operation->dtype);
    return tflite_vector(operation->importer, operation->dtype, type->shape, type->rank);
}

static Node *build_rank(Operation *operation) {
    return import_number(operation->importer, operation->dtype, operation->inputs[0]->type.rank);
}

static Node *broadcast_lengths(Operation *operation, Sizes a, Sizes b) {
    Importer *importer = operation->importer;
    int rank = (int)maximum(a.count, b.count);
    const Extent one = {1};
    Node *parts[MAX_SOURCE_RANK];
    for (int place = 1; place <= rank; place++) {
        const Extent *x = place <= a.count ? &a.items[a.count - place] : &one;
        const Extent *y = place <= b.count ? &b.items[b.count - place] : &one;
        if (extent_equal(x, &one)) x = y;
        if (!extent_equal(y, &one) && !extent_equal(x, y))
            return import_refuse_lengths(importer, "BROADCAST_ARGS", "of shapes that differ in");
        parts[rank - place] = import_reshape(importer, import_extent(importer, *x), EXTENTS(1));
    }
    return import_cast(importer, import_concatenate(importer, parts, rank, 0), operation->dtype);
}

static Node *build_broadcast_args(Operation *operation) {
    Sizes first = tflite_sizes(operation, 0), second = tflite_sizes(operation, 1);
    bool varies = tflite_varying_sizes(operation, 0).items || tflite_varying_sizes(operation, 1).items;
    if (varies && (first.items || !first.count) && (second.items || !second.count))
        return broadcast_lengths(operation, first, second);
    Type a, b;
    if (!tflite_shape(operation, 0, &a) || !tflite_shape(operation, 1, &b)) return NULL;
    Type longer = a.rank > b.rank ? a : b, shorter = a.rank > b.rank ? b : a;
    for (int i = 0; i < shorter.rank; i++) {
        int64_t *extent = &longer.shape[longer.rank - shorter.rank + i];
        if (*extent == 1) *extent = shorter.shape[i];
        if (shorter.shape[i] != 1 && shorter.shape[i] != *extent)
            return import_error(operation->importer, "the two shapes do not broadcast");
    }
    if (longer.rank == 0) return tflite_empty(operation);
    return tflite_vector(operation->importer, operation->dtype, longer.shape, longer.rank);
}

/* FILL is BROADCAST_TO with its inputs swapped; the variant is the place of the value. */
static Node *build_broadcast(Operation *operation) {
    int place = operation->builtin->variant;
    Node *x = tflite_optional(operation, place);
    Type result;
    if (!x) return import_error(operation->importer, "%s has no value to repeat", operation->builtin->name);
    Sizes sizes = tflite_sizes(operation, 1 - place);
    if (sizes.items) return import_expand(operation->importer, operation->builtin->name, x, sizes);
    if (!tflite_shape(operation, 1 - place, &result)) return NULL;
    return import_broadcast(operation->importer, x, result.rank, result.shape);
}

enum { MAX_FLOAT_STEPS = 1 << 24 }; /* beyond this many, adding a step no longer changes a float32 */

/* The interpreter counts and adds up the steps in float32. Relay's arange counts in double precision, where 0.01f is a
 * little less than a hundredth, so it would find 101 steps from 0 to 1. */
static Node *range_of_floats(Operation *operation, float start, float limit, float delta) {
    float steps = ceilf((limit - start) / delta);
    if (!(steps >= 1 && steps <= MAX_FLOAT_STEPS))
        return import_error(operation->importer, "RANGE never reaches its limit, or has more than %d elements",
                            MAX_FLOAT_STEPS);
    Context *context = operation->importer->context;
    int64_t count = (int64_t)steps;
    float *values = NEW_ARRAY(context, float, count);
    for (int64_t i = 0; i < count; i++) values[i] = i ? values[i - 1] + delta : start;
    return import_constant(operation->importer, tensor_wrap(context, type_make(DTYPE_FLOAT32, 1, &count), values));
}

static bool is_known_as(const Operation *operation, int index, double number) {
    const Tensor *known = operation->inputs[index]->constant;
    return known && tensor_real(known, 0) == number;
}

static Node *build_range(Operation *operation) {
    Sizes limit = tflite_varying_sizes(operation, 1);
    if (limit.items && is_known_as(operation, 0, 0) && is_known_as(operation, 2, 1))
        return import_count_from(operation->importer, (Extent){0}, *limit.items, operation->dtype);
    double values[3];
    for (int i = 0; i < 3; i++) {
        const Tensor *known = tflite_known(operation, i);
        if (!known) return NULL;
        values[i] = tensor_real(known, 0);
    }
    if (values[0] == values[1]) return tflite_empty(operation);
    if (operation->dtype == DTYPE_FLOAT32)
        return range_of_floats(operation, (float)values[0], (float)values[1], (float)values[2]);
    return import_call(operation->importer, "arange", operation->inputs, 3,
                       WITH({"dtype", STRING(dtypes[operation->dtype].name)}));
}

/* Old files have the shape as an option, where [0] is a scalar's. */
static Node *build_reshape(Operation *operation) {
    const Node *shape = tflite_optional(operation, 1);
    Sizes sizes = tflite_varying_sizes(operation, 1);
    if (sizes.items) return import_reshape_to(operation->importer, "RESHAPE", operation->inputs[0], sizes, false);
    Type result = {0};
    if (shape && shape->type.rank == 1) {
        if (!tflite_shape(operation, 1, &result)) return NULL;
    } else {
        FlatVector option = tflite_list_option(operation, "new_shape");
        result.rank = (int)minimum(option.count, MAX_RANK);
        for (int i = 0; i < result.rank; i++) result.shape[i] = flat_integer_at(option, i);
        if (result.rank == 1 && result.shape[0] == 0) result.rank = 0;
    }
    for (int i = 0; i < result.rank; i++)
        if (result.shape[i] < 1 && result.shape[i] != -1)
            return import_error(operation->importer, "cannot reshape to %s",
                                shape_text(operation->importer->context, &result));
    if (!operation->importer->has_lengths || !operation->inputs[0]->extents)
        return import_reshape(operation->importer, operation->inputs[0], result.rank, result.shape);
    Extent fixed[MAX_RANK];
    for (int i = 0; i < result.rank; i++) fixed[i] = (Extent){result.shape[i]};
    return import_reshape_to(operation->importer, "RESHAPE", operation->inputs[0],
                             (Sizes){fixed, (int)minimum(result.rank, MAX_SOURCE_RANK)}, false);
}

static Node *build_squeeze(Operation *operation) {
    Node *x = operation->inputs[0];
    FlatVector axes = tflite_list_option(operation, "squeeze_dims");
    bool listed[MAX_RANK] = {false};
    for (int i = 0, axis; i < axes.count; i++) {
        if (!tflite_axis(operation, flat_integer_at(axes, i), x->type.rank, &axis)) return NULL;
        listed[axis] = true;
    }
    Type result = {0};
    for (int i = 0; i < x->type.rank; i++)
        if (axes.count ? !listed[i] : x->type.shape[i] != 1) result.shape[result.rank++] = x->type.shape[i];
    return import_reshape(operation->importer, x, result.rank, result.shape);
}

static Node *build_expand_dims(Operation *operation) {
    Node *x = operation->inputs[0];
    int axis;
    if (!tflite_axis_input(operation, 1, x->type.rank + 1, &axis)) return NULL;
    return import_insert_axis(operation->importer, x, axis);
}

static Node *build_transpose(Operation *operation) {
    Node *x = operation->inputs[0];
    const int64_t *axes = tflite_integers(operation, 1, x->type.rank);
    return axes ? import_transpose(operation->importer, x, axes) : NULL;
}

static Node *build_reverse(Operation *operation) {
    Node *x = operation->inputs[0];
    int count = (int)minimum(tflite_length(operation, 1), x->type.rank);
    const int64_t *axes = tflite_integers(operation, 1, count);
    if (!axes) return NULL;
    for (int i = 0; i < count; i++)
        x = import_call(operation->importer, "reverse", OPERANDS(x), WITH({"axis", INTEGER(axes[i])}));
    return x;
}

static Node *build_tile(Operation *operation) {
    Node *x = operation->inputs[0];
    const int64_t *copies = tflite_integers(operation, 1, x->type.rank);
    if (!copies) return NULL;
    return import_call(operation->importer, "tile", OPERANDS(x),
                       WITH({"reps", literal_integers(operation->importer->context, copies, x->type.rank)}));
}

/* `pairs` holds the widths before and after each of `count` axes, from the axis `first`. */
static Attribute pad_width(Context *context, int rank, int first, int count, const int64_t *pairs) {
    Literal *axes = NEW_ARRAY(context, Literal, rank);
    for (int i = 0; i < rank; i++)
        axes[i] =
            literal_integers(context, i >= first && i < first + count ? &pairs[2 * (i - first)] : (int64_t[2]){0}, 2);
    return (Attribute){"pad_width", {.kind = LITERAL_LIST, .count = rank, .items = axes}};
}

static Node *pad(Importer *importer, Node *x, Attribute width, Node *value) {
    value = value ? import_reshape(importer, value, 0, NULL) : import_number(importer, x->type.dtype, 0);
    return import_call(importer, "nn.pad", OPERANDS(x, value), WITH(width));
}

static Node *build_pad(Operation *operation) {
    Importer *importer = operation->importer;
    Node *x = operation->inputs[0];
    const int64_t *pairs = tflite_integers(operation, 1, 2 * x->type.rank);
    if (!pairs) return NULL;
    Attribute width = pad_width(importer->context, x->type.rank, 0, x->type.rank, pairs);
    if (!operation->builtin->op) return pad(importer, x, width, tflite_optional(operation, 2));
    const char *mode = tflite_flag(operation, "mode") ? "SYMMETRIC" : "REFLECT";
    return import_call(importer, operation->builtin->op, OPERANDS(x), WITH(width, {"mode", STRING(mode)}));
}

static Node *build_depth_blocks(Operation *operation) {
    return import_call(
        operation->importer, operation->builtin->op, OPERANDS(operation->inputs[0]),
        WITH({"block_size", INTEGER(tflite_option(operation, "block_size", 0))}, {"layout", STRING("NHWC")}));
}

/* The converter wraps a dilated convolution in SPACE_TO_BATCH_ND and BATCH_TO_SPACE_ND. Both see an image as
 * (batch, rows, block rows, columns, block columns, channels); one of rank 3 has a single column. */
typedef struct {
    int spatial;
    int64_t rows, columns; /* of a block */
    const int64_t *margins;
} Blocks;

static bool read_blocks(Operation *operation, Blocks *blocks) {
    blocks->spatial = operation->inputs[0]->type.rank == 3 ? 1 : 2;
    if (!tflite_has_rank(operation, operation->inputs[0], blocks->spatial + 2)) return false;
    const int64_t *block = tflite_integers(operation, 1, blocks->spatial);
    if (!block || !(blocks->margins = tflite_integers(operation, 2, 2 * blocks->spatial))) return false;
    blocks->rows = block[0];
    blocks->columns = blocks->spatial == 2 ? block[1] : 1;
    bool valid = blocks->rows > 0 && blocks->columns > 0;
    for (int i = 0; i < 2 * blocks->spatial; i++) valid &= blocks->margins[i] >= 0;
    return valid || import_error(operation->importer, "blocks must be positive, and margins not negative");
}

static Node *reshape_to_image(Importer *importer, Node *x, int spatial, int64_t rows, int64_t columns) {
    int64_t channels = x->type.shape[x->type.rank - 1];
    if (spatial == 1) return import_reshape(importer, x, 3, (int64_t[]){-1, rows, channels});
    return import_reshape(importer, x, 4, (int64_t[]){-1, rows, columns, channels});
}

static Node *build_space_to_batch(Operation *operation) {
    Importer *importer = operation->importer;
    Node *x = operation->inputs[0];
    Blocks blocks;
    if (!read_blocks(operation, &blocks)) return NULL;
    x = pad(importer, x, pad_width(importer->context, x->type.rank, 1, blocks.spatial, blocks.margins), NULL);
    if (!x) return NULL;
    const int64_t *shape = x->type.shape;
    int64_t rows = divide_up(shape[1], blocks.rows),
            columns = blocks.spatial == 2 ? divide_up(shape[2], blocks.columns) : 1;
    x = import_reshape(importer, x, 6,
                       (int64_t[]){shape[0], rows, blocks.rows, columns, blocks.columns, shape[x->type.rank - 1]});
    x = import_transpose(importer, x, (int64_t[]){2, 4, 0, 1, 3, 5});
    return x ? reshape_to_image(importer, x, blocks.spatial, rows, columns) : NULL;
}

static Node *build_batch_to_space(Operation *operation) {
    Importer *importer = operation->importer;
    Node *x = operation->inputs[0];
    Blocks blocks;
    if (!read_blocks(operation, &blocks)) return NULL;
    int64_t rows = x->type.shape[1], columns = blocks.spatial == 2 ? x->type.shape[2] : 1;
    x = import_reshape(importer, x, 6,
                       (int64_t[]){blocks.rows, blocks.columns, -1, rows, columns, x->type.shape[x->type.rank - 1]});
    x = import_transpose(importer, x, (int64_t[]){2, 3, 0, 4, 1, 5});
    if (x) x = reshape_to_image(importer, x, blocks.spatial, rows * blocks.rows, columns * blocks.columns);
    for (int i = 0; x && i < blocks.spatial; i++) {
        int64_t before = blocks.margins[2 * i], count = x->type.shape[i + 1] - before - blocks.margins[2 * i + 1];
        if (count < 1) return import_error(importer, "the crops leave nothing");
        x = import_slice(importer, x, i + 1, before, count, 1);
    }
    return x;
}

static const Option block_options[] = {{"block_size", 4}, {0}};

const Builtin tflite_shapes[] = {
    {"BATCH_TO_SPACE_ND", 3, build_batch_to_space},
    {"BROADCAST_ARGS", 0, build_broadcast_args},
    {"BROADCAST_TO", 0, build_broadcast, .variant = 0},
    {"DEPTH_TO_SPACE", 1, build_depth_blocks, "nn.depth_to_space", block_options},
    {"EXPAND_DIMS", 2, build_expand_dims, .complex_use = COMPLEX_RESHAPED},
    {"FILL", 0, build_broadcast, .variant = 1},
    {"MIRROR_PAD", 2, build_pad, "nn.mirror_pad", OPTIONS({"mode", 1, .choices = 2})},
    {"PAD", 2, build_pad},
    {"PADV2", 2, build_pad},
    {"RANGE", 3, build_range},
    {"RANK", 1, build_rank},
    {"RESHAPE", 1, build_reshape, .options = OPTIONS({"new_shape", 4}), .complex_use = COMPLEX_RESHAPED},
    {"REVERSE_V2", 1, build_reverse},
    {"SHAPE", 1, build_shape, .options = OPTIONS({"out_type", 1})},
    {"SPACE_TO_BATCH_ND", 3, build_space_to_batch},
    {"SPACE_TO_DEPTH", 1, build_depth_blocks, "nn.space_to_depth", block_options},
    {"SQUEEZE", 1, build_squeeze, .options = OPTIONS({"squeeze_dims", 4}), .complex_use = COMPLEX_RESHAPED},
    {"TILE", 2, build_tile},
    {"TRANSPOSE", 1, build_transpose},
    {0},
};
