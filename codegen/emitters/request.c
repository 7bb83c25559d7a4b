/* request.c - the checks run without branches where they can, and the last one that fails sets the status. */
#include "codegen/emitters/request.h"

#include <string.h>

#include "codegen/emit/cpu_check.h"
#include "codegen/emitters/emitters.h"
#include "codegen/emitters/statuses.h"

static void refuse_if(Emitter *emitter, Variable status, Value condition, int code) {
    Value old = v_get(emitter, status);
    v_set(emitter, status, v_select(emitter, condition, v_index(emitter, code), old));
}

static void refuse_null(Emitter *emitter, Variable status, Value pointer, int code) {
    refuse_if(emitter, status, is_null(emitter, pointer), code);
}

static void refuse_misaligned(Emitter *emitter, Variable status, Value bases, int base, int code) {
    Value pointer = v_load_pointer(emitter, bases, v_index(emitter, base));
    refuse_if(emitter, status, is_misaligned(emitter, pointer), code);
}

/* The caller's size_t is a signed index here, so a very large one is negative. */
static void refuse_long(Emitter *emitter, Variable status, Value length, int64_t bound) {
    refuse_if(emitter, status, v_index_less(emitter, v_index(emitter, bound), length), RUN_BAD_LENGTH);
    refuse_if(emitter, status, v_index_less(emitter, length, v_index(emitter, 0)), RUN_BAD_LENGTH);
}

static Value length_place(Emitter *emitter, Value lengths, int place) {
    return v_offset(emitter, lengths, DTYPE_INT32, place);
}

static void store_length(Emitter *emitter, Value lengths, int place, Value length) {
    v_store(emitter, length_place(emitter, lengths, place), DTYPE_INT32, 1, (Lanes){1, 1},
            index_as_int(emitter, length));
}

Value load_length(Emitter *emitter, Value words, int place) {
    return v_index_from(emitter, v_load(emitter, length_place(emitter, words, place), DTYPE_INT32, 1, (Lanes){1, 1}));
}

int length_pointers(const Target *target) {
    return MOST_LENGTHS * (int)sizeof(int32_t) / target->pointer_bytes;
}

Value is_accepted(Emitter *emitter, Value status) {
    return v_index_equal(emitter, status, v_index(emitter, RUN_OK));
}

/* The state is read only once its pointer has been accepted. A length that it keeps must fit before the call, which a
 * state that was never reset may not, and after it. */
static void take_kept_lengths(const Entry *entry, Value bases, Variable status, Value *lengths) {
    Emitter *emitter = entry->emitter;
    for (int place = 0; place < entry->lengths.count; place++) {
        if (!entry->lengths.next[place]) continue;
        Variable kept = v_variable(emitter, v_index(emitter, 0));
        EMIT_IF (emitter, readable, is_accepted(emitter, v_get(emitter, status))) {
            Value state = v_load_pointer(emitter, bases, v_index(emitter, entry->table.state));
            v_set(emitter, kept, load_length(emitter, state, place));
        }
        lengths[place] = v_get(emitter, kept);
        refuse_long(emitter, status, lengths[place], entry->lengths.items[place]->bound);
    }
    EMIT_IF (emitter, in_range, is_accepted(emitter, v_get(emitter, status)))
        for (int place = 0; place < entry->lengths.count; place++)
            if (entry->lengths.next[place])
                refuse_long(emitter, status, extent_value(emitter, entry->lengths.next[place], lengths),
                            entry->lengths.items[place]->bound);
}

static void refuse_short(const Request *request) {
    Emitter *emitter = request->entry->emitter;
    const Lengths *lengths = &request->entry->lengths;
    if (!lengths->shrunk_count) return;
    EMIT_IF (emitter, in_range, is_accepted(emitter, v_get(emitter, request->status)))
        for (int i = 0; i < lengths->shrunk_count; i++) {
            Value extent = extent_value(emitter, lengths->shrunk[i], request->lengths);
            refuse_if(emitter, request->status, v_index_less(emitter, extent, v_index(emitter, 0)), RUN_BAD_LENGTH);
        }
}

void apply_lengths(const Entry *entry, Value bases, const Value *lengths, Value words) {
    Emitter *emitter = entry->emitter;
    const CallTable *table = &entry->table;
    for (int place = 0; place < entry->lengths.count; place++) store_length(emitter, words, place, lengths[place]);
    v_store_pointer(emitter, bases, table->lengths, words);
    for (int i = 0; i < table->limit_count; i++) {
        const UnitLimit *limit = &table->limits[i].limit;
        Value units = v_index(emitter, emitter->target->pointer_bytes == 4 ? INT32_MAX : INT64_MAX);
        if (limit->rows) {
            Value rows = v_index_affine(emitter, extent_value(emitter, limit->rows, lengths), 1, limit->slab_rows - 1);
            units = v_index_affine(emitter, v_index_divide(emitter, rows, limit->slab_rows), limit->slab_units, 0);
        }
        store_index(emitter, bases, table->limits[i].number, units);
    }
    for (int i = 0; i < table->appending_count; i++) {
        const AppendingBase *base = &table->appending_bases[i];
        Value from = v_load_pointer(emitter, bases, v_index(emitter, base->from));
        Value bytes = v_index_affine(emitter, extent_value(emitter, base->extent, lengths), base->bytes, 0);
        v_store_pointer(emitter, bases, base->number, v_advance(emitter, from, DTYPE_UINT8, bytes));
    }
}

void keep_lengths(const Entry *entry, Value bases, const Value *lengths, bool resets) {
    Emitter *emitter = entry->emitter;
    if (!entry->lengths.kept_count) return;
    EMIT_IF (emitter, succeeded, is_accepted(emitter, read_status(&entry->table, bases))) {
        Value state = v_load_pointer(emitter, bases, v_index(emitter, entry->table.state));
        for (int place = 0; place < entry->lengths.count; place++) {
            const Extent *next = entry->lengths.next[place];
            if (next)
                store_length(emitter, state, place,
                             resets ? v_index(emitter, 0) : extent_value(emitter, next, lengths));
        }
    }
}

static int passed_lengths(const Entry *entry) {
    return entry->lengths.count - entry->lengths.kept_count;
}

int memory_parameter_count(const Entry *entry) {
    return entry->image->is_apart + (entry->table.state >= 0) + entry->table.bank_count;
}

const char *run_parameters(const Entry *entry) {
    int ports = entry->table.workspace, count = ports + passed_lengths(entry) + memory_parameter_count(entry);
    char *letters = memset(NEW_ARRAY(entry->emitter->context, char, count + 1), 'p', (size_t)count);
    memset(letters + ports, 'x', (size_t)passed_lengths(entry));
    return letters;
}

Request request_start(const Entry *entry, Value bases) {
    return (Request){entry, bases, v_variable(entry->emitter, v_index(entry->emitter, RUN_OK))};
}

void request_refuse_null(const Request *request, Value pointer, int code) {
    refuse_null(request->entry->emitter, request->status, pointer, code);
}

/* Those that the caller gives are the first. */
static int given_bases(const Entry *entry) {
    return entry->table.weights + entry->image->is_apart;
}

static void check_run(const Request *request) {
    const Entry *entry = request->entry;
    const CallTable *table = &entry->table;
    Emitter *emitter = entry->emitter;
    Variable status = request->status;
    for (int i = 0; i < entry->lengths.count; i++)
        if (!entry->lengths.next[i]) refuse_long(emitter, status, request->lengths[i], entry->lengths.items[i]->bound);
    if (table->state >= 0) refuse_misaligned(emitter, status, request->bases, table->state, RUN_MISALIGNED_STATE);
    for (int bank = 0; bank < table->bank_count; bank++)
        refuse_misaligned(emitter, status, request->bases, table->workspace + bank, RUN_MISALIGNED_WORKSPACE);
    /* The pointers are tested in a loop, because LLVM takes cubic time over a chain of one test for each. */
    EMIT_FOR (emitter, base, given_bases(entry))
        refuse_null(emitter, status, v_load_pointer(emitter, request->bases, base.index), RUN_NULL_POINTER);
}

/* The bases have the workspace, the state and the weights in that order, and the parameters the other way round. */
static int parameter_of_base(const Entry *entry, int base) {
    const CallTable *table = &entry->table;
    if (base < table->workspace) return base;
    int weights = table->workspace + passed_lengths(entry), state = weights + entry->image->is_apart;
    if (base == table->weights) return weights;
    return base == table->state ? state : state + (table->state >= 0) + base - table->workspace;
}

void request_take_run(Request *request, int first_parameter) {
    const Entry *entry = request->entry;
    Emitter *emitter = entry->emitter;
    for (int i = 0; i < given_bases(entry); i++)
        v_store_pointer(emitter, request->bases, i,
                        function_parameter(emitter, first_parameter + parameter_of_base(entry, i)));
    for (int place = 0, next = first_parameter + entry->table.workspace; place < entry->lengths.count; place++)
        if (!entry->lengths.next[place]) request->lengths[place] = function_parameter(emitter, next++);
    check_run(request);
}

void request_take_array(Request *request, Value array) {
    const Entry *entry = request->entry;
    Emitter *emitter = entry->emitter;
    int pointers = given_bases(entry);
    for (int i = 0; i < pointers; i++)
        v_store_pointer(emitter, request->bases, i, v_load_pointer(emitter, array, v_index(emitter, i)));
    for (int place = 0; place < entry->lengths.count; place++)
        if (!entry->lengths.next[place])
            request->lengths[place] = load_index(emitter, array, v_index(emitter, pointers + place));
    check_run(request);
}

/* A reset's kernels only store constants, so they need no base but the state and the weights. */
void request_take_reset(Request *request) {
    const Entry *entry = request->entry;
    const CallTable *table = &entry->table;
    Emitter *emitter = entry->emitter;
    Value state = function_parameter(emitter, entry->image->is_apart);
    for (int i = 0; i < entry->lengths.count; i++) request->lengths[i] = v_index(emitter, 0);
    for (int bank = 0; bank < table->bank_count; bank++)
        v_store_pointer(emitter, request->bases, table->workspace + bank, v_null(emitter));
    v_store_pointer(emitter, request->bases, table->state, state);
    refuse_misaligned(emitter, request->status, request->bases, table->state, RUN_MISALIGNED_STATE);
    request_refuse_null(request, state, RUN_NULL_POINTER);
    if (!entry->image->is_apart) return;
    v_store_pointer(emitter, request->bases, table->weights, function_parameter(emitter, 0));
    request_refuse_null(request, function_parameter(emitter, 0), RUN_NULL_POINTER);
}

/* The memory of a file that was once checked may since have been erased, or given another file. */
static void take_weights(const Request *request) {
    const Entry *entry = request->entry;
    Emitter *emitter = entry->emitter;
    Value start = entry->image->address;
    if (entry->image->is_apart) {
        start = v_load_pointer(emitter, request->bases, v_index(emitter, entry->table.weights));
        EMIT_IF (emitter, readable, is_accepted(emitter, v_get(emitter, request->status)))
            v_set(emitter, request->status,
                  v_index_from(emitter, function_call(emitter, entry->image->identify, &start, 1)));
    }
    if (start) v_store_pointer(emitter, request->bases, entry->table.weights, image_weights(entry->image, start));
}

Value request_finish(Request *request, bool resets) {
    const Entry *entry = request->entry;
    Emitter *emitter = entry->emitter;
    if (entry->lengths.kept_count && !resets)
        take_kept_lengths(entry, request->bases, request->status, request->lengths);
    if (!resets) refuse_short(request);
    take_weights(request);
    refuse_if(emitter, request->status, cpu_is_lacking(emitter), RUN_UNSUPPORTED_CPU);
    refuse_if(emitter, request->status, cpu_lacks_only_permission(emitter), RUN_AMX_REFUSED);
    return v_get(emitter, request->status);
}
