/* tiling_amx.c - schedule a contraction on AMX, by trying many blocks against a model of their cost.
 *
 * A tile is two strips of up to 16 rows by two vectors of columns. Its four registers of sums leave two for the strips
 * and two for the weights, so a step of the sum makes four products from four loads, which is the fewest loads for each
 * product that eight registers allow. The unit is so fast that three other things decide the time: whether the loads
 * come from the first-level cache, how soon the weights arrive from beyond the second, and the vector instructions that
 * finish the sums. emitters/contract_amx.c overlaps the last two with the products. */
#include "codegen/schedules/tiling_amx.h"

#include <math.h>

#include "codegen/schedules/amx_rows.h"
#include "codegen/targets/cache.h"
#include "support/integer.h"

/* In cycles, from the chapter on AMX in Intel's optimization manual. */
enum { PRODUCT = 16, PRODUCT_LATENCY = 52, LOAD = 8, STORE = 16, CONFIGURE = 204 };

/* Bytes in a cycle. The second-level cache peaks at 48, which strided loads do not reach. */
enum { LEVEL2_RATE = 36 };

enum {
    SHORT_BLOCKS = 32, /* every length of block up to this is tried */
    LONG_BLOCKS = 8,   /* and so many ways to cut the axis evenly */
    THRIFTY_ROWS = 4
};

/* The model leaves out the unit's time to wake, so a near tie goes to the vectors. */
#define MARGIN 0.8

typedef struct {
    const Conditions *conditions;
    const Kernel *kernel;
    int64_t vectors, panels, steps;   /* of all the columns, and of the whole sum */
    double panel_bytes, weight_bytes; /* of one group */
    int64_t budget;                   /* for the bytes of a block's inputs */
    ContractSchedule best;
    int64_t best_units;
    double least;
    double overrun; /* see cut_for_steps */
} Search;

/* Two kinds of work that run side by side never do so wholly. */
static double overlapped(double a, double b) {
    return fmax(a, b) + fmin(a, b) / 4;
}

/* Of the vector instructions that finish one vector of sums and store it. */
static double finishing_cycles(const Kernel *kernel) {
    return 1 + kernel->result.count / 2.0;
}

static double staging_cycles(const Kernel *kernel, const ContractSchedule *schedule) {
    const Multiplication *multiplication = &schedule->multiplication;
    bool fills = padded_channels(kernel, multiplication) != kernel_channels(kernel);
    return (double)amx_block_bytes(kernel, schedule) / AMX_ROW_BYTES * (fills ? 4 : 3);
}

/* What a tile reads of the inputs. The taps along a line mostly read the same bytes again. */
static double tile_input_bytes(const Search *search, const ContractSchedule *schedule) {
    const WindowAxis *line = &search->kernel->window.axes[search->kernel->window.rank - 1];
    double bytes = (double)(AMX_STRIPS * schedule->rows * search->steps * schedule->multiplication.amx.words * 4);
    return line->dilation == 1 ? bytes * (double)minimum(line->stride, line->taps) / (double)line->taps : bytes;
}

/* The operand of the outer loop stays in the first-level cache if it fits, and the other then streams past it. That
 * halves the traffic, which the second-level cache could not otherwise keep up with. Returns the bytes that a tile
 * still takes from there. */
static double choose_streaming(const Search *search, ContractSchedule *schedule) {
    double room = (double)search->conditions->target->level1_bytes * 2 / 3;
    double inputs = tile_input_bytes(search, schedule), block = (double)amx_block_bytes(search->kernel, schedule);
    bool rows_first = schedule->amx.rows_first, rereads = kernel_taps(search->kernel) > 1;
    bool keeps_inputs = (rows_first ? inputs : block) <= room;
    double weights = rows_first ? search->weight_bytes : search->panel_bytes;
    bool keeps_weights = weights + (keeps_inputs ? (rows_first ? inputs : block) : 0) <= room;
    schedule->amx.streams_weights = !keeps_weights && (keeps_inputs || rereads);
    schedule->amx.streams_inputs = keeps_weights && !keeps_inputs && !rereads;
    return (keeps_inputs ? inputs / (double)search->panels : inputs) + (keeps_weights ? 0 : search->panel_bytes);
}

/* A step takes as long as the slowest of its products, the latency of one, and its loads. A row that is not aligned
 * lies in two lines of the cache. */
static double tile_cycles(const Search *search, const ContractSchedule *schedule, const AmxRows *rows, int64_t strips,
                          double level2_bytes) {
    int64_t row_bytes = rows->input_bytes[search->kernel->window.rank - 1], words = schedule->multiplication.amx.words;
    bool is_aligned = row_bytes % AMX_ROW_BYTES == 0 && (search->steps == 1 || AMX_ROW_BYTES % (4 * words) == 0);
    int64_t products = strips * schedule->vectors, loads = strips * (is_aligned ? 1 : 2) + schedule->vectors;
    int64_t step = maximum(maximum(PRODUCT * products, PRODUCT_LATENCY), LOAD * loads);
    double multiplying = fmax((double)(search->steps * step), level2_bytes / LEVEL2_RATE) + (double)(STORE * products);
    double finishing = (double)(products * schedule->rows) * finishing_cycles(search->kernel);
    return overlapped(multiplying, finishing);
}

/* Nothing overlaps the finishing of a block's last tile. Weights that are far away are fetched while the tiles run. */
static double block_cycles(const Search *search, const ContractSchedule *schedule, const AmxRows *rows,
                           int64_t positions, double level2_bytes, bool fetches_weights) {
    int64_t strips = divide_up(amx_row_count(schedule, rows, positions), schedule->rows), pairs = strips / AMX_STRIPS;
    double panel = (double)pairs * tile_cycles(search, schedule, rows, AMX_STRIPS, level2_bytes) +
                   (double)(strips % AMX_STRIPS) * tile_cycles(search, schedule, rows, 1, level2_bytes);
    double cycles =
        overlapped(panel * (double)search->panels, fetches_weights ? search->weight_bytes / FAR_BYTES_A_CYCLE : 0);
    double last = 2 * PRODUCT_LATENCY + (double)(schedule->vectors * schedule->rows) * finishing_cycles(search->kernel);
    return cycles +
           (double)schedule->parts * (last + (schedule->staged ? staging_cycles(search->kernel, schedule) : 0));
}

/* The first block fetches cold weights, and each later one does so again if they are too many to stay near. */
static double all_blocks_cycles(const Search *search, ContractSchedule *schedule, const AmxRows *rows, int64_t blocks,
                                int64_t last) {
    double level2_bytes = choose_streaming(search, schedule);
    bool are_many = search->weight_bytes > (double)search->conditions->target->level2_bytes / 2;
    double cycles =
        block_cycles(search, schedule, rows, schedule->block_rows, level2_bytes, are_many || schedule->cold);
    if (blocks == 1) return cycles;
    return cycles +
           (double)(blocks - 2) * block_cycles(search, schedule, rows, schedule->block_rows, level2_bytes, are_many) +
           block_cycles(search, schedule, rows, last, level2_bytes, are_many);
}

static int64_t most_strip_rows(const Search *search) {
    return search->conditions->thrift == THRIFT_LEAST ? THRIFTY_ROWS : AMX_ROWS;
}

/* A run is cut into strips of one length. Unless it is staged, no strip may be longer than the last block either. */
static bool choose_strips(const Search *search, ContractSchedule *schedule, AmxRows *rows, int64_t last_positions) {
    schedule->rows = 1;
    if (!amx_lay_out_rows(search->kernel, schedule, rows)) return false;
    int64_t most = most_strip_rows(search);
    if (!schedule->staged && schedule->amx.run_axis == schedule->block_axis)
        most = minimum(most, amx_row_count(schedule, rows, last_positions));
    schedule->rows = divide_up(rows->run_rows, divide_up(rows->run_rows, most));
    return amx_lay_out_rows(search->kernel, schedule, rows);
}

static void consider(Search *search, ContractSchedule schedule) {
    const Kernel *kernel = search->kernel;
    int64_t extent = kernel->window.axes[schedule.block_axis].outputs, workers = search->conditions->workers;
    int64_t blocks = divide_up(extent, schedule.block_rows), last = extent - (blocks - 1) * schedule.block_rows;
    AmxRows rows;
    if (!choose_strips(search, &schedule, &rows, last)) return;
    double overrun = cut_for_steps(search->conditions->options, search->conditions->target, kernel, &schedule);
    double cycles = all_blocks_cycles(search, &schedule, &rows, blocks, last);
    int64_t repeats = product(kernel->result.space.shape, (int)schedule.block_axis) * kernel_groups(kernel);
    int64_t units = repeats * blocks * schedule.parts;
    if (workers > 1)
        cycles *= imbalance(units, workers) * imbalance(search->panels, schedule.parts) *
                  (double)(blocks * schedule.block_rows) / (double)extent;
    cycles = CONFIGURE + cycles * (double)repeats;
    if (search->best_units && (overrun == search->overrun ? cycles >= search->least : overrun > search->overrun))
        return;
    search->overrun = overrun;
    search->least = cycles;
    search->best = schedule;
    search->best_units = units;
}

static void consider_runs(Search *search, ContractSchedule schedule, int64_t block_rows) {
    schedule.block_rows = block_rows;
    for (schedule.amx.run_axis = schedule.block_axis; schedule.amx.run_axis < search->kernel->window.rank;
         schedule.amx.run_axis++)
        consider(search, schedule);
}

static void consider_blocks(Search *search, ContractSchedule schedule) {
    int64_t extent = search->kernel->window.axes[schedule.block_axis].outputs;
    if (search->conditions->block_rows) {
        consider_runs(search, schedule, search->conditions->block_rows);
        return;
    }
    for (schedule.block_rows = extent; schedule.block_rows > 1; schedule.block_rows = schedule.block_rows * 7 / 8)
        if (amx_block_bytes(search->kernel, &schedule) <= search->budget) break;
    /* Whatever the budget, a block has the rows of one tile, or each weight would be loaded for only a few products. */
    int64_t inner = inner_pixels(search->kernel, &schedule);
    int64_t longest = clamp(divide_up(AMX_STRIPS * most_strip_rows(search), inner), schedule.block_rows, extent);
    int64_t fewest = divide_up(extent, longest);
    for (int64_t blocks = fewest; blocks < fewest + LONG_BLOCKS; blocks++) {
        int64_t even = divide_up(extent, blocks), whole = round_up(even, AMX_STRIPS * (int64_t)AMX_ROWS);
        if (even > SHORT_BLOCKS) consider_runs(search, schedule, even);
        if (whole <= longest) consider_runs(search, schedule, whole);
    }
    for (int64_t length = minimum(SHORT_BLOCKS, longest); length > 0; length--) consider_runs(search, schedule, length);
}

/* As in tiling.c, it is the outermost axis of which one position fits, with no run-time extent after it. */
static void choose_block_axis(const Search *search, ContractSchedule *schedule) {
    const Kernel *kernel = search->kernel;
    schedule->block_rows = 1;
    for (int axis = 0; axis < kernel->window.rank; axis++)
        if (type_extent(&kernel->result.space, axis)) schedule->block_axis = axis;
    while (schedule->block_axis < kernel->window.rank - 1 && !search->conditions->block_rows &&
           amx_block_bytes(kernel, schedule) > search->budget)
        schedule->block_axis++;
    if (!search->conditions->block_rows)
        schedule->block_axis = block_axis_for_steps(search->conditions, kernel, *schedule);
}

static bool must_stage(const Kernel *kernel, const Multiplication *multiplication) {
    const Term *source = expression_root(&kernel->window.source);
    if (!term_is_plain_load(source) || source->access.buffer->dtype != instruction_of(multiplication)->source)
        return true;
    for (int axis = 0; axis < kernel->window.rank; axis++)
        if (kernel_pads(kernel, axis)) return true;
    const int64_t *strides = source->access.strides, channels = kernel_channels(kernel);
    return padded_channels(kernel, multiplication) != channels || strides[channel_axis(kernel)] != 1 ||
           (amx_spans_taps(kernel, multiplication) && strides[kernel->window.rank - 1] != channels);
}

/* The outer loop goes through the larger of the weights and the activations, so that it is read once, in order, and can
 * be prefetched. The other must stay in the second-level cache. A run-time length may leave few activations. */
static bool takes_rows_first(const Search *search) {
    const Kernel *kernel = search->kernel;
    double positions = (double)product(kernel->result.space.shape, kernel->window.rank);
    double activations = positions * (double)((kernel_channels(kernel) + kernel_columns(kernel)) *
                                              dtypes[kernel_output(kernel)->dtype].bytes);
    if (kernel_has_lengths(kernel) && constant_weight_bytes(kernel)) return false;
    return search->weight_bytes < fmin(activations / 2, (double)search->conditions->target->level2_bytes / 4);
}

static int64_t block_budget(const Search *search, bool rows_first) {
    const Conditions *conditions = search->conditions;
    if (conditions->thrift) return conditions->thrift == THRIFT_LEAST ? SMALL_BLOCK_BYTES / 8 : SMALL_BLOCK_BYTES;
    int64_t level2 = conditions->target->level2_bytes;
    /* The results of a block should stay in the cache as well, for the next kernel of a chain. */
    int64_t growth =
        divide_up(type_elements(&search->kernel->result.space), type_elements(&search->kernel->window.source.space));
    return rows_first ? level2 / 8 / growth : search->weight_bytes > (double)level2 / 2 ? level2 * 2 / 3 : level2 / 3;
}

static Search search_schedules(const Conditions *conditions, const Kernel *kernel,
                               const Multiplication *multiplication) {
    const Target *target = conditions->target;
    Search search = {conditions, kernel, divide_up(kernel_columns(kernel), target->lanes), .least = INFINITY};
    ContractSchedule trial = {
        .vectors = conditions->panels ? conditions->panels->vectors : minimum(search.vectors, AMX_VECTORS),
        .unroll = 1,
        .repacked = needs_repacking(target, kernel),
        .cold = constant_weight_bytes(kernel) && conditions->model_weight_bytes > target->level2_bytes / 2,
        .multiplication = *multiplication};
    CommonPanels stored = conditions->panels ? stored_panels(conditions->panels, target->lanes) : (CommonPanels){0};
    bool is_foreign =
        stored.columns && (stored.columns != trial.vectors * target->lanes || stored.lanes != target->lanes);
    if (trial.vectors > AMX_VECTORS || is_foreign) return search;
    search.panels = divide_up(search.vectors, trial.vectors);
    search.steps = amx_steps(kernel, multiplication);
    search.panel_bytes = (double)(search.steps * multiplication->amx.words * trial.vectors * AMX_ROW_BYTES);
    search.weight_bytes = search.panel_bytes * (double)search.panels;
    trial.amx.rows_first = takes_rows_first(&search);
    search.budget = block_budget(&search, trial.amx.rows_first);
    choose_block_axis(&search, &trial);

    /* There may be only one block at run time, so the threads share its columns. */
    int64_t workers = conditions->workers;
    bool may_be_short = type_extent(&kernel->result.space, (int)trial.block_axis) && kernel_groups(kernel) == 1;
    bool is_staged = must_stage(kernel, multiplication);
    bool may_stage = is_staged || (!conditions->thrift && !kernel_has_lengths(kernel));
    for (trial.staged = is_staged; trial.staged <= may_stage; trial.staged++)
        for (trial.parts = may_be_short ? workers : 1; trial.parts <= workers; trial.parts += maximum(1, workers - 1))
            consider_blocks(&search, trial);
    return search;
}

/* A step must divide the stretch of the sum whose inputs lie end to end. That is one tap's channels, or where they are
 * few, those of all the taps along a line: seven taps of a colour image then take one step. */
static int64_t choose_words(const Kernel *kernel, const Multiplication *multiplication) {
    const WindowAxis *line = &kernel->window.axes[kernel->window.rank - 1];
    int64_t words = padded_channels(kernel, multiplication) / instruction_of(multiplication)->depth;
    return largest_divisor(line->dilation == 1 ? words * line->taps : words, AMX_ROWS);
}

bool amx_beats(const Target *target, const Kernel *kernel, Multiplication *multiplication, double rival_cycles) {
    Conditions conditions = {&(CodegenOptions){0}, target, .workers = 1};
    Multiplication trial = *multiplication;
    int64_t depth = instruction_of(&trial)->depth, tried = 0;
    double least = INFINITY;
    for (trial.amx.channels = depth; trial.amx.channels <= AMX_ROWS * depth; trial.amx.channels *= 2) {
        if (padded_channels(kernel, &trial) == tried) continue;
        tried = padded_channels(kernel, &trial);
        trial.amx.words = choose_words(kernel, &trial);
        double cycles = search_schedules(&conditions, kernel, &trial).least;
        if (cycles >= least) continue;
        least = cycles;
        *multiplication = trial;
    }
    int64_t vectors = type_elements(&kernel->result.space) / kernel_columns(kernel) *
                      divide_up(kernel_columns(kernel), target->lanes);
    return least < MARGIN * (double)vectors * (rival_cycles + finishing_cycles(kernel));
}

double tile_on_amx(const Conditions *conditions, const Kernel *kernel, const Multiplication *multiplication,
                   Schedule *schedule) {
    Search search = search_schedules(conditions, kernel, multiplication);
    if (!search.best_units) return INFINITY;
    *schedule = schedule_in_blocks(kernel, &search.best, search.best_units);
    schedule->scratch_bytes = amx_scratch_bytes(kernel, &search.best);
    return search.least;
}
