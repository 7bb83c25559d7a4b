/* narrow.c - choose the form and the tile of a layer that has few columns, by a model of their cycles.
 * The ordinary tile is costed by the same model, as the form NARROW_SUM with a depth of 1. Each form adds its products
 * in another order, so the choice does not depend on the number of threads, and --reproducible rules them all out. */
#include "codegen/schedules/narrow.h"

#include <math.h>

#include "codegen/schedules/tile_cost.h"
#include "support/integer.h"

enum {
    MOST_VECTORS_OF_COLUMNS = 3, /* a wider layer has few idle lanes */
    MOST_PIXELS = 16,
    TILE_CYCLES = 12
};

/* A narrow form must be expected to take at most this share of the ordinary time. */
#define WORTHWHILE 0.9

typedef struct {
    const Target *target;
    const Kernel *kernel;
    const WindowAxis *line; /* the last axis */
    bool staged;            /* unless the form is NARROW_GROUPS, which always is */
    NarrowSchedule best;
    double least;
} Search;

static bool is_allowed(const Conditions *conditions, const Kernel *kernel) {
    const Target *target = conditions->target;
    if (!target->level2_bytes || target->lanes == 1 || conditions->options->reproducible || conditions->panels ||
        conditions->thrift == THRIFT_LEAST || !kernel_weights(kernel) || kernel->window.dtype != DTYPE_FLOAT32)
        return false;
    if (kernel->window.float16_sums || kernel->window.merged_groups) return false;
    if (conditions->options->step_work || conditions->block_rows) return false; /* it cuts its blocks as it likes */
    const Term *weights = kernel_weights_load(kernel);
    if (!term_is_constant_load(weights) || term_blocks(weights) || !dtypes[weights->access.buffer->dtype].is_float)
        return false;
    /* A tile may run past a run-time extent, which must not take it past the end of a cache. */
    for (const Term *term = kernel->result.terms; term <= expression_root(&kernel->result); term++)
        if (term->access.drift && term->access.drift->extent) return false;
    return kernel_columns(kernel) < MOST_VECTORS_OF_COLUMNS * target->lanes;
}

static bool is_dense_along_line(const Kernel *kernel, const Access *source) {
    return source->strides[kernel->window.rank - 1] == kernel_channels(kernel);
}

static bool needs_staging(const Kernel *kernel) {
    const Term *source = expression_root(&kernel->window.source);
    for (int axis = 0; axis < kernel->window.rank; axis++)
        if (kernel_pads(kernel, axis)) return true;
    if (!term_is_plain_load(source) || source->access.buffer->dtype != DTYPE_FLOAT32) return true;
    if (kernel_channels(kernel) == 1) return !is_dense_along_line(kernel, &source->access);
    return source->access.strides[channel_axis(kernel)] != 1 ||
           (kernel->window.axes[kernel->window.rank - 1].taps > 1 && !is_dense_along_line(kernel, &source->access));
}

/* For each output, of so many channels that are staged together. */
static double staging_cycles(const Search *search, int64_t channels) {
    const Kernel *kernel = search->kernel;
    double lanes = search->target->lanes, inputs = 1;
    for (int axis = 0; axis < kernel->window.rank; axis++) inputs *= (double)kernel->window.axes[axis].stride;
    bool has_planes = channels == 1 && is_dense_along_line(kernel, &expression_root(&kernel->window.source)->access);
    return 3 * inputs * (has_planes ? 1 / lanes : ceil((double)channels / lanes));
}

/* Of so many multiply-adds that do not wait for each other, with their loads and other arithmetic. */
static double step_cycles(const Search *search, int64_t products, double loads, double others) {
    const Target *target = search->target;
    double arithmetic = (double)products * (target->fused_multiply_add ? 1 : 2) + others;
    return fmax(fmax(arithmetic / target->pipes, target->latency), 0.75 * loads) + 0.05 * loads;
}

static double widening(const Search *search) {
    return dtype_is_narrow(kernel_weights_load(search->kernel)->access.buffer->dtype) ? 1.5 : 0;
}

static double summed_runs(const Kernel *kernel, const LaneOrder *order) {
    return (double)kernel_taps(kernel) * (double)kernel_channels(kernel) / (double)order->run;
}

int64_t narrow_row_pixels(const Target *target, const LaneOrder *order) {
    return order->form == NARROW_POSITIONS ? target->lanes / order->depth : 1;
}

/* Sums that have a single column each can be finished along the line instead, which suits a result in planes. */
int64_t narrow_abreast(const Kernel *kernel, const LaneOrder *order) {
    int64_t columns = kernel_columns(kernel);
    bool in_planes = columns == 1 || expression_root(&kernel->result)->access.strides[channel_axis(kernel)] != 1;
    if (order->form != NARROW_SUM || (order->depth == order->width && in_planes)) return 1;
    return maximum(order->depth / narrow_step_operands(order, columns), 1);
}

/* Of adding up the lanes of each column, and finishing the totals, for so many rows of sums. */
static double finishing_cycles(const Search *search, const LaneOrder *order, int64_t rows, int64_t pixels) {
    const Kernel *kernel = search->kernel;
    int64_t lanes = search->target->lanes, columns = kernel_columns(kernel), abreast = narrow_abreast(kernel, order);
    int last = kernel->window.rank - 1;
    bool by_pixel = order->depth < order->width || abreast > 1;
    int64_t lists = by_pixel ? divide_up(pixels, abreast) : columns, folds = 0;
    int64_t length = by_pixel ? minimum(abreast, pixels) * narrow_step_operands(order, columns) : rows;
    for (int64_t depth = order->depth; depth > 1; depth /= 2) folds += length = divide_up(length, 2);
    double finish = by_pixel ? wrapped_cycles(&kernel->result, channel_axis(kernel), (Wrap){columns, last},
                                              minimum(abreast * columns, lanes))
                             : evaluation_cycles(&kernel->result, last, minimum(pixels, lanes));
    return (double)lists * (2 * (double)folds + (double)length * finish);
}

/* How many of a tile's operands from the source, over so many steps, are the same as an earlier one. */
static int64_t shared_inputs(const Search *search, const LaneOrder *order, int64_t rows, int64_t steps) {
    int64_t stride = narrow_row_pixels(search->target, order) * search->line->stride * kernel_channels(search->kernel);
    int64_t period = 1; /* rows that are so far apart read the same, a few steps apart */
    while (period * stride % order->depth) period++;
    return maximum(rows - period, 0) * maximum(steps - period * stride / order->depth, 0);
}

/* Of one operand from the source. A whole vector that is not aligned comes from two lines of the cache. */
static double input_loads(const Search *search, const LaneOrder *order) {
    int64_t lanes = search->target->lanes;
    if (order->form == NARROW_POSITIONS) return 1.5 * load_operations(search->line->stride, lanes);
    int64_t channels = kernel_channels(search->kernel);
    /* With AVX-512, an ordinary tile of one vector loads within each multiply-add, and makes only one in a cycle. With
     * a single channel, LLVM finds that the pixels share those loads. */
    if (order->depth == 1 && lanes == 16 && kernel_columns(search->kernel) <= lanes && channels > 1) return 1.25;
    return order->depth == lanes && channels % lanes ? 1.5 : 1;
}

/* Of so many steps whose weights are held together. */
static double steps_cycles(const Search *search, const LaneOrder *order, int64_t rows, int64_t steps) {
    if (!steps) return 0;
    int64_t vectors = narrow_step_operands(order, kernel_columns(search->kernel));
    double inputs = (double)rows - (double)shared_inputs(search, order, rows, steps) / (double)steps;
    bool in_pairs = order->form == NARROW_SUM && order->depth == 1 && vectors % 2 == 0;
    return (double)steps * step_cycles(search, rows * vectors, (double)vectors + inputs * input_loads(search, order),
                                       (double)vectors * widening(search) * (in_pairs ? 0.5 : 1));
}

/* What it costs to clear the other lanes of an operand with so few elements. Without a mask it is loaded in pieces. */
static double partial_load_cycles(const Search *search, const LaneOrder *order, int64_t elements) {
    if (is_power_of_two(elements)) return order->depth < order->width;
    return search->target->masks_memory ? 1 : 2.5;
}

static double runs_tile_cycles(const Search *search, const NarrowSchedule *tile) {
    const LaneOrder *order = &tile->order;
    int64_t rows = divide_up(tile->pixels, narrow_row_pixels(search->target, order));
    int64_t steps = order->run / order->depth, passes = steps / tile->held;
    double run = (double)passes * steps_cycles(search, order, rows, tile->held) +
                 steps_cycles(search, order, rows, steps % tile->held);
    int64_t rest = order->run % order->depth;
    if (rest) run += steps_cycles(search, order, rows, 1) + (double)rows * partial_load_cycles(search, order, rest);
    return summed_runs(search->kernel, order) * run + finishing_cycles(search, order, rows, tile->pixels);
}

static double groups_tile_cycles(const Search *search, const NarrowSchedule *tile) {
    const Kernel *kernel = search->kernel;
    const LaneOrder *order = &tile->order;
    int64_t pixels = tile->pixels, taps = search->line->taps, turns = kernel_channels(kernel);
    double inputs = (double)minimum(window_reach(search->line, pixels), pixels * taps);
    double others = widening(search) + (order->span > turns ? inputs / (double)taps : 0);
    double step = step_cycles(search, pixels, 1 + inputs / (double)taps, others);
    int axis = kernel_columns(kernel) > 1 ? channel_axis(kernel) : group_axis(kernel);
    double finish = evaluation_cycles(&kernel->result, axis, order->groups * kernel_columns(kernel));
    return (double)(turns * kernel_taps(kernel)) * step + (double)pixels * ((double)(turns - 1) / 2 + finish);
}

/* Of one line of outputs, for all groups. */
static double line_cycles(const Search *search, NarrowSchedule tile) {
    const LaneOrder *order = &tile.order;
    double (*tile_cycles)(const Search *, const NarrowSchedule *) =
        order->form == NARROW_GROUPS ? groups_tile_cycles : runs_tile_cycles;
    int64_t outputs = search->line->outputs, whole = outputs / tile.pixels;
    double cycles = (double)whole * (tile_cycles(search, &tile) + TILE_CYCLES);
    tile.pixels = outputs % tile.pixels;
    if (tile.pixels) cycles += tile_cycles(search, &tile) + TILE_CYCLES;
    if (search->staged || order->form == NARROW_GROUPS)
        cycles += (double)outputs * staging_cycles(search, order->groups * kernel_channels(search->kernel));
    return cycles * (double)divide_up(kernel_groups(search->kernel), order->groups);
}

/* A tile keeps the fewer of its two kinds of operand in registers. LLVM needs a few more than the arithmetic does. */
static bool fits(const Search *search, const LaneOrder *order, int64_t rows, int64_t held) {
    const Target *target = search->target;
    bool in_groups = order->form == NARROW_GROUPS;
    int64_t vectors = in_groups ? 1 : narrow_step_operands(order, kernel_columns(search->kernel));
    int64_t operands = in_groups ? search->line->taps : held > 1 ? held * vectors : minimum(rows, vectors);
    return rows * vectors + operands + 2 + (target->registers > 16) + !target->fused_multiply_add <=
           minimum(target->registers, MAX_NARROW_SUMS);
}

static void consider(Search *search, LaneOrder order) {
    int64_t each = narrow_row_pixels(search->target, &order);
    /* An input that is repeated over the lanes is cheap to load, and serves several columns already. Except for x86,
     * LLVM would load the inputs long before their use, and run out of registers. */
    bool may_hold =
        order.depth > 1 && order.depth == order.width && search->target->architecture == ARCHITECTURE_X86_64;
    int64_t most_held = may_hold ? maximum(order.run / order.depth, 1) : 1;
    for (int64_t rows = 1; rows <= MOST_PIXELS; rows++) {
        for (int64_t held = 1; held <= most_held && fits(search, &order, rows, held); held++) {
            NarrowSchedule tile = {.order = order, .pixels = minimum(rows * each, search->line->outputs), .held = held};
            if (held > 1 && !shared_inputs(search, &order, rows, held)) continue;
            double cycles = line_cycles(search, tile);
            if (cycles >= search->least) continue;
            search->least = cycles;
            search->best = tile;
        }
    }
}

/* The ordinary tile may run from one line into the next, so short lines cost it nothing. */
static double ordinary_cycles(const Conditions *conditions, Search search, LaneOrder order) {
    const Kernel *kernel = search.kernel;
    double outputs = (double)search.line->outputs, lanes = search.target->lanes;
    if (kernel->kind == KERNEL_WINDOW) {
        int64_t groups = kernel_groups(kernel);
        bool loads_pieces = 2 * groups <= order.width && !is_power_of_two(groups) && !search.target->masks_memory;
        double taps = (loads_pieces ? 1.5 : 0.6) * (double)kernel_taps(kernel);
        double finish = evaluation_cycles(&kernel->result, group_axis(kernel), minimum(groups, order.width));
        return outputs * ceil((double)groups / lanes) * (taps + finish);
    }
    WindowAxis all = *search.line;
    all.outputs = product(kernel->result.space.shape, kernel->window.rank);
    search.line = &all;
    consider(&search, order);
    Multiplication rival = choose_multiplication(conditions->options, kernel);
    double speed = fmin(multiplication_speed(&rival), 4) * (double)kernel_channels(kernel) /
                   (double)padded_channels(kernel, &rival);
    return search.least * outputs / (double)all.outputs / fmax(speed, 1);
}

static void consider_groups(Search *search) {
    const Kernel *kernel = search->kernel;
    int64_t lanes = search->target->lanes, span = round_up(kernel_columns(kernel), kernel_channels(kernel));
    int64_t groups = minimum(lanes / span, kernel_groups(kernel));
    if (kernel->kind != KERNEL_CONTRACT || !groups || search->line->taps > HELD_TAPS) return;
    if (expression_can_merge(&kernel->window.source, group_axis(kernel)) &&
        expression_can_merge(&kernel->result, group_axis(kernel)))
        consider(search, (LaneOrder){NARROW_GROUPS, lanes, .groups = groups, .span = span});
}

static double staged_bytes(const Kernel *kernel, const NarrowSchedule *schedule) {
    double bytes = (double)(schedule->order.groups * kernel_channels(kernel)) * sizeof(float);
    for (int axis = 0; axis < kernel->window.rank; axis++)
        bytes *= (double)block_reach(kernel, &schedule->blocks, axis);
    return bytes;
}

/* Blocks are cut along the outermost axis that leaves them within the budget, and made equally long. Along the last
 * axis they are whole tiles. */
static void choose_blocks(const Conditions *conditions, const Kernel *kernel, NarrowSchedule *schedule) {
    ContractSchedule *blocks = &schedule->blocks;
    const Target *target = conditions->target;
    int last = kernel->window.rank - 1;
    double budget = conditions->thrift ? SMALL_BLOCK_BYTES : 0.75 * (double)target->level1_bytes;
    double most = conditions->thrift ? budget : (double)target->level2_bytes / 4;
    blocks->block_rows = 1;
    while (blocks->block_axis < last && staged_bytes(kernel, schedule) > most) blocks->block_axis++;
    /* A block stages again the inputs that it shares with the one before. Those should not be most of its own. */
    budget = fmax(budget, fmin(most, 3 * staged_bytes(kernel, schedule)));
    /* The inputs of all its groups should be few enough for a chain to keep them in the cache. */
    int64_t sets = divide_up(kernel_groups(kernel), schedule->order.groups);
    budget = fmin(budget, (double)target->level2_bytes / 6 / (double)sets);
    int64_t step = blocks->block_axis == last ? schedule->pixels : 1;
    int64_t steps = divide_up(kernel->window.axes[blocks->block_axis].outputs, step), count = 1;
    int64_t others = product(kernel->result.space.shape, (int)blocks->block_axis) * sets;
    for (;; count += 1 + count / 8) {
        blocks->block_rows = minimum(divide_up(steps, count) * step, kernel->window.axes[blocks->block_axis].outputs);
        int64_t units = others * divide_up(steps, divide_up(steps, count));
        if (count >= steps || (staged_bytes(kernel, schedule) <= budget && imbalance(units, conditions->workers) < 1.1))
            return;
    }
}

/* Whether the lines that one line of outputs reads would have left the first-level cache before the next reads them. */
static bool should_descend(const Target *target, const Kernel *kernel, const NarrowSchedule *schedule) {
    int last = kernel->window.rank - 1;
    if (schedule->blocks.block_axis == last || kernel_groups(kernel) > 1) return false;
    const WindowAxis *down = &kernel->window.axes[last - 1];
    int64_t bytes = block_reach(kernel, &schedule->blocks, last) * kernel_channels(kernel) * (int64_t)sizeof(float);
    return down->taps > down->stride && down->dilation == 1 && down->taps * bytes > target->level1_bytes / 2;
}

bool tile_narrow(const Conditions *conditions, const Kernel *kernel, Schedule *schedule) {
    if (!is_allowed(conditions, kernel)) return false;
    const WindowAxis *line = &kernel->window.axes[kernel->window.rank - 1];
    int64_t lanes = conditions->target->lanes;
    Search search = {conditions->target, kernel, line, needs_staging(kernel), .least = INFINITY};
    LaneOrder order = {NARROW_SUM, lanes, 1, kernel_channels(kernel) * (line->dilation == 1 ? line->taps : 1), 1};
    search.least = WORTHWHILE * ordinary_cycles(conditions, search, order);
    for (order.depth = 2; order.depth <= lanes; order.depth *= 2) consider(&search, order);
    int64_t channels = kernel_channels(kernel);
    if (channels == 1 || (channels < lanes && lanes % channels == 0 && line->stride == 1))
        consider(&search, (LaneOrder){NARROW_POSITIONS, channels, channels, order.run, 1});
    consider_groups(&search);
    NarrowSchedule best = search.best;
    if (!best.pixels) return false;

    best.blocks.staged = search.staged || best.order.form == NARROW_GROUPS;
    choose_blocks(conditions, kernel, &best);
    best.descends = should_descend(conditions->target, kernel, &best);
    const int64_t *outputs = kernel->result.space.shape;
    int axis = (int)best.blocks.block_axis;
    int64_t units = product(outputs, axis) * divide_up(outputs[axis], best.blocks.block_rows) *
                    divide_up(kernel_groups(kernel), best.order.groups);
    int64_t slab_rows = axis == 0 ? best.blocks.block_rows : 1;
    *schedule = (Schedule){METHOD_NARROW,
                           .units = units,
                           .slab_units = units / divide_up(outputs[0], slab_rows),
                           .slab_rows = slab_rows,
                           .scratch_bytes = best.blocks.staged ? capped_size(staged_bytes(kernel, &best)) : 0,
                           .narrow = best};
    return true;
}

const char *narrow_lanes_text(Context *context, const LaneOrder *order) {
    if (order->form == NARROW_POSITIONS && order->depth == 1) return "a position in each lane";
    if (order->form == NARROW_POSITIONS) return arena_format(context, "%d lanes to a position", (int)order->depth);
    if (order->form == NARROW_SUM) return arena_format(context, "%d lanes to a column", (int)order->depth);
    return arena_format(context, "%d lanes to a group", (int)order->span);
}
