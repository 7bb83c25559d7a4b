/* recipes.c - the calls that a random model is made of, as templates of Relay text.
 * {a|b} is a choice, <a> is repeated for each spatial axis, and `fill` replaces $ and a letter. A template need only be
 * right some of the time: the type rules refuse the rest. A recipe that is listed twice is twice as likely. */
#include "tests/properties/draft.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "support/integer.h"

enum { MAX_PRODUCTS = 2500000 }; /* of one call, to keep the evaluator quick */

typedef struct {
    Behaviour behaviour;
    const char *text;
} Recipe;

static const Recipe layers[] = {
    {SMOOTH, "nn.conv$nd($x, $K)"},
    {SMOOTH, "nn.conv$nd($x, $K)"},
    {SMOOTH, "nn.conv$nd($x, $K)"},
    {SMOOTH, "nn.conv$nd($x, $K)"},
    {SMOOTH, "nn.conv$nd($x, $K)"},
    {SUMS, "nn.conv$nd_transpose($x, $T, strides=[<{1|2|2|3}>], padding=[<{0|1}>], output_padding=[{0|0|1}])"},
    {SUMS, "nn.dense($x, $D, units=None$o)"},
    {SUMS, "nn.bias_add($x, $v, axis=$a)"},
    {SMOOTH, "nn.batch_norm($x, $v, $v, $v, abs($v), axis=$a, epsilon=0.5f{||, scale=False|, center=False}).0"},
    {SELECTS, "{nn.relu($x)|nn.relu($x)|clip($x, a_min={0|-1}f, a_max={1.5|6}f)}"},
    {SMOOTH, "{sigmoid|tanh|nn.silu|nn.gelu|nn.leaky_relu}($x)"},
    {SUMS, "{add|add|subtract|multiply}({$x, $s|$s, $x|$x, $y})"},
    {SUMS, "{add|multiply}({$x, $s|$y, $x})"},
    {SELECTS, "concatenate(({$x, $j|$j, $x|$x, $j, $j}), axis=$a)"},
    {SELECTS, "nn.max_pool$nd($x, $W)"},
    {SMOOTH, "nn.avg_pool$nd($x, $W, count_include_pad=$b)"},
    {SMOOTH, "nn.global_{avg|max}_pool2d($x, layout=\"$L\")"},
};

static const Recipe others[] = {
    {SMOOTH, "{exp|expm1|sin|cos|tan|sinh|cosh|atan|erf|fast_exp|fast_tanh|fast_erf}($x)"},
    {SMOOTH, "{log|log1p|log2|log10|sqrt|rsqrt}(add(abs($x), $1))"},
    {SMOOTH, "power(add(abs($x), $1), {$y|cast_like({2|3|0.5|-1|1.5}f, $x)})"},
    {SMOOTH, "divide($x, add(abs($y), $1))"},
    {SMOOTH, "nn.prelu($x, $v, axis=$a)"},
    {SELECTS, "{abs($x)|negative($x)|copy($x)|nn.dropout($x).0|maximum($x, $y)|minimum($y, $x)}"},
    {STEPS, "{floor|ceil|trunc|round|sign}($x)"},
    {STEPS, "{mod|floor_mod|floor_divide}($x, {$y|cast_like({2|-3}, $x)})"},
    {STEPS, "{left_shift|right_shift}($x, {$y|cast_like({1|3}, $x)})"},
    {STEPS, "fixed_point_scale($x, {$y|1518500250}, {-3|0|2})"},
    {STEPS, "{equal|not_equal|less|less_equal|greater|greater_equal}($x, $y)"},
    {STEPS, "{logical_{and|or|xor}(isfinite($x), $c)|logical_not(less($x, $y))|{any|all}(not_equal($x, $y), $R)}"},
    {SELECTS, "where($c, {$x, $y|$y, $x})"},
    {SELECTS, "cast($x, dtype=\"{float32|float32|bfloat16|float16}\")"},
    {STEPS, "cast($x, dtype=\"{bool|int8|int16|int32|int64|uint8|uint16|uint32|uint64}\")"},
    {SUMS, "nn.matmul({$x, $M|$M, $x, transpose_a=True, transpose_b=True}, units=None$o)"},
    {SUMS, "nn.batch_matmul({$x, $B|$x, $s, transpose_b=True|$s, $x, transpose_a=True}$o)"},
    {SMOOTH, "nn.batch_matmul({nn.softmax|nn.softmax|tanh}(nn.batch_matmul(tanh($x), {$s|$y}, transpose_b=True)), "
             "{$s|$x}, transpose_b=False)"},
    {SMOOTH, "nn.adaptive_{avg|max}_pool$nd($x, output_size=[<{1|2|3|5}>], layout=\"$L\")"},
    {SMOOTH, "nn.{layer_norm(|instance_norm(}$x, $v, $v, axis=$a, epsilon=0.01f)"},
    {SMOOTH, "nn.group_norm($x, $v, $v, axis=$a, num_groups={1|2|3|4}, epsilon=0.01f)"},
    {SMOOTH, "{nn.l2_normalize($x, eps=0.1f, axis=[$a])|nn.lrn($x, axis=$a, size={3|5}, alpha=0.5f)}"},
    {SMOOTH, "nn.{softmax|softmax|fast_softmax|log_softmax}($x, axis=$a)"},
    {SMOOTH, "{nn.cross_entropy(sigmoid($x), $s)|nn.cross_entropy_with_logits($x, $s)}"},
    {SMOOTH, "nn.nll_loss($x, abs($t), abs($v), ignore_index=1, reduction=\"{sum|none|mean}\")"},
    {SUMS, "sum($x, $R)"},
    {SELECTS, "{max|min}($x, $R)"},
    {SMOOTH, "{mean($x, $R)|prod($x, axis=[$a])|variance($x, mean($x, axis=[$a], keepdims=True), axis=[$a])}"},
    {STEPS, "{argmax|argmin}($x, $R, select_last_index=$b)"},
    {STEPS, "argsort($x, axis=$a, is_ascend=$b)"},
    {STEPS, "topk($x, k={1|2|5}, axis=$a, is_ascend=$b).{0|1}"},
    {SMOOTH, "cumprod(tanh($x), axis=$a, exclusive=$b)"},
    {SMOOTH, "fourier(expand_dims($x, axis=-1), inverse=$b)"},
    {SELECTS, "sliding_window($x, axis=-1, window_shape=[{2|3}], strides=[{1|2}])"},
    {SMOOTH, "{asinh($x)|acosh(add(abs($x), add($1, $1)))|{asin|acos|atanh}(divide(tanh($x), add($1, $1)))}"},
    {STEPS, "{bitwise_{and|or|xor}($x, $y)|bitwise_not($x)}"},
    {SUMS, "cumsum($x, axis={$a|$a|None}, exclusive=$b)"},
    {SELECTS, "reshape($x, newshape=[$S])"},
    {SELECTS, "reshape($x, newshape=[{-3, -2|0, -3, -2|-4, 2, -1, -2|0, -4, -1, 3, -2}])"},
    {SELECTS, "{nn.batch_flatten($x)|squeeze($x)|expand_dims($x, axis=$a)|reshape_like($x, transpose($x, axes=None))}"},
    {SELECTS, "transpose($x, axes=[$P])"},
    {SELECTS, "transpose($x, axes=[$P])"},
    {SELECTS, "{reverse($x, axis=$a)|layout_transform($x, src_layout=\"NCHW\", dst_layout=\"NHWC\")}"},
    {SELECTS, "{broadcast_to_like($y, $x)|broadcast_to($x, shape=[{1|2|3}, $E])}"},
    {SELECTS, "{tile($x, reps=[{1|2}, {1|2|3}])|repeat($x, repeats={2|3}, axis=$a)}"},
    {SELECTS, "stack(({$x, $s|$s, $x, $s}), axis=$a)"},
    {SELECTS, "split($x, indices_or_sections={2|3|[1]|[2, 5]}, axis=$a).{0|1}"},
    {SELECTS, "strided_slice($x, begin=[{0|1|2|-3}], end=[{99|-1|4}], strides=[{1|1|2|3}], axes=[$a])"},
    {SELECTS, "strided_slice($x, begin=[{-1|-2}, 0], end=[{-99|0}, {99|-1}], strides=[{-1|-2}, {1|2}], axes=None)"},
    {SELECTS, "nn.pad($x, {0|0|1.5f}, pad_width=[$Z], pad_mode=\"{constant|constant|edge|reflect}\")"},
    {SELECTS, "nn.mirror_pad($x, pad_width=[$Z])"},
    {SELECTS, "nn.{depth_to_space|space_to_depth}($x, block_size=2, layout=\"$L\", mode=\"{DCR|CRD}\")"},
    {SELECTS, "trilu($x, {0|1|-2}, upper=$b)"},
    {SELECTS, "take($x, {{$u|$u|1}, mode=\"{clip|wrap}\"|$i, mode=\"fast\"}, axis={$a|$a|None})"},
    {SELECTS, "{gather($x, $I, axis=$a)|gather_nd($x, $N)|one_hot($u, 1f, 0f, depth=$l, $d)}"},
    {SUMS, "scatter_elements($x, $I, $s, axis=$a, reduction=\"{update|add|min|max}\")"},
    {SUMS, "scatter_nd(scatter_nd($x, $N, $s), $N, {$s|$x|reverse($x, axis=$a)})"},
    {SUMS, "concatenate((split({$x|$s|reverse($x, axis=$a)}, indices_or_sections=[1], axis=$a).0 + $1, "
           "split($x, indices_or_sections=[1], axis=$a).1), axis=$a)"},
    {SUMS, "scatter_nd($x, $N, $s, mode=\"{update|add|max}\")"},
    {SUMS,
     "add($x, {zeros_like($x)|ones_like($x)|full_like($x, 2)|full($1, shape=[$E])|{zeros|ones}(shape=[$E], $d)})"},
    {SUMS, "add($x, {arange(0, $l, 1, start=0, stop=0, step=0, $d)|take(shape_of($x, $d), 0)})"},
    {SELECTS, "nn.upsampling($x, scale_h={2|1.5}f, scale_w={2|3}f, layout=\"$L\")"},
    {SMOOTH, "image.resize$nd($x, size=[<{2|5|8|13}>], layout=\"$L\", method=\"{nearest_neighbor|linear|cubic}\")"},
};

static const Recipe winograd = {SMOOTH, "nn.conv2d($x, $G, padding=[{0|1|1}], data_layout=\"NHWC\")"};

/* A concatenation or a maximum makes the code store what goes into it. */
static const Recipe traps[] = {
    {HOLDS, "any(equal(tanh($x), {max|min}(tanh($x), axis=[$a], keepdims=True)), axis=[$a])"},
    {HOLDS, "less_equal(concatenate((clip($x, a_min=-0.3f, a_max=0.3f), negative(abs($x))), axis=$a), cast(0.3f, $d))"},
    {HOLDS, "equal(nn.pad(minimum($x, cast(-299.9f, $d)), cast(-299.9f, $d), pad_width=[$Z]), cast(-299.9f, $d))"},
};

/* Its small columns would vanish in 16-bit activations, so it is only for models without them. */
static const Recipe scaled_columns = {SMOOTH, "abs(nn.dense($x, $D, units=None) * $q) / $p"};

static void expand(Draft *draft, const char *text);

static Type subject_type(const Draft *draft) {
    return draft->model->values[draft->subject].tensor->type;
}

static int64_t from_end(const Type *type, int distance) {
    return distance <= type->rank ? type->shape[type->rank - distance] : 1;
}

static void put_number(Draft *draft, int64_t number, const char *after) {
    text_format(&draft->text, "%" PRId64 "%s", number, after);
}

static void put_parameter(Draft *draft, Type type, double scale, bool is_weight) {
    text_format(&draft->text, "%%v%d", add_parameter(draft, type, scale, is_weight));
}

/* An earlier value of this type if there is one, its extent on `free_axis` aside; else a new parameter. */
static void put_like(Draft *draft, Type type, int free_axis) {
    for (int i = draft->model->count - 1; i >= 0; i--) {
        Type other = draft->model->values[i].tensor->type;
        if (free_axis >= 0) other.shape[free_axis] = type.shape[free_axis];
        if (!type_equal(&other, &type) || !one_in(draft, i == draft->subject ? 5 : 2)) continue;
        text_format(&draft->text, "%%v%d", i);
        return;
    }
    if (free_axis >= 0) type.shape[free_axis] = draw(draft, 1, 9);
    put_parameter(draft, type, 2, one_in(draft, 2));
}

static void put_broadcastable(Draft *draft) {
    Type type = subject_type(draft);
    for (int i = 0; i < type.rank; i++)
        if (one_in(draft, 2)) type.shape[i] = 1;
    int dropped = one_in(draft, 2) ? (int)draw(draft, 0, type.rank) : 0;
    put_like(draft, type_make(type.dtype, type.rank - dropped, type.shape + dropped), -1);
}

static int64_t draw_channels(Draft *draft) {
    static const int64_t counts[] = {1, 2, 3, 4, 5, 7, 8, 8, 12, 16, 16, 17, 24, 32, 33, 48, 64, 70, 130};
    return counts[draw(draft, 0, COUNT(counts) - 1)];
}

/* Sums of `depth` products stay near 1. */
static void put_weights(Draft *draft, Type type, int64_t depth) {
    put_parameter(draft, type, exp2(-floor(log2((double)depth) / 2)), !one_in(draft, 8));
}

/* Without the batch, (N, K) if `is_transposed` and else (K, N). */
static void put_matrices(Draft *draft, int64_t batch, bool is_transposed) {
    Type x = subject_type(draft);
    int64_t depth = from_end(&x, 1), columns = clamp(MAX_PRODUCTS / type_elements(&x), 1, draw_channels(draft));
    draft->columns = columns;
    int64_t shape[] = {batch, is_transposed ? columns : depth, is_transposed ? depth : columns};
    put_weights(draft, type_make(x.dtype, batch ? 3 : 2, shape + !batch), depth);
}

/* A power of two for each column, from 1 down to about a millionth. */
static void put_scales(Draft *draft) {
    Type type = type_make(subject_type(draft).dtype, 1, &draft->columns);
    double *scales = NEW_ARRAY(draft->context, double, draft->columns);
    for (int64_t i = 0; i < draft->columns; i++) scales[i] = i ? exp2((double)-draw(draft, 0, 21)) : 1;
    int index = draft->model->count++;
    draft->shadows[index] = tensor_of_reals(draft->context, type, scales);
    draft->model->values[index] = (Value){.is_weight = true, .tensor = draft->shadows[index]};
    text_format(&draft->text, "%%v%d", index);
}

static int channel_axis(const Draft *draft) {
    return (int)strcspn(draft->layout, "C");
}

static int64_t draw_groups(Draft *draft, int64_t channels) {
    int64_t groups = one_in(draft, 4) ? channels : one_in(draft, 4) ? draw(draft, 2, 4) : 1;
    if (one_in(draft, 5)) groups = channels / largest_divisor(channels, draw(draft, 2, 8)); /* several to a vector */
    return channels % groups ? 1 : groups;
}

/* Half keep the image's extents and channels, so that residual sums find partners. */
static void put_kernel(Draft *draft, bool is_transposed) {
    Type x = subject_type(draft), kernel = x;
    if (!*draft->layout) return;
    int space = x.rank - 2;
    bool keeps_shape = !is_transposed && one_in(draft, 2), is_last = one_in(draft, 3);
    int64_t inputs = x.shape[channel_axis(draft)], groups = draw_groups(draft, inputs), taps = 1;
    int64_t side = one_in(draft, 3)   ? 1
                   : one_in(draft, 5) ? 2 * draw(draft, 2, 3) + 1
                                      : 3,
            *extents = kernel.shape + (is_last ? 0 : 2);
    for (int i = 0; i < space; i++) taps *= extents[i] = keeps_shape || one_in(draft, 2) ? side : draw(draft, 1, 4);
    int64_t outputs = groups > 1 ? (one_in(draft, 2) ? 1 : draw(draft, 1, 10)) : draw_channels(draft);
    if (keeps_shape && !one_in(draft, 3)) outputs = inputs / groups;
    outputs = clamp(MAX_PRODUCTS / type_elements(&x) / taps, 1, outputs);
    kernel.shape[is_last ? space + 1 : 0] = is_transposed ? outputs : outputs * groups;
    kernel.shape[is_last ? space : 1] = is_transposed ? inputs : inputs / groups;
    put_weights(draft, kernel, taps * inputs / groups);
    text_format(&draft->text, ", groups=%" PRId64 ", kernel_layout=\"%s%s%s\"", groups, is_last ? "" : "OI",
                &"DHW"[3 - space], is_last ? "IO" : "");
    expand(draft, ", data_layout=\"$L\"$o");
    if (keeps_shape)
        text_format(&draft->text, ", padding=[%" PRId64 "]", side / 2);
    else
        expand(draft, is_transposed ? ", dilation=[{1|1|1|2}]" : ", $w");
}

static void put_shape(Draft *draft) {
    Type x = subject_type(draft);
    int64_t left = type_elements(&x);
    for (int64_t axes = draw(draft, 0, 4); axes > 0; axes--) {
        int64_t extent = draw(draft, 1, 12);
        while (left % extent) extent--;
        put_number(draft, extent, ", ");
        left /= extent;
    }
    put_number(draft, left, "");
}

static void put_permutation(Draft *draft) {
    int axes[MAX_RANK] = {0}, rank = subject_type(draft).rank;
    for (int i = 0; i < rank; i++) {
        int place = (int)draw(draft, 0, i);
        axes[i] = axes[place];
        axes[place] = i;
    }
    for (int i = 0; i < rank; i++) put_number(draft, axes[i], ", ");
}

/* They lie within the extent, counted from either end. */
static void put_indices(Draft *draft, int rank, const int64_t *shape, int64_t extent) {
    Type type = type_make(one_in(draft, 2) ? DTYPE_INT32 : DTYPE_INT64, rank, shape);
    put_parameter(draft, type, (double)(extent - 1) / 4, one_in(draft, 3));
    if (!draft->model->values[draft->model->count - 1].is_weight) draft->checked_index = draft->model->count - 1;
}

static void put_targets(Draft *draft) {
    Type x = subject_type(draft);
    int64_t classes = x.shape[x.rank > 1];
    x.shape[1] = x.shape[0];
    put_indices(draft, (int)maximum(x.rank - 1, 0), x.shape + 1, classes);
}

static void fill_operand(Draft *draft, char letter) {
    Type x = subject_type(draft);
    int64_t extent = maximum(x.shape[draft->axis], 1), first = maximum(x.shape[0], 1);
    switch (letter) {
    case 'x': text_format(&draft->text, "%%v%d", draft->subject); break;
    case 'y': put_broadcastable(draft); break;
    case 's': put_like(draft, x, -1); break;
    case 'j': put_like(draft, x, x.rank ? draft->axis : -1); break; /* to join with the subject */
    case 'c': put_like(draft, type_make(DTYPE_BOOL, x.rank, x.shape), -1); break;
    case 'v': put_parameter(draft, type_make(x.dtype, 1, &extent), 1, !one_in(draft, 10)); break;
    case 'K': put_kernel(draft, false); break;
    case 'G': put_parameter(draft, type_make(x.dtype, 4, (int64_t[]){16, x.shape[3], 3, 3}), 0.125, true); break;
    case 'q': put_scales(draft); break;
    case 'p': text_format(&draft->text, "%%v%d", draft->model->count - 1); break; /* the latest parameter again */
    case 'T': put_kernel(draft, true); break;
    case 'D': put_matrices(draft, 0, true); break;
    case 'M': put_matrices(draft, 0, false); break;
    case 'B': put_matrices(draft, one_in(draft, 3) ? 1 : first, false); break;
    case 'i': put_indices(draft, 1, (int64_t[]){draw(draft, 1, 9)}, extent); break;
    case 'u': /* indices that may be out of range */
        put_indices(draft, 1, (int64_t[]){draw(draft, 1, 9)}, 2 * extent + 1);
        draft->checked_index = 0;
        break;
    case 'I': put_indices(draft, x.rank, x.shape, extent); break;
    case 'N': put_indices(draft, 2, (int64_t[]){1, first}, first); break;
    case 't': put_targets(draft); break;
    }
}

static void fill(Draft *draft, char letter) {
    static const char *const phrases[128] = {
        ['1'] = "cast(1, $d)",
        ['b'] = "{True|False}",
        ['R'] = "axis={[$a]|[$a]|[-1]|[0, -1]|[1, 2]|None}, keepdims=$b{|||, exclude=True}",
        ['W'] = "pool_size=[<{1|2|2|3|3|4}>], $w, ceil_mode={False|False|True}, layout=\"$L\"",
        ['w'] = "strides=[{1|2|<{1|2|3}>}], dilation=[{1|1|1|<{1|2}>}], padding=[{0|1|<{0|1|2}, {0|1|2}>}]",
    };
    Type x = subject_type(draft);
    switch (letter) {
    case 'a': put_number(draft, draft->axis, ""); break;
    case 'l': put_number(draft, from_end(&x, 1), ""); break;
    case 'n': put_number(draft, maximum(x.rank - 2, 0), ""); break;
    case 'd': text_format(&draft->text, "dtype=\"%s\"", dtypes[x.dtype].name); break;
    case 'L': text_format(&draft->text, "%s", draft->layout); break;
    case 'o':
        expand(draft, dtypes[x.dtype].is_float ? "{|||, out_dtype=\"float32\"}" : "{|, out_dtype=\"int32\"}");
        break;
    case 'S': put_shape(draft); break;
    case 'P': put_permutation(draft); break;
    case 'E':
        for (int i = 0; i < x.rank; i++) put_number(draft, x.shape[i], ", ");
        break;
    case 'Z':
        for (int i = 0; i < x.rank; i++) expand(draft, "{[0, 0]|[0, 0]|[{0|1|2}, {0|1|2|-1}]}, ");
        break;
    default: phrases[(int)letter] ? expand(draft, phrases[(int)letter]) : fill_operand(draft, letter);
    }
}

/* The | or closing bracket that ends the choice starting at `text`. */
static const char *end_of_choice(const char *text) {
    for (int depth = 0; depth > 0 || !strchr("|}>", *text); text++)
        depth += !!strchr("{<", *text) - !!strchr("}>", *text);
    return text;
}

static void expand(Draft *draft, const char *text) {
    for (; *text && !strchr("|}>", *text); text++) {
        if (*text == '$') {
            fill(draft, *++text);
        } else if (*text == '<') {
            for (int axis = 2; axis < subject_type(draft).rank; axis++) {
                expand(draft, text + 1);
                expand(draft, ", ");
            }
            text = end_of_choice(text + 1);
        } else if (*text == '{') {
            const char *chosen = NULL;
            for (int seen = 1; *text != '}' || seen == 1; text = end_of_choice(text + 1))
                if (one_in(draft, seen++)) chosen = text + 1;
            expand(draft, chosen);
        } else {
            text_append(&draft->text, text, 1);
        }
    }
}

static const char *image_layout(int rank, bool channels_last) {
    static const char *const layouts[][2] = {{"NCW", "NWC"}, {"NCHW", "NHWC"}, {"NCDHW", "NDHWC"}};
    return rank >= 3 && rank <= 5 ? layouts[rank - 3][channels_last] : "";
}

Type propose_input(Draft *draft) {
    static const Dtype rarer[] = {DTYPE_BFLOAT16, DTYPE_BFLOAT16, DTYPE_FLOAT16, DTYPE_FLOAT16, DTYPE_INT8,
                                  DTYPE_UINT8,    DTYPE_INT32,    DTYPE_INT64,   DTYPE_BOOL};
    static const int64_t longest[] = {0, 300, 70, 40, 20, 7}; /* by rank */
    Type type = {.dtype = one_in(draft, 3) ? rarer[draw(draft, 0, COUNT(rarer) - 1)] : DTYPE_FLOAT32};
    type.rank = (int)(!draft->is_network ? draw(draft, 1, 5) : one_in(draft, 4) ? draw(draft, 3, 5) : 4);
    for (int i = 0; i < type.rank; i++)
        type.shape[i] = draw(draft, 1, longest[type.rank] / (draft->is_network ? 1 : 2));
    if (type.rank < 3) return type;
    type.shape[0] = one_in(draft, 3) ? draw(draft, 2, 3) : 1;
    int64_t *channels = &type.shape[draft->channels_last ? type.rank - 1 : 1];
    *channels = 1;
    *channels = clamp(12000 / type_elements(&type), 1, draw_channels(draft));
    return type;
}

Type propose_image(Draft *draft) {
    int64_t height = draw(draft, 13, 18);
    return type_make(DTYPE_FLOAT32, 4, (int64_t[]){1, height, draw(draft, 13, 18), 16});
}

static const Recipe *choose_recipe(Draft *draft, CallKind kind, bool is_layer) {
    if (kind == CALL_WINOGRAD) return &winograd;
    if (kind == CALL_TRAP) return draft->weights_only ? &scaled_columns : &traps[draw(draft, 0, COUNT(traps) - 1)];
    return is_layer ? &layers[draw(draft, 0, COUNT(layers) - 1)] : &others[draw(draft, 0, COUNT(others) - 1)];
}

Behaviour propose_call(Draft *draft, CallKind kind) {
    int rank = subject_type(draft).rank;
    bool is_layer = draft->is_network ? !one_in(draft, 7) : one_in(draft, 6);
    draft->layout = image_layout(rank, draft->channels_last != one_in(draft, 12));
    draft->axis = is_layer && *draft->layout && !one_in(draft, 5) ? channel_axis(draft) : (int)draw(draft, 0, rank - 1);
    draft->checked_index = 0;
    const Recipe *recipe = choose_recipe(draft, kind, is_layer);
    expand(draft, recipe->text);
    return recipe->behaviour;
}
