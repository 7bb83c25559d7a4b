/* tensor_test.c - 16-bit rounding, conversions, strides and limits. */
#include <math.h>

#include "ir/tensor.h"
#include "tests/unit.h"

static const Dtype narrow_types[] = {DTYPE_BFLOAT16, DTYPE_FLOAT16};

START_TEST(every_pattern_widens_and_narrows_back) {
    Dtype dtype = narrow_types[_i];
    int nans = 0;
    for (uint32_t bits = 0; bits <= UINT16_MAX; bits++) {
        float wide = float_widen(dtype, (uint16_t)bits);
        uint16_t back = float_narrow(dtype, wide);
        nans += isnan(wide) != 0;
        if (isnan(wide) ? !isnan(float_widen(dtype, back)) : back != bits) ck_abort_msg("%#x gave %#x", bits, back);
    }
    ck_assert_int_eq(nans, dtype == DTYPE_BFLOAT16 ? 2 * 127 : 2 * 1023);
}

START_TEST(every_tie_goes_to_even) {
    Dtype dtype = narrow_types[_i];
    for (uint16_t low = 0; isfinite(float_widen(dtype, low + 1)); low++) {
        float tie = (float)(((double)float_widen(dtype, low) + float_widen(dtype, low + 1)) / 2);
        bool right = float_narrow(dtype, tie) == low + (low & 1) && float_narrow(dtype, nextafterf(tie, 0)) == low &&
                     float_narrow(dtype, -nextafterf(tie, INFINITY)) == 0x8000 + low + 1;
        if (!right) ck_abort_msg("between %#x and the next", low);
    }
}

static const struct {
    Dtype dtype;
    uint32_t wide;
    uint16_t narrow;
} roundings[] = {
    {DTYPE_FLOAT16, 0x3f800000, 0x3c00},  {DTYPE_FLOAT16, 0x33800000, 0x0001},  /* one, and the least subnormal */
    {DTYPE_FLOAT16, 0x477fefff, 0x7bff},  {DTYPE_FLOAT16, 0x477ff000, 0x7c00},  /* either side of overflow */
    {DTYPE_BFLOAT16, 0x7f7f7fff, 0x7f7f}, {DTYPE_BFLOAT16, 0x7f7f8000, 0x7f80}, /* the same */
    {DTYPE_BFLOAT16, 0x7f800001, 0x7fc0}, {DTYPE_BFLOAT16, 0xffffffff, 0xffff}, /* NaNs that plain rounding loses */
    {DTYPE_FLOAT16, 0x7f800001, 0x7e00},  {DTYPE_FLOAT16, 0x80000001, 0x8000},
};

START_TEST(rounds_at_the_edges) {
    float wide;
    memcpy(&wide, &roundings[_i].wide, sizeof wide);
    ck_assert_uint_eq(float_narrow(roundings[_i].dtype, wide), roundings[_i].narrow);
}

static const struct {
    double value;
    Dtype dtype;
    int64_t want;
} truncations[] = {
    {-2.9, DTYPE_INT32, -2},         {300, DTYPE_INT8, 127},
    {-300, DTYPE_INT8, -128},        {-1, DTYPE_UINT8, 0},
    {NAN, DTYPE_INT32, 0},           {INFINITY, DTYPE_INT64, INT64_MAX},
    {-1e30, DTYPE_INT64, INT64_MIN}, {1e30, DTYPE_UINT64, -1},
    {0.25, DTYPE_BOOL, 1},
};

START_TEST(float_to_integer_saturates) {
    Scalar got = scalar_convert(DTYPE_FLOAT64, truncations[_i].dtype, (Scalar){.real = truncations[_i].value});
    ck_assert_int_eq(got.integer, truncations[_i].want);
}

static const struct {
    double magnitude;
    Dtype dtype;
    bool fits;
} magnitudes[] = {
    {0, DTYPE_FLOAT16, true},     {65519, DTYPE_FLOAT16, true}, {65520, DTYPE_FLOAT16, false},
    {6e-5, DTYPE_FLOAT16, false}, {3e38, DTYPE_BFLOAT16, true}, {3.4e38, DTYPE_BFLOAT16, false},
};

START_TEST(knows_what_fits) {
    ck_assert_int_eq(magnitude_fits(magnitudes[_i].magnitude, magnitudes[_i].dtype), magnitudes[_i].fits);
}

START_TEST(copies_strided_and_unaligned_data) {
    enum { ROWS = 3, COLUMNS = 200 };
    uint8_t *bytes = (uint8_t *)arena_allocate(test_context(), ROWS * COLUMNS + 1, sizeof(float)) + 1;
    for (int i = 0; i < ROWS * COLUMNS; i++) memcpy(bytes + i * sizeof(float), &(float){(float)i}, sizeof(float));
    Tensor turned = {{DTYPE_FLOAT32, 3, {COLUMNS, 2, ROWS}}, bytes + (COLUMNS - 1) * sizeof(float), {-1, 0, COLUMNS}};
    int16_t copy[COLUMNS][2][ROWS];
    tensor_copy(&turned, DTYPE_INT16, copy);
    for (int column = 0; column < COLUMNS; column++)
        for (int row = 0; row < ROWS; row++) ck_assert_int_eq(copy[column][1][row], (row + 1) * COLUMNS - 1 - column);
    ck_assert_double_eq(tensor_magnitude(&turned), ROWS * COLUMNS - 1);
}

static const struct {
    Type from, to;
    int64_t strides[3], want[3];
    bool possible;
} reshapes[] = {
    {{.rank = 2, {4, 6}}, {.rank = 3, {3, 2, 4}}, {6, 1}, {8, 4, 1}, true},
    {{.rank = 2, {4, 6}}, {.rank = 3, {4, 2, 3}}, {1, 4}, {1, 12, 4}, true},
    {{.rank = 3, {4, 1, 6}}, {.rank = 1, {24}}, {0, 7, 0}, {0}, true},
    {{.rank = 2, {4, 6}}, {.rank = 1, {24}}, {1, 4}, {0}, false},
    {{.rank = 2, {4, 6}}, {.rank = 2, {6, 4}}, {0, 1}, {0}, false},
};

START_TEST(reshapes_by_strides_where_it_can) {
    int64_t got[MAX_RANK];
    bool possible = strides_reshape(&reshapes[_i].from, reshapes[_i].strides, &reshapes[_i].to, got);
    ck_assert_int_eq(possible, reshapes[_i].possible);
    if (possible) ck_assert_mem_eq(got, reshapes[_i].want, reshapes[_i].to.rank * sizeof *got);
}

static const struct {
    Type type;
    const char *problem;
} limits[] = {
    {{DTYPE_FLOAT32, 2, {3, 0}}, "may not be empty"},
    {{DTYPE_FLOAT32, 2, {1 << 16, (1 << 15) + 1}}, "limit of 8 GiB"},
    {{DTYPE_INT8, 3, {2, INT64_MAX, 2}}, "limit of 8 GiB"},
    {{DTYPE_FLOAT32, 100, {1}}, "limit of 8 axes"},
};

START_TEST(names_the_broken_limit) {
    ck_assert_contains(type_problem(test_context(), &limits[_i].type), limits[_i].problem);
}

void add_tests(TCase *tests) {
    ADD_ROWS(tests, every_pattern_widens_and_narrows_back, narrow_types);
    ADD_ROWS(tests, every_tie_goes_to_even, narrow_types);
    ADD_ROWS(tests, rounds_at_the_edges, roundings);
    ADD_ROWS(tests, float_to_integer_saturates, truncations);
    ADD_ROWS(tests, knows_what_fits, magnitudes);
    tcase_add_test(tests, copies_strided_and_unaligned_data);
    ADD_ROWS(tests, reshapes_by_strides_where_it_can, reshapes);
    ADD_ROWS(tests, names_the_broken_limit, limits);
}
