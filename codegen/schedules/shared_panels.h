/* shared_panels.h - the constant matrices of a program, each with the contractions that read it. */
#ifndef AMPC_CODEGEN_SCHEDULES_SHARED_PANELS_H
#define AMPC_CODEGEN_SCHEDULES_SHARED_PANELS_H

#include "codegen/schedules/scheduler.h"

/* One kernel that stands for so many like it. An unrolled loop has thousands, and a search for each would be slow. */
typedef struct {
    const ScheduledKernel *kernel;
    int count;
    double runs; /* of all of them together, in all the turns of their loops */
} User;

typedef struct {
    User *users;
    int user_count;
    PanelShape shape;           /* without vectors until it is chosen */
    const PanelFormat *adopted; /* see ScheduledKernel */
} Matrix;

/* For each kernel, the matrix that it reads, or NULL. */
Matrix **find_matrices(const Scheduler *scheduler);

/* What all its users would cost as direct contractions over such panels; infinite if one of them cannot read those. */
double matrix_cost(const Scheduler *scheduler, const Matrix *matrix, const PanelShape *shape);

/* Equal for the same weights in the same order of the sum, in whatever format they are packed. */
Text matrix_key(Context *context, Packing packing, Dtype dtype);
Text kernel_matrix_key(Context *context, const Kernel *kernel, bool taps_innermost);

#endif
