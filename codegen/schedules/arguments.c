/* arguments.c - find which kernels touch each buffer, and list the pointers that each kernel is called with. */
#include "codegen/schedules/bundle.h"
#include "codegen/schedules/scheduler.h"

/* Stands for what the loops of a kernel with run-time extents read. */
static const Term lengths_load = {TERM_LOAD, DTYPE_INT32, .size = 1, .access = {&lengths_buffer}};

static bool lies_in_scratch(const ScheduledKernel *scheduled, const Buffer *buffer) {
    return buffer->kind == BUFFER_SCRATCH ||
           (scheduled->schedule.method == METHOD_BUNDLE && bundle_private(scheduled->bundle, buffer));
}

/* The scratch, the lengths, then every load and store but those that go to the scratch. The uses are left for the
 * caller. */
static int find_arguments(Context *context, const ScheduledKernel *scheduled, Argument **arguments) {
    int count = 0, part_count;
    const ScheduledKernel *parts = scheduled_parts(scheduled, &part_count);
    *arguments = NULL;
    if (scheduled->scratch) APPEND(context, *arguments, count, (Argument){0});
    if (scheduled_has_lengths(scheduled))
        APPEND(context, *arguments, count, (Argument){.expression = &scheduled->kernel.result, .term = &lengths_load});
    for (const ScheduledKernel *part = parts; part < parts + part_count; part++) {
        const Expression *expressions[MAX_EXPRESSIONS];
        for (int i = 0, expression_count = kernel_expressions(&part->kernel, expressions); i < expression_count; i++)
            for (const Term *term = expressions[i]->terms; term <= expression_root(expressions[i]); term++)
                if (term->access.buffer && !lies_in_scratch(scheduled, term->access.buffer))
                    APPEND(context, *arguments, count, (Argument){.expression = expressions[i], .term = term});
    }
    return count;
}

static const Buffer *argument_buffer(const ScheduledKernel *scheduled, const Argument *argument) {
    return argument->term ? argument->term->access.buffer : scheduled->scratch;
}

static BufferUse *enter_use(NameTable *uses, const Buffer *buffer, int position) {
    BufferUse first = {buffer, (int)uses->count, position, position};
    NameEntry *entry = name_table_enter(uses, (const char *)&buffer, sizeof(const Buffer *));
    if (!entry->value) entry->value = arena_copy(uses->context, &first, sizeof first);
    return entry->value;
}

NameTable find_buffer_uses(const Scheduler *scheduler) {
    NameTable uses = {.context = scheduler->context};
    for (int position = 0; position < scheduler->kernel_count; position++) {
        const ScheduledKernel *scheduled = &scheduler->kernels[position];
        Argument *arguments;
        int count = find_arguments(scheduler->context, scheduled, &arguments);
        for (int i = 0; i < count; i++) {
            BufferUse *use = enter_use(&uses, argument_buffer(scheduled, &arguments[i]), position);
            use->last_kernel = position;
            use->writers += argument_is_stored(&arguments[i]);
            use->readers += !argument_is_written(&arguments[i]);
        }
    }
    return uses;
}

const BufferUse *buffer_use(const NameTable *uses, const Buffer *buffer) {
    return name_table_find(uses, (const char *)&buffer, sizeof(const Buffer *))->value;
}

static void list_own_arguments(NameTable *uses, ScheduledKernel *scheduled, int position) {
    Argument *arguments;
    scheduled->argument_count = find_arguments(uses->context, scheduled, &arguments);
    scheduled->arguments = arguments;
    for (int i = 0; i < scheduled->argument_count; i++)
        arguments[i].use = enter_use(uses, argument_buffer(scheduled, &arguments[i]), position);
}

/* The buffers that only members of bundles see are numbered after those that the plan has to place. */
void list_arguments(Scheduler *scheduler) {
    NameTable uses = find_buffer_uses(scheduler);
    scheduler->buffer_count = (int)uses.count;
    for (int position = 0; position < scheduler->kernel_count; position++) {
        ScheduledKernel *scheduled = &scheduler->kernels[position];
        list_own_arguments(&uses, scheduled, position);
        for (int i = 0; scheduled->bundle && i < scheduled->bundle->member_count; i++)
            list_own_arguments(&uses, &scheduled->bundle->members[i], position);
    }
}

bool argument_is_stored(const Argument *argument) {
    return argument->term && argument->term->kind == TERM_STORE;
}

const Argument *scheduled_output(const ScheduledKernel *scheduled) {
    return &scheduled->arguments[scheduled->argument_count - 1];
}

bool argument_is_written(const Argument *argument) {
    return !argument->term || argument_is_stored(argument);
}

const Drift *argument_drift(const Argument *argument) {
    const Drift *drift = argument->term ? argument->term->access.drift : NULL;
    while (drift && drift->loop && drift->loop->is_over_heads) drift = drift->outer;
    return drift;
}

static const ScheduledKernel *member_with(const Bundle *bundle, const Argument *argument) {
    for (const ScheduledKernel *member = bundle->members;; member++)
        for (int slot = 0; slot < member->argument_count; slot++)
            if (member->arguments[slot].term == argument->term &&
                member->arguments[slot].expression == argument->expression)
                return member;
}

/* A member of a bundle has finished with a block by the time that a later one writes it. */
static bool comes_first(const Bundle *bundle, const Argument *load, const Argument *store) {
    const ScheduledKernel *reader = member_with(bundle, load);
    return reader < member_with(bundle, store) && reader->takes_block &&
           load->expression != kernel_weights(&reader->kernel) &&
           shape_equal(&load->expression->space, &store->expression->space);
}

bool arguments_in_step(const ScheduledKernel *scheduled, const Argument *load, const Argument *store) {
    if (!load->term || !store->term || !term_is_plain_load(load->term) || load->term == &lengths_load) return false;
    if (load->expression != store->expression && !(scheduled->bundle && comes_first(scheduled->bundle, load, store)))
        return false;
    Access same = load->term->access;
    same.buffer = store->use->buffer;
    return dtypes[load->use->buffer->dtype].bytes == dtypes[same.buffer->dtype].bytes &&
           access_equal(&same, &store->term->access, &store->expression->space);
}

const ScheduledKernel *scheduled_slide(Context *context, const BufferUse *use, int64_t units, int64_t grain) {
    Access access = {use->buffer, .strides = {grain, 1}};
    Type space = {.rank = 2, .shape = {units, grain}};
    const Term *store = term_store(context, &access, term_load(context, &access));
    ScheduledKernel *slide = NEW(context, ScheduledKernel);
    slide->kernel = (Kernel){KERNEL_MAP, use->buffer->node, expression_create(context, store, &space)};
    slide->schedule = (Schedule){METHOD_MAP, .workers = 1, .units = units, .slab_units = 1, .slab_rows = 1};
    Argument *arguments;
    slide->argument_count = find_arguments(context, slide, &arguments);
    slide->arguments = arguments;
    for (int i = 0; i < slide->argument_count; i++) arguments[i].use = use;
    return slide;
}
