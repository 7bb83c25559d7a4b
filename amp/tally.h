/* tally.h - running sums over pairs of tensors, from which every error measure follows. Start from zero. */
#ifndef AMPC_AMP_TALLY_H
#define AMPC_AMP_TALLY_H

#include "ir/tensor.h"

/* Elements where both sides have the same infinity, or both a NaN, count as exact. */
typedef struct {
    double difference_squares, got_squares, wanted_squares, products;
    double largest_difference;
    int64_t mismatches;  /* where only one side is finite, or neither is and they differ */
    int64_t overflows;   /* those of them where `wanted` is the finite one */
    int64_t count, nans; /* all the pairs, and those where `wanted` is NaN */
} Tally;

void tally_add(Tally *tally, const Tensor *got, const Tensor *wanted);
double tally_error(const Tally *tally); /* relative L2; absolute if all that was wanted is zero */
double tally_cosine(const Tally *tally);
bool tally_is_all_nan(const Tally *tally); /* of what was wanted; any plan would seem to give that exactly */

/* The sum of the squares by which tensors of one type differ from their mean. That is the mean of each element over
 * the tensors, or for a single tensor the mean of its elements. Values that are not finite are left out. */
double variation_of(const Tensor *const *tensors, int count);

/* How the squared error of one output scatters from sample to sample. */
typedef struct {
    int64_t count;
    double differences, wanted;                          /* over all samples, of the sums of squares in each */
    double difference_squares, wanted_squares, products; /* of those sums */
} Scatter;

void scatter_add(Scatter *scatter, double difference_squares, double wanted_squares);
double scatter_error(const Scatter *scatter); /* as tally_error */

/* How many times larger the error may well be on as many other samples from the same source. An output is
 * heavy-tailed if, like a softmax's, it takes most of its error from a few samples, which these may have missed. */
double scatter_margin(const Scatter *scatter, int64_t elements, bool heavy_tailed);

typedef struct {
    int64_t rows, agreeing;
} Agreement;

/* A row runs along the last axis that is longer than 1. Two agree if their first maximum is at the same place. */
void agreement_add(Agreement *agreement, const Tensor *got, const Tensor *wanted);

typedef struct {
    bool has_finite, has_nan;
    double least, greatest; /* of the finite values */
} Extremes;

void extremes_add(Extremes *extremes, const Tensor *tensor);
double extremes_magnitude(const Extremes *extremes);

#endif
