/* common_panels.c - have the variants for a list of CPUs read one copy of each matrix, where that costs little speed.
 * The variants are scheduled one after another, from the best down. The first keeps the width of panel that it likes,
 * in an order that vectors of any length can read. A later one has narrower tiles, and takes slices of those panels. It
 * packs a copy of its own only if its instruction needs another order, or if it would lose too much. */
#include "codegen/schedules/shared_panels.h"

#include <math.h>

#include "support/integer.h"

/* The share of a layer's time that a variant gives up to save a copy of that layer's weights. */
#define TOLERATED_LOSS 0.15

enum { WIDEST_STREAM = 64 }; /* columns, which one row of sums in AVX2's registers can take at once */

/* One format in which an earlier variant has packed a matrix. */
typedef struct Copy {
    const PanelFormat *format;
    const struct Copy *next;
} Copy;

static NameTable find_copies(Context *context, const PackedWeights *stored) {
    NameTable copies = {.context = context};
    for (int i = 0; stored && i < stored->packing_count; i++) {
        const Packing *packing = &stored->packings[i];
        const PanelFormat *format = &packing->format;
        if (!format->panel_columns || format->interleaved_whole || format->interleaved_last) continue;
        Text key = matrix_key(context, *packing, packing->buffer->dtype);
        NameEntry *entry = name_table_enter(&copies, key.data, key.size);
        entry->value = arena_copy(context, &(Copy){format, entry->value}, sizeof(Copy));
    }
    return copies;
}

static const Kernel *first_kernel(const Matrix *matrix) {
    return &matrix->users[0].kernel->kernel;
}

static bool has_narrower_fallback(const Target *target) {
    const Target *last = target;
    while (last->fallback) last = last->fallback;
    return last->lanes < target->lanes;
}

/* Pairs of columns depend on the length of a vector. Pairs of channels are as cheap to widen, and do not. */
static PanelShape for_any_vector(const Scheduler *scheduler, const Matrix *matrix) {
    const ScheduledKernel *user = matrix->users[0].kernel;
    PanelShape shape = user->shared_panels ? *user->shared_panels : schedule_panels(&user->schedule);
    const Term *weights = kernel_weights_load(&user->kernel);
    const ContractSchedule *schedule = &user->schedule.contract;
    /* A lone row waits for its weights whatever the width, and would wait far longer if it took them in slices. */
    if (!shape.taps_innermost && schedule->rows == 1 && schedule->cold && has_narrower_fallback(scheduler->target))
        shape.vectors = minimum(shape.vectors, WIDEST_STREAM / scheduler->target->lanes);
    shape.common = stored_panels(&shape, scheduler->target->lanes);
    if (!multiplies_plainly(&shape.multiplication) || shape.taps_innermost) return shape;
    shape.multiplication.split = weights->access.buffer->dtype == DTYPE_BFLOAT16 && !term_blocks(weights) &&
                                 kernel_channels(&user->kernel) % 2 == 0;
    if (shape.multiplication.split && isinf(matrix_cost(scheduler, matrix, &shape))) shape.multiplication.split = false;
    return shape;
}

/* Finds the cheapest tile for slices of a copy, if there is one that costs less than `least`. */
static void consider_slices(const Scheduler *scheduler, Matrix *matrix, PanelShape trial, const PanelFormat *format,
                            double *least) {
    int64_t lanes = scheduler->target->lanes, width = format->panel_columns;
    trial.common = (CommonPanels){width, format->lanes};
    for (trial.vectors = 1; trial.vectors <= minimum(MAX_TILE_VECTORS, width / lanes); trial.vectors++) {
        if (width % (trial.vectors * lanes) && kernel_columns(first_kernel(matrix)) > width) continue;
        double cost = matrix_cost(scheduler, matrix, &trial);
        if (cost >= *least) continue;
        *least = cost;
        matrix->shape = trial;
        matrix->adopted = format;
    }
}

static const Copy *copies_of(const NameTable *copies, const Matrix *matrix, bool taps_innermost) {
    Text key = kernel_matrix_key(copies->context, first_kernel(matrix), taps_innermost);
    const NameEntry *entry = name_table_find(copies, key.data, key.size);
    return entry ? entry->value : NULL;
}

/* Winograd's form reads each weight only to transform it, so a slice costs it nothing. */
static void adopt_for_winograd(const Scheduler *scheduler, const NameTable *copies, Matrix *matrix) {
    for (const Copy *copy = copies_of(copies, matrix, true); copy; copy = copy->next) {
        if (copy->format->panel_columns % (matrix->shape.vectors * scheduler->target->lanes)) continue;
        matrix->shape.common = (CommonPanels){copy->format->panel_columns, copy->format->lanes};
        matrix->adopted = copy->format;
    }
}

static bool can_read(const Kernel *kernel, const Multiplication *multiplication, const PanelFormat *format) {
    return read_weights_alike(multiplication, &format->multiplication) &&
           padded_channels(kernel, multiplication) == padded_channels(kernel, &format->multiplication);
}

static void adopt_for_contraction(const Scheduler *scheduler, const NameTable *copies, Matrix *matrix) {
    const Kernel *kernel = first_kernel(matrix);
    double least = (1 + TOLERATED_LOSS) * matrix_cost(scheduler, matrix, &matrix->shape);
    const Multiplication choices[] = {matrix->shape.multiplication, plain_multiplication(scheduler->target, kernel)};
    for (int taps_innermost = 0; taps_innermost <= (kernel_taps(kernel) > 1); taps_innermost++) {
        for (const Copy *copy = copies_of(copies, matrix, taps_innermost); copy; copy = copy->next) {
            int i = 0;
            while (i < COUNT(choices) && !can_read(kernel, &choices[i], copy->format)) i++;
            if (i == COUNT(choices)) continue;
            PanelShape trial = {.multiplication = choices[i], .taps_innermost = taps_innermost};
            consider_slices(scheduler, matrix, trial, copy->format, &least);
        }
    }
}

static bool all_read_panels(const Matrix *matrix) {
    for (const User *user = matrix->users; user != matrix->users + matrix->user_count; user++)
        if (user->kernel->schedule.method != METHOD_CONTRACT && user->kernel->schedule.method != METHOD_WINOGRAD)
            return false;
    return true;
}

void agree_with_variants(Scheduler *scheduler) {
    const PackedWeights *stored = scheduler->options->stored_weights;
    if (!stored && !scheduler->target->fallback) return;
    NameTable copies = find_copies(scheduler->context, stored);
    Matrix **matrices = find_matrices(scheduler);
    for (int i = 0; i < scheduler->kernel_count; i++) {
        Matrix *matrix = matrices[i];
        if (!matrix || !all_read_panels(matrix)) continue;
        if (!matrix->shape.vectors) {
            matrix->shape = for_any_vector(scheduler, matrix);
            (matrix->shape.taps_innermost ? adopt_for_winograd : adopt_for_contraction)(scheduler, &copies, matrix);
        }
        ScheduledKernel *scheduled = &scheduler->kernels[i];
        scheduled->shared_panels = &matrix->shape;
        scheduled->adopted = matrix->adopted;
        scheduled->schedule = choose_schedule(scheduler, scheduled);
    }
}
