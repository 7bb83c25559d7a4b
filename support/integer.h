/* integer.h - integer arithmetic for sizes and offsets. Every divisor must be positive. */
#ifndef AMPC_SUPPORT_INTEGER_H
#define AMPC_SUPPORT_INTEGER_H

#include <stdbool.h>
#include <stdint.h>

static inline int64_t minimum(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static inline int64_t maximum(int64_t a, int64_t b) {
    return a > b ? a : b;
}

static inline int64_t clamp(int64_t value, int64_t low, int64_t high) {
    return minimum(maximum(value, low), high);
}

static inline int64_t divide_down(int64_t a, int64_t b) {
    return a / b - (a % b < 0);
}

static inline int64_t divide_up(int64_t a, int64_t b) {
    return a / b + (a % b > 0);
}

static inline int64_t round_up(int64_t value, int64_t multiple) {
    return divide_up(value, multiple) * multiple;
}

static inline bool is_power_of_two(int64_t count) {
    return (count & (count - 1)) == 0;
}

/* The least that is `count` or more. */
static inline int64_t power_of_two_from(int64_t count) {
    int64_t power = 1;
    while (power < count) power *= 2;
    return power;
}

/* The largest that is at most `limit`, or 1. It takes time in proportion to the limit. */
static inline int64_t largest_divisor(int64_t value, int64_t limit) {
    int64_t divisor = maximum(limit, 1);
    while (value % divisor) divisor--;
    return divisor;
}

static inline int64_t product(const int64_t *values, int count) {
    int64_t result = 1;
    for (int i = 0; i < count; i++) result *= values[i];
    return result;
}

#endif
