/* bundle.c - loop over the heads and the blocks of a bundle, and call each member with the pointers for them. */
#include "codegen/emitters/bundle.h"

#include <string.h>

#include "support/integer.h"

BEGIN_WITHOUT_PADDING

typedef struct {
    int64_t constant;
    Share shares[MOST_LENGTHS];
} Size;

/* One pointer of a member: the bundle's own in `slot`, moved by so many bytes. */
typedef struct {
    int64_t slot, offset, per_row, per_head[MOST_OUTER_AXES];
} Route;

typedef struct {
    Value function;
    int64_t first_route, route_count;
    int64_t units, slab_rows, slab_units; /* the last two are 0 unless it takes a block */
} MemberCall;

struct BundleDescription {
    int64_t worker_bytes; /* of scratch, if there are several workers */
    int64_t lengths_slot; /* 0 if it has no run-time extents */
    Size rows, head_sizes[MOST_OUTER_AXES];
    int64_t block_rows, head_rank, head_bounds[MOST_OUTER_AXES];
    int64_t member_count, most_routes;
    MemberCall members[]; /* the routes follow them */
};

END_WITHOUT_PADDING

static const Route *routes_of(const BundleDescription *description) {
    return (const void *)(description->members + description->member_count);
}

static Size describe_size(const Type *space, int axis) {
    Extent extent = type_size(space, axis);
    Size size = {extent.constant};
    memcpy(size.shares, extent.shares, sizeof size.shares);
    return size;
}

/* The scratch has slot 0. */
static int64_t slot_of(const ScheduledKernel *whole, const Term *term) {
    for (int slot = 1; slot < whole->argument_count; slot++)
        if (whole->arguments[slot].term == term) return slot;
    return 0;
}

static Route describe_route(const ScheduledKernel *whole, const Argument *argument) {
    const Bundle *bundle = whole->bundle;
    if (!argument->term) return (Route){.offset = bundle->members_scratch};
    const Access *access = &argument->term->access;
    int64_t size = dtypes[access->buffer->dtype].bytes;
    const Private *private = bundle_private(bundle, access->buffer);
    if (private) return (Route){0, private->offset + access->offset * size, -private->row_bytes};
    Route route = {slot_of(whole, argument->term)};
    for (const Drift *drift = access->drift; drift; drift = drift->outer)
        for (int head = 0; head < bundle->heads.rank; head++)
            if (drift->loop == bundle->repeats[head]) route.per_head[head] = drift->elements * size;
    return route;
}

const BundleDescription *describe_bundle(Context *context, const ScheduledKernel *whole, const Value *functions,
                                         size_t *bytes) {
    const Bundle *bundle = whole->bundle;
    *bytes = sizeof(BundleDescription);
    for (int i = 0; i < bundle->member_count; i++)
        *bytes += sizeof(MemberCall) + (size_t)bundle->members[i].argument_count * sizeof(Route);
    BundleDescription *description = arena_allocate(context, *bytes, 1);
    *description = (BundleDescription){.worker_bytes = whole->schedule.workers > 1 ? whole->schedule.scratch_bytes : 0,
                                       .lengths_slot = scheduled_has_lengths(whole),
                                       .rows = describe_size(&whole->kernel.result.space, 0),
                                       .block_rows = bundle->block_rows,
                                       .head_rank = bundle->heads.rank,
                                       .member_count = bundle->member_count};
    for (int head = 0; head < bundle->heads.rank; head++) {
        description->head_bounds[head] = bundle->heads.shape[head];
        description->head_sizes[head] = describe_size(&bundle->heads, head);
    }
    Route *routes = (Route *)routes_of(description);
    for (int i = 0, count = 0; i < bundle->member_count; i++) {
        const ScheduledKernel *member = &bundle->members[i];
        const Schedule *schedule = &member->schedule;
        description->members[i] = (MemberCall){functions[i],
                                               count,
                                               member->argument_count,
                                               schedule->units,
                                               member->takes_block * schedule->slab_rows,
                                               member->takes_block * schedule->slab_units};
        description->most_routes = maximum(description->most_routes, member->argument_count);
        for (int slot = 0; slot < member->argument_count; slot++)
            routes[count++] = describe_route(whole, &member->arguments[slot]);
    }
    return description;
}

typedef struct {
    Emitter *emitter;
    const BundleDescription *description;
    Value scratch, handed; /* this worker's, and the array of pointers for a member */
    Value lengths[MOST_LENGTHS], head[MOST_OUTER_AXES];
    Value first_row, end_row;
} Caller;

static Value size_value(const Caller *caller, const Size *size) {
    Extent extent = {size->constant};
    memcpy(extent.shares, size->shares, sizeof extent.shares);
    return extent_value(caller->emitter, &extent, caller->lengths);
}

static Value own_pointer(Emitter *emitter, int64_t slot) {
    return v_load_pointer(emitter, function_parameter(emitter, 0), v_index(emitter, slot));
}

static Value follow(const Caller *caller, const Route *route) {
    Emitter *emitter = caller->emitter;
    Value bytes = v_index_affine(emitter, caller->first_row, route->per_row, route->offset);
    for (int head = 0; head < caller->description->head_rank; head++)
        bytes = v_index_add(emitter, bytes, v_index_affine(emitter, caller->head[head], route->per_head[head], 0));
    return v_advance(emitter, route->slot ? own_pointer(emitter, route->slot) : caller->scratch, DTYPE_UINT8, bytes);
}

/* The member's units that finish the rows before this one. */
static Value units_before(Emitter *emitter, const MemberCall *member, Value row) {
    Value slabs = v_index_divide(emitter, v_index_affine(emitter, row, 1, member->slab_rows - 1), member->slab_rows);
    return v_index_affine(emitter, slabs, member->slab_units, 0);
}

static void call_members(const Caller *caller, bool taking_block) {
    Emitter *emitter = caller->emitter;
    const BundleDescription *description = caller->description;
    for (int i = 0; i < description->member_count; i++) {
        const MemberCall *member = &description->members[i];
        if ((member->slab_rows > 0) != taking_block) continue;
        for (int slot = 0; slot < member->route_count; slot++)
            v_store_pointer(emitter, caller->handed, slot,
                            follow(caller, &routes_of(description)[member->first_route + slot]));
        Value zero = v_index(emitter, 0),
              begin = taking_block ? units_before(emitter, member, caller->first_row) : zero;
        Value end = taking_block ? units_before(emitter, member, caller->end_row) : v_index(emitter, member->units);
        function_call(emitter, member->function, (Value[]){caller->handed, begin, end, zero}, 4);
    }
}

/* Runs those of the head's blocks that lie in the range of units. */
static void emit_head(Caller *caller, Value number, Value rows, Value blocks) {
    Emitter *emitter = caller->emitter;
    const BundleDescription *description = caller->description;
    Value zero = v_index(emitter, 0), before = v_index_multiply(emitter, number, blocks);
    Value first = v_index_maximum(emitter, v_index_subtract(emitter, function_parameter(emitter, 1), before), zero);
    Value end = v_index_minimum(emitter, v_index_subtract(emitter, function_parameter(emitter, 2), before), blocks);
    split_index(emitter, number, description->head_bounds, (int)description->head_rank, caller->head);
    for (int head = 0; description->lengths_slot && head < description->head_rank; head++) {
        Value size = size_value(caller, &description->head_sizes[head]);
        end = v_select(emitter, v_index_less(emitter, caller->head[head], size), end, zero);
    }
    EMIT_IF (emitter, is_needed, v_index_less(emitter, first, end)) {
        caller->first_row = zero;
        call_members(caller, false);
        EMIT_RANGE (emitter, block, first, end, 1) {
            caller->first_row = v_index_affine(emitter, block.index, description->block_rows, 0);
            caller->end_row =
                v_index_minimum(emitter, v_index_affine(emitter, caller->first_row, 1, description->block_rows), rows);
            call_members(caller, true);
        }
    }
}

/* Units go head by head, and each head has only the blocks that this call's rows fill. So the units that a run-time
 * length leaves are the first ones, as the plan expects. */
void emit_bundle(Emitter *emitter, const BundleDescription *description) {
    Caller caller = {emitter, description, own_pointer(emitter, 0)};
    caller.handed = v_pointer_array(emitter, (int)description->most_routes);
    Value skipped = v_index_affine(emitter, function_parameter(emitter, 3), description->worker_bytes, 0);
    caller.scratch = v_advance(emitter, caller.scratch, DTYPE_UINT8, skipped);
    if (description->lengths_slot)
        load_lengths(emitter, own_pointer(emitter, description->lengths_slot), caller.lengths);
    Value rows = size_value(&caller, &description->rows);
    Value blocks =
        v_index_divide(emitter, v_index_affine(emitter, rows, 1, description->block_rows - 1), description->block_rows);
    EMIT_FOR (emitter, head, product(description->head_bounds, (int)description->head_rank))
        emit_head(&caller, head.index, rows, blocks);
}
