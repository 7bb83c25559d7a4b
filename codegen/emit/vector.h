/* vector.h - the instructions that kernels are written in: thin wrappers over llvm-c.
 * A vector of one lane is a plain scalar. In registers a narrow float is a float32 and a bool is one bit: loads
 * widen and stores narrow, and that is the whole of legalization. Nothing here needs libc or libm.
 * Nest at most one emitting call in an argument list: C leaves their order open, and output must be reproducible. */
#ifndef AMPC_CODEGEN_EMIT_VECTOR_H
#define AMPC_CODEGEN_EMIT_VECTOR_H

#include "codegen/emit/module.h"
#include "codegen/targets/multiply_add.h"
#include "ir/primitive.h"

/* Indices: signed integers of a pointer's width, which never overflow. Constants fold, and so do x + 0, x * 0 and
 * x * 1. Division and remainder are of non-negative values by positive constants. */
Value v_index(Emitter *emitter, int64_t value);
Value v_index_from(Emitter *emitter, Value integer); /* sign-extends or truncates */
Value v_index_add(Emitter *emitter, Value a, Value b);
Value v_index_subtract(Emitter *emitter, Value a, Value b);
Value v_index_multiply(Emitter *emitter, Value a, Value b);
Value v_index_affine(Emitter *emitter, Value x, int64_t scale, int64_t offset); /* x * scale + offset */
Value v_index_divide(Emitter *emitter, Value x, int64_t divisor);
Value v_index_remainder(Emitter *emitter, Value x, int64_t divisor);
Value v_index_minimum(Emitter *emitter, Value a, Value b);
Value v_index_maximum(Emitter *emitter, Value a, Value b);
Value v_index_equal(Emitter *emitter, Value a, Value b);
Value v_index_less(Emitter *emitter, Value a, Value b);
Value v_hidden(Emitter *emitter, Value x); /* any scalar integer or pointer, with its origin hidden from LLVM */
Value v_select(Emitter *emitter, Value condition, Value a, Value b);

/* Pointers move by elements of `dtype`, and may leave their object on the way. */
Value v_advance(Emitter *emitter, Value pointer, Dtype dtype, Value elements);
Value v_offset(Emitter *emitter, Value pointer, Dtype dtype, int64_t elements);
Value v_base(Emitter *emitter, Value pointer); /* the same; LLVM will reach what is offset from it through it */
Value v_load_pointer(Emitter *emitter, Value array, Value index);
void v_store_pointer(Emitter *emitter, Value array, int index, Value pointer);
Value v_pointer_array(Emitter *emitter, int count); /* on the stack */
Value v_vector_array(Emitter *emitter, int count);  /* the same, for vectors of floats */
Value v_null(Emitter *emitter);
Value v_address(Emitter *emitter, Value pointer); /* as an index */
void v_prefetch(Emitter *emitter, Value pointer); /* for reading, into the second-level cache */
void v_prefetch_to_write(Emitter *emitter, Value pointer);

/* A variable may change in loops and branches, and ends up in a register. */
typedef struct {
    Value slot;
} Variable;

Variable v_variable(Emitter *emitter, Value initial);
Value v_get(Emitter *emitter, Variable variable);
void v_set(Emitter *emitter, Variable variable, Value value);
void v_move_pointer(Emitter *emitter, Variable pointer, int64_t bytes);

/* No instruction. On x86, LLVM finishes computing the vector before it makes any later load. */
void v_fence(Emitter *emitter, Variable vector);

/* EMIT_FOR and EMIT_RANGE loop in the output, where a plain `for` unrolls. The body sees `loop.index`. With constant
 * bounds, an empty loop skips its body and a single pass has no branch. LLVM neither unrolls nor vectorises them. */
typedef struct {
    bool open;
    Value index, end;
    int64_t step;
    LLVMBasicBlockRef body, exit;
} Loop;

Loop loop_open(Emitter *emitter, Value begin, Value end, int64_t step);
void loop_close(Emitter *emitter, Loop *loop);

#define EMIT_RANGE(emitter, loop, begin, end, step)                                                                    \
    for (Loop loop = loop_open(emitter, begin, end, step); (loop).open; loop_close(emitter, &(loop)))
#define EMIT_FOR(emitter, loop, count) EMIT_RANGE (emitter, loop, v_index(emitter, 0), v_index(emitter, count), 1)

/* A constant condition emits its body bare, or not at all. */
typedef struct {
    bool open;
    LLVMBasicBlockRef exit;
} Branch;

Branch branch_open(Emitter *emitter, Value condition);
void branch_close(Emitter *emitter, Branch *branch);

#define EMIT_IF(emitter, branch, condition)                                                                            \
    for (Branch branch = branch_open(emitter, condition); (branch).open; branch_close(emitter, &(branch)))

/* EMIT_BOTH_WAYS is an if with an else. It emits its body twice, and `fork.holds` says for which of the two. */
typedef struct {
    Branch branch;
    bool holds;
} Fork;

Fork fork_open(Emitter *emitter, Value condition);
void fork_next(Emitter *emitter, Fork *fork);

#define EMIT_BOTH_WAYS(emitter, fork, condition)                                                                       \
    for (Fork fork = fork_open(emitter, condition); (fork).branch.open; fork_next(emitter, &(fork)))

/* A place in the code that a later instruction can go back to. */
typedef struct {
    LLVMBasicBlockRef block;
} Label;

Label v_label(Emitter *emitter);
void v_jump(Emitter *emitter, Label label);

/* Emits `emit_case` for the one of 0 to count - 1 that `index` equals. */
void v_switch(Emitter *emitter, Value index, int count, void (*emit_case)(Emitter *, int, const void *),
              const void *argument);

/* A vector of `width` lanes, a power of two, of which the first `used` touch memory. */
typedef struct {
    int width, used;
} Lanes;

/* Lanes that lie in runs of `length`. Within a run they are `stride` elements apart, and the runs' starts `apart`. */
typedef struct {
    int64_t stride, length, apart;
} Runs;

int64_t lane_offset(Runs runs, int lane); /* in elements from the first */

Value v_constant(Emitter *emitter, Dtype dtype, Scalar value, int width);
Value v_int32(Emitter *emitter, int64_t value); /* a scalar constant */
Value v_splat(Emitter *emitter, Value scalar, int width);
Value v_lane(Emitter *emitter, Value vector, int lane);
Value v_with_lane(Emitter *emitter, Value vector, int lane, Value scalar);
Value v_shuffle(Emitter *emitter, Value a, Value b, const int *lanes, int width); /* of a and b, laid end to end */
/* Takes words of so many lanes from a and b by turns, out of the lower or the upper half of each. */
Value v_zip(Emitter *emitter, Value a, Value b, int word, bool upper);
Value v_iota(Emitter *emitter, Value first, int64_t stride, int width); /* int32, from an index */
Value v_iota_runs(Emitter *emitter, Value first, Runs runs, int width);

/* Lane i lies `stride` * i elements past the pointer, which has only its element's alignment. Unused lanes read as
 * anything but poison. Under --reproducible a stored NaN is always the same NaN. */
Value v_load(Emitter *emitter, Value pointer, Dtype dtype, int64_t stride, Lanes lanes);
void v_store(Emitter *emitter, Value pointer, Dtype dtype, int64_t stride, Lanes lanes, Value value);

/* The same for lanes that lie in several runs. A load may also read what lies between those. */
Value v_load_runs(Emitter *emitter, Value pointer, Dtype dtype, Runs runs, Lanes lanes);
void v_store_runs(Emitter *emitter, Value pointer, Dtype dtype, Runs runs, Lanes lanes, Value value);

/* Tells LLVM that what v_load gave comes from memory that never changes, so that the load can leave a loop. */
Value v_unchanging(Emitter *emitter, Value loaded);

/* Copies a word or a vector between any two addresses. */
void v_copy_piece(Emitter *emitter, Value to, Value from, int bytes);

/* Stores the first lane of each of up to four whole vectors, then the second lane of each, and so on. */
enum { MAX_INTERLEAVED = 4 };
void v_store_interleaved(Emitter *emitter, Value pointer, Dtype dtype, const Value *vectors, int count);

/* Widens 2 * width narrow values at a 4-byte aligned address by the target's cheapest means. If target_interleaves,
 * pair[0] gets the even elements and pair[1] the odd; else the first half and the second. */
void v_load_pair(Emitter *emitter, Value pointer, Dtype dtype, int width, Value pair[2]);

/* `dtype` is that of the operands (for a select, of its last two). Not for conversions. */
Value v_apply(Emitter *emitter, ScalarOp op, Dtype dtype, const Value *operands);
Value v_binary(Emitter *emitter, ScalarOp op, Dtype dtype, Value a, Value b);

/* To a narrow type it rounds, and gives the float32 of that value. */
Value v_convert(Emitter *emitter, Dtype from, Dtype to, Value value);

/* The int32 nearest to each float, with ties to even. It may be anything for a NaN or a magnitude of 2^22 or more. */
Value v_nearest_integer(Emitter *emitter, Value x);

/* The bits of each float32 as an int32, or the reverse. */
Value v_reinterpret(Emitter *emitter, Value x);

/* Readies a result of arithmetic for a store as `dtype`. Where one instruction rounds it but flushes subnormals, as
 * only arithmetic may, the store is left with nothing to round. */
Value v_round_sum(Emitter *emitter, Dtype dtype, Value x);

/* a * b + c, for floats or integers; fused where the target says so. */
Value v_multiply_add(Emitter *emitter, Value a, Value b, Value c);

/* Combines the lanes of a vector into a scalar. */
Value v_fold_lanes(Emitter *emitter, ScalarOp op, Dtype dtype, Value vector);
Value v_any_lane(Emitter *emitter, Value conditions);

/* Any instruction of the table but a plain one. The operands are int32 words with their narrow values side by side,
 * and the instruction's family says which lanes meet. */
Value v_dot(Emitter *emitter, const MultiplyAdd *instruction, Value source, Value weights, Value sum);

/* So many such words of `dtype`, from memory that holds that type or a narrower integer. */
Value v_load_words(Emitter *emitter, Value pointer, Dtype stored, Dtype dtype, int width);

/* The low or the high four bits of each byte of some words, as unsigned bytes. */
Value v_nibbles(Emitter *emitter, Value words, bool high);

Value v_join_halves(Emitter *emitter, Value a, Value b, bool upper); /* two lanes of a, then the same two of b */

#endif
