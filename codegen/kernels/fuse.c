/* fuse.c - group primitives into kernels, in one walk from inputs to outputs. fusion.h explains the terms.
 * An elementwise primitive (a map) joins the formulas of its operands, and a view changes their strides. A formula is
 * stored only when several kernels read it, when a broadcast would have it computed many times over, or when its
 * strides cannot follow a reshape. */
#include "codegen/kernels/fusion.h"

#include <string.h>

#include "codegen/status.h"

/* The most terms in one formula. The code of an anchor's result is repeated for every sum of a register tile, so a
 * formula with an anchor has the lower limit, unless it is of integers, whose terms are single instructions. */
enum { MAX_TERMS = 64, MAX_ANCHORED_TERMS = 32 };

enum { LONGEST_DECODING = 4 }; /* a dequantization is a conversion, a subtraction and a multiplication */

static bool is_small_integer(const Primitive *primitive) {
    Dtype dtype = primitive->type.dtype;
    return !dtypes[dtype].is_float && dtype != DTYPE_BOOL && dtypes[dtype].bytes < dtypes[DTYPE_INT32].bytes;
}

static bool is_conversion(const Primitive *primitive) {
    return primitive->kind == PRIMITIVE_MAP && primitive->op == SCALAR_CONVERT;
}

static bool is_widening(const Primitive *primitive) {
    return is_conversion(primitive) && dtype_is_narrow(primitive->operands[0]->type.dtype) &&
           primitive->type.dtype == DTYPE_FLOAT32;
}

static bool is_skippable_rounding(const Primitive *primitive) {
    return is_conversion(primitive) && primitive->relaxable && dtype_is_narrow(primitive->type.dtype) &&
           primitive->operands[0]->type.dtype == DTYPE_FLOAT32;
}

static bool only_moves(const Primitive *primitive) {
    return primitive->kind == PRIMITIVE_VIEW || primitive->kind == PRIMITIVE_RESHAPE ||
           primitive->kind == PRIMITIVE_LIMIT;
}

static int count_decoding(const Fusion *fusion, const Primitive *primitive) {
    if (primitive->kind != PRIMITIVE_MAP && !only_moves(primitive)) return 0;
    const Primitive *operand = primitive->operands[0];
    int before = fusion->usages[operand->index].decoding;
    if (only_moves(primitive)) return before;
    if (is_conversion(primitive) && is_small_integer(operand)) return !is_small_integer(primitive);
    bool is_cheap =
        is_widening(primitive) || is_skippable_rounding(primitive) ||
        (primitive->op >= SCALAR_ADD && primitive->op <= SCALAR_MULTIPLY && primitive->operands[1]->constant);
    return before && before < LONGEST_DECODING && is_cheap ? before + !is_conversion(primitive) : 0;
}

static void find_storage_and_homes(Fusion *fusion, const Lowered *lowered) {
    const Rounding *roundings = find_roundings(fusion->context, lowered);
    for (int i = 0; i < lowered->primitive_count; i++) {
        const Primitive *primitive = lowered->primitives[i];
        fusion->usages[i].rounding = roundings[i];
        fusion->usages[i].decoding = count_decoding(fusion, primitive);
        bool inherits = is_widening(primitive) || only_moves(primitive);
        fusion->usages[i].storage =
            inherits ? fusion->usages[primitive->operands[0]->index].storage : primitive->type.dtype;
        /* A value may be part of several concatenations, and is placed in the last. In DenseNet, where each
         * concatenation extends the one before, the earlier ones are then just views of that. */
        int64_t start = 0;
        bool has_fixed_places =
            primitive->kind == PRIMITIVE_CONCATENATE && !type_extent(&primitive->type, primitive->axis);
        for (int j = 0; has_fixed_places && j < primitive->operand_count; j++) {
            Usage *part = &fusion->usages[primitive->operands[j]->index];
            part->whole = primitive;
            part->start = start;
            start += primitive->operands[j]->type.shape[primitive->axis];
        }
    }
}

/* Whether a kernel's loops can decode their source. A depthwise convolution would do so for several taps. */
static bool decodes_cheaply(const Primitive *reader) {
    if (reader->kind != PRIMITIVE_CONTRACT) return reader->kind == PRIMITIVE_POOL || reader->kind == PRIMITIVE_REDUCE;
    const Type *source = &reader->operands[0]->type;
    return source->shape[source->rank - 1] > 1 || reader->type.shape[reader->type.rank - 1] > 1;
}

/* Marks the values that would otherwise be computed more than once. A value's sink is the primitive at which its
 * formula will at last be evaluated. If all its readers are maps with the same sink, they end in one expression, which
 * computes the value once. Otherwise the value is shared, and is stored ahead of them. But where a decoded integer
 * would be stored, the integer is, and each reader decodes it again. */
static void find_shared(Fusion *fusion, const Lowered *lowered) {
    const Primitive **sinks = NEW_ARRAY(fusion->context, const Primitive *, lowered->primitive_count);
    for (int i = 0; i < lowered->output_count; i++) sinks[lowered->outputs[i]->index] = lowered->outputs[i];
    for (int i = lowered->primitive_count - 1; i >= 0; i--) {
        const Primitive *reader = lowered->primitives[i];
        if (fusion->usages[i].shared && fusion->usages[i].decoding) {
            fusion->usages[i].shared = false;
            fusion->usages[reader->operands[0]->index].shared = true;
        }
        bool passes_on = !fusion->usages[i].shared && (reader->kind == PRIMITIVE_MAP || only_moves(reader));
        const Primitive *sink = passes_on ? sinks[i] : reader;
        for (int j = 0; j < reader->operand_count; j++) {
            int operand = reader->operands[j]->index;
            bool read_before = sinks[operand] != NULL;
            if (read_before && (sinks[operand] != sink || reader->kind != PRIMITIVE_MAP))
                fusion->usages[operand].shared = true;
            if (fusion->usages[operand].decoding && j == 0 && decodes_cheaply(reader))
                fusion->usages[operand].shared = true;
            fusion->usages[operand].readers++;
            fusion->usages[operand].reader = reader;
            sinks[operand] = sink;
        }
    }
}

static Formula fuse_constant(Fusion *fusion, const Primitive *primitive) {
    return (Formula){term_constant(fusion->context, primitive)};
}

static Formula fuse_iota(Fusion *fusion, const Primitive *primitive) {
    Term iota = {.kind = TERM_IOTA, .dtype = primitive->type.dtype, .access.strides = {1}};
    return (Formula){term_create(fusion->context, iota)};
}

static Formula fuse_size(Fusion *fusion, const Primitive *primitive) {
    return (Formula){term_extent(fusion->context, primitive->extent)};
}

static Formula fuse_limit(Fusion *fusion, const Primitive *primitive) {
    return (Formula){term_without_anchor(fusion, primitive->operands[0])};
}

/* For an operand that is about to be stored only because it cannot join its reader's kernel. If its anchor's result was
 * a small integer on the way, it is better to store that, and to leave the rest to the reader. */
static void prefer_waist(Fusion *fusion, const Primitive *operand) {
    const Formula *formula = formula_of(fusion, operand);
    if (formula->anchor && formula->waist && !is_small_integer(operand))
        fusion->starts_over = fusion->usages[formula->waist->index].shared = true;
}

static void limit_size(Fusion *fusion, const Primitive *map) {
    for (;;) {
        int64_t size = 1, limit = MAX_TERMS;
        const Primitive *largest = map->operands[0];
        for (int i = 0; i < map->operand_count; i++) {
            const Formula *operand = formula_of(fusion, map->operands[i]);
            size += operand->term->size;
            if (operand->anchor && dtypes[operand->term->dtype].is_float) limit = MAX_ANCHORED_TERMS;
            if (operand->term->size > formula_of(fusion, largest)->term->size) largest = map->operands[i];
        }
        if (size <= limit) return;
        prefer_waist(fusion, largest);
        settle(fusion, largest);
    }
}

static bool same_anchor(const Formula *a, const Formula *b, const Type *space) {
    for (int axis = 0; axis < space->rank; axis++)
        if (space->shape[axis] > 1 && a->strides[axis] != b->strides[axis]) return false;
    return a->anchor == b->anchor;
}

/* Makes the map part of the result of an anchor that it reads. If it reads several, it takes the latest, and the others
 * are stored first. False if it reads none, or if another operand cannot be walked in the anchor's space. */
static bool join_anchor(Fusion *fusion, const Primitive *map, Formula *joined, const Term **operands) {
    for (int i = 0; i < map->operand_count; i++) {
        const Formula *operand = formula_of(fusion, map->operands[i]);
        if (operand->anchor && (!joined->anchor || operand->anchor->position > joined->anchor->position))
            *joined = *operand;
    }
    for (int i = 0; joined->anchor && i < map->operand_count; i++) {
        const Formula *operand = formula_of(fusion, map->operands[i]);
        operands[i] = operand->term;
        if (same_anchor(operand, joined, &map->type)) continue;
        prefer_waist(fusion, map->operands[i]);
        const Term *term = term_without_anchor(fusion, map->operands[i]);
        Expression expression = expression_create(fusion->context, term, &map->type);
        if (!enter_anchor(fusion, joined, &expression)) return false;
        operands[i] = expression_root(&expression);
    }
    return joined->anchor != NULL;
}

static bool was_narrowed(const Node *node) {
    for (int i = 0; i < node->operand_count; i++)
        if (node->operands[i]->from_constants && node->operands[i]->relaxable) return true;
    return node->relaxable;
}

/* A 16-bit input arrives rounded, while a narrowed constant keeps its float32 value. For `x == 0.1` to hold where it
 * should, the constant is rounded as well. */
static void round_constant_for_comparison(Fusion *fusion, const Primitive *map, const Term **operands) {
    for (int i = 0; scalar_ops[map->op].gives_bool && i < map->operand_count; i++) {
        const Usage *other = &fusion->usages[map->operands[map->operand_count - 1 - i]->index];
        if (map->operands[i]->relaxable && other->rounding == ROUNDING_DONE && dtype_is_narrow(other->storage))
            operands[i] = term_create(fusion->context,
                                      (Term){TERM_APPLY, other->storage, SCALAR_CONVERT, .operands = {operands[i]}});
    }
}

static Formula fuse_map(Fusion *fusion, const Primitive *primitive) {
    if (is_widening(primitive) || is_skippable_rounding(primitive)) return *formula_of(fusion, primitive->operands[0]);
    limit_size(fusion, primitive);
    Formula formula = {0};
    Dtype dtype = is_conversion(primitive) ? primitive->type.dtype : dtype_widened(primitive->type.dtype);
    Term term = {.kind = TERM_APPLY, .dtype = dtype, .op = primitive->op, .relaxable = was_narrowed(primitive->node)};
    if (!join_anchor(fusion, primitive, &formula, term.operands)) {
        formula.anchor = NULL;
        for (int i = 0; i < primitive->operand_count; i++)
            term.operands[i] = term_without_anchor(fusion, primitive->operands[i]);
    }
    round_constant_for_comparison(fusion, primitive, term.operands);
    formula.term = term_create(fusion->context, term);
    if (is_small_integer(primitive)) formula.waist = primitive;
    return formula;
}

bool is_transpose(const Primitive *view) {
    if (view->kind != PRIMITIVE_VIEW) return false;
    for (int axis = 0; axis < view->type.rank; axis++)
        if (view->type.shape[axis] > 1 && view->view->step[axis] != 1) return false;
    return type_elements(&view->type) == type_elements(&view->operands[0]->type);
}

static Formula fuse_view(Fusion *fusion, const Primitive *primitive) {
    const Primitive *operand = primitive->operands[0];
    const Formula *source = formula_of(fusion, operand);
    const View *view = primitive->view;
    if (source->anchor && is_transpose(primitive)) {
        Formula formula = {source->term, source->anchor, .waist = source->waist};
        for (int axis = 0; axis < primitive->type.rank; axis++)
            if (primitive->type.shape[axis] > 1) formula.strides[axis] = source->strides[view->source[axis]];
        return formula;
    }
    if (source->anchor || type_elements(&primitive->type) > type_elements(&operand->type)) settle(fusion, operand);
    Expression expression = expression_create(fusion->context, source->term, &operand->type);
    expression_view(fusion->context, &expression, &primitive->type, view);
    return (Formula){expression_root(&expression)};
}

static Formula fuse_reshape(Fusion *fusion, const Primitive *primitive) {
    const Primitive *operand = primitive->operands[0];
    const Formula *source = formula_of(fusion, operand);
    if (source->anchor) {
        Formula formula = {source->term, source->anchor, .waist = source->waist};
        if (strides_reshape(&operand->type, source->strides, &primitive->type, formula.strides)) return formula;
    } else {
        Expression expression = expression_create(fusion->context, source->term, &operand->type);
        if (expression_reshape(fusion->context, &expression, &primitive->type))
            return (Formula){expression_root(&expression)};
    }
    Layout layout = formula_layout(fusion, operand);
    layout = layout_for_reshape(&operand->type, &layout, &primitive->type);
    Access room = room_for_moving(fusion, operand, &layout);
    Expression stored = expression_create(fusion->context, store_at(fusion, operand, &room), &operand->type);
    expression_reshape(fusion->context, &stored, &primitive->type);
    return (Formula){expression_root(&stored)};
}

/* Turns a load or store over `indexed` into one that takes its coordinate on `axis` from a term. */
static const Term *with_index(Fusion *fusion, Term access, const Type *indexed, int axis, const Term *index) {
    access.operands[INDEX_OPERAND] = index;
    access.index_stride = access.access.strides[axis];
    access.index_extent = indexed->shape[axis];
    access.access.strides[axis] = 0;
    return term_create(fusion->context, access);
}

/* A vector may run past a run-time extent, where an index that was stored is any number. */
static const Term *within_range(Context *context, const Term *index, int64_t count) {
    index = term_binary(context, SCALAR_MAXIMUM, index, term_number(context, DTYPE_INT32, (Scalar){0}));
    return term_binary(context, SCALAR_MINIMUM, index,
                       term_number(context, DTYPE_INT32, (Scalar){.integer = count - 1}));
}

static Formula fuse_gather(Fusion *fusion, const Primitive *primitive) {
    const Primitive *table = primitive->operands[0], *index = primitive->operands[1];
    const Term *load = term_in_memory(fusion, table);
    if (formula_of(fusion, index)->term->size > MAX_ANCHORED_TERMS) settle(fusion, index);
    const Term *row = term_without_anchor(fusion, index);
    if (primitive->type.extents) row = within_range(fusion->context, row, table->type.shape[primitive->axis]);
    return (Formula){with_index(fusion, *load, &table->type, primitive->axis, row)};
}

static const Term *combine(Context *context, Combiner combiner, const Term *old, const Term *update) {
    if (combiner == COMBINE_REPLACE) return update;
    if (combiner != COMBINE_MEAN) return term_binary(context, combiner_op(combiner), old, update);
    const Term *two = term_number(context, old->dtype, scalar_convert(DTYPE_INT32, old->dtype, (Scalar){.integer = 2}));
    return term_binary(context, SCALAR_DIVIDE, term_binary(context, SCALAR_ADD, old, update), two);
}

static bool reads_buffer(const Term *term, const Buffer *buffer) {
    for (int i = 0; i < MAX_OPERANDS; i++)
        if (term->operands[i] && reads_buffer(term->operands[i], buffer)) return true;
    return term->access.buffer == buffer;
}

/* Updates that come from the old value are computed ahead of the scatter, which may then write over it. */
static const Term *scatter_updates(Fusion *fusion, const Primitive *scatter) {
    const Primitive *updates = scatter->operands[2];
    const Term *old = formula_of(fusion, scatter->operands[0])->term, *term = term_without_anchor(fusion, updates);
    bool may_be_overwritten = term_is_plain_load(old) && old->access.buffer->kind != BUFFER_INPUT;
    if (!may_be_overwritten || !reads_buffer(term, old->access.buffer)) return term;
    Layout layout = layout_row_major();
    return store_in_layout(fusion, updates, &layout);
}

/* It copies the old value and updates the copy; in_place.c then takes out the copies that are not needed. */
static Formula fuse_scatter(Fusion *fusion, const Primitive *primitive) {
    const Type *type = &primitive->type;
    const Term *index = term_without_anchor(fusion, primitive->operands[1]);
    const Term *update = scatter_updates(fusion, primitive);
    Layout layout = layout_row_major();
    Access room = new_room(fusion, primitive, &layout);
    const Term *load = store_at(fusion, primitive->operands[0], &room);
    const Term *old = with_index(fusion, *load, type, primitive->axis, index);
    const Term *store = term_store(fusion->context, &room, combine(fusion->context, primitive->combiner, old, update));
    store = with_index(fusion, *store, type, primitive->axis, index);
    Expression result = expression_create(fusion->context, store, &primitive->operands[2]->type);
    add_kernel(fusion, (Kernel){.kind = KERNEL_SCATTER, .node = primitive->node, .result = result});
    return (Formula){load};
}

/* The kernel that looks for a bad index stores its verdict in the status word, unless that holds one already. */
static Formula fuse_check(Fusion *fusion, const Primitive *primitive) {
    Context *context = fusion->context;
    if (!fusion->status) fusion->status = buffer_create(context, BUFFER_STATUS, DTYPE_INT32, 1, primitive->node);
    Access status = {fusion->status};
    Formula *fault = formula_of(fusion, primitive->operands[1]);
    const Term *code = term_number(context, DTYPE_INT32, (Scalar){.integer = RUN_BAD_INDEX});
    const Term *verdict = term_binary(context, SCALAR_MULTIPLY, fault->term, code);
    fault->term = term_binary(context, SCALAR_MAXIMUM, verdict, term_load(context, &status));
    store_at(fusion, primitive->operands[1], &status);
    return *formula_of(fusion, primitive->operands[0]);
}

static Formula (*const rules[])(Fusion *, const Primitive *) = {
    [PRIMITIVE_INPUT] = fuse_input,       [PRIMITIVE_CONSTANT] = fuse_constant,
    [PRIMITIVE_MARKER] = fuse_marker,     [PRIMITIVE_IOTA] = fuse_iota,
    [PRIMITIVE_MAP] = fuse_map,           [PRIMITIVE_VIEW] = fuse_view,
    [PRIMITIVE_RESHAPE] = fuse_reshape,   [PRIMITIVE_CONCATENATE] = fuse_concatenate,
    [PRIMITIVE_GATHER] = fuse_gather,     [PRIMITIVE_SCATTER] = fuse_scatter,
    [PRIMITIVE_CHECK] = fuse_check,       [PRIMITIVE_REDUCE] = fuse_reduce,
    [PRIMITIVE_SCAN] = fuse_reduce,       [PRIMITIVE_POOL] = fuse_pool,
    [PRIMITIVE_CONTRACT] = fuse_contract, [PRIMITIVE_RANK] = fuse_rank,
    [PRIMITIVE_SIZE] = fuse_size,         [PRIMITIVE_LIMIT] = fuse_limit,
};

static bool is_narrow_load(const Formula *formula) {
    return formula->term->kind == TERM_LOAD && dtype_is_narrow(formula->term->access.buffer->dtype);
}

static void fuse_primitive(Fusion *fusion, const Primitive *primitive) {
    Usage *usage = &fusion->usages[primitive->index];
    Formula *formula = formula_of(fusion, primitive);
    fusion->region = region_of(fusion, primitive);
    *formula = rules[primitive->kind](fusion, primitive);
    if (usage->shared) settle(fusion, primitive);
    if (usage->gives_rows) store_rows(fusion, primitive);
    /* One reader may now take the formula, and compute the value in float32. If another made it be stored in 16 bits,
     * the two would see different numbers. */
    if (usage->rounding == ROUNDING_ALLOWED && usage->readers > 1 && !is_narrow_load(formula)) usage->stays_wide = true;
    if (formula->anchor && usage->readers > 1 && !formula->anchor->fork) formula->anchor->fork = primitive;
    if (usage->output) deliver(fusion, primitive, usage->output);
}

const KernelProgram *fuse_kernels(Context *context, const Lowered *lowered) {
    Fusion fusion = {context, .usages = NEW_ARRAY(context, Usage, lowered->primitive_count),
                     .formulas = NEW_ARRAY(context, Formula, lowered->primitive_count),
                     .rooms = NEW_ARRAY(context, Access, lowered->primitive_count)};
    const Buffer **outputs = NEW_ARRAY(context, const Buffer *, lowered->output_count);
    for (int i = 0; i < lowered->output_count; i++) {
        const Primitive *output = lowered->outputs[i];
        outputs[i] = output_buffer(context, output, i);
        fusion.usages[output->index].output = outputs[i];
    }
    find_storage_and_homes(&fusion, lowered);
    prepare_caches(&fusion, lowered);
    prepare_markers(&fusion, lowered);
    find_shared(&fusion, lowered);
    do {
        fusion.starts_over = false;
        fusion.kernels = NULL;
        fusion.kernel_count = 0;
        memset(fusion.rooms, 0, (size_t)lowered->primitive_count * sizeof *fusion.rooms);
        for (int i = 0; i < lowered->primitive_count; i++)
            fusion.usages[i].stays_wide = fusion.usages[i].rounding == ROUNDING_FORBIDDEN;
        for (int i = 0; i < lowered->primitive_count; i++) fuse_primitive(&fusion, lowered->primitives[i]);
    } while (fusion.starts_over);
    for (int i = 0; i < lowered->output_count; i++) /* a value may be more than one output */
        if (fusion.usages[lowered->outputs[i]->index].output != outputs[i])
            deliver(&fusion, lowered->outputs[i], outputs[i]);
    finish_state(&fusion, lowered);
    KernelProgram program = {lowered, fusion.kernels, fusion.kernel_count};
    return arena_copy(context, &program, sizeof program);
}
