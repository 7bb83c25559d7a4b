/* layout.h - a layout is the order in which a tensor's axes lie in memory, outermost first.
 * Convolutions and pools write their channels innermost, so that a vector holds neighbouring channels. Every other
 * kernel keeps the order of what it reads. No choice depends on the target, so neither do the points at which values
 * are stored and thus rounded. */
#ifndef AMPC_CODEGEN_KERNELS_LAYOUT_H
#define AMPC_CODEGEN_KERNELS_LAYOUT_H

#include "codegen/kernels/expression.h"

typedef struct {
    int axes[MAX_RANK];
} Layout;

Layout layout_row_major(void);
Layout layout_with_innermost(int rank, int axis); /* the others stay in row-major order */
Layout layout_of_strides(const Type *space, const int64_t *strides);

/* The layout of the largest tensor that the expression reads, constants apart; row-major if there is none. */
Layout layout_of_term(const Term *term, const Type *space);

/* The nearest layout to `layout` that can be reshaped to `target` without a copy. */
Layout layout_for_reshape(const Type *space, const Layout *layout, const Type *target);

void layout_strides(const Type *space, const Layout *layout, int64_t *strides);

/* Whether the axis that the layout has innermost is contiguous under these strides. */
bool layout_suits(const Type *space, const Layout *layout, const int64_t *strides);

/* Takes a map that fills a buffer, and a load of that buffer over a space. Moves the map into that space, so that it
 * computes what is loaded. False unless each of the load's axes lies within one of the map's. */
bool view_as_loaded(Context *context, Expression *map, const Access *load, const Type *space);

#endif
