/* extent.c - arithmetic on extents, and the extents of a type. */
#include "ir/extent.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "support/integer.h"
#include "support/text.h"

enum { LARGEST_NUMBER = 1 << 30 };

#define BEYOND_ANY_SIZE (INT64_C(1) << 40)

static const Share formless = {.quotients = 1, .divisor = -1};

static bool is_formless(Share share) {
    return share.divisor == formless.divisor;
}

Extent extent_of_length(const Length *length) {
    Extent extent = {0};
    extent.shares[length->place].factor = 1;
    extent.lengths[length->place] = length;
    return extent;
}

static Share share_sum(Share a, Share b, int64_t factor) {
    a.factor += factor * b.factor;
    if (!b.quotients || !factor) return a;
    if (is_formless(b) || (a.quotients && (a.offset != b.offset || a.divisor != b.divisor))) return formless;
    int64_t quotients = a.quotients + factor * b.quotients;
    return quotients ? (Share){a.factor, quotients, b.offset, b.divisor} : (Share){a.factor};
}

Extent extent_sum(Extent a, Extent b, int64_t factor) {
    a.constant += factor * b.constant;
    for (int place = 0; place < MOST_LENGTHS; place++) {
        a.shares[place] = share_sum(a.shares[place], b.shares[place], factor);
        if (!a.lengths[place]) a.lengths[place] = b.lengths[place];
        if (!a.shares[place].factor && !a.shares[place].quotients) a.lengths[place] = NULL;
    }
    return a;
}

bool extent_divide(Extent *extent, int64_t divisor) {
    Extent quotient = *extent;
    quotient.constant /= divisor;
    for (Share *share = quotient.shares; share < quotient.shares + MOST_LENGTHS; share++) {
        share->factor /= divisor;
        share->quotients /= divisor;
    }
    Extent again = extent_sum((Extent){0}, quotient, divisor);
    if (!extent_equal(&again, extent)) return false;
    *extent = quotient;
    return true;
}

/* Short of dividing exactly, it takes one multiple of a length or of a quotient, and a constant. Dividing a quotient
 * again gives another of the same length, so any number of strides may follow each other. */
bool extent_divide_down(Extent *extent, int64_t divisor) {
    Extent varying = *extent;
    varying.constant = 0;
    if (extent_divide(&varying, divisor)) {
        varying.constant = divide_down(extent->constant, divisor);
        *extent = varying;
        return true;
    }
    int place = 0;
    while (!varying.lengths[place]) place++;
    Share share = varying.shares[place];
    varying.shares[place] = (Share){0};
    int64_t multiple = share.factor + share.quotients, inner = share.quotients ? share.divisor : 1;
    if (!extent_is_fixed(&varying) || !extent_is_small(extent) || (share.factor && share.quotients) || multiple < 1 ||
        divisor % multiple || divisor / multiple > LARGEST_NUMBER / inner)
        return false;
    int64_t whole = divisor / multiple * inner, offset = share.offset + divide_down(extent->constant, multiple) * inner;
    extent->constant = divide_down(offset, whole);
    extent->shares[place] = (Share){.quotients = 1, .offset = offset - extent->constant * whole, .divisor = whole};
    return true;
}

bool extent_is_fixed(const Extent *extent) {
    return extent_equal(extent, &(Extent){extent->constant});
}

bool extent_is_small(const Extent *extent) {
    for (const Share *share = extent->shares; share < extent->shares + MOST_LENGTHS; share++)
        if (llabs(share->factor) > LARGEST_NUMBER || llabs(share->quotients) > LARGEST_NUMBER) return false;
    return extent->constant >= -LARGEST_NUMBER && extent->constant <= LARGEST_NUMBER &&
           extent_most(extent) <= LARGEST_NUMBER && extent_least(extent) >= -LARGEST_NUMBER;
}

/* When a length grows by one, its quotient stays or grows by one too. So `seq - seq/2` never shrinks. */
bool extent_may_shrink(const Extent *extent) {
    for (const Share *share = extent->shares; share < extent->shares + MOST_LENGTHS; share++)
        if (share->factor < 0 || share->factor + share->quotients < 0) return true;
    return false;
}

bool extent_equal(const Extent *a, const Extent *b) {
    if (!a || !b) return a == b;
    for (int place = 0; place < MOST_LENGTHS; place++)
        if (is_formless(a->shares[place])) return false;
    return a->constant == b->constant && memcmp(a->shares, b->shares, sizeof a->shares) == 0;
}

const Length *extent_as_length(const Extent *extent) {
    for (int place = 0; extent && place < MOST_LENGTHS; place++) {
        if (!extent->lengths[place]) continue;
        Extent alone = extent_of_length(extent->lengths[place]);
        return extent_equal(extent, &alone) ? extent->lengths[place] : NULL;
    }
    return NULL;
}

static int64_t share_at(Share share, int64_t length) {
    return share.factor * length + (share.quotients ? share.quotients * ((length + share.offset) / share.divisor) : 0);
}

/* A share is a straight line between the steps of its quotient, and those are evenly spaced. So its extremes lie at the
 * ends of the range, or on either side of the first or the last step. */
static int64_t greatest_share(Share share, int64_t bound, int sign) {
    if (is_formless(share)) return BEYOND_ANY_SIZE;
    int64_t first = share.divisor - share.offset, most = 0;
    int64_t last = share.quotients ? bound - (bound + share.offset) % share.divisor : 0;
    const int64_t lengths[] = {first - 1, first, last - 1, last, bound};
    for (int i = 0; i < COUNT(lengths); i++) most = maximum(most, sign * share_at(share, clamp(lengths[i], 0, bound)));
    return most;
}

static int64_t extreme(const Extent *extent, int sign) {
    int64_t value = extent->constant;
    for (int place = 0; place < MOST_LENGTHS; place++)
        if (extent->lengths[place])
            value += sign * greatest_share(extent->shares[place], extent->lengths[place]->bound, sign);
    return value;
}

int64_t extent_least(const Extent *extent) {
    return extreme(extent, -1);
}

int64_t extent_most(const Extent *extent) {
    return extreme(extent, 1);
}

int64_t extent_at(const Extent *extent, const int64_t *lengths) {
    int64_t value = extent->constant;
    for (int place = 0; place < MOST_LENGTHS; place++) value += share_at(extent->shares[place], lengths[place]);
    return value;
}

/* `name` is NULL for the constant. */
static void add_term(Text *text, int64_t factor, const char *name) {
    if (!factor) return;
    text_format(text, "%s", text->size ? (factor < 0 ? " - " : " + ") : factor < 0 ? "-" : "");
    uint64_t magnitude = factor < 0 ? -(uint64_t)factor : (uint64_t)factor;
    if (magnitude != 1 || !name) text_format(text, "%" PRIu64 "%s", magnitude, name ? "*" : "");
    if (name) text_format(text, "%s", name);
}

const char *extent_text(Context *context, const Extent *extent) {
    Text text = {.context = context};
    for (int place = 0; place < MOST_LENGTHS; place++) {
        if (!extent->lengths[place]) continue;
        Share share = extent->shares[place];
        const char *name = extent->lengths[place]->name;
        add_term(&text, share.factor, name);
        if (share.offset) name = arena_format(context, "(%s + %" PRId64 ")", name, share.offset);
        if (share.quotients)
            add_term(&text, share.quotients,
                     arena_format(context, llabs(share.quotients) == 1 ? "%s/%" PRId64 : "(%s/%" PRId64 ")", name,
                                  share.divisor));
    }
    add_term(&text, extent->constant, NULL);
    return text.size ? text.data : "0";
}

bool extents_equal(const Extents *a, const Extents *b) {
    for (int axis = 0; a && b && axis < MAX_RANK; axis++)
        if (!extent_equal(a->of[axis], b->of[axis])) return false;
    return !a == !b;
}

const Extent *type_extent(const Type *type, int axis) {
    return type->extents ? type->extents->of[axis] : NULL;
}

Extent type_size(const Type *type, int axis) {
    return type_extent(type, axis) ? *type_extent(type, axis) : (Extent){type->shape[axis]};
}

void type_set_extent(Context *context, Type *type, int axis, const Extent *extent) {
    if (extent && extent_is_fixed(extent)) extent = NULL;
    if (extent_equal(extent, type_extent(type, axis))) return;
    Extents changed = type->extents ? *type->extents : (Extents){0};
    changed.of[axis] = extent ? arena_copy(context, extent, sizeof *extent) : NULL;
    bool has_any = false;
    for (int i = 0; i < MAX_RANK; i++) has_any |= changed.of[i] != NULL;
    type->extents = has_any ? arena_copy(context, &changed, sizeof changed) : NULL;
}

/* An axis with a run-time extent must start where one of the new shape does. That one may have taken in fixed axes
 * from inside it, or have given some up. */
bool extents_reshape(Context *context, const Type *from, Type *to) {
    Type result = *to;
    result.extents = NULL;
    for (int source = 0, axis = 0; source < from->rank; source++) {
        if (!type_extent(from, source)) continue;
        int64_t before = product(from->shape, source), size = from->shape[source];
        while (axis < to->rank && (product(to->shape, axis) < before || to->shape[axis] == 1)) axis++;
        if (axis == to->rank || product(to->shape, axis) != before) return false;
        Extent extent = *type_extent(from, source);
        if (to->shape[axis] % size == 0)
            extent = extent_sum((Extent){0}, extent, to->shape[axis] / size);
        else if (size % to->shape[axis] || !extent_divide(&extent, size / to->shape[axis]))
            return false;
        type_set_extent(context, &result, axis++, &extent);
    }
    *to = result;
    return true;
}
