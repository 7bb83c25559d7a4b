/* tuning.h - decide precisions by measuring: all of --precision auto and int8, and --max-error under any precision. */
#ifndef AMPC_AMP_TUNING_H
#define AMPC_AMP_TUNING_H

#include "amp/space.h"

#define DEFAULT_MAX_ERROR 0.01
#define USUAL_INT8_ERROR 0.03 /* no bound, but below it --precision int8 looks for nothing to widen */

typedef struct {
    RewriteOptions rewrite;
    const Gains *gains; /* set for --precision auto and int8; otherwise the search starts from the classes */
    bool may_squeeze;   /* a missed budget may change the numbers */
    double max_error;   /* 0 if the user stated none */
    Gains class_gains;  /* if the search starts from the classes: whether it may have float16 sums */
} Goal;

typedef struct {
    const PrecisionPlan *plan;
    Policy *policy;   /* that gives the plan again; it has no hash */
    double max_error; /* 0 under --precision int8 with none stated */
    double error;
    int64_t sample_count; /* 0 if the plan rounds nothing, so that nothing was run */
    bool made_up;
    int widened_calls; /* that the measurement took up from their cheapest formats */
} Tuning;

/* `graph` is folded. NULL after a diagnostic, which gives the best error reached if no plan was good enough. */
Tuning *tune_precision(Context *context, Evaluator *evaluator, const Graph *graph, const Goal *goal);

/* Adds to a plan with integer weights what the samples can teach them. False after a diagnostic. */
bool calibrate_plan(Context *context, const Evaluator *evaluator, const Graph *graph, PrecisionPlan *plan);

#endif
