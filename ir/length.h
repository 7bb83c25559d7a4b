/* length.h - follow run-time lengths (ir/extent.h) through a graph.
 *
 * An operator's type rule and lowering see only the bounds. The extents of its result are worked out from the
 * primitives that it lowers to, each of which either carries an extent along or cannot. So no operator's row has to say
 * anything about lengths, and one that would take a bound for the length is refused by name. */
#ifndef AMPC_IR_LENGTH_H
#define AMPC_IR_LENGTH_H

#include "ir/primitive.h"

/* A node's type has only the bounds; this has its extents too. */
Type node_type(const Node *node);

bool node_meets_lengths(const Node *node); /* whether some operand has a run-time extent */

/* Sets the extents of a typed call. False after a diagnostic. */
bool node_follow_lengths(Context *context, Node *node);

bool refuse_lengths(Context *context, const Node *node); /* says that they cannot pass through it */

/* Sets the extents of a new primitive from those of its operands. False if they cannot pass through it. */
bool primitive_follow_lengths(Context *context, Primitive *primitive);

/* Both arrays go by Length.place. */
typedef struct {
    const Length *items[MOST_LENGTHS];
    const Extent *next[MOST_LENGTHS]; /* of a length that the state keeps: its value after a call. Else NULL. */
    int count, kept_count;
    const Extent **shrunk; /* the graph's distinct extents that are negative in some calls, which must be refused */
    int shrunk_count;
} Lengths;

Lengths graph_lengths(Context *context, const Graph *graph);
bool lengths_suffice(const Lengths *lengths, const int64_t *values); /* whether no extent is then negative */
int64_t lengths_least(const Lengths *lengths, int place);            /* that suffices while the others are greatest */
bool graph_check_lengths(Context *context, const Graph *graph);

/* The axis along which a state has a run-time length, or -1. A new value may be of any size along that axis. */
int cache_axis(const Type *state);
bool state_can_take(const Type *state, const Type *value);

/* As shape_text and type_text, with extents in place of their bounds: (1, past + seq, 8). Quoted, they read back as
 * Relay text. */
const char *extents_text(Context *context, const Type *type, bool quoted);
const char *extents_type_text(Context *context, const Type *type, bool quoted);

#endif
