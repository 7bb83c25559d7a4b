/* schedule.c - the sizes and shapes that follow from a schedule. */
#include "codegen/schedules/schedule.h"

#include "support/integer.h"

static const struct {
    const char *name;
    size_t bytes; /* of its member of the union */
} methods[METHOD_COUNT] = {
    [METHOD_MAP] = {"map", sizeof(MapSchedule)},
    [METHOD_SCATTER] = {"scatter"},
    [METHOD_REDUCE] = {"reduce", sizeof(ReduceSchedule)},
    [METHOD_SCAN] = {"scan", sizeof(ReduceSchedule)},
    [METHOD_RANK] = {"rank"},
    [METHOD_WINDOW] = {"window", sizeof(WindowSchedule)},
    [METHOD_CONTRACT] = {"contract", sizeof(ContractSchedule)},
    [METHOD_WINOGRAD] = {"winograd", sizeof(WinogradSchedule)},
    [METHOD_NARROW] = {"narrow", sizeof(NarrowSchedule)},
    [METHOD_OFFLOAD] = {"dnnl", sizeof(OffloadSchedule)},
    [METHOD_BUNDLE] = {"bundle", sizeof(BundleSchedule)},
};

const char *method_name(Method method) {
    return methods[method].name;
}

size_t schedule_bytes(const Schedule *schedule) {
    return offsetof(Schedule, reduce) + methods[schedule->method].bytes;
}

int64_t map_strip(const Target *target, const MapSchedule *map, int axis) {
    if (axis == map->along) return target->lanes / map->word;
    return axis == map->across ? map->vectors : axis == map->word_axis ? map->word : 1;
}

bool schedule_carries(const Schedule *schedule) {
    return schedule->method == METHOD_REDUCE && schedule->reduce.carried;
}

PanelShape schedule_panels(const Schedule *schedule) {
    if (schedule->method == METHOD_CONTRACT)
        return (PanelShape){schedule->contract.vectors, schedule->contract.multiplication, .common = schedule->common};
    if (schedule->method == METHOD_WINOGRAD)
        return (PanelShape){schedule->winograd.vectors, .taps_innermost = true, .common = schedule->common};
    return (PanelShape){.vectors = 1, .common = schedule->common};
}

CommonPanels stored_panels(const PanelShape *shape, int64_t lanes) {
    return shape->common.columns ? shape->common : (CommonPanels){shape->vectors * lanes, lanes};
}

bool packs_pairs(const Kernel *kernel, PanelShape shape, int64_t vectors) {
    const Buffer *weights = kernel_weights_load(kernel)->access.buffer;
    bool packed = weights->kind == BUFFER_CONSTANT || weights->kind == BUFFER_WEIGHTS;
    bool aligned = shape.vectors % 2 == 0; /* after odd panels, the last could start inside a word */
    bool widened = multiplies_plainly(&shape.multiplication) && !shape.multiplication.storage.bits;
    widened |= instruction_of(&shape.multiplication)->family == FAMILY_HALVES; /* its sums are, in the same order */
    if (shape.common.columns || shape.multiplication.split) return false;
    return packed && aligned && dtype_is_narrow(weights->dtype) && widened && vectors % 2 == 0;
}

WindowAxis block_window(const Kernel *kernel, const ContractSchedule *schedule, int axis) {
    WindowAxis window = kernel->window.axes[axis];
    if (axis <= schedule->block_axis) window.outputs = axis < schedule->block_axis ? 1 : schedule->block_rows;
    if (window.taps > 1) window.dilation = minimum(window.dilation, (window.outputs - 1) * window.stride + 1);
    return window;
}

int64_t contract_tile_rows(const ContractSchedule *schedule) {
    return schedule->rows * (multiplies_on_amx(&schedule->multiplication) ? AMX_STRIPS : 1);
}

int64_t tile_line(const Kernel *kernel, const ContractSchedule *schedule) {
    int last = kernel->window.rank - 1;
    int64_t line = kernel->window.axes[last].outputs;
    bool has_one_pointer = instruction_of(&schedule->multiplication)->family == FAMILY_WORDS;
    bool would_cross = schedule->block_axis < last && line % schedule->rows && !schedule->multiplication.patches;
    return has_one_pointer && would_cross ? line : 0;
}

int64_t block_reach(const Kernel *kernel, const ContractSchedule *schedule, int axis) {
    WindowAxis window = block_window(kernel, schedule, axis);
    return window_reach(&window, window.outputs);
}

int64_t inner_pixels(const Kernel *kernel, const ContractSchedule *schedule) {
    int later = (int)schedule->block_axis + 1;
    return product(kernel->result.space.shape + later, kernel->window.rank - later);
}

int64_t waiting_bytes(const Target *target, const Kernel *kernel, const ContractSchedule *schedule) {
    if (schedule->sections <= 1) return 0;
    int64_t pixels = schedule->block_rows * inner_pixels(kernel, schedule);
    return pixels * round_up(kernel_columns(kernel), target->lanes) * (int64_t)sizeof(float);
}
