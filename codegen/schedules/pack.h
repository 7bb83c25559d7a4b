/* pack.h - the constants of a program, as they will lie in its weights. */
#ifndef AMPC_CODEGEN_SCHEDULES_PACK_H
#define AMPC_CODEGEN_SCHEDULES_PACK_H

#include "codegen/schedules/schedule.h"
#include "support/text.h"

/* Either the tensor in row-major order, or panels: for each group and each run of `panel_columns`, that run's
 * weights for one step of the sum after another. A last, shorter panel is padded only to whole vectors. */
typedef struct {
    int64_t panel_columns; /* 0 for row-major order */
    int64_t lanes;
    int64_t channels;              /* of each tap, with padding */
    Multiplication multiplication; /* which says what a step holds, and what headers there are */
    int64_t interleaved_whole;     /* each two vectors of a whole panel have their lanes in turns */
    int64_t interleaved_last;
    LaneOrder order; /* of METHOD_NARROW, which uses nothing else here; otherwise all zeros */
} PanelFormat;

/* The recipe for one BUFFER_WEIGHTS. */
typedef struct {
    const Buffer *buffer;
    const Node *reader;   /* the first operator to read it */
    Tensor tensor;        /* for panels: (groups, columns, what is summed over...) */
    const float *scale;   /* NULL, or a factor for each column */
    const Blocks *blocks; /* NULL, or what the tensor's integers stand for */
    PanelFormat format;
} Packing;

typedef struct PackedWeights {
    const Packing *packings; /* in the order of their offsets */
    int packing_count;
    int64_t bytes;
    void *room; /* in which write_weights assembles a panel */
} PackedWeights;

/* Of a packing in panels: the channels of all of a column's taps, with padding, and the elements of one group. */
int64_t packed_depth(const Packing *packing);
int64_t packed_group_elements(const Packing *packing);

/* A kernel's constant weights as (groups, columns, what is summed over...), the last in the order of the sum. */
Tensor weights_in_order(Context *context, const Kernel *kernel, bool taps_innermost);

/* Packings with equal keys have the same bytes when they are stored as `dtype`. */
Text packing_key(Context *context, const Packing *packing, Dtype dtype);

/* Writes each packing of a PackedWeights at its offset in zeroed memory. */
void write_weights(const void *packed_weights, uint8_t *destination);

#endif
