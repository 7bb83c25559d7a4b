/* import_attention.h - attention and the norm of a transformer, for every reader whose format has operators for them.
 */
#ifndef AMPC_FRONTEND_IMPORT_ATTENTION_H
#define AMPC_FRONTEND_IMPORT_ATTENTION_H

#include "frontend/import.h"

enum { BATCH, HEADS, SEQUENCE, SIZE, HEADED_RANK }; /* the axes of queries, keys and values */

typedef enum { SCORES_SCALED, SCORES_CAPPED, SCORES_BIASED, SCORES_NORMALIZED, SCORES_COUNT } ScoreStage;

/* Only the first three are required. */
typedef struct {
    /* Each is (batch, heads, sequence, size). Neighbouring heads of the queries may share one of the keys and values.
     */
    Node *queries, *keys, *values;
    double scale;   /* 0 for one over the root of the size */
    double softcap; /* if positive, scores are squeezed to within it */

    /* It broadcasts to (batch, heads, queries, keys). A float is added to the scores; a bool is false to hide a key. */
    Node *mask;
    Node *key_counts; /* (batch) integers: the keys from there on are hidden */

    /* Query i stands at the position of key i + offset, and sees keys no further from there than these limits. A causal
     * layer limits what lies ahead to 0. The offset is an integer scalar, or has one for each of the batch. */
    Node *offset;
    bool limits_behind, limits_ahead;
    int64_t behind, ahead;
} Attention;

/* Gives (batch, heads, queries, size), with zeros for a query that sees no key. `scores` may be NULL, or receives the
 * (batch, heads, queries, keys) of each stage. */
Node *import_attend(Importer *importer, const Attention *attention, Node **scores);

/* x over the root of its mean square, along `axis` and all later axes. */
Node *import_normalize_rms(Importer *importer, Node *x, int axis, double epsilon);

#endif
