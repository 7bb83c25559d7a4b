/* tile_cost.c - the scheduler's model of each family of tile. Each matches an emitter: emitters/tile_FAMILY.c. */
#include "codegen/schedules/tile_cost.h"

#include <math.h>
#include <stdlib.h>

#include "support/integer.h"

enum { SHORT_RESULT = 5 }; /* registers */
enum { THUMB_ROWS = 6, THUMB_REGISTERS = 14, LONGEST_WALK = 16 };

bool counts_instructions(const Target *target) {
    return target->latency == 1;
}

/* Of multiplying each of so many loaded rows by each of so many loaded vectors. */
static double products_cost(const Target *target, const MultiplyAdd *instruction, int64_t rows, int64_t vectors) {
    double products = (double)(rows * vectors) * instruction->cost, loads = (double)(rows + vectors);
    bool in_two = dtypes[instruction->sum].is_float && !target->fused_multiply_add;
    if (counts_instructions(target)) return products * (in_two ? 2 : 1) + loads;
    /* A step takes as long as the slowest of four things: its multiply-adds, the latency of one of them, its loads at
     * two in a cycle, and issuing all those instructions. The small last term is there because loads never hide
     * completely behind arithmetic, and those of weights, which come from a farther cache, least of all. Weights of
     * bytes are few enough to cost no more than the other loads. */
    double issue = fmax(loads / 2, (products + loads) / (1.6 * fmax(target->pipes, 2)));
    double exposed = dtypes[instruction->sum].is_float ? 0.03 * (loads + 2 * (double)vectors) : 0.1 * loads;
    /* Each row is a stream of its own, and past a few of them the first-level cache and its prefetcher lose track. */
    if (target->architecture == ARCHITECTURE_X86_64) exposed += 0.1 * fmax((double)rows - 7, 0);
    return fmax(fmax(products / target->pipes, target->latency), issue) + exposed;
}

double float_step_cost(const Target *target, int64_t rows, int64_t vectors) {
    return products_cost(target, &multiply_adds[0], rows, vectors);
}

static bool loads_pairs(const InnerLoop *loop, int64_t vectors) {
    return packs_pairs(loop->kernel, (PanelShape){vectors, loop->multiplication}, vectors);
}

static bool converts_integers(const InnerLoop *loop) {
    Dtype weights = kernel_weights_load(loop->kernel)->access.buffer->dtype;
    return dtypes[loop->kernel->window.dtype].is_float && !dtypes[weights].is_float;
}

/* Instructions for one vector of one step. */
static double weight_widening(const InnerLoop *loop, int64_t vectors) {
    const Multiplication *multiplication = &loop->multiplication;
    if (!loop->narrow_weights) return 0;
    if (!multiplies_plainly(multiplication)) return 1;
    if (converts_integers(loop)) return 2;
    return loads_pairs(loop, vectors) || multiplication->split ? 0.5 : 2;
}

static double columns_cost(const InnerLoop *loop, int64_t rows, int64_t vectors) {
    double widening = (loop->narrow_source ? 2.0 * (double)rows : 0) + weight_widening(loop, vectors) * (double)vectors;
    double products = products_cost(loop->target, instruction_of(&loop->multiplication), rows, vectors);
    double each = products + widening * (counts_instructions(loop->target) ? 1 : converts_integers(loop) ? 0.5 : 0.2);
    /* With AVX-512, Intel's cores widen on the two ports that multiply, so each vector delays the products. */
    if (loop->narrow_weights && loop->target->lanes == 16 && loop->target->pipes > 1 && !converts_integers(loop) &&
        multiplies_plainly(&loop->multiplication) && dtypes[loop->kernel->window.dtype].is_float && rows > 1)
        each += 0.5 * (double)vectors;
    return loop->multiplication.split ? 2 * each : each;
}

/* Whether integers are multiplied by one instruction and added by another. */
static bool adds_apart(const MultiplyAdd *instruction) {
    return instruction->family == FAMILY_COLUMNS && instruction->cost > 1;
}

bool hides_integer_sums(const Target *target, Dtype sum) {
    return target->architecture == ARCHITECTURE_RISCV && target->lanes == 1 && sum == DTYPE_INT32;
}

/* For 32-bit Arm and WebAssembly, LLVM would do the loads of all the steps first, and they would not fit in registers.
 */
int64_t plain_unrolled_steps(const Target *target) {
    return target->architecture == ARCHITECTURE_ARM || target->architecture == ARCHITECTURE_WASM ? 1 : 4;
}

/* LLVM would add up the products of several steps before it adds them to their sum, and run out of registers. */
int64_t most_unrolled_steps(const InnerLoop *loop) {
    if (multiplication_walks(&loop->multiplication)) return LONGEST_WALK;
    return loop->multiplication.storage.bits || (adds_apart(instruction_of(&loop->multiplication)) &&
                                                 !hides_integer_sums(loop->target, loop->kernel->window.dtype))
               ? 1
               : plain_unrolled_steps(loop->target);
}

static bool is_polynomial(const Term *term) {
    return term->kind == TERM_APPLY && term->op >= SCALAR_EXP && term->op <= SCALAR_ERF;
}

static double lane_by_lane(int64_t stride, int64_t lanes) {
    return stride == 0 || stride == 1 ? 1 : 1 + 2.5 * (double)(lanes - 1);
}

double load_operations(int64_t stride, int64_t lanes) {
    return loads_by_shuffles(stride, lanes) ? 2 * (double)stride : lane_by_lane(stride, lanes);
}

/* Of a load or store whose lanes may wrap. Each piece of adjacent elements takes a move and a shuffle. */
static double access_operations(const Term *term, int axis, Wrap wrap, int64_t lanes) {
    int64_t stride = term->access.strides[axis], apart = term->access.strides[wrap.axis];
    bool wraps = wrap.run && wrap.run < lanes, loads = term->kind == TERM_LOAD;
    const Term *index = loads ? term->operands[INDEX_OPERAND] : NULL;
    if (index && (stride != 1 || (wraps && term_varies_along(index, wrap.axis)))) return lane_by_lane(2, lanes);
    if (!wraps || apart == wrap.run * stride) return (loads ? load_operations : lane_by_lane)(stride, lanes);
    int64_t runs = lanes / wrap.run, pieces = stride == 1 ? runs : apart == 1 ? wrap.run : lanes;
    int64_t span = (runs - 1) * llabs(apart) + (wrap.run - 1) * llabs(stride) + 1;
    return 2 * (double)(loads ? minimum(pieces, divide_up(span, lanes)) : pieces);
}

double wrapped_cycles(const Expression *expression, int axis, Wrap wrap, int64_t lanes) {
    enum { POLYNOMIAL_OPERATIONS = 16 };
    double operations = 0;
    for (const Term *term = expression->terms; term <= expression_root(expression); term++) {
        if (term->kind == TERM_APPLY) operations += is_polynomial(term) ? POLYNOMIAL_OPERATIONS : 1;
        if (term->access.buffer) operations += access_operations(term, axis, wrap, lanes);
    }
    return operations / 2;
}

double evaluation_cycles(const Expression *expression, int axis, int64_t lanes) {
    return wrapped_cycles(expression, axis, (Wrap){0}, lanes);
}

int64_t result_registers(const Target *target, const Kernel *kernel) {
    enum { FUNCTION_REGISTERS = 8, ROUNDING_REGISTERS = 3 };
    if (!target->level2_bytes || target->lanes == 1 || kernel->window.dtype != DTYPE_FLOAT32 ||
        kernel->window.float16_sums)
        return 0;
    int64_t registers = 2;
    for (const Term *term = kernel->result.terms; term <= expression_root(&kernel->result); term++) {
        registers += term->kind == TERM_NUMBER || (term->kind == TERM_LOAD && !term->access.strides[0]);
        if (is_polynomial(term)) registers += FUNCTION_REGISTERS;
        if (term->kind == TERM_STORE && term->access.buffer->dtype == DTYPE_BFLOAT16 && !target->rounds_bfloat16)
            registers += ROUNDING_REGISTERS;
    }
    return registers;
}

static bool columns_fit(const InnerLoop *loop, int64_t rows, int64_t vectors) {
    const Target *target = loop->target;
    const Multiplication *multiplication = &loop->multiplication;
    const MultiplyAdd *instruction = instruction_of(multiplication);
    bool is_float = dtypes[instruction->sum].is_float;
    bool needs_mask =
        multiplication->split || (loop->narrow_weights && loads_pairs(loop, vectors) && !counts_instructions(target));
    bool needs_product = is_float ? !target->fused_multiply_add : adds_apart(instruction);
    int64_t spare = !target->has_helium + needs_product + needs_mask;
    /* In a tile of integers that fills all 32 registers, LLVM keeps one of the sums on the stack. */
    if (!is_float && target->integer_registers == 32) spare += 2;
    /* So it does in a tile of floats that is two vectors wide, where it loads several rows ahead. */
    if (is_float && vectors == 2 && target->lanes == 16) spare += 2;
    /* For a short result, a smaller tile costs less than a shelf (emitters/finish.c). */
    int64_t finishing = result_registers(target, loop->kernel);
    if (finishing <= SHORT_RESULT && rows * vectors + finishing > target->registers) return false;
    int64_t weights = rows == 1 ? minimum(vectors, 2) : vectors; /* one row uses each weight once */
    if (target->architecture == ARCHITECTURE_THUMB && rows > THUMB_ROWS) return false;
    return rows * vectors + weights + spare <= (is_float ? target->registers : target->integer_registers);
}

/* An instruction covers two rows and half a vector. The last term is the shuffle that puts two rows in one register. */
static double matrix_cost(const InnerLoop *loop, int64_t rows, int64_t vectors) {
    return products_cost(loop->target, instruction_of(&loop->multiplication), divide_up(rows, 2), 2 * vectors) +
           (double)rows / 2 / loop->target->pipes;
}

static bool matrix_fits(const InnerLoop *loop, int64_t rows, int64_t vectors) {
    return round_up(rows, 2) * vectors + divide_up(rows, 2) + 3 <= loop->target->registers;
}

/* A register holds two vectors, and there a float16 multiply-add costs what one of float32 does. */
static double halves_cost(const InnerLoop *loop, int64_t rows, int64_t vectors) {
    return float_step_cost(loop->target, rows, divide_up(vectors, 2));
}

static bool halves_fit(const InnerLoop *loop, int64_t rows, int64_t vectors) {
    const Target *target = loop->target;
    int64_t registers = divide_up(vectors, 2), weights = rows == 1 ? 1 : registers;
    if ((vectors % 2 && vectors > 1) || (target->architecture == ARCHITECTURE_THUMB && rows > THUMB_ROWS)) return false;
    return rows * registers + weights + !target->has_helium <= target->registers;
}

/* A step of nibbles is two ordinary ones, and the instructions that pick the nibbles out. */
static double with_nibbles(const InnerLoop *loop, double step, double picking) {
    return loop->multiplication.nibbles ? 2 * (step + picking) : step;
}

static double depth_cost(const InnerLoop *loop, int64_t rows, int64_t vectors) {
    int64_t columns = vectors * loop->target->lanes;
    return with_nibbles(loop, (double)(rows * columns + rows + columns), (double)columns);
}

/* Helium sums only into the even general registers, of which there are eight. */
static bool depth_fits(const InnerLoop *loop, int64_t rows, int64_t vectors) {
    return rows * vectors * loop->target->lanes <= 8;
}

/* A load takes two words in one instruction. The second word does take a cycle, which settles near ties. */
static double words_cost(const InnerLoop *loop, int64_t rows, int64_t columns) {
    double loads = (double)(rows + divide_up(columns, 2)), words = (double)(2 * rows + columns);
    return with_nibbles(loop, (double)(2 * (rows + 1) * columns) + loads + (words - loads) / 2, 1.5 * (double)columns);
}

/* Besides the sums, it holds up to two columns and one row, in two words each, and two pointers. */
static bool words_fit(const InnerLoop *loop, int64_t rows, int64_t columns) {
    return (rows == 1 || columns <= 2) &&
           rows * columns + 2 * minimum(columns, 2) + 2 + 2 <= THUMB_REGISTERS - loop->target->reserves_r9;
}

/* A weight takes two instructions to load, and a product two more. */
static double bytes_cost(const InnerLoop *loop, int64_t rows, int64_t columns) {
    return with_nibbles(loop, (double)(rows + 2 * columns + 2 * rows * columns), 1.5 * (double)columns);
}

/* Five registers are left for the rows' pointers, and five of the upper ones for sums. */
static bool bytes_fit(const InnerLoop *loop, int64_t rows, int64_t columns) {
    (void)loop;
    return minimum(rows, columns) == 1 && rows * columns <= 5;
}

/* Of a whole block. Each vector of weights is unpacked, and with a dot product each sum is then scaled. */
static double blocks_cost(const InnerLoop *loop, int64_t rows, int64_t vectors) {
    const Multiplication *multiplication = &loop->multiplication;
    const MultiplyAdd *instruction = instruction_of(multiplication);
    double turns = (double)multiplication->storage.block / instruction->depth;
    double others = rounds_source(multiplication) ? (1.5 * turns + 3 * (double)rows) : 4 * turns;
    double looping = counts_instructions(loop->target) ? turns : 0;
    return turns * products_cost(loop->target, instruction, rows, vectors) + looping +
           others * (double)vectors / loop->target->pipes;
}

/* A dot product has an integer sum beside each float one. Otherwise each vector keeps its scale and its bytes. */
static bool blocks_fit(const InnerLoop *loop, int64_t rows, int64_t vectors) {
    const Multiplication *multiplication = &loop->multiplication;
    int64_t each = rounds_source(multiplication) ? 2 * rows + 2 : rows + 3 + multiplication->storage.has_zeros;
    if (loop->target->architecture == ARCHITECTURE_THUMB && rows > THUMB_ROWS) return false;
    /* Helium takes the rows and the zero from general registers, which leaves only the mask. */
    return each * vectors + (loop->target->has_helium ? 1 : 3) <= loop->target->registers;
}

static const struct {
    double (*cost)(const InnerLoop *loop, int64_t rows, int64_t vectors);
    bool (*fits)(const InnerLoop *loop, int64_t rows, int64_t vectors);
} families[FAMILY_COUNT] = {
    [FAMILY_COLUMNS] = {columns_cost, columns_fit}, [FAMILY_MATRIX] = {matrix_cost, matrix_fits},
    [FAMILY_DEPTH] = {depth_cost, depth_fits},      [FAMILY_WORDS] = {words_cost, words_fit},
    [FAMILY_BYTES] = {bytes_cost, bytes_fit},       [FAMILY_HALVES] = {halves_cost, halves_fit},
};

double step_cost(const InnerLoop *loop, int64_t rows, int64_t vectors) {
    if (loop->multiplication.storage.bits) return blocks_cost(loop, rows, vectors);
    return families[instruction_of(&loop->multiplication)->family].cost(loop, rows, vectors);
}

bool fits_registers(const InnerLoop *loop, int64_t rows, int64_t vectors) {
    if (rows * vectors == 1) return true;
    if (loop->multiplication.storage.bits) return blocks_fit(loop, rows, vectors);
    return families[instruction_of(&loop->multiplication)->family].fits(loop, rows, vectors);
}
