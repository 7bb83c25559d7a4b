/* tiling.c - schedule a direct contraction, by trying every tile and many blocks against a model of their cost.
 *
 * A contraction is treated as a matrix product. Its rows are output positions, also called pixels, and its columns are
 * output channels. A tile is a few rows by a few vectors of columns, whose sums stay in registers from the first
 * product to the last. A panel is the weights of one tile's columns. A block is as many rows as have inputs that fit in
 * the cache: it stays there while one panel after another passes over it. */
#include "codegen/schedules/tiling.h"

#include <math.h>

#include "codegen/schedules/block_cost.h"
#include "codegen/schedules/tiling_amx.h"
#include "codegen/schedules/work.h"
#include "codegen/targets/cache.h"
#include "support/integer.h"

enum {
    SHORT_BLOCKS = 32, /* every length of block up to this is tried */
    /* And so are this many ways to cut the axis evenly into blocks near the longest that fit. */
    LONG_BLOCKS = 8,
    /* The most rows for a tile that runs from one line of the image into the next, since each of its rows needs a
     * pointer register. */
    SCATTERED_ROWS = 8,
    LONG_SUM = 128,              /* channels */
    LAST_CACHE_BYTES = 32 << 20, /* about what one core can expect of the cache that it shares */
    SHORTEST_SECTION = 256,      /* steps */
    AMPLE_ROWS = 256,
    MOST_SECTIONS = 16
};

/* On a microcontroller flash is scarce, so a larger tile must earn its code. Each instruction of code is charged this
 * share of the whole model's multiply-adds, which comes to about 1% of the model's time for each kilobyte. */
#define CODE_PRICE 8e-5

typedef struct {
    BlockModel model;
    const CodegenOptions *options;
    int64_t block_bytes;
    int64_t given_block;   /* Conditions.block_rows */
    ContractSchedule best; /* it has no rows until one is found */
    double least;
    double overrun; /* the work of the best schedule's units, if that is too much for a step; else 0 */
} Search;

double imbalance(int64_t units, int64_t workers) {
    return (double)round_up(units, workers) / (double)units;
}

Dtype panel_dtype(const Target *target, const Kernel *kernel, const ContractSchedule *schedule) {
    Dtype stored = kernel_weights_load(kernel)->access.buffer->dtype;
    if (!schedule->repacked) return stored;
    if (!multiplies_plainly(&schedule->multiplication)) return instruction_of(&schedule->multiplication)->weights;
    return target->level1_bytes ? dtype_widened(stored) : stored;
}

int64_t capped_size(double size) {
    return (int64_t)fmin(size, 0x1p48);
}

static bool needs_staging(const Conditions *conditions, const Kernel *kernel, const Multiplication *multiplication) {
    const Term *source = expression_root(&kernel->window.source);
    if (!term_is_plain_load(source) || rounds_source(multiplication) || multiplication->patches) return true;
    if (padded_channels(kernel, multiplication) != kernel_channels(kernel)) return true;
    for (int axis = 0; axis < kernel->window.rank; axis++)
        if (kernel_pads(kernel, axis)) return true;
    Dtype stored = source->access.buffer->dtype;
    bool contiguous = source->access.strides[channel_axis(kernel)] == 1 || kernel_channels(kernel) == 1;
    TileFamily family = instruction_of(multiplication)->family;
    /* Most dot products read whole words, and on bare metal one that is not aligned may trap. */
    bool must_align =
        conditions->target->bare_metal && family != FAMILY_DEPTH && family != FAMILY_BYTES && family != FAMILY_HALVES;
    if (!multiplies_plainly(multiplication))
        return must_align || stored != staged_dtype(kernel, multiplication) || !contiguous;
    if ((multiplication->storage.bits || multiplication->split) && !contiguous) return true;
    if (conditions->thrift == THRIFT_LEAST) return false;
    return dtype_is_narrow(stored) || (!contiguous && conditions->target->level1_bytes);
}

double cut_for_steps(const CodegenOptions *options, const Target *target, const Kernel *kernel,
                     ContractSchedule *schedule) {
    if (!options->step_work) return 0;
    int64_t panels = divide_up(kernel_columns(kernel), schedule->vectors * target->lanes);
    for (;;) {
        double work = block_work(target, kernel, schedule);
        if (!overruns_step(options, work)) return 0;
        if (schedule->parts >= panels) return work;
        int64_t each = divide_up(panels, schedule->parts);
        schedule->parts = divide_up(panels, each - divide_up(each, 8));
    }
}

static void consider(Search *search, ContractSchedule schedule) {
    const Kernel *kernel = search->model.kernel;
    int64_t extent = kernel->window.axes[schedule.block_axis].outputs, inner = inner_pixels(kernel, &schedule);
    double bytes = section_bytes(kernel, &schedule);
    if (schedule.block_rows > extent || schedule.rows > schedule.block_rows * inner) return;
    if (schedule.block_rows * inner > schedule.rows && schedule.block_rows > 1 && bytes > (double)search->block_bytes)
        return;
    if (schedule.rows > SCATTERED_ROWS && crosses_lines(kernel, &schedule)) return;
    double overrun = cut_for_steps(search->options, search->model.target, kernel, &schedule);
    if (search->best.rows && overrun > search->overrun) return;

    double cost = cost_of_blocks(&search->model, &schedule);
    if (search->best.rows && overrun == search->overrun && cost >= search->least) return;
    search->overrun = overrun;
    search->least = cost;
    search->best = schedule;
}

static void consider_blocks(Search *search, ContractSchedule schedule) {
    int64_t extent = search->model.kernel->window.axes[schedule.block_axis].outputs, longest = extent;
    if (search->given_block) {
        schedule.block_rows = search->given_block;
        consider(search, schedule);
        return;
    }
    for (schedule.block_rows = 1; schedule.block_rows <= minimum(SHORT_BLOCKS, extent); schedule.block_rows++)
        consider(search, schedule);
    for (schedule.block_rows = longest; longest > 1; schedule.block_rows = longest = longest * 7 / 8)
        if (section_bytes(search->model.kernel, &schedule) <= (double)search->block_bytes) break;
    int64_t fewest = divide_up(extent, longest);
    for (int64_t blocks = fewest; blocks < fewest + LONG_BLOCKS; blocks++) {
        schedule.block_rows = divide_up(extent, blocks);
        if (schedule.block_rows > SHORT_BLOCKS) consider(search, schedule);
        schedule.block_rows = round_up(schedule.block_rows, schedule.rows);
        if (schedule.block_rows > SHORT_BLOCKS) consider(search, schedule);
    }
}

/* How many bytes of inputs a block may have. Each block fetches all the weights again. That is cheap if they are small
 * enough to stay in the second-level cache, and the block can then be small enough for the first. */
static int64_t block_budget(const Conditions *conditions, const Kernel *kernel) {
    const Target *target = conditions->target;
    if (conditions->thrift == THRIFT_LEAST) return SMALL_BLOCK_BYTES / 8;
    if (conditions->thrift || !target->level2_bytes) return SMALL_BLOCK_BYTES;
    bool small_weights = stays_in_cache(target, buffer_bytes(kernel_weights_load(kernel)->access.buffer));
    /* A dot product of bytes gets through a long sum's weights faster than that cache can deliver them again. */
    small_weights &= dtypes[kernel->window.dtype].is_float || kernel_channels(kernel) < LONG_SUM;
    if (!small_weights) {
        /* A few hundred rows repay fetching the weights. The results of more lie in more pages than the core can map.
         */
        bool is_float_product = dtypes[kernel->window.dtype].is_float && kernel_taps(kernel) == 1;
        int64_t ample = AMPLE_ROWS * kernel_channels(kernel) * (int64_t)sizeof(float);
        return minimum(target->level2_bytes / 2, is_float_product ? ample : INT64_MAX);
    }
    /* A block's results should stay in the cache as well, for the next kernel of a chain. */
    int64_t growth = divide_up(type_elements(&kernel->result.space), type_elements(&kernel->window.source.space));
    int source_bytes = dtypes[expression_root(&kernel->window.source)->dtype].bytes;
    growth *= divide_up(dtypes[kernel_output(kernel)->dtype].bytes, source_bytes);
    return minimum(kernel_taps(kernel) == 1 ? target->level1_bytes / 2 : target->level2_bytes / 8,
                   target->level2_bytes / 8 / growth);
}

/* Blocks are cut along the outermost axis for which a single position, with all of the later axes, fits in the
 * budget. No later axis may have a run-time extent, since a block's rows are consecutive. */
static int64_t choose_block_axis(const Kernel *kernel, const Multiplication *multiplication, int64_t budget) {
    ContractSchedule line = {.block_rows = 1, .multiplication = *multiplication};
    for (int axis = 0; axis < kernel->window.rank; axis++)
        if (type_extent(&kernel->result.space, axis)) line.block_axis = axis;
    while (line.block_axis < kernel->window.rank - 1 && block_bytes(kernel, &line) > (double)budget) line.block_axis++;
    return line.block_axis;
}

int64_t block_axis_for_steps(const Conditions *conditions, const Kernel *kernel, ContractSchedule line) {
    line.block_rows = line.vectors = line.parts = 1;
    while (line.block_axis < kernel->window.rank - 1 &&
           overruns_step(conditions->options, block_work(conditions->target, kernel, &line)))
        line.block_axis++;
    return line.block_axis;
}

/* The distance in memory between the inputs of two neighbouring rows of a tile. */
static int64_t row_bytes(const Kernel *kernel, const ContractSchedule *schedule) {
    int last = kernel->window.rank - 1;
    const Access *source = &expression_root(&kernel->window.source)->access;
    int64_t bytes =
        schedule->staged ? staged_bytes(kernel, schedule) : source->strides[last] * dtypes[source->buffer->dtype].bytes;
    return bytes * kernel->window.axes[last].stride;
}

static InnerLoop inner_loop(const Target *target, const Kernel *kernel, const ContractSchedule *schedule) {
    const Multiplication *multiplication = &schedule->multiplication;
    Dtype panels = panel_dtype(target, kernel, schedule);
    Dtype taken = multiplies_plainly(multiplication) ? dtype_widened(panels) : instruction_of(multiplication)->weights;
    if (multiplies_plainly(multiplication) && dtypes[kernel->window.dtype].is_float) taken = DTYPE_FLOAT32;
    const Term *source = expression_root(&kernel->window.source);
    return (InnerLoop){target, kernel, *multiplication, .narrow_weights = panels != taken,
                       .narrow_source =
                           !schedule->staged && source->access.buffer->dtype != staged_dtype(kernel, multiplication)};
}

/* Sections are for plain sums of floats, over weights that are large beside the cache. */
static bool may_have_sections(const Conditions *conditions, const Kernel *kernel,
                              const Multiplication *multiplication) {
    const Target *target = conditions->target;
    if (!target->level2_bytes || conditions->thrift || conditions->block_rows || conditions->options->step_work)
        return false;
    return kernel->window.dtype == DTYPE_FLOAT32 && !kernel->window.float16_sums && !multiplication->storage.bits &&
           !column_header_elements(multiplication) && constant_weight_bytes(kernel) > target->level2_bytes / 2 &&
           !type_extent(&kernel->window.source.space, channel_axis(kernel));
}

/* The steps of the outermost axis that is summed, which the sections must divide. */
static int64_t outermost_steps(const Kernel *kernel, const ContractSchedule *schedule) {
    for (int axis = 0; axis < kernel->window.rank && !schedule->multiplication.patches; axis++)
        if (kernel->window.axes[axis].taps > 1) return kernel->window.axes[axis].taps;
    return summed_steps(kernel, schedule);
}

static void consider_sections(Search *search, ContractSchedule schedule) {
    int64_t steps = outermost_steps(search->model.kernel, &schedule),
            all = summed_steps(search->model.kernel, &schedule);
    int64_t most = search->model.may_have_sections ? clamp(all / SHORTEST_SECTION, 1, MOST_SECTIONS) : 1;
    for (schedule.sections = 1; schedule.sections <= most; schedule.sections++)
        if (steps % schedule.sections == 0) consider_blocks(search, schedule);
}

static Search search_schedules(const Conditions *conditions, const Kernel *kernel, Multiplication multiplication) {
    const Target *target = conditions->target;
    const PanelShape *panels = conditions->panels;
    ContractSchedule trial = {.multiplication = multiplication, .repacked = needs_repacking(target, kernel)};
    trial.cold =
        target->level2_bytes && constant_weight_bytes(kernel) && conditions->model_weight_bytes > target->level2_bytes;
    trial.in_memory = trial.cold && conditions->model_weight_bytes > LAST_CACHE_BYTES;
    trial.staged = needs_staging(conditions, kernel, &trial.multiplication);
    InnerLoop loop = inner_loop(target, kernel, &trial);
    Search search = {
        {target, kernel, conditions->workers, .saves_memory = conditions->thrift || !target->level2_bytes}};
    search.options = conditions->options;
    search.model.may_have_sections = may_have_sections(conditions, kernel, &multiplication);
    search.given_block = conditions->block_rows;
    search.block_bytes = search.given_block ? INT64_MAX : block_budget(conditions, kernel);
    search.model.code_price = CODE_PRICE * (double)conditions->model_macs / target->lanes;
    search.model.memory_price = 0.1;
    if (multiplication_walks(&trial.multiplication)) {
        search.model.code_price /= 4; /* its multiply-adds take a quarter of the instructions */
        if (!conditions->thrift) search.model.memory_price = 0.04;
    }
    if (conditions->thrift >= THRIFT_CHAINS && !dtypes[kernel->window.dtype].is_float)
        search.model.line_bytes = SMALL_BLOCK_BYTES / (conditions->thrift == THRIFT_LEAST ? 32 : 8);
    search.model.row_bytes = row_bytes(kernel, &trial);
    trial.block_axis = choose_block_axis(kernel, &trial.multiplication, search.block_bytes);
    trial.block_axis = block_axis_for_steps(conditions, kernel, trial);

    int64_t most_vectors = minimum(MAX_TILE_VECTORS, divide_up(kernel_columns(kernel), target->lanes));
    for (int rows = 1; rows <= MAX_TILE_ROWS; rows++)
        for (int vectors = 1; vectors <= most_vectors; vectors++)
            search.model.step_costs[rows][vectors] = step_cost(&loop, rows, vectors);
    int64_t unroll = most_unrolled_steps(&loop);
    if (type_extent(&kernel->window.source.space, channel_axis(kernel))) unroll = 1;
    /* There may be only one block at run time, so the threads share its columns. */
    bool may_be_short = type_extent(&kernel->result.space, (int)trial.block_axis) && kernel_groups(kernel) == 1;
    for (trial.unroll = target->bare_metal ? 1 : unroll; trial.unroll <= unroll; trial.unroll *= 2)
        for (trial.parts = may_be_short ? search.model.workers : 1; trial.parts <= search.model.workers;
             trial.parts += maximum(1, search.model.workers - 1))
            for (trial.vectors = 1; trial.vectors <= most_vectors; trial.vectors++)
                for (trial.rows = 1; trial.rows <= MAX_TILE_ROWS; trial.rows++)
                    if ((!panels || trial.vectors == panels->vectors) &&
                        fits_registers(&loop, trial.rows, trial.vectors))
                        consider_sections(&search, trial);
    return search;
}

Schedule schedule_in_blocks(const Kernel *kernel, const ContractSchedule *contract, int64_t units) {
    Schedule schedule = {METHOD_CONTRACT, .units = units, .contract = *contract};
    schedule.slab_rows = contract->block_axis == 0 ? contract->block_rows : 1;
    schedule.slab_units = units / divide_up(kernel->result.space.shape[0], schedule.slab_rows);
    return schedule;
}

static double find_schedule(const Conditions *conditions, const Kernel *kernel, Schedule *schedule) {
    /* Float16 sums can read plain panels, and plain multiply-adds could only imitate them. */
    bool is_given = conditions->panels && !sums_halves(conditions->target, kernel);
    Multiplication multiplication =
        is_given ? conditions->panels->multiplication : choose_multiplication(conditions->options, kernel);
    if (multiplies_on_amx(&multiplication)) return tile_on_amx(conditions, kernel, &multiplication, schedule);
    Search search = search_schedules(conditions, kernel, multiplication);
    if (!search.best.rows) return INFINITY;
    *schedule = schedule_in_blocks(kernel, &search.best, block_units(kernel, &search.best));
    if (search.best.staged) schedule->scratch_bytes = capped_size(block_bytes(kernel, &search.best));
    if (search.best.sections > 1) {
        schedule->contract.waiting_offset = round_up(schedule->scratch_bytes, conditions->target->alignment);
        schedule->scratch_bytes =
            schedule->contract.waiting_offset + waiting_bytes(conditions->target, kernel, &search.best);
    }
    return search.least;
}

double contraction_cost(const Conditions *conditions, const Kernel *kernel) {
    return find_schedule(conditions, kernel, &(Schedule){0});
}

Schedule tile_contraction(const Conditions *conditions, const Kernel *kernel) {
    Schedule schedule = {0};
    find_schedule(conditions, kernel, &schedule);
    return schedule;
}
