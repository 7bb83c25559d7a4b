/* contract_panels.c - take a block through its panels of weights, and fetch each panel ahead of its use. Columns that
 * are left over get a narrower tile. */
#include "codegen/emitters/contract_amx.h"
#include "codegen/emitters/contract_block.h"
#include "codegen/emitters/round_source.h"
#include "support/integer.h"

/* Bytes in each pass of the inner loop; more than that could not arrive in time anyway. */
enum { MOST_PREFETCHED = 128 };

static Tile describe_tile(const Block *block, int64_t columns, int64_t stored_columns) {
    const Kernel *kernel = block->frame->kernel;
    const Access *weights = &kernel_weights_load(kernel)->access;
    int lanes = block->frame->emitter->target->lanes, vectors = (int)divide_up(columns, lanes);
    const Multiplication *multiplication = &block->schedule->multiplication;
    bool packed = weights->buffer->kind == BUFFER_WEIGHTS || block->schedule->repacked;
    Tile tile = {.vectors = vectors,
                 .columns = packed ? stored_columns : columns,
                 .source_dtype = block->inputs->buffer->dtype,
                 .weight_dtype = weights->buffer->dtype,
                 .sum_dtype = kernel->window.dtype,
                 .multiplication = *multiplication,
                 .imitated = kernel->window.float16_sums ? &kernel->window : NULL,
                 .pairs = packs_pairs(kernel, schedule_panels(block->frame->schedule), vectors),
                 .unroll = block->schedule->unroll};
    int64_t row = packed ? tile.columns : 1;
    int64_t step = step_channels(multiplication);
    if (multiplication->patches) {
        tile_add_depth(&tile, (DepthAxis){summed_channels(kernel, multiplication) / step, step,
                                          row * step_elements(multiplication)});
        return tile;
    }
    for (int axis = 0; axis < kernel->window.rank; axis++) {
        WindowAxis window =
            block->schedule->staged ? block_window(kernel, block->schedule, axis) : kernel->window.axes[axis];
        tile_add_depth(&tile, (DepthAxis){window.taps, block->inputs->strides[axis] * window.dilation,
                                          weights->strides[2 + axis] * row});
    }
    int64_t channels = padded_channels(kernel, multiplication);
    int64_t across = block->inputs->strides[channel_axis(kernel)],
            down = weights->strides[2 + kernel->window.rank] * row;
    int64_t along = rounds_source(multiplication) ? rounded_block_words(&multiplication->storage) : across * step;
    tile_add_depth(&tile, (DepthAxis){channels / step, along, down * step_elements(multiplication)});
    if (type_extent(&kernel->window.source.space, channel_axis(kernel)))
        tile.needed_steps = frame_size(block->frame, &kernel->window.source.space, channel_axis(kernel));
    return tile;
}

/* Of weights, if so many tiles fetch as many as the panel has. */
static int64_t bytes_per_pass(const Block *block, const Panel *panel, int64_t tiles) {
    const Access *weights = &kernel_weights_load(block->frame->kernel)->access;
    int64_t elements = panel->columns * weights->strides[1] / block->schedule->sections;
    return divide_up(elements * dtypes[weights->buffer->dtype].bytes, tiles * tile_passes(&panel->tile));
}

/* Has each of so many tiles prefetch an equal part of the next panel, or of this slice's share of it. */
static void prefetch_share(const Block *block, Panel *panel, int64_t tiles) {
    Emitter *emitter = block->frame->emitter;
    const Access *weights = &kernel_weights_load(block->frame->kernel)->access;
    Tile *tile = &panel->tile;
    Value next = to_slice(emitter, tile, panel->next_weights, weights->buffer->dtype, weights->strides[1]);
    Prefetch prefetch = {v_variable(emitter, next), bytes_per_pass(block, panel, tiles)};
    /* A block of a run-time length is seldom full. Each time that its tiles are halved, they fetch twice as fast. */
    for (; block->position_pixels && tiles > 1 && prefetch.bytes_per_pass < MOST_PREFETCHED; tiles /= 2) {
        Value slower = prefetch.advance ? prefetch.advance : v_index(emitter, prefetch.bytes_per_pass);
        Value is_short = v_index_less(emitter, block->pixels, v_index(emitter, tiles * block->schedule->rows * 3 / 4));
        prefetch.bytes_per_pass = minimum(bytes_per_pass(block, panel, tiles / 2), MOST_PREFETCHED);
        prefetch.advance = v_select(emitter, is_short, v_index(emitter, prefetch.bytes_per_pass), slower);
    }
    tile->prefetches[tile->prefetch_count++] = prefetch;
}

void stream_weights(const Block *block, Panel *panel) {
    panel->tile.prefetch_count = 0;
    panel->tile.streams = !panel->tile.slice;
    if (panel->tile.slice) prefetch_share(block, panel, 1);
}

/* The first tile to use a panel would wait for it to come from memory, and the later tiles would leave the memory idle.
 * So while the tiles work through one panel, each prefetches its share of the next. */
static void prefetch_next_panel(const Block *block, Panel *panel) {
    Emitter *emitter = block->frame->emitter;
    const Kernel *kernel = block->frame->kernel;
    const Access *weights = &kernel_weights_load(kernel)->access;
    Tile *tile = &panel->tile;
    int64_t size = dtypes[weights->buffer->dtype].bytes;
    int64_t tiles = divide_up(block->full_pixels, block->schedule->rows);
    int64_t bytes = bytes_per_pass(block, panel, tiles);
    if (!emitter->target->level2_bytes || weights->buffer->kind != BUFFER_WEIGHTS) return;
    if (block->schedule->in_memory && block->full_pixels <= FEW_ROWS && tiles == 1) {
        stream_weights(block, panel);
        return;
    }
    bool is_large = !stays_in_cache(emitter->target, kernel_groups(kernel) * weights->strides[0] * size);
    bool is_narrow = size == 1 && block->schedule->cold; /* bytes are used up so fast that small layers wait too */
    if ((is_large || is_narrow) && (bytes <= MOST_PREFETCHED || tile->multiplication.storage.bits))
        prefetch_share(block, panel, tiles);
}

/* A section is a share of the outermost axis that is summed. */
static void enter_section(Block *block, Panel *panel, Value first_column) {
    Emitter *emitter = block->frame->emitter;
    Tile *tile = &panel->tile;
    DepthAxis *outermost = &tile->depth[0];
    outermost->steps /= block->schedule->sections;
    Value elements = v_index_affine(emitter, block->section, outermost->steps * outermost->source_stride, 0);
    block->first_input = v_advance(emitter, block->first_input, tile->source_dtype, elements);
    int64_t length = outermost->steps * outermost->weight_stride;
    elements = v_index_affine(emitter, block->section, length, 0);
    panel->weights = v_advance(emitter, panel->weights, tile->weight_dtype, elements);
    Value last_column = v_index(emitter, kernel_columns(block->frame->kernel) - panel->columns);
    Value again = v_offset(emitter, block->weights, tile->weight_dtype, length);
    Value next = v_select(emitter, v_index_less(emitter, first_column, last_column), panel->next_weights, again);
    panel->next_weights = v_advance(emitter, next, tile->weight_dtype, elements);
    Value waiting = v_offset(emitter, block->frame->pointers[0], DTYPE_UINT8, block->schedule->waiting_offset);
    panel->waiting =
        v_advance(emitter, waiting, DTYPE_FLOAT32, v_index_affine(emitter, first_column, block->full_pixels, 0));
}

/* So many columns, which start `slice` columns into their panel unless that is NULL. */
static Panel locate_slice(const Block *block, Value first_column, int64_t stored_columns, Value slice,
                          int64_t columns) {
    Emitter *emitter = block->frame->emitter;
    const Kernel *kernel = block->frame->kernel;
    const Access *weights = &kernel_weights_load(kernel)->access;
    Panel panel = {describe_tile(block, columns, stored_columns), columns};
    panel.tile.slice = slice;
    panel.weights = v_advance(emitter, block->weights, weights->buffer->dtype,
                              v_index_affine(emitter, first_column, weights->strides[1], 0));
    panel.next_weights =
        v_offset(emitter, panel.weights, weights->buffer->dtype, panel.tile.columns * weights->strides[1]);
    if (slice) first_column = v_index_add(emitter, first_column, slice);
    panel.result = cursor_move(block->result, channel_axis(kernel), first_column);
    return panel;
}

static void emit_slice(const Block *whole, Value first_column, int64_t stored_columns, Value slice, int64_t columns) {
    Block own = *whole, *block = &own;
    Emitter *emitter = block->frame->emitter;
    const Kernel *kernel = block->frame->kernel;
    Panel panel = locate_slice(block, first_column, stored_columns, slice, columns);
    if (block->schedule->sections > 1)
        enter_section(block, &panel, slice ? v_index_add(emitter, first_column, slice) : first_column);
    prefetch_next_panel(block, &panel);
    int64_t slices = divide_up(kernel_columns(kernel), block->schedule->vectors * emitter->target->lanes);
    int64_t tiles = block->schedule->sections * slices * divide_up(block->full_pixels, block->schedule->rows);
    share_lookahead(&block->lookahead, tiles, &panel.tile);
    emit_panel_rows(block, &panel);
}

static CommonPanels panels_in_memory(const Block *block) {
    PanelShape shape = schedule_panels(block->frame->schedule);
    return stored_panels(&shape, block->frame->emitter->target->lanes);
}

/* Whether a block of a run-time length may be a lone row, as in decoding a token, which has the registers for a whole
 * panel. In slices it would take half as long again. */
static bool may_take_whole(const Block *block, int64_t columns) {
    const Target *target = block->frame->emitter->target;
    const Multiplication *multiplication = &block->schedule->multiplication;
    return block->position_pixels == 1 && block->schedule->sections == 1 && !multiplication->storage.bits &&
           divide_up(columns, target->lanes) <= minimum(target->registers / 2, MAX_TILE_VECTORS) &&
           instruction_of(multiplication)->family == FAMILY_COLUMNS;
}

static void emit_panel(const Block *block, Value first_column, int64_t columns) {
    Emitter *emitter = block->frame->emitter;
    int64_t stored = round_up(columns, panels_in_memory(block).lanes);
    int64_t width = block->schedule->vectors * emitter->target->lanes, rest = columns % width;
    if (columns <= width) {
        emit_slice(block, first_column, stored, NULL, columns);
        return;
    }
    Value zero = v_index(emitter, 0), one = v_index(emitter, 1), end = v_index(emitter, columns - rest);
    EMIT_BOTH_WAYS (emitter, lone, v_index_equal(emitter, may_take_whole(block, columns) ? block->pixels : zero, one)) {
        if (lone.holds) {
            Panel whole = locate_slice(block, first_column, stored, NULL, columns);
            whole.tile.streams = block->schedule->in_memory;
            emit_rows(block, whole, zero, 1);
            continue;
        }
        EMIT_RANGE (emitter, slice, zero, end, width) emit_slice(block, first_column, stored, slice.index, width);
        if (rest) emit_slice(block, first_column, stored, end, rest);
    }
}

void emit_panels(const Block *block, Value part, Value first_position, Value positions) {
    Emitter *emitter = block->frame->emitter;
    const ContractSchedule *schedule = block->schedule;
    int64_t columns = kernel_columns(block->frame->kernel), width = panels_in_memory(block).columns;
    int64_t panels = divide_up(columns, width), whole = columns / width;
    Value needed = frame_size(block->frame, &block->frame->kernel->result.space, channel_axis(block->frame->kernel));
    needed = v_index_divide(emitter, v_index_affine(emitter, needed, 1, width - 1), width);
    Value first = share_start(emitter, part, needed, schedule->parts);
    Value end = share_start(emitter, v_index_affine(emitter, part, 1, 1), needed, schedule->parts);
    if (multiplies_on_amx(&schedule->multiplication)) {
        emit_amx_block(block->frame, &(AmxBlock){block->first_input, block->weights, block->result, first_position,
                                                 positions, first, end});
        return;
    }
    Value stop = v_index_minimum(emitter, end, v_index(emitter, whole));
    if (whole)
        EMIT_RANGE (emitter, panel, first, stop, 1)
            emit_panel(block, v_index_affine(emitter, panel.index, width, 0), width);
    if (whole == panels) return;
    EMIT_IF (emitter, last, v_index_equal(emitter, end, v_index(emitter, panels)))
        emit_panel(block, v_index(emitter, whole * width), columns - whole * width);
}
