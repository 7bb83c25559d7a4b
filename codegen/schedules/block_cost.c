/* block_cost.c - the model of a direct contraction's time, with prices for its code and its memory. */
#include "codegen/schedules/block_cost.h"

#include <math.h>

#include "codegen/schedules/tiling.h"
#include "codegen/targets/cache.h"
#include "support/integer.h"

enum {
    POSITIONS_PER_SINGLE = 16, /* of a run-time extent, those that come in long calls for each that comes alone */
    LOOP_INSTRUCTIONS = 4,
    PANEL_INSTRUCTIONS = 24,
    CACHE_WAY = 4096, /* addresses that are a multiple of this apart compete for one set of the first-level cache */
    ROWS_IN_A_SET = 7 /* such a set has at least eight lines, and the weights need one */
};

/* Tiles slow down once their data fills the first share of the second-level cache, and lose the second share of their
 * time for each further whole cache. They start later than usable_cache says, because sections cost workspace. */
#define CROWDED_SHARE 0.75
#define CROWDING_LOSS 0.4

int64_t staged_bytes(const Kernel *kernel, const ContractSchedule *schedule) {
    return padded_channels(kernel, &schedule->multiplication) *
           dtypes[staged_dtype(kernel, &schedule->multiplication)].bytes;
}

/* The patches follow the staged inputs, on a whole piece, and the copy of the last may run over by another. */
static double patch_bytes(const Kernel *kernel, const ContractSchedule *schedule) {
    enum { TWO_PIECES = 32 };
    const Multiplication *multiplication = &schedule->multiplication;
    int64_t each = summed_channels(kernel, multiplication) * dtypes[staged_dtype(kernel, multiplication)].bytes;
    return (double)(schedule->block_rows * inner_pixels(kernel, schedule)) * (double)each + TWO_PIECES;
}

double block_bytes(const Kernel *kernel, const ContractSchedule *schedule) {
    double bytes = (double)staged_bytes(kernel, schedule);
    for (int axis = 0; axis < kernel->window.rank; axis++) bytes *= (double)block_reach(kernel, schedule, axis);
    return schedule->multiplication.patches ? bytes + patch_bytes(kernel, schedule) : bytes;
}

double section_bytes(const Kernel *kernel, const ContractSchedule *schedule) {
    bool is_cut = kernel_taps(kernel) == 1 && !schedule->staged;
    return block_bytes(kernel, schedule) / (double)(is_cut ? schedule->sections : 1);
}

bool crosses_lines(const Kernel *kernel, const ContractSchedule *schedule) {
    int last = kernel->window.rank - 1;
    if (schedule->multiplication.patches || tile_line(kernel, schedule)) return false;
    return schedule->block_axis < last && kernel->window.axes[last].outputs % schedule->rows != 0;
}

/* Whether a tile's rows would evict each other from the first-level cache. They do if too many fall in one set, as all
 * do when rows are 1024 floats long. */
static bool overfills_a_set(const BlockModel *model, int64_t rows) {
    int64_t apart = model->row_bytes & -model->row_bytes;
    return model->target->level1_bytes && divide_up(rows * minimum(apart, CACHE_WAY), CACHE_WAY) > ROWS_IN_A_SET;
}

int64_t summed_steps(const Kernel *kernel, const ContractSchedule *schedule) {
    return summed_channels(kernel, &schedule->multiplication) / step_channels(&schedule->multiplication);
}

/* A tile that walks may be unrolled so far that it matters how the steps divide. */
static double unrolled_steps(const Kernel *kernel, const ContractSchedule *schedule) {
    if (!multiplication_walks(&schedule->multiplication)) return (double)schedule->unroll;
    return (double)largest_divisor(summed_steps(kernel, schedule), schedule->unroll);
}

static double tile_cost(const BlockModel *model, const ContractSchedule *schedule, int64_t rows, int64_t vectors) {
    if (!rows || !vectors) return 0;
    const Kernel *kernel = model->kernel;
    int64_t steps = summed_steps(kernel, schedule);
    double step = model->step_costs[rows][vectors], overhead = 16;
    if (counts_instructions(model->target)) step += LOOP_INSTRUCTIONS / unrolled_steps(kernel, schedule);
    /* Without a loop, the first step needs no zeros to add to. */
    if (multiplication_walks(&schedule->multiplication) && steps > schedule->unroll)
        overhead += (double)(rows * vectors * model->target->lanes + LOOP_INSTRUCTIONS);
    if (crosses_lines(kernel, schedule)) {
        overhead += 8 * (double)rows;
        step += counts_instructions(model->target) ? (double)rows : 0;
    }
    return (double)steps * step * (overfills_a_set(model, rows) ? 1.5 : 1) + overhead;
}

static double block_cost(const BlockModel *model, const ContractSchedule *schedule, int64_t pixels) {
    int64_t line = tile_line(model->kernel, schedule);
    if (line && pixels > line) return (double)divide_up(pixels, line) * block_cost(model, schedule, line);
    int64_t vectors = divide_up(kernel_columns(model->kernel), model->target->lanes);
    int64_t heights[] = {schedule->rows, pixels % schedule->rows}, tiles[] = {pixels / schedule->rows, 1};
    int64_t widths[] = {schedule->vectors, vectors % schedule->vectors}, panels[] = {vectors / schedule->vectors, 1};
    double cost = 0;
    for (int i = 0; i < 2; i++)
        for (int j = 0; j < 2; j++)
            cost += (double)(tiles[i] * panels[j]) * tile_cost(model, schedule, heights[i], widths[j]);
    /* A tile that walks is so quick that finding each panel, and its bias and scales, counts. */
    return multiplication_walks(&schedule->multiplication) ? cost + PANEL_INSTRUCTIONS * (double)panels[0] : cost;
}

/* What a block pays besides its tiles: finding its place, staging its inputs and fetching the weights again. */
static double block_overhead(const BlockModel *model, const ContractSchedule *schedule) {
    const Target *target = model->target;
    double staged_vectors = schedule->staged ? block_bytes(model->kernel, schedule) / (4.0 * target->lanes) : 0;
    double cost = (double)schedule->parts * (40 + staged_vectors * (counts_instructions(target) ? 5 : 1.5));
    double weight_bytes = (double)buffer_bytes(kernel_weights_load(model->kernel)->access.buffer);
    if (target->level2_bytes && weight_bytes > (double)target->level2_bytes / 2) cost += weight_bytes / 16;
    cost += (double)((schedule->sections - 1) * waiting_bytes(target, model->kernel, schedule)) / 8;
    return cost;
}

/* How much slower the tiles run because the second-level cache cannot hold the inputs, a panel and the next panel. */
static double crowding(const BlockModel *model, const ContractSchedule *schedule, int64_t pixels) {
    const Target *target = model->target;
    if (!model->may_have_sections || pixels <= schedule->rows) return 1;
    double weights = (double)buffer_bytes(kernel_weights_load(model->kernel)->access.buffer);
    double panel = weights * (double)(schedule->vectors * target->lanes) /
                   (double)(kernel_groups(model->kernel) * kernel_columns(model->kernel) * schedule->sections);
    double fullness = (section_bytes(model->kernel, schedule) + 2 * panel) / (double)target->level2_bytes;
    return 1 + CROWDING_LOSS * fmin(fmax(fullness - CROWDED_SHARE, 0), 1);
}

static double tile_instructions(const BlockModel *model, const ContractSchedule *schedule, int64_t rows,
                                int64_t vectors) {
    const Expression *result = &model->kernel->result;
    int finish = 2 * result->count + (kernel_output(model->kernel)->dtype == DTYPE_BFLOAT16 ? 8 : 0);
    if (!rows || !vectors) return 0;
    const Multiplication *multiplication = &schedule->multiplication;
    double steps = unrolled_steps(model->kernel, schedule);
    if (model->target->bare_metal && multiplication->storage.bits) /* a block is a loop of its own */
        steps = (double)(pieces_per_pass(model->target, multiplication) * piece_channels(multiplication)) /
                (double)multiplication->storage.block;
    return steps * model->step_costs[rows][vectors] + (double)(rows * vectors * finish);
}

/* The size of the kernel's code. Besides the full tile there are shorter ones for the rows and the columns that are
 * left over, and each of those is another copy of the code. */
static double code_instructions(const BlockModel *model, const ContractSchedule *schedule, int64_t pixels,
                                int64_t last_pixels) {
    if (tile_line(model->kernel, schedule)) pixels = last_pixels = tile_line(model->kernel, schedule);
    int64_t tail = pixels % schedule->rows, last_tail = last_pixels % schedule->rows;
    int64_t heights[] = {schedule->rows, tail, last_tail == tail ? 0 : last_tail};
    int64_t lanes = model->target->lanes, rest = kernel_columns(model->kernel) % (schedule->vectors * lanes);
    double instructions = 0;
    for (int i = 0; i < COUNT(heights); i++)
        instructions += tile_instructions(model, schedule, heights[i], schedule->vectors) +
                        tile_instructions(model, schedule, heights[i], divide_up(rest, lanes));
    return instructions;
}

int64_t block_units(const Kernel *kernel, const ContractSchedule *schedule) {
    const int64_t *shape = kernel->result.space.shape;
    int64_t blocks = divide_up(shape[schedule->block_axis], schedule->block_rows);
    return product(shape, (int)schedule->block_axis) * blocks * kernel_groups(kernel) * schedule->parts;
}

/* A single position uses each weight once. If they come from beyond the cache, it waits for them with any tile. */
static double single_cost(const BlockModel *model, const ContractSchedule *schedule) {
    double waiting = (double)constant_weight_bytes(model->kernel) / (double)kernel_groups(model->kernel);
    return fmax(block_cost(model, schedule, inner_pixels(model->kernel, schedule)),
                schedule->cold ? waiting / FAR_BYTES_A_CYCLE : 0);
}

double cost_of_blocks(const BlockModel *model, const ContractSchedule *schedule) {
    const Kernel *kernel = model->kernel;
    int64_t extent = kernel->window.axes[schedule->block_axis].outputs, inner = inner_pixels(kernel, schedule);
    double bytes = section_bytes(kernel, schedule);
    int64_t blocks = divide_up(extent, schedule->block_rows), last_rows = extent - (blocks - 1) * schedule->block_rows;
    int64_t repeats = product(kernel->result.space.shape, (int)schedule->block_axis) * kernel_groups(kernel);
    double cost = (double)(blocks - 1) * block_cost(model, schedule, schedule->block_rows * inner) +
                  block_cost(model, schedule, last_rows * inner) + (double)blocks * block_overhead(model, schedule);
    cost *= crowding(model, schedule, schedule->block_rows * inner);
    if (model->workers > 1) {
        int64_t panels = divide_up(kernel_columns(kernel), schedule->vectors * model->target->lanes);
        cost *= imbalance(block_units(kernel, schedule), model->workers) * imbalance(panels, schedule->parts) *
                (double)(blocks * schedule->block_rows) / (double)extent;
    }
    double code = code_instructions(model, schedule, schedule->block_rows * inner, last_rows * inner);
    cost *= (double)repeats;
    cost = model->target->bare_metal ? cost + code * model->code_price : cost * (1 + 2e-6 * code);
    if (type_extent(&kernel->result.space, (int)schedule->block_axis)) /* some calls have a single position */
        cost += (double)(repeats * extent) / POSITIONS_PER_SINGLE * single_cost(model, schedule);
    if (model->saves_memory) cost *= 1 + model->memory_price * fmin(bytes / SMALL_BLOCK_BYTES, 1);
    if (model->line_bytes) {
        int64_t stored = kernel_columns(kernel) * dtypes[kernel_output(kernel)->dtype].bytes;
        cost *= 1 + 0.1 * (double)(schedule->block_rows * inner * stored) / (double)model->line_bytes;
    }
    return cost;
}
