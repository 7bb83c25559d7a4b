/* operator_rows.h - a call of one operator as a row of a test: its operands, its text and what should come of it. */
#ifndef AMPC_TESTS_IR_OPERATOR_ROWS_H
#define AMPC_TESTS_IR_OPERATOR_ROWS_H

#include "ir/graph.h"

enum { MAX_ROW_OPERANDS = 4 };

/* A tensor is written "int8(2, 2) 5 6 7 8". The dtype is float32 if left out, and the elements count up from 1.
 * Operands are named %a, %b and so on, and several results are separated by "; ". */
typedef struct {
    const char *call, *operands[MAX_ROW_OPERANDS], *want;
} OperatorRow;

/* NULL after a diagnostic. */
Graph *row_graph(Context *context, const OperatorRow *row);

const char *row_results(Context *context, const OperatorRow *row, const Graph *graph);

#endif
