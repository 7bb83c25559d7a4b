/* tiling_winograd.c - decide on Winograd's form for a 3x3 convolution, and schedule it.
 * The weights stay as they are and are transformed at run time, a few at a time, in float32. Stored, they would be
 * four times the size, slower to fetch than to compute, and far less accurate once rounded to 16 bits. */
#include <math.h>

#include "codegen/schedules/tile_cost.h"
#include "codegen/schedules/tiling.h"
#include "support/integer.h"

/* The cycles that each transform takes for one vector of channels: of a tile's inputs, of a tile's outputs, and of one
 * 3x3 filter. */
enum { INPUT_TRANSFORM_COST = 110, OUTPUT_TRANSFORM_COST = 90, WEIGHT_TRANSFORM_COST = 90 };

/* Enough tiles in a block to make the weights' transform a small share of its work. */
enum { BLOCK_TILES = 56, FEWEST_CHANNELS = 16, MOST_CACHE = 1 << 20 };

static bool is_allowed(const Conditions *conditions) {
    const CodegenOptions *options = conditions->options;
    return !conditions->target->bare_metal && conditions->target->lanes > 1 && conditions->target->level1_bytes &&
           !conditions->thrift && !options->reproducible && !options->direct_convolution;
}

static bool has_the_shape(const Target *target, const Kernel *kernel, int64_t columns) {
    const WindowSum *window = &kernel->window;
    if (window->rank < 2 || window->rank > 3 || kernel_taps(kernel) != 9) return false;
    if (!winograd_suits_axis(&window->axes[window->rank - 2]) || !winograd_suits_axis(&window->axes[window->rank - 1]))
        return false;
    if (window->rank == 3 && kernel_pads(kernel, 0)) return false;
    const Term *source = expression_root(&kernel->window.source);
    return kernel->window.dtype == DTYPE_FLOAT32 && kernel_groups(kernel) == 1 && term_is_plain_load(source) &&
           source->access.strides[channel_axis(kernel)] == 1 && term_is_constant_load(kernel_weights_load(kernel)) &&
           kernel_channels(kernel) >= FEWEST_CHANNELS && kernel_channels(kernel) % target->lanes == 0 &&
           kernel_columns(kernel) % columns == 0;
}

/* The most channels whose transformed weights leave most of the second-level cache to the inputs and sums. */
static int64_t choose_chunk(const Target *target, int64_t channels, int64_t columns) {
    int64_t limit =
        minimum(target->level2_bytes, MOST_CACHE) / 3 / (WINOGRAD_PLANES * columns * (int64_t)sizeof(float));
    int64_t chunk = maximum(limit / target->lanes, 1) * target->lanes;
    while (channels % chunk) chunk -= target->lanes;
    return chunk;
}

static double winograd_cost(const Target *target, const Kernel *kernel, const WinogradSchedule *schedule, int workers) {
    int64_t tiles = winograd_tile_count(kernel), whole = tiles / schedule->rows, tail = tiles % schedule->rows;
    int64_t blocks = divide_up(tiles, schedule->block_rows), vectors = kernel_columns(kernel) / target->lanes;
    int64_t panels = vectors / schedule->vectors, channels = kernel_channels(kernel);
    double step = (double)whole * float_step_cost(target, schedule->rows, schedule->vectors) +
                  (tail ? float_step_cost(target, tail, schedule->vectors) : 0);
    double products = step * (double)(WINOGRAD_PLANES * panels * channels) * (1 + 4.0 / (double)schedule->chunk);
    int64_t transforms = INPUT_TRANSFORM_COST * tiles * (channels / target->lanes) * schedule->parts +
                         (OUTPUT_TRANSFORM_COST * tiles + WEIGHT_TRANSFORM_COST * blocks * channels) * vectors;
    double cost = products + (double)transforms;
    if (workers == 1) return cost;
    return cost * imbalance(blocks * schedule->parts, workers) * imbalance(panels, schedule->parts) *
           (double)(blocks * schedule->block_rows) / (double)tiles;
}

static WinogradSchedule best_schedule(const Target *target, const Kernel *kernel, WinogradSchedule trial, int workers,
                                      double *least) {
    WinogradSchedule best = trial;
    *least = INFINITY;
    int64_t tiles = winograd_tile_count(kernel), fewest = divide_up(tiles, BLOCK_TILES);
    int64_t most_rows = minimum(MAX_TILE_ROWS, (target->registers - 2 - trial.vectors) / trial.vectors);
    for (trial.parts = 1; trial.parts <= workers; trial.parts += maximum(1, workers - 1)) {
        for (int64_t blocks = fewest; blocks < fewest + workers; blocks++) {
            for (trial.rows = 1; trial.rows <= minimum(most_rows, tiles); trial.rows++) {
                trial.block_rows = minimum(round_up(divide_up(tiles, blocks), trial.rows), tiles);
                double cost = winograd_cost(target, kernel, &trial, workers);
                if (cost >= *least) continue;
                *least = cost;
                best = trial;
            }
        }
    }
    return best;
}

bool tile_winograd(const Conditions *conditions, const Kernel *kernel, Schedule *schedule) {
    const Target *target = conditions->target;
    WinogradSchedule trial = {.vectors = target->lanes == 4 && target->registers == 32 ? 4 : 2, .unroll = 4};
    while (trial.vectors > 1 && kernel_columns(kernel) % (trial.vectors * target->lanes)) trial.vectors /= 2;
    int64_t columns = trial.vectors * target->lanes;
    if (conditions->panels && !conditions->panels->taps_innermost) return false;
    if (kernel->window.float16_sums) return false;
    if (!is_allowed(conditions) || !has_the_shape(target, kernel, columns)) return false;
    trial.chunk = choose_chunk(target, kernel_channels(kernel), columns);

    /* The two forms round differently. So the choice is made as if there were one worker, and the result's bits do not
     * depend on --threads. */
    double cost, direct = (double)kernel_macs(kernel) / (target->lanes * target->pipes);
    best_schedule(target, kernel, trial, 1, &cost);
    Multiplication rival = choose_multiplication(conditions->options, kernel);
    direct /= multiplication_speed(&rival);
    if (rival.storage.bits || cost > 0.85 * direct) return false;
    trial.saving = capped_size(direct - cost);
    if (trial.saving <= conditions->options->winograd_threshold) return false;

    WinogradSchedule best = best_schedule(target, kernel, trial, conditions->workers, &cost);
    int64_t units = divide_up(winograd_tile_count(kernel), best.block_rows) * best.parts;
    *schedule = (Schedule){METHOD_WINOGRAD,
                           .units = units,
                           .slab_units = units,
                           .slab_rows = kernel->result.space.shape[0],
                           .scratch_bytes = winograd_scratch(target, kernel, &best).size * (int64_t)sizeof(float),
                           .winograd = best};
    return true;
}
