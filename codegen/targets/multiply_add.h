/* multiply_add.h - the instructions that the inner loop of a matrix product or convolution can be made of.
 * The scheduler picks a row for each kernel (schedules/multiplication.c). A row's family decides which emitter
 * arranges it into a tile, and its types and depth decide how inputs are staged and weights are packed. So a new
 * instruction of a known family is one row here and nothing else. */
#ifndef AMPC_CODEGEN_TARGETS_MULTIPLY_ADD_H
#define AMPC_CODEGEN_TARGETS_MULTIPLY_ADD_H

#include "codegen/targets/target.h"

/* What the lanes of an instruction's operands mean. A row is an output position and a column an output channel. */
typedef enum {
    FAMILY_COLUMNS, /* each lane is a column, and all meet the same row */
    FAMILY_MATRIX,  /* the lanes are two rows by two columns */
    FAMILY_DEPTH,   /* all lanes belong to one row and one column, and are added up into a scalar */
    FAMILY_WORDS,   /* it has no lanes, and its 8-bit weights are widened from the even and the odd bytes of a word */
    FAMILY_BYTES,   /* it takes one product at a time, on a core with few registers that can multiply */
    FAMILY_HALVES,  /* twice as many lanes, each a column, whose sums are float16 */
    FAMILY_AMX,     /* its operands are matrices, in registers of their own: see emit/amx.h */
    FAMILY_COUNT
} TileFamily;

/* The most that one of AMX's registers holds; and how many of them a tile has for its inputs, and for its weights. */
enum { AMX_ROWS = 16, AMX_ROW_BYTES = 64, AMX_STRIPS = 2, AMX_VECTORS = 2 };

typedef struct {
    const char *name;
    TileFamily family;
    /* A plain multiply-add has no types for its operands: it takes any, converted to the sum's. Its sum may be of any
     * float or any integer type, whichever this one is. */
    Dtype source, weights, sum;
    int depth;   /* products that it adds to each sum. So many consecutive weights of a column are packed together. */
    double cost; /* issue slots, where a float32 multiply-add takes one, to advance a vector's worth of sums */

    /* A target has it if it is of one of these architectures, with this feature and so many float32 lanes. */
    unsigned architectures; /* a bit for each */
    const char *feature;    /* a plain multiply-add names neither */
    int lanes;

    /* LLVM's name for it, and a letter for each argument: s is the sum, x the source and w the weights, X and W are
     * those two as 32-bit words, and 0 is a zero. Without an s, the result is added to the sum. */
    const char *intrinsic, *arguments;

    bool is_thumb1;       /* only Cortex-M0 and its like have it */
    bool rounds_bfloat16; /* it comes with vcvtneps2bf16 */
} MultiplyAdd;

/* The first row is the plain multiply-add of floats. */
extern const MultiplyAdd multiply_adds[];
extern const int multiply_add_count;

bool multiply_add_is_plain(const MultiplyAdd *instruction);

/* Whether the scheduler may pick that row for the target. */
bool target_has_multiply_add(const Target *target, int row);

/* Its instruction that multiplies bfloat16 faster than float32, or NULL. */
const MultiplyAdd *target_bfloat16_dot(const Target *target);

/* Its instruction that multiplies and sums in float16, or NULL. */
const MultiplyAdd *target_float16_sums(const Target *target);

bool target_has_amx(const Target *target);

/* Whether it has an instruction that adds several integer products at once. */
bool target_has_integer_dot(const Target *target);

/* Its cheapest instruction that adds two products of int16 to each lane, or NULL. */
const MultiplyAdd *target_int16_dot(const Target *target);

#endif
