/* place.c - give formulas memory, and emit the kernels that fill it.
 * A value is written straight to where it is wanted in the end, so concatenations and outputs need no copies. */
#include "codegen/kernels/fusion.h"

#include <string.h>

/* Bounds the recursion through concatenations of concatenations. */
enum { MAX_NESTED_ROOMS = 64 };

void add_kernel(Fusion *fusion, Kernel kernel) {
    kernel.region = fusion->region;
    APPEND(fusion->context, fusion->kernels, fusion->kernel_count, kernel);
}

Formula *formula_of(const Fusion *fusion, const Primitive *primitive) {
    return &fusion->formulas[primitive->index];
}

/* A mere number, position or load, which costs no more to evaluate again than to read from a buffer. */
static bool formula_is_free(const Formula *formula) {
    return !formula->anchor && term_is_leaf(formula->term);
}

Layout formula_layout(const Fusion *fusion, const Primitive *primitive) {
    const Formula *formula = formula_of(fusion, primitive);
    if (formula->anchor) return layout_of_strides(&primitive->type, formula->strides);
    return layout_of_term(formula->term, &primitive->type);
}

bool enter_anchor(const Fusion *fusion, const Formula *formula, Expression *expression) {
    Layout layout = layout_of_strides(&expression->space, formula->strides);
    expression_transpose(fusion->context, expression, layout.axes);
    return expression_reshape(fusion->context, expression, &formula->anchor->kernel.result.space);
}

Access new_room(Fusion *fusion, const Primitive *primitive, const Layout *layout) {
    const Usage *usage = &fusion->usages[primitive->index];
    Dtype dtype = usage->stays_wide ? dtype_widened(usage->storage) : usage->storage;
    int64_t elements = type_elements(&primitive->type);
    Access room = {buffer_create(fusion->context, BUFFER_WORKSPACE, dtype, elements, primitive->node)};
    layout_strides(&primitive->type, layout, room.strides);
    return room;
}

static Access part_of(Access room, int axis, int64_t start) {
    room.offset += start * room.strides[axis];
    return room;
}

static Access part_after(Context *context, Access room, int axis, Extent start) {
    if (extent_is_fixed(&start)) return part_of(room, axis, start.constant);
    Drift drift = {NULL, arena_copy(context, &start, sizeof start), room.strides[axis], room.drift};
    room.drift = arena_copy(context, &drift, sizeof drift);
    return room;
}

/* Chooses where to store a value. Its place in a concatenation or an output saves a copy, so that is taken unless it
 * has another innermost axis than `layout`, which would slow down the kernels that write and read it. */
static Access best_room(Fusion *fusion, const Primitive *primitive, const Layout *layout, int depth) {
    const Usage *usage = &fusion->usages[primitive->index];
    if (usage->cache.buffer) return usage->cache;
    Access home = usage->home;
    if (usage->whole && depth < MAX_NESTED_ROOMS) {
        Access *room = &fusion->rooms[usage->whole->index];
        if (!room->buffer) *room = best_room(fusion, usage->whole, layout, depth + 1);
        home = part_of(*room, usage->whole->axis, usage->start);
    } else if (usage->output && !usage->output->has_lengths) {
        home = (Access){usage->output};
        strides_dense(&primitive->type, home.strides);
    }
    bool rounds = home.buffer && usage->stays_wide && dtype_is_narrow(home.buffer->dtype);
    if (home.buffer && !rounds && layout_suits(&primitive->type, layout, home.strides)) return home;
    return new_room(fusion, primitive, layout);
}

/* Follows a value through the reshapes and transposes that are its only readers, to its place in a concatenation.
 * `wanted` are the strides that a buffer of its own would have. */
static bool find_place(Fusion *fusion, const Primitive *value, const int64_t *wanted, Access *place, int depth) {
    const Usage *usage = &fusion->usages[value->index];
    const Primitive *reader = usage->reader;
    if (usage->readers != 1 || usage->output || value->type.extents || depth == MAX_NESTED_ROOMS) return false;
    if (usage->whole) {
        Layout layout = layout_of_strides(&value->type, wanted);
        *place = best_room(fusion, value, &layout, 0);
        return true;
    }
    int64_t moved[MAX_RANK] = {0};
    if (is_transpose(reader)) {
        for (int axis = 0; axis < reader->type.rank; axis++)
            if (reader->type.shape[axis] > 1) moved[axis] = wanted[reader->view->source[axis]];
    } else if (reader->kind != PRIMITIVE_RESHAPE || !strides_reshape(&value->type, wanted, &reader->type, moved)) {
        return false;
    }
    Access later;
    if (!find_place(fusion, reader, moved, &later, depth + 1)) return false;
    *place = (Access){later.buffer, later.offset, .drift = later.drift};
    if (reader->kind == PRIMITIVE_RESHAPE)
        return strides_reshape(&reader->type, later.strides, &value->type, place->strides);
    for (int axis = 0; axis < reader->type.rank; axis++)
        if (reader->type.shape[axis] > 1) place->strides[reader->view->source[axis]] = later.strides[axis];
    return true;
}

Access room_for_moving(Fusion *fusion, const Primitive *primitive, const Layout *layout) {
    Access own = new_room(fusion, primitive, layout), place;
    return find_place(fusion, primitive, own.strides, &place, 0) ? place : own;
}

/* Ends an anchor's result in a store, and adds the kernel to the program. False if the destination cannot be described
 * by strides over the anchor's space. */
static bool finish_anchor(Fusion *fusion, const Primitive *primitive, const Access *destination) {
    Context *context = fusion->context;
    const Formula *formula = formula_of(fusion, primitive);
    Expression place = expression_create(context, term_load(context, destination), &primitive->type);
    if (!enter_anchor(fusion, formula, &place)) return false;

    Anchor *anchor = formula->anchor;
    if (anchor->stored && anchor->fork) fusion->starts_over = fusion->usages[anchor->fork->index].shared = true;
    anchor->stored = true;
    Kernel kernel = anchor->kernel;
    const Term *store = term_store(context, &expression_root(&place)->access, formula->term);
    kernel.result = expression_create(context, store, &place.space);
    add_kernel(fusion, kernel);
    return true;
}

static bool lies_at(const Fusion *fusion, const Primitive *primitive, const Access *place) {
    const Formula *formula = formula_of(fusion, primitive);
    return !formula->anchor && term_is_plain_load(formula->term) &&
           access_equal(&formula->term->access, place, &primitive->type);
}

const Term *store_at(Fusion *fusion, const Primitive *primitive, const Access *destination) {
    Formula *formula = formula_of(fusion, primitive);
    const Term *load = term_load(fusion->context, destination);
    if (formula->anchor && finish_anchor(fusion, primitive, destination)) return load;
    if (formula->anchor) {
        Layout layout = formula_layout(fusion, primitive);
        *formula = (Formula){store_in_layout(fusion, primitive, &layout)};
    }
    if (lies_at(fusion, primitive, destination)) return load;
    const Term *store = term_store(fusion->context, destination, formula->term);
    add_kernel(fusion, kernel_map(fusion->context, primitive->node, store, &primitive->type));
    return load;
}

const Term *store_in_layout(Fusion *fusion, const Primitive *primitive, const Layout *layout) {
    Access room = new_room(fusion, primitive, layout);
    return store_at(fusion, primitive, &room);
}

void settle(Fusion *fusion, const Primitive *primitive) {
    if (formula_is_free(formula_of(fusion, primitive))) return;
    Layout layout = formula_layout(fusion, primitive);
    Access room = best_room(fusion, primitive, &layout, 0);
    const Term *load = store_at(fusion, primitive, &room);
    *formula_of(fusion, primitive) = (Formula){load};
}

const Term *term_without_anchor(Fusion *fusion, const Primitive *primitive) {
    if (formula_of(fusion, primitive)->anchor) settle(fusion, primitive);
    return formula_of(fusion, primitive)->term;
}

const Term *term_in_memory(Fusion *fusion, const Primitive *primitive) {
    settle(fusion, primitive);
    const Term *term = formula_of(fusion, primitive)->term;
    Layout layout = layout_row_major();
    return term->kind == TERM_LOAD ? term : store_in_layout(fusion, primitive, &layout);
}

static bool parts_lie_in(const Fusion *fusion, const Primitive *whole, const Access *room) {
    int64_t start = 0;
    for (int i = 0; i < whole->operand_count; i++) {
        Access place = part_of(*room, whole->axis, start);
        if (!lies_at(fusion, whole->operands[i], &place)) return false;
        start += whole->operands[i]->type.shape[whole->axis];
    }
    return true;
}

static const Primitive *largest_computed_part(const Fusion *fusion, const Primitive *whole) {
    const Primitive *largest = whole->operands[0];
    int64_t most = 0;
    for (int i = 0; i < whole->operand_count; i++) {
        const Term *term = formula_of(fusion, whole->operands[i])->term;
        int64_t extent = whole->operands[i]->type.shape[whole->axis];
        if (term->kind == TERM_NUMBER || term_is_constant_load(term) || extent <= most) continue;
        largest = whole->operands[i];
        most = extent;
    }
    return largest;
}

Formula fuse_concatenate(Fusion *fusion, const Primitive *primitive) {
    const Formula *first = formula_of(fusion, primitive->operands[0]);
    if (!type_extent(&primitive->type, primitive->axis) && parts_lie_in(fusion, primitive, &first->term->access))
        return *first;

    Access *room = &fusion->rooms[primitive->index];
    if (!room->buffer) {
        Layout layout = formula_layout(fusion, largest_computed_part(fusion, primitive));
        *room = best_room(fusion, primitive, &layout, 0);
    }
    Extent start = {0};
    for (int i = 0; i < primitive->operand_count; i++) { /* in order, since each may run over into the next */
        Access place = part_after(fusion->context, *room, primitive->axis, start);
        store_at(fusion, primitive->operands[i], &place);
        start = extent_sum(start, type_size(&primitive->operands[i]->type, primitive->axis), 1);
    }
    return (Formula){term_load(fusion->context, room)};
}
