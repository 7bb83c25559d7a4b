/* space_layers.c - the ladder of each layer: a rung for every tier that gains something there. */
#include "amp/float16_sums.h"
#include "amp/integer_weights.h"
#include "amp/space_auto.h"

enum {
    /* Below so many weights a layer is too small to gain. A host's caches hold far more than that. */
    HOST_WEIGHTS = 8192,
    FIRMWARE_WEIGHTS = 1024,
    SQUEEZED_WEIGHTS = 64,

    /* Narrow arithmetic gains only with enough work, and on a host only if each weight serves so many rows. With
     * fewer, the time goes into fetching the weights. */
    HOST_MACS = 1 << 17,
    FIRMWARE_MACS = 1 << 10,
    FEWEST_ROWS = 4,

    MATRIX_UNIT_GAIN = 4, /* over vectors of the same format; it is 8 at the peak, which traffic seldom allows */

    LONGEST_INTEGER_SUM = 1 << 15, /* with its zero point and bias, still far from overflowing 32 bits */
    WEIGHT_BYTE_TIME = 4           /* to fetch one, in multiply-adds */
};

/* The calls that share one set of weights. */
typedef struct {
    const Node *weights; /* NULL for a product of two activations */
    const Node **calls;
    int call_count;
} Layer;

static const Node *weights_of(const Node *call) {
    for (int i = call->operand_count - 1; i >= 0; i--)
        if (is_weight(call->operands[i])) return call->operands[i];
    return NULL;
}

static bool is_bound_by_arithmetic(const Part *part) {
    return part->macs >= HOST_MACS && part->macs >= FEWEST_ROWS * part->weights;
}

/* Rounding float16 weights again saves no byte, so only real samples can speak for it. */
static bool gains_from_bfloat16(const Divider *divider, const Node *call) {
    const Part *part = &divider->space->anatomy->parts[call->index];
    const Node *weights = weights_of(call);
    if (!divider->gains->multiplies_bfloat16 || !part->sums_channels || !is_bound_by_arithmetic(part)) return false;
    if (weights && divider->made_up && weights->constant->type.dtype == DTYPE_FLOAT16) return false;
    return !weights || magnitude_fits(magnitude_of(divider->magnitudes, weights), DTYPE_BFLOAT16);
}

static bool gains_from_int8(const Divider *divider, const Node *call) {
    const Gains *gains = divider->gains;
    const Part *part = &divider->space->anatomy->parts[call->index];
    if (!divider->calibrations || !is_activation(call->operands[0])) return false;
    const Range *ranges = divider->calibrations->of_node[call->index].operands;
    if (range_is_empty(ranges[0]) || range_is_empty(ranges[1])) return false;
    if (part->macs / type_elements(&call->type) > LONGEST_INTEGER_SUM) return false;
    if (gains->demands_int8) return true;
    return gains->multiplies_int8 && (gains->counts_bytes ? part->macs >= FIRMWARE_MACS : is_bound_by_arithmetic(part));
}

static unsigned formats_to_multiply_in(const Divider *divider, const Node *call) {
    const Space *space = divider->space;
    if (space->anatomy->parts[call->index].role != ROLE_PRODUCT || space->options.weights_only) return 0;
    if (call->type.dtype != DTYPE_FLOAT32 || divider->hazards[call->index].operands) return 0;
    for (int i = 0; i < call->operand_count; i++)
        if (call->operands[i]->from_constants && !is_weight(call->operands[i])) return 0;
    bool has_halves = gains_from_float16_sums(space->anatomy, call, divider->gains) &&
                      magnitude_fits(magnitude_of(divider->magnitudes, weights_of(call)), DTYPE_FLOAT16);
    return (unsigned)gains_from_bfloat16(divider, call) << FORMAT_BFLOAT16 | (unsigned)has_halves << FORMAT_FLOAT16 |
           (unsigned)gains_from_int8(divider, call) << FORMAT_INT8;
}

/* A rung's formats as one call of the layer can have them. */
static Formats formats_for(const Details *details, const Node *call, Formats formats) {
    if (details->multiplies[call->index] >> formats.operands & 1) return formats;
    return (Formats){.weights = weights_of(call) ? formats_of_weights(&formats) : FORMAT_FLOAT32};
}

/* A product in int8 lets its operand be stored so; otherwise that has 16 bits at best. */
static void add_rung(const Divider *divider, const Layer *layer, Tier tier, Formats formats, Unit *unit) {
    double bytes = (double)weight_bytes_in(layer->calls[0], &formats), time = 0;
    Format operand = formats.operands == FORMAT_INT8 ? FORMAT_INT8 : FORMAT_FLOAT16;
    double ram = ram_cost(divider, type_elements(&layer->calls[0]->operands[0]->type), operand);
    for (int i = 0; i < layer->call_count; i++) {
        const Part *part = &divider->space->anatomy->parts[layer->calls[i]->index];
        Format operands = formats_for(divider->details, layer->calls[i], formats).operands;
        double speed = 32.0 / format_traits[operands].bits;
        if (divider->gains->has_matrix_unit && operands != FORMAT_FLOAT32) speed *= MATRIX_UNIT_GAIN;
        if (part->role == ROLE_PRODUCT) time += part->turns * ((double)part->macs / speed + WEIGHT_BYTE_TIME * bytes);
    }
    double noise = format_noise[formats_of_weights(&formats)] + 2 * format_noise[formats.operands];
    if (formats.sums) noise += float16_sums_noise(divider->space->anatomy, layer->calls[0]);
    unit->rungs[unit->rung_count++] = (Rung){formats, {bytes / divider->flash, ram, time / divider->time}, noise, tier};
}

/* NULL, or why narrowing the weights alone gains nothing. */
static const char *why_weights_stay(const Divider *divider, const Node *weights) {
    const Gains *gains = divider->gains;
    int64_t fewest = gains->squeezed ? SQUEEZED_WEIGHTS : gains->counts_bytes ? FIRMWARE_WEIGHTS : HOST_WEIGHTS;
    if (!weights) return "has no weights, and narrow arithmetic gains nothing here";
    if (type_elements(&weights->type) < fewest) return "too small to gain from 16 bits";
    return gains->widens_weights ? NULL : "narrow weights alone gain nothing here";
}

/* The narrowest integers that the layer's weights may take under float32 arithmetic. 4 bits are slower to widen than
 * 8, so without a request or a shortage they are only for a layer that waits for its weights. */
static Format narrowest_integers(const Divider *divider, const Layer *layer, bool is_large) {
    Format wanted = divider->space->options.integer_weights;
    bool waits = true;
    for (int i = 0; i < layer->call_count; i++) {
        const Part *part = &divider->space->anatomy->parts[layer->calls[i]->index];
        if (!integer_weights_of(layer->calls[i])) return FORMAT_FLOAT32;
        waits &= part->macs < FEWEST_ROWS * part->weights;
    }
    if (!wanted && divider->calibrations && is_large)
        wanted = !divider->gains->demands_int8 && (waits || divider->gains->squeezed) ? FORMAT_INT4 : FORMAT_INT8;
    return format_that_saves(layer->calls[0], wanted);
}

static Format format_of_16_bits(const Divider *divider, const Node *weights, const char **reason) {
    *reason = "the model already has its weights in 16 bits";
    if (dtype_is_narrow(weights->constant->type.dtype)) return FORMAT_FLOAT32;
    *reason = "its weights are out of the range of 16 bits";
    double magnitude = magnitude_of(divider->magnitudes, weights);
    if (magnitude_fits(magnitude, DTYPE_FLOAT16)) return FORMAT_FLOAT16;
    return magnitude_fits(magnitude, DTYPE_BFLOAT16) ? FORMAT_BFLOAT16 : FORMAT_FLOAT32;
}

/* Weights of 8 bits under float32 arithmetic are smaller but slower. They keep their rung only if that is the cheaper
 * of the two, or if the user or a budget asks for them. */
static void add_float16_sums(const Divider *divider, const Layer *layer, Unit *unit) {
    add_rung(divider, layer, TIER_FLOAT16_SUMS, (Formats){FORMAT_FLOAT16, .sums = FORMAT_FLOAT16}, unit);
    if (unit->rung_count < 2 || divider->space->options.integer_weights || divider->gains->squeezed) return;
    Rung *before = &unit->rungs[unit->rung_count - 2], *added = before + 1;
    if (before->tier != TIER_INT8_WEIGHTS ||
        before->cost.flash + before->cost.time < added->cost.flash + added->cost.time)
        return;
    *before = *added;
    unit->rung_count--;
}

/* Sets the reason for the case that the ladder stays empty. */
static Unit build_ladder(const Divider *divider, const Layer *layer, unsigned multiplies, const char **reason) {
    Unit unit = {0};
    *reason = why_weights_stay(divider, layer->weights);
    Format integers = narrowest_integers(divider, layer, !*reason);
    Format half = *reason ? FORMAT_FLOAT32 : format_of_16_bits(divider, layer->weights, reason);
    bool has_int8 = multiplies >> FORMAT_INT8 & 1, has_bfloat16 = multiplies >> FORMAT_BFLOAT16 & 1;
    Format demanded = has_int8 && divider->gains->demands_int8 ? FORMAT_INT8 : FORMAT_FLOAT32;
    if (integers == FORMAT_INT4) add_rung(divider, layer, TIER_INT4_WEIGHTS, (Formats){demanded, integers}, &unit);
    if (has_int8) add_rung(divider, layer, TIER_INT8, (Formats){FORMAT_INT8}, &unit);
    if (integers && (!has_bfloat16 || divider->space->options.integer_weights))
        add_rung(divider, layer, TIER_INT8_WEIGHTS, (Formats){.weights = FORMAT_INT8}, &unit);
    if (multiplies >> FORMAT_FLOAT16 & 1) add_float16_sums(divider, layer, &unit);
    if (has_bfloat16) add_rung(divider, layer, TIER_16_BITS, (Formats){FORMAT_BFLOAT16}, &unit);
    if (half) add_rung(divider, layer, TIER_16_BIT_WEIGHTS, (Formats){.weights = half}, &unit);
    if (unit.rung_count) add_rung(divider, layer, TIER_FLOAT32, (Formats){0}, &unit);
    return unit;
}

/* One call that must stay float32 holds back all that share its weights, which would else be stored twice. */
static void add_layer(Divider *divider, const Layer *layer) {
    Space *space = divider->space;
    const char *reason = NULL;
    unsigned multiplies = 0;
    for (int i = 0; i < layer->call_count && !reason; i++) {
        reason = why_fixed(divider, layer->calls[i]);
        if (!reason) reason = divider->hazards[layer->calls[i]->index].call;
    }
    for (int i = 0; i < layer->call_count && !reason; i++)
        multiplies |= divider->details->multiplies[layer->calls[i]->index] =
            formats_to_multiply_in(divider, layer->calls[i]);
    Unit unit = reason ? (Unit){0} : build_ladder(divider, layer, multiplies, &reason);
    for (int i = 0; i < layer->call_count; i++) {
        const Node *call = layer->calls[i];
        if (unit.rung_count) space->units_of[call->index].call = space->unit_count;
        if (!why_fixed(divider, call)) divider->details->start->choices[call->index].reason = reason;
    }
    if (unit.rung_count) APPEND(divider->context, space->units, space->unit_count, unit);
}

void add_layers(Divider *divider) {
    Context *context = divider->context;
    const Anatomy *anatomy = divider->space->anatomy;
    NameTable by_data = {.context = context};
    Layer **layers = NULL;
    int count = 0;
    for (int i = 0; i < anatomy->graph->node_count; i++) {
        const Node *call = anatomy->graph->nodes[i];
        if (anatomy->parts[i].role != ROLE_PRODUCT && anatomy->parts[i].role != ROLE_LOOKUP) continue;
        const Node *weights = weights_of(call);
        const void *key = weights ? (const void *)weights->constant->data : call;
        NameEntry *entry = name_table_enter(&by_data, (const char *)&key, sizeof key);
        if (!entry->value) {
            entry->value = arena_copy(context, &(Layer){weights}, sizeof(Layer));
            APPEND(context, layers, count, entry->value);
            divider->flash += (double)weight_bytes_in(call, &(Formats){0});
        }
        Layer *layer = entry->value;
        APPEND(context, layer->calls, layer->call_count, call);
    }
    for (int i = 0; i < count; i++) add_layer(divider, layers[i]);
}

void choose_for_layers(const Space *space, const int *levels, PrecisionPlan *plan) {
    static const char *const by_operands[FORMAT_COUNT] = {[FORMAT_BFLOAT16] = "the target multiplies bfloat16 faster",
                                                          [FORMAT_FLOAT16] = "the target sums faster in float16",
                                                          [FORMAT_INT8] = "multiplies 8-bit integers"};
    static const char *const by_weights[FORMAT_COUNT] = {[FORMAT_FLOAT32] = "shares the weights of a float32 operator",
                                                         [FORMAT_BFLOAT16] = "its weights take half the bytes",
                                                         [FORMAT_FLOAT16] = "its weights take half the bytes",
                                                         [FORMAT_INT8] = "its weights are 8-bit integers",
                                                         [FORMAT_INT4] = "its weights are 4-bit integers"};
    for (int i = 0; i < space->anatomy->graph->node_count; i++) {
        int unit = space->units_of[i].call;
        if (unit == NO_UNIT) continue;
        Choice *choice = &plan->choices[i];
        Formats *formats = &choice->formats;
        *formats = formats_for(space->details, space->anatomy->graph->nodes[i],
                               space->units[unit].rungs[levels[unit]].formats);
        choice->reason = formats->operands ? by_operands[formats->operands] : by_weights[formats->weights];
    }
}
