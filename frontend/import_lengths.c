/* import_lengths.c - reshape, broadcast and slice by sizes that may hold run-time lengths. */
#include "frontend/import_lengths.h"

#include "ir/length.h"
#include "ir/symbolic.h"
#include "support/integer.h"

Node *import_refuse_lengths(Importer *importer, const char *op, const char *form) {
    return import_unsupported(importer, "%s %s a run-time length", op, form);
}

Extent import_size_of(const Node *x, int axis) {
    Type type = node_type(x);
    return type_size(&type, axis);
}

static Node *length_node(Importer *importer, const Length *length) {
    const Graph *graph = importer->graph;
    for (int i = 0; i < graph->input_count; i++)
        for (int axis = 0; graph->inputs[i]->extents && axis < graph->inputs[i]->type.rank; axis++)
            if (extent_as_length(graph->inputs[i]->extents->of[axis]) == length)
                return import_call(importer, "length.of", &graph->inputs[i], 1, WITH({"axis", INTEGER(axis)}));
    return import_error(importer, "the length '%s' must be a dimension of an input by itself", length->name);
}

Node *import_extent(Importer *importer, Extent extent) {
    Node *sum = extent.constant || extent_is_fixed(&extent)
                    ? import_number(importer, DTYPE_INT64, (double)extent.constant)
                    : NULL;
    for (int place = 0; place < MOST_LENGTHS; place++) {
        if (!extent.factors[place]) continue;
        Node *term = length_node(importer, extent.lengths[place]);
        if (extent.factors[place] != 1)
            term = import_with_number(importer, "multiply", term, (double)extent.factors[place]);
        sum = sum ? import_binary(importer, "add", sum, term) : term;
        if (!sum) return NULL;
    }
    return sum;
}

Node *import_sizes_of(Importer *importer, const Node *x, int first, int end) {
    Node *parts[MAX_RANK];
    for (int axis = first; axis < end; axis++)
        parts[axis - first] = import_reshape(importer, import_extent(importer, import_size_of(x, axis)), EXTENTS(1));
    return import_concatenate(importer, parts, end - first, 0);
}

static Node *limit(Importer *importer, Node *x, int axis, Extent extent) {
    if (!x) return NULL;
    Extent size = import_size_of(x, axis);
    if (extent_equal(&size, &extent)) return x;
    return import_call(importer, "length.limit", OPERANDS(x, import_extent(importer, extent)),
                       WITH({"axis", INTEGER(axis)}));
}

Node *import_count_from(Importer *importer, Extent start, Extent count, Dtype dtype) {
    Node *bounds[] = {import_number(importer, dtype, 0), NULL, NULL};
    bounds[1] = import_number(importer, dtype, (double)extent_most(&count));
    bounds[2] = import_number(importer, dtype, 1);
    Node *numbers = import_call(importer, "arange", bounds, COUNT(bounds), WITH({"dtype", STRING(dtypes[dtype].name)}));
    numbers = limit(importer, numbers, 0, count);
    if (extent_equal(&start, &(Extent){0})) return numbers;
    return import_binary(importer, "add", numbers, import_cast(importer, import_extent(importer, start), dtype));
}

bool import_axis_varies(const Node *x, int axis) {
    return x->extents && x->extents->of[axis];
}

Node *import_axis_size(Importer *importer, const Node *x, int axis) {
    if (!import_axis_varies(x, axis)) return import_number(importer, DTYPE_INT32, (double)x->type.shape[axis]);
    return import_cast(importer, import_extent(importer, import_size_of(x, axis)), DTYPE_INT32);
}

Node *import_axis_positions(Importer *importer, const Node *x, int axis, int later_axes) {
    return limit(importer, import_count_up(importer, x->type.shape[axis], DTYPE_INT32, later_axes), 0,
                 import_size_of(x, axis));
}

/* The shape is first taken at the bounds, and the extents that then follow must be those that were asked for. */
Node *import_reshape_to(Importer *importer, const char *op, Node *x, Sizes sizes, bool zero_copies) {
    Extent wanted[MAX_SOURCE_RANK];
    int64_t shape[MAX_SOURCE_RANK] = {0}, known = 1;
    int inferred = -1;
    for (int i = 0; i < sizes.count; i++) {
        bool copies = extent_equal(&sizes.items[i], &(Extent){0}) && i < x->type.rank && zero_copies;
        wanted[i] = copies ? import_size_of(x, i) : sizes.items[i];
        shape[i] = extent_most(&wanted[i]);
        if (extent_equal(&wanted[i], &(Extent){-1}) && inferred < 0)
            inferred = i;
        else if (shape[i] < 1 || __builtin_mul_overflow(known, shape[i], &known))
            return import_error(importer, "cannot reshape to an extent of %s",
                                extent_text(importer->context, &wanted[i]));
    }
    if (inferred >= 0) shape[inferred] = maximum(type_elements(&x->type) / known, 1);
    Node *y = import_reshape(importer, x, sizes.count, shape);
    for (int i = 0; y && i < sizes.count; i++) {
        Extent size = import_size_of(y, i);
        if (i != inferred && !extent_equal(&size, &wanted[i]))
            return import_refuse_lengths(importer, op, "that rearranges");
    }
    return y;
}

Node *import_expand(Importer *importer, const char *op, Node *x, Sizes sizes) {
    if (!x) return NULL;
    int rank = (int)maximum(sizes.count, x->type.rank);
    Extent wanted[MAX_SOURCE_RANK], one = {1};
    int64_t shape[MAX_SOURCE_RANK] = {0};
    for (int place = 1; place <= rank; place++) {
        Extent own = place <= x->type.rank ? import_size_of(x, x->type.rank - place) : one;
        Extent given = place <= sizes.count ? sizes.items[sizes.count - place] : one;
        if (!extent_equal(&own, &one) && !extent_equal(&given, &one) && !extent_equal(&own, &given))
            return import_refuse_lengths(importer, op, "to a shape that differs from its input's in");
        wanted[rank - place] = extent_equal(&given, &one) ? own : given;
        shape[rank - place] = extent_most(&wanted[rank - place]);
    }
    x = import_broadcast(importer, x, rank, shape);
    for (int axis = 0; axis < rank; axis++) x = limit(importer, x, axis, wanted[axis]);
    return x;
}

Node *import_take_checked(Importer *importer, Node *x, Node *indices, int axis) {
    return import_call(importer, "length.take", OPERANDS(x, indices), WITH({"axis", INTEGER(axis)}));
}

/* A negative position counts from the end, and one that no length reaches is the end. */
static Extent position_in(Extent size, Extent position) {
    if (!extent_is_fixed(&position)) return position;
    if (position.constant <= -extent_most(&size)) return (Extent){0};
    if (position.constant >= extent_most(&size)) return size;
    return position.constant < 0 ? extent_sum(size, position, 1) : position;
}

/* The source formats cut a slice short where the tensor ends. Here the size of the result must follow from the lengths
 * alone, so such a call fails with a bad index instead. */
Node *import_slice_between(Importer *importer, const char *op, Node *x, int axis, Extent start, Extent end) {
    Extent size = import_size_of(x, axis);
    start = position_in(size, start);
    end = position_in(size, end);
    Extent count = extent_sum(end, start, -1), spare = extent_sum(size, end, -1),
           from_end = extent_sum(start, size, -1);
    if (extent_least(&count) < 0 || extent_most(&count) < 1)
        return import_refuse_lengths(importer, op, "that may be less than empty, along");
    if (extent_is_fixed(&size) && extent_is_fixed(&start) && extent_is_fixed(&end))
        return import_slice(importer, x, axis, start.constant, count.constant, 1);
    if (extent_equal(&start, &(Extent){0}) && extent_least(&spare) >= 0 && !extent_is_fixed(&count))
        return limit(importer, x, axis, count);
    if (extent_least(&start) < 0 && (extent_most(&from_end) >= 0 || extent_least(&spare) < 0))
        return import_refuse_lengths(importer, op, "from a start that may be negative, along");
    return import_take_checked(
        importer, x, import_count_from(importer, extent_least(&start) < 0 ? from_end : start, count, DTYPE_INT32),
        axis);
}

Node *import_settle_symbols(Importer *importer, Node *node) {
    const Extent *symbols = node && !node->from_constants ? node_symbols(importer->context, node) : NULL;
    int64_t numbers[MOST_SYMBOLS];
    for (int i = 0; symbols && i < type_elements(&node->type); i++) {
        if (!extent_is_fixed(&symbols[i])) return node;
        numbers[i] = symbols[i].constant;
    }
    return symbols ? import_constant(importer, tensor_of_integers(importer->context, node->type, numbers)) : node;
}
