/* slices.c - run the tree of steps from a record, so that it can stop after any unit of any kernel.
 * What steps.c keeps on the stack is in the record: the bases, the turn of each repeat, and how far the run has come.
 * The tree becomes a list of places, one for each step. At a place the code either notes a row of calls to make, or
 * tests whether to enter a body, and in both cases notes the place to come to next. */
#include "codegen/emitters/slices.h"

#include "codegen/emitters/statuses.h"
#include "codegen/schedules/work.h"
#include "support/integer.h"

/* The record's fields, each of a pointer's size. The turns follow them, then any lengths, and last the bases. */
enum {
    FIELD_PLACE,
    FIELD_ROW,
    FIELD_CALLS, /* that are still to be made from that row on */
    FIELD_UNIT,  /* the first of the row's that has not run, or less */
    FIELD_STATUS,
    FIELD_HAS_CHANGED_STATE,
    FIELD_TURNS /* one for each depth of repeats */
};

enum { PLACE_NONE /* so that a record of zeros holds no run */, PLACE_END, FIRST_PLACE };

typedef struct {
    const Step *step;
    int body, next; /* places */
    int depth;      /* how many repeats are around it */
} Place;

typedef struct {
    const Entry *entry;
    Emitter *emitter;
    const CallTable *table;
    Place *places; /* from FIRST_PLACE on */
    int place_count, start;
    int lengths_field, bases_field;
} Slicer;

/* Returns the place of the list's first step, or `after` if it has none. Recurses no deeper than steps nest. */
static int add_places(Slicer *slicer, const Step *steps, int after, int depth) {
    int first = slicer->place_count;
    for (const Step *step = steps; step; step = step->next) {
        Place place = {step, .next = step->next ? FIRST_PLACE + slicer->place_count + 1 : after, .depth = depth};
        APPEND(slicer->emitter->context, slicer->places, slicer->place_count, place);
    }
    slicer->lengths_field = (int)maximum(slicer->lengths_field, FIELD_TURNS + depth);
    for (int i = first, end = slicer->place_count; i < end; i++) {
        Place place = slicer->places[i];
        int way_out = place.step->kind == STEP_IF ? place.next : FIRST_PLACE + i;
        int body = add_places(slicer, place.step->body, way_out, depth + (place.step->kind == STEP_REPEAT));
        slicer->places[i].body = body;
    }
    return steps ? FIRST_PLACE + first : after;
}

/* The record is the first parameter of every function here. */
static Value field_address(const Slicer *slicer, int field) {
    Emitter *emitter = slicer->emitter;
    return v_offset(emitter, function_parameter(emitter, 0), DTYPE_UINT8,
                    (int64_t)field * emitter->target->pointer_bytes);
}

static Value get(const Slicer *slicer, int field) {
    return load_index(slicer->emitter, function_parameter(slicer->emitter, 0), v_index(slicer->emitter, field));
}

static void set(const Slicer *slicer, int field, Value index) {
    store_index(slicer->emitter, function_parameter(slicer->emitter, 0), field, index);
}

static void set_to(const Slicer *slicer, int field, int64_t number) {
    set(slicer, field, v_index(slicer->emitter, number));
}

static Value holds(const Slicer *slicer, int field, int64_t number) {
    return v_index_equal(slicer->emitter, get(slicer, field), v_index(slicer->emitter, number));
}

static void begin_entry(const Slicer *slicer, const char *name, const char *more_parameters) {
    Emitter *emitter = slicer->emitter;
    const char *parameters = arena_format(emitter->context, "p%s", more_parameters);
    function_begin(emitter, (Signature){name, parameters, .returns_int = true, .is_entry = true});
    return_if(emitter, is_null(emitter, function_parameter(emitter, 0)), RUN_NULL_POINTER);
}

/* It drops any earlier run, even if the new one is refused. */
static void emit_start(const Slicer *slicer) {
    Emitter *emitter = slicer->emitter;
    begin_entry(slicer, "start", run_parameters(slicer->entry));
    for (int field = 0; field < slicer->lengths_field; field++) set_to(slicer, field, 0);
    Request request = request_start(slicer->entry, field_address(slicer, slicer->bases_field));
    request_take_run(&request, 1);
    return_if_failed(emitter, index_as_int(emitter, request_finish(&request, false)));
    if (slicer->table->lengths >= 0)
        apply_lengths(slicer->entry, request.bases, request.lengths, field_address(slicer, slicer->lengths_field));
    set_to(slicer, FIELD_PLACE, slicer->start);
    return_code(emitter, RUN_OK);
}

/* A repeat leaves its turn at 0, for the next repeat of that depth. */
static void pass_place(Emitter *emitter, int number, const void *argument) {
    const Slicer *slicer = argument;
    const Place *place = &slicer->places[number];
    const Step *step = place->step;
    Value bases = field_address(slicer, slicer->bases_field), zero = v_index(emitter, 0), enters;
    if (step->kind == STEP_CALLS) {
        v_store_pointer(emitter, function_parameter(emitter, 0), FIELD_ROW, table_row(slicer->table, step->first_call));
        set_to(slicer, FIELD_CALLS, step->end_call - step->first_call);
        set_to(slicer, FIELD_PLACE, place->next);
        return;
    }
    if (step->kind == STEP_REPEAT) {
        Value turn = get(slicer, FIELD_TURNS + place->depth);
        enters = v_index_less(emitter, turn, v_index(emitter, step->region->turns));
        move_bases(slicer->table, bases, step, turn);
        set(slicer, FIELD_TURNS + place->depth, v_select(emitter, enters, v_index_affine(emitter, turn, 1, 1), zero));
    } else {
        enters = condition_holds(slicer->table, bases, step);
    }
    set(slicer, FIELD_PLACE, v_select(emitter, enters, v_index(emitter, place->body), v_index(emitter, place->next)));
}

static void end_run(const Slicer *slicer, Value bases) {
    Emitter *emitter = slicer->emitter;
    Value lengths[MOST_LENGTHS], words = field_address(slicer, slicer->lengths_field);
    for (int place = 0; place < slicer->entry->lengths.count; place++)
        lengths[place] = load_length(emitter, words, place);
    keep_lengths(slicer->entry, bases, lengths, false);
    set_to(slicer, FIELD_PLACE, PLACE_NONE);
    return_code(emitter, RUN_OK);
}

/* Pays for as many units from `begin` on as the budget allows, and returns where they end. */
static Value afford_units(Emitter *emitter, Variable budget, Value work, Value begin, Value end) {
    Variable stop = v_variable(emitter, begin);
    Label again = v_label(emitter);
    Value unit = v_get(emitter, stop), left = v_index_subtract(emitter, v_get(emitter, budget), work);
    EMIT_IF (emitter, is_wanted, v_index_less(emitter, unit, end))
        EMIT_IF (emitter, is_paid, v_index_less(emitter, v_index(emitter, -1), left)) {
            v_set(emitter, budget, left);
            v_set(emitter, stop, v_index_affine(emitter, unit, 1, 1));
            v_jump(emitter, again);
        }
    return v_get(emitter, stop);
}

static void run_units(const Slicer *slicer, Value bases, Value row, Value begin, Value end) {
    Emitter *emitter = slicer->emitter;
    const CallTable *table = slicer->table;
    if (table->changes_state_word) {
        Value changes = table_read(table, table_kernel_row(table, row), table->changes_state_word);
        set(slicer, FIELD_HAS_CHANGED_STATE, v_index_maximum(emitter, changes, get(slicer, FIELD_HAS_CHANGED_STATE)));
    }
    function_call(emitter, slicer->entry->steps.part, (Value[]){bases, row, begin, end}, 4);
    Value status = read_status(table, bases);
    EMIT_IF (emitter, raised, v_index_less(emitter, v_index(emitter, RUN_OK), status)) {
        set_to(slicer, FIELD_PLACE, PLACE_NONE);
        function_return(emitter, index_as_int(emitter, status));
    }
}

/* Goes on with the present call, and returns from the step unless it finishes that. */
static void continue_call(const Slicer *slicer, Value bases, Variable budget) {
    Emitter *emitter = slicer->emitter;
    const CallTable *table = slicer->table;
    Value record = function_parameter(emitter, 0), row = v_load_pointer(emitter, record, v_index(emitter, FIELD_ROW));
    Value kernel = table_kernel_row(table, row), begin = get(slicer, FIELD_UNIT), end = call_limit(table, bases, row);
    begin = v_index_maximum(emitter, begin, table_read(table, row, CALL_BEGIN));
    end = v_index_minimum(emitter, end, table_read(table, row, CALL_END));
    Value stop = afford_units(emitter, budget, table_read(table, kernel, table->work_word), begin, end);
    EMIT_IF (emitter, has_units, v_index_less(emitter, begin, stop)) run_units(slicer, bases, row, begin, stop);
    set(slicer, FIELD_UNIT, stop);
    return_if(emitter, v_index_less(emitter, stop, end), RUN_PENDING);
    v_store_pointer(emitter, record, FIELD_ROW,
                    table_next_row(table, row, table_read(table, kernel, KERNEL_POINTER_COUNT)));
    set(slicer, FIELD_CALLS, v_index_affine(emitter, get(slicer, FIELD_CALLS), 1, -1));
    set_to(slicer, FIELD_UNIT, 0);
}

/* The bases that point into the record are set afresh, so that the caller may move it between steps. */
static void emit_step(const Slicer *slicer) {
    Emitter *emitter = slicer->emitter;
    const CallTable *table = slicer->table;
    begin_entry(slicer, "step", "");
    return_if(emitter, holds(slicer, FIELD_PLACE, PLACE_NONE), RUN_NO_JOB);
    Value bases = field_address(slicer, slicer->bases_field);
    if (table->status >= 0) v_store_pointer(emitter, bases, table->status, field_address(slicer, FIELD_STATUS));
    if (table->lengths >= 0)
        v_store_pointer(emitter, bases, table->lengths, field_address(slicer, slicer->lengths_field));
    Variable budget = v_variable(emitter, v_index(emitter, emitter->options->step_work));

    Label again = v_label(emitter);
    Value is_between = holds(slicer, FIELD_CALLS, 0), is_last = holds(slicer, FIELD_PLACE, PLACE_END);
    EMIT_IF (emitter, ends, v_binary(emitter, SCALAR_AND, DTYPE_BOOL, is_between, is_last)) end_run(slicer, bases);
    Value left = v_index_affine(emitter, v_get(emitter, budget), 1, -DISPATCH_WORK);
    return_if(emitter, v_index_less(emitter, left, v_index(emitter, 0)), RUN_PENDING);
    v_set(emitter, budget, left);
    EMIT_BOTH_WAYS (emitter, between, is_between) {
        if (!between.holds)
            continue_call(slicer, bases, budget);
        else if (slicer->place_count)
            v_switch(emitter, v_index_affine(emitter, get(slicer, FIELD_PLACE), 1, -FIRST_PLACE), slicer->place_count,
                     pass_place, slicer);
    }
    v_jump(emitter, again);
}

static void emit_cancel(const Slicer *slicer) {
    Emitter *emitter = slicer->emitter;
    begin_entry(slicer, "cancel", "");
    return_if(emitter, holds(slicer, FIELD_PLACE, PLACE_NONE), RUN_OK);
    set_to(slicer, FIELD_PLACE, PLACE_NONE);
    if (slicer->table->changes_state_word)
        return_if(emitter, holds(slicer, FIELD_HAS_CHANGED_STATE, 1), RUN_PARTIAL_STATE);
    return_code(emitter, RUN_OK);
}

int emit_slices(const Entry *entry) {
    Slicer slicer = {entry, entry->emitter, &entry->table};
    slicer.start = add_places(&slicer, entry->table.plan->run, PLACE_END, 0);
    slicer.bases_field = slicer.lengths_field + (entry->lengths.count ? length_pointers(entry->emitter->target) : 0);
    emit_start(&slicer);
    emit_step(&slicer);
    emit_cancel(&slicer);
    return slicer.bases_field + entry->table.base_count;
}
