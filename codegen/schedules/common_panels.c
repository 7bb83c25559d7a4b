/* common_panels.c - have the variants for a list of CPUs read one copy of each matrix, where that costs little speed.
 * The variants are scheduled one after another, from the best down. The first keeps the width of panel that it likes,
 * in an order that vectors of any length can read. A later one has narrower tiles, and takes slices of those panels. It
 * packs a copy of its own only if its instruction needs another order, or if it would lose too much. */
#include "codegen/schedules/shared_panels.h"

#include <math.h>

#include "support/integer.h"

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

/* The cycles that Winograd's form would save over such panels; 0 if some user would not take that form. */
static double winograd_saving(const Scheduler *scheduler, const Matrix *matrix, const PanelShape *shape) {
    double total = 0;
    for (const User *user = matrix->users; user != matrix->users + matrix->user_count; user++) {
        Conditions conditions = conditions_of(scheduler, user->kernel);
        conditions.panels = shape;
        Schedule schedule;
        if (!tile_winograd(&conditions, &user->kernel->kernel, &schedule)) return 0;
        total += user->runs * (double)schedule.winograd.saving;
    }
    return total;
}

/* A direct contraction could read these panels too, but at half its speed. Winograd's form reads each weight only to
 * transform it, so a slice costs it nothing. */
static void adopt_for_winograd(const Scheduler *scheduler, const NameTable *copies, Matrix *matrix) {
    int64_t lanes = scheduler->target->lanes;
    double most = 0;
    for (const Copy *copy = copies_of(copies, matrix, true); copy; copy = copy->next) {
        PanelShape trial = {.taps_innermost = true, .common = {copy->format->panel_columns, copy->format->lanes}};
        for (trial.vectors = trial.common.columns / lanes; trial.vectors > 0; trial.vectors--) {
            if (trial.common.columns % (trial.vectors * lanes)) continue;
            double saving = winograd_saving(scheduler, matrix, &trial);
            if (saving <= most) continue;
            most = saving;
            matrix->shape = trial;
            matrix->adopted = copy->format;
        }
    }
}

static bool can_read(const Kernel *kernel, const Multiplication *multiplication, const PanelFormat *format) {
    return read_weights_alike(multiplication, &format->multiplication) &&
           padded_channels(kernel, multiplication) == padded_channels(kernel, &format->multiplication);
}

static void adopt_for_contraction(const Scheduler *scheduler, const NameTable *copies, Matrix *matrix) {
    PanelShape own = matrix->shape;
    double least = (1 + TOLERATED_LOSS) * matrix_cost(scheduler, matrix, &own);
    for (const Copy *copy = copies_of(copies, matrix, false); copy; copy = copy->next)
        if (can_read(first_kernel(matrix), &own.multiplication, copy->format))
            consider_slices(scheduler, matrix, own, copy->format, &least);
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
            if (!matrix->shape.taps_innermost) adopt_for_contraction(scheduler, &copies, matrix);
            if (!matrix->adopted) adopt_for_winograd(scheduler, &copies, matrix);
        }
        ScheduledKernel *scheduled = &scheduler->kernels[i];
        scheduled->shared_panels = &matrix->shape;
        scheduled->adopted = matrix->adopted;
        scheduled->schedule = choose_schedule(scheduler, scheduled);
    }
}
