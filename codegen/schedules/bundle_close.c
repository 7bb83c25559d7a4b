/* bundle_close.c - make one kernel of a bundle's members (bundle.h), and lay their private tensors out in its scratch.
 */
#include "codegen/schedules/bundle.h"
#include "codegen/schedules/scheduler.h"
#include "codegen/schedules/work.h"
#include "support/integer.h"

const Private *bundle_private(const Bundle *bundle, const Buffer *buffer) {
    for (int i = 0; i < bundle->private_count; i++)
        if (bundle->privates[i].buffer == buffer) return &bundle->privates[i];
    return NULL;
}

/* How many loads of the buffer the members have, from this one on. */
static int count_loads(const Bundle *bundle, const ScheduledKernel *member, const Buffer *buffer) {
    int count = 0;
    for (; member < bundle->members + bundle->member_count; member++) {
        const Expression *expressions[MAX_EXPRESSIONS];
        for (int i = kernel_expressions(&member->kernel, expressions) - 1; i >= 0; i--)
            for (const Term *term = expressions[i]->terms; term <= expression_root(expressions[i]); term++)
                count += term->kind == TERM_LOAD && term->access.buffer == buffer;
    }
    return count;
}

/* A private tensor that the expression reads for the last time just as its first store writes `fresh`, or NULL. */
static const Private *replaced_by(const Bundle *bundle, const ScheduledKernel *member, const Expression *expression,
                                  const Private *fresh) {
    const Private *found = NULL;
    for (const Term *term = expression->terms; term <= expression_root(expression); term++) {
        if (term->kind == TERM_STORE) return term->access.buffer == fresh->buffer ? found : NULL;
        const Private *old = bundle_private(bundle, term->access.buffer);
        if (old && old->row_bytes == fresh->row_bytes && old->buffer->elements == fresh->buffer->elements &&
            count_loads(bundle, member, old->buffer) == 1)
            found = old;
    }
    return NULL;
}

static const Private *find_replaced(const Bundle *bundle, const Private *fresh) {
    const Private *found = NULL;
    for (const ScheduledKernel *member = bundle->members; member < bundle->members + bundle->member_count; member++) {
        const Expression *expressions[MAX_EXPRESSIONS];
        for (int i = kernel_expressions(&member->kernel, expressions) - 1; !found && i >= 0; i--)
            found = replaced_by(bundle, member, expressions[i], fresh);
    }
    return found;
}

/* Returns the bytes that each worker needs. */
static int64_t lay_out(Context *context, const Target *target, Bundle *bundle) {
    int64_t end = 0, members_need = 0;
    for (const ScheduledKernel *member = bundle->members; member < bundle->members + bundle->member_count; member++) {
        const Buffer *panels = kernel_output(&member->kernel);
        if (!member->takes_block && !bundle_private(bundle, panels))
            APPEND(context, bundle->privates, bundle->private_count, (Private){panels});
        members_need = maximum(members_need, member->schedule.scratch_bytes);
    }
    for (Private *private = bundle->privates; private < bundle->privates + bundle->private_count; private ++) {
        const Private *replaced = private->row_bytes ? find_replaced(bundle, private) : NULL;
        private->offset = replaced ? replaced->offset : end;
        int64_t bytes = private->row_bytes ? bundle->block_rows * private->row_bytes : buffer_bytes(private->buffer);
        if (!replaced) end += round_up(bytes, target->alignment);
    }
    bundle->members_scratch = end;
    return maximum(end + members_need, target->alignment);
}

/* It has its last member's spaces, whose first axis is the rows. */
static ScheduledKernel close_bundle(const Scheduler *scheduler, Bundle *bundle) {
    const ScheduledKernel *first = bundle->members, *last = first + bundle->member_count - 1;
    ScheduledKernel whole = helper_kernel(first, last->kernel);
    whole.kernel.node = first->kernel.node;
    int64_t heads = type_elements(&bundle->heads);
    int64_t units = heads * divide_up(last->kernel.result.space.shape[0], bundle->block_rows);
    whole.schedule = (Schedule){METHOD_BUNDLE,
                                units == 1 ? 1 : bundle->workers,
                                units,
                                heads,
                                bundle->block_rows,
                                lay_out(scheduler->context, scheduler->target, bundle)};
    for (const ScheduledKernel *member = first; member <= last; member++)
        whole.schedule.bundle.work += capped_size(member_work(scheduler->target, member));
    whole.scratch_used = whole.schedule.workers * whole.schedule.scratch_bytes;
    whole.scratch =
        buffer_create(scheduler->context, BUFFER_WORKSPACE, DTYPE_UINT8, whole.scratch_used, whole.kernel.node);
    return whole;
}

void close_bundles(Scheduler *scheduler) {
    int kept = 0;
    for (int i = 0; i < scheduler->kernel_count; i++) {
        ScheduledKernel scheduled = scheduler->kernels[i];
        Bundle *bundle = scheduled.bundle;
        if (bundle) {
            APPEND(scheduler->context, bundle->members, bundle->member_count, scheduled);
            if (i + 1 < scheduler->kernel_count && scheduler->kernels[i + 1].bundle == bundle) continue;
            scheduled = close_bundle(scheduler, bundle);
        }
        scheduler->kernels[kept++] = scheduled;
    }
    scheduler->kernel_count = kept;
}
