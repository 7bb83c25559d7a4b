/* cache.h - what the cost models and the emitters assume of a core's caches. */
#ifndef AMPC_CODEGEN_TARGETS_CACHE_H
#define AMPC_CODEGEN_TARGETS_CACHE_H

#include <math.h>

#include "codegen/targets/target.h"

enum {
    CACHE_LINE = 64,
    FAR_BYTES_A_CYCLE = 8 /* that one core gets from beyond its second-level cache */
};

/* The bytes of the second-level cache that can be counted on. Its sets fill unevenly, because pages lie anywhere. */
static inline double usable_cache(const Target *target) {
    return 0.65 * (double)target->level2_bytes;
}

/* The share of a working set that comes from beyond that cache: none while it fits, and all once it is twice that. */
static inline double far_share(const Target *target, double bytes) {
    return fmin(fmax(bytes / usable_cache(target) - 1, 0), 1);
}

/* Whether a tensor is so small that it stays in that cache beside the rest of its kernel's data. */
static inline bool stays_in_cache(const Target *target, int64_t bytes) {
    return bytes <= target->level2_bytes / 4;
}

#endif
