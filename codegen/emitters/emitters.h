/* emitters.h - the emitters, one for each method, and the means by which they walk expressions.
 * An emitter writes the loops of one kernel's function. It is C that runs at compile time: a plain `for` in it repeats
 * code in the output, and EMIT_FOR puts a loop there. */
#ifndef AMPC_CODEGEN_EMITTERS_EMITTERS_H
#define AMPC_CODEGEN_EMITTERS_EMITTERS_H

#include "codegen/emit/vector.h"
#include "codegen/schedules/schedule.h"
#include "codegen/targets/cache.h"

/* The inside of a kernel's function. The kernel and its schedule are those of a description (description.h). */
typedef struct {
    Emitter *emitter;
    const Kernel *kernel;
    const Schedule *schedule;
    const Value *pointers;       /* by the `port` of a buffer; that of scratch is this worker's own */
    Value begin, end;            /* the units to run */
    Value lengths[MOST_LENGTHS]; /* of this call, if the kernel has run-time extents */
    int fixed_axes;              /* see emit_by_rows */
    Value position[MAX_RANK];
} Frame;

/* How many points of an axis this call needs; a constant unless it has a run-time extent. */
Value frame_size(const Frame *frame, const Type *space, int axis);
Value extent_value(Emitter *emitter, const Extent *extent, const Value *lengths);
void load_lengths(Emitter *emitter, Value pointer, Value lengths[MOST_LENGTHS]);

/* For a map, a reduction or a running sum. If their rows have several units, `emit_rows` is given one unit at a time,
 * which has a single position on each of the first `fixed_axes`. The other two give its range on any later axis. */
void emit_by_rows(const Frame *frame, void (*emit_rows)(const Frame *frame));
Value frame_first(const Frame *frame, int axis);
Value frame_end(const Frame *frame, int axis);

void emit_map(const Frame *frame); /* or a scatter */
void emit_port_copy(const Frame *frame);
void emit_transpose(const Frame *frame);
void emit_reduce(const Frame *frame);
void emit_scan(const Frame *frame);
void emit_rank(const Frame *frame);
void emit_window(const Frame *frame);
void emit_contract(const Frame *frame);
void emit_winograd(const Frame *frame);
void emit_narrow(const Frame *frame);
void emit_offload(const Frame *frame);

/* A point in an expression's space. It holds, for each load and store, the address of its element at that point, and
 * for each TERM_IOTA its position. Moving a cursor along an axis emits the arithmetic that moves them all, and returns
 * a new cursor. cursor_move takes a distance that is known at run time, and cursor_step a constant. */
typedef struct {
    Emitter *emitter;
    const Expression *expression;
    Value *places; /* by term */
    Wrap wrap;     /* of the lanes, wherever it is evaluated */
} Cursor;

Cursor cursor_start(const Frame *frame, const Expression *expression);
Cursor cursor_copy(Cursor cursor);
Cursor cursor_move(Cursor cursor, int axis, Value count);
Cursor cursor_step(Cursor cursor, int axis, int64_t count);
void cursor_shift(Cursor cursor, int term, Value elements); /* moves one term, in place */
Value *cursor_root(Cursor cursor);

/* Emits the expression's value at the cursor and the points after it along `axis`, one in each lane. No store is made:
 * if the expression ends in one, this is the value that it would store. */
Value cursor_evaluate(Cursor cursor, int axis, Lanes lanes, Value sum);

/* Evaluates the expression with these values for its sums, and makes all its stores. If it is the source of a
 * reduction, `summands` receives what goes into each of `count` sums. */
void cursor_perform(Cursor cursor, int axis, Lanes lanes, const Value *sums, Value *summands, int count);

/* Finishes several sums of a tile, each at a cursor of its own: evaluates the result expression for each, and stores
 * it. All are evaluated before the first store, so that a load which they share, such as a bias, is made once. */
void cursor_finish(const Cursor *results, const Value *sums, int count, int axis, Lanes lanes);

/* Fetches `count` points along an axis, of each tensor that is too large to be in the cache. */
void cursor_prefetch(Cursor cursor, int axis, int64_t count);

/* How many points along an axis to take at once. That is more than a vector has floats, if every value is a smaller
 * integer and none has to be gathered. */
int expression_lanes(const Target *target, const Expression *expression, int axis);

/* Evaluates and stores `count` points along an axis. */
void cursor_run(Cursor cursor, int axis, int64_t count);

/* The same for a whole axis. It stops at the end of the vector in which a run-time extent ends. */
void cursor_run_axis(const Frame *frame, Cursor cursor, int axis);

/* Splits a unit's number into its coordinates on the first `rank` of these extents. */
void split_index(Emitter *emitter, Value index, const int64_t *extents, int rank, Value *coordinates);

/* When `total` items are divided evenly into `parts`, the first item of one part. */
Value share_start(Emitter *emitter, Value part, Value total, int64_t parts);

/* EMIT_STRIPS covers `total` elements: a loop over whole strips of `size`, then once more for those left over. The
 * body sees where its strip starts, and how many elements it has. EMIT_NEEDED_STRIPS leaves out the strips that start
 * at or after `needed`, which is no more than the total. */
typedef struct {
    Value index;
    int64_t count; /* 0 at the end */
    int64_t left_over, whole;
    Value needed;
    Loop loop;
    Branch last;
} Strip;

Strip strip_open(Emitter *emitter, int64_t total, int64_t size, Value needed);
void strip_close(Emitter *emitter, Strip *strip);

#define EMIT_NEEDED_STRIPS(emitter, strip, total, size, needed)                                                        \
    for (Strip strip = strip_open(emitter, total, size, needed); (strip).count; strip_close(emitter, &(strip)))
#define EMIT_STRIPS(emitter, strip, total, size)                                                                       \
    EMIT_NEEDED_STRIPS(emitter, strip, total, size, v_index(emitter, total))

/* How many elements of this size fill a vector; 1 on a target that has none. */
int lanes_of(const Target *target, int bytes);

/* The lanes of one of the vectors that cover `count` elements. Only the last can be partly used. */
Lanes lanes_within(const Target *target, int64_t count, int vector);

#endif
