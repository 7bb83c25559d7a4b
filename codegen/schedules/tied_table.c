/* tied_table.c - recognize a table among the packed matrices, and invert write_panel of write_weights.c as an
 * expression. */
#include "codegen/schedules/tied_table.h"

#include <string.h>

#include "support/integer.h"

enum { COMPARED_ROWS = 64 }; /* at a time, so that a transposed copy is read by whole cache lines */

static bool have_equal_rows(Context *context, Tensor a, Tensor b) {
    if (a.data == b.data && a.strides[0] == b.strides[0] && a.strides[1] == b.strides[1]) return true;
    int64_t rows = a.type.shape[0], bytes = dtypes[a.type.dtype].bytes, row_bytes = a.type.shape[1] * bytes;
    uint8_t *first = NEW_ARRAY(context, uint8_t, minimum(rows, COMPARED_ROWS) * row_bytes);
    uint8_t *second = NEW_ARRAY(context, uint8_t, minimum(rows, COMPARED_ROWS) * row_bytes);
    for (int64_t row = 0; row < rows; row += COMPARED_ROWS) {
        Tensor some = a, others = b;
        some.type.shape[0] = others.type.shape[0] = minimum(COMPARED_ROWS, rows - row);
        some.data += row * a.strides[0] * bytes;
        others.data += row * b.strides[0] * bytes;
        tensor_copy(&some, a.type.dtype, first);
        tensor_copy(&others, a.type.dtype, second);
        if (memcmp(first, second, (size_t)(some.type.shape[0] * row_bytes)) != 0) return false;
    }
    return true;
}

static bool have_equal_blocks(const Blocks *a, const Blocks *b) {
    if (!a || !b) return a == b;
    if (a->bits != b->bits || a->size != b->size || a->count != b->count || !a->zeros != !b->zeros) return false;
    for (int64_t i = 0; i < a->count; i++)
        if (a->scales[i] != b->scales[i] || (a->zeros && a->zeros[i] != b->zeros[i])) return false;
    return true;
}

bool panels_hold_table(Context *context, const Packing *packing, const Packing *looked_up) {
    const Tensor *table = &looked_up->tensor;
    const Tensor *weights = &packing->tensor;
    Type shape = {table->type.dtype, 2, {table->type.shape[0], product(table->type.shape + 1, table->type.rank - 1)}};
    const Multiplication *multiplication = &packing->format.multiplication;
    bool alternates = instruction_of(multiplication)->family == FAMILY_WORDS;
    if (alternates || multiplication->nibbles || multiplication->source_offset) return false;
    if (!have_equal_blocks(packing->blocks, looked_up->blocks)) return false;
    if (packing->scale || !type_equal(&weights->type, &(Type){shape.dtype, 3, {1, shape.shape[0], shape.shape[1]}}))
        return false;
    Tensor rows = {shape, table->data}, columns = {shape, weights->data, {weights->strides[1], weights->strides[2]}};
    return strides_reshape(&table->type, table->strides, &shape, rows.strides) &&
           have_equal_rows(context, rows, columns);
}

static const Term *number(Context *context, int64_t value) {
    return term_number(context, DTYPE_INT32, (Scalar){.integer = value});
}

static const Term *with_number(Context *context, ScalarOp op, const Term *term, int64_t value) {
    return term_binary(context, op, term, number(context, value));
}

static const Term *add(Context *context, const Term *a, const Term *b) {
    return term_binary(context, SCALAR_ADD, a, b);
}

static const Term *round_down(Context *context, const Term *term, int64_t multiple) {
    return with_number(context, SCALAR_MULTIPLY, with_number(context, SCALAR_DIVIDE, term, multiple), multiple);
}

/* The place within a panel that has so many columns. */
static const Term *place_within(Context *context, const PanelFormat *format, int64_t width, bool interleaved,
                                const Term *column, const Term *channel) {
    if (interleaved) {
        const Term *lane = with_number(context, SCALAR_REMAINDER, column, format->lanes);
        const Term *vector = with_number(context, SCALAR_DIVIDE, column, format->lanes);
        const Term *pair = round_down(context, column, 2 * format->lanes);
        column = add(context, add(context, pair, with_number(context, SCALAR_MULTIPLY, lane, 2)),
                     with_number(context, SCALAR_REMAINDER, vector, 2));
    }
    int64_t run = step_channels(&format->multiplication);
    const Term *step = with_number(context, SCALAR_MULTIPLY, round_down(context, channel, run), width);
    const Term *first = add(context, step, with_number(context, SCALAR_MULTIPLY, column, run));
    return add(context, first, with_number(context, SCALAR_REMAINDER, channel, run));
}

static const Term *place_in_panels(Context *context, const Packing *packing, const Term *column, const Term *channel) {
    const PanelFormat *format = &packing->format;
    int64_t columns = packing->tensor.type.shape[1], width = format->panel_columns, left_over = columns % width;
    const Term *within = with_number(context, SCALAR_REMAINDER, column, width);
    const Term *place = place_within(context, format, width, format->interleaved_whole, within, channel);
    if (left_over) {
        const Term *limit = number(context, columns - left_over);
        const Term *is_whole =
            term_create(context, (Term){TERM_APPLY, DTYPE_BOOL, SCALAR_LESS, .operands = {column, limit}});
        const Term *in_last = place_within(context, format, round_up(left_over, format->lanes),
                                           format->interleaved_last, within, channel);
        place = term_create(context,
                            (Term){TERM_APPLY, DTYPE_INT32, SCALAR_SELECT, .operands = {is_whole, place, in_last}});
    }
    return add(context, with_number(context, SCALAR_MULTIPLY, round_down(context, column, width), format->channels),
               place);
}

static const Term *load_at(Context *context, const Buffer *buffer, const Term *place) {
    Term load = {TERM_LOAD, dtype_widened(buffer->dtype), .access = {buffer}, .index_stride = 1,
                 .index_extent = buffer->elements};
    load.operands[INDEX_OPERAND] = place;
    return term_create(context, load);
}

/* Packed blocks are bytes, so a field of another type is read through a second buffer that lies in the same place. */
static const Term *load_field(Context *context, const Buffer *bytes, Dtype dtype, const Term *run, const Term *column) {
    Buffer *fields = arena_copy(context, bytes, sizeof *bytes);
    fields->dtype = dtype;
    fields->elements /= dtypes[dtype].bytes;
    const Term *first = with_number(context, SCALAR_DIVIDE, run, dtypes[dtype].bytes);
    return load_at(context, fields, add(context, first, column));
}

static const Term *times(Context *context, const Term *a, const Term *b) {
    return term_binary(context, SCALAR_MULTIPLY, a, b);
}

static const Term *weight_in_blocks(Context *context, const Packing *packing, const Term *column, const Term *channel) {
    const PanelFormat *format = &packing->format;
    const Multiplication *multiplication = &format->multiplication;
    const StorageFormat *storage = &multiplication->storage;
    int64_t depth = instruction_of(multiplication)->depth, piece = piece_channels(multiplication);
    const Term *first = round_down(context, column, format->panel_columns);
    const Term *within = with_number(context, SCALAR_REMAINDER, column, format->panel_columns);
    const Term *all = number(context, round_up(packing->tensor.type.shape[1], format->lanes));
    const Term *left = term_binary(context, SCALAR_SUBTRACT, all, first);
    const Term *width = with_number(context, SCALAR_MINIMUM, left, format->panel_columns);

    const Term *panel = with_number(context, SCALAR_MULTIPLY, first, column_elements(multiplication, format->channels));
    const Term *step = with_number(context, SCALAR_DIVIDE, channel, storage->block);
    step = with_number(context, SCALAR_MULTIPLY, step, step_elements(multiplication));
    const Term *block = add(context, panel, times(context, step, width));

    const Term *pieces = with_number(context, SCALAR_REMAINDER, channel, storage->block);
    pieces = with_number(context, SCALAR_MULTIPLY, with_number(context, SCALAR_DIVIDE, pieces, piece), depth);
    pieces = times(context, with_number(context, SCALAR_ADD, pieces, block_header_bytes(storage)), width);
    const Term *in_piece = add(context, with_number(context, SCALAR_MULTIPLY, within, depth),
                               with_number(context, SCALAR_REMAINDER, channel, depth));
    const Term *integer = load_at(context, packing->buffer, add(context, add(context, block, pieces), in_piece));
    if (storage->bits == NIBBLE_BITS) {
        const Term *half = with_number(context, SCALAR_REMAINDER, channel, piece);
        half = with_number(context, SCALAR_MULTIPLY, with_number(context, SCALAR_DIVIDE, half, depth), NIBBLE_BITS);
        integer = term_convert(context, term_convert(context, integer, DTYPE_UINT8), DTYPE_INT32);
        integer = term_binary(context, SCALAR_SHIFT_RIGHT, integer, half);
        integer = with_number(context, SCALAR_REMAINDER, integer, 1 << NIBBLE_BITS);
        integer = with_number(context, SCALAR_SUBTRACT, integer, NIBBLE_MIDDLE);
    }
    integer = term_convert(context, integer, DTYPE_INT32);
    if (storage->has_zeros) {
        const Term *zero =
            load_field(context, packing->buffer, zero_dtype(storage), block, add(context, width, within));
        integer = term_binary(context, SCALAR_SUBTRACT, integer, term_convert(context, zero, DTYPE_INT32));
    }
    return times(context, term_convert(context, integer, DTYPE_FLOAT32),
                 load_field(context, packing->buffer, scale_dtype(storage), block, within));
}

const Term *weight_in_panels(Context *context, const Packing *packing, const Term *column, const Term *channel) {
    if (packing->blocks) return weight_in_blocks(context, packing, column, channel);
    return load_at(context, packing->buffer, place_in_panels(context, packing, column, channel));
}
