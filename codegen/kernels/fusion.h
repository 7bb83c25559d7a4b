/* fusion.h - the state that the files of fusion share.
 *
 * Fusion visits the primitives in order. It does not make a kernel for each. It keeps each one's value as a formula, a
 * tree of terms that says how to compute an element, and builds the formulas of later primitives on top. Only when a
 * value has to be in memory does it get a buffer, and a kernel that evaluates the formula and stores it.
 *
 * fuse.c composes formulas, anchor.c starts those that need loops of their own, and place.c stores them. ports.c deals
 * with the caller's memory, markers.c with loops, branches and state, and caches.c with state that grows. */
#ifndef AMPC_CODEGEN_KERNELS_FUSION_H
#define AMPC_CODEGEN_KERNELS_FUSION_H

#include "codegen/kernels/kernel.h"
#include "codegen/kernels/layout.h"
#include "codegen/kernels/unrounded.h"

/* A convolution, pool or reduction whose kernel has been started but not finished. Its sum is known, and the
 * elementwise operators that follow are added to its result expression until the value is stored. */
typedef struct {
    Kernel kernel;
    int position; /* the index of its primitive */
    /* The first value built on it that has several readers, who are expected to end in one store. */
    const Primitive *fork;
    bool stored;
} Anchor;

/* How to compute a primitive's value. Without an anchor, the term is over the primitive's own shape. With one, the term
 * contains the anchor's sum and is over the anchor's space. The value may since have been transposed or reshaped, so
 * `strides` say where each of its elements comes in the row-major order of that space. */
typedef struct {
    const Term *term;
    Anchor *anchor;
    int64_t strides[MAX_RANK];
    const Primitive *waist; /* the last small integer on the way from the anchor's sum, or NULL */
} Formula;

typedef struct {
    Dtype storage; /* of its buffer: 16-bit if it came from a 16-bit value that was only widened and moved */
    Rounding rounding;
    bool stays_wide; /* it is stored as float32 despite `storage`, so that all readers see the same number */
    int decoding;    /* if it is a small integer that was widened and then met only constants, how many maps did that */
    int readers;
    const Primitive *reader; /* one of them */
    bool shared;             /* its readers end in different kernels, so it must be computed once, ahead of them */

    /* Where the value is wanted in the end, so that it can be written there at once: within the concatenation `whole`
     * from `start` on, or else in an output, or else where a marker keeps it. */
    const Primitive *whole;
    int64_t start;
    const Buffer *output;
    Access home;
    Access cache;    /* the buffer of a cache, if it is one or appends to one */
    bool gives_rows; /* a loop reads it row by row, so it must be in memory */
} Usage;

typedef struct {
    Context *context;
    Kernel *kernels;
    int kernel_count;
    Usage *usages; /* these three arrays are indexed by the primitive's index */
    Formula *formulas;
    Access *rooms;            /* where each concatenation lies; set when its first part is placed */
    Buffer *status;           /* NULL until a check needs it */
    const Region *region;     /* that new kernels go into */
    const Region **regions;   /* by the index of the node that opens each */
    struct Station *stations; /* by the index of a marker */
    /* Another value has been marked as shared, and fusion starts over. It is the fork of an anchor that was stored
     * twice, which would compute its sum twice, or the waist of one that was stored wider than it need be. */
    bool starts_over;
} Fusion;

void add_kernel(Fusion *fusion, Kernel kernel);

Formula *formula_of(const Fusion *fusion, const Primitive *primitive);
Layout formula_layout(const Fusion *fusion, const Primitive *primitive);

/* Moves an expression over a primitive's shape into the space of that primitive's anchor, if its accesses allow. */
bool enter_anchor(const Fusion *fusion, const Formula *formula, Expression *expression);

/* A new buffer in the workspace for the primitive's value, with its axes in this order. */
Access new_room(Fusion *fusion, const Primitive *primitive, const Layout *layout);

/* The same for a value that is about to be reshaped. If it is only moved from there into a concatenation, this is its
 * place in that. */
Access room_for_moving(Fusion *fusion, const Primitive *primitive, const Layout *layout);

bool is_transpose(const Primitive *view);

/* Three ways to put a value in memory. The first stores it at a given place, and the second in a new buffer with a
 * given layout; both return a load from there. The third picks the best place, or leaves a value where it is if it is a
 * mere load or number, and makes the result the value's formula for all later readers. */
const Term *store_at(Fusion *fusion, const Primitive *primitive, const Access *destination);
const Term *store_in_layout(Fusion *fusion, const Primitive *primitive, const Layout *layout);
void settle(Fusion *fusion, const Primitive *primitive);

/* The first gives the value as a term over its own shape, storing it first if it has an anchor. The second stores
 * whatever is not in memory yet, and gives a load. */
const Term *term_without_anchor(Fusion *fusion, const Primitive *primitive);
const Term *term_in_memory(Fusion *fusion, const Primitive *primitive);

/* ports.c */
const Buffer *output_buffer(Context *context, const Primitive *primitive, int port);
void deliver(Fusion *fusion, const Primitive *primitive, const Buffer *output);
Formula fuse_input(Fusion *fusion, const Primitive *primitive);

/* markers.c. The first makes the regions and the markers' buffers, and the last adds what follows all outputs. */
void prepare_markers(Fusion *fusion, const Lowered *lowered);
const Region *region_of(const Fusion *fusion, const Primitive *primitive);
void store_rows(Fusion *fusion, const Primitive *primitive);
Formula fuse_marker(Fusion *fusion, const Primitive *primitive);
void finish_state(Fusion *fusion, const Lowered *lowered);

/* caches.c */
void prepare_caches(Fusion *fusion, const Lowered *lowered);

Formula fuse_concatenate(Fusion *fusion, const Primitive *primitive);
Formula fuse_reduce(Fusion *fusion, const Primitive *primitive); /* or a scan */
Formula fuse_rank(Fusion *fusion, const Primitive *primitive);
Formula fuse_pool(Fusion *fusion, const Primitive *primitive);
Formula fuse_contract(Fusion *fusion, const Primitive *primitive);

#endif
