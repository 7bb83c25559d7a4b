/* elementwise.c - ONNX's arithmetic, comparisons, activations and casts. */
#include "frontend/onnx/operator.h"

#include "frontend/import_lengths.h"

#include <float.h>
#include <math.h>
#include <string.h>

enum { MAX_WHOLE_EXPONENT = 64 };

static Node *read_same(Importer *importer, const OnnxCall *call) {
    return import_call(importer, call->op->relay, call->inputs, call->input_count, NULL);
}

static Node *read_chain(Importer *importer, const OnnxCall *call) {
    Node *result = call->inputs[0];
    for (int i = 1; i < call->input_count; i++)
        result = import_binary(importer, call->op->relay, result, call->inputs[i]);
    return result;
}

static Node *read_mean(Importer *importer, const OnnxCall *call) {
    return import_with_number(importer, "divide", read_chain(importer, call), call->input_count);
}

static Node *read_mod(Importer *importer, const OnnxCall *call) {
    const char *op = onnx_integer(call, "fmod", 0) ? "mod" : "floor_mod";
    return import_binary(importer, op, call->inputs[0], call->inputs[1]);
}

static Node *read_reciprocal(Importer *importer, const OnnxCall *call) {
    Node *x = call->inputs[0];
    return import_binary(importer, "divide", import_number(importer, x->type.dtype, 1), x);
}

static Node *read_is_nan(Importer *importer, const OnnxCall *call) {
    return import_unary(importer, "logical_not", import_binary(importer, "equal", call->inputs[0], call->inputs[0]));
}

/* Relay's sign of a NaN is 0, and ONNX's is the NaN. */
static Node *read_sign(Importer *importer, const OnnxCall *call) {
    Node *x = call->inputs[0], *sign = import_unary(importer, "sign", x);
    if (!dtypes[x->type.dtype].is_float) return sign;
    return import_call(importer, "where", OPERANDS(import_unary(importer, "isnan", x), x, sign), NULL);
}

static Node *read_round(Importer *importer, const OnnxCall *call) {
    return import_round_to_even(importer, call->inputs[0]);
}

/* Relay's power takes only floats, which cannot hold every integer exactly. So this multiplies repeatedly: round k
 * multiplies by x those elements whose exponent is above k. */
static Node *integer_power(Importer *importer, const OnnxCall *call) {
    Node *x = call->inputs[0], *exponent = call->inputs[1];
    const Tensor *values = onnx_known_input(importer, call, 1, "Y, for an integer X,");
    if (!values) return NULL;
    double largest = 1;
    for (int64_t i = 0; i < type_elements(&values->type); i++) {
        double value = tensor_real(values, i);
        if (!(value >= 0 && value <= MAX_WHOLE_EXPONENT && value == floor(value)))
            return import_unsupported(importer, "Pow of integers with an exponent other than 0 to %d",
                                      MAX_WHOLE_EXPONENT);
        largest = fmax(largest, value);
    }
    Node *one = import_number(importer, x->type.dtype, 1), *result = one;
    for (int step = 0; step < (int)largest; step++) {
        Node *goes_on = import_with_number(importer, "greater", exponent, step);
        result = import_binary(importer, "multiply", result,
                               import_call(importer, "where", OPERANDS(goes_on, x, one), NULL));
    }
    return result;
}

static Node *read_pow(Importer *importer, const OnnxCall *call) {
    Node *x = call->inputs[0], *exponent = call->inputs[1];
    Dtype dtype = x->type.dtype;
    if (!dtypes[dtype].is_float) return integer_power(importer, call);
    Dtype common = exponent->type.dtype == dtype ? dtype : dtype_widened(dtype);
    x = import_cast(importer, x, common);
    return import_cast(importer, import_binary(importer, "power", x, import_cast(importer, exponent, common)), dtype);
}

static double known_number(const Node *bound) {
    bool is_known = bound && bound->kind == NODE_CONSTANT && type_elements(&bound->type) == 1;
    return is_known && dtypes[bound->type.dtype].is_float ? tensor_real(bound->constant, 0) : NAN;
}

static Node *clip_bound(Importer *importer, const OnnxCall *call, const char *name, int input) {
    if (!onnx_attribute(call, name)) return call->inputs[input];
    return import_number(importer, call->inputs[0]->type.dtype, onnx_real(call, name, 0));
}

static Node *read_clip(Importer *importer, const OnnxCall *call) {
    Node *x = call->inputs[0], *low = clip_bound(importer, call, "min", 1),
         *high = clip_bound(importer, call, "max", 2);
    double least = known_number(low), most = known_number(high);
    if (isfinite(least) && isfinite(most) && least <= most) return import_clip(importer, x, least, most);
    if (low) x = import_binary(importer, "maximum", x, import_reshape(importer, low, 0, NULL));
    return high ? import_binary(importer, "minimum", x, import_reshape(importer, high, 0, NULL)) : x;
}

static Node *read_leaky_relu(Importer *importer, const OnnxCall *call) {
    return import_call(importer, "nn.leaky_relu", call->inputs, 1,
                       WITH({"alpha", REAL(onnx_real(call, "alpha", 0.01))}));
}

static Node *read_prelu(Importer *importer, const OnnxCall *call) {
    return import_prelu(importer, call->inputs[0], call->inputs[1]);
}

static Node *read_elu(Importer *importer, const OnnxCall *call) {
    return import_elu(importer, call->inputs[0], onnx_real(call, "alpha", 1));
}

static Node *read_selu(Importer *importer, const OnnxCall *call) {
    Node *elu = import_elu(importer, call->inputs[0], onnx_real(call, "alpha", 1.67326319217681884765625));
    return import_with_number(importer, "multiply", elu, onnx_real(call, "gamma", 1.05070102214813232421875));
}

static Node *read_hard_sigmoid(Importer *importer, const OnnxCall *call) {
    return import_hard_sigmoid(importer, call->inputs[0], onnx_real(call, "alpha", 0.2), onnx_real(call, "beta", 0.5));
}

static Node *read_hard_swish(Importer *importer, const OnnxCall *call) {
    return import_hard_swish(importer, call->inputs[0]);
}

static Node *read_gelu(Importer *importer, const OnnxCall *call) {
    if (strcmp(onnx_string(call, "approximate", "none"), "tanh") == 0)
        return import_gelu_by_tanh(importer, call->inputs[0]);
    return import_unary(importer, "nn.gelu", call->inputs[0]);
}

/* No operator of ONNX, but tf2onnx leaves it in TensorFlow's GELU, x * erfc(-x / sqrt(2)) / 2. As 1 + erf it loses its
 * smallest values, which a GELU can afford and other uses may not. */
static Node *read_gelu_erfc(Importer *importer, const OnnxCall *call) {
    const Node *scaled = call->inputs[0];
    if (!node_calls(scaled, "multiply") || !node_calls(scaled->operands[0], "negative") ||
        !(fabs(known_number(scaled->operands[1]) - M_SQRT1_2) < 1e-3))
        return import_unsupported(importer, "Erfc outside a GELU");
    Node *x = import_binary(importer, "multiply", scaled->operands[0]->operands[0], scaled->operands[1]);
    return import_with_number(importer, "add", import_unary(importer, "erf", x), 1);
}

/* max(x, 0) + log(1 + exp(-|x|)), which cannot overflow. */
static Node *read_softplus(Importer *importer, const OnnxCall *call) {
    Node *x = call->inputs[0];
    Node *small = import_unary(importer, "exp", import_unary(importer, "negative", import_unary(importer, "abs", x)));
    Node *excess = import_unary(importer, "log1p", small);
    return import_binary(importer, "add", import_unary(importer, "nn.relu", x), excess);
}

static Node *read_mish(Importer *importer, const OnnxCall *call) {
    Node *gate = import_unary(importer, "tanh", read_softplus(importer, call));
    return import_binary(importer, "multiply", call->inputs[0], gate);
}

static Node *read_celu(Importer *importer, const OnnxCall *call) {
    Node *x = call->inputs[0];
    double alpha = onnx_real(call, "alpha", 1);
    Node *curve = import_unary(importer, "expm1", import_with_number(importer, "divide", x, alpha));
    curve = import_with_number(importer, "multiply", curve, alpha);
    return import_where(importer, import_with_number(importer, "less", x, 0), curve, x);
}

static Node *read_softsign(Importer *importer, const OnnxCall *call) {
    Node *x = call->inputs[0];
    return import_binary(importer, "divide", x,
                         import_with_number(importer, "add", import_unary(importer, "abs", x), 1));
}

static Node *read_swish(Importer *importer, const OnnxCall *call) {
    return import_swish(importer, call->inputs[0], onnx_real(call, "alpha", 1));
}

/* The row names the ONNX operator that is the gate. */
static Node *read_gated(Importer *importer, const OnnxCall *call) {
    return import_binary(importer, "multiply", onnx_read_as(importer, call, call->op->relay), call->inputs[1]);
}

static Node *zero_unless_above(Importer *importer, Node *x, Node *size, double threshold) {
    Node *is_above = import_with_number(importer, "greater", size, threshold);
    return x ? import_where(importer, is_above, x, import_number(importer, x->type.dtype, 0)) : NULL;
}

static Node *read_thresholded(Importer *importer, const OnnxCall *call) {
    return zero_unless_above(importer, call->inputs[0], call->inputs[0], onnx_real(call, "alpha", 1));
}

static Node *read_shrink(Importer *importer, const OnnxCall *call) {
    Node *x = call->inputs[0];
    Node *bias =
        import_with_number(importer, "multiply", import_unary(importer, "sign", x), onnx_real(call, "bias", 0));
    Node *shrunk = import_binary(importer, "subtract", x, bias);
    return zero_unless_above(importer, shrunk, import_unary(importer, "abs", x), onnx_real(call, "lambd", 0.5));
}

static Node *read_is_infinite(Importer *importer, const OnnxCall *call) {
    bool above = onnx_integer(call, "detect_positive", 1), below = onnx_integer(call, "detect_negative", 1);
    if (above && below) return import_unary(importer, "isinf", call->inputs[0]);
    return import_with_number(importer, "equal", call->inputs[0], above ? INFINITY : below ? -INFINITY : NAN);
}

static Node *read_shift(Importer *importer, const OnnxCall *call) {
    const char *op = strcmp(onnx_string(call, "direction", ""), "LEFT") == 0 ? "left_shift" : "right_shift";
    return import_binary(importer, op, call->inputs[0], call->inputs[1]);
}

/* At run time float32 stands in for double. Double holds integers that float32 does not, so those are checked for. */
static Node *read_cast(Importer *importer, const OnnxCall *call) {
    Node *x = call->inputs[0];
    Dtype from = x->type.dtype;
    Dtype to = call->input_count == 2 ? call->inputs[1]->type.dtype : onnx_dtype(importer, onnx_integer(call, "to", 0));
    if (!to) return NULL;
    if (to != DTYPE_FLOAT64 || from == to || x->from_constants || onnx_is_empty(&x->type))
        return onnx_cast(importer, x, to);
    if (!dtypes[from].is_float && dtypes[from].bytes >= 4)
        x = import_check_index(importer, x, (int64_t[]){1 << FLT_MANT_DIG}, 1, true);
    return import_cast(importer, x, DTYPE_FLOAT32);
}

static Node *read_bit_cast(Importer *importer, const OnnxCall *call) {
    Dtype from = call->inputs[0]->type.dtype, to = onnx_dtype(importer, onnx_integer(call, "to", 0));
    if (!to) return NULL;
    if (dtypes[from].bytes != dtypes[to].bytes) return import_error(importer, "the two types differ in size");
    if (from != to && (dtypes[from].is_float || dtypes[to].is_float))
        return import_unsupported(importer, "BitCast to or from a float");
    return import_cast(importer, call->inputs[0], to);
}

/* Inputs of the type "optional" are refused, so this one is a tensor or is left out. */
static Node *read_has_element(Importer *importer, const OnnxCall *call) {
    return import_number(importer, DTYPE_BOOL, call->inputs[0] != NULL);
}

static Node *read_identity(Importer *importer, const OnnxCall *call) {
    (void)importer;
    return call->inputs[0];
}

static Node *read_dropout(Importer *importer, const OnnxCall *call) {
    Node *x = call->inputs[0];
    if (call->inputs[2]) {
        const Tensor *training = onnx_known_input(importer, call, 2, "training_mode");
        if (!training) return NULL;
        if (tensor_integer(training, 0) && known_number(call->inputs[1]) != 0)
            return import_unsupported(importer, "Dropout in training mode");
    }
    Node *kept = import_number(importer, call->opset < 10 ? x->type.dtype : DTYPE_BOOL, 1);
    call->outputs[1] = import_expand(importer, call->op->name, kept, import_sizes(importer, x));
    return x;
}

/* These concern only 8-bit floats, which are refused as types. */
// clang-format off
#define OF_SMALL_FLOATS {"saturate", ONNX_INT}, {"round_mode", ONNX_STRING}
// clang-format on

/* `ratio` and `seed` concern only training. */
const OnnxOperator onnx_elementwise[] = {
    {"Abs", 1, 1, read_same, "abs"},
    {"Acos", 1, 1, read_same, "acos"},
    {"Acosh", 1, 1, read_same, "acosh"},
    {"Add", 2, 2, read_same, "add"},
    {"And", 2, 2, read_same, "logical_and"},
    {"Asin", 1, 1, read_same, "asin"},
    {"Asinh", 1, 1, read_same, "asinh"},
    {"Atan", 1, 1, read_same, "atan"},
    {"Atanh", 1, 1, read_same, "atanh"},
    {"BitCast", 1, 1, read_bit_cast, .attributes = TAKES({"to", ONNX_INT, .required = true})},
    {"BitShift", 2, 2, read_shift, .attributes = TAKES({"direction", ONNX_STRING, "LEFT RIGHT", true})},
    {"BitwiseAnd", 2, 2, read_same, "bitwise_and"},
    {"BitwiseNot", 1, 1, read_same, "bitwise_not"},
    {"BitwiseOr", 2, 2, read_same, "bitwise_or"},
    {"BitwiseXor", 2, 2, read_same, "bitwise_xor"},
    {"Cast", 1, 1, read_cast, .attributes = TAKES({"to", ONNX_INT, .required = true}, OF_SMALL_FLOATS),
     .accepts = EMPTY_ANY},
    {"CastLike", 2, 2, read_cast, .attributes = TAKES(OF_SMALL_FLOATS), .accepts = EMPTY_ANY},
    {"Ceil", 1, 1, read_same, "ceil"},
    {"Celu", 1, 1, read_celu, .attributes = TAKES({"alpha", ONNX_FLOAT}), .is_formula = true},
    {"Clip", 1, 3, read_clip, .attributes = TAKES({"min", ONNX_FLOAT}, {"max", ONNX_FLOAT})},
    {"Cos", 1, 1, read_same, "cos"},
    {"Cosh", 1, 1, read_same, "cosh"},
    {"Div", 2, 2, read_same, "divide"},
    {"Dropout", 1, 3, read_dropout, .attributes = TAKES({"ratio", ONNX_FLOAT}, {"seed", ONNX_INT}), .later_outputs = 1,
     .differs_in_old_opsets = true},
    {"Elu", 1, 1, read_elu, .attributes = TAKES({"alpha", ONNX_FLOAT}), .is_formula = true},
    {"Equal", 2, 2, read_same, "equal"},
    {"Erf", 1, 1, read_same, "erf"},
    {"Erfc", 1, 1, read_gelu_erfc},
    {"Exp", 1, 1, read_same, "exp"},
    {"Expm1", 1, 1, read_same, "expm1"},
    {"Floor", 1, 1, read_same, "floor"},
    {"GeGLU", 2, 2, read_gated, "Gelu", TAKES({"approximate", ONNX_STRING, "none tanh"}), .is_formula = true},
    {"Gelu", 1, 1, read_gelu, .attributes = TAKES({"approximate", ONNX_STRING, "none tanh"}), .is_formula = true},
    {"Greater", 2, 2, read_same, "greater"},
    {"GreaterOrEqual", 2, 2, read_same, "greater_equal"},
    {"HardSigmoid", 1, 1, read_hard_sigmoid, .attributes = TAKES({"alpha", ONNX_FLOAT}, {"beta", ONNX_FLOAT}),
     .is_formula = true},
    {"HardSwish", 1, 1, read_hard_swish, .is_formula = true},
    {"Identity", 1, 1, read_identity, .accepts = EMPTY_ANY},
    {"IsInf", 1, 1, read_is_infinite,
     .attributes = TAKES({"detect_negative", ONNX_INT}, {"detect_positive", ONNX_INT})},
    {"IsNaN", 1, 1, read_is_nan},
    {"LeakyRelu", 1, 1, read_leaky_relu, .attributes = TAKES({"alpha", ONNX_FLOAT})},
    {"Less", 2, 2, read_same, "less"},
    {"LessOrEqual", 2, 2, read_same, "less_equal"},
    {"Log", 1, 1, read_same, "log"},
    {"Log1p", 1, 1, read_same, "log1p"},
    {"Max", 1, ANY_NUMBER, read_chain, "maximum"},
    {"Mean", 1, ANY_NUMBER, read_mean, "add", .is_formula = true},
    {"Min", 1, ANY_NUMBER, read_chain, "minimum"},
    {"Mish", 1, 1, read_mish, .is_formula = true},
    {"Mod", 2, 2, read_mod, .attributes = TAKES({"fmod", ONNX_INT, "0 1"})},
    {"Mul", 2, 2, read_same, "multiply"},
    {"Neg", 1, 1, read_same, "negative"},
    {"Not", 1, 1, read_same, "logical_not"},
    {"OptionalGetElement", 1, 1, read_identity, .accepts = EMPTY_ANY},
    {"OptionalHasElement", 0, 1, read_has_element, .accepts = EMPTY_ANY},
    {"Or", 2, 2, read_same, "logical_or"},
    {"PRelu", 2, 2, read_prelu, .differs_in_old_opsets = true},
    {"Pow", 2, 2, read_pow},
    {"Reciprocal", 1, 1, read_reciprocal, .is_formula = true},
    {"Relu", 1, 1, read_same, "nn.relu"},
    {"Round", 1, 1, read_round, .is_formula = true},
    {"Selu", 1, 1, read_selu, .attributes = TAKES({"alpha", ONNX_FLOAT}, {"gamma", ONNX_FLOAT}), .is_formula = true},
    {"Shrink", 1, 1, read_shrink, .attributes = TAKES({"bias", ONNX_FLOAT}, {"lambd", ONNX_FLOAT}), .is_formula = true},
    {"Sigmoid", 1, 1, read_same, "sigmoid"},
    {"Sign", 1, 1, read_sign},
    {"Sin", 1, 1, read_same, "sin"},
    {"Sinh", 1, 1, read_same, "sinh"},
    {"Softplus", 1, 1, read_softplus, .is_formula = true},
    {"Softsign", 1, 1, read_softsign, .is_formula = true},
    {"Sqrt", 1, 1, read_same, "sqrt"},
    {"Sub", 2, 2, read_same, "subtract"},
    {"Sum", 1, ANY_NUMBER, read_chain, "add", .is_formula = true},
    {"SwiGLU", 2, 2, read_gated, "Swish", TAKES({"alpha", ONNX_FLOAT}), .is_formula = true},
    {"Swish", 1, 1, read_swish, .attributes = TAKES({"alpha", ONNX_FLOAT}), .is_formula = true},
    {"Tan", 1, 1, read_same, "tan"},
    {"Tanh", 1, 1, read_same, "tanh"},
    {"ThresholdedRelu", 1, 1, read_thresholded, .attributes = TAKES({"alpha", ONNX_FLOAT}), .is_formula = true},
    {"Where", 3, 3, read_same, "where"},
    {"Xor", 2, 2, read_same, "logical_xor"},
    {0},
};
