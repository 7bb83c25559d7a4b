/* judge.h - whether a plan is accurate enough, by running it in a trial on a few samples.
 * Relative L2 error alone misses much. Boxes that are four pixels off are tiny errors beside their coordinates, and
 * scores that all round to 1 are tiny errors beside 1. So a strict judge also holds the error against how much each
 * output varies, and looks at the scores that a final softmax or sigmoid hides. */
#ifndef AMPC_AMP_JUDGE_H
#define AMPC_AMP_JUDGE_H

#include "amp/effort.h"

typedef struct {
    double max_error;    /* relative L2, of each output, on samples like these that were not seen */
    double strict_error; /* the same for the hidden scores; if 0, neither they nor the variation are judged */
    bool has_margin;     /* else only these samples count */
    bool heavy_tailed;   /* see scatter_margin */
} Standard;

/* The few samples on which a plan had the most error, for quicker looks at related plans. */
typedef struct {
    const int *places; /* among the judge's samples, in order */
    int count;
    double error; /* that judge_glance would give for that plan */
} Glance;

typedef struct {
    double error;  /* relative L2, of the worst output, on the worst kind of made-up sample */
    double excess; /* the worst measure, margin included, over what it may be; the plan passes at 1 or less */
    const char *worst_measure; /* which that is, for people */
    Glance glance;
} Verdict;

typedef struct Judge Judge;

/* Runs the float32 program on the effort's samples and keeps the results. Samples that the model refuses are left out.
 */
Judge *judge_create(Context *context, const Evaluator *evaluator, Trial *trial, int output_count,
                    const Standard *standard, const Effort *effort);

/* How many samples showed anything: they ran, and gave some finite value other than zero. */
int judge_telling_samples(const Judge *judge);

/* The name of an output that float32 makes all NaN on every one of the evaluator's samples, or NULL. */
const char *judge_find_nan_output(const Judge *judge);

Verdict judge_plan(Judge *judge, const PrecisionPlan *plan);

/* The squared error on a glance's samples, in such units that the errors of independent roundings add up. */
double judge_glance(Judge *judge, const PrecisionPlan *plan, const Glance *glance);

#endif
