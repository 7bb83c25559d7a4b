/* symbolic.c - evaluate arithmetic on shapes with extents in place of numbers.
 * An operator that only moves elements is evaluated as usual, on numbers that stand for its operands' extents. */
#include "ir/symbolic.h"

#include <string.h>

#include "ir/length.h"
#include "ir/lower.h"
#include "ir/operator.h"

enum { MOST_VISITS = 512 /* of nodes, which also bounds the recursion */ };

typedef struct {
    Context *context;
    int visits;
} Evaluation;

static const Extent *evaluate(Evaluation *evaluation, const Node *node);

/* Each of these takes the operands' elements, and gives false if the result depends on what the lengths are. */
static bool add(const Extent *in, Extent *out) {
    *out = extent_sum(in[0], in[1], 1);
    return true;
}

static bool subtract(const Extent *in, Extent *out) {
    *out = extent_sum(in[0], in[1], -1);
    return true;
}

static bool negate(const Extent *in, Extent *out) {
    return subtract((Extent[]){{0}, in[0]}, out);
}

static bool multiply(const Extent *in, Extent *out) {
    bool is_first_fixed = extent_is_fixed(&in[0]);
    *out = extent_sum((Extent){0}, in[is_first_fixed], in[!is_first_fixed].constant);
    return is_first_fixed || extent_is_fixed(&in[1]);
}

static bool divide_floor(const Extent *in, Extent *out) {
    *out = in[0];
    return extent_is_fixed(&in[1]) && in[1].constant > 0 && extent_divide_down(out, in[1].constant);
}

/* It rounds toward zero, which is down unless the dividend is negative. */
static bool divide(const Extent *in, Extent *out) {
    Extent exact = in[0];
    return divide_floor(in, out) && (extent_least(in) >= 0 || extent_divide(&exact, in[1].constant));
}

static bool is_less(const Extent *in, Extent *out) {
    Extent difference = extent_sum(in[0], in[1], -1);
    *out = (Extent){extent_most(&difference) < 0};
    return out->constant || extent_least(&difference) >= 0;
}

static bool is_greater(const Extent *in, Extent *out) {
    return is_less((Extent[]){in[1], in[0]}, out);
}

static bool is_equal(const Extent *in, Extent *out) {
    Extent difference = extent_sum(in[0], in[1], -1);
    *out = (Extent){extent_equal(&in[0], &in[1])};
    return out->constant || extent_most(&difference) < 0 || extent_least(&difference) > 0;
}

static bool take_minimum(const Extent *in, Extent *out) {
    Extent difference = extent_sum(in[0], in[1], -1);
    *out = in[extent_most(&difference) > 0];
    return extent_most(&difference) <= 0 || extent_least(&difference) >= 0;
}

static bool take_maximum(const Extent *in, Extent *out) {
    Extent least;
    bool is_known = take_minimum(in, &least);
    *out = extent_sum(extent_sum(in[0], in[1], 1), least, -1);
    return is_known;
}

static bool choose(const Extent *in, Extent *out) {
    *out = in[in[0].constant ? 1 : 2];
    return true; /* a bool is always fixed */
}

static bool keep(const Extent *in, Extent *out) {
    *out = in[0];
    return true;
}

static bool take_absolute(const Extent *in, Extent *out) {
    return keep(in, out) && extent_least(in) >= 0;
}

static const struct {
    const char *name;
    bool (*apply)(const Extent *in, Extent *out);
} elementwise[] = {
    {"add", add},        {"subtract", subtract},         {"negative", negate},      {"multiply", multiply},
    {"divide", divide},  {"floor_divide", divide_floor}, {"less", is_less},         {"greater", is_greater},
    {"equal", is_equal}, {"minimum", take_minimum},      {"maximum", take_maximum}, {"where", choose},
    {"cast", keep},      {"abs", take_absolute},
};

static const char *const movers[] = {"reshape",       "squeeze",      "expand_dims", "concatenate", "stack",
                                     "strided_slice", "broadcast_to", "transpose",   "copy",        "take"};

static const Extent *evaluate_elementwise(Evaluation *evaluation, const Node *node,
                                          bool (*apply)(const Extent *, Extent *)) {
    int64_t count = type_elements(&node->type);
    const Extent *operands[3];
    for (int i = 0; i < node->operand_count; i++) {
        int64_t own = type_elements(&node->operands[i]->type);
        operands[i] = own == 1 || own == count ? evaluate(evaluation, node->operands[i]) : NULL;
        if (!operands[i]) return NULL;
    }
    Extent *result = NEW_ARRAY(evaluation->context, Extent, count);
    for (int64_t element = 0; element < count; element++) {
        Extent in[3];
        for (int i = 0; i < node->operand_count; i++) {
            in[i] = operands[i][type_elements(&node->operands[i]->type) == 1 ? 0 : element];
            if (apply != choose && !extent_is_small(&in[i])) return NULL;
        }
        if (!apply(in, &result[element]) || (apply != choose && !extent_is_small(&result[element]))) return NULL;
    }
    return apply == keep && node->type.dtype == DTYPE_BOOL && node->operands[0]->type.dtype != DTYPE_BOOL ? NULL
                                                                                                          : result;
}

static const Extent *evaluate_mover(Evaluation *evaluation, const Node *node) {
    Context *context = evaluation->context;
    Builder builder = {.context = context, .node = node, .evaluate_all = true};
    Primitive **operands = NEW_ARRAY(context, Primitive *, node->operand_count);
    Extent *table = NULL;
    int count = 0;
    for (int i = 0; i < node->operand_count; i++) {
        const Node *operand = node->operands[i];
        bool is_index = i == 1 && strcmp(node->op->name, "take") == 0;
        const Tensor *numbers = is_index ? evaluate_node(context, operand) : NULL;
        const Extent *symbols = is_index ? NULL : evaluate(evaluation, operand);
        if (symbols) {
            int64_t places[MOST_SYMBOLS];
            for (int element = 0; element < type_elements(&operand->type); element++) {
                places[element] = count;
                APPEND(context, table, count, symbols[element]);
            }
            numbers =
                tensor_of_integers(context, type_make(DTYPE_INT32, operand->type.rank, operand->type.shape), places);
        }
        if (!numbers) return NULL;
        operands[i] = build_constant(&builder, numbers);
    }
    const Tensor *moved = node->op->lower(&builder, node, operands)->constant;
    Extent *result = NEW_ARRAY(context, Extent, type_elements(&node->type));
    for (int element = 0; table && element < type_elements(&node->type); element++)
        result[element] = table[tensor_integer(moved, element)];
    return result;
}

/* Of all the elements, as exporters count those of some axes. */
static const Extent *evaluate_product(Evaluation *evaluation, const Node *node) {
    const Extent *factors = type_elements(&node->type) == 1 ? evaluate(evaluation, node->operands[0]) : NULL;
    Extent product = {1};
    for (int i = 0; factors && i < type_elements(&node->operands[0]->type); i++)
        if (!extent_is_small(&factors[i]) || !multiply((Extent[]){product, factors[i]}, &product) ||
            !extent_is_small(&product))
            return NULL;
    return factors ? arena_copy(evaluation->context, &product, sizeof product) : NULL;
}

static const Extent *evaluate_constant(Context *context, const Node *node) {
    const Tensor *value = evaluate_node(context, node);
    Extent *result = value ? NEW_ARRAY(context, Extent, type_elements(&node->type)) : NULL;
    for (int i = 0; result && i < type_elements(&node->type); i++) result[i].constant = tensor_integer(value, i);
    return result;
}

static const Extent *evaluate(Evaluation *evaluation, const Node *node) {
    Dtype dtype = node->type.dtype;
    bool holds_symbols = dtype == DTYPE_INT64 || dtype == DTYPE_INT32 || dtype == DTYPE_BOOL;
    if (!holds_symbols || node->extents || type_elements(&node->type) > MOST_SYMBOLS) return NULL;
    if (node->from_constants) return evaluate_constant(evaluation->context, node);
    if (node->kind != NODE_CALL || ++evaluation->visits > MOST_VISITS) return NULL;
    if (node_marker(node) == MARKER_ENTER) return evaluate(evaluation, node->operands[1]);
    if (strcmp(node->op->name, "length.of") == 0) {
        Type type = node_type(node->operands[0]);
        Extent size = type_size(&type, (int)attribute_integer(node, "axis"));
        return arena_copy(evaluation->context, &size, sizeof size);
    }
    if (node_calls(node, "prod")) return evaluate_product(evaluation, node);
    for (int i = 0; i < COUNT(elementwise); i++)
        if (strcmp(node->op->name, elementwise[i].name) == 0)
            return evaluate_elementwise(evaluation, node, elementwise[i].apply);
    for (int i = 0; i < COUNT(movers); i++)
        if (strcmp(node->op->name, movers[i]) == 0) return evaluate_mover(evaluation, node);
    return NULL;
}

const Extent *node_symbols(Context *context, const Node *node) {
    Evaluation evaluation = {context_child(context)};
    const Extent *symbols = evaluate(&evaluation, node);
    if (symbols) symbols = arena_copy(context, symbols, (size_t)type_elements(&node->type) * sizeof *symbols);
    context_destroy(evaluation.context);
    return symbols;
}
