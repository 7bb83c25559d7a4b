/* tiling.c - schedule a direct contraction, by trying every tile and many blocks against a model of their cost.
 *
 * A contraction is treated as a matrix product. Its rows are output positions, also called pixels, and its columns are
 * output channels. A tile is a few rows by a few vectors of columns, whose sums stay in registers from the first
 * product to the last. A panel is the weights of one tile's columns. A block is as many rows as have inputs that fit in
 * the cache: it stays there while one panel after another passes over it. */
#include "codegen/schedules/tiling.h"

#include <math.h>

#include "codegen/schedules/tile_cost.h"
#include "codegen/schedules/tiling_amx.h"
#include "codegen/schedules/work.h"
#include "support/integer.h"

enum {
    SMALL_BLOCK_BYTES = 8192, /* where there is no cache, or memory is short */
    SHORT_BLOCKS = 32,        /* every length of block up to this is tried */
    /* And so are this many ways to cut the axis evenly into blocks near the longest that fit. */
    LONG_BLOCKS = 8,
    /* The most rows for a tile that runs from one line of the image into the next, since each of its rows needs a
     * pointer register. */
    SCATTERED_ROWS = 8,
    LONG_SUM = 128,              /* channels */
    POSITIONS_PER_SINGLE = 16,   /* of a run-time extent, those that come in long calls for each that comes alone */
    LAST_CACHE_BYTES = 32 << 20, /* about what one core can expect of the cache that it shares */
    LOOP_INSTRUCTIONS = 4,
    PANEL_INSTRUCTIONS = 24,
    SHORTEST_SECTION = 256, /* steps */
    MOST_SECTIONS = 16,
    CACHE_WAY = 4096, /* addresses that are a multiple of this apart compete for one set of the first-level cache */
    ROWS_IN_A_SET = 7 /* such a set has at least eight lines, and the weights need one */
};

/* On a microcontroller flash is scarce, so a larger tile must earn its code. Each instruction of code is charged this
 * share of the whole model's multiply-adds, which comes to about 1% of the model's time for each kilobyte. */
#define CODE_PRICE 8e-5

/* Past this share of the second-level cache some of its sets overflow, since pages lie anywhere in memory. For each
 * further whole cache of data, the tiles lose the second share of their time. */
#define USABLE_CACHE 0.75
#define CROWDING_LOSS 0.4

typedef struct {
    const Target *target;
    const Kernel *kernel;
    InnerLoop loop;
    int workers;
    bool saves_memory, may_have_sections;
    int64_t block_bytes, row_bytes;
    int64_t given_block; /* Conditions.block_rows */
    /* In a chain, a block's results lengthen a line buffer. So many bytes of them cost a tenth of the time; or 0. */
    int64_t line_bytes;
    double code_price; /* what one instruction of code is charged, in instructions run */
    double step_costs[MAX_TILE_ROWS + 1][MAX_TILE_VECTORS + 1]; /* by rows and vectors; each is needed many times */
    double memory_price; /* the share of its time that a kernel gives up to save a whole small block */
    ContractSchedule best;
    int64_t best_units;
    double least;
    const CodegenOptions *options;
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

/* Of one position in staged inputs. */
static int64_t staged_bytes(const Kernel *kernel, const ContractSchedule *schedule) {
    return padded_channels(kernel, &schedule->multiplication) *
           dtypes[staged_dtype(kernel, &schedule->multiplication)].bytes;
}

int64_t capped_size(double size) {
    return (int64_t)fmin(size, 0x1p48);
}

static int64_t inner_pixels(const Kernel *kernel, const ContractSchedule *schedule) {
    int later = (int)schedule->block_axis + 1;
    return product(kernel->result.space.shape + later, kernel->window.rank - later);
}

/* The patches follow the staged inputs, on a whole piece, and the copy of the last may run over by another. */
static double patch_bytes(const Kernel *kernel, const ContractSchedule *schedule) {
    enum { TWO_PIECES = 32 };
    const Multiplication *multiplication = &schedule->multiplication;
    int64_t each = summed_channels(kernel, multiplication) * dtypes[staged_dtype(kernel, multiplication)].bytes;
    return (double)(schedule->block_rows * inner_pixels(kernel, schedule)) * (double)each + TWO_PIECES;
}

static double block_bytes(const Kernel *kernel, const ContractSchedule *schedule) {
    double bytes = (double)staged_bytes(kernel, schedule);
    for (int axis = 0; axis < kernel->window.rank; axis++) bytes *= (double)block_reach(kernel, schedule, axis);
    return schedule->multiplication.patches ? bytes + patch_bytes(kernel, schedule) : bytes;
}

/* Of the inputs that are in use at one time. Sections of taps read much the same inputs, and staging takes them all. */
static double section_bytes(const Kernel *kernel, const ContractSchedule *schedule) {
    bool is_cut = kernel_taps(kernel) == 1 && !schedule->staged;
    return block_bytes(kernel, schedule) / (double)(is_cut ? schedule->sections : 1);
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

static bool crosses_lines(const Kernel *kernel, const ContractSchedule *schedule) {
    int last = kernel->window.rank - 1;
    if (schedule->multiplication.patches || tile_line(kernel, schedule)) return false;
    return schedule->block_axis < last && kernel->window.axes[last].outputs % schedule->rows != 0;
}

/* Whether a tile's rows would evict each other from the first-level cache. They do if too many fall in one set, as all
 * do when rows are 1024 floats long. */
static bool overfills_a_set(const Search *search, int64_t rows) {
    int64_t apart = search->row_bytes & -search->row_bytes;
    return search->target->level1_bytes && divide_up(rows * minimum(apart, CACHE_WAY), CACHE_WAY) > ROWS_IN_A_SET;
}

static int64_t summed_steps(const Kernel *kernel, const ContractSchedule *schedule) {
    return summed_channels(kernel, &schedule->multiplication) / step_channels(&schedule->multiplication);
}

/* A tile that walks may be unrolled so far that it matters how the steps divide. */
static double unrolled_steps(const Kernel *kernel, const ContractSchedule *schedule) {
    if (!multiplication_walks(&schedule->multiplication)) return (double)schedule->unroll;
    return (double)largest_divisor(summed_steps(kernel, schedule), schedule->unroll);
}

static double tile_cost(const Search *search, const ContractSchedule *schedule, int64_t rows, int64_t vectors) {
    if (!rows || !vectors) return 0;
    const Kernel *kernel = search->kernel;
    int64_t steps = summed_steps(kernel, schedule);
    double step = search->step_costs[rows][vectors], overhead = 16;
    if (counts_instructions(search->target)) step += LOOP_INSTRUCTIONS / unrolled_steps(kernel, schedule);
    /* Without a loop, the first step needs no zeros to add to. */
    if (multiplication_walks(&schedule->multiplication) && steps > schedule->unroll)
        overhead += (double)(rows * vectors * search->target->lanes + LOOP_INSTRUCTIONS);
    if (crosses_lines(kernel, schedule)) {
        overhead += 8 * (double)rows;
        step += counts_instructions(search->target) ? (double)rows : 0;
    }
    return (double)steps * step * (overfills_a_set(search, rows) ? 1.5 : 1) + overhead;
}

static double block_cost(const Search *search, const ContractSchedule *schedule, int64_t pixels) {
    int64_t line = tile_line(search->kernel, schedule);
    if (line && pixels > line) return (double)divide_up(pixels, line) * block_cost(search, schedule, line);
    int64_t vectors = divide_up(kernel_columns(search->kernel), search->target->lanes);
    int64_t heights[] = {schedule->rows, pixels % schedule->rows}, tiles[] = {pixels / schedule->rows, 1};
    int64_t widths[] = {schedule->vectors, vectors % schedule->vectors}, panels[] = {vectors / schedule->vectors, 1};
    double cost = 0;
    for (int i = 0; i < 2; i++)
        for (int j = 0; j < 2; j++)
            cost += (double)(tiles[i] * panels[j]) * tile_cost(search, schedule, heights[i], widths[j]);
    /* A tile that walks is so quick that finding each panel, and its bias and scales, counts. */
    return multiplication_walks(&schedule->multiplication) ? cost + PANEL_INSTRUCTIONS * (double)panels[0] : cost;
}

/* What a block pays besides its tiles: finding its place, staging its inputs and fetching the weights again. */
static double block_overhead(const Search *search, const ContractSchedule *schedule) {
    const Target *target = search->target;
    double staged_vectors = schedule->staged ? block_bytes(search->kernel, schedule) / (4.0 * target->lanes) : 0;
    double cost = (double)schedule->parts * (40 + staged_vectors * (counts_instructions(target) ? 5 : 1.5));
    double weight_bytes = (double)buffer_bytes(kernel_weights_load(search->kernel)->access.buffer);
    if (target->level2_bytes && weight_bytes > (double)target->level2_bytes / 2) cost += weight_bytes / 16;
    cost += (double)((schedule->sections - 1) * waiting_bytes(target, search->kernel, schedule)) / 8;
    return cost;
}

/* How much slower the tiles run because the second-level cache cannot hold the inputs, a panel and the next panel. */
static double crowding(const Search *search, const ContractSchedule *schedule, int64_t pixels) {
    const Target *target = search->target;
    if (!search->may_have_sections || pixels <= schedule->rows) return 1;
    double weights = (double)buffer_bytes(kernel_weights_load(search->kernel)->access.buffer);
    double panel = weights * (double)(schedule->vectors * target->lanes) /
                   (double)(kernel_groups(search->kernel) * kernel_columns(search->kernel) * schedule->sections);
    double fullness = (section_bytes(search->kernel, schedule) + 2 * panel) / (double)target->level2_bytes;
    return 1 + CROWDING_LOSS * fmin(fmax(fullness - USABLE_CACHE, 0), 1);
}

static double tile_instructions(const Search *search, const ContractSchedule *schedule, int64_t rows, int64_t vectors) {
    const Expression *result = &search->kernel->result;
    int finish = 2 * result->count + (kernel_output(search->kernel)->dtype == DTYPE_BFLOAT16 ? 8 : 0);
    if (!rows || !vectors) return 0;
    const Multiplication *multiplication = &schedule->multiplication;
    double steps = unrolled_steps(search->kernel, schedule);
    if (search->target->bare_metal && multiplication->storage.bits) /* a block is a loop of its own */
        steps = (double)(pieces_per_pass(search->target, multiplication) * piece_channels(multiplication)) /
                (double)multiplication->storage.block;
    return steps * search->step_costs[rows][vectors] + (double)(rows * vectors * finish);
}

/* The size of the kernel's code. Besides the full tile there are shorter ones for the rows and the columns that are
 * left over, and each of those is another copy of the code. */
static double code_instructions(const Search *search, const ContractSchedule *schedule, int64_t pixels,
                                int64_t last_pixels) {
    if (tile_line(search->kernel, schedule)) pixels = last_pixels = tile_line(search->kernel, schedule);
    int64_t tail = pixels % schedule->rows, last_tail = last_pixels % schedule->rows;
    int64_t heights[] = {schedule->rows, tail, last_tail == tail ? 0 : last_tail};
    int64_t lanes = search->target->lanes, rest = kernel_columns(search->kernel) % (schedule->vectors * lanes);
    double instructions = 0;
    for (int i = 0; i < COUNT(heights); i++)
        instructions += tile_instructions(search, schedule, heights[i], schedule->vectors) +
                        tile_instructions(search, schedule, heights[i], divide_up(rest, lanes));
    return instructions;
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
    const Kernel *kernel = search->kernel;
    int64_t extent = kernel->window.axes[schedule.block_axis].outputs, inner = inner_pixels(kernel, &schedule);
    double bytes = section_bytes(kernel, &schedule);
    if (schedule.block_rows > extent || schedule.rows > schedule.block_rows * inner) return;
    if (schedule.block_rows * inner > schedule.rows && schedule.block_rows > 1 && bytes > (double)search->block_bytes)
        return;
    if (schedule.rows > SCATTERED_ROWS && crosses_lines(kernel, &schedule)) return;
    double overrun = cut_for_steps(search->options, search->target, kernel, &schedule);
    if (search->best_units && overrun > search->overrun) return;

    int64_t blocks = divide_up(extent, schedule.block_rows), last_rows = extent - (blocks - 1) * schedule.block_rows;
    int64_t repeats = product(kernel->result.space.shape, (int)schedule.block_axis) * kernel_groups(kernel);
    int64_t units = repeats * blocks * schedule.parts;
    double cost = (double)(blocks - 1) * block_cost(search, &schedule, schedule.block_rows * inner) +
                  block_cost(search, &schedule, last_rows * inner) + (double)blocks * block_overhead(search, &schedule);
    cost *= crowding(search, &schedule, schedule.block_rows * inner);
    if (search->workers > 1) {
        int64_t panels = divide_up(kernel_columns(kernel), schedule.vectors * search->target->lanes);
        cost *= imbalance(units, search->workers) * imbalance(panels, schedule.parts) *
                (double)(blocks * schedule.block_rows) / (double)extent;
    }
    double code = code_instructions(search, &schedule, schedule.block_rows * inner, last_rows * inner);
    cost *= (double)repeats;
    cost = search->target->bare_metal ? cost + code * search->code_price : cost * (1 + 2e-6 * code);
    if (type_extent(&kernel->result.space, (int)schedule.block_axis)) /* some calls have a single position */
        cost += (double)(repeats * extent) / POSITIONS_PER_SINGLE * block_cost(search, &schedule, inner);
    if (search->saves_memory) cost *= 1 + search->memory_price * fmin(bytes / SMALL_BLOCK_BYTES, 1);
    if (search->line_bytes) {
        int64_t stored = kernel_columns(kernel) * dtypes[kernel_output(kernel)->dtype].bytes;
        cost *= 1 + 0.1 * (double)(schedule.block_rows * inner * stored) / (double)search->line_bytes;
    }
    if (search->best_units && overrun == search->overrun && cost >= search->least) return;
    search->overrun = overrun;
    search->least = cost;
    search->best = schedule;
    search->best_units = units;
}

static void consider_blocks(Search *search, ContractSchedule schedule) {
    int64_t extent = search->kernel->window.axes[schedule.block_axis].outputs, longest = extent;
    if (search->given_block) {
        schedule.block_rows = search->given_block;
        consider(search, schedule);
        return;
    }
    for (schedule.block_rows = 1; schedule.block_rows <= minimum(SHORT_BLOCKS, extent); schedule.block_rows++)
        consider(search, schedule);
    for (schedule.block_rows = longest; longest > 1; schedule.block_rows = longest = longest * 7 / 8)
        if (section_bytes(search->kernel, &schedule) <= (double)search->block_bytes) break;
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
    bool small_weights = buffer_bytes(kernel_weights_load(kernel)->access.buffer) <= target->level2_bytes / 4;
    /* A dot product of bytes gets through a long sum's weights faster than that cache can deliver them again. */
    small_weights &= dtypes[kernel->window.dtype].is_float || kernel_channels(kernel) < LONG_SUM;
    if (!small_weights) return target->level2_bytes / 2;
    /* A block's results should stay in the cache as well, for the next kernel of a chain. */
    int64_t growth = divide_up(type_elements(&kernel->result.space), type_elements(&kernel->window.source.space));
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
    int64_t steps = outermost_steps(search->kernel, &schedule), all = summed_steps(search->kernel, &schedule);
    int64_t most = search->may_have_sections ? clamp(all / SHORTEST_SECTION, 1, MOST_SECTIONS) : 1;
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
    Search search = {target, kernel, inner_loop(target, kernel, &trial), conditions->workers,
                     .saves_memory = conditions->thrift || !target->level2_bytes};
    search.options = conditions->options;
    search.may_have_sections = may_have_sections(conditions, kernel, &multiplication);
    search.given_block = conditions->block_rows;
    search.block_bytes = search.given_block ? INT64_MAX : block_budget(conditions, kernel);
    search.code_price = CODE_PRICE * (double)conditions->model_macs / target->lanes;
    search.memory_price = 0.1;
    if (multiplication_walks(&trial.multiplication)) {
        search.code_price /= 4; /* its multiply-adds take a quarter of the instructions */
        if (!conditions->thrift) search.memory_price = 0.04;
    }
    if (conditions->thrift >= THRIFT_CHAINS && !dtypes[kernel->window.dtype].is_float)
        search.line_bytes = SMALL_BLOCK_BYTES / (conditions->thrift == THRIFT_LEAST ? 32 : 8);
    search.row_bytes = row_bytes(kernel, &trial);
    trial.block_axis = choose_block_axis(kernel, &trial.multiplication, search.block_bytes);
    trial.block_axis = block_axis_for_steps(conditions, kernel, trial);

    int64_t most_vectors = minimum(MAX_TILE_VECTORS, divide_up(kernel_columns(kernel), target->lanes));
    for (int rows = 1; rows <= MAX_TILE_ROWS; rows++)
        for (int vectors = 1; vectors <= most_vectors; vectors++)
            search.step_costs[rows][vectors] = step_cost(&search.loop, rows, vectors);
    int64_t unroll = most_unrolled_steps(&search.loop);
    if (type_extent(&kernel->window.source.space, channel_axis(kernel))) unroll = 1;
    /* There may be only one block at run time, so the threads share its columns. */
    bool may_be_short = type_extent(&kernel->result.space, (int)trial.block_axis) && kernel_groups(kernel) == 1;
    for (trial.unroll = target->bare_metal ? 1 : unroll; trial.unroll <= unroll; trial.unroll *= 2)
        for (trial.parts = may_be_short ? search.workers : 1; trial.parts <= search.workers;
             trial.parts += maximum(1, search.workers - 1))
            for (trial.vectors = 1; trial.vectors <= most_vectors; trial.vectors++)
                for (trial.rows = 1; trial.rows <= MAX_TILE_ROWS; trial.rows++)
                    if ((!panels || trial.vectors == panels->vectors) &&
                        fits_registers(&search.loop, trial.rows, trial.vectors))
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
    Multiplication multiplication =
        conditions->panels ? conditions->panels->multiplication : choose_multiplication(conditions->options, kernel);
    if (multiplies_on_amx(&multiplication)) return tile_on_amx(conditions, kernel, &multiplication, schedule);
    Search search = search_schedules(conditions, kernel, multiplication);
    if (!search.best_units) return INFINITY;
    *schedule = schedule_in_blocks(kernel, &search.best, search.best_units);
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
