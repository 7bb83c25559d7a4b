/* resize.c - resample an image, one axis at a time, through tables of positions and weights.
 * Positions are worked out in float32, as TVM and ONNX Runtime do: which neighbour is nearest can hang on the last bit.
 */
#include "ir/operators/spatial.h"

#include <math.h>
#include <string.h>

enum { NEAREST, LINEAR, CUBIC };
enum { HALF_PIXEL, PYTORCH_HALF_PIXEL, ASYMMETRIC, HALF_PIXEL_FOR_NEAREST, ALIGN_CORNERS };
enum { ROUND_BY_DEFAULT, ROUND_AWAY, ROUND_TIES_DOWN, ROUND_TIES_UP, ROUND_DOWN, ROUND_UP, ROUND_TIES_EVEN };
enum { UPSAMPLING = 0 }; /* any other variant is the number of spatial axes */
enum { MAX_TAPS = 4 };

typedef struct {
    Image image;
    Type result; /* in the image's order */
    int method, coordinates, rounding;
    float cubic_alpha;
    bool excludes_outside;
} Resize;

static bool read_resize(Context *context, const Node *node, Resize *plan) {
    static const char *const methods[] = {"nearest_neighbor", "linear", "cubic", NULL};
    static const char *const coordinates[] = {"half_pixel",           "pytorch_half_pixel", "asymmetric",
                                              "tf_half_pixel_for_nn", "align_corners",      NULL};
    static const char *const roundings[] = {"",      "round", "round_prefer_floor", "round_prefer_ceil",
                                            "floor", "ceil",  "round_to_even",      NULL};
    if (strcmp(attribute_string(node, "coordinate_transformation_mode"), "tf_crop_and_resize") == 0)
        return refuse_call(context, node, "tf_crop_and_resize is not supported; crop with strided_slice, then resize");
    if (!read_image(context, node, "layout", node->op->variant, &plan->image)) return false;
    plan->result = plan->image.type;
    plan->result.dtype = attribute_dtype(node, "out_dtype", plan->result.dtype);
    plan->cubic_alpha = (float)attribute_real(node, "cubic_alpha");
    plan->excludes_outside = attribute_integer(node, "cubic_exclude") != 0;
    return read_per_axis(context, node, "size", &plan->image, EXTENT_BOUNDS, plan->result.shape) &&
           read_choice(context, node, "method", methods, &plan->method) &&
           read_choice(context, node, "coordinate_transformation_mode", coordinates, &plan->coordinates) &&
           read_choice(context, node, "rounding_method", roundings, &plan->rounding);
}

static bool read_upsampling(Context *context, const Node *node, Resize *plan) {
    static const char *const methods[] = {"nearest_neighbor", "bilinear", "bicubic", NULL};
    static const char *const scales[] = {"scale_h", "scale_w"};
    if (!read_image(context, node, "layout", 2, &plan->image)) return false;
    plan->result = plan->image.type;
    plan->cubic_alpha = -0.5F;
    plan->coordinates = attribute_bool(node, "align_corners") ? ALIGN_CORNERS : ASYMMETRIC;
    for (int i = 0; i < COUNT(scales); i++) {
        if (!check_given(context, node, scales[i])) return false;
        double extent = nearbyint((double)plan->result.shape[i + 1] * attribute_real(node, scales[i]));
        if (!(extent >= 1 && extent <= MAX_TABLE))
            return refuse_call(context, node, "%s must take %s to an extent between 1 and the limit of %d",
                               attribute_text(context, node, scales[i]), operand_shape(context, node, 0), MAX_TABLE);
        plan->result.shape[i + 1] = (int64_t)extent;
    }
    return read_choice(context, node, "method", methods, &plan->method);
}

static bool plan_resize(Context *context, const Node *node, Resize *plan) {
    if (!(node->op->variant == UPSAMPLING ? read_upsampling : read_resize)(context, node, plan)) return false;
    if (plan->rounding == ROUND_BY_DEFAULT)
        plan->rounding = plan->coordinates == ALIGN_CORNERS ? ROUND_AWAY : ROUND_DOWN;
    return check_resampling(context, node, &plan->image, &plan->result);
}

static bool type_resize(Context *context, Node *node) {
    Resize plan = {0};
    if (!plan_resize(context, node, &plan)) return false;
    node->type = type_untransposed(&plan.result, plan.image.axes);
    return true;
}

static float source_position(const Resize *plan, int axis, int64_t output) {
    float inputs = (float)plan->image.type.shape[axis], outputs = (float)plan->result.shape[axis];
    float scale = inputs / outputs, place = (float)output;
    switch (plan->coordinates) {
    case ASYMMETRIC: return place * scale;
    case HALF_PIXEL_FOR_NEAREST: return (place + 0.5F) * scale;
    case ALIGN_CORNERS: return outputs == 1 ? 0 : (inputs - 1) / (outputs - 1) * place;
    default: return plan->coordinates == PYTORCH_HALF_PIXEL && outputs == 1 ? 0 : (place + 0.5F) * scale - 0.5F;
    }
}

static float round_position(int rounding, float position) {
    const float slack = 1e-5F; /* so that a whole position, computed a little off, stays whole */
    switch (rounding) {
    case ROUND_AWAY: return roundf(position);
    case ROUND_TIES_EVEN: return nearbyintf(position);
    case ROUND_TIES_DOWN: return ceilf(position - 0.5F);
    case ROUND_TIES_UP: return floorf(position + 0.5F);
    case ROUND_UP: return ceilf(position - slack);
    default: return floorf(position + slack);
    }
}

static int32_t inside_axis(const Resize *plan, int axis, int64_t position) {
    return (int32_t)clamp(position, 0, plan->image.type.shape[axis] - 1);
}

static int32_t nearest_position(const Resize *plan, int axis, int64_t output) {
    return inside_axis(plan, axis, (int64_t)round_position(plan->rounding, source_position(plan, axis, output)));
}

static bool only_repeats(const Resize *plan, int axis) {
    int64_t inputs = plan->image.type.shape[axis], outputs = plan->result.shape[axis];
    if (outputs % inputs != 0) return false;
    for (int64_t output = 0; output < outputs; output++)
        if (nearest_position(plan, axis, output) != output / (outputs / inputs)) return false;
    return true;
}

static Primitive *resize_nearest(Builder *builder, const Resize *plan, Primitive *x) {
    for (int axis = plan->image.space; axis >= 1; axis--) {
        if (only_repeats(plan, axis)) continue;
        int64_t outputs = plan->result.shape[axis];
        int32_t *positions = NEW_ARRAY(builder->context, int32_t, outputs);
        for (int64_t output = 0; output < outputs; output++) positions[output] = nearest_position(plan, axis, output);
        x = take_along(builder, x, axis, table_of(builder, DTYPE_INT32, positions, outputs));
    }
    return repeat_to(builder, x, &plan->result, REPEAT_EACH);
}

/* Keys' kernel, at a distance of at most 2. */
static double cubic_weight(double alpha, double distance) {
    if (distance <= 1) return ((alpha + 2) * distance - (alpha + 3)) * distance * distance + 1;
    return alpha * (((distance - 5) * distance + 8) * distance - 4);
}

/* An output is a weighted sum of a few neighbouring inputs, its taps. Each tap has a table with an entry for every
 * output. */
typedef struct {
    int count;
    int32_t *positions[MAX_TAPS];
    float *weights[MAX_TAPS];
} Taps;

static void weigh_taps(const Resize *plan, int axis, int64_t output, Taps *taps) {
    float position = source_position(plan, axis, output);
    int64_t first = (int64_t)floorf(position) - (plan->method == CUBIC);
    double weights[MAX_TAPS] = {0}, total = 0;
    for (int tap = 0; tap < taps->count; tap++) {
        double distance = fabs((double)(first + tap) - position);
        taps->positions[tap][output] = inside_axis(plan, axis, first + tap);
        if (plan->method == LINEAR)
            weights[tap] = 1 - distance;
        else if (!plan->excludes_outside || taps->positions[tap][output] == first + tap)
            weights[tap] = cubic_weight(plan->cubic_alpha, distance);
        total += weights[tap];
    }
    for (int tap = 0; tap < taps->count; tap++) taps->weights[tap][output] = (float)(weights[tap] / total);
}

static Primitive *blend_axis(Builder *builder, const Resize *plan, Primitive *x, int axis) {
    int64_t outputs = plan->result.shape[axis];
    if (outputs == x->type.shape[axis] && plan->coordinates != HALF_PIXEL_FOR_NEAREST) return x;
    Taps taps = {.count = plan->method == CUBIC ? 4 : 2};
    for (int tap = 0; tap < taps.count; tap++) {
        taps.positions[tap] = NEW_ARRAY(builder->context, int32_t, outputs);
        taps.weights[tap] = NEW_ARRAY(builder->context, float, outputs);
    }
    for (int64_t output = 0; output < outputs; output++) weigh_taps(plan, axis, output, &taps);
    Primitive *sum = NULL;
    for (int tap = 0; tap < taps.count; tap++) {
        Primitive *taken = take_along(builder, x, axis, table_of(builder, DTYPE_INT32, taps.positions[tap], outputs));
        Primitive *weights = table_of(builder, DTYPE_FLOAT32, taps.weights[tap], outputs);
        Primitive *term =
            build_binary(builder, SCALAR_MULTIPLY, taken, along_axis(builder, weights, axis, x->type.rank));
        sum = sum ? build_binary(builder, SCALAR_ADD, sum, term) : term;
    }
    return sum;
}

static Primitive *lower_resize(Builder *builder, const Node *node, Primitive *const *operands) {
    Resize plan = {0};
    plan_resize(builder->context, node, &plan);
    Primitive *x = build_transpose(builder, operands[0], plan.image.axes);
    if (plan.method == NEAREST) return untranspose(builder, resize_nearest(builder, &plan, x), plan.image.axes);
    x = build_convert(builder, x, DTYPE_FLOAT32);
    for (int axis = plan.image.space; axis >= 1; axis--) x = blend_axis(builder, &plan, x, axis);
    return untranspose(builder, x, plan.image.axes);
}

/* Only tf_crop_and_resize, which is refused, would read `roi` and `extrapolation_value`. */
// clang-format off
#define RESIZE(space) {                                                                                                \
    {"size", ATTRIBUTE_INTEGERS}, {"roi", ATTRIBUTE_ANY}, {"layout", ATTRIBUTE_STRING, LAYOUT_##space},                \
    {"method", ATTRIBUTE_STRING, STRING("linear")},                                                                    \
    {"coordinate_transformation_mode", ATTRIBUTE_STRING, STRING("half_pixel")},                                        \
    {"rounding_method", ATTRIBUTE_STRING, STRING("round")}, {"cubic_alpha", ATTRIBUTE_REAL, REAL(-0.5)},               \
    {"cubic_exclude", ATTRIBUTE_INTEGER, INTEGER(0)}, {"extrapolation_value", ATTRIBUTE_REAL, REAL(0)},                \
    {"out_dtype", ATTRIBUTE_DTYPE, STRING("")}, {0}}
// clang-format on

static const AttributeDefinition resize_1d[] = RESIZE(1), resize_2d[] = RESIZE(2), resize_3d[] = RESIZE(3);
static const AttributeDefinition upsampling_attributes[] = {
    {"scale_h", ATTRIBUTE_REAL, ALWAYS_PRINTED},
    {"scale_w", ATTRIBUTE_REAL, ALWAYS_PRINTED},
    {"layout", ATTRIBUTE_STRING, LAYOUT_2},
    {"method", ATTRIBUTE_STRING, STRING("nearest_neighbor")},
    {"align_corners", ATTRIBUTE_BOOL, BOOLEAN(false)},
    {0},
};

const Operator resize_operators[] = {
    {"image.resize1d", ROW(1, resize_1d, FOLLOW, type_resize, lower_resize), .variant = 1},
    {"image.resize2d", ROW(1, resize_2d, FOLLOW, type_resize, lower_resize), .variant = 2},
    {"image.resize3d", ROW(1, resize_3d, FOLLOW, type_resize, lower_resize), .variant = 3},
    {"nn.upsampling", ROW(1, upsampling_attributes, FOLLOW, type_resize, lower_resize), .variant = UPSAMPLING},
    {0},
};
