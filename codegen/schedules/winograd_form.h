/* winograd_form.h - the shape of a convolution in Winograd's form, which the scheduler and the emitter share.
 *
 * Along an axis, m outputs of a window of r taps need m * r products. They are also the coefficients of a product of
 * two polynomials, and so follow from its values at m + r - 1 points, which is one product for each point. Up to two
 * axes are treated so. The outputs that are computed together are a cell. A plane is one point, or one pair of points,
 * over all cells and channels, and each plane is an ordinary matrix product. The taps of any other axis are summed in
 * that product, like channels. */
#ifndef AMPC_CODEGEN_SCHEDULES_WINOGRAD_FORM_H
#define AMPC_CODEGEN_SCHEDULES_WINOGRAD_FORM_H

#include "codegen/schedules/schedule.h"

enum { FEWEST_POINTS = 4, MOST_POINTS = 12, MOST_PAIRS = MOST_POINTS / 2 - 1 };

/* The points are 0, then each of some numbers and its negative, and last infinity. So their count is even. */
typedef struct {
    double pairs[MOST_PAIRS];
    double error_growth; /* about how many times a direct sum's rounding error they give */
} WinogradPoints;

const WinogradPoints *winograd_points(int count);

/* An axis of one point is not transformed. */
typedef struct {
    int axis, points, taps, outputs;
} WinogradAxis;

typedef struct {
    WinogradAxis down, across; /* in the window's order; `across` always has several points */
    int64_t planes;
    double error_growth;
    int64_t cells_along[MAX_WINDOW_RANK], cells;
    int64_t summed_along[MAX_WINDOW_RANK], summed_taps;
} WinogradForm;

WinogradForm winograd_form(const Kernel *kernel, const WinogradSchedule *schedule);

/* The multiply-adds of all planes. */
int64_t winograd_products(const Kernel *kernel, const WinogradSchedule *schedule);

/* Where the parts lie in a worker's scratch, in floats. */
typedef struct {
    int64_t inputs;  /* [chunk of channels][plane][cell][summed tap][channel] */
    int64_t sums;    /* [cell][plane][column] */
    int64_t weights; /* for one chunk: [plane][channel][summed tap][column] */
    int64_t halfway; /* a cell's inputs between the transforms of its two axes: [plane][channel] */
    int64_t zeros, margins, size;
    int64_t input_plane, weight_plane, cell_sums; /* padded, so that they fall in different sets of the cache */
} WinogradScratch;

WinogradScratch winograd_scratch(const Target *target, const Kernel *kernel, const WinogradSchedule *schedule);

#endif
