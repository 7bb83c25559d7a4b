/* verify.c - check a scheduled program: its kernels as the first stage's are checked, and then that each schedule,
 * scratch, packing and list of arguments fits the kernel that it is for. */
#include "codegen/kernels/verify.h"

#include <string.h>

#include "codegen/schedules/amx_rows.h"
#include "codegen/schedules/bundle.h"
#include "codegen/schedules/winograd_form.h"
#include "support/integer.h"

static const KernelKind kinds[METHOD_COUNT] = {
    [METHOD_MAP] = KERNEL_MAP,           [METHOD_SCATTER] = KERNEL_SCATTER,  [METHOD_REDUCE] = KERNEL_REDUCE,
    [METHOD_SCAN] = KERNEL_SCAN,         [METHOD_WINDOW] = KERNEL_WINDOW,    [METHOD_CONTRACT] = KERNEL_CONTRACT,
    [METHOD_WINOGRAD] = KERNEL_CONTRACT, [METHOD_OFFLOAD] = KERNEL_CONTRACT, [METHOD_RANK] = KERNEL_RANK,
};

static bool tile_fits(int64_t rows, int64_t vectors) {
    return rows >= 1 && rows <= MAX_TILE_ROWS && vectors >= 1 && vectors <= MAX_TILE_VECTORS;
}

static bool has_a_possible_tile(const Schedule *schedule) {
    switch (schedule->method) {
    case METHOD_REDUCE:
    case METHOD_SCAN: return tile_fits(1, schedule->reduce.vectors);
    case METHOD_WINDOW: return tile_fits(schedule->window.pixels, 1);
    case METHOD_CONTRACT:
        if (multiplies_on_amx(&schedule->contract.multiplication))
            return schedule->contract.rows <= AMX_ROWS && schedule->contract.vectors <= AMX_VECTORS;
        return tile_fits(schedule->contract.rows, schedule->contract.vectors);
    case METHOD_WINOGRAD: return tile_fits(schedule->winograd.rows, schedule->winograd.vectors);
    default: return true;
    }
}

static bool units_cover_rows(const ScheduledKernel *scheduled) {
    const Schedule *schedule = &scheduled->schedule;
    const Expression *cut = schedule_carries(schedule) ? kernel_source(&scheduled->kernel) : &scheduled->kernel.result;
    if (schedule->slab_rows < 1 || schedule->slab_units < 1) return false;
    return schedule->units == divide_up(cut->space.shape[0], schedule->slab_rows) * schedule->slab_units;
}

/* What the emitter will touch, worked out from the kernel as it now stands. */
static double scratch_needed(const Target *target, const ScheduledKernel *scheduled) {
    const Kernel *kernel = &scheduled->kernel;
    const Schedule *schedule = &scheduled->schedule;
    if (schedule_carries(schedule))
        return (double)(type_elements(&kernel->result.space) * kernel->reduction.sum_count *
                        dtypes[kernel->reduction.dtype].bytes);
    if (schedule->method == METHOD_WINOGRAD)
        return (double)winograd_scratch(target, kernel, &schedule->winograd).size * sizeof(float);
    if (schedule->method == METHOD_CONTRACT && multiplies_on_amx(&schedule->contract.multiplication))
        return (double)amx_scratch_bytes(kernel, &schedule->contract);
    if (schedule->method == METHOD_CONTRACT && schedule->contract.sections > 1)
        return (double)(schedule->contract.waiting_offset + waiting_bytes(target, kernel, &schedule->contract));
    const ContractSchedule *blocks = schedule->method == METHOD_NARROW ? &schedule->narrow.blocks : &schedule->contract;
    if ((schedule->method != METHOD_CONTRACT && schedule->method != METHOD_NARROW) || !blocks->staged) return 0;
    const Access *block = &expression_root(&kernel->window.source)->access;
    return (double)block->strides[0] * (double)(block_reach(kernel, blocks, 0) * dtypes[block->buffer->dtype].bytes);
}

static const Packing *packing_of(const ScheduledProgram *program, const Buffer *buffer) {
    for (int i = 0; i < program->weights.packing_count; i++)
        if (program->weights.packings[i].buffer->offset == buffer->offset) return &program->weights.packings[i];
    return NULL;
}

static bool panels_suit(const ScheduledProgram *program, const ScheduledKernel *scheduled) {
    const Kernel *kernel = &scheduled->kernel;
    const Access *weights = &kernel_weights_load(kernel)->access;
    if (scheduled->schedule.method == METHOD_NARROW)
        return !memcmp(&packing_of(program, weights->buffer)->format.order, &scheduled->schedule.narrow.order,
                       sizeof(LaneOrder));
    PanelShape shape = schedule_panels(&scheduled->schedule);
    int64_t lanes = scheduled->schedule.method == METHOD_OFFLOAD ? 1 : program->target->lanes;
    bool is_window = kernel->kind == KERNEL_WINDOW; /* whose groups are the columns of its panels */
    int64_t columns = is_window ? round_up(kernel_groups(kernel), lanes)
                                : kernel_groups(kernel) * round_up(kernel_columns(kernel), lanes);
    int64_t depth = summed_channels(kernel, &shape.multiplication);
    if (weights->offset || columns * column_elements(&shape.multiplication, depth) > weights->buffer->elements)
        return false;
    if (weights->buffer->kind != BUFFER_WEIGHTS) return true;
    const PanelFormat *format = &packing_of(program, weights->buffer)->format;
    return format->panel_columns == stored_panels(&shape, lanes).columns &&
           read_weights_alike(&format->multiplication, &shape.multiplication);
}

static bool is_argument(const ScheduledKernel *scheduled, const Term *term) {
    for (int slot = 0; slot < scheduled->argument_count; slot++)
        if (scheduled->arguments[slot].term == term)
            return scheduled->arguments[slot].use->buffer == term->access.buffer;
    return false;
}

static const char *arguments_problem(const ScheduledProgram *program, const ScheduledKernel *scheduled, int position) {
    const Expression *expressions[MAX_EXPRESSIONS];
    for (int i = kernel_expressions(&scheduled->kernel, expressions) - 1; i >= 0; i--) {
        for (const Term *term = expressions[i]->terms; term <= expression_root(expressions[i]); term++) {
            const Buffer *buffer = term->access.buffer;
            if (!buffer || buffer->kind == BUFFER_SCRATCH) continue;
            if (buffer->kind == BUFFER_CONSTANT || (buffer->kind == BUFFER_WEIGHTS && !packing_of(program, buffer)))
                return "reads a constant that was not packed";
            if (!is_argument(scheduled, term)) return "has a load or store without an argument";
        }
    }
    for (int slot = 0; slot < scheduled->argument_count; slot++) {
        const BufferUse *use = scheduled->arguments[slot].use;
        if (position < use->first_kernel || position > use->last_kernel)
            return "touches a buffer outside its recorded life";
    }
    return NULL;
}

static const char *schedule_problem(const ScheduledProgram *program, const ScheduledKernel *scheduled) {
    const Schedule *schedule = &scheduled->schedule;
    if (schedule->method == METHOD_NARROW ? !kernel_weights(&scheduled->kernel)
                                          : kinds[schedule->method] != scheduled->kernel.kind)
        return "has a method for another kind of kernel";
    if (scheduled->takes_block && scheduled->bundle->block_rows % schedule->slab_rows)
        return "has units that do not fit the blocks of its bundle";
    if (!has_a_possible_tile(schedule)) return "has a tile that no emitter can make";
    if (!units_cover_rows(scheduled)) return "has units that do not cover its rows";
    int64_t scratch_bytes = scheduled->scratch ? buffer_bytes(scheduled->scratch) : 0;
    if (scratch_needed(program->target, scheduled) > (double)schedule->scratch_bytes ||
        schedule->workers * schedule->scratch_bytes > scratch_bytes)
        return "has too little scratch";
    if (scheduled_reads_panels(scheduled) && !panels_suit(program, scheduled))
        return "has weights that are packed for another tile";
    return NULL;
}

static bool weights_lie_apart(const ScheduledProgram *program) {
    int64_t end = 0;
    for (int i = 0; i < program->weights.packing_count; i++) {
        const Buffer *buffer = program->weights.packings[i].buffer;
        if (buffer->offset < end || buffer->offset % program->target->alignment) return false;
        end = buffer->offset + buffer_bytes(buffer);
    }
    return end <= program->weights.bytes;
}

bool scheduled_verify(Context *context, const ScheduledProgram *program) {
    Verifier verifier = {context, "schedule", {.context = context}};
    for (int i = 0; i < program->kernel_count; i++) {
        int count;
        const ScheduledKernel *parts = scheduled_parts(&program->kernels[i], &count);
        verifier.position = i;
        for (const ScheduledKernel *scheduled = parts; scheduled < parts + count; scheduled++) {
            if (!verify_kernel(&verifier, &scheduled->kernel, scheduled_reads_panels(scheduled))) return false;
            const char *problem = arguments_problem(program, scheduled, i);
            if (!problem) problem = schedule_problem(program, scheduled);
            if (problem) return verifier_fail(&verifier, problem);
        }
    }
    if (!weights_lie_apart(program))
        return verifier_fail(&verifier, "is the last, and the packed weights overlap or overflow");
    return verify_outputs(&verifier, program->source->lowered);
}
