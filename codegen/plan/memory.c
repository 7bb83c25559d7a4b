/* memory.c - give each buffer an offset in the workspace. Two share bytes only if no call falls in both their lives.
 * The buffers are placed one by one, each in the lowest gap that holds it. The result depends on their order, and no
 * one order is always best, so two are tried: largest first, and longest-lived first. While gaps make the workspace
 * larger than it has to be, the buffer that ends highest is moved forward in the order, and all are placed again. */
#include "codegen/plan/memory.h"

#include <stdlib.h>
#include <string.h>

#include "support/integer.h"

enum { MOST_REPAIRS = 48, MOST_PLACINGS = 20000 /* of single buffers in all, for each order */ };

typedef struct {
    int64_t offset, bytes; /* the offset is negative until it is placed */
    int first, last;
    /* The nearest earlier slot that lives longer, or -1; a search for live neighbours follows it to skip slots that
     * have ended. */
    int longer;
} Slot;

typedef struct {
    Slot *slots; /* in order of birth */
    int count;
    Slot **order, **neighbours;
} Placement;

static int compare_keys(int64_t a, int64_t b, const Slot *first, const Slot *second) {
    return a != b ? (a > b) - (a < b) : (first > second) - (first < second);
}

static int by_offset(const void *a, const void *b) {
    const Slot *first = *(Slot *const *)a, *second = *(Slot *const *)b;
    return compare_keys(first->offset, second->offset, first, second);
}

static int by_size(const void *a, const void *b) {
    const Slot *first = *(Slot *const *)a, *second = *(Slot *const *)b;
    return compare_keys(-first->bytes, -second->bytes, first, second);
}

static int by_length_of_life(const void *a, const void *b) {
    const Slot *first = *(Slot *const *)a, *second = *(Slot *const *)b;
    return compare_keys(first->first - first->last, second->first - second->last, first, second);
}

static int64_t lowest_gap(const Placement *placement, const Slot *slot) {
    Slot *slots = placement->slots;
    int place = (int)(slot - slots), count = 0;
    for (int i = place + 1; i < placement->count && slots[i].first <= slot->last; i++)
        if (slots[i].offset >= 0) placement->neighbours[count++] = &slots[i];
    for (int i = place - 1; i >= 0; i = slots[i].last < slot->first ? slots[i].longer : i - 1)
        if (slots[i].last >= slot->first && slots[i].offset >= 0) placement->neighbours[count++] = &slots[i];
    qsort((void *)placement->neighbours, (size_t)count, sizeof(Slot *), by_offset);
    int64_t offset = 0;
    for (int i = 0; i < count && placement->neighbours[i]->offset < offset + slot->bytes; i++)
        offset = maximum(offset, placement->neighbours[i]->offset + placement->neighbours[i]->bytes);
    return offset;
}

/* Places every slot. Returns the position, in the order, of the one that ends highest, which sets the size of the
 * workspace. */
static int place_in_order(const Placement *placement) {
    Slot **order = placement->order;
    for (int i = 0; i < placement->count; i++) order[i]->offset = -1;
    int top = 0;
    for (int i = 0; i < placement->count; i++) {
        order[i]->offset = lowest_gap(placement, order[i]);
        if (order[i]->offset + order[i]->bytes > order[top]->offset + order[top]->bytes) top = i;
    }
    return top;
}

/* Moves a slot forward in the order, to just before the nearest earlier one that is alive at the same time and so may
 * have taken its gap. */
static void promote(Slot **order, int place) {
    Slot *slot = order[place];
    int rival = place - 1;
    while (rival > 0 && (order[rival]->last < slot->first || order[rival]->first > slot->last)) rival--;
    memmove((void *)(order + rival + 1), (void *)(order + rival), (size_t)(place - rival) * sizeof(Slot *));
    order[rival] = slot;
}

/* The bytes in use during each call. */
static int64_t *find_usage(const Plan *plan, const Placement *placement) {
    int64_t *bytes = NEW_ARRAY(plan->context, int64_t, plan->call_count + 1);
    for (const Slot *slot = placement->slots; slot < placement->slots + placement->count; slot++) {
        bytes[slot->first] += slot->bytes;
        bytes[slot->last + 1] -= slot->bytes;
    }
    for (int call = 1; call < plan->call_count; call++) bytes[call] += bytes[call - 1]; /* from changes to totals */
    return bytes;
}

static int busiest_call(const Plan *plan, const int64_t *bytes_in_use) {
    int busiest = 0;
    for (int call = 1; call < plan->call_count; call++)
        if (bytes_in_use[call] > bytes_in_use[busiest]) busiest = call;
    return busiest;
}

/* Returns the size of the best placement so far, which the tenants have. */
static int64_t improve(Home *const *tenants, const Placement *placement, int64_t best, int64_t least) {
    int64_t repairs = minimum(MOST_REPAIRS, MOST_PLACINGS / placement->count);
    for (int64_t repair = 0; repair <= repairs && best > least; repair++) {
        int top = place_in_order(placement);
        int64_t bytes = placement->order[top]->offset + placement->order[top]->bytes;
        if (bytes < best) {
            best = bytes;
            for (int i = 0; i < placement->count; i++) tenants[i]->offset = placement->slots[i].offset;
        }
        if (top) promote(placement->order, top);
    }
    return best;
}

static Placement placement_create(const Plan *plan, Home *const *tenants, int count) {
    Context *context = plan->context;
    Placement placement = {NEW_ARRAY(context, Slot, count), count, NEW_ARRAY(context, Slot *, count),
                           NEW_ARRAY(context, Slot *, count)};
    for (int i = 0; i < count; i++) {
        const Home *tenant = tenants[i];
        int longer = i - 1;
        while (longer >= 0 && placement.slots[longer].last <= tenant->last_call)
            longer = placement.slots[longer].longer;
        placement.slots[i] = (Slot){
            .bytes = home_room(plan, tenant), .first = tenant->first_call, .last = tenant->last_call, .longer = longer};
    }
    return placement;
}

/* No placement can be smaller than `least`, the bytes in use during the busiest call. */
static int64_t place_all(Home *const *tenants, const Placement *placement, int64_t least) {
    static int (*const orders[])(const void *, const void *) = {by_size, by_length_of_life};
    int64_t bytes = placement->count ? INT64_MAX : 1;
    for (int order = 0; placement->count && order < COUNT(orders); order++) {
        for (int i = 0; i < placement->count; i++) placement->order[i] = &placement->slots[i];
        qsort((void *)placement->order, (size_t)placement->count, sizeof(Slot *), orders[order]);
        bytes = improve(tenants, placement, bytes, least);
    }
    return bytes;
}

int64_t home_room(const Plan *plan, const Home *home) {
    return round_up(home->bytes, plan->scheduled->target->alignment);
}

void place_buffers(Plan *plan) {
    Placement placement = placement_create(plan, plan->tenants, plan->tenant_count);
    plan->bytes_in_use = find_usage(plan, &placement);
    plan->busiest_call = busiest_call(plan, plan->bytes_in_use);
    plan->workspace_bytes = place_all(plan->tenants, &placement, plan->bytes_in_use[plan->busiest_call]);
}

int64_t place_together(const Plan *plan, Home *const *tenants, int count) {
    Placement placement = placement_create(plan, tenants, count);
    const int64_t *bytes_in_use = find_usage(plan, &placement);
    return place_all(tenants, &placement, bytes_in_use[busiest_call(plan, bytes_in_use)]);
}

void place_in_gaps(const Plan *plan, const int *order, int bank, int64_t bytes) {
    Placement placement = placement_create(plan, plan->tenants, plan->tenant_count);
    for (int i = 0; i < placement.count; i++)
        placement.slots[i].offset = plan->tenants[i]->bank == bank ? plan->tenants[i]->offset : -1;
    for (int i = 0; i < placement.count; i++) {
        Home *tenant = plan->tenants[order[i]];
        Slot *slot = &placement.slots[order[i]];
        if (tenant->bank <= bank) continue;
        int64_t offset = lowest_gap(&placement, slot);
        if (offset + slot->bytes > bytes) continue;
        tenant->offset = slot->offset = offset;
        tenant->bank = bank;
    }
}
