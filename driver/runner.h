/* runner.h - a model compiled for this machine and loaded into this process, with its buffers. */
#ifndef AMPC_DRIVER_RUNNER_H
#define AMPC_DRIVER_RUNNER_H

#include "driver/build.h"
#include "driver/samples.h"
#include "runtime_stub/ampc_pool.h"

typedef void (*ParallelFor)(void *pool, void (*task)(void *argument, int index), void *argument, int count);

typedef struct {
    const Graph *graph;
    const Target *target; /* of the variant that the code has chosen to run, and its facts */
    const Compiled *variant;
    int (*entry)(void *const *pointers, ParallelFor parallel_for, void *pool);
    int (*reset)(void *state); /* NULL if the model has no state */
    void *state;
    bool restarts;          /* each sample is a first call: see growing_port */
    void **pointers;        /* inputs, outputs, workspace, state and lengths */
    void **lengths;         /* where those start among the pointers */
    const Tensor **outputs; /* over those buffers, so each call changes them */
    AmpcPool *pool;         /* NULL without --threads */
} Runner;

/* This machine, as the target of code that stands in for the real target's. It has AMX only if it is to round as a real
 * target with AMX does, so that no other build fails where Linux withholds the unit. NULL after a diagnostic. */
const Target *runner_stand_in(Context *context, const Target *real, bool reproducible);

/* Takes the build to STAGE_CODE, which it must not have reached. The runner lasts as long as the build's context.
 * NULL after a diagnostic, as when this machine cannot run the target's code. */
Runner *runner_create(Build *build);

/* Its two halves. If the build is given another context between them, the runner lasts as long as that one, although
 * its `graph`, which only runner_load reads, does not. */
bool runner_compile(Build *build);
Runner *runner_link(const Build *build);

/* Whether runner_link can take the object that the build made for an application, with no need of runner_compile. */
bool runner_can_link(const Build *build);

void runner_set_lengths(const Runner *runner, const int64_t *values); /* by Length.place */

/* Copies one sample to the inputs, converted to their types. Samples are consecutive calls, so the first one also
 * gives the state its first values. Inputs beyond those of the samples keep what they hold. */
void runner_load(const Runner *runner, const Samples *samples, int64_t sample);

/* RUN_OK; or an error, and then the outputs hold no result. In runner_call, a cache that is full starts over. */
int runner_call_once(const Runner *runner);
int runner_call(const Runner *runner);
const char *runner_failure(int status); /* "an index that is out of range" */

/* False after a diagnostic that names the sample. Here a full cache is an error. */
bool runner_call_checked(Context *context, const Runner *runner, int64_t sample);

#endif
