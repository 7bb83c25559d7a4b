/* space.h - the plans that a search chooses among.
 * A space divides a graph into units, each of which is widened as one: a layer's weights, say, or a stored tensor.
 * A unit has a ladder of formats from the cheapest up to float32, and a plan is a level on each unit's ladder. */
#ifndef AMPC_AMP_SPACE_H
#define AMPC_AMP_SPACE_H

#include "amp/anatomy.h"
#include "amp/classes.h"
#include "amp/evaluator.h"

/* As shares of what the whole model takes, so that they can be added. */
typedef struct {
    double flash, ram, time;
} Cost;

/* Rungs of like accuracy. Putting every unit on one tier gives the plain plans, between which a search looks. */
typedef enum {
    TIER_INT4_WEIGHTS,
    TIER_INT8,
    TIER_INT8_WEIGHTS,
    TIER_FLOAT16_SUMS,
    TIER_16_BITS,
    TIER_16_BIT_WEIGHTS,
    TIER_FLOAT32,
    TIER_COUNT
} Tier;

typedef struct {
    Formats formats;
    Cost cost;
    double noise; /* the squared error that it adds, roughly, beside the unit's other rungs */
    Tier tier;
} Rung;

/* The squared relative error of rounding one tensor. */
extern const double format_noise[FORMAT_COUNT];

enum { NO_UNIT = -1 };

typedef struct {
    Rung rungs[TIER_COUNT]; /* the last is float32 */
    int rung_count;
} Unit;

/* The units that decide about one node. */
typedef struct {
    int call, result;
} NodeUnits;

typedef struct Space {
    const Anatomy *anatomy;
    RewriteOptions options;
    Unit *units;
    int unit_count;
    NodeUnits *units_of; /* by index */
    int overflow_count;  /* calls that are wide in every plan because the samples overflow there */
    const void *details;

    /* `levels` has one for each unit. The policy gives the same plan in a later build. */
    PrecisionPlan *(*plan)(Context *context, const struct Space *space, const int *levels);
    Policy *(*policy)(Context *context, const struct Space *space, const int *levels);
} Space;

/* With no units yet. */
Space *space_create(Context *context, const Anatomy *anatomy, const RewriteOptions *options);

/* Each unit on its first rung that is of this tier or a wider one. */
int *space_levels(Context *context, const Space *space, Tier tier);

/* Which formats to offer: what gains on the target, and what the user allows. */
typedef struct {
    bool multiplies_bfloat16, multiplies_int8; /* faster than float32 */
    bool sums_float16;                         /* likewise, and the user has stated a bound and given samples */
    bool has_winograd;                         /* for the convolutions that suit it */
    bool has_matrix_unit;                      /* which multiplies bfloat16 and int8 many times faster */
    bool widens_weights;                       /* narrow weights can meet float32 activations at full speed */
    bool counts_bytes;                         /* memory is scarce, as on a microcontroller */
    bool squeezed;                             /* a budget was missed, so the smallest gains count too */
    bool allows_integers;
    bool demands_int8; /* for every product that can have it, whether or not that gains */
} Gains;

/* The plans of --precision auto and int8: whatever gains and is no hazard may be narrow. If the user gave no samples
 * and there is something to measure, this has them made up. NULL after a diagnostic. */
const Space *space_of_gains(Context *context, Evaluator *evaluator, const Anatomy *anatomy,
                            const RewriteOptions *options, const Gains *gains);

/* The plans of --precision bf16 or fp16: the classes' own plan, with any of its layers widened, or with its
 * products summed in float16. NULL after a diagnostic. */
const Space *space_of_classes(Context *context, const Evaluator *evaluator, const Anatomy *anatomy,
                              const RewriteOptions *options, const Gains *gains);

#endif
