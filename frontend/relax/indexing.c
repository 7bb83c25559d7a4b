/* indexing.c - Relax's slices, gathers and scatters. */
#include "frontend/relax/operator.h"

static Node *slice_axis(Importer *importer, const RelaxCall *call, Node *x, int axis, Extent begin, Extent end,
                        int64_t step) {
    if (!import_axis_varies(x, axis) && extent_is_fixed(&begin) && extent_is_fixed(&end))
        return import_call(importer, "strided_slice", OPERANDS(x),
                           WITH({"begin", LIST(INTEGER(begin.constant))}, {"end", LIST(INTEGER(end.constant))},
                                {"strides", LIST(INTEGER(step))}, {"axes", LIST(INTEGER(axis))}));
    return import_slice_between(importer, call->name, x, axis, begin, end, step);
}

/* `axes` is None for each axis in turn. */
static Node *slice(Importer *importer, const RelaxCall *call, Literal axes) {
    Node *x = call->inputs[0];
    Sizes begin = relax_sizes(call, "begin"), end = relax_sizes(call, "end");
    Literal steps;
    if (!relax_fixed_sizes(importer, call, "strides", &steps) ||
        !relax_axis_bits(importer, axes, x->type.rank, &(unsigned){0}))
        return NULL;
    int count = axes.kind == LITERAL_NONE ? x->type.rank : axes.count;
    if (begin.count != count || end.count != count || (steps.count != count && !relax_is_none(call, "strides")))
        return import_error(importer, "begin, end and strides need a number for each of %d axes", count);
    for (int i = 0, axis = 0; x && i < count; i++) {
        relax_axis(importer, axes.count ? axes.items[i].integer : i, x->type.rank, &axis);
        x = slice_axis(importer, call, x, axis, begin.items[i], end.items[i], steps.count ? steps.items[i].integer : 1);
    }
    return x;
}

static Node *read_strided_slice(Importer *importer, RelaxCall *call) {
    return slice(importer, call, relax_literal(call, "axes"));
}

static Node *read_dynamic_slice(Importer *importer, RelaxCall *call) {
    return slice(importer, call, LITERAL(NONE));
}

static Node *read_slice_scatter(Importer *importer, RelaxCall *call) {
    Node *x = call->inputs[0], *part = call->inputs[1];
    int axis;
    if (!relax_axis(importer, relax_integer(call, "axis"), x->type.rank, &axis)) return NULL;
    Node *places = import_count_up(importer, x->type.shape[axis], DTYPE_INT32, x->type.rank - 1 - axis);
    if (!places) return NULL;
    places = slice_axis(importer, call, places, 0, (Extent){relax_integer(call, "start")},
                        (Extent){relax_integer(call, "end")}, relax_integer(call, "step"));
    places = import_broadcast(importer, places, part->type.rank, part->type.shape);
    return import_call(importer, "scatter_elements", OPERANDS(x, places, part), WITH({"axis", INTEGER(axis)}));
}

static Node *take(Importer *importer, Node *x, Node *indices, int axis) {
    if (import_axis_varies(x, axis)) return import_take_checked(importer, x, indices, axis);
    return import_call(importer, "take", OPERANDS(x, indices), WITH({"axis", INTEGER(axis)}, {"mode", STRING("fast")}));
}

static Node *read_take(Importer *importer, RelaxCall *call) {
    int axis;
    if (relax_is_none(call, "axis") || !relax_string_is(call, "mode", "fast")) return relax_same(importer, call);
    return relax_axis(importer, relax_integer(call, "axis"), call->inputs[0]->type.rank, &axis)
               ? take(importer, call->inputs[0], call->inputs[1], axis)
               : NULL;
}

/* Relax has the coordinates along the last axis of the indices, and Relay along the first. */
static Node *read_with_coordinates(Importer *importer, RelaxCall *call) {
    if (call->inputs[1]->type.rank)
        call->inputs[1] = import_move_axis(importer, call->inputs[1], call->inputs[1]->type.rank - 1, 0);
    return call->input_count == 2 ? relax_same(importer, call)
                                  : relax_forward(importer, call, WITH({"mode", relax_literal(call, "reduction")}));
}

/* NumPy's indexing by several tensors, which are broadcast together. They are replaced by what they then are. */
static Node *stack_coordinates(Importer *importer, const RelaxCall *call, Node **indices, int count) {
    if (count > call->inputs[0]->type.rank) return import_error(importer, "there are more indices than axes");
    for (int i = 1; i < count; i++)
        indices[0] = import_expand(importer, call->name, indices[0], import_sizes(importer, indices[i]));
    for (int i = 0; i < count; i++) {
        if (!indices[0]) return NULL;
        indices[i] = import_expand(importer, call->name, indices[i], import_sizes(importer, indices[0]));
        indices[i] = import_cast(importer, indices[i], DTYPE_INT64);
    }
    return import_call(importer, "stack", indices, count, NULL);
}

/* Whether each index tensor varies only along later axes of the result than those before it, as a row's and a column's
 * numbers do. `shape` receives the extents that they broadcast to, from the last. */
static bool indices_form_grid(Node *const *indices, int count, int64_t *shape, int *rank) {
    for (int i = 0, earlier = MAX_SOURCE_RANK; i < count; i++) {
        const Type *type = &indices[i]->type;
        for (; *rank < type->rank; ++*rank) shape[*rank] = 1;
        for (int place = type->rank - 1; place >= 0; place--) {
            if (type->shape[type->rank - 1 - place] == 1) continue;
            if (place >= earlier) return false;
            shape[earlier = place] = type->shape[type->rank - 1 - place];
        }
    }
    return true;
}

/* A grid is taken one axis at a time, which needs no table of coordinates and can follow run-time lengths. */
static Node *read_index_tensor(Importer *importer, RelaxCall *call) {
    Node *x = call->inputs[0], **indices = call->inputs + 1;
    int count = call->input_count - 1, grid_rank = 0, rank = 0;
    int64_t grid[MAX_SOURCE_RANK], shape[2 * MAX_SOURCE_RANK] = {0};
    if (count == 1 && x->type.rank) return take(importer, x, indices[0], 0);
    if (count > x->type.rank || !indices_form_grid(indices, count, grid, &grid_rank))
        return import_binary(importer, "gather_nd", x, stack_coordinates(importer, call, indices, count));
    while (grid_rank) shape[rank++] = grid[--grid_rank];
    for (int axis = count; axis < x->type.rank; axis++) shape[rank++] = x->type.shape[axis];
    for (int axis = 0; x && axis < count; axis++)
        x = take(importer, x, import_reshape(importer, indices[axis], EXTENTS(-1)), axis);
    return import_reshape(importer, x, rank, shape);
}

static Node *read_index_put(Importer *importer, RelaxCall *call) {
    Node *x = call->inputs[0],
         *coordinates = stack_coordinates(importer, call, call->inputs + 1, call->input_count - 2);
    if (!coordinates) return NULL;
    int64_t shape[2 * MAX_SOURCE_RANK] = {0};
    int rank = 0;
    for (int axis = 1; axis < coordinates->type.rank; axis++) shape[rank++] = coordinates->type.shape[axis];
    for (int axis = call->input_count - 2; axis < x->type.rank; axis++) shape[rank++] = x->type.shape[axis];
    if (rank > MAX_SOURCE_RANK) return import_error(importer, "a tensor may have at most %d axes", MAX_SOURCE_RANK);
    Node *values = import_broadcast(importer, call->inputs[call->input_count - 1], rank, shape);
    return import_call(importer, "scatter_nd", OPERANDS(x, coordinates, values),
                       WITH({"mode", STRING(relax_integer(call, "accumulate") ? "add" : "update")}));
}

static Node *read_one_hot(Importer *importer, RelaxCall *call) {
    return relax_forward(importer, call, WITH({"dtype", STRING(dtypes[call->inputs[1]->type.dtype].name)}));
}

const RelaxOperator relax_indexing[] = {
    {"strided_slice", read_strided_slice,
     "x, axes: ints, begin: sizes, end: sizes, strides: sizes = None, assume_inbound: any = False"},
    {"dynamic_strided_slice", read_dynamic_slice, "x, begin: sizes, end: sizes, strides: sizes"},
    {"slice_scatter", read_slice_scatter, "input_tensor, src, start: int, end: int, step: int, axis: int = 0",
     .needs_sizes = true},
    {"take", read_take, "x, indices: scalar, axis: int = None, mode: str = 'fast'"},
    {"gather_elements", relax_same, "data, indices: scalar, axis: int = 0", "gather"},
    {"gather_nd", read_with_coordinates, "data, indices: scalar, batch_dims: int = 0"},
    {"scatter_elements", relax_same, "data, indices: scalar, updates, axis: int = 0, reduction: str = 'update'"},
    {"scatter_nd", read_with_coordinates, "data, indices: scalar, updates, reduction: str = 'update'"},
    {"index_tensor", read_index_tensor, "data, indices: tensors"},
    {"index_put", read_index_put, "data, indices: tensors, values, accumulate: bool = False", .needs_sizes = true},
    {"one_hot", read_one_hot, "indices, on_value: scalar, off_value: scalar, depth: int, axis: int = -1"},
    {0},
};
