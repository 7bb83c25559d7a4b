/* shapes.c - Relax's operators that make tensors, give their shapes or rearrange them. */
#include "frontend/relax/operator.h"

#include "ir/symbolic.h"
#include "support/integer.h"

#include <inttypes.h>
#include <string.h>

static Node *read_reshape(Importer *importer, RelaxCall *call) {
    return import_reshape_to(importer, call->name, call->inputs[0], relax_sizes(call, "shape"), true);
}

static Node *flattened(Importer *importer, Node *x) {
    return import_reshape(importer, x, EXTENTS(-1));
}

static Node *read_flatten(Importer *importer, RelaxCall *call) {
    return flattened(importer, call->inputs[0]);
}

static Node *read_expand_dims(Importer *importer, RelaxCall *call) {
    Node *x = call->inputs[0];
    Literal axes = relax_literal(call, "axis");
    int64_t rank = (int64_t)x->type.rank + axes.count;
    unsigned bits;
    if (rank > MAX_SOURCE_RANK) return import_error(importer, "a tensor may have at most %d axes", MAX_SOURCE_RANK);
    if (!relax_axis_bits(importer, axes, (int)rank, &bits)) return NULL;
    for (int axis = 0; axis < rank; axis++)
        if (bits >> axis & 1) x = import_insert_axis(importer, x, axis);
    return x;
}

/* As in PyTorch, an axis of more than one element stays. */
static Node *read_squeeze(Importer *importer, RelaxCall *call) {
    Node *x = call->inputs[0];
    unsigned bits = ~0U;
    if (!relax_is_none(call, "axis") && !relax_axis_bits(importer, relax_literal(call, "axis"), x->type.rank, &bits))
        return NULL;
    Type result = {0};
    for (int axis = 0; axis < x->type.rank; axis++)
        if (!(bits >> axis & 1) || x->type.shape[axis] != 1) result.shape[result.rank++] = x->type.shape[axis];
    return import_reshape(importer, x, result.rank, result.shape);
}

static Node *read_layout_transform(Importer *importer, RelaxCall *call) {
    if (relax_is_none(call, "index_map"))
        return import_unsupported(importer, "%s that does more than reorder the axes", call->name);
    return relax_forward(importer, call, WITH({"axes", relax_literal(call, "index_map")}));
}

static Node *read_broadcast(Importer *importer, RelaxCall *call) {
    return import_expand(importer, call->name, call->inputs[0], relax_sizes(call, "shape"));
}

static Node *read_concat(Importer *importer, RelaxCall *call) {
    return call->input_count == 1 ? call->inputs[0] : relax_same(importer, call);
}

/* A number of sections need not divide the axis: all but the last are then of the larger size. */
static Node *read_split(Importer *importer, RelaxCall *call) {
    Node *x = call->inputs[0];
    Literal cuts = relax_literal(call, "indices_or_sections");
    int axis;
    if (!relax_axis(importer, relax_integer(call, "axis"), x->type.rank, &axis)) return NULL;
    if (import_axis_varies(x, axis)) return import_refuse_lengths(importer, call->name, "along");
    bool is_list = relax_is_list(call, "indices_or_sections");
    int64_t extent = x->type.shape[axis], sections = is_list ? 0 : cuts.items[0].integer;
    if (!is_list && (sections < 1 || sections > extent))
        return import_error(importer, "cannot split %" PRId64 " elements into %" PRId64 " sections", extent, sections);
    int64_t count = sections ? sections : cuts.count + 1;
    for (int64_t i = 0, start = 0, end; i < count; i++, start = end) {
        end = i == count - 1
                  ? extent
                  : clamp(sections ? (i + 1) * divide_up(extent, sections) : cuts.items[i].integer, 0, extent);
        if (end <= start) return import_unsupported(importer, "%s with an empty part", call->name);
        if (!relax_add_field(importer, call, import_slice(importer, x, axis, start, end - start, 1))) return NULL;
    }
    return x;
}

static Node *read_tile(Importer *importer, RelaxCall *call) {
    return relax_forward(importer, call, WITH({"reps", relax_literal(call, "repeats")}));
}

static Node *read_repeat(Importer *importer, RelaxCall *call) {
    if (relax_is_none(call, "axis")) call->inputs[0] = flattened(importer, call->inputs[0]);
    return relax_forward(importer, call, WITH({"axis", INTEGER(relax_integer(call, "axis"))}));
}

static Node *wrap_around(Importer *importer, Node *x, int axis, int64_t before, int64_t after) {
    int64_t extent = x->type.shape[axis];
    if (before < 0 || after < 0 || before > extent || after > extent ||
        ((before || after) && import_axis_varies(x, axis)))
        return import_unsupported(importer, "circular padding that crops, wraps twice or meets a run-time length");
    Node *parts[3];
    int count = 0;
    if (before) parts[count++] = import_slice(importer, x, axis, extent - before, before, 1);
    parts[count++] = x;
    if (after) parts[count++] = import_slice(importer, x, axis, 0, after, 1);
    return import_concatenate(importer, parts, count, axis);
}

static Node *read_pad(Importer *importer, RelaxCall *call) {
    Node *x = call->inputs[0];
    int rank = x->type.rank;
    Literal widths = relax_literal(call, "pad_width"), mode = relax_literal(call, "pad_mode"),
            pairs[MAX_SOURCE_RANK] = {0};
    if (widths.count != 2 * rank)
        return import_error(importer, "pad_width needs two numbers for each of %d axes", rank);
    bool wraps = relax_string_is(call, "pad_mode", "circular");
    for (int axis = 0; x && axis < rank; axis++, widths.items += 2) {
        pairs[axis] = (Literal){LITERAL_LIST, 2, .items = widths.items};
        if (wraps) x = wrap_around(importer, x, axis, widths.items[0].integer, widths.items[1].integer);
    }
    if (wraps) return x;
    if (relax_string_is(call, "pad_mode", "replicate")) mode.string = "edge";
    return import_call(importer, "nn.pad",
                       OPERANDS(x, import_number(importer, x->type.dtype, relax_real(call, "pad_value"))),
                       WITH({"pad_width", {LITERAL_LIST, rank, .items = pairs}}, {"pad_mode", mode}));
}

static Node *read_pixel_shuffle(Importer *importer, RelaxCall *call) {
    return relax_forward(importer, call,
                         WITH({"block_size", relax_literal(call, "upscale_factor")}, {"mode", STRING("CRD")}));
}

static Node *read_triangle(Importer *importer, RelaxCall *call) {
    return relax_forward(importer, call, WITH({"upper", BOOLEAN(strcmp(call->row->name, "triu") == 0)}));
}

static Node *read_meshgrid(Importer *importer, RelaxCall *call) {
    int rank = call->input_count;
    bool swaps = rank > 1 && relax_string_is(call, "indexing", "xy");
    if (rank > MAX_SOURCE_RANK) return import_error(importer, "a tensor may have at most %d axes", MAX_SOURCE_RANK);
    int64_t shape[MAX_SOURCE_RANK] = {0};
    for (int i = 0; i < rank; i++) shape[swaps && i < 2 ? 1 - i : i] = type_elements(&call->inputs[i]->type);
    for (int i = 0; i < rank; i++) {
        int64_t line[MAX_SOURCE_RANK] = {0};
        for (int axis = 0; axis < rank; axis++) line[axis] = axis == (swaps && i < 2 ? 1 - i : i) ? shape[axis] : 1;
        Node *grid = import_broadcast(importer, import_reshape(importer, call->inputs[i], rank, line), rank, shape);
        if (!relax_add_field(importer, call, grid)) return NULL;
    }
    return call->inputs[0];
}

/* zeros, ones and full, and their _like forms, whose first input gives the shape. */
static Node *read_filled(Importer *importer, RelaxCall *call) {
    const char *name = call->row->name;
    Node *like = strstr(name, "_like") ? call->inputs[0] : NULL;
    Node *value = strstr(name, "full") ? call->inputs[call->input_count - 1] : NULL;
    Dtype dtype = relax_dtype(call, "dtype", like ? like->type.dtype : value ? value->type.dtype : DTYPE_NONE);
    value = value ? import_cast(importer, value, dtype) : import_number(importer, dtype, strstr(name, "ones") != NULL);
    return import_expand(importer, call->name, value, like ? import_sizes(importer, like) : relax_sizes(call, "shape"));
}

static Node *read_arange(Importer *importer, RelaxCall *call) {
    if (relax_is_none(call, "end")) {
        Node *step = call->inputs[1];
        APPEND(importer->context, call->inputs, call->input_count, step);
        call->inputs[1] = call->inputs[0];
        call->inputs[0] = import_number(importer, DTYPE_INT64, 0);
    }
    const Extent *sizes[3];
    bool has_floats = false, all_constant = true;
    for (int i = 0; i < COUNT(sizes); i++) {
        if (!call->inputs[i]) return NULL;
        has_floats |= dtypes[call->inputs[i]->type.dtype].is_float;
        all_constant &= call->inputs[i]->from_constants;
        sizes[i] = node_symbols(importer->context, call->inputs[i]);
    }
    Dtype dtype = relax_dtype(call, "dtype", has_floats ? DTYPE_FLOAT32 : DTYPE_INT64);
    if (all_constant)
        return import_call(importer, "arange", call->inputs, COUNT(sizes), WITH({"dtype", STRING(dtypes[dtype].name)}));
    if (!sizes[0] || !sizes[1] || !extent_equal(sizes[2], &(Extent){1}) || !extent_is_small(sizes[0]) ||
        !extent_is_small(sizes[1]))
        return import_refuse_lengths(importer, call->name, "in steps other than 1, or up to anything but");
    return import_count_from(importer, *sizes[0], extent_sum(*sizes[1], *sizes[0], -1), dtype);
}

static Node *diagonal(Importer *importer, int64_t rows, int64_t columns, int64_t k, Dtype dtype) {
    Node *column = import_with_number(importer, "add", import_count_up(importer, rows, DTYPE_INT64, 1), (double)k);
    return import_cast(
        importer, import_binary(importer, "equal", column, import_count_up(importer, columns, DTYPE_INT64, 0)), dtype);
}

static Node *read_eye(Importer *importer, RelaxCall *call) {
    return diagonal(importer, relax_integer(call, "n"), relax_integer(call, relax_is_none(call, "m") ? "n" : "m"),
                    relax_integer(call, "k"), relax_dtype(call, "dtype", DTYPE_NONE));
}

static Node *read_eye_like(Importer *importer, RelaxCall *call) {
    const Type *like = &call->inputs[0]->type;
    if (like->rank != 2) return import_error(importer, "want a matrix, got %s", shape_text(importer->context, like));
    return diagonal(importer, like->shape[0], like->shape[1], relax_integer(call, "k"),
                    relax_dtype(call, "dtype", like->dtype));
}

static Node *read_shape_of(Importer *importer, RelaxCall *call) {
    call->shape = import_sizes(importer, call->inputs[0]);
    return NULL;
}

static Node *read_tensor_to_shape(Importer *importer, RelaxCall *call) {
    (void)importer;
    call->shape = relax_sizes(call, "expr");
    return NULL;
}

static Node *read_shape_to_tensor(Importer *importer, RelaxCall *call) {
    Sizes sizes = relax_sizes(call, "expr");
    Node *parts[MAX_SOURCE_RANK];
    for (int i = 0; i < sizes.count; i++)
        parts[i] = import_reshape(importer, import_extent(importer, sizes.items[i]), EXTENTS(1));
    return sizes.count ? import_concatenate(importer, parts, sizes.count, 0)
                       : import_unsupported(importer, "%s of an empty shape", call->name);
}

static Node *read_size(Importer *importer, RelaxCall *call) {
    return import_number(importer, DTYPE_INT64, (double)type_elements(&call->inputs[0]->type));
}

const RelaxOperator relax_shapes[] = {
    {"reshape", read_reshape, "x, shape: sizes"},
    {"flatten", read_flatten, "x"},
    {"nn.batch_flatten", relax_same, "data"},
    {"expand_dims", read_expand_dims, "x, axis: ints"},
    {"squeeze", read_squeeze, "x, axis: ints = None"},
    {"permute_dims", relax_same, "x, axes: ints = None", "transpose"},
    {"layout_transform", read_layout_transform,
     "x, index_map: ints = None, pad_value: any = None, axis_separators: any = None, input_axis_separators: any = None",
     "transpose"},
    {"broadcast_to", read_broadcast, "x, shape: sizes"},
    {"concat", read_concat, "tensors: tensors, axis: int = 0", "concatenate"},
    {"stack", relax_same, "tensors: tensors, axis: int = 0"},
    {"split", read_split, "x, indices_or_sections: ints, axis: int = 0"},
    {"flip", relax_same, "data, axis: int", "reverse"},
    {"tile", read_tile, "data, repeats: ints"},
    {"repeat", read_repeat, "data, repeats: int, axis: int = None"},
    {"nn.pad", read_pad, "data, pad_width: ints, pad_mode: str = 'constant', pad_value: float = 0.0"},
    {"nn.pixel_shuffle", read_pixel_shuffle, "data, upscale_factor: int", "nn.depth_to_space"},
    {"tril", read_triangle, "x, k: scalar = 0", "trilu"},
    {"triu", read_triangle, "x, k: scalar = 0", "trilu"},
    {"meshgrid", read_meshgrid, "tensors: tensors, indexing: str = 'ij'", .needs_sizes = true},

    {"zeros", read_filled, "shape: sizes, dtype: dtype"},
    {"ones", read_filled, "shape: sizes, dtype: dtype"},
    {"full", read_filled, "shape: sizes, fill_value: scalar, dtype: dtype = None"},
    {"zeros_like", read_filled, "x, dtype: dtype = None"},
    {"ones_like", read_filled, "x, dtype: dtype = None"},
    {"full_like", read_filled, "x, fill_value: scalar, dtype: dtype = None"},
    {"arange", read_arange, "start: scalar, end: scalar = None, step: scalar = 1, dtype: dtype = None"},
    {"eye", read_eye, "n: int, m: int = None, k: int = 0, dtype: dtype = 'float32'"},
    {"eye_like", read_eye_like, "x, k: int = 0, dtype: dtype = None", .needs_sizes = true},

    {"shape_of", read_shape_of, "expr"},
    {"shape_to_tensor", read_shape_to_tensor, "expr: sizes"},
    {"tensor_to_shape", read_tensor_to_shape, "expr: sizes"},
    {"size", read_size, "expr", .needs_sizes = true},
    {0},
};
