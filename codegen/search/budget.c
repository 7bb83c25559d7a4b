/* budget.c - the outermost search. The sizes of the stack and of the code are known only once there is code, so this
 * emits a plan, looks at them, and if need be tries another. */
#include "codegen/search/budget.h"

#include "codegen/emitters/entry.h"
#include "codegen/plan/facts.h"
#include "codegen/search/joins.h"
#include "codegen/search/ram.h"
#include "codegen/search/shortfall.h"
#include "codegen/search/thrift.h"

static Compiled *emit_plans(Context *context, const Plan *const *plans, int count, int64_t io_bytes,
                            const CodegenOptions *options) {
    for (int i = 0; options->verify && i < count; i++)
        if (!scheduled_verify(context, plans[i]->scheduled) || !plan_verify(context, plans[i])) return NULL;
    Compiled *compiled = gather_facts(context, plans, count);
    compiled->io_bytes = io_bytes;
    return emit_program(context, options, compiled) ? compiled : NULL;
}

/* Starts the search for the variant that follows the one with this plan; NULL if there is none. */
static ThriftSearch *search_fallback(Context *context, const Plan *better, const CodegenOptions *options) {
    if (!better->scheduled->target->fallback) return NULL;
    CodegenOptions *own = arena_copy(context, options, sizeof *options);
    own->target = better->scheduled->target->fallback;
    own->stored_weights = &better->scheduled->weights;
    return thrift_search_start(context, default_plan(context, better->scheduled->source, own), own);
}

/* A plan whose stack takes it over the budget is made again with room for that stack. If no plan fits, the result is
 * the smallest, so that the error can name a budget that would hold. `fastest` is for the best variant. */
static Compiled *emit_within_ram(Context *context, const Plan *fastest, int64_t io_bytes, bool saves_flash,
                                 const CodegenOptions *options) {
    ThriftSearch *first = thrift_search_start(context, fastest, options);
    for (int64_t stack_bytes = 0;;) {
        int64_t room = options->max_ram ? options->max_ram - io_bytes - stack_bytes : INT64_MAX;
        const Plan **plans = NULL;
        int count = 0;
        for (ThriftSearch *search = first; search; search = search_fallback(context, plans[count - 1], options)) {
            const Plan *plan = plan_for_ram(context, search, room, saves_flash, options);
            APPEND(context, plans, count, plan);
        }
        Compiled *compiled = emit_plans(context, plans, count, io_bytes, options);
        if (!compiled || !options->max_ram || ram_bytes(compiled) <= options->max_ram) return compiled;
        if (compiled->workspace_bytes <= room) {
            stack_bytes = compiled->stack_bytes;
            continue;
        }
        if (count == 1 || room <= 0) return compiled;
        /* One variant found no room, while another may have kept a plan with more stack than its smallest has. */
        stack_bytes = options->max_ram;
    }
}

/* The least that any kernel saves by Winograd's form, of those that save more than `floor` cycles; 0 if none does. */
static int64_t next_saving(const Compiled *compiled, int64_t floor) {
    int64_t least = 0;
    for (int variant = 0; variant < compiled->variant_count; variant++) {
        const ScheduledProgram *program = compiled->variants[variant].plan->scheduled;
        for (int i = 0; i < program->kernel_count; i++) {
            const Schedule *schedule = &program->kernels[i].schedule;
            int64_t saving = schedule->method == METHOD_WINOGRAD ? schedule->winograd.saving : 0;
            if (saving > floor && (!least || saving < least)) least = saving;
        }
    }
    return least;
}

static bool fits_flash(const Compiled *compiled, const CodegenOptions *options) {
    return !options->max_flash || flash_bytes(compiled) <= options->max_flash;
}

/* Winograd's form is the one choice that buys speed with much code. So a tight flash budget gives it up, in the kernels
 * that gain the least from it, and bisects for how few of them will do. Kernels that share their code gain the same,
 * and so go together. */
static Compiled *emit_within_flash(Context *context, Compiled *too_large, const CodegenOptions *options) {
    const ScheduledProgram *program = too_large->plan->scheduled;
    int64_t *savings = NULL;
    int count = 0;
    for (int64_t saving = next_saving(too_large, 0); saving; saving = next_saving(too_large, saving))
        APPEND(context, savings, count, saving);
    Compiled *best = too_large;
    for (int low = 0, high = count; low < high;) {
        int middle = (low + high) / 2;
        CodegenOptions *sparing = arena_copy(context, options, sizeof *options);
        sparing->winograd_threshold = savings[middle];
        const Plan *plan = default_plan(context, program->source, sparing);
        Compiled *compiled = emit_within_ram(context, plan, too_large->io_bytes, true, sparing);
        if (!compiled) return NULL;
        bool fits = fits_flash(compiled, options);
        if (fits || flash_bytes(compiled) < flash_bytes(best)) best = compiled;
        if (fits)
            high = middle;
        else
            low = middle + 1;
    }
    return best;
}

Compiled *emit_within_budgets(Context *context, const Plan *fastest, int64_t io_bytes, const CodegenOptions *options) {
    Compiled *compiled = emit_within_ram(context, fastest, io_bytes, false, options);
    if (compiled && !fits_flash(compiled, options) && options->bank_count > 1)
        compiled = emit_within_ram(context, fastest, io_bytes, true, options);
    if (compiled && !fits_flash(compiled, options)) compiled = emit_within_flash(context, compiled, options);
    return compiled && check_budgets(context, compiled, options) ? compiled : NULL;
}
