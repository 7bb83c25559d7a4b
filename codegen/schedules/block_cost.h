/* block_cost.h - what a direct contraction would cost with a given tile and given blocks. tiling.c explains the words.
 */
#ifndef AMPC_CODEGEN_SCHEDULES_BLOCK_COST_H
#define AMPC_CODEGEN_SCHEDULES_BLOCK_COST_H

#include "codegen/schedules/tile_cost.h"

typedef struct {
    const Target *target;
    const Kernel *kernel;
    int workers;
    bool saves_memory, may_have_sections;
    int64_t row_bytes; /* between the inputs of two neighbouring rows of a tile */
    /* In a chain, a block's results lengthen a line buffer. So many bytes of them cost a tenth of the time; or 0. */
    int64_t line_bytes;
    double code_price;   /* what one instruction of code is charged, in instructions run */
    double memory_price; /* the share of its time that a kernel gives up to save a whole small block */
    double step_costs[MAX_TILE_ROWS + 1][MAX_TILE_VECTORS + 1]; /* by rows and vectors; each is needed many times */
} BlockModel;

int64_t block_units(const Kernel *kernel, const ContractSchedule *schedule);

double cost_of_blocks(const BlockModel *model, const ContractSchedule *schedule);

/* Of one position in staged inputs. */
int64_t staged_bytes(const Kernel *kernel, const ContractSchedule *schedule);

double block_bytes(const Kernel *kernel, const ContractSchedule *schedule);

/* Of the inputs that are in use at one time. Sections of taps read much the same inputs, and staging takes them all. */
double section_bytes(const Kernel *kernel, const ContractSchedule *schedule);

bool crosses_lines(const Kernel *kernel, const ContractSchedule *schedule);

int64_t summed_steps(const Kernel *kernel, const ContractSchedule *schedule);

#endif
