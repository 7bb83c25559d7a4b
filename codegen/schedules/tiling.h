/* tiling.h - choose a contraction's register tile and blocks, by a model of what each choice would cost.
 * Costs are in cycles, or in instructions on a core that issues one at a time. Nothing is timed, so the same model
 * always compiles to the same object. */
#ifndef AMPC_CODEGEN_SCHEDULES_TILING_H
#define AMPC_CODEGEN_SCHEDULES_TILING_H

#include "codegen/schedules/scheduled.h"

/* The share of a layer's time that a variant gives up to save a copy of that layer's weights (common_panels.c). */
#define TOLERATED_LOSS 0.15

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
    int64_t block_rows; /* 0, or for the member of a bundle, how long its blocks must be along the first axis */
} Conditions;

Schedule tile_contraction(const Conditions *conditions, const Kernel *kernel);

/* Of the schedule that tile_contraction would choose; infinite if no tile can read the given panels. */
double contraction_cost(const Conditions *conditions, const Kernel *kernel);

/* False unless Winograd's form is allowed and faster. */
bool tile_winograd(const Conditions *conditions, const Kernel *kernel, Schedule *schedule);

/* Shares a block's columns among more units, until each is little enough work for a step. Returns that work if they
 * never are, and else 0. */
double cut_for_steps(const CodegenOptions *options, const Target *target, const Kernel *kernel,
                     ContractSchedule *schedule);

/* A block has the whole of every axis after its own, which may be more work than a step can take. */
int64_t block_axis_for_steps(const Conditions *conditions, const Kernel *kernel, ContractSchedule line);

/* With its slabs, but without its scratch. */
Schedule schedule_in_blocks(const Kernel *kernel, const ContractSchedule *contract, int64_t units);

/* For a map; false unless it reads along one axis and writes along another. */
bool tile_transpose(const Conditions *conditions, const Kernel *kernel, Schedule *schedule);

/* How many positions of the axis before a map's last should lie abreast (see Wrap); 1 if that would not pay. */
int64_t map_abreast(const Target *target, const Expression *map);

/* How much longer than a perfect split the busiest worker takes. */
double imbalance(int64_t units, int64_t workers);

/* The type of the panels that the tiles read. */
Dtype panel_dtype(const Target *target, const Kernel *kernel, const ContractSchedule *schedule);

/* A dilated window over a wide padding can make a block larger than any integer, so its size is worked out in floating
 * point. This turns it into an integer that is safe to add and still more than any target's memory. */
int64_t capped_size(double size);

#endif
