/* shared_panels.c - choose one shape of panel for weights that several contractions read, so that they are stored once.
 * Left to itself, each would pack them for its own register tile: a wide one for a single row, and a narrow one for
 * many. The shape is therefore chosen first, as the one that costs all its users the least together, and their
 * schedules are then searched with that shape fixed. */
#include "codegen/schedules/shared_panels.h"

#include <math.h>
#include <string.h>

#include "codegen/schedules/tiling.h"
#include "support/text.h"

static bool reads_constant_panels(const ScheduledKernel *scheduled) {
    return scheduled->kernel.kind == KERNEL_CONTRACT && scheduled->schedule.method != METHOD_OFFLOAD &&
           term_is_constant_load(kernel_weights_load(&scheduled->kernel));
}

Text matrix_key(Context *context, Packing packing, Dtype dtype) {
    packing.format = (PanelFormat){0};
    return packing_key(context, &packing, packing.blocks ? DTYPE_INT8 : dtype);
}

Text kernel_matrix_key(Context *context, const Kernel *kernel, bool taps_innermost) {
    Packing packing = {.tensor = weights_in_order(context, kernel, taps_innermost),
                       .scale = kernel->window.column_scale,
                       .blocks = term_blocks(kernel_weights_load(kernel))};
    return matrix_key(context, packing, kernel_weights_load(kernel)->access.buffer->dtype);
}

static Matrix *matrix_of(NameTable *known, const Kernel *kernel) {
    Text key = kernel_matrix_key(known->context, kernel, false);
    NameEntry *entry = name_table_enter(known, key.data, key.size);
    if (!entry->value) entry->value = NEW(known->context, Matrix);
    return entry->value;
}

static int64_t line_dilation(const Kernel *kernel) {
    return kernel->window.axes[kernel->window.rank - 1].dilation;
}

static bool are_alike(const ScheduledKernel *a, const ScheduledKernel *b) {
    if (line_dilation(&a->kernel) != line_dilation(&b->kernel)) return false;
    if (kernel_has_lengths(&a->kernel) != kernel_has_lengths(&b->kernel)) return false;
    return shape_equal(&a->kernel.result.space, &b->kernel.result.space) && a->thrift == b->thrift &&
           a->kernel.window.bfloat16_source == b->kernel.window.bfloat16_source &&
           a->kernel.window.float16_sums == b->kernel.window.float16_sums &&
           a->kernel.window.dtype == b->kernel.window.dtype &&
           expression_root(&a->kernel.window.source)->dtype == expression_root(&b->kernel.window.source)->dtype;
}

static void add_user(Context *context, Matrix *matrix, const ScheduledKernel *kernel) {
    int i = 0;
    while (i < matrix->user_count && !are_alike(matrix->users[i].kernel, kernel)) i++;
    if (i == matrix->user_count) APPEND(context, matrix->users, matrix->user_count, (User){kernel});
    matrix->users[i].count++;
    matrix->users[i].runs +=
        (double)kernel_repeated_macs(&kernel->kernel, kernel->region) / (double)kernel_macs(&kernel->kernel);
}

/* A direct contraction can read the panels of Winograd's form, if a little slowly, but not the other way round. So
 * those panels are taken if the users that want them do most of the work. */
static bool choose_winograd(const Scheduler *scheduler, Matrix *matrix) {
    double margin = 0;
    for (const User *user = matrix->users; user != matrix->users + matrix->user_count; user++) {
        Conditions conditions = conditions_of(scheduler, user->kernel);
        Schedule schedule;
        bool wants = tile_winograd(&conditions, &user->kernel->kernel, &schedule);
        if (wants) matrix->shape = schedule_panels(&schedule);
        margin += (wants ? 1.0 : -1.0) * user->runs * (double)kernel_macs(&user->kernel->kernel);
    }
    return margin > 0;
}

double matrix_cost(const Scheduler *scheduler, const Matrix *matrix, const PanelShape *shape) {
    double total = 0;
    for (const User *user = matrix->users; user != matrix->users + matrix->user_count; user++) {
        Conditions conditions = conditions_of(scheduler, user->kernel);
        conditions.panels = shape;
        total += user->runs * contraction_cost(&conditions, &user->kernel->kernel);
    }
    return total;
}

static bool all_may_adopt_amx(const Matrix *matrix, Multiplication multiplication) {
    for (int i = 0; i < matrix->user_count; i++)
        if (!may_adopt_amx(&matrix->users[i].kernel->kernel, multiplication)) return false;
    return true;
}

/* AMX costs a user of few rows little, since that one waits for the weights anyway. */
static Multiplication common_multiplication(const Scheduler *scheduler, const Matrix *matrix) {
    const Kernel *first = &matrix->users[0].kernel->kernel;
    Multiplication common = {0};
    for (int i = 0; i < matrix->user_count; i++) {
        Multiplication own = choose_multiplication(scheduler->options, &matrix->users[i].kernel->kernel);
        if (all_may_adopt_amx(matrix, own)) return own;
        common = !i || memcmp(&own, &common, sizeof own) == 0 ? own : plain_multiplication(scheduler->target, first);
    }
    return common;
}

static void choose_shape(const Scheduler *scheduler, Matrix *matrix) {
    if (choose_winograd(scheduler, matrix)) return;
    PanelShape trial = {.multiplication = common_multiplication(scheduler, matrix)};
    double least = INFINITY;
    for (trial.vectors = 1; trial.vectors <= MAX_TILE_VECTORS; trial.vectors++) {
        double cost = matrix_cost(scheduler, matrix, &trial);
        if (cost >= least) continue;
        least = cost;
        matrix->shape = trial;
    }
}

Matrix **find_matrices(const Scheduler *scheduler) {
    NameTable known = {.context = scheduler->context};
    Matrix **matrices = NEW_ARRAY(scheduler->context, Matrix *, scheduler->kernel_count);
    for (int i = 0; i < scheduler->kernel_count; i++) {
        if (!reads_constant_panels(&scheduler->kernels[i])) continue;
        matrices[i] = matrix_of(&known, &scheduler->kernels[i].kernel);
        add_user(scheduler->context, matrices[i], &scheduler->kernels[i]);
    }
    return matrices;
}

void choose_shared_panels(Scheduler *scheduler) {
    Matrix **matrices = find_matrices(scheduler);
    for (int i = 0; i < scheduler->kernel_count; i++) {
        Matrix *matrix = matrices[i];
        if (!matrix || (matrix->user_count == 1 && matrix->users[0].count == 1)) continue;
        if (!matrix->shape.vectors) choose_shape(scheduler, matrix);
        scheduler->kernels[i].shared_panels = &matrix->shape;
    }
}
