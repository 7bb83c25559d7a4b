/* draft.h - a random model while it grows: what random_model.c, which judges each new call, shares with recipes.c,
 * which proposes them. */
#ifndef AMPC_TESTS_PROPERTIES_DRAFT_H
#define AMPC_TESTS_PROPERTIES_DRAFT_H

#include "support/text.h"
#include "tests/properties/random_model.h"

/* What a call does to small errors in its float operands. */
typedef enum {
    SELECTS, /* passes them on, and adds none */
    SUMS,    /* adds none either, if its operands have few bits */
    SMOOTH,  /* rounds in a way of its own */
    STEPS    /* may turn them into large ones, so its operands must have none */
} Behaviour;

typedef struct {
    Context *context;
    uint64_t random;
    Dtype precision;
    Model *model;
    const Tensor *shadows[MAX_VALUES]; /* each value, as computed with errors as large as are allowed */
    bool is_network, channels_last;

    /* The call being proposed. */
    Text text;
    int subject, axis;
    const char *layout; /* of the subject, if it can be an image; else "" */
} Draft;

int64_t draw(Draft *draft, int64_t low, int64_t high); /* both included */
bool one_in(Draft *draft, int chances);

/* Adds a parameter with floats up to `scale`, or integers up to four times that. Returns its number. */
int add_parameter(Draft *draft, Type type, double scale, bool is_weight);

Type propose_input(Draft *draft);

/* Writes to draft->text a call on the subject, which need not be well typed. */
Behaviour propose_call(Draft *draft);

#endif
