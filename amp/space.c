/* space.c - what all spaces have in common. */
#include "amp/space.h"

const double format_noise[FORMAT_COUNT] = {
    [FORMAT_BFLOAT16] = 3e-6, [FORMAT_FLOAT16] = 5e-8, [FORMAT_INT8] = 1e-4, [FORMAT_INT4] = 8e-3};

Space *space_create(Context *context, const Anatomy *anatomy, const RewriteOptions *options) {
    Space *space = NEW(context, Space);
    *space = (Space){anatomy, *options, .units_of = NEW_ARRAY(context, NodeUnits, anatomy->graph->node_count)};
    for (int i = 0; i < anatomy->graph->node_count; i++) space->units_of[i] = (NodeUnits){NO_UNIT, NO_UNIT};
    return space;
}

int *space_levels(Context *context, const Space *space, Tier tier) {
    int *levels = NEW_ARRAY(context, int, space->unit_count);
    for (int i = 0; i < space->unit_count; i++)
        while (space->units[i].rungs[levels[i]].tier < tier) levels[i]++;
    return levels;
}
