/* contrib.c - the fused layers that ONNX Runtime's optimizers leave in a file, which it calls contrib operators. Each
 * is taken apart again, since ampc does its own fusing. Those of attention are in contrib_attention.c. */
#include "frontend/onnx/attention.h"
#include "frontend/onnx/lengths.h"
#include "frontend/onnx/scope.h"

#include <string.h>

enum { MAX_PARAMETERS = 3 };

/* Reads the activation as a node of its own. The fusions of Conv and of Gemm store its attributes in different ways. */
static Node *activate(Importer *importer, const OnnxCall *call, Node *x) {
    const char *name = onnx_string(call, "activation", "");
    if (!x || !*name) return x;
    bool is_clip = strcmp(name, "Clip") == 0;
    const char *keys[MAX_PARAMETERS] = {is_clip ? "min" : "alpha", is_clip ? "max" : "beta", "gamma"};
    const Onnx__Attribute *list = onnx_attribute(call, "activation_params");
    Onnx__Attribute attributes[MAX_PARAMETERS], *listed[MAX_PARAMETERS];
    Onnx__Node node = {.attributes = listed};
    for (size_t i = 0; i < MAX_PARAMETERS; i++) {
        const Onnx__Attribute *own = onnx_attribute(call, arena_format(importer->context, "activation_%s", keys[i]));
        if (!own && !(list && i < list->n_reals)) continue;
        attributes[i] = (Onnx__Attribute){.name = (char *)keys[i], .real = own ? own->real : list->reals[i]};
        listed[node.n_attributes++] = &attributes[i];
    }
    OnnxCall inner = *call;
    inner.node = &node;
    inner.inputs = (Node *[3]){import_widen(importer, x)};
    inner.input_count = 1;
    return inner.inputs[0] ? import_cast(importer, onnx_read_as(importer, &inner, name), x->type.dtype) : NULL;
}

static Node *add_if_given(Importer *importer, Node *x, Node *term) {
    return term ? import_binary(importer, "add", x, term) : x;
}

static Node *read_fused_convolution(Importer *importer, const OnnxCall *call) {
    return activate(importer, call, add_if_given(importer, onnx_read_as(importer, call, "Conv"), call->inputs[3]));
}

static Node *read_fused_gemm(Importer *importer, const OnnxCall *call) {
    return activate(importer, call, onnx_read_as(importer, call, "Gemm"));
}

/* Transposing the batch moves the first axis to just before the last. */
static Node *matmul_operand(Importer *importer, const OnnxCall *call, Node *x, const char *batch, const char *matrix) {
    int rank = x->type.rank;
    if (rank < 2) return x;
    int64_t axes[MAX_RANK];
    for (int i = 0; i < rank; i++) axes[i] = i == rank - 1 ? i : (i + 1) % (rank - 1);
    if (onnx_integer(call, batch, 0)) x = import_transpose(importer, x, axes);
    return onnx_integer(call, matrix, 0) ? import_swap_last_axes(importer, x) : x;
}

static Node *read_fused_matmul(Importer *importer, const OnnxCall *call) {
    Node *a = matmul_operand(importer, call, call->inputs[0], "transBatchA", "transA");
    Node *y = import_matmul(importer, a, matmul_operand(importer, call, call->inputs[1], "transBatchB", "transB"));
    double alpha = onnx_real(call, "alpha", 1);
    return alpha == 1 ? y : import_with_number(importer, "multiply", y, alpha);
}

static Node *with_bias(Importer *importer, const OnnxCall *call) {
    return add_if_given(importer, call->inputs[0], call->input_count > 1 ? call->inputs[1] : NULL);
}

static Node *read_gelu(Importer *importer, const OnnxCall *call) {
    return import_unary(importer, "nn.gelu", with_bias(importer, call));
}

static Node *read_fast_gelu(Importer *importer, const OnnxCall *call) {
    return import_gelu_by_tanh(importer, with_bias(importer, call));
}

/* The optimizer also writes SiLU in this way, with an alpha of 1. */
static Node *read_quick_gelu(Importer *importer, const OnnxCall *call) {
    return import_swish(importer, call->inputs[0], onnx_real(call, "alpha", 1.702));
}

static double epsilon(const OnnxCall *call) {
    return onnx_real(call, "epsilon", 1e-12);
}

static Node *normalize_layer(Importer *importer, const OnnxCall *call, Node *x, Node *gamma, Node *beta) {
    gamma = import_widen(importer, gamma);
    return import_call(importer, "nn.layer_norm", OPERANDS(x, gamma, beta ? import_widen(importer, beta) : gamma),
                       WITH({"epsilon", REAL(epsilon(call))}, {"center", BOOLEAN(beta != NULL)}));
}

static Node *read_simplified_norm(Importer *importer, const OnnxCall *call) {
    return onnx_read_as(importer, call, "RMSNormalization");
}

enum { SKIP_INPUT, SKIP_RESIDUAL, SKIP_GAMMA, SKIP_BETA };
enum { SKIP_SUM_OUTPUT = 3 };

/* The two outputs before the sum are statistics for training. ONNX Runtime's own kernels do not fill them in. */
static Node *sum_for_norm(Importer *importer, const OnnxCall *call, Node *bias) {
    for (int i = 1; i < call->output_count && i < SKIP_SUM_OUTPUT; i++) {
        const OnnxValue *statistic = onnx_value(call->scope->values, call->node->outputs[i]);
        if (statistic && statistic->needed) return import_unsupported(importer, "%s with statistics", call->op->name);
    }
    Node *sum = import_widen(importer, call->inputs[SKIP_INPUT]);
    sum = add_if_given(importer, sum, import_widen(importer, bias));
    sum = import_binary(importer, "add", sum, import_widen(importer, call->inputs[SKIP_RESIDUAL]));
    Node *given = import_cast(importer, sum, call->inputs[SKIP_INPUT]->type.dtype);
    for (int i = 1; i <= SKIP_SUM_OUTPUT; i++) call->outputs[i] = given;
    return sum;
}

static Node *read_skip_norm(Importer *importer, const OnnxCall *call) {
    Node *const *inputs = call->inputs, *sum = sum_for_norm(importer, call, inputs[SKIP_BETA + 1]);
    return import_cast(importer, normalize_layer(importer, call, sum, inputs[SKIP_GAMMA], inputs[SKIP_BETA]),
                       inputs[SKIP_INPUT]->type.dtype);
}

static Node *read_skip_simplified_norm(Importer *importer, const OnnxCall *call) {
    Node *sum = sum_for_norm(importer, call, call->inputs[SKIP_GAMMA + 1]);
    if (sum && sum->type.rank == 0) return import_error(importer, "the input must not be a scalar");
    Node *y = sum ? import_normalize_rms(importer, sum, sum->type.rank - 1, epsilon(call)) : NULL;
    y = import_binary(importer, "multiply", y, import_widen(importer, call->inputs[SKIP_GAMMA]));
    return import_cast(importer, y, call->inputs[SKIP_INPUT]->type.dtype);
}

enum { WORD_IDS, SEGMENT_IDS, WORDS, POSITIONS, SEGMENTS, EMBED_GAMMA, EMBED_BETA, EMBED_MASK, POSITION_IDS };

static Node *look_up(Importer *importer, Node *table, Node *ids) {
    if (table->type.rank != 2) return import_error(importer, "an embedding table must have rank 2");
    ids = import_check_index(importer, ids, table->type.shape, 1, false);
    return import_widen(importer, import_take(importer, table, ids, 0));
}

/* The second output is the number of tokens that the mask keeps, from which Attention makes the mask again. */
static Node *read_embedding_norm(Importer *importer, const OnnxCall *call) {
    Node *const *inputs = call->inputs, *ids = inputs[WORD_IDS], *positions = inputs[POSITION_IDS];
    if (!ids || !inputs[WORDS] || !inputs[POSITIONS] || !inputs[EMBED_GAMMA] || ids->type.rank != 2 ||
        !inputs[SEGMENT_IDS] != !inputs[SEGMENTS])
        return import_error(importer, "want input_ids of rank 2, gamma, and a table for each kind of id");
    if (!positions) positions = import_axis_positions(importer, ids, 1, 0);
    Node *sum = look_up(importer, inputs[WORDS], ids);
    sum = import_binary(importer, "add", sum, look_up(importer, inputs[POSITIONS], positions));
    if (inputs[SEGMENTS])
        sum = import_binary(importer, "add", sum, look_up(importer, inputs[SEGMENTS], inputs[SEGMENT_IDS]));
    Node *kept = inputs[EMBED_MASK] ? import_with_number(importer, "equal", inputs[EMBED_MASK], 1)
                                    : import_unary(importer, "zeros_like", ids);
    call->outputs[1] = import_call(importer, "sum", OPERANDS(import_cast(importer, kept, DTYPE_INT32)),
                                   WITH({"axis", LIST(INTEGER(1))}));
    Dtype dtype = inputs[WORDS]->type.dtype;
    call->outputs[2] = import_cast(importer, sum, dtype);
    return import_cast(importer, normalize_layer(importer, call, sum, inputs[EMBED_GAMMA], inputs[EMBED_BETA]), dtype);
}

// clang-format off
#define ACTIVATION \
    {"activation", ONNX_STRING, "Clip Elu HardSigmoid HardSwish LeakyRelu Relu Selu Sigmoid Softplus Softsign Tanh ThresholdedRelu"}
// clang-format on

const OnnxOperator onnx_contrib[] = {
    {"SimplifiedLayerNormalization", 2, 2, read_simplified_norm,
     .attributes = TAKES({"axis", ONNX_INT}, {"epsilon", ONNX_FLOAT}, {"stash_type", ONNX_INT})},
    {"com.microsoft.BiasGelu", 2, 2, read_gelu, .is_formula = true},
    {"com.microsoft.EmbedLayerNormalization", 7, 9, read_embedding_norm,
     .attributes = TAKES({"epsilon", ONNX_FLOAT}, {"mask_index_type", ONNX_INT, "0 1"}), .later_outputs = 2,
     .optional_inputs = 7},
    {"com.microsoft.FastGelu", 1, 2, read_fast_gelu, .is_formula = true},
    {"com.microsoft.FusedConv", 2, 4, read_fused_convolution,
     .attributes =
         TAKES(ACTIVATION, {"activation_params", ONNX_FLOATS},
               {"auto_pad", ONNX_STRING, "NOTSET VALID SAME_UPPER SAME_LOWER"}, {"dilations", ONNX_INTS},
               {"group", ONNX_INT}, {"kernel_shape", ONNX_INTS}, {"pads", ONNX_INTS}, {"strides", ONNX_INTS})},
    {"com.microsoft.FusedGemm", 2, 3, read_fused_gemm,
     .attributes = TAKES(ACTIVATION, {"activation_alpha", ONNX_FLOAT}, {"activation_beta", ONNX_FLOAT},
                         {"activation_gamma", ONNX_FLOAT}, {"alpha", ONNX_FLOAT}, {"beta", ONNX_FLOAT},
                         {"transA", ONNX_INT}, {"transB", ONNX_INT})},
    {"com.microsoft.FusedMatMul", 2, 2, read_fused_matmul,
     .attributes = TAKES({"alpha", ONNX_FLOAT}, {"transA", ONNX_INT}, {"transB", ONNX_INT}, {"transBatchA", ONNX_INT},
                         {"transBatchB", ONNX_INT})},
    {"com.microsoft.Gelu", 1, 1, read_gelu, .is_formula = true},
    {"com.microsoft.QuickGelu", 1, 1, read_quick_gelu, .attributes = TAKES({"alpha", ONNX_FLOAT}), .is_formula = true},
    {"com.microsoft.SkipLayerNormalization", 3, 5, read_skip_norm, .attributes = TAKES({"epsilon", ONNX_FLOAT}),
     .later_outputs = SKIP_SUM_OUTPUT},
    {"com.microsoft.SkipSimplifiedLayerNormalization", 3, 4, read_skip_simplified_norm,
     .attributes = TAKES({"epsilon", ONNX_FLOAT}), .later_outputs = SKIP_SUM_OUTPUT},
    {0},
};
