/* transposing.c - find whether a map reads along one axis and writes along another, and so gains from moving whole
 * patches (emitters/transpose.c). It would otherwise load or store its elements one by one. */
#include "codegen/schedules/tiling.h"

#include "support/integer.h"

/* The axis of several positions along which the access has this stride, or -1. */
static int axis_with_stride(const Type *space, const Access *access, int64_t stride) {
    int axis = space->rank - 1;
    while (axis >= 0 && (space->shape[axis] == 1 || access->strides[axis] != stride)) axis--;
    return axis;
}

/* Whether every load takes a vector along the schedule's axis from adjacent elements, or from one. */
static bool loads_along(const Expression *expression, const MapSchedule *map) {
    bool moves = false;
    for (const Term *term = expression->terms; term < expression_root(expression); term++) {
        int64_t stride = term->access.strides[map->word > 1 ? map->word_axis : map->along];
        if (stride < 0 || stride > 1 || term->access.strides[map->along] != stride * map->word) return false;
        const Term *index = term->kind == TERM_LOAD ? term->operands[INDEX_OPERAND] : NULL;
        if (index && (map->word > 1 || term_varies_along(index, (int)map->along))) return false;
        if (term->kind == TERM_STORE) return false;
        moves |= stride && term->kind == TERM_LOAD;
    }
    return moves;
}

/* A short axis will do if it is taken whole, and its stores then fill vectors. */
static bool choose_patch(const Target *target, const Expression *expression, MapSchedule *map) {
    const Type *space = &expression->space;
    const Access *store = &expression_root(expression)->access;
    map->across = axis_with_stride(space, store, map->word);
    if (map->across < 0) return false;
    int64_t across = space->shape[map->across], most = target->lanes / map->word;
    for (map->along = 0; map->along < space->rank; map->along++) {
        if (map->along == map->across || space->shape[map->along] * 2 < most || !loads_along(expression, map)) continue;
        if (map->word > 1 && map->along == map->word_axis) continue;
        bool is_whole = across < most && is_power_of_two(across) && store->strides[map->along] == across * map->word;
        map->vectors = is_whole ? across : most;
        if (is_whole || across * 2 >= most) return true;
    }
    return false;
}

bool tile_transpose(const Conditions *conditions, const Kernel *kernel, Schedule *schedule) {
    const Target *target = conditions->target;
    const Expression *expression = &kernel->result;
    const Term *store = expression_root(expression);
    /* Its code is too long for a microcontroller, and its units for a bundle or a step. */
    if (!target->level2_bytes || target->lanes == 1 || target->lanes > MAX_TILE_VECTORS || conditions->block_rows ||
        conditions->is_cut_finely)
        return false;
    enum { MOST_TERMS = 12, FEW_STRIPS = 4 };
    if (expression->space.extents || expression->count > MOST_TERMS || store->operands[INDEX_OPERAND] ||
        store->dtype == DTYPE_BOOL)
        return false;
    MapSchedule map = {.word = 1, .word_axis = axis_with_stride(&expression->space, &store->access, 1)};
    if (!choose_patch(target, expression, &map)) {
        map.word = map.word_axis > 0 ? expression->space.shape[map.word_axis] : target->lanes;
        if (map.word >= target->lanes || !is_power_of_two(map.word) || !choose_patch(target, expression, &map))
            return false;
    }
    int64_t strip = map_strip(target, &map, 0), strips = divide_up(expression->space.shape[0], strip);
    /* The first axis may be a few channels, which would leave threads idle. They then share out the second. */
    int64_t shares = strips < FEW_STRIPS * conditions->workers ? conditions->workers : 1;
    *schedule = (Schedule){METHOD_MAP, .units = strips * shares, .slab_units = shares, .slab_rows = strip, .map = map};
    return true;
}
