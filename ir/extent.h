/* extent.h - extents that depend on run-time lengths.
 * A length is a number that each call is given, or that the state keeps, up to a bound. An extent is a sum of multiples
 * of lengths and a constant, such as `past + seq`. An axis with such an extent has the extent's greatest value in its
 * shape, so memory and weights are planned for that; only the first elements along it mean anything.
 * A stride adds a quotient to the sum, as in `(seq + 1)/2`. An extent such as `seq - 2` may be negative, and a call in
 * which some tensor's would be is refused. */
#ifndef AMPC_IR_EXTENT_H
#define AMPC_IR_EXTENT_H

#include "ir/type.h"

/* A bound of 1 could not be told from an axis that broadcasts. */
enum { LEAST_BOUND = 2, MOST_BOUND = 1 << 24, MOST_LENGTHS = 8 };

typedef struct {
    const char *name;
    int64_t bound;
    int place; /* among the model's lengths; it is what tells two lengths apart */
} Length;

/* What one length adds to an extent: factor * length + quotients * floor((length + offset) / divisor).
 * The offset is less than the divisor and not negative. Both are 0 if there are no quotients. */
typedef struct {
    int64_t factor, quotients, offset, divisor;
} Share;

typedef struct {
    int64_t constant;
    Share shares[MOST_LENGTHS];          /* both go by Length.place */
    const Length *lengths[MOST_LENGTHS]; /* NULL where the share is nothing */
} Extent;

/* What Type.extents points to. An axis of fixed size has NULL. */
typedef struct Extents {
    const Extent *of[MAX_RANK];
} Extents;

Extent extent_of_length(const Length *length);

/* a + factor * b. A sum with two different quotients of one length has no form here. It then equals nothing, is not
 * small, and has extremes beyond any size. */
Extent extent_sum(Extent a, Extent b, int64_t factor);

/* Both give false, and change nothing, if the result has no form here. The first also does unless it is exact. */
bool extent_divide(Extent *extent, int64_t divisor);
bool extent_divide_down(Extent *extent, int64_t divisor);

bool extent_is_fixed(const Extent *extent);
/* Whether no sum or product of two such extents overflows. Ask it of any that a model's own numbers gave. */
bool extent_is_small(const Extent *extent);
bool extent_may_shrink(const Extent *extent);         /* as some length grows */
bool extent_equal(const Extent *a, const Extent *b);  /* either may be NULL */
const Length *extent_as_length(const Extent *extent); /* NULL unless it is just one length */

/* Over all lengths from 0 to their bounds. */
int64_t extent_least(const Extent *extent);
int64_t extent_most(const Extent *extent);
int64_t extent_at(const Extent *extent, const int64_t *lengths);

const char *extent_text(Context *context, const Extent *extent); /* past + 2*seq + 1, or (seq + 1)/2 - 1 */

bool extents_equal(const Extents *a, const Extents *b); /* either may be NULL */

const Extent *type_extent(const Type *type, int axis); /* NULL if the axis has a fixed size */
Extent type_size(const Type *type, int axis);          /* fixed or not */

/* Gives the type new Extents, with this one changed. A NULL or fixed extent makes the axis fixed. */
void type_set_extent(Context *context, Type *type, int axis, const Extent *extent);

/* Gives `to` the extents of the same elements in another shape. False if the elements that mean something are not a box
 * there, as when a length is merged with an axis outside it. */
bool extents_reshape(Context *context, const Type *from, Type *to);

#endif
