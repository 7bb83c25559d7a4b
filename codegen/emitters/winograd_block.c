/* winograd_block.c - finding cells, pixels and weights, for the phases of Winograd's form. */
#include "codegen/emitters/winograd_block.h"

Value scratch_at(const CellBlock *block, Value floats, Value index, int64_t stride) {
    return v_advance(block->emitter, floats, DTYPE_FLOAT32, v_index_affine(block->emitter, index, stride, 0));
}

Value scratch_load(const CellBlock *block, Value floats, int64_t offset) {
    Value place = v_offset(block->emitter, floats, DTYPE_FLOAT32, offset);
    return v_load(block->emitter, place, DTYPE_FLOAT32, 1, block->lanes);
}

void scratch_store(const CellBlock *block, Value floats, int64_t offset, Value value) {
    Value place = v_offset(block->emitter, floats, DTYPE_FLOAT32, offset);
    v_store(block->emitter, place, DTYPE_FLOAT32, 1, block->lanes, value);
}

void locate_cell(const CellBlock *block, Value cell, Value *outputs) {
    Emitter *emitter = block->emitter;
    int rank = block->kernel->window.rank;
    split_index(emitter, v_index_add(emitter, block->first_cell, cell), block->form.cells_along, rank, outputs);
    for (int axis = 0; axis < rank; axis++)
        outputs[axis] = v_index_affine(emitter, outputs[axis], block->schedule->outputs[axis], 0);
}

Pixel pixel_move(Pixel pixel, int axis, Value count) {
    pixel.cursor = cursor_move(pixel.cursor, axis, count);
    pixel.coordinates[axis] = v_index_add(pixel.cursor.emitter, pixel.coordinates[axis], count);
    return pixel;
}

Pixel first_input_of_cell(const CellBlock *block, Value cell) {
    const WindowSum *window = &block->kernel->window;
    Pixel pixel = {cursor_start(block->frame, &window->source)};
    locate_cell(block, cell, pixel.coordinates);
    for (int axis = 0; axis < window->rank; axis++) {
        const WindowAxis *along = &window->axes[axis];
        pixel.coordinates[axis] =
            v_index_affine(block->emitter, pixel.coordinates[axis], along->stride, -along->before);
        pixel.cursor = cursor_move(pixel.cursor, axis, pixel.coordinates[axis]);
    }
    return pixel;
}

Pixel pixel_at_tap(const CellBlock *block, Pixel pixel, const int64_t *taps, Value number) {
    const WindowSum *window = &block->kernel->window;
    Value place[MAX_WINDOW_RANK];
    split_index(block->emitter, number, taps, window->rank, place);
    for (int axis = 0; axis < window->rank; axis++)
        pixel = pixel_move(pixel, axis, v_index_affine(block->emitter, place[axis], window->axes[axis].dilation, 0));
    return pixel;
}

/* A cell that is cut short reads past the source even without padding. */
static bool may_be_outside(const CellBlock *block, int axis) {
    return kernel_pads(block->kernel, axis) || block->schedule->outputs[axis] > 1;
}

void point_at_pixels(const CellBlock *block, Pixel first, int count, Value *pointers) {
    Emitter *emitter = block->emitter;
    const WindowSum *window = &block->kernel->window;
    for (int i = 0; i < count; i++) {
        Pixel pixel = pixel_move(first, block->form.across.axis, v_index(emitter, i));
        pointers[i] = *cursor_root(pixel.cursor);
        for (int axis = 0; axis < window->rank; axis++) {
            if (!may_be_outside(block, axis)) continue;
            Value coordinate = pixel.coordinates[axis], size = v_index(emitter, window->source.space.shape[axis]);
            pointers[i] = v_select(emitter, v_index_less(emitter, coordinate, size), pointers[i], block->zeros);
            Value is_before = v_index_less(emitter, coordinate, v_index(emitter, 0));
            pointers[i] = v_select(emitter, is_before, block->zeros, pointers[i]);
        }
    }
}

Tile packed_weight_format(const CellBlock *block) {
    PanelShape panels = schedule_panels(block->frame->schedule);
    return (Tile){.vectors = (int)panels.vectors,
                  .columns = block->columns,
                  .weight_dtype = kernel_weights_load(block->kernel)->access.buffer->dtype,
                  .sum_dtype = DTYPE_FLOAT32,
                  .pairs = packs_pairs(block->kernel, panels, panels.vectors)};
}
