/* tally.c - the sums behind the error measures, kept in double and read a block at a time. */
#include "amp/tally.h"

#include <math.h>

#include "support/integer.h"

/* Reads the elements from `first` up to `end`, or a block of them, as reals. Returns how many. */
static int64_t read_reals(const Tensor *tensor, int64_t first, int64_t end, Scalar *block) {
    Dtype dtype = tensor->type.dtype;
    int64_t count = minimum(SCALAR_BLOCK, end - first);
    tensor_read(tensor, first, count, block);
    for (int64_t i = 0; !dtypes[dtype].is_float && i < count; i++)
        block[i] = scalar_convert(dtype, DTYPE_FLOAT64, block[i]);
    return count;
}

static void add_pair(Tally *tally, double got, double wanted) {
    double difference = fabs(got - wanted);
    if (isfinite(difference)) {
        tally->difference_squares += difference * difference;
        tally->got_squares += got * got;
        tally->wanted_squares += wanted * wanted;
        tally->products += got * wanted;
        if (difference > tally->largest_difference) tally->largest_difference = difference;
    } else if (got != wanted && !(isnan(got) && isnan(wanted))) {
        tally->mismatches++;
        tally->overflows += isfinite(wanted) != 0;
        tally->largest_difference = INFINITY;
    }
    tally->count++;
    tally->nans += isnan(wanted) != 0;
}

void tally_add(Tally *tally, const Tensor *got, const Tensor *wanted) {
    Scalar got_block[SCALAR_BLOCK], wanted_block[SCALAR_BLOCK];
    for (int64_t first = 0, end = type_elements(&got->type); first < end; first += SCALAR_BLOCK) {
        int64_t count = read_reals(got, first, end, got_block);
        read_reals(wanted, first, end, wanted_block);
        for (int64_t i = 0; i < count; i++) add_pair(tally, got_block[i].real, wanted_block[i].real);
    }
}

double tally_error(const Tally *tally) {
    if (tally->mismatches > 0) return INFINITY;
    return sqrt(tally->difference_squares / (tally->wanted_squares > 0 ? tally->wanted_squares : 1));
}

bool tally_is_all_nan(const Tally *tally) {
    return tally->count > 0 && tally->nans == tally->count;
}

double tally_cosine(const Tally *tally) {
    double lengths = sqrt(tally->got_squares) * sqrt(tally->wanted_squares);
    if (tally->mismatches > 0) return 0;
    if (tally->difference_squares == 0) return 1;
    return lengths > 0 ? fmax(-1, fmin(tally->products / lengths, 1)) : 0;
}

/* Welford's running mean, which loses nothing to a large offset. */
typedef struct {
    double count, mean, squares;
} Moments;

static void moments_add(Moments *moments, double value) {
    if (!isfinite(value)) return;
    double step = value - moments->mean;
    moments->mean += step / ++moments->count;
    moments->squares += step * (value - moments->mean);
}

double variation_of(const Tensor *const *tensors, int count) {
    Moments whole = {0};
    Scalar block[SCALAR_BLOCK];
    for (int64_t first = 0, end = count ? type_elements(&tensors[0]->type) : 0; first < end; first += SCALAR_BLOCK) {
        Moments each[SCALAR_BLOCK] = {0};
        for (int i = 0; i < count; i++)
            for (int64_t j = 0, size = read_reals(tensors[i], first, end, block); j < size; j++)
                moments_add(count > 1 ? &each[j] : &whole, block[j].real);
        for (int j = 0; j < SCALAR_BLOCK; j++) whole.squares += each[j].squares;
    }
    return whole.squares;
}

void scatter_add(Scatter *scatter, double difference_squares, double wanted_squares) {
    scatter->count++;
    scatter->differences += difference_squares;
    scatter->wanted += wanted_squares;
    scatter->difference_squares += difference_squares * difference_squares;
    scatter->wanted_squares += wanted_squares * wanted_squares;
    scatter->products += difference_squares * wanted_squares;
}

double scatter_error(const Scatter *scatter) {
    return sqrt(scatter->differences / (scatter->wanted > 0 ? scatter->wanted : 1));
}

/* The squared error is a ratio of two sums, so its relative variance follows from the samples' residuals about that
 * ratio. Few samples understate it, so a variance that any output has is added: rounding noise over its elements, and
 * some difference between samples. The margin is three standard deviations of the difference between two such
 * estimates, and a tenth more, because a search prefers the plans that were lucky and targets order sums differently.
 */
double scatter_margin(const Scatter *scatter, int64_t elements, bool heavy_tailed) {
    if (scatter->differences == 0 || !isfinite(scatter->differences)) return 1;
    double ratio = scatter->wanted > 0 ? scatter->differences / scatter->wanted : 0, count = (double)scatter->count;
    double residuals =
        scatter->difference_squares - 2 * ratio * scatter->products + ratio * ratio * scatter->wanted_squares;
    double seen = fmax(residuals, 0) / (scatter->differences * scatter->differences);
    double assumed = (2 / (double)elements + (heavy_tailed ? 8 : 0.1)) / count;
    return 1.1 * sqrt(1 + 3 * sqrt(2 * (seen + assumed)));
}

static int64_t find_peak(const Tensor *tensor, int64_t begin, int64_t end) {
    int64_t peak = -1;
    double highest = -INFINITY;
    Scalar block[SCALAR_BLOCK];
    for (int64_t first = begin; first < end; first += SCALAR_BLOCK)
        for (int64_t i = 0, count = read_reals(tensor, first, end, block); i < count; i++) {
            if (!(block[i].real > highest)) continue;
            highest = block[i].real;
            peak = first + i;
        }
    return peak;
}

void agreement_add(Agreement *agreement, const Tensor *got, const Tensor *wanted) {
    int64_t length = 1;
    for (int axis = got->type.rank - 1; axis >= 0 && length == 1; axis--) length = got->type.shape[axis];
    for (int64_t row = 0; row < type_elements(&got->type); row += length) {
        agreement->rows++;
        agreement->agreeing += find_peak(got, row, row + length) == find_peak(wanted, row, row + length);
    }
}

void extremes_add(Extremes *extremes, const Tensor *tensor) {
    Scalar block[SCALAR_BLOCK];
    for (int64_t first = 0, end = type_elements(&tensor->type); first < end; first += SCALAR_BLOCK)
        for (int64_t i = 0, count = read_reals(tensor, first, end, block); i < count; i++) {
            double value = block[i].real;
            extremes->has_nan |= isnan(value) != 0;
            if (!isfinite(value)) continue;
            if (!extremes->has_finite || value < extremes->least) extremes->least = value;
            if (!extremes->has_finite || value > extremes->greatest) extremes->greatest = value;
            extremes->has_finite = true;
        }
}

double extremes_magnitude(const Extremes *extremes) {
    return fmax(fabs(extremes->least), fabs(extremes->greatest));
}
