/* scheduler.h - a scheduled program while it is being made, and the passes that make it. */
#ifndef AMPC_CODEGEN_SCHEDULES_SCHEDULER_H
#define AMPC_CODEGEN_SCHEDULES_SCHEDULER_H

#include "codegen/schedules/scheduled.h"
#include "codegen/schedules/tiling.h"
#include "support/name_table.h"

typedef struct {
    Context *context;
    const CodegenOptions *options;
    const Target *target;
    ScheduledKernel *kernels;
    int kernel_count;
    int buffer_count, offloaded_count;
    int64_t macs, weight_bytes; /* of all products; the second is an estimate, made before packing */
    PackedWeights weights;
} Scheduler;

/* The passes; scheduled.c has their order. */
void settle_float16_sums(Scheduler *scheduler);
void roughen_functions(Scheduler *scheduler);
void recompute_masks(Scheduler *scheduler);
void join_kernels(Scheduler *scheduler);
void choose_flushing(Scheduler *scheduler);
void offload_kernels(Scheduler *scheduler);
void split_batches(Scheduler *scheduler);
void transpose_planes(Scheduler *scheduler);
void merge_axes(Scheduler *scheduler);
void merge_groups(Scheduler *scheduler);
void cheapen_rescalings(Scheduler *scheduler);
void lift_numbers(Scheduler *scheduler);
void split_axes(Scheduler *scheduler);
void open_bundles(Scheduler *scheduler);
void avoid_short_axes(Scheduler *scheduler);
void choose_shared_panels(Scheduler *scheduler);
void choose_schedules(Scheduler *scheduler);
void agree_with_variants(Scheduler *scheduler);
void repack_operands(Scheduler *scheduler);
void allot_scratch(Scheduler *scheduler);
void pack_weights(Scheduler *scheduler);
void close_bundles(Scheduler *scheduler);
void list_arguments(Scheduler *scheduler);

void merge_kernel_axes(Context *context, Kernel *kernel);

/* Replaces each kernel by whatever `expand` appends for it, in order. */
void scheduler_expand(Scheduler *scheduler, void (*expand)(Scheduler *scheduler, ScheduledKernel scheduled));
void scheduler_append(Scheduler *scheduler, ScheduledKernel scheduled);

/* A kernel that scheduling adds to serve another. It has no schedule yet. */
ScheduledKernel helper_kernel(const ScheduledKernel *served, Kernel kernel);

Conditions conditions_of(const Scheduler *scheduler, const ScheduledKernel *scheduled);
Schedule choose_schedule(const Scheduler *scheduler, const ScheduledKernel *scheduled);

/* Finds which kernels touch each buffer, as the kernels now stand. */
NameTable find_buffer_uses(const Scheduler *scheduler);
const BufferUse *buffer_use(const NameTable *uses, const Buffer *buffer);

#endif
