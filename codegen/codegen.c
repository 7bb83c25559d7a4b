/* codegen.c - the back end's stages in order: kernels, schedules, plan, code.
 * Each makes a new form of the program from the one before, which it leaves as it was. If the result misses a budget,
 * the search in search/ calls the later stages again with other choices. */
#include "codegen/emitters/adapter.h"
#include "codegen/emitters/peak.h"
#include "codegen/kernels/print.h"
#include "codegen/kernels/verify.h"
#include "codegen/search/budget.h"
#include "codegen/search/joins.h"

static int64_t interface_bytes(const Graph *graph) {
    int64_t bytes = 0;
    for (int i = 0; i < graph->input_count; i++) bytes += type_bytes(&graph->inputs[i]->type);
    for (int i = 0; i < graph->output_count; i++) bytes += type_bytes(&graph->outputs[i].node->type);
    return bytes;
}

static bool is_sound(Context *context, const CodegenOptions *options, const KernelProgram *kernels, const char *pass) {
    return !options->verify || kernels_verify(context, kernels, pass);
}

Compiled *generate_code(Context *context, const Graph *graph, const CodegenOptions *options) {
    bool has_fast_floats = options->rescales_in_float || (!options->target->bare_metal && !options->reproducible);
    const Lowered *lowered = lower_graph_for(context, graph, has_fast_floats ? RESCALE_IN_FLOAT : RESCALE_IN_INTEGERS,
                                             options->reproducible);
    if (!lowered) return NULL;

    const KernelProgram *kernels = fuse_kernels(context, lowered);
    if (!is_sound(context, options, kernels, "fuse")) return NULL;
    kernels = update_in_place(context, put_checks_first(context, kernels));
    if (!is_sound(context, options, kernels, "update in place")) return NULL;
    if (!options->no_folds) kernels = fold_scales(context, kernels);
    if (!is_sound(context, options, kernels, "fold scales")) return NULL;

    const Plan *plan = default_plan(context, kernels, options);
    return emit_within_budgets(context, plan, interface_bytes(graph) + plan->state_bytes, options);
}

Compiled *generate_peak_loop(Context *context, const Target *target, int instruction) {
    return emit_peak_loop(context, target, instruction);
}

Compiled *generate_adapter(Context *context, const Target *target, const int *order, int count, bool passes_pool) {
    return emit_adapter(context, target, order, count, passes_pool);
}

Bytes list_kernels(Context *context, const Compiled *compiled) {
    Text text = {.context = context};
    kernels_print(&text, compiled->plan->scheduled->source);
    return text_bytes(&text);
}

Bytes list_plan(Context *context, const Compiled *compiled) {
    Text text = {.context = context};
    for (int i = 0; i < compiled->variant_count; i++) {
        const Plan *plan = compiled->variants[i].plan;
        if (compiled->variant_count > 1)
            text_format(&text, "%svariant %d: %s\n\n", i ? "\n" : "", i, plan->scheduled->target->description);
        scheduled_print(&text, plan->scheduled);
        plan_print(&text, plan);
    }
    return text_bytes(&text);
}
