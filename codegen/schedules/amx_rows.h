/* amx_rows.h - how the output positions of a block become the rows of AMX's registers.
 *
 * A register is loaded from rows that are evenly spaced in memory. A run is a stretch of positions whose inputs are. At
 * the least it is one line of the image. It goes on into the next line if the gap between the lines is a whole number
 * of rows, as the padding of a convolution with a stride of 1 is. The gap is then multiplied too, and its sums are
 * dropped. That keeps the registers nearly full even when lines are 7 or 14 positions long.
 *
 * The rows of all runs are numbered on from each other, gaps included. A strip is as many consecutive rows as a
 * register has, and each run starts a strip. The last strip of a run is moved back to end where the run does, so that
 * nothing is ever read outside the block's inputs. */
#ifndef AMPC_CODEGEN_SCHEDULES_AMX_ROWS_H
#define AMPC_CODEGEN_SCHEDULES_AMX_ROWS_H

#include "codegen/schedules/schedule.h"

/* By axis of the window, from the block's own axis on. */
typedef struct {
    int64_t input_bytes[MAX_WINDOW_RANK]; /* between the inputs of neighbouring positions */
    int64_t pitches[MAX_WINDOW_RANK];     /* between their rows' numbers */
    int64_t run_rows;                     /* of a run in a whole block */
    int64_t position_rows;                /* of one position along the block's axis, without the gap after it */
} AmxRows;

/* False if the inputs do not allow runs along the schedule's axis. */
bool amx_lay_out_rows(const Kernel *kernel, const ContractSchedule *schedule, AmxRows *rows);

/* The rows of so many positions along the block's axis. */
int64_t amx_row_count(const ContractSchedule *schedule, const AmxRows *rows, int64_t positions);

/* Whether one step of the sum takes the channels of several taps, which must then lie end to end. */
bool amx_spans_taps(const Kernel *kernel, const Multiplication *multiplication);
int64_t amx_steps(const Kernel *kernel, const Multiplication *multiplication); /* of the whole sum */

/* A worker's scratch has any staged inputs, then room for a strip that was moved back, and then one tile's sums. */
enum { AMX_SUMS_STRIDE = AMX_VECTORS * AMX_ROW_BYTES };
int64_t amx_sums_offset(const Kernel *kernel, const ContractSchedule *schedule);
int64_t amx_scratch_bytes(const Kernel *kernel, const ContractSchedule *schedule);

/* Of a block's inputs, whether or not they are staged. */
int64_t amx_block_bytes(const Kernel *kernel, const ContractSchedule *schedule);

#endif
