/* tile_cost.h - what one step of a register tile costs, and which tiles fit in the registers.
 * Costs are in cycles, or in instructions on a core that issues one at a time. */
#ifndef AMPC_CODEGEN_SCHEDULES_TILE_COST_H
#define AMPC_CODEGEN_SCHEDULES_TILE_COST_H

#include "codegen/schedules/schedule.h"

/* A contraction as its innermost loop sees it. */
typedef struct {
    const Target *target;
    const Kernel *kernel;
    Multiplication multiplication;
    bool narrow_weights, narrow_source; /* to be widened in the loop */
} InnerLoop;

double step_cost(const InnerLoop *loop, int64_t rows, int64_t vectors);
/* The instructions that load so many lanes, a stride apart. */
double load_operations(int64_t stride, int64_t lanes);

/* Of evaluating an expression for one vector, with so many lanes along an axis. */
double evaluation_cycles(const Expression *expression, int axis, int64_t lanes);
double wrapped_cycles(const Expression *expression, int axis, Wrap wrap, int64_t lanes);

/* How many vector registers it takes to evaluate a kernel's result, besides its sums; 0 where that is not modelled. */
int64_t result_registers(const Target *target, const Kernel *kernel);

bool fits_registers(const InnerLoop *loop, int64_t rows, int64_t vectors);
int64_t most_unrolled_steps(const InnerLoop *loop); /* in one pass of the loop */
int64_t plain_unrolled_steps(const Target *target); /* the same, for a tile of plain floats */

/* Whether a tile hides each sum from LLVM, so that steps can be unrolled without their additions being regrouped. */
bool hides_integer_sums(const Target *target, Dtype sum);

/* Of a step in float32 whose operands need no widening. */
double float_step_cost(const Target *target, int64_t rows, int64_t vectors);

bool counts_instructions(const Target *target);

#endif
