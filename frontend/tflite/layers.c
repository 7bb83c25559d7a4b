/* layers.c - convolutions, pools, matrix products and resizing. Activations are channels-last, and filters stay in
 * the file's own layout, which the Relay call names. */
#include "frontend/tflite/builtin.h"

#include "support/integer.h"

#include <math.h>
#include <string.h>

enum { PADDING_SAME, PADDING_VALID, PADDING_COUNT };
enum { MAX_SPATIAL = 3, MAX_STEP = 1 << 20 };

typedef struct {
    int rank;
    int64_t strides[MAX_SPATIAL], dilation[MAX_SPATIAL], spans[MAX_SPATIAL];
    int64_t padding[2 * MAX_SPATIAL]; /* the leading sides, then the trailing ones */
} Window;

/* Reads a window's strides, dilation and padding. `image` is the tensor that the window slides over, which for a
 * transposed convolution is the result. The padding called SAME gives ceil(extent / stride) windows, and if its total
 * is odd, the extra element goes at the end. */
static bool read_window(Operation *operation, const Type *image, const int64_t *kernel, Window *window) {
    static const char *const stride_names[] = {"stride_d", "stride_h", "stride_w"};
    static const char *const dilation_names[] = {"dilation_d_factor", "dilation_h_factor", "dilation_w_factor"};
    int rank = window->rank = image->rank - 2;
    bool same = tflite_option(operation, "padding", PADDING_SAME) == PADDING_SAME;
    for (int i = 0; i < rank; i++) {
        int64_t stride = window->strides[i] = tflite_option(operation, stride_names[MAX_SPATIAL - rank + i], 0);
        int64_t dilation = window->dilation[i] = tflite_option(operation, dilation_names[MAX_SPATIAL - rank + i], 1);
        if (minimum(stride, dilation) < 1 || maximum(stride, dilation) > MAX_STEP)
            return import_error(operation->importer, "strides and dilations must be from 1 to %d", MAX_STEP);
        int64_t extent = image->shape[i + 1], span = window->spans[i] = (kernel[i] - 1) * dilation + 1;
        int64_t total = same ? maximum(round_up(extent, stride) - stride + span - extent, 0) : 0;
        window->padding[i] = total / 2;
        window->padding[rank + i] = total - total / 2;
    }
    return true;
}

/* With a stride, the padding along a run-time length depends on the call, and so goes from the window into x. `value`
 * is NaN if no value can stand in for the padding. */
static Node *pad_along_lengths(Operation *operation, Node *x, Window *window, double value) {
    for (int i = 0; x && i < window->rank && tflite_option(operation, "padding", PADDING_SAME) == PADDING_SAME; i++) {
        if (window->strides[i] == 1 || window->spans[i] == 1 || !import_axis_varies(x, i + 1)) continue;
        if (isnan(value))
            return import_refuse_lengths(operation->importer, operation->builtin->name, "with SAME and a stride along");
        x = import_pad_to_same(operation->importer, x, i + 1,
                               (SamePadding){window->spans[i], window->strides[i], .value = value});
        window->padding[i] = window->padding[window->rank + i] = 0;
    }
    return x;
}

static Literal spatial_list(const Operation *operation, const int64_t *values, int count) {
    return literal_integers(operation->importer->context, values, count);
}

typedef struct {
    int rank;
    const char *data_layout, *kernel_layout;
    int first_spatial, inputs, outputs; /* axes of the filter */
} Filter;

enum { FILTER_2D, FILTER_DEPTHWISE, FILTER_3D, FILTER_3D_TRANSPOSED };

static const Filter filters[] = {
    [FILTER_2D] = {4, "NHWC", "OHWI", 1, 3, 0},
    [FILTER_DEPTHWISE] = {4, "NHWC", "IHWO", 1, 0, 3},
    [FILTER_3D] = {5, "NDHWC", "DHWIO", 0, 3, 4},
    [FILTER_3D_TRANSPOSED] = {5, "NDHWC", "DHWOI", 0, 4, 3},
};

/* `particular` is the attribute that only this kind of convolution has. */
static Node *convolve(Operation *operation, Node *x, const Window *window, Attribute particular) {
    const Filter *filter = &filters[operation->builtin->variant];
    const int64_t *shape = operation->inputs[1]->type.shape;
    Node *weight = import_cast(operation->importer, operation->inputs[1], x->type.dtype);
    return import_call(operation->importer, operation->builtin->op, OPERANDS(x, weight),
                       WITH({"strides", spatial_list(operation, window->strides, window->rank)},
                            {"padding", spatial_list(operation, window->padding, 2 * window->rank)},
                            {"dilation", spatial_list(operation, window->dilation, window->rank)},
                            {"channels", INTEGER(shape[filter->outputs])},
                            {"kernel_size", spatial_list(operation, shape + filter->first_spatial, window->rank)},
                            {"data_layout", STRING(filter->data_layout)},
                            {"kernel_layout", STRING(filter->kernel_layout)}, particular));
}

/* TensorFlow Lite has no option for the number of groups. It is the input's channels divided by those of the filter. */
static Node *build_convolution(Operation *operation) {
    const Filter *filter = &filters[operation->builtin->variant];
    Node *x = operation->inputs[0], *weight = operation->inputs[1];
    Window window;
    if (!tflite_has_rank(operation, x, filter->rank) || !tflite_has_rank(operation, weight, filter->rank) ||
        !read_window(operation, &x->type, weight->type.shape + filter->first_spatial, &window) ||
        !(x = pad_along_lengths(operation, x, &window, 0)))
        return NULL;
    int64_t groups = maximum(x->type.shape[filter->rank - 1] / weight->type.shape[filter->inputs], 1);
    Node *y = convolve(operation, x, &window, (Attribute){"groups", INTEGER(groups)});
    return tflite_add_bias(operation->importer, y, tflite_optional(operation, 2));
}

/* Its batch is the input's, whatever it says, and so may be a run-time length. */
static const int64_t *read_result_shape(Operation *operation, int rank) {
    Sizes sizes = tflite_varying_sizes(operation, 0);
    int64_t *shape = NEW_ARRAY(operation->importer->context, int64_t, rank);
    bool is_fixed = sizes.items && sizes.count == rank;
    for (int i = 1; is_fixed && i < rank; i++) {
        is_fixed = extent_is_fixed(&sizes.items[i]);
        shape[i] = clamp(sizes.items[i].constant, -INT32_MAX, INT32_MAX);
    }
    return is_fixed ? shape : tflite_integers(operation, 0, rank);
}

/* The first input is the result's shape; the trailing sides are cut or lengthened to meet it. */
static Node *build_transposed_convolution(Operation *operation) {
    const Filter *filter = &filters[operation->builtin->variant];
    Node *weight = operation->inputs[1], *x = operation->inputs[2];
    const int64_t *shape = read_result_shape(operation, filter->rank);
    if (!shape || !tflite_has_rank(operation, x, filter->rank) || !tflite_has_rank(operation, weight, filter->rank))
        return NULL;
    Type result = type_make(x->type.dtype, filter->rank, shape);
    Window window;
    if (!read_window(operation, &result, weight->type.shape + filter->first_spatial, &window)) return NULL;

    int64_t lengthen[MAX_SPATIAL];
    for (int i = 0; i < window.rank; i++) {
        int64_t excess =
            (x->type.shape[i + 1] - 1) * window.strides[i] + window.spans[i] - window.padding[i] - shape[i + 1];
        window.padding[window.rank + i] = maximum(excess, 0);
        lengthen[i] = maximum(-excess, 0);
    }
    Node *y =
        convolve(operation, x, &window, (Attribute){"output_padding", spatial_list(operation, lengthen, window.rank)});
    return tflite_add_bias(operation->importer, y, tflite_optional(operation, 3));
}

static Node *build_pool(Operation *operation) {
    Node *x = operation->inputs[0];
    int64_t size[] = {tflite_option(operation, "filter_height", 0), tflite_option(operation, "filter_width", 0)};
    Window window;
    if (!tflite_has_rank(operation, x, 4) || !read_window(operation, &x->type, size, &window)) return NULL;
    x = pad_along_lengths(operation, x, &window,
                          strcmp(operation->builtin->op, "nn.max_pool2d") == 0 ? -INFINITY : NAN);
    return import_call(operation->importer, operation->builtin->op, OPERANDS(x),
                       WITH({"pool_size", spatial_list(operation, size, 2)},
                            {"strides", spatial_list(operation, window.strides, 2)},
                            {"padding", spatial_list(operation, window.padding, 4)}, {"layout", STRING("NHWC")}));
}

static Node *build_fully_connected(Operation *operation) {
    Importer *importer = operation->importer;
    Node *x = operation->inputs[0], *weight = operation->inputs[1];
    if (!tflite_has_rank(operation, weight, 2)) return NULL;
    int64_t depth = weight->type.shape[1], rows = divide_up(type_elements(&x->type), depth);
    weight = import_cast(importer, weight, x->type.dtype);
    if (!tflite_flag(operation, "keep_num_dims")) x = import_reshape(importer, x, 2, (int64_t[]){rows, depth});
    return tflite_add_bias(importer, import_dense(importer, x, weight), tflite_optional(operation, 2));
}

static Node *build_batch_matmul(Operation *operation) {
    Importer *importer = operation->importer;
    Node *a = operation->inputs[0], *b = import_cast(importer, operation->inputs[1], a->type.dtype);
    if (tflite_flag(operation, "adj_x")) a = import_swap_last_axes(importer, a);
    if (tflite_flag(operation, "adj_y")) b = import_swap_last_axes(importer, b);
    return import_matmul(importer, a, b);
}

static Node *build_resize_bilinear(Operation *operation) {
    const int64_t *size = tflite_integers(operation, 1, 2);
    const char *mode = tflite_flag(operation, "align_corners")        ? "align_corners"
                       : tflite_flag(operation, "half_pixel_centers") ? "half_pixel"
                                                                      : "asymmetric";
    if (!size) return NULL;
    return import_call(operation->importer, "image.resize2d", OPERANDS(operation->inputs[0]),
                       WITH({"size", spatial_list(operation, size, 2)}, {"layout", STRING("NHWC")},
                            {"coordinate_transformation_mode", STRING(mode)}));
}

/* Computes the source of each output position here, in the same float32 steps as the interpreter. Where a position
 * falls on the border between two source pixels, the rounding of those steps decides, and no mode of Relay's resize
 * rounds in the same way. */
static Node *resize_axis_to_nearest(Operation *operation, Node *x, int axis, int64_t size) {
    Importer *importer = operation->importer;
    int64_t extent = x->type.shape[axis], *sources = NEW_ARRAY(importer->context, int64_t, size);
    bool align = tflite_flag(operation, "align_corners"), repeats = size % extent == 0;
    float scale = align && size > 1 ? (float)(extent - 1) / (float)(size - 1) : (float)extent / (float)size;
    float offset = tflite_flag(operation, "half_pixel_centers") ? 0.5F : 0;
    for (int64_t i = 0; i < size; i++) {
        float place = ((float)i + offset) * scale;
        sources[i] = minimum((int64_t)(align ? roundf(place) : floorf(place)), extent - 1);
        repeats = repeats && sources[i] == i / (size / extent);
    }
    if (repeats)
        return import_call(importer, "repeat", OPERANDS(x),
                           WITH({"repeats", INTEGER(size / extent)}, {"axis", INTEGER(axis)}));
    Node *indices = tflite_vector(importer, DTYPE_INT32, sources, size);
    return import_call(importer, "take", OPERANDS(x, indices), WITH({"axis", INTEGER(axis)}));
}

static Node *build_resize_nearest(Operation *operation) {
    enum { MAX_SIZE = 1 << 16 };
    Node *x = operation->inputs[0];
    const int64_t *size = tflite_integers(operation, 1, 2);
    if (!size || !tflite_has_rank(operation, x, 4)) return NULL;
    if (minimum(size[0], size[1]) < 1 || maximum(size[0], size[1]) > MAX_SIZE)
        return import_error(operation->importer, "the new height and width must be from 1 to %d", MAX_SIZE);
    for (int i = 0; x && i < 2; i++) x = resize_axis_to_nearest(operation, x, i + 1, size[i]);
    return x;
}

// clang-format off
#define PADDING {"padding", 1, PADDING_COUNT}
#define STRIDES {"stride_w", 4}, {"stride_h", 4}
#define DILATION {"dilation_w_factor", 4}, {"dilation_h_factor", 4}

static const Option conv_options[] = {PADDING, STRIDES, FUSED_ACTIVATION, DILATION, {"quantized_bias_type", 1}, {0}};
static const Option depthwise_options[] = {PADDING, STRIDES, {"depth_multiplier", 4}, FUSED_ACTIVATION, DILATION, {0}};
static const Option transposed_options[] = {PADDING, STRIDES, FUSED_ACTIVATION, {"quantized_bias_type", 1}, {0}};
static const Option conv_3d_options[] = {
    PADDING, {"stride_d", 4}, STRIDES, FUSED_ACTIVATION, {"dilation_d_factor", 4}, DILATION, {0}};
static const Option pool_options[] = {
    PADDING, STRIDES, {"filter_width", 4}, {"filter_height", 4}, FUSED_ACTIVATION, {0}};
static const Option fully_connected_options[] = {
    FUSED_ACTIVATION, {"weights_format", 1, .choices = 1}, {"keep_num_dims", 1}, {"asymmetric_quantize_inputs", 1},
    {"quantized_bias_type", 1}, {0}};
static const Option matmul_options[] = {{"adj_x", 1}, {"adj_y", 1}, {"asymmetric_quantize_inputs", 1}, {0}};
static const Option bilinear_options[] = {
    {"new_height", 4}, {"new_width", 4}, {"align_corners", 1}, {"half_pixel_centers", 1}, {0}};
static const Option nearest_options[] = {{"align_corners", 1}, {"half_pixel_centers", 1}, {0}};
// clang-format on

const Builtin tflite_layers[] = {
    {"AVERAGE_POOL_2D", 1, build_pool, "nn.avg_pool2d", pool_options},
    {"BATCH_MATMUL", 2, build_batch_matmul, .options = matmul_options},
    {"CONV_2D", 2, build_convolution, "nn.conv2d", conv_options, FILTER_2D},
    {"CONV_3D", 2, build_convolution, "nn.conv3d", conv_3d_options, FILTER_3D},
    {"CONV_3D_TRANSPOSE", 3, build_transposed_convolution, "nn.conv3d_transpose", conv_3d_options, FILTER_3D_TRANSPOSED,
     .needs_sizes = true},
    {"DEPTHWISE_CONV_2D", 2, build_convolution, "nn.conv2d", depthwise_options, FILTER_DEPTHWISE},
    {"FULLY_CONNECTED", 2, build_fully_connected, .options = fully_connected_options},
    {"MAX_POOL_2D", 1, build_pool, "nn.max_pool2d", pool_options},
    {"RESIZE_BILINEAR", 2, build_resize_bilinear, .options = bilinear_options},
    {"RESIZE_NEAREST_NEIGHBOR", 2, build_resize_nearest, .options = nearest_options, .needs_sizes = true},
    {"TRANSPOSE_CONV", 3, build_transposed_convolution, "nn.conv2d_transpose", transposed_options, FILTER_2D,
     .needs_sizes = true},
    {0},
};
