/* memory.c - pack buffers into the workspace. Two share bytes only if no step falls in both their lives.
 * Each goes to the lowest gap that holds it. No one order of placing is always best, so the better of two is kept. */
#include "codegen/memory.h"

#include <stdlib.h>

#include "support/integer.h"

typedef struct {
    int64_t offset, bytes; /* the offset is negative until it is placed */
    int first, last;
    int longer; /* the nearest earlier slot that lives longer, or -1: the way past those that have ended */
} Slot;

typedef struct {
    Slot *slots; /* in order of birth */
    int count;
    Slot **order, **neighbours;
} Placement;

Buffer *buffer_owner(Buffer *buffer) {
    return buffer->alias ? buffer->alias : buffer;
}

static void find_tenants(Program *program) {
    program->tenants = NULL;
    program->tenant_count = 0;
    for (int step = 0; step < program->step_count; step++) {
        const Kernel *kernel = program->steps[step].kernel;
        for (int i = 0; i < kernel->argument_count; i++) {
            Buffer *buffer = buffer_owner(kernel->arguments[i].buffer);
            if (buffer->kind != BUFFER_WORKSPACE) continue;
            if (buffer->first_step < 0) {
                buffer->first_step = step;
                APPEND(program->context, program->tenants, program->tenant_count, buffer);
            }
            buffer->last_step = step;
        }
    }
}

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

static int64_t place_in_order(const Placement *placement, int (*compare)(const void *, const void *)) {
    for (int i = 0; i < placement->count; i++) {
        placement->slots[i].offset = -1;
        placement->order[i] = &placement->slots[i];
    }
    qsort((void *)placement->order, (size_t)placement->count, sizeof(Slot *), compare);
    int64_t bytes = 1;
    for (int i = 0; i < placement->count; i++) {
        Slot *slot = placement->order[i];
        slot->offset = lowest_gap(placement, slot);
        bytes = maximum(bytes, slot->offset + slot->bytes);
    }
    return bytes;
}

void place_buffers(Program *program) {
    static int (*const orders[])(const void *, const void *) = {by_size, by_length_of_life};
    Context *context = program->context;
    find_tenants(program);
    int count = program->tenant_count;
    Placement placement = {NEW_ARRAY(context, Slot, count), count, NEW_ARRAY(context, Slot *, count),
                           NEW_ARRAY(context, Slot *, count)};
    for (int i = 0; i < count; i++) {
        const Buffer *tenant = program->tenants[i];
        int longer = i - 1;
        while (longer >= 0 && placement.slots[longer].last <= tenant->last_step)
            longer = placement.slots[longer].longer;
        placement.slots[i] = (Slot){.bytes = round_up(tenant->bytes, program->target->alignment),
                                    .first = tenant->first_step,
                                    .last = tenant->last_step,
                                    .longer = longer};
    }
    program->workspace_bytes = INT64_MAX;
    for (int order = 0; order < COUNT(orders); order++) {
        int64_t bytes = place_in_order(&placement, orders[order]);
        if (bytes >= program->workspace_bytes) continue;
        program->workspace_bytes = bytes;
        for (int i = 0; i < count; i++) program->tenants[i]->offset = placement.slots[i].offset;
    }
}
