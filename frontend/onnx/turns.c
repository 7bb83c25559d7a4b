/* turns.c - follow a Loop's condition back to its counters.
 * tf2onnx writes a recurrent layer of Keras as `while (turn < 12.0 && step + 1 < 12.0)`, with the counters cast to
 * floats. */
#include "frontend/onnx/turns.h"

#include "ir/lower.h"
#include "support/integer.h"

#include <math.h>

enum { MOST_LINKS = 6, UNKNOWN = 0 };
enum { MOST_COUNTED = 1 << 20 }; /* sums of a few such numbers are exact in every type that may count */

static bool known_number(Context *context, const Node *node, double *number) {
    const Tensor *known = type_elements(&node->type) == 1 ? evaluate_node(context, node) : NULL;
    if (known) *number = tensor_real(known, 0);
    return known;
}

static bool known_count(Context *context, const Node *node, double *count) {
    return known_number(context, node, count) && *count == floor(*count) && fabs(*count) <= MOST_COUNTED;
}

/* The carried value that the node is, apart from a whole number that is added to `offset`; or NULL. */
static const Node *carried_under(Context *context, const Node *node, double *offset) {
    for (int link = 0; link < MOST_LINKS; link++) {
        Dtype dtype = node->type.dtype;
        double added = 0;
        if (dtype != DTYPE_INT32 && dtype != DTYPE_INT64 && dtype != DTYPE_FLOAT32) return NULL;
        if (node_calls(node, "loop.carried")) return node;
        if (!node_calls(node, "cast") && !node_calls(node, "reshape") &&
            !(node_calls(node, "add") && known_count(context, node->operands[1], &added)))
            return NULL;
        *offset += added;
        node = node->operands[0];
    }
    return NULL;
}

/* Whether the node goes up by one in each turn. `start` is then its value in the first. */
static bool counts_up(Context *context, const LoopEnding *ending, const Node *node, double *start) {
    double offset = 0, step = 0;
    const Node *carried = carried_under(context, node, &offset);
    for (int i = 0; carried && i < ending->counter_count; i++) {
        if (ending->counters[i].now != carried) continue;
        if (carried_under(context, ending->counters[i].next, &step) != carried || step != 1 ||
            !known_count(context, carried->operands[1], start))
            return false;
        *start += offset;
        return true;
    }
    return false;
}

/* The turns up to and with the first that leaves the condition false; INT64_MAX if none does. */
static int64_t turns_allowed(Context *context, const LoopEnding *ending, const Node *condition, int links) {
    double start, bound;
    if (known_number(context, condition, &bound)) return bound ? INT64_MAX : UNKNOWN;
    if (links == MOST_LINKS) return UNKNOWN;
    Node *const *operands = condition->operands;
    if (node_calls(condition, "reshape")) return turns_allowed(context, ending, operands[0], links + 1);
    if (node_calls(condition, "logical_and"))
        return minimum(turns_allowed(context, ending, operands[0], links + 1),
                       turns_allowed(context, ending, operands[1], links + 1));
    bool is_counted = node_calls(condition, "less") && counts_up(context, ending, operands[0], &start) &&
                      known_count(context, operands[1], &bound);
    return is_counted ? maximum((int64_t)(bound - start), 0) + 1 : UNKNOWN;
}

int64_t onnx_fixed_turns(Context *context, const LoopEnding *ending) {
    double starts, limit = INFINITY;
    if (!known_number(context, ending->first, &starts) || !starts ||
        (ending->limit && !known_number(context, ending->limit, &limit)))
        return UNKNOWN;
    double turns = fmin(limit, (double)turns_allowed(context, ending, ending->later, 0));
    return turns > 0 && turns <= INT32_MAX ? (int64_t)turns : UNKNOWN;
}
