/* multiplication.h - how a contraction multiplies: with which instruction, and from weights in which format.
 * The scheduler, the packer and the emitters all take their sizes from here. */
#ifndef AMPC_CODEGEN_SCHEDULES_MULTIPLICATION_H
#define AMPC_CODEGEN_SCHEDULES_MULTIPLICATION_H

#include "codegen/codegen.h"
#include "codegen/kernels/kernel.h"
#include "codegen/targets/multiply_add.h"

BEGIN_WITHOUT_PADDING

/* Float weights may be stored as integers in blocks, each with its scale (ir/integers/weights.h). One step of the sum
 * is then a whole block. A dot product can serve only if staging rounds the source to int8, in blocks of the same size.
 */
typedef struct {
    int64_t bits;  /* 8 or 4; 0 if the weights are stored as they are */
    int64_t block; /* consecutive channels of a column that share a scale */
    int64_t scale_bytes, has_zeros;
} StorageFormat;

/* All zeros is the plain multiply-add of floats. */
typedef struct {
    int64_t instruction; /* a row of multiply_adds */
    /* One load of weights serves two instructions, so a step of the sum has two. A plain multiply-add can read bfloat16
     * in this way, which is how a dot product has them packed. */
    int64_t split;
    /* An instruction may want its 8-bit source unsigned where the model's is signed, or the reverse. Staging then adds
     * this to each input, and each sum starts from the constant that cancels it. */
    int64_t source_offset;
    int64_t patches; /* each output's window is copied to a patch, whose taps are summed as if they were channels */
    /* Every integer weight fits in four bits. A step is then twice as long, and each byte has a weight from its first
     * half in its low bits, and one from its second half in its high bits. */
    int64_t nibbles;
    StorageFormat storage;
    /* For AMX: each tap's channels are padded to a multiple of `channels`, and one instruction takes so many words of
     * each row. Its weights are packed like those of any dot product, so a step in the sense of this file is one word.
     */
    struct {
        int64_t channels, words;
    } amx;
} Multiplication;

END_WITHOUT_PADDING

/* The cheapest for this kernel, and the one that suits any kernel with such a sum. */
Multiplication choose_multiplication(const CodegenOptions *options, const Kernel *kernel);
Multiplication plain_multiplication(const Target *target, const Kernel *kernel);

/* That of a depthwise layer. A dot product takes one tap at a time, so the upper half of each weight must be zero. */
const MultiplyAdd *window_instruction(const Target *target, const Kernel *kernel);

/* Whether its sums are float16 by the target's own instruction. Otherwise any such sums are imitated in float32. */
bool sums_halves(const Target *target, const Kernel *kernel);

/* Whether another kernel's multiplication is on AMX, and could serve this one, which has the same weights. */
bool may_adopt_amx(const Kernel *kernel, Multiplication other);

/* Of a kernel's weights, without padding or scales; 0 unless they are a constant. */
int64_t constant_weight_bytes(const Kernel *kernel);

/* The format of a table in blocks that no product reads. */
Multiplication multiplication_of_table(const Blocks *blocks);

/* Whether weights that are computed at run time are first copied into panels, as a dot product needs them. */
bool needs_repacking(const Target *target, const Kernel *kernel);

const MultiplyAdd *instruction_of(const Multiplication *multiplication);
bool multiplies_plainly(const Multiplication *multiplication);
bool multiplies_on_amx(const Multiplication *multiplication);
bool rounds_source(const Multiplication *multiplication); /* to int8, for weights in blocks */

/* Whether a column's weights are packed in the same way for both, if both pad its channels to the same number. */
bool read_weights_alike(const Multiplication *a, const Multiplication *b);

/* How many times faster than a plain multiply-add of floats it gets through a long sum. */
double multiplication_speed(const Multiplication *multiplication);

int64_t step_channels(const Multiplication *multiplication);                         /* that one step takes */
int64_t channel_multiple(const Multiplication *multiplication);                      /* one step, or for AMX several */
int64_t padded_channels(const Kernel *kernel, const Multiplication *multiplication); /* rounded up to that */

int64_t summed_channels(const Kernel *kernel, const Multiplication *multiplication); /* of all taps, with padding */

/* Whether its tile moves pointers as it loads: see emitters/tile_walk.c. */
bool multiplication_walks(const Multiplication *multiplication);

/* A patch is copied in runs of so many elements, and those in pieces of so many bytes. */
int64_t patch_run(const Kernel *kernel);
int64_t patch_piece_bytes(const Target *target);

/* The type in which the tiles read staged inputs. */
Dtype staged_dtype(const Kernel *kernel, const Multiplication *multiplication);

/* A packed column is its weights, step by step. With a source offset, it starts with a header, which holds the sum's
 * first value. These sizes count elements of the packed buffer, which are bytes if there is a header or a scale. */
enum { HEADER_BYTES = 4 };
int64_t column_header_elements(const Multiplication *multiplication);
int64_t step_elements(const Multiplication *multiplication);
int64_t channel_elements(const Multiplication *multiplication, int64_t channels); /* of whole steps */
int64_t column_elements(const Multiplication *multiplication, int64_t channels);  /* the channels of all its taps */

/* A block of a column is its scale, then its zero if it has one, as an integer of the scale's size, and then its
 * pieces. A piece has a byte for each product that one instruction adds. 8-bit weights are signed. Those of 4 bits have
 * NIBBLE_MIDDLE added, and the high halves of a piece's bytes hold the channels that follow those in the low halves. */
enum { NIBBLE_BITS = 4, NIBBLE_MIDDLE = 8 };
Dtype scale_dtype(const StorageFormat *storage);
Dtype zero_dtype(const StorageFormat *storage);
int64_t block_header_bytes(const StorageFormat *storage);
int64_t piece_channels(const Multiplication *multiplication);
int64_t pieces_per_pass(const Target *target,
                        const Multiplication *multiplication); /* of a plain multiply-add's loop */

/* A rounded block of the source is its integers and then these 32-bit words. */
enum { SOURCE_SCALE, SOURCE_OFFSET, SOURCE_WORDS };
int64_t rounded_block_words(const StorageFormat *storage);

#endif
