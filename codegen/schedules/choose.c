/* choose.c - choose each kernel's schedule. Those of contractions need a search, which is in the files of tiling.h. */
#include "codegen/schedules/bundle.h"
#include "codegen/schedules/narrow.h"
#include "codegen/schedules/scheduler.h"
#include "codegen/schedules/tiling.h"
#include "codegen/schedules/work.h"
#include "support/integer.h"

enum {
    WORTH_SPLITTING = 8192, /* a kernel of fewer vector operations takes longer to hand out to threads than to run */
    MAP_UNIT_VECTORS = 16,
    REDUCE_VECTORS = 4,
    BORDER_PIXELS = 8,         /* the padding at either end of a line that tiles may cover on any core */
    MOST_LINE_PRODUCTS = 4096, /* that a larger core may have written out in the code of one line */
    MOST_LINES = 7,
    UNROLLED_WINDOW = 9
};

static Schedule by_first_axis(Method method, int64_t extent, int64_t rows_per_unit) {
    return (Schedule){method, .units = divide_up(extent, rows_per_unit), .slab_units = 1, .slab_rows = rows_per_unit};
}

static Schedule in_one_unit(Method method, const Kernel *kernel) {
    return by_first_axis(method, kernel->result.space.shape[0], kernel->result.space.shape[0]);
}

static Schedule schedule_map(const Conditions *conditions, const Kernel *kernel) {
    const Type *space = &kernel->result.space;
    if (kernel_port_with_lengths(kernel)) return in_one_unit(METHOD_MAP, kernel);
    Schedule transposing;
    if (tile_transpose(conditions, kernel, &transposing)) return transposing;
    int64_t vectors = conditions->is_cut_finely ? 1 : MAP_UNIT_VECTORS;
    bool may_wrap = !conditions->is_cut_finely && !conditions->block_rows;
    int64_t abreast = may_wrap ? map_abreast(conditions->target, &kernel->result) : 1;
    int64_t rows_in_vector = space->rank == 1 ? conditions->target->lanes : space->rank == 2 ? abreast : 1;
    bool in_runs = space->rank == 1 || rows_in_vector > 1;
    Schedule schedule = by_first_axis(METHOD_MAP, space->shape[0], in_runs ? vectors * rows_in_vector : 1);
    schedule.map.abreast = abreast;
    return schedule;
}

static Schedule schedule_scatter(const Conditions *conditions, const Kernel *kernel) {
    (void)conditions;
    return in_one_unit(METHOD_SCATTER, kernel);
}

static bool keeps_only_last_axis(const Kernel *kernel) {
    const Type *result = &kernel->result.space;
    return result->rank > 1 && type_elements(result) == kernel->reduction.source.space.shape[result->rank - 1] &&
           !kernel_reduces(kernel, result->rank - 1);
}

static Schedule schedule_reduce(const Conditions *conditions, const Kernel *kernel) {
    const Type *source = &kernel->reduction.source.space;
    bool is_joined = kernel->reduction.sum_count > 1 || kernel_store_count(kernel) > 1;
    bool is_large = conditions->target->level2_bytes &&
                    type_elements(source) * (int64_t)sizeof(float) > conditions->target->level2_bytes / 2;
    bool wants_rows = conditions->thrift >= THRIFT_CHAINS || ((is_large || conditions->is_cut_finely) && !is_joined);
    bool carried = wants_rows && keeps_only_last_axis(kernel) && !kernel_has_lengths(kernel);
    bool splits = carried || (source->rank > 1 && !kernel_reduces(kernel, 0));
    Schedule schedule = by_first_axis(METHOD_REDUCE, source->shape[0], splits ? 1 : source->shape[0]);
    /* In a joined kernel, each vector has enough work. */
    schedule.reduce = (ReduceSchedule){is_joined ? REDUCE_VECTORS / 2 : REDUCE_VECTORS, carried};
    if (carried) schedule.scratch_bytes = type_elements(&kernel->result.space) * dtypes[kernel->reduction.dtype].bytes;
    return schedule;
}

static Schedule schedule_scan(const Conditions *conditions, const Kernel *kernel) {
    (void)conditions;
    Schedule schedule = in_one_unit(METHOD_SCAN, kernel);
    schedule.reduce = (ReduceSchedule){REDUCE_VECTORS};
    return schedule;
}

static Schedule schedule_rank(const Conditions *conditions, const Kernel *kernel) {
    (void)conditions;
    return by_first_axis(METHOD_RANK, kernel->result.space.shape[0], 1);
}

/* How many neighbouring outputs a window's tile takes. The limit is the registers that the taps leave free. A size that
 * divides the line is preferred, since a shorter last tile is another copy of the code. */
static int64_t window_tile_pixels(const Target *target, Dtype dtype, const WindowAxis *line) {
    bool is_float = dtypes[dtype].is_float;
    /* With many taps the time is that of the multiply-adds, and eight sums barely hide their latency. */
    bool is_long = is_float && target->level2_bytes && target->registers == 32 && line->taps >= 5;
    int64_t longest = is_long ? MAX_TILE_ROWS : target->bare_metal && is_float ? 5 : 8;
    int64_t most =
        clamp((is_float ? target->registers : target->integer_registers) - minimum(line->taps, HELD_TAPS) - 2,
              is_float ? 1 : 2, longest);
    for (int64_t pixels = most; pixels * 2 > most; pixels--)
        if (line->outputs % pixels == 0) return pixels;
    return divide_up(line->outputs, divide_up(line->outputs, most));
}

/* Lines are taken together if the inputs of one would not stay in the first-level cache for the next. */
static int64_t window_lines(const Conditions *conditions, const Kernel *kernel) {
    const Target *target = conditions->target;
    int across = kernel->window.rank - 2;
    if (across < 0 || !target->level2_bytes || conditions->thrift || conditions->options->step_work ||
        kernel_has_lengths(kernel))
        return 1;
    const WindowAxis *axis = &kernel->window.axes[across];
    int64_t bytes = kernel->window.source.space.shape[across + 1] * kernel_groups(kernel) *
                    dtypes[kernel_output(kernel)->dtype].bytes;
    if (axis->taps <= axis->stride || axis->dilation > 1 || bytes <= target->level1_bytes / 2 / axis->taps) return 1;
    int64_t most = clamp(target->level2_bytes / 8 / (bytes * axis->stride), 1, MOST_LINES);
    return divide_up(axis->outputs, round_up(divide_up(axis->outputs, most), conditions->workers));
}

/* Few channels leave room in a vector for several outputs. With a stride, to gather their inputs uses up the gain. */
static int64_t window_abreast(const Target *target, const Kernel *kernel, const WindowAxis *line) {
    if (!target->level2_bytes || kernel->window.dtype != DTYPE_FLOAT32 || kernel->window.float16_sums) return 1;
    int64_t abreast = target->lanes / kernel_groups(kernel);
    return abreast > 1 && line->stride == 1 && line->outputs >= 4 * abreast ? abreast : 1;
}

/* A tile's taps are written out, and each tile that reaches into the padding is another copy of them. A larger
 * core has room for more of that code, which repays it if the taps are many and their inputs shared. But the unit
 * is then a whole line, of which a chain cannot keep just a part. */
static bool should_tile(const Conditions *conditions, const Kernel *kernel) {
    int last = kernel->window.rank - 1;
    const WindowAxis *line = &kernel->window.axes[last];
    int64_t after = window_reach(line, line->outputs) - line->before - kernel->window.source.space.shape[last];
    if (line->taps <= HELD_TAPS && maximum(line->before, after) <= BORDER_PIXELS) return true;
    int64_t pixels = minimum((line->before + maximum(after, 0)) / line->stride + 2 * MAX_TILE_ROWS, line->outputs);
    bool gains = kernel_taps(kernel) > HELD_TAPS && line->taps > line->stride && line->outputs > 1;
    return gains && conditions->target->level2_bytes && !conditions->thrift && dtypes[kernel->window.dtype].is_float &&
           line->taps <= MOST_LINE_PRODUCTS / maximum(pixels, MAX_TILE_ROWS);
}

/* A unit is one line along the last axis, in tiles; or, where that would take too much code, one position. */
static Schedule schedule_window(const Conditions *conditions, const Kernel *kernel) {
    Schedule narrow;
    if (tile_narrow(conditions, kernel, &narrow)) return narrow;
    int last = kernel->window.rank - 1;
    const WindowAxis *line = &kernel->window.axes[last];
    bool tiled = !conditions->is_cut_finely && should_tile(conditions, kernel);
    int line_axis = tiled ? last : last + 1;
    const int64_t *outputs = kernel->result.space.shape;
    int64_t lines = tiled ? window_lines(conditions, kernel) : 1;
    int64_t units = line_axis ? product(outputs, line_axis - 1) * divide_up(outputs[line_axis - 1], lines) : 1;
    bool is_long = tiled && line->outputs >= (int64_t)MAX_TILE_ROWS * conditions->workers;
    int64_t parts = is_long && units < conditions->workers ? conditions->workers : 1;
    units *= parts;
    int64_t slab_rows = line_axis == 0 ? line->outputs : line_axis == 1 ? lines : 1;
    int64_t pixels = tiled ? window_tile_pixels(conditions->target, kernel->window.dtype, line) : 1;
    int64_t abreast = tiled ? window_abreast(conditions->target, kernel, line) : 1;
    /* An integer's taps are so cheap that a loop over a few of them would cost as much again. */
    bool unrolled = !dtypes[kernel->window.dtype].is_float && kernel_taps(kernel) <= UNROLLED_WINDOW;
    CommonPanels panels = {0};
    if (sums_halves(conditions->target, kernel)) panels.columns = panels.lanes = 2 * (int64_t)conditions->target->lanes;
    return (Schedule){METHOD_WINDOW,          .units = units,
                      .common = panels,       .slab_units = units / divide_up(outputs[0], slab_rows),
                      .slab_rows = slab_rows, .window = {line_axis, pixels, unrolled, lines, parts, abreast}};
}

static Schedule schedule_contract(const Conditions *conditions, const Kernel *kernel) {
    Schedule special;
    if (tile_winograd(conditions, kernel, &special) || tile_narrow(conditions, kernel, &special)) return special;
    return tile_contraction(conditions, kernel);
}

static Schedule (*const rules[KERNEL_KIND_COUNT])(const Conditions *, const Kernel *) = {
    [KERNEL_MAP] = schedule_map,   [KERNEL_SCATTER] = schedule_scatter, [KERNEL_REDUCE] = schedule_reduce,
    [KERNEL_SCAN] = schedule_scan, [KERNEL_WINDOW] = schedule_window,   [KERNEL_CONTRACT] = schedule_contract,
    [KERNEL_RANK] = schedule_rank,
};

static double vector_operations(const Target *target, const Kernel *kernel) {
    double results = (double)type_elements(&kernel->result.space), operations = results * kernel->result.count;
    if (kernel_has_window(kernel))
        operations += results * (double)kernel_taps(kernel) * (double)kernel_channels(kernel);
    const Expression *source = kernel_source(kernel);
    if (source) operations += (double)type_elements(&source->space) * source->count;
    return operations / target->lanes;
}

Conditions conditions_of(const Scheduler *scheduler, const ScheduledKernel *scheduled) {
    bool splits = !scheduled->bundle && vector_operations(scheduler->target, &scheduled->kernel) >= WORTH_SPLITTING;
    int workers = splits ? (int)maximum(scheduler->options->threads, 1) : 1;
    return (Conditions){
        scheduler->options,      scheduler->target,
        scheduled->thrift,       workers,
        scheduler->macs,         scheduled->shared_panels,
        scheduler->weight_bytes, .block_rows = scheduled->takes_block ? scheduled->bundle->block_rows : 0};
}

/* Until a unit fits a step, it keeps to one position on more and more axes. The last is left to the vectors. */
static void divide_rows(const Scheduler *scheduler, const Kernel *kernel, Schedule *schedule) {
    if (!kernel_walks_rows(kernel) || schedule_carries(schedule)) return;
    const Type *space = &kernel->result.space;
    for (int axis = 1; axis < space->rank - 1; axis++) {
        if (!overruns_step(scheduler->options, unit_work(scheduler->target, kernel, schedule))) return;
        schedule->units *= space->shape[axis];
        schedule->slab_units *= space->shape[axis];
    }
}

Schedule choose_schedule(const Scheduler *scheduler, const ScheduledKernel *scheduled) {
    Conditions conditions = conditions_of(scheduler, scheduled);
    Schedule schedule = rules[scheduled->kernel.kind](&conditions, &scheduled->kernel);
    conditions.is_cut_finely =
        overruns_step(scheduler->options, unit_work(scheduler->target, &scheduled->kernel, &schedule));
    if (conditions.is_cut_finely) {
        schedule = rules[scheduled->kernel.kind](&conditions, &scheduled->kernel);
        divide_rows(scheduler, &scheduled->kernel, &schedule);
    }
    schedule.workers = schedule.units == 1 || schedule_carries(&schedule) ? 1 : conditions.workers;
    if (conditions.panels) schedule.common = conditions.panels->common;
    schedule.scratch_bytes = round_up(schedule.scratch_bytes, scheduler->target->alignment);
    return schedule;
}

void choose_schedules(Scheduler *scheduler) {
    for (int i = 0; i < scheduler->kernel_count; i++) {
        ScheduledKernel *scheduled = &scheduler->kernels[i];
        if (scheduled->schedule.method != METHOD_OFFLOAD) scheduled->schedule = choose_schedule(scheduler, scheduled);
    }
}
