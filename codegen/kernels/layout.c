/* layout.c - find and compare orders of axes. */
#include "codegen/kernels/layout.h"

#include <stdlib.h>

#include "support/integer.h"

Layout layout_row_major(void) {
    Layout layout;
    for (int axis = 0; axis < MAX_RANK; axis++) layout.axes[axis] = axis;
    return layout;
}

Layout layout_with_innermost(int rank, int axis) {
    Layout layout = layout_row_major();
    for (int place = axis; place < rank - 1; place++) layout.axes[place] = place + 1;
    layout.axes[rank - 1] = axis;
    return layout;
}

/* Largest key first; ties keep their order. */
static Layout sorted_by(const int64_t *keys, int rank) {
    Layout layout = layout_row_major();
    for (int axis = 1; axis < rank; axis++) {
        int place = axis;
        for (; place > 0 && keys[layout.axes[place - 1]] < keys[axis]; place--)
            layout.axes[place] = layout.axes[place - 1];
        layout.axes[place] = axis;
    }
    return layout;
}

Layout layout_of_strides(const Type *space, const int64_t *strides) {
    int64_t keys[MAX_RANK];
    for (int axis = 0; axis < space->rank; axis++) keys[axis] = space->shape[axis] > 1 ? llabs(strides[axis]) : 0;
    /* An axis of one element, or a broadcast one, has no stride to sort by. It takes its neighbour's, and so stays
     * beside it. */
    for (int axis = space->rank - 2; axis >= 0; axis--)
        if (!keys[axis]) keys[axis] = keys[axis + 1];
    for (int axis = 1; axis < space->rank; axis++)
        if (!keys[axis]) keys[axis] = keys[axis - 1];
    return sorted_by(keys, space->rank);
}

/* How much say a load has in the layout: by the elements that it reads. A tie goes to the workspace and not to an
 * input, since the layouts in the workspace were chosen to suit the kernels. */
static int64_t influence(const Term *term, const Type *space) {
    if (term->kind != TERM_LOAD || term->access.buffer->kind == BUFFER_CONSTANT) return 0;
    return 2 * access_elements(&term->access, space) + (term->access.buffer->kind == BUFFER_WORKSPACE);
}

/* The first term of the tree that has the most say. Fusion limits a tree's size, and so the depth of the recursion. */
static const Term *leading_term(const Term *term, const Type *space) {
    const Term *leader = NULL;
    for (int i = 0; i < MAX_OPERANDS; i++) {
        const Term *rival = term->operands[i] ? leading_term(term->operands[i], space) : NULL;
        if (rival && (!leader || influence(rival, space) > influence(leader, space))) leader = rival;
    }
    return leader && influence(leader, space) >= influence(term, space) ? leader : term;
}

Layout layout_of_term(const Term *term, const Type *space) {
    const Term *leader = leading_term(term, space);
    return influence(leader, space) ? layout_of_strides(space, leader->access.strides) : layout_row_major();
}

static bool ends_an_axis(const Type *type, int64_t leading_elements) {
    for (int rank = 0; rank <= type->rank; rank++)
        if (product(type->shape, rank) == leading_elements) return true;
    return false;
}

/* Axes that the reshape joins must lie next to each other in row-major order. So they all get one key, the smallest of
 * their strides, and sorting then keeps them together and in order. */
Layout layout_for_reshape(const Type *space, const Layout *layout, const Type *target) {
    int64_t strides[MAX_RANK], keys[MAX_RANK], innermost = INT64_MAX;
    layout_strides(space, layout, strides);
    for (int axis = 0, first = 0; axis < space->rank; axis++) {
        if (space->shape[axis] > 1) innermost = minimum(innermost, strides[axis]);
        if (!ends_an_axis(target, product(space->shape, axis + 1))) continue;
        for (; first <= axis; first++) keys[first] = innermost;
        innermost = INT64_MAX;
    }
    return sorted_by(keys, space->rank);
}

void layout_strides(const Type *space, const Layout *layout, int64_t *strides) {
    int64_t stride = 1;
    for (int place = space->rank - 1; place >= 0; place--) {
        strides[layout->axes[place]] = stride;
        stride *= space->shape[layout->axes[place]];
    }
}

bool layout_suits(const Type *space, const Layout *layout, const int64_t *strides) {
    for (int place = space->rank - 1; place >= 0; place--)
        if (space->shape[layout->axes[place]] > 1) return strides[layout->axes[place]] == 1;
    return true;
}

bool view_as_loaded(Context *context, Expression *map, const Access *load, const Type *space) {
    View view = {0};
    const int64_t *strides = expression_root(map)->access.strides;
    int64_t offset = load->offset, ends[MAX_RANK];
    Layout layout = layout_of_strides(&map->space, strides);
    for (int place = 0; place < map->space.rank; place++) {
        int axis = layout.axes[place];
        if (map->space.shape[axis] > 1 && strides[axis] <= 0) return false;
        ends[axis] = view.start[axis] = map->space.shape[axis] > 1 ? offset / strides[axis] : 0;
        offset -= view.start[axis] * strides[axis];
    }
    for (int own = 0; own < space->rank; own++) {
        int64_t stride = load->strides[own];
        if (space->shape[own] == 1 || !stride) continue;
        int place = 0;
        while (place < map->space.rank &&
               (map->space.shape[layout.axes[place]] == 1 || strides[layout.axes[place]] > stride))
            place++;
        if (place == map->space.rank || stride % strides[layout.axes[place]]) return false;
        int axis = view.source[own] = layout.axes[place];
        view.step[own] = stride / strides[axis];
        ends[axis] += (space->shape[own] - 1) * view.step[own];
        if (ends[axis] >= map->space.shape[axis]) return false;
    }
    expression_view(context, map, space, &view);
    return true;
}
