/* space_auto.h - what the three files of space_of_gains share. That space has two kinds of unit.
 * A layer (space_layers.c) is a product or a table lookup, with all others that share its weights.
 * A tensor (space_tensors.c) is a value in memory. Everything between two tensors stays float32. */
#ifndef AMPC_AMP_SPACE_AUTO_H
#define AMPC_AMP_SPACE_AUTO_H

#include "amp/calibration.h"
#include "amp/hazards.h"
#include "amp/space.h"

/* What is known of a tensor, at the index of its first value. */
typedef struct {
    const char *obstacle; /* NULL, or why it stays float32 */
    bool is_pinned;       /* even where all its readers round it anyway */
    int64_t elements;
    int unit;
} TensorFacts;

/* The space's details, which outlast its making. */
typedef struct {
    PrecisionPlan *start; /* with what the policy fixes, and the reason for whatever else is in no unit */
    TensorFacts *tensors;
    unsigned *multiplies; /* by index: a bit for each Format that a product's operands may take */
} Details;

typedef struct {
    Context *context;
    const Gains *gains;
    const Hazard *hazards;
    const Calibrations *calibrations; /* NULL unless integers are on offer */
    PolicyIndex policy;
    Magnitudes *magnitudes;
    Space *space;
    Details *details;
    bool made_up;
    double flash, time; /* of the whole model in float32 */
    int64_t largest;    /* the elements of its largest stored activation */
} Divider;

/* NULL, or why the search has no say about the call. */
const char *why_fixed(const Divider *divider, const Node *call);

/* Of keeping so many elements in a format. */
double ram_cost(const Divider *divider, int64_t elements, Format format);

void add_layers(Divider *divider);
void choose_for_layers(const Space *space, const int *levels, PrecisionPlan *plan);

/* These come after the layers' turn. */
void add_tensors(Divider *divider);
bool prefer_float16(const Divider *divider, const Evaluator *evaluator); /* false after a diagnostic */
void choose_for_tensors(Context *context, const Space *space, const int *levels, PrecisionPlan *plan);

#endif
