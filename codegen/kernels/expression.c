/* expression.c - build terms, and move expressions from one space to another.
 * Terms without an access have strides of zero, which every change of space leaves alone. */
#include "codegen/kernels/expression.h"

#include <string.h>

const Buffer lengths_buffer = {BUFFER_LENGTHS, DTYPE_INT32, MOST_LENGTHS};

Buffer *buffer_create(Context *context, BufferKind kind, Dtype dtype, int64_t elements, const Node *node) {
    Buffer *buffer = NEW(context, Buffer);
    *buffer = (Buffer){.kind = kind, .dtype = dtype, .elements = elements, .node = node};
    return buffer;
}

int64_t buffer_bytes(const Buffer *buffer) {
    return buffer->elements * dtypes[buffer->dtype].bytes;
}

static bool drift_equal(const Drift *a, const Drift *b) {
    for (; a && b; a = a->outer, b = b->outer)
        if (a->loop != b->loop || !extent_equal(a->extent, b->extent) || a->elements != b->elements) return false;
    return a == b;
}

bool access_equal(const Access *a, const Access *b, const Type *space) {
    for (int axis = 0; axis < space->rank; axis++)
        if (space->shape[axis] > 1 && a->strides[axis] != b->strides[axis]) return false;
    return a->buffer == b->buffer && a->offset == b->offset && drift_equal(a->drift, b->drift);
}

static int64_t tree_size(const Term *term) {
    int64_t size = 1;
    for (int i = 0; i < MAX_OPERANDS; i++)
        if (term->operands[i]) size += term->operands[i]->size;
    return size;
}

const Term *term_create(Context *context, Term term) {
    term.size = tree_size(&term);
    return arena_copy(context, &term, sizeof term);
}

const Term *term_load(Context *context, const Access *access) {
    Dtype dtype = dtype_widened(access->buffer->dtype);
    return term_create(context, (Term){.kind = TERM_LOAD, .dtype = dtype, .access = *access});
}

const Term *term_number(Context *context, Dtype dtype, Scalar number) {
    return term_create(context, (Term){.kind = TERM_NUMBER, .dtype = dtype, .number = number});
}

const Term *term_with_integer(Context *context, ScalarOp op, const Term *x, int64_t value) {
    return term_binary(context, op, x, term_number(context, x->dtype, (Scalar){.integer = value}));
}

static const Term *add_multiple(Context *context, const Term *sum, const Term *term, int64_t factor) {
    if (factor != 1) term = term_with_integer(context, SCALAR_MULTIPLY, term, factor);
    return sum->kind == TERM_NUMBER && !sum->number.integer ? term : term_binary(context, SCALAR_ADD, term, sum);
}

const Term *term_extent(Context *context, const Extent *extent) {
    const Term *sum = term_number(context, DTYPE_INT32, (Scalar){.integer = extent->constant});
    for (int place = 0; place < MOST_LENGTHS; place++) {
        if (!extent->lengths[place]) continue;
        Share share = extent->shares[place];
        const Term *term = term_load(context, &(Access){&lengths_buffer, place});
        if (share.factor) sum = add_multiple(context, sum, term, share.factor);
        if (!share.quotients) continue;
        term = term_with_integer(context, SCALAR_DIVIDE, term_with_integer(context, SCALAR_ADD, term, share.offset),
                                 share.divisor);
        sum = add_multiple(context, sum, term, share.quotients);
    }
    return sum;
}

const Term *term_constant(Context *context, const Primitive *constant) {
    Tensor distinct = tensor_without_repeats(constant->constant);
    int64_t elements = type_elements(&distinct.type);
    if (elements == 1) {
        Dtype dtype = dtype_widened(constant->type.dtype);
        return term_number(context, dtype, scalar_convert(distinct.type.dtype, dtype, tensor_element(&distinct, 0)));
    }
    Buffer *buffer = buffer_create(context, BUFFER_CONSTANT, constant->storage, elements, constant->node);
    buffer->constant = constant;
    Access access = {buffer};
    memcpy(access.strides, constant->constant->strides, (size_t)constant->type.rank * sizeof(int64_t));
    return term_load(context, &access);
}

const Term *term_binary(Context *context, ScalarOp op, const Term *a, const Term *b) {
    return term_create(context,
                       (Term){.kind = TERM_APPLY, .dtype = dtype_widened(a->dtype), .op = op, .operands = {a, b}});
}

const Term *term_convert(Context *context, const Term *value, Dtype dtype) {
    if (dtype_widened(value->dtype) == dtype) return value;
    return term_create(context, (Term){TERM_APPLY, dtype, SCALAR_CONVERT, .operands = {value}});
}

const Term *term_store(Context *context, const Access *access, const Term *value) {
    Dtype dtype = dtype_widened(access->buffer->dtype);
    return term_create(context, (Term){.kind = TERM_STORE, .dtype = dtype, .operands = {value}, .access = *access});
}

const Term *term_as_stored(Context *context, const Term *store) {
    Dtype dtype = store->access.buffer->dtype;
    if (!dtype_is_narrow(dtype)) return store->operands[0];
    return term_create(context, (Term){TERM_APPLY, dtype, SCALAR_CONVERT, .operands = {store->operands[0]}});
}

const Term *term_both(Context *context, const Term *first, const Term *second) {
    return term_create(context, (Term){.kind = TERM_BOTH, .dtype = second->dtype, .operands = {first, second}});
}

bool term_is_leaf(const Term *term) {
    return term->size == 1;
}

bool term_varies_along(const Term *term, int axis) {
    for (int i = 0; i < MAX_OPERANDS; i++)
        if (term->operands[i] && term_varies_along(term->operands[i], axis)) return true;
    return term->access.strides[axis] != 0;
}

bool term_is_plain_load(const Term *term) {
    return term->kind == TERM_LOAD && term_is_leaf(term);
}

bool term_is_constant_load(const Term *term) {
    return term_is_plain_load(term) && term->access.buffer->kind == BUFFER_CONSTANT;
}

const Blocks *term_blocks(const Term *term) {
    const Buffer *buffer = term->access.buffer;
    return buffer && buffer->kind == BUFFER_CONSTANT ? buffer->constant->blocks : NULL;
}

Tensor term_tensor(const Term *load, const Type *space) {
    const Tensor *whole = load->access.buffer->constant->constant;
    Tensor tensor = {*space, whole->data + load->access.offset * dtypes[whole->type.dtype].bytes};
    tensor.type.dtype = whole->type.dtype;
    memcpy(tensor.strides, load->access.strides, sizeof tensor.strides);
    return tensor;
}

static bool term_equal(const Term *a, const Term *b, const Type *space) {
    for (int i = 0; i < MAX_OPERANDS; i++)
        if (a->operands[i] != b->operands[i]) return false;
    return a->kind == b->kind && a->dtype == b->dtype && a->op == b->op && a->relaxable == b->relaxable &&
           a->number.integer == b->number.integer && a->index_stride == b->index_stride &&
           access_equal(&a->access, &b->access, space);
}

/* Adds a term and its operands to the expression, unless equal ones are there already. Fusion limits the size of a
 * tree, and so the depth of this recursion. */
static const Term *intern_term(Expression *expression, Term *terms, const Term *term) {
    Term copy = *term;
    for (int i = 0; i < MAX_OPERANDS; i++)
        if (term->operands[i]) copy.operands[i] = intern_term(expression, terms, term->operands[i]);
    for (int i = 0; i < expression->count; i++)
        if (term_equal(&expression->terms[i], &copy, &expression->space)) return &expression->terms[i];
    terms[expression->count] = copy;
    return &expression->terms[expression->count++];
}

Expression expression_create(Context *context, const Term *root, const Type *space) {
    Term *terms = NEW_ARRAY(context, Term, root->size);
    Expression expression = {*space, terms};
    intern_term(&expression, terms, root);
    return expression;
}

const Term *expression_root(const Expression *expression) {
    return &expression->terms[expression->count - 1];
}

const Term *expression_only_reader(const Expression *expression, const Term *term) {
    const Term *reader = NULL;
    for (int i = 0; i < expression->count; i++) {
        for (int j = 0; j < MAX_OPERANDS; j++) {
            if (expression->terms[i].operands[j] != term) continue;
            if (reader) return NULL;
            reader = &expression->terms[i];
        }
    }
    return reader;
}

Term *expression_edit(Context *context, Expression *expression) {
    Term *terms = NEW_ARRAY(context, Term, expression->count);
    for (int i = 0; i < expression->count; i++) {
        terms[i] = expression->terms[i];
        for (int j = 0; j < MAX_OPERANDS; j++)
            if (terms[i].operands[j]) terms[i].operands[j] = terms + (terms[i].operands[j] - expression->terms);
    }
    expression->terms = terms;
    return terms;
}

Expression expression_replace(Context *context, const Expression *expression, const Term *term,
                              const Term *replacement) {
    Expression copy = *expression;
    Term *terms = expression_edit(context, &copy);
    terms[term - expression->terms] = *replacement;
    for (int i = 0; i < copy.count; i++) terms[i].size = tree_size(&terms[i]);
    return expression_create(context, expression_root(&copy), &copy.space);
}

void expression_view(Context *context, Expression *expression, const Type *space, const View *view) {
    Term *terms = expression_edit(context, expression);
    for (int i = 0; i < expression->count; i++) {
        Access *access = &terms[i].access, viewed = {access->buffer, access->offset, .drift = access->drift};
        for (int axis = 0; axis < expression->space.rank; axis++)
            viewed.offset += view->start[axis] * access->strides[axis];
        for (int axis = 0; axis < space->rank; axis++)
            if (view->step[axis]) viewed.strides[axis] = view->step[axis] * access->strides[view->source[axis]];
        *access = viewed;
    }
    expression->space = *space;
}

void expression_transpose(Context *context, Expression *expression, const int *axes) {
    Type space = expression->space;
    View view = {0};
    bool moves = false;
    for (int axis = 0; axis < space.rank; axis++) {
        moves |= axes[axis] != axis;
        space.shape[axis] = expression->space.shape[axes[axis]];
        type_set_extent(context, &space, axis, type_extent(&expression->space, axes[axis]));
        view.source[axis] = axes[axis];
        view.step[axis] = 1;
    }
    if (moves) expression_view(context, expression, &space, &view);
}

void expression_slice(Context *context, Expression *expression, int axis, int64_t count, int64_t step) {
    if (count != expression->space.shape[axis]) type_set_extent(context, &expression->space, axis, NULL);
    expression->space.shape[axis] = count;
    Term *terms = expression_edit(context, expression);
    for (int i = 0; i < expression->count; i++) terms[i].access.strides[axis] *= step;
}

static bool can_reshape(const Expression *expression, const Type *space) {
    int64_t strides[MAX_RANK];
    for (int i = 0; i < expression->count; i++)
        if (!strides_reshape(&expression->space, expression->terms[i].access.strides, space, strides)) return false;
    return true;
}

bool expression_reshape(Context *context, Expression *expression, const Type *space) {
    if (!can_reshape(expression, space)) return false;
    Term *terms = NULL; /* a copy, made only if some stride changes */
    for (int i = 0; i < expression->count; i++) {
        int64_t strides[MAX_RANK] = {0};
        strides_reshape(&expression->space, expression->terms[i].access.strides, space, strides);
        for (int axis = 0; axis < MAX_RANK; axis++)
            if (axis >= space->rank || space->shape[axis] <= 1) strides[axis] = 0;
        if (memcmp(strides, expression->terms[i].access.strides, sizeof strides) == 0) continue;
        if (!terms) terms = expression_edit(context, expression);
        memcpy(terms[i].access.strides, strides, sizeof strides);
    }
    expression->space = *space;
    return true;
}

static Type merged_space(Type space, int axis) {
    space.shape[axis] *= space.shape[axis + 1];
    space.rank--;
    for (int later = axis + 1; later < space.rank; later++) space.shape[later] = space.shape[later + 1];
    return space;
}

bool expression_can_merge(const Expression *expression, int axis) {
    Type space = merged_space(expression->space, axis);
    bool leaves_gaps = type_extent(&expression->space, axis + 1) && expression->space.shape[axis] > 1;
    return !leaves_gaps && can_reshape(expression, &space);
}

bool expression_merge(Context *context, Expression *expression, int axis) {
    Type space = merged_space(expression->space, axis);
    return extents_reshape(context, &expression->space, &space) && expression_reshape(context, expression, &space);
}

Access access_dense(const Buffer *buffer, const Type *type) {
    Access access = {buffer};
    strides_dense(type, access.strides);
    return access;
}

Access access_new_room(Context *context, Dtype dtype, const Type *space, const Node *node) {
    return access_dense(buffer_create(context, BUFFER_WORKSPACE, dtype, type_elements(space), node), space);
}

int64_t access_elements(const Access *access, const Type *space) {
    int64_t elements = 1;
    for (int axis = 0; axis < space->rank; axis++)
        if (access->strides[axis]) elements *= space->shape[axis];
    return elements;
}
