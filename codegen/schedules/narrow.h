/* narrow.h - fill the vectors of a layer that has few columns.
 * An ordinary tile has a column in each lane, so a layer with one column uses one lane. METHOD_NARROW gives the lanes
 * something else to differ in. NarrowForm in schedule.h lists the three ways. */
#ifndef AMPC_CODEGEN_SCHEDULES_NARROW_H
#define AMPC_CODEGEN_SCHEDULES_NARROW_H

#include "codegen/schedules/tiling.h"

enum { MAX_NARROW_SUMS = 32 }; /* vectors in a tile */

/* False unless a narrow form is allowed and faster. */
bool tile_narrow(const Conditions *conditions, const Kernel *kernel, Schedule *schedule);

const char *narrow_lanes_text(Context *context, const LaneOrder *order); /* for people */

/* Of the packed weights: the operands that one step of the sum reads. */
int64_t narrow_step_operands(const LaneOrder *order, int64_t columns);

/* A row is one operand from the source. This gives the pixels that it has. */
int64_t narrow_row_pixels(const Target *target, const LaneOrder *order);

/* How many pixels' totals fit in one vector, once the lanes of each column are added up. They are finished abreast. */
int64_t narrow_abreast(const Kernel *kernel, const LaneOrder *order);

/* The packed weights of the groups that lie in one vector, or else of one group. `shape` is that of all the weights. */
int64_t narrow_set_elements(const LaneOrder *order, const Type *shape);

void write_narrow_weights(const Packing *packing, uint8_t *destination);

#endif
