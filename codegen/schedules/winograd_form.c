/* winograd_form.c - the points of Winograd's form, and the sizes that follow from a schedule. */
#include "codegen/schedules/winograd_form.h"

#include "support/integer.h"

enum { LINE_FLOATS = 16 };

/* Among multiples of an eighth, these give the least error on inputs and weights that are independent. */
static const WinogradPoints point_sets[] = {
    {{1}, 1.3},
    {{0.625, 1.5}, 2.3},
    {{0.5, 1, 2}, 4.5},
    {{0.375, 0.875, 1.25, 2.5}, 11},
    {{0.375, 0.75, 1, 1.5, 3}, 25},
};

const WinogradPoints *winograd_points(int count) {
    return &point_sets[(count - FEWEST_POINTS) / 2];
}

WinogradForm winograd_form(const Kernel *kernel, const WinogradSchedule *schedule) {
    WinogradForm form = {.across = {.points = 1, .taps = 1, .outputs = 1}, .error_growth = 1};
    int rank = kernel->window.rank;
    for (int axis = 0; axis < rank; axis++) {
        const WindowAxis *window = &kernel->window.axes[axis];
        int taps = (int)window->taps, outputs = (int)schedule->outputs[axis];
        form.cells_along[axis] = divide_up(window->outputs, outputs);
        form.summed_along[axis] = outputs > 1 ? 1 : window->taps;
        if (outputs == 1) continue;
        form.down = form.across;
        form.across = (WinogradAxis){axis, outputs + taps - 1, taps, outputs};
        form.error_growth *= winograd_points(form.across.points)->error_growth;
    }
    form.planes = (int64_t)form.down.points * form.across.points;
    form.cells = product(form.cells_along, rank);
    form.summed_taps = product(form.summed_along, rank);
    return form;
}

int64_t winograd_products(const Kernel *kernel, const WinogradSchedule *schedule) {
    WinogradForm form = winograd_form(kernel, schedule);
    return form.cells * form.planes * form.summed_taps * kernel_channels(kernel) * kernel_columns(kernel);
}

WinogradScratch winograd_scratch(const Target *target, const Kernel *kernel, const WinogradSchedule *schedule) {
    WinogradForm form = winograd_form(kernel, schedule);
    int64_t columns = schedule->vectors * target->lanes, depth = form.summed_taps * schedule->chunk;
    WinogradScratch scratch = {.input_plane = schedule->block_rows * depth + LINE_FLOATS,
                               .weight_plane = depth * columns + LINE_FLOATS,
                               .cell_sums = form.planes * columns + LINE_FLOATS};
    scratch.sums = scratch.inputs + kernel_channels(kernel) / schedule->chunk * form.planes * scratch.input_plane;
    scratch.weights = scratch.sums + schedule->block_rows * scratch.cell_sums;
    scratch.halfway = scratch.weights + form.planes * scratch.weight_plane;
    scratch.zeros = scratch.halfway + form.planes * schedule->chunk;
    scratch.margins = scratch.zeros + schedule->chunk;
    scratch.size = scratch.margins + schedule->block_rows;
    return scratch;
}
