/* print.c - the plan as text, for --emit plan: where each buffer lies, and then the tree of steps.
 * It follows the text of the scheduled program, whose names for buffers and numbers for kernels it uses. */
#include "codegen/kernels/print.h"

#include <inttypes.h>
#include <string.h>

#include "codegen/plan/plan.h"

enum { INDENT = 4 };

static const char *home_name(const Plan *plan, const Home *home) {
    bool is_scratch = strcmp(home->role, "scratch") == 0;
    return buffer_name(plan->context, is_scratch ? &(Buffer){BUFFER_SCRATCH} : home->buffer, (int)(home - plan->homes));
}

static void print_homes(Text *text, const Plan *plan, BufferKind kind, const char *title, int64_t bytes) {
    text_format(text, "\n%s: %" PRId64 " bytes\n", title, bytes);
    for (const Home *home = plan->homes; home < plan->homes + plan->scheduled->buffer_count; home++) {
        if (home->buffer->kind != kind) continue;
        text_format(text, "    %-12s ", home_name(plan, home));
        int64_t offset = home->offset - plan->bank_facts[home->bank].offset;
        if (home->alias)
            text_format(text, "in the bytes of %s", home_name(plan, home->alias));
        else
            text_format(text, "bytes %" PRId64 " to %" PRId64, offset, offset + home->bytes - 1);
        if (!home->alias && kind == BUFFER_WORKSPACE && plan->banks)
            text_format(text, " of %s", plan->banks[home->bank].name);
        if (!home->alias && kind == BUFFER_WORKSPACE)
            text_format(text, ", alive from call %d to %d", home->first_call, home->last_call);
        text_format(text, "%s\n", home->bytes < buffer_bytes(home->buffer) ? ", a few lines at a time" : "");
    }
}

static void print_arguments(Text *text, const KernelCall *call, bool written) {
    const char *separator = written ? "; writes " : "; reads ";
    for (int slot = 0; slot < call->kernel->argument_count; slot++) {
        const Argument *argument = &call->kernel->arguments[slot];
        bool is_skipped = argument_is_written(argument) != written || argument->use->buffer->kind == BUFFER_WEIGHTS;
        for (const Argument *earlier = call->kernel->arguments; earlier < argument; earlier++)
            is_skipped |= earlier->use == argument->use && argument_is_written(earlier) == written;
        if (is_skipped) continue;
        text_format(text, "%s%s", separator, argument_name(text->context, argument));
        if (call->shifts && call->shifts[slot])
            text_format(text, " (kept from element %" PRId64 " on)", call->shifts[slot]);
        separator = ", ";
    }
}

static void print_call(Text *text, const Plan *plan, const KernelCall *call) {
    const ScheduledKernel *kernel = call->kernel;
    text_format(text, "call %d: ", (int)(call - plan->calls));
    if (!kernel->origin) {
        text_format(text, "slide %s back by %" PRId64 " elements\n", argument_name(text->context, kernel->arguments),
                    -call->shifts[0]);
        return;
    }
    text_format(text, "kernel %d", (int)(kernel - plan->scheduled->kernels));
    if (call->end - call->begin < kernel->schedule.units)
        text_format(text, ", units %" PRId64 " to %" PRId64, call->begin, call->end - 1);
    const UnitLimit *limit = &call->limit;
    if (limit->rows)
        text_format(text, ", units below ceil((%s)/%" PRId64 ")*%" PRId64,
                    printable(text->context, extent_text(text->context, limit->rows)), limit->slab_rows,
                    limit->slab_units);
    print_arguments(text, call, false);
    print_arguments(text, call, true);
    text_format(text, "\n");
}

/* Recurses no deeper than steps nest. */
static void print_steps(Text *text, const Plan *plan, const Step *steps, int indent) {
    for (const Step *step = steps; step; step = step->next) {
        for (int call = step->first_call; step->kind == STEP_CALLS && call < step->end_call; call++) {
            text_format(text, "%*s", indent, "");
            print_call(text, plan, &plan->calls[call]);
        }
        if (step->kind == STEP_REPEAT)
            text_format(text, "%*srepeat for %s < %" PRId64 ":\n", indent, "", turn_name(text->context, step->region),
                        step->region->turns);
        if (step->condition)
            text_format(text, "%*s%s %s%s:\n", indent, "", step->kind == STEP_WHILE ? "while" : "if",
                        step->region->when ? "" : "not ", home_name(plan, &plan->homes[step->condition->number]));
        print_steps(text, plan, step->body, indent + INDENT);
    }
}

void plan_print(Text *text, const Plan *plan) {
    print_homes(text, plan, BUFFER_WORKSPACE, "workspace", plan->workspace_bytes);
    if (plan->state_bytes) print_homes(text, plan, BUFFER_STATE, "state", plan->state_bytes);
    if (plan->reset) {
        text_format(text, "\nreset:\n");
        print_steps(text, plan, plan->reset, INDENT);
    }
    text_format(text, "\nrun:\n");
    print_steps(text, plan, plan->run, INDENT);
}
