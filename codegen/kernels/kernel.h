/* kernel.h - the back end's first stage: what a model computes, as a list of kernels.
 * A kernel is one nest of loops with the elementwise work around it fused in. It says which elements are read, how
 * they are combined and where the results go, but nothing of tiles, threads or addresses. This stage never sees the
 * target, so every target rounds the same values at the same points, which --reproducible relies on. */
#ifndef AMPC_CODEGEN_KERNELS_KERNEL_H
#define AMPC_CODEGEN_KERNELS_KERNEL_H

#include "codegen/kernels/region.h"
#include "ir/lower.h"

typedef enum {
    KERNEL_MAP,      /* evaluates its result at each point, in any order */
    KERNEL_SCATTER,  /* the same in row-major order, one point at a time, since two may store to one element */
    KERNEL_REDUCE,   /* combines its source along the axes that have one element in its result */
    KERNEL_SCAN,     /* keeps a running sum of its source along the first axis */
    KERNEL_RANK,     /* PRIMITIVE_RANK: its source is a single load, and its result stores the positions as they are */
    KERNEL_WINDOW,   /* combines neighbours within each channel: pooling and depthwise convolution */
    KERNEL_CONTRACT, /* sums over neighbours and channels: convolution and matrix products */
    KERNEL_KIND_COUNT
} KernelKind;

enum { MAX_SUMS = 3 };

/* The sums of a reduction or a scan. The source has the same axes as the kernel's result. For several sums it ends in
 * TERM_BOTH: the second operand goes into the last sum, and the first stands for the sums before that. */
typedef struct {
    Expression source;
    Dtype dtype; /* of every sum */
    int sum_count;
    Combiner combiners[MAX_SUMS];
} Reduction;

/* The sum of a window or a contraction, over the spaces of PRIMITIVE_CONTRACT:
 *     source (inputs..., groups, channels)
 *     weights (groups, columns, taps..., channels)
 *     result (outputs..., groups, columns)
 * A tap is one position within the window, and a column is an output channel of one group. In a KERNEL_WINDOW each
 * group has one channel and one column. A matrix product has a single axis, of one tap. */
typedef struct {
    int rank; /* the axes that the window slides along */
    WindowAxis axes[MAX_WINDOW_RANK];
    Expression source;
    Expression weights; /* a single load; empty for a pool */
    Dtype dtype;        /* of the sum; integer operands may be narrower, and the result's store may have any type */
    Combiner combiner;
    Scalar padding;       /* what the source is outside its bounds: 0, or any value for a product of integers */
    bool bfloat16_source; /* the source may be rounded to bfloat16, as the dot instructions need */
    bool float16_sums;    /* as in Node; after scheduling it says that they are rounded, not that they may be */
    bool flushes;         /* the CPU takes subnormals for zero meanwhile; only schedules/subnormals.c sets it */
    const bool *sums_switch;
    int merged_groups; /* 0, or how many of the model's each group holds; only schedules/merge_groups.c sets it */
    const float *column_scale; /* NULL, or a factor for each column, applied to the weights as they are packed */
} WindowSum;

typedef struct {
    KernelKind kind;
    const Node *node;  /* the operator that does most of its work */
    Expression result; /* ends in the kernel's last store; a TERM_SUM in it stands for a sum below */
    union {
        Reduction reduction; /* KERNEL_REDUCE, KERNEL_SCAN and KERNEL_RANK */
        WindowSum window;    /* KERNEL_WINDOW and KERNEL_CONTRACT */
    };
    const Region *region; /* NULL if it runs once in every call */
    bool overwrites;      /* it stores over a value that earlier kernels have used, so they must all have finished */
} Kernel;

typedef struct {
    const Lowered *lowered;
    const Kernel *kernels; /* in the order in which they run */
    int kernel_count;
} KernelProgram;

/* The passes of this stage. */
const KernelProgram *fuse_kernels(Context *context, const Lowered *lowered);
const KernelProgram *put_checks_first(Context *context, const KernelProgram *program);
const KernelProgram *update_in_place(Context *context, const KernelProgram *program);
const KernelProgram *fold_scales(Context *context, const KernelProgram *program);

/* A map that ends in this store, with its axes ordered so that it writes memory from front to back. */
Kernel kernel_map(Context *context, const Node *node, const Term *store, const Type *space);

const char *kernel_kind_name(KernelKind kind);
bool kernel_has_reduction(const Kernel *kernel);
bool kernel_has_window(const Kernel *kernel);

/* NULL if the kernel has none. */
const Expression *kernel_source(const Kernel *kernel);
const Expression *kernel_weights(const Kernel *kernel);

/* Those that it has of the source, the weights and the result, in that order. The second function is for a stage
 * that rewrites its own copy of a kernel. Both return the count. */
enum { MAX_EXPRESSIONS = 3 };
int kernel_expressions(const Kernel *kernel, const Expression **expressions);
int kernel_editable_expressions(Kernel *kernel, Expression **expressions);

const Term *kernel_sum(const Kernel *kernel);      /* the TERM_SUM in its result */
const Buffer *kernel_output(const Kernel *kernel); /* of its last store */
int kernel_store_count(const Kernel *kernel);
int64_t kernel_macs(const Kernel *kernel);                                /* multiply-adds */
int64_t kernel_repeated_macs(const Kernel *kernel, const Region *region); /* in all turns of the repeats around it */

bool kernel_has_lengths(const Kernel *kernel); /* whether one of its spaces has a run-time extent */

/* The load of an input with run-time extents, or the store to such an output; else NULL. Only a map has one. */
const Term *kernel_port_with_lengths(const Kernel *kernel);

/* For reductions. */
bool kernel_reduces(const Kernel *kernel, int axis);

/* For windows and contractions. */
int group_axis(const Kernel *kernel);
int channel_axis(const Kernel *kernel); /* of the source's channels, and of the result's columns */
int64_t kernel_groups(const Kernel *kernel);
int64_t kernel_channels(const Kernel *kernel); /* of the source, in one group */
int64_t kernel_columns(const Kernel *kernel);  /* of the result, in one group */
int64_t kernel_taps(const Kernel *kernel);
bool kernel_pads(const Kernel *kernel, int axis); /* whether some tap falls outside the source */
const Term *kernel_weights_load(const Kernel *kernel);

/* How many consecutive inputs it takes to compute so many consecutive outputs. */
int64_t window_reach(const WindowAxis *axis, int64_t outputs);

/* The tap by which an output reads an input; -1 if none does. The first output's first tap reads input 0. */
int64_t window_tap(const WindowAxis *axis, int64_t output, int64_t input);

/* The first input after this one that any output reads; INT64_MAX if there is none. */
int64_t window_next_input(const WindowAxis *axis, int64_t input);

#endif
