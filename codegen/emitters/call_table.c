/* call_table.c - number the bases, and write the rows. */
#include "codegen/emitters/call_table.h"

#include "codegen/plan/lifetimes.h"
#include "codegen/schedules/work.h"
#include "support/integer.h"

typedef struct {
    CallTable *table;
    int64_t *words;
    int count;
    NameTable kernels, moved, by_extent; /* each is entered once; the values are numbers */
} Writer;

/* The number that the key has, which is `next` if it is new. */
static int number_of(NameTable *known, const void *key, size_t bytes, int next) {
    NameEntry *entry = name_table_enter(known, key, bytes);
    if (!entry->value) entry->value = arena_copy(known->context, &next, sizeof next);
    return *(const int *)entry->value;
}

static int fixed_base(const CallTable *table, const BufferUse *use) {
    const Buffer *buffer = use->buffer;
    switch (buffer->kind) {
    case BUFFER_INPUT: return buffer->port;
    case BUFFER_OUTPUT: return table->plan->scheduled->source->lowered->input_count + buffer->port;
    case BUFFER_STATE: return table->state;
    case BUFFER_STATUS: return table->status;
    case BUFFER_LENGTHS: return table->lengths;
    case BUFFER_WEIGHTS: return table->weights;
    default: return table->workspace + owning_home(table->plan, use)->bank;
    }
}

/* The plan's offsets count through all the banks, and the table's from the start of each. */
static int64_t bank_start(const Plan *plan, const BufferUse *use) {
    return plan->bank_facts[owning_home(plan, use)->bank].offset;
}

/* The number of what follows from an extent, which may be NULL, and two more numbers. */
static int number_by_extent(Writer *writer, const Extent *extent, int64_t first, int64_t second) {
    struct {
        int64_t first, second, constant;
        Share shares[MOST_LENGTHS];
    } key = {first, second, extent ? extent->constant : 0};
    for (int place = 0; extent && place < MOST_LENGTHS; place++) key.shares[place] = extent->shares[place];
    return number_of(&writer->by_extent, &key, sizeof key, writer->table->base_count);
}

/* The key has ~from, which is negative, and so differs from that of any limit. */
static int appending_base(Writer *writer, AppendingBase base) {
    CallTable *table = writer->table;
    base.number = number_by_extent(writer, base.extent, ~base.from, base.bytes);
    if (base.number < table->base_count) return base.number;
    APPEND(table->emitter->context, table->appending_bases, table->appending_count, base);
    return table->base_count++;
}

/* Recurses no deeper than loops nest. */
static int base_of(Writer *writer, const BufferUse *use, const Drift *drift) {
    CallTable *table = writer->table;
    if (!drift) return fixed_base(table, use);
    MovingBase base = {.from = base_of(writer, use, drift->outer),
                       .bytes = drift->elements * dtypes[use->buffer->dtype].bytes};
    if (drift->extent) return appending_base(writer, (AppendingBase){0, base.from, drift->extent, base.bytes});
    int64_t key[] = {(int64_t)(intptr_t)drift->loop, base.from, base.bytes};
    base.number = number_of(&writer->moved, key, sizeof key, table->base_count);
    if (base.number < table->base_count) return base.number;
    NameEntry *list = name_table_enter(&table->moving_bases, (const char *)&drift->loop, sizeof(const Region *));
    base.next = list->value;
    list->value = arena_copy(table->emitter->context, &base, sizeof base);
    return table->base_count++;
}

static int limit_base(Writer *writer, UnitLimit limit) {
    CallTable *table = writer->table;
    int number = number_by_extent(writer, limit.rows, limit.slab_rows, limit.slab_units);
    if (number < table->base_count) return number;
    APPEND(table->emitter->context, table->limits, table->limit_count, (LimitBase){number, limit});
    return table->base_count++;
}

static void write_word(Writer *writer, int64_t word) {
    APPEND(writer->table->emitter->context, writer->words, writer->count, word);
}

static bool changes_state(const ScheduledKernel *kernel) {
    for (const Argument *each = kernel->arguments; each < kernel->arguments + kernel->argument_count; each++)
        if (argument_is_stored(each) && each->use->buffer->kind == BUFFER_STATE) return true;
    return false;
}

/* A unit that is more than a step may do fails the build, unless only the reset runs it. */
static void write_optional_words(Writer *writer, const KernelCall *call) {
    const CallTable *table = writer->table;
    const ScheduledKernel *kernel = call->kernel;
    if (table->number_word) write_word(writer, table->first_kernel + plan_kernel_position(table->plan, call));
    if (table->work_word) {
        double work = unit_work(table->plan->scheduled->target, &kernel->kernel, &kernel->schedule);
        write_word(writer, work < INT32_MAX ? (int64_t)work : INT32_MAX);
    }
    if (table->changes_state_word) write_word(writer, changes_state(kernel));
}

/* Returns where the row starts; equal rows are written once. */
static int write_kernel(Writer *writer, int call) {
    const ScheduledKernel *kernel = writer->table->plan->calls[call].kernel;
    int start = writer->count;
    write_word(writer, writer->table->functions.of_call[call]);
    write_word(writer, kernel->schedule.workers);
    write_word(writer, kernel->argument_count);
    write_optional_words(writer, &writer->table->plan->calls[call]);
    for (const Argument *argument = kernel->arguments; argument < kernel->arguments + kernel->argument_count;
         argument++)
        write_word(writer, base_of(writer, argument->use, argument_drift(argument)));
    size_t bytes = (size_t)(writer->count - start) * sizeof *writer->words;
    int first = number_of(&writer->kernels, writer->words + start, bytes, start);
    if (first != start) writer->count = start;
    return first;
}

static void write_call(Writer *writer, const KernelCall *call, int kernel_row) {
    write_word(writer, writer->count - kernel_row);
    write_word(writer, call->begin);
    write_word(writer, call->end);
    if (writer->table->first_offset > CALL_LIMIT) write_word(writer, limit_base(writer, call->limit));
    const Plan *plan = writer->table->plan;
    for (int slot = 0; slot < call->kernel->argument_count; slot++)
        write_word(writer,
                   plan_argument_offset(plan, call, slot) - bank_start(plan, call->kernel->arguments[slot].use));
}

static void write_rows(CallTable *table) {
    const Plan *plan = table->plan;
    Context *context = table->emitter->context;
    Writer writer = {table, .kernels.context = context, .moved.context = context, .by_extent.context = context};
    int *kernel_rows = NEW_ARRAY(context, int, plan->call_count);
    for (int i = 0; i < plan->call_count; i++) kernel_rows[i] = write_kernel(&writer, i);
    table->row_starts = NEW_ARRAY(context, int, plan->call_count + 1);
    for (int i = 0; i < plan->call_count; i++) {
        table->row_starts[i] = writer.count;
        write_call(&writer, &plan->calls[i], kernel_rows[i]);
    }
    table->word = DTYPE_INT32;
    for (int i = 0; i < writer.count; i++)
        if (writer.words[i] != (int32_t)writer.words[i]) table->word = DTYPE_INT64;
    const Tensor *words = tensor_of_integers(context, (Type){table->word, 1, {writer.count}}, writer.words);
    Bytes bytes = {words->data, (size_t)type_bytes(&words->type)};
    table->words = module_table(table->emitter, "steps", bytes, dtypes[table->word].bytes);
}

static bool may_fail(const ScheduledProgram *scheduled) {
    for (int i = 0; i < scheduled->kernel_count; i++)
        for (int slot = 0; slot < scheduled->kernels[i].argument_count; slot++)
            if (scheduled->kernels[i].arguments[slot].use->buffer->kind == BUFFER_STATUS) return true;
    return false;
}

CallTable emit_call_table(Emitter *emitter, const Compiled *variant) {
    const CodegenOptions *options = emitter->options;
    const Plan *plan = variant->plan;
    const Lowered *lowered = plan->scheduled->source->lowered;
    CallTable table = {emitter, plan, emit_functions(emitter, plan), .moving_bases.context = emitter->context};
    table.base_count = lowered->input_count + lowered->output_count;
    table.workspace = table.base_count;
    table.bank_count = (int)maximum(plan->bank_count, 1);
    table.base_count += table.bank_count;
    table.state = plan->state_bytes ? table.base_count++ : -1;
    table.weights = table.base_count++;
    table.status = may_fail(plan->scheduled) ? table.base_count++ : -1;
    table.lengths = lowered->lengths.count ? table.base_count++ : -1;
    table.first_offset = CALL_LIMIT + (lowered->lengths.count > 0);
    table.first_base = KERNEL_FIXED_WORDS;
    table.number_word = options->hooks ? table.first_base++ : 0;
    table.work_word = options->step_work ? table.first_base++ : 0;
    table.changes_state_word = options->step_work && plan->state_bytes ? table.first_base++ : 0;
    table.first_kernel = variant->first_kernel;
    write_rows(&table);
    return table;
}

const MovingBase *moving_bases_of(const CallTable *table, const Region *repeat) {
    const NameEntry *list = name_table_find(&table->moving_bases, (const char *)&repeat, sizeof(const Region *));
    return list ? list->value : NULL;
}

Value table_row(const CallTable *table, int call) {
    return v_offset(table->emitter, table->words, table->word, table->row_starts[call]);
}

Value table_read(const CallTable *table, Value row, int field) {
    Value word =
        v_load(table->emitter, v_offset(table->emitter, row, table->word, field), table->word, 1, (Lanes){1, 1});
    return v_index_from(table->emitter, word);
}

Value table_kernel_row(const CallTable *table, Value call_row) {
    Value back = v_index_affine(table->emitter, table_read(table, call_row, CALL_KERNEL), -1, 0);
    return v_advance(table->emitter, call_row, table->word, back);
}

Value table_next_row(const CallTable *table, Value call_row, Value pointer_count) {
    Value words = v_index_affine(table->emitter, pointer_count, 1, table->first_offset);
    return v_advance(table->emitter, call_row, table->word, words);
}

Value table_address(const CallTable *table, Value bases, const BufferUse *use) {
    Value base = v_load_pointer(table->emitter, bases, v_index(table->emitter, fixed_base(table, use)));
    return v_offset(table->emitter, base, DTYPE_UINT8, plan_offset(table->plan, use) - bank_start(table->plan, use));
}
