/* amx_rows.c - the sizes that follow from a schedule for AMX, for the scheduler and the emitter alike. */
#include "codegen/schedules/amx_rows.h"

#include "codegen/schedules/tiling.h"
#include "support/integer.h"

static int64_t element_bytes(const Multiplication *multiplication) {
    return dtypes[instruction_of(multiplication)->source].bytes;
}

/* In bytes. The axis before the first gives the size of the whole. */
static int64_t staged_stride(const Kernel *kernel, const ContractSchedule *schedule, int axis) {
    const Multiplication *multiplication = &schedule->multiplication;
    double bytes = (double)(padded_channels(kernel, multiplication) * element_bytes(multiplication));
    for (int later = axis + 1; later < kernel->window.rank; later++)
        bytes *= (double)block_reach(kernel, schedule, later);
    return capped_size(bytes);
}

int64_t amx_block_bytes(const Kernel *kernel, const ContractSchedule *schedule) {
    return staged_stride(kernel, schedule, -1);
}

/* 0 along an axis on which the block has one position. */
static int64_t input_bytes(const Kernel *kernel, const ContractSchedule *schedule, int axis) {
    const Access *source = &expression_root(&kernel->window.source)->access;
    int64_t bytes = schedule->staged ? staged_stride(kernel, schedule, axis)
                                     : source->strides[axis] * element_bytes(&schedule->multiplication);
    return block_window(kernel, schedule, axis).outputs > 1 ? bytes * kernel->window.axes[axis].stride : 0;
}

bool amx_lay_out_rows(const Kernel *kernel, const ContractSchedule *schedule, AmxRows *rows) {
    int last = kernel->window.rank - 1;
    int64_t span = 1; /* the rows of one position along the axis */
    for (int axis = last; axis >= schedule->block_axis; axis--) {
        int64_t outputs = block_window(kernel, schedule, axis).outputs, pitch = round_up(span, schedule->rows);
        int64_t bytes = rows->input_bytes[axis] = input_bytes(kernel, schedule, axis), row = rows->input_bytes[last];
        if (axis >= schedule->amx.run_axis) {
            bool is_free = axis == last || outputs == 1;
            if (!is_free && (row <= 0 || bytes % row || bytes / row < span)) return false;
            pitch = is_free ? span : bytes / row;
        }
        rows->pitches[axis] = pitch;
        rows->position_rows = span;
        span += (outputs - 1) * pitch;
        if (axis == schedule->amx.run_axis) rows->run_rows = span;
    }
    return true;
}

int64_t amx_row_count(const ContractSchedule *schedule, const AmxRows *rows, int64_t positions) {
    return (positions - 1) * rows->pitches[schedule->block_axis] + rows->position_rows;
}

static int64_t step_depth(const Multiplication *multiplication) {
    return multiplication->amx.words * instruction_of(multiplication)->depth;
}

bool amx_spans_taps(const Kernel *kernel, const Multiplication *multiplication) {
    return padded_channels(kernel, multiplication) % step_depth(multiplication);
}

int64_t amx_steps(const Kernel *kernel, const Multiplication *multiplication) {
    return summed_channels(kernel, multiplication) / step_depth(multiplication);
}

int64_t amx_sums_offset(const Kernel *kernel, const ContractSchedule *schedule) {
    int64_t staged = schedule->staged ? round_up(amx_block_bytes(kernel, schedule), AMX_ROW_BYTES) : 0;
    return staged + (schedule->rows - 1) * AMX_SUMS_STRIDE;
}

int64_t amx_scratch_bytes(const Kernel *kernel, const ContractSchedule *schedule) {
    return amx_sums_offset(kernel, schedule) + AMX_STRIPS * schedule->rows * AMX_SUMS_STRIDE;
}
