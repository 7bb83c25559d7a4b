/* bundle_copies.c - have attention read and write past the copies around it.
 * A product has one axis for all its matrices. With a batch, that is samples times heads, and no one stride walks both
 * in the tensors of the layers around attention. Fusion therefore copies the queries, keys, values and results. A
 * bundle (bundle.h) can give the samples and the heads a stride each, and needs none of those copies. */
#include "codegen/kernels/layout.h"
#include "codegen/schedules/bundle.h"
#include "codegen/schedules/scheduler.h"

bool moves_whole_rows(const Kernel *kernel) {
    const Expression *copy = &kernel->result;
    int last = copy->space.rank - 1;
    if (kernel->kind != KERNEL_MAP || kernel->overwrites || copy->count != 2 || last < 0 ||
        kernel_has_lengths(kernel) || copy->terms->kind != TERM_LOAD)
        return false;
    const Access *from = &copy->terms[0].access, *to = &copy->terms[1].access;
    return from->buffer->dtype == to->buffer->dtype && !from->drift && !to->drift && from->strides[last] == 1 &&
           to->strides[last] == 1;
}

static bool is_dense(const Access *access, const Type *space) {
    Layout layout = layout_of_strides(space, access->strides);
    Access dense = {access->buffer};
    layout_strides(space, &layout, dense.strides);
    return type_elements(space) == access->buffer->elements && access_equal(access, &dense, space);
}

/* The copy that makes what the term loads, or takes what it stores, if nothing else touches that buffer. */
static bool find_bypass(Context *context, const ScheduledKernel *kernels, const NameTable *uses, int position,
                        const Term *term, Bypass *bypass) {
    const Buffer *buffer = term->access.buffer;
    if (!buffer || buffer->kind != BUFFER_WORKSPACE || term->access.drift || term->operands[INDEX_OPERAND])
        return false;
    const BufferUse *use = buffer_use(uses, buffer);
    bool is_load = term->kind == TERM_LOAD;
    int other = is_load ? use->first_kernel : use->last_kernel;
    const Kernel *copy = &kernels[other].kernel;
    if (use->writers != 1 || use->readers != 1 || (is_load ? other >= position : other != position + 1) ||
        kernels[other].region != kernels[position].region || !moves_whole_rows(copy))
        return false;
    const Access *near = &copy->result.terms[is_load].access, *far = &copy->result.terms[!is_load].access;
    const BufferUse *far_use = buffer_use(uses, far->buffer);
    bool stays = far->buffer->kind == BUFFER_INPUT || (far->buffer->kind == BUFFER_WORKSPACE && far_use->writers == 1);
    if (!(is_load ? stays : far_use->first_kernel == other) || !is_dense(near, &copy->result.space)) return false;
    const Term *filling = term_store(context, near, term_load(context, far));
    *bypass = (Bypass){expression_create(context, filling, &copy->result.space), other};
    return true;
}

/* Splits the outer axes that run over from one axis of the copy into another. */
static void split_at_copy(Context *context, Stretch *stretch, const Candidate *member, const Expression *expression,
                          const Term *term, const Expression *copy) {
    for (int axis = 0; axis < stretch->outer.rank; axis++) {
        Place place = member->places[axis];
        if (expression == kernel_weights(&member->kernel)) place = place_in_weights(&member->kernel, place);
        int64_t stride = stride_at(&term->access, place);
        for (int own = 0; stride > 0 && own < copy->space.rank; own++) {
            int64_t boundary = expression_root(copy)->access.strides[own];
            if (copy->space.shape[own] > 1 && boundary > stride && boundary % stride == 0 &&
                boundary / stride < stretch->outer.shape[axis])
                split_outer(context, stretch, axis, boundary / stride);
        }
    }
}

int find_bypasses(Context *context, const ScheduledKernel *kernels, const NameTable *uses, Stretch *stretch,
                  Bypass **bypasses) {
    int count = 0;
    *bypasses = NULL;
    for (const Candidate *member = stretch->members; member < stretch->members + stretch->count; member++) {
        const Expression *expressions[MAX_EXPRESSIONS];
        for (int i = kernel_expressions(&member->kernel, expressions) - 1; i >= 0; i--) {
            for (const Term *term = expressions[i]->terms; term <= expression_root(expressions[i]); term++) {
                Bypass bypass;
                if (member->kernel.kind != KERNEL_CONTRACT ||
                    !find_bypass(context, kernels, uses, member->position, term, &bypass))
                    continue;
                split_at_copy(context, stretch, member, expressions[i], term, &bypass.copy);
                APPEND(context, *bypasses, count, bypass);
            }
        }
    }
    return count;
}

/* The heads count as more axes, while the access is carried over to the copy's other side. */
static bool redirect(Context *context, const Expression *copy, Type space, Access *access) {
    Access whole = *access;
    const Region *repeats[MAX_RANK];
    int own_rank = space.rank;
    for (const Drift *drift = access->drift; drift; drift = drift->outer, space.rank++) {
        repeats[space.rank] = drift->loop;
        space.shape[space.rank] = drift->loop->turns;
        whole.strides[space.rank] = drift->elements;
    }
    Expression seen = *copy;
    if (!view_as_loaded(context, &seen, &whole, &space)) return false;
    *access = seen.terms->access;
    for (int axis = space.rank - 1; axis >= own_rank; axis--) {
        *access = access_with_drift(context, *access, repeats[axis], access->strides[axis]);
        access->strides[axis] = 0;
    }
    return true;
}

bool take_bypass(Context *context, const Bypass *bypass, ScheduledKernel *members, int member_count) {
    for (ScheduledKernel *member = members; member < members + member_count; member++) {
        Expression *expressions[MAX_EXPRESSIONS];
        for (int i = kernel_editable_expressions(&member->kernel, expressions) - 1; i >= 0; i--)
            for (int j = 0; j < expressions[i]->count; j++)
                if (expressions[i]->terms[j].access.buffer == expression_root(&bypass->copy)->access.buffer)
                    return redirect(context, &bypass->copy, expressions[i]->space,
                                    &expression_edit(context, expressions[i])[j].access);
    }
    return false;
}
