/* write_weights.c - write the bytes of the packings that pack.c has settled, straight into the finished object.
 * A panel is first made one whole column after another, and then dealt out so that the columns take turns. */
#include <string.h>

#include "codegen/schedules/narrow.h"
#include "codegen/schedules/pack.h"
#include "support/integer.h"

/* Moves the taps apart, to make room for zeros in the channels that fill each one's last step. */
static void pad_taps(uint8_t *weights, int64_t taps, size_t used, size_t padded) {
    for (int64_t tap = taps - 1; padded > used && tap >= 0; tap--) {
        memmove(weights + tap * padded, weights + tap * used, used);
        memset(weights + tap * padded + used, 0, padded - used);
    }
}

/* The value that a column's sum starts from, which cancels the offset that staging adds to every input. It wraps on
 * overflow, as the sum itself does. */
static void write_first_sum(const int8_t *weights, int64_t count, int64_t source_offset, uint8_t *header) {
    uint32_t first = 0;
    for (int64_t i = 0; i < count; i++) first -= (uint32_t)(weights[i] * source_offset);
    memcpy(header, &first, HEADER_BYTES);
}

/* The first instruction of a step takes the even bytes of a word, and the second the odd ones. */
static void alternate_bytes(uint8_t *weights, int64_t count) {
    for (uint8_t *word = weights; word < weights + count; word += 4) {
        uint8_t second = word[1];
        word[1] = word[2];
        word[2] = second;
    }
}

static void join_nibbles(const uint8_t *weights, int64_t count, int64_t half_step, uint8_t *to) {
    for (const uint8_t *step = weights; step < weights + count; step += 2 * half_step)
        for (int64_t i = 0; i < half_step; i++)
            *to++ = (uint8_t)(step[i] % (1 << NIBBLE_BITS) | step[half_step + i] << NIBBLE_BITS);
}

/* Writes a column's blocks from its integers, whose taps have been padded to whole blocks. `first` numbers its first
 * block among all. */
static void write_blocks(const Packing *packing, int64_t first, const uint8_t *integers, uint8_t *to) {
    const Multiplication *multiplication = &packing->format.multiplication;
    const StorageFormat *storage = &multiplication->storage;
    const Blocks *blocks = packing->blocks;
    int64_t count = packed_depth(packing) / blocks->size, depth = instruction_of(multiplication)->depth;
    for (int64_t block = first; block < first + count; block++, integers += blocks->size) {
        scalar_store(scale_dtype(storage), to, (Scalar){.real = blocks->scales[block]});
        if (blocks->zeros)
            scalar_store(zero_dtype(storage), to + storage->scale_bytes, (Scalar){.integer = blocks->zeros[block]});
        to += block_header_bytes(storage);
        if (blocks->bits != NIBBLE_BITS) {
            for (int64_t i = 0; i < blocks->size; i++) *to++ = (uint8_t)(integers[i] - blocks->middle);
            continue;
        }
        int offset = NIBBLE_MIDDLE - blocks->middle;
        for (const uint8_t *piece = integers; piece < integers + blocks->size; piece += 2 * depth)
            for (int64_t i = 0; i < depth; i++)
                *to++ = (uint8_t)((uint8_t)(piece[i] + offset) | (piece[depth + i] + offset) << NIBBLE_BITS);
    }
}

/* One column's weights, scaled and then rounded, with its headers. `wide` has room for them as floats. */
static void write_column(const Packing *packing, int64_t group, int64_t column, float *wide, uint8_t *to) {
    const Multiplication *multiplication = &packing->format.multiplication;
    Tensor weights = packing->tensor;
    int64_t number = group * weights.type.shape[1] + column;
    weights.data = tensor_address(&weights, (int64_t[MAX_RANK]){group, column});
    weights.type.shape[0] = weights.type.shape[1] = 1;
    int64_t count = type_elements(&weights.type), channels = weights.type.shape[weights.type.rank - 1];
    if (packing->blocks) {
        tensor_copy(&weights, weights.type.dtype, wide);
        pad_taps((uint8_t *)wide, count / channels, (size_t)channels, (size_t)packing->format.channels);
        write_blocks(packing, number * (packed_depth(packing) / packing->blocks->size), (const uint8_t *)wide, to);
        return;
    }
    if (packing->scale) {
        tensor_copy(&weights, DTYPE_FLOAT32, wide);
        for (int64_t i = 0; i < count; i++) wide[i] *= packing->scale[number];
        weights = (Tensor){{DTYPE_FLOAT32, 1, {count}}, (const uint8_t *)wide, {1}};
    }
    uint8_t *body = multiplication->nibbles ? (uint8_t *)wide : to + column_header_elements(multiplication);
    size_t bytes = (size_t)dtypes[packing->buffer->dtype].bytes;
    tensor_copy(&weights, packing->buffer->dtype, body);
    pad_taps(body, count / channels, (size_t)channels * bytes, (size_t)packing->format.channels * bytes);
    if (multiplication->source_offset)
        write_first_sum((const int8_t *)body, packed_depth(packing),
                        multiplication->source_offset * (multiplication->nibbles ? 1 << NIBBLE_BITS : 1), to);
    if (instruction_of(multiplication)->family == FAMILY_WORDS) alternate_bytes(body, packed_depth(packing));
    if (multiplication->nibbles)
        join_nibbles(body, packed_depth(packing), step_elements(multiplication),
                     to + column_header_elements(multiplication));
}

/* The columns of a panel, and how many bytes of each have been dealt. */
typedef struct {
    const uint8_t *columns;
    int64_t count, column_bytes, dealt;
    uint8_t *panel;
} Dealer;

/* In each turn, every column gives its next `bytes`. They move as the widest words that all the sizes allow. */
static void deal(Dealer *dealer, int64_t turns, int64_t bytes) {
    static const Dtype words[] = {[1] = DTYPE_UINT8, [2] = DTYPE_UINT16, [4] = DTYPE_UINT32, [8] = DTYPE_UINT64};
    if (!bytes) return;
    int64_t sizes = bytes | dealer->column_bytes | dealer->dealt | (int64_t)sizeof(uint64_t), word = sizes & -sizes;
    Tensor transposed = {{words[word], word == bytes ? 2 : 3, {turns, dealer->count, bytes / word}},
                         dealer->columns + dealer->dealt,
                         {bytes / word, dealer->column_bytes / word, 1}};
    tensor_copy(&transposed, words[word], dealer->panel + dealer->dealt * dealer->count);
    dealer->dealt += turns * bytes;
}

static void write_panel(const Packing *packing, int64_t group, int64_t first, void *room, uint8_t *panel) {
    const PanelFormat *format = &packing->format;
    const Multiplication *multiplication = &format->multiplication;
    int64_t used = minimum(format->panel_columns, packing->tensor.type.shape[1] - first), lanes = format->lanes;
    int64_t depth = packed_depth(packing), bytes = dtypes[packing->buffer->dtype].bytes;
    uint8_t *columns = (uint8_t *)room + depth * sizeof(int64_t);
    Dealer dealer = {columns, round_up(used, lanes), column_elements(multiplication, depth) * bytes, .panel = panel};
    bool interleaved = used == format->panel_columns ? format->interleaved_whole : format->interleaved_last;
    if (used < dealer.count) memset(columns, 0, (size_t)(dealer.count * dealer.column_bytes));
    for (int64_t column = 0; column < used; column++) {
        int64_t in_pair = column % (2 * lanes);
        int64_t place = interleaved ? column - in_pair + 2 * (in_pair % lanes) + in_pair / lanes : column;
        write_column(packing, group, first + column, room, columns + place * dealer.column_bytes);
    }
    deal(&dealer, 1, column_header_elements(multiplication));
    const StorageFormat *storage = &multiplication->storage;
    if (!storage->bits) deal(&dealer, depth / step_channels(multiplication), step_elements(multiplication) * bytes);
    for (int64_t channel = 0; storage->bits && channel < depth; channel += storage->block) {
        deal(&dealer, 1 + storage->has_zeros, storage->scale_bytes);
        deal(&dealer, storage->block / piece_channels(multiplication), instruction_of(multiplication)->depth);
    }
}

static void write_packing(const Packing *packing, void *room, uint8_t *destination) {
    const int64_t *shape = packing->tensor.type.shape;
    if (packing->format.order.form) {
        write_narrow_weights(packing, destination);
        return;
    }
    if (!packing->format.panel_columns) {
        tensor_copy(&packing->tensor, packing->buffer->dtype, destination);
        return;
    }
    int64_t column = column_elements(&packing->format.multiplication, packed_depth(packing));
    for (int64_t group = 0; group < shape[0]; group++) {
        for (int64_t first = 0; first < shape[1]; first += packing->format.panel_columns) {
            int64_t element = group * packed_group_elements(packing) + first * column;
            write_panel(packing, group, first, room, destination + element * dtypes[packing->buffer->dtype].bytes);
        }
    }
}

void write_weights(const void *packed_weights, uint8_t *destination) {
    const PackedWeights *weights = packed_weights;
    for (int i = 0; i < weights->packing_count; i++)
        write_packing(&weights->packings[i], weights->room, destination + weights->packings[i].buffer->offset);
}
