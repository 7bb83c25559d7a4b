/* plan.h - a precision plan gives a format to every tensor of a graph: to what each call reads, keeps and gives.
 * Whatever decides precisions, whether the operators' classes, a policy or a search, says so in a plan, and
 * rewrite.h turns the plan into casts. */
#ifndef AMPC_AMP_PLAN_H
#define AMPC_AMP_PLAN_H

#include "ir/graph.h"

/* How a float32 tensor is held. Integers stand for multiples of a scale: weights have one scale for each output
 * channel or for each block of it, and an activation has one for the whole tensor, which follows from its Range. */
typedef enum { FORMAT_FLOAT32, FORMAT_BFLOAT16, FORMAT_FLOAT16, FORMAT_INT8, FORMAT_INT4, FORMAT_COUNT } Format;

typedef struct {
    const char *name; /* as flags and policies spell it */
    Dtype dtype;      /* of the elements in the graph */
    int bits;
} FormatTraits;

extern const FormatTraits format_traits[FORMAT_COUNT];

bool format_is_integer(Format format);
Format format_of_dtype(Dtype dtype); /* float32 unless it is a 16-bit float */

typedef struct {
    Format operands; /* of all float32 operands, constants too unless `weights` names integers; never FORMAT_INT4 */
    Format weights;  /* of constant operands, where it differs */
    Format result;   /* never FORMAT_INT4 */
    Format sums;     /* float32; or for a product of float16 operands, float16 if the target has such sums */
} Formats;

/* The values that an activation's integers span. It includes 0. */
typedef struct {
    float least, greatest;
} Range;

/* What the samples showed at one call, for its integer formats. */
typedef struct {
    Range operands[2], result;

    /* Of each channel that a product's weights multiply, if known. Rounding the weights shifts the results by an
     * amount that the means predict, and matters most where the deviations are large. */
    const float *means, *deviations;
    int channel_count;
} Calibration;

typedef struct {
    Formats formats;
    bool may_fold; /* a float32 scaling that may move into the narrow weights before it */
    const char *reason;
    const Calibration *calibration; /* NULL if there were no samples */
} Choice;

/* Of a model's float32 inputs and outputs. */
typedef struct {
    Format format;
    const Range *ranges; /* for FORMAT_INT8: one for each input, then one for each output */
    int range_count;
    bool is_simulated; /* the values are rounded to the format, but the graph takes and gives float32 */
} PortFormats;

/* All zeros is the plan that changes nothing. */
typedef struct {
    Choice *choices; /* by the index of a call in the folded graph */
    PortFormats interface;
} PrecisionPlan;

PrecisionPlan *plan_create(Context *context, const Graph *graph);
PrecisionPlan *plan_copy(Context *context, const Graph *graph, const PrecisionPlan *plan);

bool formats_narrow_anything(const Formats *formats);
bool formats_have_integers(const Formats *formats);

/* The format in which a call keeps its constant operands. */
Format formats_of_weights(const Formats *formats);

bool is_activation(const Node *node); /* a float32 value that depends on an input */
bool is_weight(const Node *node);     /* a float32 constant of more than one element */
bool is_lookup(const Node *call);     /* it picks rows from a table of weights, as an embedding does */

/* NULL, or why no plan can change the call. */
const char *exemption(const Node *call);

/* The largest magnitude of each constant, found when it is first asked for, since that reads all its data. */
typedef struct {
    Context *context;
    double *known; /* by index; negative until found */
} Magnitudes;

Magnitudes *magnitudes_create(Context *context, const Graph *graph);
double magnitude_of(Magnitudes *magnitudes, const Node *constant);

#endif
