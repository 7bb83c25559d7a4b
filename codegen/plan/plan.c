/* plan.c - turn kernels into calls, and decide which buffers share bytes by design. */
#include "codegen/plan/plan.h"

#include "codegen/plan/chain.h"
#include "codegen/plan/lifetimes.h"
#include "codegen/plan/memory.h"
#include "codegen/plan/steps.h"
#include "support/integer.h"

static bool is_read_in_step(const ScheduledKernel *kernel, const BufferUse *use, const Argument *store) {
    for (const Argument *load = kernel->arguments; load < kernel->arguments + kernel->argument_count; load++)
        if (load->use == use && !arguments_in_step(kernel, load, store)) return false;
    return true;
}

static bool is_first_of_buffer(const ScheduledKernel *kernel, const Argument *argument) {
    const Argument *first = kernel->arguments;
    while (first->use != argument->use) first++;
    return first == argument;
}

/* In a loop, a buffer that was filled before it is needed again by the next turn, unless each has its own part. */
static bool outlives_turn(const ScheduledProgram *scheduled, const ScheduledKernel *kernel, const Argument *argument) {
    const Drift *drift = argument_drift(argument);
    if (drift) return !drift->loop->is_over_samples;
    return !region_is_within(scheduled->kernels[argument->use->first_kernel].region, innermost_loop(kernel->region));
}

/* Whether each element that the load takes is read for the last time just before the store writes the same one. */
static bool can_replace(const ScheduledProgram *scheduled, int position, const Argument *load, const Argument *store) {
    const ScheduledKernel *kernel = &scheduled->kernels[position];
    const Buffer *old = load->use->buffer, *fresh = store->use->buffer;
    if (old->kind != BUFFER_WORKSPACE || load->use->last_kernel != position || outlives_turn(scheduled, kernel, load))
        return false;
    return old->elements == fresh->elements && is_read_in_step(kernel, load->use, store);
}

/* Each store takes the first buffer that suits it after the one that the store before it took. */
const BufferUse *overwritten_buffer(const ScheduledProgram *scheduled, int position, const Argument *wanted) {
    const ScheduledKernel *kernel = &scheduled->kernels[position];
    const Argument *untaken = kernel->arguments, *end = kernel->arguments + kernel->argument_count;
    for (const Argument *store = kernel->arguments; store <= wanted; store++) {
        if (!argument_is_stored(store) || store->use->buffer->kind != BUFFER_WORKSPACE || store->use->writers > 1)
            continue;
        const Argument *load = untaken;
        while (load != end && !(is_first_of_buffer(kernel, load) && can_replace(scheduled, position, load, store)))
            load++;
        if (load == end) continue;
        if (store == wanted) return load->use;
        untaken = load + 1;
    }
    return NULL;
}

static void append_whole(Plan *plan, int position) {
    const ScheduledKernel *kernel = &plan->scheduled->kernels[position];
    for (const Argument *store = kernel->arguments; store <= scheduled_output(kernel); store++) {
        const BufferUse *replaced = overwritten_buffer(plan->scheduled, position, store);
        if (replaced) plan->homes[store->use->number].alias = owning_home(plan, replaced);
    }
    append_call(plan, kernel, 0, kernel->schedule.units, NULL);
}

static void create_homes(Plan *plan) {
    const ScheduledProgram *scheduled = plan->scheduled;
    plan->homes = NEW_ARRAY(plan->context, Home, scheduled->buffer_count);
    for (int i = 0; i < scheduled->kernel_count; i++) {
        for (int slot = 0; slot < scheduled->kernels[i].argument_count; slot++) {
            const Argument *argument = &scheduled->kernels[i].arguments[slot];
            const Buffer *buffer = argument->use->buffer;
            if (argument->use->first_kernel != i) continue;
            plan->homes[argument->use->number] =
                (Home){buffer, scheduled->kernels[i].kernel.node, .bytes = buffer_bytes(buffer), .first_call = -1,
                       .role = argument->term ? "tensor" : "scratch"};
        }
    }
}

/* A state that keeps lengths starts with them, as int32 by Length.place. */
static void place_state(Plan *plan) {
    const Lengths *lengths = &plan->scheduled->source->lowered->lengths;
    if (lengths->kept_count) plan->state_bytes = lengths->count * (int64_t)sizeof(int32_t);
    for (Home *home = plan->homes; home < plan->homes + plan->scheduled->buffer_count; home++) {
        if (home->buffer->kind != BUFFER_STATE) continue;
        home->offset = round_up(plan->state_bytes, plan->scheduled->target->alignment);
        plan->state_bytes = home->offset + home->bytes;
    }
}

const Plan *place_program(Context *context, const ScheduledProgram *scheduled, const Chain *chains) {
    Plan *plan = NEW(context, Plan);
    *plan = (Plan){context, scheduled, chains};
    create_homes(plan);
    for (int i = 0; i < scheduled->kernel_count; i++) {
        if (chains && chains[i].last > i) {
            chain_append(plan, chains[i]);
            i = chains[i].last;
        } else {
            append_whole(plan, i);
        }
    }
    build_steps(plan);
    find_lifetimes(plan);
    place_buffers(plan);
    place_state(plan);
    return plan;
}

int64_t plan_offset(const Plan *plan, const BufferUse *use) {
    return use->buffer->kind == BUFFER_WEIGHTS ? use->buffer->offset : owning_home(plan, use)->offset;
}

int64_t plan_argument_offset(const Plan *plan, const KernelCall *call, int slot) {
    const Argument *argument = &call->kernel->arguments[slot];
    int64_t element = (argument->term ? argument->term->access.offset : 0) - (call->shifts ? call->shifts[slot] : 0);
    return plan_offset(plan, argument->use) + element * dtypes[argument->use->buffer->dtype].bytes;
}

int plan_kernel_position(const Plan *plan, const KernelCall *call) {
    const ScheduledKernel *kernel = call->kernel;
    return kernel->origin ? (int)(kernel - plan->scheduled->kernels) : kernel->arguments[0].use->first_kernel;
}

int plan_run_calls(const Plan *plan) {
    return plan->reset ? plan->reset->first_call : plan->call_count;
}
