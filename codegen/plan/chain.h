/* chain.h - run consecutive kernels by turns, so that the tensors between them are never whole.
 * Each kernel's work is cut into bands, which are runs of rows of its first axis. The first kernel computes a band, the
 * next uses it, and so on. A tensor that only the chain touches then needs a line buffer, which holds just the rows
 * that have been written and are still to be read. Nothing is computed twice. */
#ifndef AMPC_CODEGEN_PLAN_CHAIN_H
#define AMPC_CODEGEN_PLAN_CHAIN_H

#include "codegen/plan/plan.h"

enum { MAX_CHAIN = 32 };

typedef struct {
    int64_t bytes; /* of the scratch, and of the buffers that the chain is the first to write */
    int64_t steps;
    int64_t working_bytes; /* of the scratch and the line buffers */
    int64_t slid_bytes;    /* at most */
} ChainCost;

typedef struct {
    int64_t low, high;
} Range;

/* The rows of an expression's first axis that a range of slabs touches. */
Range rows_touched(const ScheduledKernel *kernel, const Expression *expression, Range slabs);

/* Whether the kernel can be part of a chain. */
bool chain_takes(const ScheduledKernel *kernel);

/* Whether the buffer becomes a line buffer. */
bool chain_owns(Chain chain, const BufferUse *use);

ChainCost chain_measure(const ScheduledProgram *program, Chain chain);

/* Appends its calls, and cuts its inner buffers down to lines. */
void chain_append(Plan *plan, Chain chain);

#endif
