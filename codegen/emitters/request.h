/* request.h - take an entry point's arguments, check them and fill the array of bases.
 * Nothing is written before every argument has been accepted, so a call that is refused changes nothing. */
#ifndef AMPC_CODEGEN_EMITTERS_REQUEST_H
#define AMPC_CODEGEN_EMITTERS_REQUEST_H

#include "codegen/emitters/steps.h"
#include "codegen/emitters/weight_image.h"

/* What the entry points of one variant share. */
typedef struct {
    Emitter *emitter;
    const WeightImage *image;
    Lengths lengths;
    CallTable table;
    StepFunctions steps;
} Entry;

/* The arguments of one call. */
typedef struct {
    const Entry *entry;
    Value bases;
    Variable status; /* an index, which stays RUN_OK until something is refused */
    Value lengths[MOST_LENGTHS];
} Request;

/* The letters of a Signature, for the tensors, the lengths, and then the memory: any weights that lie apart, any state,
 * and the banks of the workspace. */
const char *run_parameters(const Entry *entry);
int memory_parameter_count(const Entry *entry);

Request request_start(const Entry *entry, Value bases);

/* Each takes the arguments in one form, and checks what they say by themselves. */
void request_take_run(Request *request, int first_parameter);
void request_take_array(Request *request, Value array); /* see CodegenOptions.generic_entry */
void request_take_reset(Request *request);              /* any weights that lie apart, and the state */

void request_refuse_null(const Request *request, Value pointer, int code);

/* The last checks, of the state's lengths, the weights and the CPU. Returns the status. */
Value request_finish(Request *request, bool resets);

Value is_accepted(Emitter *emitter, Value status);

/* The lengths of a call lie in `words`, as int32 by Length.place, and these have room for so many pointers. */
int length_pointers(const Target *target);
Value load_length(Emitter *emitter, Value words, int place);

/* Stores the lengths there, and fills the bases that follow from them. */
void apply_lengths(const Entry *entry, Value bases, const Value *lengths, Value words);

/* Gives the state the lengths that it keeps after a run that has not failed. A reset makes them 0. */
void keep_lengths(const Entry *entry, Value bases, const Value *lengths, bool resets);

#endif
