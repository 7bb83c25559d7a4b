/* lookahead.c - a tile reads and writes a few bytes in each of many rows, and waits for each one that is not in the
 * cache. But all that a small block touches of a tensor is one run of memory, and the next block's run follows it. So
 * the tiles fetch that run between their multiply-adds, a little in each pass. */
#include "codegen/emitters/lookahead.h"

#include <stdlib.h>

#include "support/integer.h"

/* A run may hold other channels too, as in a concatenation. It is fetched if at least this part of it is wanted. */
enum { SPARSEST = 4 };

/* Whether the elements of consecutive positions along the block's axis lie close together. */
static bool is_one_run(const Term *term, const Type *space, int block_axis) {
    const int64_t *strides = term->access.strides;
    int64_t wanted = 1, end = 0;
    for (int axis = block_axis + 1; axis < space->rank; axis++) {
        if (!strides[axis]) continue;
        wanted *= space->shape[axis];
        end += llabs(strides[axis]) * (space->shape[axis] - 1);
    }
    return end < strides[block_axis] && wanted * SPARSEST >= strides[block_axis] && !term->operands[INDEX_OPERAND];
}

/* The next block's run starts `start` positions from the cursor and has `length` of them. Returns whether every tensor
 * that is too large to be in the cache has been added. */
static bool add_runs(Lookahead *lookahead, Cursor cursor, int terms, int block_axis, int64_t start, int64_t length) {
    Emitter *emitter = cursor.emitter;
    const Type *space = &cursor.expression->space;
    bool has_all = true;
    for (int i = 0; i < terms; i++) {
        const Term *term = &cursor.expression->terms[i];
        if (!term->access.buffer) continue;
        Dtype dtype = term->access.buffer->dtype;
        if (stays_in_cache(emitter->target, access_elements(&term->access, space) * dtypes[dtype].bytes)) continue;
        int64_t stride = term->access.strides[block_axis], bytes = length * stride * dtypes[dtype].bytes;
        if (!is_one_run(term, space, block_axis) || bytes > emitter->target->level2_bytes / 8 ||
            lookahead->count == MOST_LOOKAHEADS) {
            has_all = false;
            continue;
        }
        Value next = v_offset(emitter, cursor.places[i], dtype, start * stride);
        lookahead->places[lookahead->count] = v_variable(emitter, next);
        lookahead->bytes[lookahead->count++] = bytes;
    }
    return has_all;
}

Lookahead plan_lookahead(const Frame *frame, Cursor source, Cursor result) {
    const Kernel *kernel = frame->kernel;
    const ContractSchedule *schedule = &frame->schedule->contract;
    int axis = (int)schedule->block_axis;
    const WindowAxis *window = &kernel->window.axes[axis];
    Lookahead lookahead = {0};
    if (!frame->emitter->target->level2_bytes || multiplies_on_amx(&schedule->multiplication)) return lookahead;
    if (schedule->parts > 1 || kernel_groups(kernel) > 1 || schedule->block_rows >= window->outputs) return lookahead;
    add_runs(&lookahead, source, source.expression->count - (schedule->staged != 0), axis,
             window_reach(window, schedule->block_rows), schedule->block_rows * window->stride);
    lookahead.covers_results =
        add_runs(&lookahead, result, result.expression->count, axis, schedule->block_rows, schedule->block_rows);
    return lookahead;
}

void share_lookahead(const Lookahead *lookahead, int64_t tiles, Tile *tile) {
    for (int i = 0; i < lookahead->count; i++)
        tile->prefetches[tile->prefetch_count++] =
            (Prefetch){lookahead->places[i], divide_up(lookahead->bytes[i], tiles * tile_passes(tile))};
}
