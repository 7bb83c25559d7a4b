/* library_test.c - libampc through its public header. The sanitized build of this test is the check for leaks. */
#include <pthread.h>
#include <signal.h>
#include <unistd.h>

#include "driver/ampc.h"
#include "frontend/tensor_file.h"
#include "support/bytes.h"
#include "support/file.h"
#include "tests/unit.h"

#define DIGITS SOURCE_ROOT "/examples/digits/digits"

static Bytes contents_of(const char *path) {
    Bytes contents;
    ck_assert(file_read(test_context(), path, &contents));
    return contents;
}

static Ampc *load_digits(const char *cpu) {
    Ampc *ampc = ampc_create();
    ampc_load_file(ampc, DIGITS ".ir");
    ampc_set_option(ampc, "weights", DIGITS ".safetensors");
    if (cpu) ampc_set_option(ampc, "cpu", cpu);
    return ampc;
}

static void assert_same_result(Ampc *a, Ampc *b, AmpcResult result) {
    size_t a_size, b_size;
    const void *a_data = ampc_result(a, result, &a_size), *b_data = ampc_result(b, result, &b_size);
    ck_assert(a_size > 0 && a_size == b_size && memcmp(a_data, b_data, a_size) == 0);
}

START_TEST(a_weights_file_is_a_result) {
    Ampc *ampc = load_digits(NULL);
    ampc_set_option(ampc, "precision", "fp32");
    ampc_set_option(ampc, "weights-out", "/nowhere/digits.weights");
    ampc_set_option(ampc, "ram", "fast=1K");
    ampc_set_option(ampc, "ram", "slow=1M");
    ampc_set_option(ampc, "step-work", "10K");
    ampc_set_option(ampc, "self-test", NULL);
    ck_assert_int_eq(ampc_compile(ampc), AMPC_OK);
    Bytes file;
    file.data = ampc_result(ampc, AMPC_WEIGHTS, &file.size);
    ck_assert(bytes_start_with(file, "ampcwts1"));
    ck_assert_contains(ampc_result(ampc, AMPC_HEADER, NULL),
                       arena_format(test_context(), "DIGITS_WEIGHTS_BYTES %zu\n", file.size));
    AmpcModel *model; /* for this process it has its weights, and one workspace */
    ck_assert_int_eq(ampc_instantiate(ampc, &model), AMPC_OK);
    ampc_model_destroy(model);
    ampc_destroy(ampc);
}
END_TEST

START_TEST(a_report_in_memory_has_the_errors_that_its_file_would) {
    Ampc *ampc = load_digits(NULL);
    ampc_set_option(ampc, "precision", "bf16");
    ampc_set_option(ampc, "input", SOURCE_ROOT "/examples/digits/samples.safetensors");
    ampc_set_option(ampc, "report", "/nowhere/digits.json");
    ck_assert_int_eq(ampc_compile(ampc), AMPC_OK);
    ck_assert_contains(ampc_result(ampc, AMPC_REPORT_JSON, NULL), "error_share");
    ampc_destroy(ampc);
}
END_TEST

START_TEST(memory_serves_as_well_as_files) {
    Ampc *from_files = load_digits(NULL), *from_memory = ampc_create();
    Bytes model = contents_of(DIGITS ".ir"), weights = contents_of(DIGITS ".safetensors");
    ampc_load_memory(from_memory, "digits.ir", model.data, model.size);
    ampc_provide_file(from_memory, "nowhere.safetensors", weights.data, weights.size);
    ampc_set_option(from_memory, "weights", "nowhere.safetensors");
    ck_assert_int_eq(ampc_compile(from_files), AMPC_OK);
    ck_assert_int_eq(ampc_compile(from_memory), AMPC_OK);
    for (AmpcResult result = AMPC_OUTPUT; result <= AMPC_SUMMARY; result++)
        assert_same_result(from_files, from_memory, result);
    ck_assert_contains(ampc_result(from_memory, AMPC_HEADER, NULL), "int digits_run(const float *image,");
    ampc_destroy(from_files);
    ampc_destroy(from_memory);
}
END_TEST

START_TEST(a_failure_is_described_and_forgotten) {
    static const char bad[] = "def @main(%x: Tensor[(2), float32]) {\n  nn.rulu(%x)\n}";
    Ampc *ampc = load_digits(NULL);
    ck_assert_int_eq(ampc_set_option(ampc, "precision", "int4"), AMPC_BAD_USAGE);
    ck_assert_contains(ampc_diagnostic(ampc, 0)->message, "int4");
    ck_assert_int_eq(ampc_compile(ampc), AMPC_OK);
    ck_assert_ptr_null(ampc_diagnostic(ampc, 0));

    ampc_load_memory(ampc, "bad.ir", bad, strlen(bad));
    ck_assert_int_eq(ampc_compile(ampc), AMPC_ERROR);
    const AmpcDiagnostic *diagnostic = ampc_diagnostic(ampc, 0);
    ck_assert(diagnostic->severity == AMPC_SEVERITY_ERROR && diagnostic->line == 2 && diagnostic->column == 3);
    ck_assert_contains(diagnostic->text, "bad.ir:2:3: error: ");
    ck_assert_ptr_null(ampc_result(ampc, AMPC_OUTPUT, NULL));
    ck_assert_ptr_null(ampc_result(ampc, AMPC_HEADER, NULL));
    ampc_destroy(ampc);
}
END_TEST

START_TEST(a_command_writes_its_file) {
    Ampc *ampc = load_digits(NULL);
    ampc_set_option(ampc, "input", SOURCE_ROOT "/examples/digits/samples.safetensors");
    ampc_set_option(ampc, "threads", "2");
    ampc_set_option(ampc, "output", test_path("y.npy"));
    ck_assert_int_eq(ampc_execute(ampc, "run"), AMPC_OK);
    Bytes written = contents_of(test_path("y.npy"));
    ck_assert_uint_gt(written.size, sizeof(float[200][10]));
    ck_assert_mem_eq(written.data, ampc_result(ampc, AMPC_OUTPUT, NULL), written.size);
    ampc_destroy(ampc);
}
END_TEST

static void cut_samples_short(void *user, const char *activity, long long done, long long total) {
    (void)activity, (void)done, (void)total;
    ck_assert_int_eq(truncate(test_path("x.npy"), *(const off_t *)user), 0);
}

/* The first loses whole pages, which raises SIGBUS. The second loses a few bytes, which silently read as zeros. */
static const off_t bytes_lost[] = {1 << 20, 4};

START_TEST(a_file_cut_short_is_an_error) {
    Context *context = test_context();
    Type type = {DTYPE_FLOAT32, 4, {5000, 1, 8, 8}};
    NamedTensor samples = {"", tensor_wrap(context, type, NEW_ARRAY(context, float, type_elements(&type)))};
    OutputFile file = {test_path("x.npy")};
    ck_assert(tensor_file_encode(context, &(TensorFile){file.path, &samples, 1}, &file.contents));
    ck_assert(files_write(context, &file, 1));

    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before); /* as a server's worker threads do */
    struct sigaction earlier, later;
    sigaction(SIGBUS, NULL, &earlier);
    Ampc *ampc = load_digits(NULL);
    ampc_set_option(ampc, "precision", "fp32");
    ampc_set_option(ampc, "input", file.path);
    ampc_set_option(ampc, "output", test_path("y.npy"));
    off_t size = (off_t)file.contents.size - bytes_lost[_i];
    ampc_on_progress(ampc, cut_samples_short, &size);
    ck_assert_int_eq(ampc_execute(ampc, "run"), AMPC_ERROR);
    ck_assert_contains(ampc_diagnostic(ampc, 0)->message, "x.npy' was changed or cut short");
    ck_assert_int_ne(access(test_path("y.npy"), F_OK), 0);
    ampc_destroy(ampc);
    sigaction(SIGBUS, NULL, &later);
    ck_assert(later.sa_handler == earlier.sa_handler);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}
END_TEST

static void *compile_on_thread(void *ampc) {
    ampc_compile(ampc);
    return NULL;
}

START_TEST(threads_give_the_same_bytes) {
    static const char *const cpus[] = {"haswell", "cortex-m4", "cortex-a72", "haswell"};
    Ampc *together[COUNT(cpus)];
    pthread_t threads[COUNT(cpus)];
    for (int i = 0; i < COUNT(cpus); i++)
        ck_assert_int_eq(pthread_create(&threads[i], NULL, compile_on_thread, together[i] = load_digits(cpus[i])), 0);
    for (int i = 0; i < COUNT(cpus); i++) {
        pthread_join(threads[i], NULL);
        Ampc *alone = load_digits(cpus[i]);
        ampc_compile(alone);
        assert_same_result(together[i], alone, AMPC_OUTPUT);
        ampc_destroy(together[i]);
        ampc_destroy(alone);
    }
}
END_TEST

/* What the Python module's tests check of this, they check without the sanitizers. */
START_TEST(a_model_outlives_its_compiler) {
    static const char text[] = "def @main(%x: Tensor[(\"n\"), float32], %old: Tensor[(\"past\"), float32]) {"
                               "  let %all = concatenate((%old, %x), axis=0); (%all + %all, %all) }";
    Ampc *ampc = ampc_create();
    AmpcModel *model = NULL;
    ck_assert_int_eq(ampc_instantiate(ampc, &model), AMPC_BAD_USAGE);
    ampc_load_memory(ampc, "cache.ir", text, sizeof text - 1);
    ampc_set_option(ampc, "bound", "n=2");
    ampc_set_option(ampc, "bound", "past=4");
    ampc_set_option(ampc, "state", "output1=old");
    ampc_set_option(ampc, "precision", "fp32");
    ck_assert_int_eq(ampc_compile(ampc), AMPC_OK);
    ck_assert_int_eq(ampc_instantiate(ampc, &model), AMPC_OK);
    AmpcModel *foreign = model;
    ampc_set_option(ampc, "cpu", "cortex-m4");
    ck_assert_int_eq(ampc_compile(ampc), AMPC_OK);
    ck_assert(ampc_instantiate(ampc, &foreign) == AMPC_ERROR && !foreign);
    ck_assert_contains(ampc_diagnostic(ampc, 0)->message, "cannot run code for cortex-m4");
    ampc_destroy(ampc);

    ck_assert_str_eq(ampc_model_input(model, 0)->name, "x");
    ck_assert(!ampc_model_input(model, 1) && !ampc_model_output(model, 1));
    ck_assert_str_eq(ampc_model_call(model, ampc_model_input(model, 0), 1), "input 'x' was given no data");
    ck_assert_str_eq(ampc_model_call(model, &(AmpcTensor){.rank = 1, .shape = (int64_t[]){2}}, 1),
                     "input 'x' was given no dtype");
    const AmpcTensor *output = ampc_model_output(model, 0);
    ck_assert_ptr_null(ampc_model_call(model, &(AmpcTensor){NULL, "int8", 1, (int64_t[]){2}, (int8_t[]){1, -3}}, 1));
    ck_assert_ptr_null(ampc_model_call(model, output, 1));
    ck_assert_int_eq(output->shape[0], 4);
    ck_assert_mem_eq(output->data, ((float[]){2, -6, 4, -12}), 4 * sizeof(float));
    ck_assert_str_eq(ampc_model_call(model, output, 1), "input 'x' has n=4, but the bound is 2");
    ampc_model_destroy(model);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_test(tests, memory_serves_as_well_as_files);
    tcase_add_test(tests, a_weights_file_is_a_result);
    tcase_add_test(tests, a_report_in_memory_has_the_errors_that_its_file_would);
    tcase_add_test(tests, a_failure_is_described_and_forgotten);
    tcase_add_test(tests, a_command_writes_its_file);
    ADD_ROWS(tests, a_file_cut_short_is_an_error, bytes_lost);
    tcase_add_test(tests, a_model_outlives_its_compiler);
    tcase_add_test(tests, threads_give_the_same_bytes);
}
