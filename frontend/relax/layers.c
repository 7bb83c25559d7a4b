/* layers.c - Relax's convolutions, matrix products, pools, norms and resizing. */
#include "frontend/import_attention.h"
#include "frontend/relax/operator.h"

#include <stdlib.h>
#include <string.h>

/* TVM's importers name the operands' own dtype as out_dtype. Left out, it is the rewrite's to choose. */
static Dtype wider_result(const RelaxCall *call) {
    Dtype dtype = relax_dtype(call, "out_dtype", DTYPE_NONE);
    return dtype == call->inputs[0]->type.dtype ? DTYPE_NONE : dtype;
}

static Node *read_convolution(Importer *importer, RelaxCall *call) {
    return relax_forward(importer, call, wider_result(call) ? NULL : WITH({"out_dtype", NONE}));
}

static Node *read_matmul(Importer *importer, RelaxCall *call) {
    return import_matmul_as(importer, call->inputs[0], call->inputs[1], wider_result(call));
}

static Node *read_outer(Importer *importer, RelaxCall *call) {
    return import_binary(importer, "multiply", import_insert_axis(importer, call->inputs[0], 1), call->inputs[1]);
}

static Node *read_einsum(Importer *importer, RelaxCall *call) {
    return import_einsum(importer, relax_literal(call, "subscripts").string, call->inputs, call->input_count);
}

static int64_t along(Literal list, int axis) {
    return list.items[axis % list.count].integer;
}

static bool may_drop_window(const RelaxCall *call, int axis, int space) {
    int64_t span =
        (along(relax_literal(call, "pool_size"), axis) - 1) * along(relax_literal(call, "dilation"), axis) + 1;
    return along(relax_literal(call, "padding"), space + axis) + along(relax_literal(call, "strides"), axis) > span;
}

/* Under ceil_mode, Relax drops a last window that would start in the padding after the input, and Relay keeps it. */
static Node *read_pool(Importer *importer, RelaxCall *call) {
    Node *y = relax_same(importer, call);
    if (!y || !relax_integer(call, "ceil_mode")) return y;
    const char *layout = relax_literal(call, "layout").string, *letters = &"DHW"[5 - y->type.rank];
    for (int i = 0; y && letters[i]; i++) {
        int axis = (int)(strchr(layout, letters[i]) - layout);
        if (import_axis_varies(y, axis) && may_drop_window(call, i, y->type.rank - 2))
            return import_refuse_lengths(importer, call->name, "whose last window may lie in the padding after");
        int64_t windows = y->type.shape[axis], last = (windows - 1) * along(relax_literal(call, "strides"), i);
        if (last >= call->inputs[0]->type.shape[axis] + along(relax_literal(call, "padding"), i))
            y = import_slice(importer, y, axis, 0, windows - 1, 1);
    }
    return y;
}

static Node *read_adaptive_pool(Importer *importer, RelaxCall *call) {
    return relax_is_none(call, "output_size") ? call->inputs[0] : relax_same(importer, call);
}

static Node *read_batch_norm(Importer *importer, RelaxCall *call) {
    if (relax_integer(call, "training")) return import_unsupported(importer, "%s with training=True", call->name);
    return relax_same(importer, call);
}

/* The first of a norm's axes, which must be the last ones. */
static bool read_trailing_axes(Importer *importer, const RelaxCall *call, int *first) {
    int rank = call->inputs[0]->type.rank;
    Literal axes = relax_literal(call, "axes");
    unsigned bits;
    if (!relax_axis_bits(importer, axes, rank, &bits)) return false;
    *first = rank - axes.count;
    bool in_order = axes.count > 0;
    for (int i = 0; i < axes.count; i++) in_order &= (axes.items[i].integer + rank) % rank == *first + i;
    return in_order || import_unsupported(importer, "%s over other axes than the last ones", call->name);
}

static Node *read_layer_norm(Importer *importer, RelaxCall *call) {
    Literal axes = relax_literal(call, "axes");
    if (axes.count == 1) return relax_forward(importer, call, WITH({"axis", axes.items[0]}));
    Type type = call->inputs[0]->type, merged = type;
    int first;
    if (!read_trailing_axes(importer, call, &first)) return NULL;
    merged.shape[first] = -1;
    call->inputs[0] = import_reshape(importer, call->inputs[0], first + 1, merged.shape);
    for (int i = 1; i < call->input_count; i++)
        call->inputs[i] = import_reshape(importer, call->inputs[i], EXTENTS(-1));
    return import_reshape(importer, relax_same(importer, call), type.rank, type.shape);
}

static Node *read_rms_norm(Importer *importer, RelaxCall *call) {
    int first;
    if (!read_trailing_axes(importer, call, &first)) return NULL;
    Node *y =
        import_normalize_rms(importer, import_widen(importer, call->inputs[0]), first, relax_real(call, "epsilon"));
    y = import_binary(importer, "multiply", y, import_widen(importer, call->inputs[1]));
    return import_cast(importer, y, call->inputs[0]->type.dtype);
}

/* A group norm or an instance norm. ampc's own take the channels before the other axes. */
static Node *read_channel_norm(Importer *importer, RelaxCall *call) {
    int rank = call->inputs[0]->type.rank, channels;
    unsigned bits;
    if (!relax_axis(importer, relax_integer(call, "channel_axis"), rank, &channels) ||
        !relax_axis_bits(importer, relax_literal(call, "axes"), rank, &bits))
        return NULL;
    if (call->inputs[0]->type.shape[0] == 1) bits &= ~1U; /* PyTorch moves the batch into the channels, and names it */
    if (channels == 0 || bits != (1U << rank) - 2 - (1U << channels))
        return import_unsupported(importer, "%s over other axes than all but the batch and the channels", call->name);
    call->inputs[0] = import_move_axis(importer, call->inputs[0], channels, 1);
    return import_move_axis(importer, relax_same(importer, call), 1, channels);
}

static Node *with_heads_outside(Importer *importer, Node *x) {
    if (x->type.rank != HEADED_RANK)
        return import_error(importer, "want (batch, sequence, heads, size), got %s",
                            shape_text(importer->context, &x->type));
    return import_move_axis(importer, import_widen(importer, x), 2, HEADS);
}

/* How far ahead of its own place a query sees under "BottomRight". TVM defines that as the absolute difference between
 * the counts of keys and queries, so that every query sees some key. The form that gathers has the plain
 * difference, since stored policies name its calls by their order. */
static Node *bottom_right_offset(Importer *importer, const Attention *attention) {
    Extent keys = import_size_of(attention->keys, SEQUENCE), queries = import_size_of(attention->queries, SEQUENCE);
    Extent surplus = extent_sum(keys, queries, -1);
    if (extent_is_fixed(&surplus)) surplus.constant = llabs(surplus.constant);
    Node *offset = import_extent(importer, surplus);
    return extent_least(&surplus) >= 0 || importer->gathers ? offset : import_unary(importer, "abs", offset);
}

static Node *read_attention(Importer *importer, RelaxCall *call) {
    bool from_end = relax_string_is(call, "causal_mask", "BottomRight");
    Attention attention = {.scale = relax_real(call, "scale"),
                           .limits_ahead = from_end || relax_string_is(call, "causal_mask", "TopLeft")};
    if (!relax_is_none(call, "window_size") || (!attention.scale && !relax_is_none(call, "scale")) ||
        (!attention.limits_ahead && !relax_is_none(call, "causal_mask")))
        return import_unsupported(importer, "%s with a window, a scale of 0 or an unknown causal_mask", call->name);
    if (!(attention.queries = with_heads_outside(importer, call->inputs[0])) ||
        !(attention.keys = with_heads_outside(importer, call->inputs[1])) ||
        !(attention.values = with_heads_outside(importer, call->inputs[2])))
        return NULL;
    attention.mask = import_widen(importer, call->inputs[3]);
    if (from_end && !(attention.offset = bottom_right_offset(importer, &attention))) return NULL;
    Node *y = import_move_axis(importer, import_attend(importer, &attention, NULL), HEADS, 2);
    return import_cast(importer, y, call->inputs[0]->type.dtype);
}

static Node *read_nll_loss(Importer *importer, RelaxCall *call) {
    const Type *scores = &call->inputs[0]->type;
    if (!call->inputs[2])
        call->inputs[2] = import_filled(importer, scores->dtype, 1, 1, &scores->shape[scores->rank > 1]);
    return relax_same(importer, call);
}

static Node *read_resize(Importer *importer, RelaxCall *call) {
    Literal size, rounding = relax_literal(call, "rounding_method");
    if (!relax_fixed_sizes(importer, call, "size", &size)) return NULL;
    if (relax_string_is(call, "rounding_method", "round") ||
        (!*rounding.string && relax_string_is(call, "coordinate_transformation_mode", "align_corners")))
        rounding.string = "round_to_even";
    return relax_forward(importer, call, WITH({"size", size}, {"rounding_method", rounding}));
}

#define STEPS "strides: ints = 1, padding: ints = 0, "
#define LAYOUTS(data, kernel)                                                                                          \
    "dilation: ints = 1, groups: int = 1, data_layout: str = '" data "', kernel_layout: str = '" kernel "', "          \
    "out_layout: str = None, out_dtype: dtype = None"
#define CONVOLUTION(axes) "data, weight, " STEPS LAYOUTS("NC" axes, "OI" axes)
#define TRANSPOSED(axes) "data, weight, " STEPS "output_padding: ints = 0, " LAYOUTS("NC" axes, "IO" axes)
#define LAYOUT(axes) "layout: str = 'NC" axes "', out_layout: str = None"
#define POOL(axes, counts_padding)                                                                                     \
    "data, pool_size: ints = 1, " STEPS "dilation: ints = 1, ceil_mode: bool = False, "                                \
    "count_include_pad: bool = " counts_padding ", " LAYOUT(axes)
#define NORM "epsilon: float = 1e-5, center: bool = True, scale: bool = True"
#define ATTENTION                                                                                                      \
    "query, key, value, bias = None, scale: float = None, causal_mask: str = None, window_size: int = None"
#define RESIZE(axes, rounding)                                                                                         \
    "data, size: sizes, roi: any = None, layout: str = 'NC" axes "', method: str = 'linear', "                         \
    "coordinate_transformation_mode: str = 'half_pixel', rounding_method: str = '" rounding "', "                      \
    "cubic_alpha: float = -0.75, cubic_exclude: int = 0, extrapolation_value: any = 0.0, out_dtype: dtype = None"

const RelaxOperator relax_layers[] = {
    {"nn.conv1d", read_convolution, CONVOLUTION("W")},
    {"nn.conv2d", read_convolution, CONVOLUTION("HW")},
    {"nn.conv3d", read_convolution, CONVOLUTION("DHW")},
    {"nn.conv1d_transpose", read_convolution, TRANSPOSED("W")},
    {"nn.conv2d_transpose", read_convolution, TRANSPOSED("HW")},
    {"nn.conv3d_transpose", read_convolution, TRANSPOSED("DHW")},
    {"matmul", read_matmul, "x1, x2, out_dtype: dtype = None"},
    {"outer", read_outer, "x1, x2"},
    {"einsum", read_einsum, "operands: tensors, subscripts: str"},
    {"nn.attention", read_attention, ATTENTION},
    {"nn.attention_bias", read_attention, ATTENTION},

    {"nn.avg_pool1d", read_pool, POOL("W", "True")},
    {"nn.avg_pool2d", read_pool, POOL("HW", "False")},
    {"nn.avg_pool3d", read_pool, POOL("DHW", "True")},
    {"nn.max_pool1d", read_pool, POOL("W", "False")},
    {"nn.max_pool2d", read_pool, POOL("HW", "False")},
    {"nn.max_pool3d", read_pool, POOL("DHW", "False")},
    {"nn.adaptive_avg_pool1d", read_adaptive_pool, "data, output_size: ints = None, " LAYOUT("W")},
    {"nn.adaptive_avg_pool2d", read_adaptive_pool, "data, output_size: ints = None, " LAYOUT("HW")},
    {"nn.adaptive_avg_pool3d", read_adaptive_pool, "data, output_size: ints = None, " LAYOUT("DHW")},
    {"image.resize2d", read_resize, RESIZE("HW", "round")},
    {"image.resize3d", read_resize, RESIZE("DHW", "")},

    {"nn.batch_norm", read_batch_norm,
     "data, gamma, beta, moving_mean, moving_var, axis: int, " NORM ", momentum: any = 0.1, training: bool = True"},
    {"nn.group_norm", read_channel_norm, "data, gamma, beta, num_groups: int, channel_axis: int, axes: ints, " NORM},
    {"nn.instance_norm", read_channel_norm, "data, gamma, beta, channel_axis: int, axes: ints, " NORM},
    {"nn.layer_norm", read_layer_norm, "data, gamma, beta, axes: ints, " NORM},
    {"nn.rms_norm", read_rms_norm, "data, weight, axes: ints = -1, epsilon: float = 1e-5"},
    {"nn.cross_entropy_with_logits", relax_same, "predictions, labels"},
    {"nn.nll_loss", read_nll_loss,
     "predictions, targets, weights = None, reduction: str = 'mean', ignore_index: int = -100"},
    {0},
};
