/* import_lengths.h - for the readers of models whose shapes may hold run-time lengths (ir/extent.h).
 * The functions of import.h see only the bounds of those. These serve for fixed sizes too. `op` is the model's name for
 * the operator, for messages. */
#ifndef AMPC_FRONTEND_IMPORT_LENGTHS_H
#define AMPC_FRONTEND_IMPORT_LENGTHS_H

#include "frontend/import.h"

typedef struct {
    const Extent *items;
    int count; /* of a shape: at most MAX_SOURCE_RANK */
} Sizes;

Node *import_refuse_lengths(Importer *importer, const char *op, const char *form); /* "OP FORM a run-time length" */

bool import_axis_varies(const Node *x, int axis);
Extent import_size_of(const Node *x, int axis);
Sizes import_sizes(Importer *importer, const Node *x);
Node *import_extent(Importer *importer, Extent extent);                               /* a scalar int64 */
Node *import_sizes_of(Importer *importer, const Node *x, int first, int end);         /* those axes', as int64 */
Node *import_count_from(Importer *importer, Extent start, Extent count, Dtype dtype); /* start, start + 1... */

/* Both give int32: an axis's size as a scalar, and 0, 1, 2... along it, followed by so many axes of one element. */
Node *import_axis_size(Importer *importer, const Node *x, int axis);
Node *import_axis_positions(Importer *importer, const Node *x, int axis, int later_axes);

/* One size may be -1. With `zero_copies`, a size of 0 stands for x's own along that axis. */
Node *import_reshape_to(Importer *importer, const char *op, Node *x, Sizes sizes, bool zero_copies);
Node *import_expand(Importer *importer, const char *op, Node *x, Sizes sizes); /* broadcasts both ways */

/* In both, a negative position counts from the end that the axis has in this call. */
Node *import_take_checked(Importer *importer, Node *x, Node *indices, int axis);
Node *import_slice_between(Importer *importer, const char *op, Node *x, int axis, Extent start, Extent end,
                           int64_t step);

/* Pads a run-time extent so that a window with no padding of its own gives ceil(extent / stride) results. */
typedef struct {
    int64_t span, stride;
    bool leads_with_more; /* if the total is odd */
    double value;
} SamePadding;

Node *import_pad_to_same(Importer *importer, Node *x, int axis, SamePadding same);

/* A loop with a turn for each row of a tensor whose first axis is a run-time length. Only a counted loop collects, so
 * each turn of this one writes its result into a tensor that has room for the bound. */
typedef struct {
    bool is_backward;   /* the caller sets only this */
    Node *begin, *time; /* the loop, and the int32 number of the turn's row */
    Node *steps, *last, *turn, *rows;
} RowLoop;

/* `result` is the type of one turn's. Each of `carried` is a first value, and becomes the value that a turn sees. */
bool import_row_loop(Importer *importer, const Node *x, Type result, Node **carried, int count, RowLoop *loop);

/* Returns the results of all turns. `values` are what a turn hands on, and become those of the last turn. */
Node *import_row_loop_end(Importer *importer, const RowLoop *loop, Node *result, Node *const *carried, Node **values,
                          int count);

/* A constant, if the node is arithmetic on shapes in which no length is left; else the node. */
Node *import_settle_symbols(Importer *importer, Node *node);

#endif
