/* spatial.h - what convolutions, pools and resizing share: an image in any layout, and a window that slides over it.
 * Whatever the operand's layout is, these operators see it transposed to (batch, spatial axes..., channels). Spatial
 * axis i is therefore axis i + 1, and arrays with an entry for each axis leave entry 0 to the batch. */
#ifndef AMPC_IR_OPERATORS_SPATIAL_H
#define AMPC_IR_OPERATORS_SPATIAL_H

#include "ir/operators/formulas.h"

enum { MAX_SPACE = 3 };

/* Defaults, by the number of axes of space. */
#define ONES_1 LIST(INTEGER(1))
#define ONES_2 LIST(INTEGER(1), INTEGER(1))
#define ONES_3 LIST(INTEGER(1), INTEGER(1), INTEGER(1))
#define ZEROS_1 LIST(INTEGER(0))
#define ZEROS_2 LIST(INTEGER(0), INTEGER(0))
#define ZEROS_3 LIST(INTEGER(0), INTEGER(0), INTEGER(0))
#define LAYOUT_1 STRING("NCW")
#define LAYOUT_2 STRING("NCHW")
#define LAYOUT_3 STRING("NCDHW")

typedef struct {
    int space;
    int axes[MAX_RANK]; /* transposes the operand to `type` */
    Type type;
} Image;

/* The window's first axis is the batch's. `after` is the declared padding, which a Window does not need. */
typedef struct {
    Window window;
    int64_t after[MAX_WINDOW_RANK];
} Sliding;

const char *image_letters(int space);

/* The first operand, under the layout that the attribute `name` gives. */
bool read_image(Context *context, const Node *node, const char *name, int space, Image *image);

/* A list with a number for each axis of space, or one for all; into values[1] and on. */
bool read_per_axis(Context *context, const Node *node, const char *name, const Image *image, Bounds bounds,
                   int64_t *values);

/* Reads strides, dilation and padding for the given taps[1] and on. count_outputs then completes the window. */
bool read_sliding(Context *context, const Node *node, const Image *image, const int64_t *taps, Sliding *sliding);
bool count_outputs(Context *context, const Node *node, const Image *image, bool rounds_up, Sliding *sliding);

/* Whether the window does more than take each element by itself, along some run-time extent of x. */
bool slides_along_lengths(const Primitive *x, const Sliding *sliding);

/* No kernel knows where a run-time extent ends. So this appends the trailing padding to x there, filled with `value`,
 * and marks the window as one that follows the lengths. */
Primitive *pad_along_lengths(Builder *builder, Primitive *x, Sliding *sliding, bool rounds_up, double value);

/* For lowerings that take the image to the result's extents an axis at a time, through tables. */
bool check_resampling(Context *context, const Node *node, const Image *image, const Type *result);

WindowAxis single_tap(int64_t extent);
int64_t window_span(const WindowAxis *axis);
Type window_result(const Window *window, Dtype dtype, int64_t channels);

#endif
