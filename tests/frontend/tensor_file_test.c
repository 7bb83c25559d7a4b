/* tensor_file_test.c - files that NumPy wrote, files of our own, and damaged ones. */
#include "frontend/tensor_file.h"
#include "support/bytes.h"
#include "support/file.h"
#include "tests/unit.h"

/* Each holds [[0, 1, 2], [3, 4, 5]] first. */
static const struct {
    const char *path, *name;
    Dtype dtype;
    int count;
} samples[] = {
    {"npy/plain.npy", "", DTYPE_FLOAT32, 1},       {"npy/fortran_big_endian.npy", "", DTYPE_FLOAT64, 1},
    {"npz/stored.npz", "a", DTYPE_FLOAT32, 2},     {"npz/compressed.npz", "a", DTYPE_FLOAT32, 2},
    {"params/pair.params", "a", DTYPE_FLOAT32, 2}, {"safetensors/pair.safetensors", "a", DTYPE_FLOAT32, 2},
};

static Bytes sample(Context *context, const char *path) {
    Bytes contents;
    ck_assert(file_read(context, arena_format(context, "%s/tests/fuzz/seeds/%s", SOURCE_ROOT, path), &contents));
    return contents;
}

START_TEST(reads_sample) {
    Context *context = test_context();
    TensorFile file;
    ck_assert(tensor_file_parse(context, "any name", sample(context, samples[_i].path), &file));
    ck_assert_int_eq(file.count, samples[_i].count);
    const Tensor *tensor = tensor_file_find(&file, samples[_i].name);
    ck_assert(type_equal(&tensor->type, &(Type){samples[_i].dtype, 2, {2, 3}}));
    for (int i = 0; i < 6; i++) ck_assert_double_eq(tensor_real(tensor, i), i);
    if (file.count == 2) ck_assert_int_eq(tensor_integer(tensor_file_find(&file, "b"), 1), -2);
}
END_TEST

START_TEST(refuses_every_truncation) {
    Context *context = test_context();
    Bytes whole = sample(context, samples[_i].path);
    for (size_t size = 0; size < whole.size; size++) {
        Bytes part = {arena_copy(context, whole.data, size), size};
        ck_assert_msg(!tensor_file_parse(context, "cut", part, &(TensorFile){0}), "%zu bytes were accepted", size);
    }
    ck_assert_contains(test_diagnostics(context), "truncated");
}
END_TEST

/* As when a transfer in text mode turns a 0x0A among the elements into two bytes. */
START_TEST(refuses_an_inserted_byte) {
    Context *context = test_context();
    Bytes whole = sample(context, samples[_i].path);
    Text longer = {.context = context};
    size_t at = strstr(samples[_i].path, "npz") ? whole.size / 4 : whole.size - 3; /* a zip ends in its directory */
    text_append(&longer, whole.data, at);
    text_append(&longer, "\r", 1);
    text_append(&longer, whole.data + at, whole.size - at);
    ck_assert(!tensor_file_parse(context, "longer", text_bytes(&longer), &(TensorFile){0}));
    ck_assert_contains(test_diagnostics(context), "damaged");
}
END_TEST

START_TEST(checks_a_zip_members_checksum) {
    Context *context = test_context();
    Bytes whole = sample(context, "npz/stored.npz");
    uint8_t *damaged = arena_copy(context, whole.data, whole.size), *element = damaged;
    while (memcmp(element, "\0\0\xA0\x40", 4) != 0) element++; /* 5.0 */
    *element ^= 1;
    ck_assert(!tensor_file_parse(context, "w.npz", (Bytes){damaged, whole.size}, &(TensorFile){0}));
    ck_assert_contains(test_diagnostics(context), "w.npz: cannot extract 'a'");
}
END_TEST

#define ENTRY(dtype, shape, offsets)                                                                                   \
    "\"a\": {\"dtype\": \"" dtype "\", \"shape\": [" shape "], \"data_offsets\": [" offsets "]}"
#define NPY(descr, shape) "{'descr': " descr ", 'fortran_order': False, 'shape': (" shape ")}"

/* Eight bytes of data follow each header. `want` is the error, or why tensor "a" is unusable. */
static const struct {
    bool is_npy;
    const char *header, *want;
} headers[] = {
    {false, "{\"__metadata__\": {}, " ENTRY("F8_E4M3", "8", "0, 8") "}", "an element type that ampc does not"},
    {false, "{" ENTRY("F32", "0", "8, 8") "}", "is empty"},
    {false, "{" ENTRY("F32", "1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1", "4, 8") "}", "rank above the limit"},
    {false, "{" ENTRY("F32", "2", "4, 12") "}", "lies past the end"},
    {false, "{" ENTRY("F32", "2", "8, 0") "}", "lacks a valid"},
    {false, "{" ENTRY("F32", "2", "-8, 0") "}", "lacks a valid"},
    {false, "{" ENTRY("F32", "1.5", "0, 8") "}", "lacks a valid"},
    {false, "{" ENTRY("F32", "3", "0, 8") "}", "8 bytes do not make a Tensor[(3), float32]"},
    {false, "{" ENTRY("U8", "4294967296, 4294967296", "0, 0") "}", "0 bytes do not make"},
    {false, "{" ENTRY("U8", "8", "0, 8") ", " ENTRY("U8", "8", "0, 8") "}", "two tensors are named 'a'"},
    {false, "{\"a\": ", "not valid JSON"},
    {true, NPY("'|O'", "1,"), "the array has an element type"},
    {true, NPY("[('shape', '<f4')]", "2,"), "the array has an element type"},
    {true, NPY("'<f4'", "-2,"), "lacks a valid"},
    {true, NPY("'<f4'", "99999999999999999999, 2"), "8 bytes do not make"},
    {true, "{'descr': '<f4', 'shape': (2,)}", "lacks a valid"},
};

START_TEST(judges_header) {
    Context *context = test_context();
    Text text = {.context = context};
    if (headers[_i].is_npy) text_append(&text, "\x93NUMPY\2", 8);
    text_append_unsigned(&text, strlen(headers[_i].header), headers[_i].is_npy ? 4 : 8);
    text_format(&text, "%s12345678", headers[_i].header);
    TensorFile file;
    bool parsed = tensor_file_parse(context, "w", text_bytes(&text), &file);
    ck_assert_contains(parsed ? tensor_file_problem(&file, "a") : test_diagnostics(context), headers[_i].want);
}
END_TEST

static const char *const written_paths[] = {"out.safetensors", "out.NPZ", "out.npy"};

START_TEST(reads_back_what_it_writes) {
    Context *context = test_context();
    for (Dtype dtype = DTYPE_NONE + 1; dtype < DTYPE_COUNT; dtype++) {
        Tensor *tensor = tensor_of_integers(context, (Type){dtype, 2, {2, 2}}, (int64_t[]){0, 1, 0, 7});
        tensor->strides[0] = 1;
        tensor->strides[1] = 2;
        TensorFile written = {written_paths[_i], &(NamedTensor){"a/\"\xC3\xA9:0", tensor}, 1}, read;
        Bytes contents;
        ck_assert(tensor_file_encode(context, &written, &contents));
        ck_assert(tensor_file_parse(context, written.path, contents, &read));
        ck_assert_str_eq(read.tensors[0].name, path_has_extension(written.path, ".npy") ? "" : written.tensors->name);
        bool is_widened = dtype == DTYPE_BFLOAT16 && !path_has_extension(written.path, ".safetensors");
        ck_assert(type_equal(&read.tensors[0].tensor->type, &(Type){is_widened ? DTYPE_FLOAT32 : dtype, 2, {2, 2}}));
        for (int i = 0; i < 4; i++) ck_assert_double_eq(tensor_real(read.tensors[0].tensor, i), tensor_real(tensor, i));
    }
}
END_TEST

static const struct {
    const char *path, *second_name, *want;
} unwritable[] = {
    {"out.npy", "b", "holds one tensor, not 2"},
    {"out.params", "b", "must end in .safetensors, .npy or .npz"},
    {"out.safetensors", "a", "two tensors are named 'a'"},
};

START_TEST(refuses_to_write) {
    Context *context = test_context();
    const Tensor *tensor = tensor_of_reals(context, (Type){DTYPE_FLOAT32}, &(double){1});
    TensorFile file = {unwritable[_i].path, (NamedTensor[]){{"a", tensor}, {unwritable[_i].second_name, tensor}}, 2};
    ck_assert(!tensor_file_encode(context, &file, &(Bytes){0}));
    ck_assert_contains(test_diagnostics(context), unwritable[_i].want);
}
END_TEST

void add_tests(TCase *tests) {
    ADD_ROWS(tests, reads_sample, samples);
    ADD_ROWS(tests, refuses_every_truncation, samples);
    ADD_ROWS(tests, refuses_an_inserted_byte, samples);
    tcase_add_test(tests, checks_a_zip_members_checksum);
    ADD_ROWS(tests, judges_header, headers);
    ADD_ROWS(tests, reads_back_what_it_writes, written_paths);
    ADD_ROWS(tests, refuses_to_write, unwritable);
}
