/* turns.h - find how often a Loop runs, where its limit and its counters decide that. */
#ifndef AMPC_FRONTEND_ONNX_TURNS_H
#define AMPC_FRONTEND_ONNX_TURNS_H

#include "ir/graph.h"

/* A value that the loop carries, and so may count with. */
typedef struct {
    const Node *now, *next;
} Counter;

typedef struct {
    const Node *limit;         /* may be NULL */
    const Node *first, *later; /* the condition before the first turn, and as each turn leaves it */
    const Counter *counters;
    int counter_count;
} LoopEnding;

/* 0 if the data may decide the number, or if the loop does not run. */
int64_t onnx_fixed_turns(Context *context, const LoopEnding *ending);

#endif
