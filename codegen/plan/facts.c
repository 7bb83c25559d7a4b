/* facts.c - copy the facts of a plan into the plain lists of codegen.h. */
#include "codegen/plan/facts.h"

#include "support/integer.h"

static void describe_plan(Context *context, const Plan *plan, Compiled *compiled) {
    const PackedWeights *weights = &plan->scheduled->weights;
    compiled->plan = plan;
    compiled->workspace_bytes = plan->workspace_bytes;
    compiled->busiest_step = plan->busiest_call;
    compiled->state_bytes = plan->state_bytes;
    compiled->weight_bytes = weights->bytes;
    compiled->packed_weights = weights;
    compiled->macs = plan->scheduled->macs;
    for (int i = 0; i < plan_run_calls(plan); i++) {
        const KernelCall *call = &plan->calls[i];
        const ScheduledKernel *scheduled = call->kernel;
        double share = (double)(call->end - call->begin) / (double)scheduled->schedule.units;
        StepFacts facts = {scheduled_summary(context, scheduled), scheduled->kernel.node,
                           (int64_t)(share * (double)kernel_repeated_macs(&scheduled->kernel, call->region)),
                           scheduled->schedule.method == METHOD_WINOGRAD};
        APPEND(context, compiled->steps, compiled->step_count, facts);
    }
    for (int i = 0; i < plan->tenant_count; i++) {
        const Home *home = plan->tenants[i];
        BufferFacts facts = {home->writer, home->role, home->offset, home->bytes, home->first_call, home->last_call};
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

Compiled *gather_facts(Context *context, const Plan *const *plans, int count) {
    Compiled *variants = NEW_ARRAY(context, Compiled, count);
    for (int i = 0; i < count; i++) describe_plan(context, plans[i], &variants[i]);
    Compiled *whole = arena_copy(context, variants, sizeof *variants);
    whole->variants = variants;
    whole->variant_count = count;
    for (int i = 1; i < count; i++)
        whole->workspace_bytes = maximum(whole->workspace_bytes, variants[i].workspace_bytes);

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
