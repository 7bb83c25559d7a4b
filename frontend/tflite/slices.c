/* slices.c - the builtins that cut a tensor into parts or join parts. A part may have no elements. */
#include "frontend/tflite/control.h"

#include "ir/lower.h"
#include "ir/operator.h"
#include "support/integer.h"

#include <stdlib.h>

static bool is_joined_on(const Node *x, int axis) {
    return x->op == operator_named("concatenate") && attribute_integer(x, "axis") == axis;
}

static bool cuts_length(const Importer *importer, const Node *x, int axis) {
    return importer->has_lengths && import_axis_varies(x, axis);
}

/* Slices x. If x is a concatenation along the same axis, the slice is taken from its parts instead. This matters for
 * loops, which store each turn's result by cutting their list of results apart and joining it again. Imported
 * literally, every turn would copy the whole list. */
static Node *cut(Importer *importer, Node *x, int axis, int64_t start, int64_t count) {
    if (!is_joined_on(x, axis) || count == x->type.shape[axis] || cuts_length(importer, x, axis))
        return import_slice(importer, x, axis, start, count, 1);
    Node **kept = NULL;
    int kept_count = 0;
    for (int i = 0; i < x->operand_count; start -= x->operands[i++]->type.shape[axis]) {
        Node *part = x->operands[i];
        int64_t first = maximum(start, 0), end = minimum(start + count, part->type.shape[axis]);
        if (first >= end) continue;
        if (!(part = import_slice(importer, part, axis, first, end - first, 1))) return NULL;
        bool nested = is_joined_on(part, axis);
        for (int j = 0; j < (nested ? part->operand_count : 1); j++)
            APPEND(importer->context, kept, kept_count, nested ? part->operands[j] : part);
    }
    return import_concatenate(importer, kept, kept_count, axis);
}

/* The parts that have elements, joined. */
static Node *join(Operation *operation, Node *const *parts, int count, int64_t listed_axis) {
    Node **kept = NULL;
    int kept_count = 0, axis;
    for (int i = 0; i < count; i++)
        if (parts[i]) APPEND(operation->importer->context, kept, kept_count, parts[i]);
    if (kept_count == 0) return tflite_empty(operation);
    if (!tflite_axis(operation, listed_axis, kept[0]->type.rank, &axis)) return NULL;
    return import_concatenate(operation->importer, kept, kept_count, axis);
}

static Node *build_concatenation(Operation *operation) {
    return join(operation, operation->inputs, operation->input_count, tflite_option(operation, "axis", 0));
}

static Node *build_pack(Operation *operation) {
    for (int i = 0; i < operation->input_count; i++)
        if (!operation->inputs[i]) return import_error(operation->importer, "input %d of PACK is missing", i);
    return import_call(operation->importer, "stack", operation->inputs, operation->input_count,
                       WITH({"axis", INTEGER(tflite_option(operation, "axis", 0))}));
}

static Node *build_unpack(Operation *operation) {
    Node *x = operation->inputs[0];
    int axis;
    if (!tflite_axis(operation, tflite_option(operation, "axis", 0), x->type.rank, &axis)) return NULL;
    if (x->type.shape[axis] != operation->output_count)
        return import_error(operation->importer, "UNPACK must have an output for each place on its axis");
    for (int i = 0; i < operation->output_count; i++)
        if (!(operation->outputs[i] = tflite_select(operation->importer, x, axis, i))) return NULL;
    return operation->outputs[0];
}

/* `sizes` is NULL for equal parts. Else one of them must be -1, for the rest. */
static Node *split_length(Operation *operation, Node *x, int axis, const int64_t *sizes) {
    Extent rest = import_size_of(x, axis), start = {0};
    int open_count = 0;
    for (int i = 0; sizes && i < operation->output_count; i++) {
        open_count += sizes[i] < 0;
        rest.constant -= maximum(sizes[i], 0);
    }
    if (sizes ? open_count != 1 : !extent_divide(&rest, operation->output_count))
        return import_refuse_lengths(operation->importer, operation->builtin->name, "whose parts may not make up");
    for (int i = 0; i < operation->output_count; i++) {
        Extent end = extent_sum(start, sizes && sizes[i] >= 0 ? (Extent){sizes[i]} : rest, 1);
        operation->outputs[i] =
            import_slice_between(operation->importer, operation->builtin->name, x, axis, start, end, 1);
        if (!operation->outputs[i]) return NULL;
        start = end;
    }
    return operation->outputs[0];
}

/* One size may be -1, for the rest. */
static Node *split(Operation *operation, Node *x, int axis, const int64_t *sizes) {
    if (cuts_length(operation->importer, x, axis)) return split_length(operation, x, axis, sizes);
    int64_t rest = x->type.shape[axis], start = 0;
    int open_count = 0;
    for (int i = 0; i < operation->output_count; i++) {
        open_count += sizes[i] < 0;
        rest -= maximum(sizes[i], 0);
    }
    if (open_count > 1 || rest < 0 || (rest > 0 && !open_count))
        return import_error(operation->importer, "the %d parts do not make up axis %d of %s", operation->output_count,
                            axis, shape_text(operation->importer->context, &x->type));
    for (int i = 0; i < operation->output_count; i++) {
        int64_t size = sizes[i] < 0 ? rest : sizes[i];
        if (size && !(operation->outputs[i] = cut(operation->importer, x, axis, start, size))) return NULL;
        start += size;
    }
    operation->is_empty = true; /* some of the parts may be */
    return operation->outputs[0];
}

static Node *build_split(Operation *operation) {
    Node *x = operation->inputs[1];
    int axis;
    if (!tflite_axis_input(operation, 0, x->type.rank, &axis)) return NULL;
    if (cuts_length(operation->importer, x, axis)) return split_length(operation, x, axis, NULL);
    int64_t *sizes = NEW_ARRAY(operation->importer->context, int64_t, operation->output_count);
    for (int i = 0; i < operation->output_count; i++) sizes[i] = x->type.shape[axis] / operation->output_count;
    return split(operation, x, axis, sizes);
}

static Node *build_split_v(Operation *operation) {
    Node *x = operation->inputs[0];
    const int64_t *sizes = tflite_integers(operation, 1, operation->output_count);
    int axis;
    return sizes && tflite_axis_input(operation, 2, x->type.rank, &axis) ? split(operation, x, axis, sizes) : NULL;
}

static bool depends_on_data(const Operation *operation, int input) {
    return tflite_optional(operation, input) && !operation->inputs[input]->from_constants;
}

static Node *build_sized_slice(Operation *operation) {
    Node *x = operation->inputs[0];
    const Type type = x->type;
    if (depends_on_data(operation, 1)) return tflite_moving_slice(operation);
    const int64_t *begin = tflite_integers(operation, 1, type.rank);
    const int64_t *sizes = begin ? tflite_integers(operation, 2, type.rank) : NULL;
    if (!sizes) return NULL;
    for (int axis = 0; x && axis < type.rank; axis++) {
        int64_t count = sizes[axis] == -1 ? type.shape[axis] - begin[axis] : sizes[axis];
        if (begin[axis] < 0 || count < 0 || begin[axis] + count > type.shape[axis])
            return import_error(operation->importer, "the slice leaves axis %d of %s", axis,
                                shape_text(operation->importer->context, &type));
        if (count == 0) return tflite_empty(operation);
        Extent start = {begin[axis]}, end = sizes[axis] == -1 ? import_size_of(x, axis) : (Extent){begin[axis] + count};
        x = cuts_length(operation->importer, x, axis)
                ? import_slice_between(operation->importer, "SLICE", x, axis, start, end, 1)
                : cut(operation->importer, x, axis, begin[axis], count);
    }
    return x;
}

static bool mask_has(const Operation *operation, const char *mask, int entry) {
    return (uint64_t)tflite_option(operation, mask, 0) >> entry & 1;
}

#define FROM_DATA (INT64_C(1) << 40) /* no known bound is so large */

static const int64_t *read_bounds(Operation *operation, int input, int count) {
    if (!depends_on_data(operation, input) || tflite_length(operation, input) != count)
        return tflite_integers(operation, input, count);
    Context *context = operation->importer->context;
    int64_t *bounds = NEW_ARRAY(context, int64_t, count);
    for (int i = 0; i < count; i++) {
        const Node *element = tflite_element(operation->importer, operation->inputs[input], i);
        if (!element) return NULL;
        const Tensor *known = evaluate_node(context, element);
        bounds[i] = known ? clamp(tensor_integer(known, 0), -INT32_MAX, INT32_MAX) : FROM_DATA;
    }
    return bounds;
}

/* Python's rule: a negative bound counts from the end, and one beyond either end stops there. */
static int64_t place_bound(int64_t bound, int64_t extent, int64_t step) {
    return clamp(bound < 0 ? bound + extent : bound, -(step < 0), extent - (step < 0));
}

/* One end of an entry's range. False if it comes from data. */
static bool read_position(Operation *operation, int input, int entry, int64_t listed, Extent *position) {
    Sizes sizes = tflite_varying_sizes(operation, input);
    *position = sizes.items && entry < sizes.count ? sizes.items[entry] : (Extent){listed};
    return (sizes.items && entry < sizes.count) || listed != FROM_DATA;
}

/* Whether the entry is a range or an index that meets a run-time length. It then lies from `start` to `end`. */
static bool meets_lengths(Operation *operation, const Node *x, int axis, int entry, const int64_t *const lists[3],
                          Extent *start, Extent *end) {
    *start = (Extent){0};
    *end = import_size_of(x, axis);
    if (!operation->importer->has_lengths) return false;
    if (lists[2][entry] < 0) {
        *start = (Extent){-1};
        *end = (Extent){INT64_MIN};
    }
    if (!mask_has(operation, "begin_mask", entry) && !read_position(operation, 1, entry, lists[0][entry], start))
        return false;
    if (mask_has(operation, "shrink_axis_mask", entry)) {
        if (!extent_equal(start, &(Extent){-1})) *end = extent_sum(*start, (Extent){1}, 1);
    } else if (!mask_has(operation, "end_mask", entry) && !read_position(operation, 2, entry, lists[1][entry], end)) {
        return false;
    }
    return import_axis_varies(x, axis) || !extent_is_fixed(start) || !extent_is_fixed(end);
}

/* Applies one entry of a STRIDED_SLICE to an axis, which stays even if the entry shrinks it. */
static Node *slice_by_entry(Operation *operation, Node *x, int axis, int entry, const int64_t *const lists[3]) {
    int64_t extent = x->type.shape[axis], step = lists[2][entry];
    bool is_index = mask_has(operation, "shrink_axis_mask", entry);
    bool has_begin = !mask_has(operation, "begin_mask", entry);
    bool has_end = !is_index && !mask_has(operation, "end_mask", entry);
    Extent from, to;
    if (meets_lengths(operation, x, axis, entry, lists, &from, &to)) {
        bool ends_by_offset = has_end && tflite_flag(operation, "offset") && !extent_equal(&from, &(Extent){0});
        if (ends_by_offset || (is_index && step < 0))
            return import_refuse_lengths(operation->importer, "STRIDED_SLICE",
                                         "with an offset or a backward index along");
        return import_slice_between(operation->importer, "STRIDED_SLICE", x, axis, from, to, is_index ? 1 : step);
    }
    if ((has_begin && lists[0][entry] == FROM_DATA) || (has_end && lists[1][entry] == FROM_DATA))
        return has_begin && (is_index || (has_end && step == 1))
                   ? tflite_moving_range(operation, x, axis, entry, is_index)
                   : import_error(operation->importer, "the size of a STRIDED_SLICE depends on data");
    if (step == 0) return import_error(operation->importer, "a stride is zero");
    int64_t near = step > 0 ? 0 : extent - 1, far = step > 0 ? extent : -1;
    int64_t start = mask_has(operation, "begin_mask", entry) ? near : place_bound(lists[0][entry], extent, step);
    int64_t end = lists[1][entry] + (tflite_flag(operation, "offset") ? start : 0);
    end = mask_has(operation, "end_mask", entry) ? far : place_bound(end, extent, step);

    int64_t count = divide_up(step > 0 ? end - start : start - end, llabs(step));
    if (is_index) count = start >= 0 && start < extent;
    if (count <= 0) return tflite_empty(operation);
    return step == 1 ? cut(operation->importer, x, axis, start, count)
                     : import_slice(operation->importer, x, axis, start, count, step);
}

/* Each entry is a range, an index, a new axis or an ellipsis, as in NumPy. The axes left over are kept whole. */
static Node *build_strided_slice(Operation *operation) {
    Node *x = operation->inputs[0];
    int count = (int)minimum(tflite_length(operation, 1), MAX_SOURCE_RANK), rank = x->type.rank, spare = rank;
    const int64_t *lists[3];
    for (int i = 0; i < 3; i++)
        if (!(lists[i] = (i < 2 ? read_bounds : tflite_integers)(operation, i + 1, count))) return NULL;
    for (int i = 0; i < count; i++)
        spare -= !mask_has(operation, "ellipsis_mask", i) && !mask_has(operation, "new_axis_mask", i);
    if (spare < 0) return import_error(operation->importer, "the slice has more axes than its input");

    int64_t shape[MAX_RANK + MAX_SOURCE_RANK];
    int new_rank = 0, axis = 0;
    for (int entry = 0; entry <= count; entry++) {
        if (entry == count || mask_has(operation, "ellipsis_mask", entry)) {
            for (; spare > 0; spare--) shape[new_rank++] = x->type.shape[axis++];
        } else if (mask_has(operation, "new_axis_mask", entry)) {
            shape[new_rank++] = 1;
        } else {
            if (!(x = slice_by_entry(operation, x, axis, entry, lists))) return NULL;
            if (!mask_has(operation, "shrink_axis_mask", entry)) shape[new_rank++] = x->type.shape[axis];
            axis++;
        }
    }
    return import_reshape(operation->importer, x, new_rank, shape);
}

/* Puts the update into x, one axis at a time. It cuts out the range that the update covers on this axis, recurses to
 * replace the later axes within it, and joins that to what lay before and after. */
static Node *replace_from_axis(Operation *operation, Node *x, const int64_t *starts, int axis) {
    Importer *importer = operation->importer;
    Node *update = operation->inputs[1];
    if (!x || axis == x->type.rank) return x ? update : NULL;
    int64_t extent = x->type.shape[axis], size = update->type.shape[axis];
    if (size > extent) return import_error(importer, "the update is larger than the tensor");
    int64_t start = clamp(starts[axis], 0, extent - size), end = start + size;
    Node *parts[3] = {NULL, replace_from_axis(operation, cut(importer, x, axis, start, size), starts, axis + 1), NULL};
    if (!parts[1] || (start > 0 && !(parts[0] = cut(importer, x, axis, 0, start))) ||
        (end < extent && !(parts[2] = cut(importer, x, axis, end, extent - end))))
        return NULL;
    return join(operation, parts, COUNT(parts), axis);
}

static Node *build_update_slice(Operation *operation) {
    Node *x = operation->inputs[0];
    if (!extents_equal(x->extents, operation->inputs[1]->extents))
        return import_refuse_lengths(operation->importer, operation->builtin->name, "along");
    if (depends_on_data(operation, 2)) return tflite_moving_update(operation);
    const int64_t *starts = tflite_integers(operation, 2, x->type.rank);
    if (!starts || !tflite_has_rank(operation, operation->inputs[1], x->type.rank)) return NULL;
    return replace_from_axis(operation, x, starts, 0);
}

static const Option split_options[] = {{"num_splits", 4}, {0}};

const Builtin tflite_slices[] = {
    {"CONCATENATION", 0, build_concatenation, .options = OPTIONS({"axis", 4}, FUSED_ACTIVATION)},
    {"DYNAMIC_UPDATE_SLICE", 2, build_update_slice},
    {"PACK", 1, build_pack, .options = OPTIONS({"values_count", 4}, {"axis", 4})},
    {"SLICE", 1, build_sized_slice},
    {"SPLIT", 2, build_split, .options = split_options},
    {"SPLIT_V", 3, build_split_v, .options = split_options},
    {"STRIDED_SLICE", 1, build_strided_slice,
     .options = OPTIONS({"begin_mask", 4}, {"end_mask", 4}, {"ellipsis_mask", 4}, {"new_axis_mask", 4},
                        {"shrink_axis_mask", 4}, {"offset", 1})},
    {"UNPACK", 1, build_unpack, .options = OPTIONS({"num", 4}, {"axis", 4})},
    {0},
};
