/* peak.c - loops of nothing but independent multiply-adds, for the most that one core can do. Build with
 * -O2 -march=native -ffp-contract=fast. Each function returns the floating-point operations that it did. */
#if defined(__AVX512BF16__)
#include <immintrin.h>
#elif defined(__ARM_FEATURE_BF16_VECTOR_ARITHMETIC)
#include <arm_neon.h>
#endif

#if defined(__AVX512F__)
enum { LANES = 16, SUMS = 24 };
#elif defined(__AVX__)
enum { LANES = 8, SUMS = 12 };
#elif defined(__aarch64__)
enum { LANES = 4, SUMS = 24 };
#else
enum { LANES = 4, SUMS = 12 };
#endif

enum { PASSES = 200000 };

typedef float Vector __attribute__((vector_size(LANES * sizeof(float))));

double peak_float32(void);
double peak_bfloat16(void); /* 0 where there is no such instruction */

__attribute__((always_inline)) static inline double repeat(Vector (*step)(Vector sum, Vector factor), int products) {
    volatile Vector opaque = {0};
    Vector sums[SUMS], factor = opaque;
#pragma GCC unroll 24
    for (int i = 0; i < SUMS; i++) sums[i] = opaque;
    for (int pass = 0; pass < PASSES; pass++) {
#pragma GCC unroll 24
        for (int i = 0; i < SUMS; i++) sums[i] = step(sums[i], factor);
    }
#pragma GCC unroll 24
    for (int i = 0; i < SUMS; i++) opaque = sums[i];
    return 2.0 * products * LANES * SUMS * PASSES;
}

static Vector multiply_add(Vector sum, Vector factor) {
    return sum * factor + factor;
}

double peak_float32(void) {
    return repeat(multiply_add, 1);
}

#if defined(__AVX512BF16__) || defined(__ARM_FEATURE_BF16_VECTOR_ARITHMETIC)
static Vector dot(Vector sum, Vector factor) {
#if defined(__AVX512BF16__)
    return _mm512_dpbf16_ps(sum, (__m512bh)factor, (__m512bh)factor);
#else
    return vbfdotq_f32(sum, (bfloat16x8_t)factor, (bfloat16x8_t)factor);
#endif
}

double peak_bfloat16(void) {
    return repeat(dot, 2);
}
#else
double peak_bfloat16(void) {
    return 0;
}
#endif
