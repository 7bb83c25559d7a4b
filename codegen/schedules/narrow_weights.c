/* narrow_weights.c - pack the weights of METHOD_NARROW, in the order in which its tiles read them. */
#include "codegen/schedules/narrow.h"

#include "support/integer.h"

/* A weight, by the elements of its column's taps and channels in row-major order. It is padding if a part is past its
 * end. */
typedef struct {
    int64_t group, column, element;
} Place;

static int64_t summed_elements(const Type *shape) {
    return product(shape->shape + 2, shape->rank - 2);
}

int64_t narrow_step_operands(const LaneOrder *order, int64_t columns) {
    return divide_up(columns * order->depth, order->width);
}

int64_t narrow_set_elements(const LaneOrder *order, const Type *shape) {
    if (order->form == NARROW_GROUPS) return summed_elements(shape) * order->width;
    int64_t steps = summed_elements(shape) / order->run * divide_up(order->run, order->depth);
    return steps * narrow_step_operands(order, shape->shape[1]) * order->width;
}

/* By run, step, column and depth. */
static Place place_in_runs(const LaneOrder *order, const Type *shape, int64_t set, int64_t index) {
    int64_t step_elements = narrow_step_operands(order, shape->shape[1]) * order->width;
    int64_t step = index / step_elements, steps = divide_up(order->run, order->depth);
    int64_t in_run = step % steps * order->depth + index % order->depth;
    int64_t element = in_run < order->run ? step / steps * order->run + in_run : summed_elements(shape);
    return (Place){set, index % step_elements / order->depth, element};
}

/* By turn, tap and lane. A column's sum moves up one lane with each turn, and is in its own lane for the last. */
static Place place_in_groups(const LaneOrder *order, const Type *shape, int64_t set, int64_t index) {
    int64_t channels = shape->shape[shape->rank - 1], taps = summed_elements(shape) / channels;
    int64_t lane = index % order->width, tap = index / order->width % taps, turn = index / order->width / taps;
    int64_t group = lane / order->span < order->groups ? set * order->groups + lane / order->span : shape->shape[0];
    return (Place){group, (lane + channels - 1 - turn) % order->span, tap * channels + lane % channels};
}

void write_narrow_weights(const Packing *packing, uint8_t *destination) {
    const LaneOrder *order = &packing->format.order;
    const Type *shape = &packing->tensor.type;
    Dtype dtype = packing->buffer->dtype;
    int64_t each = narrow_set_elements(order, shape), summed = summed_elements(shape);
    for (int64_t i = 0; i < packing->buffer->elements; i++) {
        Place place =
            (order->form == NARROW_GROUPS ? place_in_groups : place_in_runs)(order, shape, i / each, i % each);
        if (place.group >= shape->shape[0] || place.column >= shape->shape[1] || place.element >= summed) continue;
        int64_t column = place.group * shape->shape[1] + place.column;
        float weight = (float)tensor_real(&packing->tensor, column * summed + place.element);
        if (packing->scale) weight *= packing->scale[column];
        scalar_store(dtype, destination + i * dtypes[dtype].bytes, (Scalar){.real = weight});
    }
}
