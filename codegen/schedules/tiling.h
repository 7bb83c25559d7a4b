/* tiling.h - choose a contraction's register tile and blocks, by a model of what each choice would cost.
 * Costs are in cycles, or in instructions on a core that issues one at a time. Nothing is timed, so the same model
 * always compiles to the same object. */
#ifndef AMPC_CODEGEN_SCHEDULES_TILING_H
#define AMPC_CODEGEN_SCHEDULES_TILING_H

#include "codegen/schedules/scheduled.h"

/* All that a kernel's schedule may depend on, besides the kernel. */
typedef struct {
    const CodegenOptions *options;
    const Target *target;
    Thrift thrift;
    int workers;
    int64_t model_macs;       /* against which the size of the code is weighed */
    const PanelShape *panels; /* that the tile must read, or NULL if it may choose */
    int64_t model_weight_bytes;
    bool is_cut_finely; /* its usual units are more work than a step may do */
} Conditions;

Schedule tile_contraction(const Conditions *conditions, const Kernel *kernel);

/* Of the schedule that tile_contraction would choose; infinite if no tile can read the given panels. */
double contraction_cost(const Conditions *conditions, const Kernel *kernel);

/* False unless Winograd's form is allowed and faster. */
bool tile_winograd(const Conditions *conditions, const Kernel *kernel, Schedule *schedule);

/* How much longer than a perfect split the busiest worker takes. */
double imbalance(int64_t units, int64_t workers);

/* The type of the panels that the tiles read. */
Dtype panel_dtype(const Target *target, const Kernel *kernel, const ContractSchedule *schedule);

/* A dilated window over a wide padding can make a block larger than any integer, so its size is worked out in floating
 * point. This turns it into an integer that is safe to add and still more than any target's memory. */
int64_t capped_size(double size);

#endif
