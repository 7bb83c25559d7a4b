/* print.c - a scheduled program as text for people: its buffers, its packed weights, and each kernel with its schedule.
 */
#include "codegen/kernels/print.h"

#include <inttypes.h>

#include "codegen/schedules/bundle.h"
#include "codegen/schedules/narrow.h"

static const char *counted(const Text *text, int64_t count, const char *noun) {
    return arena_format(text->context, "%" PRId64 " %s%s", count, noun, count == 1 ? "" : "s");
}

const char *argument_name(Context *context, const Argument *argument) {
    return buffer_name(context, argument->term ? argument->use->buffer : &(Buffer){BUFFER_SCRATCH},
                       argument->use->number);
}

static void print_map(Text *text, const ScheduledKernel *scheduled) {
    const MapSchedule *map = &scheduled->schedule.map;
    if (map->vectors)
        text_format(text, "    tile: %s along i%" PRId64 ", transposed to lie along i%" PRId64 "\n",
                    counted(text, map->vectors, "vector"), map->along, map->across);
    if (map->abreast > 1)
        text_format(text, "    tile: %s abreast in a vector\n", counted(text, map->abreast, "position"));
}

static void print_reduce(Text *text, const ScheduledKernel *scheduled) {
    const ReduceSchedule *schedule = &scheduled->schedule.reduce;
    text_format(text, "    tile: up to %s of sums%s\n", counted(text, schedule->vectors, "vector"),
                schedule->carried ? ", carried in scratch from one row of the source to the next" : "");
}

static void print_window(Text *text, const ScheduledKernel *scheduled) {
    const WindowSchedule *schedule = &scheduled->schedule.window;
    if (schedule->line_axis < scheduled->kernel.window.rank)
        text_format(text, "    unit: %s%s along i%" PRId64 "\n", schedule->parts > 1 ? "a part of " : "",
                    schedule->lines > 1 ? counted(text, schedule->lines, "line") : "a line", schedule->line_axis);
    text_format(text, "    tile: %s by 1 vector of groups",
                counted(text, schedule->pixels * schedule->abreast, "position"));
    text_format(text, schedule->abreast > 1 ? ", %" PRId64 " abreast\n" : "\n", schedule->abreast);
}

/* Ends the line about the unit, and starts the one about the tile. */
static void print_parts_and_tile(Text *text, int64_t parts, int64_t rows, int64_t vectors) {
    if (parts > 1) text_format(text, ", for one of %" PRId64 " shares of the columns", parts);
    text_format(text, "\n    tile: %s by %s of columns", counted(text, rows, "row"), counted(text, vectors, "vector"));
}

static void print_contract(Text *text, const ScheduledKernel *scheduled) {
    const ContractSchedule *schedule = &scheduled->schedule.contract;
    const Multiplication *multiplication = &schedule->multiplication;
    text_format(text, "    unit: a block of %" PRId64 " along i%" PRId64, schedule->block_rows, schedule->block_axis);
    if (schedule->staged)
        text_format(text, ", staged as %s", dtypes[staged_dtype(&scheduled->kernel, multiplication)].name);
    if (schedule->sections > 1) text_format(text, ", summed in %s", counted(text, schedule->sections, "section"));
    if (multiplication->patches) text_format(text, " and copied to patches");
    print_parts_and_tile(text, schedule->parts, contract_tile_rows(schedule), schedule->vectors);
    if (multiplies_on_amx(multiplication)) {
        text_format(text, ", with %s on %s, in runs from i%" PRId64 " on, %s first\n",
                    instruction_of(multiplication)->name, counted(text, multiplication->amx.words, "word"),
                    schedule->amx.run_axis, schedule->amx.rows_first ? "rows" : "panels");
        return;
    }
    text_format(text, ", with %s, unrolled up to %s\n", instruction_of(multiplication)->name,
                counted(text, schedule->unroll, "step"));
}

static void print_winograd(Text *text, const ScheduledKernel *scheduled) {
    const WinogradSchedule *schedule = &scheduled->schedule.winograd;
    text_format(text, "    unit: %s of ", counted(text, schedule->block_rows, "cell"));
    for (int axis = 0; axis < scheduled->kernel.window.rank; axis++)
        text_format(text, "%s%lld", axis ? "x" : "", (long long)schedule->outputs[axis]);
    text_format(text, " outputs, %s at a time", counted(text, schedule->chunk, "channel"));
    print_parts_and_tile(text, schedule->parts, schedule->rows, schedule->vectors);
    text_format(text, "\n");
}

static void print_narrow(Text *text, const ScheduledKernel *scheduled) {
    const NarrowSchedule *schedule = &scheduled->schedule.narrow;
    text_format(text, "    unit: a block of %" PRId64 " along i%" PRId64 ", for %s%s\n", schedule->blocks.block_rows,
                schedule->blocks.block_axis, counted(text, schedule->order.groups, "group"),
                schedule->blocks.staged ? ", staged as float32" : "");
    text_format(text, "    tile: %s, with %s\n", counted(text, schedule->pixels, "position"),
                narrow_lanes_text(text->context, &schedule->order));
}

static void print_bundle(Text *text, const ScheduledKernel *scheduled) {
    const Bundle *bundle = scheduled->bundle;
    text_format(text, "    unit: a block of %" PRId64 " along i0", bundle->block_rows);
    for (int head = 0; head < bundle->heads.rank; head++)
        text_format(text, ", for one %s < %" PRId64, turn_name(text->context, bundle->repeats[head]),
                    bundle->heads.shape[head]);
    text_format(text, "\n");
}

static void (*const details[METHOD_COUNT])(Text *, const ScheduledKernel *) = {
    [METHOD_MAP] = print_map,       [METHOD_REDUCE] = print_reduce,     [METHOD_SCAN] = print_reduce,
    [METHOD_WINDOW] = print_window, [METHOD_CONTRACT] = print_contract, [METHOD_WINOGRAD] = print_winograd,
    [METHOD_NARROW] = print_narrow, [METHOD_BUNDLE] = print_bundle,
};

static void print_schedule(Text *text, const ScheduledKernel *scheduled) {
    static const char *const thrifts[THRIFT_COUNT] = {[THRIFT_SMALL_BLOCKS] = "no joins, small blocks",
                                                      [THRIFT_CHAINS] = "may join a chain",
                                                      [THRIFT_LEAST] = "least scratch"};
    const Schedule *schedule = &scheduled->schedule;
    text_format(text, "    work: %s on %s", counted(text, schedule->units, "unit"),
                counted(text, schedule->workers, "worker"));
    if (scheduled->scratch)
        text_format(text, ", %swith %" PRId64 " bytes of %s", schedule->workers > 1 ? "each " : "",
                    schedule->scratch_bytes, argument_name(text->context, &scheduled->arguments[0]));
    if (scheduled->thrift) text_format(text, "; to save memory: %s", thrifts[scheduled->thrift]);
    text_format(text, "\n");
    if (details[schedule->method]) details[schedule->method](text, scheduled);
    if (scheduled->adopted) text_format(text, "    panels: those of an earlier variant\n");
}

static void print_packing(const Listing *listing, const Packing *packing) {
    Text *text = listing->text;
    const PanelFormat *format = &packing->format;
    const StorageFormat *storage = &format->multiplication.storage;
    const char *name = listing_name(listing, packing->buffer);
    if (!name) return; /* only an earlier variant reads it */
    text_format(text, "    %-12s at byte %" PRId64 ": %s", name, packing->buffer->offset,
                shape_text(text->context, &packing->tensor.type));
    if (format->panel_columns) text_format(text, " in panels of %s", counted(text, format->panel_columns, "column"));
    if (format->order.form) text_format(text, " for %s", narrow_lanes_text(text->context, &format->order));
    if (format->interleaved_whole) text_format(text, ", lanes interleaved");
    if (storage->bits)
        text_format(text, ", as %" PRId64 "-bit integers in blocks of %" PRId64, storage->bits, storage->block);
    if (packing->scale) text_format(text, ", with a scale folded in");
    text_format(text, "\n");
}

static void declare_buffers(Listing *listing, const ScheduledKernel *scheduled) {
    for (int slot = 0; slot < scheduled->argument_count; slot++)
        listing_declare(listing, scheduled->arguments[slot].use->buffer,
                        argument_name(listing->text->context, &scheduled->arguments[slot]), &scheduled->kernel);
}

static void print_members(const Listing *listing, const Bundle *bundle) {
    Text *text = listing->text;
    for (const ScheduledKernel *member = bundle->members; member < bundle->members + bundle->member_count; member++) {
        text_format(text, "  for each %s: %s, from %s\n", member->takes_block ? "block" : "head",
                    method_name(member->schedule.method), node_label(text->context, member->kernel.node));
        if (details[member->schedule.method]) details[member->schedule.method](text, member);
        listing_loops(listing, &member->kernel, scheduled_reads_panels(member));
    }
}

void scheduled_print(Text *text, const ScheduledProgram *program) {
    Listing listing = {text, {.context = text->context}};
    text_format(text, "buffers\n");
    for (int i = 0; i < program->kernel_count; i++) {
        const ScheduledKernel *scheduled = &program->kernels[i];
        declare_buffers(&listing, scheduled);
        for (int j = 0; scheduled->bundle && j < scheduled->bundle->member_count; j++)
            declare_buffers(&listing, &scheduled->bundle->members[j]);
    }
    if (program->weights.packing_count) text_format(text, "\nweights: %" PRId64 " bytes\n", program->weights.bytes);
    for (int i = 0; i < program->weights.packing_count; i++) print_packing(&listing, &program->weights.packings[i]);
    for (int i = 0; i < program->kernel_count; i++) {
        const ScheduledKernel *scheduled = &program->kernels[i];
        text_format(text, "\nkernel %d: %s, from %s\n", i, method_name(scheduled->schedule.method),
                    node_label(text->context, scheduled->kernel.node));
        print_schedule(text, scheduled);
        listing_region(&listing, scheduled->region);
        if (scheduled->bundle)
            print_members(&listing, scheduled->bundle);
        else
            listing_loops(&listing, &scheduled->kernel, scheduled_reads_panels(scheduled));
    }
}
