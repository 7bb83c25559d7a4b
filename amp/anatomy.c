/* anatomy.c - learn a call's role from its lowering, so that a new operator needs no entry here. */
#include "amp/anatomy.h"

#include "ir/operator.h"
#include "ir/region.h"

enum {
    LARGEST_ARGUMENT = 64, /* a lowering may read a constant so small as an argument; others can stand as inputs */
    ELEMENT_WORK = 8,      /* multiply-adds that take as long as an element takes to compute or to load */
    CALL_WORK = 512,
    GUESSED_TURNS = 16 /* of a loop that a condition ends */
};

bool role_moves(Role role) {
    return role == ROLE_VIEW || role == ROLE_COPY;
}

static Builder lower_alone(Context *scratch, const Node *call) {
    Builder builder = {scratch, call};
    Primitive **operands = NEW_ARRAY(scratch, Primitive *, call->operand_count);
    for (int i = 0; i < call->operand_count; i++) {
        const Node *operand = call->operands[i];
        bool is_argument = operand->constant && type_elements(&operand->type) <= LARGEST_ARGUMENT;
        operands[i] =
            is_argument ? build_constant(&builder, operand->constant) : build_input(&builder, operand->type, i);
        Dtype dtype = operand->type.dtype;
        operands[i] = build_convert(&builder, operands[i], call->op->moves_data ? dtype : dtype_widened(dtype));
    }
    call->op->lower(&builder, call, operands);
    return builder;
}

/* The form gains by the taps along axes that are neither strided nor dilated. */
static bool suits_winograd(const Primitive *contraction) {
    enum { FEWEST_TAPS = 7, LONGEST_AXIS = 9, FEWEST_CHANNELS = 16 };
    const Type *weights = &contraction->operands[1]->type;
    int64_t taps = 1;
    for (int i = 0; i < contraction->window->rank; i++) {
        const WindowAxis *axis = &contraction->window->axes[i];
        if (axis->taps <= LONGEST_AXIS && axis->stride == 1 && axis->dilation == 1) taps *= axis->taps;
    }
    return taps >= FEWEST_TAPS && weights->shape[0] == 1 && weights->shape[weights->rank - 1] >= FEWEST_CHANNELS;
}

static Part describe_call(Context *scratch, const Node *call) {
    const unsigned pointwise = 1U << PRIMITIVE_INPUT | 1U << PRIMITIVE_CONSTANT | 1U << PRIMITIVE_IOTA |
                               1U << PRIMITIVE_MAP | 1U << PRIMITIVE_VIEW | 1U << PRIMITIVE_RESHAPE |
                               1U << PRIMITIVE_SIZE | 1U << PRIMITIVE_LIMIT;
    if (node_marker(call)) return (Part){ROLE_OTHER};
    Builder builder = lower_alone(scratch, call);
    Part part = {0};
    bool is_pointwise = true;
    for (int i = 0; i < builder.primitive_count; i++) {
        const Primitive *primitive = builder.primitives[i];
        is_pointwise &= (pointwise >> primitive->kind & 1) != 0;
        if (primitive->kind != PRIMITIVE_CONTRACT) continue;
        const Type *weights = &primitive->operands[1]->type;
        part.macs += type_elements(&primitive->type) * (type_elements(weights) / weights->shape[0] / weights->shape[1]);
        part.suits_winograd |= suits_winograd(primitive);
        part.sums_channels |= weights->shape[weights->rank - 1] > 1;
    }
    part.role = call->op->precision == CLASS_ALWAYS ? ROLE_PRODUCT
                : is_lookup(call)                   ? ROLE_LOOKUP
                : call->op->moves_data              ? (is_pointwise ? ROLE_VIEW : ROLE_COPY)
                : is_pointwise                      ? ROLE_MAP
                                                    : ROLE_OTHER;
    for (int i = 0; (part.role == ROLE_PRODUCT || part.role == ROLE_LOOKUP) && i < call->operand_count; i++)
        if (is_weight(call->operands[i])) part.weights += type_elements(&call->operands[i]->type);
    return part;
}

static double count_turns(const Node *node) {
    double turns = 1;
    for (const Node *region = region_that_runs(node); region; region = region_that_runs(region))
        if (node_marker(region) == MARKER_LOOP)
            turns *= (double)(loop_turns(region) ? loop_turns(region) : GUESSED_TURNS);
    return turns;
}

static bool passes_through(const Part *part) {
    return part->role == ROLE_MAP || part->role == ROLE_VIEW;
}

/* A value is stored for a reader with loops of its own, and for readers that end in different kernels. A value's
 * sink is the call in whose kernel it would be computed. */
static void mark_read_from_memory(Context *scratch, const Graph *graph, Part *parts) {
    const Node **sinks = NEW_ARRAY(scratch, const Node *, graph->node_count);
    for (int i = 0; i < graph->output_count; i++) sinks[graph->outputs[i].node->index] = graph->outputs[i].node;
    for (int i = graph->node_count - 1; i >= 0; i--) {
        const Node *reader = graph->nodes[i];
        const Node *sink = passes_through(&parts[i]) && !parts[i].stored ? sinks[i] : reader;
        parts[i].stored |= reader->kind == NODE_PARAMETER || parts[i].role == ROLE_COPY;
        for (int j = 0; j < reader->operand_count; j++) {
            int operand = reader->operands[j]->index;
            bool read_elsewhere = sinks[operand] && (sinks[operand] != sink || parts[i].role != ROLE_MAP);
            parts[operand].stored |= read_elsewhere || !passes_through(&parts[i]);
            sinks[operand] = sink;
        }
    }
}

/* Where a map joins the results of two kernels, it becomes part of the later one, and the earlier stores its result. */
static void mark_left_behind(Context *scratch, const Graph *graph, Part *parts) {
    int *kernels = NEW_ARRAY(scratch, int, graph->node_count); /* the call whose kernel computes a value; 0 if none */
    for (int i = 0; i < graph->node_count; i++) {
        const Node *node = graph->nodes[i];
        if (parts[i].role == ROLE_PRODUCT || parts[i].role == ROLE_OTHER) kernels[i] = i;
        if (!passes_through(&parts[i])) continue;
        for (int j = 0; j < node->operand_count; j++) {
            int operand = node->operands[j]->index;
            if (!parts[operand].stored && kernels[operand] > kernels[i]) kernels[i] = kernels[operand];
        }
        for (int j = 0; j < node->operand_count; j++) {
            int operand = node->operands[j]->index;
            parts[operand].stored |= kernels[operand] && kernels[operand] != kernels[i];
        }
    }
}

static int find_tensor(Part *parts, int index) {
    while (parts[index].tensor != index) index = parts[index].tensor = parts[parts[index].tensor].tensor;
    return index;
}

static void join_moved_values(const Graph *graph, Part *parts) {
    for (int i = 0; i < graph->node_count; i++) {
        const Node *node = graph->nodes[i];
        parts[i].tensor = i;
        for (int j = 0; role_moves(parts[i].role) && is_activation(node) && j < node->operand_count; j++) {
            if (!is_activation(node->operands[j])) continue;
            int own = find_tensor(parts, i), other = find_tensor(parts, node->operands[j]->index);
            parts[own > other ? own : other].tensor = own > other ? other : own;
        }
    }
    for (int i = 0; i < graph->node_count; i++) {
        int tensor = find_tensor(parts, i);
        parts[i].tensor = tensor;
        parts[tensor].stored |= parts[i].stored;
    }
    for (int i = 0; i < graph->node_count; i++) parts[i].stored = parts[parts[i].tensor].stored;
}

const Anatomy *anatomy_create(Context *context, const Graph *graph) {
    Anatomy *anatomy = NEW(context, Anatomy);
    Part *parts = NEW_ARRAY(context, Part, graph->node_count);
    *anatomy = (Anatomy){graph, parts, .work = CALL_WORK};
    Context *scratch = context_child(context);
    for (int i = 0; i < graph->node_count; i++) {
        const Node *node = graph->nodes[i];
        if (node->kind != NODE_CALL || node->from_constants) continue;
        parts[i] = describe_call(scratch, node);
        parts[i].turns = count_turns(node);
        anatomy->has_state |= node_marker(node) == MARKER_STATE;
        anatomy->may_never_end |= node_marker(node) == MARKER_LOOP && !loop_turns(node);
        anatomy->macs += parts[i].turns * (double)parts[i].macs;
        int64_t elements = parts[i].role == ROLE_VIEW || node_marker(node) ? 0 : type_elements(&node->type);
        if (parts[i].role == ROLE_PRODUCT) elements += parts[i].weights;
        anatomy->work += parts[i].turns * ((double)parts[i].macs + ELEMENT_WORK * (double)elements + CALL_WORK);
    }
    mark_read_from_memory(scratch, graph, parts);
    mark_left_behind(scratch, graph, parts);
    join_moved_values(graph, parts);
    context_destroy(scratch);
    return anatomy;
}
