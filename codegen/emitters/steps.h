/* steps.h - the functions that run a plan's steps. */
#ifndef AMPC_CODEGEN_EMITTERS_STEPS_H
#define AMPC_CODEGEN_EMITTERS_STEPS_H

#include "codegen/emitters/call_table.h"

/* Each is `void (void **bases)`, with `parallel_for` and `pool` as well if some entry point has them. It stops early
 * once the status word is raised. */
typedef struct {
    Value run, reset; /* the second is NULL if there is no state */
    int parameter_count;
    Value part; /* for PREFIX_step: `void (bases, row, begin, end)` makes one call for a range of its units */
} StepFunctions;

StepFunctions emit_steps(const CallTable *table);

/* The parts of a step that is being run. */
void move_bases(const CallTable *table, Value bases, const Step *repeat, Value turn);
Value condition_holds(const CallTable *table, Value bases, const Step *step);
Value call_limit(const CallTable *table, Value bases, Value row); /* no unit from this one on is needed */

/* RUN_OK, as a constant, if no kernel can fail. */
Value read_status(const CallTable *table, Value bases);

/* Pointers, counts and lengths share the array of bases, since an index has a pointer's width. */
void store_index(Emitter *emitter, Value array, int slot, Value index);
Value load_index(Emitter *emitter, Value array, Value slot);
Value index_as_int(Emitter *emitter, Value index);

#endif
