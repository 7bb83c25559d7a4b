/* samples.h - values for a model's inputs, from the files of --input. */
#ifndef AMPC_DRIVER_SAMPLES_H
#define AMPC_DRIVER_SAMPLES_H

#include "driver/options.h"
#include "ir/length.h"

typedef struct {
    Tensor first;   /* in the input's shape and the file's dtype */
    int64_t stride; /* elements from one sample to the next */
} SampleSeries;

typedef struct {
    const Context *context; /* that read the files */
    int64_t count;
    SampleSeries *inputs;
    int input_count;
    bool extra_axis;               /* the samples lie along a leading axis of their own, not along the batch axis */
    int64_t lengths[MOST_LENGTHS]; /* by Length.place: those of the first call, which the others pass too */
} Samples;

/* `arguments` are those of --input. Nothing is copied from a mapped file. NULL after a diagnostic. */
Samples *samples_load(Context *context, const Strings *arguments, const Graph *graph);

/* Whether an integer keeps its value in another integer type. */
bool integer_fits(Dtype from, Dtype to, Scalar value);

/* With no values yet. */
Samples *samples_create(Context *context, const Graph *graph, int64_t count);

/* Converts one sample to `dtype`. Memory stays flat over a pass through a mapped file. */
void samples_copy(const Samples *samples, int input, int64_t sample, Dtype dtype, void *destination);

/* The type of a tensor that holds one value of `type` for each sample, stacked in the same way as the samples were. */
Type samples_stack(const Samples *samples, const Type *type);

/* The node's type, at the run-time lengths of the first call. */
Type samples_type(const Samples *samples, const Node *node);

/* The first input or output whose shape follows a length that the state keeps, or NULL. Samples have one shape, so for
 * such a model they cannot be consecutive calls. */
const Node *growing_port(Context *context, const Graph *graph);

#endif
