/* facts.c - copy the facts of a plan into the plain lists of codegen.h. */
#include "codegen/plan/facts.h"

#include "codegen/schedules/winograd_form.h"
#include "support/integer.h"

static int64_t bytes_reached(const Argument *argument) {
    const Access *access = &argument->term->access;
    int64_t bytes = access_elements(access, &argument->expression->space) * dtypes[access->buffer->dtype].bytes;
    for (const Drift *drift = access->drift; drift != argument_drift(argument); drift = drift->outer)
        bytes *= drift->loop->turns;
    return minimum(bytes, buffer_bytes(access->buffer));
}

static bool repeats_a_load(const ScheduledKernel *scheduled, const Argument *argument) {
    for (const Argument *earlier = scheduled->arguments; earlier != argument; earlier++)
        if (earlier->term && earlier->use == argument->use && earlier->term->kind == argument->term->kind &&
            earlier->term->access.offset == argument->term->access.offset)
            return true;
    return false;
}

/* Winograd's form is credited only with the products that it makes. `share` is the step's, of its kernel's units. */
static void count_products(const Target *target, const ScheduledKernel *scheduled, double share, StepFacts *facts) {
    const Kernel *kernel = &scheduled->kernel;
    const Schedule *schedule = &scheduled->schedule;
    int64_t products = kernel_macs(kernel);
    if (schedule->method == METHOD_WINOGRAD) products = winograd_products(kernel, &schedule->winograd);
    facts->products += (int64_t)(share * (double)products);
    facts->macs += (int64_t)(share * (double)kernel_repeated_macs(kernel, scheduled->region));
    if (schedule->method == METHOD_CONTRACT)
        facts->instruction = (int)schedule->contract.multiplication.instruction;
    else if (kernel_weights(kernel))
        facts->instruction = (int)(window_instruction(target, kernel) - multiply_adds);
}

static void count_work(const Target *target, const ScheduledKernel *scheduled, double share, StepFacts *facts) {
    int count;
    const ScheduledKernel *parts = scheduled_parts(scheduled, &count);
    for (int i = 0; i < count; i++)
        count_products(target, &parts[i], share * (double)scheduled_heads(scheduled), facts);
    facts->workers = (int)maximum(scheduled->schedule.workers, 1);
    for (int slot = 0; slot < scheduled->argument_count; slot++) {
        const Argument *argument = &scheduled->arguments[slot];
        if (!argument->term || repeats_a_load(scheduled, argument)) continue;
        int64_t *bytes =
            argument->use->buffer->kind == BUFFER_WEIGHTS ? &facts->weight_bytes : &facts->activation_bytes;
        *bytes += (int64_t)(share * (double)bytes_reached(argument));
    }
}

static void describe_plan(Context *context, const Plan *plan, Compiled *compiled) {
    const PackedWeights *weights = &plan->scheduled->weights;
    compiled->plan = plan;
    compiled->workspace_bytes = plan->workspace_bytes;
    compiled->busiest_step = plan->busiest_call;
    compiled->state_bytes = plan->state_bytes;
    compiled->weight_bytes = weights->bytes;
    compiled->packed_weights = weights;
    compiled->macs = plan->scheduled->macs;
    for (int i = 0; i < plan->bank_count; i++) compiled->banks[i] = plan->bank_facts[i];
    for (int i = 0; i < plan_run_calls(plan); i++) {
        const KernelCall *call = &plan->calls[i];
        const ScheduledKernel *scheduled = call->kernel;
        double share = (double)(call->end - call->begin) / (double)scheduled->schedule.units;
        StepFacts facts = {scheduled_summary(context, scheduled), scheduled->kernel.node, 0,
                           scheduled->schedule.method == METHOD_WINOGRAD,
                           .kernel = compiled->first_kernel + plan_kernel_position(plan, call)};
        count_work(plan->scheduled->target, scheduled, share, &facts);
        APPEND(context, compiled->steps, compiled->step_count, facts);
    }
    for (int i = 0; i < plan->tenant_count; i++) {
        const Home *home = plan->tenants[i];
        BufferFacts facts = {home->writer,     home->role,      home->offset, home->bytes,
                             home->first_call, home->last_call, home->bank,   home->buffer->dtype};
        APPEND(context, compiled->buffers, compiled->buffer_count, facts);
    }
    for (int i = 0; i < weights->packing_count; i++) {
        const Packing *packing = &weights->packings[i];
        const Buffer *buffer = packing->buffer;
        WeightFacts facts = {packing->reader, buffer->node,        buffer->dtype, type_elements(&packing->tensor.type),
                             buffer->offset,  buffer_bytes(buffer)};
        APPEND(context, compiled->weights, compiled->weight_count, facts);
    }
}

/* The caller's memory must suit whichever variant runs. */
static void size_workspace(Compiled *whole) {
    int64_t in_banks = 0;
    for (const Compiled *variant = whole->variants; variant < whole->variants + whole->variant_count; variant++) {
        whole->workspace_bytes = maximum(whole->workspace_bytes, variant->workspace_bytes);
        for (int i = 0; i < MOST_BANKS; i++)
            whole->banks[i].bytes = maximum(whole->banks[i].bytes, variant->banks[i].bytes);
    }
    for (int i = 0; i < MOST_BANKS; i++) in_banks += whole->banks[i].bytes;
    whole->workspace_bytes = maximum(whole->workspace_bytes, in_banks);
}

Compiled *gather_facts(Context *context, const Plan *const *plans, int count) {
    Compiled *variants = NEW_ARRAY(context, Compiled, count);
    const Node **kernels = NULL;
    int kernel_count = 0;
    for (int i = 0; i < count; i++) {
        const ScheduledProgram *program = plans[i]->scheduled;
        variants[i].first_kernel = kernel_count;
        for (int j = 0; j < program->kernel_count; j++)
            APPEND(context, kernels, kernel_count, program->kernels[j].kernel.node);
        describe_plan(context, plans[i], &variants[i]);
    }
    Compiled *whole = arena_copy(context, variants, sizeof *variants);
    whole->variants = variants;
    whole->variant_count = count;
    whole->kernels = kernels;
    whole->kernel_count = kernel_count;
    size_workspace(whole);

    /* Each variant's weights include those of the variants before it. */
    const Compiled *last = &variants[count - 1];
    whole->weight_bytes = last->weight_bytes;
    whole->weights = last->weights;
    whole->weight_count = last->weight_count;
    whole->packed_weights = last->packed_weights;
    return whole;
}

void rewrite_weights(const Compiled *compiled, int number, uint8_t *weights) {
    PackedWeights one = *(const PackedWeights *)compiled->packed_weights;
    one.packings += number;
    one.packing_count = 1;
    write_weights(&one, weights);
}
