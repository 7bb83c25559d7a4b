/* tiling_winograd.c - decide on Winograd's form for a convolution, choose its cell, and schedule it.
 * The weights stay as they are and are transformed at run time, a few at a time, in float32. Stored, they would be
 * several times the size, slower to fetch than to compute, and far less accurate once rounded to 16 bits. */
#include <math.h>

#include "codegen/schedules/tile_cost.h"
#include "codegen/schedules/tiling.h"
#include "codegen/schedules/winograd_form.h"
#include "codegen/targets/cache.h"
#include "support/integer.h"

enum {
    FEWEST_CHANNELS = 16,
    MOST_AXES = 2,
    MOST_TAPS = 9,          /* along a transformed axis, and summed */
    MOST_ERROR_GROWTH = 25, /* which leaves a float32 sum about 18 good bits */
    MOST_BLOCK_CELLS = 64,
    MOST_CHUNK = 128,
    MOST_BLOCK_PLANES = 2400, /* cells times planes; it bounds the scratch */
    FEWEST_SAMPLE_CELLS = 4,  /* where a call may have a single sample */
    MOST_CACHE = 1 << 20,
    MOST_VECTORS = 4,
    BLOCK_COUNTS = 4 /* that are tried, each half as many again as the last */
};

/* The cycles for one vector of one plane: of arithmetic, and of moving 64 bytes through the second-level cache. */
typedef struct {
    double arithmetic, line;
} TransformCost;

static const TransformCost input_cost = {2.5, 4}, output_cost = {2, 3.5}, weight_cost = {0.75, 4};

/* A tile reads each of its inputs once, from the second-level cache, which costs so many cycles. Loading and storing
 * its sums for a chunk takes as long as so many steps. */
#define INPUT_CYCLES 0.08
#define RESUMING_STEPS 2.5

/* Of a line that has to come from beyond that cache while the products run. */
#define FAR_LINE_CYCLES 3.0

/* A larger cell rounds more, and must earn that: each unit of growth past the first few is charged so many cycles, and
 * this share of the time. */
#define FREE_ERROR_GROWTH 6
#define ERROR_CYCLES 2000
#define ERROR_SHARE 0.003

/* The share of the direct form's time below which this one is worth its scratch and code. */
#define WORTHWHILE 0.9

typedef struct {
    const Conditions *conditions;
    const Kernel *kernel;
    int workers;
    WinogradSchedule best;
    double least;
} Search;

static bool is_allowed(const Conditions *conditions) {
    const CodegenOptions *options = conditions->options;
    return !conditions->target->bare_metal && conditions->target->lanes > 1 && conditions->target->level1_bytes &&
           !conditions->thrift && !options->reproducible && !options->direct_convolution &&
           (!conditions->panels || conditions->panels->taps_innermost);
}

/* Only a batch may have a run-time extent. A call that is short along any other axis would spend its time on
 * transforming the weights. */
static bool has_fixed_samples(const Kernel *kernel) {
    if (!kernel_has_lengths(kernel)) return true;
    for (int axis = 1; axis < kernel->result.space.rank; axis++)
        if (type_extent(&kernel->result.space, axis) || type_extent(&kernel->window.source.space, axis)) return false;
    return kernel->window.axes[0].taps == 1 && !kernel_pads(kernel, 0);
}

/* A cell is trusted by a pixel of each output's window (emitters/winograd_inputs.c). So no window may lie wholly in the
 * padding, nor may the middle tap of a dilated one. */
static bool has_anchors(const Kernel *kernel) {
    for (int axis = 0; axis < kernel->window.rank; axis++) {
        const WindowAxis *window = &kernel->window.axes[axis];
        int64_t middle = window->taps / 2 * window->dilation;
        int64_t earliest = window->dilation > 1 ? middle : 0, latest = window->dilation > 1 ? middle : window->taps - 1;
        int64_t last_start = (window->outputs - 1) * window->stride - window->before;
        if (window->before > latest || last_start + earliest >= kernel->window.source.space.shape[axis]) return false;
    }
    return true;
}

static bool has_the_shape(const Target *target, const Kernel *kernel) {
    const Term *source = expression_root(&kernel->window.source);
    return kernel_taps(kernel) > 1 && kernel->window.dtype == DTYPE_FLOAT32 && kernel_groups(kernel) == 1 &&
           !kernel->window.float16_sums && term_is_plain_load(source) &&
           source->access.strides[channel_axis(kernel)] == 1 && term_is_constant_load(kernel_weights_load(kernel)) &&
           kernel_channels(kernel) >= FEWEST_CHANNELS && kernel_channels(kernel) % target->lanes == 0 &&
           kernel_columns(kernel) % target->lanes == 0 && has_fixed_samples(kernel) && has_anchors(kernel);
}

/* The most channels whose transformed weights leave most of the second-level cache to the inputs and sums. */
static int64_t choose_chunk(const Target *target, int64_t channels, int64_t floats_per_channel) {
    int64_t limit = minimum(target->level2_bytes, MOST_CACHE) / 3 / (floats_per_channel * (int64_t)sizeof(float));
    return largest_divisor(channels / target->lanes, clamp(limit, target->lanes, MOST_CHUNK) / target->lanes) *
           target->lanes;
}

static double transform_cost(const Target *target, TransformCost cost) {
    return cost.arithmetic + cost.line * target->lanes / 16;
}

static double winograd_cost(const Search *search, const WinogradForm *form, const WinogradSchedule *schedule) {
    const Target *target = search->conditions->target;
    const Kernel *kernel = search->kernel;
    int64_t whole = form->cells / schedule->rows, tail = form->cells % schedule->rows;
    int64_t blocks = divide_up(form->cells, schedule->block_rows), vectors = kernel_columns(kernel) / target->lanes;
    int64_t panels = vectors / schedule->vectors;
    double cells = (double)form->cells, depth = (double)(kernel_channels(kernel) * form->summed_taps);
    double step = (double)whole * float_step_cost(target, schedule->rows, schedule->vectors) +
                  (tail ? float_step_cost(target, tail, schedule->vectors) : 0);
    step += INPUT_CYCLES * cells;
    double cost = step * (double)panels * depth * (1 + RESUMING_STEPS / (double)(schedule->chunk * form->summed_taps));
    cost += transform_cost(target, input_cost) * cells * depth / target->lanes * (double)schedule->parts;
    cost += transform_cost(target, output_cost) * cells * (double)vectors;
    cost += transform_cost(target, weight_cost) * (double)blocks * depth * (double)vectors;

    /* What the cache cannot hold is fetched again for each panel: the inputs first, and then the sums for each chunk.
     */
    double bytes = (double)winograd_scratch(target, kernel, schedule).size * sizeof(float);
    cost += far_share(target, bytes) * FAR_LINE_CYCLES * cells * depth / 16 * (double)(panels + 2);
    cost *= (double)form->planes;
    cost += fmax(form->error_growth - FREE_ERROR_GROWTH, 0) * (ERROR_CYCLES + ERROR_SHARE * cost);
    if (search->workers == 1) return cost;
    return cost * imbalance(blocks * schedule->parts, search->workers) * imbalance(panels, schedule->parts) *
           (double)(blocks * schedule->block_rows) / cells;
}

static void consider_tiles(Search *search, const WinogradForm *form, WinogradSchedule trial, int64_t blocks) {
    const Target *target = search->conditions->target;
    int64_t most_rows = minimum(MAX_TILE_ROWS, (target->registers - 1 - trial.vectors) / trial.vectors);
    for (trial.rows = 1; trial.rows <= minimum(most_rows, form->cells); trial.rows++) {
        trial.block_rows = round_up(divide_up(form->cells, blocks), trial.rows);
        if (!kernel_has_lengths(search->kernel)) trial.block_rows = minimum(trial.block_rows, form->cells);
        double cost = winograd_cost(search, form, &trial);
        if (cost >= search->least) continue;
        search->least = cost;
        search->best = trial;
    }
}

/* Narrow vectors keep to powers of two, so that they can read the panels of another CPU in a --cpu list. */
static bool may_have_vectors(const Search *search, int64_t vectors) {
    const Conditions *conditions = search->conditions;
    int lanes = conditions->target->lanes;
    if (conditions->panels && vectors != conditions->panels->vectors) return false;
    return kernel_columns(search->kernel) % (vectors * lanes) == 0 && (vectors != 3 || lanes == 16);
}

static void consider_blocks(Search *search, WinogradSchedule trial) {
    WinogradForm form = winograd_form(search->kernel, &trial);
    for (trial.parts = 1; trial.parts <= search->workers; trial.parts += maximum(1, search->workers - 1)) {
        int64_t blocks = divide_up(form.cells, minimum(MOST_BLOCK_CELLS, MOST_BLOCK_PLANES / form.planes));
        for (int i = 0; i < BLOCK_COUNTS; i++, blocks += divide_up(blocks, 2))
            for (int more = 0; more < search->workers; more++) consider_tiles(search, &form, trial, blocks + more);
    }
}

static void consider_widths(Search *search, WinogradSchedule trial) {
    const Target *target = search->conditions->target;
    WinogradForm form = winograd_form(search->kernel, &trial);
    if (form.error_growth > MOST_ERROR_GROWTH || form.summed_taps > MOST_TAPS) return;
    if (kernel_has_lengths(search->kernel) && form.cells / form.cells_along[0] < FEWEST_SAMPLE_CELLS) return;
    for (trial.vectors = 1; trial.vectors <= MOST_VECTORS; trial.vectors++) {
        if (!may_have_vectors(search, trial.vectors)) continue;
        trial.chunk = choose_chunk(target, kernel_channels(search->kernel),
                                   form.planes * form.summed_taps * trial.vectors * target->lanes);
        consider_blocks(search, trial);
    }
}

/* Tries every cell that transforms up to `spare` of the axes from `axis` on. */
static void consider_cells(Search *search, WinogradSchedule trial, int axis, int spare) {
    if (axis == search->kernel->window.rank) {
        if (spare < MOST_AXES) consider_widths(search, trial);
        return;
    }
    const WindowAxis *window = &search->kernel->window.axes[axis];
    trial.outputs[axis] = 1;
    consider_cells(search, trial, axis + 1, spare);
    if (!spare || window->taps < 2 || window->taps > MOST_TAPS || window->stride > 1 || window->dilation > 1) return;
    for (int points = FEWEST_POINTS; points <= MOST_POINTS; points += 2) {
        trial.outputs[axis] = points + 1 - window->taps;
        if (trial.outputs[axis] > 1) consider_cells(search, trial, axis + 1, spare - 1);
    }
}

bool tile_winograd(const Conditions *conditions, const Kernel *kernel, Schedule *schedule) {
    const Target *target = conditions->target;
    if (!is_allowed(conditions) || !has_the_shape(target, kernel)) return false;
    Multiplication rival = choose_multiplication(conditions->options, kernel);
    if (rival.storage.bits) return false;
    double direct = (double)kernel_macs(kernel) / (target->lanes * target->pipes) / multiplication_speed(&rival);

    /* Each cell rounds differently. So it is chosen as if there were one worker, and the result's bits do not depend on
     * --threads. */
    bool saves_copy = conditions->panels && conditions->panels->common.columns;
    Search search = {conditions, kernel, 1, .least = (saves_copy ? 1 + TOLERATED_LOSS : WORTHWHILE) * direct};
    consider_cells(&search, (WinogradSchedule){.unroll = plain_unrolled_steps(conditions->target)}, 0, MOST_AXES);
    if (!search.best.rows) return false;
    search.best.saving = capped_size(fmax(direct - search.least, 1));
    if (search.best.saving <= conditions->options->winograd_threshold) return false;
    search.workers = conditions->workers;
    search.least = INFINITY;
    consider_blocks(&search, search.best);

    int64_t units = divide_up(winograd_form(kernel, &search.best).cells, search.best.block_rows) * search.best.parts;
    *schedule =
        (Schedule){METHOD_WINOGRAD,
                   .units = units,
                   .slab_units = units,
                   .slab_rows = kernel->result.space.shape[0],
                   .scratch_bytes = winograd_scratch(target, kernel, &search.best).size * (int64_t)sizeof(float),
                   .winograd = search.best};
    return true;
}
