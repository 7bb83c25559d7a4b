/* elementwise.c - Relax's arithmetic, logic, activations and conversions. */
#include "frontend/relax/operator.h"

#include <string.h>

static Node *read_identity(Importer *importer, RelaxCall *call) {
    (void)importer;
    return call->inputs[0];
}

/* PyTorch's `&`, `|`, `^` and `~` on masks are bitwise, and TVM's importer keeps that. */
static Node *read_bitwise(Importer *importer, RelaxCall *call) {
    if (call->inputs[0]->type.dtype != DTYPE_BOOL) return relax_same(importer, call);
    const char *op = arena_format(importer->context, "logical%s", strchr(call->row->name, '_'));
    return import_call(importer, op, call->inputs, call->input_count, NULL);
}

static Node *read_round(Importer *importer, RelaxCall *call) {
    Node *x = call->inputs[0];
    return dtypes[x->type.dtype].is_float ? import_round_to_even(importer, x) : x;
}

static Node *read_square(Importer *importer, RelaxCall *call) {
    return import_square(importer, call->inputs[0]);
}

static Node *read_fma(Importer *importer, RelaxCall *call) {
    return import_binary(importer, "add", import_binary(importer, "multiply", call->inputs[0], call->inputs[1]),
                         call->inputs[2]);
}

static Node *read_clip(Importer *importer, RelaxCall *call) {
    return import_clip(importer, call->inputs[0], relax_real(call, "min"), relax_real(call, "max"));
}

static Node *read_relu6(Importer *importer, RelaxCall *call) {
    return import_clip(importer, call->inputs[0], 0, 6);
}

static Node *read_cast(Importer *importer, RelaxCall *call) {
    return import_cast(importer, call->inputs[0], relax_dtype(call, "dtype", DTYPE_NONE));
}

static Node *read_dropout(Importer *importer, RelaxCall *call) {
    Node *x = relax_add_field(importer, call, call->inputs[0]), *one = import_number(importer, x->type.dtype, 1);
    return relax_add_field(importer, call, import_expand(importer, call->name, one, import_sizes(importer, x)));
}

static Node *read_gelu_tanh(Importer *importer, RelaxCall *call) {
    return import_gelu_by_tanh(importer, call->inputs[0]);
}

static Node *read_selu(Importer *importer, RelaxCall *call) {
    return import_with_number(importer, "multiply", import_elu(importer, call->inputs[0], 1.6732632423543772),
                              1.0507009873554805);
}

static Node *read_softplus(Importer *importer, RelaxCall *call) {
    double beta = relax_real(call, "beta");
    Node *x = call->inputs[0], *scaled = beta == 1 ? x : import_with_number(importer, "multiply", x, beta);
    Node *curve = import_unary(importer, "log1p", import_unary(importer, "exp", scaled));
    if (beta != 1) curve = import_with_number(importer, "divide", curve, beta);
    return import_where(importer, import_with_number(importer, "greater", scaled, relax_real(call, "threshold")), x,
                        curve);
}

static Node *read_prelu(Importer *importer, RelaxCall *call) {
    bool is_shared = type_elements(&call->inputs[1]->type) == 1;
    if (!is_shared) return relax_same(importer, call);
    return import_prelu(importer, call->inputs[0], import_reshape(importer, call->inputs[1], 0, NULL));
}

/* Unlike Relay, Relax sends ties to the even neighbour, and takes a vector of one for a scalar. */
static Node *read_quantization(Importer *importer, RelaxCall *call) {
    for (int i = 1; i < call->input_count; i++)
        if (type_elements(&call->inputs[i]->type) == 1)
            call->inputs[i] = import_reshape(importer, call->inputs[i], 0, NULL);
    return relax_forward(importer, call, WITH({"rounding", STRING("even")}));
}

#define UNARY(name) {name, relax_same, "x"}
#define BINARY(name) {name, relax_same, "x1, x2"}

const RelaxOperator relax_elementwise[] = {
    UNARY("abs"),
    UNARY("acos"),
    UNARY("acosh"),
    UNARY("asin"),
    UNARY("asinh"),
    UNARY("atan"),
    UNARY("atanh"),
    UNARY("ceil"),
    UNARY("cos"),
    UNARY("cosh"),
    UNARY("erf"),
    UNARY("exp"),
    UNARY("floor"),
    UNARY("isfinite"),
    UNARY("isinf"),
    UNARY("isnan"),
    UNARY("log"),
    UNARY("logical_not"),
    UNARY("negative"),
    UNARY("rsqrt"),
    UNARY("sigmoid"),
    UNARY("sign"),
    UNARY("sin"),
    UNARY("sinh"),
    UNARY("sqrt"),
    UNARY("tan"),
    UNARY("tanh"),
    UNARY("trunc"),
    BINARY("add"),
    BINARY("divide"),
    BINARY("equal"),
    BINARY("floor_divide"),
    BINARY("floor_mod"),
    BINARY("greater"),
    BINARY("greater_equal"),
    BINARY("left_shift"),
    BINARY("less"),
    BINARY("less_equal"),
    BINARY("logical_and"),
    BINARY("logical_or"),
    BINARY("logical_xor"),
    BINARY("maximum"),
    BINARY("minimum"),
    BINARY("mod"),
    BINARY("multiply"),
    BINARY("not_equal"),
    BINARY("power"),
    BINARY("right_shift"),
    BINARY("subtract"),
    {"bitwise_and", read_bitwise, "x1, x2"},
    {"bitwise_not", read_bitwise, "x"},
    {"bitwise_or", read_bitwise, "x1, x2"},
    {"bitwise_xor", read_bitwise, "x1, x2"},
    {"clip", read_clip, "x, min: float, max: float"},
    {"ewise_fma", read_fma, "x1, x2, x3"},
    {"round", read_round, "x"},
    {"square", read_square, "x"},
    {"where", relax_same, "condition, x1: scalar, x2: scalar"},

    {"nn.dropout", read_dropout, "data, rate: float = 0.5"},
    {"nn.gelu", relax_same, "data"},
    {"nn.gelu_tanh", read_gelu_tanh, "data"},
    {"nn.leakyrelu", relax_same, "data, alpha: float = 0.01", "nn.leaky_relu"},
    {"nn.log_softmax", relax_same, "data, axis: int = -1"},
    {"nn.prelu", read_prelu, "data, alpha, axis: int = 1"},
    {"nn.relu", relax_same, "data"},
    {"nn.relu6", read_relu6, "data"},
    {"nn.selu", read_selu, "data"},
    {"nn.silu", relax_same, "data"},
    {"nn.softmax", relax_same, "data, axis: int = -1"},
    {"nn.softplus", read_softplus, "data, beta: float = 1.0, threshold: float = 20.0"},

    {"astype", read_cast, "x, dtype: dtype"},
    {"wrap_param", read_cast, "data, dtype: dtype = 'float32'"},
    {"quantize", read_quantization, "data, scale, zero_point: scalar, axis: int = -1, out_dtype: dtype = 'int8'",
     "qnn.quantize"},
    {"dequantize", read_quantization,
     "data, scale: scalar, zero_point: scalar, axis: int = -1, out_dtype: dtype = 'float32'", "qnn.dequantize"},
    {"builtin.stop_lift_params", read_identity, "x"},
    {0},
};
