/* module_test.c - what becomes of a module: its instructions, its weights and the facts about it. */
#include <pthread.h>

#include "codegen/emit/arithmetic.h"
#include "tests/codegen/lanewise.h"
#include "tests/unit.h"

static Compiled finish_as(Emitter *emitter, CodeFormat format) {
    Compiled compiled = {0};
    ((CodegenOptions *)emitter->options)->format = format;
    ck_assert_msg(module_finish(emitter, &compiled), "%.1000s", test_diagnostics(emitter->context));
    return compiled;
}

static const char *text_of(Emitter *emitter, Compiled compiled) {
    return arena_string(emitter->context, (const char *)compiled.code.data, compiled.code.size);
}

static const char *const cpus[] = {"x86-64",     "sapphirerapids",   "neoverse-n2", "cortex-m0", "cortex-m4",
                                   "cortex-m55", "cortex-m55+nomve", "rv32i",       "rv32imafc", "rv64gcv"};

static const TargetRequest machines[] = {
    {.cpu = "x86-64"},
    {.cpu = "sapphirerapids"},
    {.cpu = "neoverse-n2"},
    {.cpu = "cortex-m0"},
    {.cpu = "cortex-m4"},
    {.cpu = "cortex-m55"},
    {.cpu = "cortex-m55+nomve"},
    {.cpu = "rv32i"},
    {.cpu = "rv32ec"},
    {.cpu = "rv32imafc"},
    {.cpu = "rv64imac"},
    {.cpu = "rv64gcv"},
    {.cpu = "rv32imafc_zve32f_zvl128b"},
    {.cpu = "cortex-a7"},
    {.cpu = "cortex-a8"},
    {.cpu = "arm1176jzf-s"},
    {.cpu = "strongarm"},
    {"arm-none-eabi", "cortex-a76"},
    {"wasm32"},
    {"wasm32", "mvp"},
    {"x86_64-pc-windows-msvc"},
    {"aarch64-pc-windows-msvc"},
    {"x86_64-apple-macos"},
    {"arm64-apple-macos"},
};

/* module_finish fails if the code would call anything but libgcc's arithmetic. */
START_TEST(no_operation_needs_a_library) {
    static const Dtype types[] = {DTYPE_UINT8, DTYPE_INT64, DTYPE_UINT64, DTYPE_BFLOAT16, DTYPE_FLOAT16};
    Emitter *emitter = emitter_for(test_context(), machines[_i]);
    int width = emitter->target->lanes;
    Lanes lanes = {width, width > 1 ? width - 1 : 1};
    for (ScalarOp op = SCALAR_NEGATE; op < SCALAR_OP_COUNT; op++) {
        Dtype from = op == SCALAR_NOT || op == SCALAR_AND || op == SCALAR_OR ? DTYPE_BOOL : DTYPE_FLOAT16;
        if (op >= SCALAR_SHIFT_LEFT && op <= SCALAR_SHORT_SHIFT) from = DTYPE_INT32;
        lanewise_emit(emitter, "f", (Lanewise){op, from, scalar_ops[op].gives_bool ? DTYPE_BOOL : from}, lanes);
    }
    for (int i = 0; i < COUNT(types) * COUNT(types); i++)
        lanewise_emit(emitter, "f", (Lanewise){SCALAR_CONVERT, types[i / COUNT(types)], types[i % COUNT(types)]},
                      lanes);
    lanewise_emit(emitter, "f", (Lanewise){SCALAR_DIVIDE, DTYPE_INT64, DTYPE_INT64}, lanes);
    ck_assert_int_gt(finish_as(emitter, CODE_OBJECT).code_bytes, 0);
}
END_TEST

/* A matrix product's inner loop in miniature, followed by a ReLU. */
static void emit_products(Emitter *emitter, Dtype dtype) {
    Lanes lanes = {emitter->target->lanes, emitter->target->lanes};
    function_begin(emitter, (Signature){.name = "f", .parameters = "pp", .exported = true});
    Value zero = v_constant(emitter, DTYPE_FLOAT32, (Scalar){.real = 0}, lanes.width), pair[2];
    Variable sum = v_variable(emitter, zero);
    EMIT_FOR (emitter, loop, 100) {
        Value offset = v_index_affine(emitter, loop.index, 2 * lanes.width, 0), so_far = v_get(emitter, sum);
        Value address = v_advance(emitter, function_parameter(emitter, 0), dtype, offset);
        const MultiplyAdd *dot = target_bfloat16_dot(emitter->target);
        if (dot && dot->family != FAMILY_AMX) {
            Value words = v_load(emitter, address, DTYPE_INT32, 1, lanes);
            v_set(emitter, sum, v_dot(emitter, dot, words, words, so_far));
        } else {
            v_load_pair(emitter, address, dtype, lanes.width, pair);
            v_set(emitter, sum, v_multiply_add(emitter, pair[0], pair[1], so_far));
        }
    }
    Value result = v_binary(emitter, SCALAR_MAXIMUM, DTYPE_FLOAT32, v_get(emitter, sum), zero);
    v_store(emitter, function_parameter(emitter, 1), DTYPE_FLOAT32, 1, lanes, result);
    function_return(emitter, NULL);
}

static const struct {
    const char *cpu;
    Dtype dtype;
    const char *wanted, *unwanted;
} instructions[] = {
    {"haswell", DTYPE_FLOAT16, "vmaxps", "vblend"},        {"cooperlake", DTYPE_BFLOAT16, "%zmm", "vdpbf16ps"},
    {"znver5", DTYPE_BFLOAT16, "vdpbf16ps", "%ymm"},       {"neoverse-n2", DTYPE_BFLOAT16, "bfmmla", "fmla"},
    {"cortex-m4", DTYPE_FLOAT16, "vcvtt.f32.f16", "vfma"}, {"cortex-m55", DTYPE_FLOAT16, "\tle\t", "ldrh\t"},
};

START_TEST(selects_the_fast_instructions) {
    Emitter *emitter = emitter_for(test_context(), (TargetRequest){.cpu = instructions[_i].cpu});
    emit_products(emitter, instructions[_i].dtype);
    const char *assembly = text_of(emitter, finish_as(emitter, CODE_ASSEMBLY));
    ck_assert_contains(assembly, instructions[_i].wanted);
    ck_assert_ptr_null(strstr(assembly, instructions[_i].unwanted));
}
END_TEST

/* Of 48 vectors that are alive at once, at least 16 have no register. The second CPU multiplies by shifts and
 * additions. */
static const char *const risc_v_vectors[] = {"rv64gcv", "rv32ifc_zve32f_zvl128b", "rv64gcv_zba_zvl512b"};

START_TEST(the_stack_has_room_for_the_longest_vectors) {
    enum { ALIVE = 48, REGISTERS = 32, LONGEST_BYTES = 128 };
    Emitter *emitter = emitter_for(test_context(), (TargetRequest){.cpu = risc_v_vectors[_i]});
    Lanes lanes = {emitter->target->lanes, emitter->target->lanes};
    function_begin(emitter, (Signature){.name = "f", .parameters = "pp", .exported = true});
    Value vectors[ALIVE], source = function_parameter(emitter, 0), result = function_parameter(emitter, 1);
    for (int i = 0; i < ALIVE; i++)
        vectors[i] = v_load(emitter, v_offset(emitter, source, DTYPE_FLOAT32, i), DTYPE_FLOAT32, 1, lanes);
    call_assembly(emitter, "", "~{memory}", LLVMVoidTypeInContext(emitter->llvm), NULL, 0); /* keeps the order */
    for (int i = 0; i < ALIVE; i++)
        v_store(emitter, v_offset(emitter, result, DTYPE_FLOAT32, i), DTYPE_FLOAT32, 1, lanes, vectors[i]);
    function_return(emitter, NULL);
    int64_t vectors_of_room = finish_as(emitter, CODE_OBJECT).stack_bytes / LONGEST_BYTES;
    ck_assert_int_ge(vectors_of_room, ALIVE - REGISTERS);
    ck_assert_int_le(vectors_of_room, ALIVE - REGISTERS + 4);
}
END_TEST

static void copy_text(const void *source, uint8_t *weights) {
    for (const char *at = source; *at; at++) *weights++ = (uint8_t)*at;
}

/* f(index, out) stores one byte of the weights, from a function below it. */
static Emitter *emit_weight_reader(Context *context, const char *cpu, int64_t bytes) {
    Emitter *emitter = emitter_for(context, (TargetRequest){.cpu = cpu});
    Value weights = module_weights(emitter, bytes, copy_text, "heavy");
    Value inner = function_begin(emitter, (Signature){.name = "inner", .parameters = "xp"});
    Value address = v_advance(emitter, weights, DTYPE_UINT8, function_parameter(emitter, 0));
    Value byte = v_load(emitter, address, DTYPE_UINT8, 1, (Lanes){1, 1});
    v_store(emitter, function_parameter(emitter, 1), DTYPE_UINT8, 1, (Lanes){1, 1}, byte);
    function_return(emitter, NULL);
    function_begin(emitter, (Signature){.name = "f", .parameters = "xp", .exported = true});
    function_call(emitter, inner, (Value[]){function_parameter(emitter, 0), function_parameter(emitter, 1)}, 2);
    function_return(emitter, NULL);
    return emitter;
}

START_TEST(code_reads_its_weights) {
    void (*read)(intptr_t, char *) = (void (*)(intptr_t, char *))load_f(emit_weight_reader(test_context(), NULL, 8));
    char text[8];
    for (int i = 0; i < COUNT(text); i++) read(i, &text[i]);
    ck_assert_mem_eq(text, "heavy\0\0", sizeof text);
}
END_TEST

START_TEST(text_has_the_weights_and_the_same_facts) {
    Compiled object = finish_as(emit_weight_reader(test_context(), cpus[_i], 1000), CODE_OBJECT);
    ck_assert_int_lt(object.code_bytes, 1000);
    ck_assert_int_gt(object.stack_bytes, 0);
    for (CodeFormat format = CODE_ASSEMBLY; format <= CODE_LLVM; format++) {
        Emitter *emitter = emit_weight_reader(test_context(), cpus[_i], 1000);
        Compiled text = finish_as(emitter, format);
        ck_assert_contains(text_of(emitter, text), "\"heavy");
        ck_assert_contains(text_of(emitter, text), ".rodata.test.weights");
        ck_assert_int_eq(text.code_bytes, object.code_bytes);
        ck_assert_int_eq(text.stack_bytes, object.stack_bytes);
    }
}
END_TEST

static const struct {
    const char *cpu;
    int64_t weights, workspace;
    const char *message;
} oversized[] = {
    {"cortex-m4", 1 << 30, 3 << 29, "address space of cortex-m4"},
    {"haswell", INT64_C(3) << 30, 0, "the limit for one object"},
};

START_TEST(refuses_what_cannot_be_addressed) {
    Emitter *emitter = emit_weight_reader(test_context(), oversized[_i].cpu, oversized[_i].weights);
    ck_assert(!module_finish(emitter, &(Compiled){.workspace_bytes = oversized[_i].workspace}));
    ck_assert_contains(test_diagnostics(emitter->context), oversized[_i].message);
}
END_TEST

typedef struct {
    Emitter *emitter;
    Compiled compiled;
    pthread_t thread;
} Job;

static void *finish_job(void *argument) {
    Job *job = argument;
    return module_finish(job->emitter, &job->compiled) ? job : NULL;
}

START_TEST(threads_make_the_same_bytes) {
    Job jobs[4] = {0};
    for (int i = 0; i < COUNT(jobs); i++) {
        jobs[i].emitter = emit_weight_reader(test_context(), "cortex-m55", 8);
        ck_assert_int_eq(pthread_create(&jobs[i].thread, NULL, finish_job, &jobs[i]), 0);
    }
    for (int i = 0; i < COUNT(jobs); i++) {
        void *finished = NULL;
        pthread_join(jobs[i].thread, &finished);
        ck_assert_ptr_nonnull(finished);
        ck_assert_uint_eq(jobs[i].compiled.code.size, jobs[0].compiled.code.size);
        ck_assert_mem_eq(jobs[i].compiled.code.data, jobs[0].compiled.code.data, jobs[0].compiled.code.size);
    }
}
END_TEST

void add_tests(TCase *tests) {
    ADD_ROWS(tests, no_operation_needs_a_library, machines);
    ADD_ROWS(tests, selects_the_fast_instructions, instructions);
    ADD_ROWS(tests, the_stack_has_room_for_the_longest_vectors, risc_v_vectors);
    tcase_add_test(tests, code_reads_its_weights);
    ADD_ROWS(tests, text_has_the_weights_and_the_same_facts, cpus);
    ADD_ROWS(tests, refuses_what_cannot_be_addressed, oversized);
    tcase_add_test(tests, threads_make_the_same_bytes);
}
