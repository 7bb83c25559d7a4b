/* tune.c - `ampc tune`: write the policy that meets --max-error at the least cost in bytes and time. */
#include "driver/accuracy.h"
#include "driver/commands/command.h"
#include "support/text.h"

static bool check(Context *context, const Options *options) {
    return options->max_error > 0 || options->precision == PRECISION_INT8 ||
           diagnose_error(context, NOWHERE, "tune needs a bound, as in --max-error 0.005");
}

/* "60% of the weights in int8, 39% in fp16" */
static const char *describe_weights(Context *context, const Graph *graph, const PrecisionPlan *plan) {
    double elements[FORMAT_COUNT] = {0}, all = 0;
    for (int i = 0; i < graph->node_count; i++)
        for (int j = 0; j < graph->nodes[i]->operand_count; j++) {
            const Node *operand = graph->nodes[i]->operands[j];
            if (!is_weight(operand)) continue;
            Format format = formats_of_weights(&plan->choices[i].formats);
            elements[format ? format : format_of_dtype(operand->constant->type.dtype)] +=
                (double)type_elements(&operand->type);
            all += (double)type_elements(&operand->type);
        }
    Text text = {.context = context};
    for (Format format = FORMAT_COUNT - 1; format > FORMAT_FLOAT32; format--)
        if (elements[format] > 0)
            text_format(&text, "%s%.0f%% %sin %s", text.size ? ", " : "", 100 * elements[format] / all,
                        text.size ? "" : "of the weights ", format_traits[format].name);
    return text.size ? text.data : "no weights narrowed";
}

static const char *describe_sums(Context *context, const Graph *graph, const PrecisionPlan *plan) {
    int count = 0;
    for (int i = 0; i < graph->node_count; i++) count += plan->choices[i].formats.sums == FORMAT_FLOAT16;
    return count ? arena_format(context, "; %d operator%s in fp16", count, count == 1 ? " sums" : "s sum") : "";
}

static bool perform(Build *build, Bytes *output) {
    Context *context = build->context;
    const Tuning *tuning = build_until(build, STAGE_FOLD) ? accuracy_tune(build) : NULL;
    if (!tuning) return false;
    diagnose_note(context, NOWHERE, "%s: %s, with %d operator%s widened and %s%s", build_precision_name(build),
                  tuning_text(context, tuning), tuning->widened_calls, tuning->widened_calls == 1 ? "" : "s",
                  describe_weights(context, build->folded, tuning->plan),
                  describe_sums(context, build->folded, tuning->plan));
    *output = policy_print(context, tuning->policy);
    return true;
}

const Command tune_command = {
    {"tune", "MODEL --input FILE --max-error E", "Find a policy that meets E, and write it to -o"}, check, perform};
