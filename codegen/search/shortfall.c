/* shortfall.c - explain a missed budget. By now the plan is the smallest that the back end can make. */
#include "codegen/search/shortfall.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "codegen/plan/plan.h"
#include "codegen/schedules/work.h"
#include "ir/operator.h"

enum { NAMED_USERS = 4 };

typedef struct {
    const Node *node;
    const char *what;
    int64_t bytes;
    int order;
} User;

static int largest_first(const void *a, const void *b) {
    const User *first = a, *second = b;
    if (first->bytes != second->bytes) return first->bytes < second->bytes ? 1 : -1;
    return first->order - second->order;
}

static const char *operator_of(const Node *node) {
    return node->op ? node->op->name : "a parameter";
}

static void name_largest(Context *context, User *users, int count) {
    if (count) qsort(users, (size_t)count, sizeof *users, largest_first);
    for (int i = 0; i < count && i < NAMED_USERS; i++) {
        const Node *node = users[i].node;
        diagnose_note(context, node->origin.span, "%" PRId64 " bytes are %s of %s (%s)", users[i].bytes, users[i].what,
                      node->origin.id, operator_of(node));
    }
}

static void name_tenants(Context *context, const Compiled *variant) {
    int step = variant->busiest_step, count = 0;
    User *users = NULL;
    for (int i = 0; i < variant->buffer_count; i++) {
        const BufferFacts *buffer = &variant->buffers[i];
        if (buffer->first_step > step || buffer->last_step < step) continue;
        APPEND(context, users, count,
               (User){buffer->node, arena_format(context, "the %s", buffer->role), buffer->bytes, i});
    }
    name_largest(context, users, count);
}

static bool check_ram(Context *context, const Compiled *compiled, int64_t limit) {
    int64_t needed = ram_bytes(compiled);
    if (!limit || needed <= limit) return true;
    diagnose_error(context, WHOLE_MODEL,
                   "the least RAM that would do is %" PRId64 " bytes, %" PRId64 " over --max-ram %" PRId64, needed,
                   needed - limit, limit);
    const char *state =
        compiled->state_bytes ? arena_format(context, "%" PRId64 " of state, ", compiled->state_bytes) : "";
    diagnose_note(context, WHOLE_MODEL,
                  "that is %" PRId64 " of workspace, %s%" PRId64 " of stack and %" PRId64 " of inputs and outputs",
                  compiled->workspace_bytes, state, compiled->stack_bytes, compiled->io_bytes - compiled->state_bytes);
    const Compiled *largest = compiled->variants;
    for (int i = 1; i < compiled->variant_count; i++)
        if (compiled->variants[i].workspace_bytes > largest->workspace_bytes) largest = &compiled->variants[i];
    name_tenants(context, largest);
    return false;
}

/* Only the last bank can be too small. */
static bool check_banks(Context *context, const Compiled *compiled, const CodegenOptions *options) {
    if (!options->bank_count) return true;
    const Bank *bank = &options->banks[options->bank_count - 1];
    int64_t needed = compiled->banks[options->bank_count - 1].bytes;
    if (needed <= bank->bytes) return true;
    diagnose_error(context, WHOLE_MODEL, "the model needs %" PRId64 " bytes of %s, %" PRId64 " over --ram %s=%" PRId64,
                   needed, bank->name, needed - bank->bytes, bank->name, bank->bytes);
    name_tenants(context, compiled);
    return false;
}

/* The scheduler has cut every kernel as finely as it had to, or else as it could. */
static bool check_step_work(Context *context, const Compiled *compiled, const CodegenOptions *options) {
    const Node *node = NULL;
    double most = 0;
    for (int i = 0; options->step_work && i < compiled->variant_count; i++) {
        const Plan *plan = compiled->variants[i].plan;
        for (const KernelCall *call = plan->calls; call < plan->calls + plan_run_calls(plan); call++) {
            double work = unit_work(plan->scheduled->target, &call->kernel->kernel, &call->kernel->schedule);
            if (work <= most) continue;
            most = work;
            node = call->kernel->kernel.node;
        }
    }
    if (!node || !overruns_step(options, most)) return true;
    diagnose_error(context, WHOLE_MODEL, "the least work for a step is %.0f operations, %.0f over --step-work %" PRId64,
                   most + DISPATCH_WORK, most + DISPATCH_WORK - (double)options->step_work, options->step_work);
    return diagnose_note(context, node->origin.span, "%s (%s) cannot be cut any finer", node->origin.id,
                         operator_of(node));
}

static bool check_flash(Context *context, const Compiled *compiled, int64_t limit) {
    int64_t needed = flash_bytes(compiled);
    if (!limit || needed <= limit) return true;
    diagnose_error(context, WHOLE_MODEL,
                   "the model needs %" PRId64 " bytes of flash, %" PRId64 " over --max-flash %" PRId64, needed,
                   needed - limit, limit);
    diagnose_note(context, WHOLE_MODEL, "that is %" PRId64 " of weights and %" PRId64 " of code",
                  compiled->weight_bytes, compiled->code_bytes);
    User *users = NEW_ARRAY(context, User, compiled->weight_count);
    for (int i = 0; i < compiled->weight_count; i++) {
        const WeightFacts *weights = &compiled->weights[i];
        const char *format = weights->bytes < weights->elements ? "int4" : dtypes[weights->dtype].name;
        users[i] = (User){weights->node, arena_format(context, "%s weights", format), weights->bytes, i};
    }
    name_largest(context, users, compiled->weight_count);
    return false;
}

bool check_budgets(Context *context, const Compiled *compiled, const CodegenOptions *options) {
    bool ram_fits = check_ram(context, compiled, options->max_ram) && check_banks(context, compiled, options);
    bool steps_fit = check_step_work(context, compiled, options);
    return check_flash(context, compiled, options->max_flash) && ram_fits && steps_fit;
}
