/* import_lengths.c - reshape, broadcast, slice, pad and loop by sizes that may hold run-time lengths. */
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

Sizes import_sizes(Importer *importer, const Node *x) {
    Extent *sizes = NEW_ARRAY(importer->context, Extent, x->type.rank + 1);
    for (int axis = 0; axis < x->type.rank; axis++) sizes[axis] = import_size_of(x, axis);
    return (Sizes){sizes, x->type.rank};
}

static Node *length_node(Importer *importer, const Length *length) {
    const Graph *graph = importer->graph;
    for (int i = 0; i < graph->input_count; i++)
        for (int axis = 0; graph->inputs[i]->extents && axis < graph->inputs[i]->type.rank; axis++)
            if (extent_as_length(graph->inputs[i]->extents->of[axis]) == length)
                return import_call(importer, "length.of", &graph->inputs[i], 1, WITH({"axis", INTEGER(axis)}));
    return import_error(importer, "the length '%s' must be a dimension of an input by itself", length->name);
}

static Node *add_multiple(Importer *importer, Node *sum, Node *term, int64_t factor) {
    if (factor != 1) term = import_with_number(importer, "multiply", term, (double)factor);
    return sum ? import_binary(importer, "add", sum, term) : term;
}

Node *import_extent(Importer *importer, Extent extent) {
    if (extent_is_fixed(&extent)) return import_number(importer, DTYPE_INT64, (double)extent.constant);
    if (!extent_is_small(&extent))
        return import_unsupported(importer, "a size past 2^30, or one that divides a run-time length in two ways");
    Node *sum = extent.constant ? import_number(importer, DTYPE_INT64, (double)extent.constant) : NULL;
    for (int place = 0; place < MOST_LENGTHS; place++) {
        if (!extent.lengths[place]) continue;
        Share share = extent.shares[place];
        Node *term = length_node(importer, extent.lengths[place]);
        if (share.factor && !(sum = add_multiple(importer, sum, term, share.factor))) return NULL;
        if (!share.quotients) continue;
        if (share.offset) term = import_with_number(importer, "add", term, (double)share.offset);
        term = import_with_number(importer, "floor_divide", term, (double)share.divisor);
        if (!(sum = add_multiple(importer, sum, term, share.quotients))) return NULL;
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

static Node *slice_backwards(Importer *importer, const char *op, Node *x, int axis, Extent start, Extent end,
                             int64_t step) {
    int64_t most = x->type.shape[axis];
    if (step != -1 || !extent_is_fixed(&start) || !extent_is_fixed(&end) ||
        (start.constant != -1 && start.constant < most - 1) || end.constant >= -most)
        return import_refuse_lengths(importer, op, "that runs backwards over a part of");
    return import_call(importer, "reverse", OPERANDS(x), WITH({"axis", INTEGER(axis)}));
}

/* The source formats cut a slice short where the tensor ends. Here the size of the result must follow from the lengths
 * alone, so such a call fails instead: with a bad length if that size is negative, and else with a bad index. */
Node *import_slice_between(Importer *importer, const char *op, Node *x, int axis, Extent start, Extent end,
                           int64_t step) {
    if (step < 1) return slice_backwards(importer, op, x, axis, start, end, step);
    Extent size = import_size_of(x, axis);
    step = minimum(step, x->type.shape[axis]);
    bool ends_as_given = extent_is_fixed(&end); /* a computed end would count from the back if it were negative */
    start = position_in(size, start);
    end = position_in(size, end);
    Extent span = extent_sum(end, start, -1), spare = extent_sum(size, end, -1), from_end = extent_sum(start, size, -1);
    Extent count = extent_sum(span, (Extent){step - 1}, 1);
    if (!extent_is_small(&count) || !extent_divide_down(&count, step))
        return import_refuse_lengths(importer, op, "whose size does not follow simply from");
    if (extent_most(&count) < (extent_is_fixed(&count) ? 1 : LEAST_BOUND))
        return import_refuse_lengths(importer, op, "that leaves at most one element of");
    if (extent_least(&end) < 0 && step > 1 && !ends_as_given)
        return import_refuse_lengths(importer, op, "in steps other than 1, up to an end that may be negative, with");
    if (extent_is_fixed(&size) && extent_is_fixed(&start) && extent_is_fixed(&end))
        return import_slice(importer, x, axis, start.constant, count.constant, step);
    if (extent_equal(&count, &size) && extent_equal(&start, &(Extent){0})) return x;
    bool gathers = importer->gathers && start.constant && step == 1;
    if (extent_is_fixed(&start) && extent_least(&spare) >= 0 && !extent_is_fixed(&count) && !gathers)
        return import_call(importer, "length.limit", OPERANDS(x, import_extent(importer, count)),
                           WITH({"axis", INTEGER(axis)}, {"start", INTEGER(start.constant)}, {"step", INTEGER(step)}));
    if (extent_least(&start) < 0 && (extent_most(&from_end) >= 0 || extent_least(&spare) < 0))
        return import_refuse_lengths(importer, op, "from a start that may be negative, along");
    if (step > 1) return import_refuse_lengths(importer, op, "in steps other than 1, from or up to");
    return import_take_checked(
        importer, x, import_count_from(importer, extent_least(&start) < 0 ? from_end : start, count, DTYPE_INT32),
        axis);
}

/* The total is what the last window overhangs by, and so depends on the length. The axis gets the most that either side
 * can need, and is then taken from where this call's padding starts. */
Node *import_pad_to_same(Importer *importer, Node *x, int axis, SamePadding same) {
    if (!x) return NULL;
    Extent size = import_size_of(x, axis), windows = extent_sum(size, (Extent){same.stride - 1}, 1);
    if (!extent_divide_down(&windows, same.stride))
        return import_unsupported(importer, "a stride along a sum of run-time lengths");
    Extent reach = extent_sum((Extent){same.span - same.stride}, windows, same.stride);
    int64_t odd = same.leads_with_more, most = (same.span - 1 + odd) / 2;
    if ((maximum(same.span - same.stride, 0) + odd) / 2 == most)
        return import_pad(importer, x, axis, most, same.span - 1 - most, same.value);

    Node *total = import_extent(importer, reach);
    total = import_binary(importer, "subtract", total, import_extent(importer, size));
    total = import_with_number(importer, "maximum", import_cast(importer, total, DTYPE_INT32), 0);
    Node *before = import_with_number(importer, "divide", import_with_number(importer, "add", total, (double)odd), 2);
    reach.constant += maximum(same.stride - same.span, 0); /* no further window fits, and it is never negative */
    Node *places =
        import_binary(importer, "subtract", import_count_from(importer, (Extent){most}, reach, DTYPE_INT32), before);
    x = import_pad(importer, x, axis, most, maximum(same.span, same.stride) - 1, same.value);
    return import_take_checked(importer, x, places, axis);
}

/* Stored policies name the calls of these two by their order, so that must stay as it is. */
bool import_row_loop(Importer *importer, const Node *x, Type result, Node **carried, int count, RowLoop *loop) {
    loop->steps = import_axis_size(importer, x, 0);
    loop->last = import_with_number(importer, "subtract", loop->steps, 1);
    int64_t room[MAX_RANK + 1] = {x->type.shape[0]};
    for (int axis = 0; axis < result.rank; axis++) room[axis + 1] = result.shape[axis];
    Node *zeros = import_filled(importer, result.dtype, 0, result.rank + 1, room);
    loop->begin = import_while_loop(importer, import_with_number(importer, "greater", loop->steps, 0));
    if (!loop->begin) return false;
    for (int i = 0; i < count; i++) carried[i] = import_binary(importer, "loop.carried", loop->begin, carried[i]);
    loop->rows = import_binary(importer, "loop.carried", loop->begin, zeros);
    loop->turn = import_binary(importer, "loop.carried", loop->begin, import_number(importer, DTYPE_INT32, 0));
    loop->time = loop->is_backward ? import_binary(importer, "subtract", loop->last, loop->turn) : loop->turn;
    return loop->rows && loop->time;
}

Node *import_row_loop_end(Importer *importer, const RowLoop *loop, Node *result, Node *const *carried, Node **values,
                          int count) {
    enum { ROWS, GOES_ON, TURN, OWN_COUNT };
    Type row = loop->rows->type;
    row.shape[0] = 1;
    result = import_reshape(importer, result, row.rank, row.shape);
    Node *places = import_broadcast(importer, loop->time, row.rank, row.shape);
    Node **nexts = NEW_ARRAY(importer->context, Node *, count + OWN_COUNT), **own = nexts + count;
    for (int i = 0; i < count; i++) nexts[i] = import_binary(importer, "loop.next", carried[i], values[i]);
    own[ROWS] = import_binary(importer, "loop.next", loop->rows,
                              import_call(importer, "scatter_elements", OPERANDS(loop->rows, places, result), NULL));
    own[GOES_ON] =
        import_binary(importer, "loop.next", loop->begin, import_binary(importer, "less", loop->turn, loop->last));
    own[TURN] = import_binary(importer, "loop.next", loop->turn, import_with_number(importer, "add", loop->turn, 1));
    Node *end = import_loop_end(importer, nexts, count + OWN_COUNT);
    for (int i = 0; i < count; i++) values[i] = import_binary(importer, "loop.result", end, nexts[i]);
    return import_binary(importer, "length.limit", import_binary(importer, "loop.result", end, own[ROWS]), loop->steps);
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
