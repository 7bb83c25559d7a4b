/* multiplication.c - pick a row of the table of multiply-adds for a contraction, and a format for its weights. */
#include "codegen/schedules/multiplication.h"

#include <math.h>

#include "codegen/schedules/amx_rows.h"
#include "codegen/schedules/tiling_amx.h"
#include "support/integer.h"

/* The source is rounded only in blocks that are whole vectors, and short enough that one large value spoils few others.
 */
enum { SHORTEST_ROUNDED_BLOCK = 16, LONGEST_ROUNDED_BLOCK = 128 };

/* With so many rows a copy of the weights is soon repaid: the tiles then read one aligned stream, already widened. */
enum { MANY_ROWS = 32 };

enum { LARGEST_PATCH = 160, PATCH_OVERHEAD = 4 }; /* in elements, and in instructions */

bool needs_repacking(const Target *target, const Kernel *kernel) {
    const Term *weights = kernel_weights_load(kernel);
    if (term_is_constant_load(weights) || kernel_taps(kernel) > 1 || kernel->window.weights.space.extents) return false;
    if (weights->access.strides[1] != 1 && kernel_columns(kernel) > 1) return true;
    return target->level1_bytes && product(kernel->result.space.shape, kernel->window.rank) >= MANY_ROWS;
}

int64_t constant_weight_bytes(const Kernel *kernel) {
    if (!kernel_weights(kernel) || !term_is_constant_load(kernel_weights_load(kernel))) return 0;
    const Term *load = kernel_weights_load(kernel);
    return term_blocks(load) ? load->access.buffer->elements * term_blocks(load)->bits / 8
                             : buffer_bytes(load->access.buffer);
}

static Dtype source_dtype(const Kernel *kernel) {
    return dtype_widened(expression_root(&kernel->window.source)->dtype);
}

static bool is_byte(Dtype dtype) {
    return dtype == DTYPE_INT8 || dtype == DTYPE_UINT8;
}

static bool widens_to(Dtype given, Dtype wanted) {
    return given == wanted || (is_byte(given) && wanted == DTYPE_INT16);
}

static StorageFormat storage_of(const Blocks *blocks) {
    if (!blocks) return (StorageFormat){0};
    return (StorageFormat){blocks->bits, blocks->size, dtypes[blocks->scale_dtype].bytes, blocks->zeros != NULL};
}

Multiplication multiplication_of_table(const Blocks *blocks) {
    return (Multiplication){.storage = storage_of(blocks)};
}

Multiplication plain_multiplication(const Target *target, const Kernel *kernel) {
    int row = 0;
    while (!target_has_multiply_add(target, row) || !multiply_add_is_plain(&multiply_adds[row]) ||
           dtypes[multiply_adds[row].sum].is_float != dtypes[kernel->window.dtype].is_float)
        row++;
    return (Multiplication){row, .storage = storage_of(term_blocks(kernel_weights_load(kernel)))};
}

static bool fits_int16(const Expression *operand) {
    Dtype dtype = expression_root(operand)->dtype;
    return dtype == DTYPE_INT8 || dtype == DTYPE_UINT8 || dtype == DTYPE_INT16;
}

/* x86 multiplies 32-bit integers at half speed, so a dot product of halves serves where both factors fit. */
const MultiplyAdd *window_instruction(const Target *target, const Kernel *kernel) {
    const WindowSum *window = &kernel->window;
    const MultiplyAdd *dot = target_int16_dot(target);
    bool suits = dot && target->lanes > 1 && window->dtype == DTYPE_INT32 && fits_int16(&window->source) &&
                 fits_int16(&window->weights);
    return suits ? dot : &multiply_adds[plain_multiplication(target, kernel).instruction];
}

/* Fills in what a dot product needs done to the operands. False if nothing would make them suit it. */
static bool adapt(Multiplication *multiplication, const Kernel *kernel, bool repacked) {
    const MultiplyAdd *instruction = instruction_of(multiplication);
    Dtype source = source_dtype(kernel), weights = kernel_weights_load(kernel)->access.buffer->dtype;
    bool constant = term_is_constant_load(kernel_weights_load(kernel));
    if (instruction->sum != kernel->window.dtype || !(constant || repacked) ||
        !widens_to(weights, instruction->weights))
        return false;
    if (multiplies_on_amx(multiplication) && type_extent(&kernel->window.source.space, channel_axis(kernel)))
        return false;
    multiplication->split = instruction->family == FAMILY_WORDS;
    if (multiplication->split && !(constant && is_byte(weights))) return false;
    if (instruction->source == DTYPE_BFLOAT16) return kernel->window.bfloat16_source;
    if (widens_to(source, instruction->source)) return true;
    if (multiplies_on_amx(multiplication)) return false; /* it has an instruction for each pair of signs */
    multiplication->source_offset = dtypes[source].is_signed ? -INT8_MIN : INT8_MIN;
    return constant && is_byte(source) && is_byte(instruction->source);
}

/* Rounding the source to 8 bits adds a sixteenth of the error that weights of 4 bits have already. Their unsigned
 * values suit either operand of any dot product of bytes. */
static Multiplication multiply_blocks(const CodegenOptions *options, const Kernel *kernel, const Blocks *blocks) {
    Multiplication best = plain_multiplication(options->target, kernel);
    bool may_round = blocks->may_round_source && blocks->bits == NIBBLE_BITS && !options->reproducible &&
                     blocks->size % SHORTEST_ROUNDED_BLOCK == 0 && blocks->size <= LONGEST_ROUNDED_BLOCK;
    for (int row = 0; may_round && row < multiply_add_count; row++)
        if (target_has_multiply_add(options->target, row) && multiply_adds[row].family == FAMILY_COLUMNS &&
            multiply_adds[row].weights == DTYPE_INT8)
            best.instruction = row;
    return best;
}

static double cost_of(const Target *target, const Kernel *kernel, const Multiplication *multiplication) {
    double products = (double)summed_channels(kernel, multiplication) / multiplication_speed(multiplication);
    if (!multiplication->patches) return products;
    int64_t bytes = patch_run(kernel) * dtypes[staged_dtype(kernel, multiplication)].bytes;
    int64_t runs = kernel_taps(kernel) * kernel_channels(kernel) / patch_run(kernel);
    int64_t copying = 2 * runs * divide_up(bytes, patch_piece_bytes(target)) + PATCH_OVERHEAD;
    /* The products leave out their loads, which are about as many again. */
    return products + (double)copying / 2 / (double)divide_up(kernel_columns(kernel), target->lanes);
}

/* The copy of a patch is unrolled, and takes each line of taps as one run. */
static bool may_use_patches(const Kernel *kernel, const Multiplication *multiplication) {
    return multiplication_walks(multiplication) && term_is_constant_load(kernel_weights_load(kernel)) &&
           kernel->window.axes[kernel->window.rank - 1].dilation == 1 &&
           kernel_taps(kernel) * kernel_channels(kernel) <= LARGEST_PATCH;
}

/* The tile makes the weights sixteen times as large, which the sum of so many bytes has room for. A step that had to be
 * filled with zeros would lose what the nibbles gain. */
static bool may_use_nibbles(const Kernel *kernel, const Multiplication *multiplication) {
    const Term *weights = kernel_weights_load(kernel);
    Multiplication packed = *multiplication;
    packed.nibbles = true;
    int64_t channels = summed_channels(kernel, multiplication);
    if (!multiplication_walks(multiplication) || !term_is_constant_load(weights) || !is_byte(source_dtype(kernel)) ||
        weights->access.buffer->dtype != DTYPE_INT8 || channels > UINT16_MAX ||
        summed_channels(kernel, &packed) > channels + channels / 4)
        return false;
    Tensor tensor = term_tensor(weights, &kernel->window.weights.space);
    Scalar block[SCALAR_BLOCK];
    for (int64_t first = 0, end = type_elements(&tensor.type); first < end; first += SCALAR_BLOCK) {
        tensor_read(&tensor, first, minimum(SCALAR_BLOCK, end - first), block);
        for (int64_t i = 0; i < minimum(SCALAR_BLOCK, end - first); i++)
            if (block[i].integer < -NIBBLE_MIDDLE || block[i].integer >= NIBBLE_MIDDLE) return false;
    }
    return true;
}

bool sums_halves(const Target *target, const Kernel *kernel) {
    return kernel->window.float16_sums && !kernel->window.sums_switch && !target->imitates &&
           target_float16_sums(target);
}

Multiplication choose_multiplication(const CodegenOptions *options, const Kernel *kernel) {
    const Target *target = options->target;
    const Blocks *blocks = term_blocks(kernel_weights_load(kernel));
    if (blocks) return multiply_blocks(options, kernel, blocks);
    if (sums_halves(target, kernel)) return (Multiplication){target_float16_sums(target) - multiply_adds};
    Multiplication best = plain_multiplication(target, kernel), amx = {0};
    if (kernel->window.float16_sums) return best;
    for (int row = 0; row < multiply_add_count; row++) {
        Multiplication trial = {row};
        if (!target_has_multiply_add(target, row) || multiplies_plainly(&trial)) continue;
        if (!adapt(&trial, kernel, needs_repacking(target, kernel))) continue;
        if (multiplies_on_amx(&trial) && !options->step_work) amx = trial; /* its blocks are not cut to fit a step */
        for (; !multiplies_on_amx(&trial) && trial.patches <= may_use_patches(kernel, &trial); trial.patches++)
            if (cost_of(target, kernel, &trial) < cost_of(target, kernel, &best)) best = trial;
    }
    /* Only AMX's emitter keeps merged groups apart, so they stay there if a later pass tips the balance. */
    double rival_cycles = kernel->window.merged_groups ? INFINITY : cost_of(target, kernel, &best) / target->pipes;
    if (multiplies_on_amx(&amx) && amx_beats(target, kernel, &amx, rival_cycles)) return amx;
    best.nibbles = may_use_nibbles(kernel, &best);
    return best;
}

bool may_adopt_amx(const Kernel *kernel, Multiplication other) {
    return multiplies_on_amx(&other) && adapt(&other, kernel, false) &&
           (kernel->window.axes[kernel->window.rank - 1].dilation == 1 || !amx_spans_taps(kernel, &other));
}

const MultiplyAdd *instruction_of(const Multiplication *multiplication) {
    return &multiply_adds[multiplication->instruction];
}

bool multiplies_plainly(const Multiplication *multiplication) {
    return multiply_add_is_plain(instruction_of(multiplication));
}

bool multiplies_on_amx(const Multiplication *multiplication) {
    return instruction_of(multiplication)->family == FAMILY_AMX;
}

bool rounds_source(const Multiplication *multiplication) {
    return multiplication->storage.bits && !multiplies_plainly(multiplication);
}

bool read_weights_alike(const Multiplication *a, const Multiplication *b) {
    if (step_channels(a) != step_channels(b) || a->source_offset != b->source_offset) return false;
    if (a->storage.bits && instruction_of(a)->depth != instruction_of(b)->depth) return false;
    return a->instruction == b->instruction || !(multiplication_walks(a) || multiplication_walks(b));
}

double multiplication_speed(const Multiplication *multiplication) {
    return instruction_of(multiplication)->depth / instruction_of(multiplication)->cost;
}

int64_t step_channels(const Multiplication *multiplication) {
    if (multiplication->storage.bits) return multiplication->storage.block;
    return instruction_of(multiplication)->depth * (1 + multiplication->split) * (1 + multiplication->nibbles);
}

int64_t channel_multiple(const Multiplication *multiplication) {
    return maximum(step_channels(multiplication), multiplication->amx.channels);
}

int64_t padded_channels(const Kernel *kernel, const Multiplication *multiplication) {
    return round_up(kernel_channels(kernel), multiplication->patches ? 1 : channel_multiple(multiplication));
}

int64_t summed_channels(const Kernel *kernel, const Multiplication *multiplication) {
    return round_up(kernel_taps(kernel) * padded_channels(kernel, multiplication), step_channels(multiplication));
}

bool multiplication_walks(const Multiplication *multiplication) {
    TileFamily family = instruction_of(multiplication)->family;
    return family == FAMILY_WORDS || family == FAMILY_DEPTH || family == FAMILY_BYTES;
}

int64_t patch_run(const Kernel *kernel) {
    return kernel->window.axes[kernel->window.rank - 1].taps * kernel_channels(kernel);
}

int64_t patch_piece_bytes(const Target *target) {
    return target->lanes * (int64_t)sizeof(int32_t);
}

Dtype staged_dtype(const Kernel *kernel, const Multiplication *multiplication) {
    if (multiplication->storage.bits) return DTYPE_FLOAT32; /* it is rounded afterwards, if at all */
    return multiplies_plainly(multiplication) ? source_dtype(kernel) : instruction_of(multiplication)->source;
}

int64_t column_header_elements(const Multiplication *multiplication) {
    return multiplication->source_offset ? HEADER_BYTES : 0;
}

int64_t step_elements(const Multiplication *multiplication) {
    const StorageFormat *storage = &multiplication->storage;
    if (storage->bits) return block_header_bytes(storage) + storage->block * storage->bits / 8;
    return step_channels(multiplication) / (1 + multiplication->nibbles);
}

int64_t channel_elements(const Multiplication *multiplication, int64_t channels) {
    return channels / step_channels(multiplication) * step_elements(multiplication);
}

/* The next panel's headers must be aligned too. */
int64_t column_elements(const Multiplication *multiplication, int64_t channels) {
    int64_t header = column_header_elements(multiplication);
    return round_up(header + channel_elements(multiplication, channels), maximum(header, 1));
}

Dtype scale_dtype(const StorageFormat *storage) {
    return storage->scale_bytes == dtypes[DTYPE_FLOAT16].bytes ? DTYPE_FLOAT16 : DTYPE_FLOAT32;
}

Dtype zero_dtype(const StorageFormat *storage) {
    return storage->scale_bytes == dtypes[DTYPE_INT16].bytes ? DTYPE_INT16 : DTYPE_INT32;
}

int64_t block_header_bytes(const StorageFormat *storage) {
    return storage->scale_bytes * (1 + storage->has_zeros);
}

int64_t piece_channels(const Multiplication *multiplication) {
    return (int64_t)instruction_of(multiplication)->depth * 8 / multiplication->storage.bits;
}

/* A microcontroller cannot hide the loop's own instructions behind the arithmetic. */
int64_t pieces_per_pass(const Target *target, const Multiplication *multiplication) {
    return largest_divisor(multiplication->storage.block / piece_channels(multiplication), target->bare_metal ? 2 : 1);
}

int64_t rounded_block_words(const StorageFormat *storage) {
    return storage->block / (int64_t)sizeof(int32_t) + SOURCE_WORDS;
}
