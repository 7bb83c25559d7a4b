/* rearrange.c - operators that reorder or repeat the elements of one tensor. Each is lowered to a reshape, a view with
 * other strides, and another reshape. */
#include "ir/operators/spatial.h"

#include <string.h>

enum { BY_NUMBERS, BY_LETTERS };

static bool read_letter_order(Context *context, const Node *node, int *axes) {
    if (!check_given(context, node, "src_layout") || !check_given(context, node, "dst_layout") ||
        !check_plain_layout(context, node, "src_layout") || !check_plain_layout(context, node, "dst_layout"))
        return false;
    if (strlen(attribute_string(node, "dst_layout")) != (size_t)operand_type(node, 0)->rank)
        return refuse_call(context, node, "%s does not fit shape %s", attribute_text(context, node, "dst_layout"),
                           operand_shape(context, node, 0));
    return read_layout(context, node, "src_layout", attribute_string(node, "dst_layout"), axes);
}

static bool read_permutation(Context *context, const Node *node, int *axes) {
    if (node->op->variant == BY_LETTERS) return read_letter_order(context, node, axes);
    int rank = operand_type(node, 0)->rank;
    Integers listed = {0};
    if (!attribute_is_none(node, "axes") && !read_axes(context, node, "axes", rank, &listed)) return false;
    for (int i = 0; i < rank; i++) axes[i] = listed.count ? (int)listed.values[i] : rank - 1 - i;
    return listed.count == 0 || listed.count == rank ||
           refuse_call(context, node, "%s must name every axis of %s", attribute_text(context, node, "axes"),
                       operand_shape(context, node, 0));
}

static bool type_transpose(Context *context, Node *node) {
    int axes[MAX_RANK] = {0};
    if (!read_permutation(context, node, axes)) return false;
    node->type = type_transposed(operand_type(node, 0), axes);
    return true;
}

static Primitive *lower_transpose(Builder *builder, const Node *node, Primitive *const *operands) {
    int axes[MAX_RANK] = {0};
    read_permutation(builder->context, node, axes);
    return build_transpose(builder, operands[0], axes);
}

static bool type_reverse(Context *context, Node *node) {
    int axis = 0;
    return read_axis(context, node, operand_type(node, 0)->rank, &axis) && type_unchanged(context, node);
}

static Primitive *lower_reverse(Builder *builder, const Node *node, Primitive *const *operands) {
    Primitive *x = operands[0];
    int axis = node_axis(node, node->type.rank);
    const Extent *extent = type_extent(&x->type, axis);
    if (!extent) return reverse_axis(builder, x, axis);
    Primitive *last = with_number(builder, SCALAR_SUBTRACT, build_size(builder, x, axis, DTYPE_INT32), 1);
    Primitive *places = build_limit(builder, build_iota(builder, x->type.shape[axis]), 0, extent);
    return take_along(builder, x, axis, build_binary(builder, SCALAR_SUBTRACT, last, places));
}

static bool check_broadcast(Context *context, const Node *node) {
    return broadcasts_to(operand_type(node, 0), &node->type) ||
           refuse_call(context, node, "shape %s does not broadcast to %s", operand_shape(context, node, 0),
                       shape_text(context, &node->type));
}

static bool type_broadcast_to(Context *context, Node *node) {
    return read_shape(context, node, "shape", operand_type(node, 0)->dtype, &node->type) &&
           check_broadcast(context, node);
}

static bool type_broadcast_like(Context *context, Node *node) {
    node->type = *operand_type(node, 1);
    return check_same_dtype(context, node, 0, 1) && check_broadcast(context, node);
}

static Primitive *lower_broadcast(Builder *builder, const Node *node, Primitive *const *operands) {
    return broadcast_to(builder, operands[0], &node->type);
}

static bool type_tile(Context *context, Node *node) {
    const Type *x = operand_type(node, 0);
    Integers copies = {0};
    if (!read_integers(context, node, "reps", STEP_BOUNDS, &copies) || !check_result_rank(context, node, copies.count))
        return false;
    node->type = type_with_rank(x, (int)maximum(x->rank, copies.count));
    for (int i = 0; i < copies.count; i++) node->type.shape[node->type.rank - copies.count + i] *= copies.values[i];
    return true;
}

static bool type_repeat(Context *context, Node *node) {
    int axis = 0;
    int64_t copies = 0;
    node->type = *operand_type(node, 0);
    if (!read_axis(context, node, node->type.rank, &axis) ||
        !read_integer(context, node, "repeats", STEP_BOUNDS, &copies))
        return false;
    node->type.shape[axis] *= copies;
    return true;
}

static Primitive *lower_repetition(Builder *builder, const Node *node, Primitive *const *operands) {
    Type padded = type_with_rank(&operands[0]->type, node->type.rank);
    return repeat_to(builder, reshape_to(builder, operands[0], &padded), &node->type, node->op->variant);
}

enum { TO_SPACE, TO_DEPTH };
/* Whether the position in a block is the outer or the inner part of the channel index. */
enum { BLOCKS_OUTSIDE, BLOCKS_INSIDE };

/* depth_to_space and space_to_depth convert between two forms of an image. `deep` is (N, H, W, C * block * block), and
 * `wide` is (N, H * block, W * block, C). */
typedef struct {
    Image image;
    int64_t block;
    int order;
    Type deep, wide;
} Blocks;

static bool plan_blocks(Context *context, const Node *node, Blocks *plan) {
    static const char *const orders[] = {[BLOCKS_OUTSIDE] = "DCR", [BLOCKS_INSIDE] = "CRD", NULL};
    bool to_space = node->op->variant == TO_SPACE;
    if (!read_image(context, node, "layout", 2, &plan->image) ||
        !read_integer(context, node, "block_size", STEP_BOUNDS, &plan->block) ||
        (to_space && !read_choice(context, node, "mode", orders, &plan->order)))
        return false;
    const int64_t *shape = plan->image.type.shape, block = plan->block;
    if (to_space ? shape[3] % (block * block) : shape[1] % block || shape[2] % block)
        return refuse_call(context, node, "block_size=%" PRId64 " does not divide the %s of %s into blocks", block,
                           to_space ? "channels" : "height and width", operand_shape(context, node, 0));
    Dtype dtype = plan->image.type.dtype;
    plan->deep = plan->wide = plan->image.type;
    if (to_space)
        plan->wide = type_make(dtype, SHAPE(shape[0], shape[1] * block, shape[2] * block, shape[3] / block / block));
    else
        plan->deep = type_make(dtype, SHAPE(shape[0], shape[1] / block, shape[2] / block, shape[3] * block * block));
    return true;
}

static bool type_blocks(Context *context, Node *node) {
    Blocks plan = {0};
    if (!plan_blocks(context, node, &plan)) return false;
    node->type = type_untransposed(node->op->variant == TO_SPACE ? &plan.wide : &plan.deep, plan.image.axes);
    return true;
}

static Primitive *lower_blocks(Builder *builder, const Node *node, Primitive *const *operands) {
    /* The transposition that leads from the deep form, with its channel axis split in three, to the wide form, with its
     * height and width each split in two. */
    static const int spreading[][6] = {[BLOCKS_OUTSIDE] = {0, 1, 3, 2, 4, 5}, [BLOCKS_INSIDE] = {0, 1, 4, 2, 5, 3}};
    Blocks plan = {0};
    plan_blocks(builder->context, node, &plan);
    const int *axes = spreading[plan.order];
    const int64_t *deep = plan.deep.shape;
    Type spread =
        type_make(plan.deep.dtype, SHAPE(deep[0], deep[1], plan.block, deep[2], plan.block, plan.wide.shape[3]));
    Type stacked = type_untransposed(&spread, axes);
    Primitive *x = build_transpose(builder, operands[0], plan.image.axes);
    if (node->op->variant == TO_SPACE)
        x = reshape_to(builder, build_transpose(builder, reshape_to(builder, x, &stacked), axes), &plan.wide);
    else
        x = reshape_to(builder, untranspose(builder, reshape_to(builder, x, &spread), axes), &plan.deep);
    return untranspose(builder, x, plan.image.axes);
}

static const AttributeDefinition transpose_attributes[] = {{"axes", ATTRIBUTE_INTEGERS, ALWAYS_PRINTED}, {0}};
static const AttributeDefinition layout_attributes[] = {
    {"src_layout", ATTRIBUTE_STRING, ALWAYS_PRINTED}, {"dst_layout", ATTRIBUTE_STRING, ALWAYS_PRINTED}, {0}};
static const AttributeDefinition reverse_attributes[] = {{"axis", ATTRIBUTE_INTEGER}, {0}};
static const AttributeDefinition broadcast_attributes[] = {
    {"shape", ATTRIBUTE_INTEGERS, ALWAYS_PRINTED}, {"dtype", ATTRIBUTE_DTYPE, STRING("")}, {0}};
static const AttributeDefinition tile_attributes[] = {{"reps", ATTRIBUTE_INTEGERS, ALWAYS_PRINTED}, {0}};
static const AttributeDefinition repeat_attributes[] = {
    {"repeats", ATTRIBUTE_INTEGER, ALWAYS_PRINTED}, {"axis", ATTRIBUTE_INTEGER}, {0}};
static const AttributeDefinition block_attributes[] = {
    {"block_size", ATTRIBUTE_INTEGER, INTEGER(1)},
    {"layout", ATTRIBUTE_STRING, LAYOUT_2},
    {"mode", ATTRIBUTE_STRING, STRING("DCR")},
    {0},
};

const Operator rearrange_operators[] = {
    {"transpose", MOVER(1, transpose_attributes, type_transpose, lower_transpose), .variant = BY_NUMBERS},
    {"layout_transform", MOVER(1, layout_attributes, type_transpose, lower_transpose), .variant = BY_LETTERS},
    {"reverse", MOVER(1, reverse_attributes, type_reverse, lower_reverse), .knows_lengths = true},
    {"broadcast_to", MOVER(1, broadcast_attributes, type_broadcast_to, lower_broadcast)},
    {"broadcast_to_like", MOVER(2, NULL, type_broadcast_like, lower_broadcast)},
    {"tile", MOVER(1, tile_attributes, type_tile, lower_repetition), .variant = REPEAT_WHOLE},
    {"repeat", MOVER(1, repeat_attributes, type_repeat, lower_repetition), .variant = REPEAT_EACH},
    {"nn.depth_to_space", MOVER(1, block_attributes, type_blocks, lower_blocks), .variant = TO_SPACE},
    {"nn.space_to_depth", MOVER(1, block_attributes, type_blocks, lower_blocks), .variant = TO_DEPTH},
    {0},
};
