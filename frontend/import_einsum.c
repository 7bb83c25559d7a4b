/* import_einsum.c - Einstein's notation, as transposes, sums and matrix products.
 * Each axis has a label. Operands are multiplied two at a time, and a label is summed over as soon as neither the
 * result nor another operand has it. */
#include "frontend/import.h"

#include <string.h>

#include "support/integer.h"

/* The axes under an ellipsis are labelled by their distance from its end, so that they broadcast. Letters follow, in
 * the order that a result without an arrow gives them. */
enum { FIRST_LETTER = MAX_SOURCE_RANK, LETTERS = 26, LABEL_COUNT = FIRST_LETTER + 2 * LETTERS, MOST_OPERANDS = 32 };

typedef uint64_t LabelSet;

typedef struct {
    Node *node;
    int rank;
    int labels[LABEL_COUNT]; /* a product of two operands may have more axes than a tensor */
} Factor;

typedef struct {
    Importer *importer;
    int64_t extents[LABEL_COUNT]; /* 0 for a label that is not used */
    Factor factors[MOST_OPERANDS], result;
    int count;
} Equation;

static LabelSet only(int label) {
    return (LabelSet)1 << label;
}

static LabelSet labels_of(const Factor *factor) {
    LabelSet set = 0;
    for (int i = 0; i < factor->rank; i++) set |= only(factor->labels[i]);
    return set;
}

static double size_of(const Equation *equation, LabelSet set) {
    double size = 1;
    for (int label = 0; label < LABEL_COUNT; label++)
        if (set & only(label)) size *= (double)equation->extents[label];
    return size;
}

static int letter_label(char letter) {
    if (letter >= 'A' && letter <= 'Z') return FIRST_LETTER + letter - 'A';
    return letter >= 'a' && letter <= 'z' ? FIRST_LETTER + LETTERS + letter - 'a' : -1;
}

/* Reads the labels in so many characters. An ellipsis stands for `hidden` axes. */
static bool read_labels(const char *text, size_t length, int hidden, Factor *factor) {
    bool had_ellipsis = false;
    for (size_t i = 0; i < length; i++) {
        if (strncmp(text + i, "...", 3) == 0 && !had_ellipsis) {
            for (int left = hidden; left > 0; left--) factor->labels[factor->rank++] = FIRST_LETTER - left;
            had_ellipsis = true;
            i += 2;
        } else {
            factor->labels[factor->rank++] = letter_label(text[i]);
            if (letter_label(text[i]) < 0) return false;
        }
        if (factor->rank > MAX_SOURCE_RANK) return false;
    }
    return true;
}

static bool read_operand(Equation *equation, const char *text, size_t length, Factor *factor) {
    const Type *type = &factor->node->type;
    int hidden = (int)clamp(type->rank + 3 - (int64_t)length, 0, MAX_SOURCE_RANK);
    if (!read_labels(text, length, hidden, factor) || factor->rank != type->rank) return false;
    for (int axis = 0; axis < type->rank; axis++) {
        int64_t *extent = &equation->extents[factor->labels[axis]];
        if (*extent > 1 && type->shape[axis] > 1 && *extent != type->shape[axis]) return false;
        *extent = maximum(*extent, type->shape[axis]);
    }
    return true;
}

/* Without an arrow, the result has the ellipsis and the letters that occur once. */
static bool read_result(Equation *equation, const char *text) {
    int uses[LABEL_COUNT] = {0}, hidden = 0;
    for (const Factor *factor = equation->factors; factor < equation->factors + equation->count; factor++)
        for (int i = 0; i < factor->rank; i++) uses[factor->labels[i]]++;
    for (int label = 0; label < FIRST_LETTER; label++) hidden += uses[label] > 0;
    Factor *result = &equation->result;
    for (int label = 0; !*text && label < LABEL_COUNT; label++)
        if (label < FIRST_LETTER ? uses[label] : uses[label] == 1) result->labels[result->rank++] = label;
    if (*text && (strncmp(text, "->", 2) != 0 || !read_labels(text + 2, strlen(text + 2), hidden, result)))
        return false;
    for (int i = 0; i < result->rank; i++) {
        if (!uses[result->labels[i]]) return false;
        uses[result->labels[i]] = 0;
    }
    return result->rank <= MAX_SOURCE_RANK;
}

static bool read_equation(Equation *equation, const char *given) {
    char *text = arena_allocate(equation->importer->context, strlen(given) + 1, 1), *end = text;
    for (; *given; given++)
        if (*given != ' ') *end++ = *given;
    for (int i = 0; i < equation->count; i++) {
        size_t length = strcspn(text, ",-");
        if (!read_operand(equation, text, length, &equation->factors[i])) return false;
        text += length;
        if (i + 1 < equation->count && *text++ != ',') return false;
    }
    return read_result(equation, text);
}

static int axis_of(const Factor *factor, int label) {
    int axis = 0;
    while (axis < factor->rank && factor->labels[axis] != label) axis++;
    return axis;
}

static void drop_axis(Factor *factor, int axis) {
    memmove(factor->labels + axis, factor->labels + axis + 1, (size_t)(--factor->rank - axis) * sizeof *factor->labels);
}

/* Gives the node one axis for each label. */
static Node *shaped(const Equation *equation, const Factor *factor) {
    if (factor->rank > MAX_SOURCE_RANK)
        return import_unsupported(equation->importer, "Einsum with a product of rank %d", factor->rank);
    int64_t shape[MAX_SOURCE_RANK];
    for (int i = 0; i < factor->rank; i++) shape[i] = equation->extents[factor->labels[i]];
    return import_reshape(equation->importer, factor->node, factor->rank, shape);
}

/* With two equal axes made neighbours and then one, their diagonal is a slice. */
static void take_diagonal(const Equation *equation, Factor *factor, int first, int second) {
    int64_t extent = equation->extents[factor->labels[first]];
    Node *x = import_move_axis(equation->importer, factor->node, second, first + 1);
    drop_axis(factor, second);
    int64_t shape[MAX_SOURCE_RANK];
    for (int i = 0; i < factor->rank; i++) shape[i] = equation->extents[factor->labels[i]] * (i == first ? extent : 1);
    x = import_reshape(equation->importer, x, factor->rank, shape);
    factor->node = import_slice(equation->importer, x, first, 0, extent, extent + 1);
}

/* Leaves no label twice, and no axis that is only broadcast. */
static void tidy(const Equation *equation, Factor *factor) {
    const Type *type = &factor->node->type;
    for (int axis = type->rank - 1; axis >= 0; axis--)
        if (type->shape[axis] != equation->extents[factor->labels[axis]]) drop_axis(factor, axis);
    factor->node = shaped(equation, factor);
    for (int axis = factor->rank - 1; axis > 0; axis--) {
        int first = axis_of(factor, factor->labels[axis]);
        if (first < axis) take_diagonal(equation, factor, first, axis);
    }
}

static void sum_all_but(const Equation *equation, Factor *factor, LabelSet kept) {
    Importer *importer = equation->importer;
    int64_t axes[MAX_SOURCE_RANK];
    int count = 0;
    for (int axis = factor->rank - 1; axis >= 0; axis--) {
        if (kept & only(factor->labels[axis])) continue;
        axes[count++] = axis;
        drop_axis(factor, axis);
    }
    if (count)
        factor->node = import_call(importer, "sum", OPERANDS(factor->node),
                                   WITH({"axis", literal_integers(importer->context, axes, count)}));
}

/* Appends those of a factor's labels that are in the set, in the factor's order. */
static void append_labels(Factor *to, const Factor *from, LabelSet set) {
    for (int i = 0; i < from->rank; i++)
        if (set & only(from->labels[i])) to->labels[to->rank++] = from->labels[i];
}

static Node *in_order(const Equation *equation, const Factor *factor, const Factor *order) {
    int64_t axes[MAX_RANK] = {0};
    for (int i = 0; i < order->rank; i++) axes[i] = axis_of(factor, order->labels[i]);
    return import_transpose(equation->importer, factor->node, axes);
}

/* As (batch, its own labels, summed). `lead` says in which order the batch and the summed labels come. */
static Node *as_matrices(const Equation *equation, const Factor *factor, const Factor *lead, LabelSet batch,
                         LabelSet summed) {
    Factor order = {0};
    append_labels(&order, lead, batch);
    append_labels(&order, factor, ~(batch | summed));
    append_labels(&order, lead, summed);
    return import_reshape(equation->importer, in_order(equation, factor, &order),
                          EXTENTS((int64_t)size_of(equation, batch), -1, (int64_t)size_of(equation, summed)));
}

static Factor multiply(const Equation *equation, const Factor *a, const Factor *b, LabelSet kept) {
    Importer *importer = equation->importer;
    LabelSet shared = labels_of(a) & labels_of(b), batch = shared & kept, summed = shared & ~kept;
    Node *left = as_matrices(equation, a, a, batch, summed), *right = as_matrices(equation, b, a, batch, summed);
    Factor product = {0};
    append_labels(&product, a, batch);
    append_labels(&product, a, ~shared);
    append_labels(&product, b, ~shared);
    right = import_swap_last_axes(importer, right);
    product.node = size_of(equation, summed) == 1 ? import_binary(importer, "multiply", left, right)
                                                  : import_matmul(importer, left, right);
    product.node = shaped(equation, &product);
    return product;
}

static LabelSet labels_beside(const Equation *equation, int first, int second) {
    LabelSet set = labels_of(&equation->result);
    for (int i = 0; i < equation->count; i++)
        if (i != first && i != second) set |= labels_of(&equation->factors[i]);
    return set;
}

/* The pair that takes the fewest multiplications, but one that shares a label before one that does not. A constant goes
 * on the right, where it is packed at compile time. */
static bool multiply_cheapest_pair(Equation *equation) {
    Factor *factors = equation->factors;
    int first = 0, second = 1;
    double least = 0;
    for (int i = 0; i < equation->count; i++) {
        for (int j = i + 1; j < equation->count; j++) {
            LabelSet a = labels_of(&factors[i]), b = labels_of(&factors[j]);
            double work = size_of(equation, a | b) * (a & b ? 1 : (double)MAX_TENSOR_BYTES);
            if (least && work >= least) continue;
            least = work;
            first = i;
            second = j;
        }
    }
    bool swaps = factors[first].node->from_constants;
    factors[first] = multiply(equation, &factors[swaps ? second : first], &factors[swaps ? first : second],
                              labels_beside(equation, first, second));
    factors[second] = factors[--equation->count];
    return factors[first].node;
}

Node *import_einsum(Importer *importer, const char *text, Node *const *operands, int count) {
    if (count > MOST_OPERANDS) return import_unsupported(importer, "Einsum of more than %d inputs", MOST_OPERANDS);
    Equation *equation = NEW(importer->context, Equation);
    equation->importer = importer;
    equation->count = count;
    for (int i = 0; i < count; i++) {
        equation->factors[i].node = import_widen(importer, operands[i]); /* so that the result is rounded once */
        if (!equation->factors[i].node) return NULL;
    }
    if (!read_equation(equation, text))
        return import_error(importer, "the equation '%s' is malformed, or does not fit the inputs", text);
    for (int i = 0; i < equation->count; i++) tidy(equation, &equation->factors[i]);
    for (int i = 0; i < equation->count; i++) {
        sum_all_but(equation, &equation->factors[i], labels_beside(equation, i, i));
        if (!equation->factors[i].node) return NULL;
    }
    while (equation->count > 1)
        if (!multiply_cheapest_pair(equation)) return NULL;
    return import_cast(importer, in_order(equation, &equation->factors[0], &equation->result), operands[0]->type.dtype);
}
