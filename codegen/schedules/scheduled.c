/* scheduled.c - the passes of scheduling, in order. Each changes only the scheduler's own copies of the kernels. */
#include "codegen/schedules/scheduler.h"

#include "codegen/schedules/bundle.h"
#include "codegen/schedules/narrow.h"
#include "support/text.h"

static void (*const passes[])(Scheduler *) = {
    settle_float16_sums,  /* a permission becomes a fact, or lapses */
    roughen_functions,    /* a GELU in parts becomes one function */
    recompute_masks,      /* those of attention are not stored */
    join_kernels,         /* neighbours become one kernel with several stores or sums */
    choose_flushing,      /* some layers take subnormals for zero, where nothing can tell */
    offload_kernels,      /* hands contractions to oneDNN, with maps before and after them */
    split_batches,        /* cuts layers with large activations down to one sample */
    transpose_planes,     /* adds maps around the layers whose tensors have a plane for each channel */
    merge_axes,           /* makes the loops few and long */
    merge_groups,         /* fills AMX's registers with several small groups */
    cheapen_rescalings,   /* fixed-point scales take the target's own form */
    lift_numbers,         /* for a weights file, numbers that training may change become weights */
    split_axes,           /* cuts up the lines that are too long for a step */
    open_bundles,         /* cuts attention, softmax and layer norm down to one head */
    avoid_short_axes,     /* puts the vectors of reductions along an axis that fills them */
    choose_shared_panels, /* one packed format for weights that several kernels read */
    choose_schedules,     /* methods, units, tiles and blocks */
    agree_with_variants,  /* one packed format for all the CPUs of a list, where that costs little */
    repack_operands,      /* adds the kernels that pack weights which are computed at run time */
    allot_scratch,        /* adds the buffers that kernels work in */
    pack_weights,         /* lays out the constants */
    close_bundles,        /* makes one kernel of each of those */
    list_arguments,       /* the pointers that each kernel is called with */
};

const ScheduledProgram *schedule_program(Context *context, const KernelProgram *source, const CodegenOptions *options,
                                         const Thrift *thrifts) {
    Scheduler scheduler = {context, options, options->target};
    for (int i = 0; i < source->kernel_count; i++) {
        scheduler_append(&scheduler,
                         (ScheduledKernel){source->kernels[i], &source->kernels[i], thrifts ? thrifts[i] : THRIFT_NONE,
                                           .region = source->kernels[i].region});
        scheduler.macs += kernel_repeated_macs(&source->kernels[i], source->kernels[i].region);
        scheduler.weight_bytes += constant_weight_bytes(&source->kernels[i]);
    }
    for (int i = 0; i < COUNT(passes); i++) passes[i](&scheduler);
    ScheduledProgram program = {.source = source,
                                .target = options->target,
                                .kernels = scheduler.kernels,
                                .kernel_count = scheduler.kernel_count,
                                .buffer_count = scheduler.buffer_count,
                                .offloaded_count = scheduler.offloaded_count,
                                .macs = scheduler.macs,
                                .weights = scheduler.weights};
    return arena_copy(context, &program, sizeof program);
}

void scheduler_append(Scheduler *scheduler, ScheduledKernel scheduled) {
    APPEND(scheduler->context, scheduler->kernels, scheduler->kernel_count, scheduled);
}

void scheduler_expand(Scheduler *scheduler, void (*expand)(Scheduler *scheduler, ScheduledKernel scheduled)) {
    const ScheduledKernel *kernels = scheduler->kernels;
    int count = scheduler->kernel_count;
    scheduler->kernels = NULL;
    scheduler->kernel_count = 0;
    for (int i = 0; i < count; i++) expand(scheduler, kernels[i]);
}

ScheduledKernel helper_kernel(const ScheduledKernel *served, Kernel kernel) {
    return (ScheduledKernel){kernel, served->origin, served->thrift, .region = served->region,
                             .bundle = served->bundle};
}

const ScheduledKernel *scheduled_parts(const ScheduledKernel *scheduled, int *count) {
    bool is_bundle = scheduled->schedule.method == METHOD_BUNDLE;
    *count = is_bundle ? scheduled->bundle->member_count : 1;
    return is_bundle ? scheduled->bundle->members : scheduled;
}

int64_t scheduled_heads(const ScheduledKernel *scheduled) {
    return scheduled->bundle ? type_elements(&scheduled->bundle->heads) : 1;
}

bool scheduled_has_slabs(const ScheduledKernel *scheduled) {
    return !scheduled->bundle || !(scheduled->bundle->is_attention || scheduled->bundle->heads.rank);
}

bool scheduled_has_lengths(const ScheduledKernel *scheduled) {
    int count;
    const ScheduledKernel *parts = scheduled_parts(scheduled, &count);
    for (int i = 0; i < count; i++)
        if (kernel_has_lengths(&parts[i].kernel)) return true;
    return parts != scheduled && scheduled->bundle->heads.extents;
}

bool scheduled_reads_panels(const ScheduledKernel *scheduled) {
    if (scheduled->schedule.method == METHOD_CONTRACT && scheduled->schedule.contract.repacked) return true;
    return kernel_weights(&scheduled->kernel) &&
           kernel_weights_load(&scheduled->kernel)->access.buffer->kind == BUFFER_WEIGHTS;
}

static void append_tile(Text *text, int64_t rows, int64_t vectors) {
    text_format(text, ", tile %lldx%lld", (long long)rows, (long long)vectors);
}

static const char *bundle_summary(Context *context, const Bundle *bundle) {
    const ScheduledKernel *first = bundle->members;
    while (!first->takes_block) first++;
    const Type *lines = bundle->is_attention ? &first->kernel.result.space : &first->kernel.reduction.source.space;
    return arena_format(context, "%s %lld of %s, in blocks of %lld", bundle->is_attention ? "attention" : "bundle",
                        (long long)type_elements(&bundle->heads),
                        printable(context, extents_text(context, lines, false)), (long long)bundle->block_rows);
}

const char *scheduled_summary(Context *context, const ScheduledKernel *scheduled) {
    const Kernel *kernel = &scheduled->kernel;
    const Schedule *schedule = &scheduled->schedule;
    if (schedule->method == METHOD_BUNDLE) return bundle_summary(context, scheduled->bundle);
    Text text = {.context = context};
    text_format(&text, "%s %s", method_name(schedule->method),
                printable(context, extents_text(context, &kernel->result.space, false)));
    if (!kernel_has_window(kernel)) return text.data;
    text_format(&text, " of ");
    for (int axis = 0; axis < kernel->window.rank; axis++)
        text_format(&text, "%lldx", (long long)kernel->window.axes[axis].taps);
    Extent channels = type_size(&kernel->window.source.space, channel_axis(kernel));
    text_format(&text, extent_is_fixed(&channels) ? "%s" : "(%s)", printable(context, extent_text(context, &channels)));
    if (schedule->method == METHOD_WINDOW) append_tile(&text, schedule->window.pixels, 1);
    if (schedule->method == METHOD_CONTRACT) {
        const Multiplication *multiplication = &schedule->contract.multiplication;
        append_tile(&text, contract_tile_rows(&schedule->contract), schedule->contract.vectors);
        if (!multiplies_plainly(multiplication)) text_format(&text, ", %s", instruction_of(multiplication)->name);
    }
    if (schedule->method == METHOD_NARROW)
        text_format(&text, ", tile %lld, %s", (long long)schedule->narrow.pixels,
                    narrow_lanes_text(context, &schedule->narrow.order));
    if (kernel->window.float16_sums) text_format(&text, ", float16 sums");
    if (schedule->method == METHOD_WINOGRAD) append_tile(&text, schedule->winograd.rows, schedule->winograd.vectors);
    return text.data;
}
