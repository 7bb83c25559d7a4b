/* joins.c - take back the joins that make the workspace larger.
 * A joined kernel (schedules/join.c) needs the operands and results of all its parts at once. Whether that raises the
 * peak depends on scratch memory and on updates in place, which are known only once there is a plan. So this compares
 * the plan with one that has no joins, and parts the kernels that stand out above it. */
#include "codegen/search/joins.h"

#include "codegen/search/locality.h"
#include "support/integer.h"

enum { SLACK_SHARE = 128 };

/* It has room at least for one buffer of the smallest size. */
static int64_t with_slack(const Plan *plan, int64_t bytes) {
    return bytes + maximum(bytes / SLACK_SHARE, plan->scheduled->target->alignment);
}

static const Plan *make_plan(Context *context, const KernelProgram *kernels, const CodegenOptions *options,
                             const Thrift *thrifts) {
    return place_program(context, schedule_program(context, kernels, options, thrifts), NULL);
}

/* Gives thrift, which rules a join out, to whatever was joined to a kernel that runs with more than `limit` bytes in
 * use. Returns whether there were any. */
static bool part_above(const Plan *plan, int64_t limit, Thrift *thrifts) {
    const Kernel *origins = plan->scheduled->source->kernels;
    bool has_parted = false;
    for (int call = 0; call < plan->call_count; call++) {
        const ScheduledKernel *kernel = plan->calls[call].kernel;
        if (plan->bytes_in_use[call] <= limit) continue;
        for (const Kernel *joined = kernel->origin + 1; joined <= kernel->origin + kernel->joined; joined++) {
            thrifts[joined - origins] = THRIFT_SMALL_BLOCKS;
            has_parted = true;
        }
    }
    return has_parted;
}

/* No plan is smaller than what a call needs that has nothing joined to it, and usually this one is that small. */
static bool may_shrink(const Plan *plan, Thrift *thrifts) {
    int64_t peak = plan->bytes_in_use[plan->busiest_call];
    return part_above(plan, plan->workspace_bytes > with_slack(plan, peak) ? -1 : peak - 1, thrifts);
}

static const Plan *plan_with_joins(Context *context, const KernelProgram *kernels, const CodegenOptions *options) {
    const Plan *plan = make_plan(context, kernels, options, NULL);
    Thrift *all = NEW_ARRAY(context, Thrift, kernels->kernel_count);
    if (!may_shrink(plan, all)) return plan;

    part_above(plan, -1, all);
    Context *scratch = context_child(context);
    int64_t limit = with_slack(plan, make_plan(scratch, kernels, options, all)->workspace_bytes);
    context_destroy(scratch);
    Thrift *some = NEW_ARRAY(context, Thrift, kernels->kernel_count);
    if (part_above(plan, limit, some)) plan = make_plan(context, kernels, options, some);
    return plan->workspace_bytes <= limit ? plan : make_plan(context, kernels, options, all);
}

const Plan *default_plan(Context *context, const KernelProgram *kernels, const CodegenOptions *options) {
    return plan_for_cache(context, plan_with_joins(context, kernels, options));
}
