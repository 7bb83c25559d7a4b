/* peak.c - each loop has so many independent chains of instructions that no latency holds it up. */
#include "codegen/emitters/peak.h"

#include "codegen/emit/amx.h"
#include "codegen/emitters/emitters.h"
#include "support/integer.h"

enum { MOST_SUMS = 24, READ_SUMS = 4 };

static Value load_vector(Emitter *emitter, Value memory, Dtype dtype, int vector) {
    int lanes = emitter->target->lanes;
    return v_load(emitter, v_offset(emitter, memory, dtype, (int64_t)vector * lanes), dtype, 1, (Lanes){lanes, lanes});
}

static void load_sums(Emitter *emitter, Dtype dtype, Variable *sums, int count) {
    for (int i = 0; i < count; i++)
        sums[i] = v_variable(emitter, load_vector(emitter, function_parameter(emitter, 0), dtype, i));
}

static void store_sums(Emitter *emitter, Dtype dtype, const Variable *sums, int count) {
    int lanes = emitter->target->lanes;
    for (int i = 0; i < count; i++) {
        Value place = v_offset(emitter, function_parameter(emitter, 0), dtype, (int64_t)i * lanes);
        v_store(emitter, place, dtype, 1, (Lanes){lanes, lanes}, v_get(emitter, sums[i]));
    }
}

/* A product that is an instruction of its own would leave the loop, unless one of its factors is the sum. */
static int64_t emit_products(Emitter *emitter, const MultiplyAdd *instruction) {
    bool is_plain = multiply_add_is_plain(instruction);
    int count = (int)minimum(emitter->target->registers * 3 / 4, MOST_SUMS);
    Variable sums[MOST_SUMS];
    load_sums(emitter, instruction->sum, sums, count);
    Value factor =
        load_vector(emitter, function_parameter(emitter, 0), is_plain ? instruction->sum : DTYPE_INT32, count);
    EMIT_RANGE (emitter, pass, v_index(emitter, 0), function_parameter(emitter, 1), 1) {
        for (int i = 0; i < count; i++) {
            Value sum = v_get(emitter, sums[i]), source = instruction->sum == DTYPE_INT32 ? sum : factor;
            v_set(emitter, sums[i],
                  is_plain ? v_multiply_add(emitter, sum, factor, factor)
                           : v_dot(emitter, instruction, source, factor, sum));
        }
    }
    store_sums(emitter, instruction->sum, sums, count);
    return (int64_t)count * emitter->target->lanes * instruction->depth;
}

static int64_t emit_amx_products(Emitter *emitter, const MultiplyAdd *instruction) {
    amx_configure(emitter, instruction, AMX_ROWS, AMX_ROWS);
    EMIT_RANGE (emitter, pass, v_index(emitter, 0), function_parameter(emitter, 1), 1)
        for (int i = 0; i < AMX_STRIPS * AMX_VECTORS; i++) amx_multiply(emitter, i / AMX_VECTORS, i % AMX_VECTORS);
    amx_release(emitter);
    return (int64_t)AMX_STRIPS * AMX_VECTORS * AMX_ROWS * AMX_ROWS * emitter->target->lanes * instruction->depth;
}

static void emit_reading(Emitter *emitter) {
    Variable sums[READ_SUMS];
    load_sums(emitter, DTYPE_INT32, sums, READ_SUMS);
    int64_t step = (int64_t)sizeof(int32_t) * READ_SUMS * emitter->target->lanes;
    EMIT_RANGE (emitter, byte, v_index(emitter, 0), function_parameter(emitter, 1), step) {
        Value place = v_advance(emitter, function_parameter(emitter, 0), DTYPE_UINT8, byte.index);
        for (int i = 0; i < READ_SUMS; i++) {
            Value sum = v_get(emitter, sums[i]);
            v_set(emitter, sums[i],
                  v_binary(emitter, SCALAR_ADD, DTYPE_INT32, sum, load_vector(emitter, place, DTYPE_INT32, i)));
        }
    }
    store_sums(emitter, DTYPE_INT32, sums, READ_SUMS);
}

Compiled *emit_peak_loop(Context *context, const Target *target, int instruction) {
    CodegenOptions *options = NEW(context, CodegenOptions);
    *options = (CodegenOptions){.target = target, .prefix = "peak"};
    Compiled *compiled = NEW(context, Compiled);
    Emitter *emitter = module_create(context, options);
    function_begin(emitter, (Signature){"loop", "px", .exported = true});
    if (instruction == PEAK_OF_READING)
        emit_reading(emitter);
    else if (multiply_adds[instruction].family == FAMILY_AMX)
        compiled->macs = emit_amx_products(emitter, &multiply_adds[instruction]);
    else
        compiled->macs = emit_products(emitter, &multiply_adds[instruction]);
    function_return(emitter, NULL);
    return module_finish(emitter, compiled) ? compiled : NULL;
}
