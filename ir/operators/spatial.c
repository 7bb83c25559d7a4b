/* spatial.c - read the layouts, strides and padding of operators on images. */
#include "ir/operators/spatial.h"

const char *image_letters(int space) {
    static const char *const letters[MAX_SPACE] = {"NWC", "NHWC", "NDHWC"};
    return letters[space - 1];
}

bool read_image(Context *context, const Node *node, const char *name, int space, Image *image) {
    image->space = space;
    if (!read_layout(context, node, name, image_letters(space), image->axes) ||
        !check_rank(context, node, 0, space + 2, space + 2))
        return false;
    image->type = type_transposed(operand_type(node, 0), image->axes);
    return true;
}

bool read_per_axis(Context *context, const Node *node, const char *name, const Image *image, Bounds bounds,
                   int64_t *values) {
    Integers list = {0};
    if (!read_integers(context, node, name, bounds, &list)) return false;
    if (list.count != 1 && list.count != image->space)
        return refuse_call(context, node, "%s must have a number for each of the %d spatial axes",
                           attribute_text(context, node, name), image->space);
    for (int i = 0; i < image->space; i++) values[i + 1] = list.values[i % list.count];
    return true;
}

bool read_sliding(Context *context, const Node *node, const Image *image, const int64_t *taps, Sliding *sliding) {
    int space = image->space;
    int64_t strides[MAX_WINDOW_RANK] = {0}, dilation[MAX_WINDOW_RANK] = {0};
    Integers padding = {0};
    if (!read_per_axis(context, node, "strides", image, STEP_BOUNDS, strides) ||
        !read_per_axis(context, node, "dilation", image, STEP_BOUNDS, dilation) ||
        !read_integers(context, node, "padding", (Bounds){0, MAX_STEP}, &padding))
        return false;
    if (padding.count != 1 && padding.count != space && padding.count != 2 * space)
        return refuse_call(context, node,
                           "%s must have one number, one for each of the %d spatial axes, or one for "
                           "each side",
                           attribute_text(context, node, "padding"), space);
    sliding->window = (Window){space + 1, {single_tap(image->type.shape[0])}};
    for (int i = 1; i <= space; i++) {
        sliding->window.axes[i] = (WindowAxis){.taps = taps[i],
                                               .stride = strides[i],
                                               .dilation = dilation[i],
                                               .before = padding.values[(i - 1) % padding.count]};
        sliding->after[i] = padding.values[(space + i - 1) % padding.count];
    }
    return true;
}

bool count_outputs(Context *context, const Node *node, const Image *image, bool rounds_up, Sliding *sliding) {
    for (int i = 1; i <= image->space; i++) {
        WindowAxis *axis = &sliding->window.axes[i];
        int64_t padded = axis->before + image->type.shape[i] + sliding->after[i], room = padded - window_span(axis);
        axis->outputs = (rounds_up ? divide_up(room, axis->stride) : divide_down(room, axis->stride)) + 1;
        if (axis->outputs < 1)
            return refuse_call(
                context, node,
                "the window spans %" PRId64 " on axis %c, but %s has only %" PRId64 " there, padding included",
                window_span(axis), image_letters(image->space)[i], operand_shape(context, node, 0), padded);
    }
    return true;
}

bool slides_along_lengths(const Primitive *x, const Sliding *sliding) {
    for (int i = 1; i < sliding->window.rank; i++) {
        const WindowAxis *axis = &sliding->window.axes[i];
        if (type_extent(&x->type, i) && (axis->taps > 1 || axis->stride > 1 || axis->before || sliding->after[i]))
            return true;
    }
    return false;
}

Primitive *pad_along_lengths(Builder *builder, Primitive *x, Sliding *sliding, bool rounds_up, double value) {
    sliding->window.follows_lengths = true;
    for (int i = 1; i < sliding->window.rank; i++) {
        int64_t after = sliding->after[i] + (rounds_up ? sliding->window.axes[i].stride - 1 : 0);
        if (type_extent(&x->type, i)) x = pad_axis(builder, x, i, 0, after, number_like(builder, x, value));
    }
    return x;
}

bool check_resampling(Context *context, const Node *node, const Image *image, const Type *result) {
    Type largest = *result;
    for (int i = 1; i <= image->space; i++) {
        largest.shape[i] = maximum(image->type.shape[i], result->shape[i]);
        if (!check_extent(context, node, largest.shape[i], MAX_TABLE)) return false;
    }
    return check_limits(context, node, &largest);
}

WindowAxis single_tap(int64_t extent) {
    return (WindowAxis){.outputs = extent, .taps = 1, .stride = 1, .dilation = 1};
}

int64_t window_span(const WindowAxis *axis) {
    return (axis->taps - 1) * axis->dilation + 1;
}

Type window_result(const Window *window, Dtype dtype, int64_t channels) {
    Type type = {.dtype = dtype, .rank = window->rank + 1};
    for (int i = 0; i < window->rank; i++) type.shape[i] = window->axes[i].outputs;
    type.shape[window->rank] = channels;
    return type;
}
