/* schedule.h - how one kernel walks its space: the method, the units of work, the register tile and the blocks.
 * A schedule is only numbers. The functions here give what follows from them, so that the scheduler and the emitters
 * cannot disagree. */
#ifndef AMPC_CODEGEN_SCHEDULES_SCHEDULE_H
#define AMPC_CODEGEN_SCHEDULES_SCHEDULE_H

#include "codegen/schedules/multiplication.h"

enum { SMALL_BLOCK_BYTES = 8192 }; /* of the inputs of one unit of work, where there is no cache or memory is short */

/* Each method has an emitter. A contraction has three to choose from, and every other kind of kernel one. */
typedef enum {
    METHOD_MAP,
    METHOD_SCATTER,
    METHOD_REDUCE,
    METHOD_SCAN,
    METHOD_RANK,
    METHOD_WINDOW,
    METHOD_CONTRACT, /* directly, as the sum is written */
    METHOD_WINOGRAD,
    METHOD_NARROW,  /* for few columns; a depthwise convolution of few channels may take it too */
    METHOD_OFFLOAD, /* by a call to oneDNN */
    METHOD_BUNDLE,  /* by calling other kernels; see bundle.h */
    METHOD_COUNT
} Method;

/* A register tile is the patch of results whose sums stay in registers together: so many rows (output positions) by
 * so many vectors of columns (output channels). */
enum { MAX_TILE_ROWS = 14, MAX_TILE_VECTORS = 16 };

enum { HELD_TAPS = 7 }; /* of a line, that a depthwise or grouped tile has in registers at once */

/* The lanes of a vector lie along one axis. Where that is short, as a few channels are, they may wrap: after each `run`
 * of lanes they start again, at the next position of another axis. Those positions are said to lie abreast.
 * All zeros if the lanes do not wrap. */
typedef struct {
    int64_t run;
    int axis;
} Wrap;

BEGIN_WITHOUT_PADDING

/* `vectors` is 0 unless the map transposes. It then loads `vectors` at a time along one axis, from as many positions
 * `across` another, and stores along that. The few elements on a third axis may stay together, as a word. */
typedef struct {
    int64_t vectors, along, across;
    int64_t word, word_axis; /* the axis means nothing if a word is one element */
    int64_t abreast;         /* in a map that does not: the positions of the axis before the last in one vector */
} MapSchedule;

typedef struct {
    int64_t vectors; /* of sums that are in registers at once */
    /* Normally a unit is a row of the result. If the sums are carried, a unit is a row of the source instead, and the
     * sums wait in scratch between calls. The source then need never be in memory all at once. */
    int64_t carried;
} ReduceSchedule;

typedef struct {
    /* A unit is one line of outputs along this axis, taken `pixels` at a time. If the axis is the window's rank, which
     * is one past its last, a unit is a single position. */
    int64_t line_axis, pixels;
    int64_t unrolled; /* the taps along the other axes are written out too, where otherwise they are loops */
    /* If this is more than 1, a unit is so many neighbouring lines. Each tile then runs in all of them, one vector of
     * channels at a time, so the inputs that they share are fetched into the first-level cache only once. */
    int64_t lines;
    int64_t parts;   /* if the lines are too few for the threads, a unit is one of so many equal parts of its line */
    int64_t abreast; /* the outputs in one vector, away from the borders; a tile then has `pixels` such vectors */
} WindowSchedule;

typedef struct {
    int64_t rows, vectors; /* of the register tile */
    int64_t unroll;        /* steps of the sum in each pass of the innermost loop */
    /* A block is `block_rows` positions along `block_axis`, with the whole of every later axis. A unit is one block of
     * one group, for one of `parts` equal shares of the columns. */
    int64_t block_axis, block_rows, parts;
    /* A sum so long that its inputs and weights would crowd each other out of the cache is cut into several sections.
     * All panels take one section before the next, and the sums wait so many bytes into the scratch. */
    int64_t sections, waiting_offset;
    int64_t staged;   /* the block's inputs are first copied to scratch: padded, widened and channels innermost */
    int64_t repacked; /* the weights are computed at run time, and earlier kernels copy them into panels */
    /* The model's weights are too many to stay from one call to the next in the second-level cache, or in any cache. */
    int64_t cold, in_memory;
    Multiplication multiplication;
    /* On AMX, `rows` are those of one strip. The other terms are explained in amx_rows.h and tiling_amx.c. */
    struct {
        int64_t run_axis;   /* the first axis that a run takes whole */
        int64_t rows_first; /* the outer loop is over the rows, and not over the panels */
        int64_t streams_inputs, streams_weights;
    } amx;
} ContractSchedule;

/* Here the rows of the register tile are cells of several outputs each; see winograd_form.h. */
typedef struct {
    int64_t outputs[MAX_WINDOW_RANK]; /* of a cell along each axis; 1 where the axis is not transformed */
    int64_t rows, vectors, unroll;
    int64_t block_rows, parts; /* a unit is so many rows, for one of `parts` equal shares of the columns */
    int64_t chunk;             /* channels that are transformed at a time */
    int64_t saving;            /* the cycles that it is expected to save over a direct convolution */
} WinogradSchedule;

/* What the lanes of a vector of sums differ in, if a layer has too few columns to fill them. */
typedef enum {
    NARROW_SUM = 1,   /* each column has several lanes, which share its products and are added up at the end */
    NARROW_POSITIONS, /* neighbouring outputs of one column, each with a lane for every channel */
    NARROW_GROUPS     /* the columns of several groups */
} NarrowForm;

/* All that the packing needs to know of such a layer. */
typedef struct {
    int64_t form;
    int64_t width; /* of an operand from the weights: a vector, or for NARROW_POSITIONS its depth */
    int64_t depth; /* the lanes of one column */
    int64_t run;   /* elements of the sum that are neighbours in the source: its channels, and perhaps a line of taps */
    int64_t groups; /* in one vector */
    int64_t span;   /* the lanes of one such group: its columns, rounded up to a multiple of its channels */
} LaneOrder;

typedef struct {
    ContractSchedule blocks; /* only their axis, their rows and whether they are staged */
    LaneOrder order;
    int64_t pixels; /* of a tile, which lie along the last axis */
    /* So many steps of a run have their weights in registers at once. The windows of neighbouring pixels overlap, and
     * an input that several of them read in those steps is loaded only once. */
    int64_t held;
    int64_t descends; /* a tile runs in all the block's lines before the next tile does, as their inputs overlap */
} NarrowSchedule;

typedef struct {
    int64_t layer; /* its number among the offloaded kernels */
} OffloadSchedule;

typedef struct {
    int64_t work; /* of one unit, over all its members; see work.h */
} BundleSchedule;

/* Variants of the code for several CPUs read one copy of the weights. Its panels have so many columns, in their own
 * order, and the last is padded to a multiple of `lanes`. A narrower tile reads a slice of a panel. All zeros if the
 * panels are the tile's own. */
typedef struct {
    int64_t columns, lanes;
} CommonPanels;

/* The work is cut into units, and the kernel's function runs any range of them. That one means serves threads, which
 * each take a range, and chains of layers, which advance a few units at a time. */
typedef struct {
    Method method;
    int workers; /* threads that share the units */
    int64_t units;
    /* A slab is the fewest consecutive units that finish whole rows of the first axis: `slab_units` of them finish
     * `slab_rows`. From this the plan can tell which part of a tensor a range of units touches. */
    int64_t slab_units, slab_rows;
    int64_t scratch_bytes; /* for each worker */
    CommonPanels common;
    union {
        MapSchedule map;
        ReduceSchedule reduce; /* METHOD_REDUCE and METHOD_SCAN */
        WindowSchedule window;
        ContractSchedule contract;
        WinogradSchedule winograd;
        NarrowSchedule narrow;
        OffloadSchedule offload;
        BundleSchedule bundle;
    };
} Schedule;

END_WITHOUT_PADDING

const char *method_name(Method method);

/* How many of the schedule's first bytes mean something: the common fields and those of its method. */
size_t schedule_bytes(const Schedule *schedule);

int64_t map_strip(const Target *target, const MapSchedule *map, int axis); /* the positions that it takes at a time */

bool schedule_carries(const Schedule *schedule); /* whether its scratch must survive from one call to the next */

/* Weights are packed in panels. A panel holds the columns of one register tile, in the order in which the sum reads
 * them. This is all that the packing needs to know of a schedule. */
typedef struct {
    int64_t vectors; /* across a panel */
    Multiplication multiplication;
    bool taps_innermost; /* the sum goes channel by channel, as Winograd's does, and not tap by tap */
    CommonPanels common;
} PanelShape;

PanelShape schedule_panels(const Schedule *schedule); /* of a window, a direct contraction or Winograd's form */

/* How the panels lie in memory, whether they are common or the tile's own. */
CommonPanels stored_panels(const PanelShape *shape, int64_t lanes);

/* Whether a panel is packed for v_load_pair. It has `vectors`, which for the last may be fewer than the shape's. */
bool packs_pairs(const Kernel *kernel, PanelShape shape, int64_t vectors);

/* The window of one block over its staged inputs. Staging leaves out the inputs that no tap of the block reads, so a
 * wide dilation shrinks to the length of the run that one tap reads. */
WindowAxis block_window(const Kernel *kernel, const ContractSchedule *schedule, int axis);

int64_t contract_tile_rows(const ContractSchedule *schedule); /* on AMX, of both strips */

/* If a tile may not run from one line of the image into the next, and would, the length of a line. Otherwise 0. */
int64_t tile_line(const Kernel *kernel, const ContractSchedule *schedule);

/* The pixels of one position along the block's axis, which has the whole of every later axis. */
int64_t inner_pixels(const Kernel *kernel, const ContractSchedule *schedule);

/* Of the sums that wait between a block's sections, as [panel][pixel][column]. */
int64_t waiting_bytes(const Target *target, const Kernel *kernel, const ContractSchedule *schedule);

/* How many inputs a block stages along an axis. */
int64_t block_reach(const Kernel *kernel, const ContractSchedule *schedule, int axis);

#endif
