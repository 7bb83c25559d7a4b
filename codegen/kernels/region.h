/* region.h - which kernels run again, or not at all.
 * Kernels stay in one list. Each names the region that it is in, and those of one region are consecutive. */
#ifndef AMPC_CODEGEN_KERNELS_REGION_H
#define AMPC_CODEGEN_KERNELS_REGION_H

#include "codegen/kernels/expression.h"

typedef enum {
    REGION_REPEAT, /* runs a fixed number of turns */
    REGION_WHILE,  /* runs for as long as its condition is true; its own kernels change that */
    REGION_IF,     /* runs once if its condition has a given value */
    REGION_RESET   /* gives the state its first values: it runs in PREFIX_reset, and is no part of a call */
} RegionKind;

typedef struct Region {
    RegionKind kind;
    const struct Region *parent; /* NULL at the top */
    const Node *node;
    int64_t turns;           /* REGION_REPEAT */
    bool is_over_samples;    /* REGION_REPEAT: no turn touches what another does */
    bool is_over_heads;      /* nor is it a step of the plan: a bundle runs it (schedules/bundle.h) */
    const Buffer *condition; /* REGION_WHILE and REGION_IF: one bool, which no kernel needs to read */
    bool when;               /* the value of the condition for which it runs */
} Region;

/* These take NULL for the top, which is outside every region. */
bool region_is_within(const Region *inner, const Region *outer); /* or is the same */
const Region *innermost_loop(const Region *region);

/* The access, moving by so many more elements in each turn of a repeat. */
Access access_with_drift(Context *context, Access access, const Region *loop, int64_t elements);

#endif
