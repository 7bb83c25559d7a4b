/* lanewise.h - compile one operation into a loop over arrays, for the tests of codegen/emit/. */
#ifndef AMPC_TESTS_CODEGEN_LANEWISE_H
#define AMPC_TESTS_CODEGEN_LANEWISE_H

#include "codegen/emit/vector.h"

/* The machines that the host can stand in for. The last has no FPU, as far as emission can tell. */
enum { MACHINE_HOST, MACHINE_REPRODUCIBLE, MACHINE_IMITATING_AVX512, MACHINE_SOFTWARE, MACHINE_COUNT };

Emitter *emitter_for(Context *context, TargetRequest request);
Emitter *emitter_on(int machine);

typedef struct {
    ScalarOp op;
    Dtype from, to;
} Lanewise;

/* The count is a multiple of 16. An operation of one operand ignores `b`. */
typedef void (*ArrayFunction)(const void *a, const void *b, void *result, intptr_t count);

/* Exports an ArrayFunction. */
void lanewise_emit(Emitter *emitter, const char *name, Lanewise operation, Lanes lanes);

/* Finishes the module and loads the function that it exports as "f". */
void (*load_f(Emitter *emitter))(void);
ArrayFunction lanewise_load(int machine, Lanewise operation);

uint32_t bits_of_float(float value);
float float_of_bits(uint32_t bits);

#endif
