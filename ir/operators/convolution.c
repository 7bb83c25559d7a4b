/* convolution.c - plain and transposed convolutions. A row's variant is its number of spatial axes, from one to three.
 * A tap is one position of the kernel. O and I stand for the output and input channels.
 * The textbook way to compute a transposed convolution of stride s puts zeros between the inputs, and wastes most of
 * its multiplications on them. Here the outputs are instead divided into s phases, by their position modulo s. Each
 * phase is a plain convolution with every s-th tap. The phases run as one convolution with s times the output channels,
 * whose results are then interleaved. */
#include "ir/operators/spatial.h"

enum {
    FEW_CHANNELS = 8, /* too few to fill a vector */
    /* The factor by which padding with zeros may enlarge a transposed convolution's weights, once they are over
     * MAX_STEP elements. */
    MAX_SPREAD = 8
};

typedef struct {
    Image image;
    Sliding sliding;
    int kernel_axes[MAX_RANK]; /* transposes the weights to `kernel` */
    Type kernel;               /* (O, taps..., I) */
    int64_t groups, channels;  /* of the output */
    bool is_multiplier_form;   /* depthwise, with the input's channel as O and the multiplier as I */
    bool has_phases_first;     /* transposed, with the phases of its result outside the groups */
    int result_axes[MAX_RANK];
    Type result; /* (batch, space..., channels) */
} Convolution;

static bool read_kernel(Context *context, const Node *node, Convolution *plan) {
    static const char *const letters[MAX_SPACE] = {"OWI", "OHWI", "ODHWI"};
    int space = plan->image.space;
    if (!read_layout(context, node, "kernel_layout", letters[space - 1], plan->kernel_axes) ||
        !check_rank(context, node, 1, space + 2, space + 2))
        return false;
    plan->kernel = type_transposed(operand_type(node, 1), plan->kernel_axes);
    if (attribute_is_none(node, "kernel_size")) return true;
    Type declared = plan->kernel;
    if (!read_per_axis(context, node, "kernel_size", &plan->image, EXTENT_BOUNDS, declared.shape)) return false;
    return shape_equal(&declared, &plan->kernel) ||
           refuse_call(context, node, "%s does not match weights %s in layout %s",
                       attribute_text(context, node, "kernel_size"), operand_shape(context, node, 1),
                       attribute_string(node, "kernel_layout"));
}

static bool read_convolution(Context *context, const Node *node, Convolution *plan) {
    int space = node->op->variant;
    const char *result_layout = *attribute_string(node, "out_layout") ? "out_layout" : "data_layout";
    if (!read_image(context, node, "data_layout", space, &plan->image) || !read_kernel(context, node, plan) ||
        !read_product_dtype(context, node, &plan->result.dtype) ||
        !read_layout(context, node, result_layout, image_letters(space), plan->result_axes) ||
        !read_integer(context, node, "groups", STEP_BOUNDS, &plan->groups) ||
        !read_sliding(context, node, &plan->image, plan->kernel.shape, &plan->sliding))
        return false;
    int64_t inputs = plan->image.type.shape[space + 1];
    return inputs % plan->groups == 0 ||
           refuse_call(context, node, "groups=%" PRId64 " does not divide the %" PRId64 " channels of %s", plan->groups,
                       inputs, operand_shape(context, node, 0));
}

/* `taken` is how many input channels the weights are made for. */
static bool check_channels(Context *context, const Node *node, const Convolution *plan, int64_t taken) {
    const char *layout = attribute_string(node, "kernel_layout");
    int64_t inputs = plan->image.type.shape[plan->image.space + 1];
    if (taken != inputs)
        return refuse_call(
            context, node,
            "data %s has %" PRId64 " channels, but weights %s in layout %s with groups=%" PRId64 " take %" PRId64,
            operand_shape(context, node, 0), inputs, operand_shape(context, node, 1), layout, plan->groups, taken);
    if (plan->channels % plan->groups != 0)
        return refuse_call(context, node,
                           "groups=%" PRId64 " does not divide the %" PRId64 " output channels of "
                           "weights %s",
                           plan->groups, plan->channels, operand_shape(context, node, 1));
    return attribute_is_none(node, "channels") || attribute_integer(node, "channels") == plan->channels ||
           refuse_call(context, node, "%s, but weights %s in layout %s give %" PRId64,
                       attribute_text(context, node, "channels"), operand_shape(context, node, 1), layout,
                       plan->channels);
}

static bool plan_plain(Context *context, const Node *node, Convolution *plan) {
    if (!read_convolution(context, node, plan)) return false;
    int last = plan->image.space + 1;
    int64_t outer = plan->kernel.shape[0], inner = plan->kernel.shape[last], inputs = plan->image.type.shape[last];
    plan->is_multiplier_form = plan->groups > 1 && plan->groups == inputs && outer == inputs;
    plan->channels = plan->is_multiplier_form ? outer * inner : outer;
    if (!check_channels(context, node, plan, plan->is_multiplier_form ? outer : inner * plan->groups) ||
        !count_outputs(context, node, &plan->image, false, &plan->sliding))
        return false;
    plan->result = window_result(&plan->sliding.window, plan->result.dtype, plan->channels);
    return true;
}

/* For one axis of a transposed convolution, returns the window of the plain convolution that computes all its phases.
 * `start` gets the position, in the interleaved results, of the first output that is wanted. */
static WindowAxis phase_window(const WindowAxis *transposed, int64_t *start) {
    WindowAxis axis = *transposed;
    if (transposed->stride > 1) {
        axis.taps = divide_up(window_span(transposed), transposed->stride);
        axis.stride = axis.dilation = 1;
    }
    int64_t skipped = minimum(transposed->before / transposed->stride, window_span(&axis) - 1);
    *start = transposed->before - skipped * transposed->stride;
    axis.before = window_span(&axis) - 1 - skipped;
    axis.outputs = divide_up(*start + transposed->outputs, transposed->stride);
    return axis;
}

static bool check_phases(Context *context, const Node *node, const Convolution *plan) {
    Type weights = plan->kernel, uncropped = plan->result;
    for (int i = 1; i <= plan->image.space; i++) {
        int64_t start = 0, stride = plan->sliding.window.axes[i].stride;
        WindowAxis axis = phase_window(&plan->sliding.window.axes[i], &start);
        weights.shape[i] = axis.taps * stride;
        uncropped.shape[i] = axis.outputs * stride;
    }
    if (!check_limits(context, node, &weights) || !check_limits(context, node, &uncropped)) return false;
    return type_elements(&weights) <= maximum(MAX_STEP, MAX_SPREAD * type_elements(&plan->kernel)) ||
           refuse_call(context, node, "%s and %s spread weights %s over the limit of %d elements",
                       attribute_text(context, node, "strides"), attribute_text(context, node, "dilation"),
                       operand_shape(context, node, 1), MAX_STEP);
}

static bool plan_transposed(Context *context, const Node *node, Convolution *plan) {
    int64_t extra[MAX_WINDOW_RANK] = {0};
    if (!read_convolution(context, node, plan) ||
        !read_per_axis(context, node, "output_padding", &plan->image, (Bounds){0, MAX_STEP}, extra))
        return false;
    plan->channels = plan->kernel.shape[0] * plan->groups;
    if (!check_channels(context, node, plan, plan->kernel.shape[plan->image.space + 1])) return false;
    for (int i = 1; i <= plan->image.space; i++) {
        WindowAxis *axis = &plan->sliding.window.axes[i];
        int64_t whole = (plan->image.type.shape[i] - 1) * axis->stride + window_span(axis) + extra[i];
        axis->outputs = whole - axis->before - plan->sliding.after[i];
        if (axis->outputs < 1)
            return refuse_call(context, node, "%s crops all %" PRId64 " outputs on axis %c",
                               attribute_text(context, node, "padding"), whole, image_letters(plan->image.space)[i]);
    }
    plan->result = window_result(&plan->sliding.window, plan->result.dtype, plan->channels);
    return check_phases(context, node, plan);
}

static bool type_plain(Context *context, Node *node) {
    Convolution plan = {0};
    if (!plan_plain(context, node, &plan)) return false;
    node->type = type_untransposed(&plan.result, plan.result_axes);
    return true;
}

static bool type_transposed_convolution(Context *context, Node *node) {
    Convolution plan = {0};
    if (!plan_transposed(context, node, &plan)) return false;
    node->type = type_untransposed(&plan.result, plan.result_axes);
    return true;
}

static Primitive *image_of(Builder *builder, const Convolution *plan, Primitive *data) {
    return build_transpose(builder, as_factor(builder, data, accumulator_dtype(plan->result.dtype)), plan->image.axes);
}

/* `weights` has the elements of (groups, outputs, taps..., inputs) in that order, under any shape. */
static Primitive *convolve(Builder *builder, const Convolution *plan, Primitive *x, Primitive *weights,
                           const Window *window) {
    int last = window->rank;
    int64_t groups = plan->groups, inputs = plan->image.type.shape[last] / groups;
    Type kernel = {.rank = last + 3, .shape = {groups, 1}};
    for (int i = 0; i < last; i++) kernel.shape[i + 2] = window->axes[i].taps;
    kernel.shape[last + 2] = inputs;
    int64_t outputs = kernel.shape[1] = type_elements(&weights->type) / type_elements(&kernel);

    Dtype dtype = accumulator_dtype(plan->result.dtype);
    if (groups > 1 && inputs == 1 && outputs < FEW_CHANNELS) {
        /* Each group has one input channel and too few outputs to fill a vector. Repeating each input channel once for
         * each of its outputs makes the convolution depthwise, so that vectors can run across the groups. */
        Type repeated = x->type;
        groups *= outputs;
        repeated.shape[last] = kernel.shape[0] = groups;
        kernel.shape[1] = 1;
        x = repeat_to(builder, x, &repeated, REPEAT_EACH);
    }
    x = split_axis(builder, x, last, groups, inputs);
    weights = reshape_to(builder, as_factor(builder, weights, dtype), &kernel);
    return join_axes(builder, build_contract(builder, x, weights, window, dtype), last);
}

static Primitive *lower_plain(Builder *builder, const Node *node, Primitive *const *operands) {
    Convolution plan = {0};
    plan_plain(builder->context, node, &plan);
    /* Only simplify_graph gives a convolution a third operand: the value of a pad that it has taken over. */
    if (node->operand_count > 2) {
        const Tensor *value = tensor_dense(builder->context, operands[2]->constant, operands[0]->type.dtype);
        plan.sliding.window.padding = tensor_integer(value, 0);
    }
    int axes[MAX_RANK] = {plan.kernel_axes[0]}, last = plan.image.space + 1;
    for (int i = 1; i <= last; i++)
        axes[i] = plan.is_multiplier_form ? plan.kernel_axes[i == 1 ? last : i - 1] : plan.kernel_axes[i];
    Primitive *weights = build_transpose(builder, operands[1], axes);
    Primitive *x = image_of(builder, &plan, operands[0]);
    x = pad_along_lengths(builder, x, &plan.sliding, false, (double)plan.sliding.window.padding);
    return untranspose(builder, convolve(builder, &plan, x, weights, &plan.sliding.window), plan.result_axes);
}

/* Pads the weights with zeros along an axis. The builder would not fold a result much larger than its operands, so the
 * zeros are made here as a constant, in the type that the weights are stored in. If they far outnumber the weights, the
 * padding is left to run time. */
static Primitive *append_zeros(Builder *builder, Primitive *weights, int axis, int64_t count) {
    Primitive *zeros = number_like(builder, weights, 0);
    if (count > 0 && count < MAX_SPREAD * weights->type.shape[axis] &&
        stored_count(weights) == type_elements(&weights->type)) {
        Type type = type_make(weights->storage, weights->type.rank, weights->type.shape);
        type.shape[axis] = count;
        const void *bytes = arena_allocate(builder->context, (size_t)type_bytes(&type), 1);
        zeros = build_convert(builder, build_constant(builder, tensor_wrap(builder->context, type, bytes)),
                              weights->type.dtype);
    }
    return pad_axis(builder, weights, axis, 0, count, zeros);
}

/* Turns an axis of taps into two, (taps, phases), with the taps reversed and zeros where a phase has none. */
static Primitive *split_phases(Builder *builder, Primitive *weights, int axis, const WindowAxis *transposed,
                               int64_t taps) {
    if (transposed->stride > 1) {
        if (transposed->dilation > 1 && transposed->taps > 1) {
            weights = split_axis(builder, weights, axis, transposed->taps, 1);
            weights = join_axes(builder, append_zeros(builder, weights, axis + 1, transposed->dilation - 1), axis);
            weights = build_slice(builder, weights, axis, 0, window_span(transposed), 1);
        }
        weights = append_zeros(builder, weights, axis, taps * transposed->stride - window_span(transposed));
    }
    return reverse_axis(builder, split_axis(builder, weights, axis, taps, transposed->stride), axis);
}

/* From (O, taps..., groups * I) to (groups, phases..., O, taps..., I), or with the phases first. */
static Primitive *phase_weights(Builder *builder, const Convolution *plan, Primitive *weights, const Window *window) {
    int space = plan->image.space, axes[MAX_RANK] = {0};
    axes[plan->has_phases_first ? space : 0] = 2 * space + 1;
    weights = split_axis(builder, weights, space + 1, plan->groups, plan->kernel.shape[space + 1] / plan->groups);
    for (int i = space; i >= 1; i--) {
        weights = split_phases(builder, weights, i, &plan->sliding.window.axes[i], window->axes[i].taps);
        axes[i - plan->has_phases_first] = 2 * i;
        axes[space + 1 + i] = 2 * i - 1;
    }
    axes[2 * space + 2] = 2 * space + 2;
    return build_transpose(builder, weights, axes);
}

/* From (batch, space..., groups * phases... * O) to (batch, space * phase..., groups * O). The phases may also come
 * before the groups. */
static Primitive *interleave_phases(Builder *builder, const Convolution *plan, Primitive *y) {
    int space = plan->image.space, last = 2 * space + 2, axes[MAX_RANK] = {0};
    int groups = plan->has_phases_first ? last - 1 : space + 1, before_phases = space + !plan->has_phases_first;
    Type split = y->type, joined = y->type;
    for (int i = 1; i <= space; i++) {
        split.shape[before_phases + i] = plan->sliding.window.axes[i].stride;
        joined.shape[i] *= plan->sliding.window.axes[i].stride;
        axes[2 * i - 1] = i;
        axes[2 * i] = before_phases + i;
    }
    split.rank = last + 1;
    split.shape[groups] = plan->groups;
    split.shape[last] = plan->kernel.shape[0];
    axes[last - 1] = groups;
    axes[last] = last;
    joined.shape[space + 1] = plan->channels;
    return reshape_to(builder, build_transpose(builder, reshape_to(builder, y, &split), axes), &joined);
}

/* A depthwise layer's inputs would be repeated for each phase in any case (see `convolve`). If all the channels of one
 * phase are kept together, as groups of their own, then both that and the interleaving move whole vectors. */
static Primitive *convolve_phases(Builder *builder, Convolution *plan, Primitive *const *operands,
                                  const Window *window) {
    int last = window->rank;
    int64_t phases = 1;
    for (int i = 1; i < last; i++) phases *= plan->sliding.window.axes[i].stride;
    plan->has_phases_first = plan->groups >= FEW_CHANNELS && plan->groups == plan->image.type.shape[last] &&
                             plan->channels == plan->groups && phases < FEW_CHANNELS;
    Primitive *weights = phase_weights(builder, plan, build_transpose(builder, operands[1], plan->kernel_axes), window);
    Primitive *x = image_of(builder, plan, operands[0]);
    if (!plan->has_phases_first) return convolve(builder, plan, x, weights, window);
    Convolution depthwise = *plan;
    depthwise.groups = depthwise.image.type.shape[last] = plan->groups * phases;
    return convolve(builder, &depthwise, repeat_to(builder, x, &depthwise.image.type, REPEAT_WHOLE), weights, window);
}

static Primitive *lower_transposed(Builder *builder, const Node *node, Primitive *const *operands) {
    Convolution plan = {0};
    plan_transposed(builder->context, node, &plan);
    Window window = plan.sliding.window;
    int64_t starts[MAX_WINDOW_RANK] = {0};
    for (int i = 1; i < window.rank; i++) window.axes[i] = phase_window(&plan.sliding.window.axes[i], &starts[i]);
    Primitive *y = interleave_phases(builder, &plan, convolve_phases(builder, &plan, operands, &window));
    for (int i = 1; i < window.rank; i++) y = build_slice(builder, y, i, starts[i], plan.result.shape[i], 1);
    return untranspose(builder, y, plan.result_axes);
}

// clang-format off
#define LAYOUT_ATTRIBUTES(space, kernel_layout)                                                                        \
    {"data_layout", ATTRIBUTE_STRING, LAYOUT_##space}, {"kernel_layout", ATTRIBUTE_STRING, STRING(kernel_layout)},     \
    {"out_layout", ATTRIBUTE_STRING, STRING("")}, {"out_dtype", ATTRIBUTE_DTYPE, STRING("")}
#define PLAIN(space, padding, kernel_layout) {                                                                         \
    {"strides", ATTRIBUTE_INTEGERS, ONES_##space}, {"padding", ATTRIBUTE_INTEGERS, padding},                           \
    {"dilation", ATTRIBUTE_INTEGERS, ONES_##space}, {"groups", ATTRIBUTE_INTEGER, INTEGER(1)},                         \
    {"channels", ATTRIBUTE_INTEGER}, {"kernel_size", ATTRIBUTE_INTEGERS}, LAYOUT_ATTRIBUTES(space, kernel_layout), {0}}
#define TRANSPOSED(space, kernel_layout) {                                                                             \
    {"channels", ATTRIBUTE_INTEGER}, {"kernel_size", ATTRIBUTE_INTEGERS},                                              \
    {"strides", ATTRIBUTE_INTEGERS, ONES_##space}, {"output_padding", ATTRIBUTE_INTEGERS, ZEROS_##space},              \
    {"padding", ATTRIBUTE_INTEGERS, ZEROS_##space}, {"dilation", ATTRIBUTE_INTEGERS, ONES_##space},                    \
    {"groups", ATTRIBUTE_INTEGER, INTEGER(1)}, LAYOUT_ATTRIBUTES(space, kernel_layout), {0}}
// clang-format on

static const AttributeDefinition plain_1d[] = PLAIN(1, ZEROS_2, "OIW");
static const AttributeDefinition plain_2d[] = PLAIN(2, ZEROS_2, "OIHW");
static const AttributeDefinition plain_3d[] = PLAIN(3, ZEROS_3, "OIDHW");
static const AttributeDefinition transposed_1d[] = TRANSPOSED(1, "IOW");
static const AttributeDefinition transposed_2d[] = TRANSPOSED(2, "IOHW");
static const AttributeDefinition transposed_3d[] = TRANSPOSED(3, "IODHW");

const Operator convolution_operators[] = {
    {"nn.conv1d", ROW(2, plain_1d, ALWAYS, type_plain, lower_plain), .variant = 1},
    {"nn.conv2d", ROW(2, plain_2d, ALWAYS, type_plain, lower_plain), .variant = 2},
    {"nn.conv3d", ROW(2, plain_3d, ALWAYS, type_plain, lower_plain), .variant = 3},
    {"nn.conv1d_transpose", ROW(2, transposed_1d, ALWAYS, type_transposed_convolution, lower_transposed), .variant = 1},
    {"nn.conv2d_transpose", ROW(2, transposed_2d, ALWAYS, type_transposed_convolution, lower_transposed), .variant = 2},
    {"nn.conv3d_transpose", ROW(2, transposed_3d, ALWAYS, type_transposed_convolution, lower_transposed), .variant = 3},
    {0},
};
