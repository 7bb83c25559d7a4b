/* space_tensors.c - the ladder of each stored tensor: int8, 16 bits, float32, as far as each gains.
 * Whatever its ladder says, a tensor that all its readers round to one format is stored in that, which costs nothing.
 */
#include <math.h>

#include "amp/space_auto.h"
#include "support/integer.h"

enum {
    /* Below so many elements a tensor is too small to gain from 16 bits. */
    HOST_ELEMENTS = 16384,
    FIRMWARE_ELEMENTS = 256,
    SQUEEZED_ELEMENTS = 16,
    SHARE_OF_LARGEST = 8, /* a tensor this many times smaller than the largest does not set the peak of RAM */

    TENSOR_BYTE_TIME = 2, /* to store and load one, in multiply-adds */
    HEADROOM = 4          /* float16 must hold this many times the largest value seen */
};

#define SMALLEST_FOR_FLOAT16 0x1p-8 /* the least that a tensor's largest value may be, or most would be subnormal */

/* NULL, or why the value's tensor cannot be narrow at all. */
static const char *why_pinned(const Divider *divider, const Node *node) {
    const Part *part = &divider->space->anatomy->parts[node->index];
    const RewriteOptions *options = &divider->space->options;
    if (node->kind == NODE_PARAMETER) return "moves an input";
    if (why_fixed(divider, node) && part->role != ROLE_LOOKUP) return why_fixed(divider, node);
    if (!part->stored) return "stays within its kernel";
    if (options->weights_only) return "weights only: it has none";
    if (options->wide_results && part->role == ROLE_PRODUCT) return "--out-dtype asks for a float32 result";
    for (int i = 0; role_moves(part->role) && i < node->operand_count; i++) {
        const Node *operand = node->operands[i];
        if (operand->from_constants && operand->type.dtype == DTYPE_FLOAT32 &&
            !magnitude_fits(magnitude_of(divider->magnitudes, operand), DTYPE_FLOAT16))
            return "joins a constant that is out of the range of 16 bits";
    }
    return divider->hazards[node->index].value;
}

static void gather_tensors(const Divider *divider) {
    const Anatomy *anatomy = divider->space->anatomy;
    for (int i = 0; i < anatomy->graph->node_count; i++) {
        const Node *node = anatomy->graph->nodes[i];
        const Part *part = &anatomy->parts[i];
        TensorFacts *tensor = &divider->details->tensors[part->tensor];
        divider->details->tensors[i].unit = NO_UNIT;
        if (!is_activation(node)) continue;
        if (!tensor->obstacle) tensor->obstacle = why_pinned(divider, node);
        tensor->is_pinned = tensor->obstacle != NULL;
        if (part->role != ROLE_VIEW) tensor->elements = maximum(tensor->elements, type_elements(&node->type));
    }
}

/* By the index of a tensor's first value, a bit for each format that all its readers have one for. Readers that only
 * move it do not count. */
static unsigned *common_to_readers(Context *context, const Anatomy *anatomy, const unsigned *formats) {
    const Graph *graph = anatomy->graph;
    unsigned *common = NEW_ARRAY(context, unsigned, graph->node_count);
    bool *is_read = NEW_ARRAY(context, bool, graph->node_count);
    for (int i = 0; i < graph->node_count; i++)
        for (int j = 0; !role_moves(anatomy->parts[i].role) && j < graph->nodes[i]->operand_count; j++) {
            int tensor = anatomy->parts[graph->nodes[i]->operands[j]->index].tensor;
            common[tensor] = is_read[tensor] ? common[tensor] & formats[i] : formats[i];
            is_read[tensor] = true;
        }
    return common;
}

static void add_rung(const Divider *divider, const TensorFacts *tensor, Tier tier, Format format, Unit *unit) {
    double bytes = (double)tensor->elements * format_traits[format].bits / 8;
    Cost cost = {0, ram_cost(divider, tensor->elements, format), TENSOR_BYTE_TIME * bytes / divider->time};
    unit->rungs[unit->rung_count++] = (Rung){{.result = format}, cost, format_noise[format], tier};
}

/* NULL, or why 16 bits gain nothing. */
static const char *why_not_16_bits(const Gains *gains, const TensorFacts *tensor, int64_t largest) {
    int64_t fewest = gains->squeezed       ? SQUEEZED_ELEMENTS
                     : gains->counts_bytes ? maximum(FIRMWARE_ELEMENTS, largest / SHARE_OF_LARGEST)
                                           : HOST_ELEMENTS;
    if (!gains->multiplies_bfloat16 && !gains->counts_bytes) return "16-bit activations gain nothing on this target";
    return tensor->elements < fewest ? "too small to gain from 16 bits" : NULL;
}

static bool gains_from_int8(const Divider *divider, const TensorFacts *tensor, int index) {
    const Gains *gains = divider->gains;
    if (!divider->calibrations || range_is_empty(divider->calibrations->of_node[index].result)) return false;
    if (gains->demands_int8) return true;
    return gains->multiplies_int8 && tensor->elements >= (gains->counts_bytes ? FIRMWARE_ELEMENTS : HOST_ELEMENTS);
}

void add_tensors(Divider *divider) {
    Space *space = divider->space;
    const Anatomy *anatomy = space->anatomy;
    TensorFacts *tensors = divider->details->tensors;
    gather_tensors(divider);
    const unsigned *from_readers = common_to_readers(divider->context, anatomy, divider->details->multiplies);
    for (int i = 0; i < anatomy->graph->node_count; i++) {
        TensorFacts *tensor = &tensors[i];
        if (!is_activation(anatomy->graph->nodes[i]) || anatomy->parts[i].tensor != i || tensor->is_pinned) continue;
        Unit unit = {0};
        tensor->obstacle = from_readers[i] >> FORMAT_BFLOAT16 & 1
                               ? "a float32 operator reads its result"
                               : why_not_16_bits(divider->gains, tensor, divider->largest);
        if (!(from_readers[i] >> FORMAT_INT8 & 1) && gains_from_int8(divider, tensor, i))
            add_rung(divider, tensor, TIER_INT8, FORMAT_INT8, &unit);
        if (!tensor->obstacle) add_rung(divider, tensor, TIER_16_BITS, FORMAT_BFLOAT16, &unit);
        if (!unit.rung_count) continue;
        add_rung(divider, tensor, TIER_FLOAT32, FORMAT_FLOAT32, &unit);
        tensor->unit = space->unit_count;
        APPEND(divider->context, space->units, space->unit_count, unit);
    }
    for (int i = 0; i < anatomy->graph->node_count; i++)
        if (is_activation(anatomy->graph->nodes[i])) space->units_of[i].result = tensors[anatomy->parts[i].tensor].unit;
}

static Rung *rung_of_16_bits(const Space *space, int index) {
    int unit = space->units_of[index].result;
    for (int i = 0; unit != NO_UNIT && i < space->units[unit].rung_count; i++)
        if (space->units[unit].rungs[i].tier == TIER_16_BITS) return &space->units[unit].rungs[i];
    return NULL;
}

/* Tensors take float16, with its three more bits, wherever the samples show that its range will do. Beside bfloat16
 * instructions they all stay bfloat16, which those read as it is. */
bool prefer_float16(const Divider *divider, const Evaluator *evaluator) {
    const Space *space = divider->space;
    const Graph *graph = space->anatomy->graph;
    bool any = false;
    for (int i = 0; i < graph->node_count; i++) any |= rung_of_16_bits(space, i) != NULL;
    if (!any || divider->gains->multiplies_bfloat16) return true;
    const Observation *seen = divider->calibrations ? divider->calibrations->observations
                                                    : observe_stored(divider->context, evaluator, space->anatomy, NULL);
    if (!seen) return false;
    double *magnitudes = NEW_ARRAY(divider->context, double, space->unit_count);
    for (int i = 0; i < graph->node_count; i++) {
        Rung *rung = rung_of_16_bits(space, i);
        if (!rung) continue;
        double *magnitude = &magnitudes[space->units_of[i].result];
        *magnitude =
            divider->hazards[i].is_unbounded ? INFINITY : fmax(*magnitude, extremes_magnitude(&seen[i].extremes));
        bool fits = *magnitude >= SMALLEST_FOR_FLOAT16 && HEADROOM * *magnitude <= dtypes[DTYPE_FLOAT16].largest;
        rung->formats.result = fits ? FORMAT_FLOAT16 : FORMAT_BFLOAT16;
        rung->noise = format_noise[rung->formats.result];
    }
    return true;
}

static Format format_of_tensor(const Space *space, const int *levels, const TensorFacts *tensor,
                               unsigned from_readers) {
    if (tensor->is_pinned) return FORMAT_FLOAT32;
    Format own = tensor->unit == NO_UNIT ? FORMAT_FLOAT32
                                         : space->units[tensor->unit].rungs[levels[tensor->unit]].formats.result;
    if (from_readers >> FORMAT_INT8 & 1) return FORMAT_INT8;
    if (from_readers >> FORMAT_FLOAT16 & 1 && own != FORMAT_INT8) return FORMAT_FLOAT16;
    return from_readers >> FORMAT_BFLOAT16 & 1 ? FORMAT_BFLOAT16 : own;
}

void choose_for_tensors(Context *context, const Space *space, const int *levels, PrecisionPlan *plan) {
    const Anatomy *anatomy = space->anatomy;
    const Graph *graph = anatomy->graph;
    unsigned *multiplies = NEW_ARRAY(context, unsigned, graph->node_count);
    for (int i = 0; i < graph->node_count; i++) multiplies[i] = 1U << plan->choices[i].formats.operands;
    const unsigned *from_readers = common_to_readers(context, anatomy, multiplies);
    for (int i = 0; i < graph->node_count; i++) {
        const Part *part = &anatomy->parts[i];
        const TensorFacts *tensor = &((const Details *)space->details)->tensors[part->tensor];
        Choice *choice = &plan->choices[i];
        if (graph->nodes[i]->kind != NODE_CALL) continue;
        bool is_tensor = is_activation(graph->nodes[i]);
        Format format =
            is_tensor ? format_of_tensor(space, levels, tensor, from_readers[part->tensor]) : FORMAT_FLOAT32;
        if (format) choice->formats.result = format;
        if (format && format != FORMAT_INT8 && role_moves(part->role)) choice->formats.operands = format;
        if (choice->reason) continue;
        choice->reason = format == FORMAT_INT8 ? "its result is stored as 8-bit integers"
                         : format              ? "its result takes half the bytes"
                         : is_tensor           ? tensor->obstacle
                                               : "gives no float32 result";
        if (!choice->reason) choice->reason = "widened";
    }
}
