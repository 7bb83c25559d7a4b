/* mediapipe.c - the custom operators that MediaPipe registers for its own models. */
#include "frontend/tflite/builtin.h"

#include "frontend/tflite/flexbuffer.h"
#include "support/integer.h"

#include <math.h>
#include <string.h>

enum { PADDING_SAME = 1, MAX_STRIDE = 1 << 20, MAX_SIDE = 1 << 14 };

/* Its options are the bytes of a C struct. With SAME, the padding is that of a plain convolution over the input. */
static Node *build_transposed_convolution(Operation *operation) {
    Importer *importer = operation->importer;
    Node *x = operation->inputs[0], *weight = operation->inputs[1];
    struct {
        int32_t padding, stride_width, stride_height;
    } options = {0};
    Bytes given = operation->source->custom_options;
    if (given.size >= sizeof options) memcpy(&options, given.data, sizeof options);
    if (!tflite_has_rank(operation, x, 4) || !tflite_has_rank(operation, weight, 4)) return NULL;

    int64_t strides[] = {options.stride_height, options.stride_width}, padding[4];
    const int64_t *kernel = weight->type.shape + 1;
    for (int i = 0; i < 2; i++) {
        if (strides[i] < 1 || strides[i] > MAX_STRIDE)
            return import_error(importer, "strides must be from 1 to %d", MAX_STRIDE);
        int64_t total =
            options.padding == PADDING_SAME ? maximum(kernel[i] - (x->type.shape[i + 1] - 1) % strides[i] - 1, 0) : 0;
        padding[i] = total / 2;
        padding[2 + i] = total - total / 2;
    }
    Context *context = importer->context;
    Node *y = import_call(
        importer, "nn.conv2d_transpose", OPERANDS(x, weight),
        WITH({"strides", literal_integers(context, strides, 2)}, {"padding", literal_integers(context, padding, 4)},
             {"channels", INTEGER(weight->type.shape[0])}, {"kernel_size", literal_integers(context, kernel, 2)},
             {"data_layout", STRING("NHWC")}, {"kernel_layout", STRING("OHWI")}));
    return tflite_add_bias(importer, y, operation->inputs[2]);
}

/* The next three let a model look again at a part of a face. The first finds the matrix that places a crop around some
 * landmarks, the second makes that crop, and the third takes landmarks from the crop back to the whole. Their formulas
 * are elementwise, so that no position is rounded as a product's operands are. */
enum { X, Y, AXES };
enum { MATRIX_SIDE = 4, MATRIX_SHIFT = 3, CROPPING_VERSION = 2 };

static bool check_options(Operation *operation, const Flatbuffer *options) {
    const char *name = operation->builtin->name;
    if (operation->source->version != CROPPING_VERSION)
        return import_error(operation->importer, "only version %d of %s is supported", CROPPING_VERSION, name);
    return !options->damage || import_error(operation->importer, "the options of %s are damaged or incomplete", name);
}

static int64_t whole_option(Flatbuffer *options, const char *key, int64_t least, int64_t most) {
    double value = flex_number(options, key);
    if (value >= (double)least && value <= (double)most) return (int64_t)value;
    flat_damage(options, key);
    return least;
}

/* a x + b y */
static Node *combine(Importer *importer, Node *a, Node *x, Node *b, Node *y) {
    Node *first = import_binary(importer, "multiply", a, x);
    return import_binary(importer, "add", first, import_binary(importer, "multiply", b, y));
}

static void turn(Importer *importer, Node *cosine, Node *sine, Node **point) {
    Node *x = combine(importer, cosine, point[X], import_unary(importer, "negative", sine), point[Y]);
    point[Y] = combine(importer, sine, point[X], cosine, point[Y]);
    point[X] = x;
}

/* The cosine and sine of the angle that turns the line between two landmarks to the target's direction. */
static void find_rotation(Importer *importer, Node *const *landmarks, const int64_t *ends, double target,
                          Node **angle) {
    for (int axis = X; axis < AXES; axis++) {
        Node *from = tflite_select(importer, landmarks[axis], 0, ends[axis == Y]);
        angle[axis] =
            import_binary(importer, "subtract", tflite_select(importer, landmarks[axis], 0, ends[axis == X]), from);
    }
    Node *length = import_unary(importer, "sqrt", combine(importer, angle[X], angle[X], angle[Y], angle[Y]));
    Node *is_point = import_with_number(importer, "equal", length, 0);
    for (int axis = X; axis < AXES; axis++) {
        Node *unit = import_binary(importer, "divide", angle[axis], length);
        angle[axis] = import_where(importer, is_point, import_number(importer, DTYPE_FLOAT32, axis == X), unit);
    }
    Node *cosine = import_number(importer, DTYPE_FLOAT32, cos(target));
    turn(importer, cosine, import_number(importer, DTYPE_FLOAT32, sin(target)), angle);
}

/* The crop is the box around the turned landmarks, enlarged. `corner` and `step` are on the turned axes. */
static Node *crop_matrix(Importer *importer, Node *const *angle, Node **corner, Node *const *step) {
    Node *zero = import_number(importer, DTYPE_FLOAT32, 0), *one = import_number(importer, DTYPE_FLOAT32, 1);
    Node *back = import_unary(importer, "negative", angle[Y]), *across[] = {step[X], zero}, *down[] = {zero, step[Y]};
    turn(importer, angle[X], back, across);
    turn(importer, angle[X], back, down);
    turn(importer, angle[X], back, corner);
    Node *all = import_call(importer, "stack",
                            OPERANDS(across[X], down[X], zero, corner[X], across[Y], down[Y], zero, corner[Y], zero,
                                     zero, one, zero, zero, zero, zero, one),
                            NULL);
    return import_reshape(importer, all, EXTENTS(1, MATRIX_SIDE, MATRIX_SIDE));
}

static Node *build_crop_matrix(Operation *operation) {
    Importer *importer = operation->importer;
    Node *rows = import_reshape(importer, operation->inputs[0], EXTENTS(-1, 3));
    if (!rows) return NULL;
    Flatbuffer options = {operation->source->custom_options};
    int64_t last = rows->type.shape[0] - 1;
    int64_t ends[] = {whole_option(&options, "left_rotation_idx", 0, last),
                      whole_option(&options, "right_rotation_idx", 0, last)};
    int64_t size[] = {whole_option(&options, "output_width", 1, MAX_SIDE),
                      whole_option(&options, "output_height", 1, MAX_SIDE)};
    double scale[] = {flex_number(&options, "scale_x"), flex_number(&options, "scale_y")};
    double target = flex_number(&options, "target_rotation_radians");
    FlatVector listed = flex_integers(&options, "subset_idxs");
    int64_t *subset = NEW_ARRAY(importer->context, int64_t, listed.count);
    for (int64_t i = 0; i < listed.count; i++) subset[i] = flat_integer_at(listed, i);
    if (!check_options(operation, &options)) return NULL;

    Node *points[AXES], *angle[AXES], *corner[AXES], *step[AXES];
    for (int axis = X; axis < AXES; axis++) points[axis] = tflite_select(importer, rows, 1, axis);
    find_rotation(importer, points, ends, target, angle);
    Node *chosen = import_check_index(importer, tflite_vector(importer, DTYPE_INT64, subset, listed.count),
                                      rows->type.shape, 1, false);
    for (int axis = X; axis < AXES; axis++) points[axis] = import_take(importer, points[axis], chosen, 0);
    turn(importer, angle[X], angle[Y], points);
    for (int axis = X; axis < AXES; axis++) {
        Node *least = import_unary(importer, "min", points[axis]);
        Node *span = import_binary(importer, "subtract", import_unary(importer, "max", points[axis]), least);
        corner[axis] = import_binary(importer, "add", least,
                                     import_with_number(importer, "multiply", span, (1 - scale[axis]) / 2));
        step[axis] = import_with_number(importer, "multiply", span, scale[axis] / (double)size[axis]);
    }
    return crop_matrix(importer, angle, corner, step);
}

static void apply_matrix(Importer *importer, Node *matrix, Node **point) {
    Node *given[] = {point[X], point[Y]}, *row[MATRIX_SIDE];
    matrix = import_reshape(importer, matrix, EXTENTS(MATRIX_SIDE * MATRIX_SIDE));
    for (int axis = X; axis < AXES; axis++) {
        for (int i = 0; i < MATRIX_SIDE; i++) row[i] = tflite_select(importer, matrix, 0, axis * MATRIX_SIDE + i);
        point[axis] =
            import_binary(importer, "add", combine(importer, row[X], given[X], row[Y], given[Y]), row[MATRIX_SHIFT]);
    }
}

static Node *build_moved_landmarks(Operation *operation) {
    Importer *importer = operation->importer;
    Node *x = operation->inputs[0], *parts[AXES + 1];
    if (!check_options(operation, &(Flatbuffer){0}) || !tflite_has_rank(operation, x, 3)) return NULL;
    int64_t count = x->type.shape[2];
    if (count != AXES && count != AXES + 1) return import_error(importer, "a landmark must have 2 or 3 coordinates");
    for (int axis = 0; axis < count; axis++) parts[axis] = import_slice(importer, x, 2, axis, 1, 1);
    apply_matrix(importer, operation->inputs[1], parts);
    return import_concatenate(importer, parts, (int)count, 2);
}

static Node *between(Importer *importer, Node *near, Node *far, Node *share) {
    return import_binary(importer, "add", near,
                         import_binary(importer, "multiply", share, import_binary(importer, "subtract", far, near)));
}

/* The matrix takes the centres of the crop's pixels to the image. Outside the centres of the image's own it gives 0,
 * so a neighbour past its edge never has any weight. */
static Node *build_crop(Operation *operation) {
    Importer *importer = operation->importer;
    Node *x = operation->inputs[0], *place[AXES], *shares[AXES], *lines[2];
    Flatbuffer options = {operation->source->custom_options};
    int64_t size[] = {whole_option(&options, "output_width", 1, MAX_SIDE),
                      whole_option(&options, "output_height", 1, MAX_SIDE)};
    if (!check_options(operation, &options) || !tflite_has_rank(operation, x, 4)) return NULL;
    const int64_t extents[] = {x->type.shape[2], x->type.shape[1]}, channels = x->type.shape[3];
    for (int axis = X; axis < AXES; axis++)
        place[axis] =
            import_with_number(importer, "add", import_count_up(importer, size[axis], DTYPE_FLOAT32, axis), 0.5);
    apply_matrix(importer, operation->inputs[1], place);

    Node *is_inside = import_number(importer, DTYPE_BOOL, 1);
    for (int axis = X; axis < AXES; axis++) {
        Node *exact = import_with_number(importer, "subtract", place[axis], 0.5);
        Node *within = import_clip(importer, exact, 0, (double)extents[axis] - 1),
             *whole = import_unary(importer, "floor", within);
        is_inside = import_binary(importer, "logical_and", is_inside, import_binary(importer, "equal", within, exact));
        shares[axis] = import_insert_axis(importer, import_binary(importer, "subtract", within, whole), AXES);
        place[axis] = import_cast(importer, whole, DTYPE_INT32);
    }
    Node *pixels = import_reshape(importer, x, EXTENTS(extents[X] * extents[Y], channels));
    Node *first = import_binary(importer, "add", import_with_number(importer, "multiply", place[Y], (double)extents[X]),
                                place[X]);
    for (int i = 0; i < 2; i++) {
        Node *left = import_with_number(importer, "add", first, (double)(i * extents[X]));
        Node *right = import_take(importer, pixels, import_with_number(importer, "add", left, 1), 0);
        lines[i] = between(importer, import_take(importer, pixels, left, 0), right, shares[X]);
    }
    Node *y = between(importer, lines[0], lines[1], shares[Y]), *zero = import_number(importer, x->type.dtype, 0);
    return import_insert_axis(importer, import_where(importer, import_insert_axis(importer, is_inside, AXES), y, zero),
                              0);
}

const Builtin tflite_mediapipe[] = {
    {"CUSTOM (Convolution2DTransposeBias)", 3, build_transposed_convolution, .needs_sizes = true},
    {"CUSTOM (Landmarks2TransformMatrix)", 1, build_crop_matrix, .needs_sizes = true},
    {"CUSTOM (TransformLandmarks)", 2, build_moved_landmarks},
    {"CUSTOM (TransformTensorBilinear)", 2, build_crop, .needs_sizes = true},
    {0},
};
