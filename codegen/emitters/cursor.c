/* cursor.c - move through an expression's space, and emit its value at a point.
 * A term that is the same in every lane is computed once, as a scalar. */
#include "codegen/emitters/emitters.h"

#include "codegen/emit/math.h"
#include "support/integer.h"

typedef struct {
    Cursor cursor;
    int axis;
    Lanes lanes;
    const Value *sums;
    Value *values; /* by term, once emitted */
    bool *varies;
} Evaluation;

Cursor cursor_start(const Frame *frame, const Expression *expression) {
    Cursor cursor = {frame->emitter, expression, NEW_ARRAY(frame->emitter->context, Value, expression->count)};
    for (int i = 0; i < expression->count; i++) {
        const Term *term = &expression->terms[i];
        if (term->access.buffer) cursor.places[i] = frame->pointers[term->access.buffer->port];
        if (term->kind == TERM_IOTA) cursor.places[i] = v_index(frame->emitter, term->access.offset);
    }
    return cursor;
}

Cursor cursor_copy(Cursor cursor) {
    size_t bytes = (size_t)cursor.expression->count * sizeof(Value);
    cursor.places = (Value *)arena_copy(cursor.emitter->context, (const void *)cursor.places, bytes);
    return cursor;
}

void cursor_shift(Cursor cursor, int term, Value elements) {
    const Buffer *buffer = cursor.expression->terms[term].access.buffer;
    Value *place = &cursor.places[term];
    *place = buffer ? v_advance(cursor.emitter, *place, buffer->dtype, elements)
                    : v_index_add(cursor.emitter, *place, elements);
}

Cursor cursor_move(Cursor cursor, int axis, Value count) {
    Cursor moved = cursor_copy(cursor);
    for (int i = 0; i < cursor.expression->count; i++) {
        int64_t stride = cursor.expression->terms[i].access.strides[axis];
        if (moved.places[i] && stride) cursor_shift(moved, i, v_index_affine(cursor.emitter, count, stride, 0));
    }
    return moved;
}

Cursor cursor_step(Cursor cursor, int axis, int64_t count) {
    return cursor_move(cursor, axis, v_index(cursor.emitter, count));
}

Value *cursor_root(Cursor cursor) {
    return &cursor.places[cursor.expression->count - 1];
}

static int number_of(const Evaluation *evaluation, const Term *term) {
    return (int)(term - evaluation->cursor.expression->terms);
}

/* Where the lanes of a load, a store or a position lie. */
static Runs runs_of(const Evaluation *evaluation, const Term *term) {
    Wrap wrap = evaluation->cursor.wrap;
    const int64_t *strides = term->access.strides;
    return (Runs){strides[evaluation->axis], wrap.run ? wrap.run : evaluation->lanes.width,
                  wrap.run ? strides[wrap.axis] : 0};
}

static Evaluation evaluation_start(Cursor cursor, int axis, Lanes lanes, const Value *sums) {
    const Expression *expression = cursor.expression;
    Context *context = cursor.emitter->context;
    Evaluation evaluation = {cursor,
                             axis,
                             lanes,
                             sums,
                             NEW_ARRAY(context, Value, expression->count),
                             NEW_ARRAY(context, bool, expression->count)};
    for (int i = 0; lanes.width > 1 && i < expression->count; i++) {
        const Term *term = &expression->terms[i];
        evaluation.varies[i] = term->kind == TERM_SUM || term->access.strides[axis] || runs_of(&evaluation, term).apart;
        for (int j = 0; j < MAX_OPERANDS; j++)
            if (term->operands[j]) evaluation.varies[i] |= evaluation.varies[number_of(&evaluation, term->operands[j])];
    }
    return evaluation;
}

static Value evaluate(const Evaluation *evaluation, const Term *term);

static Value evaluate_as_vector(const Evaluation *evaluation, const Term *term) {
    Value value = evaluate(evaluation, term);
    if (evaluation->varies[number_of(evaluation, term)]) return value;
    return v_splat(evaluation->cursor.emitter, value, evaluation->lanes.width);
}

static Value indexed_place(const Evaluation *evaluation, const Term *term, Value index) {
    Emitter *emitter = evaluation->cursor.emitter;
    Value elements = v_index_affine(emitter, v_index_from(emitter, index), term->index_stride, 0);
    return v_advance(emitter, evaluation->cursor.places[number_of(evaluation, term)], term->access.buffer->dtype,
                     elements);
}

/* Of a load or store whose index, if it has one, is the same in every lane. */
static Value place_of(const Evaluation *evaluation, const Term *term) {
    const Term *index = term->operands[INDEX_OPERAND];
    if (!index) return evaluation->cursor.places[number_of(evaluation, term)];
    return indexed_place(evaluation, term, evaluate(evaluation, index));
}

static Value load(const Evaluation *evaluation, const Term *term, Lanes lanes) {
    Emitter *emitter = evaluation->cursor.emitter;
    const Term *index = term->operands[INDEX_OPERAND];
    Dtype dtype = term->access.buffer->dtype;
    Runs runs = runs_of(evaluation, term);
    if (!index || !evaluation->varies[number_of(evaluation, index)]) {
        Value loaded = v_load_runs(emitter, place_of(evaluation, term), dtype, runs, lanes);
        /* An integer tile leaves room for its bias and its scale to stay in registers. A float one has none to spare.
         */
        bool may_stay = term->access.buffer->kind == BUFFER_WEIGHTS && !dtypes[dtype].is_float;
        return may_stay ? v_unchanging(emitter, loaded) : loaded;
    }
    Value indices = evaluate(evaluation, index), gathered = v_constant(emitter, term->dtype, (Scalar){0}, lanes.width);
    for (int lane = 0; lane < lanes.used; lane++) {
        Value place = indexed_place(evaluation, term, v_lane(emitter, indices, lane));
        Value element =
            v_load(emitter, v_offset(emitter, place, dtype, lane_offset(runs, lane)), dtype, 1, (Lanes){1, 1});
        gathered = v_with_lane(emitter, gathered, lane, element);
    }
    return gathered;
}

/* Whether the term scales an integer into a float, for a single reader. The addition that follows may then be fused
 * with it, since nothing else sees the product. */
static bool scales_integer(const Evaluation *evaluation, const Term *term) {
    if (term->kind != TERM_APPLY || term->op != SCALAR_MULTIPLY || term->dtype != DTYPE_FLOAT32) return false;
    const Term *factor = term->operands[0];
    return factor->kind == TERM_APPLY && factor->op == SCALAR_CONVERT && !dtypes[factor->operands[0]->dtype].is_float &&
           expression_only_reader(evaluation->cursor.expression, term);
}

static Value apply(const Evaluation *evaluation, const Term *term, bool varies) {
    Emitter *emitter = evaluation->cursor.emitter;
    Value operands[MAX_OPERANDS] = {0};
    for (int side = 0; varies && term->op == SCALAR_ADD && side < 2; side++) {
        const Term *product = term->operands[side];
        if (!scales_integer(evaluation, product)) continue;
        for (int i = 0; i < 2; i++) operands[i] = evaluate_as_vector(evaluation, product->operands[i]);
        return v_multiply_add(emitter, operands[0], operands[1], evaluate_as_vector(evaluation, term->operands[!side]));
    }
    int arity = scalar_ops[term->op].arity;
    for (int i = 0; i < arity; i++)
        operands[i] = (varies ? evaluate_as_vector : evaluate)(evaluation, term->operands[i]);
    Dtype dtype = dtype_widened(term->operands[arity - 1]->dtype);
    if (term->op == SCALAR_CONVERT) return v_convert(emitter, dtype, term->dtype, operands[0]);
    if (term->number.integer) return math_rough(emitter, term->op, operands[0]);
    return v_apply(emitter, term->op, dtype, operands);
}

static Value as_stored(const Evaluation *evaluation, const Term *store) {
    bool varies = evaluation->varies[number_of(evaluation, store)];
    Value value = (varies ? evaluate_as_vector : evaluate)(evaluation, store->operands[0]);
    Dtype dtype = store->access.buffer->dtype;
    return dtype_is_narrow(dtype) ? v_convert(evaluation->cursor.emitter, DTYPE_FLOAT32, dtype, value) : value;
}

static Value emit_term(const Evaluation *evaluation, const Term *term) {
    Emitter *emitter = evaluation->cursor.emitter;
    int number = number_of(evaluation, term);
    Lanes lanes = evaluation->varies[number] ? evaluation->lanes : (Lanes){1, 1};
    switch (term->kind) {
    case TERM_NUMBER: return v_constant(emitter, term->dtype, term->number, 1);
    case TERM_IOTA:
        return v_iota_runs(emitter, evaluation->cursor.places[number], runs_of(evaluation, term), lanes.width);
    case TERM_LOAD: return load(evaluation, term, lanes);
    case TERM_APPLY: return apply(evaluation, term, evaluation->varies[number]);
    case TERM_STORE: return as_stored(evaluation, term);
    case TERM_BOTH: return (evaluation->varies[number] ? evaluate_as_vector : evaluate)(evaluation, term->operands[1]);
    default: return evaluation->sums[term->number.integer];
    }
}

static Value evaluate(const Evaluation *evaluation, const Term *term) {
    Value *value = &evaluation->values[number_of(evaluation, term)];
    if (!*value) *value = emit_term(evaluation, term);
    return *value;
}

Value cursor_evaluate(Cursor cursor, int axis, Lanes lanes, Value sum) {
    Evaluation evaluation = evaluation_start(cursor, axis, lanes, &sum);
    const Term *root = expression_root(cursor.expression);
    return evaluate_as_vector(&evaluation, root->kind == TERM_STORE ? root->operands[0] : root);
}

/* The value for each store, by term. With `ends_sum`, the last may be rounded as a result of arithmetic. */
static Value *prepare_stores(const Evaluation *evaluation, bool ends_sum) {
    const Expression *expression = evaluation->cursor.expression;
    Emitter *emitter = evaluation->cursor.emitter;
    Value *values = NEW_ARRAY(emitter->context, Value, expression->count), *last = &values[expression->count - 1];
    for (int i = 0; i < expression->count; i++)
        if (expression->terms[i].kind == TERM_STORE)
            values[i] = evaluate_as_vector(evaluation, expression->terms[i].operands[0]);
    if (ends_sum) *last = v_round_sum(emitter, expression_root(expression)->access.buffer->dtype, *last);
    return values;
}

static void make_stores(const Evaluation *evaluation, const Value *values) {
    const Expression *expression = evaluation->cursor.expression;
    for (int i = 0; i < expression->count; i++) {
        const Term *store = &expression->terms[i];
        if (store->kind != TERM_STORE) continue;
        v_store_runs(evaluation->cursor.emitter, place_of(evaluation, store), store->access.buffer->dtype,
                     runs_of(evaluation, store), evaluation->lanes, values[i]);
    }
}

void cursor_perform(Cursor cursor, int axis, Lanes lanes, const Value *sums, Value *summands, int count) {
    Evaluation evaluation = evaluation_start(cursor, axis, lanes, sums);
    const Term *rest = expression_root(cursor.expression);
    for (int sum = count - 1; sum >= 0; sum--, rest = rest->operands[0])
        summands[sum] = evaluate_as_vector(&evaluation, sum ? rest->operands[1] : rest);
    /* Only a dot product has its inputs staged as bfloat16, and it takes subnormals for zero itself. */
    const Buffer *stored = expression_root(cursor.expression)->access.buffer;
    make_stores(&evaluation, prepare_stores(&evaluation, !count && stored && stored->kind == BUFFER_SCRATCH));
}

void cursor_finish(const Cursor *results, const Value *sums, int count, int axis, Lanes lanes) {
    Evaluation *evaluations = NEW_ARRAY(results->emitter->context, Evaluation, count);
    Value **values = NEW_ARRAY(results->emitter->context, Value *, count);
    for (int i = 0; i < count; i++) {
        evaluations[i] = evaluation_start(results[i], axis, lanes, &sums[i]);
        values[i] = prepare_stores(&evaluations[i], true);
    }
    for (int i = 0; i < count; i++) make_stores(&evaluations[i], values[i]);
}

void cursor_prefetch(Cursor cursor, int axis, int64_t count) {
    const Expression *expression = cursor.expression;
    for (int i = 0; i < expression->count; i++) {
        const Access *access = &expression->terms[i].access;
        if (!access->buffer || access->strides[axis] != 1) continue;
        int64_t size = dtypes[access->buffer->dtype].bytes;
        if (stays_in_cache(cursor.emitter->target, access_elements(access, &expression->space) * size)) continue;
        for (int64_t byte = 0; byte < count * size; byte += CACHE_LINE) {
            Value line = v_offset(cursor.emitter, cursor.places[i], DTYPE_UINT8, byte);
            (expression->terms[i].kind == TERM_STORE ? v_prefetch_to_write : v_prefetch)(cursor.emitter, line);
        }
    }
}

int expression_lanes(const Target *target, const Expression *expression, int axis) {
    int bytes = 1;
    for (const Term *term = expression->terms; term <= expression_root(expression); term++) {
        bool gathers = term->access.buffer && (term->access.strides[axis] != 1 || term->operands[INDEX_OPERAND]);
        if (gathers || term->dtype == DTYPE_BOOL) return target->lanes;
        bytes = (int)maximum(bytes, dtypes[dtype_widened(term->dtype)].bytes);
    }
    return (int)maximum(lanes_of(target, bytes), target->lanes);
}

void cursor_run(Cursor cursor, int axis, int64_t count) {
    const Target *target = cursor.emitter->target;
    int width = expression_lanes(target, cursor.expression, axis);
    while (width > target->lanes && width / 2 >= count) width /= 2;
    /* A mere copy would spend as much time on its loop as on its work, so it takes several vectors in each pass. */
    const Term *stored = expression_root(cursor.expression)->operands[0];
    bool widens = stored->kind == TERM_APPLY && stored->op == SCALAR_CONVERT && !dtypes[stored->dtype].is_float;
    int vectors = cursor.expression->count > 2 + widens ? 1 : widens && width == 1 ? 8 : 4;
    EMIT_STRIPS (cursor.emitter, strip, count, vectors * width) {
        Cursor first = cursor_move(cursor, axis, strip.index);
        for (int vector = 0; vector * width < strip.count; vector++) {
            Cursor at = cursor_step(first, axis, vector * width);
            Lanes lanes = {width, (int)minimum(width, strip.count - vector * width)};
            if (lanes.used == 1) lanes.width = 1;
            cursor_perform(at, axis, lanes, NULL, NULL, 0);
        }
    }
}

void cursor_run_axis(const Frame *frame, Cursor cursor, int axis) {
    const Type *space = &cursor.expression->space;
    if (!type_extent(space, axis)) {
        cursor_run(cursor, axis, space->shape[axis]);
        return;
    }
    EMIT_NEEDED_STRIPS(cursor.emitter, strip, space->shape[axis], cursor.emitter->target->lanes,
                       frame_size(frame, space, axis))
    cursor_run(cursor_move(cursor, axis, strip.index), axis, strip.count);
}
