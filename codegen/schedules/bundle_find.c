/* bundle_find.c - find kernels that work through the same lines, and so can form a bundle (bundle.h).
 * Neighbours need not have the same axes. A product may have one axis for batch and heads, where the softmax after it
 * has two, or has merged them with the rows. So axes are matched by their strides in the tensors that pass from one
 * kernel to the next, and are split wherever some member has a boundary. */
#include "codegen/schedules/bundle.h"

#include "codegen/kernels/layout.h"
#include "codegen/schedules/scheduler.h"

/* Exporters put the projection of the values, and their way into the cache, between the softmax and its product. */
enum { MOST_PASSED = 24 };

/* A load or store of some member. */
typedef struct {
    const Candidate *member;
    const Expression *expression;
    const Term *term;
} Touch;

int64_t stride_at(const Access *access, Place place) {
    return access->strides[place.axis] * place.step;
}

Place place_in_weights(const Kernel *product, Place place) {
    return (Place){0, place.axis == group_axis(product) ? place.step : 0};
}

static int line_axis(const Expression *expression) {
    return expression->space.rank - 1;
}

/* The last access of a member to the buffer; its term is NULL if there is none. */
static Touch find_touch(const Stretch *stretch, const Buffer *buffer, bool only_stores) {
    Touch found = {0};
    for (const Candidate *member = stretch->members; buffer && member < stretch->members + stretch->count; member++) {
        const Expression *expressions[MAX_EXPRESSIONS];
        for (int i = kernel_expressions(&member->kernel, expressions) - 1; i >= 0; i--)
            for (const Term *term = expressions[i]->terms; term <= expression_root(expressions[i]); term++)
                if (term->access.buffer == buffer && (term->kind == TERM_STORE || !only_stores))
                    found = (Touch){member, expressions[i], term};
    }
    return found;
}

/* The first of the kernel's terms of this kind that must follow something that a member does, or NULL. */
static const Term *find_dependent(const Stretch *stretch, const Kernel *kernel, TermKind kind) {
    const Expression *expressions[MAX_EXPRESSIONS];
    for (int i = 0, count = kernel_expressions(kernel, expressions); i < count; i++)
        for (const Term *term = expressions[i]->terms; term <= expression_root(expressions[i]); term++)
            if (term->kind == kind && find_touch(stretch, term->access.buffer, kind == TERM_LOAD).term) return term;
    return NULL;
}

static bool is_matrix_product(const Kernel *kernel) {
    if (kernel->kind != KERNEL_CONTRACT || kernel_taps(kernel) > 1) return false;
    for (int axis = 0; axis < kernel->window.rank; axis++)
        if (kernel_pads(kernel, axis) || kernel->window.axes[axis].stride != 1) return false;
    return true;
}

/* The one axis that a reduction combines, or -1. */
static int reduced_axis(const Kernel *kernel) {
    int found = -1, count = 0;
    for (int axis = 0; kernel->kind == KERNEL_REDUCE && axis < kernel->result.space.rank; axis++)
        if (kernel_reduces(kernel, axis) && !count++) found = axis;
    return count == 1 ? found : -1;
}

/* A layer with constant weights has better blocks of its own. */
static bool make_candidate(Context *context, const ScheduledKernel *kernels, int position, Candidate *candidate) {
    const Kernel *kernel = &kernels[position].kernel;
    if (kernels[position].schedule.method == METHOD_OFFLOAD || kernel->overwrites || kernel_port_with_lengths(kernel))
        return false;
    if (kernel_weights(kernel) && term_is_constant_load(kernel_weights_load(kernel))) return false;
    *candidate = (Candidate){*kernel, position};
    merge_kernel_axes(context, &candidate->kernel);
    kernel = &candidate->kernel;
    return kernel->kind == KERNEL_MAP || reduced_axis(kernel) >= 0 || is_matrix_product(kernel);
}

static void move_to_end(Context *context, Expression *expression, int axis) {
    expression_transpose(context, expression, layout_with_innermost(expression->space.rank, axis).axes);
}

/* Makes a product the transpose of the other operand's product with this one. Some exporters put the keys on the left
 * of the queries, or the values on the left of the softmax. */
static bool swap_operands(Context *context, Kernel *kernel) {
    WindowSum *window = &kernel->window, old = *window;
    const Term *left = expression_root(&old.source), *right = expression_root(&old.weights);
    if (window->rank != 1 || !term_is_plain_load(left) || term_is_constant_load(left) || kernel_has_lengths(kernel) ||
        !dtypes[left->dtype].is_float || !dtypes[right->dtype].is_float)
        return false;
    const int64_t *shape = old.source.space.shape;
    window->weights = old.source;
    expression_transpose(context, &window->weights, (int[]){1, 0, 2});
    expression_reshape(context, &window->weights, &(Type){.rank = 4, .shape = {shape[1], shape[0], 1, shape[2]}});
    window->source = old.weights;
    expression_merge(context, &window->source, 2);
    expression_transpose(context, &window->source, (int[]){1, 0, 2});
    expression_transpose(context, &kernel->result, (int[]){2, 1, 0});
    window->axes[0].outputs = kernel->result.space.shape[0];
    window->bfloat16_source = right->access.buffer->dtype == DTYPE_BFLOAT16;
    return true;
}

/* Gives a map, as its last axis, the line of the store that it is linked to. It may have merged that with the axis
 * before, or have no line at all. */
static bool expose_line(Context *context, Expression *map, const Term *link, const Touch *source) {
    int stored_axis = line_axis(source->expression), axis = line_axis(map);
    int64_t line = source->expression->space.shape[stored_axis];
    int64_t stride = line == 1 ? 0 : source->term->access.strides[stored_axis];
    while (axis >= 0 && link->access.strides[axis] != stride) axis--;
    if (axis >= 0) move_to_end(context, map, axis);
    Type space = map->space;
    if (axis >= 0 && (line == 1 || space.shape[space.rank - 1] == line)) return true;
    if (space.rank == MAX_RANK || space.shape[space.rank - 1] % line) return false;
    space.shape[space.rank - 1] /= line;
    space.shape[space.rank++] = line;
    return extents_reshape(context, &map->space, &space) && expression_reshape(context, map, &space);
}

/* Makes the line the last axis of the kernel's expressions. */
static bool orient(Context *context, const Stretch *stretch, Kernel *kernel) {
    const Term *link = find_dependent(stretch, kernel, TERM_LOAD);
    Touch source = find_touch(stretch, link->access.buffer, true);
    if (kernel->kind == KERNEL_MAP) return expose_line(context, &kernel->result, link, &source);
    if (kernel->kind == KERNEL_CONTRACT) return link != kernel_weights_load(kernel) || swap_operands(context, kernel);
    int axis = reduced_axis(kernel);
    move_to_end(context, &kernel->reduction.source, axis);
    move_to_end(context, &kernel->result, axis);
    return true;
}

bool split_outer(Context *context, Stretch *stretch, int axis, int64_t inner) {
    Type *outer = &stretch->outer;
    Extent rest = type_size(outer, axis);
    if (outer->rank == MOST_OUTER_AXES || outer->shape[axis] % inner || !extent_divide(&rest, inner)) return false;
    int added = outer->rank++;
    outer->shape[added] = outer->shape[axis] / inner;
    outer->shape[axis] = inner;
    type_set_extent(context, outer, added, extent_is_fixed(&rest) ? NULL : &rest);
    type_set_extent(context, outer, axis, NULL);
    for (Candidate *member = stretch->members; member < stretch->members + stretch->count; member++)
        member->places[added] = (Place){member->places[axis].axis, member->places[axis].step * inner};
    return true;
}

/* Finds the outer axes that make up one axis of the candidate, from its lowest positions up. */
static bool place_axis(Context *context, Stretch *stretch, Candidate *candidate, const Term *link, int axis) {
    const Type *space = &candidate->kernel.result.space;
    Touch source = find_touch(stretch, link->access.buffer, true);
    Extent size = {1};
    for (Place place = {axis, 1}; place.step < space->shape[axis];) {
        int found = stretch->outer.rank - 1;
        while (found >= 0 &&
               stride_at(&source.term->access, source.member->places[found]) != stride_at(&link->access, place))
            found--;
        if (found < 0 || candidate->places[found].step || !extent_is_fixed(&size)) return false;
        int64_t left = space->shape[axis] / place.step;
        if (left % stretch->outer.shape[found] && !split_outer(context, stretch, found, left)) return false;
        candidate->places[found] = place;
        size = extent_sum((Extent){0}, type_size(&stretch->outer, found), place.step);
        place.step *= stretch->outer.shape[found];
    }
    Extent own = type_size(space, axis);
    return extent_equal(&own, &size);
}

/* Whether the load takes just the line that the member stored, or the one value that stands for it. */
static bool takes_own_line(const Stretch *stretch, const Candidate *candidate, const Expression *expression,
                           const Term *load, const Touch *source) {
    const Access *stored = &source->term->access;
    if (expression == kernel_weights(&candidate->kernel) || !term_is_plain_load(load)) return false;
    Access seen = {stored->buffer, stored->offset, .drift = stored->drift};
    if (!access_equal(&seen, &load->access, &(Type){0})) return false;
    for (int axis = 0; axis < stretch->outer.rank; axis++)
        if (stride_at(&load->access, candidate->places[axis]) != stride_at(stored, source->member->places[axis]))
            return false;
    int own = line_axis(expression), theirs = line_axis(source->expression);
    int64_t line = source->expression->space.shape[theirs];
    if (line == 1) return expression->space.shape[own] == 1 || !load->access.strides[own];
    return expression->space.shape[own] == line && load->access.strides[own] == stored->strides[theirs];
}

static bool follows_members(const Stretch *stretch, const Candidate *candidate) {
    for (int axis = 0; axis < stretch->outer.rank; axis++)
        if (!candidate->places[axis].step) return false;
    const Expression *expressions[MAX_EXPRESSIONS];
    for (int i = kernel_expressions(&candidate->kernel, expressions) - 1; i >= 0; i--) {
        for (const Term *term = expressions[i]->terms; term <= expression_root(expressions[i]); term++) {
            Touch source = find_touch(stretch, term->access.buffer, true);
            if (source.term && !takes_own_line(stretch, candidate, expressions[i], term, &source)) return false;
        }
    }
    return true;
}

/* Whether it is a map that would store its line one element at a time. On its own it moves whole patches, but needs
 * a whole tensor to read. */
static bool scatters(const Kernel *kernel) {
    int axis = line_axis(&kernel->result);
    return kernel->kind == KERNEL_MAP && kernel->result.space.shape[axis] > 1 &&
           expression_root(&kernel->result)->access.strides[axis] > 1;
}

/* Inner axes are placed first, since they show where to split. Axes that a failed attempt has split stay so, which
 * does no harm. */
static bool extend(Context *context, Stretch *stretch, Candidate candidate, Thrift thrift) {
    const Type *space = &candidate.kernel.result.space;
    if (!orient(context, stretch, &candidate.kernel)) return false;
    if (!thrift && scatters(&candidate.kernel) && stretch->members[0].kernel.kind == KERNEL_REDUCE) return false;
    const Term *link = find_dependent(stretch, &candidate.kernel, TERM_LOAD);
    Layout order = layout_of_strides(space, link->access.strides);
    for (int place = space->rank - 1; place >= 0; place--)
        if (order.axes[place] < space->rank - 1 && !place_axis(context, stretch, &candidate, link, order.axes[place]))
            return false;
    if (!follows_members(stretch, &candidate)) return false;
    stretch->members[stretch->count++] = candidate;
    return true;
}

/* A layer after a norm would finish the norm as it staged its source, from tensors that have left the cache. A new
 * member can do that at once, and the layer then has nothing to stage. */
static void take_source(Context *context, Stretch *stretch, const ScheduledKernel *layer, int position) {
    Kernel product = layer->kernel;
    Expression *source = &product.window.source;
    const Term *value = expression_root(source);
    if (layer->schedule.method == METHOD_OFFLOAD || !is_matrix_product(&product) || term_is_plain_load(value) ||
        value->dtype != DTYPE_FLOAT32 || term_blocks(kernel_weights_load(&product)))
        return;
    Access room = access_new_room(context, DTYPE_FLOAT32, &source->space, product.node);
    Kernel map = {KERNEL_MAP, product.node,
                  expression_create(context, term_store(context, &room, value), &source->space)};
    merge_kernel_axes(context, &map);
    *source = expression_create(context, term_load(context, &room), &source->space);
    if (!find_dependent(stretch, &product, TERM_LOAD) &&
        extend(context, stretch, (Candidate){map, position}, layer->thrift))
        stretch->relieved = product;
}

static bool begin(Context *context, Stretch *stretch, Candidate candidate) {
    const Type *space = &candidate.kernel.result.space;
    stretch->outer = (Type){0};
    for (int axis = 0; axis < space->rank - 1; axis++) {
        if (space->shape[axis] == 1 && !type_extent(space, axis)) continue;
        if (space->shape[axis] == 1 || stretch->outer.rank == MOST_OUTER_AXES) return false;
        int outer = stretch->outer.rank++;
        stretch->outer.shape[outer] = space->shape[axis];
        type_set_extent(context, &stretch->outer, outer, type_extent(space, axis));
        candidate.places[outer] = (Place){axis, 1};
    }
    stretch->members[stretch->count++] = candidate;
    return stretch->outer.rank > 0;
}

static void grow(Context *context, const ScheduledKernel *kernels, int kernel_count, Candidate first,
                 Stretch *stretch) {
    stretch->count = 0;
    if (!begin(context, stretch, first)) return;
    bool is_attention = first.kernel.kind == KERNEL_CONTRACT;
    int passable = is_attention ? MOST_PASSED : 0;
    for (int next = first.position + 1; next < kernel_count && stretch->count < MOST_MEMBERS; next++) {
        const Kernel *kernel = &kernels[next].kernel;
        if (kernels[next].region != kernels[first.position].region || find_dependent(stretch, kernel, TERM_STORE))
            return;
        if (!find_dependent(stretch, kernel, TERM_LOAD)) {
            if (passable-- == 0) return;
            continue;
        }
        if (kernel->kind == KERNEL_CONTRACT && !is_attention) {
            take_source(context, stretch, &kernels[next], next);
            return;
        }
        Candidate candidate;
        if (!make_candidate(context, kernels, next, &candidate) ||
            !extend(context, stretch, candidate, kernels[next].thrift) || kernel->kind == KERNEL_CONTRACT)
            return;
    }
}

bool stretch_is_attention(const Stretch *stretch) {
    if (!stretch->count || stretch->members[0].kernel.kind != KERNEL_CONTRACT) return false;
    for (int i = 1; i < stretch->count; i++)
        if (stretch->members[i].kernel.kind != KERNEL_MAP) return true;
    return false;
}

/* It starts with a product, or with a reduction along memory, and ends at the latest with the next product. */
void find_stretch(Context *context, const ScheduledKernel *kernels, int kernel_count, int first, Stretch *stretch) {
    Candidate candidate;
    stretch->count = stretch->relieved.result.count = 0;
    if (kernels[first].kernel.kind == KERNEL_MAP || !make_candidate(context, kernels, first, &candidate)) return;
    Kernel *kernel = &candidate.kernel;
    if (kernel->kind == KERNEL_REDUCE && reduced_axis(kernel) != line_axis(&kernel->result)) return;
    grow(context, kernels, kernel_count, candidate, stretch);
    if (kernel->kind == KERNEL_REDUCE || stretch_is_attention(stretch)) return;
    if (swap_operands(context, kernel)) grow(context, kernels, kernel_count, candidate, stretch);
    if (!stretch_is_attention(stretch)) stretch->count = 0;
}
